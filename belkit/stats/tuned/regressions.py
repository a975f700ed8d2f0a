"""Ridge regressions from noisy data to forecast scores, each with its leave-one-out predictions.

Every regression minimises its squared error averaged over the noise, so that it estimates the posterior
mean, and is judged on fresh noisy copies of the members that it left out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from belkit.stats.folds import folds
from belkit.stats.tuned.kernels import INPUTS, Kernel, learned, sphered

Term = tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]

_PENALTIES = np.logspace(-7, 1, 9)
_SPHERING_AND_WIDTH = ((0.0, 1.5), (0.5, 1.0), (0.5, 3.0), (1.0, 3.0))
_FOLDS = 5
_STACKED = 8


@dataclass(frozen=True, eq=False)
class Training:
    """Members' clean scores `x` (N, r), and noisy copies to `train` on (R, N, j) and to `check` on (V, N, r).

    `first` (N,) is the row that each member duplicates, or its own. Kernels sit at the rows `centres`.
    """

    x: np.ndarray
    train: np.ndarray
    check: np.ndarray
    first: np.ndarray
    centres: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, first: np.ndarray, rng: np.random.Generator) -> "Training":
        """Enough copies to average over the noise; those to train on come in opposite pairs."""
        count, inputs = len(x), x[:, :INPUTS]
        z = rng.standard_normal((np.clip(600 // count, 1, 8), *inputs.shape))
        check = x + rng.standard_normal((np.clip(800 // count, 1, 8), *x.shape))
        centres = rng.permutation(np.unique(first))[: np.clip(count // 4, 200, 500)]
        return cls(x, inputs + np.concatenate([z, -z]), check, first, centres)

    @cached_property
    def bases(self) -> list["_Basis"]:
        """The kernels that do not depend on the forecast, so that all its groups share them."""
        kernels = (
            Kernel.at(self.x[self.centres], sphered(self.x, degree), width)
            for degree, width in _SPHERING_AND_WIDTH
        )
        return [_Basis.of(self, kernel, slice(None)) for kernel in kernels]


@dataclass(frozen=True, eq=False)
class _Basis:
    """A kernel's features, along the `axes` that make both the squared error and the kernel's norm diagonal.

    The other fields are the arguments of `_path`.
    """

    kernel: Kernel
    axes: np.ndarray
    psi: np.ndarray
    check: np.ndarray
    squares: np.ndarray
    first: np.ndarray
    rows: slice | np.ndarray

    @classmethod
    def of(cls, training: Training, kernel: Kernel, rows: slice | np.ndarray) -> "_Basis":
        phi = kernel(training.train)
        flat = phi.reshape(-1, phi.shape[-1])
        norm = kernel(training.x[training.centres]) + 1e-7 * np.eye(phi.shape[-1])
        squares, axes = eigh(flat.T @ flat / len(phi), norm, check_finite=False)
        squares = np.maximum(squares, 0) + _PENALTIES[:, None] * len(training.x) / 20
        psi, check = phi.mean(axis=0) @ axes, kernel(training.check[:, rows]) @ axes
        return cls(kernel, axes, psi, check, squares, training.first, rows)

    def path(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `_path`, with the coefficients on the kernel's own features."""
        path, held_out = _path(self.psi, self.check, self.squares, targets, self.first, self.rows)
        return self.axes @ path, held_out


@dataclass(frozen=True, eq=False)
class Regression:
    """A sum of terms features(x) @ coefficients, and its predictions (V, N, K) for members left out.

    `shares` gives each kind of regression's weight (K,) in each target.
    """

    terms: list[Term]
    held_out: np.ndarray
    shares: dict[str, np.ndarray]

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Scores (m, K) for observed data (m, r)."""
        return np.sum([features(x) @ coefficients for features, coefficients in self.terms], axis=0)

    def weighted(self, weights: np.ndarray, among: np.ndarray) -> "Regression":
        """This regression times `weights` (k,), as one of K targets. The mask `among` (K,) marks its own k."""
        placed = weights[:, None] * np.eye(len(among))[among]
        terms = [(features, coefficients @ placed) for features, coefficients in self.terms]
        return Regression(
            terms, self.held_out @ placed, {name: share @ placed for name, share in self.shares.items()}
        )

    def __add__(self, other: "Regression") -> "Regression":
        shares = self.shares | {
            name: self.shares.get(name, 0) + share for name, share in other.shares.items()
        }
        return Regression(self.terms + other.terms, self.held_out + other.held_out, shares)


def best_regression(
    training: Training, targets: np.ndarray, lead: np.ndarray, rng: np.random.Generator
) -> Regression:
    """For each of `targets` (N, K), an average of the regressions that predict it best.

    Kernels are tried on the targets that the mask `lead` (K,) selects.
    """
    line, main = _linear(training, targets), targets[:, lead]
    curves = [*(_kernel(basis, main) for basis in training.bases), _supervised(training, main, rng)]
    errors = np.array([line.held_out[..., lead], *(curve.held_out for curve in curves)]) - main
    line_weight, *curve_weights = _stack(errors)

    # The line stands alone in the targets that no kernel was tried on.
    weight = np.ones(len(lead))
    weight[lead] = line_weight
    parts = [line.weighted(weight, np.ones_like(lead))]
    parts += [curve.weighted(w, lead) for curve, w in zip(curves, curve_weights, strict=True) if w.any()]
    return sum(parts[1:], parts[0])


def _linear(training: Training, targets: np.ndarray) -> Regression:
    """With no penalty, this is the posterior mean of a linear-Gaussian problem: the noise is its ridge."""
    psi = _with_intercept(training.x)
    slopes = np.arange(psi.shape[1]) < training.x.shape[1]
    squares = (psi**2).sum(axis=0) + len(psi) * slopes
    penalties = np.outer([0, *_PENALTIES[1:]], slopes * squares[0])
    path, held_out = _path(psi, _with_intercept(training.check), squares + penalties, targets, training.first)
    return _blend("linear regression", [(_with_intercept, path)], held_out, targets)


def _kernel(basis: _Basis, targets: np.ndarray) -> Regression:
    path, held_out = basis.path(targets)
    return _blend("kernel regression", [(basis.kernel, path)], held_out, targets)


def _supervised(training: Training, targets: np.ndarray, rng: np.random.Generator) -> Regression:
    """A metric has too much freedom to be judged on members it has seen, so each fold learns its own."""
    fold = folds(training.first, _FOLDS, rng)
    held_out = np.empty((len(_PENALTIES), len(training.check), *targets.shape))
    axes = np.linalg.eigh(targets.T @ targets)[1][:, -6:]
    paths: list[Term] = []
    for k in np.unique(fold):
        train = rng.permutation(np.flatnonzero(fold != k))[:800]
        kernel = Kernel.at(
            training.x[training.centres], learned(training.x[train], targets[train] @ axes), 2.5
        )
        path, held_out[:, :, fold == k] = _Basis.of(training, kernel, fold == k).path(targets)
        paths.append((kernel, path * np.mean(fold == k)))
    return _blend("kernel regression along learned directions", paths, held_out, targets)


def _with_intercept(x: np.ndarray) -> np.ndarray:
    return np.concatenate([x, np.ones((*x.shape[:-1], 1))], axis=-1)


def _path(
    psi: np.ndarray,
    check: np.ndarray,
    squares: np.ndarray,
    targets: np.ndarray,
    first: np.ndarray,
    rows: slice | np.ndarray = slice(None),
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients (L, M, K) and leave-one-out predictions (L, V, rows, K) for each of L penalties.

    `psi` (N, M) are the members' features averaged over the noise, `check` (V, rows, M) those of noisy
    copies, and `squares` (L, M) the normal equations' diagonal. Leaving out is a rank-one update.
    """
    inverse = 1 / squares
    path = inverse[:, :, None] * (psi.T @ targets)
    copies, psi, targets = np.bincount(first)[first][rows], psi[rows], targets[rows]
    freedom = (1 - copies * (inverse @ (psi**2).T))[..., None]
    # Where the fit interpolates, the ratio is round-off. The prior's error stands in for it.
    left_out = np.where(freedom > 1e-7, (targets - psi @ path) / np.maximum(freedom, 1e-7), targets)
    pull = copies * np.moveaxis((check * psi) @ inverse.T, -1, 0)
    held_out = (check.reshape(-1, check.shape[-1]) @ path).reshape(*pull.shape, -1)
    held_out -= pull[..., None] * left_out[:, None]
    return path, held_out


def _blend(name: str, paths: list[Term], held_out: np.ndarray, targets: np.ndarray) -> Regression:
    """Average over the penalties, by a tempered likelihood: steadier than taking the best."""
    errors = held_out - targets
    loss = np.einsum("lvnk,lvnk->lk", errors, errors) + 1e-300
    weights = (loss.min(axis=0) / loss) ** (len(targets) / 4)
    weights /= weights.sum(axis=0)
    terms = [(features, np.einsum("lk,lmk->mk", weights, path)) for features, path in paths]
    return Regression(terms, np.einsum("lk,lvnk->vnk", weights, held_out), {name: weights.sum(axis=0)})


def _stack(errors: np.ndarray) -> np.ndarray:
    """Weights (C, K) from C regressions' errors (C, V, N, K): add to an average whichever helps it most.

    The first, the simplest, stands alone unless the average beats it by more than choosing could by luck.
    """
    flat = errors.reshape(len(errors), -1, errors.shape[-1]).transpose(2, 0, 1)
    gram = flat @ flat.mT
    counts = np.zeros(gram.shape[:2])
    for _ in range(_STACKED):
        added = 2 * np.einsum("kab,kb->ka", gram, counts) + np.diagonal(gram, axis1=1, axis2=2)
        counts[np.arange(len(counts)), added.argmin(axis=1)] += 1
    weights = counts / _STACKED
    stacked = np.einsum("ka,kab,kb->k", weights, gram, weights)
    weights[stacked > (1 - 3 / errors.shape[2]) * gram[:, 0, 0]] = np.eye(len(errors))[0]
    return weights.T
