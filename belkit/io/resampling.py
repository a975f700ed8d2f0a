"""Put members with their own time steps on common times, without extrapolating."""

import numpy as np

from belkit.io.times import as_floats, is_dated, show
from belkit.stats.markers import markers

MAX_VALUES = 200_000_000


def check_count(*shape: int) -> None:
    if np.prod(shape, dtype=float) > MAX_VALUES:
        raise ValueError(
            f"it would make {' x '.join(map(str, shape))} values, and the limit is {MAX_VALUES:,}. "
            "Select fewer quantities or times."
        )


def on_common_times(
    member: np.ndarray, time: np.ndarray, values: np.ndarray, count: int, at: np.ndarray | None, force: bool
) -> tuple[np.ndarray, np.ndarray, str]:
    """Rows (R,), (R,), (R, C) of `count` members as times (T,), values (count, T, C), and a note.

    Times that most members share are kept, unless `force`. Otherwise members are interpolated linearly, to
    `at` if given, else to a typical member's times. A member is NaN at times that it does not reach.
    """
    times, step = np.unique(time, return_inverse=True)
    shared = len(times) * len(np.unique(member)) == len(time)
    usable = at is not None and is_dated(at) == is_dated(time)
    force = force and usable and not np.array_equal(times, np.asarray(at))
    if shared and not force:
        check_count(count, len(times), values.shape[1])
        table = np.full((count, len(times), values.shape[1]), np.nan)
        table[member, step] = values
        return times, table, ""

    # Interpolation would turn a failed run's marker into an ordinary number.
    values = np.where(markers(np.where(np.isfinite(values), values, np.nan)), np.nan, values)
    order = np.lexsort((step, member))
    runs = np.split(order, np.flatnonzero(np.diff(member[order])) + 1)
    clock = as_floats(time)
    start, end = _span(np.array([clock[run[0]] for run in runs]), np.array([clock[run[-1]] for run in runs]))
    target, typical = times[2 * np.bincount(step) > len(runs)], sorted(runs, key=len)[len(runs) // 2]
    if at is not None and usable and (force or len(target) < len(typical)):
        target = at
    elif 2 * len(target) <= len(typical):
        target = np.union1d(time[typical], time[(clock == start) | (clock == end)])
    slack = 1e-9 * (end - start)
    target = target[(as_floats(target) >= start - slack) & (as_floats(target) <= end + slack)]
    if not len(target):
        raise ValueError(
            "its members do not all reach any of the times wanted. Check the times and their unit."
        )
    check_count(count, len(target), values.shape[1])
    table, points = np.full((count, len(target), values.shape[1]), np.nan), as_floats(target).clip(start, end)
    for run in runs:
        table[member[run[0]]] = _interpolate(clock[run], values[run], points)
    note = (
        f"Members were interpolated linearly from their own time steps to {len(target)} common times, "
        f"from {show(target[0])} to {show(target[-1])}. Nothing was extrapolated."
    )
    return target, table, note


def _span(starts: np.ndarray, ends: np.ndarray) -> tuple[float, float]:
    """The period that members cover. One that stopped early has failed, and does not shorten the others."""

    def reach(limits: np.ndarray) -> float:
        usual = np.sort(limits)[len(limits) // 2]
        if (limits == usual).mean() > 0.5:
            return usual
        return limits[limits >= usual - 0.1 * np.median(ends - starts)].min()

    return -reach(-starts), reach(ends)


def _interpolate(times: np.ndarray, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    position = np.interp(points, times, np.arange(len(times)))
    share = (position % 1)[:, None]
    with np.errstate(invalid="ignore"):  # a failed run's infinity becomes NaN
        result = (1 - share) * values[np.floor(position).astype(int)] + share * values[
            np.ceil(position).astype(int)
        ]
    result[(points < times[0]) | (points > times[-1])] = np.nan
    return result
