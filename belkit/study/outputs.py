"""Outputs: the entries under [[monitoring]] and [[forecasts]], checked, placed, timed and read from stored runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io.names import no_such
from belkit.io.shapes import read_polygon
from belkit.study.dates import on_the_clock
from belkit.study.distributions import Distribution
from belkit.study.quantities import Quantity
from belkit.study.recording import near_injectors
from belkit.study.settings import MAX_TIMES, Entry
from belkit.study.site import Site

THRESHOLD = 0.5  # m of CO2 that count as plume, unless an entry says otherwise
_OPTIONS = {"x", "polygon", "threshold", "observations", "surveyed", "error_length", "edge_error"}
_VALUES_AT_ONCE = 20_000_000


@dataclass(frozen=True, eq=False)
class Output:
    """A quantity at `times` (years). For a survey, `observed` is its maps (times, cells), NaN where not surveyed."""

    entry: Entry
    quantity: Quantity
    times: np.ndarray
    folder: Path
    on_site: Site | None = None
    observed: np.ndarray | None = None

    @property
    def site(self) -> Site:
        assert self.on_site is not None
        return self.on_site

    @property
    def threshold(self) -> float:
        return THRESHOLD if self.entry.threshold is None else self.entry.threshold

    @property
    def name(self) -> str:
        return self.entry.name or self.entry.quantity

    @cached_property
    def cells(self) -> dict[str, int]:
        """The cells that are read, by a description of each. Saturation at an injector includes its neighbours."""
        entry, base = self.entry, self.site.base
        if entry.x is not None and entry.y is not None:
            cells = [base.cell(entry.x, entry.y, "The place")]
            if lacking := self.site.lacking(cells[0]):
                raise ValueError(f"the place is outside the aquifer of {lacking[0]}.")
        elif entry.quantity == "saturation":
            return near_injectors(self.site)
        else:
            cells = [base.cell(well.x, well.y) for well in self.site.injectors]
        return {f"at {base.place(cell)}": cell for cell in cells}

    @cached_property
    def share_inside(self) -> np.ndarray:
        """The share of each cell (cells,) that lies in the entry's polygon."""
        return cover(self.site, read_polygon(self.entry.polygon, self.folder))

    @cached_property
    def labels(self) -> list[str]:
        """What the values are called in `d` or `h`: the entry's name, or else the quantity, place and unit."""
        name, unit = self.entry.name, self.quantity.unit
        if self.quantity.kind != "places":
            return [self.name if name or self.on_site is None else f"{self.name} [{unit}]"]
        if name:
            return [name] if len(self.cells) == 1 else [f"{name} {place}" for place in self.cells]
        return [f"{self.quantity.meaning} {place} [{unit}]" for place in self.cells]

    def values(self, runs: xr.Dataset, reduce: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """The quantity in `runs`, whose maps are along `cell`. Maps are read, and reduced, a few members at a time."""
        runs = self._at_times(runs)
        at_once = max(1, _VALUES_AT_ONCE // (len(self.times) * runs.sizes.get("cell", 1)))
        blocks = (runs.isel(member=slice(k, k + at_once)) for k in range(0, runs.sizes["member"], at_once))
        return np.concatenate([reduce(self.quantity.read(block, self)) for block in blocks])

    def read(self, runs: xr.Dataset) -> pd.DataFrame:
        """Members in rows, and (quantity, time) in columns."""
        return as_frame(self.values(runs), self.labels, self.times)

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

    def _at_times(self, runs: xr.Dataset) -> xr.Dataset:
        if self.on_site is None:
            own = runs[[self.entry.quantity]]
            times = self.times.clip(*own["time"].values[[0, -1]])
            return own.sel(time=times) if np.isin(times, own["time"]).all() else own.interp(time=times)
        if self.quantity.kind == "series":
            return runs.drop_dims("cell").sel(time=self.times)
        if self.quantity.kind != "places":
            return runs.sel(time=self.times, survey=self.times)
        cells, names = list(self.cells.values()), ["saturation", "overpressure"]
        if np.isin(self.times, runs["year"]).all() and np.isin(cells, runs["site_cell"]).all():
            sites = [runs["site_cell"].values.tolist().index(cell) for cell in cells]
            logs = runs[[f"well_{name}" for name in names]].isel(site=sites).sel(year=self.times)
            return logs.rename({f"well_{name}": name for name in names}).transpose("member", "year", "site")
        return runs[names].sel(survey=self.times).isel(cell=cells)


def make_output(
    entry: Entry,
    quantities: dict[str, Quantity],
    usual_times: Callable[[Entry, Quantity], np.ndarray],
    folder: Path,
    site: Site | None,
) -> Output:
    """Check an entry, and give it its times. `usual_times` serve where it has none."""
    if entry.quantity not in quantities:
        raise no_such("quantity", entry.quantity, quantities)
    quantity = quantities[entry.quantity]
    for key in sorted(_OPTIONS - set(quantity.keys)):
        if getattr(entry, key, None) is not None:
            raise ValueError(f"{entry.quantity} takes no {key}, so it would be ignored.")
    if "polygon" in quantity.keys and entry.polygon is None:
        raise ValueError(f"{entry.quantity} needs a polygon: a list of [x, y], or a file.")
    at_injectors = entry.quantity == "plume_distance" or (quantity.kind == "places" and entry.x is None)
    if (
        site
        and at_injectors
        and any(isinstance(each, Distribution) for well in site.settings.wells for each in (well.x, well.y))
    ):
        raise ValueError(
            "it is tied to the injectors, whose position is uncertain. Use a quantity at a fixed place."
        )
    output = Output(entry, quantity, _times(entry, usual_times(entry, quantity)), folder, site)
    # A bad place or polygon is an error now, before any simulation.
    if output.labels and entry.polygon is not None and not output.share_inside.any():
        raise ValueError("the polygon lies outside the aquifer. Give it in metres, in the maps' projection.")
    return output


def as_frame(values: np.ndarray, labels: list[str], times: np.ndarray) -> pd.DataFrame:
    """Values (members, times) or (members, times, labels), with (quantity, time) in columns."""
    by_label = np.atleast_3d(values).transpose(0, 2, 1).reshape(len(values), -1).astype(float)
    columns = pd.MultiIndex.from_product([labels, times], names=["quantity", "time"])
    return pd.DataFrame(by_label, columns=columns).rename_axis(index="member")


def cover(site: Site, polygon: Any) -> np.ndarray:
    """The share of each of the site's cells (cells,) that a shapely polygon covers."""
    import shapely

    (x, y), (dx, dy) = site.centres, site.base.spacing
    boxes = shapely.box(x - dx / 2, y - dy / 2, x + dx / 2, y + dy / 2)
    shapely.prepare(polygon)
    share = shapely.covers(polygon, boxes).astype(float)
    cut = shapely.intersects(polygon, boxes) & (share == 0)
    share[cut] = shapely.area(shapely.intersection(polygon, boxes[cut])) / (dx * dy)
    return share


def _times(entry: Entry, usual: np.ndarray) -> np.ndarray:
    if entry.every:
        count = int((entry.until or usual[-1]) / entry.every + 1e-6)
        if not 1 <= count <= MAX_TIMES:
            raise ValueError(
                f"every = {entry.every:g} gives {count:,} times, but may give 1 to {MAX_TIMES:,}."
            )
        return on_the_clock(entry.every * np.arange(1, count + 1))
    return on_the_clock(entry.times) if entry.times else usual
