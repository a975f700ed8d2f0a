"""Quantities, times and observations, against direct runs of the simulator."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planes import gauge_run

import belkit as bk
from belkit.io.export import write_csv
from belkit.report.sentences import band
from belkit.report.sweep import parse_grid
from belkit.stats.design import added_information
from belkit.study.forecasts import as_data_arrive, direct, esmda, summarise, tuned
from belkit.study.forward import grid_check
from belkit.study.settings.dates import dates_after, years_since

GAUGE = '[[monitoring]]\nquantity = "pressure"\nx = 5500\ny = 12500\n'
FORECASTS = """
[[forecasts]]
quantity = "mass_outside"
polygon = [[0, 0], [14000, 0], [14000, 11500], [0, 11500]]
name = "outside the licence"
times = [7.3, 100]
[[forecasts]]
quantity = "plume_area"
threshold = 2
times = [7.3, 100]
[[forecasts]]
quantity = "plume_distance"
threshold = 2
times = [7.3, 100]
[[forecasts]]
quantity = "peak_pressure"
times = [100]
"""


@pytest.mark.slow
def test_quantities_are_those_of_a_direct_run(small_study):
    fixed = "[fluids]\nco2_density = 700\nco2_compressibility = 0\n"
    path = small_study(bottom=fixed + GAUGE + "times = [0.7, 20]\n" + FORECASTS)
    study = bk.Study.load(path, **{"aquifer.compressibility": 0})
    evidence, (aquifer, wells, fluids) = study.evidence(), study.experiment.inputs(study.member(4))
    d, h = evidence.d.iloc[4], evidence.h.iloc[4]
    run = bk.simulate(aquifer, wells, fluids, np.unique([0.7, 7.3, 20, 100, *np.geomspace(0.01, 16, 60)]))
    np.testing.assert_allclose(d, gauge_run(study, 4, 5500, 12500, [0.7, 20]), rtol=0.01, atol=1e-3)

    column = (run["saturation"] * aquifer.thickness).sel(time=[7.3, 100])
    mass = (column * aquifer.porosity * 1e6 * 700 / 1e9).sum("x")
    outside = (
        mass.sel(y=slice(12000, None)).sum("y") + mass.sel(y=11500) / 2 + run["leaked"].sel(time=[7.3, 100])
    )
    np.testing.assert_allclose(h["outside the licence"], outside, rtol=1e-5)
    np.testing.assert_allclose(h["plume_area"], (column > 2).sum(["x", "y"]))
    distance = np.hypot(column.x - 7500, column.y - 9500).where(column > 2).max(["x", "y"])
    np.testing.assert_allclose(h["plume_distance"], distance / 1e3)
    assert h["peak_pressure"].item() == pytest.approx(run["well_pressure"].max().item() / 1e6, rel=0.03)
    reported = summarise([tuned(evidence)]).query("method == 'tuned'")
    assert len(reported) == 7 and reported["quantity"].iloc[[0, -1]].tolist() == [
        "outside the licence",
        "peak_pressure",
    ]


@pytest.mark.slow
def test_forecasts_respect_the_physics_and_sum_to_the_injected_mass(small_study):
    evidence = bk.Study.load(small_study(members=60)).evidence()
    np.testing.assert_allclose(evidence.noise, 0.1 * np.sqrt(evidence.d.var().mean()))
    forecasts = [direct(evidence, 0.9), esmda(evidence, 0.9, 4), tuned(evidence)]
    for forecast in forecasts:
        both = evidence.with_remainders(forecast.samples)
        assert both.min(axis=None) >= 0 and (np.diff(both["leaked"]) >= 0).all()
        np.testing.assert_allclose((both["leaked"] + both["stored"])[316], 80)
    table = summarise(forecasts).set_index(["method", "quantity", "year"]).sort_index()
    np.testing.assert_allclose(table.xs("stored", level=1)["p10"], 80 - table.xs("leaked", level=1)["p90"])

    history = as_data_arrive(evidence)
    assert history["data_until"].dropna().tolist()[::9] == [1, 16]
    np.testing.assert_allclose(
        history[["p10", "p90"]].iloc[-1], table.loc[("tuned", "leaked", 316), ["p10", "p90"]]
    )


@pytest.mark.slow
def test_real_observations_replace_the_reference_and_can_falsify(small_study, tmp_path):
    observed = bk.Study.load(small_study()).evidence().d_obs
    drifting = observed + 0.01 * (-1) ** np.arange(len(observed))
    write_csv(drifting.iloc[3:].rename("value").reset_index(), tmp_path / "observed.csv")
    study = bk.Study.load(small_study('observations = "observed.csv"'))
    evidence = study.evidence()
    np.testing.assert_allclose(evidence.d_obs, drifting.iloc[3:])
    assert evidence.truth is None and "3 of 80" in evidence.notes[-1]
    assert study.forecast("DF").falsified and "falsified" in repr(study.forecast("DF"))


@pytest.mark.slow
@pytest.mark.parametrize(("stated", "noise"), [("", 0.004), ("noise = 0.02", 0.02)])
def test_a_file_brings_its_own_dates_and_a_stated_noise_beats_its_column(
    small_study, tmp_path, stated, noise
):
    dates = pd.date_range("2031-03-01", periods=20, freq="365D")
    pd.DataFrame({"date": dates, "pressure [MPa]": 0.5, "std": 0.004}).to_csv(
        tmp_path / "gauge.csv", index=False
    )
    study = bk.Study.load(small_study('start_date = 2030-01-01\nobservations = "gauge.csv"', GAUGE + stated))
    evidence, years = (
        study.evidence(),
        dates.year - 2030 + (dates.day_of_year - 1) / (365 + dates.is_leap_year),
    )
    np.testing.assert_allclose(
        evidence.d.iloc[2], gauge_run(study, 2, 5500, 12500, years), rtol=0.01, atol=1e-3
    )
    assert set(evidence.noise) == {noise} and not evidence.spread.any()


@given(st.dates(date(1950, 1, 1), date(2100, 1, 1)), st.integers(0, 1_000_000))
def test_a_date_comes_back_from_its_years_and_an_anniversary_is_whole(start, days):
    moment = np.datetime64(start) + np.timedelta64(days, "D")
    years = years_since(start, [moment])
    assert dates_after(start, years) == moment and years == pytest.approx(days / 365.2425, abs=0.01)
    if (start.month, start.day) != (2, 29):
        assert years_since(start, [start.replace(year=start.year + days % 99)]) == days % 99


def test_until_keeps_the_reading_on_its_date_and_is_judged_by_a_files_times(small_study, tmp_path):
    dated = "start_date = 2030-01-01\n"
    study = bk.Study.load(small_study(dated, GAUGE + "every = 1\nuntil = 2040-01-01"))
    assert study.plan.instruments[0].times.tolist() == list(range(1, 11))

    (tmp_path / "gauge.csv").write_text("date,pressure\n2031-01-01,0.4\n2055-01-01,0\n2070-01-01,0")
    study = bk.Study.load(small_study(dated + 'observations = "gauge.csv"', GAUGE + "until = 2060-01-01"))
    assert study.plan.instruments[0].times.tolist() == [1, 25]
    with pytest.raises(ValueError, match="later than"):
        study.replace(**{"monitoring.1.until": 0.5}).simulate()
    assert not list(tmp_path.glob("store/*/*.nc"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"wells.1.rate": {"normal": [0.5, 0.4]}}, "inject in some members and produce in others"),
        ({"wells.1.start": {"uniform": [2030, 2032]}, "start_date": "2030-01-01"}, "calendar year"),
        ({"forecasts": [{"quantity": "mass_outside", "polygon": {"choice": ["a", "b"]}}]}, "polygon cannot"),
        ({"faults": [{"line": {"uniform": [1, 2]}, "multiplier": 0}]}, "points cannot"),
        ({"prior.rock_correlation": {"uniform": [0, 1]}, "prior.porosity": False}, "would be ignored"),
        ({"prior.porosity.mean_share": {"uniform": [0, 1.5]}}, "between 0 and 1"),
        ({"prior.porosity.length": {"normal": [3000, 3000]}}, "draws -.* length is in metres and above 0"),
        ({"aquifer.fracture_gradient": {"uniform": [9000, 17000]}}, "draws .* exceed the hydrostatic"),
        ({"fluids.co2_density": {"uniform": [600, 1100]}}, "draws .* as heavy as the brine"),
        (
            {
                "fluids.residual_co2": {"uniform": [0.1, 0.6]},
                "fluids.residual_brine": {"uniform": [0.1, 0.6]},
            },
            "do not go together.* sum to less than 1",
        ),
        ({"prior.seabed_depth": {"uniform": [100, 1600]}}, "draws .* but the top lies at about 11"),
    ],
)
def test_a_senseless_distribution_is_refused_before_any_run(small_study, tmp_path, changes, message):
    with pytest.raises(ValueError, match=message):
        bk.Study.load(small_study(), **changes).simulate()
    assert not list(tmp_path.glob("store/*/*.nc"))


def test_a_well_that_leaves_one_scenario_is_refused_before_any_run(small_study, tmp_path):
    path, header = small_study(bottom=GAUGE), "ncols 14\nnrows 18\nxllcorner 0\nyllcorner 0\ncellsize 1000"
    for name, width in ("narrow", 9), ("wide", 14):
        thickness = np.tile(50 * (np.arange(14) < width), (18, 1))
        np.savetxt(tmp_path / f"{name}.asc", thickness, header=header, comments="")
    changes = {"aquifer.thickness": {"choice": ["narrow.asc", "wide.asc"]}}
    bk.Study.load(path, **changes, **{"wells.1.x": {"uniform": [3000, 8900]}}).check()
    with pytest.raises(
        ValueError, match=r"ember.*well at x=\d+, y=9500 is outside the aquifer of narrow.asc"
    ):
        bk.Study.load(path, **changes, **{"wells.1.x": {"uniform": [3000, 13000]}}).simulate()
    assert not list(tmp_path.glob("store/*/*.nc"))


@pytest.mark.parametrize("sweep", ["monitoring.1.until=2,99", "wells.1.x=7500,-9000", "decision.year=2,40"])
def test_a_sweeps_bad_value_is_refused_before_any_run(small_study, tmp_path, sweep):
    with pytest.raises(ValueError, match=r"year 99|outside the aquifer|decision.year is 40"):
        parse_grid(bk.Study.load(small_study()), [sweep])
    assert not list(tmp_path.glob("store/*/*.nc"))


@pytest.mark.slow
def test_only_what_was_not_recorded_needs_a_simulation(small_study, monkeypatch):
    bk.Study.load(small_study("", GAUGE + "every = 1\n" + FORECASTS, 60)).simulate()
    monkeypatch.setattr("belkit.flow.simulation.follow", None)
    study = bk.Study.load(small_study("noise_level = 0.3", "[decision]\npenalty = 3", 60))
    study.simulate()
    ensemble = study.ensemble()
    assert ensemble["survey"].values.tolist() == list(range(2, 17, 2))
    well = {"quantity": "saturation", "x": 7500, "y": 11_500, "noise": 0.001, "until": 8}
    expected = ensemble["saturation"].sel(x=7500, y=11_500, survey=[2, 4, 6, 8])
    np.testing.assert_allclose(study.evidence(plan=[well]).d, expected, rtol=1e-6)

    plans = {"deaf": [{"noise": 10}], "seismic": [{"quantity": "plume", "noise": 0.1}]}
    assert study.rank_monitoring(plans, [16])["plan"].iloc[-1] == "deaf"
    helps = study.next_well_map("saturation", 0.001)
    assert helps.max() > 0.05 and helps.sel(x=500, y=500) < 0.01
    for chance in study.forecast().reach.values():
        assert chance.sel(x=7500, y=9500) == 1 and chance.min() == 0
    with pytest.raises(ValueError, match="Member 0 failed"):
        study.evidence(plan=[{"quantity": "plume", "times": [3.3]}])


@pytest.mark.slow
def test_the_bands_hold_a_truth_from_finer_cells(small_study, tmp_path, monkeypatch):
    monkeypatch.setattr("belkit.study.forward.grid_check._REFINEMENTS", ())
    narrow = "[prior]\npermeability = { range = [0.9, 1.1] }\ncaprock = false\nporosity = false\npressure = false\n"
    narrow += "temperature = false\n"
    path = small_study("", narrow + '[[forecasts]]\nquantity = "leaked"\ntimes = [60]', 60)
    path.write_text(path.read_text().replace("refine = 1", "order = 1"))
    fine = bk.Study.load(path, **{"aquifer.refine": 5})
    run = fine.runs(fine.plan, reference=True).open(as_maps=False)
    truth = fine.plan.predictions(run).iloc[0, 0]
    write_csv(fine.plan.data(run).iloc[0].rename("value").reset_index(), tmp_path / "observed.csv")

    checked = bk.Study.load(path, observations="observed.csv")
    low, high = np.percentile(tuned(checked.evidence()).samples, [10, 90])
    assert low < truth < high and truth < checked.evidence().h.min(axis=None)
    assert not checked.evidence().falsification.falsified
    change = checked.grid_check.errors(checked.plan.predictions_of)[1].mean().item()
    assert change == pytest.approx(truth - checked.evidence().h.mean(axis=None), rel=0.5)


@pytest.mark.slow
def test_a_small_coarse_site_is_refined(small_study):
    path = small_study()
    path.write_text(path.read_text().replace("refine = 1", "order = 1\ncoarsen = 2"))
    study = bk.Study.load(path)
    run = bk.simulate(*study.experiment.inputs(study.member()), 316, order=1, refine=3)
    assert study.reference()["leaked"][-1] == pytest.approx(run["leaked"].item())


@pytest.mark.slow
def test_where_nothing_leaks_nothing_is_forecast_to(small_study):
    closed = {"aquifer.closed": "[[-inf, inf, -inf, inf]]", "wells.1.rate": 0.1, "decision.extra_years": "[]"}
    forecast = bk.Study.load(small_study(), **closed).forecast()
    assert not forecast.samples.any(axis=None) and forecast.table["coverage"].isna().all()


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e4))
def test_a_bands_ends_are_printed_apart(middle, width):
    low, _, high = (
        float(text.replace(",", "")) for text in band(middle + width * np.linspace(-0.625, 0.625, 11))
    )
    assert high - low == pytest.approx(width, rel=0.11)


@given(st.integers(0, 1000), st.floats(0.3, 3))
def test_added_information_matches_the_gaussian_formula(seed, strength):
    seen, hidden, idle = np.random.default_rng(seed).normal(size=(3, 4000))
    candidates = np.stack([strength * hidden, idle], axis=1)[..., None]
    shares = added_information(100 * seen[:, None], candidates, seen + hidden)
    np.testing.assert_allclose(shares, [strength**2 / (1 + strength**2), 0], atol=0.03)


def test_the_grids_error_does_not_make_a_member_leak_that_does_not_leak():
    members = pd.DataFrame({"leaked": [0.0] * 50 + [10.0] * 50})
    checked = members.iloc[44:56]
    errors = grid_check._draw(members, checked, checked * 0.3, np.random.default_rng(0))["leaked"]
    assert (errors[:50] == 0).all() and errors[50:].mean() == pytest.approx(1.5, abs=0.7)


@pytest.mark.slow
def test_no_mass_is_forecast_above_what_was_injected(small_study):
    forecasts = "".join(
        f'[[forecasts]]\nquantity = "{name}"\ntimes = [2, 16, 300]\n' for name in ("stored", "leaked")
    )
    study = bk.Study.load(small_study("", forecasts), **{"aquifer.permeability": {"lognormal": [3000, 1.5]}})
    evidence = study.evidence()
    assert evidence.limits["upper"].tolist() == [10, 80, 80] * 2
    assert (tuned(evidence).samples <= [10, 80, 80] * 2).all(axis=None)


@pytest.mark.slow
def test_members_that_are_all_alike_never_falsify_the_prior(small_study):
    fields = "caprock", "porosity", "permeability", "temperature", "pressure"
    study = bk.Study.load(small_study(), **{f"prior.{name}": False for name in fields})
    evidence = study.evidence()
    assert not evidence.noise.any() and evidence.falsification.p_value == 1


def test_a_lone_instrument_may_go_by_its_quantity(small_study, tmp_path):
    (tmp_path / "seen.csv").write_text("time,peak_pressure\n3,0.5")
    instrument = '[[monitoring]]\nquantity = "peak_pressure"\nname = "mine"'
    measured = bk.Study.load(small_study('observations = "seen.csv"', instrument)).plan.measured
    assert measured["value"].to_dict() == {("mine", 3): 0.5}
