"""A seismic survey's file: an outline, a mask, or a map of the CO2 column."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from belkit.grids import align, coarsen, north_up
from belkit.io.files import existing, reading
from belkit.io.maps import is_map, read_grid
from belkit.io.shapes import read_polygon

_TRACE = 0.01  # m of CO2 that count as none


def read_survey(
    path: str | Path,
    like: xr.DataArray,
    is_outline: bool,
    threshold: float,
    crs: Any = None,
    injecting: bool = True,
) -> Any:
    """A shapely polygon if the file is an outline, and else an array (y, x) on the grid of `like`.

    The array holds metres of CO2 or, if `is_outline`, 1 where they pass `threshold` and 0 elsewhere. It is NaN
    where nothing was surveyed, and where `like` is. Once `injecting`, only a map of zeros may show no plume.
    """
    from scipy.ndimage import binary_fill_holes

    if not is_map(existing(path)):
        if not is_outline:
            raise ValueError(
                f'{path} is an outline, but plume takes a map of the CO2 column. Use quantity = "outline".'
            )
        return read_polygon(path, crs=crs)
    (written, origin, steps), _ = read_grid(path, crs=crs)
    with reading(f"the survey {path}"):
        seen = written[np.isfinite(written)]
        if seen.min() < -max(seen.max(), threshold):
            raise ValueError(f"its CO2 column is negative, down to {seen.min():g} m. Is its sign reversed?")
        # Told before resampling, which blurs a mask's edge.
        if seen.any() and np.isin(seen, (0, 1, 255)).all():
            if {1, 255} <= set(seen):
                raise ValueError("it is a mask with both 1 and 255. Declare which of them means no data")
            if not is_outline:
                raise ValueError('it is a mask, but plume takes the CO2 column. Use quantity = "outline"')
            written, threshold = written / seen.max(), 0.5 - 1e-9
        column = _on_grid(north_up(written, origin, steps), like)
        plume, surveyed = column > threshold, np.isfinite(column)
        only_co2 = seen.size < written.size and seen.min() > 0 and np.median(seen) > _TRACE
        if only_co2 or plume[surveyed].all():
            raise ValueError(
                "every cell with a value is in the plume, so it shows no outline. "
                "Write 0 where no CO2 was seen, and leave undefined only what was not surveyed"
            )
        if injecting and not seen.any() and binary_fill_holes(np.isfinite(written)).sum() > seen.size:
            raise ValueError(
                "it is all zeros around an undefined patch. Is the plume's value its no-data value?"
            )
        least = threshold if is_outline else _TRACE
        if injecting and seen.any() and not (column > least).any():
            raise ValueError(
                f"no cell of the aquifer is in its plume: they reach {np.nanmax(column):.2g}, and need over "
                f"{least:.2g}. Check its unit, its position and the threshold. If it saw no CO2, give all zeros"
            )
    return np.where(surveyed, plume, np.nan) if is_outline else column


def _on_grid(survey: xr.DataArray, like: xr.DataArray) -> np.ndarray:
    """A finer survey is averaged over the aquifer's cells."""
    ours, theirs = (np.abs([*np.diff(each.x[:2]), *np.diff(each.y[:2])]) for each in (like, survey))
    survey = coarsen(survey, max(int(ours.min() / theirs.max() + 1e-6), 1))
    return np.where(like.notnull(), align(survey.rename("the survey"), like.rename("top")), np.nan)
