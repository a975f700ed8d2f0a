"""The study's answer in plain words, and what it rests on."""

import numpy as np
import pandas as pd

from belkit.report.decision import advice_in_words, prices_in_words, risks
from belkit.report.permit import capacity
from belkit.report.sentences import describe, forecast_in_words, origin, verdict
from belkit.report.setting import case
from belkit.study.alternatives.advice import Advice
from belkit.study.forecasts.forecast import PRIOR, Forecast
from belkit.study.results import TUNED
from belkit.study.study import Study


def answer(study: Study, advice: Advice | None = None) -> list[str]:
    """What a manager needs first, a short paragraph to an item.

    advice: `study.decide()` by default, or that at other prices and limits.
    """
    if advice is None and study.has("alternatives or limits"):
        advice = study.decide()
    forecast = advice.forecast if advice else study.forecast()
    alarm = [verdict(forecast.evidence.falsification)] if forecast.falsified else []
    has_choice = advice and study.has("decision")
    chances = risks(study, advice) if advice else []
    prices = [prices_in_words(advice)] if advice and study.has("prices") else []
    return [
        *alarm,
        *(advice_in_words(study, advice) if advice and has_choice else [case(study)]),
        _basis(study, forecast),
        *([*chances, *prices, case(study)] if has_choice else []),
        *([capacity(study, forecast)[0]] if study.has("capacity") else []),
        *_forecasts(study, forecast, advice),
        *([] if has_choice else chances),
    ]


def method_in_words(forecast: Forecast) -> str:
    """Which method the study acts on, and why."""
    if forecast.method == PRIOR:
        return "There are no observations, so the answer is the prior's."
    if forecast.method == TUNED:
        reason = forecast.reason or "It needs no further runs, and can be tested on unseen truths."
        return f"The answer rests on the tuned forecaster. {reason}"
    return f"The answer rests on {forecast.method}. {forecast.reason}".strip()


def grid_error(study: Study, forecast: Forecast) -> tuple[str] | tuple[str, pd.DataFrame]:
    """What the grid check did and, if it ran, its error in each reported value beside the forecast's band."""
    check, evidence = study.grid_check, forecast.evidence
    size = min(study.aquifer.spacing)
    words = f"The members ran on cells of {size / check.refine:,.0f} m."
    if not check.finer:
        return (f"{words} The grid's error was not checked, so the bands leave it out.",)
    errors = check.errors(study.plan.predictions_of)[1].iloc[:, evidence.reported]
    low, high = np.percentile(forecast.samples.iloc[:, evidence.reported], [10, 90], axis=0)
    table = pd.DataFrame(
        {
            "unit": [evidence.unit(quantity) for quantity, _ in errors],
            "mean change on finer cells": errors.mean().to_numpy(),
            "rms change": np.sqrt((errors**2).mean()).to_numpy(),
            "width of the 80% band": high - low,
        },
        pd.Index([describe(evidence, label) for label in errors], name="forecast"),
    )
    words += (
        f" {len(errors)} of them also ran on cells of {size / check.finer:,.0f} m, which shows how much ever finer "
        "cells would change each forecast. The bands include that error."
    )
    return words, table


def _basis(study: Study, forecast: Forecast) -> str:
    """Where the observations come from, and what they say of the prior."""
    evidence = forecast.evidence
    if forecast.method == PRIOR:
        rehearsal = " The stages rehearse the monitoring, which changes nothing here."
        return method_in_words(forecast) + (rehearsal if study.has("data") else "")
    sentences = [origin(evidence)]
    if not forecast.falsified:
        sentences.append(verdict(evidence.falsification))
    elif not evidence.real:
        sentences.append(
            "It comes from the prior itself, so this is the false alarm that one study in twenty gets."
        )
    return " ".join([*sentences, method_in_words(forecast)] if forecast.reason else sentences)


def _forecasts(study: Study, forecast: Forecast, advice: Advice | None) -> list[str]:
    """Those that the decision's own sentences have not given."""
    evidence, outputs = forecast.evidence, study.plan.forecasts
    limited = {f"{name}{area}" for name in study.settings.decision.limits for area in ("", " area")}
    is_another = advice is not None and advice.best != advice.alternatives.names[0]
    given = [each for each in outputs if each.name in limited or each is study.plan.capacity]
    if study.has("prices") and is_another and not study.settings.forecasts:
        given += [each for each in outputs if each.name in study.model.escapes]
    sentences = forecast_in_words(forecast, without=[label for each in given for label in each.labels])
    if sentences and study.has("decision"):
        sentences[0] = f"Under the plan{', which is not the advice' if is_another else ''}: {sentences[0]}"
    notes = []
    if any(each.quantity.unit == "MPa" and each.entry.quantity not in each.model.series for each in outputs):
        notes.append("Pressures are rises above the initial pressure.")
    if any(each.entry.quantity in ("plume_area", "plume", "outline") for each in outputs):
        notes.append("A plume's area counts only what is on the map.")
    if study.plan.offers("mass") and not (study.settings.forecasts or evidence.target.to_numpy().any()):
        notes.append(
            "No member leaks. More may be learnt by forecasting plume_area, plume_distance, mass_outside a licence "
            "or peak_pressure: list them under [[forecasts]]."
        )
    return [*sentences, " ".join(notes)] if notes else sentences
