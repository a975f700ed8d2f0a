"""The study file, the prior, and what a study makes of its ensemble."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import belkit as bk
from belkit.io.export import write_csv
from belkit.project import initialise
from belkit.stats.design import added_information
from belkit.study import reading
from belkit.study.alternatives import Alternatives
from belkit.study.evidence import LEAKED, STORED, prior_spread
from belkit.study.forecasts import direct, esmda, summarise, table_one, tuned
from belkit.study.monitoring import next_well_map, rank_plans, reach_chances
from belkit.study.settings import DecisionSettings, Monitor, Settings


@pytest.fixture(scope="module")
def built_in():
    return bk.Study()


@pytest.mark.parametrize(
    ("top", "bottom", "message"),
    [
        ("noise_lvl = 0.1", "", "Did you mean 'noise_level'"),
        ("", "rat = 3", r"in \[wells.1\]. Did you mean 'rate'"),
        ("", "[prior.porosity]\nlenght = 5", "Did you mean 'length'"),
        ("", "seed = 3", "top of the file"),
        ("variance_retained = 90", "", "at most 1"),
        ("", "[prior]\nporosity = { range = [-5, 5] }", "percent"),
        ("", "[prior]\npermeability = { range = [500, 2500] }", "multiplies"),
        ("", '[tables]\ndata = { pth = "a" }', "Did you mean 'path'"),
        ("", "[prior]\nporosity = { range = [0.15, 0.25] }", "is added"),
        ("", "[prior]\ntemperature = { range = [0.034, 0.043] }", "C/km"),
        ("", "[prior]\nporosity = [-0.01, 0.01]", "table with some of the keys range"),
        ("", "[fluids]\nbrine_viscosity = 0.8", "not cP"),
        ("", "[monitoring]\nnoise = 1", "double brackets"),
        ("seed = ", "", "study.toml: .*line 4"),
    ],
)
def test_a_mistake_in_the_study_file_is_explained(small_study, top, bottom, message):
    with pytest.raises(ValueError, match=message):
        bk.Study.load(small_study(top, bottom))


def test_too_many_members_are_refused_with_the_memory_needed():
    with pytest.raises(ValueError, match="GB of memory"):
        bk.Study.load(members=10**7)


def test_the_commented_study_file_shows_the_built_in_values(tmp_path):
    initialise(path := tmp_path / "study.toml")
    assert bk.Study.load(path).settings == Settings()
    text = path.read_text()
    shown = text[text.index("# [[wells]]") : text.index("# To use runs")]
    path.write_text(re.sub(r"^# (?=\[|\w+ = )", "", shown, flags=re.MULTILINE))
    assert bk.Study.load(path).settings == Settings()


def test_a_base_and_a_coarsening_give_the_aquifer(small_study, tmp_path):
    path = small_study()
    header = "ncols 7\nnrows 9\nxllcorner 0\nyllcorner 0\ncellsize 2000"
    np.savetxt(tmp_path / "base.asc", np.full((9, 7), -1300), header=header, comments="")
    path.write_text(path.read_text().replace("thickness = 50", 'base = "base.asc"\ncoarsen = 2'))
    aquifer = bk.Study.load(path).aquifer
    assert aquifer.spacing == (2000, 2000)
    np.testing.assert_allclose(aquifer.top + aquifer.thickness, 1300)


def test_the_prior_has_the_stated_covariance_and_ranges(small_study):
    prior = bk.Study.load(small_study(bottom="[prior.porosity]\nlength = 6000")).experiment.prior
    z = np.array([prior.gaussian(k) for k in range(3000)])
    lags = np.arange(8)
    expected = 0.5 + 0.5 * np.exp(-3 * (lags / 6) ** 2)
    np.testing.assert_allclose(np.cov(z[:, 1, lags].T)[0], expected, atol=0.07)
    assert np.corrcoef(z[:, 1, 0], z[:, 2, 0])[0, 1] == pytest.approx(0.7, abs=0.04)
    low, high = (prior.physical(np.full(z.shape[1:], side)) for side in (-3.0, 3.0))
    for fields, permeability, porosity, gradient in ((low, 500, 0.1612, 34), (high, 2500, 0.2612, 43)):
        np.testing.assert_allclose(fields["permeability"], permeability)
        np.testing.assert_allclose(fields["porosity"], porosity)
        np.testing.assert_allclose(fields["temperature"], 7 + gradient * (fields["top"] - 100) / 1000)


def test_the_built_in_aquifer_is_synthetic_and_of_utsiras_kind(built_in):
    aquifer, leaked = built_in.aquifer, built_in.ensemble()["leaked"]
    assert "ynthetic" in built_in.name and 5000 < aquifer.inside.sum() < 6000
    assert aquifer.top[aquifer.locate(448017, 6442186)] == pytest.approx(1012)
    assert len(bk.find_traps(aquifer).table) > 10
    assert 20 < leaked.sel(time=40).median() < 63 and 175 < leaked.sel(time=3040).median() < 242


def test_forecasts_respect_the_physics_and_sum_to_the_injected_mass(built_in):
    evidence = built_in.evidence()
    assert evidence.d.shape == (200, 200)
    np.testing.assert_allclose(evidence.noise, 0.1 * prior_spread(evidence.d))
    forecasts = [direct(evidence, 0.9), esmda(evidence, 0.9, 4), tuned(evidence)]
    for forecast in forecasts:
        both = evidence.with_stored(forecast.samples)
        assert both.min(axis=None) >= 0 and (np.diff(both[LEAKED]) >= 0).all()
        np.testing.assert_allclose((both[LEAKED] + both[STORED])[3040], 400)
    table = summarise(forecasts).set_index(["method", "quantity", "year"]).sort_index()
    np.testing.assert_allclose(table.xs("stored", level=1)["p10"], 400 - table.xs("leaked", level=1)["p90"])
    assert table["crps"]["tuned", "leaked", 40] < 0.5 * table["crps"]["prior", "leaked", 40]


def test_real_observations_replace_the_reference_and_can_falsify(small_study, tmp_path):
    observed = bk.Study.load(small_study()).evidence().d_obs
    drifting = observed + 0.01 * (-1) ** np.arange(len(observed))
    write_csv(drifting.iloc[3:].rename("value").reset_index(), tmp_path / "observed.csv")
    evidence = bk.Study.load(small_study('observations = "observed.csv"')).evidence()
    np.testing.assert_allclose(evidence.d_obs, drifting.iloc[3:])
    assert evidence.truth is None and "3 of 80" in evidence.notes[0]
    forecast = direct(evidence, 0.9)
    assert reading.FALSIFIED in reading.forecast_in_words(forecast) and "warning" in table_one([forecast])


def test_the_best_alternative_differs_between_the_built_in_members(built_in):
    alternatives = Alternatives.simulate(built_in)
    assert alternatives.injected.tolist() == [400, 500, 600]
    assert (np.diff(alternatives.leaked) > 0).all()
    assert alternatives.choose(built_in.settings.decision).table["chance_best"].max() < 0.8
    generous = DecisionSettings(credit=200, cost=0, penalty=0)
    capped = generous.model_copy(
        update={"leakage_limit": alternatives.leaked["close"].max(), "max_chance": 0}
    )
    assert [alternatives.choose(prices).index for prices in (generous, capped)] == [2, 0]

    deaf = replace(built_in.evidence(), noise=1000 * built_in.evidence().noise)
    worth = alternatives.worth(built_in.settings.decision, alternatives.validate(deaf))
    assert abs(worth.value) <= 3 * worth.error < worth.perfect


def test_plans_read_the_stored_members_and_need_no_simulation(small_study, monkeypatch):
    study = bk.Study.load(small_study(members=60))
    ensemble, _ = study.ensemble(), (Alternatives.simulate(study), study.reference())
    monkeypatch.setattr("belkit.flow.simulation.follow", None)
    gauge = Monitor(quantity="pressure", x=5500, y=12_500, noise=0.001, until=8)
    evidence = study.evidence(plan=[gauge, Monitor(quantity="plume", noise=2)])
    expected = ensemble["overpressure"].sel(x=5500, y=12_500, survey=[2, 4, 6, 8]) / 1e6
    np.testing.assert_allclose(evidence.d.iloc[:, :4], expected, rtol=1e-6)
    assert set(evidence.noise[:4]) == {0.001} and set(evidence.noise[4:]) == {2}

    plans = {"deaf": [Monitor(noise=10)], "seismic": [Monitor(quantity="plume", noise=0.1)]}
    assert rank_plans(study, plans, [16])["plan"].tolist() == ["seismic", "deaf"]
    helps = next_well_map(study, "saturation", 0.001)
    assert helps.max() > 0.05 and helps.sel(x=500, y=500) < 0.01
    for chance in reach_chances(study, study.evidence()):
        assert chance.sel(x=7500, y=9500) == 1 and chance.min() == 0 and chance.max() == 1


@given(st.integers(0, 1000), st.floats(0.3, 3))
def test_added_information_matches_the_gaussian_formula(seed, strength):
    seen, hidden, idle = np.random.default_rng(seed).normal(size=(3, 4000))
    candidates = np.stack([strength * hidden, idle], axis=1)[..., None]
    shares = added_information(100 * seen[:, None], candidates, seen + hidden)
    np.testing.assert_allclose(shares, [strength**2 / (1 + strength**2), 0], atol=0.03)


def test_the_drogon_pair_runs_as_a_study(reference_data, tmp_path):
    maps = reference_data / "maps"
    (tmp_path / "study.toml").write_text(
        f"members = 30\nmigration_years = 500\n[aquifer]\ntop = '{maps / '01_topvolantis.gri'}'\n"
        f"base = '{maps / '04_basevolantis.gri'}'\ncoarsen = 8\n[[wells]]\nx = 462500\ny = 5933000\nrate = 1\n"
    )
    ensemble = bk.Study.load(tmp_path / "study.toml").ensemble()
    np.testing.assert_allclose((ensemble["stored"] + ensemble["leaked"])[:, -1], 40)
