"""`simulate`: run the solver and label what it finds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from belkit.flow.compiler import compiled
from belkit.flow.model import INVENTORY, Aquifer, Fluids, Well
from belkit.flow.solver import KG_PER_MT, Solver


class History(NamedTuple):
    """A run as bare arrays. Cells are the aquifer's, row by row."""

    inventory: dict[str, np.ndarray]  # (times,) Mt
    plume_thickness: np.ndarray  # (times, cells) m
    saturation: np.ndarray  # (times, cells) column mean
    overpressure: np.ndarray  # (times, cells) Pa; only the times asked for
    reach: np.ndarray  # (cells,) the thickest that the plume has been, m


def simulate(aquifer: Aquifer, wells: Well | Sequence[Well], fluids: Fluids, times: ArrayLike) -> xr.Dataset:
    """Inject CO2 and follow it with a vertical-equilibrium, sharp-interface model.

    `times` are the years at which to report; the simulator chooses its own steps. The Dataset has injected,
    stored, free, structural, movable, residual, dissolved and leaked (time) in Mt, and plume_thickness (m),
    saturation and overpressure (Pa) (time, y, x). In the year that a rate changes, pressure is the earlier rate's.
    """
    years = np.atleast_1d(np.asarray(times, float))
    wells = [wells] if isinstance(wells, Well) else list(wells)
    history = follow(aquifer, wells, fluids, years, np.ones(years.size, bool))
    variables = {
        name: (("time",), history.inventory[name], {"units": "Mt", "long_name": meaning})
        for name, meaning in INVENTORY.items()
    }
    maps = {}
    for name, units in (("plume_thickness", "m"), ("saturation", "1"), ("overpressure", "Pa")):
        maps[name] = ("time", "y", "x"), aquifer.as_array(getattr(history, name)), {"units": units}
    xs, ys = aquifer.axes
    axes = {"time": (years, "year"), "y": (ys, "m"), "x": (xs, "m")}
    coords = {name: (name, values, {"units": units}) for name, (values, units) in axes.items()}
    return xr.Dataset({**variables, **maps}, coords)


def follow(
    aquifer: Aquifer, wells: Sequence[Well], fluids: Fluids, years: np.ndarray, with_pressure: np.ndarray
) -> History:
    """`simulate` without labels, which solves for overpressure only in the years marked `with_pressure`."""
    if years.ndim != 1 or not years.size or not np.all(np.isfinite(years) & (years >= 0)):
        raise ValueError("times must be a list of years, zero or more.")
    if np.any(np.diff(years) <= 0):
        raise ValueError(f"times must rise, but year {years[1:][np.diff(years) <= 0][0]:g} is out of order.")
    solver = Solver(aquifer, wells, fluids)
    trap_height = solver.spill_depth - solver.mesh.depth
    thickness, saturation = np.zeros((2, years.size, trap_height.size))
    masses, overpressure = np.empty((5, years.size)), []
    for index, columns in enumerate(solver.run(years)):
        state = columns, solver.medium.rock, trap_height, 1.0 - fluids.residual_brine
        masses[:, index] = _take_stock(*state, thickness[index], saturation[index])
        if with_pressure[index]:
            overpressure.append(solver.overpressure(columns))
    structural, movable, residual, dissolved, leaked = masses / KG_PER_MT
    injected = sum((well.injected(years) for well in wells), np.zeros(years.size))
    free = structural + movable
    stocks = injected, free + residual + dissolved, free, structural, movable, residual, dissolved, leaked
    inventory = dict(zip(INVENTORY, stocks, strict=True))
    pressures = np.reshape(overpressure, (-1, trap_height.size))
    return History(inventory, thickness, saturation, pressures, solver.columns["h_max"][:-1])


@compiled
def _take_stock(
    columns: np.ndarray,
    rock: np.ndarray,
    trap_height: np.ndarray,
    free_saturation: float,
    thickness: np.ndarray,
    saturation: np.ndarray,
) -> tuple[float, float, float, float, float]:
    """Fill in the two maps, and sum the structural, movable, residual, dissolved and leaked kg."""
    structural = movable = residual = dissolved = 0.0
    for cell in range(len(trap_height)):
        column = columns[cell]
        dissolved += column.dissolved
        if column.mass:
            per_metre, trapped = rock[cell].capacity * free_saturation, min(column.h, trap_height[cell])
            structural += per_metre * trapped
            movable += per_metre * (column.h - trapped)
            residual += max(column.mass - per_metre * column.h, 0.0)
            thickness[cell] = column.h
            saturation[cell] = min(
                column.mass * rock[cell].per_capacity / rock[cell].thickness, free_saturation
            )
    return structural, movable, residual, dissolved, columns[-1].mass
