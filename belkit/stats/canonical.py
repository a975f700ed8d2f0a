"""The chain that direct forecasting and its ES-MDA variant share: FPCA, CCA, an update, and back."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from belkit.stats.cca import Cca, covariance
from belkit.stats.forecast import Forecaster, evenly, folds
from belkit.stats.reduction import Pca
from belkit.stats.transforms import Scale, gentle_scores, standardised

_FOLDS = 10
_MOST_COMPONENTS = 200
# The share of a sample's error that comes from two other members, so that no two samples are alike.
_BLUR = 0.25


@dataclass(kw_only=True, eq=False)
class CanonicalForecast(Forecaster):
    """`variance` is the share that FPCA keeps of d and of h, in at most N / 2 components each.

    After `fit`: the members' FPCA scores `data_scores_` (N, kd) and `forecast_scores_` (N, kh), their
    canonical variates `data_canonical_` and `forecast_canonical_` (N, k), and `correlations_` (k,).
    """

    variance: float = 0.9
    as_published: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.variance, Real) or not 0 < self.variance <= 1:
            raise ValueError(
                f"variance is {self.variance!r}, but must be a share above 0 and at most 1, such as 0.9."
            )

    def project(self, d_obs: Any) -> tuple[np.ndarray, np.ndarray]:
        """An observation's FPCA scores (kd,) and canonical variates (k,), or a row for each of several."""
        observed, single = self._observations(d_obs)
        scores = self._scores(np.array([self._completed(row) for row in observed]))[:, : len(self._weights)]
        scores = scores[0] if single else scores
        return scores, scores @ self._weights

    @abstractmethod
    def _gain(self, dc: np.ndarray, hc: np.ndarray, c_e: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """K (..., k, k) with posterior mean dc_obs @ K, from centred variates (..., N, k) and C_e."""

    @abstractmethod
    def _published(self, dc_obs: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """The paper's samples of hc, (m, n, k), for observed variates (m, k)."""

    def _share_needed(self) -> float:
        # More than is kept, since each fold picks its own components from among these.
        return 1 - (1 - self.variance) / 10

    def _learn(self, x: np.ndarray, h: np.ndarray, rng: np.random.Generator) -> None:
        most = min(len(x) // 2, _MOST_COMPONENTS)
        kd = min(self._data.count(self.variance), most)
        if not self.as_published:
            self._scale, self._reach = _scale(x[:, :kd], h)
        y = h if self.as_published else self._scale.scores
        self._forecast = Pca.fit(y, self.variance).leading(most)
        self.data_scores_, self.forecast_scores_ = x[:, :kd], self._forecast.transform(y)
        cca = Cca.fit(self.data_scores_, self.forecast_scores_, 0.0 if self.as_published else 1.0)
        self.data_canonical_ = self.data_scores_ @ cca.data
        self.forecast_canonical_ = self.forecast_scores_ @ cca.forecast
        self.correlations_ = cca.correlations
        self._weights, self._loadings, self._c_e = cca.data, cca.loadings, cca.data.T @ cca.data
        if not self.as_published:
            self._slopes = self._regress(self.data_scores_, self.forecast_scores_, cca, rng)
            self._errors = y - self._mean(self._out_of_fold(x, rng))

    def _mean(self, scores: np.ndarray) -> np.ndarray:
        return self._forecast.inverse(scores).clip(-self._reach, self._reach)

    def _regress(self, d: np.ndarray, h: np.ndarray, cca: Cca, rng: np.random.Generator) -> np.ndarray:
        """The whole update, as slopes (..., kd, kh) from centred data scores to forecast scores."""
        return (
            cca.data @ self._gain(d @ cca.data, h @ cca.forecast, cca.data.mT @ cca.data, rng) @ cca.loadings
        )

    def _out_of_fold(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each member's forecast scores (N, kh), predicted from its clean data by a chain that never saw it.

        The folds find their own components within `x`, and run as one batch.
        """
        kd = self.data_scores_.shape[1]
        x = x[:, : 2 * _MOST_COMPONENTS]
        fold = folds(self._originals, _FOLDS, rng)
        size = len(x) - np.bincount(fold).max()
        shuffled = rng.permutation(len(x))
        train = np.array([shuffled[fold[shuffled] != k][:size] for k in range(_FOLDS)])
        d, h = x[train], self.forecast_scores_[train]
        d_mean, h_mean = d.mean(axis=1, keepdims=True), h.mean(axis=1, keepdims=True)
        axes = np.linalg.eigh(covariance(d, d))[1][..., -kd:]
        d, h = (d - d_mean) @ axes, h - h_mean
        slopes = axes @ self._regress(d, h, Cca.fit(d, h, 1.0), rng)
        return ((x - d_mean) @ slopes + h_mean)[fold, np.arange(len(x))]

    def _draw(self, x: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        x = x[:, : len(self._weights)]
        if self.as_published:
            return self._forecast.inverse(self._published(x @ self._weights, n, rng) @ self._loadings)
        # A member's error on noisy data is its error on clean data, less the noise carried by the slopes.
        noise = rng.standard_normal((n, len(self._slopes))) @ self._slopes
        own, plus, minus = self._errors[evenly(len(self._errors), 3 * n, rng).reshape(3, n)]
        errors = np.sqrt(1 - _BLUR**2) * own + _BLUR / np.sqrt(2) * (plus - minus)
        errors -= noise @ self._forecast.components
        means = self._mean(x @ self._slopes)
        return self._within_limits(self._scale.values(means[:, None] + errors))

    def _completed(self, observed: np.ndarray) -> np.ndarray:
        """One observation (p,), with its gaps at their linear expectation given the other values."""
        seen = ~np.isnan(observed)
        if np.array_equal(seen, self._seen):
            return observed
        d, noise = self._d.values, self._noise.subset(seen)
        whitened = noise.whiten(d[:, seen])
        pca = Pca.fit(whitened)
        shrunk = pca.transform(noise.whiten(observed[seen])) / (pca.variances + 1) / (len(d) - 1)
        return np.where(seen, observed, d.mean(axis=0) + pca.transform(whitened) @ shrunk @ d)


def _scale(x: np.ndarray, h: np.ndarray) -> tuple[Scale, np.ndarray]:
    """The scale to regress `h` on, given data scores `x`, and how far (q,) a mean may go on it.

    Normal scores say nothing of values beyond the members, so their mean stops there. They would also
    spoil a skewed forecast that is linear in the data, which is therefore left as it is.
    """
    plain, bent = standardised(h), Scale.of(h, gentle_scores(h))
    smoother = x.T / ((x**2).sum(axis=0) + len(x))[:, None]
    bent_error = np.abs(bent.values(x @ (smoother @ bent.scores)) - h).mean(axis=0) / (h.std(axis=0) + 1e-300)
    if np.abs(x @ (smoother @ plain) - plain).mean() < 0.7 * (bent_error * plain.any(axis=0)).mean():
        return Scale.of(h, plain), np.full(h.shape[1], np.inf)
    straight = np.abs(bent.scores - plain).max(axis=0) < 1e-9
    return bent, np.where(straight, np.inf, np.abs(bent.scores).max(axis=0))
