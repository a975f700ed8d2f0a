"""What is forecast beside the series and the maps: the uncertain settings, arrivals, and what limits the capacity."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from belkit.stats.scenarios import scenario_chances
from belkit.stats.tuned import TunedForecast
from belkit.study.evidence.simulations import Simulations
from belkit.study.forecasts.forecast import Forecast, Question
from belkit.study.forward.ensemble import Ensemble
from belkit.study.prior.unknowns import Unknowns


@dataclass(frozen=True, eq=False)
class OfRuns(Question):
    """A question whose numbers are read of any members' runs."""

    simulations: Simulations

    @cached_property
    def prior(self) -> pd.DataFrame:
        return self.of(self.simulations.members)


@dataclass(frozen=True, eq=False)
class UncertainSettings(Question):
    """Each setting's value or, for a choice, 1 under its option and 0 under the others."""

    unknowns: Unknowns

    @cached_property
    def prior(self) -> pd.DataFrame:
        return _as_numbers(self.unknowns.settings)

    def of(self, members: Ensemble) -> pd.DataFrame:
        return _as_numbers(members.drawn())

    def limits(self) -> dict[str, Any]:
        laws = self.unknowns.prior.uncertain if self.unknowns.prior else {}
        bounds = [
            (0, 1) if option >= 0 else laws[name].law.support() if name in laws else (-np.inf, np.inf)
            for name, option in self.prior
        ]
        return dict(zip(("lower", "upper"), np.transpose(bounds), strict=True))

    def answer(self, samples: pd.DataFrame, forecast: Forecast) -> pd.DataFrame:
        settings = {}
        for name, drawn in self.unknowns.settings.items():
            own = samples[name].to_numpy()
            if not isinstance(drawn.dtype, pd.CategoricalDtype):
                settings[name] = own[:, 0]
                continue
            shares = own.mean(axis=0)
            if isinstance(
                forecast.model, TunedForecast
            ):  # A classifier weighs options better than a regression.
                evidence, shares = forecast.evidence, np.zeros(own.shape[1])
                d, d_obs = (evidence.errors.whiten(each.to_numpy()) for each in (evidence.d, evidence.d_obs))
                chances = scenario_chances(d, drawn.cat.codes.to_numpy(), d_obs, evidence.seed)
                shares[: len(chances)] = chances
            settings[name] = pd.Categorical.from_codes(_options(own, shares), dtype=drawn.dtype)
        return pd.DataFrame(settings, samples.index)


class Arrivals(OfRuns):
    """For each place, how many of the usual years pass before CO2 arrives. That is all of them if it never does."""

    def of(self, members: Ensemble) -> pd.DataFrame:
        runs = self.simulations.plan.open(members)
        return pd.DataFrame(
            {each.name: (1 - each.read(runs)).sum(axis=1) for each in self.simulations.plan.arrivals}
        )

    def limits(self) -> dict[str, Any]:
        return {"lower": 0, "upper": len(self._years)}

    def answer(self, samples: pd.DataFrame, forecast: Forecast) -> pd.DataFrame:
        chances = {year: (samples.round() <= count).mean() for count, year in enumerate(self._years)}
        return pd.DataFrame(chances).rename_axis(index="place", columns="year")

    @property
    def _years(self) -> np.ndarray:
        return self.simulations.plan.arrivals[0].times


class Binding(OfRuns):
    """The factor on the planned rates that gives a member's capacity, and which limit binds there."""

    def of(self, members: Ensemble) -> pd.DataFrame:
        plan = self.simulations.plan
        assert plan.capacity
        runs, names = plan.open(members), [limit.name for limit in plan.capacity.limits]
        _, factor, binding = plan.capacity.values(runs)[:, 0].T
        found = pd.DataFrame(
            {"factor": factor, "limit": pd.Categorical.from_codes(binding.astype(int), names)}
        )
        return _as_numbers(found.set_axis(runs.indexes["member"]))

    def limits(self) -> dict[str, Any]:
        return {"lower": 0, "upper": np.where(self.prior.columns.get_level_values(0) == "limit", 1, np.inf)}

    def answer(self, samples: pd.DataFrame, forecast: Forecast) -> pd.DataFrame:
        assert self.simulations.plan.capacity
        names = [limit.name for limit in self.simulations.plan.capacity.limits]
        binding = pd.Categorical.from_codes(samples["limit"].to_numpy().argmax(axis=1), names)
        return pd.DataFrame({"factor": samples["factor"].to_numpy()[:, 0], "limit": binding}, samples.index)


def _as_numbers(table: pd.DataFrame) -> pd.DataFrame:
    """Columns (name, option), where the option is a category's position, or -1 for a number."""
    columns: dict[tuple, pd.Series] = {}
    for name, values in table.items():
        if isinstance(values.dtype, pd.CategoricalDtype):
            columns |= {(name, code): values.cat.codes == code for code in range(len(values.cat.categories))}
        else:
            columns[name, -1] = values
    return pd.DataFrame(columns, dtype=float)


def _options(leanings: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Each sample's option (n,). An option gets its share of the samples, and those that lean to it (n, k) most."""
    from scipy.optimize import linear_sum_assignment

    if np.isin(leanings, (0, 1)).all() and np.allclose(leanings.mean(axis=0), shares):
        return leanings.argmax(axis=1)
    places = np.searchsorted(shares.cumsum() / shares.sum(), (np.arange(len(leanings)) + 0.5) / len(leanings))
    return places[linear_sum_assignment(leanings[:, places], maximize=True)[1]]
