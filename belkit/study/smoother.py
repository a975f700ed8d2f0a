"""Simulated ES-MDA in a study: move the prior's unknowns a step towards the data, simulate again, and repeat."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from belkit.stats.smoothing import inflations, prefer_smoother, smoother_step
from belkit.study.evidence.evidence import Evidence
from belkit.study.forecasts.updates import State, Update


@dataclass(frozen=True, eq=False)
class Smoother(Update):
    """Simulated ES-MDA, in so many `iterations`."""

    iterations: int

    method = "simulated ES-MDA"

    def misfits(self) -> pd.DataFrame:
        """A row per step: the P10, P50 and P90 of the members' rms misfit, in deviations of the noise.

        Values on which all members agree at every step, such as rock far from the plume, are left out.
        """
        used = self._used
        misfits = [(used.d_obs - self._data(step)).to_numpy() for step in range(self.iterations + 1)]
        varies = np.ptp(np.vstack(misfits), axis=0) > 0
        sizes = [np.sqrt((used.errors.whiten(each) ** 2) @ varies / max(varies.sum(), 1)) for each in misfits]
        percentiles = [np.percentile(each, [10, 50, 90]) for each in sizes]
        return pd.DataFrame(percentiles, columns=["P10", "P50", "P90"]).rename_axis("step")

    def is_the_better(self) -> tuple[bool, str]:
        """Whether there is evidence that it beats the tuned forecaster here, and a sentence that says why."""
        used = self._used
        return prefer_smoother(used.d, self._data(self.iterations).to_numpy(), used.d_obs, used.errors)

    @property
    def _shape(self) -> tuple[int, int, None]:
        return self.iterations, len(self.study.unknowns.members), None

    @cached_property
    def _used(self) -> Evidence:
        """The evidence without the values that serve only the test of the prior."""
        return self.evidence.keep(
            ~self.evidence.d.columns.get_level_values(0).isin(self.evidence.unexplained)
        )

    def _data(self, step: int) -> pd.DataFrame:
        return self.study.simulations.data(self.steps[step], self._used.d.columns)

    def _move(self, state: State, step: int) -> State:
        (unknowns, codes), used, d = state, self._used, self._data(step)
        rng, inflation = np.random.default_rng([used.seed, 0x5E5, step]), inflations(self.iterations)[step]
        x = np.hstack(list(unknowns.values()))
        # A member that failed and was dropped gives its place to a copy of another.
        ran = d.index.to_numpy() if step else np.arange(len(d))
        rows = np.resize(np.arange(len(d)), len(x))
        x, codes = x[ran[rows]], None if codes is None else codes[ran[rows]]
        moved = smoother_step(
            x, d.to_numpy()[rows], used.d_obs.to_numpy(), used.errors, inflation, rng, codes
        )
        x, codes = (moved, None) if codes is None else moved
        ends = np.cumsum([values.shape[1] for values in unknowns.values()])
        return dict(zip(unknowns, np.hsplit(x, ends[:-1]), strict=True)), codes
