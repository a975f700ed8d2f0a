"""Group responses into classes by k-medoids."""

from typing import Any

import numpy as np

from belkit.stats.inputs import members

_MAX_CANDIDATES = 1000
_MAX_CLUSTERS = 100


def cluster(responses: Any, clusters: int = 3, seed: int = 0) -> np.ndarray:
    """Each member's class, (N,), in the order of `responses`.

    `responses` are scalars, curves or maps, compared by Euclidean distance, and classes are numbered by
    rising mean response. A square, symmetric matrix with a zero diagonal is taken as the distances.
    There are fewer classes than `clusters` when there are fewer distinct responses.

    >>> cluster([5.0, 0.0] * 10, clusters=2)[:4]
    array([1, 0, 1, 0])
    """
    values = members(responses, "responses").values
    most = min(len(values) // 2, _MAX_CLUSTERS)
    if not isinstance(clusters, int | np.integer) or not 2 <= clusters <= most:
        raise ValueError(f"clusters is {clusters}. With {len(values)} members, ask for 2 to {most}.")
    given = is_distance_matrix(values)
    x = values if given else values - values.mean(axis=0)
    pool = _candidates(np.einsum("ij,ij->i", x, x), seed)
    among = x[np.ix_(pool, pool)] if given else _distances(x if len(pool) == len(x) else x[pool])
    medoids = pool[_medoids(among, clusters)]
    medoids = medoids[np.argsort(x[medoids].sum(axis=1))]
    distances = x[:, medoids] if given else (x[medoids] ** 2).sum(axis=1) - 2 * x @ x[medoids].T
    return np.unique(distances.argmin(axis=1), return_inverse=True)[1]


def is_distance_matrix(x: np.ndarray) -> bool:
    """Whether `x` (N, p) is square, symmetric, not negative and, to rounding, zero on its diagonal."""
    if x.shape[0] != x.shape[1] or x.min() < 0:
        return False
    tolerance = 1e-6 * x.max()
    return x.diagonal().max() <= tolerance and all(
        np.abs(row - column).max() <= tolerance for row, column in zip(x, x.T, strict=True)
    )


def _candidates(remoteness: np.ndarray, seed: int) -> np.ndarray:
    """The members among which medoids are sought: all, or a sample, so that memory does not grow as N^2."""
    if len(remoteness) <= _MAX_CANDIDATES:
        return np.arange(len(remoteness))
    sample = np.random.default_rng(seed).choice(len(remoteness), _MAX_CANDIDATES, replace=False)
    # A sample can miss the only few members that leak.
    return np.union1d(sample, remoteness.argmax())


def _distances(x: np.ndarray) -> np.ndarray:
    products = x @ x.T
    squares = products.diagonal()
    distances = squares[:, None] + squares - 2 * products
    return np.sqrt(np.where(distances > 1e-13 * squares, distances, 0.0))


def _medoids(distances: np.ndarray, k: int) -> list[int]:
    """Partitioning around medoids: add the best one at a time, then swap while the total distance falls."""

    def best_beside(others: list[int]) -> tuple[int, float]:
        nearest = distances[others].min(axis=0, initial=np.inf)
        totals = np.minimum(distances, nearest).sum(axis=1)
        return int(totals.argmin()), totals.min()

    medoids: list[int] = []
    total = np.inf
    while len(medoids) < k and total > 0:
        medoid, total = best_beside(medoids)
        medoids.append(medoid)
    settled = 0
    while settled < len(medoids):
        medoid, swapped = best_beside(medoids[1:])
        better = swapped < total * (1 - 1e-12)
        medoids = [*medoids[1:], medoid if better else medoids[0]]
        total, settled = (swapped, 1) if better else (total, settled + 1)
    return medoids
