"""What the forecasters share: checked inputs, data in units of their noise, gaps, and limits."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from belkit.stats.falsification import falsify
from belkit.stats.inputs import Members, Noise, observations, paired
from belkit.stats.limits import Limits
from belkit.stats.reduction import Pca

# Limits on one call of `_draw`, which bound the memory.
_MOST_OBSERVATIONS, _MOST_VALUES = 200, 10_000_000
# In noise deviations. Values more precise than this would push the others into round-off.
_WIDEST_SPAN = 1e5


@dataclass(kw_only=True, eq=False)
class Forecaster(ABC):
    """`noise` is a standard deviation in d's units, one for each value, or a covariance."""

    noise: Any
    seed: int = 0

    # How many values to sample at once, to stay in the cache.
    _BLOCK: ClassVar[int] = 120_000

    def __post_init__(self) -> None:
        require_count("seed", self.seed, 0)

    def fit(self, d: Any, h: Any) -> Self:
        """Learn from the members' noise-free data `d` (N, ...) and forecasts `h` (N, ...)."""
        data, forecast = paired(d, h)
        return self._fit_on(data, forecast, Noise.of(self.noise, data), ~data.outside)

    def sample(self, d_obs: Any, n: int = 1000) -> np.ndarray:
        """Posterior samples, (n, values), or (observations, n, values) for several observations.

        Gaps (NaN) in an observation are skipped, by fitting again on the values that it has. A single
        observation is also tested against the prior: see `falsified_`, which is None after several.
        """
        require_count("n", n, 1)
        observed, single = self._observations(d_obs)
        samples = np.empty((len(observed), n, self._h.values.shape[1]))
        alike: dict[bytes, list[int]] = {}
        for row, gaps in enumerate(np.isnan(observed)):
            alike.setdefault(gaps.tobytes(), []).append(row)
        for rows in alike.values():
            seen = ~np.isnan(observed[rows[0]])
            same = np.array_equal(seen, self._seen)
            model = self if same else replace(self)._fit_on(self._d, self._h, self._noise, seen)
            model._fill(samples, np.array(rows), model._scores(observed[rows]))
        samples[..., self._h.outside] = np.nan
        self.falsified_ = falsify(self._d, observed[0], self._noise, self.seed).falsified if single else None
        if self.falsified_:
            warnings.warn(
                "The observation has falsified the prior: do not trust this forecast.", stacklevel=2
            )
        return samples[0] if single else samples

    @abstractmethod
    def _learn(self, x: np.ndarray, h: np.ndarray, rng: np.random.Generator) -> None:
        """Learn from the data's principal scores `x` (N, r), whose noise has variance one, and `h` (N, q)."""

    @abstractmethod
    def _draw(self, x: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """Samples (m, n, q) for observed scores `x` (m, r). What is drawn must not depend on m."""

    def _share_needed(self) -> float:
        """How much of the data's variance the scores given to `_learn` must hold."""
        return 1.0

    def _within_limits(self, samples: np.ndarray) -> np.ndarray:
        return self._limits.impose(samples.reshape(-1, samples.shape[-1])).reshape(samples.shape)

    def _fit_on(self, d: Members, h: Members, noise: Noise, seen: np.ndarray) -> Self:
        self._d, self._h, self._noise, self._seen = d, h, noise, seen
        self._seen_noise = noise if seen.all() else noise.subset(seen)
        # Constant values tell nothing, and the decomposition's cost is cubic in their number.
        whitened = self._seen_noise.whiten(d.values if seen.all() else d.values[:, seen])
        span = np.ptp(whitened, axis=0)
        self._varying = (span > 0) | (np.arange(len(span)) == 0)
        self._damping = _WIDEST_SPAN / np.maximum(span[self._varying], _WIDEST_SPAN)
        # One memory layout, so that round-off is the same for a table as for an array.
        whitened, values = whitened.compress(self._varying, axis=1), np.ascontiguousarray(h.values)
        whitened *= self._damping
        self._data = Pca.fit(whitened, self._share_needed())
        self._originals = originals(whitened, values)
        self._limits = Limits.of(values[np.unique(self._originals)], h.shape)
        self._learn(self._data.transform(whitened), values, np.random.default_rng([self.seed, 1]))
        return self

    def _observations(self, d_obs: Any) -> tuple[np.ndarray, bool]:
        if not hasattr(self, "_d"):
            raise ValueError(f"This {type(self).__name__} has not been fitted. Call fit(d, h) first.")
        return observations(d_obs, self._d, self._noise)

    def _scores(self, observed: np.ndarray) -> np.ndarray:
        whitened = self._seen_noise.whiten(observed[:, self._seen])
        return self._data.transform(whitened[:, self._varying] * self._damping)

    def _fill(self, samples: np.ndarray, rows: np.ndarray, x: np.ndarray) -> None:
        _, n, q = samples.shape
        at_once, draws = min(max(1, self._BLOCK // (n * q)), _MOST_OBSERVATIONS), max(1, _MOST_VALUES // q)
        for first in range(0, len(rows), at_once):
            block = slice(first, first + at_once)
            rng = np.random.default_rng([self.seed, 2])
            for start in range(0, n, draws):
                samples[rows[block], start : start + draws] = self._draw(x[block], min(draws, n - start), rng)


def require_count(name: str, value: Any, least: int, most: float = np.inf) -> None:
    """Refuse a setting that is not a whole number within its range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        allowed = f"from {least} to {most}" if most < np.inf else f"of at least {least}"
        raise ValueError(f"{name} is {value!r}, but must be a whole number {allowed}.")


def originals(d: np.ndarray, h: np.ndarray) -> np.ndarray:
    """For each member, the first row that it is a copy of, (N,). Copies must be held out together.

    Where over a twentieth of the members agree, as when nothing happens in them, that is the prior's
    own weight on one outcome, and each counts as an original.
    """
    seen: dict[int, int] = {}
    rows = zip(d, h, strict=True)
    first = np.array([seen.setdefault(hash((a.tobytes(), b.tobytes())), i) for i, (a, b) in enumerate(rows)])
    return np.where(np.bincount(first)[first] > max(3, len(d) / 20), np.arange(len(d)), first)


def folds(first: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each member, (N,), the same for the copies that `originals` found."""
    distinct, family = np.unique(first, return_inverse=True)
    return rng.permutation(len(distinct))[family] % count


def evenly(size: int, n: int, rng: np.random.Generator) -> np.ndarray:
    """n of range(size) in random order, each used as nearly as possible equally often."""
    return rng.permutation(np.resize(rng.permutation(size), n))
