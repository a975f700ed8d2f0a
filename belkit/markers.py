"""Tell a failed run's marker, such as -999 or 1e30, or its padding, from a heavy but real tail.

Distance alone cannot: one leak among zeros is infinitely far from the rest. So a marker must both
look like one and lie far outside the other members' values in its column. Padding may be any value,
but is the same to the end of all the member's series.
"""

import numpy as np

_NINES = [10.0**digits - last for digits in range(2, 8) for last in (1, 0.1, 0.01)]
_CODES = np.array([*_NINES, 999.25, 7777, 8888, 32767, 32768, 65535, 2**31], dtype=np.float32)
_ROUND = np.array([10.0**power for power in range(3, 14)], dtype=np.float32)
_HUGE = 1e14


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


def padding(values: np.ndarray, order: np.ndarray, linked: np.ndarray) -> dict[int, int]:
    """The rows of `values` (N, p) that drop to one constant far from the others, each with where it starts.

    `order` and `linked` are the series in time, as `labels.series` gives them.
    """
    ends = np.flatnonzero(np.r_[~linked, True])
    last, finals = values[:, order[-1]], values[:, order[ends]]
    flat = (finals == last[:, None]).all(axis=1)
    if len(ends) == 1:
        flat &= (len(order) > 1) & ((last == 0) | (last == values[:, order[-2:][0]]))
    if not flat.any():
        return {}
    lower, upper = np.quantile(finals, [0.25, 0.75], axis=0)
    body = upper - lower
    odd = flat & ((body > 0) & (np.maximum(lower - finals, finals - upper) > 1.5 * body)).any(axis=1)
    steps_left = np.empty_like(order)
    steps_left[order] = ends[np.searchsorted(ends, np.arange(len(order)))] - np.arange(len(order))
    resting = np.mean(last == values[:, order[-2]]) > 0.5
    steady, found = np.ptp(values, axis=1) == 0, {}
    for row in np.flatnonzero(odd) if steady.mean() < 0.5 else []:
        offsets = values[(last != last[row]) & ~(odd & steady)] - last[row]
        length = steps_left[values[row] != last[row]].min(initial=len(order))
        padded = order[steps_left[order] < length]
        if steady[row]:
            failed = _never_near(offsets[:, padded], last[row])
        else:
            jump = np.abs(values[row, steps_left == length] - last[row]).max()
            # Where most members come to rest, one that rests at a value of its own may be their tail.
            its_own = resting and last[row] != 0 and (last == last[row]).sum() == 1
            failed = _cut_off(offsets[:, order[ends]], last[row], jump, 20 if its_own else 0.5)
        if failed:
            found[int(row)] = int(padded[0])
    return found


def _never_near(offsets: np.ndarray, constant: float) -> bool:
    """Whether a void, wider than all that lies beyond it, parts a constant member from the others.

    `offsets` (n, p) are the others less that constant. Leaks start near zero, so they leave no such void.
    """
    low, high = offsets.min(axis=0), offsets.max(axis=0)
    near, far = np.maximum(low, -high).clip(0), np.maximum(high, -low)
    if constant < 0 <= low.min() + constant:
        return True
    if abs(constant) > np.abs(offsets + constant).max() > 2 * np.abs(offsets + constant).min():
        # Beyond values that reach down towards zero, it may be a real extreme at its cap.
        return bool(near.min() > 5 * (far.max() - near.min()))
    if constant == 0 and (np.diff(np.abs(offsets)) >= 0).all():
        return bool(near.min() > far.max() - near.min())
    # The columns may be several quantities, of which only the largest shows the void.
    nearest = np.argsort(near)
    voids = near[nearest] - np.r_[0, np.maximum.accumulate(far[nearest])[:-1]]
    return bool((voids > far.max() - near[nearest])[:-1].any())


def _cut_off(offsets: np.ndarray, constant: float, jump: float, spans: float) -> bool:
    """Whether one `jump` took a member so many `spans` clear of where the others end, (n, series)."""
    low, high = offsets.min(axis=0), offsets.max(axis=0)
    gap, span = np.maximum(low, -high), high - low
    # Tails reach farther away from zero than towards it.
    needed = np.where(abs(constant) > np.abs(high + constant), max(spans, 3), spans)
    return bool(((span > 0) & (gap > needed * span) & (jump > gap / 2)).any())
