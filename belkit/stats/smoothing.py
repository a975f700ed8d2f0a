"""The steps of ES-MDA with a simulator in the loop (Emerick and Reynolds 2013, doi 10.1016/j.cageo.2012.03.011)."""

from functools import partial
from typing import Any

import numpy as np

from belkit.stats.inputs import members, one_observation
from belkit.stats.noise import Noise
from belkit.stats.scenarios import update_within
from belkit.stats.steps import Pca

_FOLDS = 10
_FIRST_OVER_LAST = 16.0


def inflations(steps: int) -> np.ndarray:
    """The factors a_k (steps,) on the noise's variance. They fall, since the first regressions are the worst.

    >>> inflations(3)
    array([21.    ,  5.25  ,  1.3125])
    """
    falling = np.geomspace(_FIRST_OVER_LAST, 1, steps)
    return falling * (1 / falling).sum()


def smoother_step(
    x: np.ndarray,
    d: np.ndarray,
    d_obs: np.ndarray,
    noise: Noise,
    inflation: float,
    rng: np.random.Generator,
    scenarios: np.ndarray | None = None,
) -> Any:
    """Move the unknowns `x` (N, m), whose noise-free data are `d` (N, p), one step towards `d_obs` (p,).

    With `scenarios` (N, choices), the codes of each member's options, it returns the new unknowns and codes.
    Row i then need not descend from member i: see `scenarios.update_within`.
    """
    misfit = noise.whiten(d_obs - d) / np.sqrt(inflation)
    if scenarios is None:
        return _moved(x, misfit, np.arange(len(x)), rng)
    return update_within(x, misfit, np.asarray(scenarios), partial(_moved, rng=rng), rng)[:2]


def prefer_smoother(d_prior: Any, d_updated: Any, d_obs: Any, noise: Any) -> tuple[bool, str]:
    """Whether to act on the smoother rather than on a forecast learned from the prior, and a sentence on why.

    `d_prior` and `d_updated` are the members' noise-free data before and after it. A learned forecast is
    checked on the prior's members, and holds where some are near the data. The smoother has no such check,
    so it must earn its place: most of its members must be nearer to `d_obs` than the prior's nearest.
    """
    prior = members(d_prior, "d_prior")
    error = Noise.of(noise, prior)
    observed = one_observation(d_obs, prior, error)
    d = np.vstack([prior.values, np.asarray(d_updated, dtype=float).reshape(-1, len(observed))])
    used = ~np.isnan(observed) & (np.ptp(d, axis=0) > 0)
    if not used.any():
        return False, "The members all give the same data, so the smoother has nothing to fit."
    misfits = np.sqrt((error.subset(used).whiten((observed - d)[:, used]) ** 2).mean(axis=1))
    nearest, typical = misfits[: len(prior.values)].min(), np.median(misfits[len(prior.values) :])
    facts = (
        f"The smoother's members typically miss the data by {typical:.1f} deviations of the noise, "
        f"and the prior's nearest member by {nearest:.1f}"
    )
    if typical < nearest:
        return True, f"{facts}, so only the smoother has members that near."
    return False, f"{facts}, so the smoother is not shown to be the better."


def _moved(x: np.ndarray, misfit: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The `rows` of `x` after a Kalman update, given the members' `misfit` (N, p) under noise of variance one.

    A gain fitted to the members that it moves would fit chance, and collapse them. So each member's gain comes
    from the other folds, and each unknown's is shrunk by the share of it that chance alone would give.
    """
    errors = rng.standard_normal((max(len(rows), len(x)), misfit.shape[1]))
    innovation = misfit[rows] + (errors - errors.mean(axis=0))[: len(rows)]
    fold, moved = rng.permutation(len(x)) % _FOLDS, x[rows].astype(float)
    for number in np.unique(fold[rows]):
        train, own = fold != number, fold[rows] == number
        pca = Pca.fit(-misfit[train])
        gain = _shrunk_gain(pca.transform(-misfit[train]), pca.variances, x[train])
        moved[own] += innovation[own] @ pca.components.T @ gain
    return moved


def _shrunk_gain(scores: np.ndarray, variances: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The Kalman gain (k, m) from the data's principal `scores` (n, k), under noise of variance one."""
    centred = x - x.mean(axis=0)
    covariance = scores.T @ centred / (len(x) - 1)
    gain = covariance / (variances + 1)[:, None]
    explained = (gain * covariance).sum(axis=0)
    unexplained = np.maximum(centred.var(axis=0, ddof=1) - explained, 0)
    # For an unknown that the data do not see, `explained` is a weighted chi-squared. This is its mean plus a deviation.
    weights = variances / (variances + 1)
    by_chance = unexplained * (weights.sum() + np.sqrt(2 * (weights**2).sum())) / len(x)
    return gain * np.maximum(explained - by_chance, 0) / np.where(explained > 0, explained, 1)
