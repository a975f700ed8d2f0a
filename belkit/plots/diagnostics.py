"""Looking inside a method, and at how well it does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from belkit.flow.co2 import Co2Table
from belkit.plots.style import OBSERVED, POSTERIOR, PRIOR, finish, ink, label, panels, series, wrapped
from belkit.stats.falsification import RankTest
from belkit.stats.validation import Validation
from belkit.study.forecasts.forecast import Forecast

_MOST_POINTS, _MOST_PANELS = 1000, 9
_MOST_PAIRED, _PAIRED_POINTS = 4, 300


def co2_density(
    table: Co2Table, temperature: np.ndarray, pressure: np.ndarray, well: int, ax: Any = None
) -> Figure:
    """CO2's density, with members' conditions (members, cells) on it: everywhere, and in the cell `well`."""
    figure, (ax,) = panels(ax=ax, height=3.0, right=0.5)
    spans = (np.linspace(max(0.8 * v.min(), 0.11), 1.1 * v.max(), 200) for v in (temperature, pressure))
    grid = np.meshgrid(*spans)
    density = table(*(values.clip(max=150) for values in grid))[0]
    shades = ax.pcolormesh(*grid, density, cmap="Blues", rasterized=True)
    figure.colorbar(shades, label="CO₂'s density [kg/m³]")
    some = (values.ravel()[:: 1 + values.size // 3000] for values in (temperature, pressure))
    ax.plot(*some, ".", color=PRIOR, ms=2, label="the members' cells")
    at_well = temperature[:, well], pressure[:, well]
    ax.plot(*at_well, "v", color="white", mec="black", ms=4, mew=0.6, label="at the well")
    label(ax, "", "Temperature [°C]", "Pressure [MPa]")
    return finish([ax], "CO₂'s density against temperature and pressure, with the members' conditions.")


def falsification(test: RankTest, ax: Any = None) -> Figure:
    """The observation's distance from the prior, among those of the members."""
    _, (ax,) = panels(ax=ax, height=1.8)
    members = test.member_distances[:_MOST_POINTS]
    ax.plot(members, "o", color=PRIOR, ms=3.5, label="members, with noise")
    ax.plot(len(members) * 1.02, test.distance, "D", color=OBSERVED, label="observed")
    ax.axhline(test.threshold, color=ink(), ls=":", label="95% threshold")
    if max(test.distance, members.max()) > 20 * test.threshold > 0:
        ax.set_yscale("log")
    verdict = "The prior is falsified" if test.falsified else "The prior survives"
    label(ax, verdict, "Member", "Distance from the rest")
    return finish([ax], f"{verdict}: the observation's distance, among the members' and the threshold.")


def cross_plots(
    model: Any, d_obs: Any, principal: bool = True, target: str = "Forecast", ax: Any = None
) -> Figure:
    """Data against forecast, as `principal` components and as canonical variates."""
    scores, variates = model.project(d_obs)
    spaces = [("component", model.data_scores_, model.forecast_scores_, scores)] if principal else []
    spaces.append(("variate", model.data_canonical_, model.forecast_canonical_, variates))
    count = min(3, len(model.correlations_))
    _, axes = panels(len(spaces) * count, max(count, 2), ax, height=2.0)
    for ax, (space, k) in zip(axes, np.ndindex(len(spaces), count), strict=True):
        name, d, h, observed = spaces[space]
        ax.plot(d[:_MOST_POINTS, k], h[:_MOST_POINTS, k], "o", color=PRIOR, ms=3, label="members")
        ax.axvline(observed[k], color=OBSERVED, label="observed")
        correlation = np.corrcoef(d[:, k], h[:, k])[0, 1] if np.ptp(d[:, k]) and np.ptp(h[:, k]) else 0.0
        label(ax, f"correlation {correlation:.2f}", f"Data {name} {k + 1}", f"{target} {name} {k + 1}")
    return finish(axes, f"The members' data against their {target.lower()}, and the observation.")


def shifted_scores(prior: pd.DataFrame, posterior: pd.DataFrame, ax: Any = None) -> Figure:
    """Two standardised parameters, before and after the data."""
    _, (ax,) = panels(ax=ax, height=3.0, width=6)
    for frame, look, colour, name in (prior, "x", PRIOR, "prior"), (posterior, "o", POSTERIOR, "posterior"):
        ax.plot(*frame.to_numpy()[:_MOST_POINTS, [0, -1]].T, look, color=colour, ms=3.5, label=name)
    label(ax, "In the prior's standard deviations", *prior.columns[[0, -1]])
    return finish([ax], f"{' against '.join(prior.columns)}, before and after the data.")


def distributions(
    prior: pd.DataFrame,
    posterior: pd.DataFrame | None = None,
    truth: pd.Series | None = None,
    others: dict[str, pd.DataFrame] | None = None,
    ax: Any = None,
) -> Figure:
    """Each of the first columns' cumulative distribution, or its shares if it holds categories."""
    import seaborn

    frames = {"prior": (PRIOR, prior)} | ({} if posterior is None else {"posterior": (POSTERIOR, posterior)})
    for count, (name, frame) in enumerate((others or {}).items(), len(frames) - 1):
        frames[name] = series(count), frame
    columns = prior.columns[:_MOST_PANELS]
    _, axes = panels(len(columns), 3, ax, height=1.6)
    for ax, column in zip(axes, columns, strict=True):
        if pd.api.types.is_numeric_dtype(prior[column]):
            for name, (colour, frame) in frames.items():
                seaborn.ecdfplot(
                    x=frame[column].to_numpy(),
                    ax=ax,
                    color=colour,
                    lw=3 if name == "prior" else 1.5,
                    label=name,
                )
            if truth is not None:
                ax.axvline(truth[column], color=ink(), ls="--", lw=1.2, label="truth")
            if _scale(prior[column]) == "log":
                ax.set_xscale("log")
            else:
                ax.locator_params(axis="x", nbins=3)
            label(ax, column, "", "Share below")
            continue
        options, width = prior[column].value_counts().index[:6], 0.8 / len(frames)
        for count, (name, (colour, frame)) in enumerate(frames.items()):
            shares = frame[column].value_counts(normalize=True).reindex(options, fill_value=0)
            places = np.arange(len(options)) - 0.4 + (count + 0.5) * width
            ax.bar(places, shares, width, color=colour, label=name)
        ax.set_xticks(range(len(options)), [wrapped(each, max(32 // len(options), 5)) for each in options])
        label(ax, column, "", "Share")
    return finish(axes, f"The distributions of {', '.join(map(str, columns))}: {', '.join(frames)}.")


def pairs(prior: pd.DataFrame, posterior: pd.DataFrame, ax: Any = None) -> Figure:
    """A pair plot of the numbers that the data narrow most, such as `study.forecast().settings` and its prior."""
    import seaborn

    numbers = prior.select_dtypes("number")
    if numbers.empty:
        return distributions(prior, posterior, ax=ax)
    # By ranks in the prior, so that a setting's scale does not matter.
    spreads = {
        name: np.searchsorted(np.sort(values), posterior[name]).std() for name, values in numbers.items()
    }
    names = list(pd.Series(spreads).nsmallest(_MOST_PAIRED).index)
    count, frames = len(names), {"prior": (PRIOR, prior), "posterior": (POSTERIOR, posterior)}
    _, axes = panels(count**2, count, ax, 1.4, 0.8, 0.1, 0.2, max(2.5 * count, 5))
    for ax, (row, column) in zip(axes, np.ndindex(count, count), strict=True):
        x, y = names[column], names[row]
        if column > row:
            ax.set_visible(False)
            continue
        ax.set(xscale=_scale(prior[x]), yscale="linear" if x == y else _scale(prior[y]))
        for name, (colour, frame) in frames.items():
            look = {"ax": ax, "color": colour, "label": name, "legend": False}
            if x == y:
                seaborn.histplot(
                    x=frame[x].to_numpy(), bins=10, stat="density", element="step", alpha=0.4, **look
                )
            else:
                some = frame.head(_PAIRED_POINTS)
                seaborn.scatterplot(x=some[x].to_numpy(), y=some[y].to_numpy(), s=9, lw=0, alpha=0.6, **look)
        label(ax, x if x == y else "", "", "" if column or x == y else wrapped(y, 20))
    return finish(axes, f"The joint distribution of {', '.join(names)}, before and after the data.")


def calibration(forecasts: Sequence[Forecast], ax: Any = None) -> Figure:
    """Coverage at every level, and that of the 80% band by tenths of the data, with two standard errors."""
    _, (left, right) = panels(2, ax=ax, height=2.4)
    for count, (method, validation) in enumerate(_validations(forecasts).items()):
        look: dict[str, Any] = {"fmt": "o-", "color": series(count), "ms": 3, "lw": 1, "elinewidth": 0.5}
        levels, tenths = validation.calibration(), validation.coverage_by_tenths()
        left.errorbar(levels.index, levels["coverage"], 2 * levels["coverage_error"], label=method, **look)
        right.errorbar(tenths.index + 0.07 * count, tenths["coverage"], 2 * tenths["coverage_error"], **look)
    left.plot([0, 1], [0, 1], color=ink(), ls=":", lw=1, label="as claimed; whiskers are two standard errors")
    right.axhline(0.8, color=ink(), ls=":", lw=1)
    right.set(xticks=range(1, 11), ylim=(0, 1.05))
    label(left, "Do the bands hold what they claim?", "Share that the band claims", "Share of truths held")
    label(right, "Does the 80% band hold for extreme data too?", "Tenth of the truths, from low data to high")
    return finish([left, right], "The share of unseen truths that the bands hold, beside their claim.")


def rank_histograms(forecasts: Sequence[Forecast], ax: Any = None) -> Figure:
    """Where unseen truths fell among each method's samples."""
    histograms = {method: each.rank_histogram() for method, each in _validations(forecasts).items()}
    _, axes = panels(len(histograms), ax=ax, height=1.2)
    for ax, (method, shares) in zip(axes, histograms.items(), strict=True):
        ax.stairs(shares, np.linspace(0, 1, len(shares) + 1), fill=True, color=POSTERIOR, alpha=0.6)
        ax.axhline(1 / len(shares), color=ink(), ls=":", lw=1)
        ax.set_ylim(0, 1.1 * np.max(list(histograms.values())))
        label(ax, method, "The truth's rank", "Share")
    return finish(axes, "Each method's histogram of the truth's rank among its samples.")


def reliability(table: pd.DataFrame, ax: Any = None) -> Figure:
    """`study.map_reliability`: how often cells with each forecast chance were in the plume, on unseen truths."""
    _, (ax,) = panels(ax=ax, height=2.4, width=5)
    ax.plot([0, 1], [0, 1], color=ink(), ls=":", lw=1, label="as claimed")
    ax.plot(table["chance"], table["frequency"], "o-", color=POSTERIOR, label="found")
    label(ax, "Do the tuned maps' chances come true?", "Chance on the map", "Share of cells in the plume")
    return finish([ax], "The share of cells in the plume, against the chance that the map gave them.")


def learning_curve(table: pd.DataFrame, ax: Any = None) -> Figure:
    """Skill against the number of members, with two standard errors."""
    _, (ax,) = panels(ax=ax, height=1.8)
    ax.errorbar(table["members"], table["skill"], 2 * table["skill_error"], fmt="o-", color=POSTERIOR)
    label(ax, "Would more members help?", "Members in the fit", "Skill")
    return finish([ax], "The forecast's skill against the number of members that it learnt from.")


def misfits(table: pd.DataFrame, ax: Any = None) -> Figure:
    """`Smoother.misfits`: the members' misfit after each step."""
    _, (ax,) = panels(ax=ax, height=1.8)
    ax.fill_between(table.index, table["P10"], table["P90"], color=POSTERIOR, alpha=0.4, label="P10 to P90")
    ax.plot(table["P50"], "o-", color=POSTERIOR)
    ax.axhline(1, color=ink(), ls=":", lw=1, label="as close as the noise allows")
    ax.locator_params(axis="x", integer=True)
    ax.set_ylim(bottom=0)
    label(ax, "How far the members are from the observations", "Step", "Noise deviations")
    return finish([ax], "The members' misfit to the observations after each step of the update.")


def _scale(values: pd.Series) -> str:
    return "log" if values.min() > 0 and values.quantile(0.9) > 20 * values.quantile(0.1) else "linear"


def _validations(forecasts: Sequence[Forecast]) -> dict[str, Validation]:
    checked = {each.method: each.validation for each in forecasts if each.validation}
    if not any(np.ptp(each.prior, axis=0).any() for each in checked.values()):
        raise ValueError("There is no band to test: all members agree, or no forecast was cross-validated.")
    return checked
