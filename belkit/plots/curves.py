"""Curves over time: data, forecasts and the trapping inventory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from belkit.plots.style import OBSERVED, POSTERIOR, PRIOR, draw_limit, finish, ink, label, panels, series
from belkit.report.sentences import describe, number, when
from belkit.study.evidence.evidence import Evidence
from belkit.study.forecasts.forecast import Forecast

_MOST_PANELS, _MOST_CURVES = 6, 200
# Up to this many times stand side by side, since a line between them would be made up.
_FEW_TIMES = 3


def data(evidence: Evidence, ax: Any = None) -> Figure:
    """The members' data and the observations. `survey` draws those that are maps."""
    d = evidence.d.loc[:, is_curve(evidence)]
    if d.empty:
        raise ValueError("All of these data are maps. Draw them with plots.survey.")
    shown = _shown(d)
    _, axes = panels(len(shown), 3, ax, height=1.7 if len(shown) > 3 else 2.3)
    for ax, quantity in zip(axes, shown, strict=True):
        x = _members(ax, evidence, d, quantity, None)
        observed = _of(evidence.d_obs.to_frame().T, quantity).iloc[0]
        ax.plot(x, observed, "o", color=OBSERVED, ms=2.5 if len(x) > 12 else 5, label="observed")
    return _counted(finish(axes, f"The observations among the members' data: {', '.join(shown)}."), shown, d)


def prior_forecasts(evidence: Evidence, classes: np.ndarray | None = None, ax: Any = None) -> Figure:
    """What every member forecasts, coloured by its class if `classes` are given."""
    h = evidence.with_remainders(evidence.h)
    shown = _shown(h)
    _, axes = panels(len(shown), ax=ax)
    for ax, quantity in zip(axes, shown, strict=True):
        x = _members(ax, evidence, h, quantity, classes)
        if evidence.acted_on:
            _truth(ax, x, evidence, quantity)
    return _counted(finish(axes, f"Each member's forecast of {', '.join(shown)}."), shown, h)


def posterior(
    forecasts: Sequence[Forecast],
    quantities: Sequence[str] | None = None,
    ax: Any = None,
    limits: dict[str, float] | None = None,
) -> Figure:
    """P10 to P90, and P50, before and after the data. Several methods get a column each. `limits` are by quantity."""
    evidence = forecasts[0].evidence
    h = evidence.with_remainders(evidence.target)
    shown = quantities or _shown(h)
    pairs = [(quantity, forecast) for quantity in shown for forecast in forecasts]
    _, axes = panels(len(pairs), len(forecasts) if len(forecasts) > 1 else 3, ax)
    for ax, (quantity, forecast) in zip(axes, pairs, strict=True):
        prior = _of(h, quantity)
        x = _frame(ax, evidence, quantity, prior, f"{forecast.method}: " if len(forecasts) > 1 else "")
        _band(ax, x, prior, PRIOR, -0.15, "prior, P10 to P90")
        if forecast.method != "prior":
            samples = _of(evidence.with_remainders(forecast.samples), quantity)
            _band(ax, x, samples, POSTERIOR, 0.15, "posterior, P10 to P90")
            _truth(ax, x, evidence, quantity)
        if quantity in (limits or {}):
            draw_limit(ax.axhline, (limits or {})[quantity])
    stages = "" if forecasts[-1].method == "prior" else " before and after the data"
    figure = finish(axes, f"80% bands{stages}: {', '.join(shown)}.", forecasts[0].falsified)
    return figure if quantities else _counted(figure, shown, h)


def conformance(table: pd.DataFrame, evidence: Evidence, ax: Any = None) -> Figure:
    """`bk.conformance`: each gauge's readings, the posterior's fit, and the band that earlier data predicted."""
    shown = list(table.index.unique(0)[:_MOST_PANELS])
    _, axes = panels(len(shown), 3, ax, height=1.7 if len(shown) > 3 else 2.3)
    for ax, gauge in zip(axes, shown, strict=True):
        rows = _of(table.drop(columns="predicted_from").T.astype(float), gauge)
        rows.index, x = (
            table.columns.drop("predicted_from"),
            _frame(ax, evidence, gauge, _of(evidence.d, gauge)),
        )
        for kind, colour, shift, name in (
            ("predicted", PRIOR, -0.15, "predicted from earlier data, P10 to P90"),
            ("fit", POSTERIOR, 0.15, "the posterior's fit, P10 to P90"),
        ):
            _between(
                ax,
                x,
                rows.loc[[f"{kind}_p{level}" for level in (10, 50, 90)]].to_numpy(),
                colour,
                shift,
                name,
            )
        ax.plot(x, rows.loc["observed"], "o", color=OBSERVED, ms=2.5 if len(x) > 12 else 4, label="observed")
    description = f"The readings, their fit and what earlier data predicted: {', '.join(shown)}."
    return _counted(finish(axes, description), shown, table.T)


def inventory(masses: xr.Dataset, ax: Any = None) -> Figure:
    """A run's masses (Mt) over time, stacked from the first variable up."""
    _, (ax,) = panels(ax=ax, height=2.8)
    held = {str(name): mass for name, mass in masses.items() if mass.max() > 1e-6}
    colours = [series(list(masses).index(name)) for name in held]
    ax.stackplot(_time_axis(ax, masses.indexes["time"]), *held.values(), colors=colours, labels=list(held))
    ax.margins(x=0)
    label(ax, "Where the CO₂ is", "Year", "Mt")
    return finish([ax], f"The injected CO₂ over time, divided into {', '.join(held)}.")


def over_time(table: pd.DataFrame, title: str, x: str, y: str, threshold: float, ax: Any = None) -> Figure:
    """A line for each column of `table`, whose index is time, and a dotted one at `threshold`."""
    _, (ax,) = panels(ax=ax, width=9)
    times = _time_axis(ax, table.index)
    for count, (name, values) in enumerate(table.items()):
        ax.plot(times, values, ".-", ms=4, color=series(count), label=name)
    ax.axhline(threshold, color=ink(), ls=":", lw=1)
    label(ax, title, x, y)
    return finish([ax], f"{title}: {y.lower()} over time to {', '.join(map(str, table))}.")


def is_curve(evidence: Evidence) -> np.ndarray:
    """Which values of `d` belong to no survey's map."""
    mapped = [name for survey in evidence.surveys for name in survey.labels]
    return ~evidence.d.columns.get_level_values(0).isin(mapped)


def _shown(frame: pd.DataFrame) -> list[str]:
    """The quantities that have a panel: the first of those that vary, if any does."""
    names = frame.columns.get_level_values(0)
    varying = names[np.ptp(frame.to_numpy(), axis=0) > 0]
    return list((varying if len(varying) else names).unique()[:_MOST_PANELS])


def _counted(figure: Figure, shown: Sequence[str], frame: pd.DataFrame) -> Figure:
    if len(shown) < (count := len(frame.columns.unique(0))):
        note = f"{len(shown)} of {count} quantities: the first that vary"
        figure.text(0.4, 0.01, note, color=PRIOR, fontsize="small", va="bottom")
    return figure


def _of(frame: pd.DataFrame, quantity: str) -> pd.DataFrame:
    """Rows by times. Unlike `frame[quantity]`, this keeps its shape when a value has no time."""
    own = frame.columns.get_level_values(0) == quantity
    return pd.DataFrame(frame.to_numpy()[:, own], columns=frame.columns.get_level_values(1)[own])


def _frame(ax: Axes, evidence: Evidence, quantity: str, prior: pd.DataFrame, method: str = "") -> np.ndarray:
    """Label a quantity's panel, and return the position of each of its times."""
    times, few = prior.columns, prior.shape[1] <= _FEW_TIMES
    title = method + describe(evidence, (quantity, np.nan))
    label(ax, title, "" if few else evidence.time_label, evidence.unit(quantity))
    if np.ptp(prior.to_numpy()) == 0:
        note = f"{number(prior.to_numpy()[0, 0])} in every member"
        ax.text(0.5, 0.7, note, transform=ax.transAxes, ha="center")
    if not few:
        return _time_axis(ax, times)
    ax.set_xticks(range(len(times)), [when(evidence, time) for time in times])
    ax.set_xlim(-0.6, len(times) - 0.4)
    return np.arange(len(times), dtype=float)


def _time_axis(ax: Axes, index: pd.Index) -> np.ndarray:
    """Suit the axis to these times, and return their positions on it."""
    if index.isna().any():
        return np.arange(len(index), dtype=float)
    if isinstance(index[0], pd.Timestamp):
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=5))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return dates.date2num(index.to_numpy("datetime64[s]"))
    times = index.to_numpy(float)
    if len(times) > 3 and times[0] > 0 and times[-1] - times[-2] > 20 * (times[1] - times[0]):
        ax.set_xscale("log")
        ax.xaxis.set(major_locator=LogLocator(), minor_locator=NullLocator())
        ax.xaxis.set_major_formatter(FuncFormatter(lambda time, _: f"{time:,g}"))
    return times


def _members(
    ax: Axes, evidence: Evidence, frame: pd.DataFrame, quantity: str, classes: np.ndarray | None
) -> np.ndarray:
    prior = _of(frame, quantity)
    x, values = _frame(ax, evidence, quantity, prior), prior.to_numpy()[:_MOST_CURVES]
    groups = {"members": (PRIOR, values)}
    if classes is not None:
        first = classes[: len(values)]
        groups = {f"cluster {k + 1}": (series(k), values[first == k]) for k in np.unique(first)}
    for name, (colour, rows) in groups.items():
        if len(x) > _FEW_TIMES:
            lines = np.stack(np.broadcast_arrays(x, rows), axis=-1)
            ax.add_collection(LineCollection(list(lines), colors=colour, lw=0.6, alpha=0.45))
        else:
            middles = np.tile(x, len(rows))
            ax.hlines(rows.ravel(), middles - 0.3, middles + 0.3, colors=colour, lw=0.6, alpha=0.45)
        ax.plot([], color=colour, label=name)
    ax.autoscale_view()
    return x


def _band(ax: Axes, x: np.ndarray, frame: pd.DataFrame, colour: str, shift: float, name: str) -> None:
    _between(ax, x, np.percentile(frame, [10, 50, 90], axis=0), colour, shift, name)


def _between(ax: Axes, x: np.ndarray, bands: np.ndarray, colour: str, shift: float, name: str) -> None:
    """The prior is hatched, so that it still shows under a posterior that is nearly as wide."""
    low, middle, high = bands
    look: dict[str, Any] = {"facecolor": (colour, 0.45), "edgecolor": colour, "lw": 0.8, "label": name}
    if colour == PRIOR:
        look |= {"facecolor": (colour, 0.12), "hatch": "////"}
    if len(x) > _FEW_TIMES:
        ax.fill_between(x, low, high, **look)
        ax.plot(x, middle, color=colour, lw=1.5)
    else:
        ax.use_sticky_edges = False
        ax.bar(x + shift, high - low, 0.26, low, **look)
        ax.hlines(middle, x + shift - 0.13, x + shift + 0.13, color=colour, lw=2)


def _truth(ax: Axes, x: np.ndarray, evidence: Evidence, quantity: str) -> None:
    if evidence.truth is not None:
        truth = _of(evidence.with_remainders(evidence.truth.to_frame().T), quantity).iloc[0]
        look: dict[str, Any] = {"color": ink(), "ls": "--", "lw": 1.4, "label": "truth"}
        if len(x) > _FEW_TIMES:
            ax.plot(x, truth, **look)
        else:
            ax.hlines(truth, x - 0.4, x + 0.4, **look)
