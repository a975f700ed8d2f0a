"""Could the prior have produced the observation?

The observation joins the noisy members in one pool, and every step treats all N + 1 alike. If the prior is
true, its rank among them is therefore uniform, whatever the distribution and the number of values.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from belkit.stats.inputs import Noise, members, one_observation

METHODS = ("mahalanobis", "lof", "isolation_forest", "one_class_svm")
_MAX_COMPONENTS = 100
_MAX_EXACT = 1500


@dataclass(frozen=True, eq=False)
class RankTest:
    """An observation's `distance` among the `member_distances` (N,) of members treated as it was.

    It is `falsified` when `distance` is above `threshold`, that is when `p_value` is at most the level.
    """

    falsified: bool
    p_value: float
    distance: float
    threshold: float
    member_distances: np.ndarray


@dataclass(frozen=True, eq=False)
class Falsification(RankTest):
    """A `RankTest` of the prior.

    `components` counts the leading components and `gaps` the unobserved values skipped.
    `outside_components` says that the distance comes from the misfit that those components leave.
    """

    method: str
    components: int
    outside_components: bool
    gaps: int


def falsify(
    d: Any,
    d_obs: Any,
    noise: Any = 0.0,
    seed: int = 0,
    *,
    method: str = "mahalanobis",
    variance: float = 0.9,
    level: float = 0.05,
) -> Falsification:
    """Test one observation `d_obs` (p,) against the noise-free prior data `d` (N, p).

    The distance is the larger of two. One is MD (eq. 3), or another of `METHODS`, in the leading
    components, which hold `variance` of the signal. The other is the misfit outside them, put on the same
    scale. A true prior is rejected with probability `level`. `noise` is as in `Noise.of`.
    """
    if method not in METHODS:
        raise ValueError(f"method is {method!r}. Choose one of {', '.join(METHODS)}.")
    if not 0 < variance <= 1:
        raise ValueError(f"variance is {variance}, but must be a share above 0 and at most 1, such as 0.9.")
    prior = members(d, "d")
    error = Noise.of(noise, prior)
    observed = one_observation(d_obs, prior, error)
    seen, rng = ~np.isnan(observed), np.random.default_rng(seed)
    pool = _whitened_pool(prior.values[:, seen], observed[seen], error.subset(seen), rng)
    leading, rest = _split(pool, variance, rng)
    inside = _outlyingness(leading, method, rng)
    outside = _on_scale_of(inside, rest) if leading.shape[1] < pool.shape[1] else inside
    distances = np.maximum(inside, outside)
    return Falsification(
        **vars(rank_test(distances[-1], distances[:-1], level)),
        method=method,
        components=leading.shape[1],
        outside_components=bool(outside[-1] > inside[-1]),
        gaps=int((~seen & ~prior.outside).sum()),
    )


def rank_test(distance: float, member_distances: np.ndarray, level: float) -> RankTest:
    """Rank `distance` among N others that are exchangeable with it if nothing is wrong."""
    slots = len(member_distances) + 1
    if not 1 / slots <= level < 1:
        raise ValueError(
            f"level is {level}, but {slots - 1} members can test only from {1 / slots:.3g} to below 1. "
            "Give a share such as 0.05, or more members."
        )
    threshold = float(np.sort(member_distances)[-int(level * slots + 1e-9)])
    p_value = float(1 + (member_distances >= distance).sum()) / slots
    return RankTest(bool(distance > threshold), p_value, float(distance), threshold, member_distances)


def _whitened_pool(d: np.ndarray, observed: np.ndarray, noise: Noise, rng: np.random.Generator) -> np.ndarray:
    """The noisy members and, last, the observation: centred, in units of the noise, (N + 1, p)."""
    pool = np.vstack([d, observed])
    pool[:-1] += noise.draw(rng, len(d))
    pool -= pool.mean(axis=0)
    pool = noise.whiten(pool)
    # Exact values get the noise floor, the observation too, so that neither ties nor rounding decide a rank.
    exact = noise.sd == 0
    jitter = rng.standard_normal((len(pool), exact.sum()))
    pool[:, exact] += jitter - jitter.mean(axis=0)
    return pool


def _split(pool: np.ndarray, variance: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each row's standardised leading scores (n, k), and its distance outside them (n,).

    Components too weak to tell from noise, or too many to estimate, share one variance: that of the
    strongest of them. Their own estimates are too small, and would make every row look alike.
    """
    n, p = pool.shape
    variances, basis = _components(pool, min(n // 4, _MAX_COMPONENTS) + 1, rng)
    # Marchenko and Pastur's edge: the largest variance that unit noise alone would show.
    floor = max((1 + np.sqrt(p / n)) ** 2, 1e-12 * variances[0], variances[-1] if len(variances) < p else 0)
    basis = basis[:, : max(1, (variances > floor).sum())]
    signal = np.cumsum(variances[: basis.shape[1]])
    k = 1 + np.searchsorted(signal, variance * signal[-1])
    scores, residual = basis * np.sqrt(n - 1), basis @ (basis.T @ pool)
    residual -= pool
    rest = (scores[:, k:] ** 2).sum(axis=1) + np.einsum("ij,ij->i", residual, residual) / floor
    # A row pulls the components towards itself, which shrinks its own residual by its leverage.
    leverage = (basis[:, :k] ** 2).sum(axis=1)
    return scores[:, :k], np.sqrt(rest / (1 - leverage))


def _components(x: np.ndarray, k: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Up to k leading variances of the centred `x`, and their scores as orthonormal columns (n, k)."""
    n, p = x.shape
    if min(n, p) > _MAX_EXACT:
        sketch = x.T @ (x @ rng.standard_normal((p, 2 * k)))
        x = x @ np.linalg.qr(sketch)[0]
    wide = x.shape[1] > n
    squares, vectors = np.linalg.eigh(x @ x.T if wide else x.T @ x)
    squares, vectors = squares[::-1][:k], vectors[:, ::-1][:, :k]
    return squares / (n - 1), vectors if wide else np.linalg.qr(x @ vectors)[0]


def _outlyingness(scores: np.ndarray, method: str, rng: np.random.Generator) -> np.ndarray:
    if method == "lof":
        from sklearn.neighbors import LocalOutlierFactor

        return -LocalOutlierFactor(min(20, len(scores) // 2)).fit(scores).negative_outlier_factor_
    if method == "isolation_forest":
        from sklearn.ensemble import IsolationForest

        return -IsolationForest(random_state=rng.integers(2**31)).fit(scores).score_samples(scores)
    if method == "one_class_svm":
        from sklearn.svm import OneClassSVM

        # A wide kernel, or every point on the rim is its own support and they all tie.
        support = OneClassSVM(nu=0.5, gamma=0.25 / scores.shape[1]).fit(scores).score_samples(scores)
        return np.log(support.max() / support)
    return np.linalg.norm(scores, axis=1)


def _on_scale_of(reference: np.ndarray, x: np.ndarray) -> np.ndarray:
    """`x`, stretched to `reference`'s median and 95th percentile so that each raises half the alarms."""
    (middle, high), (to_middle, to_high) = np.quantile([x, reference], [0.5, 0.95], axis=1).T
    return to_middle + (x - middle) * (to_high - to_middle) / (high - middle or 1.0)
