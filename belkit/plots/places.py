"""Maps, always north-up, in km and at equal aspect."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from belkit.flow.model import Aquifer, Well
from belkit.plots.style import OBSERVED, TRUTH, WIDTH, grid_for, label, plain

_LAND = ListedColormap(["#E8E8E8"])


def maps(
    grids: dict[str, xr.DataArray],
    wells: Sequence[Well] = (),
    colours: str | Sequence[str] = "viridis",
    limits: Sequence[tuple[float, float] | None] | None = None,
    around: xr.DataArray | None = None,
    blank_below: float | None = None,
    rows: int = 1,
) -> Figure:
    """Maps side by side, titled by their keys. `around` zooms to where that map is true."""
    window = _window(around if around is not None and around.any() else next(iter(grids.values())).notnull())
    across, up = np.diff(window).ravel()
    margins = {"left": 0.7, "right": 0.85, "below": 0.5}
    columns = -(-len(grids) // rows)
    room = WIDTH / columns - margins["left"] - margins["right"]
    height = float(np.clip(room * up / across, 1.2, 4.6 / rows))
    width = min(WIDTH, columns * (max(height * across / up, 1.6) + margins["left"] + margins["right"]))
    figure, axes = grid_for(len(grids), columns, height=height, width=max(width, 5.0), **margins)
    colours = [colours] * len(grids) if isinstance(colours, str) else colours
    for ax, (title, grid), colour, limit in zip(
        axes, grids.items(), colours, limits or [None] * len(grids), strict=True
    ):
        if blank_below is not None:
            _image(ax, grid * 0, cmap=_LAND)
            grid = grid.where(grid >= blank_below)
        image = _image(ax, grid, cmap=colour, clim=limit or (None, None))
        ax.set(xlim=window[0], ylim=window[1])
        ax.apply_aspect()
        ax.xaxis.set_major_locator(MaxNLocator(max(1, int(ax.bbox.width / 55))))
        box = ax.get_position()
        bar = figure.add_axes(
            (box.x1 + 0.08 / figure.get_figwidth(), box.y0, 0.12 / figure.get_figwidth(), box.height)
        )
        figure.colorbar(image, bar, ticks=MaxNLocator(4)).ax.tick_params(labelsize=9)
        ax.plot([w.x / 1e3 for w in wells], [w.y / 1e3 for w in wells], "v", color="white", mec=TRUTH, ms=6)
        label(ax, title, "East [km]", "North [km]" if ax in axes[::columns] else "")
    return figure


def site(aquifer: Aquifer, wells: Sequence[Well]) -> Figure:
    """The paper's Figure 1."""
    grids = {"Top depth [m]": aquifer.top, "Thickness [m]": xr.DataArray(aquifer.thickness)}
    return maps(grids, wells, ["cividis_r", "viridis"])


def traps(
    aquifer: Aquifer, spill_depth: xr.DataArray, paths: Sequence[pd.DataFrame], wells: Sequence[Well]
) -> Figure:
    """How deep each trap can fill, and the spill paths."""
    figure = maps({"Trap height [m]": spill_depth - aquifer.top}, wells, "viridis_r", blank_below=1e-6)
    ax = figure.axes[0]
    for count, path in enumerate(paths):
        ax.plot(
            path["x"] / 1e3, path["y"] / 1e3, color=OBSERVED, lw=1.5, label=None if count else "spill paths"
        )
    figure.legend(loc="lower left", fontsize=8.5, frameon=False, borderpad=0)
    return figure


def field_update(
    prior: xr.DataArray, posterior: xr.DataArray, truth: xr.DataArray | None, wells: Sequence[Well]
) -> Figure:
    """One property: the truth, the means before and after the data, and the share of variance removed."""
    before, after = prior.var("member", skipna=False), posterior.var("member", skipna=False)
    grids = {} if truth is None else {"Truth": truth}
    grids |= {
        "Prior mean": prior.mean("member", skipna=False),
        "Posterior mean": posterior.mean("member", skipna=False),
    }
    seen = np.array(list(grids.values()))
    limits = [(np.nanmin(seen), np.nanmax(seen))] * len(grids)
    colours = ["viridis"] * len(grids) + ["RdBu"]
    grids["Variance removed"] = 1 - after / before.where(before > 0)
    figure = maps(grids, wells, colours, [*limits, (-1, 1)], rows=2)
    figure.text(0.01, 0.01, plain(f"{prior.attrs['long_name']} [{prior.attrs['units']}]"), va="bottom")
    return figure


def _image(ax: Axes, grid: xr.DataArray, **options: Any) -> Any:
    extent = (*_edges(grid["x"].values), *_edges(grid["y"].values))
    return ax.imshow(grid.values, origin="lower", extent=extent, interpolation="nearest", **options)


def _edges(centres: np.ndarray) -> tuple[float, float]:
    half = (centres[1] - centres[0]) / 2 if len(centres) > 1 else 500.0
    return (centres[0] - half) / 1e3, (centres[-1] + half) / 1e3


def _window(mask: xr.DataArray) -> np.ndarray:
    """The (x, y) limits, in km, of where `mask` holds, with a border."""
    limits = []
    for axis, held in (("x", mask.values.any(axis=0)), ("y", mask.values.any(axis=1))):
        first, last = np.flatnonzero(held)[[0, -1]]
        limits.append(_edges(mask[axis].values[max(first - 2, 0) : last + 3]))
    return np.array(limits)
