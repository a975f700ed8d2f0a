"""The simulator against closed forms and invariants."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sparse
from flow_sites import ALL_ROUND, DARCY, INF, YEAR, G, flat, grid, rigid
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.linalg import spsolve

import belkit as bk
from belkit.flow import INVENTORY, pressure
from belkit.flow.aquifer import Fault
from belkit.flow.co2 import Co2Table
from belkit.flow.mesh import build_mesh
from belkit.flow.simulation import follow
from belkit.flow.wells import LegacyWell
from belkit.grids import as_map

pytestmark = pytest.mark.filterwarnings("ignore:The fracture limit", "ignore:Production draws")


@pytest.mark.slow
def test_injection_into_a_flat_aquifer_follows_the_similarity_solution():
    # Nordbotten and Celia (2006), without gravity: h/H = (sqrt(2 M / chi) - 1) / (M - 1).
    fluids = rigid(co2_density=1019.99, co2_viscosity=2e-4)
    aquifer = bk.Aquifer(grid(lambda x, y: 1000, 121, 121, 50.0), 20, 0.2, 100, compressibility=0)
    h = bk.simulate(aquifer, [bk.Well(0, 0, 1, 10)], fluids, [10])["plume_thickness"][0]
    ratio, volume = 0.89 * 8e-4 / 2e-4, 10e9 / 1019.99
    chi = 2 * np.pi * 20 * 0.2 * 0.89 * (h.y**2 + h.x**2 + 1) / volume
    exact = 20 * ((np.sqrt(2 * ratio / chi) - 1) / (ratio - 1)).clip(0, 1)
    assert abs(h - exact).sum() / exact.sum() < 0.1


def test_a_thin_plume_climbs_a_slope_at_the_buoyant_speed():
    top = grid(lambda x, y: 1500 - 0.02 * x, 800, 1, 50.0)
    sides = [(-INF, INF, -INF, -1), (-INF, INF, 1, INF)]
    aquifer = bk.Aquifer(top, 500, 0.2, 1000, closed=sides)
    run = bk.simulate(aquifer, [bk.Well(-15_000, 0, 2e-5, 200)], bk.Fluids(), [50, 150])
    h = run["plume_thickness"][:, 0]
    tips = [float(h.x[row > row.max() / 2].max()) for row in h]
    speed = DARCY * 320 * G * 0.02 / (6e-5 * 0.2) * YEAR
    assert np.diff(tips)[0] / 100 == pytest.approx(speed, rel=0.02)


@pytest.mark.parametrize("thickness", [200, 45])
def test_a_dome_fills_to_its_spill_point_and_rests(thickness):
    top = grid(lambda x, y: 1000 + 40 * np.sin(np.pi * np.hypot(x, y) / 6000) ** 2, 41, 41, 250.0)
    aquifer = bk.Aquifer(top.where(np.hypot(top.x, top.y) < 5000), thickness, 0.2, 2000)
    traps = bk.find_traps(aquifer)
    run = bk.simulate(aquifer, [bk.Well(0, 0, 2, 80)], bk.Fluids(), [20_000]).isel(time=0)
    rim = traps.table["spill_depth"].iloc[0]
    assert rim == pytest.approx(1040, abs=0.7)
    # The mean of cos^2 over the disc, by integration, is 1/2 - 2/pi^2.
    exact = np.pi * 3000**2 * 40 * (0.5 - 2 / np.pi**2 - (1040 - rim) / 40) * 0.2 * 0.89 * 700 / 1e9
    assert traps.table["capacity"].iloc[0] == pytest.approx(exact, rel=0.02)
    assert run["structural"] == pytest.approx(exact, rel=0.02)
    assert run["movable"] < 0.02 * exact
    assert abs((run["plume_thickness"] + top).where(traps.labels == 1) - rim).max() < 0.3


def test_a_symmetric_aquifer_gives_a_symmetric_plume():
    aquifer = bk.Aquifer(grid(lambda x, y: 1000 - 0.004 * np.hypot(x, y), 25, 25), 40, 0.2, 800)
    run = bk.simulate(aquifer, [bk.Well(0, 0, 2, 10)], bk.Fluids(), [10, 200])
    for h in run["plume_thickness"].values:
        for mirrored in (h.T, h[::-1], h[:, ::-1]):
            np.testing.assert_allclose(h, mirrored, atol=1e-6 * h.max())


def test_rectangular_cells_do_not_favour_a_direction():
    runs = []
    for shape, depth in (
        ((21, 41, 600.0, 300.0), lambda x, y: -0.01 * x),
        ((41, 21, 300.0, 600.0), lambda x, y: -0.01 * y),
    ):
        aquifer = bk.Aquifer(1000 + grid(depth, *shape), 40, 0.2, 800)
        runs.append(
            bk.simulate(aquifer, [bk.Well(0, 0, 2, 10)], bk.Fluids(), [100])["plume_thickness"].values[0]
        )
    np.testing.assert_allclose(runs[0], runs[1].T, atol=1e-6)


def test_overpressure_in_a_channel_is_darcys():
    closed = [(-INF, INF, -INF, -1), (-INF, INF, 1, INF), (-INF, -10_000, -INF, INF)]
    aquifer = bk.Aquifer(grid(lambda x, y: 1000, 40, 1), 50, 0.2, 1000, closed, compressibility=0, beyond=0)
    run = bk.simulate(aquifer, [bk.Well(-9750, 0, 0.01, 1)], rigid(), [1])
    gradient = 0.01e9 / 700 / YEAR * 8e-4 / (DARCY * 50 * 500)
    np.testing.assert_allclose(run["overpressure"][0, 0, 10:], gradient * (10_000 - run.x[10:]), rtol=1e-6)


def test_co2_dissolves_at_its_rate_until_the_brine_is_saturated():
    top = grid(lambda x, y: 1000 + 80.0 * (np.hypot(x, y) > 0), 3, 3, 1000.0)
    fluids = bk.Fluids(dissolution_rate=2.0, solubility=53)
    run = bk.simulate(bk.Aquifer(top, 100, 0.2, 1000), [bk.Well(0, 0, 0.02, 200)], fluids, [100, 1000, 9000])
    pore_area = 0.2e6
    np.testing.assert_allclose(run["dissolved"][:2], 2.0 * pore_area * run.time[:2] / 1e9, rtol=0.01)
    # Saturated: dissolved = 53 (pore volume - (injected - dissolved) / 700).
    assert run["dissolved"][2] == pytest.approx(
        53 * (pore_area * 100 - 4e9 / 700) / (1 - 53 / 700) / 1e9, rel=0.01
    )


def test_schedules_and_several_wells_add_up():
    wells = [bk.Well(0, 0, [1, 0, 3], [2, 3, 1]), bk.Well(1000, 0, 0.5, 4, start=3), bk.Well(0, 0, 1, 1)]
    run = bk.simulate(flat(), wells, bk.Fluids(), [0, 2, 5, 6, 50])
    np.testing.assert_allclose(run["injected"], [0, 3, 4, 7.5, 8])
    np.testing.assert_allclose(run["stored"] + run["leaked"], run["injected"], atol=1e-11)


def test_years_that_differ_only_by_rounding_are_harmless():
    wells = [bk.Well(0, 0, [1, 2], [0.1, 0.7]), bk.Well(500, 0, 1, 0.8), bk.Well(0, 500, 1, 0.8 + 1e-12)]
    for times in ([np.nextafter(0.8, 1)], [0.8, np.nextafter(0.8, 1), 30]):
        run = bk.simulate(flat(), wells, bk.Fluids(), times)
        np.testing.assert_allclose(run["stored"] + run["leaked"], 3.1)


def test_closing_the_updip_boundary_stops_the_leak():
    top = grid(lambda x, y: 1000 - 0.02 * x, 21, 11)
    leaked = [
        bk.simulate(bk.Aquifer(top, 50, 0.2, 1000, closed), [bk.Well(3000, 0, 1, 5)], bk.Fluids(), [500])[
            "leaked"
        ]
        for closed in ([], [(-4000, INF, -INF, INF)])
    ]
    assert leaked[0] > 2 and leaked[1] < 1e-9


@st.composite
def awkward_sites(draw):
    """Holes, islands, necks, very thin cells, rectangular cells, and CO2 that turns to gas."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    nx, ny = draw(st.integers(1, 16)), draw(st.integers(2, 16))
    top = grid(lambda x, y: 900 + 0.01 * y + rng.normal(0, 8, x.shape), nx, ny, *rng.uniform(200, 1500, 2))
    holes = rng.random(top.shape) < draw(st.sampled_from([0, 0.15, 0.4]))
    row, column = rng.integers(top.shape)
    holes[row, column] = False
    thin = rng.random(top.shape) < draw(st.sampled_from([0, 0.2]))
    thickness = np.where(thin, 10 ** rng.uniform(-3, 0, top.shape), rng.uniform(10, 100, top.shape))
    rock = thickness, rng.uniform(0.05, 0.35, top.shape), 10 ** rng.uniform(1, 3.5, top.shape)
    gas = top < top.median() - draw(st.sampled_from([0, 1000]))
    fluids = rigid(
        co2_density=np.where(gas, 150, 700),
        co2_viscosity=np.where(gas, 2e-5, 6e-5),
        residual_brine=draw(st.sampled_from([0, 0.11, 0.4])),
        residual_co2=draw(st.sampled_from([0, 0.21, 0.4])),
        dissolution_rate=draw(st.sampled_from([0, 0, 2])),
    )
    well = bk.Well(float(top.x[column]), float(top.y[row]), 10 ** rng.uniform(-2, 0.7), rng.uniform(1, 30))
    return bk.Aquifer(top.where(~holes), *rock, compressibility=0, open_holes=True), well, fluids


def bearable(aquifer, x, y):
    """A rate that keeps a well's cell below about 100 MPa even if it is sealed. At GPa, steps get very short."""
    pores = (aquifer.thickness * aquifer.porosity).values[aquifer.locate(x, y)] * np.prod(aquifer.spacing)
    return 0.3 * pores * 700 / 1e9 / 30


@st.composite
def real_sites(draw):
    """The arguments of `simulate` for an awkward site, with any of the physics of real ones."""
    aquifer, well, fluids = draw(awkward_sites())
    rng, (xs, ys) = np.random.default_rng(draw(st.integers(0, 2**32))), aquifer.axes
    places = [(xs[column], ys[row]) for row, column in rng.permutation(aquifer.positions)]
    legacy_wells = [
        LegacyWell(*place, 0.15, 10 ** rng.uniform(1, 8), 100) for place in places[: draw(st.integers(0, 2))]
    ]
    closed = draw(st.sampled_from([(), ALL_ROUND]))
    aquifer = replace(
        aquifer, compressibility=4.5e-10, legacy_wells=legacy_wells, closed=closed, open_holes=False
    )
    if draw(st.booleans()) and (pairs := np.argwhere(aquifer.inside[1:] & aquifer.inside[:-1])).size:
        y = ys[pairs[0, 0] : pairs[0, 0] + 2].mean()
        fault = Fault([(-2e4, y), (2e4, y + 1)], draw(st.sampled_from([0, 1e-3, 0.3])))
        aquifer = replace(aquifer, faults=[fault])
    fluids = replace(
        fluids,
        co2_compressibility=np.where(fluids.co2_density < 200, 2e-7, 1.5e-8),
        brine_compressibility=4e-10,
        entry_pressure=draw(st.sampled_from([0, 2e3, 1e5])),
        pore_size_index=draw(st.sampled_from([0.5, 1, 2])),
    )
    wells = [replace(well, rate=min(well.rate / 10, bearable(aquifer, well.x, well.y)))]
    if draw(st.booleans()):
        wells.append(
            bk.Well(*places[-1], bearable(aquifer, *places[-1]) * np.array([-1, 0, 0.5]), [10, 5, 5])
        )
    if draw(st.booleans()):
        wells[0] = replace(wells[0], rate=wells[0].rate * rng.random(20).round(1), years=rng.random(20) / 2)
    settings = {"order": draw(st.integers(1, 2)), "refine": draw(st.sampled_from([1, 1, 2]))}
    return {"aquifer": aquifer, "wells": wells, "fluids": fluids, **settings}


@pytest.mark.slow
@settings(max_examples=60)
@given(awkward_sites())
def test_mass_balances_and_the_plume_stays_in_bounds(site):
    aquifer, well, fluids = site
    run = bk.simulate(aquifer, [well], fluids, [0.5, well.years + 0.6, 100, 1000])
    total = float(run["injected"][-1])
    np.testing.assert_allclose(run["stored"] + run["leaked"], run["injected"], rtol=1e-9)
    assert all((run[name] >= 0).all() for name in INVENTORY)
    assert (run["leaked"].diff("time") >= 0).all()
    h = run["plume_thickness"]
    assert (h.notnull() == aquifer.inside).all() and (run["overpressure"].notnull() == aquifer.inside).all()
    assert h.min() >= 0 and not (h > aquifer.thickness).any()
    per_metre = aquifer.porosity * fluids.co2_density * np.prod(aquifer.spacing) * (1 - fluids.residual_brine)
    np.testing.assert_allclose((h * per_metre).sum(["x", "y"]) / 1e9, run["free"], atol=1e-9 * total)
    in_pores = run["saturation"] * aquifer.thickness * per_metre / (1 - fluids.residual_brine)
    np.testing.assert_allclose(
        in_pores.sum(["x", "y"]) / 1e9, run["free"] + run["residual"], atol=1e-4 * total
    )


@pytest.mark.slow
@settings(max_examples=60)
@given(real_sites())
def test_mass_balances_with_all_the_physics(site):
    years = np.array([0.01, 0.5, 12, 31, 100, 500])
    run = follow(**site, years=years, with_pressure=years > 0)
    stock = run.inventory
    np.testing.assert_allclose(
        stock["stored"] + stock["leaked"] + stock["well_leaked"], stock["injected"], rtol=1e-9
    )
    np.testing.assert_allclose(run.mass.sum(axis=1), stock["stored"], rtol=1e-9, atol=1e-12)
    assert all((mass >= 0).all() for mass in stock.values())
    for rising in (stock["leaked"], stock["well_leaked"], run.peak_pressure, run.fracture_ratio):
        assert (np.diff(rising) >= -1e-12).all()
    assert (run.peak_pressure >= run.overpressure.max(axis=1)).all()
    assert (
        run.plume_thickness <= site["aquifer"].thickness.values[site["aquifer"].inside] * (1 + 1e-9)
    ).all()
    assert run.saturation.min() >= 0 and run.saturation.max() <= 1 + 1e-9
    assert not (site["aquifer"].closed and stock["leaked"].any())


@pytest.mark.slow
@given(real_sites())
def test_report_times_do_not_change_the_result(site):
    few, many = (bk.simulate(**site, times=times) for times in ([7, 30], [0, 0.3, 6.9, 7, 20, 30, 50]))
    for name in few:
        np.testing.assert_allclose(
            few[name], many[name].sel(time=few.time), rtol=1e-9, atol=1e-12, err_msg=name
        )


@given(awkward_sites(), st.integers(0, 100))
def test_the_partial_factorisation_agrees_with_a_general_solver(site, seed):
    mesh, rng = build_mesh(site[0]), np.random.default_rng(seed)
    size, width, cells = mesh.padded.size, mesh.padded.shape[1], mesh.sites
    gradient = sparse.vstack([sparse.eye(size) - sparse.eye(size, k=k) for k in (1, width)]).tocsc()[:, cells]
    conductance, storage = rng.uniform(0.1, 10, (2, size)), rng.uniform(0, 1, size)
    factor = pressure.plan(mesh.padded)
    for cell in rng.choice(cells, 3):
        conductance[rng.integers(2), cell] *= 5
        source = rng.normal(size=size)
        matrix = gradient.T @ sparse.diags(conductance.ravel()) @ gradient + sparse.diags(storage[cells])
        expected = spsolve(matrix.tocsc(), source[cells])
        pressure.factorise(factor, width, conductance, storage)
        pressure.substitute(factor, source)
        np.testing.assert_allclose(source[cells], expected, atol=1e-9)


@given(awkward_sites())
def test_spill_depths_are_the_least_deepest_point_of_any_way_out(site):
    aquifer, well, _ = site
    depth = aquifer.top.values
    spill = np.where(aquifer.inside, INF, -INF)
    for _ in range(depth.size):
        around = np.pad(spill, 1, constant_values=-INF)
        lowest = np.min([around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]], axis=0)
        spill = np.where(aquifer.inside, np.maximum(depth, lowest), -INF)
    traps = bk.find_traps(aquifer)
    np.testing.assert_array_equal(traps.spill_depth.values[aquifer.inside], spill[aquifer.inside])
    path = traps.path(well.x, well.y)
    levels = [float(traps.spill_depth.sel(x=x, y=y)) for x, y in zip(path["x"], path["y"], strict=True)]
    assert np.all(np.diff(levels) <= 0) and path["trap"].iloc[-1] == 0


WELL = [bk.Well(0, 0, 1, 1)]


@pytest.mark.parametrize(
    ("accident", "message"),
    [
        (lambda: bk.simulate(flat(), [bk.Well(9e4, 0, 1, 1)], bk.Fluids(), [1]), "outside the aquifer"),
        (lambda: bk.simulate(flat(closed=ALL_ROUND, compressibility=0), WELL, rigid(), [1]), "fully closed"),
        (lambda: bk.simulate(flat(), WELL, bk.Fluids(), [1], order=3), "order must be"),
        (lambda: bk.simulate(flat(), WELL, bk.Fluids(), [1], refine=1.5), "refine must be"),
        (lambda: bk.simulate(flat(), WELL, bk.Fluids(), [1], refine=10**6), "above the limit"),
        (lambda: bk.simulate(flat(fracture_gradient=9000), WELL, bk.Fluids(), [1]), "hydrostatic"),
        (lambda: flat(fracture_gradient=15.8), "Pa/m"),
        (lambda: flat(compressibility=4.5e-5), "1/bar"),
        (lambda: flat(closed=[(-500, 500, -500, 500)]), "touches no boundary"),
        (lambda: flat(faults=[Fault([(9e4, 0), (9e4, 9e4)], 0)]), "between no two"),
        (lambda: flat(faults=[Fault([(100, 100), (150, 150)], 0)]), "between no two"),
        (lambda: flat(legacy_wells=[LegacyWell(9e4, 0, 0.1, 10, 100)]), "legacy well at"),
        (lambda: Fault([(0, 0)], 0.5), "two or more"),
        (lambda: Fault([(0, 0), (1, 1)], -1), "multiplier must be"),
        (lambda: LegacyWell(0, 0, 0.1, 1e-12, 100), "m2"),
        (lambda: bk.Fluids(corey_exponents=(3,)), "corey_exponents"),
        (lambda: bk.simulate(flat(), WELL, bk.Fluids(co2_density=1100), [1]), "heavier"),
        (lambda: bk.simulate(flat(), WELL, bk.Fluids(), [5, 1]), "must rise"),
        (lambda: flat(porosity=0), "porosity must be positive"),
        (lambda: flat(permeability=-1), "permeability must be positive"),
        (lambda: flat(thickness=-1), "thickness must be positive"),
        (lambda: flat(porosity=21), "percent"),
        (lambda: flat(permeability=1e-12), "m2"),
        (lambda: bk.Aquifer(grid(lambda x, y: x, 5, 5), 50, 0.2, 100), "mixed signs"),
        (lambda: bk.Aquifer(grid(lambda x, y: 900, 5, 5, 0.01), 50, 0.2, 100), "degrees"),
        (lambda: flat(thickness=as_map(np.ones((2, 2)), [1e6, 2e6], [1e6, 2e6])), "do not overlap"),
        (lambda: bk.Aquifer(flat().top[::-1], np.ones((11, 11)), 0.2, 100), "which way round"),
        (lambda: bk.Fluids(brine_viscosity=0.8), "not cP"),
        (lambda: bk.Fluids(co2_density=0.7), "not g/cm3"),
        (lambda: bk.Well(0, 0, [1, 2], 5), "2 rates but 1"),
        (lambda: bk.Fluids(residual_brine=11, residual_co2=21), "fractions"),
    ],
)
def test_bad_input_names_its_cause(accident, message):
    with pytest.raises(ValueError, match=message):
        accident()


def test_too_many_cells_are_refused_with_the_memory_needed(monkeypatch):
    monkeypatch.setattr("belkit.flow.aquifer.MAX_CELLS", 100)
    with pytest.raises(ValueError, match=r"121 cells.*GB of memory"):
        bk.simulate(flat(), WELL, bk.Fluids(), [1])


def test_elevations_are_read_as_depths():
    assert (bk.Aquifer(grid(lambda x, y: -800, 3, 3), 10, 0.2, 100).top == 800).all()


@pytest.mark.slow
def test_the_co2_table_follows_coolprop_on_both_sides_of_the_vapour_line():
    from CoolProp.CoolProp import PropsSI

    rng = np.random.default_rng(0)
    celsius = np.concatenate([rng.uniform(5, 60, 600), rng.uniform(60, 200, 100)])
    mpa = np.concatenate([rng.uniform(2, 15, 600), rng.uniform(10, 60, 100)])
    table = Co2Table.tabulate()
    for found, name in zip(table(celsius, mpa), "DV", strict=True):
        errors = abs(found / PropsSI(name, "T", celsius + 273.15, "P", mpa * 1e6, "CO2") - 1)
        assert np.quantile(errors, 0.99) < 0.01
    exact = PropsSI("isothermal_compressibility", "T", celsius + 273.15, "P", mpa * 1e6, "CO2")
    found = table.compressibility(celsius, mpa)
    assert np.quantile(abs(found / exact - 1), 0.7) < 0.06
    assert (table(celsius, mpa)[0] * np.exp(found * 5e6) < 1060).all()
