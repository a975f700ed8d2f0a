"""Tell a failed run's marker, such as -999 or 1e30, or its padding, from a heavy but real tail.

Distance alone cannot: one leak among zeros is infinitely far from the rest. So a marker must both
look like one and lie far outside the other members' values in its column. Padding may be any value,
but is the same to the end of all the member's series.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

_NINES = [10.0**digits - last for digits in range(2, 8) for last in (1, 0.1, 0.01)]
_CODES = np.array([*_NINES, 999.25, 7777, 8888, 32767, 32768, 65535, 2**31], dtype=np.float32)
_ROUND = np.array([10.0**power for power in range(3, 14)], dtype=np.float32)
_HUGE, _IMPOSSIBLE = 1e14, 1e18
# A well's rates and pressures, in words or as Eclipse's mnemonics. Simulators report them as 0 while it is shut.
_OF_A_WELL = re.compile(
    r"bhp|thp|\b[wgf][owglv][ip]r|\brate\b|(inj|prod|well|oil|gas|water)[a-z]*[ _]?(rate|pres)", re.I
)


def _kinds(x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which values are conventional codes, powers of ten, or huge. Files often hold them in float32."""
    size = np.minimum(np.abs(x), 2 * _HUGE).astype(np.float32)
    return np.isin(size, _CODES), np.isin(size, _ROUND), size >= _HUGE


def suspect_columns(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The columns whose minimum or maximum, each (p,), could be a marker."""
    extremes = np.stack([low, high])
    if np.abs(extremes).max() < _CODES.min():
        return np.empty(0, dtype=int)
    return np.flatnonzero(np.any(_kinds(extremes), axis=(0, 1)))


def markers(values: np.ndarray) -> np.ndarray:
    """A mask of the markers in `values`, (N, p). NaN is ignored."""
    code, round_, huge = _kinds(values)
    others = np.sort(np.where(code | round_ | huge, np.nan, values), axis=0)
    low, high = others[0], np.fmax.reduce(others, axis=0)
    span, size = high - low, np.maximum(np.abs(low), np.abs(high))
    gap = np.maximum(low - values, values - high)
    # The levels of a discrete parameter may well be 1, 10 and 1000, or 0 and 99.
    continuous = (np.diff(others, axis=0) > 0).sum(axis=0) >= 10
    code &= continuous | (np.abs(values) > 100)
    wrong_side = (values < 0) & ((low >= 0) | (gap > span))
    return (
        (code & (wrong_side | (gap > 10 * span)))
        | (round_ & continuous & (gap > 100 * span))
        | ((round_ | huge) & (values <= -1e9) & wrong_side & (gap > 100 * size))
        | (huge & (gap > 1e5 * size))
    )


def is_marker(values: Any, like: Any = None) -> bool:
    """Whether one quantity of one run holds a marker, judged by its other values and by a sound run's, `like`.

    NaN is no marker, and infinity is one.

    >>> is_marker([3.0, -999.0]), is_marker([-999.0], like=[-1040.0]), is_marker([2e15], like=[40.0])
    (True, False, True)
    """
    own, sound = (np.asarray([] if x is None else x, dtype=float).ravel() for x in (values, like))
    code, round_, huge = _kinds(own)
    code &= ~round_  # In float32, 999,999.99 is a million.
    ordinary = np.r_[own[~(code | round_ | huge)], sound[np.abs(sound) < _IMPOSSIBLE]]
    size, never_negative = np.nanmax(np.abs(ordinary), initial=0), not (ordinary < 0).any()
    # 99 or 1,000 may well be real, and so may any round number beside a run that is all zeros.
    far_code = code & (np.abs(own) > max(100, 10 * size))
    far_round = round_ & (np.abs(own) > 1e5 * size) & ((size > 0) | (own <= -1e6))
    negative_code = code & (own < 0) & never_negative
    blown_up = huge & (np.abs(own) > 1e5 * size) & ((size > 0) | (own < 0) | (own > _IMPOSSIBLE))
    return bool((far_code | far_round | negative_code | blown_up).any())


def may_shut_in(names: Iterable[Any]) -> bool:
    """Whether all these quantities are a well's own, so that dropping to zero in all of them is no failure."""
    return all(_OF_A_WELL.search(str(name)) and "leak" not in str(name).lower() for name in names)


def padding(values: np.ndarray, order: np.ndarray, linked: np.ndarray) -> dict[int, int]:
    """The rows of `values` (N, p) that drop to one constant far from the others, each with where it starts.

    `order` and `linked` are the series in time, as `labels.series` gives them.
    """
    ends = np.flatnonzero(np.r_[~linked, True])
    last, finals = values[:, order[-1]], values[:, order[ends]]
    suspect = _ends_on_one_value(values, order, finals)
    # Where most members never change, the columns are settings, and not series.
    steady = np.ptp(values, axis=1) == 0
    if not suspect.any() or steady.mean() >= 0.5:
        return {}
    suspect &= _outliers(finals)

    # For each column, the number of later ones in its series.
    later = np.empty_like(order)
    later[order] = ends[np.searchsorted(ends, np.arange(len(order)))] - np.arange(len(order))
    most_come_to_rest = np.mean(last == values[:, order[-2]]) > 0.5
    found = {}
    for row in np.flatnonzero(suspect):
        constant = last[row]
        others = values[(last != constant) & ~(suspect & steady)]
        length = later[values[row] != constant].min(initial=len(order))
        padded = order[later[order] < length]
        if steady[row]:
            failed = _never_near(others[:, padded], constant)
        else:
            jump = np.abs(values[row, later == length] - constant).max()
            # Where most members come to rest, one that rests at a value of its own may be their tail.
            may_be_tail = most_come_to_rest and constant != 0 and (last == constant).sum() == 1
            failed = _cut_off(others[:, order[ends]], constant, jump, spans=20 if may_be_tail else 0.5)
        if failed:
            found[int(row)] = int(padded[0])
    return found


def _ends_on_one_value(values: np.ndarray, order: np.ndarray, finals: np.ndarray) -> np.ndarray:
    """Which members (N,) end all their series on the same value. A lone series must end on zero, or end flat."""
    if finals.shape[1] > 1:
        return np.ptp(finals, axis=1) == 0
    if len(order) == 1:
        return np.zeros(len(values), dtype=bool)
    return (finals[:, 0] == 0) | (finals[:, 0] == values[:, order[-2]])


def _outliers(finals: np.ndarray) -> np.ndarray:
    """Which members (N,) end some series beyond the whiskers of a box plot."""
    lower, upper = np.quantile(finals, [0.25, 0.75], axis=0)
    beyond = np.maximum(lower - finals, finals - upper)
    return ((upper > lower) & (beyond > 1.5 * (upper - lower))).any(axis=1)


def _never_near(others: np.ndarray, constant: float) -> bool:
    """Whether a void, wider than all that lies beyond it, parts a `constant` member from the `others` (n, p).

    Leaks start near zero, so they leave no such void around a member that never leaks.
    """
    low, high, sizes = others.min(axis=0), others.max(axis=0), np.abs(others)
    # In each column, the distance from the constant to the nearest member and to the farthest.
    near, far = (
        np.maximum(low - constant, constant - high).clip(0),
        np.maximum(high - constant, constant - low),
    )
    void, beyond = near.min(), far.max() - near.min()
    if constant < 0 <= low.min():
        return True
    if abs(constant) > sizes.max() > 2 * sizes.min():
        # Above values that reach down towards zero, it may be a real extreme at its cap.
        return bool(void > 5 * beyond)
    if constant == 0 and (np.diff(sizes) >= 0).all():
        return bool(void > beyond)
    # The columns may be several quantities, of which only the largest shows the void.
    nearest = np.argsort(near)
    voids = near[nearest] - np.r_[0, np.maximum.accumulate(far[nearest])[:-1]]
    return bool((voids > far.max() - near[nearest])[:-1].any())


def _cut_off(finals: np.ndarray, constant: float, jump: float, spans: float) -> bool:
    """Whether one `jump` to `constant` took a member so many `spans` clear of the others' `finals` (n, series)."""
    low, high = finals.min(axis=0), finals.max(axis=0)
    gap, span = np.maximum(low - constant, constant - high), high - low
    # Tails reach farther away from zero than towards it.
    needed = np.where(abs(constant) > np.abs(high), max(spans, 3), spans)
    return bool(((span > 0) & (gap > needed * span) & (jump > gap / 2)).any())
