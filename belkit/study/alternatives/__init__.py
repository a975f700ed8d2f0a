"""The alternatives: each one's outcomes on the same members, and the choice among them."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from belkit.stats.decisions import Decision, InformationValue, decide, value_of_information
from belkit.stats.tuned import TunedForecast
from belkit.stats.validation import Validation, cross_validate
from belkit.study.evidence.evidence import Evidence
from belkit.study.evidence.simulations import Simulated, Simulations
from belkit.study.forecasts import tuned
from belkit.study.forecasts.forecast import Forecast
from belkit.study.forecasts.questions import OfRuns
from belkit.study.forward.ensemble import Ensemble
from belkit.study.quantities.terms import Limit, Terms
from belkit.study.settings.sections import DecisionSettings

_REFITS, _REFIT_SAMPLES = 8, 500
# Outcomes of two alternatives that differ by under this share differ by the solver's steps alone.
_ALIKE = 1e-3


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Equally likely `samples` with (measure, alternative) in columns.

    `refits` are samples from forecasters fitted to other members. Their scatter, times `scale`, is how far a mean
    of the `samples` may err.
    """

    samples: pd.DataFrame
    refits: list[pd.DataFrame] = field(default_factory=list)
    scale: float = 1.0


@dataclass(frozen=True, eq=False)
class Alternatives(OfRuns):
    """The alternatives' `changes` by name, of which the first is the study's plan."""

    changes: dict[str, Any]

    @classmethod
    def listed(cls, simulations: Simulations) -> "Alternatives":
        """Those of the study file, before they are simulated."""
        return cls(simulations, simulations.members.model.alternatives(simulations.settings.decision))

    @classmethod
    def simulate(cls, study: Simulated) -> "Alternatives":
        """Run every alternative on the study's members, unless they are stored."""
        alternatives = cls.listed(study.simulations)
        if alternatives.outcomes.empty:
            raise ValueError("The study has no decision. Give alternatives or limits under [decision].")
        return alternatives

    @property
    def names(self) -> list[str]:
        return list(self.changes)

    @property
    def terms(self) -> Terms:
        return self.simulations.plan.terms

    @property
    def outcomes(self) -> pd.DataFrame:
        """The members' outcomes with their draws of the grid's error, and (measure, alternative) in columns.

        The measures are those that the value is made of, at the end, and each limited forecast's highest value,
        as "highest NAME".
        """
        return self.prior

    def of(self, members: Ensemble) -> pd.DataFrame:
        simulated = self._simulated(members)
        outcomes = simulated + self.simulations.grid_check.forecast_errors(simulated, self._simulated)
        outcomes = outcomes.clip(self._bound("lower", outcomes), self._bound("upper", outcomes), axis=1)
        # An alternative that has no less of a measure than the plan in any member must not seem to, by an error's draw.
        for (measure, name), own in simulated.items():  # type: ignore[misc]
            planned, plan = simulated[measure].iloc[:, 0], outcomes[measure].iloc[:, 0]
            if (own >= planned - _ALIKE * abs(planned)).all():
                outcomes[measure, name] = np.maximum(outcomes[measure, name], plan)
            if (own <= planned + _ALIKE * abs(planned)).all():
                outcomes[measure, name] = np.minimum(outcomes[measure, name], plan)
        outcomes.attrs = {"no_failed_runs": True}
        return outcomes

    def runs(self, members: Ensemble) -> dict[str, Ensemble]:
        """These members under each alternative."""
        plan = self.simulations.plan
        return {
            name: members.changed(change, name).recording(plan.terms.requests, usual=False)
            if change
            else plan.recorded(members)
            for name, change in self.changes.items()
        }

    def forecast_of(self, name: str) -> str | None:
        return name.removeprefix("highest ")

    def limits(self) -> dict[str, Any]:
        values, ordered = self.outcomes.to_numpy(), []
        for column in range(values.shape[1]):
            plan = column - column % len(self.names)
            more = values[:, column] - values[:, plan]
            if more.any() and (more.min() >= 0 or more.max() <= 0):
                ordered.append((plan, column) if more.min() >= 0 else (column, plan))
        return {bound: self._bound(bound, self.outcomes) for bound in ("lower", "upper")} | {
            "ordered": ordered
        }

    def answer(self, samples: pd.DataFrame, forecast: Forecast) -> Outcomes:
        if not isinstance(forecast.model, TunedForecast):
            return Outcomes(samples)
        members, evidence = self.outcomes.index.intersection(forecast.evidence.d.index), forecast.evidence
        rng, fewer, refits = np.random.default_rng([evidence.seed, 0xDEC]), max(len(members) // 2, 24), []
        for seed in range(_REFITS):
            part = evidence.of_members(members[np.sort(rng.permutation(len(members))[:fewer])])
            model = self._forecaster(part, seed).fit(part.d, self.outcomes.loc[part.d.index])
            refits.append(pd.DataFrame(part.sample(model, _REFIT_SAMPLES), columns=samples.columns))
        # Fits to a part of the members share some of them. This is the delete-d jackknife's factor.
        return Outcomes(samples, refits, np.sqrt(fewer / (len(members) - fewer)))

    def posterior(self, evidence: Evidence) -> Outcomes:
        """The outcomes given the observations, by the tuned forecaster."""
        return tuned(evidence, {"outcomes": self}).outcomes

    def value(self, prices: DecisionSettings, outcomes: pd.DataFrame | None = None) -> pd.DataFrame:
        """(samples, alternatives), by default of the prior's members."""
        return self.terms.value(prices, self.outcomes if outcomes is None else outcomes)

    def choose(self, prices: DecisionSettings, posterior: Outcomes | None = None) -> Decision:
        """The best alternative under the prior, or under a `posterior`."""
        posterior = posterior or Outcomes(self.outcomes)
        values, excess = self.value(prices, posterior.samples), self._excess(prices, posterior.samples)
        doubts = self._doubts(posterior, lambda each: self.value(prices, each).mean().to_numpy())
        # Rows whose covariance is the sum of the doubts' squares, as `decide` takes them.
        refits = np.vstack([doubts, -doubts]) * np.sqrt(len(doubts) - 0.5)
        breach_error = self._error(posterior, partial(self.chance_of_breach, prices))
        decision = decide(
            values, excess > 0, prices.max_chance, excess=excess, refits=refits, breach_error=breach_error
        )
        # An alternative that is ruled out cannot be the best, however well it would pay.
        merit = (
            values.loc[:, decision.table["allowed"]]
            if decision.feasible
            else pd.DataFrame(-excess, columns=self.names)
        )
        chances = decide(merit).table["chance_best"].reindex(self.names, fill_value=0.0)
        return replace(decision, table=decision.table.assign(chance_best=chances))

    def chance_of_breach(self, prices: DecisionSettings, outcomes: pd.DataFrame) -> np.ndarray:
        """Each alternative's chance of exceeding any limit."""
        return (self._excess(prices, outcomes) > 0).mean(axis=0)

    def chances(self, limit: Limit, posterior: Outcomes) -> pd.DataFrame:
        """Each alternative's `chance` of exceeding one limit, and its standard `error`."""

        def chance(outcomes: pd.DataFrame) -> np.ndarray:
            return (limit.of(outcomes) > limit.value).mean().to_numpy()

        share = chance(posterior.samples)
        error = np.hypot(
            self._error(posterior, chance), np.sqrt(share * (1 - share) / (len(posterior.samples) - 1))
        )
        return pd.DataFrame({"chance": share, "error": error}, self.names)

    def validate(self, evidence: Evidence) -> Validation:
        """What `posterior` would have said had each member been the truth, out of fold."""
        part = evidence.of_members(evidence.d.index.intersection(self.outcomes.index))
        return cross_validate(
            self._forecaster(part, part.seed), part.d, self.outcomes.loc[part.d.index], seed=part.seed
        )

    def worth(self, prices: DecisionSettings, validation: Validation) -> InformationValue:
        """The value of the data behind `validation`, and of perfect information."""
        values, excesses = [], []
        for outcomes in validation.samples, validation.truths:
            frame = pd.DataFrame(outcomes.reshape(-1, outcomes.shape[-1]), columns=self.outcomes.columns)
            shape = *outcomes.shape[:-1], len(self.names)
            values.append(self.value(prices, frame).to_numpy().reshape(shape))
            excesses.append(self._excess(prices, frame).reshape(shape))
        excess, true_excess = excesses
        breaches = excess > 0, true_excess > 0
        return value_of_information(
            values[0], values[1], *breaches, prices.max_chance, excess=excess, true_excess=true_excess
        )

    def _simulated(self, members: Ensemble) -> pd.DataFrame:
        frames = {
            name: self.terms.read(runs.open(as_maps=False)) for name, runs in self.runs(members).items()
        }
        outcomes = pd.concat(frames, axis=1, join="inner", names=["alternative", "measure"]).swaplevel(axis=1)
        return outcomes[list(self.terms.measures)]

    def _bound(self, bound: str, outcomes: pd.DataFrame) -> np.ndarray:
        return np.array(
            [getattr(self.terms.measures[measure][0].quantity, bound) for measure, _ in outcomes], float
        )

    def _forecaster(self, evidence: Evidence, seed: int) -> TunedForecast:
        limits = self.limits()
        groups = list(self.outcomes.columns.get_level_values(0))
        return TunedForecast(
            noise=evidence.errors, seed=seed, groups=groups, **limits | {"ordered": limits["ordered"] or None}
        )

    def _excess(self, prices: DecisionSettings, outcomes: pd.DataFrame) -> np.ndarray:
        """How far the limits are exceeded (samples, alternatives), each as a share of itself, so that units cancel."""
        total = np.zeros((len(outcomes), len(self.names)))
        for limit in self.terms.limits(prices):
            scale = abs(limit.value) or abs(limit.of(self.outcomes).to_numpy()).max() or 1.0
            total += np.maximum(limit.of(outcomes).to_numpy() - limit.value, 0) / scale
        return total

    def _doubts(self, posterior: Outcomes, statistic: Any) -> np.ndarray:
        """Independent errors (k, alternatives) in a statistic of the outcomes: the forecaster's, and last the grid's.

        The grid's mean error is an extrapolation that all members share, and is uncertain by half its size.
        """
        grid = statistic(posterior.samples * (1 - self._grid_share / 2)) - statistic(posterior.samples)
        if not posterior.refits:
            return grid[None]
        refits = np.array([statistic(each) for each in posterior.refits])
        return np.vstack([(refits - refits.mean(axis=0)) * posterior.scale / np.sqrt(len(refits) - 1), grid])

    def _error(self, posterior: Outcomes, statistic: Any) -> np.ndarray:
        return np.linalg.norm(self._doubts(posterior, statistic), axis=0)

    @cached_property
    def _grid_share(self) -> np.ndarray:
        """The share of each outcome that is the grid's mean error."""
        size = abs(self.outcomes).mean()
        return (
            (self.outcomes - self._simulated(self.simulations.members)).mean() / size.where(size > 0, 1)
        ).to_numpy()
