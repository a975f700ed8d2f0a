"""Scenarios, which are options without an order: their chances, and updates that respect them."""

import warnings
from collections.abc import Callable

import numpy as np

from belkit.stats.inputs import MIN_MEMBERS
from belkit.stats.steps import Pca

Move = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_CASES, _FOLDS = 800, 4
_WEAKNESSES = np.logspace(-4, 2, 7)
_MEMBERS_A_DIRECTION = 5


def scenario_chances(d: np.ndarray, scenarios: np.ndarray, d_obs: np.ndarray, seed: int = 0) -> np.ndarray:
    """The chances (k,) of the scenarios 0 to k - 1, one of which each member has in `scenarios` (N,).

    `d` (N, p) and `d_obs` (p,) are in units of the noise. A logistic regression on noisy copies of the members'
    leading scores, and their squares, gives the chances. Its penalty is the best on members that it left out.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    rng, pca, copies = np.random.default_rng(seed), Pca.fit(d), max(1, _CASES // len(d))
    pca = pca.leading(int(np.clip((pca.variances > 0.5).sum(), 1, min(len(d) // 10, 30))))
    noisy = np.tile(pca.transform(d), (copies, 1)) + rng.standard_normal(
        (copies * len(d), len(pca.variances))
    )
    scores = np.vstack([pca.transform(d_obs), noisy]) / noisy.std(axis=0)
    # The squares tell scenarios that differ in spread. They count for less, since most differ in level.
    observed, features = np.vsplit(np.hstack([scores, 0.3 * scores**2]), [1])
    present, classes = np.unique(np.tile(scenarios, copies), return_inverse=True)
    split = PredefinedSplit(np.tile(scenarios.argsort(kind="stable").argsort() % _FOLDS, copies))

    def loss(weakness: float) -> float:
        held_out = cross_val_predict(
            LogisticRegression(C=weakness), features, classes, cv=split, method="predict_proba"
        )
        return -np.log(held_out[np.arange(len(classes)), classes] + 1e-6).mean()

    counts = np.bincount(scenarios)
    chances = counts / len(d)
    if len(present) > 1 and counts.max() > 1:
        with warnings.catch_warnings(action="ignore"):  # A fold may lack a rare scenario.
            weakness = min(_WEAKNESSES, key=loss) if np.count_nonzero(counts > 1) > 1 else 1.0
            chances[present] = (
                LogisticRegression(C=weakness).fit(features, classes).predict_proba(observed)[0]
            )
    return chances


def update_within(
    x: np.ndarray,
    misfit: np.ndarray,
    scenarios: np.ndarray,
    move: Move,
    rng: np.random.Generator,
    fewest: int = 0,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weigh the scenarios by how well they predicted the data, and update the unknowns within each.

    `x` (N, m) are the unknowns, `misfit` (N, p) the observation less the members' data in units of the noise,
    and `scenarios` (N, choices) the codes. `move(x, misfit, rows)` updates the `rows` of one scenario's
    members, which may repeat. A scenario with too few members for the data, or under the `fewest` that `move`
    needs, borrows others', shifted to its own means.

    Returns N equally likely members: their unknowns, their codes, and the rows that they descend from.
    """
    label = _labels(scenarios, len(x))
    pca, counts = Pca.fit(misfit), np.bincount(label)
    misfit = misfit @ pca.components.T
    directions = (pca.variances / (pca.variances + 1)).sum()
    enough = min(max(MIN_MEMBERS, int(_MEMBERS_A_DIRECTION * directions)), len(x))
    x_means, misfit_means = _means(x, label), _means(misfit, label)
    leading = slice(max(1, min((pca.variances > 0.1).sum(), enough // _MEMBERS_A_DIRECTION)))
    chances = _chances(misfit[:, leading], misfit_means[:, leading], label, enough)
    drawn = np.searchsorted(chances.cumsum()[:-1], (np.arange(len(x)) + rng.random()) / len(x))
    places = rng.permutation(len(x))
    moved, codes, parents = np.empty(x.shape), np.empty_like(scenarios), np.empty(len(x), dtype=int)
    for scenario in np.unique(drawn):
        own, others = (
            rng.permutation(np.flatnonzero(mask)) for mask in (label == scenario, label != scenario)
        )
        pool, to = np.r_[own, others][: max(enough, fewest, counts[scenario])], places[drawn == scenario]
        rows = np.arange(len(to)) % len(pool)
        moved[to] = move(
            x[pool] + (x_means[scenario] - x_means[label[pool]]),
            misfit[pool] + (misfit_means[scenario] - misfit_means[label[pool]]),
            rows,
        )
        codes[to], parents[to] = scenarios[own[0]], pool[rows]
    return moved, codes, parents


def _labels(scenarios: np.ndarray, members: int) -> np.ndarray:
    """One number (N,) for each combination of codes, in order of appearance so that the codes' own cannot matter."""
    if scenarios.ndim not in (1, 2) or len(scenarios) != members or scenarios.dtype.kind not in "iu":
        raise ValueError(f"scenarios must be whole numbers, with a row for each of the {members} members.")
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in scenarios])


def _means(values: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Each scenario's mean of `values` (N, m), shrunk to the common one as far as chance explains the difference."""
    counts, centre = np.bincount(label), values.mean(axis=0)
    if not 1 < len(counts) < len(label):
        return np.tile(centre, (len(counts), 1))
    offsets = (label == np.arange(len(counts))[:, None]) @ (values - centre) / counts[:, None]
    within = ((values - centre - offsets[label]) ** 2).sum(axis=0) / (len(label) - len(counts))
    # One-way analysis of variance, less one deviation of what chance gives.
    freedom = len(counts) - 1
    excess = counts @ offsets**2 - within * (freedom + np.sqrt(2 * freedom))
    between = excess.clip(0) / (len(label) - counts @ counts / len(label))
    return centre + offsets * between / (between + within / counts[:, None] + 1e-300)


def _chances(misfit: np.ndarray, means: np.ndarray, label: np.ndarray, enough: int) -> np.ndarray:
    """Each scenario's share of the members, times the density that it gives to a misfit (N, k) of zero."""
    from scipy.special import softmax
    from scipy.stats import multivariate_t

    residuals, logs = misfit - means[label], []
    for scenario, count in enumerate(np.bincount(label)):
        weights = np.where(label == scenario, 1, max(enough - count, 0) / max(len(label) - count, 1))
        covariance = (residuals.T * weights) @ residuals / weights.sum() * (1 + 1 / count)
        law = multivariate_t(
            means[scenario], covariance + np.eye(len(covariance)), weights.sum(), allow_singular=True
        )
        logs.append(np.log(count) + law.logpdf(np.zeros(len(covariance))))
    return softmax(logs)
