"""Results in plain sentences."""

import numpy as np
import pandas as pd

from belkit.io.ensembles import describe
from belkit.io.names import few
from belkit.stats.decisions import Decision, InformationValue
from belkit.stats.falsification import RankTest
from belkit.study.forecasts import FALSIFIED, Forecast


def number(value: float) -> str:
    """Three figures, written out."""
    return f"{value:,.0f}" if 1e3 <= abs(value) + 0.5 < 1e7 else f"{value + 0.0:.3g}"


def verdict(test: RankTest) -> str:
    if test.falsified:
        return (
            f"The prior is falsified (p = {test.p_value:.3f}): the observations lie outside what its members give. "
            "No forecast from it can be trusted. Check the observations and their noise, or widen the prior."
        )
    return (
        f"The prior survived: the observations are like those that its members give (p = {test.p_value:.2f})."
    )


def drivers(table: pd.DataFrame, response: str) -> str:
    """What a DGSA table says."""
    found = table[table["sensitive"]].sort_values("sensitivity", ascending=False).index
    listed = few(found, 6)
    return (
        f"For {response}, {len(found)} of {len(table)} parameters stand out from chance{': ' * bool(listed)}{listed}. "
        f"The paper's rule would name {table['paper_rule'].sum()}, or {(table['largest'] > 1).sum()} if any one "
        "cluster may exceed 1."
    )


def forecast_in_words(forecast: Forecast) -> list[str]:
    """The last headline of each of the first quantities, and how far to trust them."""
    evidence, sentences = forecast.evidence, []
    last = dict(zip(evidence.h.columns.codes[0][evidence.headlines], evidence.headlines, strict=True))
    for column in list(last.values())[:3]:
        low, middle, high = map(number, np.percentile(forecast.samples.iloc[:, column], [10, 50, 90]))
        before = " to ".join(map(number, np.percentile(evidence.h.iloc[:, column], [10, 90])))
        if evidence.injected is None:
            opening = f"The forecast of {describe(evidence.h.columns[column])} is {middle}"
        else:
            year, injected = evidence.injected.index[-1], number(evidence.injected.iloc[-1])
            opening = (
                f"Of {injected} Mt injected, about {middle} Mt will have left the model by year {year:,g}"
            )
        sentences.append(f"{opening}, with an 80% band of {low} to {high}; before the data it was {before}.")
        check, at = forecast.validation, list(evidence.headlines).index(column)
        if check and np.isfinite(check.skill[at]):
            effect = (
                f"cut the error (CRPS) by {check.skill[at]:.0%}"
                if check.skill[at] > 0.005
                else "did not help"
            )
            sentences[-1] += (
                f" On {len(check.rows)} unseen truths, such bands held {check.coverage()[at]:.0%} "
                f"(± {check.coverage_error()[at]:.0%}), and the data {effect}."
            )
            if check.coverage()[at] < 0.8 - 2 * np.sqrt(0.8 * 0.2 / len(check.rows)):
                sentences[-1] += " That is too few, so take the band as too narrow."
    caveat = "These checks assume that the prior and the simulator are right."
    return [*sentences, FALSIFIED if forecast.falsified else caveat]


def decision_in_words(before: Decision, after: Decision, worth: InformationValue) -> list[str]:
    change = (
        "as it was before the data"
        if before.best == after.best
        else f"where before the data it was: {before.best}"
    )
    choice = f"At the illustrative prices, the best alternative is: {after.best}, {change}."
    if not after.feasible:
        choice = f"No alternative keeps within the leakage cap. The safest is: {after.best}."
    return [
        choice,
        f"The monitoring is worth {number(worth.value)} ± {number(worth.error)} million EUR to that decision; "
        f"perfect information would be worth {number(worth.perfect)} ± {number(worth.perfect_error)}.",
    ]


def overlap(data: pd.DataFrame, forecast: pd.DataFrame) -> str:
    """Which of the forecast's drivers the data see, from the DGSA table of each."""
    seen, unseen = (
        forecast.index[forecast["sensitive"] & side] for side in (data["sensitive"], ~data["sensitive"])
    )
    sentences = [f"The data see these drivers of the forecast: {few(seen, 6)}."] * bool(len(seen))
    sentences += [f"These drive the forecast but leave no clear sign in the data: {few(unseen, 6)}."] * bool(
        len(unseen)
    )
    return " ".join(sentences) or "No driver of the forecast stands out from chance at this ensemble's size."


def enough_members(curve: pd.DataFrame) -> str:
    """What a learning curve's last step says."""
    (before, last), step = curve["members"].iloc[[max(len(curve) - 2, 0), -1]], curve.iloc[-1]
    if before == last:
        return "There are too few members for a learning curve."
    rising = step["gain"] > 2 * step["gain_error"]
    return (
        f"From {before} to {last} members, skill changed by {step['gain']:+.3f} ± {step['gain_error']:.3f}. "
        + (
            "More members would probably help."
            if rising
            else "That is no clear gain, though a small ensemble cannot show a small one."
        )
    )


def fit(check: RankTest) -> str:
    if not check.falsified:
        return f"The observations are plausible under the posterior (p = {check.p_value:.2f})."
    return (
        f"The observations fit the posterior worse than expected (p = {check.p_value:.2f}). Chance does that once "
        "in twenty times, and so does a noise that is understated."
    )
