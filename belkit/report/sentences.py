"""Numbers, chances and times as a reader should see them, and the statistics' results in plain sentences."""

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from belkit.messages import few
from belkit.stats.falsification import RankTest
from belkit.study.alternatives.rare import ENOUGH
from belkit.study.evidence.evidence import Evidence
from belkit.study.forecasts.forecast import PRIOR, Forecast, last_reported, summarise
from belkit.study.quantities.terms import Limit
from belkit.study.settings.dates import dates_after

# Tadjer and Bratvold's Table 1: uncertainty reduction of leakage (Mt) after 40 and after 3,000 years.
_PAPERS_UR = {"DF": (26.11, 51.56), "DF-ES-MDA": (29.82, 66.40), "DF-SMD": (28.35, 56.83)}
_MOST_QUANTITIES = 6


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


def estimate(samples: Any, unit: str) -> str:
    """A forecast's middle and its band.

    >>> estimate(range(101), "Mt")
    'about 50 Mt, with an 80% band of 10 to 90 Mt'
    """
    (low, middle, high), unit = band(samples), f" {unit}".rstrip()
    return f"about {middle}{unit}" + ("" if low == high else f", with an 80% band of {low} to {high}{unit}")


def plus_minus(value: float, error: float) -> str:
    """A value and its standard error, to the digits that the error allows.

    >>> plus_minus(20.4, 13.2), plus_minus(440.55, 0.57)
    ('20 ± 13', '441 ± 0.6')
    """
    width = max(error, abs(value) / 10)
    return f"{number(value, width)} ± {number(error, min(width, 10 * error))}"


def chance(share: float, members: int, error: float | None = None) -> str:
    """A chance. An ensemble cannot tell one below 1 in its size from none, nor the opposite from certainty.

    >>> chance(0, 200), chance(0.007, 200), chance(0.42, 200), chance(1, 200)
    ('under 1 in 200', '0.7%', '42%', 'over 199 in 200')
    >>> chance(0.12, 200, error=0.031)
    '12% ± 3%'
    """
    if share < 1 / members:
        return f"under 1 in {members:,}"
    if share > 1 - 1 / members:
        return f"over {members - 1:,} in {members:,}"
    words = f"{share:.0%}" if 0.01 <= share <= 0.99 else f"{100 * share:.{1 if members <= 1000 else 3}f}%"
    return words if error is None else f"{words} ± {100 * error:.{1 if error < 0.095 else 2}g}%"


def listed(items: Iterable[Any], word: str = "and") -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} {word} {last}" if others else last


def quoted(names: Iterable[Any]) -> str:
    return listed(f"“{name}”" for name in names)


def limit_in_words(limit: Limit) -> str:
    """As in "the limit of 2 Mt on “outside the licence”"."""
    amount = f"{limit.value:g} {limit.unit}".rstrip()
    return f"the limit of {amount} on {limit.meaning}" if limit.key else limit.meaning


def year_in_words(start: date | None, year: float) -> str:
    """A date, if the study has a start, and else as in "year 3,040"."""
    return (
        str(dates_after(start, year)) if start and start.year + year < 9000 else f"year {round(year, 2):,g}"
    )


def when(evidence: Evidence, time: Any) -> str:
    """A time of `d` or `h`, as in "year 3,040" or "2030-01-01"."""
    if pd.isna(time):
        return ""
    if isinstance(time, pd.Timestamp):
        return str(time).removesuffix(" 00:00:00")
    if evidence.start_date:
        return year_in_words(evidence.start_date, time)
    unit = evidence.time_label.partition("[")[2].rstrip("]")
    word = "year" if evidence.time_label.startswith("Year") else evidence.time_label.split()[0].lower()
    return f"{time:,g} {unit}" if unit else f"{word} {time:,g}"


def describe(evidence: Evidence, label: tuple[str, Any]) -> str:
    """One value of `h` in words, as in "CO2 in the aquifer at year 40"."""
    quantity, time = label
    own = f"“{quantity.removesuffix(f' [{evidence.unit(quantity)}]')}”"
    name = (
        evidence.quantity(quantity).meaning.replace("CO2", "CO₂").replace("overpressure", "rise in pressure")
        or own
    )
    if pd.isna(time):
        return name
    if evidence.quantity(quantity).rising:
        return f"{name.replace(' so far', '')} by {when(evidence, time)}"
    return f"{name} at {when(evidence, time)}"


def telling(evidence: Evidence) -> dict[str, int]:
    """The position in `h` of each quantity's last reported value.

    A quantity that cannot fall, such as a peak, is dated when it stops rising instead.
    """
    h, positions = evidence.h.to_numpy(), last_reported(evidence, len(evidence.reported))
    for name, last in positions.items():
        if evidence.quantity(name).rising and h[:, last].any():
            own = (k for k in evidence.reported if evidence.h.columns[k][0] == name)
            positions[name] = int(next(k for k in own if np.allclose(h[:, k], h[:, last], rtol=1e-3, atol=0)))
    return positions


def origin(evidence: Evidence) -> str:
    """Whether the observations are real or a rehearsal."""
    if evidence.d.empty:
        return "The study monitors nothing."
    if evidence.real:
        return "The observations are real measurements."
    words = (
        "This is a rehearsal: one more member plays the truth, and its simulated data are the observations."
    )
    return words if evidence.acted_on else f"{words} The answer does not rest on it."


def verdict(test: RankTest) -> str:
    """What a test of the prior found, with the instruments that fail it."""
    if not test.falsified:
        return f"The prior survived: the observations are like those that its members give (p = {test.p_value:.2f})."
    blame = ""
    if len(getattr(test, "by_instrument", ())) > 1:
        failed = getattr(test, "failed", [])
        blame = (
            f"The readings of {quoted(failed)} fail. "
            if failed
            else "The instruments contradict each other. "
        )
    return (
        f"The prior is falsified: the observations lie outside what its members give (p = {test.p_value:.3f}). "
        f"{blame}No forecast from it can be trusted. Check the observations and their noise, or widen the prior."
    )


def conformance_in_words(table: pd.DataFrame) -> str:
    """How many of each gauge's readings lie in the band that earlier data predicted, from `bk.conformance`."""
    inside = table["observed"].between(table["predicted_p10"], table["predicted_p90"])
    counts = [
        f"{each.sum()} of {len(each)} for “{name}”" for name, each in inside.groupby(level=0, sort=False)
    ]
    return f"Readings inside the predicted 80% band: {few(counts, _MOST_QUANTITIES)}."


def forecast_in_words(forecast: Forecast, without: Sequence[str] = ()) -> list[str]:
    """A sentence on each of the first quantities, before and after the data. Those named in `without` have none."""
    evidence = forecast.evidence
    columns = {name: column for name, column in telling(evidence).items() if name not in without}
    sentences = []
    for column in list(columns.values())[:_MOST_QUANTITIES]:
        subject = describe(evidence, evidence.h.columns[column])
        sentences.append(f"{subject[0].upper()}{subject[1:]}: {_one_forecast(forecast, column)}")
    if others := list(columns)[_MOST_QUANTITIES:]:
        sentences.append(f"The table of forecasts and summary.csv also give {few(others)}.")
    return sentences


def _one_forecast(forecast: Forecast, column: int) -> str:
    evidence, is_updated = forecast.evidence, forecast.method != PRIOR
    prior, samples, name = (
        evidence.target.iloc[:, column],
        forecast.samples.iloc[:, column],
        evidence.h.columns[column][0],
    )
    unit, count, some = evidence.unit(name).replace("km2", "km²"), len(prior), int((prior > 0).sum())
    if np.ptp(prior) == 0:
        return (
            f"{f'{number(prior.iloc[0])} {unit}'.rstrip()} in every one of the {count} members, so data cannot narrow "
            f"it. Under this prior, the chance of anything else is {chance(0, count // 3)}, with 95% confidence."
        )
    any_at_all = chance((samples > 0).mean(), count) + (
        f", and was {chance(some / count, count)}" if is_updated else ""
    )
    if evidence.quantity(name).binary:
        words = f"the chance is {any_at_all}."
    else:
        before = f" Before the data it was {band(prior)[0]} to {band(prior)[2]} {unit}".rstrip() + "."
        words = f"{estimate(samples, unit)}.{before if is_updated else ''}"
        if prior.min() == 0 and some < 0.8 * count:
            words += f" The chance of any at all is {any_at_all}."
    if is_updated and prior.min() == 0 and some < min(ENOUGH, count / 5):
        words += f" That chance is unresolved, since only {some} of the {count:,} members have any."
    return words


def trust_in_words(forecast: Forecast) -> list[str]:
    """How those forecasts did on unseen truths."""
    evidence, check, sentences = forecast.evidence, forecast.validation, []
    for column in list(telling(evidence).values())[:_MOST_QUANTITIES]:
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
    """The rows of summary.csv for reading, like the paper's Table 1. `with_paper` adds that table's own figures."""
    table, evidence = summarise(forecasts), forecasts[0].evidence
    titles = {name: evidence.title(name) for name in evidence.h.columns.unique(0)}
    table = table[table["quantity"].isin(titles)].sort_values("year", kind="stable")
    table = table.sort_values("quantity", key=lambda names: names.map(list(titles).index), kind="stable")
    shown = pd.DataFrame({"quantity": table["quantity"].map(titles), "method": table["method"]})
    shown.insert(1, "time", [when(evidence, time) for time in table["year"]])
    for column in "p10", "p50", "p90":
        shown[column.upper()] = list(map(number, table[column], table["p90"] - table["p10"]))
    shown = shown.assign(UR=table["uncertainty_reduction"], coverage=table["coverage"], CRPS=table["crps"])
    if all(each.method == PRIOR for each in forecasts):
        shown = shown.drop(columns=["UR", "coverage", "CRPS"])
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
