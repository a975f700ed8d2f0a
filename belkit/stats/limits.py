"""What every member respects, and so every sample must: signs, bounds, order and sums."""

from dataclasses import dataclass
from math import prod

import numpy as np

_ROUND_OFF = 1e-9


@dataclass(frozen=True, eq=False)
class Limits:
    """`lower` and `upper` (q,) may be infinite. Each of `runs` selects columns in an order that never falls.

    The columns `tied` obey exact linear relations: x[tied] @ `normals` = `offsets`.
    """

    lower: np.ndarray
    upper: np.ndarray
    slack: np.ndarray
    runs: list[slice]
    tied: np.ndarray
    normals: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, shape: tuple[int, ...]) -> "Limits":
        """The limits of distinct members `x` (N, q), each of which had `shape` before it was flattened."""
        low, high = x.min(axis=0), x.max(axis=0)
        slack = _ROUND_OFF * np.maximum(np.abs(low), np.abs(high))
        lower, upper = _floor(x - low <= slack, low), -_floor(high - x <= slack, -high)
        runs = _runs(x, slack, shape or (1,))
        for run in runs:
            lower[run] = np.maximum.accumulate(lower[run])
            upper[run] = np.minimum.accumulate(upper[run][::-1])[::-1]
        tied, normals = _relations(x, slack)
        return cls(lower, upper, slack, runs, tied, normals, x[:, tied].mean(axis=0) @ normals)

    def impose(self, samples: np.ndarray) -> np.ndarray:
        """Move `samples` (n, q) within the limits, in place. Bounds and order hold exactly."""
        self._bound_and_order(samples)
        rows, size = np.arange(len(samples)), np.abs(samples[:, self.tied]).max(initial=0)
        for _ in range(100):
            misfit = samples[np.ix_(rows, self.tied)] @ self.normals - self.offsets
            wrong = (np.abs(misfit) > 10 * _ROUND_OFF * size).any(axis=1)
            if not wrong.any():
                break
            rows = rows[wrong]
            moved = samples[rows]
            moved[:, self.tied] -= misfit[wrong] @ self.normals.T
            # Round-off must not lift a value off its bound: no leak is exactly zero.
            for bound in (self.lower, self.upper):
                np.copyto(moved, bound, where=np.abs(moved - bound) < self.slack)
            samples[rows] = self._bound_and_order(moved)
        return samples

    def _bound_and_order(self, samples: np.ndarray) -> np.ndarray:
        # Sorting keeps each value's spread, where a running maximum would bias it upwards.
        np.clip(samples, self.lower, self.upper, out=samples)
        for run in self.runs:
            samples[:, run].sort(axis=1)
        return samples


def _floor(at_lowest: np.ndarray, low: np.ndarray) -> np.ndarray:
    """The lowest value where several members sit on it; otherwise zero, if none is negative."""
    return np.where(at_lowest.sum(axis=0) >= min(2, len(at_lowest)), low, np.where(low >= 0, 0.0, -np.inf))


def _runs(x: np.ndarray, slack: np.ndarray, shape: tuple[int, ...]) -> list[slice]:
    """Stretches that rise or fall in every member, along the axis of `shape` that has the most."""
    links = [_links(x, slack, shape, axis) for axis in range(len(shape))]
    axis = int(np.argmax([(rising ^ falling).sum() for rising, falling in links]))
    stride = prod(shape[axis + 1 :])
    place = np.moveaxis(np.arange(x.shape[1]).reshape(shape), axis, -1).ravel()
    rising, falling = links[axis]
    runs = []
    for linked, step in ((rising, stride), (falling, -stride)):
        edges = np.flatnonzero(np.diff(linked, prepend=False)).reshape(-1, 2)
        for first, last in place[edges][:, :: np.sign(step)].tolist():
            runs.append(slice(first, last + step if last + step >= 0 else None, step))
    return runs


def _links(x: np.ndarray, slack: np.ndarray, shape: tuple[int, ...], axis: int) -> list[np.ndarray]:
    """Whether the next value along `axis` is never lower, and never higher: flat, with that axis fastest."""
    steps = np.diff(x.reshape(-1, *shape), axis=axis + 1, append=np.nan)
    margin = slack.reshape(shape)
    both = steps.min(axis=0) >= -margin, steps.max(axis=0) <= margin
    return [np.moveaxis(linked, axis, -1).ravel() for linked in both]


def _relations(x: np.ndarray, slack: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Columns, and an orthonormal basis of the sums of them that are the same in every member.

    Columns in which few members move are left out, since those depend on each other by chance.
    """
    tied = np.flatnonzero((np.abs(np.diff(x, axis=0)) > slack).mean(axis=0) > 0.15)
    if not 1 < len(tied) <= min(len(x) - 10, 500):
        return tied[:0], np.empty((0, 0))
    centred = x[:, tied] - x[:, tied].mean(axis=0)
    sd = centred.std(axis=0)
    _, singular, vectors = np.linalg.svd(np.linalg.qr(centred / sd, mode="r"))
    normals = np.linalg.qr((vectors[singular < _ROUND_OFF * singular[0]] / sd).T)[0]
    return tied if normals.size else tied[:0], normals if normals.size else np.empty((0, 0))
