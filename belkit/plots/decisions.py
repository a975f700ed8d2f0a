"""Risk, value and monitoring plans."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from belkit.io.ensembles import describe
from belkit.plots.style import (
    POSTERIOR,
    PRIOR,
    TRUTH,
    label,
    legend,
    method_colour,
    panels,
    plain,
    series,
    warn,
)
from belkit.stats import decisions
from belkit.stats.decisions import Decision, InformationValue
from belkit.study.forecasts import FALSIFIED, Forecast


def exceedance(forecasts: Sequence[Forecast]) -> Figure:
    """The chance of exceeding each level, at the first quantity's headlines."""
    evidence = forecasts[0].evidence
    columns = evidence.headlines[:2]
    figure, axes = panels(1, len(columns))
    for ax, column in zip(axes, columns, strict=True):
        curves = {"prior": evidence.h} | {each.method: each.samples for each in forecasts}
        values = np.concatenate([samples.iloc[:, column] for samples in curves.values()])
        limits = np.linspace(values.min(), values.max(), 200)
        for name, samples in curves.items():
            colour, width = (PRIOR, 2.5) if name == "prior" else (method_colour(name), 1.5)
            ax.plot(
                limits,
                decisions.exceedance(samples.iloc[:, column], limits),
                color=colour,
                lw=width,
                label=name,
            )
        if evidence.truth is not None:
            ax.axvline(evidence.truth.iloc[column], color=TRUTH, ls="--", label="truth")
        label(ax, describe(evidence.h.columns[column]), evidence.h.columns[column][0], "Chance of exceeding")
    legend(axes[0], "upper right")
    if forecasts[0].falsified:
        warn(figure, FALSIFIED)
    return figure


def gains(values: pd.DataFrame, leaked: pd.DataFrame, limit: float | None) -> Figure:
    """Each member's leakage under every alternative, and what it gains over the first."""
    figure, (left, right) = panels(1, 2)
    for count, name in enumerate(values.columns):
        left.stairs(*np.histogram(leaked[name], 20), fill=True, alpha=0.6, color=series(count), label=name)
        if count:
            right.stairs(
                *np.histogram(values[name] - values.iloc[:, 0], 20), fill=True, alpha=0.6, color=series(count)
            )
    if limit is not None and limit < 1.1 * leaked.max(axis=None):
        left.axvline(limit, color=TRUTH, ls=":", label="limit")
    right.axvline(0, color=TRUTH, lw=1)
    left.margins(y=0.4)
    label(left, "Leakage by the end", "Leaked [Mt]", "Members")
    label(right, "Gain over closing", "Million EUR (illustrative)", "Members")
    legend(left)
    return figure


def recommendation(before: Decision, after: Decision, worth: InformationValue, falsified: bool) -> Figure:
    """Each alternative's expected gain before and after the data, and what information is worth."""
    figure, (left, right) = panels(1, 2, left=0.85)
    places = np.arange(len(before.table))
    for shift, decision, colour, name in (
        (-0.2, before, PRIOR, "prior"),
        (0.2, after, POSTERIOR, "posterior"),
    ):
        gain = (decision.table["expected"] - decision.table["expected"].iloc[0]).to_numpy()
        left.bar(places + shift, gain, 0.38, color=colour, label=name)
        left.plot(
            decision.index + shift,
            gain[decision.index],
            "*",
            color=TRUTH,
            ms=11,
            label="chosen" if shift > 0 else None,
        )
    left.axhline(0, color=TRUTH, lw=0.8)
    left.set_xticks(places, [name.replace(" more", "\nmore") for name in before.table.index])
    left.use_sticky_edges = False
    left.margins(y=0.15)
    right.bar(
        [0, 1],
        [worth.value, worth.perfect],
        yerr=[2 * worth.error, 2 * worth.perfect_error],
        color=[POSTERIOR, PRIOR],
        width=0.5,
    )
    right.set_xticks([0, 1], ["these data", "perfect information"])
    label(left, "Expected gain over closing", "", "Million EUR (illustrative)")
    label(right, "Value of information, ± 2 standard errors", "", "Million EUR (illustrative)")
    legend(left, "best")
    if falsified:
        warn(figure, FALSIFIED)
    return figure


def plans(table: pd.DataFrame) -> Figure:
    """Skill and value of monitoring plans against their duration, with one standard error."""
    figure, axes = panels(1, 2)
    for count, (name, rows) in enumerate(
        table.sort_values("years", kind="stable").groupby("plan", sort=False)
    ):
        for ax, measure in zip(axes, ("skill", "value"), strict=True):
            ax.errorbar(
                rows["years"],
                rows[measure],
                rows[f"{measure}_error"],
                fmt="o-",
                ms=4,
                color=series(count),
                label=plain(name),
            )
    label(axes[0], "Skill on final leakage", "Years of monitoring", "1 − CRPS / prior's CRPS")
    label(axes[1], "Value to the decision", "Years of monitoring", "Million EUR (illustrative)")
    axes[0].set_ylim(bottom=min(0, table["skill"].min()))
    legend(axes[0], "lower right")
    return figure
