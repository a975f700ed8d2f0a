"""What the forecasters share: checked inputs, data in units of their noise, gaps, limits and labels."""

import copy
import warnings
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from belkit.stats.falsification import falsify
from belkit.stats.folds import originals
from belkit.stats.inputs import named_sets, observations, paired, require_count
from belkit.stats.labels import Samples
from belkit.stats.limits import Limits
from belkit.stats.noise import Noise
from belkit.stats.steps import Pca

# Limits on one draw, which bound the memory.
_MOST_OBSERVATIONS, _BLOCK, _MOST_VALUES = 200, 200_000, 3_000_000
# In noise deviations. Values more precise than this would push the others into round-off.
_WIDEST_SPAN = 1e5


@dataclass(frozen=True, eq=False)
class Reduced:
    """The data values that were `seen`, as principal scores whose noise has variance one.

    Of those values, whitened, the `varying` are multiplied by `damping` and given to `pca`. `members`
    (N, r) are the prior's scores.
    """

    seen: np.ndarray
    noise: Noise
    varying: np.ndarray
    damping: np.ndarray
    pca: Pca
    members: np.ndarray

    @classmethod
    def of(cls, d: np.ndarray, noise: Noise, seen: np.ndarray, variance: float) -> "Reduced":
        """The components of `d` (N, p) that hold the share `variance`."""
        noise = noise if seen.all() else noise.subset(seen)
        # `compress` gives one memory layout, so that round-off is the same for a table as for an array.
        whitened = noise.whiten(d.compress(seen, axis=1))
        span = np.ptp(whitened, axis=0)
        # Constant values tell nothing, and the decomposition's cost is cubic in their number.
        varying = (span > 0) | (np.arange(len(span)) == 0)
        damping = _WIDEST_SPAN / np.maximum(span[varying], _WIDEST_SPAN)
        whitened = whitened.compress(varying, axis=1) * damping
        pca = Pca.fit(whitened, variance)
        return cls(seen, noise, varying, damping, pca, pca.transform(whitened))

    def scores(self, observed: np.ndarray) -> np.ndarray:
        """The scores (m, r) of observations (m, p)."""
        return self.pca.transform(self.noise.whiten(observed[:, self.seen])[:, self.varying] * self.damping)


@dataclass(kw_only=True, eq=False)
class Forecaster:
    """The settings and methods of every forecaster.

    `noise` is a standard deviation in d's units, one for each value, or a covariance. `lower` and `upper`
    are bounds in h's units, and `monotonic` is "rising" or "falling" over time. Each of these three is one
    value, or one for each value of h, with None for no limit. `ordered` lists pairs of h's columns (low, high),
    by label or position, of which the first is never above the second. `groups` names, for each value of h, the
    quantity that it belongs to, and no order in time runs from one into another.
    """

    noise: Any
    seed: int = 0
    lower: Any = None
    upper: Any = None
    monotonic: Any = None
    ordered: Any = None
    groups: Any = None

    def __post_init__(self) -> None:
        require_count("seed", self.seed, 0)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, as scikit-learn asks for them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings, which takes effect at the next `fit`."""
        vars(self).update(vars(type(self)(**self.get_params() | settings)))
        return self

    def fit(self, d: Any, h: Any) -> Self:
        """Learn from the members' noise-free data `d` (N, ...) and forecasts `h` (N, ...)."""
        self._d, self._h = paired(d, h)
        self._noise = Noise.of(self.noise, self._d)
        self._groups = named_sets(self._h, self.groups, ("h", "groups"))
        h = self._h.parted(list(self._groups.values()))
        self._limits = Limits.declared(h, self.lower, self.upper, self.monotonic, self.ordered)
        if not getattr(self, "as_published", False):
            distinct = np.unique(originals(self._d.values, self._h.values))
            self._limits = self._limits.with_evidence(h.take(distinct), list(self._groups.values()))
        return self._fit_on(~self._d.outside)

    def sample(self, d_obs: Any, n: int = 1000) -> np.ndarray:
        """Posterior samples, (n, values), or (observations, n, values) for several observations.

        If h had labels, the array keeps them: see `Samples`. Gaps (NaN) in an observation are skipped, by
        fitting again on the values that it has. A single observation is also tested against the prior:
        see `falsified_`, which is None after several.
        """
        require_count("n", n, 1)
        observed, single = self._observations(d_obs)
        samples = np.empty((len(observed), n, self._h.values.shape[1]))
        alike: dict[bytes, list[int]] = {}
        for row, gaps in enumerate(np.isnan(observed)):
            alike.setdefault(gaps.tobytes(), []).append(row)
        for rows in alike.values():
            seen = ~np.isnan(observed[rows[0]])
            model = self if np.array_equal(seen, self._data.seen) else copy.copy(self)._fit_on(seen)
            with threadpool_limits(1):
                model._fill(samples, np.array(rows), model._data.scores(observed[rows]))
        samples[..., self._h.outside] = np.nan
        self.falsified_ = falsify(self._d, observed[0], self._noise, self.seed).falsified if single else None
        if self.falsified_:
            message = "The observation has falsified the prior: do not trust this forecast."
            warnings.warn(message, stacklevel=2)
        return Samples.of(samples[0] if single else samples, self._h.labels)

    def _learn(self, x: np.ndarray, h: np.ndarray, rng: np.random.Generator) -> None:
        """Learn from the data's principal scores `x` (N, r), whose noise has variance one, and `h` (N, q)."""
        raise NotImplementedError

    def _draw(self, x: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """Samples (m, n, q) for observed scores `x` (m, r). What is drawn must not depend on m."""
        raise NotImplementedError

    def _fit_on(self, seen: np.ndarray) -> Self:
        # More than a chain's `variance` is kept, since each of its folds picks components from among these.
        variance = 1 - (1 - getattr(self, "variance", 1)) / 10
        # On matrices of this size, BLAS threads take longer than one, and their rounding would change the samples.
        with threadpool_limits(1):
            self._data = Reduced.of(self._d.values, self._noise, seen, variance)
            h, rng = np.ascontiguousarray(self._h.values), np.random.default_rng([self.seed, 1])
            self._learn(self._data.members, h, rng)
        return self

    def _observations(self, d_obs: Any) -> tuple[np.ndarray, bool]:
        if not hasattr(self, "_data"):
            raise ValueError(f"This {type(self).__name__} has not been fitted. Call fit(d, h) first.")
        return observations(d_obs, self._d, self._noise)

    def _fill(self, samples: np.ndarray, rows: np.ndarray, x: np.ndarray) -> None:
        _, n, q = samples.shape
        at_once, draws = min(max(1, _BLOCK // (n * q)), _MOST_OBSERVATIONS), max(1, _MOST_VALUES // q)
        for first in range(0, len(rows), at_once):
            block = slice(first, first + at_once)
            rng = np.random.default_rng([self.seed, 2])
            for start in range(0, n, draws):
                drawn = self._draw(x[block], min(draws, n - start), rng)
                drawn = self._limits.impose(drawn.reshape(-1, q)).reshape(drawn.shape)
                samples[rows[block], start : start + draws] = drawn
