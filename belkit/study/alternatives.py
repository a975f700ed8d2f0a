"""The decision: each alternative's outcomes on the same members, their value, and the limits."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from belkit.stats.decisions import Decision, InformationValue, decide, value_of_information
from belkit.stats.tuned import TunedForecast
from belkit.stats.validation import Validation, cross_validate
from belkit.study.choices import alternative_runs, changes, measures
from belkit.study.ensemble import Ensemble
from belkit.study.evidence import Evidence
from belkit.study.forecasts import SAMPLES, Forecast, tuned
from belkit.study.settings import DecisionSettings
from belkit.study.study import Study

_REFITS = 8


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Equally likely `samples` with (measure, alternative) in columns.

    `refits` are their means from forecasters fitted to other members, which show how far those means may err.
    """

    samples: pd.DataFrame
    refits: pd.DataFrame | None = None


@dataclass(frozen=True, eq=False)
class Alternatives:
    """The members' `outcomes`, with (measure, alternative) in columns. The first alternative is the study's plan.

    The measures are those that the value is made of, at the end, and each limited quantity's highest value,
    as "highest NAME". `lower` is each measure's lower bound.
    """

    outcomes: pd.DataFrame
    lower: dict[str, float]

    @classmethod
    def simulate(cls, study: Study, members: Ensemble | None = None) -> "Alternatives":
        """Run every alternative on the study's members, or on other `members`, unless they are stored."""
        columns: dict[tuple[str, str], pd.Series] = {}
        lower = {}
        for name, change in changes(study).items():
            stored = alternative_runs(study, members or study.prior_runs, change).open(as_maps=False)
            for measure, output in measures(study, change):
                highest = output.read(stored).max(axis=1)
                columns[measure, name] = np.maximum(highest, columns.get((measure, name), -np.inf))
                lower[measure] = output.quantity.lower
        if not columns:
            raise ValueError("The study has no decision. Give alternatives or limits under [decision].")
        outcomes = pd.DataFrame(columns).rename_axis(columns=["measure", "alternative"])
        outcomes.attrs = {"no_failed_runs": True}
        return cls(outcomes[list(lower)], lower)

    @property
    def names(self) -> list[str]:
        return list(self.outcomes.columns.unique("alternative"))

    def value(self, prices: DecisionSettings, outcomes: pd.DataFrame | None = None) -> pd.DataFrame:
        """Million EUR: a credit on what stays, less a cost on what was injected and a penalty on what leaks.

        Another simulator may give the value itself.
        """
        outcomes = self.outcomes if outcomes is None else outcomes
        if prices.value:
            return outcomes[prices.value]
        if "injected" not in outcomes:  # Another simulator's study has limits, but nothing to choose.
            return pd.DataFrame(0.0, outcomes.index, self.names)
        injected, leaked = outcomes["injected"], all_leakage(outcomes)
        return prices.credit * (injected - leaked) - prices.cost * injected - prices.penalty * leaked

    def limited(
        self, prices: DecisionSettings, outcomes: pd.DataFrame | None = None
    ) -> dict[str, tuple[pd.DataFrame, float]]:
        """Each limited quantity's values (samples, alternatives), with its limit."""
        outcomes = self.outcomes if outcomes is None else outcomes
        limits = {name: (outcomes[f"highest {name}"], limit) for name, limit in prices.limits.items()}
        if prices.leakage_limit is not None:
            limits["leakage"] = all_leakage(outcomes), prices.leakage_limit
        if "fracture_ratio" in outcomes:
            limits["fracture pressure"] = outcomes["fracture_ratio"], 1.0
        return limits

    def choose(self, prices: DecisionSettings, posterior: Outcomes | None = None) -> Decision:
        """The best alternative under the prior, or under a `posterior`."""
        posterior = posterior or Outcomes(self.outcomes)
        excess = self._excess(prices, posterior.samples)
        refits = None if posterior.refits is None else self.value(prices, posterior.refits)
        values = self.value(prices, posterior.samples)
        decision = decide(values, excess > 0, prices.max_chance, excess=excess, refits=refits)
        # An alternative that is ruled out cannot be the best, however well it would pay.
        merit = (
            values.loc[:, decision.table["allowed"]]
            if decision.feasible
            else pd.DataFrame(-excess, columns=self.names)
        )
        chances = decide(merit).table["chance_best"].reindex(self.names, fill_value=0.0)
        return replace(decision, table=decision.table.assign(chance_best=chances))

    def posterior(self, evidence: Evidence, forecast: Forecast | None = None) -> Outcomes:
        """The outcomes given the observations. The plan's own are those of `forecast`, by default the tuned one."""
        forecast = forecast or tuned(evidence)
        count, rng = len(self.outcomes), np.random.default_rng([evidence.seed, 0xDEC])
        fewer = max(count // 2, 24)
        samples = self._forecast(evidence, np.arange(count), evidence.seed)
        subsets = (np.sort(rng.permutation(count)[:fewer]) for _ in range(_REFITS))
        means = pd.DataFrame(
            [self._forecast(evidence, rows, seed).mean() for seed, rows in enumerate(subsets)]
        )
        # Fits to a part of the members share some of them. This is the delete-d jackknife's factor.
        refits = means.mean() + (means - means.mean()) * np.sqrt(fewer / (count - fewer))
        return Outcomes(self._in_order(self.tied_to(forecast, samples)), refits)

    def validate(self, evidence: Evidence) -> Validation:
        """What `posterior` would have said had each member been the truth, out of fold."""
        return cross_validate(
            self._model(evidence, evidence.seed), evidence.d, self.outcomes, seed=evidence.seed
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

    def _excess(self, prices: DecisionSettings, outcomes: pd.DataFrame) -> np.ndarray:
        """How far the limits are passed (samples, alternatives), each as a share of itself, so that units cancel."""
        total, prior = np.zeros((len(outcomes), len(self.names))), self.limited(prices)
        for name, (values, limit) in self.limited(prices, outcomes).items():
            scale = abs(limit) or abs(prior[name][0].to_numpy()).max() or 1.0
            total += np.maximum(values.to_numpy() - limit, 0) / scale
        return total

    def _model(self, evidence: Evidence, seed: int) -> TunedForecast:
        return TunedForecast(
            noise=evidence.noise, seed=seed, lower=[self.lower[measure] for measure, _ in self.outcomes]
        )

    def _forecast(self, evidence: Evidence, rows: np.ndarray, seed: int) -> pd.DataFrame:
        part = evidence.of_members(rows)
        model = self._model(evidence, seed).fit(part.d, self.outcomes.iloc[rows])
        return pd.DataFrame(part.sample(model, SAMPLES), columns=self.outcomes.columns)

    def _in_order(self, samples: pd.DataFrame) -> pd.DataFrame:
        """An alternative that has no less of a measure than the plan in every member has no less in any sample.

        Otherwise the forecaster's own error could make longer injection look the safer. The same goes for no more.
        """
        for measure, name in self.outcomes:
            plan = measure, self.names[0]
            more, slack = self.outcomes[measure, name] - self.outcomes[plan], 1e-3 * abs(self.outcomes[plan])
            if (more >= -slack).all():
                samples[measure, name] = np.maximum(samples[measure, name], samples[plan])
            if (more <= slack).all():
                samples[measure, name] = np.minimum(samples[measure, name], samples[plan])
        return samples

    def tied_to(self, forecast: Forecast, samples: pd.DataFrame) -> pd.DataFrame:
        """One forecast for each quantity: where the study forecasts a measure, the plan's samples become those.

        They keep their ranks, and the other alternatives move along with them.
        """
        h, stated = forecast.evidence.h, forecast.samples
        for quantity, pick, measure in product(h.columns.unique(0), (_last, _highest), self.lower):
            members = pick(h[quantity])
            if np.ptp(members) and np.array_equal(members, self.outcomes[measure].iloc[:, 0]):
                samples[measure] = _moved(
                    samples[measure].to_numpy(), pick(stated[quantity]), self.lower[measure]
                )
        return samples


def _last(values: pd.DataFrame) -> pd.Series:
    return values.iloc[:, -1]


def _highest(values: pd.DataFrame) -> pd.Series:
    return values.max(axis=1)


def _moved(values: np.ndarray, stated: pd.Series, lower: float) -> np.ndarray:
    """`values` (samples, alternatives), moved so that the first column has the distribution of `stated`."""
    own = values[:, :1]
    ranks = (own.argsort(axis=0).argsort(axis=0) + 0.5) / len(own)
    # An alternative with less of a mass or a pressure has less of the correction.
    share = np.divide(values, own, out=np.ones_like(values), where=(own > values) & (lower == 0))
    return np.maximum(values + share * (np.quantile(stated, ranks, method="inverted_cdf") - own), lower)


def all_leakage(outcomes: pd.DataFrame) -> pd.DataFrame:
    """Mt (samples, alternatives) that leave over the boundary or up a legacy well."""
    leaked = outcomes["leaked"] + outcomes.get("well_leaked", 0)
    return np.minimum(leaked, outcomes["injected"])
