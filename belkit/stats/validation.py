"""Out-of-fold forecasts beside their truths, and what they say about the method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from belkit.stats import scores

_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True, eq=False)
class Validation:
    """Forecasts of T members by models that never saw them.

    `samples` is (T, n, c) and `truths` (T, c). `members` names the truths and `rows` gives their positions
    in d. `columns` (c,) are positions among h's flattened values, and `prior` (N, c) is every member there.
    Properties and `coverage` are per value. Pooled figures leave out values on which all members agree.
    Errors are standard errors over the truths.
    """

    samples: np.ndarray
    truths: np.ndarray
    members: pd.Index
    rows: np.ndarray
    columns: np.ndarray
    prior: np.ndarray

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
