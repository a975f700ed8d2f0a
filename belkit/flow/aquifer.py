"""The aquifer that a simulation is given, with its faults and the one above it. Metres, mD, Pa."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from belkit.flow import GRAVITY
from belkit.flow.barriers import SIDES, Box, Layout, Line, around, rescaled
from belkit.flow.checks import Property, check_compressibility, check_range, check_rock
from belkit.flow.footprint import Footprint
from belkit.flow.wells import LegacyWell
from belkit.grids import upright, values_on

SEA_WATER = 1025.0  # kg/m3
MAX_CELLS = 2_000_000
BYTES_PER_CELL = 3_000
# Thinner rock than this, in m, fractures as this does. Rock that is at its limit already still bears this many Pa.
_LEAST_COVER, _LEAST_MARGIN = 100.0, 1e3


@dataclass(frozen=True, eq=False)
class Fault:
    """A line across which flow is hindered.

    points: (2 or more, 2) the line's corners (x, y), in m.
    multiplier: scales the transmissibility between the maps' cells on its two sides. 0 seals, and 1 is no fault.
    width: the size in m, or (dx, dy), of the cells for which the multiplier is stated. By default the aquifer's.
    """

    points: Line
    multiplier: float
    width: float | tuple[float, float] | None = None

    def __post_init__(self) -> None:
        shape = np.shape(self.points)
        if shape[1:] != (2,) or shape[0] < 2 or not np.isfinite(self.points).all():
            raise ValueError(f"A fault's points must be two or more finite pairs (x, y), not {self.points}.")
        check_range(self, "multiplier", zero_allowed=True)
        if self.width is not None and not 0 < np.min(self.width) <= np.max(self.width) < np.inf:
            raise ValueError(f"A fault's width must be positive, not {self.width}.")


@dataclass(frozen=True)
class AquiferAbove:
    """The level, boundless aquifer that legacy wells lead to: thickness (m), porosity and permeability (mD)."""

    thickness: float
    porosity: float
    permeability: float

    def __post_init__(self) -> None:
        check_range(self, "thickness", "porosity", "permeability")
        check_rock(self.porosity, self.permeability)


@dataclass(frozen=True, eq=False)
class Aquifer:
    """A formation between its caprock and its base. It extends where top and thickness are both known.

    top: map of depth (m). A map that is negative throughout is read as elevation.
    thickness (m), porosity (fraction), permeability (mD): numbers or maps, aligned to the top's grid.
        Where the thickness is 0 the formation has pinched out, and nothing passes.
    closed: boxes (x_min, x_max, y_min, y_max) inside which the boundary is sealed. Elsewhere it is open.
    compressibility: of the pore volume, in 1/Pa.
    open_holes: whether the edges of undefined patches within the aquifer are open boundaries.
    fracture_gradient: the pressure that fractures the caprock, in Pa per metre of depth below the seabed.
    beyond: how many metres the aquifer goes on past the map's rectangle, where it reaches it and is not closed.
        There it ends as any outline does, at hydrostatic pressure, so 0 holds the map's edge at that.
    initial_pressure: a number or map, in Pa, that counts towards the fracture limit. By default hydrostatic.
    seabed_depth: the metres of sea water above the rock.
    """

    top: xr.DataArray
    thickness: Property
    porosity: Property
    permeability: Property
    closed: Sequence[Box] = ()
    compressibility: float = 4.5e-10
    faults: Sequence[Fault] = ()
    legacy_wells: Sequence[LegacyWell] = ()
    open_holes: bool = False
    fracture_gradient: float = 15_800.0
    beyond: float = np.inf
    initial_pressure: Property | None = None
    seabed_depth: float = 0.0
    inside: np.ndarray = field(init=False, repr=False)
    multipliers: np.ndarray = field(init=False, repr=False)  # (cells, 4) west, east, south, north
    mapped: np.ndarray = field(init=False, repr=False)  # (y, x) the cells within the map's own rectangle
    footprint: Footprint | None = field(init=False, repr=False)  # that rectangle, if it is rotated
    _turned: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        top = upright(self.top)
        object.__setattr__(self, "_turned", top is not self.top)
        thickness = values_on(self.thickness, top, "thickness")
        pinched = thickness == 0
        inside = np.isfinite(top.values) & np.isfinite(thickness) & ~pinched
        if not inside.any():
            raise ValueError(
                "The aquifer has no cells: the top and thickness maps do not overlap, or are empty or zero."
            )
        object.__setattr__(self, "inside", inside)
        # Pinch-outs stay in these two maps, so that an aquifer made from them has the same ones.
        depth = np.where(pinched, np.abs(top.values), depths(np.where(inside, top.values, np.nan)))
        object.__setattr__(self, "top", top.copy(deep=False, data=depth))
        for name in ("thickness", "porosity", "permeability"):
            object.__setattr__(self, name, self.as_map(self.cells(getattr(self, name), name)))
        np.asarray(self.thickness)[pinched] = 0
        if self.initial_pressure is not None:
            initial = self.as_map(self.cells(self.initial_pressure, "initial_pressure"))
            object.__setattr__(self, "initial_pressure", initial)
        self._check_units()
        self._find_rectangle(inside | pinched)
        object.__setattr__(self, "multipliers", self._multipliers(pinched))
        for well in self.legacy_wells:
            self.locate(well.x, well.y, "The legacy well")

    @cached_property
    def spacing(self) -> tuple[float, float]:
        """The cells' size (dx, dy) in metres. A map one cell wide has square cells."""
        steps = [float(c[-1] - c[0]) / (len(c) - 1) for c in self.axes if len(c) > 1]
        return steps[0], steps[-1]

    @cached_property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The cell centres (x, y)."""
        return self.top.coords.variables["x"].values, self.top.coords.variables["y"].values

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.inside, np.array([axis[0] for axis in self.axes], float), np.array(self.spacing))

    @cached_property
    def positions(self) -> np.ndarray:
        """The (row, column) of each of the aquifer's cells."""
        return np.argwhere(self.inside)

    def cells(self, values: Property, name: str, zero_allowed: bool = False) -> np.ndarray:
        """A positive property at each of the aquifer's cells, row by row."""
        if self._turned and isinstance(values, np.ndarray) and values.ndim:
            raise ValueError(
                f"{name} is a bare array, but the top was turned to (y, x) with both rising, so it is unclear which "
                f"way round the array is. Give it coordinates, as in top.copy(data={name})."
            )
        found = values_on(values, self.top, name)[self.inside]
        allowed = found >= 0 if zero_allowed else found > 0
        bad = np.flatnonzero(~(allowed & np.isfinite(found)))
        if bad.size:
            raise ValueError(
                f"{name} must be positive throughout the aquifer, but it is {found[bad[0]]:g} at "
                f"{self.place(bad[0])} ({bad.size} of {found.size} cells). To leave cells out of the "
                "aquifer, make the thickness 0 there (a pinch-out) or NaN (unmapped)."
            )
        return found

    def as_map(self, cells: np.ndarray) -> xr.DataArray:
        """Values per cell as a map, NaN outside."""
        return self.top.copy(deep=False, data=self.as_array(cells))

    def as_array(self, cells: np.ndarray) -> np.ndarray:
        """Values (..., cells) as (..., y, x), NaN outside."""
        values = (
            np.broadcast_to(cells, (*cells.shape[:-1], len(self.positions)))
            .take(self.numbers, axis=-1)
            .astype(float, copy=False)
        )
        np.copyto(values, np.nan, where=~self.inside)
        return values

    @cached_property
    def numbers(self) -> np.ndarray:
        return np.cumsum(self.inside).reshape(self.inside.shape) - 1

    def place(self, cell: int | np.integer) -> str:
        """Where a cell is, for messages."""
        row, column = self.positions[cell]
        return f"x={self.axes[0][column]:.0f} y={self.axes[1][row]:.0f}"

    def locate(self, x: float, y: float, what: str = "The well") -> tuple[int, int]:
        """The (row, column) of the cell that holds a point, or the nearest on the point's own side of every fault."""
        (xs, ys), (dx, dy) = self.axes, self.spacing
        row, column = np.floor((y - ys[0]) / dy + 0.5), np.floor((x - xs[0]) / dx + 0.5)
        if not (0 <= row < len(ys) and 0 <= column < len(xs) and self.inside[int(row), int(column)]):
            rows, columns = self.positions.T
            nearest = int(np.argmin(np.hypot(xs[columns] - x, ys[rows] - y)))
            raise ValueError(
                f"{what} at x={x:.10g}, y={y:.10g} is outside the aquifer, whose nearest cell is at "
                f"{self.place(nearest)}. Give coordinates in metres, in the map's projection."
            )
        if not self.faults:
            return int(row), int(column)
        near = self.positions[np.abs(self.positions - [row, column]).max(axis=1) <= 2]
        centres = np.column_stack([xs[near[:, 1]], ys[near[:, 0]]])
        distance = np.hypot(*(centres - [x, y]).T) * (near != [row, column]).any(axis=1)
        distance[self.behind_faults(np.array([x, y]), centres).any(axis=0)] = np.inf
        if np.isinf(distance.min()):
            raise ValueError(
                f"{what} at x={x:.10g}, y={y:.10g} has no cell on its own side of the faults: its block is narrower "
                f"than the cells of {dx:g} by {dy:g} m. Use finer maps, or move it."
            )
        return tuple(near[distance.argmin()].tolist())

    def behind_faults(self, point: np.ndarray, others: np.ndarray) -> np.ndarray:
        behind = [self.layout.separates(fault.points, point, others) for fault in self.faults]
        return np.array(behind, bool).reshape(len(self.faults), len(others))

    def cell(self, x: float, y: float, what: str = "The well") -> int:
        """The number of the cell that `locate` finds, counting the aquifer's cells row by row."""
        return int(self.numbers[self.locate(x, y, what)])

    def share_inside(self, polygon: Any) -> np.ndarray:
        """The share of each cell (cells,) in a shapely polygon. A cell that a fault splits counts on its own side."""
        import shapely

        ground = self.layout.ground([fault.points for fault in self.faults])
        shapely.prepare(polygon)
        share = shapely.covers(polygon, ground).astype(float)
        cut = shapely.intersects(polygon, ground) & (share == 0)
        share[cut] = shapely.area(shapely.intersection(polygon, ground[cut])) / shapely.area(ground[cut])
        return share.round(4)  # Faults are moved by a hair, off the cells' centres.

    def crossing(self, line: Any) -> np.ndarray:
        """Whether each cell (cells,) touches a line of points (x, y). Along a fault, those on both sides do."""
        import shapely

        line = shapely.LineString(line)
        touched, cut = shapely.intersects(line, self.layout.boxes()), self.layout.cut(np.array(line.coords))
        for fault in self.faults:
            touched |= (cut & self.layout.cut(fault.points)).any(axis=1)
        return touched

    def edges(self) -> dict[str, list[str]]:
        """Which of "continued", "open" and "closed" hold on each side of the map, and on the outline within it."""
        rectangle, facing = self._rectangle, np.tile(np.arange(4), (len(self.positions), 1))
        if self.footprint:
            facing[rectangle] = self.footprint.past(self.layout.middles(rectangle)).argmax(axis=1)
        parts = {name: rectangle & (facing == side) for side, name in enumerate(SIDES)}
        parts["outline"] = self.layout.boundary & ~rectangle
        closed, continued = self.multipliers == 0, self.continued
        kinds = {"continued": continued, "open": ~closed & ~continued, "closed": closed}
        return {name: [kind for kind in kinds if kinds[kind][part].any()] for name, part in parts.items()}

    @property
    def _rectangle(self) -> np.ndarray:
        """The sides (cells, 4) on the map's own edge."""
        return around(~self.mapped, self.inside, True)

    @cached_property
    def continued(self) -> np.ndarray:
        return self._rectangle & (self.multipliers > 0) & (self.beyond > 0)

    def pressures(self, brine_density: float) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's initial pressure, and the overpressure that fractures its caprock, in Pa."""
        depth = self.top.values[self.inside]
        water = np.minimum(depth, self.seabed_depth)
        initial = hydrostatic = GRAVITY * (SEA_WATER * water + brine_density * (depth - water))
        if self.initial_pressure is not None:
            initial = np.asarray(self.initial_pressure)[self.inside]
        margin = (self.fracture_gradient - GRAVITY * brine_density) * np.maximum(depth - water, _LEAST_COVER)
        return initial, np.maximum(margin - (initial - hydrostatic), _LEAST_MARGIN)

    def check_size(self, refine: int = 1) -> None:
        """Refuse to simulate more than MAX_CELLS. Larger aquifers may exist, to be coarsened."""
        if (cells := int(self.inside.sum()) * refine**2) > MAX_CELLS:
            raise ValueError(
                f"The aquifer has {cells:,} cells, above the limit of {MAX_CELLS:,}: one run would need about "
                f"{cells * BYTES_PER_CELL / 1e9:.0f} GB of memory. Coarsen the maps, or refine less."
            )

    def _find_rectangle(self, known: np.ndarray) -> None:
        footprint, mapped = Footprint.of(self.top, max(self.spacing)), np.ones_like(known)
        if footprint:
            past = footprint.past(np.stack(np.meshgrid(*self.axes), axis=-1)).max(axis=-1)
            mapped = known | (past < -footprint.margin)
        object.__setattr__(self, "mapped", mapped)
        object.__setattr__(self, "footprint", None if mapped.all() else footprint)

    def _multipliers(self, pinched: np.ndarray) -> np.ndarray:
        """The factor on the transmissibility of each cell's sides. Faults that share a side add their resistances."""
        resistance = np.where(self.layout.sealed(pinched, self.open_holes, self.closed), np.inf, 1.0)
        for fault in self.faults:
            cut = self.layout.cut(fault.points)
            if not cut.any():
                (xs, ys), (dx, dy), points = self.axes, self.spacing, np.asarray(fault.points, float).tolist()
                raise ValueError(
                    f"The fault from {points[0]} to {points[-1]} passes between no two of the aquifer's "
                    f"cells, so it would do nothing. Cells are {dx:g} by {dy:g} m, on a map that spans x {xs[0]:.7g} "
                    f"to {xs[-1]:.7g} and y {ys[0]:.7g} to {ys[-1]:.7g}."
                )
            if self.footprint and self.beyond:
                for part in self.footprint.carried_on(fault.points, 4 * self.footprint.margin):
                    cut |= self.layout.cut(part)
            cell, side = np.nonzero(cut)
            ratio = self.layout.spacing / (self.spacing if fault.width is None else fault.width)
            if fault.multiplier > 1:
                resistance[cell, side] /= fault.multiplier
            else:
                with np.errstate(divide="ignore"):
                    resistance[cell, side] += 1 / rescaled(fault.multiplier, ratio[side // 2]) - 1
        return 1 / resistance

    def _check_units(self) -> None:
        (xs, ys), spacing = self.axes, self.spacing
        if max(spacing) <= 0.5 and np.abs(xs).max() <= 360 and np.abs(ys).max() <= 90:
            raise ValueError(
                f"The map's coordinates look like degrees (cells of {spacing[0]:g} by {spacing[1]:g}). "
                "Project it to metres, for example to UTM."
            )
        check_rock(self.porosity, self.permeability)
        check_range(self, "seabed_depth", zero_allowed=True)
        if not self.beyond >= 0:
            raise ValueError(f"beyond must be zero or more metres, or inf, not {self.beyond}.")
        if self.initial_pressure is not None and (largest := np.nanmax(self.initial_pressure)) < 1e5:
            raise ValueError(f"initial_pressure is at most {largest:g}. Give it in Pa, not MPa or bar.")
        check_compressibility(self.compressibility, "compressibility", 1e-7)
        if not self.fracture_gradient > 1000:
            raise ValueError(
                f"fracture_gradient is {self.fracture_gradient:g}. Give it in Pa/m, such as 15800."
            )
        for box in self.closed:
            if np.shape(box) != (4,) or not (box[0] <= box[1] and box[2] <= box[3]):
                raise ValueError(f"closed takes boxes (x_min, x_max, y_min, y_max), not {box}.")


def depths(surface: np.ndarray, name: str = "top") -> np.ndarray:
    """Depths from a surface given as depth or as elevation."""
    low, high = np.nanmin(surface), np.nanmax(surface)
    if low < 0 < high:
        raise ValueError(
            f"The {name} has mixed signs ({low:g} to {high:g} m), so it is neither depth nor elevation "
            "throughout. Check the map for an undeclared no-data value."
        )
    return np.abs(surface, dtype=float)
