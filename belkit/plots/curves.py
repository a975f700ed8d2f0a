"""Curves over time: data, forecasts and the trapping inventory."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from belkit.plots.style import (
    OBSERVED,
    POSTERIOR,
    PRIOR,
    TRUTH,
    grid_for,
    label,
    legend,
    panels,
    plain,
    series,
    warn,
)
from belkit.study.evidence import Evidence
from belkit.study.forecasts import FALSIFIED, Forecast

_MOST_PANELS, _MOST_CURVES = 6, 200


def data(
    evidence: Evidence, classes: np.ndarray | None = None, replicates: np.ndarray | None = None
) -> Figure:
    """The paper's Figure 3: members' data, coloured by `classes` if given, and the observations."""
    quantities = _shown(evidence.d)
    figure, axes = grid_for(len(quantities), height=2.1)
    for ax, quantity in zip(axes, quantities, strict=True):
        _curves(ax, _of(evidence.d, quantity), classes)
        if replicates is not None:
            _band(
                ax,
                _of(pd.DataFrame(replicates, columns=evidence.d.columns), quantity),
                POSTERIOR,
                "posterior",
            )
        _line(ax, _of(evidence.d_obs.to_frame().T, quantity), "o", color=OBSERVED, ms=2.5, label="observed")
        label(ax, "", evidence.time_label, quantity)
    legend(axes[0], "best")
    return _counted(figure, quantities, evidence.d)


def prior_forecasts(evidence: Evidence, classes: np.ndarray | None = None) -> Figure:
    """The paper's Figure 4: what every member forecasts."""
    h = evidence.with_stored(evidence.h)
    quantities = _shown(h)
    figure, axes = grid_for(len(quantities))
    for ax, quantity in zip(axes, quantities, strict=True):
        _curves(ax, _of(h, quantity), classes)
        _truth(ax, evidence, quantity)
        label(ax, "", evidence.time_label, quantity)
    legend(axes[-1])
    return _counted(figure, quantities, h)


def posterior(forecasts: Sequence[Forecast], quantities: Sequence[str] | None = None) -> Figure:
    """The paper's Figures 8, 9 and 16: P10-P90 and P50, before and after the data. A column for each method."""
    evidence = forecasts[0].evidence
    h = evidence.with_stored(evidence.h)
    shown = _shown(h) if quantities is None else quantities
    figure, axes = grid_for(len(shown) * len(forecasts), len(forecasts) if len(forecasts) > 1 else 3)
    for ax, (quantity, forecast) in zip(axes, [(q, f) for q in shown for f in forecasts], strict=True):
        _band(ax, _of(h, quantity), PRIOR, "prior P10-P90")
        _band(ax, _of(evidence.with_stored(forecast.samples), quantity), POSTERIOR, "posterior P10-P90")
        _truth(ax, evidence, quantity)
        label(ax, forecast.method, evidence.time_label, quantity)
    legend(axes[-1], "best")
    if forecasts[0].falsified:
        warn(figure, FALSIFIED)
    return figure if quantities else _counted(figure, shown, h)


def inventory(run: xr.Dataset) -> Figure:
    """Where the injected CO2 is, stacked from the safest form up."""
    figure, (ax,) = panels(height=3.2, right=1.6)
    forms = {"dissolved": 4, "residual": 2, "structural": 0, "movable": 1, "leaked": 3}
    forms = {name: colour for name, colour in forms.items() if run[name].any()}
    ax.stackplot(
        run["time"], *(run[name] for name in forms), labels=list(forms), colors=[*map(series, forms.values())]
    )
    _time_axis(ax, run["time"].values)
    ax.margins(x=0)
    label(ax, "Trapping inventory", "Year", "CO₂ [Mt]")
    legend(ax, bbox_to_anchor=(1, 1), reverse=True)
    return figure


def over_time(table: pd.DataFrame, title: str, x: str, y: str, threshold: float | None = None) -> Figure:
    """A line for each column of `table`, whose index is time."""
    figure, (ax,) = panels(right=2.6)
    for count, (name, values) in enumerate(table.items()):
        _line(ax, values.to_frame().T, "-", color=series(count), label=plain(f" {name}"))
    if threshold is not None:
        ax.axhline(threshold, color=PRIOR, ls=":")
    _time_axis(ax, _times(table.index))
    label(ax, title, x, y)
    legend(ax, bbox_to_anchor=(1, 1))
    return figure


def _shown(frame: pd.DataFrame) -> list[str]:
    """The quantities that have a panel: all, or the first of those that vary."""
    names = frame.columns.get_level_values(0)
    if len(names.unique()) <= _MOST_PANELS:
        return list(names.unique())
    varying = pd.Series(np.ptp(frame.to_numpy(), axis=0) > 0).groupby(names, sort=False).mean()
    return list(varying.sort_values(ascending=False, kind="stable").index[:_MOST_PANELS])


def _counted(figure: Figure, shown: Sequence[str], frame: pd.DataFrame) -> Figure:
    if len(shown) < (count := len(frame.columns.unique(0))):
        figure.text(0.5, 0.01, f"{len(shown)} of {count} quantities are shown", fontsize=8.5, va="bottom")
    return figure


def _of(frame: pd.DataFrame, quantity: str) -> pd.DataFrame:
    """Rows by times. Unlike `frame[quantity]`, this keeps its shape when a value has no time."""
    own = frame.columns.get_level_values(0) == quantity
    return pd.DataFrame(frame.to_numpy()[:, own], columns=frame.columns.get_level_values(1)[own])


def _times(index: pd.Index) -> np.ndarray:
    if index.isna().any():
        return np.arange(len(index), dtype=float)
    return index.to_numpy("datetime64[s]" if isinstance(index[0], pd.Timestamp) else float)


def _spread_out(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Times and values to draw. A single value becomes a short level line."""
    times, values = _times(frame.columns), frame.to_numpy()
    if len(times) > 1:
        return times, values
    half = np.timedelta64(1, "D") if times.dtype.kind == "M" else 0.4
    return np.array([times[0] - half, times[0] + half]), values.repeat(2, axis=1)


def _time_axis(ax: Axes, times: np.ndarray) -> None:
    if len(times) == 2 and times.dtype.kind == "f" and times[0] == -times[1]:
        ax.xaxis.set_visible(False)  # one value that has no time
    elif times.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=5))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif (
        len(times) > 3
        and times[0] > 0
        and times[-1] - times[-2] > 20 * (times[1] - times[0])
        and ax.get_xscale() != "log"
    ):
        ax.set_xscale("log")
        ax.xaxis.set(major_locator=LogLocator(), minor_locator=NullLocator())
        ax.xaxis.set_major_formatter(FuncFormatter(lambda time, _: f"{time:,g}"))


def _curves(ax: Axes, frame: pd.DataFrame, classes: np.ndarray | None) -> None:
    times, values = _spread_out(frame.iloc[:_MOST_CURVES])
    _time_axis(ax, times)
    positions = dates.date2num(times) if times.dtype.kind == "M" else times
    colours = PRIOR if classes is None else [series(each) for each in classes[:_MOST_CURVES]]
    lines = np.stack(np.broadcast_arrays(positions, values), axis=-1)
    ax.add_collection(LineCollection(list(lines), colors=colours, lw=0.6, alpha=0.45))
    ax.autoscale_view()
    for each in [None] if classes is None else np.unique(classes):
        ax.plot(
            [],
            color=PRIOR if each is None else series(each),
            label="prior" if each is None else f"cluster {each + 1}",
        )


def _band(ax: Axes, frame: pd.DataFrame, colour: str, name: str) -> None:
    times, values = _spread_out(frame)
    low, middle, high = np.percentile(values, [10, 50, 90], axis=0)
    _time_axis(ax, times)
    ax.fill_between(times, low, high, color=colour, alpha=0.35, lw=0, label=name)
    ax.plot(times, middle, color=colour, lw=1.2)


def _line(ax: Axes, row: pd.DataFrame, style: str, **options: object) -> None:
    times, values = (_times(row.columns), row.to_numpy()) if style == "o" else _spread_out(row)
    ax.plot(times, values[0], style, **options)  # type: ignore[arg-type]


def _truth(ax: Axes, evidence: Evidence, quantity: str) -> None:
    if evidence.truth is not None:
        truth = evidence.with_stored(evidence.truth.to_frame().T)
        _line(ax, _of(truth, quantity), "--", color=TRUTH, lw=1.4, label="truth")
