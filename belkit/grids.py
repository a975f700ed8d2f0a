"""Maps as DataArrays (y, x): building, resampling, aligning and coarsening them."""

import numpy as np
import xarray as xr

MAX_CELLS = 25_000_000
# Positions within this share of a cell are one position: map headers round their origins.
SAME_PLACE = 1e-3


def check_size(rows: int, columns: int) -> None:
    if not (rows > 0 and columns > 0 and rows * columns <= MAX_CELLS):
        raise ValueError(
            f"its grid has {rows:,} x {columns:,} cells, and a map may have 1 to {MAX_CELLS:,}. "
            "Check its header, or export a coarser map"
        )


def as_map(values: np.ndarray, x: np.ndarray, y: np.ndarray) -> xr.DataArray:
    return xr.DataArray(values, dims=("y", "x"), coords={"y": y, "x": x})


def north_up(values: np.ndarray, origin: np.ndarray, steps: np.ndarray) -> xr.DataArray:
    """The map whose cell [j, i] is centred on (x, y) = origin + steps @ (i, j), with x and y rising.

    A grid along the compass is only flipped or transposed. Any other is resampled to square cells
    of the same area, and `attrs["footprint"]` keeps the x and y of its own corners, anticlockwise from south-west.
    """
    area = abs(np.linalg.det(steps))
    if not (np.isfinite(origin).all() and 0 < area < np.inf):
        raise ValueError("its cells have no size or no position. Check its header")
    if abs(steps[0, 1] * steps[1, 0]) > abs(steps[0, 0] * steps[1, 1]):
        values, steps = values.T, steps[:, ::-1]
    rows, columns = values.shape
    if (abs(steps[0, 1]) + abs(steps[1, 0])) * max(rows, columns) < SAME_PLACE * np.sqrt(area):
        x, y = origin[0] + steps[0, 0] * np.arange(columns), origin[1] + steps[1, 1] * np.arange(rows)
        return as_map(values, x, y).sortby(["y", "x"])

    corners = origin[:, None] + steps @ [[0, columns - 1, 0, columns - 1], [0, 0, rows - 1, rows - 1]]
    size = round(np.sqrt(area), 9)
    counts = np.ceil(np.ptp(corners, axis=1) / size).astype(int) + 1
    check_size(counts[1], counts[0])
    x, y = (low + size * np.arange(n) for low, n in zip(corners.min(axis=1), counts, strict=True))
    east, north = x[None, :] - origin[0], y[:, None] - origin[1]
    i, j = (a * east + b * north for a, b in np.linalg.inv(steps))
    half_sides = steps * np.sign(steps.diagonal()) * [columns, rows] / 2
    footprint = corners.mean(axis=1) + [[-1, -1], [1, -1], [1, 1], [-1, 1]] @ half_sides.T
    return as_map(_bilinear(values, i, j), x, y).assign_attrs(footprint=tuple(footprint.ravel().tolist()))


def align(source: xr.DataArray, like: xr.DataArray) -> xr.DataArray:
    """`source` on the grid of `like`: bilinear, exact where centres coincide, NaN outside its outline."""
    source = source.transpose("y", "x").sortby(["y", "x"])
    i, j = (_position(source[axis].values, like[axis].values) for axis in "xy")
    values = _bilinear(source.values, *np.meshgrid(i, j))
    if not (np.isfinite(values) & np.isfinite(like.transpose("y", "x").values)).any():
        raise ValueError(
            f"The maps do not overlap: {_extent(source)}, but {_extent(like)}, and no cell has a value "
            "in both. Check that they show the same site, in the same coordinate system and in metres."
        )
    return as_map(values, like.x.values, like.y.values).rename(source.name)


def upright(top: xr.DataArray) -> xr.DataArray:
    """An evenly spaced map as (y, x) with both rising: itself, if it is that already."""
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


def values_on(values: float | xr.DataArray | np.ndarray, top: xr.DataArray, name: str) -> np.ndarray:
    """A number, an array or a map as an array on the grid of `top`."""
    if isinstance(values, xr.DataArray) and values.ndim:
        same = values.dims == top.dims and all(
            axis in values.indexes and values.indexes[axis].equals(top.indexes[axis]) for axis in "xy"
        )
        values = values.values if same else align(values.rename(name), top).values
    if np.shape(values) not in ((), top.shape):
        raise ValueError(f"{name} has shape {np.shape(values)}, but the top has {top.shape}.")
    return np.broadcast_to(np.asarray(values, float), top.shape)


def coarsen(source: xr.DataArray, factor: int) -> xr.DataArray:
    """Means over blocks of factor x factor cells. A block that is less than half filled is outside."""
    if factor < 1 or factor != int(factor):
        raise ValueError(f"The coarsening must be a whole number, 1 or more, not {factor}.")
    if factor == 1:
        return source
    factor, source = int(factor), source.transpose("y", "x")
    too_coarse = ValueError(
        f"Coarsening by {factor} leaves too little of a map of {source.shape[0]} x {source.shape[1]} cells. "
        "Use a smaller factor."
    )
    if factor >= min(source.shape):
        raise too_coarse
    blocks = source.coarsen(y=factor, x=factor, boundary="pad")
    filled = blocks.reduce(lambda block, axis: np.isfinite(block).sum(axis)).values
    total = blocks.reduce(np.nansum).values
    # The last blocks overhang the map. Slivers are cut off, not left empty, so that an aquifer still reaches the edge.
    rows, columns = (np.minimum(n - np.arange(0, n, factor), factor) for n in source.shape)
    values = np.where(2 * filled >= np.outer(rows, columns), total / np.maximum(filled, 1), np.nan)
    values = values[np.ix_(2 * rows >= factor, 2 * columns >= factor)]
    if np.isnan(values).all():
        raise too_coarse
    y, x = (
        fine[0] + (fine[1] - fine[0]) * (factor * np.arange(n) + (factor - 1) / 2)
        for fine, n in zip((source.y.values, source.x.values), values.shape, strict=True)
    )
    return as_map(values, x, y).rename(source.name).assign_attrs(source.attrs)


def _position(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Fractional indices of points among evenly spaced centres."""
    step = np.ptp(centres) / (len(centres) - 1) if len(centres) > 1 else 1.0
    position = (points - centres[0]) / step
    return np.where(abs(position - position.round()) < SAME_PLACE, position.round(), position)


def _bilinear(values: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """values[j, i] at fractional indices. Defined wherever the nearest cell is, so outlines do not shrink."""
    padded = np.pad(values.astype(float), 1, constant_values=np.nan)

    def cell(column: np.ndarray, row: np.ndarray) -> np.ndarray:
        rows, columns = values.shape
        return padded[
            np.clip(row + 1, 0, rows + 1).astype(int), np.clip(column + 1, 0, columns + 1).astype(int)
        ]

    total, weights = np.zeros(i.shape), np.zeros(i.shape)
    for column in np.floor(i), np.floor(i) + 1:
        for row in np.floor(j), np.floor(j) + 1:
            corner = cell(column, row)
            weight = (1 - abs(i - column)) * (1 - abs(j - row)) * np.isfinite(corner)
            total += weight * np.nan_to_num(corner)
            weights += weight
    inside = np.isfinite(cell(np.floor(i + 0.5), np.floor(j + 0.5)))
    return np.divide(total, weights, out=np.full(i.shape, np.nan), where=inside)


def _extent(grid: xr.DataArray) -> str:
    x, y = grid.x.values, grid.y.values
    return f"{grid.name or 'one'} spans x {x.min():.7g} to {x.max():.7g} and y {y.min():.7g} to {y.max():.7g}"
