"""The decision in words: what to do, what rules the rest out, and how to check that by hand."""

import numpy as np
import pandas as pd

from belkit.report.sentences import (
    chance,
    estimate,
    limit_in_words,
    listed,
    number,
    plus_minus,
    quoted,
    year_in_words,
)
from belkit.study.alternatives.advice import Advice
from belkit.study.forecasts.forecast import PRIOR
from belkit.study.quantities.terms import Limit
from belkit.study.study import Study

_MOST_RULED_OUT = 3


def advice_in_words(study: Study, advice: Advice) -> list[str]:
    """What to do, how clear its lead is, and which limit rules out each of the others."""
    decision, cap = advice.decision, _percent(advice.prices.max_chance)
    table, action = decision.table, _action(study, advice)
    if not decision.feasible:
        return [
            f"No alternative keeps its chance of exceeding a limit within the cap of {cap}. The safest, which is "
            f"expected to exceed the limits by least, is this: {action}",
            *_near_the_cap(advice),
        ]
    others = table.drop(index=decision.best)
    ruled_out = others[~others["allowed"]].sort_values("chance_breach", kind="stable").index
    reasons = [_why_ruled_out(advice, name) for name in ruled_out[:_MOST_RULED_OUT]]
    if reasons:
        reasons[0] = reasons[0].removesuffix(".") + f", and the cap is {cap}."
    if len(rest := ruled_out[_MOST_RULED_OUT:]):
        reasons.append(f"The limits also rule out {quoted(rest)}.")
    margins = _near_the_cap(advice)
    if others["allowed"].any():
        row, second = table.loc[decision.best], others[others["allowed"]]["expected"].idxmax()
        margins.append(
            f"The expected value of “{advice.best}” leads that of “{second}”, the next best, by "
            f"{plus_minus(row['margin'], row['margin_error'])}{_unit(advice)}. Its chance of paying most is "
            f"{chance(row['chance_best'], _members(advice))}."
        )
    if decision.rivals:
        action += f" But it is too close to call against {quoted(decision.rivals)}."
    return list(filter(None, [action, " ".join(reasons), " ".join(margins)]))


def risks(study: Study, advice: Advice) -> list[str]:
    """Under the advised alternative: each limit's chance, each limited forecast's highest value, and what leaks."""
    best, before, sentences = advice.best, advice.before, []
    is_updated = advice.forecast.method != PRIOR
    for limit in advice.limits:
        words = f"The chance of exceeding {limit_in_words(limit)} is {_chance_of(advice, limit, best)}"
        sentences.append(
            f"{words}; before the data it was {_chance_of(before, limit, best)}."
            if is_updated
            else f"{words}."
        )
        if limit.key:
            sentences.append(
                f"At its highest, that is {estimate(limit.of(advice.outcomes)[best], limit.unit)}."
            )
    # The usual forecasts are the plan's leakage, which needs no second figure.
    is_forecast = best == advice.alternatives.names[0] and not study.settings.forecasts
    if (
        study.has("prices")
        and not is_forecast
        and (lost := advice.alternatives.terms.lost(advice.outcomes)[best]).any()
    ):
        last = study.model.end
        end = year_in_words(study.settings.start_date, last) if np.isfinite(last) else "the end"
        sentences.append(f"The CO₂ that has left the aquifer by {end} is {estimate(lost, 'Mt')}.")
    if not study.has("decision"):
        sentences += _near_the_cap(advice) if study.has("limits") else []
        if study.has("limits") and not advice.decision.feasible:
            sentences.append(
                f"The plan is over the cap of {_percent(advice.prices.max_chance)} on exceeding a limit."
            )
    elif sentences:
        sentences[0] = f"With “{best}”, t{sentences[0][1:]}"
    rare = [
        f"{limit_in_words(limit)} with “{name}” ({count} of {_members(advice):,} members)"
        for (name, limit), count in advice.unresolved.items()
    ]
    unresolved = (
        rare and f"The chance is unresolved, since too few members show it, of exceeding {listed(rare)}."
    )
    return [
        each for each in (" ".join(sentences), unresolved, *advice.notes) if isinstance(each, str) and each
    ]


def prices_in_words(advice: Advice) -> str:
    prices = advice.prices
    return (
        f"The prices are illustrative and undiscounted: a credit of {prices.credit:g}, a cost of {prices.cost:g} "
        f"and a penalty of {prices.penalty:g} EUR a tonne."
    )


def value_in_words(advice: Advice) -> str:
    """How the values in `decision_table` come about."""
    prices = advice.prices
    if prices.value:
        return f"The value is the simulator's own “{prices.value}”, at the end."
    return (
        f"Expected value = {prices.credit:g} × (injected − leaked) − {prices.cost:g} × injected − "
        f"{prices.penalty:g} × leaked, with the masses in Mt and the prices in EUR a tonne. Leaked is the mean "
        "mass that has left the aquifer by the end, over its edge or up a legacy well."
    )


def worth_in_words(advice: Advice) -> str:
    """The choice before the data, and what monitoring of the study's kind is worth on average."""
    worth, before = advice.worth, advice.before
    data, perfect = plus_minus(worth.value, worth.error), plus_minus(worth.perfect, worth.perfect_error)
    choice = "the choice is" if before.decision.feasible else "no alternative is allowed, and the safest is"
    words = (
        f"Without data, {choice} “{before.best}”. On average over unseen truths, monitoring of this kind "
        f"would be worth {data}{_unit(advice)} to the decision, and perfect information {perfect}{_unit(advice)}."
    )
    if min(worth.value, worth.perfect) < -2 * max(worth.error, worth.perfect_error):
        words += " A value below zero is the price of the limits: information forbids choices that would pay."
    return words


def decision_table(advice: Advice) -> pd.DataFrame:
    """All that the choice follows from, with a column for each alternative."""
    decision, prices, terms = advice.decision, advice.prices, advice.alternatives.terms
    table, rows = decision.table, {}
    unit, has_choice = "" if prices.value else " [million EUR]", len(table) > 1
    if has_choice:
        precision = abs(table["expected"]).max() / 100
        if not prices.value:
            per_mt = max(prices.credit + prices.penalty, prices.cost, 1)
            for name, masses in (
                ("injected", advice.outcomes["injected"]),
                ("mean leaked", terms.lost(advice.outcomes)),
            ):
                rows[f"{name} [Mt]"] = [number(mass, precision / per_mt) for mass in masses.mean()]
        rows[f"expected value{unit}"] = [number(value, precision) for value in table["expected"]]
        margins = list(map(plus_minus, table["margin"], table["margin_error"]))
        rows[f"margin over the best other{unit}"] = list(
            np.where(table["margin_error"] + abs(table["margin"]) > 0, margins, "")
        )
        rows[f"chance of being {'best' if decision.feasible else 'safest'}"] = [
            chance(share, _members(advice)) if allowed or not decision.feasible else ""
            for share, allowed in zip(table["chance_best"], table["allowed"], strict=True)
        ]
    stages = {", before the data": advice.before, ", after the data": advice}
    for limit in advice.limits:
        for stage, each in ({"": advice} if advice.forecast.method == PRIOR else stages).items():
            name = f"chance of exceeding {limit_in_words(limit)}{stage}"
            rows[name] = [_chance_of(each, limit, alternative) for alternative in table.index]
    if len(advice.limits) > 1:
        rows["chance of exceeding any limit"] = [_chance_of(advice, None, name) for name in table.index]
    cap = _percent(prices.max_chance)
    verdicts = table["allowed"].map({True: "allowed", False: f"over the cap of {cap}"})
    if has_choice:
        verdicts[decision.best] = "chosen" if decision.feasible else f"safest, though over the cap of {cap}"
    verdicts[advice.too_close] += "; too close to call"
    return pd.DataFrame(rows | {"verdict": list(verdicts)}, list(table.index)).T


def _action(study: Study, advice: Advice) -> str:
    """The chosen alternative as an instruction, with its rate and its years."""
    change = advice.alternatives.changes[advice.best]
    if not study.has("aquifer"):
        return f"Choose “{advice.best}”."
    wells, decided = change.apply(study.wells) if change else study.wells, study.decision_year or 0.0
    years = np.unique([0, decided, *(year for well in (*wells, *study.wells) for year in well.changes)])
    rates, planned = (
        np.sum([well.rate_at(years).clip(0) for well in each], axis=0) for each in (wells, study.wells)
    )
    differs = ~np.isclose(rates, planned)
    start = years[differs][0] if differs.any() else decided
    running = np.flatnonzero((rates > 0) & (years >= start))

    def at(year: float) -> str:
        return year_in_words(study.settings.start_date, year)

    label = f" (“{advice.best}”)" if change else ", as planned"
    if not running.size:
        return f"Stop injecting in {at(start)}{label}, and close the site."
    low, high = number(rates[running].min()), number(rates[running].max())
    rate = high if low == high else f"{low} to {high}"
    span = f"from {at(years[running[0]])} until {at(years[running[-1] + 1])}"
    return f"{'Inject' if change else 'Keep'} {rate} Mt a year {span}{label}."


def _why_ruled_out(advice: Advice, name: str) -> str:
    worst = max(advice.limits, key=lambda limit: advice.breaches[limit]["chance"][name])
    is_enough = advice.breaches[worst]["chance"][name] > advice.prices.max_chance
    exceeded = limit_in_words(worst) if is_enough else "one limit or another"
    share = _chance_of(advice, worst if is_enough else None, name)
    return f"With “{name}”, the chance of exceeding {exceeded} is {share}."


def _near_the_cap(advice: Advice) -> list[str]:
    near = [f"{_chance_of(advice, None, str(name))} with “{name}”" for name in advice.decision.close_to_cap]
    cap = _percent(advice.prices.max_chance)
    words = f"Against the cap of {cap}, the chance of exceeding a limit is too close to call: it is"
    return [f"{words} {listed(near)}."] if near else []


def _chance_of(advice: Advice, limit: Limit | None, name: str) -> str:
    """Of exceeding a limit, or any, with its standard error."""
    if limit:
        share, error = advice.breaches[limit].loc[name]
    else:
        share, error = advice.decision.table.loc[name, ["chance_breach", "chance_breach_error"]]
    return chance(share, _members(advice), error)


def _members(advice: Advice) -> int:
    return len(advice.alternatives.outcomes)


def _unit(advice: Advice) -> str:
    value = advice.prices.value
    if not value:
        return " million EUR"
    return f" {advice.alternatives.terms.measures[value][0].quantity.unit.strip('-')}".rstrip()


def _percent(share: float) -> str:
    return f"{100 * share:.4g}%"
