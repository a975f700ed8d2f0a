import numpy as np
import pandas as pd
import pytest
import xarray as xr

from belkit import Study
from belkit.io.maps import read_map
from belkit.report.exports import export
from belkit.study import plumes, results
from belkit.study.evidence.simulations import Simulations
from belkit.study.forward.ensemble import Ensemble
from belkit.study.smoother import Smoother

MODEL = """
import xarray as xr

def run(member):
    level = member["a"] ** member["power"] + {"north": 0, "middle": 3, "south": 0}[member["side"]]
    series = {"gauge": level, "a": member["a"], "value": member["bet"] * (member["a"] - 1.2)}
    return xr.Dataset({name: ("time", [value] * 2) for name, value in series.items()}, {"time": [1.0, 2.0]})
"""


def external(folder, a, power, side, observed, noise, more=""):
    (folder / "model.py").write_text(MODEL)
    (folder / "observed.csv").write_text(f"quantity,time,value\ngauge,1,{observed}\n")
    (folder / "study.toml").write_text(
        'simulator = "model.py:run"\nobservations = "observed.csv"\nresimulate = true\nmembers = 100\nstore = "s"\n'
        f"[parameters]\na = {a}\npower = {power}\nside = {side}\nbet = 0\n"
        f'[[monitoring]]\nquantity = "gauge"\nnoise = {noise}\n[[forecasts]]\nquantity = "a"\n{more}'
    )
    return Study.load(folder)


@pytest.mark.slow
def test_a_bent_model_is_followed_into_the_tail_and_decides(tmp_path):
    choice = '[decision]\nvalue = "value"\nalternatives = [{ name = "bet", parameters = { bet = 1 } }]'
    study = external(tmp_path, "{ lognormal = [1, 0.25] }", 4, '"north"', 1.5**4, 0.2, choice)
    forecast = study.forecast("simulated ES-MDA")
    a = np.linspace(1, 2, 2001)
    density = np.exp(-0.5 * (np.log(a) / 0.25) ** 2 - 0.5 * ((a**4 - 1.5**4) / 0.2) ** 2) / a
    exact = np.interp([0.1, 0.5, 0.9], density.cumsum() / density.sum(), a)
    np.testing.assert_allclose(forecast.samples.iloc[:, 0].quantile([0.1, 0.5, 0.9]), exact, atol=0.01)
    misfits = forecast.model.misfits()["P50"]
    assert len(misfits) == 5 and misfits.iloc[0] > 15 and misfits.iloc[-1] < 1
    assert study.forecast().method == "tuned"  # Some members are near these data, and none is near the next.

    study = external(tmp_path, "{ lognormal = [1, 0.25] }", 4, '"north"', 2**4, 0.2, choice)
    forecast, advice = study.forecast(), study.decide()
    assert forecast.method == "simulated ES-MDA" and "only the smoother" in forecast.reason
    assert (advice.before.best, advice.best) == ("as planned", "bet")
    np.testing.assert_allclose(advice.outcomes["value", "bet"], forecast.samples.iloc[:, 0] - 1.2)
    np.testing.assert_allclose(forecast.settings["a"], forecast.samples.iloc[:, 0])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["DF-SMD", "simulated ES-MDA", "tuned"])
@pytest.mark.parametrize(
    ("sides", "observed", "middle"),
    [
        (["north", "middle", "south"], 3, 1),
        (["middle", "south", "north"], 3, 1),
        (["north", "middle", "south"], 0, 0),
    ],
)
def test_scenarios_are_weighed_whatever_their_order(tmp_path, method, sides, observed, middle):
    study = external(tmp_path, "{ normal = [0, 0.5] }", 1, f"{{ choice = {sides} }}", observed, 0.2)
    drawn = study.forecast(method, iterations=3).settings
    shares = drawn["side"].value_counts(normalize=True)[["north", "middle", "south"]]
    np.testing.assert_allclose(shares, [(1 - middle) / 2, middle, (1 - middle) / 2], atol=0.15)
    assert abs(drawn["a"].mean()) < 0.15 and 0.13 < drawn["a"].std() < 0.35  # The exact deviation is 0.19.


@pytest.mark.slow
def test_the_tuned_forecast_stands_where_members_are_near_the_data(tmp_path):
    forecast = external(tmp_path, "{ normal = [0, 0.5] }", 1, '"north"', 0.1, 0.2).forecast(iterations=1)
    assert forecast.method == "tuned" and "smoother" in forecast.reason


@pytest.mark.slow
def test_a_run_that_blows_up_in_an_update_is_caught_or_dropped(tmp_path):
    study = external(tmp_path, "{ normal = [0, 0.1] }", 1, '"north"', 0.5, 0.02).replace(mda_iterations=2)
    blowing = (
        'level = 1e19 if member["a"] > 0.4 and int(member["a"] * 1e6) % 25 == 5 else level\n    series ='
    )
    (tmp_path / "model.py").write_text(MODEL.replace("series =", blowing))
    with pytest.raises(ValueError, match=r"failed: .* marker"):
        study.forecast()
    samples = study.replace(drop_failed=True).forecast().samples
    assert 90 <= len(samples) < 100 and samples.mean().iloc[0] == pytest.approx(0.48, abs=0.02)


@pytest.fixture
def surveyed(small_study):
    entries = (
        '[[monitoring]]\nquantity = "outline"\ntimes = [8]\n[[forecasts]]\nquantity = "outline"\ntimes = [16, 100]\n'
        '[[forecasts]]\nquantity = "plume"\ntimes = [100]\n[decision]\nextra_years = []'
    )
    return Study.load(small_study("start_date = 2030-01-01\nmda_iterations = 2\nresimulate = true", entries))


@pytest.mark.slow
def test_an_interrupted_smoother_resumes_and_ends_the_same(surveyed, monkeypatch):
    def fresh(study=surveyed):
        return Smoother(study, study.evidence(), 2)

    def interrupt(done, total):
        if done == 45:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fresh().forecast(interrupt)
    assert not fresh().is_stored()
    counts = []
    resumed = fresh().forecast(lambda done, total: counts.append((done, total)))
    assert counts[0][0] >= 45 and counts[-1] == (60, 60) and fresh().is_stored()
    pd.testing.assert_frame_equal(resumed.samples, fresh(surveyed.replace(store="other")).forecast().samples)
    assert not Smoother(surveyed, surveyed.evidence(), 3).is_stored()
    monkeypatch.setattr(Ensemble, "_simulate", None)
    pd.testing.assert_frame_equal(resumed.samples, fresh().forecast().samples)


@pytest.mark.slow
def test_exported_maps_are_those_of_the_posterior_members(surveyed, tmp_path):
    forecast = surveyed.forecast("simulated ES-MDA")
    export(surveyed, [forecast], tmp_path / "out")
    runs = forecast.model.runs.open()
    column = (runs["saturation"] * runs["thickness"]).sel(survey=[16, 100])
    with xr.open_dataset(tmp_path / "out/plume_chance.nc") as maps:
        assert maps["chance"].dims == ("time", "y", "x") and maps["time"].values.tolist() == [16, 100]
        assert maps["date"].values.tolist() == ["2046-01-01", "2130-01-01"]
        np.testing.assert_allclose(maps["chance"], (column > 0.5).mean("member"))
    assert (tmp_path / "out/plume_chance.tif").exists()
    high = column.isel(survey=1).quantile(0.9, "member")
    np.testing.assert_allclose(read_map(tmp_path / "out/plume_p90.tif"), high, atol=1e-4)


@pytest.mark.slow
def test_an_edge_error_blurs_the_chances_by_its_normal_distribution(surveyed):
    sharp, blurred = (
        plumes.map_forecasts(each, each.forecast("simulated ES-MDA"))["outline"]["chance"][0]
        for each in (surveyed, surveyed.replace(**{"forecasts.1.edge_error": 500}))
    )
    # The cell next to a plume is half a cell, one deviation, outside it.
    assert 0.1 < blurred.where(sharp == 0).max() <= 0.1587
    assert blurred.where(sharp == 1).min() >= 0.8413


@pytest.mark.slow
def test_results_never_replace_an_input(tmp_path):
    study = external(tmp_path, "{ normal = [0, 1] }", 1, '"north"', 0, 1).replace(
        resimulate=False, members=30
    )
    before = (tmp_path / "observed.csv").rename(tmp_path / "summary.csv").read_text()
    study = study.replace(observations="summary.csv")
    with pytest.raises(ValueError, match="would replace"):
        export(study, [results.best_forecast(study, study.evidence())], tmp_path)
    assert (tmp_path / "summary.csv").read_text() == before


@pytest.mark.slow
def test_the_grids_error_is_carried_into_the_forecast(surveyed, monkeypatch):
    smoother = Smoother(surveyed, surveyed.evidence(), 2)
    plain = smoother.forecast().samples
    monkeypatch.setattr(Simulations, "forecast_errors", lambda self, h: h * 0 + 1000)
    pd.testing.assert_frame_equal(smoother.forecast().samples, plain + 1000)
