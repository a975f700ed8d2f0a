"""The study's answer in plain words: the case, the advice, the forecasts, and how far to trust them."""

import numpy as np
import pandas as pd

from belkit.study.alternatives import all_leakage
from belkit.study.choices import changes
from belkit.study.forecasts import Forecast
from belkit.study.results import Advice, decision_of
from belkit.report.sentences import band, chance, describe, forecast_in_words, number, plus_minus, verdict
from belkit.study.study import Study


def answer(study: Study, forecast: Forecast) -> list[str]:
    """What a manager needs first, a short paragraph to an item."""
    evidence, items = forecast.evidence, [case(study)]
    if forecast.falsified:
        items.append(verdict(evidence.falsification))
    if study.has("alternatives or limits"):
        advice = decision_of(study, forecast)
        items += [advice_in_words(advice)] if study.has("decision") else []
        items += risks(advice) + _leakage_of_choice(advice)
    forecasts = forecast_in_words(forecast)
    if study.has("decision"):
        forecasts[0] = (
            f"These forecasts are for the alternative “{next(iter(changes(study)))}”. {forecasts[0]}"
        )
    items += forecasts + _nothing_leaks(study, forecast)
    origin = (
        "The observations are real measurements."
        if evidence.real
        else "The observations are simulated: one more member plays the truth."
    )
    if forecast.falsified and study.kind != "tables" and not evidence.real:
        origin += " It comes from the prior itself, so this verdict is the false alarm that one study in twenty gets."
    return [*items, origin if forecast.falsified else f"{origin} {verdict(evidence.falsification)}"]


def case(study: Study) -> str:
    """The site and the plan."""
    if study.kind == "tables":
        return f"{study.name}: an ensemble of {len(study.parameters()):,} members, read from tables."
    if study.kind == "simulator":
        return f"{study.name}: {study.settings.members:,} members, simulated by {study.settings.simulator}."
    site, end = study.site, study.site.injection_end
    total = sum(float(well.injected(np.array([end]))[0]) for well in site.injectors)
    depth = study.aquifer.top.values[study.aquifer.locate(site.injectors[0].x, site.injectors[0].y)]
    count = len({(well.x, well.y) for well in site.injectors})
    wells = "one well" if count == 1 else f"{count} wells"
    start = f" from {study.settings.start_date}" if study.settings.start_date else ""
    uncertain = any(name.startswith("wells.") for name in study.prior.uncertain)
    plan = "the plan, with its uncertain settings at their medians," if uncertain else "the plan"
    last = max(study.end_year, *(output.times[-1] for output in study.plan.outputs))
    return (
        f"{study.name}: {plan} is to inject {number(total)} million tonnes (Mt) of CO₂ over {number(end)} years"
        f"{start}, through {wells}, at a depth of {depth:,.0f} m. {study.settings.members:,} possible aquifers, "
        f"the members, are followed to year {last:,.0f}."
    )


def advice_in_words(advice: Advice) -> str:
    """The choice, how sure it is, and the prices that it rests on."""
    decision, prices, count = advice.decision, advice.prices, len(advice.forecast.evidence.d)
    row, unit = decision.table.loc[decision.best], "" if prices.value else " million EUR"
    if not decision.feasible:
        return (
            f"No alternative keeps its chance of passing a limit within {prices.max_chance:.0%}. The safest, which is "
            f"expected to pass the limits by least, is “{decision.best}”."
        )
    margin = plus_minus(row["margin"], row["margin_error"]) + unit
    if decision.rivals:
        words = f"It is too close to call between “{decision.best}” and {_quoted(decision.rivals)}. "
        words += f"The first leads by only {margin}"
    elif decision.table["allowed"].sum() > 1:
        words = f"The advice is “{decision.best}”. It leads the next best by {margin}"
    else:
        return f"The advice is “{decision.best}”, since the limits rule out every other alternative."
    words += f", and its chance of turning out best is {chance(row['chance_best'], count)}."
    if len(ruled_out := decision.table.index[~decision.table["allowed"]]):
        words += f" The limits rule out {_quoted(list(ruled_out))}."
    if prices.value:
        return words
    return (
        f"{words} That is at a credit of {prices.credit:g}, a cost of {prices.cost:g} "
        f"and a penalty of {prices.penalty:g} EUR a tonne."
    )


def risks(advice: Advice) -> list[str]:
    """The chance of passing each limit, under the chosen alternative."""
    chosen, count = advice.decision.best, len(advice.forecast.evidence.d)
    parts = [
        f"{_limit_in_words(advice, *limit)} is {chance(shares[chosen], count)}"
        for limit, shares in advice.breaches.items()
    ]
    opening = f"With “{chosen}”, the" if advice.study.has("decision") else "The"
    return [f"{opening} chance of passing {'; that of passing '.join(parts)}."] if parts else []


def worth_in_words(advice: Advice) -> str:
    worth, unit = advice.worth, "" if advice.prices.value else " million EUR"
    before = advice.alternatives.choose(advice.prices).best
    data, perfect = plus_minus(worth.value, worth.error), plus_minus(worth.perfect, worth.perfect_error)
    words = (
        f"Before the data, the choice was “{before}”. On average over unseen truths, monitoring "
        f"of this kind is worth {data}{unit} to the decision, and perfect information {perfect}."
    )
    if min(worth.value, worth.perfect) < -2 * max(worth.error, worth.perfect_error):
        words += " A value below zero is the price of the limits: information forbids choices that would pay."
    return words


def decision_table(advice: Advice) -> pd.DataFrame:
    """The table that the choice follows from."""
    decision, prices, count = advice.decision, advice.prices, len(advice.alternatives.outcomes)
    table = decision.table
    unit = "" if prices.value else " [million EUR]"
    shown = pd.DataFrame(index=table.index)
    if not prices.value:
        leaked = all_leakage(advice.posterior.samples)
        shown["leaked by the end [Mt]"] = ["{1} ({0} to {2})".format(*band(leaked[name])) for name in leaked]
    shown[f"expected value{unit}"] = [
        number(value, table["margin_error"].max()) for value in table["expected"]
    ]
    margins = list(map(plus_minus, table["margin"], table["margin_error"]))
    shown["margin over the best other"] = np.where(
        table["margin_error"] + abs(table["margin"]) > 0, margins, ""
    )
    shown[f"chance of being {'best' if decision.feasible else 'safest'}"] = [
        chance(share, count) if allowed or not decision.feasible else ""
        for share, allowed in zip(table["chance_best"], table["allowed"], strict=True)
    ]
    for limit, shares in advice.breaches.items():
        shown[f"chance of passing {_limit_in_words(advice, *limit)}"] = [
            chance(each, count) for each in shares
        ]
    shown["verdict"] = np.where(table["allowed"], "", f"ruled out: over {prices.max_chance:.0%}")
    shown.loc[decision.rivals, "verdict"] = "too close to call"
    shown.loc[decision.best, "verdict"] = "chosen" if decision.feasible else "safest, though over the cap"
    return shown.rename_axis("alternative")


def grid_error(study: Study, forecast: Forecast) -> tuple[str, pd.DataFrame]:
    """What the grid check did, and its error in each reported value beside the forecast's band."""
    check, evidence = study.grid_check, forecast.evidence
    size = min(study.aquifer.spacing)
    words = f"The members ran on cells of {size / check.refine:,.0f} m."
    if not check.finer:
        return f"{words} The grid's error was not checked, so the bands leave it out.", pd.DataFrame()
    errors = check.errors(study.plan, study.plan.predictions)[1].iloc[:, evidence.reported]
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


def _leakage_of_choice(advice: Advice) -> list[str]:
    """The forecasts are for the study's plan, so a choice that departs from it needs its own figure."""
    decision = advice.decision
    if not decision.index or advice.study.kind != "aquifer":
        return []
    leaked = all_leakage(advice.posterior.samples)[decision.best]
    if not leaked.any():
        return []
    low, middle, high = band(leaked)
    return [
        f"With “{decision.best}”, about {middle} Mt will have left the aquifer by year "
        f"{advice.study.end_year:,.0f}, with an 80% band of {low} to {high}."
    ]


def _nothing_leaks(study: Study, forecast: Forecast) -> list[str]:
    evidence = forecast.evidence
    if study.kind != "aquifer" or study.settings.forecasts or evidence.target.to_numpy().any():
        return []
    return [
        "No member leaks. More may be learnt by forecasting plume_area, plume_distance, mass_outside a licence "
        "or peak_pressure: list them under [[forecasts]]."
    ]


def _limit_in_words(advice: Advice, name: str, limit: float) -> str:
    if name == "fracture pressure":
        return "the fracture pressure"
    units = {output.name: output.quantity.unit for output in advice.study.plan.forecasts} | {"leakage": "Mt"}
    return f"the limit on “{name}” ({limit:g} {units[name]}".rstrip(" -") + ")"


def _quoted(names: list) -> str:
    *others, last = (f"“{name}”" for name in names)
    return f"{', '.join(others)} and {last}" if others else last
