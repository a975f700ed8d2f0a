"""Ridge regressions from noisy data to forecast scores, each with its leave-one-out predictions.

The data x are principal scores whose noise has variance one. Every regression minimises its error over
that noise, so that it estimates the posterior mean, and is judged on fresh noisy copies of the members.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh

from belkit.stats.forecast import folds

Features = Callable[[np.ndarray], np.ndarray]

_PENALTIES = np.logspace(-7, 1, 9)
_FOLDS = 5
_KERNEL_INPUTS = 60
TEMP = 4.0
VIEWS = [(0.0,(1.0,3.0)),(0.5,(1.0,3.0)),(1.0,(3.0,))]
SUP = dict(it=3, power=0.5, width=2.0, lam=0.03, final=2.0, start=0.7)
LIN = 0.1
ROWS=1200
CENT=200


@dataclass(frozen=True, eq=False)
class Lesson:
    """Members' clean data `x` (N, r), noisy copies to `train` on (R, N, r) and to `check` on (V, N, r).

    `first` (N,) is the row that each member is a copy of.
    """

    x: np.ndarray
    train: np.ndarray
    check: np.ndarray
    first: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, first: np.ndarray, rng: np.random.Generator) -> "Lesson":
        """Enough copies to average over the noise, in opposite pairs where they are trained on."""
        z = rng.standard_normal((int(np.clip(ROWS/2 // len(x), 1, 8)), *x[:, :_KERNEL_INPUTS].shape))
        check = x + rng.standard_normal((int(np.clip(800 // len(x), 1, 8)), *x.shape))
        return cls(x, x[:, :_KERNEL_INPUTS] + np.concatenate([z, -z]), check, first)


@dataclass(frozen=True, eq=False)
class Regression:
    """A sum of terms features(x) @ coefficients, and its predictions (V, N, K) for members left out."""

    name: str
    terms: list[tuple[Features, np.ndarray]]
    held_out: np.ndarray

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Scores (m, K) for observed data (m, r)."""
        zero = np.zeros((len(x), self.held_out.shape[-1]))
        return sum((features(x) @ coefficients for features, coefficients in self.terms), zero)


def linear(lesson: Lesson, targets: np.ndarray) -> Regression:
    """Ridge regression. With no penalty it is the exact posterior mean of a linear-Gaussian problem."""
    count, r = lesson.x.shape
    psi = _with_intercept(lesson.x)
    squares = (psi**2).sum(axis=0) + count * (np.arange(r + 1) < r)
    penalties = np.outer(_PENALTIES * squares[0], np.arange(r + 1) < r)
    penalties[0] = 0
    path, held_out = _path(psi, _with_intercept(lesson.check), 1 / (squares + penalties), targets, lesson.first)
    return _blend("linear regression", [(_with_intercept, path)], held_out, targets)


def kernels(lesson: Lesson, targets: np.ndarray, rng: np.random.Generator) -> list[Regression]:
    """Kernel regressions, from one led by the strongest components to one that weighs them all alike."""
    centres = _centres(lesson, rng)
    found = []
    for sphering, widths in VIEWS:
        for width in widths:
            features = _features(lesson.x, _metric(lesson.x, sphering), width, centres)
            path, held_out = _kernel_path(lesson, features, centres, targets, slice(None))
            found.append(_blend("kernel regression", [(features, path)], held_out, targets))
    return found


def supervised(lesson: Lesson, targets: np.ndarray, lead: np.ndarray, rng: np.random.Generator) -> Regression:
    """Kernel regression along the directions in which `lead` (N, j) changes, each fold finding its own."""
    centres, fold = _centres(lesson, rng), folds(lesson.first, _FOLDS, rng)
    held_out = np.empty((len(_PENALTIES), len(lesson.check), *targets.shape))
    terms = []
    for k in np.unique(fold):
        train = rng.permutation(np.flatnonzero(fold != k))[:800]
        metric = _directions(lesson.x[train], lead[train], _metric(lesson.x, SUP["start"]))
        features = _features(lesson.x, metric, SUP["final"], centres)
        path, held_out[:, :, fold == k] = _kernel_path(lesson, features, centres, targets, fold == k)
        terms.append((features, path * np.mean(fold == k)))
    return _blend("kernel regression along learned directions", terms, held_out, targets)


def stack(candidates: list[Regression], targets: np.ndarray, steps: int = 8) -> np.ndarray:
    """Weights (candidates, K): for each target, candidates join an average while that lowers its error."""
    errors = np.array([(c.held_out - targets).reshape(-1, targets.shape[1]) for c in candidates]).transpose(2, 0, 1)
    gram = errors @ errors.mT
    counts = np.zeros(gram.shape[:2])
    for _ in range(steps):
        gain = 2 * (gram @ counts[..., None])[..., 0] + np.diagonal(gram, axis1=1, axis2=2)
        counts[np.arange(len(counts)), gain.argmin(axis=1)] += 1
    return counts.T / steps


def _with_intercept(x: np.ndarray) -> np.ndarray:
    return np.concatenate([x, np.ones((*x.shape[:-1], 1))], axis=-1)


def _path(
    psi: np.ndarray, check: np.ndarray, inverse: np.ndarray, targets: np.ndarray, first: np.ndarray,
    rows: slice | np.ndarray = slice(None),
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients (L, M, K) and held-out predictions (L, V, rows, K), for each of L penalties."""
    path = inverse[:, :, None] * (psi.T @ targets)
    copies = np.bincount(first)[first][rows]
    psi, targets = psi[rows], targets[rows]
    leverage = copies * (inverse @ (psi**2).T)
    left_out = (targets - psi @ path) / np.maximum(1 - leverage, 1e-12)[..., None]
    pull = copies * np.moveaxis((check * psi) @ inverse.T, -1, 0)
    return path, check @ path[:, None] - pull[..., None] * left_out[:, None]


def _kernel_path(lesson, features, centres, targets, rows):
    phi = features(lesson.train)
    flat = phi.reshape(-1, len(centres))
    prior = features(lesson.x[centres]) + 1e-7 * np.eye(len(centres))
    squares, basis = eigh(flat.T @ flat / len(phi), prior, check_finite=False)
    inverse = 1 / (np.maximum(squares, 0) + _PENALTIES[:, None] * len(targets) / 20)
    check = features(lesson.check[:, rows]) @ basis
    path, held_out = _path(phi.mean(axis=0) @ basis, check, inverse, targets, lesson.first, rows)
    return basis @ path, held_out


def _blend(name, paths, held_out, targets):
    loss = ((held_out - targets) ** 2).mean(axis=(1, 2)) + 1e-300
    weights = (loss.min(axis=0) / loss) ** (len(targets) / TEMP)
    weights /= weights.sum(axis=0)
    terms = [(features, np.einsum("lk,lmk->mk", weights, path)) for features, path in paths]
    return Regression(name, terms, np.einsum("lk,lvnk->vnk", weights, held_out))


def _centres(lesson, rng):
    return rng.permutation(np.unique(lesson.first))[: int(np.clip(len(lesson.x) / 4, CENT, 500))]


def _metric(x, sphering):
    variances = x[:, :_KERNEL_INPUTS].var(axis=0)
    return np.diag(variances / (variances + 1) ** (1 + sphering / 2))


def _normalised(x, metric):
    return metric / (np.sqrt((x[:, : len(metric)] @ metric).var(axis=0).sum()) or 1.0)


def _features(x, metric, width, centres):
    metric = _normalised(x, metric) / width
    return partial(_kernel, metric, x[centres, : len(metric)] @ metric)


def _closeness(u, centres):
    k = u @ (-2 * centres.T)
    k += 1 + (centres**2).sum(axis=1)
    k += (u**2).sum(axis=-1, keepdims=True)
    return np.reciprocal(k, out=k)


def _kernel(metric, centres, x):
    u = x[..., : len(metric)] @ metric
    k = _closeness(u, centres)
    if LIN: k += LIN * u @ centres.T
    return k


def _directions(x, targets, start):
    metric = start
    for _ in range(SUP["it"]):
        metric = _normalised(x, metric) / SUP["width"]
        u = x[:, : len(metric)] @ metric
        k = _closeness(u, u)
        weights = cho_solve(cho_factor(k + SUP["lam"] * np.eye(len(u))), targets - targets.mean(axis=0))
        k *= k
        slopes = (k @ weights).T[..., None] * u - k @ (weights.T[..., None] * u)
        slopes = slopes.reshape(-1, u.shape[1]) @ (metric.T / np.maximum(np.diag(start),1e-100))
        values, axes = np.linalg.eigh(slopes.T @ slopes)
        metric = start @ axes * np.maximum(values, 0) ** SUP["power"]
    return metric
