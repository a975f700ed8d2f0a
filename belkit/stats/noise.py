"""Measurement error: a standard deviation for each value, and the correlation of errors that go together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from belkit.stats.inputs import Members
from belkit.stats.labels import in_order_of, match

ERROR_YEARS = 1.0
_FLOOR = 1e-6


@dataclass(frozen=True, eq=False)
class Correlation:
    """The correlation `matrix` of some errors. It is decomposed once, however many `Noise`s share it."""

    matrix: np.ndarray

    @cached_property
    def roots(self) -> tuple[np.ndarray, np.ndarray]:
        """The symmetric square root, and its inverse."""
        variances, vectors = np.linalg.eigh(self.matrix)
        if variances[0] < -1e-6 or not np.allclose(self.matrix, self.matrix.T, atol=1e-6):
            raise ValueError(
                "noise is a matrix but no covariance: it must be symmetric and positive semi-definite. "
                "For independent errors, give one standard deviation per value."
            )
        root = np.sqrt(np.maximum(variances, _FLOOR**2))
        return (vectors * root) @ vectors.T, (vectors / root) @ vectors.T


@dataclass(frozen=True, eq=False)
class Noise:
    """Gaussian error on p values. It serves wherever `noise` is asked for, and spares the work on a matrix.

    `sd` (p,) is its standard deviation and may be zero. `scale` (p,) is `sd` with each zero replaced by
    `exact_scale`, so it can divide. Errors are independent but for `blocks`: positions, and their correlation.
    """

    sd: np.ndarray
    scale: np.ndarray
    blocks: tuple[tuple[np.ndarray, Correlation], ...] = ()

    @classmethod
    def of(cls, noise: Any, d: Members) -> "Noise":
        """Read one standard deviation, one per value of `d`, a (p, p) covariance, or a `Noise`."""
        ready, p = isinstance(noise, Noise), d.values.shape[1]
        given = noise.sd if ready else _in_order_of(d, noise)
        if given.shape in {(p,), d.shape}:
            given = np.where(d.outside, 0.0, given.reshape(p))
        if given.shape not in {(), (p,), (p, p)}:
            raise ValueError(
                f"noise has shape {given.shape}, but d has {p} values. "
                f"Give one standard deviation, {p} of them, or a {p} x {p} covariance."
            )
        diagonal = np.diag(given) if given.ndim == 2 else np.broadcast_to(given, p)
        if diagonal.min() < 0:
            raise ValueError(f"noise is negative at {d.label(diagonal.argmin())}. It must be zero or more.")
        read = cls.of_blocks([given if given.ndim else diagonal])
        scale = read.sd.copy()
        scale[read.sd == 0] = exact_scale(d.values[:, read.sd == 0])
        return cls(read.sd, scale, noise.blocks if ready else read.blocks)

    @classmethod
    def of_blocks(cls, parts: Sequence[Any]) -> "Noise":
        """Instruments that err independently, side by side: for each, its deviations (p,) or covariance (p, p).

        Exact values have a `scale` of 1 until `Noise.of` has shown it their data.

        >>> Noise.of_blocks([[0.1, 0.2], [[4, 1], [1, 9]]]).sd
        array([0.1, 0.2, 2. , 3. ])
        """
        sd, blocks = np.empty(0), []
        for part in (np.atleast_1d(np.asarray(each, dtype=float)) for each in parts):
            if not np.isfinite(part).all():
                raise ValueError("noise is missing, NaN or infinite. Give a standard deviation in d's units.")
            diagonal = np.diag(part) if part.ndim == 2 else part
            if part.shape not in {(len(part),), (len(part),) * 2} or (diagonal < 0).any():
                raise ValueError("Each part of noise must be deviations of zero or more, or a covariance.")
            if part.ndim == 2:
                blocks += [(len(sd) + at, correlation) for at, correlation in _blocks(part)]
            sd = np.r_[sd, np.sqrt(diagonal) if part.ndim == 2 else diagonal]
        return cls(sd, np.where(sd > 0, sd, 1.0), tuple(blocks))

    def draw(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """n errors, (n, p)."""
        z = rng.standard_normal((n, len(self.sd)))
        for at, correlation in self.blocks:
            z[:, at] = z[:, at] @ correlation.roots[0]
        z *= self.sd
        return z

    def whiten(self, x: np.ndarray) -> np.ndarray:
        """`x` (..., p) in units in which the error is independent with variance one: C_e^(-1/2) x."""
        x = x / self.scale
        for at, correlation in self.blocks:
            x[..., at] = x[..., at] @ correlation.roots[1]
        return x

    def subset(self, mask: np.ndarray) -> "Noise":
        """The error on the values that the boolean `mask` selects."""
        place, blocks = np.cumsum(mask) - 1, []
        for at, whole in self.blocks:
            kept = mask[at]
            if kept.sum() > 1:
                part = whole if kept.all() else Correlation(whole.matrix[np.ix_(kept, kept)])
                blocks.append((place[at[kept]], part))
        return replace(self, sd=self.sd[mask], scale=self.scale[mask], blocks=tuple(blocks))


def lasting_errors(
    years: Any, deviation: Any, error_years: float | None = None, drift: float = 0.0, offset: float = 0.0
) -> np.ndarray:
    """The covariance (p, p) of one gauge's errors at `years` (p,), counted from its baseline.

    An error of `deviation`, one number or (p,), may be new at each reading or may last, with a correlation of
    exp(-interval / `error_years`). Few know which, so every pattern of errors gets the larger of the two
    variances. Frequent readings then neither average a lasting error away nor fail for their jitter.
    `error_years` is 1 if None, and 0 for independent readings. `drift` is the deviation of a steady drift a
    year, and `offset` that of the baseline.

    >>> lasting_errors([1, 2], 2.0, 0, offset=1)
    array([[5., 1.],
           [1., 5.]])
    """
    years, lasts = np.asarray(years, dtype=float), ERROR_YEARS if error_years is None else error_years
    for name, value in {
        "deviation": deviation,
        "error_years": lasts,
        "drift": drift,
        "offset": offset,
    }.items():
        if not np.all(np.isfinite(value) & (np.asarray(value) >= 0)):
            raise ValueError(f"{name} is {value}, but must be finite, and zero or more.")
    if years.ndim != 1 or not np.isfinite(years).all() or np.shape(deviation) not in {(), years.shape}:
        raise ValueError("Give a finite year for each reading, and one deviation or one for each reading.")
    shared = np.eye(len(years))
    if lasts > 0:
        variances, patterns = np.linalg.eigh(np.exp(-np.abs(years[:, None] - years) / lasts))
        excess = patterns[:, variances > 1] * np.sqrt(variances[variances > 1] - 1)
        shared += excess @ excess.T
    return shared * np.outer(deviation, deviation) + drift**2 * np.outer(years, years) + offset**2


def exact_scale(x: np.ndarray) -> np.ndarray:
    """What stands in for no noise: a millionth of each column's own spread, or of its size if it has none."""
    spread, size = x.std(axis=0), np.abs(x).max(axis=0)
    return _FLOOR * np.where(spread > 1e-9 * size, spread, np.where(size > 0, size, 1.0))


def _in_order_of(d: Members, noise: Any) -> np.ndarray:
    if isinstance(noise, pd.DataFrame) and d.labels is not None:
        rows, columns = (match(d.labels, labels, "d", "noise") for labels in noise.axes)
        return noise.to_numpy(dtype=float)[rows][:, columns]
    return in_order_of(d.labels, noise, "d", "noise")


def _blocks(covariance: np.ndarray) -> list[tuple[np.ndarray, Correlation]]:
    """The sets of values whose errors go together, each checked to be a covariance."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    block = connected_components(csr_array(covariance != 0), directed=False)[1]
    found = []
    for number in np.flatnonzero(np.bincount(block) > 1):
        at = np.flatnonzero(block == number)
        sd = np.maximum(np.sqrt(covariance[at, at]), 1e-100)
        matrix = covariance[np.ix_(at, at)] / np.outer(sd, sd)
        np.fill_diagonal(matrix, 1.0)
        found.append((at, Correlation(matrix)))
        _ = found[-1][1].roots
    return found
