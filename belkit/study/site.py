"""The site: a study's maps and lines, read once, and the aquifer and wells that given settings make of them."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from belkit.flow.model import Aquifer, Fault, LegacyWell, Well, depths
from belkit.grids import align, coarsen
from belkit.io.atlas import read_formation
from belkit.io.maps import read_map
from belkit.io.shapes import read_lines
from belkit.study.distributions import options, substitute
from belkit.study.schedules import injection_end
from belkit.study.site_settings import AquiferSettings, SiteSettings
from belkit.study.synthetic import synthetic_maps

_MAPS = "top", "base", "thickness", "porosity", "permeability"


@dataclass(frozen=True, eq=False)
class Site:
    """`maps` holds arrays on `grid` by (key, file), where the file is None for the atlas's and the built-in ones."""

    settings: SiteSettings
    grid: xr.DataArray
    maps: dict[tuple[str, str | None], np.ndarray]
    lines: dict[Any, list[np.ndarray]]

    @classmethod
    def read(cls, settings: SiteSettings, folder: Path) -> "Site":
        grids = _read_maps(settings.aquifer, folder)
        first = next(iter(grids.values()))
        maps = {}
        for (key, file), grid in grids.items():
            if key == "top" and not all(np.allclose(_ends(grid, axis), _ends(first, axis)) for axis in "xy"):
                raise ValueError(
                    f"The tops to choose among must cover the same rectangle, but {file} does not."
                )
            grid = align(grid.rename(file), first.rename("top"))
            if key in ("top", "base"):
                grid = grid.copy(data=depths(grid.values, key))
            maps[key, file] = coarsen(grid, settings.aquifer.coarsen).values
        no_lines: dict[Any, list[np.ndarray]] = {
            line: [] for fault in settings.faults for line in options(fault.line)
        }
        own = SiteSettings.model_construct(
            **{key: getattr(settings, key) for key in SiteSettings.model_fields}
        )
        site = cls(own, coarsen(first, settings.aquifer.coarsen).assign_attrs(first.attrs), maps, no_lines)
        what = (
            "The well"
            if "wells" in settings.model_fields_set
            else "The study has no [[wells]], and the built-in one"
        )
        for well in site.wells:
            site.base.locate(well.x, well.y, what)
        return replace(site, lines={line: _cutting(site.base, read_lines(line, folder)) for line in no_lines})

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
        return wells_of(self.median)

    @cached_property
    def injectors(self) -> tuple[Well, ...]:
        return tuple(well for well in self.wells if np.max(well.rate) > 0)

    @cached_property
    def injection_end(self) -> float:
        """The year in which the base case's last injector stops."""
        return injection_end(self.wells)

    @cached_property
    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and the y of each of the base case's cells."""
        rows, columns = self.base.positions.T
        return self.base.axes[0][columns], self.base.axes[1][rows]

    def lacking(self, cell: int) -> list[str | None]:
        """The top and thickness maps that have no aquifer in one of the base case's cells."""
        row, column = self.base.positions[cell]
        shapes = {
            file: grid for (key, file), grid in self.maps.items() if key in ("top", "base", "thickness")
        }
        return [file for file, grid in shapes.items() if not grid[row, column] > 0]

    @cached_property
    def checksum(self) -> str:
        """Of the maps' and lines' contents."""
        lines = [line for lines in self.lines.values() for line in lines]
        arrays = self.grid["x"].values, self.grid["y"].values, *self.maps.values(), *lines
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
        """The aquifer with these four maps (y, x), and the faults, old wells and numbers of drawn settings."""
        return Aquifer(
            top=self.grid.copy(deep=False, data=maps["top"]),
            thickness=maps["thickness"],
            porosity=maps["porosity"],
            permeability=maps["permeability"],
            closed=drawn.aquifer.closed,
            open_holes=drawn.aquifer.open_holes,
            compressibility=drawn.aquifer.compressibility,
            fracture_gradient=drawn.aquifer.fracture_gradient,
            faults=[
                Fault(line, fault.multiplier) for fault in drawn.faults for line in self.lines[fault.line]
            ],
            legacy_wells=[LegacyWell(**dict(well)) for well in drawn.legacy_wells],
        )


def wells_of(drawn: SiteSettings) -> tuple[Well, ...]:
    """The wells of drawn settings, with their rates in Mt a year."""
    wells = []
    for well in drawn.wells:
        if well.factor < 0:
            raise ValueError("A well's factor must be zero or more.")
        rate = np.multiply(well.rate, well.factor)
        if well.unit == "million m3":
            if drawn.fluids.co2_density is None:
                raise ValueError("A rate in million m3 needs co2_density under [fluids].")
            rate = rate * np.where(rate > 0, drawn.fluids.co2_density, drawn.fluids.brine_density) / 1000
        wells.append(Well(well.x, well.y, rate.tolist(), well.years, well.start))
    return tuple(wells)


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
                grids[key, file] = read_map(folder / Path(file).expanduser(), lengths=lengths)
    return grids


def _ends(grid: xr.DataArray, axis: str) -> tuple[float, float]:
    centres = grid[axis].values
    half = np.ptp(centres) / max(len(centres) - 1, 1) / 2
    return centres[0] - half, centres[-1] + half
