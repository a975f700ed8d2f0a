"""Seismic surveys as data: maps of the CO2 column, and outlines of the plume.

Errors in neighbouring cells go together, so a survey counts as one value for each block of cells that is as wide
as they reach. An outline is first turned into each cell's distance from it, which a regression can follow.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.grids import align, coarsen
from belkit.io.shapes import read_outline_or_map, read_polygon
from belkit.messages import blaming
from belkit.study.outputs import Output, as_frame, cover
from belkit.study.site import Site

# Unless the study says otherwise, errors reach this far: the larger of the two.
_ERROR_CELLS, _ERROR_METRES = 3, 300.0
# In noise deviations: a reading that noise alone gives in none of a million cells.
_CERTAIN = 5
_TRACE = 0.01  # m of CO2 that count as none


@dataclass(frozen=True, eq=False)
class Survey:
    """An instrument's maps (time, y, x), for drawing: what was `observed`, and the prior's mean or chance.

    `labels` are its quantities in `d`. `out_of_reach` marks where the prior has no way to put CO2.
    """

    name: str
    is_outline: bool
    observed: xr.DataArray
    prior: xr.DataArray
    labels: list[str]
    out_of_reach: xr.DataArray


def with_observed_maps(output: Output) -> Output:
    """The output with the files that its entry names, one for each time, on the site's cells."""
    files, times = getattr(output.entry, "observations", None), output.entry.times or ()
    if not files:
        return output
    if len(files) != len(times) or len(times) != len(output.times):
        raise ValueError(f"give one time under times for each of the {len(files)} files of observations.")
    maps = [_read_survey(output, output.folder / files[k]) for k in np.argsort(times)]
    return replace(output, observed=np.array(maps))


def block_labels(output: Output) -> list[str]:
    meaning = "distance inside the outline" if output.entry.quantity == "outline" else "CO2 column"
    width, central, _ = _blocks(output.site, error_length(output))
    word = "at" if width == 1 else "near"
    return [f"{output.entry.name or meaning} {word} {output.site.base.place(cell)} [m]" for cell in central]


def error_length(output: Output) -> float:
    """How far, in metres, a survey's errors go together."""
    usual = max(_ERROR_CELLS * min(output.site.base.spacing), _ERROR_METRES)
    return getattr(output.entry, "error_length", None) or usual


def read_survey_data(output: Output, runs: xr.Dataset) -> pd.DataFrame:
    """The members' data, for the blocks that were surveyed."""
    return _as_data(output, output.values(runs, lambda maps: _block_means(output, maps)))


def observed_survey_data(output: Output) -> pd.Series:
    assert output.observed is not None
    return _as_data(output, _block_means(output, np.nan_to_num(output.observed)[None])).iloc[0]


def survey_of(output: Output, runs: xr.Dataset, reference: xr.Dataset) -> Survey:
    def sums(maps: np.ndarray) -> np.ndarray:
        return np.array([[maps.sum(axis=0), (maps > _TRACE).sum(axis=0)]])

    (total, reached), site = output.values(runs, sums).sum(axis=0), output.site
    observed = output.values(reference)[0] if output.observed is None else output.observed
    # One more member may well pass all the others, by as far as any of them does.
    past_all, past_two = (-signed_distance(site, reached >= count, np.inf) for count in (1, 2))
    margin = np.where(reached == 1, past_two, 0).max(axis=1, keepdims=True)
    maps = np.where(_surveyed(output), observed, np.nan), total / runs.sizes["member"], past_all > margin
    observed, prior, beyond = (as_maps(site, each, output.times) for each in maps)
    is_outline = output.entry.quantity == "outline"
    return Survey(output.name, is_outline, observed, prior, block_labels(output), beyond == 1)


def unexplained(survey: Survey, noise: float) -> pd.Series:
    """At each time, the thickest CO2 seen beyond doubt where no member has any. A block's mean could hide it."""
    thickest = survey.observed.where(survey.out_of_reach, 0).max(["y", "x"]).to_series()
    found = thickest[thickest > _CERTAIN * noise] if not survey.is_outline else thickest.iloc[:0]
    return pd.concat({f"{survey.name} where no member has CO2 [m]": found}, names=["quantity"])


def signed_distance(site: Site, plume: np.ndarray, reach: float, seen: Any = True) -> np.ndarray:
    """Metres (..., cells) from the edge of a plume (..., cells): positive inside, and at most `reach` either way.

    Cells that are not `seen` belong to neither side.
    """
    from scipy.ndimage import distance_transform_edt

    base, distances = site.base, np.empty(plume.shape)
    seen, spacing = np.broadcast_to(seen, plume.shape), base.spacing[::-1]

    def distance_to(cells: np.ndarray) -> np.ndarray:
        if not cells.any():
            return np.full(len(cells), reach)
        between_centres = distance_transform_edt(base.as_array(cells) != 1, spacing)[base.inside]
        return np.clip(between_centres - min(spacing) / 2, 0, reach)

    for index in np.ndindex(plume.shape[:-1]):
        inside = plume[index] > 0
        distances[index] = distance_to(seen[index] & ~inside) - distance_to(seen[index] & inside)
    return distances


def as_maps(site: Site, values: np.ndarray, times: np.ndarray) -> xr.DataArray:
    """Values (times, cells) as maps (time, y, x), NaN outside the aquifer."""
    x, y = site.base.axes
    return xr.DataArray(site.base.as_array(values), {"time": times, "y": y, "x": x}, attrs=site.grid.attrs)


def _block_means(output: Output, maps: np.ndarray) -> np.ndarray:
    """(members, times, blocks), NaN for a block that was not surveyed."""
    seen, length = _surveyed(output), error_length(output)
    if output.entry.quantity == "outline":
        maps = signed_distance(output.site, maps, 2 * length, seen)
    belongs = _blocks(output.site, length)[2]
    totals, counts = (maps * seen).reshape(-1, seen.shape[1]) @ belongs, seen @ belongs
    return totals.reshape(len(maps), *counts.shape) / np.where(counts > 0, counts, np.nan)


def _as_data(output: Output, means: np.ndarray) -> pd.DataFrame:
    return as_frame(means, block_labels(output), output.times).dropna(axis=1)


@lru_cache(maxsize=8)
def _surveyed(output: Output) -> np.ndarray:
    """(times, cells)"""
    shape = len(output.times), len(output.site.centres[0])
    seen = np.ones(shape, bool) if output.observed is None else np.isfinite(output.observed)
    if polygon := getattr(output.entry, "surveyed", None):
        seen &= cover(output.site, read_polygon(polygon, output.folder)) >= 0.5
    if not seen.any(axis=1).all():
        raise ValueError(f"A survey of {output.name} covers none of the aquifer's cells.")
    return seen


@lru_cache(maxsize=8)
def _blocks(site: Site, length: float) -> tuple[int, np.ndarray, Any]:
    """The blocks' width in cells, a cell near the middle of each, and which cell is in which (cells, blocks)."""
    from scipy.sparse import csr_array

    width, positions = max(1, round(length / min(site.base.spacing))), site.base.positions
    block = np.unique(positions // width, axis=0, return_inverse=True)[1].ravel()
    order = np.lexsort((abs(positions % width - (width - 1) / 2).sum(axis=1), block))
    central = order[np.unique(block[order], return_index=True)[1]]
    return width, central, csr_array((np.ones(len(block)), (np.arange(len(block)), block)))


def _read_survey(output: Output, path: Path) -> np.ndarray:
    """A survey (cells,): metres of CO2, or 1 inside an outline and 0 outside it. NaN where it was not surveyed."""
    survey, base, is_outline = read_outline_or_map(path), output.site.base, output.entry.quantity == "outline"
    with blaming(path):
        if not isinstance(survey, xr.DataArray):
            if not is_outline:
                raise ValueError(
                    'it is an outline, but plume takes a map of the CO2 column. Use quantity = "outline".'
                )
            share = cover(output.site, survey)
            if share.sum() * np.prod(base.spacing) < 0.95 * survey.area:
                raise ValueError(
                    "the outline lies partly or wholly outside the aquifer. Check the maps' extent and projection."
                )
            return (share >= 0.5).astype(float)
        is_mask = np.isin(survey.values[np.isfinite(survey.values)], (0, 1)).all()
        finer = int(min(base.spacing) / max(abs(float(survey[axis].diff(axis)[0])) for axis in "xy") + 1e-6)
        survey = coarsen(survey, max(finer, 1)).rename("the survey")
        values = align(survey, base.top.rename("top")).values[base.inside]
        if not is_outline:
            return values
        plume = values >= 0.5 if is_mask else values > output.threshold
        if plume.any() and plume[np.isfinite(values)].all():
            raise ValueError(
                "every cell with a value is in the plume, so it shows no outline. "
                "Write 0 where no CO2 was seen, and leave undefined only what was not surveyed."
            )
    return np.where(np.isnan(values), np.nan, plume)
