"""What a decision rests on: ranges, chances, alternatives and monitoring plans."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from belkit.plots.style import OBSERVED, POSTERIOR, PRIOR, finish, ink, label, panels, series, wrapped
from belkit.report.sentences import band, chance, describe, when
from belkit.stats import decisions
from belkit.stats.decisions import Decision
from belkit.study.evidence.evidence import Evidence
from belkit.study.forecasts.forecast import Forecast, last_reported

_MOST_PANELS = 6


def ranges(forecasts: Sequence[Forecast], ax: Any = None) -> Figure:
    """A few reported values, each with its P10, P50 and P90 before and after the data."""
    evidence, columns = forecasts[0].evidence, _reported(forecasts[0].evidence)
    rows = {"before the data": evidence.target}
    for forecast in forecasts:
        rows[forecast.method if len(forecasts) > 1 else "after the data"] = forecast.samples
    _, axes = panels(len(columns), 2, ax, height=0.1 + 0.36 * len(rows), left=1.3, right=0.3)
    described = []
    for ax, column in zip(axes, columns, strict=True):
        for row, samples in enumerate(rows.values()):
            _bars(ax, [row], samples.iloc[:, [column]], POSTERIOR if row else PRIOR, 0.6)
        if np.ptp(prior := evidence.target.iloc[:, column]) == 0:
            ax.text(prior.iloc[0], 0, f"  {band(prior)[1]} in every member", va="center")
            ax.set(xticks=[prior.iloc[0]], xlim=prior.iloc[0] + np.array([-1, 1]))
        _name_rows(ax, list(rows))
        _truth(ax, evidence, column)
        title = describe(evidence, evidence.h.columns[column])
        label(ax, title, evidence.unit(evidence.h.columns[column][0]))
        bands = ("{0} to {2} {name}".format(*band(v.iloc[:, column]), name=name) for name, v in rows.items())
        described.append(f"{title}: {', '.join(bands)}.")
    axes[0].plot([], color=POSTERIOR, alpha=0.6, lw=7, label="80% band, with its middle")
    return finish(axes, f"80% bands. {' '.join(described)}", forecasts[0].falsified)


def exceedance(forecast: Forecast, ax: Any = None) -> Figure:
    """The chance that a few reported values exceed each level, as far down as the ensemble can resolve it."""
    evidence, columns, count = forecast.evidence, _reported(forecast.evidence), len(forecast.evidence.h)
    _, axes = panels(len(columns), 2, ax, height=1.8, left=0.95)
    curves = {"prior": (evidence.target, PRIOR), "posterior": (forecast.samples, POSTERIOR)}
    ticks = [share for share in (1, 0.5, 0.1, 0.01, 0.001) if share > 1.9 / count]
    names = [f"{100 * share:g}%" for share in ticks] + [chance(0, count).replace(" ", "\n", 1)]
    for ax, column in zip(axes, columns, strict=True):
        for name, (samples, colour) in curves.items():
            values = samples.iloc[:, column]
            levels = np.linspace(values.min(), values.max(), 200)
            chances = decisions.exceedance(values, levels).clip(1 / count)
            ax.plot(levels, chances, color=colour, lw=3 if colour == PRIOR else 1.8, label=name)
        ax.set(yscale="log", ylim=(0.9 / count, 1.15))
        ax.set_yticks([*ticks, 1 / count], names)
        ax.yaxis.set_minor_locator(NullLocator())
        _truth(ax, evidence, column)
        value = evidence.h.columns[column]
        label(ax, describe(evidence, value), evidence.unit(value[0]), "Chance of more")
    return finish(axes, "The chance of exceeding each level, before and after the data.", forecast.falsified)


def arrival(table: pd.DataFrame, evidence: Evidence, ax: Any = None) -> Figure:
    """`forecasts.as_data_arrive`: each band, and the verdict on the prior, with the data up to each time."""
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


def alternatives(
    decision: Decision,
    before: pd.DataFrame,
    after: pd.DataFrame | None = None,
    unit: str = "",
    ax: Any = None,
) -> Figure:
    """What each alternative gains over the first, from values (samples, alternatives) before and after the data."""
    verdicts = decision.table["allowed"].map({True: "", False: " (ruled out)"})
    verdicts[decision.best] = " (best)" if decision.feasible else " (safest)"
    first, others = before.columns[0], before.columns[1:]
    _, (ax,) = panels(ax=ax, height=0.3 + 0.55 * len(others), left=2.0, width=8)
    for shift, values, colour, name in (-0.19, before, PRIOR, "before"), (0.19, after, POSTERIOR, "after"):
        if values is not None:
            gains = values[others].sub(values.iloc[:, 0], axis=0)
            places = np.arange(len(others)) + (0 if after is None else shift)
            _bars(ax, places, gains, colour, 0.32, f"80% band {name} the data")
            ax.plot(gains.mean(), places, "D", color=ink(), ms=4, label="expected gain")
    ax.axvline(0, color=ink(), lw=0.8)
    _name_rows(ax, [name + verdicts[name] for name in others])
    label(ax, f'Gain over "{first}"{verdicts[first]}', unit)
    return finish([ax], f"The range of what each alternative gains over “{first}”.")


def plans(table: pd.DataFrame, ax: Any = None) -> Figure:
    """`monitoring.rank_plans`: each plan's skill and value against its duration, with one standard error."""
    measures = {"skill": "Share of the forecast's error removed", "value": "Value to the decision"}
    measures = {name: title for name, title in measures.items() if name in table}
    _, axes = panels(len(measures), ax=ax, width=10)
    for ax, (measure, title) in zip(axes, measures.items(), strict=True):
        for count, (name, rows) in enumerate(table.sort_values("years").groupby("plan")):
            errors = rows[f"{measure}_error"]
            ax.errorbar(rows["years"], rows[measure], errors, fmt="o-", ms=4, color=series(count), label=name)
        ax.axhline(0, color=ink(), lw=0.8)
        label(ax, title, "Years of monitoring", "Million EUR" if measure == "value" else "Skill")
    return finish(axes, "What each monitoring plan achieves, against how long it runs.")


def sweep(table: pd.DataFrame, parameters: Sequence[str], ax: Any = None) -> Figure:
    """A sweep's last reported value that varies: the band, coverage and CRPS of each method at each setting."""
    last = table.loc[table["coverage"].last_valid_index() or table.index[-1]]
    same_time = (table["year"] == last["year"]) | table["year"].isna()
    table = table[(table["quantity"] == last["quantity"]) & same_time & (table["method"] != "prior")]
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


def _reported(evidence: Evidence) -> list[int]:
    """Positions in `h`: each quantity's last reported value or, if there is one quantity, its first too."""
    varying = [int(k) for k in evidence.reported if np.ptp(evidence.target.iloc[:, k]) > 0]
    last = list({evidence.h.columns[k][0]: k for k in varying or evidence.reported}.values())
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
