"""Scales on which a forecast is nearer to Gaussian, each with an inverse that is defined everywhere."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

_KNOTS = 161
_TAIL = 32
_TENTH = 1.28
_SHIFTS = np.array([1000, 10, 4, 2, 1, 0.5, 0.25, 0.1, 0.03, 0.01])


@dataclass(frozen=True, eq=False)
class Scale:
    """A rising map, column by column, from the members' `scores` (N, q) to their values.

    `table` (q, knots) holds the values at even steps of score. Its first and last steps lie beyond the
    members, and carry on as straight lines.
    """

    scores: np.ndarray
    table: np.ndarray
    start: np.ndarray
    step: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, scores: np.ndarray) -> "Scale":
        """The scale that pairs each column of `scores` with that of `values`, both (N, q)."""
        xs, ys = np.sort(values.T), np.sort(scores.T)
        step = np.maximum(ys[:, -1] - ys[:, 0], 1e-12) / (_KNOTS - 1)
        knots = ys[:, :1] + step[:, None] * np.arange(-1, _KNOTS + 1)
        table = np.array([np.interp(*column) for column in zip(knots, ys, xs, strict=True)])
        table[:, 0] -= (table[:, 1 + _TAIL] - table[:, 1]) / _TAIL
        table[:, -1] += (table[:, -2] - table[:, -2 - _TAIL]) / _TAIL
        return cls(scores, table, knots[:, 0].copy(), step)

    @property
    def is_linear(self) -> bool:
        return self.table.shape[1] == 2

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        """Scores (..., q) to values."""
        place = scores - self.start
        place /= self.step
        knots = self.table.shape[1]
        if self.is_linear:
            place *= self.table[:, 1] - self.table[:, 0]
            place += self.table[:, 0]
            return place
        knot = np.clip(place, 0, knots - 2).astype(np.intp)
        place -= knot
        knot += np.arange(0, self.table.size, knots)
        flat = self.table.ravel()
        below = flat[knot]
        place *= flat[1:][knot] - below
        place += below
        return place

    def columns(self, which: np.ndarray) -> "Scale":
        """The scale of the columns `which`."""
        return Scale(self.scores[:, which], self.table[which], self.start[which], self.step[which])


def standardised(x: np.ndarray) -> np.ndarray:
    """Each column of `x` (N, q) with mean 0 and variance 1, or zeros if it varies by round-off alone."""
    centred = x - x.mean(axis=0)
    sd = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(x))
    return centred / np.where(sd > 1e-11 * np.abs(x[0]), sd, np.inf)


def redundancy(z: np.ndarray) -> np.ndarray:
    """How many of the standardised columns `z` (N, q) say the same as each: its summed squared correlations."""
    return np.maximum(np.einsum("ij,ij->j", z, np.linalg.multi_dot([z, z.T, z])) / len(z) ** 2, 1)


def _rank_scores(x: np.ndarray) -> np.ndarray:
    """The Gaussian quantile of each value's rank in its column of `x` (N, q).

    Tied members, such as those yet to leak, are ranked by the columns that go with this one. They then
    spread over the tail as a censored variable would, and do not pile up on one score.
    """
    z = standardised(x)
    related = np.linalg.multi_dot([z, z.T, z])
    order = np.argsort((z + 1e-7 / z.size * related).T, kind="stable")
    quantiles = ndtri((np.arange(len(z)) + 0.625) / (len(z) + 0.25))
    scores = np.empty(z.shape)
    np.put_along_axis(scores.T, order, quantiles, axis=1)
    return scores * z.any(axis=0)


def linear_scale(x: np.ndarray) -> Scale:
    """The columns of `x` (N, q) as they are, but standardised."""
    z = standardised(x)
    sd = x.std(axis=0) * z.any(axis=0)
    mean = np.where(sd > 0, x.mean(axis=0), x[0])
    return Scale(z, np.column_stack([mean, mean + sd]), np.zeros(len(sd)), np.ones(len(sd)))


def rank_scale(x: np.ndarray) -> Scale:
    """Normal scores of every column of `x` (N, q), from its ranks alone."""
    return Scale.of(x, _rank_scores(x))


def normal_scores(x: np.ndarray) -> Scale:
    """Normal scores of `x` (N, q), but a straight line for columns that look Gaussian as they are.

    Ranks would put their sampling error into a linear problem. N (1 - r^2) of the quantile plot is the
    Shapiro-Francia statistic: about 1.5 for a Gaussian column and seldom over 5.
    """
    x = np.asarray(x, dtype=float)
    z, scores = standardised(x), _rank_scores(x)
    r = (z * standardised(scores)).mean(axis=0)
    weight = np.clip((len(x) * (1 - r**2) - 5) / 5, 0, 1)
    return Scale.of(x, z + weight * (scores - z))


def log_scale(x: np.ndarray) -> Scale:
    """For each column of `x` (N, q), the shifted logarithm, from either end, that is most nearly Gaussian."""
    z, target = standardised(x), _rank_scores(x)
    side = np.where((z * z * z).sum(axis=0) < 0, -1.0, 1.0)
    lowest = (z * side).min(axis=0)
    gap = z * side - lowest
    fits = [side * np.einsum("ij,ij->j", standardised(np.log(gap + shift)), target) for shift in _SHIFTS]
    shift = _SHIFTS[np.argmax(fits, axis=0)]
    logs = np.log(gap + shift)
    scores = side * standardised(logs)
    start, step = scores.min(axis=0) - 1, (np.ptp(scores, axis=0) + 2) / (_KNOTS + 1)
    knots = start + step * np.arange(_KNOTS + 2)[:, None]
    z_knots = side * (np.exp(logs.mean(axis=0) + logs.std(axis=0) * side * knots) - shift + lowest)
    table = x.mean(axis=0) + x.std(axis=0) * z_knots
    return Scale(scores, table.T.copy(), start, step)


def log_tailed_scale(x: np.ndarray, logs: np.ndarray) -> Scale:
    """Normal scores of `x` (N, q), with the outer tenth at each end following its scores `logs`.

    Ranks there would let an extreme member shape the scale on which it is then said to be held out.
    """
    scores = _rank_scores(x)
    for side in (-1, 1):
        beyond = np.maximum(side * scores - _TENTH, 0)
        edge = np.where(beyond > 0, -np.inf, side * logs).max(axis=0)
        excess = np.where(beyond > 0, np.maximum(side * logs - edge, 0), 0)
        total = excess.sum(axis=0)
        varies = total > 1e-6
        scores += side * varies * (excess * beyond.sum(axis=0) / np.where(varies, total, 1) - beyond)
    return Scale.of(x, scores)
