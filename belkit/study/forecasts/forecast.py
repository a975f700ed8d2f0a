"""A forecast: one posterior of the series, and of whatever else is asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.stats.scores import prior_crps, uncertainty_reduction
from belkit.stats.validation import Validation
from belkit.study.evidence.evidence import Evidence
from belkit.study.forward.ensemble import Ensemble

PRIOR = "prior"


class Question(ABC):
    """Something to forecast beside `h`, such as a map or the alternatives' outcomes: some numbers of each member."""

    @property
    @abstractmethod
    def prior(self) -> pd.DataFrame:
        """The numbers, with a row for each of the prior's members."""

    @abstractmethod
    def of(self, members: Ensemble) -> pd.DataFrame:
        """The same numbers of other members."""

    def forecast_of(self, name: str) -> str | None:
        """The forecast in `h`, if any, of which the numbers under `name` are values. They are then fitted with it."""
        return None

    def limits(self) -> dict[str, Any]:
        """Any of a forecaster's keywords `lower`, `upper` and `ordered`, by position among these numbers."""
        return {}

    def answer(self, samples: pd.DataFrame, forecast: "Forecast") -> Any:
        """What a forecast's samples of the numbers say."""
        return samples


@dataclass(frozen=True, eq=False)
class Forecast:
    """A posterior, or the prior if `method` is "prior". A row of each of its tables is one joint draw.

    method: its name in summary.csv.
    samples: (samples, values) on `evidence.h`'s columns.
    model: the fitted forecaster, or the update whose members were simulated.
    reason: why the study acts on this method, where there was a choice.
    """

    method: str
    evidence: Evidence
    samples: pd.DataFrame
    model: Any = None
    reason: str = ""
    questions: dict[Any, Question] = field(default_factory=dict, repr=False)
    # The samples of a question's numbers, by its name; and the test on unseen truths, if the method has one.
    draws: Callable[[Any], pd.DataFrame] | None = field(default=None, repr=False)
    validate: Callable[[], Validation] | None = field(default=None, repr=False)
    _answers: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def table(self) -> pd.DataFrame:
        """Its rows of summary.csv, after the prior's."""
        return summarise([self])

    @property
    def falsified(self) -> bool:
        """Whether the observations that it rests on have falsified the prior."""
        return self.method != PRIOR and self.evidence.falsified

    @property
    def is_rehearsal(self) -> bool:
        """Whether it rests on made-up observations: those of one more member, which plays the truth."""
        return self.method != PRIOR and not self.evidence.real

    @cached_property
    def validation(self) -> Validation | None:
        """Its test on unseen truths, for the values `evidence.reported`. Methods that simulate have none."""
        return self.validate() if self.validate else None

    @property
    def settings(self) -> pd.DataFrame:
        """Samples of `study.parameters()`."""
        return self._answer("settings", pd.DataFrame(index=self.samples.index))

    @property
    def maps(self) -> dict[str, xr.Dataset]:
        """Maps (time, y, x) by name: `chance` for an outline or an Area of Review, and `p10`, `p50` and `p90` for
        a plume. Each has its prior beside it, as in `prior_chance`.
        """
        return {name[1]: self._answer(name) for name in self.questions if name[0] == "map"}

    @property
    def reach(self) -> xr.Dataset | None:
        """Maps (y, x) of the `chance` and `prior_chance` that the plume is ever half a metre thick."""
        return self._answer("reach")

    @property
    def arrivals(self) -> pd.DataFrame:
        """The chance that CO2 has reached each legacy well, fault and polygon's edge, with years in columns."""
        return self._answer("arrivals", pd.DataFrame())

    @property
    def capacity(self) -> pd.DataFrame | None:
        """If it is forecast, samples of the `factor` on the planned rates, and of the `limit` that binds."""
        return self._answer("capacity")

    @property
    def outcomes(self) -> Any:
        # The alternatives' outcomes, which `Study.decide` weighs.
        return self._answer("outcomes")

    def _answer(self, name: Any, without: Any = None) -> Any:
        if self.draws is None or name not in self.questions:
            return without
        if name not in self._answers:
            self._answers[name] = self.questions[name].answer(self.draws(name), self)
        return self._answers[name]

    def __repr__(self) -> str:
        return (
            f"{self._heading}\n{self.table.to_string(index=False, float_format='{:.3g}'.format, na_rep='')}"
        )

    def _repr_html_(self) -> str:
        table = self.table.to_html(index=False, border=0, float_format="{:.4g}".format, na_rep="")
        return f"<p>{self._heading}</p>{table}"

    @property
    def _heading(self) -> str:
        if self.method == PRIOR:
            return "The prior, which no observation has updated."
        if self.falsified:
            return "The prior is falsified: do not trust this forecast."
        return (
            "A rehearsal: one more member plays the truth."
            if self.is_rehearsal
            else "Given the observations."
        )


def summarise(forecasts: list[Forecast]) -> pd.DataFrame:
    """The rows of summary.csv. P10 is the low value. Coverage and CRPS are on unseen truths."""
    evidence = forecasts[0].evidence
    picked = evidence.reported
    labels, prior = evidence.h.columns[picked], evidence.target.to_numpy()[:, picked]
    low, high = np.percentile(prior, [10, 90], axis=0)
    scored = [(PRIOR, prior, ((low <= prior) & (prior <= high)).mean(axis=0), prior_crps(prior).mean(axis=0))]
    for each in (each for each in forecasts if each.method != PRIOR):
        check, unknown = each.validation, np.full(len(picked), np.nan)
        scores = (check.coverage(), check.crps) if check else (unknown, unknown)
        scored.append((each.method, each.samples.to_numpy()[:, picked], *scores))
    rows = []
    for method, samples, coverage, crps in scored:
        bands = np.percentile(samples, [10, 50, 90], axis=0).T
        # Where all members agree there is no band to test.
        coverage = np.where(np.ptp(prior, axis=0) > 0, coverage, np.nan)
        merits = np.column_stack([uncertainty_reduction(prior, samples), coverage, crps])
        for (quantity, time), band, merit in zip(labels, bands, merits, strict=True):
            for name, (total, part) in evidence.remainders.items():
                if part == quantity:
                    rows.append((method, name, time, *(total[time] - band[::-1]), *merit))
            rows.append((method, quantity, time, *band, *merit))
    columns = ["method", "quantity", "year", "p10", "p50", "p90", "uncertainty_reduction", "coverage", "crps"]
    return pd.DataFrame(rows, columns=columns)


def last_reported(evidence: Evidence, most: int = 6) -> dict[str, int]:
    """The position in `h` of the last reported value of each of the first quantities."""
    last = {evidence.h.columns[position][0]: int(position) for position in evidence.reported}
    return dict(list(last.items())[:most])
