"""Distributions, scenarios and random fields."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import belkit as bk
from belkit.study.settings.distributions import Distribution

HEADER = "ncols 14\nnrows 18\nxllcorner 0\nyllcorner 0\ncellsize 1000\nNODATA_value -9999"


def fields(study, name, count):
    return np.array([study.prior.gaussian(k)[name] for k in range(count)]).reshape(count, 18, 14)


@given(st.floats(-4, 4), st.floats(0.1, 5), st.floats(0.1, 2))
def test_a_distribution_has_the_percentile_of_its_normal_value(normal, first, step):
    share, last = stats.norm.cdf(normal), first + step
    expected = {
        ("normal", first, step): first + step * normal,
        ("lognormal", first, step): first * np.exp(step * normal),
        ("uniform", first, last): first + step * share,
        ("loguniform", first, last): first * (last / first) ** share,
        ("triangular", first, last, last): first + step * np.sqrt(share),
    }
    for (kind, *values), value in expected.items():
        assert Distribution.parse({kind: values}).at(normal) == pytest.approx(value, abs=1e-8)


@pytest.mark.slow
def test_the_fields_have_the_stated_covariance_and_ranges(small_study):
    study = bk.Study.load(small_study(bottom="[prior.porosity]\nlength = 6000"))
    porosity, lags = fields(study, "porosity", 2000)[:, 3], np.arange(8)
    np.testing.assert_allclose(
        np.cov(porosity[:, lags].T)[0], 0.5 + 0.5 * np.exp(-3 * (lags / 6) ** 2), atol=0.08
    )
    permeability = fields(study, "permeability", 1000)[:, 3, 0]
    assert np.corrcoef(porosity[:1000, 0], permeability)[0, 1] == pytest.approx(0.7, abs=0.05)
    for side, expected in (-3.0, (500, 0.1612, 34)), (3.0, (2500, 0.2612, 43)):
        member = study.prior.member({name: np.full(252, side) for name in study.prior.gaussian(0)})
        np.testing.assert_allclose(member["permeability"], expected[0])
        np.testing.assert_allclose(member["porosity"], expected[1])
        np.testing.assert_allclose(member["temperature"], 7 + expected[2] * (member["top"] - 100) / 1000)


def test_correlation_follows_the_azimuth_clockwise_from_north(small_study):
    study = bk.Study.load(small_study(bottom="[prior.caprock]\nlength = [9000, 1500]\nazimuth = 45"))
    top = fields(study, "top", 100)
    north_east, north_west = (top[:, :-2, 2:-2] * top[:, 2:, shifted] for shifted in (np.s_[4:], np.s_[:-4]))
    assert north_east.mean() == pytest.approx(np.exp(-3 * 8 / 81), abs=0.05)
    assert north_west.mean() == pytest.approx(0, abs=0.05)


def test_default_lengths_shrink_with_the_site(small_study):
    top = fields(bk.Study.load(small_study()), "top", 50)
    assert abs((top[:, 4:] * top[:, :-4]).mean()) < 0.1  # It would be 0.62 with a basin's 10 km.


def test_members_honour_wells_and_switched_off_fields_keep_the_base_case(small_study):
    prior = (
        "[prior]\ncaprock = false\nthickness = { known = [[2500, 3500, 55]], length = 6000 }\n"
        "porosity = { known = [[2500, 3500, 0.23], [9500, 9500, 0.2]] }\n"
    )
    study = bk.Study.load(small_study(bottom=prior))
    members, (first, second) = [study.member(k) for k in range(100)], (3 * 14 + 2, 9 * 14 + 9)
    top, thickness, porosity = (
        np.array([each[name] for each in members]) for name in ("top", "thickness", "porosity")
    )
    np.testing.assert_array_equal(top, np.broadcast_to(study.aquifer.top.values.ravel(), top.shape))
    np.testing.assert_allclose(porosity[:, [first, second]], np.tile([0.23, 0.2], (100, 1)), rtol=1e-6)
    np.testing.assert_allclose(thickness[:, first], 55, rtol=1e-5)
    assert thickness[:, first + 1].std() < 0.5 * thickness[:, -1].std()


def test_a_draw_depends_on_neither_the_size_nor_the_other_unknowns(small_study):
    uncertain = "[fluids]\nresidual_co2 = { uniform = [0.1, 0.3] }\n"
    few = bk.Study.load(small_study(bottom=uncertain)).parameters()
    more = bk.Study.load(small_study("", "factor = { normal = [1, 0.1] }\n" + uncertain, 500)).parameters()
    assert list(more) == ["fluids.residual_co2", "wells.1.factor"]
    np.testing.assert_array_equal(few["fluids.residual_co2"], more["fluids.residual_co2"][:30])
    assert stats.kstest(more["fluids.residual_co2"], stats.uniform(0.1, 0.2).cdf).pvalue > 0.001
    assert abs(more.corr().iloc[0, 1]) < 0.15


@pytest.mark.slow
def test_scenarios_are_simulated_stored_ranked_and_given_a_posterior(small_study, tmp_path):
    rows = np.arange(18)[:, None] + np.zeros(14)
    ragged = 1200 - 6 * rows
    ragged[0, :3] = -9999
    np.savetxt(tmp_path / "top_north.asc", 1100 + 6 * rows, header=HEADER, comments="")
    np.savetxt(tmp_path / "top_south.asc", ragged, header=HEADER, comments="")
    path = small_study(
        "noise_level = 0.05",
        "factor = { uniform = [0.5, 1.5] }\n[prior]\ncaprock = false\n"
        "[[monitoring]]\ntimes = [2, 8, 100]\nnoise = 0.001",
        80,
    )
    study = bk.Study.load(path, **{"aquifer.top": '{ choice = ["top_*.asc"] }'})
    drawn, runs = study.parameters(), study.ensemble()
    south = (drawn["aquifer.top"] == "top_south.asc").to_numpy()
    np.testing.assert_allclose(runs["top"].sel(x=5500, y=500), np.where(south, 1098, 1202))
    np.testing.assert_array_equal(runs["thickness"].sel(x=500, y=17500) == 0, south)
    np.testing.assert_allclose(runs["injected"][:, -1], 80 * drawn["wells.1.factor"])
    np.testing.assert_array_equal(runs["drawn"], np.c_[south, drawn["wells.1.factor"]])

    evidence, truth = study.evidence(), study.member()
    assert bk.dgsa(study.unknowns.table(), evidence.h)["sensitive"]["wells.1.factor"]
    posterior = study.forecast().settings
    assert (posterior["aquifer.top"] == truth["aquifer.top"]).mean() > 0.9
    assert posterior["wells.1.factor"].std() < 0.5 * drawn["wells.1.factor"].std()
    assert posterior["wells.1.factor"].mean() == pytest.approx(truth["wells.1.factor"], abs=0.2)


@pytest.mark.slow
def test_a_file_of_faults_may_reach_beyond_the_aquifer(small_study, tmp_path):
    (tmp_path / "faults.csv").write_text("id,x,y\n1,0,12000\n1,14000,12000\n2,50000,0\n2,50000,9000\n")
    study = bk.Study.load(
        small_study(bottom='[[faults]]\nline = "faults.csv"\nmultiplier = { choice = [0, 1] }')
    )
    sealed = (study.parameters()["faults.1.multiplier"] == 0).to_numpy()
    beyond = study.ensemble()["reach"].sel(y=slice(12000, None)).max(["x", "y"])
    assert len(study.aquifer.faults) == 1 and ((beyond == 0) == sealed).all()


@pytest.mark.slow
@pytest.mark.parametrize("value", [-9999, 0])
def test_a_hole_in_a_dome_does_not_leak_in_a_study(small_study, tmp_path, value):
    y, x = np.mgrid[:18, :14]
    np.savetxt(tmp_path / "top.asc", 1100 + 4 * ((x - 7) ** 2 + (y - 8) ** 2), header=HEADER, comments="")
    np.savetxt(tmp_path / "thick.asc", np.where((x == 6) & (y == 8), value, 50), header=HEADER, comments="")
    study = bk.Study.load(small_study(), **{"aquifer.thickness": "thick.asc", "wells.1.rate": 0.5})
    assert study.reference()["leaked"][-1] < 1e-6
    assert study.replace(**{"aquifer.open_holes": True}).reference()["leaked"][-1] > (1 if value else -1)


def test_a_known_porosity_moves_the_permeability_that_goes_with_it(small_study):
    high, low = (
        bk.Study.load(small_study(bottom=f"[prior.porosity]\nknown = [[500, 500, {value}]]")).member(0)
        for value in (0.2112 + 0.05 / 3, 0.2112)
    )
    # One deviation of porosity is 0.7 of one of the logarithm of permeability, whose range is six.
    assert np.log(high["permeability"][0] / low["permeability"][0]) == pytest.approx(0.7 * np.log(5) / 6)


def test_relief_scales_the_small_bumps_and_keeps_the_slope(small_study):
    path = small_study(bottom="[prior]\ncaprock = false\nrelief_length = 6000")
    mapped, flattened = (
        bk.Study.load(path, **{"prior.relief": k}).member()["top"].reshape(18, 14) for k in (1, 0)
    )
    assert np.ptp(flattened[9, 3:-3]) < 0.2 * np.ptp(mapped[9, 3:-3])
    assert flattened[8, 7] - flattened[9, 7] == pytest.approx(6, rel=0.05)


def test_a_rate_by_volume_follows_the_drawn_density(small_study):
    study = bk.Study.load(
        small_study(bottom='unit = "million m3"\n[fluids]\nco2_density = { uniform = [400, 700] }')
    )
    member = study.member(1)
    assert study.experiment.inputs(member)[1][0].rate == pytest.approx(
        5 * member["fluids.co2_density"] / 1000
    )


@pytest.mark.slow
@pytest.mark.parametrize("count", [20, 90])
def test_many_realisations_are_ranked_and_weighed(small_study, tmp_path, count):
    text = (tmp_path / "top.asc").read_text()
    for k in range(count):
        (tmp_path / f"top_{k}.asc").write_text(text)
    study = bk.Study.load(small_study(), **{"aquifer.top": {"choice": ["top_*.asc"]}})
    evidence = study.evidence()
    assert not bk.dgsa(study.unknowns.table(), evidence.h).loc["aquifer.top", "sensitive"]
    assert set(study.forecast().settings["aquifer.top"]) <= set(study.parameters()["aquifer.top"])


@pytest.mark.parametrize(
    "values", [(900, 1400, 1000), (1400, 900, 1300), (550, 2400, 600), (1000, 1050, 1100)]
)
def test_close_wells_that_differ_are_honoured_within_the_priors_range(small_study, values):
    known = [[5500 + 1000 * k, 9500, value] for k, value in enumerate(values)]
    study = bk.Study.load(small_study(), **{"prior.permeability": {"known": known, "length": 10000}})
    members = np.array([study.member(k)["permeability"] for k in range(30)])
    np.testing.assert_allclose(members[:, 9 * 14 + 5 : 9 * 14 + 8], np.tile(values, (30, 1)), rtol=1e-4)
    assert 800 < np.median(members) < 1400 and ((members > 500) & (members < 2500)).mean() > 0.99


def test_porosity_does_not_dilute_the_grain_of_permeability(small_study):
    study = bk.Study.load(
        small_study(bottom="[prior.permeability]\nlength = [9000, 1500]\nazimuth = 45\nmean_share = 0")
    )
    rock, pores = (fields(study, name, 200) for name in ("permeability", "porosity"))
    along, across = (rock[:, :-2, 2:-2] * rock[:, 2:, shifted] for shifted in (np.s_[4:], np.s_[:-4]))
    np.testing.assert_allclose([along.mean(), across.mean()], [np.exp(-3 * 8 / 81), 0], atol=0.05)
    assert np.corrcoef(rock.ravel(), pores.ravel())[0, 1] == pytest.approx(0.7, abs=0.04)
