"""Canonical correlation analysis, by one singular value decomposition."""

from dataclasses import dataclass

import numpy as np


def covariance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The covariance of `a` (..., N, i) with `b` (..., N, j), (..., i, j): the paper's eqs. 12 and 13."""
    a, b = a - a.mean(axis=-2, keepdims=True), b - b.mean(axis=-2, keepdims=True)
    return a.mT @ b / (a.shape[-2] - 1)


@dataclass(frozen=True, eq=False)
class Cca:
    """Weights that turn centred scores into canonical variates: dc = d @ data, hc = h @ forecast.

    `data` is (..., kd, k), `forecast` (..., kh, k) and `correlations` (..., k), falling; k = min(kd, kh).
    `loadings` (..., k, kh) turn hc back into scores. Leading axes hold separate problems.
    """

    data: np.ndarray
    forecast: np.ndarray
    loadings: np.ndarray
    correlations: np.ndarray

    @classmethod
    def fit(cls, d: np.ndarray, h: np.ndarray, noise_variance: float = 0.0) -> "Cca":
        """Relate `d` (..., N, kd), as if independent noise were added to it, to `h` (..., N, kh)."""
        c_h = covariance(h, h)
        white_d = _whitener(covariance(d, d) + noise_variance * np.eye(d.shape[-1]))
        white_h = _whitener(c_h)
        left, correlations, right = np.linalg.svd(
            white_d.mT @ covariance(d, h) @ white_h, full_matrices=False
        )
        forecast = white_h @ right.mT
        return cls(white_d @ left, forecast, forecast.mT @ c_h, np.minimum(correlations, 1.0))


def _whitener(c: np.ndarray) -> np.ndarray:
    """W with W' C W = I. The small ridge lets a score be constant, or repeat another."""
    diagonal = np.diagonal(c, axis1=-2, axis2=-1)[..., None]
    ridge = 1e-10 * diagonal + 1e-18 * diagonal.max(axis=-2, keepdims=True) + 1e-200
    return np.linalg.inv(np.linalg.cholesky(c + ridge * np.eye(c.shape[-1]))).mT
