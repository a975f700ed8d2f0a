"""Where, in a table of points, one line or ring ends and the next begins."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from belkit.io.names import TOTAL, key, split_unit
from belkit.io.points import STICKS, read_points
from belkit.io.tables.form import as_text

_ID = r"(f|object|part|seg|segment|poly|polygon|ring|line|fault|shape|feature)?(i\.?d\.?|no|nr|number|index|name)?"
_Z = r"z$|zvalue|depth|elev|tvd|twt|height"


def read_parts(path: Path, rings: bool) -> list[np.ndarray]:
    """The lines or `rings` of a table, each (points, 2), or (points, 3) with its depths.

    A part ends where an id changes, where it closes, at a row that is no point, and at an empty line.
    """
    table = read_points(path)
    if any("stick" in key(str(name)) for name in table):
        raise ValueError(STICKS)
    table = table[~table.map(lambda cell: isinstance(cell, str) and bool(TOTAL.fullmatch(cell))).any(axis=1)]
    is_point = _are_points(table[["x", "y"]])
    after_mark = ~is_point.shift(fill_value=False)[is_point].to_numpy()
    table = table[is_point].infer_objects().dropna(axis=1, how="all")
    points, lines = table[["x", "y"]].to_numpy(float), table.index.to_numpy()
    depth = _depth_column(table)

    new_id, in_doubt = np.zeros((2, len(table)), bool)
    for name, column in table.drop(columns=["x", "y"]).items():
        changes = _changes(column)
        new_id |= changes if _is_id(column, name == depth) else _restarts(column)
        in_doubt |= changes & _may_be_id(column)
    starts = _after_closing(points, after_mark | new_id)
    steps = np.diff(lines, prepend=lines[0])
    after_gap = steps > min(steps[1:], default=1)  # some files have an empty line after every row
    if after_gap[new_id].all():
        starts = _after_closing(points, starts | _parting_gaps(points, lines, starts, after_gap, rings))
    if not new_id.any() and (in_doubt & ~starts).any():
        line = lines[in_doubt & ~starts][0]
        raise ValueError(f"what changes on line {line} may be a depth or the parts' id. Head it z or id")
    if (alone := starts & np.roll(starts, -1)).any():
        raise ValueError(
            f"line {lines[alone][0]} is a part of one point. Check its id, and the lines beside it"
        )
    if depth is not None:
        points = np.c_[points, table[depth].fillna(0)]
    return np.split(points, np.flatnonzero(starts)[1:])


def _are_points(cells: pd.DataFrame) -> pd.Series:
    """False for a name between parts, and for a no-data row such as IRAP's 999 999. Any other odd row is an error."""
    xy = cells.apply(pd.to_numeric, errors="coerce")
    xy = xy.mask((xy.x == xy.y) & (xy.x.abs().isin([999, 999.25, 9999]) | (xy.x.abs() > 9e6)), axis=0)
    away = (xy - xy[xy.x != xy.y].median().fillna(0)).abs()
    near = away < 1e5 + 50 * away[xy.x != xy.y].median().fillna(0).max()  # m
    is_point = near.all(axis=1)
    is_mark = (xy.x == xy.y) | (xy.isna().any(axis=1) & ~near.any(axis=1))
    if (odd := ~(is_point | is_mark)).any():
        row = ", ".join(as_text(cells.loc[odd.idxmax()]))
        raise ValueError(f"line {odd.idxmax()} ({row}) is no point like the others. Correct it, or remove it")
    if not is_point.any():
        raise ValueError("it has no points")
    return is_point


def _header(column: pd.Series) -> str:
    return key(split_unit(column.name)[0]) if isinstance(column.name, str) else ""


def _depth_column(table: pd.DataFrame) -> str | int | None:
    """The numbers headed like z or, without a header, those after y."""
    numbers = table.drop(columns=["x", "y"]).select_dtypes("number")
    after_y = [name for name in table.loc[:, "y":].columns[1:2] if name in numbers and isinstance(name, int)]
    return next((name for name in numbers if re.match(_Z, _header(table[name])) or name in after_y), None)


def _changes(column: pd.Series) -> np.ndarray:
    """Where a cell differs from the last one that was filled in."""
    cells = np.array([key(cell) for cell in as_text(column.ffill())])
    return np.r_[False, cells[1:] != cells[:-1]]


def _runs(column: pd.Series) -> np.ndarray:
    return np.bincount(np.cumsum(_changes(column)))


def _may_be_id(column: pd.Series) -> bool:
    """Whether a column that is not headed as a depth keeps each value over several rows."""
    is_measure = re.match(f"{_Z}|throw", _header(column))
    return not is_measure and pd.notna(column.iloc[0]) and _runs(column).min() > 1


def _is_id(column: pd.Series, may_be_depth: bool) -> bool:
    """Whether a column tells parts apart, unlike a depth, a note or the points' own numbers."""
    header, runs = _header(column), _runs(column)
    if (header and re.fullmatch(_ID, header)) or (column.dtype.kind != "f" and not column.hasnans):
        return runs[runs > 1].sum() > len(column) / 2  # so a stray name is a part of one point
    if column.dtype.kind != "f" or not _may_be_id(column):
        return False
    ids = column.dropna().unique()
    if (np.diff(ids) == 1).all() or np.isin(ids, range(len(column))).all():
        return True
    return not header and not may_be_depth and not (ids % 1).any()


def _restarts(column: pd.Series) -> np.ndarray:
    """Where the points' own numbers start again, as in 1, 2, 3, 1, 2. A last 1 only closes a ring."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy()
    again = (numbers[1:] == numbers[0]) & (np.r_[numbers[2:], np.nan] == numbers[0] + 1)
    counts = numbers[0] in (0, 1) and ((np.diff(numbers) == 1) | (numbers[1:] == numbers[0])).all()
    return np.r_[False, again & counts]


def _after_closing(points: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """`starts`, and the rows that follow a part's return to its first point."""
    starts, rows, first = starts.copy(), points.tolist(), 0
    for row, point in enumerate(rows):
        starts[row] |= row - first > 3 and rows[first] == rows[row - 1] != point
        first = row if starts[row] else first
    return starts


def _parting_gaps(
    points: np.ndarray, lines: np.ndarray, starts: np.ndarray, after_gap: np.ndarray, rings: bool
) -> np.ndarray:
    """The rows after those empty lines that end a part. One that may be a slip within a part is an error."""
    import shapely

    parting = after_gap & ~starts
    for rows in np.split(np.arange(len(points)), np.flatnonzero(starts)[1:]):
        gaps, steps = parting[rows[1:]], np.diff(points[rows], axis=0)
        if not gaps.any():
            continue
        is_ring, lengths = shapely.LinearRing(points[rows]).is_simple, np.hypot(*steps.T)
        goes_on = (steps * np.roll(steps, 1, axis=0)).sum(axis=1) > 0
        is_one_more_step = goes_on & np.r_[goes_on[1:], True] & (lengths < 1.5 * lengths[~gaps].max())
        is_closed = is_ring and (points[rows[0]] == points[rows[-1]]).all()
        leaves_no_ring = rings and is_ring and min(map(len, np.split(rows, np.flatnonzero(gaps) + 1))) < 3
        if is_closed or (leaves_no_ring and lengths[gaps].all()):
            parting[rows] = False
        elif (is_ring and lengths[gaps].all()) if rings else is_one_more_step[gaps].all():
            raise ValueError(
                f"the gap before line {lines[rows[1:]][gaps][0]} may or may not end a part. "
                "Remove it, or give the parts a column id"
            )
    return parting
