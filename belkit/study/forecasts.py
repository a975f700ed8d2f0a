"""A study's forecasts, each with its test on unseen truths."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from belkit.stats.direct import DirectForecast, EsmdaForecast
from belkit.stats.scores import prior_crps, uncertainty_reduction
from belkit.stats.tuned import TunedForecast
from belkit.stats.validation import Validation, cross_validate
from belkit.study.evidence import Evidence

SAMPLES = 1000


@dataclass(frozen=True, eq=False)
class Forecast:
    """Posterior `samples` on `evidence.h`'s columns. `validation` covers `evidence.reported`.

    For a very wide forecast, the `model` that is kept and validated is one fitted to those values alone.
    """

    method: str
    evidence: Evidence
    samples: pd.DataFrame
    model: Any
    validation: Validation | None

    @property
    def falsified(self) -> bool:
        return self.evidence.falsification.falsified


@lru_cache(maxsize=16)
def direct(evidence: Evidence, variance: float, as_published: bool = False) -> Forecast:
    """Direct forecasting, with this share of the variance retained."""
    model = DirectForecast(variance=variance, as_published=as_published, **_settings(evidence, as_published))
    return forecast("DF as published" if as_published else "DF", model, evidence)


@lru_cache(maxsize=16)
def esmda(evidence: Evidence, variance: float, iterations: int, as_published: bool = False) -> Forecast:
    """Direct forecasting with ES-MDA as its update."""
    settings = _settings(evidence, as_published)
    model = EsmdaForecast(variance=variance, iterations=iterations, as_published=as_published, **settings)
    return forecast("DF-ES-MDA as published" if as_published else "DF-ES-MDA", model, evidence)


@lru_cache(maxsize=4)
def tuned(evidence: Evidence) -> Forecast:
    """The forecaster that tunes itself, which is the one to act on."""
    return forecast("tuned", TunedForecast(**_settings(evidence)), evidence)


def forecast(method: str, model: Any, evidence: Evidence) -> Forecast:
    """Fit any forecaster, sample it at the observations, and cross-validate it."""
    d, h, trial = evidence.d, evidence.target, evidence.for_trials
    samples = evidence.sample(model.fit(d, h), _sample_count(evidence))
    if trial is not evidence:
        limits = trial.limits if getattr(model, "lower", None) is not None else {}
        model = replace(model, **limits).fit(d, trial.target)
    validation = cross_validate(model, d, trial.target, n=100, seed=evidence.seed, columns=trial.reported)
    return Forecast(method, evidence, pd.DataFrame(samples, columns=h.columns, copy=False), model, validation)


def as_data_arrive(evidence: Evidence, stages: int = 10) -> pd.DataFrame:
    """The tuned forecast of each quantity's last value, and the test of the prior, with the data up to each time.

    If the data have more times than `stages`, that many are picked evenly.
    The columns are data_until, quantity, time, p10, p50, p90, p_value and falsified. The first rows are the prior's.
    """
    evidence = evidence.for_trials
    times, h = evidence.d.columns.get_level_values(1), evidence.target
    ends = times.unique().dropna().sort_values()
    if ends.empty:
        raise ValueError("The data have no times, so there is no order in which they arrive.")
    ends = ends[np.unique(np.linspace(0, len(ends) - 1, stages).round().astype(int))]
    last = list(last_reported(evidence).values())
    results = [(None, h.to_numpy(), np.nan, False)]
    for end in ends:
        known = evidence if end == ends[-1] else evidence.keep(np.asarray(~(times > end)))
        samples = known.sample(TunedForecast(**_settings(known)).fit(known.d, h), _sample_count(known))
        results.append(
            (end, samples[:, : max(last) + 1], known.falsification.p_value, known.falsification.falsified)
        )
    rows = [
        (end, *h.columns[column], *np.percentile(samples[:, column], [10, 50, 90]), p_value, falsified)
        for end, samples, p_value, falsified in results
        for column in last
    ]
    return pd.DataFrame(
        rows, columns=["data_until", "quantity", "time", "p10", "p50", "p90", "p_value", "falsified"]
    )


def last_reported(evidence: Evidence, most: int = 6) -> dict[str, int]:
    """The position in `h` of the last reported value of each of the first quantities."""
    last = {evidence.h.columns[position][0]: int(position) for position in evidence.reported}
    return dict(list(last.items())[:most])


def summarise(forecasts: list[Forecast]) -> pd.DataFrame:
    """The rows of summary.csv. P10 is the low value. Coverage and CRPS are on unseen truths."""
    evidence = forecasts[0].evidence
    picked = evidence.reported
    labels, prior = evidence.h.columns[picked], evidence.target.to_numpy()[:, picked]
    low, high = np.percentile(prior, [10, 90], axis=0)
    scored = [
        ("prior", prior, ((low <= prior) & (prior <= high)).mean(axis=0), prior_crps(prior).mean(axis=0))
    ]
    for each in forecasts:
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
                    rows.append(
                        (method, bare_name(evidence, name), time, *(total[time] - band[::-1]), *merit)
                    )
            rows.append((method, bare_name(evidence, quantity), time, *band, *merit))
    columns = ["method", "quantity", "year", "p10", "p50", "p90", "uncertainty_reduction", "coverage", "crps"]
    return pd.DataFrame(rows, columns=columns)


def bare_name(evidence: Evidence, quantity: str) -> str:
    """A quantity's name without the unit that belkit added to it."""
    known = evidence.quantities.get(quantity)
    return quantity.removesuffix(f" [{known.unit}]") if known else quantity


def _settings(evidence: Evidence, as_published: bool = False) -> dict[str, Any]:
    return {"noise": evidence.noise, "seed": evidence.seed} | ({} if as_published else evidence.limits)


def _sample_count(evidence: Evidence) -> int:
    """Fewer for a very wide forecast, so that all methods' samples fit in memory together."""
    return int(np.clip(6_000_000 // evidence.h.shape[1], 200, SAMPLES))
