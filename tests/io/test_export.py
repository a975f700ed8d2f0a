"""The samples that a run writes."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import belkit as bk
from belkit.io.export import export_samples


@pytest.mark.slow
@pytest.mark.parametrize("times", [3, 600])
def test_netcdf_has_every_sample_and_a_wide_csv_has_percentiles(tmp_path, times):
    columns = pd.MultiIndex.from_product([["a", "b"], np.arange(times) / 2])[1:]
    values = np.random.default_rng(0).normal(size=(50, len(columns)))
    export_samples(
        {"prior": pd.DataFrame(values[:20], columns=columns), "DF": pd.DataFrame(values, columns=columns)},
        tmp_path,
    )
    cube, table = xr.load_dataarray(tmp_path / "forecasts.nc"), pd.read_csv(tmp_path / "forecasts.csv")
    np.testing.assert_array_equal(cube.sel(forecaster="DF", quantity="b"), values[:, -times:])
    assert cube.notnull().sum() == 70 * len(columns)
    last = table.query("method == 'DF' and quantity == 'b' and time == time.max()")
    if times == 3:
        np.testing.assert_allclose(last["value"], values[:, -1])
    else:
        np.testing.assert_allclose(
            last[["p10", "p50", "p90"]].iloc[0], np.percentile(values[:, -1], [10, 50, 90])
        )


def test_a_very_wide_forecast_is_sampled_whole_and_validated_on_its_reported(tmp_path):
    z = np.random.default_rng(0).normal(size=(40, 1))
    np.save(tmp_path / "d.npy", z * np.ones(3))
    np.save(tmp_path / "h.npy", z * np.linspace(1, 2, 2500))
    tables = 'data = "d.npy"\nforecasts = "h.npy"\nobservations = { member = 0 }\nnoise = 0.01'
    (tmp_path / "study.toml").write_text(f"[tables]\n{tables}")
    forecast = bk.Study.load(tmp_path).forecast("DF")
    evidence = forecast.evidence
    np.testing.assert_allclose(forecast.samples.median(), evidence.truth, atol=0.1)
    np.testing.assert_array_equal(forecast.validation.prior, evidence.h.iloc[:, [1250, -1]])
