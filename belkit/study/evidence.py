"""What BEL learns from: every member's data and forecast, and the observations."""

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
from belkit.study.quantities import Quantity, series
from belkit.study.surveys import Survey

_WIDE = 2000
_UNKNOWN = Quantity(series, "", "")


@dataclass(frozen=True, eq=False)
class Evidence:
    """The members' data and forecasts, and the observations.

    d, h: (members, values) with (quantity, time) in columns. `d` is free of measurement noise.
    d_obs: (values,) the observations on `d`'s columns. They are `real`, or else a member's with noise added.
    noise: (values,) the measurements' standard deviations in `d`'s units, or their covariance.
    truth: (values,) on `h`'s columns, if it is known.
    reported: the positions in `h` that summaries report.
    spread: (values,) what a noise level is a share of. It is 0 for values that have a noise of their own.
    quantities: the unit and limits of each quantity in `d` and `h`, where they are known.
    ceiling: for some of `h`'s columns, an upper limit that changes with time.
    remainders: quantities that are a known total, by time, less a quantity of `h`.
    grid_error: (members, values) a draw for each member of what finer cells would add to `h`.
    surveys: the maps behind those values of `d` that come from maps.
    """

    d: pd.DataFrame
    h: pd.DataFrame
    d_obs: pd.Series
    noise: np.ndarray
    truth: pd.Series | None
    real: bool
    reported: np.ndarray
    seed: int
    time_label: str
    spread: np.ndarray
    notes: tuple[str, ...] = ()
    start_date: date | None = None
    quantities: dict[str, Quantity] = field(default_factory=dict)
    ceiling: dict[tuple[str, float], float] = field(default_factory=dict)
    remainders: dict[str, tuple[pd.Series, str]] = field(default_factory=dict)
    grid_error: pd.DataFrame | None = None
    surveys: tuple[Survey, ...] = ()

    def at_noise_level(self, level: float) -> "Evidence":
        """Complete the evidence as read, whose `noise` is NaN where none was stated and whose `d_obs` may lack it."""
        unstated = np.isnan(self.noise) if self.noise.ndim == 1 else False
        noise, d_obs = np.where(unstated, level * self.spread, self.noise), self.d_obs
        if not self.real:
            rng = np.random.default_rng([self.seed, 0x0B5])
            d_obs = d_obs + Noise.of(noise, members(self.d, "d")).draw(rng, 1)[0]
        return replace(self, noise=noise, d_obs=d_obs, spread=np.where(unstated, self.spread, 0))

    @cached_property
    def falsification(self) -> Falsification:
        """The study's one verdict on the prior."""
        return falsify(self.d, self.d_obs, self.noise, self.seed)

    @property
    def deviations(self) -> np.ndarray:
        """Each value's standard deviation of noise, raised just above zero where it is zero."""
        return Noise.of(self.noise, members(self.d, "d")).scale

    @cached_property
    def target(self) -> pd.DataFrame:
        """What forecasters learn to predict: `h` with the grid's error."""
        return self.with_grid_error(self.h)

    @cached_property
    def varying(self) -> list[str]:
        """The forecast quantities on which the members differ."""
        return list(self.h.columns.get_level_values(0)[np.ptp(self.target.to_numpy(), axis=0) > 0].unique())

    @cached_property
    def limits(self) -> dict[str, Any]:
        """What is known for certain of each value of `h`, as a forecaster's keywords."""
        known = [self.quantities.get(name, _UNKNOWN) for name in self.h.columns.get_level_values(0)]
        ceiling = [self.ceiling.get(label, np.inf) for label in self.h.columns]
        return {
            "lower": np.array([each.lower for each in known]),
            "upper": np.minimum([each.upper for each in known], ceiling),
            "monotonic": ["rising" if each.rising else None for each in known],
        }

    @cached_property
    def for_trials(self) -> "Evidence":
        """The evidence for checks that fit many times. A very wide forecast is cut down to what is reported."""
        if self.h.shape[1] <= _WIDE:
            return self
        h = self.target.iloc[:, self.reported]
        return replace(self, h=h, reported=np.arange(h.shape[1]), truth=None, grid_error=None)

    def unit(self, quantity: str) -> str:
        """A quantity's unit, or "" if it has none."""
        unit = self.quantities.get(quantity, _UNKNOWN).unit or split_unit(quantity)[1]
        return "" if unit in ("-", "1") else unit

    def title(self, quantity: str) -> str:
        """A quantity's name with its unit, for an axis."""
        unit = self.unit(quantity)
        stated = quantity.endswith(f"[{unit}]") or split_unit(quantity)[1] == unit
        return quantity if stated or not unit else f"{quantity} [{unit}]"

    def sample(self, model: Forecaster, n: int) -> np.ndarray:
        """A fitted model's samples. As a batch of one, the observations are not put to `falsification` again."""
        return np.asarray(model.sample(self.d_obs.to_numpy()[None], n))[0]

    def keep(self, values: np.ndarray) -> "Evidence":
        """The evidence with only those values of `d` where this mask is true."""
        noise = self.noise[values] if self.noise.ndim == 1 else self.noise[np.ix_(values, values)]
        d, d_obs, spread = self.d.loc[:, values], self.d_obs[values], self.spread[values]
        return replace(self, d=d, d_obs=d_obs, noise=noise, spread=spread)._within_reach()

    def of_members(self, rows: np.ndarray | slice) -> "Evidence":
        """The evidence of only the members at these positions."""
        return replace(self, d=self.d.iloc[rows], h=self.target.iloc[rows], grid_error=None)._within_reach()

    def _within_reach(self) -> "Evidence":
        """A part of the evidence may lack the only members that leak, and would refuse the data as an accident."""
        d = members(self.d, "d")
        near = within_reach(self.d_obs.to_numpy()[None], d, Noise.of(self.noise, d))[0]
        return replace(self, d_obs=pd.Series(near, self.d_obs.index, name=self.d_obs.name))

    def with_grid_error(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        """Simulated forecasts of the first members, with their draws of the grid's error, within the limits."""
        if self.grid_error is None:
            return forecasts
        moved = (forecasts + self.grid_error.iloc[: len(forecasts)].to_numpy()).clip(
            self.limits["lower"], self.limits["upper"], axis=1
        )
        for name in moved.columns.unique(0):
            if self.quantities[name].rising:
                moved[name] = moved[name].cummax(axis=1)
        moved.attrs = self.h.attrs
        return moved

    def with_remainders(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        """Forecasts on `h`'s columns, after the quantities that follow from them."""
        if not self.remainders:
            return forecasts
        added = {
            name: total[forecasts[part].columns] - forecasts[part]
            for name, (total, part) in self.remainders.items()
        }
        return pd.concat([pd.concat(added, axis=1, names=forecasts.columns.names), forecasts], axis=1)


def prior_spread(d: pd.DataFrame, groups: pd.Index) -> np.ndarray:
    """For each value of `d`, the rms standard deviation of those quantities in its group that vary."""
    variance = pd.Series(d.to_numpy().var(axis=0, ddof=1))
    varies = pd.Series(np.ptp(d.to_numpy(), axis=0)).groupby(d.columns.codes[0]).transform("max") > 0
    return np.sqrt(variance.where(varies).groupby(groups).transform("mean").fillna(0).to_numpy())
