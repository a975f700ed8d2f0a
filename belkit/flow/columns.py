"""Vertical equilibrium within one cell: from its mass of CO2 and its pressure to thickness and mobilities."""

from typing import Any, NamedTuple

import numpy as np

from belkit.flow import GRAVITY
from belkit.flow.compiler import compiled, inlined
from belkit.flow.fluids import PRESSURE_STEPS, Fluids

_TABLE_SIZE = 512
# CO2 is compressed to at most this share of the brine's density, and expands at most e^3 times.
_DENSEST, _MOST_EXPANSION = 0.98, 3.0


class State(NamedTuple):
    """The cells of a padded grid, row by row, so that loops over them vectorise.

    CO2 that leaks collects in the cells outside the map's aquifer, and what goes up legacy well i in cell i.
    Arrays are (cells,), or (2, cells) for each cell's faces to the east and north.
    """

    mass: np.ndarray  # kg of free and residual CO2
    h_max: np.ndarray  # m
    dissolved: np.ndarray  # kg
    h: np.ndarray  # m of free CO2 at full saturation
    layer: np.ndarray  # m that conduct CO2
    brine: np.ndarray  # its mobility
    head: np.ndarray  # Pa by which CO2's pressure exceeds the brine's
    density: np.ndarray
    buoyancy: np.ndarray  # Pa/m
    capacity: np.ndarray  # kg per metre of pore space
    storage: np.ndarray  # m3/Pa
    injection: np.ndarray  # kg/year
    thickness: np.ndarray
    pore_area: np.ndarray  # 0 outside
    co2_mobility: np.ndarray  # per metre
    brine_mobility: np.ndarray  # per metre
    initial_density: np.ndarray
    compressibility: np.ndarray  # (the maps' cells, 1 or the intervals between PRESSURE_STEPS) CO2's
    parent: np.ndarray  # the maps' cell
    transmissibility: np.ndarray  # (2, cells) m3 s/year
    rise: (
        np.ndarray
    )  # (2, cells) m: times the sum of the two cells' buoyancy, the caprock's drive across the face
    limited: np.ndarray  # (2, cells) 1 where the limiter acts along this axis, else 0
    strides: np.ndarray  # (2,) from a cell to those east and north of it
    legacy_wells: np.ndarray
    fringe_table: np.ndarray
    rock_compressibility: float
    # The rest are as in Fluids.
    residual_brine: float
    residual_co2: float
    dissolution_rate: float
    solubility: float
    brine_density: float
    brine_compressibility: float
    entry_pressure: float
    pore_size_index: float


# What differs between the years of one run.
CHANGING = State._fields[: State._fields.index("injection")]


def fringe_share(depth: Any, pore_size_index: float) -> Any:
    """h of a plume that reaches this depth under the caprock, both in units of the fringe's height P_e / (Δρ g)."""
    power = 1 - pore_size_index if pore_size_index != 1 else 1e-9
    return depth - np.expm1(power * np.log1p(depth)) / power


_fringe_share = compiled(fringe_share)


def tabulate_fringe(fluids: Fluids) -> np.ndarray:
    """h / depth, and the thicknesses open to CO2 and closed to brine over h, against √h / (1 + √h)."""
    depth = np.geomspace(1e-6, 1e7, 1500)
    brine = (1 + depth) ** -fluids.pore_size_index
    profiles = np.array(
        [1 - brine, (1 - brine) ** fluids.corey_exponents[1], 1 - brine ** fluids.corey_exponents[0]]
    )
    h, co2, blocked = np.cumsum(profiles * np.gradient(depth), axis=1) - profiles * np.gradient(depth) / 2
    axis = np.arange(_TABLE_SIZE + 2) / _TABLE_SIZE
    ratios = h / depth, co2 / h, blocked / h
    return np.column_stack([np.interp(axis, 1 - 1 / (1 + np.sqrt(h)), ratio) for ratio in ratios])


@inlined
def _look_up(table: np.ndarray, h: float, fringe: float) -> tuple[float, float, float]:
    """The plume's depth, and the thicknesses open to CO2 and closed to brine, in an aquifer without a base."""
    root = np.sqrt(h / fringe)
    position = _TABLE_SIZE * root / (1 + root)
    row, part = int(position), position - int(position)
    return (
        h / (table[row, 0] + part * (table[row + 1, 0] - table[row, 0])),
        h * (table[row, 1] + part * (table[row + 1, 1] - table[row, 1])),
        h * (table[row, 2] + part * (table[row + 1, 2] - table[row, 2])),
    )


@compiled
def _with_fringe(h: float, thickness: float, fringe: float, table: np.ndarray, index: float) -> tuple:
    """As `_look_up`, less the part of the profile that would lie under the aquifer's base."""
    depth, layer, blocked = _look_up(table, h, fringe)
    if depth <= thickness:
        return depth, layer, blocked
    base, wanted = thickness / fringe, min(h, 0.99 * thickness) / fringe
    under = below = 0.0
    for _ in range(20):
        below = max(_fringe_share(under, index), 0.0)
        missing = wanted + below - _fringe_share(under + base, index)
        if missing < 1e-6 * wanted:
            break
        under += missing / ((1 + under) ** -index - (1 + under + base) ** -index)
    whole, cut = _look_up(table, h + below * fringe, fringe), _look_up(table, below * fringe, fringe)
    return thickness + under * fringe, min(whole[1] - cut[1], h), max(whole[2] - cut[2], h)


@inlined
def _set_mobilities(s: State, cell: int, depth: float, layer: float, blocked: float) -> None:
    open_to_brine = s.thickness[cell] - blocked - s.residual_co2 * (s.h_max[cell] - s.h[cell])
    brine, head = s.brine_mobility[cell] * max(open_to_brine, 0.0), s.buoyancy[cell] * depth
    s.layer[cell], s.brine[cell], s.head[cell] = layer, brine, head


@inlined
def settle(s: State, start: int, stop: int) -> None:
    """Find h in these cells from CO2 = (1 - Srw) h + Srg (h_max - h), and then the mobilities."""
    free, trapped = 1 - s.residual_brine, s.residual_co2
    for cell in range(start, stop):
        co2 = s.mass[cell] / s.capacity[cell]
        h_max = min(max(s.h_max[cell], co2 * (1 / free)), s.thickness[cell])
        s.h_max[cell], s.h[cell] = (
            h_max,
            min(max((co2 - trapped * h_max) * (1 / (free - trapped)), 0.0), h_max),
        )
    for cell in range(start, stop):
        _set_mobilities(s, cell, s.h[cell], s.h[cell], s.h[cell])
    if s.entry_pressure > 0:
        for cell in range(start, stop):
            if s.h[cell] > 0:
                fringe = s.entry_pressure / s.buoyancy[cell]
                profile = _with_fringe(
                    s.h[cell], s.thickness[cell], fringe, s.fringe_table, s.pore_size_index
                )
                _set_mobilities(s, cell, *profile)


@inlined
def _compression(s: State, cell: int, pressure: float) -> tuple[float, float]:
    """The log of the factor by which CO2's density has grown at this overpressure, and its slope."""
    row, step, growth = s.parent[cell], 0, 0.0
    while step + 1 < s.compressibility.shape[1] and pressure > PRESSURE_STEPS[step + 1]:
        growth += s.compressibility[row, step] * (PRESSURE_STEPS[step + 1] - PRESSURE_STEPS[step])
        step += 1
    return growth + s.compressibility[row, step] * (pressure - PRESSURE_STEPS[step]), s.compressibility[
        row, step
    ]


@compiled
def compress(s: State, cells: np.ndarray, pressure: np.ndarray, also_empty: bool) -> None:
    """Bring the pore volume, densities and storage of those of these cells that hold CO2 to this overpressure."""
    for cell in cells:
        if not (s.mass[cell] > 0 or also_empty):
            continue
        brine = s.brine_density * np.exp(min(max(s.brine_compressibility * pressure[cell], 0.0), 0.1))
        growth, compressibility = _compression(s, cell, pressure[cell])
        density = s.initial_density[cell] * np.exp(max(growth, -_MOST_EXPANSION))
        s.density[cell] = min(density, max(_DENSEST * brine, s.initial_density[cell]))
        pore_area = s.pore_area[cell] * np.exp(min(max(s.rock_compressibility * pressure[cell], -1.0), 1.0))
        s.capacity[cell], s.buoyancy[cell] = pore_area * s.density[cell], (brine - s.density[cell]) * GRAVITY
        pores = pore_area * s.thickness[cell]
        co2 = min(s.mass[cell] / s.density[cell], pores)
        s.storage[cell] = pores * s.rock_compressibility + (pores - co2) * s.brine_compressibility
        if density == s.density[cell]:
            s.storage[cell] += co2 * compressibility
        settle(s, cell, cell + 1)


@inlined
def dissolve(s: State, cell: int, step: float) -> None:
    """Dissolve at the fixed rate, residual CO2 first, until the column's brine is saturated."""
    brine = s.pore_area[cell] * (s.thickness[cell] - s.mass[cell] / s.capacity[cell])
    room = s.solubility * brine - s.dissolved[cell]
    taken = max(min(s.dissolution_rate * s.pore_area[cell] * step, room, s.mass[cell]), 0.0)
    s.dissolved[cell] += taken
    s.mass[cell] -= taken
    s.h_max[cell] = max(s.h[cell], s.h_max[cell] - taken / (s.capacity[cell] * (s.residual_co2 + 1e-30)))
