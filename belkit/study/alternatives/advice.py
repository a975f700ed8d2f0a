"""The decision on one forecast."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from html import escape
from typing import Any

import pandas as pd

from belkit.stats.decisions import Decision, InformationValue
from belkit.study.alternatives import Alternatives, Outcomes
from belkit.study.alternatives.rare import unresolved
from belkit.study.forecasts import prior
from belkit.study.forecasts.forecast import PRIOR, Forecast
from belkit.study.quantities.terms import Limit
from belkit.study.settings.sections import DecisionSettings

_COLUMNS = {
    "expected": "expected_value",
    "margin_error": "error",
    "chance_best": "chance_best",
    "chance_breach": "chance_of_breach",
}
_validation = lru_cache(maxsize=2)(Alternatives.validate)


@dataclass(frozen=True, eq=False)
class Advice:
    """The choice among the `alternatives`, given a `forecast`, at the `prices` and limits of [decision]."""

    forecast: Forecast
    alternatives: Alternatives
    prices: DecisionSettings

    def at(self, /, **terms: Any) -> "Advice":
        """The advice at other prices or limits, as in `at(penalty=150, **{"limits.peak_pressure": 5})`.

        Nothing is simulated again, so a capacity, and the rate that follows from it, keep the study's own limits.
        """
        limits = {
            key.removeprefix("limits."): terms.pop(key) for key in list(terms) if key.startswith("limits.")
        }
        changed = dict(self.prices) | {"limits": self.prices.limits | limits} | terms
        return replace(self, prices=DecisionSettings(**changed))

    @property
    def best(self) -> str:
        """The allowed alternative of highest expected value or, if none is allowed, the safest."""
        return str(self.decision.best)

    @property
    def table(self) -> pd.DataFrame:
        """decision.csv, with the alternatives as its index."""
        own = self.decision.table
        table = own[list(_COLUMNS)].rename(columns=_COLUMNS).assign(chosen=own.index == self.best)
        table["chance_of_breach_error"] = own["chance_breach_error"]
        table["too_close_to_call"] = own.index.isin(self.too_close)
        for limit, chances in self.breaches.items():
            table[f"chance_of_breach: {limit.name}"] = chances["chance"]
            table[f"chance_of_breach_error: {limit.name}"] = chances["error"]
        return table.rename_axis("alternative")

    @cached_property
    def decision(self) -> Decision:
        """The choice as `bk.decide` gives it."""
        return self.alternatives.choose(self.prices, self.posterior)

    @property
    def too_close(self) -> list[str]:
        """The alternatives that the errors leave in doubt: the best with its rivals, and those near the cap."""
        rivals, near_cap = self.decision.rivals, self.decision.close_to_cap
        return [
            name
            for name in self.alternatives.names
            if name in (*rivals, *near_cap) or (rivals and name == self.best)
        ]

    @property
    def outcomes(self) -> pd.DataFrame:
        """Samples of what the value and the limits are made of, with (measure, alternative) in columns."""
        return self.posterior.samples

    @property
    def values(self) -> pd.DataFrame:
        """Samples of each alternative's value."""
        return self.alternatives.value(self.prices, self.outcomes)

    @property
    def limits(self) -> list[Limit]:
        """Each limit's `name`, `value` and `unit`, and its `key` for `at`. `limit.of(outcomes)` is what it limits."""
        return self.alternatives.terms.limits(self.prices)

    @cached_property
    def breaches(self) -> dict[Limit, pd.DataFrame]:
        """For each limit, every alternative's `chance` of exceeding it, with its standard `error`."""
        return {limit: self.alternatives.chances(limit, self.posterior) for limit in self.limits}

    @property
    def unresolved(self) -> dict[tuple[str, Limit], int]:
        """Each alternative and limit whose chance too few members show, with the number that exceed it."""
        posterior = None if self.forecast.method == PRIOR else lambda: self.outcomes
        return unresolved(self.alternatives, self.prices, posterior)

    @cached_property
    def before(self) -> "Advice":
        """The advice before the data."""
        return replace(self, forecast=prior(self.forecast.evidence, self.forecast.questions))

    @property
    def worth(self) -> InformationValue:
        """What monitoring of the study's kind is worth to this choice, on average over unseen truths."""
        return self.alternatives.worth(self.prices, _validation(self.alternatives, self.forecast.evidence))

    @property
    def notes(self) -> list[str]:
        """Which members failed under an alternative, and were left out."""
        runs = list(self.alternatives.runs(self.alternatives.simulations.members).values())
        return [note for each in runs[1:] for note in each.notes()]

    @property
    def posterior(self) -> Outcomes:
        return self.forecast.outcomes

    def __repr__(self) -> str:
        return f"{self._heading}\n{self.table.to_string(float_format='{:.3g}'.format)}"

    def _repr_html_(self) -> str:
        return f"<p>{escape(self._heading)}</p>{self.table.to_html(border=0, float_format='{:.4g}'.format)}"

    @property
    def _heading(self) -> str:
        lead = (
            "The best alternative is" if self.decision.feasible else "None is within the cap. The safest is"
        )
        close = " It is too close to call." if self.too_close else ""
        falsified = " The prior is falsified: do not trust this." if self.forecast.falsified else ""
        rehearsal = (
            " This is a rehearsal: one more member plays the truth." if self.forecast.is_rehearsal else ""
        )
        return f"{lead} “{self.best}”.{close}{falsified}{rehearsal}"
