"""Answers belong to the site, not to its cells or to where its map was cut."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from flow_sites import ALL_ROUND, INF, G, flat, grid, level, run, theis
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

import belkit as bk
from belkit.flow.co2 import Co2Table
from belkit.grids import coarsen

WELL, YEARS = bk.Well(0, 0, 0.1, 25), np.array([1, 5, 25, 26, 35, 60])


@pytest.mark.parametrize(
    "cell, shape, shift, refine",
    [
        (1000, (15, 15), (0, 0), 1),
        (1000, (9, 1), (3, 0), 1),
        (400, (12, 9), (5.2, -3.7), 1),
        (2000, (3, 3), (1, 1), 2),
    ],
)
def test_theis_holds_wherever_the_map_is_cut(cell, shape, shift, refine):
    found = run(level(cell, shape, shift), WELL, YEARS, gauges=[(4000, 0)], refine=refine)
    np.testing.assert_allclose(found.gauge_pressure[:, 0], theis(4000, YEARS, WELL), rtol=0.04)


def test_a_map_that_goes_on_for_ten_kilometres_is_one_that_is_that_much_larger():
    short, large = level(shape=(9, 9), beyond=10_000), level(shape=(29, 29), beyond=0)
    found, expected = (run(each, WELL, YEARS, gauges=[(4000, 0)]).gauge_pressure for each in (short, large))
    np.testing.assert_allclose(found, expected, atol=0.03 * expected.max())
    assert expected.max() < 0.7 * theis(4000, 25, WELL)


@pytest.mark.parametrize(
    "barrier",
    [{"closed": [(-INF, INF, 2499, INF)]}, {"faults": [bk.Fault([(-4500, 1500), (4500, 1500)], 0)]}],
    ids=["closed side", "sealing fault"],
)
def test_a_barrier_goes_on_past_the_map(barrier):
    found = run(level(shape=(9, 5), **barrier), WELL, YEARS, gauges=[(4000, 0)]).gauge_pressure[:, 0]
    image = np.hypot(4000, 5000 if "closed" in barrier else 3000)
    np.testing.assert_allclose(found, theis(4000, YEARS, WELL) + theis(image, YEARS, WELL), rtol=0.04)


def test_co2_leaks_across_the_rectangle_as_it_passes_that_line_on_a_larger_map():
    tops = (grid(lambda x, y: 1500 - 0.02 * x, n, 11) for n in (11, 61))
    cut, whole = (run(bk.Aquifer(top, 50, 0.2, 500), bk.Well(0, 0, 0.3, 10), [40, 80]) for top in tops)
    passed = whole.mass.reshape(2, 11, 61)[:, :, 36:].sum(axis=(1, 2))
    assert passed[-1] > 1
    np.testing.assert_allclose(cut.inventory["leaked"], passed, atol=0.15)


def test_the_edges_are_named():
    top = flat().top.where(lambda top: top.x + top.y < 4000)
    aquifer = bk.Aquifer(top, 50, 0.2, 100, closed=[(-INF, -2700, -INF, INF), (0, INF, -INF, -2700)])
    assert aquifer.edges() == {
        "west": ["closed"],
        "east": ["continued"],
        "south": ["continued", "closed"],
        "north": ["continued"],
        "outline": ["open"],
    }
    assert replace(aquifer, beyond=0).edges()["east"] == ["open"] and flat().edges()["outline"] == []


@pytest.mark.slow
@given(st.integers(0, 2**32), st.integers(1, 3))
def test_all_keep_to_their_side_of_a_sealing_fault(seed, refine):
    rng = np.random.default_rng(seed)
    angle, middle = rng.uniform(0, 2 * np.pi), rng.uniform(-500, 500, 2)
    along, across = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    line = middle + np.outer([-9000, 9000], along)
    near, far = middle + np.outer(rng.uniform(1, 200, 2) * [1, -1], across)
    aquifer = flat(7, faults=[bk.Fault(line, 0)], legacy_wells=[bk.LegacyWell(*far, 0.15, 1e4, 100)])
    found = run(aquifer, bk.Well(*near, 0.05, 2), [2], gauges=[near + 50 * across, far], refine=refine)
    share = aquifer.share_inside(shapely.Polygon([*line, *(line[::-1] + 9000 * across)]))
    assert set(share) == {0, 1} and found.mass[0] @ (1 - share) == 0 < found.mass.sum()
    assert found.gauge_pressure[0, 0] > 1e4 and found.gauge_pressure[0, 1] == 0 == found.legacy_brine[0, 0]
    assert set(share[aquifer.crossing(line)]) == {0, 1}


def test_without_faults_a_polygon_and_a_line_take_the_cells_that_they_touch():
    aquifer = flat()
    assert aquifer.share_inside(shapely.box(-100, -900, 1000, 300)).sum() * 500**2 == pytest.approx(
        1100 * 1200
    )
    assert aquifer.layout.centres[aquifer.crossing([(100, -100), (100, 600)])].tolist() == [[0, 0], [0, 500]]


def test_a_block_that_is_narrower_than_a_cell_is_refused():
    aquifer = flat(faults=[bk.Fault([(x, -3000), (x, 3000)], 0) for x in (100, 300)])
    with pytest.raises(ValueError, match="no cell on its own side"):
        aquifer.locate(200, 0)


@pytest.mark.parametrize("places", [[0], [-100, 100]], ids=["one", "two that coarse cells merge"])
def test_a_fault_keeps_its_resistance_on_coarser_cells(places):
    top, found = grid(lambda x, y: 1500, 48, 8, 100.0), []
    faults = [bk.Fault([(x, -500), (x, 500)], 0.01, width=100) for x in places]
    for factor in (1, 4):
        aquifer = bk.Aquifer(
            coarsen(top, factor), 50, 0.2, 300, [(-INF, 2300, -INF, INF)], faults=faults, beyond=0
        )
        found.append(run(aquifer, bk.Well(-2000, 0, 0.002, 20), [20], gauges=[(-1000, 0)]).gauge_pressure)
    assert found[1] == pytest.approx(found[0], rel=0.02)


@pytest.mark.parametrize("shape", [(10, 6), (9, 7)])
def test_coarsening_keeps_the_edges_of_the_map(shape):
    assert coarsen(grid(lambda x, y: 1500, *shape), 4).notnull().all()


def test_the_fracture_margin_counts_the_sea_and_the_initial_pressure():
    found = run(flat(seabed_depth=300, initial_pressure=12e6), WELL, [1])
    margin = 1025 * G * 300 + 15_800 * 700 - 12e6
    assert found.fracture_ratio == pytest.approx(found.peak_pressure / margin)
    assert run(flat(initial_pressure=16e6), WELL, [1]).fracture_ratio > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "depth, tolerance", [(500, 0.25), (600, 0.25), (700, 0.05), (900, 0.05), (1200, 0.05)]
)
def test_a_closed_tank_balances_with_coolprops_density(depth, tolerance):
    from CoolProp.CoolProp import PropsSI

    aquifer = bk.Aquifer(grid(lambda x, y: depth, 5, 5), 50, 0.2, 500, ALL_ROUND)
    celsius, initial = 7 + 0.035 * depth, 1020 * G * depth
    table = Co2Table.tabulate().properties(np.full(25, celsius), np.full(25, initial / 1e6))
    fluids = bk.Fluids(**{name: aquifer.as_array(values) for name, values in table.items()})

    def surplus(rise, kg):
        room = 2500**2 * 10 * (np.exp(4.5e-10 * rise) - np.exp(-4e-10 * rise))
        return room * PropsSI("D", "T", celsius + 273.15, "P", initial + rise, "CO2") - kg

    for kg in (1e7, 1e8, 2e8):
        found = run(aquifer, bk.Well(0, 0, kg / 1e10, 10), [200], fluids).overpressure.mean()
        assert found == pytest.approx(brentq(surplus, 0, 3e7, args=kg, xtol=1e3), rel=tolerance)


@pytest.mark.parametrize("radius", [4000, 12_000, 40_000])
@pytest.mark.parametrize("cell, shape", [(400, (25, 25)), (1000, (7, 11))])
def test_the_area_of_review_is_theiss_on_the_map_and_past_it(radius, cell, shape):
    well, years = bk.Well(0, 0, 0.001, 20), np.array([5, 20, 50])
    threshold, steps = theis(radius, 20, well), np.arange(1, 201) / 4

    def radius_by(year):
        return brentq(lambda r: theis(r, steps[steps <= year], well).max() - threshold, 1, 1e6)

    found = run(level(cell, shape), well, years, so_far=True).area_of_review(threshold, 50)
    np.testing.assert_allclose(found, [np.pi * radius_by(year) ** 2 for year in years], rtol=0.08)


def test_the_highest_values_so_far_need_no_report_in_between():
    aquifer, well = (
        bk.Aquifer(grid(lambda x, y: 1500 - 0.02 * x, 21, 7), 50, 0.2, 500),
        bk.Well(-3000, 0, 0.3, 10),
    )
    fluids = bk.Fluids(dissolution_rate=2)
    often, once = (
        run(aquifer, well, years, fluids, so_far=True) for years in (np.geomspace(1, 3000, 300), [3000])
    )
    column = 50 * often.saturation.max(axis=0)
    assert once.saturation.max() < 0.01 * often.saturation.max()
    np.testing.assert_allclose(once.reached[0], column, atol=0.05 * column.max())
    np.testing.assert_allclose(once.highest[0], often.overpressure.max(axis=0), rtol=0.03)
    assert once.area_of_review(1e9, 1) == (once.reached > 1).sum() * 500**2
    with pytest.raises(ValueError, match="so_far=True"):
        run(aquifer, well, [1]).area_of_review(1e5, 1)
