"""Signals that an average over members and values would miss: one value among many, and a rare leak."""

import numpy as np
import pandas as pd
from scipy.special import betainc, log_ndtr, ndtri, ndtri_exp

from belkit.stats.steps.scales import normal_scores, rank_scale, redundancy, standardised

# With the sets of features that are tried, useless data pass this about once in a hundred times.
_LEVEL = 0.004
_SIZES = (1, 2, 3, 5, 8, 13, 21, 34)
_CURVED = 5
_MOST_CENSORED = 300
_RIDGE = 0.2


def features(x: np.ndarray, noisy: np.ndarray, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Features (N, f) of the data scores `x`, and a mask (q, f) of those that each column of `h` depends on.

    The features are the leading scores and the sizes of the first few. The test is an F test on ranks, with
    the `noisy` scores, and allows for the number of distinct columns.
    """
    count, r = len(x), min(x.shape[1], len(x) // 6, _SIZES[-1])
    y = standardised(ndtri(pd.DataFrame(h).rank().to_numpy() / (count + 1)))
    best = np.full(h.shape[1], _LEVEL / max((y.any(axis=0) / redundancy(y)).sum(), 1))
    clean, noisy = (np.hstack([z[:, :r], np.abs(z[:, : min(r, _CURVED)])]) for z in (x, noisy))
    noisy, used = rank_scale(noisy).scores, np.zeros((h.shape[1], clean.shape[1]), bool)
    sets = [np.arange(k) for k in {min(k, r) for k in _SIZES}]
    sets += [np.r_[:k, r : r + k] for k in {1, min(r, _CURVED, count // 10)}]
    for chosen in sets:
        explained = ((np.linalg.qr(noisy[:, chosen])[0].T @ y) ** 2).sum(axis=0) / count
        p_value = betainc((count - len(chosen) - 1) / 2, len(chosen) / 2, (1 - explained).clip(0, 1))
        used[p_value < best] = np.isin(np.arange(clean.shape[1]), chosen)
        best = np.minimum(best, p_value)
    return normal_scores(clean).scores, used


def uncensored(
    h: np.ndarray, floor: np.ndarray, x: np.ndarray, used: np.ndarray, u: np.ndarray
) -> np.ndarray:
    """`h` (N, q), with the members that sit on its `floor` (q,) spread out below it.

    No leak then says how far from leaking, which a regression can learn from every member. `x` and `used`
    are from `features`, and `u` (N,) are uniform numbers. A map of many such values is left as it is.
    """
    piled = h <= floor + 1e-9 * np.ptp(h, axis=0)
    columns = np.flatnonzero((piled.mean(axis=0) > 0.5) & ~piled.all(axis=0))
    if not 0 < len(columns) <= _MOST_CENSORED:
        return h
    h = h.copy()
    for j in columns:
        low, edge = piled[:, j], ndtri(piled[:, j].mean())
        y = np.where(low, 0, rank_scale(h[:, [j]]).scores[:, 0] - edge)
        mean, sd = _tobit(x[:, used[j]], y, low)
        below = mean + sd * ndtri_exp(log_ndtr(-mean / sd) + np.log(u))
        h[low, j] = floor[j] + below[low] * np.median(h[~low, j] - floor[j]) / np.median(y[~low])
    return h


def _tobit(x: np.ndarray, y: np.ndarray, censored: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean (N,) and deviation of a linear regression whose `y` is only known to be below 0 where `censored`.

    Newton's method on w = [1, intercept, slopes] / deviation, in which the likelihood is concave.
    """
    terms = np.column_stack([y, -np.ones(len(y)), -x])
    w, ridge = np.eye(terms.shape[1])[0], np.r_[0, 0, np.full(x.shape[1], _RIDGE)]
    for _ in range(12):
        z = terms @ w
        mills = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        slope = terms.T @ np.where(censored, mills, -z) - ridge * w
        curvature = terms.T * np.where(censored, mills * (mills + z), 1) @ terms + np.diag(ridge)
        slope[0] += (~censored).sum() / w[0]
        curvature[0, 0] += (~censored).sum() / w[0] ** 2
        step = np.linalg.solve(curvature, slope)
        w = w + step / max(1, -2 * step[0] / w[0])
    return y - terms @ w / w[0], 1 / w[0]
