"""Numbers, chances and times as a reader should see them, and the statistics' results in plain sentences."""

from typing import Any

import numpy as np
import pandas as pd

from belkit.messages import few
from belkit.stats.falsification import RankTest
from belkit.study.evidence.evidence import Evidence
from belkit.study.forecasts.forecast import Forecast, last_reported, summarise
from belkit.study.settings.dates import dates_after

# Tadjer and Bratvold's Table 1: uncertainty reduction of leakage (Mt) after 40 and after 3,000 years.
_PAPERS_UR = {"DF": (26.11, 51.56), "DF-ES-MDA": (29.82, 66.40), "DF-SMD": (28.35, 56.83)}


def number(value: float, width: float = 0.0) -> str:
    """A value to three figures or, beside a band of this `width`, to the digits that give the width two figures.

    >>> number(315.07), number(315.07, 0.51), number(215.6, 58)
    ('315', '315.07', '216')
    """
    if not (np.isfinite(value) and width > 1e-12 * abs(value)):
        return f"{value:,.0f}" if 1e3 <= abs(value) + 0.5 < 1e7 else f"{value + 0.0:.3g}"
    decimals = 1 - int(np.floor(np.log10(width)))
    rounded = round(value, decimals) + 0.0
    if not rounded and decimals > 2:
        return "0"
    return f"{rounded:,.{max(decimals, 0)}f}" if decimals <= 6 else f"{rounded:.12g}"


def band(samples: Any) -> list[str]:
    """P10, P50 and P90, with the digits that their spread calls for."""
    low, middle, high = np.percentile(samples, [10, 50, 90])
    width = high - low
    if low > 0:  # The low end of a skewed band gets up to two more digits, so that it does not read as zero.
        return [number(value, np.clip(10 * value, width / 100, width)) for value in (low, middle, high)]
    return [number(value, width) for value in (low, middle, high)]


def plus_minus(value: float, error: float) -> str:
    """A value and its standard error, to the digits that the error allows.

    >>> plus_minus(20.4, 13.2), plus_minus(440.55, 0.57)
    ('20 ± 13', '441 ± 0.6')
    """
    width = max(error, abs(value) / 10)
    return f"{number(value, width)} ± {number(error, min(width, 10 * error))}"


def chance(share: float, members: int) -> str:
    """A chance. An ensemble cannot tell one below 1 in its size from none, nor the opposite from certainty.

    >>> chance(0, 200), chance(0.007, 200), chance(0.42, 200), chance(1, 200)
    ('under 1 in 200', '0.7%', '42%', 'over 199 in 200')
    """
    if share < 1 / members:
        return f"under 1 in {members:,}"
    if share > 1 - 1 / members:
        return f"over {members - 1:,} in {members:,}"
    return f"{share:.0%}" if 0.01 <= share <= 0.99 else f"{100 * share:.{1 if members <= 1000 else 3}f}%"


def when(evidence: Evidence, time: Any) -> str:
    """A time of `d` or `h`, as in "year 3,040" or "2030-01-01"."""
    if pd.isna(time):
        return ""
    if isinstance(time, pd.Timestamp):
        return str(time).removesuffix(" 00:00:00")
    if evidence.start_date and evidence.start_date.year + time < 9000:
        return str(dates_after(evidence.start_date, time))
    unit = evidence.time_label.partition("[")[2].rstrip("]")
    word = "year" if evidence.time_label.startswith("Year") else evidence.time_label.split()[0].lower()
    return f"{time:,g} {unit}" if unit else f"{word} {time:,g}"


def describe(evidence: Evidence, label: tuple[str, Any]) -> str:
    """One value of `h` in words, as in "CO2 in the aquifer at year 40"."""
    quantity, time = label
    own = f"“{quantity.removesuffix(f' [{evidence.unit(quantity)}]')}”"
    name = evidence.quantity(quantity).meaning.replace("CO2", "CO₂") or own
    return f"{name} at {when(evidence, time)}".removesuffix(" at ")


def verdict(test: RankTest) -> str:
    if test.falsified:
        return (
            f"The prior is falsified: the observations lie outside what its members give (p = {test.p_value:.3f}). "
            "No forecast from it can be trusted. Check the observations and their noise, or widen the prior."
        )
    return (
        f"The prior survived: the observations are like those that its members give (p = {test.p_value:.2f})."
    )


def forecast_in_words(forecast: Forecast) -> list[str]:
    """The last reported value of each of the first quantities, before and after the data."""
    evidence, sentences = forecast.evidence, []
    for quantity, column in last_reported(evidence).items():
        prior, unit = evidence.target.iloc[:, column], f" {evidence.unit(quantity)}".rstrip()
        subject = describe(evidence, evidence.h.columns[column])
        subject = subject[0].upper() + subject[1:]
        if np.ptp(prior) == 0:
            sentences.append(
                f"{subject}: {number(prior.iloc[0])}{unit} in every one of the {len(prior)} members, so the data "
                f"cannot narrow it. Under this prior, the chance of anything else is {chance(0, len(prior) // 3)}, "
                "with 95% confidence."
            )
            continue
        (low, middle, high), before = band(forecast.samples.iloc[:, column]), band(prior)
        sentences.append(
            f"{subject}: about {middle}{unit}, with an 80% band of {low} to {high}. "
            f"Before the data it was {before[0]} to {before[2]}."
        )
        if (prior == 0).mean() > 0.2 and prior.min() == 0:
            after, earlier = (
                chance((each > 0).mean(), len(prior)) for each in (forecast.samples.iloc[:, column], prior)
            )
            sentences[-1] += f" The chance of any at all is {after}, and was {earlier}."
    if others := list(last_reported(evidence, len(evidence.reported)))[len(sentences) :]:
        sentences.append(f"The table of forecasts and summary.csv also give {few(others)}.")
    return sentences


def trust_in_words(forecast: Forecast) -> list[str]:
    """How those forecasts did on unseen truths."""
    evidence, check, sentences = forecast.evidence, forecast.validation, []
    for column in last_reported(evidence).values():
        at = list(evidence.reported).index(column)
        if check and np.isfinite(check.skill[at]):
            effect = (
                f"cut the error (CRPS) by {check.skill[at]:.0%}"
                if check.skill[at] > 0.005
                else "did not lower their mean error (CRPS)"
            )
            sentences.append(
                f"For {describe(evidence, evidence.h.columns[column])}, the 80% band held {check.coverage()[at]:.0%} "
                f"(± {check.coverage_error()[at]:.0%}) of {len(check.rows)} unseen truths, and the data {effect}."
            )
            if check.coverage()[at] < 0.8 - 2 * np.sqrt(0.8 * 0.2 / len(check.rows)):
                sentences[-1] += " That is too few, so take the band as too narrow."
    return sentences


def comparison(forecasts: list[Forecast], with_paper: bool = False) -> pd.DataFrame:
    """`summarise` for reading, like the paper's Table 1. `with_paper` adds that table's own figures."""
    table, evidence = summarise(forecasts), forecasts[0].evidence
    titles = {name: evidence.title(name) for name in evidence.h.columns.unique(0)}
    table = table[table["quantity"].isin(titles)].sort_values("year", kind="stable")
    table = table.sort_values("quantity", key=lambda names: names.map(list(titles).index), kind="stable")
    shown = pd.DataFrame({"quantity": table["quantity"].map(titles), "method": table["method"]})
    shown.insert(1, "time", [when(evidence, time) for time in table["year"]])
    for column in "p10", "p50", "p90":
        shown[column.upper()] = list(map(number, table[column], table["p90"] - table["p10"]))
    shown = shown.assign(UR=table["uncertainty_reduction"], coverage=table["coverage"], CRPS=table["crps"])
    if with_paper:
        late = table["year"] > table["year"].min()
        shown["the paper's UR"] = [
            _PAPERS_UR.get(method, [np.nan] * 2)[k] for method, k in zip(table["method"], late, strict=True)
        ]
    if any(each.falsified for each in forecasts):
        shown["warning"] = "prior falsified"
    return shown.reset_index(drop=True)


def parameters_table(prior: pd.DataFrame, posterior: pd.DataFrame) -> pd.DataFrame:
    """Each uncertain number's P10, P50 and P90, and each scenario's chance, before and after the data."""
    rows = {}
    for name, drawn in prior.items():
        if isinstance(drawn.dtype, pd.CategoricalDtype):
            shares = posterior[name].value_counts(normalize=True)
            for option in shares.index[:10]:
                rows[f"{name} is {option}"] = [
                    chance(each, len(prior)) for each in ((drawn == option).mean(), shares[option])
                ]
        else:
            rows[str(name)] = ["{1} ({0} to {2})".format(*band(each)) for each in (drawn, posterior[name])]
    return pd.DataFrame(rows, ["before the data", "after the data"]).T.rename_axis("setting")


def drivers(table: pd.DataFrame, response: str) -> str:
    """What a DGSA table says."""
    found = table[table["sensitive"]].sort_values("sensitivity", ascending=False).index
    listed = f": {few(found, 6)}" if len(found) else ""
    return (
        f"For {response}, {len(found)} of {len(table)} parameters stand out from chance{listed}. The published rule "
        f"would name {table['paper_rule'].sum()}, or {(table['largest'] > 1).sum()} if any one cluster may exceed 1."
    )


def overlap(data: pd.DataFrame, forecast: pd.DataFrame) -> str:
    """Which of the forecast's drivers the data see, from the DGSA table of each."""
    sentences = []
    if len(seen := forecast.index[forecast["sensitive"] & data["sensitive"]]):
        sentences.append(f"The data see these drivers of the forecast: {few(seen, 6)}.")
    if len(unseen := forecast.index[forecast["sensitive"] & ~data["sensitive"]]):
        sentences.append(f"These drive the forecast but leave no clear sign in the data: {few(unseen, 6)}.")
    return " ".join(sentences) or "No driver of the forecast stands out from chance at this ensemble's size."


def enough_members(curve: pd.DataFrame) -> str:
    """What a learning curve's last step says."""
    (before, last), step = curve["members"].iloc[[max(len(curve) - 2, 0), -1]], curve.iloc[-1]
    if before == last or not np.isfinite(step["gain"]):
        return "There are too few members, or too few that differ, for a learning curve."
    change = (
        f"From {before} to {last} members, skill changed by {step['gain']:+.3f} ± {step['gain_error']:.3f}."
    )
    if step["gain"] > 2 * step["gain_error"]:
        return f"{change} More members would probably help."
    return f"{change} That is no clear gain, though a small ensemble cannot show a small one."
