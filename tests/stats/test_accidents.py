"""Slips that would otherwise give a confident wrong forecast."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import belkit as bk
from belkit.io.ensembles import read_table
from belkit.stats.inputs import failed_members

FORECASTERS = [bk.DirectForecast, bk.EsmdaForecast, bk.TunedForecast]
LEVEL = np.random.default_rng(0).uniform(25, 45, (100, 1))
D = LEVEL * np.linspace(1, 1.2, 8)


@pytest.mark.parametrize("kind", FORECASTERS)
def test_a_fraction_for_percent_is_refused(kind):
    with pytest.raises(ValueError, match="multiplied by 100"):
        kind(noise=0.5).fit(D, LEVEL).sample(D[0] / 100)


@pytest.mark.parametrize("kind", FORECASTERS)
def test_an_unlikely_observation_gets_a_forecast_that_is_marked(kind):
    model = kind(noise=0.5).fit(D, LEVEL)
    assert np.isfinite(model.sample(D.mean(axis=0))).all() and model.falsified_ is False
    with pytest.warns(UserWarning, match="falsified"):
        assert np.isfinite(model.sample(D.mean(axis=0)[::-1])).all() and model.falsified_


def test_interpolation_does_not_hide_a_marker(tmp_path):
    rows = [(k, t, 1 + k / 10 + t / 1000) for k in range(25) for t in (100, 500, 900)]
    rows += [(25, 100, 1.0), (25, 400, -999), (25, 700, 2.0), (25, 900, 2.5)]
    pd.DataFrame(rows, columns=["member", "time", "leak"]).to_csv(tmp_path / "h.csv", index=False)
    assert list(failed_members(read_table(tmp_path / "h.csv").values)) == [25]


def test_a_run_that_wrote_nothing_is_listed(tmp_path):
    for run in range(4):
        (tmp_path / f"r{run}").mkdir()
        if run != 2:
            (tmp_path / f"r{run}" / "out.csv").write_text(f"time,p\n1,{run}\n2,5\n")
    assert "not members: r2." in read_table("r*/out.csv", tmp_path).notes[-1]


def test_a_dataset_serves_as_parameters():
    parameters = xr.Dataset({"level": ("member", LEVEL[:, 0]), "fixed": ("member", np.ones(100))})
    assert bk.dgsa(parameters, D)["sensitive"].to_dict() == {"level": True, "fixed": False}
