"""Turn labelled rows into a row per member, and put members with their own time steps on common times."""

import numpy as np
import pandas as pd

from belkit.io.names import one_spelling, split_unit, with_unit
from belkit.io.tables.form import columns_of, describe, labels_of
from belkit.io.tables.times import as_floats, is_dated, show
from belkit.markers import markers

MAX_VALUES = 200_000_000


def pivot(rows: pd.DataFrame, at: np.ndarray | None, force: bool) -> tuple[pd.DataFrame, list[str]]:
    """A row per member and a column per (quantity, time), and notes.

    Members with their own time steps, or all if `force`, are interpolated: to `at`, if it is given.
    """
    member, members = _codes(rows.index, 0)
    quantity, quantities = _codes(rows.index, 1)
    labels = pd.DataFrame({"member": member, "quantity": quantity, "time": labels_of(rows.index)[1]})
    values = rows.to_numpy()
    untimed = labels.time.isna().to_numpy()
    untimed = untimed & np.isin(quantity, quantity[~untimed])
    if untimed.any():
        # A failed run may leave one row, with neither time nor values.
        if (lost := untimed & pd.notna(values).any(axis=1)).any():
            raise ValueError(f"row {lost.argmax() + 1} of the values has no time. Fill it in.")
        labels, values = labels[~untimed].reset_index(drop=True), values[~untimed]
    labels, values = _once_each(labels, values, members, quantities)
    _refuse_odd_name(labels, members, quantities)

    notes: list[str] = []
    timed = labels.dropna()
    timed = timed.drop_duplicates(["member", "time"]) if len(quantities) > 1 else timed
    times = np.sort(np.asarray(timed.time.unique()))
    at = at if at is not None and is_dated(at) == is_dated(times) else None
    force = force and at is not None and len(times) > 0 and not np.array_equal(times, at)
    if force or len(timed) < len(times) * timed.member.nunique():
        labels, values = _on_common_times(labels, values, at, force)
        notes.append(
            f"Members were interpolated linearly from their own time steps to {labels.time.nunique()} common "
            f"times, from {show(labels.time.min())} to {show(labels.time.max())}. Nothing was extrapolated."
        )

    place = labels.groupby(["quantity", "time"], dropna=False).ngroup().to_numpy()
    places, width = labels.iloc[np.unique(place, return_index=True)[1]], values.shape[1]
    _check_count(len(members), len(places), width)
    table = np.full((len(members), len(places), width), np.nan, np.result_type(values, float))
    table[labels.member, place] = values
    names = np.array([_joined(each, column) for each in quantities for column in rows.columns], dtype=object)
    name = np.add.outer(places.quantity.to_numpy() * width, np.arange(width)).ravel()
    order = np.argsort(name, kind="stable")
    columns = columns_of(names[name[order]], np.repeat(places.time.to_numpy(), width)[order])
    return pd.DataFrame(table.reshape(len(members), -1)[:, order], members, columns, copy=False), notes


def _codes(index: pd.MultiIndex, level: int) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row's label, whatever its spelling, and the labels in order of appearance."""
    codes, used = pd.factorize(index.codes[level])
    same, names = pd.factorize(one_spelling(index.levels[level][used]))
    return same[codes], names


def _joined(row: str, column: str) -> str:
    """A quantity's name, from its row's and its column's. The column's comes last, as it may be a time."""
    if not (row and column):
        return row or column
    (first, unit), (second, own) = split_unit(row), split_unit(column)
    return with_unit(f"{first} {second}".strip(), own or unit)


def _check_count(*shape: int) -> None:
    if np.prod(shape, dtype=float) > MAX_VALUES:
        raise ValueError(
            f"it would make {' x '.join(map(str, shape))} values, and the limit is {MAX_VALUES:,}. "
            "Keep fewer quantities or times."
        )


def _once_each(
    labels: pd.DataFrame, values: np.ndarray, members: np.ndarray, quantities: np.ndarray
) -> tuple[pd.DataFrame, np.ndarray]:
    """A row that is repeated exactly counts once, and one that is contradicted is an error."""
    repeated = labels.duplicated()
    if not repeated.any():
        return labels, values
    if (clash := repeated & ~labels.join(pd.DataFrame(values)).duplicated()).any():
        member, quantity, time = next(labels[clash].itertuples(index=False))
        who = f"member {members[member]} has" if len(members) > 1 else "there are"
        raise ValueError(
            f"{who} several rows for {describe((quantities[quantity], time))}, which differ. Remove one, select "
            "rows with where, or set time_column or member_column. A covariance goes under covariance."
        )
    return labels[~repeated], values[~repeated]


def _refuse_odd_name(labels: pd.DataFrame, members: np.ndarray, quantities: np.ndarray) -> None:
    """A name that few members have, where they lack one that most have, is a slip."""
    if len(quantities) == 1:
        return
    usual = 2 * labels.groupby("quantity").member.transform("nunique") > labels.member.nunique()
    count = usual.groupby([labels.member, labels.time], dropna=False).transform("sum")
    if (odd := ~usual & (count < count.max())).any():
        member, quantity, time = next(labels[odd].itertuples(index=False))
        raise ValueError(
            f"member {members[member]} has {describe((quantities[quantity], time))}, a name that most members "
            "lack, in place of one that they have. Correct it."
        )


def _on_common_times(
    labels: pd.DataFrame, values: np.ndarray, at: np.ndarray | None, force: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows of each quantity at common times. A member is NaN at those that it does not reach."""
    timeless = labels.time.isna().to_numpy()
    new_labels, new_values = [labels[timeless]], [values[timeless]]
    for quantity, rows in labels.set_axis(range(len(labels))).dropna().groupby("quantity"):
        rows = rows.sort_values(["member", "time"])
        # Interpolation would turn a failed run's marker into an ordinary number.
        block = np.where(np.isfinite(values[rows.index]), values[rows.index], np.nan)
        block[markers(block)] = np.nan
        members, starts = np.unique(rows.member, return_index=True)
        runs = np.split(rows.time.to_numpy(), starts[1:])
        times, points = _common_times(runs, at, force)
        _check_count(len(members), len(times), block.shape[1])
        for run, series in zip(runs, np.split(block, starts[1:]), strict=True):
            new_values.append(_interpolate(as_floats(run), series, points))
        member, time = np.repeat(members, len(times)), np.tile(times, len(members))
        new_labels.append(pd.DataFrame({"member": member, "quantity": quantity, "time": time}))
    return pd.concat(new_labels), np.concatenate(new_values)


def _common_times(
    runs: list[np.ndarray], at: np.ndarray | None, force: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The times that most `runs` share, or else `at`, or else a typical run's; and the same as floats."""
    times, counts = np.unique(np.concatenate(runs), return_counts=True)
    starts, ends = (as_floats(np.array([run[i] for run in runs])) for i in (0, -1))
    tolerance = 0.1 * np.median(ends - starts)
    start, end = -_reach(-starts, tolerance), _reach(ends, tolerance)
    common, typical = times[2 * counts > len(runs)], sorted(runs, key=len)[len(runs) // 2]
    if at is not None and (force or len(common) < len(typical)):
        common = at
    elif 2 * len(common) <= len(typical):
        common = np.union1d(typical, times[np.isin(as_floats(times), [start, end])])
    slack = 1e-9 * (end - start)
    common = common[(as_floats(common) >= start - slack) & (as_floats(common) <= end + slack)]
    if not len(common):
        raise ValueError(
            "its members do not all reach any of the times wanted. Check the times and their unit."
        )
    return common, as_floats(common).clip(start, end)


def _reach(ends: np.ndarray, tolerance: float) -> float:
    """Where members end. One that stopped early has failed, and does not shorten the others."""
    usual = np.sort(ends)[len(ends) // 2]
    return usual if (ends == usual).mean() > 0.5 else ends[ends >= usual - tolerance].min()


def _interpolate(times: np.ndarray, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    position = np.interp(points, times, np.arange(len(times)))
    below, above = values[np.floor(position).astype(int)], values[np.ceil(position).astype(int)]
    result = below + (position % 1)[:, None] * (above - below)
    result[(points < times[0]) | (points > times[-1])] = np.nan
    return result
