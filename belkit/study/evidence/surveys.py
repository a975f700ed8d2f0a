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

from belkit.io.shapes import read_polygon
from belkit.io.surveys import read_survey
from belkit.messages import blaming
from belkit.study.forward.grid import Grid
from belkit.study.quantities.outputs import Output, as_frame

# Unless the study says otherwise, errors reach this far: the larger of the two.
_ERROR_CELLS, _ERROR_METRES = 3, 300.0
_TRACE = 0.01  # m of CO2 that count as none
# An outline of fewer cells than this would have the cells' shape and not its own.
_FEWEST_CELLS = 4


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

    @classmethod
    def of(cls, output: Output, runs: xr.Dataset, observed: np.ndarray) -> "Survey":
        def sums(maps: np.ndarray) -> np.ndarray:
            return np.array([[maps.sum(axis=0), (maps > _TRACE).sum(axis=0)]])

        (total, reached), grid = output.values(runs, sums).sum(axis=0), output.grid
        # One more member may well pass all the others, by as far as any of them does.
        past_all, past_two = (-grid.signed_distance(reached >= count, np.inf) for count in (1, 2))
        margin = np.where(reached == 1, past_two, 0).max(axis=1, keepdims=True)
        maps = np.where(surveyed(output), observed, np.nan), total / runs.sizes["member"], past_all > margin
        seen, prior, beyond = (grid.as_maps(each, output.times) for each in maps)
        return cls(output.name, output.quantity.binary, seen, prior, block_labels(output), beyond == 1)

    def unexplained(self) -> pd.Series:
        """At each time, the thickest CO2 seen where no member has any. A block's mean could hide it."""
        thickest = self.observed.where(self.out_of_reach, 0).max(["y", "x"]).to_series()
        found = thickest[(thickest > 0) & (not self.is_outline)]
        return pd.concat({f"{self.name} where no member has CO2 [m]": found}, names=["quantity"])


def with_observed_maps(output: Output) -> Output:
    """The output with the files that its entry names, one for each time, on the model's cells."""
    files, times = getattr(output.entry, "observations", None), output.entry.times or ()
    if not files:
        return output
    if len(files) != len(times) or len(times) != len(output.times):
        raise ValueError(f"give one time under times for each of the {len(files)} files of observations.")
    maps = [_read(output, output.folder / files[k], times[k]) for k in np.argsort(times)]
    return replace(output, observed=np.array(maps))


def block_labels(output: Output) -> list[str]:
    meaning = "distance inside the outline" if output.quantity.binary else "CO2 column"
    width, central, _ = _blocks(output.grid, error_length(output))
    word = "at" if width == 1 else "near"
    return [
        f"{output.entry.name or meaning} {word} {output.grid.aquifer.place(cell)} [m]" for cell in central
    ]


def error_length(output: Output) -> float:
    """How far, in metres, a survey's errors go together."""
    usual = max(_ERROR_CELLS * output.grid.cell_size, _ERROR_METRES)
    return getattr(output.entry, "error_length", None) or usual


def read_survey_data(output: Output, runs: xr.Dataset) -> pd.DataFrame:
    """The members' data, for the blocks that were surveyed."""
    means = output.values(runs, lambda maps: _block_means(output, maps))
    return as_frame(means, block_labels(output), output.times, runs.indexes["member"]).dropna(axis=1)


def observed_survey_data(output: Output) -> pd.Series:
    assert output.observed is not None
    means = _block_means(output, np.nan_to_num(output.observed)[None])
    return as_frame(means, block_labels(output), output.times).dropna(axis=1).iloc[0]


@lru_cache(maxsize=8)
def surveyed(output: Output) -> np.ndarray:
    """Which cells were seen, (times, cells)."""
    grid = output.grid
    seen = (
        np.ones((len(output.times), grid.count), bool)
        if output.observed is None
        else np.isfinite(output.observed)
    )
    if polygon := getattr(output.entry, "surveyed", None):
        seen &= grid.aquifer.share_inside(read_polygon(polygon, output.folder, grid.crs)) >= 0.5
    if not seen.any(axis=1).all():
        raise ValueError(f"A survey of {output.name} covers none of the aquifer's cells.")
    return seen


def _block_means(output: Output, maps: np.ndarray) -> np.ndarray:
    """(members, times, blocks), NaN for a block that was not surveyed."""
    seen, length = surveyed(output), error_length(output)
    if output.quantity.binary:
        maps = output.grid.signed_distance(maps, 2 * length, seen)
    belongs = _blocks(output.grid, length)[2]
    totals, counts = (maps * seen).reshape(-1, seen.shape[1]) @ belongs, seen @ belongs
    return totals.reshape(len(maps), *counts.shape) / np.where(counts > 0, counts, np.nan)


@lru_cache(maxsize=8)
def _blocks(grid: Grid, length: float) -> tuple[int, np.ndarray, Any]:
    """The blocks' width in cells, a cell near the middle of each, and which cell is in which (cells, blocks)."""
    from scipy.sparse import csr_array

    width, positions = max(1, round(length / grid.cell_size)), grid.aquifer.positions
    block = np.unique(positions // width, axis=0, return_inverse=True)[1].ravel()
    order = np.lexsort((abs(positions % width - (width - 1) / 2).sum(axis=1), block))
    central = order[np.unique(block[order], return_index=True)[1]]
    return width, central, csr_array((np.ones(len(block)), (np.arange(len(block)), block)))


def _read(output: Output, path: Path, year: float) -> np.ndarray:
    """A survey (cells,): metres of CO2, or 1 inside an outline and 0 outside it. NaN where it was not surveyed."""
    grid, aquifer = output.grid, output.grid.aquifer
    injecting = not grid.wells or any(well.injected(np.array([year]))[0] > 0 for well in grid.wells)
    like = aquifer.top.where(aquifer.inside)
    survey = read_survey(path, like, output.quantity.binary, output.threshold, grid.crs, injecting)
    if isinstance(survey, np.ndarray):
        return survey[aquifer.inside]
    share = aquifer.share_inside(survey)
    with blaming(path):
        if share.sum() * grid.cell_area < 0.9 * survey.area:
            raise ValueError(
                "the outline lies partly or wholly outside the aquifer. Check the maps' extent and projection."
            )
        if min(survey.area / grid.cell_area, (share >= 0.5).sum()) < _FEWEST_CELLS:
            raise ValueError(
                f"the outline covers {survey.area / grid.cell_area:.1f} cells, so the cells of {grid.cell_size:.0f} m "
                "are too coarse to show its shape. Use finer maps or a smaller `coarsen`, or leave this survey out."
            )
    return (share >= 0.5).astype(float)
