"""Each piece of the simulator's physics against a closed form or a published benchmark."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from flow_sites import ALL_ROUND, DARCY, INF, YEAR, G, flat, grid, rigid
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.special import exp1

import belkit as bk
from belkit.flow.aquifer import Fault
from belkit.flow.mesh import build_mesh
from belkit.flow.wells import LegacyWell

SIDES = [(-INF, INF, -INF, -1), (-INF, INF, 1, INF)]


def channel(**more):
    """A level row of 40 cells of 500 m, open at its east end alone."""
    closed = [*SIDES, (-INF, -10_000, -INF, INF)]
    return bk.Aquifer(
        grid(lambda x, y: 1000, 40, 1), 50, 0.2, 1000, closed, compressibility=0, beyond=0, **more
    )


def dome(thickness=50, **more):
    top = grid(lambda x, y: 1000 + 4e-6 * (x**2 + y**2), 21, 21)
    return bk.Aquifer(top, thickness, 0.2, 1000, **more)


@pytest.mark.parametrize(("rate", "density"), [(1e-3, 700), (-1e-3, 1020)])
def test_pressure_spreads_and_fades_as_theis_found(rate, density):
    years = np.array([0.3, 1, 2, 2.1, 2.5, 4])
    run = bk.simulate(flat(121, permeability=50), bk.Well(0, 0, rate, 2), bk.Fluids(), years)
    conductance = 0.05 * DARCY * YEAR / 8e-4
    for distance in (1500, 4000):
        u = distance**2 * 0.2 * 8.5e-10 / (4 * conductance)
        wells = exp1(u / years) - exp1(u / np.maximum(years - 2, 1e-12))
        exact = rate * 1e9 / density / (4 * np.pi * conductance * 50) * wells
        np.testing.assert_allclose(
            run["overpressure"].sel(x=distance, y=0), exact, atol=0.02 * abs(exact).max()
        )
    assert run["injected"][-1] == max(2 * rate, 0)


@pytest.mark.parametrize(
    "rock, brine, co2", [(4.5e-10, 4e-10, 1.5e-8), (1e-9, 0, 0), (0, 4e-10, 0), (0, 4e-10, 1e-7)]
)
def test_a_closed_tank_ends_at_the_pressure_that_makes_room(rock, brine, co2):
    fluids = bk.Fluids(co2_density=500, co2_compressibility=co2, brine_compressibility=brine)
    aquifer = flat(closed=ALL_ROUND, compressibility=rock)
    run = bk.simulate(aquifer, bk.Well(0, 0, 0.025, 10), fluids, [10, 200])
    pores = 5500**2 * 50 * 0.2
    exact = brentq(lambda p: pores * (np.exp(rock * p) - np.exp(-brine * p)) - 5e5 * np.exp(-co2 * p), 0, 1e8)
    np.testing.assert_allclose(run["overpressure"].mean(["x", "y"]), exact, rtol=0.01)
    volume = (run["saturation"] * 50 * 0.2 * 500**2).sum(["x", "y"])
    np.testing.assert_allclose(volume, 5e5 * np.exp(-(co2 + rock) * exact), rtol=0.01)


def test_a_producer_that_takes_out_the_injected_volume_keeps_a_tank_at_rest():
    wells = [bk.Well(-2000, 0, 0.07, 10), bk.Well(2000, 0, -0.102, 10)]
    alone, both = (
        bk.simulate(flat(closed=ALL_ROUND), some, bk.Fluids(), [50]) for some in (wells[:1], wells)
    )
    assert abs(both["overpressure"].mean()) < 0.01 * alone["overpressure"].mean()
    assert both["stored"] == pytest.approx(0.7, rel=1e-9)


@pytest.mark.filterwarnings("ignore:The fracture limit")
def test_co2_that_expands_pushes_out_more_brine():
    top = channel().top
    density = top.copy(data=np.where(top.x < -9500, 700.0, 175.0)[None])
    run = bk.simulate(channel(), bk.Well(-9750, 0, 0.1, 20), rigid(co2_density=density), [19, 20])
    growth = (run["saturation"] * 50 * 0.2 * 500**2).sum(["x", "y"]).diff("time").item()
    assert growth > 3 * 0.1e9 / 700
    outflow = run["overpressure"][:, 0, -1].mean() / 250 * DARCY * YEAR / 8e-4 * 50 * 500
    assert outflow == pytest.approx(growth, rel=0.03)


def test_a_producer_that_draws_a_vacuum_is_told():
    with pytest.warns(UserWarning, match="below zero"):
        bk.simulate(flat(closed=ALL_ROUND), bk.Well(0, 0, -1, 10), bk.Fluids(), [10])


def test_the_fracture_limit_is_told_and_the_peak_is_kept():
    aquifer, years = flat(permeability=50), np.geomspace(1e-3, 5, 200)
    with pytest.warns(UserWarning, match="fracture limit is passed"):
        dense, late = (bk.simulate(aquifer, bk.Well(0, 0, 3, 5), bk.Fluids(), t) for t in (years, [100]))
    assert late["peak_pressure"] == pytest.approx(dense["well_pressure"].max().item(), rel=0.02)
    assert late["fracture_ratio"] == pytest.approx(
        late["peak_pressure"].item() / (1000 * (15_800 - 1020 * G))
    )


@pytest.mark.filterwarnings("error")
def test_a_gentle_well_passes_no_limit_even_beside_an_outcrop():
    aquifer = bk.Aquifer(grid(lambda x, y: np.maximum(1000 - 0.5 * x, 0), 11, 11), 50, 0.2, 1000)
    assert 0 < bk.simulate(aquifer, bk.Well(-1000, 0, 0.05, 2), bk.Fluids(), [2])["fracture_ratio"] < 0.2


@pytest.mark.parametrize("refine", [1, 2, 3])
def test_a_fault_adds_its_resistance_at_any_refinement(refine):
    aquifer = channel(faults=[Fault([(0, -900), (0, 900)], 0.01)])
    p = bk.simulate(aquifer, bk.Well(-9750, 0, -0.01, 1), rigid(), [1], refine=refine)["overpressure"][0, 0]
    across_a_cell = -0.01e9 / 1020 / YEAR * 8e-4 / (DARCY * 50)
    np.testing.assert_allclose(-np.diff(p[18:22]), across_a_cell * np.array([1, 100, 1]), rtol=1e-6)


@pytest.mark.parametrize("refine", [1, 2])
@pytest.mark.parametrize(
    "line",
    [
        [(1000, -2500), (1000, 2500)],
        [(-1500, -2500), (2500, 1500)],
        [(900, -3000), (2100, -130), (2100, -130), (400, 777), (1700, 3000)],
        [(-1000, -1000), (1000, -1000), (1000, 1000), (-1000, 1000), (-1000, -1000)],
    ],
)
def test_nothing_passes_a_sealing_fault_of_any_shape(line, refine):
    aquifer = flat(faults=[Fault(line, 0)])
    run = bk.simulate(aquifer, bk.Well(0, 0, 1e-3, 10), bk.Fluids(), [10], refine=refine).isel(time=0)
    behind = run.sel(x=2500, y=-500)
    assert run["overpressure"].sel(x=0, y=0) > 100 and behind["overpressure"] == 0 == behind["saturation"]


def test_a_sealing_fault_makes_a_trap_on_a_slope_and_a_leaky_one_does_not():
    top, corner = (
        grid(lambda x, y: 1000 - 0.01 * x, 20, 11),
        [(0, -1250), (2000, -1250), (2000, 1250), (0, 1250)],
    )
    sealed, leaky = (bk.Aquifer(top, 50, 0.2, 1000, faults=[Fault(corner, m)]) for m in (0, 0.01))
    # The pool spills round the fault's tips, from the cells at x = -250.
    capacity = 5 * (5 + 10 + 15 + 20) * 500**2 * 0.2 * 0.89 * 700 / 1e9
    assert bk.find_traps(sealed).table["capacity"].tolist() == pytest.approx([capacity])
    assert bk.find_traps(leaky).table.empty
    held, lost = (bk.simulate(a, bk.Well(1250, 0, 0.1, 10), bk.Fluids(), [3000]) for a in (sealed, leaky))
    assert held["leaked"] < 1e-6 and held["structural"] > 0.8 and lost["leaked"] > 0.3


@pytest.mark.parametrize("gap", [np.nan, 0])
def test_a_hole_or_a_pinch_out_in_a_dome_is_sealed(gap):
    thickness = np.full((21, 21), 50.0)
    thickness[10, 11] = gap
    aquifer, well = dome(thickness), bk.Well(0, 0, 0.5, 10)
    for same in (aquifer, replace(aquifer, porosity=0.2)):
        assert bk.simulate(same, well, bk.Fluids(), [500])["leaked"] == 0
        assert bk.find_traps(same).table["spill_depth"].tolist() == [1100]
    opened = bk.simulate(replace(aquifer, open_holes=True), well, bk.Fluids(), [500])["leaked"]
    assert opened == 0 if gap == 0 else opened > 3


def test_a_pinch_out_at_the_updip_edge_is_a_trap():
    top = grid(lambda x, y: 1000 - 0.02 * x, 21, 11)
    aquifer = bk.Aquifer(top, top.copy(data=50.0 * (top.x + abs(top.y) * 2 < 4000).T), 0.2, 1000)
    assert bk.simulate(aquifer, bk.Well(2000, 0, 0.1, 5), bk.Fluids(), [500])["leaked"] == 0


def test_the_leaky_well_of_class_and_others():
    well = LegacyWell(0, 0, radius=0.15, permeability=1e-9 / DARCY, length=100)
    top = grid(lambda x, y: 2970, 51, 51, 20.0)
    aquifer = bk.Aquifer(top, 30, 0.15, 2e-11 / DARCY, compressibility=0, legacy_wells=[well], beyond=0)
    fluids = rigid(
        co2_density=479,
        co2_viscosity=3.95e-5,
        brine_density=1045,
        brine_viscosity=2.535e-4,
        residual_brine=0,
        residual_co2=0,
    )
    years, rate = np.arange(0, 1001, 5) / 365.2425, 8.87 * YEAR / 1e9
    run = bk.simulate(aquifer, bk.Well(-100, 0, rate, 3), fluids, years)
    percent = 100 * np.diff(run["well_leaked"]) / np.diff(run["injected"])
    assert 0.20 < percent.max() < 0.26 and 0.10 < percent[-1] < 0.155


def test_brine_leaves_a_closed_aquifer_up_a_legacy_well():
    aquifer = flat(closed=ALL_ROUND, compressibility=0, legacy_wells=[LegacyWell(2000, 0, 0.2, 1e5, 100)])
    run = bk.simulate(aquifer, bk.Well(-2000, 0, 1e-4, 1), rigid(), [1])
    darcy = 1e5 / 700 / YEAR * 8e-4 * 100 / (100 * DARCY * np.pi * 0.2**2)
    assert run["overpressure"].sel(x=2000, y=0) == pytest.approx(darcy, rel=0.01)


@pytest.mark.parametrize("thickness", [200, 5])
def test_a_pool_at_rest_has_the_capillary_profile(thickness):
    fluids = rigid(entry_pressure=2e4, residual_co2=0)
    aquifer = dome(thickness)
    run = bk.simulate(aquifer, bk.Well(0, 0, 0.1, 20), fluids, [20_000]).isel(time=0).sel(y=0)
    fringe = 2e4 / (320 * G)

    def column(depth):
        return quad(lambda z: 0.89 * (1 - (1 + z / fringe) ** -2), max(depth - thickness, 0), max(depth, 0))[
            0
        ]

    found = run["saturation"].values * thickness
    contact = 1000 + brentq(lambda depth: column(depth) - found[10], 0, 500)
    exact = [column(contact - depth) for depth in aquifer.top.values[10]]
    np.testing.assert_allclose(found, exact, atol=0.02 * found.max())


def test_a_fringe_leaves_residual_co2_in_proportion_to_what_was_there():
    aquifer = bk.Aquifer(grid(lambda x, y: 1500 - 0.05 * x, 30, 1), 50, 0.2, 2000, SIDES)
    times = [*np.arange(0.1, 12, 0.1), 1e5]
    run = bk.simulate(aquifer, bk.Well(-5250, 0, 0.05, 10), rigid(entry_pressure=5e3), times)
    saturation = run["saturation"].sel(x=-5250, y=0)
    assert saturation[-1] == pytest.approx(0.21 / 0.89 * saturation.max().item(), rel=0.03)


def test_second_order_keeps_a_front_sharper():
    aquifer = bk.Aquifer(grid(lambda x, y: 1500 - 0.02 * x, 80, 1), 500, 0.2, 1000, SIDES)
    ahead = []
    for order in (1, 2):
        run = bk.simulate(aquifer, bk.Well(-15_250, 0, 2e-4, 200), bk.Fluids(), [100], order=order)
        h = run["plume_thickness"][0, 0]
        tip = -15_500 + 100 * DARCY * 320 * G * 0.02 / (6e-5 * 0.2) * YEAR
        ahead.append(h.where(h.x > tip + 1500).sum() / h.sum())
    assert ahead[1] < 0.1 * ahead[0]


@pytest.mark.slow
def test_a_ridge_at_45_degrees_leaks_as_one_along_the_grid():
    leaked = []
    for angle in (0, np.pi / 4):
        cos, sin = np.cos(angle), np.sin(angle)
        x, y = (grid(f, 45, 45) for f in (lambda x, y: x, lambda x, y: y))
        along, across = x * cos + y * sin, y * cos - x * sin
        top = 1000 - 0.01 * along - 30 * np.exp(-((across / 750) ** 2))
        aquifer = bk.Aquifer(top.where(np.hypot(x, y) < 10_000), 60, 0.2, 1000)
        well = bk.Well(-4950 * cos, -4950 * sin, 0.5, 10)
        leaked.append(bk.simulate(aquifer, well, bk.Fluids(), [1000], refine=3)["leaked"].item())
    assert leaked[0] > 1 and leaked[1] == pytest.approx(leaked[0], rel=0.15)


@pytest.mark.parametrize("refine", [2, 3, 4])
def test_refinement_does_not_move_a_well(refine):
    mesh = build_mesh(flat(), refine)
    cells, shares = mesh.cells_at(0.3, -100)
    fine = grid(lambda x, y: 0, 11 * refine, 11 * refine, 500 / refine)
    x, y = (values.ravel()[cells] for values in np.meshgrid(fine.x, fine.y))
    assert [shares.sum(), shares @ x, shares @ y] == pytest.approx([1, 0.3, -100], abs=0.2)


def test_refinement_follows_a_smooth_top_and_keeps_the_pore_volume():
    def depth(x, y):
        return 1000 + 0.02 * x + 10 * np.sin(y / 1200)

    top = grid(depth, 20, 20)
    aquifer = bk.Aquifer(top.where(np.hypot(top.x, top.y) < 4500), 50, 0.2, 100)
    mesh = build_mesh(aquifer, 3)
    exact = grid(depth, 60, 60, 500 / 3).values[mesh.number < mesh.depth.size]
    assert np.median(abs(mesh.depth - exact)) < 0.01 and abs(mesh.depth - exact).max() < 1
    thickness = np.random.default_rng(0).lognormal(2, 2, int(aquifer.inside.sum()))
    fine = mesh.from_map_cells(thickness)
    assert fine.min() > 0
    np.testing.assert_allclose(mesh.to_map_cells(fine), thickness)


@pytest.mark.slow
def test_the_simulator_imports_where_no_cache_can_be_written(tmp_path):
    package = shutil.copytree(
        Path(bk.__file__).parent, tmp_path / "belkit", ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in a folder's place stops even root from writing there.
    for blocked in (package / "flow" / "__pycache__", tmp_path / "home"):
        blocked.touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG"))}
    environment |= {"HOME": str(tmp_path / "home"), "PYTHONPATH": str(tmp_path)}
    code = "from belkit.flow import pressure, simulation; assert pressure._row(0, 3, 1) == 2"
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=tmp_path, check=True)
