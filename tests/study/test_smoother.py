import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from belkit import Study
from belkit.io.maps import read_map
from belkit.stats.noise import Noise
from belkit.stats.smoothing import inflations, reassign, smoother_step
from belkit.study import plumes, results
from belkit.study.forward.grid_check import GridCheck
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


@given(st.integers(1, 40))
def test_the_steps_together_use_the_data_once(steps):
    assert (1 / inflations(steps)).sum() == pytest.approx(1)


def test_a_field_gets_the_kalman_posterior_and_does_not_collapse():
    """The 100 data outnumber the 80 members. The last 70 cells are out of the data's reach."""
    rng, cells, sd = np.random.default_rng(0), np.arange(300), 0.3
    prior, seen = np.exp(-3 * ((cells[:, None] - cells) / 12) ** 2), cells[:200:2]
    truth, *x = rng.multivariate_normal(np.zeros(300), prior, 81, method="eigh")
    x, observed = np.array(x), truth[seen] + sd * rng.standard_normal(100)
    gain = np.linalg.solve(prior[np.ix_(seen, seen)] + sd**2 * np.eye(100), prior[seen]).T
    mean, variance = gain @ observed, np.diag(prior - gain @ prior[seen])
    for inflation in inflations(4):
        x = smoother_step(x, x[:, seen], observed, Noise(np.full(100, sd), np.full(100, sd)), inflation, rng)
    error, spread = (x.mean(axis=0) - mean) ** 2 / variance, x.var(axis=0) / variance
    assert error[:200].mean() < 0.7 and 0.95 < spread[:200].mean() < 2
    assert error[230:].mean() < 0.1 and 0.85 < spread[230:].mean() < 1.2


def test_scenarios_keep_their_members_unless_the_shares_change():
    before = np.arange(90) % 3
    assert (reassign(np.eye(3)[before]) == before).all()
    after = reassign(np.eye(3)[before] + [0.2, -0.5, 0.3])
    assert not (after == 1).any() and (after == before)[before != 1].all()


def test_a_bent_model_is_followed_into_the_tail_and_decides(tmp_path):
    choice = '[decision]\nvalue = "value"\nalternatives = [{ name = "bet", parameters = { bet = 1 } }]'
    study = external(tmp_path, "{ lognormal = [1, 0.25] }", 4, '"north"', 1.5**4, 0.2, choice)
    forecast = results.best_forecast(study, study.evidence())
    a = np.linspace(1, 2, 2001)
    density = np.exp(-0.5 * (np.log(a) / 0.25) ** 2 - 0.5 * ((a**4 - 1.5**4) / 0.2) ** 2) / a
    exact = np.interp([0.1, 0.5, 0.9], density.cumsum() / density.sum(), a)
    assert forecast.method == "simulated ES-MDA"
    np.testing.assert_allclose(forecast.samples.iloc[:, 0].quantile([0.1, 0.5, 0.9]), exact, atol=0.01)
    misfits = forecast.model.misfits()["P50"]
    assert len(misfits) == 5 and misfits.iloc[0] > 15 and misfits.iloc[-1] < 1
    advice = results.decision_of(study, forecast)
    assert (advice.alternatives.choose(advice.prices).best, advice.decision.best) == ("as planned", "bet")
    np.testing.assert_allclose(advice.posterior.samples["value", "bet"], forecast.samples.iloc[:, 0] - 1.2)


@pytest.mark.parametrize(("observed", "shares"), [(3, [0, 1, 0]), (0, [0.5, 0, 0.5])])
def test_scenarios_are_weighed_whatever_their_order(tmp_path, observed, shares):
    sides = ["north", "middle", "south"]
    study = external(tmp_path, "{ normal = [0, 0.5] }", 1, f"{{ choice = {sides} }}", observed, 0.2)
    drawn = study.prior.tabulate(Smoother(study, study.evidence(), 3).gaussians())
    np.testing.assert_allclose(drawn["side"].value_counts(normalize=True)[sides], shares, atol=0.12)
    # The exact deviation is 0.19. Steps spent on the scenario leave the number wider, but never narrower.
    assert abs(drawn["a"].mean()) < 0.15 and 0.18 < drawn["a"].std() < 0.5


@pytest.fixture
def surveyed(small_study):
    entries = (
        '[[monitoring]]\nquantity = "outline"\ntimes = [8]\n[[forecasts]]\nquantity = "outline"\ntimes = [16, 100]\n'
        '[[forecasts]]\nquantity = "plume"\ntimes = [100]\n[decision]\nextra_years = []'
    )
    return Study.load(small_study("start_date = 2030-01-01\nmda_iterations = 2\nresimulate = true", entries))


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


def test_exported_maps_are_those_of_the_posterior_members(surveyed, tmp_path):
    forecast = results.best_forecast(surveyed, surveyed.evidence())
    results.export(surveyed, [forecast], tmp_path / "out")
    runs = forecast.model.runs.open()
    column = (runs["saturation"] * runs["thickness"]).sel(survey=[16, 100])
    with xr.open_dataset(tmp_path / "out/plume_chance.nc") as maps:
        assert maps["chance"].dims == ("time", "y", "x") and maps["time"].values.tolist() == [16, 100]
        assert maps["date"].values.tolist() == ["2046-01-01", "2130-01-01"]
        np.testing.assert_allclose(maps["chance"], (column > 0.5).mean("member"))
    assert (tmp_path / "out/plume_chance.tif").exists()
    high = column.isel(survey=1).quantile(0.9, "member")
    np.testing.assert_allclose(read_map(tmp_path / "out/plume_p90.tif"), high, atol=1e-4)


def test_an_edge_error_blurs_the_chances_by_its_normal_distribution(surveyed):
    sharp, blurred = (
        plumes.map_forecasts(each, results.best_forecast(each, each.evidence()))["outline"]["chance"][0]
        for each in (surveyed, surveyed.replace(**{"forecasts.1.edge_error": 500}))
    )
    # The cell next to a plume is half a cell, one deviation, outside it.
    assert 0.1 < blurred.where(sharp == 0).max() <= 0.1587
    assert blurred.where(sharp == 1).min() >= 0.8413


def test_results_never_replace_an_input(tmp_path):
    study = external(tmp_path, "{ normal = [0, 1] }", 1, '"north"', 0, 1).replace(
        resimulate=False, members=30
    )
    before = (tmp_path / "observed.csv").rename(tmp_path / "summary.csv").read_text()
    study = study.replace(observations="summary.csv")
    with pytest.raises(ValueError, match="would replace"):
        results.export(study, [results.best_forecast(study, study.evidence())], tmp_path)
    assert (tmp_path / "summary.csv").read_text() == before


def test_the_grids_error_is_carried_into_the_forecast(surveyed, monkeypatch):
    class Check(GridCheck):
        def forecast_errors(self, h, plan):
            return h * 0 + 1000

    smoother = Smoother(surveyed, surveyed.evidence(), 2)
    plain = smoother.forecast().samples
    monkeypatch.setitem(vars(surveyed), "grid_check", Check(surveyed, 1, 3))
    pd.testing.assert_frame_equal(smoother.forecast().samples, plain + 1000)
