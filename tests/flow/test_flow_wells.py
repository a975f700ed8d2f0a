"""Bores, gauges, rate histories and what goes up legacy wells."""

from dataclasses import replace

import numpy as np
import pytest
from flow_sites import ALL_ROUND, DARCY, YEAR, G, flat, level, rate_history, run, theis
from scipy.special import exp1

import belkit as bk
from belkit.flow import sources
from belkit.flow.aquifer import AquiferAbove

GRIDS = [
    (300, (25, 25), (0, 0), 1),
    (2200, (7, 7), (0.4, -0.3), 1),
    (1500, (7, 7), (0, 0), 2),
    (2000, (5, 5), (0.2, 0), 3),
]


@pytest.mark.parametrize("permeability", [10, 500])
@pytest.mark.parametrize("cell, shape, shift, refine", GRIDS)
def test_a_producers_bore_and_gauges_beside_it_follow_theis(cell, shape, shift, refine, permeability):
    well, years = (
        bk.Well(0, 0, [-0.01, 0, -0.02], [2, 1, 2], radius=0.15, skin=2),
        [0.01, 0.3, 2, 2.01, 2.2, 3.1, 5, 6],
    )
    gauges = [(100, 0), (-400, 450), (1500, 2000)]
    found = run(level(cell, shape, shift, permeability), well, years, gauges=gauges, refine=refine)
    distances = 0.15 * np.exp(-2), *np.hypot(*np.transpose(gauges))
    for series, distance in zip([*found.well_pressure.T, *found.gauge_pressure.T], distances, strict=True):
        exact = theis(distance, years, well, permeability)
        np.testing.assert_allclose(series, exact, atol=0.04 * abs(exact).max())


@pytest.mark.parametrize("permeability, rate", [(20, 0.1), (1000, 1)])
def test_an_injectors_bore_does_not_depend_on_the_cells(permeability, rate):
    well, years = bk.Well(0, 0, [rate, 0], [10, 1]), [0.1, 1, 10, 10.5]
    found = np.array(
        [run(level(*grid[:3], permeability), well, years, refine=grid[3]).well_pressure for grid in GRIDS]
    )
    assert np.ptp(found, axis=0).max() < 0.06 * found.max()


def test_a_well_beside_a_sealing_fault_has_its_image_wherever_the_cells_put_the_fault():
    well, years = bk.Well(0, 0, -0.01, 5), [0.1, 1, 5]
    for shift in (-0.3, 0, 0.4):
        aquifer = level(2000, (7, 7), (shift, 0), faults=[bk.Fault([(150, -9000), (150, 9000)], 0)])
        exact = theis(0.1, years, well) + theis(300, years, well)
        np.testing.assert_allclose(run(aquifer, well, years).well_pressure[:, 0], exact, rtol=0.03)


def test_skin_costs_what_it_does_to_pure_co2():
    clean, damaged = (run(level(), bk.Well(0, 0, 1, 5, skin=skin), [5]).well_pressure for skin in (0, 4))
    exact = 4 * 1e9 / 700 / YEAR * 6e-5 / 0.89 / (2 * np.pi * 0.2 * DARCY * 50)
    assert damaged - clean == pytest.approx(exact, rel=0.06)


def test_wells_at_one_place_share_a_bore_in_any_order():
    whole, other = bk.Well(0, 0, [0.5, 1], [2, 3], name="A"), bk.Well(3000, 500, 0.4, 4)
    parts = [other, bk.Well(0, 0, 0.5, 3, start=2, name="B"), bk.Well(0, 0, 0.5, 5, name="C")]
    one, two = (
        bk.simulate(level(), wells, bk.Fluids(), [1, 4, 6])["well_pressure"]
        for wells in ([whole, other], parts)
    )
    assert one.well.values.tolist() == ["A", "well 2"] and one.dims == ("time", "well")
    np.testing.assert_allclose(
        two.sel(well=["B", "C", "well 1"]), one.sel(well=["A", "A", "well 2"]), rtol=1e-6
    )


def test_the_limits_count_the_bores():
    aquifer, hydrostatic = level(2000, (5, 5)), 1020 * G * 1500
    found = run(aquifer, [bk.Well(0, 0, 1, 5), bk.Well(3000, 0, -1, 5)], [5, 50])
    assert found.peak_pressure[-1] >= found.well_pressure.max() > 1.3 * found.overpressure.max()
    np.testing.assert_allclose(found.fracture_ratio, found.peak_pressure / (15_800 * 1500 - hydrostatic))
    assert (
        found.lowest_pressure
        <= hydrostatic + found.well_pressure.min()
        < hydrostatic + 2 * found.overpressure.min()
    )


def test_a_daily_history_follows_theis_day_by_day():
    rates, days = rate_history(730, 2)
    well, years = bk.Well(0, 0, -0.01 * rates, days), np.cumsum(days)[::7]
    found = run(level(), well, years, gauges=[(600, 0)])
    for series, distance in (found.well_pressure, 0.1), (found.gauge_pressure, 600):
        exact = theis(distance, years - 1e-9, well)
        np.testing.assert_allclose(series[:, 0], exact, atol=0.04 * abs(exact).max())


def test_averaging_a_history_changes_nothing_even_in_a_faulted_tank(monkeypatch):
    leaky, fault = bk.LegacyWell(500, 0, 0.15, 1e5, 100), bk.Fault([(750, -3000), (750, 3000)], 0.01)
    aquifer, (rates, months) = (
        flat(closed=ALL_ROUND, faults=[fault], legacy_wells=[leaky]),
        rate_history(36, 3),
    )
    well, years = bk.Well(0, 0, 0.1 * rates, months, start=1), np.arange(13, 55) / 12 - 0.01
    assert len(sources.average(well).changes) < 6
    quick = run(aquifer, well, years, gauges=[(1500, 0)], so_far=True)
    monkeypatch.setattr(sources, "_MANY", 1000)
    exact = run(aquifer, well, years, gauges=[(1500, 0)], so_far=True)
    for name in (
        "well_pressure",
        "gauge_pressure",
        "overpressure",
        "highest",
        "peak_pressure",
        "mass",
        "legacy_co2",
    ):
        expected = getattr(exact, name)
        np.testing.assert_allclose(getattr(quick, name), expected, atol=0.025 * expected.max(), err_msg=name)
    stock = quick.inventory
    np.testing.assert_allclose(stock["stored"] + stock["well_leaked"], stock["injected"], rtol=1e-9)


def test_a_schedule_is_looked_up_in_any_year():
    well = bk.Well(0, 0, [2, 2, -1, 3], [1, 1, 2, 1], start=1)
    assert well.rate_at([0, 1, 2.5, 3, 5.5, 6]).tolist() == [0, 2, 2, -1, 3, 0] and well.changes == [
        1,
        3,
        5,
        6,
    ]
    assert well.injected(np.array([0, 2, 4, 9])).tolist() == [0, 2, 4, 7]


def test_each_legacy_well_has_its_own_co2_and_brine():
    wells = [bk.LegacyWell(500, 0, 0.15, 1e4, 100), bk.LegacyWell(-2500, 2500, 0.15, 1e5, 100)]
    found, swapped = (
        run(flat(closed=ALL_ROUND, legacy_wells=each), bk.Well(0, 0, 0.05, 10), [5, 10, 400])
        for each in (wells, wells[::-1])
    )
    assert found.legacy_co2[-1, 0] > 0.01 and found.legacy_co2[-1, 1] < 1e-9
    np.testing.assert_allclose(found.legacy_brine, swapped.legacy_brine[:, ::-1])
    np.testing.assert_allclose(found.legacy_co2.sum(axis=1), found.inventory["well_leaked"])
    # The brine that is missing from the tank has gone up the wells.
    pores = 500**2 * 50 * 0.2 * (1 - found.saturation) * np.exp(8.5e-10 * found.overpressure)
    missing = 1020 * (5500**2 * 50 * 0.2 - pores.sum(axis=1)) / 1e9
    np.testing.assert_allclose(found.legacy_brine.sum(axis=1), missing, atol=0.03 * missing.max())


@pytest.mark.parametrize("place", [(500, 0), (4000, 0)], ids=["CO2", "brine"])
def test_the_aquifer_above_answers_to_the_volume_that_has_leaked(place):
    aquifer, years = (
        level(500, legacy_wells=[bk.LegacyWell(3500 * (place[0] > 500) + 200, 0, 0.15, 1e4, 100)]),
        np.arange(401) / 20,
    )
    found = run(aquifer, bk.Well(0, 0, 0.3, 10), years, above=AquiferAbove(20, 0.2, 50), gauges_above=[place])
    flow = np.diff(1e9 * (found.legacy_co2 / 700 + found.legacy_brine / 1020)[:, 0]) * 20
    mobility = 0.05 * DARCY * YEAR / 8e-4
    response = exp1(300**2 * 0.2 * 8.5e-10 / (4 * mobility * years[1:])) / (4 * np.pi * mobility * 20)
    exact = np.convolve(np.diff(flow, prepend=0), response)[:400]
    # Within a step the leak's rate is even, so this sum is too crude for the sudden fall at shut-in.
    kept = (years[1:] <= 10) | (years[1:] > 11)
    np.testing.assert_allclose(found.pressure_above[1:, 0][kept], exact[kept], atol=0.03 * exact.max())
    assert (found.legacy_co2[-1, 0] > found.legacy_brine[-1, 0]) == (place[0] == 500)


@pytest.mark.parametrize(
    "accident, message",
    [
        (lambda: bk.Well(0, 0, 1, 1, radius=108), "in metres"),
        (lambda: bk.Well(0, 0, 1, 1, skin=np.nan), "skin must"),
        (lambda: AquiferAbove(20, 20, 50), "percent"),
        (lambda: flat(beyond=-1), "beyond must"),
        (lambda: flat(initial_pressure=15), "in Pa"),
        (lambda: replace(bk.Fault([(0, 0), (1, 1)], 0), width=0), "width must"),
        (lambda: run(flat(), [], [1], gauges=[(9e4, 0)]), "The gauge at"),
        (lambda: run(flat(), [], [1], gauges_above=[(0, 0)]), "aquifer above"),
    ],
)
def test_bad_input_names_its_cause(accident, message):
    with pytest.raises(ValueError, match=message):
        accident()


def test_nothing_happens_without_wells_or_time():
    assert not run(flat(), [], [0, 5], gauges=[(0, 0)]).gauge_pressure.any()
    assert not run(flat(), bk.Well(0, 0, 1, 1), [0]).well_pressure.any()
