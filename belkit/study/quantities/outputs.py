"""Outputs: the entries under [[monitoring]] and [[forecasts]], checked, placed, timed and read from stored runs."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io.names import no_such
from belkit.io.shapes import read_lines, read_polygon
from belkit.study.forward.grid import Grid
from belkit.study.forward.model import ForwardModel, Request, checksum_of
from belkit.study.settings.dates import on_the_clock
from belkit.study.settings.sections import MAX_TIMES, Entry, Monitor

THRESHOLD = 0.5  # m of CO2 that count as plume, unless an entry says otherwise
# The keys that only some quantities take. First come those that decide a quantity's values.
_DECISIVE = "x", "y", "well", "threshold", "drinking_water"
_OPTIONS = {*_DECISIVE, "line", "polygon", "observations", "surveyed", "error_length", "edge_error"}
_OF_GAUGES = "baseline", "error_years", "drift", "offset"
_VALUES_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Quantity:
    """Something that can be monitored or forecast.

    read: gets the variables that it `needs` of some runs, and the `Output` that asks. It returns (members, times),
        or (members, times, places or cells).
    usual: which of the forward model's usual times it has, unless an entry says.
    keys: the options that an entry may give it.
    places: an output's places, each under a description, if it has values at several.
    check: refuses an output that makes no sense.
    area: for a map, the quantity that stands for it among the numbers.
    mapped: for a number, the map that goes with it.
    binary: whether it is 0 or 1.
    of_injected: whether it is a part of the CO2 that has been injected.
    """

    read: Callable[[Any, "Output"], np.ndarray]
    meaning: str
    unit: str
    needs: tuple[str, ...] = ()
    usual: Literal["series", "logs", "surveys"] = "series"
    keys: tuple[str, ...] = ()
    places: Callable[["Output"], dict[str, Any]] | None = None
    check: Callable[["Output"], Any] | None = None
    area: "Quantity | None" = None
    mapped: "Quantity | None" = None
    lower: float = -np.inf
    upper: float = np.inf
    rising: bool = False
    binary: bool = False
    of_injected: bool = False


@dataclass(frozen=True, eq=False)
class Output:
    """A quantity at `times` (years), as a forward `model` gives it.

    observed: for a survey, its maps (times, cells), NaN where nothing was surveyed.
    since: with this year, the one value is the highest from then to the last of `times`.
    has_twin: whether another forecast has its name, so that its labels must say where it is.
    """

    entry: Entry
    quantity: Quantity
    times: np.ndarray
    model: ForwardModel
    folder: Path
    observed: np.ndarray | None = None
    since: float | None = None
    has_twin: bool = False

    @property
    def name(self) -> str:
        return self.entry.name or self.entry.quantity

    @property
    def is_map(self) -> bool:
        return self.quantity.area is not None

    @property
    def grid(self) -> Grid:
        assert self.model.grid is not None
        return self.model.grid

    @property
    def threshold(self) -> float:
        return THRESHOLD if self.entry.threshold is None else self.entry.threshold

    @property
    def point(self) -> tuple[float, float] | None:
        return None if self.entry.x is None or self.entry.y is None else (self.entry.x, self.entry.y)

    @cached_property
    def polygon(self) -> Any:
        """The entry's polygon, in shapely, if it has one."""
        return (
            None
            if self.entry.polygon is None
            else read_polygon(self.entry.polygon, self.folder, self.grid.crs)
        )

    @cached_property
    def lines(self) -> list[np.ndarray]:
        return [] if self.entry.line is None else read_lines(self.entry.line, self.folder, self.grid.crs)

    @cached_property
    def share_inside(self) -> np.ndarray:
        """The share of each cell (cells,) that lies in the entry's polygon."""
        return self.grid.aquifer.share_inside(self.polygon)

    @cached_property
    def watched(self) -> np.ndarray:
        """Which cells (cells,) hold the entry's place, touch its lines, or lie outside its polygon."""
        if self.point:
            return np.arange(self.grid.count) == self.grid.cell(*self.point)
        if self.lines:
            return np.any([self.grid.aquifer.crossing(line) for line in self.lines], axis=0)
        return self.share_inside < 0.5

    @cached_property
    def places(self) -> dict[str, Any]:
        return self.quantity.places(self) if self.quantity.places else {}

    @cached_property
    def labels(self) -> list[str]:
        """What the values are called in `d` or `h`: the entry's name or its quantity, and the place if need be.

        Instruments without a name also have their place and unit, which is how a file of observations calls them.
        """
        unit, is_own = self.quantity.unit, self.entry.quantity not in self.model.series
        if isinstance(self.entry, Monitor) and is_own and not self.entry.name:
            at_places = [f"{self.quantity.meaning} {place} [{unit}]" for place in self.places]
            return at_places or [f"{self.name} [{unit}]"]
        if len(self.places) > 1 or (self.places and self.has_twin):
            return [f"{self.name} {place}" for place in self.places]
        return [self.name]

    @cached_property
    def request(self) -> Request:
        """What the forward model must record for this output."""
        shapes = [self.polygon and self.polygon.wkb, *(line.tolist() for line in self.lines)]
        decisive = [getattr(self.entry, key) for key in _DECISIVE]
        span = None if self.since is None else (self.since, self.times[-1])
        identity = (
            self.quantity.read.__name__,
            decisive,
            shapes,
            span,
            self.identity,
            checksum_of("study/quantities/*.py"),
        )
        return Request(
            key=f"read_{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}",
            names=self.quantity.needs,
            times=tuple(self.times.tolist()),
            read=self._read,
            cells=tuple(place for place in self.places.values() if isinstance(place, int)),
            points=(self.point,) if self.point else (),
            since=self.since,
            parts=self.parts,
        )

    @property
    def parts(self) -> tuple[Request, ...]:
        """The requests that its quantity makes of further runs."""
        return ()

    @property
    def identity(self) -> Any:
        """Whatever else decides its values."""
        return None

    def values(self, runs: xr.Dataset, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """The quantity in `runs`, whose maps are along `cell`. Maps are read, and reduced, a few members at a time."""
        times = max(len(self.times), runs.sizes.get("survey", 1))
        at_once = max(1, _VALUES_AT_ONCE // (times * runs.sizes.get("cell", 1)))
        blocks = (runs.isel(member=slice(k, k + at_once)) for k in range(0, runs.sizes["member"], at_once))
        return np.concatenate([reduce(self.model.read(self.request, block)) for block in blocks])

    def read(self, runs: xr.Dataset) -> pd.DataFrame:
        """Members in rows, and (quantity, time) in columns."""
        values = np.atleast_3d(self.values(runs))[..., : len(self.labels)]
        return as_frame(values, self.labels, self.times, runs.indexes["member"])

    def until_its_end(self) -> "Output":
        """The output without the times after its `until`."""
        if self.entry.until is None or self.entry.every:
            return self
        until, (first, last) = round(self.entry.until, 9), self.times[[0, -1]]
        if not first <= until <= last:
            raise ValueError(
                f"until is year {until:g}, but the records run from year {first:g} to {last:g}. "
                "For other years, give times or every."
            )
        return replace(self, times=self.times[self.times <= until])

    def highest(self) -> "Output":
        """Its highest value: from the first to the last of the times that its entry lists, or else throughout."""
        first, last = (
            (0.0, max(self.model.end, self.times[-1])) if not self.entry.times else self.times[[0, -1]]
        )
        at_the_end = self.quantity.rising or first == last
        return replace(self, times=np.array([last]), since=None if at_the_end else float(first))

    def _read(self, runs: Any) -> np.ndarray:
        return self.quantity.read(runs, self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "request"}


def make_output(
    entry: Entry, quantities: dict[str, Quantity], model: ForwardModel, folder: Path, due: float | None = None
) -> Output:
    """Check an entry, and give it its times. Monitoring ends when the decision is `due`, unless it says otherwise."""
    if entry.quantity not in quantities:
        raise no_such("quantity", entry.quantity, quantities)
    quantity = quantities[entry.quantity]
    for key in sorted((_OPTIONS - set(quantity.keys)).union(_OF_GAUGES if quantity.area else ())):
        if getattr(entry, key, None) is not None:
            raise ValueError(f"{entry.quantity} takes no {key}, so it would be ignored.")
    output = Output(entry, quantity, _times(entry, quantity, model, due), model, folder)
    # A bad place or shape is an error now, before any simulation.
    if output.labels and output.polygon is not None and not output.share_inside.any():
        raise ValueError("the polygon lies outside the aquifer. Give it in metres, in the maps' projection.")
    if quantity.check:
        quantity.check(output)
    return output


def as_frame(values: np.ndarray, labels: list[str], times: np.ndarray, members: Any = None) -> pd.DataFrame:
    """Values (members, times, labels), with (quantity, time) in columns."""
    by_label = values.transpose(0, 2, 1).reshape(len(values), -1).astype(float)
    columns = pd.MultiIndex.from_product([labels, times], names=["quantity", "time"])
    return pd.DataFrame(by_label, members, columns).rename_axis(index="member")


def _times(entry: Entry, quantity: Quantity, model: ForwardModel, due: float | None) -> np.ndarray:
    if entry.times:
        return on_the_clock(entry.times)
    kind: str = quantity.usual
    if not isinstance(entry, Monitor):
        kind = kind if kind == "series" else "milestones"
    elif kind == "logs" and entry.x is not None:
        kind = "surveys"
    usual = model.usual_times(kind)
    if isinstance(entry, Monitor) and due is not None and not entry.until:
        usual = on_the_clock([*usual[usual < due], due] if due else [])
    if not (entry.every and usual.size):
        return usual
    count = int((entry.until or usual[-1]) / entry.every + 1e-6)
    if not 1 <= count <= MAX_TIMES:
        raise ValueError(f"every = {entry.every:g} gives {count:,} times, but may give 1 to {MAX_TIMES:,}.")
    return on_the_clock(entry.every * np.arange(1, count + 1))
