"""What BEL learns from: every member's data and forecast, and the observations with their errors."""

from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from belkit.io.names import split_unit
from belkit.stats.falsification import Falsification, falsify
from belkit.stats.forecast import Forecaster
from belkit.stats.inputs import members, within_reach
from belkit.stats.noise import Noise
from belkit.study.evidence.gauges import Gauge
from belkit.study.evidence.surveys import Survey
from belkit.study.quantities.catalogue import series
from belkit.study.quantities.outputs import Quantity

_WIDE = 2000
_UNKNOWN = Quantity(series, "", "")
# In noise deviations: a reading that noise alone gives in none of a million cells.
_CERTAIN = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """The members' data and forecasts, and the observations.

    d, h: (members, values) with (quantity, time) in columns. `d` is free of measurement noise.
    real: whether the observations are real. Otherwise they are a rehearsal: one more member's data, with noise.
    acted_on: whether the study's answer rests on them. If not, it is the prior's.
    truth: (values,) on `h`'s columns, if it is known.
    reported: the positions in `h` that summaries report.
    notes: what was skipped, dropped or assumed on the way.
    surveys: the maps behind those values of `d` that come from maps.
    instruments: the name of the instrument behind each quantity of `d`. Tables have none.
    seed, time_label: the study's seed, and what the times count, for an axis.
    """

    d: pd.DataFrame
    h: pd.DataFrame
    real: bool
    acted_on: bool = True
    truth: pd.Series | None = None
    reported: np.ndarray
    notes: tuple[str, ...] = ()
    surveys: tuple[Survey, ...] = ()
    seed: int = 0
    time_label: str = "Year"
    start_date: date | None = None
    # The observations on d's columns, which may still lack their noise.
    readings: pd.Series
    lacks_noise: bool = False
    # Each value's stated deviation, or NaN for `level` times its `spread`. Or else the whole covariance.
    stated: np.ndarray
    spread: np.ndarray
    level: float = 0.0
    # By a quantity's name in d or h: what it is, the instrument that it is from, and how its errors go together.
    quantities: dict[str, Quantity] = field(default_factory=dict)
    instruments: dict[str, str] = field(default_factory=dict)
    gauges: dict[str, Gauge] = field(default_factory=dict)
    # Quantities of d that no member has, and that count only where noise cannot explain them.
    unexplained: tuple[str, ...] = ()
    # For some of h's columns, an upper limit that changes with time.
    ceiling: dict[tuple[str, float], float] = field(default_factory=dict)
    # Quantities that are a known total, by time, less a quantity of h.
    remainders: dict[str, tuple[pd.Series, str]] = field(default_factory=dict)
    # For each member, a draw of what finer cells would add to h.
    grid_error: pd.DataFrame | None = None

    @classmethod
    def of(
        cls,
        d: pd.DataFrame,
        observed: pd.DataFrame,
        groups: Any,
        notes: list[str],
        covariance: Any = None,
        **rest: Any,
    ) -> "Evidence":
        """The evidence of those values of `d` that were `observed`, which has a `value` and a `noise` for each.

        Values in one of the `groups` (values,) share a spread. A `covariance` replaces that noise.
        """
        seen = observed["value"].notna().to_numpy()
        if not seen.all():
            notes = [
                *notes,
                f"{(~seen).sum()} of {len(seen)} data values have no observation (a gap, or weight 0) "
                "and were skipped.",
            ]
        d, stated = (
            d.loc[:, seen],
            observed["noise"].to_numpy(float)[seen] if covariance is None else covariance,
        )
        unstated = np.isnan(stated) if stated.ndim == 1 else False
        spread = _prior_spread(d, np.asarray(groups)[seen]) * unstated
        readings = observed["value"][seen].set_axis(d.columns).rename("observed")
        lacks_noise = not rest["real"]
        return cls(
            d=d,
            readings=readings,
            lacks_noise=lacks_noise,
            stated=stated,
            spread=spread,
            notes=tuple(notes),
            **rest,
        )

    def at_noise_level(self, level: float) -> "Evidence":
        evidence = replace(self, level=level)
        if not self.unexplained:
            return evidence
        doubtful = self.d.columns.get_level_values(0).isin(self.unexplained)
        certain = np.where(doubtful, _CERTAIN * evidence.own_deviations, np.nan)
        # Twice that falsifies the prior as surely as more, and is not taken for a mistake in the units.
        evidence = evidence.observing(np.fmin(self.readings, 2 * certain))
        return evidence._with_values(~(self.readings.to_numpy() <= certain))

    @cached_property
    def d_obs(self) -> pd.Series:
        """The observations, on `d`'s columns."""
        if not self.lacks_noise or self.d.empty:
            return self.readings
        return self.readings + self.errors.draw(np.random.default_rng([self.seed, 0x0B5]), 1)[0]

    @cached_property
    def noise(self) -> np.ndarray:
        """The observations' standard deviations in `d`'s units or, if their errors go together, their covariance."""
        from scipy.linalg import block_diag

        parts = self._noise_parts
        if all(part.ndim == 1 for part in parts):
            return np.concatenate(parts)
        return block_diag(*(part if part.ndim == 2 else np.diag(part**2) for part in parts))

    @cached_property
    def errors(self) -> Noise:
        # The same as `noise`, made ready once for all the statistics.
        return Noise.of(Noise.of_blocks(self._noise_parts), members(self.d, "d"))

    @property
    def deviations(self) -> np.ndarray:
        """Each value's standard deviation of noise, raised just above zero where it is zero."""
        return self.errors.scale

    @cached_property
    def falsification(self) -> Falsification:
        """The study's one verdict on the prior. It tests each instrument, and names those that fail."""
        names = (
            [self.instruments[name] for name in self.d.columns.get_level_values(0)]
            if self.instruments
            else None
        )
        return falsify(self.d, self.d_obs, self.errors, self.seed, instruments=names)

    @property
    def falsified(self) -> bool:
        return not self.d.empty and self.falsification.falsified

    @cached_property
    def target(self) -> pd.DataFrame:
        """What forecasters learn to predict: `h` with the grid's error."""
        return self.h if self.grid_error is None else self.within_limits(self.h + self.grid_error)

    @cached_property
    def varying(self) -> list[str]:
        """The forecast quantities on which the members differ."""
        return list(self.h.columns.get_level_values(0)[np.ptp(self.target.to_numpy(), axis=0) > 0].unique())

    @cached_property
    def limits(self) -> dict[str, Any]:
        """What is known for certain of each value of `h`, as a forecaster's keywords."""
        known = [self.quantity(name) for name in self.h.columns.get_level_values(0)]
        ceiling = [self.ceiling.get(label, np.inf) for label in self.h.columns]
        return {
            "lower": np.array([each.lower for each in known]),
            "upper": np.minimum([each.upper for each in known], ceiling),
            "monotonic": ["rising" if each.rising else None for each in known],
        }

    @cached_property
    def for_trials(self) -> "Evidence":
        # For checks that fit many times, a very wide forecast is cut down to what is reported.
        if self.h.shape[1] <= _WIDE:
            return self
        h = self.target.iloc[:, self.reported]
        return replace(self, h=h, reported=np.arange(h.shape[1]), truth=None, grid_error=None)

    def quantity(self, name: str) -> Quantity:
        return self.quantities.get(name, _UNKNOWN)

    def unit(self, quantity: str) -> str:
        """A quantity's unit, or "" if it has none."""
        unit = self.quantity(quantity).unit or split_unit(quantity)[1]
        return "" if unit in ("-", "1") else unit

    def title(self, quantity: str) -> str:
        """A quantity's name with its unit, for an axis."""
        unit = self.unit(quantity)
        stated = quantity.endswith(f"[{unit}]") or split_unit(quantity)[1] == unit
        return quantity if stated or not unit else f"{quantity} [{unit}]"

    def sample(self, model: Forecaster, n: int) -> np.ndarray:
        """A fitted model's `n` samples at the observations, which are not put to `falsification` again."""
        return np.asarray(model.sample(self.d_obs.to_numpy()[None], n))[0]

    def observing(self, d_obs: Any) -> "Evidence":
        """The evidence with other observations, which already have their noise."""
        return replace(
            self, readings=pd.Series(np.asarray(d_obs), self.d.columns, name="observed"), lacks_noise=False
        )

    def keep(self, values: np.ndarray) -> "Evidence":
        """The evidence with only those values of `d` where this mask is true."""
        return self.observing(self.d_obs)._with_values(np.asarray(values))._within_reach()

    def of_members(self, names: pd.Index) -> "Evidence":
        """The evidence of only the members of these names."""
        if names.equals(self.d.index):
            return self
        part = replace(
            self.observing(self.d_obs), d=self.d.loc[names], h=self.target.loc[names], grid_error=None
        )
        return part._within_reach()

    def within_limits(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        # Forecasts on h's columns, moved to where they keep each quantity's bounds, order and whole values.
        moved = forecasts.clip(self.limits["lower"], self.limits["upper"], axis=1)
        for name in moved.columns.unique(0):
            if self.quantity(name).rising:
                moved[name] = moved[name].cummax(axis=1)
        moved.attrs = self.h.attrs
        return self.rounded(moved)

    def rounded(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        binary = np.array([self.quantity(name).binary for name in forecasts.columns.get_level_values(0)])
        return (
            forecasts.mask(np.broadcast_to(binary, forecasts.shape), forecasts.round())
            if binary.any()
            else forecasts
        )

    def with_remainders(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        # Forecasts on h's columns, after the quantities that follow from them.
        if not self.remainders:
            return forecasts
        added = {
            name: total[forecasts[part].columns] - forecasts[part]
            for name, (total, part) in self.remainders.items()
        }
        return pd.concat([pd.concat(added, axis=1, names=forecasts.columns.names), forecasts], axis=1)

    @property
    def own_deviations(self) -> np.ndarray:
        # Of each reading by itself, without a gauge's drift or the well model's error.
        return np.where(np.isnan(self.stated), self.level * self.spread, self.stated)

    @cached_property
    def _noise_parts(self) -> list[np.ndarray]:
        """For runs of `d`'s values, their deviations or their covariance."""
        if self.stated.ndim == 2:
            return [self.stated]
        names, deviations = self.d.columns.get_level_values(0), self.own_deviations
        gauge_names = np.where(names.isin(list(self.gauges)), names, "")
        parts = []
        for run in np.split(np.arange(len(names)), np.flatnonzero(gauge_names[1:] != gauge_names[:-1]) + 1):
            if run.size and (gauge := self.gauges.get(gauge_names[run[0]])):
                years = self.d.columns.get_level_values(1).to_numpy(float)[run]
                parts.append(gauge.covariance(years, deviations[run], self.readings.to_numpy()[run]))
            else:
                parts.append(deviations[run])
        return parts

    def _with_values(self, kept: np.ndarray) -> "Evidence":
        stated = self.stated[kept] if self.stated.ndim == 1 else self.stated[np.ix_(kept, kept)]
        return replace(
            self, d=self.d.loc[:, kept], readings=self.readings[kept], stated=stated, spread=self.spread[kept]
        )

    def _within_reach(self) -> "Evidence":
        """A part of the evidence may lack the only members that leak, and would refuse the data as an accident."""
        near = within_reach(self.d_obs.to_numpy()[None], members(self.d, "d"), self.errors)[0]
        return self if np.array_equal(near, self.d_obs) else self.observing(near)


def _prior_spread(d: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    """For each value of `d`, the rms standard deviation of those quantities in its group that vary."""
    variance = pd.Series(d.to_numpy().var(axis=0, ddof=1))
    varies = pd.Series(np.ptp(d.to_numpy(), axis=0)).groupby(d.columns.codes[0]).transform("max") > 0
    return np.sqrt(variance.where(varies).groupby(groups).transform("mean").fillna(0).to_numpy())
