"""The simulator's agreement with others, its grid error and its speed: python simulator.py [agreement|grid|speed]"""

import sys
import warnings
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from sites import DATA, seconds, utsira, yardstick
from threadpoolctl import threadpool_limits

import belkit as bk
from belkit.flow import solver, transport
from belkit.grids import align, coarsen

from mrst_cases import CASES, load_case, load_opm_case, opm_errors  # isort: skip

MASSES = ["free", "residual", "leaked"]
# Thousands of m3 a year into Sleipner's layer 9 from 1999 to 2010, as its benchmark estimates.
INFLOW = [26, 53, 57, 72, 98, 135, 183, 242, 312, 393, 486, 589]


def agreement():
    print("| case | worst mass, % of injected | in traps | well cell, year 1 | from year 5 |")
    for name in CASES:
        inputs, inventory, cell = load_case(DATA / "mrst" / name)
        run, expected, well = bk.simulate(**inputs), inventory.loc[inputs["times"]], inputs["wells"][0]
        total = expected["injected"].max()
        mass = abs(run[MASSES].to_pandas() - expected[MASSES]).max(axis=None) / total
        trapped = abs(run["structural"].values - expected["free_in_traps"]).max() / total
        cell = cell.loc[: well.years, "co2_saturation"]
        ours = bk.simulate(**inputs | {"times": cell.index})["saturation"]
        errors = abs(ours.values[:, *inputs["aquifer"].locate(well.x, well.y)] / cell.to_numpy() - 1)
        print(f"| {name} | {mass:.2%} | {trapped:.2%} | {errors[0]:.1%} | {errors[4:].max():.1%} |")
        if name == "utsira":
            print(f"leaked by year 40: {run['leaked'].values[0]:.1f} Mt against {expected['leaked'][40]:.1f}")
    for name in ("compartment", "basin"):
        print(name, {what: f"{error:.1%}" for what, error in opm_errors(DATA / "opm" / name).items()})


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
        unit, run = yardstick(), simulate()
        with (
            patch.multiple(solver, _FLUX_CHANGE=0.01, _PRESSURE_BEND=0.001, _LEAST_STEP=0.02, _SUBSTEPS=72),
            patch.multiple(transport, _HELD_OF_MASS=1e-3, _HELD_WHILE_INJECTING=1e-4),
        ):
            finer = simulate()
        error = abs(run[MASSES] - finer[MASSES]).to_array().max() / run["injected"].max()
        cells = inputs["aquifer"].inside.sum() * inputs.get("refine", 1) ** 2
        print(
            f"| {name} | {cells:,} | {1e3 * taken:,.1f} | {taken / unit:.2f} | {float(error):.2%} |",
            flush=True,
        )
    print(f"One yardstick is {1e3 * unit:.1f} ms.")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The fracture limit")
    parts = {"agreement": agreement, "grid": grid, "speed": speed}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
