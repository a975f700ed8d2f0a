"""The aquifer as numbered cells, which may be finer than the maps', and the values on them."""

from typing import NamedTuple

import numpy as np

from belkit.flow.aquifer import Aquifer
from belkit.flow.barriers import around, rescaled
from belkit.flow.beyond import Surround, surround

# A fault with a multiplier this small holds a trap.
_SEALING = 1e-6
# A map is continued by this many cells beyond its outline, so that a spline keeps its slope up to the edge.
_MARGIN = 4


class Mesh(NamedTuple):
    """Cells count row by row from 0 to n - 1. Cell n stands for everything outside the aquifer."""

    aquifer: Aquifer
    refine: int
    number: np.ndarray  # (y, x): each cell's number, n outside
    parent: np.ndarray  # (n,) the maps' cell that each is part of
    depth: np.ndarray  # (n,) m
    neighbours: np.ndarray  # (n, 4) west, east, south, north
    multipliers: np.ndarray  # (n, 4) in the same order
    sealed: np.ndarray  # (n, 4)
    padded: np.ndarray  # the aquifer's cells marked on the solver's grid, which has room around them
    sites: np.ndarray  # (n,) each cell's place in that grid, row by row
    surround: Surround  # the aquifer past the map, in that room

    def to_map_cells(self, values: np.ndarray) -> np.ndarray:
        """The mean over each of the maps' cells."""
        return values if self.refine == 1 else np.bincount(self.parent, values) / self.refine**2

    def from_map_cells(self, values: np.ndarray) -> np.ndarray:
        """A property on the mesh: smooth, within about its neighbours' range, and with each map cell's mean kept."""
        if self.refine == 1 or np.ptp(values) == 0:
            return values[self.parent]
        nearby = np.column_stack([values, around(self.aquifer.as_array(values), self.aquifer.inside, np.nan)])
        low, high = np.nanmin(nearby, axis=1)[self.parent], np.nanmax(nearby, axis=1)[self.parent]
        fine = np.clip(np.exp(_cubic(self.aquifer.as_array(np.log(values + 1e-30)), self.refine)), low, high)
        mean = self.to_map_cells(fine)
        fine *= np.divide(values, mean, out=np.zeros(mean.size), where=mean > 0)[self.parent]
        return fine

    def centres(self, cells: np.ndarray) -> np.ndarray:
        """(cells, 2) x and y in m."""
        layout, places = self.aquifer.layout, np.argwhere(self.number < self.depth.size)[cells, ::-1]
        return layout.origin + layout.spacing * ((places + 0.5) / self.refine - 0.5)

    def cells_at(self, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
        """The cells that share a well, and their bilinear shares. All lie within one of the maps' cells."""
        row, column = self.aquifer.locate(x, y)
        (xs, ys), (dx, dy), parts = self.aquifer.axes, self.aquifer.spacing, np.arange(self.refine)
        offsets = np.array([(y - ys[row]) / dy, (x - xs[column]) / dx])
        within = np.clip((offsets + 0.5) * self.refine - 0.5, 0, self.refine - 1).round(3)
        shares = np.outer(*np.maximum(1 - np.abs(within[:, None] - parts), 0))
        cells = self.number[np.ix_(row * self.refine + parts, column * self.refine + parts)]
        return cells[shares > 0], shares[shares > 0]

    def cells_around(self, x: float, y: float) -> tuple[np.ndarray, np.ndarray]:
        """The cells between which a gauge's pressure is interpolated, on its own side of faults, and their weights."""
        self.aquifer.locate(x, y, "The gauge")
        layout = self.aquifer.layout
        place = ((np.array([x, y]) - layout.origin) / layout.spacing + 0.5) * self.refine - 0.5
        corners = np.floor(place).astype(int) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        weights = np.prod(1 - np.abs(corners - place), axis=1)
        columns, rows = (corners := np.clip(corners, 0, np.array(self.number.shape[::-1]) - 1)).T
        cells = self.number[rows, columns]
        behind = self.aquifer.behind_faults(
            np.array([x, y]), layout.origin + corners // self.refine * layout.spacing
        )
        kept = (cells < self.depth.size) & ~behind.any(axis=0) & (weights > 0)
        return (cells[kept], weights[kept] / weights[kept].sum()) if kept.any() else self.cells_at(x, y)


def build_mesh(aquifer: Aquifer, refine: int = 1) -> Mesh:
    aquifer.check_size(refine)
    numbered = np.where(aquifer.inside, aquifer.numbers, -1)
    parents = numbered.repeat(refine, axis=0).repeat(refine, axis=1)
    inside = parents >= 0
    parent = parents[inside]
    number = np.full(inside.shape, parent.size, np.uint32)
    number[inside] = np.arange(parent.size)
    depth, multipliers = aquifer.top.values[aquifer.inside], aquifer.multipliers
    sealed = multipliers <= _SEALING
    if refine > 1:
        depth = _cubic(aquifer.as_array(depth), refine)
        inner = around(parents, inside, -1) == parent[:, None]
        multipliers = np.where(multipliers < 1, rescaled(np.minimum(multipliers, 1), 1 / refine), multipliers)
        multipliers, sealed = np.where(inner, 1.0, multipliers[parent]), sealed[parent] & ~inner
    neighbours = around(number, inside, parent.size)
    box = inside[np.ix_(*(np.arange(where.min(), where.max() + 1) for where in np.nonzero(inside)))]
    padded, past = surround(aquifer, box, parent, multipliers, refine)
    sites = np.flatnonzero(padded)
    return Mesh(aquifer, refine, number, parent, depth, neighbours, multipliers, sealed, padded, sites, past)


def _cubic(values: np.ndarray, refine: int) -> np.ndarray:
    """A bicubic spline through a map (y, x), at the finer cells of those that are defined, row by row."""
    from scipy.interpolate import make_interp_spline
    from scipy.ndimage import distance_transform_edt

    filled = np.pad(values, _MARGIN, constant_values=np.nan)
    for _ in range(_MARGIN):
        padded, (rows, columns) = np.pad(filled, 2, constant_values=np.nan), np.nonzero(np.isnan(filled))
        sides = np.array([[0, 0, -1, 1], [-1, 1, 0, 0]])[..., None]
        near, far = (padded[rows + 2 + k * sides[0], columns + 2 + k * sides[1]] for k in (1, 2))
        guesses = np.ma.masked_invalid(2 * near - far)
        filled[rows, columns] = guesses.mean(axis=0).filled(np.nan)
    filled = filled[
        tuple(distance_transform_edt(np.isnan(filled), return_distances=False, return_indices=True))
    ]
    for axis, size in enumerate(values.shape):
        spline = make_interp_spline(np.arange(-_MARGIN, size + _MARGIN), filled, axis=axis)
        filled = spline((np.arange(size * refine) + 0.5) / refine - 0.5)
    return filled[np.isfinite(values).repeat(refine, axis=0).repeat(refine, axis=1)]
