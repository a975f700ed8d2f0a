"""The prior: five Gaussian random fields, and the rock and conditions that they stand for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from belkit.flow.model import GRAVITY, Aquifer
from belkit.study.settings import FieldSettings, PriorSettings

# In the order in which DF-SMD conditions them: structure, rock, fluids.
FIELDS = {
    "top": ("caprock depth", "m"),
    "porosity": ("porosity", "1"),
    "permeability": ("permeability", "mD"),
    "temperature": ("temperature", "degC"),
    "pressure": ("pressure", "MPa"),
}
REFERENCE = -1
# Published ranges are limits ("up to"), so they stand three standard deviations out.
_RANGE_IN_DEVIATIONS = 3


@dataclass(frozen=True, eq=False)
class Prior:
    """Draws aquifers around a base case. A member depends on the seed and its own number alone."""

    base: Aquifer
    settings: PriorSettings
    brine_density: float
    seed: int

    def gaussian(self, member: int) -> np.ndarray:
        """A member's standard normal fields, (5, cells) in the order of FIELDS. REFERENCE is the extra one."""
        rng = np.random.default_rng([self.seed, member - REFERENCE])
        fields = []
        for field, (north, east) in zip(self._fields, self._roots, strict=True):
            pattern = north @ rng.standard_normal((north.shape[1], east.shape[1])) @ east.T
            level = np.sqrt(field.mean_share) * rng.standard_normal()
            fields.append(level + np.sqrt(1 - field.mean_share) * pattern[self.base.inside])
        correlation = self.settings.rock_correlation
        fields[2] = correlation * fields[1] + np.sqrt(1 - correlation**2) * fields[2]
        return np.array(fields)

    def physical(self, gaussian: np.ndarray) -> dict[str, np.ndarray]:
        """The properties, per cell and in the units of FIELDS, that standard normal fields stand for."""
        prior, inside = self.settings, self.base.inside
        caprock, porosity, permeability, gradient, pressure = gaussian
        top = np.maximum(self.base.top.values[inside] + _spread(prior.caprock.range, caprock), 0.0)
        mean_porosity = np.asarray(self.base.porosity)[inside]
        porosity = mean_porosity + _spread(prior.porosity.range, porosity)
        factor = np.exp(_spread(np.log(prior.permeability.range), permeability))
        warming = np.maximum(_skew(prior.temperature.range, prior.median_gradient, gradient), 0) / 1000
        hydrostatic = self.brine_density * GRAVITY * top / 1e6
        return {
            "top": top,
            "porosity": np.clip(porosity, 0.1 * mean_porosity, 1.0),
            "permeability": np.asarray(self.base.permeability)[inside] * factor,
            "temperature": prior.seabed_temperature + warming * np.maximum(top - prior.seabed_depth, 0),
            "pressure": np.maximum(hydrostatic * (1 + _spread(prior.pressure.range, pressure)), 0.101325),
        }

    @property
    def _fields(self) -> list[FieldSettings]:
        prior = self.settings
        return [prior.caprock, prior.porosity, prior.permeability, prior.temperature, prior.pressure]

    @cached_property
    def _roots(self) -> list[list[np.ndarray]]:
        return [[_root(axis, field.length) for axis in self.base.axes[::-1]] for field in self._fields]


def _spread(bounds: tuple[float, float] | np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Standard normal values, scaled so that 99.7% of them lie between the bounds."""
    low, high = bounds
    return (low + high) / 2 + (high - low) / (2 * _RANGE_IN_DEVIATIONS) * normal


def _skew(bounds: tuple[float, float], median: float, normal: np.ndarray) -> np.ndarray:
    """As `_spread`, around a median that is off centre: a shifted log-normal through the three values."""
    low, high = bounds
    if np.isclose(low + high, 2 * median):
        return _spread(bounds, normal)
    ratio = (high - median) / (median - low)
    return median + (high - median) * (ratio ** (normal / _RANGE_IN_DEVIATIONS) - 1) / (ratio - 1)


def _root(positions: np.ndarray, length: float) -> np.ndarray:
    """R with R R' = exp(-3 (distance / length)^2). This covariance factors into an east and a north part."""
    variances, modes = np.linalg.eigh(np.exp(-3 * ((positions[:, None] - positions) / length) ** 2))
    kept = variances > 1e-6 * variances[-1]
    return modes[:, kept] * np.copysign(np.sqrt(variances[kept]), modes[0, kept])
