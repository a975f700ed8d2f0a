"""Checks of any forecaster on any ensemble, by letting members play the truth.

A forecaster has `fit(d, h)` and `sample(d_obs, n)`, which turns observations (m, p) into (m, n, values).
It is copied for every fit. The seed alone sets the folds and the noise, so methods meet the same test.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from belkit.stats import scores
from belkit.stats.falsification import RankTest, rank_test
from belkit.stats.folds import folds as deal
from belkit.stats.folds import originals
from belkit.stats.forecast import Forecaster
from belkit.stats.inputs import MIN_MEMBERS, Members, members, one_observation, paired, within_reach
from belkit.stats.noise import Noise

# Counts of sampled numbers: drawn in all, kept in the result, and held by one call of `sample`.
_DRAWN = 1_000_000_000
_KEPT = 40_000_000
_BATCH = 4_000_000
_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True, eq=False)
class Validation:
    """Forecasts of T members by models that never saw them.

    `samples` is (T, n, c) and `truths` (T, c). `members` names the truths and `rows` gives their positions
    in d. `columns` (c,) are positions among h's flattened values, and `prior` (N, c) is every member there.
    `observed` (T,) is the mean of each truth's noisy data, in noise deviations.
    Properties and `coverage` are per value. Pooled figures leave out values on which all members agree.
    Errors are standard errors over the truths.
    """

    samples: np.ndarray
    truths: np.ndarray
    members: pd.Index
    rows: np.ndarray
    columns: np.ndarray
    prior: np.ndarray
    observed: np.ndarray

    def coverage(self, level: float = 0.8) -> np.ndarray:
        """The share of truths inside the central band, P10-P90 by default, (c,)."""
        return scores.covered(self._ranks, level).mean(axis=0)

    def coverage_error(self, level: float = 0.8) -> np.ndarray:
        """The sampling error of `coverage`, (c,)."""
        return scores.standard_error(scores.covered(self._ranks, level))

    @property
    def ranks(self) -> np.ndarray:
        """Each truth's rank among its samples, from 0 to 1 and in the middle of any ties, (T, c)."""
        return np.mean(self._ranks, axis=0)

    @property
    def crps(self) -> np.ndarray:
        """The mean CRPS, (c,), in h's units."""
        return self._crps.mean(axis=0)

    @property
    def prior_crps(self) -> np.ndarray:
        """The mean CRPS of ignoring the data, on the same truths, (c,)."""
        return self._prior_crps.mean(axis=0)

    @property
    def skill(self) -> np.ndarray:
        """1 - crps / prior_crps, (c,): 0 is no better than the prior, 1 is exact. NaN if nothing varies."""
        return 1 - self.crps / np.where(self.prior_crps > 0, self.prior_crps, np.nan)

    @property
    def skill_by_truth(self) -> np.ndarray:
        """(T,), with the pooled skill as its mean and, to first order, that skill's sampling error.

        To compare two methods, take the mean and the standard error of the difference of theirs.
        """
        posterior, prior = self._pooled(self._crps), self._pooled(self._prior_crps)
        scale = prior.mean() if prior.mean() > 0 else np.nan
        share = posterior.mean() / scale
        return 1 - share - (posterior - share * prior) / scale

    def summary(self, level: float = 0.8) -> pd.Series:
        """Pooled coverage, coverage_error, crps, prior_crps, skill and skill_error."""
        skill = self.skill_by_truth
        return pd.Series(
            {
                **self._pooled_coverage(level),
                "crps": self._pooled(self._crps).mean(),
                "prior_crps": self._pooled(self._prior_crps).mean(),
                "skill": skill.mean(),
                "skill_error": scores.standard_error(skill),
            }
        )

    def calibration(self, levels: Any = _LEVELS) -> pd.DataFrame:
        """Pooled coverage and coverage_error, a row per level."""
        return pd.DataFrame([self._pooled_coverage(x) for x in levels], pd.Index(levels, name="level"))

    def coverage_by_tenths(self, level: float = 0.8) -> pd.DataFrame:
        """Pooled coverage and coverage_error for each tenth of the truths, from the lowest data to the highest."""
        inside = pd.Series(self._pooled(scores.covered(self._ranks, level)))
        tenth = pd.Index(1 + self.observed.argsort().argsort() * 10 // len(inside), name="tenth")
        return inside.groupby(tenth).agg(coverage="mean", coverage_error="sem")

    def rank_histogram(self, bins: int = 10) -> np.ndarray:
        """The pooled share of ranks per bin: flat if calibrated, a U if overconfident, tilted if biased."""
        shares = (scores.share_between(self._ranks, i / bins, (i + 1) / bins) for i in range(bins))
        return np.array([self._pooled(share).mean() for share in shares])

    def _pooled_coverage(self, level: float) -> dict[str, Any]:
        inside = self._pooled(scores.covered(self._ranks, level))
        return {"coverage": inside.mean(), "coverage_error": scores.standard_error(inside)}

    def _pooled(self, x: np.ndarray) -> np.ndarray:
        varies = np.ptp(self.prior, axis=0) > 0
        return (x[:, varies] if varies.any() else x).mean(axis=1)

    @cached_property
    def _ranks(self) -> tuple[np.ndarray, np.ndarray]:
        return scores.ranks(self.samples, self.truths)

    @cached_property
    def _crps(self) -> np.ndarray:
        return np.array([scores.crps(*pair) for pair in zip(self.samples, self.truths, strict=True)])

    @cached_property
    def _prior_crps(self) -> np.ndarray:
        return scores.prior_crps(self.prior)[self.rows]


@dataclass(frozen=True, eq=False)
class PosteriorCheck(RankTest):
    """A `RankTest` of the posterior's fit to the data.

    `replicates` (n, p) are measurements that the posterior would give, to plot behind `observed` (p,).
    """

    observed: np.ndarray
    replicates: np.ndarray

    @property
    def plausible(self) -> bool:
        return not self.falsified


def cross_validate(
    model: Any,
    d: Any,
    h: Any,
    *,
    folds: int = 5,
    n: int = 200,
    seed: int = 0,
    columns: Any = None,
    noise: Any = None,
    truths: int = 1000,
) -> Validation:
    """Forecast members from their noisy data, each with `model` fitted to the other folds.

    `n` samples are drawn for each of at most `truths` members, and for fewer if h is very wide. `columns`
    picks the positions or a mask of h's flattened values to keep: by default all or, past 320 MB of samples,
    an even spread of those that vary. `noise` is the error added to the data, by default `model.noise`.
    """
    trial = _Trial.of(model, *paired(d, h), noise, folds, truths, n, seed)
    return trial.validate(columns)


def learning_curve(
    model: Any,
    d: Any,
    h: Any,
    *,
    sizes: Any = None,
    folds: int = 5,
    n: int = 100,
    seed: int = 0,
    columns: Any = None,
    noise: Any = None,
    truths: int = 1000,
) -> pd.DataFrame:
    """`cross_validate` on the same truths with ever more training members: a row for each of `sizes`.

    The columns are members, those of `Validation.summary`, and gain, the skill added since the row before,
    with gain_error. If the last gain is small or within its error, more members are unlikely to help much.
    """
    trial = _Trial.of(model, *paired(d, h), noise, folds, truths, n, seed)
    most = min(len(train) for train, _ in trial.splits)
    least = min(MIN_MEMBERS, most)
    sizes = np.unique(np.geomspace(least, most, 5).round() if sizes is None else sizes).astype(int)
    if not sizes.size or sizes[0] < least or sizes[-1] > most:
        raise ValueError(
            f"sizes are {sizes.tolist()}, but {folds} folds leave {least} to {most} members to fit."
        )
    rows, before = [], np.array(np.nan)
    for size in sizes:
        result = trial.validate(columns, size)
        gain, before = result.skill_by_truth - before, result.skill_by_truth
        rows.append(
            {
                "members": size,
                **result.summary(),
                "gain": gain.mean(),
                "gain_error": scores.standard_error(gain),
            }
        )
    return pd.DataFrame(rows).astype(float).astype({"members": int})


def posterior_check(
    model: Any,
    d: Any,
    d_obs: Any,
    *,
    folds: int = 5,
    n: int = 100,
    seed: int = 0,
    noise: Any = None,
    level: float = 0.05,
    truths: int = 1000,
) -> PosteriorCheck:
    """Are the observed data plausible under the posterior that they gave?

    `model` forecasts the noise-free data themselves. The distance is the root mean square misfit of its mean,
    in posterior predictive standard deviations. That uses the data twice, so it is not held against a
    chi-squared but against held-out members that had the same advantage, and the same gaps.
    """
    data = members(d, "d")
    if isinstance(model, Forecaster):
        # Its limits are the forecast's, not the data's.
        model = replace(model, lower=None, upper=None, monotonic=None, ordered=None, groups=None)
    trial = _Trial.of(model, data, data, noise, folds, truths, n, seed)
    observed = one_observation(d_obs, data, trial.noise)
    of_observation, of_members, draws = [], [], []
    for train, held in trial.splits:
        measured = np.vstack([observed, np.where(np.isnan(observed), np.nan, trial.measured(held))])
        distances = []
        for i, samples in enumerate(trial.posteriors(train, measured)):
            spread = samples.var(axis=0) + trial.noise.scale**2
            distances.append(np.sqrt(np.nanmean((measured[i] - samples.mean(axis=0)) ** 2 / spread)))
            if i == 0:
                draws.append(samples[: -(-n // len(trial.splits))].copy())
        of_observation.append(distances[0])
        of_members.append(np.array(distances[1:]))
    # Members are compared with the observation under their own fold's fit; rescaling keeps those comparisons.
    distance = float(np.mean(of_observation))
    rescaled = [x * distance / own if own else x for x, own in zip(of_members, of_observation, strict=True)]
    replicates = np.concatenate(draws)[:n] + trial.noise.draw(np.random.default_rng(seed), n)
    test = rank_test(distance, np.concatenate(rescaled), level)
    return PosteriorCheck(**vars(test), observed=observed, replicates=data.restore(replicates))


@dataclass(frozen=True, eq=False)
class _Trial:
    """A model and its test. `splits` holds each fold's shuffled training rows and its held-out rows."""

    model: Any
    d: Members
    h: Members
    noise: Noise
    splits: list[tuple[np.ndarray, np.ndarray]]
    n: int
    seed: int

    @classmethod
    def of(
        cls, model: Any, d: Members, h: Members, noise: Any, folds: int, truths: int, n: int, seed: int
    ) -> "_Trial":
        count, truths = len(d.values), _affordable(truths, n, h)
        if isinstance(model, Forecaster):
            # A covariance is then decomposed once, and not for every fold.
            model = replace(model, noise=Noise.of(model.noise, d))
        noise = getattr(model, "noise", None) if noise is None else noise
        if noise is None:
            raise ValueError("The model has no `noise`. Pass noise=, the measurement's standard deviation.")
        if not 2 <= folds <= count:
            raise ValueError(f"folds is {folds}. With {count} members, ask for 2 to {count}.")
        # A stream of its own: a model with the same seed must not draw the same noise.
        rng = np.random.default_rng([seed, 0xF01D])
        fold_of, splits = deal(originals(d.values, h.values), folds, rng), []
        for fold in np.unique(fold_of):
            train, held = (rng.permutation(np.flatnonzero(x)) for x in (fold_of != fold, fold_of == fold))
            if truths > 0:
                splits.append((train, held[:truths]))
            truths -= len(held)
        return cls(model, d, h, Noise.of(noise, d), splits, n, seed)

    def measured(self, rows: np.ndarray) -> np.ndarray:
        """The data of one fold's members, with their measurement error."""
        rng = np.random.default_rng([self.seed, 0xF01D, 1 + rows[0]])
        return self.d.values[rows] + self.noise.draw(rng, len(rows))

    def posteriors(self, train: np.ndarray, measured: np.ndarray) -> Iterator[np.ndarray]:
        """Fit a copy of the model to the rows `train`, and yield samples (n, values) for each measurement."""
        d, h = self.d.take(train), self.h
        model = _fitted_copy(self.model, d, h.take(train))
        # A member from a heavy tail can lie so far from the rest that it would be refused as an accident.
        measured = within_reach(measured, d, self.noise)
        step = max(1, _BATCH // (self.n * h.values.shape[1]))
        for start in range(0, len(measured), step):
            batch = measured[start : start + step]
            samples = np.reshape(model.sample(batch, self.n), (len(batch), self.n, h.values.shape[1]))
            samples = np.where(h.outside, 0.0, samples) if h.outside.any() else samples
            if not np.isfinite(samples).all():
                raise ValueError(f"{type(model).__name__} gave NaN or infinite samples, which have no score.")
            yield from samples

    def validate(self, columns: Any, size: int | None = None) -> Validation:
        """Forecast every held-out member, from the first `size` training members of its fold."""
        rows = np.sort(np.concatenate([held for _, held in self.splits]))
        kept = _columns(self.h, columns, _KEPT // (len(rows) * self.n))
        samples, observed = np.empty((len(rows), self.n, len(kept))), np.empty(len(rows))
        for train, held in self.splits:
            measured = self.measured(held)
            observed[rows.searchsorted(held)] = (measured / self.noise.scale).mean(axis=1)
            posteriors = self.posteriors(train[:size], measured)
            for place, posterior in zip(rows.searchsorted(held), posteriors, strict=True):
                samples[place] = posterior[:, kept]
        prior = self.h.values[:, kept]
        return Validation(samples, prior[rows], self.d.names[rows], rows, kept, prior, observed)


def _fitted_copy(model: Any, d: Members, h: Members) -> Any:
    """belkit's forecasters get the labels too, which a labelled noise needs. Others get plain arrays."""
    ours = any(kind.__module__.startswith("belkit.") for kind in type(model).__mro__)
    fresh = replace(model) if ours else copy.deepcopy(model)
    fresh.fit(*((d, h) if ours else (d.values, h.values)))
    return fresh


def _affordable(truths: int, n: int, h: Members) -> int:
    if min(truths, n) < 2:
        raise ValueError(f"n is {n} and truths is {truths}. Both must be at least 2.")
    return min(truths, max(MIN_MEMBERS, _DRAWN // (n * h.values.shape[1])))


def _columns(h: Members, columns: Any, most: int) -> np.ndarray:
    every = np.arange(h.values.shape[1])
    if columns is None:
        varying = every if len(every) <= most else np.flatnonzero(np.ptp(h.values, axis=0))
        return varying[np.linspace(0, len(varying) - 1, min(max(most, 1), len(varying))).astype(int)]
    try:
        kept = np.atleast_1d(every[columns if isinstance(columns, slice) else np.ravel(columns)])
    except IndexError as error:
        raise ValueError(
            f"columns must be positions or a mask of h's {len(every)} values: {error}."
        ) from error
    if not 0 < len(kept) <= 5 * most:
        raise ValueError(
            f"columns picks {len(kept)} values; 1 to {5 * most} fit in memory. Or lower n or truths."
        )
    return kept
