"""Tell a failed run's marker, such as -999 or 1e30, from a heavy but real tail.

Distance alone cannot: one leak among zeros is infinitely far from the rest. So a marker must both
look like one and lie far outside the other members' values in its column.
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
