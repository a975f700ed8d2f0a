"""The site: a study's maps and lines, read once, and the aquifer and wells that given settings make of them."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.flow.aquifer import Aquifer, Fault, depths
from belkit.flow.wells import LegacyWell, Well
from belkit.grids import align, coarsen
from belkit.io.atlas import read_formation
from belkit.io.histories import read_history
from belkit.io.maps import pinched_out, read_map
from belkit.io.shapes import read_lines
from belkit.messages import blaming
from belkit.study.prior.synthetic import synthetic_maps
from belkit.study.settings.dates import as_years
from belkit.study.settings.distributions import options, substitute
from belkit.study.settings.sections import Settings
from belkit.study.settings.site import AquiferSettings, SiteSettings

_MAPS = "top", "base", "thickness", "porosity", "permeability"


@dataclass(frozen=True, eq=False)
class Site:
    """`maps` holds arrays on `grid` by (key, file), where the file is None for the atlas's and the built-in ones.

    `histories` has each well's past: the years at which its rates (Mt a year) begin, and last the year that it ends.
    """

    settings: SiteSettings
    grid: xr.DataArray
    maps: dict[tuple[str, str | None], np.ndarray]
    lines: dict[Any, list[np.ndarray]]
    histories: tuple[pd.Series, ...]

    @classmethod
    def read(cls, settings: Settings, folder: Path) -> "Site":
        grids = _read_maps(settings.aquifer, folder)
        first = next(iter(grids.values()))
        maps = {}
        for (key, file), grid in grids.items():
            if key == "top" and not np.allclose(_corners(grid), _corners(first)):
                raise ValueError(
                    f"The tops to choose among must cover the same rectangle, but {file} does not."
                )
            grid = align(grid.rename(file), first.rename("top"))
            if key in ("top", "base"):
                grid = grid.copy(data=depths(grid.values, key))
            if key == "thickness":
                grid = pinched_out(grid)
            maps[key, file] = coarsen(grid, settings.aquifer.coarsen).values
        no_lines: dict[Any, list[np.ndarray]] = {
            line: [] for fault in settings.faults for line in options(fault.line)
        }
        own = SiteSettings.model_construct(
            **{key: getattr(settings, key) for key in SiteSettings.model_fields}
        )
        crs = _crs_of(grids)
        grid = coarsen(first, settings.aquifer.coarsen).assign_attrs(
            first.attrs | ({"crs": crs} if crs else {})
        )
        site = cls(own, grid, maps, no_lines, _read_histories(settings, folder))
        what = (
            "The well"
            if "wells" in settings.model_fields_set
            else "The study has no [[wells]], and the built-in one"
        )
        for well in site.wells:
            site.base.locate(well.x, well.y, what)
        lines = {line: _cutting(site.base, read_lines(line, folder, crs)) for line in no_lines}
        return replace(site, lines=lines)

    @cached_property
    def median(self) -> SiteSettings:
        """The settings with every distribution at its median."""
        return substitute(self.settings, {})

    @cached_property
    def base(self) -> Aquifer:
        """The base case. Where scenarios differ in outline it has the cells of them all."""
        maps = self.mapped(self.median.aquifer)
        for key, file in self.maps:
            if len(options(getattr(self.settings.aquifer, key))) > 1:
                other = self.mapped(self.median.aquifer.model_copy(update={key: file}))
                maps = {name: np.where(own > 0, own, np.fmax(own, other[name])) for name, own in maps.items()}
        aquifer = self.aquifer(self.median, maps)
        aquifer.check_size()
        return aquifer

    @cached_property
    def wells(self) -> tuple[Well, ...]:
        """The base case's wells."""
        return self.wells_of(self.median)

    @cached_property
    def injectors(self) -> tuple[Well, ...]:
        return tuple(well for well in self.wells if np.max(well.rate) > 0)

    @cached_property
    def injection_end(self) -> float:
        """The year in which the base case's last injector stops, or in which the histories end if that is later."""
        return max(injection_end(self.wells), self.history_end)

    @property
    def history_end(self) -> float:
        """The year up to which the injection has happened, and cannot be changed."""
        return max(self.plans_start)

    @property
    def notes(self) -> list[str]:
        """What was assumed in reading the histories."""
        return [note for history in self.histories for note in history.attrs.get("notes", ())]

    @property
    def plans_start(self) -> tuple[float, ...]:
        """The year in which each well's history ends, or 0."""
        return tuple(float(history.index[-1]) if len(history) else 0.0 for history in self.histories)

    @cached_property
    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and the y of each of the base case's cells."""
        rows, columns = self.base.positions.T
        return self.base.axes[0][columns], self.base.axes[1][rows]

    @cached_property
    def lacking(self) -> dict[str | None, np.ndarray]:
        """For each top, base and thickness map, the base case's cells (cells,) in which it has no aquifer."""
        shapes = {
            file: grid for (key, file), grid in self.maps.items() if key in ("top", "base", "thickness")
        }
        return {file: ~(grid[self.base.inside] > 0) for file, grid in shapes.items()}

    @cached_property
    def checksum(self) -> str:
        """Of the contents of the maps, lines and histories."""
        lines = [line for lines in self.lines.values() for line in lines]
        arrays = self.grid["x"].values, self.grid["y"].values, *self.maps.values(), *lines
        arrays += (_corners(self.grid),)
        arrays += tuple(history.reset_index().to_numpy() for history in self.histories)
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(np.nan_to_num(array.astype(float), nan=-1.0).tobytes())
        return digest.hexdigest()

    def mapped(self, aquifer: AquiferSettings) -> dict[str, np.ndarray]:
        """The top, thickness, porosity and permeability (y, x) that drawn settings name."""

        def values(key: str) -> np.ndarray:
            given = getattr(aquifer, key)
            return (
                self.maps[key, given] if (key, given) in self.maps else np.full(self.grid.shape, float(given))
            )

        top = values("top")
        thickness = values("base") - top if aquifer.base else values("thickness")
        if aquifer.base:
            if np.nanmedian(thickness) <= 0:
                raise ValueError("Over most of the map the base is not below the top. Are the two swapped?")
            thickness = np.maximum(thickness, 0)
        return {"top": top, "thickness": thickness} | {
            key: values(key) for key in ("porosity", "permeability")
        }

    def aquifer(self, drawn: SiteSettings, maps: dict[str, np.ndarray]) -> Aquifer:
        """The aquifer with these maps (y, x), and the faults, old wells and numbers of drawn settings."""
        # A fault's multiplier is stated for the maps' own cells, however they are merged.
        steps = [abs(float(self.grid[axis].diff(axis)[0])) for axis in "xy" if self.grid.sizes[axis] > 1]
        width = (
            float(np.sqrt(steps[0] * steps[-1])) / drawn.aquifer.coarsen
            if drawn.aquifer.coarsen > 1
            else None
        )
        return Aquifer(
            top=self.grid.copy(deep=False, data=maps["top"]),
            thickness=maps["thickness"],
            porosity=maps["porosity"],
            permeability=maps["permeability"],
            closed=drawn.aquifer.closed,
            beyond=drawn.aquifer.beyond,
            initial_pressure=maps["pressure"] * 1e6 if "pressure" in maps else None,
            seabed_depth=drawn.prior.seabed_depth,
            open_holes=drawn.aquifer.open_holes,
            compressibility=drawn.aquifer.compressibility,
            fracture_gradient=drawn.aquifer.fracture_gradient,
            faults=[
                Fault(line, fault.multiplier, width)
                for fault in drawn.faults
                for line in self.lines[fault.line]
            ],
            legacy_wells=[
                LegacyWell(**dict[str, Any](well, name=name))
                for name, well in zip(
                    names_of(drawn.legacy_wells, "legacy well"), drawn.legacy_wells, strict=True
                )
            ],
        )

    def wells_of(self, drawn: SiteSettings) -> tuple[Well, ...]:
        """The wells of drawn settings: each one's history and then its plan, in Mt a year."""
        wells = []
        for name, well, history in zip(names_of(drawn.wells), drawn.wells, self.histories, strict=True):
            if well.factor < 0:
                raise ValueError("A well's factor must be zero or more.")
            rate, years, start = np.array(well.rate, float), well.years, well.start
            if well.unit == "million m3":
                if drawn.fluids.co2_density is None:
                    raise ValueError("A rate in million m3 needs co2_density under [fluids].")
                rate *= np.where(rate > 0, drawn.fluids.co2_density / 1000, drawn.fluids.brine_density / 1000)
            if len(history):
                rate, start = np.append(history.to_numpy()[:-1], rate), float(history.index[0])
                years = np.append(np.diff(history.index), years).tolist()
            rates = (rate * well.factor).tolist()
            wells.append(Well(well.x, well.y, rates, years, start, well.radius, well.skin, name))
        return tuple(wells)


def names_of(wells: Any, kind: str = "well") -> list[str]:
    """The wells' own names, or else their positions, as in "well 2"."""
    return [well.name or f"{kind} {position}" for position, well in enumerate(wells, 1)]


def injection_end(wells: tuple[Well, ...]) -> float:
    """The year in which the last injector stops."""
    ends = [end for well in wells for start, end, rate in well.periods if rate > 0 and end > start]
    if not ends:
        raise ValueError("No well injects anything. Give one a rate and years above zero.")
    return max(ends)


def _read_histories(settings: Settings, folder: Path) -> tuple[pd.Series, ...]:
    histories = []
    for well in settings.wells:
        history = pd.Series(dtype=float)
        if well.history:
            history = read_history(well.history, folder)
            with blaming(well.history.path):
                history.index = as_years(history.index.to_series(), settings.start_date)
        histories.append(history)
    return tuple(histories)


def _cutting(aquifer: Aquifer, lines: list[np.ndarray]) -> list[np.ndarray]:
    """The lines that pass between any cells. A regional map of faults has others too, but one at least must."""
    kept = []
    for line in lines:
        with suppress(ValueError):
            replace(aquifer, faults=[Fault(line, 0)])
            kept.append(line)
    if not kept:
        replace(aquifer, faults=[Fault(lines[0], 0)])  # Raises, and says why.
    return kept


def _read_maps(settings: AquiferSettings, folder: Path) -> dict[tuple[str, str | None], xr.DataArray]:
    """Every map that the settings may name, the top first."""
    grids: dict[tuple[str, str | None], xr.DataArray] = {}
    if settings.formation:
        atlas = settings.atlas
        source = atlas if atlas is None or "://" in atlas else folder / Path(atlas).expanduser()
        grids["top", None], grids["thickness", None] = read_formation(settings.formation, source)
    elif not settings.top:
        grids["top", None], grids["thickness", None] = synthetic_maps()
    for key in _MAPS:
        for file in options(getattr(settings, key)):
            if isinstance(file, str):
                lengths = key in ("top", "base", "thickness")
                crs = _crs_of(grids)
                grids[key, file] = read_map(folder / Path(file).expanduser(), lengths=lengths, crs=crs)
    return grids


def _crs_of(grids: dict[Any, xr.DataArray]) -> Any:
    """The first coordinate system that any of the maps declares."""
    return next(filter(None, (grid.attrs.get("crs") for grid in grids.values())), None)


def _corners(grid: xr.DataArray) -> np.ndarray:
    """The x and y of the corners of a map's own rectangle, anticlockwise from south-west."""
    (west, east), (south, north) = _ends(grid, "x"), _ends(grid, "y")
    return np.array(grid.attrs.get("footprint", (west, south, east, south, east, north, west, north)))


def _ends(grid: xr.DataArray, axis: str) -> tuple[float, float]:
    centres = grid[axis].values
    half = np.ptp(centres) / max(len(centres) - 1, 1) / 2
    return centres[0] - half, centres[-1] + half
