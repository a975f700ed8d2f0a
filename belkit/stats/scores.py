"""Scores of an ensemble forecast. Throughout, `samples` is (..., n, values) and `truth` is (..., values).

A truth often ties with samples: no leak is exactly zero. Its rank is then anywhere among the ties, and
each score takes the mean over those ranks, so a right forecast of a point mass still scores as calibrated.
"""

import numpy as np


def crps(samples: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The continuous ranked probability score, E|X - y| - E|X - X'| / 2, (..., values). Lower is better.

    The second mean is over distinct pairs, so the score does not depend on n on average.

    >>> crps(np.array([[0.0], [1.0], [2.0]]), np.array([4.0])).round(3)
    array([2.333])
    """
    errors = np.subtract(np.asarray(samples, dtype=float).mT, np.expand_dims(truth, -1), order="C")
    n = errors.shape[-1]
    errors.sort()
    half_spread = errors @ ((2 * np.arange(n) - n + 1) / max(n * (n - 1), 1))
    return np.abs(errors, out=errors) @ np.full(n, 1 / n) - half_spread


def prior_crps(values: np.ndarray) -> np.ndarray:
    """The CRPS of each member of `values` (N, p), forecast by all the others, (N, p)."""
    n = len(values)
    order = np.argsort(values, axis=0)
    ordered = np.take_along_axis(values, order, axis=0)
    ordered = ordered - ordered[0]
    below = np.cumsum(ordered, axis=0)
    distances = (2 * np.arange(1, n + 1) - n)[:, None] * ordered + below[-1] - 2 * below
    scores = distances / (n - 1) - (distances.sum(axis=0) / 2 - distances) / ((n - 1) * (n - 2))
    np.put_along_axis(distances, order, scores, axis=0)
    return distances


def ranks(samples: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The interval within (0, 1) of the truth's rank among the samples: two arrays (..., values).

    For a calibrated forecast, a point drawn evenly from this interval is uniform on (0, 1).
    """
    truth, slots = np.expand_dims(truth, -2), np.shape(samples)[-2] + 1
    return (samples < truth).sum(axis=-2) / slots, ((samples <= truth).sum(axis=-2) + 1) / slots


def share_between(rank: tuple[np.ndarray, np.ndarray], start: float, stop: float) -> np.ndarray:
    """How much of each interval from `ranks` lies between two probabilities."""
    low, high = rank
    return (np.clip(high, start, stop) - np.clip(low, start, stop)) / (high - low)


def coverage(samples: np.ndarray, truth: np.ndarray, level: float = 0.8) -> np.ndarray:
    """1 where the central band (P10-P90 by default) holds the truth, 0 where not, (..., values).

    Ties and the band's edges give fractions. The mean over truths is `level` if the forecast is calibrated.
    """
    return covered(ranks(samples, truth), level)


def covered(rank: tuple[np.ndarray, np.ndarray], level: float) -> np.ndarray:
    """`coverage`, from `ranks`."""
    if not 0 < level <= 1:
        raise ValueError(f"level is {level}, but must be a share between 0 and 1, such as 0.8 for P10-P90.")
    return share_between(rank, (1 - level) / 2, (1 + level) / 2)


def uncertainty_reduction(prior: np.ndarray, posterior: np.ndarray) -> np.ndarray:
    """The paper's UR (eq. 14): how much narrower P10-P90 became. It rewards overconfidence too."""
    before, after = (np.ptp(np.quantile(x, [0.1, 0.9], axis=-2), axis=0) for x in (prior, posterior))
    return before - after


def standard_error(x: np.ndarray) -> np.ndarray:
    """The standard error of the mean over the first axis."""
    return np.std(x, axis=0, ddof=1) / np.sqrt(len(x))
