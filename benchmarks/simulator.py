"""The simulator's agreement with others, its errors and its speed.

python simulator.py [agreement|bores|edge|histories|grid|speed]
"""

import sys
import warnings
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from sites import DATA, seconds, utsira, yardstick
from threadpoolctl import threadpool_limits

import belkit as bk
from belkit.flow import solver, sources, transport
from belkit.grids import align, coarsen

from flow_sites import level, rate_history, run, theis  # isort: skip
from mrst_cases import CASES, load_case, load_opm_case, opm_errors, radial_errors  # isort: skip

MASSES = ["free", "residual", "leaked"]
# Thousands of m3 a year into Sleipner's layer 9 from 1999 to 2010, as its benchmark estimates.
INFLOW = [26, 53, 57, 72, 98, 135, 183, 242, 312, 393, 486, 589]


def agreement():
    print("| case | worst mass, % of injected | in traps | well cell, year 1 | from year 5 |")
    for name in CASES:
        inputs, inventory, cell = load_case(DATA / "mrst" / name)
        ours, expected, well = bk.simulate(**inputs), inventory.loc[inputs["times"]], inputs["wells"][0]
        total = expected["injected"].max()
        mass = abs(ours[MASSES].to_pandas() - expected[MASSES]).max(axis=None) / total
        trapped = abs(ours["structural"].values - expected["free_in_traps"]).max() / total
        cell = cell.loc[: well.years, "co2_saturation"]
        yearly = bk.simulate(**inputs | {"times": cell.index})["saturation"]
        errors = abs(yearly.values[:, *inputs["aquifer"].locate(well.x, well.y)] / cell.to_numpy() - 1)
        print(f"| {name} | {mass:.2%} | {trapped:.2%} | {errors[0]:.1%} | {errors[4:].max():.1%} |")
        if name == "utsira":
            print(
                f"leaked by year 40: {ours['leaked'].values[0]:.1f} Mt against {expected['leaked'][40]:.1f}"
            )
    for name in ("compartment", "basin"):
        print(name, {what: f"{error:.1%}" for what, error in opm_errors(DATA / "opm" / name).items()})


def bores():
    print("| case | cells, m | offset | refine | bore, rms | worst | at 5 km, rms | worst |")
    grids = [(cell, offset, 1) for cell in (300, 600, 1000, 2200) for offset in ((0, 0), (0.4, 0.3))]
    for name in ("radial_monthly", "radial_steady"):
        for cell, offset, refine in [
            *grids,
            *((cell, (0.2, 0), n) for cell in (1000, 2200) for n in (2, 3, 4)),
        ]:
            errors = radial_errors(DATA / "opm" / name, cell, offset, refine)
            figures = np.column_stack([np.sqrt(np.mean(errors**2, axis=0)), abs(errors).max(axis=0)]).ravel()
            print(f"| {name} | {cell} | {offset} | {refine} |", *(f"{each:.1%} |" for each in figures))


def edge():
    print(
        "| cells, m | map | well, cells off its middle | mD | worst error 4 km away, of Theis's value then |"
    )
    well, years = bk.Well(0, 0, -0.1, 25), np.array([5, 25, 25.5, 27, 35, 60, 200])
    for cut in (
        (1000, (15, 15), (0, 0), 200),
        (1000, (9, 3), (0, 0), 200),
        (250, (21, 21), (9, -9), 2000),
        (2000, (7, 7), (2, 2), 20),
    ):
        found = run(level(*cut), well, years, gauges=[(4000, 0)]).gauge_pressure[:, 0]
        print(
            "|",
            *(f"{each} |" for each in cut),
            f"{abs(found / theis(4000, years, well, cut[-1]) - 1).max():.1%} |",
        )


def history(periods):
    """Ten years of changing rates with shut-ins, on 2,025 cells, reported monthly."""
    well = bk.Well(0, 0, *rate_history(periods, 10))
    aquifer = level(400, (45, 45), permeability=150)
    return {"aquifer": aquifer, "wells": [well], "fluids": bk.Fluids(), "times": np.arange(1, 121) / 12}


def histories():
    print("Largest difference from starting afresh at every change of rate, as a share of the peak")
    for periods in (120, 3652):
        quick = bk.simulate(**history(periods))
        with patch.object(sources, "_MANY", np.inf):
            exact = bk.simulate(**history(periods))
        names = "well_pressure", "overpressure", "plume_thickness"
        print(
            periods,
            {name: f"{float(abs(quick - exact)[name].max() / exact[name].max()):.1%}" for name in names},
        )


def utsira_base():
    """MRST's Utsira case, with the default physics and scheme."""
    inputs = load_case(DATA / "mrst" / "utsira")[0]
    aquifer = replace(inputs["aquifer"], compressibility=4.5e-10)
    return inputs | {"aquifer": aquifer, "fluids": bk.Fluids(), "order": 2}


def grid(members=12, finest=5):
    print("| order | refine | Mt leaked by year 40 | by year 3,040 |")
    for order in (1, 2):
        for refine in (1, 3, 5):
            leaked = bk.simulate(**utsira_base() | {"order": order}, refine=refine)["leaked"].values
            print(f"| {order} | {refine} | {leaked[0]:.1f} | {leaked[-1]:.1f} |", flush=True)
    study, schemes, leaked = utsira(), [(1, 1), (2, 1), (2, 2), (2, finest)], []
    for member in range(members):
        inputs = study.experiment.inputs(study.member(member))
        leaked.append([bk.simulate(*inputs, [40, 3040], *scheme)["leaked"].values for scheme in schemes])
    errors = np.array(leaked)[:, :-1] - np.array(leaked)[:, -1:]
    for scheme, rms in zip(schemes, np.sqrt(np.mean(errors**2, axis=0)), strict=False):
        print(f"{members} members, (order, refine) = {scheme}: {rms.round(1)} Mt rms from refine = {finest}")


def between(top, base, factor, porosity, permeability):
    top, base = abs(bk.read_map(DATA / top)), abs(bk.read_map(DATA / base))
    thickness = (align(base, top) - top).clip(0)
    return bk.Aquifer(coarsen(top, factor), coarsen(thickness, factor), porosity, permeability)


def sleipner(permeability, fluids):
    """25 years, with the inflow held at 2010's to make the plume large."""
    aquifer = between("sleipner/TopSW", "sleipner/ThickShale", 1, 0.36, permeability)
    rates = np.array(INFLOW + 13 * INFLOW[-1:]) * fluids.co2_density / 1e6
    well = bk.Well(438_473, 6_471_151, rates.tolist(), [1] * 25)
    return {"aquifer": aquifer, "wells": [well], "fluids": fluids, "times": [3, 8, 12, 25]}


def cases():
    base = utsira_base()
    yield "Utsira", base
    yield "Utsira, order 1 and incompressible", load_case(DATA / "mrst" / "utsira")[0]
    yield "Utsira, 140 report times", base | {"times": [*range(1, 41), *range(70, 3041, 30)]}
    yield "Utsira, refined by 3", base | {"refine": 3}
    yield "compartment", load_opm_case(DATA / "opm" / "compartment")[0] | {"order": 2}
    yield "Monthly history", history(120)
    yield "Daily history", history(3652)
    drogon = between("maps/01_topvolantis.gri", "maps/04_basevolantis.gri", 2, 0.2112, 1000)
    yield "Drogon at 80 m", base | {"aquifer": drogon, "wells": [bk.Well(462_500, 5_933_000, 1, 20)]}
    yield "Sleipner at 50 m, 2 D", sleipner(2000, bk.Fluids())
    yield (
        "Sleipner at 50 m, 3 D and light CO2",
        sleipner(3000, bk.Fluids(500, 4e-5, co2_compressibility=1e-7)),
    )


def speed():
    print("| case | cells | ms | yardsticks | worst mass against much finer steps, % of injected |")
    for name, inputs in cases():
        simulate = partial(bk.simulate, **inputs)
        taken = seconds(simulate, int(min(1 / seconds(simulate, 0), 31)))
        unit, usual = yardstick(), simulate()
        with (
            patch.multiple(solver, _FLUX_CHANGE=0.01, _PRESSURE_BEND=0.001, _LEAST_STEP=0.02, _SUBSTEPS=72),
            patch.multiple(transport, _HELD_OF_MASS=1e-3, _HELD_WHILE_INJECTING=1e-4),
        ):
            finer = simulate()
        error = abs(usual[MASSES] - finer[MASSES]).to_array().max() / usual["injected"].max()
        cells = inputs["aquifer"].inside.sum() * inputs.get("refine", 1) ** 2
        print(
            f"| {name} | {cells:,} | {1e3 * taken:,.1f} | {taken / unit:.2f} | {float(error):.2%} |",
            flush=True,
        )
    print(f"One yardstick is {1e3 * unit:.1f} ms.")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The fracture limit")
    parts = {each.__name__: each for each in (agreement, bores, edge, histories, grid, speed)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
