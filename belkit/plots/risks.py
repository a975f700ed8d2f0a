"""What a decision rests on: ranges, chances, alternatives and monitoring plans."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from belkit.plots.style import (
    OBSERVED,
    POSTERIOR,
    PRIOR,
    draw_limit,
    finish,
    ink,
    label,
    panels,
    series,
    wrapped,
)
from belkit.report.sentences import band, chance, describe, telling, when
from belkit.stats import decisions
from belkit.study.alternatives.advice import Advice
from belkit.study.evidence.evidence import Evidence
from belkit.study.forecasts.forecast import Forecast, last_reported

_MOST_PANELS, _MOST_OUTCOMES = 6, 4
# Inches. A figure of this width can be read on a phone.
_NARROW = 5.2


def ranges(forecasts: Sequence[Forecast], ax: Any = None, narrow: bool = False) -> Figure:
    """A few reported values, each with its P10, P50 and P90 before and after the data. `narrow` suits a phone."""
    evidence, columns = forecasts[0].evidence, _reported(forecasts[0].evidence)
    updated = [each for each in forecasts if each.method != "prior"]
    rows = {"before the data" if updated else "the prior": evidence.target}
    for forecast in updated:
        rows[forecast.method if len(forecasts) > 1 else "after the data"] = forecast.samples
    _, axes = panels(
        len(columns),
        1 if narrow else 2,
        ax,
        0.1 + 0.36 * len(rows),
        1.3,
        0.3,
        width=_NARROW if narrow else None,
    )
    described = []
    for ax, column in zip(axes, columns, strict=True):
        for row, samples in enumerate(rows.values()):
            _bars(ax, [row], samples.iloc[:, [column]], POSTERIOR if row else PRIOR, 0.6)
        if np.ptp(prior := evidence.target.iloc[:, column]) == 0:
            ax.text(prior.iloc[0], 0, f"  {band(prior)[1]} in every member", va="center")
            ax.set(xticks=[prior.iloc[0]], xlim=prior.iloc[0] + np.array([-1, 1]))
        _name_rows(ax, list(rows))
        if updated:
            _truth(ax, evidence, column)
        title = describe(evidence, evidence.h.columns[column])
        label(ax, title, evidence.unit(evidence.h.columns[column][0]))
        bands = ("{0} to {2} {name}".format(*band(v.iloc[:, column]), name=name) for name, v in rows.items())
        described.append(f"{title}: {', '.join(bands)}.")
    axes[0].plot(
        [], color=POSTERIOR if updated else PRIOR, alpha=0.6, lw=7, label="80% band, with its middle"
    )
    return finish(axes, f"80% bands. {' '.join(described)}", forecasts[0].falsified)


def exceedance(forecast: Forecast, ax: Any = None, advice: Advice | None = None) -> Figure:
    """The chance that a few reported values exceed each level, as far down as the ensemble can resolve it.

    With `advice`, a forecast that has a limit is its highest value under the advised alternative, beside the limit.
    """
    evidence, count, shown = forecast.evidence, len(forecast.evidence.h), list[tuple]()
    limits = [limit for limit in advice.limits if limit.key] if advice else []
    for limit in limits:
        assert advice
        before, after = (limit.of(each.outcomes)[advice.best] for each in (advice.before, advice))
        shown.append(
            (
                f"{limit.meaning} at its highest ({advice.best})",
                limit.unit,
                before,
                after,
                limit.value,
                None,
            )
        )
    for column in _reported(evidence):
        if (value := evidence.h.columns[column])[0] not in [limit.name for limit in limits]:
            before, after = (each.iloc[:, column] for each in (evidence.target, forecast.samples))
            shown.append((describe(evidence, value), evidence.unit(value[0]), before, after, None, column))
    _, axes = panels(len(shown := shown[:_MOST_PANELS]), 2, ax, height=1.8, left=0.95)
    ticks = [share for share in (1, 0.5, 0.1, 0.01, 0.001) if share > 1.9 / count]
    names = [f"{100 * share:g}%" for share in ticks] + [chance(0, count).replace(" ", "\n", 1)]
    is_updated = forecast.method != "prior"
    for ax, (title, unit, before, after, most, column) in zip(axes, shown, strict=True):
        for name, values, colour in [("prior", before, PRIOR), ("posterior", after, POSTERIOR)][
            : 1 + is_updated
        ]:
            levels = np.linspace(values.min(), values.max(), 200)
            chances = decisions.exceedance(values, levels).clip(1 / count)
            ax.plot(levels, chances, color=colour, lw=3 if colour == PRIOR else 1.8, label=name)
        ax.set(yscale="log", ylim=(0.9 / count, 1.15))
        ax.set_yticks([*ticks, 1 / count], names)
        ax.yaxis.set_minor_locator(NullLocator())
        if most is not None:
            draw_limit(ax.axvline, most)
        elif is_updated:
            _truth(ax, evidence, column)
        label(ax, title, unit, "Chance of more")
    return finish(axes, "The chance of exceeding each level.", forecast.falsified)


def outcomes(advice: Advice, ax: Any = None) -> Figure:
    """Under each alternative: the highest value of what has a limit, beside that limit, and what leaks or is earned."""
    terms, names, shown = advice.alternatives.terms, _with_verdicts(advice), list[tuple]()
    for limit in advice.limits:
        title = f"{limit.meaning}, at its highest" if limit.key else "Highest rise in pressure"
        shown.append(
            (
                title,
                limit.unit if limit.key else "Share of what fractures the rock",
                limit.of,
                limit.value,
            )
        )
    if advice.prices.value:
        shown.append((advice.prices.value, "", itemgetter(advice.prices.value), None))
    elif terms.escapes and advice.prices.leakage_limit is None and terms.lost(advice.outcomes).any(axis=None):
        stated = sum(bool(limit.key) for limit in advice.limits)
        shown.insert(stated, ("CO₂ leaked by the end", "Mt", terms.lost, None))
    stages = _stages(advice)
    _, axes = panels(
        len(shown := shown[:_MOST_OUTCOMES]), 1, ax, 0.1 + 0.34 * len(names), 1.75, 0.2, 0.5, _NARROW
    )
    for ax, (title, unit, read, most) in zip(axes, shown, strict=True):
        for each, shift, colour, name in stages:
            _bars(ax, np.arange(len(names)) + shift, read(each.outcomes), colour, 0.7 / len(stages), name)
        if most is not None:
            draw_limit(ax.axvline, most)
        _name_rows(ax, list(names))
        label(ax, title, unit)
    titles = "; ".join(title for title, *_ in shown)
    return finish(axes, f"80% bands under each alternative: {titles}.", advice.forecast.falsified)


def arrival(table: pd.DataFrame, evidence: Evidence, ax: Any = None) -> Figure:
    """`bk.as_data_arrive`: each band, and the verdict on the prior, with the data up to each time."""
    shown = table[table["quantity"].isin(evidence.varying)]
    quantities = [rows for _, rows in (shown if len(shown) else table).groupby("quantity", sort=False)]
    _, axes = panels(len(quantities), 2, ax, height=0.24 * len(quantities[0]), left=1.5, right=0.3)
    for ax, rows in zip(axes, quantities, strict=True):
        places, bands = np.arange(len(rows)), rows[["p10", "p50", "p90"]].to_numpy()
        verdicts = np.where(places == 0, "", np.where(rows["falsified"], "prior falsified", "prior survives"))
        for name, colour in {"": PRIOR, "prior survives": POSTERIOR, "prior falsified": OBSERVED}.items():
            if (own := verdicts == name).any():
                _ranges(ax, places[own], bands[own].T, colour, 0.6, name)
        _name_rows(ax, ["no data", *(f"to {when(evidence, time)}" for time in rows["data_until"].iloc[1:])])
        column = last_reported(evidence)[rows["quantity"].iloc[0]]
        _truth(ax, evidence, column)
        label(ax, describe(evidence, evidence.h.columns[column]), evidence.unit(rows["quantity"].iloc[0]))
    return finish(axes, "Each forecast's 80% band, and the verdict on the prior, as the data came in.")


def alternatives(advice: Advice, ax: Any = None) -> Figure:
    """What each alternative gains in value over the first, before and after any data."""
    (first, *others), stages = _with_verdicts(advice), _stages(advice)
    _, (ax,) = panels(ax=ax, height=0.3 + 0.55 * len(others), left=2.0, width=8)
    for each, shift, colour, name in stages:
        values, places = each.values, np.arange(len(others)) + shift
        gains = values.iloc[:, 1:].sub(values.iloc[:, 0], axis=0)
        _bars(ax, places, gains, colour, 0.32, name)
        ax.plot(gains.mean(), places, "D", color=ink(), ms=4, label="expected gain")
    ax.axvline(0, color=ink(), lw=0.8)
    _name_rows(ax, others)
    label(ax, f"Gain over the plan: {first}", advice.prices.value or "Million EUR")
    return finish([ax], f"The range of what each alternative gains over “{advice.alternatives.names[0]}”.")


def plans(table: pd.DataFrame, ax: Any = None, unit: str = "Million EUR") -> Figure:
    """`study.rank_monitoring`: each plan's skill and value against its duration, with one standard error."""
    measures = {"skill": "Share of the forecast's error removed", "value": "Value to the decision"}
    measures = {name: title for name, title in measures.items() if name in table}
    _, axes = panels(len(measures), ax=ax, width=10)
    for ax, (measure, title) in zip(axes, measures.items(), strict=True):
        for count, (name, rows) in enumerate(table.sort_values("years").groupby("plan")):
            errors = rows[f"{measure}_error"]
            ax.errorbar(rows["years"], rows[measure], errors, fmt="o-", ms=4, color=series(count), label=name)
        ax.axhline(0, color=ink(), lw=0.8)
        label(ax, title, "Years of monitoring", unit if measure == "value" else "Skill")
    return finish(axes, "What each monitoring plan achieves, against how long it runs.")


def sweep(table: pd.DataFrame, parameters: Sequence[str], ax: Any = None) -> Figure:
    """A sweep's last reported value that varies: the band, coverage and CRPS of each method at each setting."""
    last = table.loc[table["coverage"].last_valid_index() or table.index[-1]]
    same_time = (table["year"] == last["year"]) | table["year"].isna()
    table = table[(table["quantity"] == last["quantity"]) & same_time]
    table = table[table["method"] != "prior"] if table["method"].nunique() > 1 else table
    positions, names = pd.factorize(table[list(parameters)].astype(str).agg(", ".join, axis=1))
    _, axes = panels(3, 1, ax, height=1.6, below=0.7, width=10)
    for count, (method, rows) in enumerate(table.assign(position=positions).groupby("method", sort=False)):
        x, colour = rows["position"] + 0.12 * (count - 1.5), series(count)
        axes[0].vlines(x, rows["p10"], rows["p90"], color=colour)
        for ax, column in zip(axes, ["p50", "coverage", "crps"], strict=True):
            ax.plot(x, rows[column], "o", color=colour, label=method)
    axes[1].axhline(0.8, color=ink(), ls=":")
    axes[1].set_ylim(np.fmin(0.6, table["coverage"].min() - 0.05), 1)
    ticks = [wrapped(name, 24) for name in names]
    subject = last["quantity"] if pd.isna(last["year"]) else f"{last['quantity']} at {last['year']}"
    for ax, name in zip(axes, ["P10, P50 and P90", "Coverage", "CRPS"], strict=True):
        ax.set_xticks(range(len(names)), ticks, rotation=30 if len(names) > 9 else 0)
        label(ax, f"{subject.removesuffix('.0')}, by {', '.join(parameters)}", "", name)
    return finish(axes, f"The band, coverage and CRPS of {subject} at each setting of the sweep.")


def _with_verdicts(advice: Advice) -> list[str]:
    """The alternatives' names. The verdict comes first, so that it stays if a long name is cut."""
    decision = advice.decision
    verdicts = decision.table["allowed"].map({True: "", False: "ruled out: "})
    verdicts[decision.best] = "BEST: " if decision.feasible else "safest: "
    return [f"{verdict if len(verdicts) > 1 else ''}{name}" for name, verdict in verdicts.items()]


def _stages(advice: Advice) -> list[tuple[Advice, float, str, str]]:
    """The advice before and after any data, each with its bars' shift, colour and name."""
    if advice.forecast.method == "prior":
        return [(advice, 0, PRIOR, "80% band")]
    return [
        (advice.before, -0.19, PRIOR, "80% band before the data"),
        (advice, 0.19, POSTERIOR, "after the data"),
    ]


def _reported(evidence: Evidence) -> list[int]:
    """Positions in `h`: each quantity's last reported value or, if there is one quantity, its first too."""
    varying = [int(k) for k in evidence.reported if np.ptp(evidence.target.iloc[:, k]) > 0]
    last = [k for k in telling(evidence).values() if k in varying or not varying] or varying[-1:]
    return sorted({*varying[:1], *last}) if len(last) == 1 else last[:_MOST_PANELS]


def _bars(ax: Axes, places: Any, samples: pd.DataFrame, colour: str, height: float, name: str = "") -> None:
    _ranges(ax, np.asarray(places), np.percentile(samples, [10, 50, 90], axis=0), colour, height, name)


def _ranges(ax: Axes, places: np.ndarray, bands: np.ndarray, colour: str, height: float, name: str) -> None:
    low, middle, high = bands
    ax.use_sticky_edges = False
    ax.barh(places, high - low, height, low, color=colour, alpha=0.6, label=name)
    ax.vlines(middle, places - height / 2, places + height / 2, color=colour, lw=2.5)


def _name_rows(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), [wrapped(name, 24) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)


def _truth(ax: Axes, evidence: Evidence, column: int) -> None:
    if evidence.truth is not None:
        ax.axvline(evidence.truth.iloc[column], color=ink(), ls="--", lw=1.2, label="truth")
