"""What a simulation is given: an aquifer, its fluids and wells. Metres, years, Mt, mD, Pa s."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
import xarray as xr

from belkit.flow import barriers
from belkit.grids import align

Property = float | xr.DataArray | np.ndarray
Box = tuple[float, float, float, float]

GRAVITY = 9.80665
MAX_CELLS = 2_000_000
BYTES_PER_CELL = 3_000
_PLAUSIBLE = [
    ("brine_density", 100, np.inf, "kg/m3, not g/cm3"),
    ("co2_density", 1.2, np.inf, "kg/m3, not g/cm3"),
    ("brine_viscosity", 0, 0.1, "Pa s, not cP"),
    ("co2_viscosity", 0, 0.01, "Pa s, not cP"),
]
INVENTORY = {
    "injected": "CO2 injected",
    "stored": "CO2 in the aquifer",
    "free": "CO2 that is neither residual nor dissolved",
    "structural": "free CO2 inside traps",
    "movable": "free CO2 outside traps",
    "residual": "CO2 held in the pores behind the plume",
    "dissolved": "CO2 dissolved in brine",
    "leaked": "CO2 that has crossed the open boundary",
    "well_leaked": "CO2 that has gone up legacy wells",
}


@dataclass(frozen=True, eq=False)
class Fault:
    """A line across which flow is hindered.

    points: (2 or more, 2) the line's corners (x, y), in m.
    multiplier: scales the transmissibility between the maps' cells on its two sides. 0 seals, and 1 is no fault.
    """

    points: Sequence[Sequence[float]] | np.ndarray
    multiplier: float

    def __post_init__(self) -> None:
        shape = np.shape(self.points)
        if shape[1:] != (2,) or shape[0] < 2 or not np.isfinite(self.points).all():
            raise ValueError(f"A fault's points must be two or more finite pairs (x, y), not {self.points}.")
        _check_range(self, "multiplier", zero_allowed=True)


@dataclass(frozen=True)
class LegacyWell:
    """An old well at (x, y), up which CO2 and brine flow to a hydrostatic aquifer.

    radius (m) and permeability (mD) are those of its filling. length (m) is the way up from the caprock.
    """

    x: float
    y: float
    radius: float
    permeability: float
    length: float

    def __post_init__(self) -> None:
        _check_range(self, "radius", "length")
        _check_range(self, "permeability", zero_allowed=True)
        if 0 < self.permeability < 1e-7:
            raise ValueError(
                f"A legacy well's permeability of {self.permeability:g} looks like m2. Give it in mD."
            )


@dataclass(frozen=True, eq=False)
class Aquifer:
    """A formation between its caprock and its base. It extends where top and thickness are both known.

    top: map of depth (m). A map that is negative throughout is read as elevation.
    thickness (m), porosity (fraction), permeability (mD): numbers or maps, aligned to the top's grid.
        Where the thickness is 0 the formation has pinched out, and nothing passes.
    closed: boxes (x_min, x_max, y_min, y_max) inside which the boundary is sealed. Elsewhere it is open.
    compressibility: of the pore volume, in 1/Pa.
    open_holes: whether the edges of undefined patches within the aquifer are open boundaries.
    fracture_gradient: the pressure that fractures the caprock, in Pa per metre of depth.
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
    inside: np.ndarray = field(init=False, repr=False)
    multipliers: np.ndarray = field(init=False, repr=False)  # (cells, 4) west, east, south, north
    _turned: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        top = _north_up(self.top)
        object.__setattr__(self, "_turned", top is not self.top)
        thickness = _on_grid(self.thickness, top, "thickness")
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
        self._check_units()
        object.__setattr__(self, "multipliers", barriers.multipliers(self, pinched))
        for well in self.legacy_wells:
            self.locate(well.x, well.y, "The legacy well")

    @property
    def spacing(self) -> tuple[float, float]:
        """The cells' size (dx, dy) in metres. A map one cell wide has square cells."""
        steps = [float(c[-1] - c[0]) / (len(c) - 1) for c in self.axes if len(c) > 1]
        return steps[0], steps[-1]

    @property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The cell centres (x, y)."""
        return self.top.coords.variables["x"].values, self.top.coords.variables["y"].values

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
        found = _on_grid(values, self.top, name)[self.inside]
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
        values = np.full((*cells.shape[:-1], *self.inside.shape), np.nan)
        values[..., self.inside] = cells
        return values

    def place(self, cell: int | np.integer) -> str:
        """Where a cell is, for messages."""
        row, column = self.positions[cell]
        return f"x={self.axes[0][column]:.0f} y={self.axes[1][row]:.0f}"

    def locate(self, x: float, y: float, what: str = "The well") -> tuple[int, int]:
        """The (row, column) of the cell that holds a point."""
        (xs, ys), (dx, dy) = self.axes, self.spacing
        row, column = np.floor((y - ys[0]) / dy + 0.5), np.floor((x - xs[0]) / dx + 0.5)
        if not (0 <= row < len(ys) and 0 <= column < len(xs) and self.inside[int(row), int(column)]):
            rows, columns = self.positions.T
            nearest = int(np.argmin(np.hypot(xs[columns] - x, ys[rows] - y)))
            raise ValueError(
                f"{what} at x={x:.10g}, y={y:.10g} is outside the aquifer, whose nearest cell is at "
                f"{self.place(nearest)}. Give coordinates in metres, in the map's projection."
            )
        return int(row), int(column)

    def cell(self, x: float, y: float, what: str = "The well") -> int:
        """The number of the cell that holds a point, counting the aquifer's cells row by row."""
        row, column = self.locate(x, y, what)
        return int(np.count_nonzero(self.inside[:row]) + np.count_nonzero(self.inside[row, :column]))

    def check_size(self, refine: int = 1) -> None:
        """Refuse to simulate more than MAX_CELLS. Larger aquifers may exist, to be coarsened."""
        if (cells := int(self.inside.sum()) * refine**2) > MAX_CELLS:
            raise ValueError(
                f"The aquifer has {cells:,} cells, above the limit of {MAX_CELLS:,}: one run would need about "
                f"{cells * BYTES_PER_CELL / 1e9:.0f} GB of memory. Coarsen the maps, or refine less."
            )

    def _check_units(self) -> None:
        (xs, ys), spacing = self.axes, self.spacing
        if max(spacing) <= 0.5 and np.abs(xs).max() <= 360 and np.abs(ys).max() <= 90:
            raise ValueError(
                f"The map's coordinates look like degrees (cells of {spacing[0]:g} by {spacing[1]:g}). "
                "Project it to metres, for example to UTM."
            )
        if (largest := np.nanmax(np.asarray(self.porosity))) > 1:
            raise ValueError(f"porosity reaches {largest:g}: give it as a fraction, not in percent.")
        if (largest := np.nanmax(np.asarray(self.permeability))) < 1e-6:
            raise ValueError(
                f"permeability is at most {largest:g}, which looks like m2. Give it in mD (1 mD = 9.87e-16 m2)."
            )
        _check_compressibility(self.compressibility, "compressibility", 1e-7)
        if not self.fracture_gradient > 1000:
            raise ValueError(
                f"fracture_gradient is {self.fracture_gradient:g}. Give it in Pa/m, such as 15800."
            )
        for box in self.closed:
            if np.shape(box) != (4,) or not (box[0] <= box[1] and box[2] <= box[3]):
                raise ValueError(f"closed takes boxes (x_min, x_max, y_min, y_max), not {box}.")


@dataclass(frozen=True, eq=False)
class Fluids:
    """CO2 and brine: densities in kg/m3, viscosities in Pa s. CO2's properties are numbers or maps.

    dissolution_rate: kg of CO2 a year per m2 of pore area under the plume; 0 turns dissolution off.
    solubility: kg of CO2 that one m3 of brine can hold.
    co2_compressibility, brine_compressibility: c in 1/Pa. A density grows as exp(c overpressure).
    entry_pressure: P_e in Pa. 0 gives a sharp interface, and more a capillary fringe.
    pore_size_index: λ in the fringe's capillary pressure P_e S_e^(-1/λ), with S_e the brine's effective saturation.
    corey_exponents: (n_w, n_g) in the fringe's relative permeabilities, S_e^n_w for brine and (1 - S_e)^n_g for CO2.
    """

    co2_density: Property = 700.0
    co2_viscosity: Property = 6e-5
    brine_density: float = 1020.0
    brine_viscosity: float = 8e-4
    residual_brine: float = 0.11
    residual_co2: float = 0.21
    dissolution_rate: float = 0.0
    solubility: float = 53.0
    co2_compressibility: Property = 1.5e-8
    brine_compressibility: float = 4e-10
    entry_pressure: float = 0.0
    pore_size_index: float = 2.0
    corey_exponents: tuple[float, float] = (3.0, 2.0)

    def __post_init__(self) -> None:
        _check_range(self, "brine_density", "brine_viscosity", "pore_size_index")
        names = "residual_brine", "residual_co2", "dissolution_rate", "solubility", "entry_pressure"
        _check_range(self, *names, zero_allowed=True)
        _check_compressibility(self.brine_compressibility, "brine_compressibility", 1e-7)
        _check_compressibility(self.co2_compressibility, "co2_compressibility", 2e-5)
        if np.shape(self.corey_exponents) != (2,) or not all(1 <= n < np.inf for n in self.corey_exponents):
            raise ValueError(f"corey_exponents must be two numbers, 1 or more, not {self.corey_exponents}.")
        for name, low, high, units in _PLAUSIBLE:
            if (largest := np.nanmax(np.asarray(getattr(self, name)))) > 0 and not low < largest < high:
                raise ValueError(f"{name} reaches {largest:g}. Give it in {units}.")
        if self.residual_brine + self.residual_co2 >= 1:
            raise ValueError("residual_brine and residual_co2 are fractions that must sum to less than 1.")

    def check_in(self, aquifer: Aquifer) -> None:
        """Refuse CO2 that sinks, and rock that the brine alone would fracture."""
        density = aquifer.cells(self.co2_density, "co2_density")
        if density.max() >= self.brine_density:
            raise ValueError(
                f"CO2 ({density.max():g} kg/m3 at {aquifer.place(int(density.argmax()))}) is as heavy as the brine "
                f"({self.brine_density:g} kg/m3) or heavier. The model needs CO2 that floats."
            )
        if aquifer.fracture_gradient <= self.brine_density * GRAVITY:
            raise ValueError(
                f"fracture_gradient ({aquifer.fracture_gradient:g} Pa/m) must exceed the hydrostatic one."
            )


@dataclass(frozen=True)
class Well:
    """An injector at (x, y) that puts in `rate` Mt a year for `years` years, from year `start`.

    Lists make a schedule: `rate=[2, 0, 5], years=[10, 5, 20]` injects, pauses and injects again.
    A negative rate produces that many Mt of brine a year.
    """

    x: float
    y: float
    rate: float | Sequence[float]
    years: float | Sequence[float]
    start: float = 0.0

    def __post_init__(self) -> None:
        rates, years = np.atleast_1d(self.rate), np.atleast_1d(self.years)
        if rates.shape != years.shape or not rates.size:
            raise ValueError(f"A well's schedule has {rates.size} rates but {years.size} lengths in years.")
        if not np.isfinite(rates).all():
            raise ValueError(f"A well's rate must be a finite number, not {self.rate}.")
        for name, values in (("years", years), ("start", np.array([self.start]))):
            if not np.all(np.isfinite(values) & (values >= 0)):
                raise ValueError(f"A well's {name} must be zero or more, not {getattr(self, name)}.")

    @property
    def periods(self) -> list[tuple[float, float, float]]:
        """(first year, last year, rate) of each part of the schedule."""
        edges = np.round(self.start + np.cumsum([0, *np.atleast_1d(self.years)]), 12)
        rates = np.atleast_1d(self.rate)
        return [(float(a), float(b), float(r)) for (a, b), r in zip(pairwise(edges), rates, strict=True)]

    @property
    def changes(self) -> list[float]:
        """The years in which the rate changes."""
        firsts, lasts, rates = zip(*self.periods, strict=True)
        return np.array([*firsts, lasts[-1]])[np.diff([0, *rates, 0]) != 0].tolist()

    def injected(self, times: np.ndarray) -> np.ndarray:
        """Mt of CO2 put in by each of these years."""
        return np.sum([max(rate, 0) * (np.clip(times, a, b) - a) for a, b, rate in self.periods], axis=0)


def _check_range(owner: object, *names: str, zero_allowed: bool = False) -> None:
    for name in names:
        value = getattr(owner, name)
        if not (0 < value < np.inf or (zero_allowed and value == 0)):
            raise ValueError(f"{name} must be {'zero or more' if zero_allowed else 'positive'}, not {value}.")


def _check_compressibility(values: Property, name: str, limit: float) -> None:
    if not 0 <= np.nanmin(np.asarray(values)) <= np.nanmax(np.asarray(values)) <= limit:
        raise ValueError(f"{name} must lie between 0 and {limit:g}. Give it in 1/Pa, not 1/bar or 1/psi.")


def _north_up(top: xr.DataArray) -> xr.DataArray:
    if not isinstance(top, xr.DataArray) or set(top.dims) != {"x", "y"} or not {"x", "y"} <= set(top.coords):
        raise ValueError("top must be a map with coordinates x and y, as read_map returns.")
    if top.size < 2:
        raise ValueError("top needs at least two cells, to tell their size.")
    for axis in ("x", "y"):
        steps = np.diff(top[axis].values)
        if steps.size and not (steps[0] != 0 and np.ptp(steps) <= 1e-3 * abs(steps[0])):
            raise ValueError(f"The top's cells must be evenly spaced, but along {axis} they are not.")
        if steps.size and steps[0] < 0:
            top = top.isel({axis: slice(None, None, -1)})
    return top if top.dims == ("y", "x") else top.transpose("y", "x")


def _on_grid(values: Property, top: xr.DataArray, name: str) -> np.ndarray:
    if isinstance(values, xr.DataArray) and values.ndim:
        same = values.dims == top.dims and all(
            axis in values.indexes and values.indexes[axis].equals(top.indexes[axis]) for axis in "xy"
        )
        values = values.values if same else align(values.rename(name), top).values
    if np.shape(values) not in ((), top.shape):
        raise ValueError(f"{name} has shape {np.shape(values)}, but the top has {top.shape}.")
    return np.broadcast_to(np.asarray(values, float), top.shape)


def depths(surface: np.ndarray, name: str = "top") -> np.ndarray:
    """Depths from a surface given as depth or as elevation."""
    low, high = np.nanmin(surface), np.nanmax(surface)
    if low < 0 < high:
        raise ValueError(
            f"The {name} has mixed signs ({low:g} to {high:g} m), so it is neither depth nor elevation "
            "throughout. Check the map for an undeclared no-data value."
        )
    return np.abs(surface, dtype=float)
