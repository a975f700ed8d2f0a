"""What a permit asks: the capacity, the Area of Review, arrivals, and what old wells let through."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planes import CLOSED, NO_FIELDS, one_run, opm_well, plane, well
from scipy.optimize import brentq
from scipy.special import exp1

import belkit as bk
from belkit.study.alternatives import safe_rate
from belkit.study.quantities.capacity import largest_factor
from belkit.study.quantities.catalogue import review_threshold

CAPACITY, PEAK = {"quantity": "capacity"}, {"quantity": "peak_pressure"}
RIGID = {"co2_density": 700, "co2_compressibility": 0}


@given(st.floats(-3, 3), st.floats(0.6, 1.4), st.floats(-3, 3), st.floats(0.2, 0.95), st.floats(1, 2))
def test_the_largest_factor_is_found_to_two_percent_in_few_runs(first, power, second, onset, bend):
    roots, runs = np.exp([first, second]), []

    def limited(factor):
        runs.append(factor)
        return np.array(
            [(factor / roots[0]) ** power, (max(factor / roots[1] - onset, 0) / (1 - onset)) ** bend]
        )

    factor, binding = largest_factor(limited, np.ones(2))
    assert factor == pytest.approx(roots.min(), rel=0.02) and len(runs) <= 14
    assert binding == roots.argmin() or np.ptp(roots) < 0.05 * roots.min()


@pytest.mark.parametrize(
    ("limited", "limit", "factor"),
    [(lambda f: f > 2.6, 0.5, 2.6), (lambda f: max(f - 0.3, 0), 0, 0.3), (lambda f: 2 + f, 1, 0)],
)
def test_a_step_a_limit_of_zero_and_a_broken_history_have_their_factors(limited, limit, factor):
    found = largest_factor(lambda f: np.array([limited(f)], float), np.array([limit]))[0]
    assert found == pytest.approx(factor, rel=0.02)


def test_a_closed_tanks_capacity_is_its_material_balance_and_a_history_is_not_scaled(tmp_path):
    (tmp_path / "rates.csv").write_text("year,rate [Mt/year]\n0,0.1\n2,0")
    gauge = {"quantity": "pressure", "name": "far", "x": 500, "y": 500}
    sections = {
        "forecasts": [CAPACITY, gauge],
        "decision": {"extra_years": [], "limits": {"far": 3}},
        "fluids": RIGID,
    }
    rock = {"closed": CLOSED, "permeability": 3000}
    study = plane(
        tmp_path,
        6000,
        6000,
        1000,
        slope=0,
        rock=rock,
        prior=NO_FIELDS,
        wells=[well(3500, 3500, 0.1)],
        **sections,
    )
    balance = 6000**2 * 50 * 0.2 * 8.5e-10 * 3e6 * 700 / 1e9
    with_history = study.replace(**{"wells.1.history": "rates.csv"})
    for each, past in (study, 0), (with_history, 0.2):
        runs = each.runs(each.plan, reference=True).open(as_maps=False)
        mass, factor, binding = each.plan.capacity.values(runs)[0, 0]
        assert (
            mass == pytest.approx(balance, rel=0.03)
            and mass == pytest.approx(past + 2 * factor)
            and binding == 0
        )


def test_the_capacity_under_opms_own_peak_is_opms_mass(reference_data, tmp_path):
    study, history, _ = opm_well(reference_data / "opm" / "radial_steady", tmp_path, 1000)
    mass = history["rate"] @ np.diff(history["year"], prepend=0)
    limits = {"decision.limits": {"peak_pressure": history["bore"].max() / 1e6}, "wells.1.factor": 0.4}
    review = {"quantity": "area_of_review", "threshold": history["at_5_km"].max() / 1e6, "times": [20]}
    assert one_run(study.replace(forecasts=[CAPACITY, PEAK], **limits))["capacity"].item() == pytest.approx(
        mass, rel=0.1
    )
    assert one_run(study.replace(forecasts=[review])).item() == pytest.approx(np.pi * 5**2, rel=0.15)


@pytest.mark.slow
def test_the_safe_rate_follows_from_the_capacity_and_is_confirmed(tmp_path):
    rock = {"permeability": {"lognormal": [40, 0.5]}, "beyond": 0}
    study = plane(
        tmp_path,
        4000,
        4000,
        1000,
        rock=rock,
        members=40,
        migration_years=1,
        wells=[well(2500, 2500, 2, 4)],
        forecasts=[CAPACITY],
    )
    advice, low = (
        study.decide(),
        study.forecast().samples["capacity"].quantile(0.1, interpolation="lower").item(),
    )
    assert (
        advice.best.startswith("the highest safe rate")
        and 0.05 <= advice.table["chance_of_breach"].iloc[1] <= 0.1
    )
    assert 0.9 * low < advice.outcomes["injected", advice.best].iloc[0] <= low
    assert set(study.forecast().capacity["limit"]) == {"fracture pressure"}
    rate = float(advice.best.split()[4])
    listed = study.replace(**{"decision.year": 0, "decision.alternatives": [{"name": "typed", "rate": rate}]})
    assert list(listed.decide().table.index) == ["as planned", "typed"]


def test_a_capacity_that_no_limit_bounds_is_refused_at_once(tmp_path):
    rock = {"fracture_gradient": 1e9, "beyond": 0}
    study = plane(
        tmp_path, 3000, 3000, 1000, rock=rock, wells=[well(1500, 1500, 0.01, 1)], forecasts=[CAPACITY]
    )
    with pytest.raises(ValueError, match="No limit binds"):
        study.check()


@pytest.mark.parametrize("threshold", [0.3, 0.8])
def test_the_area_of_review_is_theis_circle_on_the_map_and_past_it(tmp_path, threshold):
    review = {"quantity": "area_of_review", "threshold": threshold, "times": [10, 20]}
    sections = {"wells": [well(6250, 6250, 1)], "forecasts": [review], "prior": NO_FIELDS, "fluids": RIGID}
    k, year = 300 * 9.869e-16, 3.156e7

    def excess(radius, years):
        scale = 1e9 / 700 / year * 8e-4 / (4 * np.pi * k * 50) / 1e6
        return scale * exp1(radius**2 * 0.2 * 8.5e-10 * 8e-4 / (4 * k * years * year)) - threshold

    circles = [np.pi * brentq(excess, 100, 1e6, years) ** 2 / 1e6 for years in (10, 20)]
    np.testing.assert_allclose(
        one_run(plane(tmp_path, 12500, 12500, 500, slope=0, **sections)), circles, rtol=0.15
    )


def test_the_threshold_follows_from_the_drinking_water(tmp_path):
    foot, psi = 0.3048, 6894.757e-6

    def threshold(**water):
        review = {"quantity": "area_of_review", "drinking_water": {"depth": 1217 * foot} | water}
        sections = {
            "wells": [well(1500, 1500, 1)],
            "forecasts": [review],
            "fluids": {"brine_density": 69.5 * 16.0185},
        }
        return review_threshold(
            plane(tmp_path, 3000, 3000, 1000, depth=5862 * foot, slope=0, **sections).plan.forecasts[0]
        )

    # The example of EPA 816-R-13-005, section 3.4.1.
    assert threshold(pressure=289 * psi, aquifer_pressure=1817 * psi) == pytest.approx(714 * psi, rel=0.002)
    assert threshold() == pytest.approx(9.80665 / 2 * 113.3 * 4645 * foot / 1e6, rel=0.002)


@pytest.mark.slow
def test_arrivals_are_those_of_the_members_own_plumes(tmp_path):
    line, licence = [[5000, 0], [5000, 5000]], [[0, 0], [4000, 0], [4000, 5000], [0, 5000]]
    forecasts = [
        {"quantity": "arrived", "name": "beside it", "x": 4500, "y": 2500, "times": [20, 70]},
        {"quantity": "mass_outside", "name": "licence", "polygon": licence},
        {"quantity": "area_of_review", "threshold": 50, "times": [70]},
    ]
    hazards = {
        "faults": [{"line": line, "multiplier": 0.5}],
        "legacy_wells": [{"x": 4500, "y": 2500, "permeability": 1, "name": "old"}],
    }
    study = plane(
        tmp_path,
        8000,
        5000,
        1000,
        rock={"beyond": 0},
        wells=[well(2500, 2500, 0.1)],
        forecasts=forecasts,
        **hazards,
    )
    years, reached = study.forecast().arrivals.columns, []
    for member in range(30):
        aquifer, *rest = study.experiment.inputs(study.member(member))
        reached.append(
            (bk.simulate(aquifer, *rest, years)["saturation"] * aquifer.thickness).cumulative("time").max()
            > 0.5
        )
    places = [{"x": [4500], "y": [2500]}, {"x": [4500, 5500]}, {"x": slice(4000, None)}]
    expected = np.array(
        [np.mean([each.sel(place).any(["x", "y"]) for each in reached], axis=0) for place in places]
    )
    np.testing.assert_allclose(study.forecast().arrivals, expected, atol=0.04)
    assert ((expected > 0.2) & (expected < 0.8)).any() and list(study.forecast().arrivals.index)[:2] == [
        "old",
        "fault 1",
    ]
    np.testing.assert_allclose(
        study.evidence().h["beside it"].mean(), study.forecast().arrivals.loc["old", [20, 70]]
    )
    chance = study.forecast().maps["area_of_review"]["chance"][0]
    np.testing.assert_allclose(chance, np.mean([each[-1] for each in reached], axis=0), atol=0.04)


def test_each_old_well_has_its_own_flows_which_raise_the_pressure_above(tmp_path):
    old = [
        {"name": name, "x": x, "y": 2500, "permeability": k}
        for name, x, k in (("near", 3500, 3000), ("far", 500, 300))
    ]
    forecasts = [
        {"quantity": quantity, "name": f"{quantity} {name}", "times": [20]} | ({"well": name} if name else {})
        for quantity in ("well_leaked", "brine_leaked")
        for name in ("near", "far", "")
    ]
    forecasts += [
        {"quantity": "pressure_above", "name": str(x), "x": x, "y": 2600, "times": [20]}
        for x in (3500, 20000)
    ]
    above = {"thickness": 20, "porosity": 0.2, "permeability": 50}
    study = plane(
        tmp_path,
        5000,
        5000,
        1000,
        wells=[well(2500, 2500, 0.5)],
        legacy_wells=old,
        above=above,
        forecasts=forecasts,
    )
    co2, brine, pressures = np.split(one_run(study).to_numpy(), [3, 6])
    assert co2[0] > co2[1] and brine.min() > 0 and pressures[0] > 3 * pressures[1] > 0
    np.testing.assert_allclose([co2[:2].sum(), brine[:2].sum()], [co2[2], brine[2]], atol=2e-6)
    assert co2[2] == pytest.approx(study.reference()["well_leaked"].sel(time=20).item())


@pytest.mark.slow
def test_the_safe_rate_leaves_every_wells_past_alone(tmp_path):
    (tmp_path / "rates.csv").write_text("year,rate [Mt/yr]\n0,1\n2,0")
    wells = [well(1500, 1500, 1, 2, history="rates.csv"), well(2500, 2500, 0.1, 4)]
    rock = {"permeability": {"uniform": [150, 200]}, "beyond": 0}
    study = plane(tmp_path, 4000, 4000, 1000, rock=rock, migration_years=1, wells=wells, forecasts=[CAPACITY])
    advice = study.decide()
    changed = advice.alternatives.changes[advice.best].apply(study.wells)
    assert [each.injected(np.array([2.0])).item() for each in changed] == pytest.approx([2, 0.2])
    assert sum(each.rate_at(3) for each in changed) == pytest.approx(float(advice.best.split()[4]))


@pytest.mark.parametrize("months", [4, 5])
def test_the_safe_rate_is_named_after_the_plan_wherever_the_history_ends(tmp_path, months):
    (tmp_path / "rates.csv").write_text(f"year,rate [Mt/yr]\n0,3\n{months / 12},0")
    study = plane(tmp_path, 4000, 4000, 1000, wells=[well(1500, 1500, 1, 2, history="rates.csv")])
    name, change = safe_rate._scaling(study.experiment, study.decision_year, 0.5)
    assert name == "the highest safe rate, 0.5 Mt a year" and change.apply(study.wells)[0].rate_at(1) == 0.5
