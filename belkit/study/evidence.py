"""What BEL learns from: every member's data and forecast, and the observations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from belkit.stats.falsification import Falsification, falsify
from belkit.stats.forecast import Forecaster
from belkit.stats.inputs import Noise, members

LEAKED, STORED = "leaked [Mt]", "stored [Mt]"
_MOST_HEADLINES = 200


@dataclass(frozen=True, eq=False)
class Evidence:
    """`d` and `h` have members in rows and (quantity, time) in columns; `d` is free of noise.

    `noise` is a standard deviation for each value of `d`, or a covariance. `truth` is on `h`'s columns, if
    known. In a simulated study `h` is the leakage, and `injected` (by time) turns it into stored mass.
    """

    d: pd.DataFrame
    h: pd.DataFrame
    d_obs: pd.Series
    noise: np.ndarray
    truth: pd.Series | None
    seed: int
    time_label: str
    notes: tuple[str, ...] = ()
    injected: pd.Series | None = None
    decision_year: float | None = None

    @cached_property
    def falsification(self) -> Falsification:
        return falsify(self.d, self.d_obs, self.noise, self.seed)

    @property
    def deviations(self) -> np.ndarray:
        """Each value's standard deviation of noise, raised just above zero where it is zero."""
        return Noise.of(self.noise, members(self.d, "d")).scale

    @cached_property
    def headlines(self) -> np.ndarray:
        """The positions in `h` that are reported: for each quantity, the decision year or mid-time, and the end."""
        quantities, times = self.h.columns.codes[0], self.h.columns.get_level_values(1)
        picked = []
        for quantity in pd.unique(quantities)[:_MOST_HEADLINES]:
            own = np.flatnonzero(quantities == quantity)
            early = own[len(own) // 2] if self.decision_year is None else times.get_loc(self.decision_year)
            picked += [early, own[-1]]
        return pd.unique(np.array(picked))

    def sample(self, model: Forecaster, n: int) -> np.ndarray:
        """A fitted model's samples. As a batch of one, the observations are not put to `falsification` again."""
        return model.sample(self.d_obs.to_numpy()[None], n)[0]

    def with_stored(self, forecasts: pd.DataFrame) -> pd.DataFrame:
        """Add the stored mass, which is what was injected and has not leaked."""
        if self.injected is None:
            return forecasts
        leaked = forecasts[LEAKED]
        stored = self.injected[leaked.columns] - leaked
        return pd.concat({STORED: stored, LEAKED: leaked}, axis=1, names=forecasts.columns.names)


def prior_spread(d: pd.DataFrame) -> float:
    """What a noise level is a share of: the root mean square of the members' standard deviation."""
    return float(np.sqrt(d.to_numpy().var(axis=0, ddof=1).mean()))


def measure(clean: pd.Series, d: pd.DataFrame, noise: np.ndarray, seed: int) -> pd.Series:
    """A truth's data as instruments with this noise would give them."""
    return clean + Noise.of(noise, members(d, "d")).draw(np.random.default_rng([seed, 0x0B5]), 1)[0]
