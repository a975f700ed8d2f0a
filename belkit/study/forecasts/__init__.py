"""The methods that learn a forecast from the prior's members, and the prior itself as a forecast."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from belkit.stats.direct import DirectForecast, EsmdaForecast
from belkit.stats.forecast import Forecaster
from belkit.stats.tuned import TunedForecast
from belkit.stats.validation import Validation, cross_validate
from belkit.study.evidence.evidence import Evidence
from belkit.study.forecasts.forecast import PRIOR, Forecast, Question, last_reported, summarise

__all__ = ["as_data_arrive", "conformance", "direct", "esmda", "prior", "summarise", "tuned"]

SAMPLES = 1000
# At most so many numbers are sampled, or learnt from.
_MOST_SAMPLED, _MOST_LEARNT = 6_000_000, 30_000_000


def prior(evidence: Evidence, questions: dict[Any, Question] | None = None) -> Forecast:
    """The members as they are."""
    asked = questions or {}
    return Forecast(PRIOR, evidence, evidence.target, questions=asked, draws=lambda name: asked[name].prior)


@lru_cache(maxsize=16)
def direct(evidence: Evidence, variance: float, as_published: bool = False) -> Forecast:
    """Direct forecasting, with this share of the variance retained."""
    make = partial(DirectForecast, variance=variance, as_published=as_published)
    return learn("DF as published" if as_published else "DF", make, evidence)


@lru_cache(maxsize=16)
def esmda(evidence: Evidence, variance: float, iterations: int, as_published: bool = False) -> Forecast:
    """Direct forecasting with ES-MDA as its update."""
    make = partial(EsmdaForecast, variance=variance, iterations=iterations, as_published=as_published)
    return learn("DF-ES-MDA as published" if as_published else "DF-ES-MDA", make, evidence)


def tuned(evidence: Evidence, questions: dict[Any, Question] | None = None) -> Forecast:
    """The forecaster that tunes itself, fitted once to `h` and all the `questions` together."""
    return learn("tuned", TunedForecast, evidence, questions)


def learn(
    method: str,
    make: Callable[..., Forecaster],
    evidence: Evidence,
    questions: dict[Any, Question] | None = None,
) -> Forecast:
    """Fit the forecaster that `make` builds from its keywords, and sample it at the observations."""
    if evidence.d.empty:
        raise ValueError(
            f"{method} has no data to learn from, since the study monitors nothing before its decision."
        )
    questions = questions or {}
    tables = [evidence.target, *(question.prior for question in questions.values())]
    # What all members agree on, such as most cells of a map, needs no forecast.
    varies = [
        np.ones(tables[0].shape[1], bool),
        *(np.ptp(table.to_numpy(), axis=0) > 0 for table in tables[1:]),
    ]
    width = sum(map(np.sum, varies))
    members = reduce(pd.Index.intersection, [table.index for table in tables])[
        : max(_MOST_LEARNT // width, 1000)
    ]
    known = evidence.of_members(members)
    model = make(noise=known.errors, seed=known.seed)
    h = known.target
    if not getattr(model, "as_published", False):
        model = replace(model, **_joint_limits(known, list(questions.values()), varies[1:]))
    if questions:
        h = pd.DataFrame(
            np.hstack(
                [table.loc[members].to_numpy()[:, own] for table, own in zip(tables, varies, strict=True)]
            ),
            members,
        )
        h.attrs = {"no_failed_runs": True}
    count = int(np.clip(min(_MOST_SAMPLED // tables[0].shape[1], _MOST_LEARNT // width), 200, SAMPLES))
    parts = np.hsplit(
        known.sample(model.fit(known.d, h), count), np.cumsum([own.sum() for own in varies])[:-1]
    )

    def draws(name: Any) -> pd.DataFrame:
        k = 1 + list(questions).index(name)
        samples = np.tile(tables[k].to_numpy(float)[0], (count, 1))
        samples[:, varies[k]] = parts[k]
        return pd.DataFrame(samples, columns=tables[k].columns)

    samples = evidence.rounded(pd.DataFrame(parts[0], columns=evidence.h.columns, copy=False))
    return Forecast(
        method, evidence, samples, model, "", questions, draws, partial(_validation, make, evidence)
    )


def _joint_limits(evidence: Evidence, questions: list[Question], varies: list[np.ndarray]) -> dict[str, Any]:
    """A forecaster's keywords for `h`, followed by those of each question's numbers that vary."""
    limits = {name: list(values) for name, values in evidence.limits.items()}
    groups, ordered = [f"h {name}" for name in evidence.h.columns.get_level_values(0)], []
    for number, (question, own) in enumerate(zip(questions, varies, strict=True)):
        stated, position = question.limits(), len(groups) + np.cumsum(own) - 1
        for bound, none in ("lower", -np.inf), ("upper", np.inf):
            limits[bound] += np.broadcast_to(stated.get(bound, none), own.shape)[own].tolist()
        limits["monotonic"] += [None] * own.sum()
        ordered += [
            (position[low], position[high])
            for low, high in stated.get("ordered", ())
            if own[low] and own[high]
        ]
        for name in question.prior.columns.get_level_values(0)[own]:
            forecast = question.forecast_of(name)
            groups.append(f"h {forecast}" if forecast else f"{number} {name}")
    return limits | ({"groups": groups, "ordered": ordered or None} if questions else {})


@lru_cache(maxsize=4)
def _validation(make: Callable[..., Forecaster], evidence: Evidence) -> Validation:
    trial = evidence.for_trials
    model = make(noise=trial.errors, seed=trial.seed)
    model = model if getattr(model, "as_published", False) else replace(model, **trial.limits)
    return cross_validate(model, trial.d, trial.target, n=100, seed=trial.seed, columns=trial.reported)


def as_data_arrive(evidence: Evidence, stages: int = 10) -> pd.DataFrame:
    """The tuned forecast of each quantity's last value, and the test of the prior, with the data up to each time.

    If the data have more times than `stages`, that many are picked evenly.
    The columns are data_until, quantity, time, p10, p50, p90, p_value and falsified. The first rows are the prior's.
    """
    evidence = evidence.for_trials
    times, h = evidence.d.columns.get_level_values(1), evidence.target
    results = [(None, h, np.nan, False)]
    for end in _stage_ends(evidence, stages):
        known = evidence.keep(~(times > end)) if (times > end).any() else evidence
        results.append((end, tuned(known).samples, known.falsification.p_value, known.falsified))
    rows = [
        (end, *h.columns[column], *np.percentile(samples.iloc[:, column], [10, 50, 90]), p_value, falsified)
        for end, samples, p_value, falsified in results
        for column in last_reported(evidence).values()
    ]
    return pd.DataFrame(
        rows, columns=["data_until", "quantity", "time", "p10", "p50", "p90", "p_value", "falsified"]
    )


def conformance(evidence: Evidence, stages: int = 4) -> pd.DataFrame:
    """Each gauge's readings beside two 80% bands, with a row for each (quantity, time).

    `fit_p10`, `fit_p50` and `fit_p90` are the true value given all the data. `predicted_p10`, `predicted_p50` and
    `predicted_p90` are the reading, noise included, given only the data up to `predicted_from`. For that the record
    is cut into so many `stages`, of which the first is predicted by the prior.
    """
    names, times = (evidence.d.columns.get_level_values(level) for level in (0, 1))
    is_gauge = ~names.isin(
        [*(label for each in evidence.surveys for label in each.labels), *evidence.unexplained]
    )
    gauges, rng = evidence.d.loc[:, is_gauge], np.random.default_rng([evidence.seed, 0xC0F])
    table = evidence.d_obs[is_gauge].to_frame("observed").assign(predicted_from=None)
    if gauges.empty:
        return table

    def given(known: Evidence, values: np.ndarray) -> np.ndarray:
        groups = [evidence.instruments.get(name, name) for name in names[values]]
        model = TunedForecast(noise=known.errors, seed=known.seed, groups=groups)
        return known.sample(model.fit(known.d, evidence.d.loc[:, values]), 400)

    table[["fit_p10", "fit_p50", "fit_p90"]] = np.percentile(
        given(evidence, is_gauge), [10, 50, 90], axis=0
    ).T
    predicted, earlier = np.empty((3, len(names))), np.zeros(len(names), bool)
    for end in _stage_ends(evidence, stages + 1)[1:] if times.nunique() > 1 else [times.max()]:
        ahead = is_gauge & ~earlier & ~(times > end)
        if ahead.any():
            samples = (
                given(evidence.keep(earlier), ahead) if earlier.any() else evidence.d.to_numpy()[:, ahead]
            )
            samples = samples + evidence.errors.subset(ahead).draw(rng, len(samples))
            predicted[:, ahead] = np.percentile(samples, [10, 50, 90], axis=0)
            table.loc[ahead[is_gauge], "predicted_from"] = times[earlier].max() if earlier.any() else None
        earlier = np.asarray(~(times > end))
    table[["predicted_p10", "predicted_p50", "predicted_p90"]] = predicted[:, is_gauge].T
    return table


def _stage_ends(evidence: Evidence, stages: int) -> pd.Index:
    times = evidence.d.columns.get_level_values(1).unique().dropna().sort_values()
    if times.empty:
        raise ValueError("The data have no times, so there is no order in which they arrive.")
    return times[np.unique(np.linspace(0, len(times) - 1, stages).round().astype(int))]
