"""Features for kernel regression: which differences between data matter, and how fast likeness fades.

The data x (..., r) are principal scores whose noise has variance one. A metric (j, j) maps the first j of
them to a space where distances are Euclidean.
"""

from dataclasses import dataclass

import numpy as np

INPUTS = 60


@dataclass(frozen=True, eq=False)
class Kernel:
    """1 / (1 + |u - c|^2) + u.c / 2, between u = x @ `metric` and each of the `centres` c (M, j).

    The first term bends on every scale, and the second carries a trend beyond the members.
    """

    metric: np.ndarray
    centres: np.ndarray

    @classmethod
    def at(cls, centres: np.ndarray, metric: np.ndarray, width: float) -> "Kernel":
        """A kernel at the data `centres` (M, r), `width` times as wide as they are spread."""
        x = centres[:, : len(metric)]
        # Measured from the first, centres that are all the same have no spread, not even by round-off.
        apart = (x - x[0]) @ metric
        size = width * (np.sqrt(apart.var(axis=0).sum()) or 1.0)
        return cls(metric / size, x @ metric / size)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Features (..., M) of data (..., r)."""
        u = x[..., : len(self.metric)] @ self.metric
        flat = u.reshape(-1, u.shape[-1])
        features = _closeness(flat, self.centres)
        features += flat @ (self.centres.T / 2)
        return features.reshape(*u.shape[:-1], len(self.centres))


def sphered(x: np.ndarray, degree: float) -> np.ndarray:
    """A metric that mutes the components lost in noise and, as `degree` nears 1, weighs the others alike."""
    variances = x[:, :INPUTS].var(axis=0)
    return np.diag(variances / (variances + 1) ** (1 + degree / 2))


def learned(x: np.ndarray, targets: np.ndarray, steps: int = 4) -> np.ndarray:
    """A metric that stretches the directions in which `targets` (N, K) change.

    Each step fits a kernel regression and takes a root of the mean outer product of its gradients.
    """
    start = metric = sphered(x, 0.7)
    targets = targets - targets.mean(axis=0)
    for _ in range(steps):
        kernel = Kernel.at(x, metric, 2.0)
        u = kernel.centres
        k = _closeness(u, u)
        weights = np.linalg.solve(k + 0.01 * np.eye(len(u)), targets).T[..., None]
        k *= k
        gradients = ((k @ weights) * u - k @ (weights * u)).reshape(-1, u.shape[1])
        gradients = gradients @ (kernel.metric.T / np.maximum(np.diag(start), 1e-100))
        squares, axes = np.linalg.eigh(gradients.T @ gradients)
        metric = start @ axes * np.maximum(squares, 0) ** 0.25
    return metric


def _closeness(u: np.ndarray, centres: np.ndarray) -> np.ndarray:
    k = u @ (-2 * centres.T)
    k += 1 + (centres**2).sum(axis=1)
    k += (u**2).sum(axis=-1, keepdims=True)
    return np.reciprocal(k, out=k)
