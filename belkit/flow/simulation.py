"""`simulate`: run the solver and label what it finds."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from belkit.flow import INVENTORY, review
from belkit.flow.aquifer import Aquifer, AquiferAbove
from belkit.flow.bores import Probes
from belkit.flow.fluids import Fluids
from belkit.flow.leaks import Leaks
from belkit.flow.ripple import between
from belkit.flow.solver import Solver
from belkit.flow.sources import KG_PER_MT
from belkit.flow.stocks import Stocks
from belkit.flow.wells import Well

Points = Sequence[Sequence[float]] | np.ndarray


class History(NamedTuple):
    """A run as bare arrays. Cells are the aquifer's, row by row. "So far" is over every step, reported or not."""

    inventory: dict[str, np.ndarray]  # (times,) Mt
    plume_thickness: np.ndarray  # (times, cells) m
    saturation: np.ndarray  # (times, cells) column mean
    overpressure: np.ndarray  # (times, cells) Pa; only the times asked for
    reach: np.ndarray  # (cells,) the thickest that the plume has been, m
    peak_pressure: np.ndarray  # (times,) the highest overpressure so far, in cells and bores, Pa
    fracture_ratio: np.ndarray  # (times,) the highest so far of overpressure over that which fractures
    mass: np.ndarray  # (times, cells) Mt of CO2 in all its forms
    well_pressure: np.ndarray  # (times, wells) the rise in the bore, Pa
    gauge_pressure: np.ndarray  # (times, gauges) Pa
    legacy_co2: np.ndarray  # (times, legacy wells) Mt so far
    legacy_brine: np.ndarray  # (times, legacy wells) Mt so far, less what has flowed down
    pressure_above: np.ndarray  # (times, gauges above) Pa
    lowest_pressure: float  # absolute, in cells and bores, Pa
    so_far: review.SoFar | None

    @property
    def reached(self) -> np.ndarray:
        """(times, cells) the thickest CO2 column so far: saturation times thickness, in m."""
        return self._so_far.on_map(self._so_far.column)

    @property
    def highest(self) -> np.ndarray:
        """(times, cells) the highest overpressure so far, in Pa."""
        return self._so_far.on_map(self._so_far.pressure)

    def area_of_review(self, threshold: float, column: float) -> np.ndarray:
        """(times,) the m2, on the map and past it, where overpressure (Pa) or CO2's column (m) has passed these."""
        return self._so_far.area(threshold, column)

    @property
    def _so_far(self) -> review.SoFar:
        if self.so_far is None:
            raise ValueError(
                "The maps of the highest values so far are kept only by follow(..., so_far=True)."
            )
        return self.so_far


def simulate(
    aquifer: Aquifer,
    wells: Well | Sequence[Well],
    fluids: Fluids,
    times: ArrayLike,
    order: int = 2,
    refine: int = 1,
) -> xr.Dataset:
    """Inject CO2 and follow it with a vertical-equilibrium model. Warns if the fracture limit is passed.

    times: (times,) the years at which to report. They have no effect on the simulator's steps.
    order: 2 for transport with van Leer's limiter, or 1 for plain upwinding, as in MRST and OPM Flow.
    refine: split each cell into refine x refine, with cubic interpolation. Results are on the maps' cells.

    The Dataset has injected, stored, free, structural, movable, residual, dissolved, leaked and well_leaked
    (time) in Mt; plume_thickness (m), saturation and overpressure (Pa) (time, y, x); well_pressure (time, well),
    the rise in each bore at the caprock (Pa); and the highest values so far in cells and bores, peak_pressure (Pa)
    and fracture_ratio (time). In the year that a rate changes, pressure is the earlier rate's.
    """
    years = np.atleast_1d(np.asarray(times, float))
    wells = [wells] if isinstance(wells, Well) else list(wells)
    history = follow(aquifer, wells, fluids, years, np.ones(years.size, bool), order, refine)
    if history.fracture_ratio[-1] > 1:
        warnings.warn(
            f"The fracture limit is passed by year {years[history.fracture_ratio > 1][0]:g}. Overpressure reaches "
            f"{history.peak_pressure[-1] / 1e6:.3g} MPa, and {history.fracture_ratio[-1]:.3g} times what the caprock "
            "can bear. Fractures are not simulated: lower the rate, or check fracture_gradient.",
            stacklevel=2,
        )
    if any(np.min(well.rate) < 0 for well in wells) and history.lowest_pressure < 0:
        warnings.warn(
            "Production draws the pressure below zero, which no pump can. Lower its rate.", stacklevel=2
        )
    variables = {
        name: (("time",), history.inventory[name], {"units": "Mt", "long_name": meaning})
        for name, meaning in INVENTORY.items()
    }
    for name, units in (("peak_pressure", "Pa"), ("fracture_ratio", "1")):
        variables[name] = ("time",), getattr(history, name), {"units": units}
    maps: dict[str, tuple] = {"well_pressure": (("time", "well"), history.well_pressure, {"units": "Pa"})}
    for name, units in (("plume_thickness", "m"), ("saturation", "1"), ("overpressure", "Pa")):
        maps[name] = ("time", "y", "x"), aquifer.as_array(getattr(history, name)), {"units": units}
    xs, ys = aquifer.axes
    axes = {"time": (years, "year"), "y": (ys, "m"), "x": (xs, "m")}
    coords = {name: (name, values, {"units": units}) for name, (values, units) in axes.items()}
    names = [well.name or f"well {number}" for number, well in enumerate(wells, 1)]
    return xr.Dataset({**variables, **maps}, {**coords, "well": np.array(names, str)})


def follow(
    aquifer: Aquifer,
    wells: Sequence[Well],
    fluids: Fluids,
    years: np.ndarray,
    with_pressure: np.ndarray,
    order: int = 2,
    refine: int = 1,
    gauges: Points = (),
    above: AquiferAbove | None = None,
    gauges_above: Points = (),
    so_far: bool = False,
) -> History:
    """`simulate` without labels or warnings, which keeps the overpressure only in the years marked `with_pressure`.

    gauges, gauges_above: places (x, y) in the aquifer, and in the one `above`.
    so_far: whether to keep what `reached`, `highest` and `area_of_review` need.
    """
    if years.ndim != 1 or not years.size or not np.all(np.isfinite(years) & (years >= 0)):
        raise ValueError("times must be a list of years, zero or more.")
    if np.any(np.diff(years) <= 0):
        raise ValueError(f"times must rise, but year {years[1:][np.diff(years) <= 0][0]:g} is out of order.")
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, not {order!r}.")
    if not (1 <= refine < np.inf and refine == int(refine)):
        raise ValueError(f"refine must be a whole number, 1 or more, not {refine!r}.")
    if len(gauges_above) and above is None:
        raise ValueError("A gauge above needs the thickness, porosity and permeability of the aquifer above.")
    solver = Solver(aquifer, wells, fluids, order, int(refine))
    mesh, (initial, margin) = solver.mesh, aquifer.pressures(fluids.brine_density)
    probes = Probes(solver, fluids, wells, np.reshape(gauges, (-1, 2)))
    stocks, leaks = (
        Stocks(mesh, solver.state, solver.trap_height, years.size),
        Leaks(aquifer, fluids, solver.state),
    )
    maps = review.SoFar(mesh, solver.state, years.size) if so_far else None
    extremes, peaks, overpressure = np.full(3, -np.inf), np.empty((3, years.size)), []
    index = 0
    for moment in solver.run(years):
        if not moment.reported:
            probes.note(moment)
        on_map = mesh.to_map_cells(moment.pressure[mesh.sites])
        found = np.maximum(extremes, [on_map.max(), (on_map / margin).max(), -(initial + on_map).min()])
        if maps:
            maps.note(moment, index)
        if moment.reported and moment.state:
            peaks[:, index] = found
            stocks.note(moment.state, index)
            if with_pressure[index]:
                overpressure.append(on_map)
            index += 1
        else:
            extremes = found
            leaks.note(moment)

    times, readings = probes.read()
    cells = [aquifer.cell(well.x, well.y) for well in wells]
    bores = readings[:, : len(wells)]
    for row, values in enumerate([bores, bores / margin[cells], -(bores + initial[cells])]):
        peaks[row] = np.maximum(peaks[row], _highest_so_far(years, times, values))
    peak, ratio, deficit = np.maximum.accumulate(peaks, axis=1)
    at_years = between(years, times, readings)
    injected = sum((well.injected(years) for well in wells), np.zeros(years.size))
    return History(
        inventory=stocks.inventory(injected),
        plume_thickness=stocks.thickness,
        saturation=stocks.saturation,
        overpressure=np.reshape(overpressure, (-1, initial.size)),
        reach=stocks.reach,
        peak_pressure=peak,
        fracture_ratio=ratio,
        mass=stocks.mass,
        well_pressure=at_years[:, : len(wells)],
        gauge_pressure=at_years[:, len(wells) :],
        legacy_co2=stocks.legacy,
        legacy_brine=leaks.brine(years) / KG_PER_MT,
        pressure_above=leaks.pressure_above(years, above, np.reshape(gauges_above, (-1, 2))),
        lowest_pressure=-float(deficit[-1]),
        so_far=maps,
    )


def _highest_so_far(years: np.ndarray, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The highest of some series (times, series) by each of the years."""
    before = np.maximum.accumulate(values)[np.searchsorted(times, years, side="right") - 1]
    return np.maximum(before, between(years, times, values)).max(axis=1, initial=-np.inf)
