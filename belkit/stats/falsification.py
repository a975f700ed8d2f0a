"""Could the prior have produced the observation?

The observation joins the noisy members in one pool, and every step treats all N + 1 alike. If the prior is
true, its rank among them is therefore uniform, whatever the distribution and the number of values.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from belkit.stats.inputs import Members, members, named_sets, one_observation, require_share
from belkit.stats.noise import Noise, exact_scale
from belkit.stats.steps import Pca
from belkit.stats.steps.scales import standardised

METHODS = ("mahalanobis", "lof", "isolation_forest", "one_class_svm")
_MAX_COMPONENTS = 100
# A row is alone if its gap is this many times its neighbours' width, or if in most values it lies
# this many noise deviations clear of all the other rows.
_ALONE, _CLEAR = 2.0, 10.0
# A curve is so many values in a row, each with this correlation to the next.
_SHORTEST_CURVE, _SMOOTH = 8, 0.9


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
    `by_instrument` holds each instrument's p-value when tested alone, and `failed` names those to blame.
    If the prior is falsified and none is named, the instruments contradict each other.
    """

    method: str
    components: int
    outside_components: bool
    gaps: int
    by_instrument: pd.Series
    failed: list[Hashable]


def falsify(
    d: Any,
    d_obs: Any,
    noise: Any = 0.0,
    seed: int = 0,
    *,
    instruments: Any = None,
    method: str = "mahalanobis",
    variance: float = 0.9,
    level: float = 0.05,
) -> Falsification:
    """Test one observation `d_obs` (p,) against the noise-free prior data `d` (N, p).

    The distance is the largest of five, put on the scale of the first: MD (eq. 3), or another of `METHODS`,
    in the leading components, which hold `variance` of the signal; of the misfit outside them, the whole,
    the median and the worst run of neighbouring values; and the gap to the nearest members. A true prior is
    rejected with probability `level`. `noise` is a deviation in d's units, one per value, or a covariance.

    `instruments` (p,) names each value's instrument. Each is then also tested alone, so that a survey of many
    values cannot hide a failing gauge, and the tests share the one `level`. Without it, smooth curves
    are tested apart from the other values, if those outnumber them.
    """
    if method not in METHODS:
        raise ValueError(f"method is {method!r}. Choose one of {', '.join(METHODS)}.")
    require_share("variance", variance)
    prior = members(d, "d")
    error = Noise.of(noise, prior)
    observed = one_observation(d_obs, prior, error)
    # A stream of its own: data made from the same seed must not be correlated with their noise.
    seen, rng = ~np.isnan(observed), np.random.default_rng([seed, 0xFA15])
    if instruments is None:
        sets = _curves_and_rest(prior, seen)
    else:
        sets = named_sets(prior, instruments, ("d", "instruments"))
    names = {name: np.isin(np.flatnonzero(seen), at) for name, at in sets.items() if seen[at].any()}
    error = error.subset(seen)
    pool = np.vstack([prior.values[:, seen] + error.draw(rng, len(prior.values)), observed[seen]])
    # Only chance would rank an observation that every member gives.
    agreed = (prior.values[:, seen] == observed[seen]).all(axis=0)

    def test(part: np.ndarray) -> tuple[np.ndarray, int, bool]:
        among_all = np.zeros_like(seen)
        among_all[seen] = part
        whitened = _whitened(pool[:, part], error.subset(part), rng)
        found = _distances(whitened, _orders(prior.shape, among_all), method, variance, rng)
        found[0][-1] *= not agreed[part].all()
        return found

    distances, components, outside = test(np.ones(len(agreed), dtype=bool))
    alone = {name: test(part)[0] if len(names) > 1 else distances for name, part in names.items()}
    p_values = pd.Series(
        {name: rank_test(x[-1], x[:-1], level).p_value for name, x in alone.items()}, dtype=float
    )
    if len(names) > 1:
        surprises = np.array([_surprise(x) for x in (*alone.values(), distances)])
        alone, distances = dict(zip(alone, surprises[:-1], strict=True)), surprises.max(axis=0)
    verdict = rank_test(distances[-1], distances[:-1], level)
    failed = [name for name, x in alone.items() if x[-1] > verdict.threshold]
    if verdict.falsified and not failed:
        failed = list(p_values.index[p_values <= level])
    return Falsification(
        **vars(verdict),
        method=method,
        components=components,
        outside_components=outside,
        gaps=int((~seen & ~prior.outside).sum()),
        by_instrument=p_values,
        failed=failed,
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


def _distances(
    pool: np.ndarray, orders: list[Any], method: str, variance: float, rng: np.random.Generator
) -> tuple[np.ndarray, int, bool]:
    """Each row's distance (n,), the number of leading components, and whether the last row's lies outside them."""
    leading, rest, residual = _split(pool, variance)
    inside = outside = _outlyingness(leading, method, rng)
    if leading.shape[1] < pool.shape[1]:
        outside = _on_scale_of(inside, rest)
    if residual.any():
        runs = [_worst_run(residual[:, order]) for order in orders]
        # A nonlinear prior leaves large residuals in a few values. The median sees past them.
        for misfit in (np.max(runs, axis=0), np.median(np.abs(residual), axis=1)):
            outside = np.maximum(outside, _on_scale_of(inside, misfit))
    distances = np.maximum(inside, outside)
    isolation = _isolation(pool, leading)
    distances = np.maximum(distances, np.quantile(distances, 0.95) * isolation * (isolation > 1))
    return distances, leading.shape[1], bool(inside[-1] < outside[-1] == distances[-1])


def _surprise(distances: np.ndarray) -> np.ndarray:
    """One test's distances (n,) on a scale that all tests share: -log of the share of rows as far out.

    Sizes only break the ties between tests. Otherwise the one with the heaviest tail, such as a gauge that
    sees a rare leak, would take all the false alarms and leave the others no power.
    """
    farther = len(distances) - np.searchsorted(np.sort(distances), distances) - 1
    middle, upper = np.quantile(distances, [0.5, 0.75])
    size = (distances - middle).clip(0) / (upper - middle or 1.0)
    return -np.log((farther + 1 / (1 + size)) / len(distances))


def _curves_and_rest(d: Members, seen: np.ndarray) -> dict[Hashable, np.ndarray]:
    """Where a few smooth curves in time lie among many other values, the columns of each kind. Else nothing."""
    order, linked = d.series[0]
    z = standardised(d.values[:, order])
    smooth = linked & (np.einsum("ij,ij->j", z[:, :-1], z[:, 1:]) > _SMOOTH * len(z))
    stretch = np.r_[0, np.cumsum(~smooth)]
    on_curve = np.bincount(stretch)[stretch] >= _SHORTEST_CURVE
    curves, rest = order[on_curve], order[~on_curve & z.any(axis=0)]
    return {"curves": curves, "other values": rest} if 0 < seen[curves].sum() < seen[rest].sum() else {}


def _whitened(pool: np.ndarray, noise: Noise, rng: np.random.Generator) -> np.ndarray:
    """The noisy members and, last, the observation (N + 1, p): centred, and in units of the noise."""
    # Exact values get the pool's own floor, the observation too, so that neither ties nor rounding decide a rank.
    exact, scale = noise.sd == 0, noise.sd.copy()
    scale[exact] = exact_scale(pool[:, exact])
    pool = replace(noise, scale=scale).whiten(pool - pool.mean(axis=0))
    pool[:, exact] += rng.standard_normal((len(pool), exact.sum()))
    return pool


def _split(pool: np.ndarray, variance: float) -> tuple[np.ndarray, ...]:
    """Each row's standardised leading scores (n, k), distance outside them (n,) and residual (n, p).

    Components too weak to tell from noise, or too many to estimate, share one variance: that of the
    strongest of them. Their own estimates are too small, and would make every row look alike.
    """
    n, p = pool.shape
    pca, most = Pca.fit(pool), min(n // 4, _MAX_COMPONENTS)
    # Marchenko and Pastur's edge: the largest variance that unit noise alone would show.
    floor = max((1 + np.sqrt(p / n)) ** 2, pca.variances[most:].max(initial=0))
    pca = pca.leading(max(1, (pca.variances > floor).sum()))
    signal = np.cumsum(pca.variances)
    k = 1 + np.searchsorted(signal, variance * signal[-1])
    scores = pca.transform(pool)
    residual = pool - pca.inverse(scores) if len(signal) < p else np.zeros_like(pool)
    scores /= np.sqrt(pca.variances)
    rest = (scores[:, k:] ** 2).sum(axis=1) + np.einsum("ij,ij->i", residual, residual) / floor
    # A row pulls the components towards itself, which shrinks its own residual by its leverage.
    leverage = (scores[:, :k] ** 2).sum(axis=1) / n
    return scores[:, :k], np.sqrt(rest / (1 - leverage)), residual


def _orders(shape: tuple[int, ...], seen: np.ndarray) -> list[Any]:
    """The observed values in stored order and, since either axis of a table may be time, transposed."""
    if len(shape) < 2:
        return [slice(None)]
    transposed = np.arange(len(seen)).reshape(shape).T.ravel()
    return [slice(None), (np.cumsum(seen) - 1)[transposed[seen[transposed]]]]


def _worst_run(residual: np.ndarray) -> np.ndarray:
    """Each row's largest sum over 1, 2, 4, ... neighbours, or jump between two such: a spike, a drift or a step.

    Each is measured by its size in the other rows, so values that the components fit badly hide no others.
    """
    n, p = residual.shape
    totals, worst = np.cumsum(np.c_[np.zeros(n), residual], axis=1), np.zeros(n)
    for width in 2 ** np.arange(p.bit_length()):
        stride = max(width // 4, 1)
        sums = (totals[:, width::stride] - totals[:, :-width:stride]) / np.sqrt(width)
        jumps = (sums[:, width // stride :] - sums[:, : -width // stride]) / np.sqrt(2)
        for squares in (sums**2, jumps**2):
            others = (squares.sum(axis=0) - squares) / (n - 1)
            worst = np.maximum(worst, (squares / np.maximum(others, 1)).max(axis=1, initial=0))
    return np.sqrt(worst)


def _isolation(pool: np.ndarray, leading: np.ndarray) -> np.ndarray:
    """How alone each row is, (n,), in any one value or leading score. Above 1 is unusual.

    A mean and a covariance see neither the empty side of a skewed prior nor the void between scenarios.
    So the gap to the next row is held against the width of the few rows beyond it, on both sides.
    """
    n, k = len(pool), min(8, len(pool) // 5)
    alone, beyond = np.zeros(n), np.zeros(n)
    for block in (leading, *np.array_split(pool, 1 + pool.size // 2_000_000, axis=1)):
        order = np.argsort(block.T)
        x = np.take_along_axis(block.T, order, axis=1)
        gaps, widths = np.diff(x), x[:, k:] - x[:, :-k] + 1e-300
        below, above = np.zeros((2, *x.shape))
        below[:, 0] = above[:, -1] = np.inf
        below[:, k + 1 :] = gaps[:, k:] / widths[:, :-1]
        above[:, : -k - 1] = gaps[:, :-k] / widths[:, 1:]
        np.maximum.at(alone, order.ravel(), np.minimum(below, above).ravel())
        if block is not leading:
            beyond += np.bincount(order[:, [0, -1]][gaps[:, [0, -1]] > _CLEAR], minlength=n)
    # Under heavy tails many rows are alone somewhere. They may take only half of the false alarms.
    alone /= max(_ALONE, np.quantile(alone, 0.975))
    return np.maximum(alone, 2.0 * (beyond > pool.shape[1] / 2))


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
    """`x`, stretched to `reference`'s median and 95th percentile so that they share the false alarms."""
    (middle, high), (to_middle, to_high) = np.quantile([x, reference], [0.5, 0.95], axis=1).T
    return to_middle + (x - middle) * (to_high - to_middle) / (high - middle or 1.0)
