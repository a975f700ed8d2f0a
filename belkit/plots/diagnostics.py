"""Looking inside a method, and at how well it does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from belkit.flow.co2 import Co2Table
from belkit.io.ensembles import describe
from belkit.plots.style import (
    OBSERVED,
    POSTERIOR,
    PRIOR,
    TRUTH,
    grid_for,
    label,
    legend,
    method_colour,
    panels,
    plain,
)
from belkit.stats.falsification import RankTest
from belkit.study.forecasts import Forecast

_MOST_POINTS = 1000


def co2_density(table: Co2Table, temperature: np.ndarray, pressure: np.ndarray, well: int) -> Figure:
    """The paper's Figure 2, with members' conditions (members, cells) on it: everywhere, and in the cell `well`."""
    figure, (ax,) = panels(height=3.4, width=7.5, right=0.5)
    ranges = (np.linspace(max(0.8 * v.min(), 0.11), 1.1 * v.max(), 200) for v in (temperature, pressure))
    grid = np.meshgrid(*ranges)
    shades = ax.pcolormesh(*grid, table(*(values.clip(max=150) for values in grid))[0], cmap="Blues")
    figure.colorbar(shades, label="CO₂ density [kg/m³]")
    step = 1 + temperature.size // 3000
    ax.plot(
        temperature.ravel()[::step],
        pressure.ravel()[::step],
        ".",
        color=PRIOR,
        ms=2,
        label="the prior's cells",
    )
    ax.plot(
        temperature[:, well],
        pressure[:, well],
        "v",
        color="white",
        mec=TRUTH,
        ms=4,
        mew=0.6,
        label="at the well",
    )
    label(ax, "", "Temperature [°C]", "Pressure [MPa]")
    legend(ax, "lower right")
    return figure


def falsification(test: RankTest, distance: str = "Mahalanobis distance") -> Figure:
    """The paper's Figure 5."""
    figure, (ax,) = panels(right=1.9)
    members = test.member_distances[:_MOST_POINTS]
    ax.plot(members, "o", color=PRIOR, ms=3.5, label="members, with noise")
    ax.plot(len(members) * 1.02, test.distance, "D", color=OBSERVED, label="observed")
    ax.axhline(test.threshold, color=TRUTH, ls=":", label="95% threshold")
    label(ax, f"The prior {'is falsified' if test.falsified else 'survives'}", "Member", distance)
    legend(ax, bbox_to_anchor=(1, 1))
    return figure


def cross_plots(model: Any, d_obs: Any, principal: bool = True, target: str = "Forecast") -> Figure:
    """The paper's Figures 6, 7 and 12: data against forecast, as principal components and as canonical variates."""
    scores, variates = model.project(d_obs)
    spaces = [("PC", model.data_scores_, model.forecast_scores_, scores)] if principal else []
    spaces.append(("variate", model.data_canonical_, model.forecast_canonical_, variates))
    count = min(3, len(model.correlations_))
    figure, axes = panels(len(spaces), count, height=2.2, width=min(10, max(6, 3.6 * count)))
    for ax, (space, k) in zip(axes, np.ndindex(len(spaces), count), strict=True):
        name, d, h, observed = spaces[space]
        ax.plot(d[:_MOST_POINTS, k], h[:_MOST_POINTS, k], "o", color=PRIOR, ms=3, label="members")
        ax.axvline(observed[k], color=OBSERVED, label="observed")
        correlation = np.corrcoef(d[:, k], h[:, k])[0, 1] if np.ptp(d[:, k]) and np.ptp(h[:, k]) else 0.0
        label(ax, f"correlation {correlation:.2f}", f"Data {name} {k + 1}", f"{target} {name} {k + 1}")
    legend(axes[0])
    return figure


def shifted_scores(prior: pd.DataFrame, posterior: pd.DataFrame) -> Figure:
    """The paper's Figure 14: two parameters, before and after the data."""
    figure, (ax,) = panels(height=3.2, width=6)
    for frame, colour, name in ((prior, PRIOR, "prior"), (posterior, POSTERIOR, "posterior")):
        ax.plot(*frame.to_numpy()[:_MOST_POINTS].T, "o", color=colour, ms=3.5, alpha=0.7, label=name)
    label(ax, "", *(f"{name} [standardised]" for name in prior.columns))
    legend(ax)
    return figure


def distributions(prior: pd.DataFrame, posterior: pd.DataFrame, truth: pd.Series | None) -> Figure:
    """The paper's Figure 15: each column's CDF, before and after the data."""
    figure, axes = grid_for(prior.shape[1], height=2.0)
    for ax, name in zip(axes, prior.columns, strict=True):
        ax.ecdf(prior[name], color=PRIOR, lw=3, label="prior")
        ax.ecdf(posterior[name], color=POSTERIOR, label="posterior")
        if truth is not None:
            ax.axvline(truth[name], color=TRUTH, ls="--", label="truth")
        ax.locator_params(axis="x", nbins=3)
        label(ax, "", name, "Share of members below")
    legend(axes[0])
    return figure


def calibration(forecasts: Sequence[Forecast]) -> Figure:
    """Coverage at every level, with two standard errors, and skill over the prior."""
    figure, (left, right) = panels(1, 2, height=3.0, left=0.75, right=0.1)
    left.plot([0, 1], [0, 1], color=TRUTH, ls=":", lw=1)
    checked = [(each.method, each.validation) for each in forecasts if each.validation]
    for count, (method, validation) in enumerate(checked):
        table, scores, colour = validation.calibration(), validation.summary(), method_colour(method)
        style = "o--" if "published" in method else "o-"
        left.errorbar(
            table.index,
            table["coverage"],
            2 * table["coverage_error"],
            fmt=style,
            color=colour,
            ms=3,
            lw=1,
            label=method,
        )
        right.bar(count, scores["skill"], yerr=2 * scores["skill_error"], color=colour)
    right.set_xticks(
        range(len(checked)), [method.replace(" as ", ", as\n") for method, _ in checked], fontsize=8
    )
    label(
        left,
        "Do the bands hold what they claim?",
        "Share that the band claims",
        "Share of unseen truths held",
    )
    label(right, "How much do the data help?", "", "Skill: 1 − CRPS / prior's CRPS")
    legend(left)
    return figure


def rank_histograms(forecasts: Sequence[Forecast]) -> Figure:
    checked = [(each.method, each.validation) for each in forecasts if each.validation]
    figure, axes = grid_for(len(checked), height=1.5)
    histograms = [validation.rank_histogram() for _, validation in checked]
    for ax, (method, _), shares in zip(axes, checked, histograms, strict=True):
        ax.stairs(shares, np.linspace(0, 1, len(shares) + 1), fill=True, color=method_colour(method))
        ax.axhline(1 / len(shares), color=TRUTH, ls=":", lw=1)
        ax.set_ylim(0, 1.1 * np.max(histograms))
        label(ax, method, "The truth's rank among the samples", "Share of truths")
    return figure


def learning_curve(table: pd.DataFrame) -> Figure:
    figure, (ax,) = panels(width=6.5)
    ax.errorbar(table["members"], table["skill"], 2 * table["skill_error"], fmt="o-", color=POSTERIOR)
    label(ax, "Would more members help?", "Members in the fit", "Skill over the prior")
    return figure


def sweep(table: pd.DataFrame, parameters: Sequence[str], unit: str = "") -> Figure:
    """A sweep's last headline: the band, coverage and CRPS of each method at each setting."""
    last = table.iloc[-1]
    same_time = (table["year"] == last["year"]) | table["year"].isna()
    table = table[(table["quantity"] == last["quantity"]) & same_time & (table["method"] != "prior")]
    settings = table[list(parameters)].astype(str).agg(", ".join, axis=1)
    positions, names = pd.factorize(settings)
    figure, axes = panels(3, 1, height=1.8, right=1.5, below=0.8)
    for count, (method, rows) in enumerate(table.assign(position=positions).groupby("method", sort=False)):
        x, colour = rows["position"] + 0.15 * (count - 1.5), method_colour(str(method))
        axes[0].errorbar(
            x,
            rows["p50"],
            [rows["p50"] - rows["p10"], rows["p90"] - rows["p50"]],
            fmt="o",
            color=colour,
            label=method,
        )
        axes[1].plot(x, rows["coverage"], "o", color=colour)
        axes[2].plot(x, rows["crps"], "o", color=colour)
    axes[1].set_ylim(min(0.6, table["coverage"].min() - 0.05), 1)
    axes[1].axhline(0.8, color=TRUTH, ls=":")
    for ax, name in zip(axes, ["P10, P50 and P90", "Coverage", "CRPS"], strict=True):
        ax.set_xticks(
            range(len(names)), list(map(plain, names)), rotation=30 if len(names) > 9 else 0, fontsize=8.5
        )
        label(
            ax,
            f"{name}, by {', '.join(parameters)}",
            "",
            describe((last["quantity"] + unit, last["year"])) if name != "Coverage" else "Share of truths",
        )
    legend(axes[0], bbox_to_anchor=(1, 1))
    return figure
