"""All that can be monitored or forecast. A new quantity is one function here.

A function gets `runs`, the variables that it needs as arrays (members, times, ...), and the `Output` that asks.
`forward/run.py` lists the variables.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from belkit.flow import GRAVITY, INVENTORY
from belkit.flow.wells import Well
from belkit.io.names import no_such
from belkit.study.forward.model import ForwardModel
from belkit.study.quantities.outputs import THRESHOLD, Output, Quantity

Runs = dict[str, Any]
PA_PER_MPA = 1e6
# Masses below a tonne are the solver's round-off.
_TONNE = 1e-6
_SURVEY_KEYS = "observations", "surveyed", "error_length"
_REVIEW_KEYS = "threshold", "drinking_water"

QUANTITIES: dict[str, Quantity] = {}


def quantity(meaning: str, unit: str, *needs: str, **traits: Any) -> Callable:
    """Add a function to QUANTITIES under its own name."""

    def register(read: Callable) -> Callable:
        QUANTITIES[read.__name__] = Quantity(read, meaning, unit, needs, **traits)
        return read

    return register


def quantities_of(model: ForwardModel) -> dict[str, Quantity]:
    """Those that a model's variables allow, and its own series, with the limits in their attributes."""
    offered = {name: each for name, each in QUANTITIES.items() if model.offers.issuperset(each.needs)}
    for name, attrs in model.series.items():
        limits = {"lower": attrs.get("valid_min", -np.inf), "upper": attrs.get("valid_max", np.inf)}
        offered[name] = Quantity(
            series, attrs.get("long_name", ""), attrs.get("units", ""), (name,), **limits
        )
    return offered


def series(runs: Runs, output: Output) -> np.ndarray:
    """The variable of the quantity's own name."""
    return runs[output.entry.quantity]


def _mass(runs: Runs, output: Output) -> np.ndarray:
    return _without_round_off(series(runs, output))


for _name, _meaning in INVENTORY.items():
    QUANTITIES[_name] = Quantity(
        _mass, _meaning, "Mt", (_name,), lower=0, rising=_name in ("injected", "leaked"), of_injected=True
    )


def _without_round_off(masses: np.ndarray) -> np.ndarray:
    return np.where(masses < _TONNE, 0.0, masses)


# Where the CO2 is


def _injectors(output: Output) -> tuple[Well, ...]:
    if output.grid.wells_move:
        raise ValueError(
            "it is tied to the injectors, whose position is uncertain. Use a quantity at a fixed place."
        )
    return output.grid.injectors


def _has_polygon(output: Output) -> None:
    if output.polygon is None:
        raise ValueError(f"{output.entry.quantity} needs a polygon: a list of [x, y], or a file.")


@quantity(
    "CO2 outside a polygon",
    "Mt",
    "mass",
    "leaked",
    usual="surveys",
    keys=("polygon",),
    check=_has_polygon,
    lower=0,
    of_injected=True,
)
def mass_outside(runs: Runs, output: Output) -> np.ndarray:
    """What has crossed the model's edge counts as outside. What has gone up a legacy well does not."""
    return _without_round_off(runs["mass"] @ (1 - output.share_inside) + runs["leaked"])


@quantity("the plume's area", "km2", "plume", usual="surveys", keys=("threshold",), lower=0)
def plume_area(runs: Runs, output: Output) -> np.ndarray:
    return outline(runs, output).sum(axis=-1) * output.grid.cell_area / 1e6


@quantity(
    "the plume's farthest point from the injectors",
    "km",
    "plume",
    "injected",
    usual="surveys",
    keys=("threshold",),
    check=_injectors,
    lower=0,
)
def plume_distance(runs: Runs, output: Output) -> np.ndarray:
    x, y = output.grid.centres
    distance = np.min([np.hypot(x - well.x, y - well.y) for well in output.grid.injectors], axis=0)
    return (outline(runs, output) * distance).max(axis=-1) / 1e3


def _cells(output: Output) -> dict[str, int]:
    """The entry's own cell, or else those at the injectors and beside them."""
    if output.point is None:
        return output.grid.near_injectors if _injectors(output) else {}
    cell = output.grid.cell(*output.point)
    return {f"at {output.grid.aquifer.place(cell)}": cell}


@quantity("saturation", "-", "saturation", usual="logs", keys=("x", "y"), places=_cells, lower=0, upper=1)
def saturation(runs: Runs, output: Output) -> np.ndarray:
    return runs["saturation"]


@quantity(
    "CO2 column", "m", "plume", usual="surveys", keys=_SURVEY_KEYS, area=QUANTITIES["plume_area"], lower=0
)
def plume(runs: Runs, output: Output) -> np.ndarray:
    return runs["plume"]


@quantity(
    "the plume's outline",
    "m",
    "plume",
    usual="surveys",
    keys=(*_SURVEY_KEYS, "threshold", "edge_error"),
    area=QUANTITIES["plume_area"],
    binary=True,
)
def outline(runs: Runs, output: Output) -> np.ndarray:
    return runs["plume"] > output.threshold


def _has_one_place(output: Output) -> None:
    if sum(each is not None for each in (output.entry.x, output.entry.line, output.entry.polygon)) != 1:
        raise ValueError("arrived needs one of these: x and y, a line, or a polygon.")
    if output.lines and not output.watched.any():
        raise ValueError("the line lies outside the aquifer. Give it in metres, in the maps' projection.")
    _ = output.watched


@quantity(
    "whether CO2 has arrived",
    "-",
    "reached",
    "leaked",
    keys=("x", "y", "line", "polygon", "threshold"),
    check=_has_one_place,
    lower=0,
    upper=1,
    rising=True,
    binary=True,
)
def arrived(runs: Runs, output: Output) -> np.ndarray:
    """A plume that has run off the map has left any polygon."""
    reached = runs["reached"] > output.threshold
    off_the_map = reached[..., output.grid.rim].any(axis=-1) & (runs["leaked"] > _TONNE)
    return reached[..., output.watched].any(axis=-1) | (off_the_map & (output.polygon is not None))


# Pressure


def _bores(output: Output) -> dict[str, str]:
    """The entry's well, or else every injector."""
    names, wanted = [str(well.name) for well in output.grid.wells], output.entry.well
    if wanted is not None and wanted not in names:
        raise no_such("well", wanted, names)
    return {
        f"in {name}": name for name in ([wanted] if wanted else [str(w.name) for w in output.grid.injectors])
    }


@quantity(
    "the rise in the bore's pressure",
    "MPa",
    "well_pressure",
    "well_names",
    usual="logs",
    keys=("well",),
    places=_bores,
)
def well_pressure(runs: Runs, output: Output) -> np.ndarray:
    """An alternative may give a well a second place, or add wells, which a limit on all wells then covers."""
    names, planned = runs["well_names"], [well.name for well in output.grid.wells]
    added = [name for name in names if name not in planned and output.entry.well is None]
    bores = [
        runs["well_pressure"][..., names == name].max(axis=-1) for name in [*output.places.values(), *added]
    ]
    return np.stack(bores, axis=-1) / PA_PER_MPA


def _gauges(output: Output) -> dict[str, Any]:
    """The entry's own place, or else the injectors, by their names."""
    aquifer = output.grid.aquifer
    if output.point:
        return {f"at {aquifer.place(output.grid.cell(*output.point))}": output.point}
    return {f"at {aquifer.place(aquifer.cell(well.x, well.y))}": well.name for well in _injectors(output)}


@quantity(
    "overpressure",
    "MPa",
    "gauge_pressure",
    "well_pressure",
    "well_names",
    usual="surveys",
    keys=("x", "y"),
    places=_gauges,
)
def pressure(runs: Runs, output: Output) -> np.ndarray:
    """At an injector it is the bore's, since a cell's mean there depends on the cell's size."""
    return runs["gauge_pressure"] / PA_PER_MPA if output.point else well_pressure(runs, output)


@quantity("the highest overpressure so far", "MPa", "peak_pressure", lower=0, rising=True)
def peak_pressure(runs: Runs, output: Output) -> np.ndarray:
    return runs["peak_pressure"] / PA_PER_MPA


@quantity(
    "the highest overpressure so far, as a share of what fractures the rock",
    "-",
    "fracture_ratio",
    lower=0,
    rising=True,
)
def fracture_ratio(runs: Runs, output: Output) -> np.ndarray:
    return runs["fracture_ratio"]


def review_threshold(output: Output) -> float:
    """The rise in pressure (MPa) that bounds the Area of Review: as given, or that which lifts brine to drinking water.

    The two formulas are those of EPA 816-R-13-005, section 3.4.1, at the shallowest injector's depth.
    """
    water, aquifer, brine = output.entry.drinking_water, output.grid.aquifer, output.grid.brine_density
    if (water is None) == (output.entry.threshold is None):
        raise ValueError(
            "area_of_review needs either a threshold in MPa, or drinking_water to work it out from."
        )
    threshold = output.threshold
    if water:
        depth = min(aquifer.top.values[aquifer.locate(well.x, well.y)] for well in output.grid.injectors)
        if water.depth >= depth:
            raise ValueError(
                f"the drinking water at {water.depth:g} m must lie above the aquifer, at {depth:.0f} m."
            )
        threshold = GRAVITY / 2 * (brine - water.density) * (depth - water.depth) / PA_PER_MPA
        if water.pressure and water.aquifer_pressure:
            threshold = (
                water.pressure + brine * GRAVITY * (depth - water.depth) / PA_PER_MPA - water.aquifer_pressure
            )
    if threshold <= 0:
        raise ValueError(
            f"the threshold is {threshold:.3g} MPa, so the area has no end. Give one above zero."
        )
    return float(threshold)


def _under_review(runs: Runs, output: Output) -> np.ndarray:
    return (runs["highest"] > review_threshold(output) * PA_PER_MPA) | (runs["reached"] > THRESHOLD)


@quantity(
    "the Area of Review",
    "km2",
    "area_of_review",
    keys=_REVIEW_KEYS,
    check=review_threshold,
    mapped=Quantity(_under_review, "the Area of Review", "-", ("highest", "reached"), binary=True),
    lower=0,
    rising=True,
)
def area_of_review(runs: Runs, output: Output) -> np.ndarray:
    """It includes the aquifer beyond the map."""
    return runs["area_of_review"](review_threshold(output) * PA_PER_MPA, THRESHOLD) / 1e6


# Legacy wells and the aquifer above


def _legacy_wells(output: Output) -> list[int]:
    """The position of the entry's legacy well, or else of all."""
    names = [well.name for well in output.grid.aquifer.legacy_wells]
    if output.entry.well is not None and output.entry.well not in names:
        raise no_such("legacy well", output.entry.well, names)
    return [k for k, name in enumerate(names) if output.entry.well in (None, name)]


@quantity(
    INVENTORY["well_leaked"],
    "Mt",
    "legacy_co2",
    keys=("well",),
    check=_legacy_wells,
    lower=0,
    rising=True,
    of_injected=True,
)
def well_leaked(runs: Runs, output: Output) -> np.ndarray:
    return _without_round_off(runs["legacy_co2"][..., _legacy_wells(output)].sum(axis=-1))


@quantity("brine that has gone up legacy wells", "Mt", "legacy_brine", keys=("well",), check=_legacy_wells)
def brine_leaked(runs: Runs, output: Output) -> np.ndarray:
    """Less any that has come down."""
    return runs["legacy_brine"][..., _legacy_wells(output)].sum(axis=-1)


def _place_above(output: Output) -> dict[str, Any]:
    if output.point is None or not output.grid.has_above:
        raise ValueError("pressure_above needs x and y, and the section [above].")
    return {"at x={:.0f} y={:.0f}".format(*output.point): output.point}


@quantity(
    "overpressure in the aquifer above",
    "MPa",
    "pressure_above",
    usual="surveys",
    keys=("x", "y"),
    places=_place_above,
)
def pressure_above(runs: Runs, output: Output) -> np.ndarray:
    return runs["pressure_above"] / PA_PER_MPA
