"""The simulator's agreement with MRST-co2lab, its speed on one core, and its own time-step error."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
from sites import DATA, seconds, yardstick
from threadpoolctl import threadpool_limits

import belkit as bk
from belkit.flow import solver
from belkit.flow.grids import align, as_map
from belkit.study.settings import AquiferSettings
from belkit.study.site import build_aquifer

from mrst_cases import CASES, load_case  # isort: skip

MASSES = ["free", "residual", "leaked"]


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


def cases():
    for name in CASES:
        yield name, load_case(DATA / "mrst" / name)[0]
    base = load_case(DATA / "mrst" / "utsira")[0]
    aquifer = base["aquifer"]
    xs, ys = aquifer.axes

    def well_at(row):
        return bk.Well(xs[int(np.median(np.flatnonzero(aquifer.inside[row])))], ys[row], 10, 40)

    yield "utsira, well in the middle", base | {"wells": [well_at(103)]}
    yield "utsira, well in the north", base | {"wells": [well_at(170)]}
    yield "utsira, five wells", base | {"wells": [well_at(row) for row in (15, 55, 100, 140, 180)]}
    yield "utsira, 140 report times", base | {"times": [*range(1, 41), *range(70, 3041, 30)]}
    fine = [np.arange(axis[0] - 750, axis[-1] + 751, 500) for axis in (xs, ys)]
    top = align(aquifer.top, as_map(np.zeros((len(fine[1]), len(fine[0]))), *fine))
    yield "utsira at 500 m", base | {"aquifer": replace(aquifer, top=top)}

    yield "the synthetic aquifer", base | {"aquifer": bk.Study().aquifer}
    x, y = np.meshgrid(axis := np.arange(150) * 400.0, axis)
    folds = as_map(1500 - 0.012 * x + 25 * np.sin(y / 1500 + np.sin(x / 7000)), axis, axis)
    wells = [bk.Well(12_000, 30_000, [3, 6], [10, 20])]
    yield "folded slope, 400 m", base | {"aquifer": bk.Aquifer(folds, 80, 0.18, 400), "wells": wells}
    maps = {"top": "01_topvolantis.gri", "base": "04_basevolantis.gri"}
    for factor in (5, 2):
        drogon = build_aquifer(AquiferSettings(**maps, coarsen=factor), DATA / "maps")
        yield (
            f"Drogon at {40 * factor} m",
            base | {"aquifer": drogon, "wells": [bk.Well(462_500, 5_933_000, 1, 20)]},
        )


def speed():
    print("| case | cells | ms | yardsticks | worst mass against much finer steps, % of injected |")
    for name, inputs in cases():
        simulate = partial(bk.simulate, **inputs)
        taken = seconds(simulate, int(min(1 / seconds(simulate, 0), 31)))
        unit, run = yardstick(), simulate()
        with patch.multiple(solver, _FLUX_CHANGE=solver._FLUX_CHANGE / 10, _SUBSTEPS=solver._SUBSTEPS * 3):
            finer = simulate()
        error = abs(run[MASSES] - finer[MASSES]).to_array().max() / run["injected"].max()
        cells = inputs["aquifer"].inside.sum()
        print(
            f"| {name} | {cells:,} | {1e3 * taken:,.1f} | {taken / unit:.2f} | {float(error):.2%} |",
            flush=True,
        )
    print(f"One yardstick is {1e3 * unit:.1f} ms.")


if __name__ == "__main__":
    with threadpool_limits(1):
        agreement()
        speed()
