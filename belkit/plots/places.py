"""Maps, always north-up, in km and at equal aspect."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from belkit.plots.curves import data, is_curve
from belkit.plots.style import OBSERVED, WIDTH, finish, label, panels, setting
from belkit.report.sentences import year_in_words
from belkit.study.evidence.evidence import Evidence
from belkit.study.evidence.plan import Plan
from belkit.study.evidence.surveys import Survey
from belkit.study.forward.grid import Grid
from belkit.study.settings.sections import Settings

_LAND = ListedColormap(["#E8E8E8"])
_GREYS = LinearSegmentedColormap.from_list("prior", ["#F4F4F4", "#666666"])
_BLUES = LinearSegmentedColormap.from_list("posterior", ["#E8E8E8", "#56B4E9", "#004C78"])
_OUTLINES = OBSERVED, "black", "#CC79A7", "#009E73"
_MOST_TIMES = 3


class Mapped(Protocol):
    """What a map needs of a study: its calendar, and the plan that knows its cells, wells, gauges and polygons."""

    @property
    def settings(self) -> Settings: ...

    @property
    def plan(self) -> Plan: ...


def maps(
    grids: dict[str, xr.DataArray],
    study: Mapped | None = None,
    colours: Any = "viridis",
    limits: Any = None,
    around: xr.DataArray | None = None,
    blank_below: float | None = None,
    rows: int = 1,
    outlines: dict[str, Any] | list[dict[str, Any]] | None = None,
    ax: Any = None,
) -> Figure:
    """Maps side by side, titled by their keys, with the wells, faults and polygons of `study`.

    colours, limits, outlines: one for all maps, or a list with one for each. A limit is (low, high).
    around: a boolean map of what to zoom to.
    outlines: boolean maps or shapely geometries, by their names in the legend.
    """
    window = _window(around if around is not None and around.any() else next(iter(grids.values())).notnull())
    axes = _map_panels(len(grids), rows, window, ax)
    options = (x if isinstance(x, list) else [x] * len(grids) for x in (colours, limits, outlines))
    for ax, (title, grid), colour, limit, shapes in zip(axes, grids.items(), *options, strict=True):
        if blank_below is not None:
            _image(ax, grid * 0, cmap=_LAND)
            grid = grid.where(grid >= blank_below)
        image = _image(ax, grid, cmap=colour, clim=limit or (None, None))
        if study:
            _landmarks(ax, study)
        for count, (name, shape) in enumerate((shapes or {}).items()):
            _outline(ax, shape, name, color=_OUTLINES[count % len(_OUTLINES)])
        ax.set(xlim=window[0], ylim=window[1])
        label(ax, title, "East [km]", "North [km]" if ax in axes[:: -(-len(axes) // rows)] else "")
        ax.apply_aspect()
        inches = ax.bbox.width / ax.figure.dpi
        ax.xaxis.set_major_locator(MaxNLocator(max(2, int(1.5 * inches)), steps=[1, 2, 5, 10]))
        ax.ticklabel_format(useOffset=False)
        bar = ax.inset_axes((1 + 0.08 / inches, 0, 0.12 / inches, 1))
        ax.figure.colorbar(image, bar, ticks=MaxNLocator(4), format=lambda value, _: f"{value:.5g}")
        if colour in (_GREYS, _BLUES):  # No ensemble can show a chance of 0 or of 1.
            bar.set_yticks([0.1, 0.5, 0.9], ["10%", "50%", "90%"])
        bar.tick_params(labelsize=setting("ytick.labelsize"))
    return finish(axes, f"Maps: {'; '.join(grids)}.")


def site(study: Mapped, ax: Any = None) -> Figure:
    """The base case's depth and thickness, with its wells, faults and polygons. An even thickness gets no map."""
    aquifer = _grid(study).aquifer
    grids, thickness = {"Depth of the caprock [m]": aquifer.top}, xr.DataArray(aquifer.thickness)
    if thickness.max() > thickness.min():
        grids["Thickness [m]"] = thickness
    return maps(grids, study, ["cividis_r", "viridis"][: len(grids)], ax=ax)


def traps(
    study: Mapped,
    spill_depth: xr.DataArray,
    paths: Sequence[pd.DataFrame],
    zoom: bool = False,
    ax: Any = None,
) -> Figure:
    """How deep each trap can fill, and spill paths (x, y), to which `zoom` closes in."""
    import shapely

    aquifer = _grid(study).aquifer
    height, points = spill_depth - aquifer.top, pd.concat(paths)
    near = height["y"].isin(points["y"]) & height["x"].isin(points["x"])
    lines = shapely.MultiLineString([path[["x", "y"]].to_numpy().repeat(2, axis=0) for path in paths])
    grids = {"Height of the traps [m]": height.where(np.isfinite(height), aquifer.thickness)}
    limits = None if (height > 0).any() else (0, 1)
    return maps(grids, study, "viridis_r", limits, near if zoom else None, 1e-6, 1, {"spill path": lines}, ax)


def observations(study: Mapped, evidence: Evidence) -> list[Figure]:
    """All the data: one figure of curves if there are any, and one for each kind of survey."""
    curves = [data(evidence)] if is_curve(evidence).any() else []
    return curves + [survey(each, study) for each in evidence.surveys]


def survey(seen: Survey, study: Mapped | None = None, ax: Any = None) -> Figure:
    """A few surveys, each beside what the prior expected. White was not surveyed."""
    priors, observed = _some_times(seen.prior, study), _some_times(seen.observed, study)
    if seen.is_outline:
        grids = {f"Prior chance of plume, {t}": priors[t].where(observed[t].notnull()) for t in priors}
        outlines = [{f"observed {seen.name}": grid > 0.5} for grid in observed.values()]
        around = ((seen.prior > 0.01) | (seen.observed > 0.5)).any("time")
        return maps(grids, study, _GREYS, (0, 1), around, outlines=outlines, ax=ax)
    grids = {f"Observed {seen.name} [m], {time}": grid for time, grid in observed.items()}
    grids |= {f"The prior's mean [m], {time}": grid for time, grid in priors.items()}
    return _columns_of_co2(grids, study, 2 if len(priors) > 1 else 1, None, ax)


def map_forecast(
    forecast: xr.Dataset, study: Mapped, name: str = "plume", outlines: Any = None, ax: Any = None
) -> Figure:
    """`prior_chance` and `chance` at a few times, or else `p10`, `p50` and `p90` at the last."""
    if "chance" not in forecast:
        grids = {
            f"{name} [m], {key.upper()}, {time}": grid
            for key in ("p10", "p50", "p90")
            for time, grid in _some_times(forecast[key][-1:], study).items()
        }
        return _columns_of_co2(grids, study, 1, outlines, ax)
    is_prior = forecast.attrs.get("method") == "prior"
    stages = {"": "chance"} if is_prior else {" before the data": "prior_chance", " after the data": "chance"}
    grids = {
        f"Chance of {name}{stage}, {time}": grid
        for stage, key in stages.items()
        for time, grid in _some_times(forecast[key], study).items()
    }
    return chances(grids, study, 2 if len(grids) > 2 and not is_prior else 1, outlines, ax)


def reach(maps: xr.Dataset, study: Mapped, ax: Any = None) -> Figure:
    """A forecast's `reach`: the chance that the plume is ever half a metre thick, before and after any data."""
    title = "Chance of a plume ever 0.5 m thick"
    grids = {title: maps["chance"]}
    if not maps["chance"].equals(maps["prior_chance"]):
        grids = {f"{title}: before the data": maps["prior_chance"], "After the data": maps["chance"]}
    return chances(grids, study, ax=ax)


def chances(grids: dict, study: Mapped | None, rows: int = 1, outlines: Any = None, ax: Any = None) -> Figure:
    """`maps` of chances from 0 to 1, zoomed to where any is above 5%."""
    return maps(grids, study, _BLUES, (0, 1), _highest(grids) > 0.05, None, rows, outlines, ax)


def field_update(
    prior: xr.DataArray, posterior: xr.DataArray, truth: xr.DataArray | None, study: Mapped, ax: Any = None
) -> Figure:
    """One property (member, y, x): the truth, the means before and after the data, and the variance removed."""
    name = f"{prior.attrs['long_name']} [{prior.attrs['units']}]"
    before, after = (each.var("member", skipna=False) for each in (prior, posterior))
    grids = {} if truth is None else {"Truth": truth}
    grids["Prior mean"] = prior.mean("member", skipna=False)
    grids["Posterior mean"] = posterior.mean("member", skipna=False)
    seen = np.array(list(grids.values()))
    colours, limits = ["viridis"] * len(grids), [(np.nanmin(seen), np.nanmax(seen))] * len(grids)
    grids["Variance removed"] = 1 - after / before.where(before > 0)
    rows = 1 if truth is None else 2
    figure = maps(grids, study, [*colours, "RdBu"], [*limits, (-1, 1)], rows=rows, ax=ax)
    figure.text(0.01, 0.01, name, va="bottom")
    return figure


def _columns_of_co2(grids: dict, study: Mapped | None, rows: int, outlines: Any, ax: Any) -> Figure:
    thickest = _highest(grids)
    top = float(thickest.max()) or 1.0
    return maps(grids, study, "viridis_r", (0, top), thickest > top / 100, top / 100, rows, outlines, ax)


def _highest(grids: dict[str, xr.DataArray]) -> xr.DataArray:
    return xr.concat([grid.reset_coords(drop=True) for grid in grids.values()], "map").max("map")


def _some_times(grids: xr.DataArray, study: Mapped | None) -> dict[str, xr.DataArray]:
    picked = grids[np.unique(np.linspace(0, len(grids) - 1, _MOST_TIMES).round().astype(int))]
    names = [
        year_in_words(study.settings.start_date if study else None, time) for time in picked["time"].values
    ]
    return dict(zip(names, picked, strict=True))


def _map_panels(count: int, rows: int, window: np.ndarray, ax: Any) -> list[Axes]:
    """Panels in the window's proportions."""
    (across, up), columns = np.diff(window).ravel(), -(-count // rows)
    left, right = 0.75, 0.7
    height = float(np.clip((WIDTH / columns - left - right) * up / across, 1.2, 2.6 if rows > 1 else 4.2))
    width = np.clip(columns * (max(height * across / up, 1.9) + left + right), 6.0, WIDTH)
    return panels(count, columns, ax, height, left, right, width=width)[1]


def _grid(study: Mapped) -> Grid:
    return study.plan.forecasts[0].grid


def _landmarks(ax: Axes, study: Mapped) -> None:
    import shapely

    grid = _grid(study)
    for fault in grid.aquifer.faults:
        _outline(ax, shapely.LineString(fault.points), "fault", color="#882255", lw=2)
    for output in study.plan.outputs:
        if output.polygon is not None:
            name = f"polygon of “{output.entry.name}”" if output.entry.name else "polygon"
            _outline(ax, output.polygon, name, color="black", ls="--", lw=1)
    points: dict[tuple[str, str], Sequence[Any]] = {
        ("injector", "v"): grid.injectors,
        ("other well", "^"): [well for well in grid.wells if well not in grid.injectors],
        ("legacy well", "X"): grid.aquifer.legacy_wells,
        ("gauge", "o"): [entry for entry in study.settings.monitoring if entry.x is not None],
    }
    for (name, marker), places in points.items():
        if places:
            x, y = np.array([(place.x, place.y) for place in places]).T / 1e3
            ax.plot(x, y, marker, color="white", mec="black", ms=6, label=name, zorder=4)


def _outline(ax: Axes, shape: Any, name: str, **look: Any) -> None:
    import shapely

    if isinstance(shape, xr.DataArray):
        rows, columns = np.nonzero(shape.fillna(0).values)
        x, y = (np.linspace(*_edges(shape[axis].values), shape.sizes[axis] + 1) * 1e3 for axis in "xy")
        shape = shapely.union_all(shapely.box(x[columns], y[rows], x[columns + 1], y[rows + 1]))
    halo = [withStroke(linewidth=look.get("lw", 1.5) + 1.2, foreground="white")]
    for part in shapely.get_parts(shape):
        for line in shapely.get_rings(part) if part.geom_type == "Polygon" else [part]:
            ax.plot(*shapely.get_coordinates(line).T / 1e3, label=name, path_effects=halo, **look)


def _image(ax: Axes, grid: xr.DataArray, **options: Any) -> Any:
    extent = (*_edges(grid["x"].values), *_edges(grid["y"].values))
    return ax.imshow(grid.values, origin="lower", extent=extent, interpolation="nearest", **options)


def _edges(centres: np.ndarray) -> tuple[float, float]:
    half = (centres[1] - centres[0]) / 2 if len(centres) > 1 else 500.0
    return (centres[0] - half) / 1e3, (centres[-1] + half) / 1e3


def _window(mask: xr.DataArray) -> np.ndarray:
    """The (x, y) limits, in km, of where `mask` holds, with a border."""
    limits = []
    for axis, other in "xy", "yx":
        first, last = np.flatnonzero(mask.any(other))[[0, -1]]
        limits.append(_edges(mask[axis].values[max(first - 4, 0) : last + 5]))
    return np.array(limits)
