"""Two-phase flow from one bore into a level, uniform aquifer, on rings: as it is, and as square cells would see it."""

from typing import Any, NamedTuple

import numpy as np

from belkit.flow.beyond import FARTHEST
from belkit.flow.columns import State, settle
from belkit.flow.compiler import compiled
from belkit.flow.fluids import Fluids
from belkit.flow.mesh import Mesh

# A cell has the pressure found at Peaceman's radius, and its neighbours that found exp(pi / 2) times as far out,
# which is this many rings. That sets how far apart the rings are, in log radius.
_NEIGHBOUR = 3
_RING = np.pi / 2 / _NEIGHBOUR
# The plume is a stack of discs between these shares of the aquifer's thickness.
_LEVELS = np.concatenate([[0], 1 / (1 + np.exp(np.linspace(5, -4.5, 30))), [1]])


class Column(NamedTuple):
    """Columns of the aquifer that hold a thickness h of CO2."""

    h: np.ndarray
    resistivity: np.ndarray  # 1 / total mobility
    head: np.ndarray  # Pa by which CO2's pressure exceeds the brine's
    suction: np.ndarray  # Pa by which the brine's pressure is below that which drives the total flux


class Rings(NamedTuple):
    """(plumes, rings) each ring's conductance to the next, in m3/year per Pa, and its storage, in m3/Pa."""

    conductance: np.ndarray
    storage: np.ndarray

    def pressure(self, steps: np.ndarray, flow: np.ndarray, plume: np.ndarray) -> np.ndarray:
        """(times, rings) Pa after steps of these years, each with its flow (m3/year) and the number of its plume."""
        pressure = np.zeros((steps.size, self.storage.shape[1]))
        _diffuse(steps, flow, plume, self.conductance, self.storage, pressure, pressure[0].copy())
        return pressure


class Radial:
    """The rock and fluids of the cells that share a well, on rings that reach in to this radius."""

    def __init__(
        self, mesh: Mesh, s: State, fluids: Fluids, site: int, flow_capacity: float, radius: float
    ) -> None:
        aquifer, spacing = mesh.aquifer, mesh.aquifer.layout.spacing / mesh.refine
        self._cell_area, self._flow_capacity = spacing.prod(), flow_capacity
        self._pores = (1 - s.residual_brine) * s.pore_area[site] / self._cell_area
        self._storage = s.storage[site] / self._cell_area
        self._co2_storage = self._pores * max(
            s.compressibility[s.parent[site], 0] - s.brine_compressibility, 0
        )
        self._buoyancy = s.buoyancy[site]
        self.peaceman = 0.14 * np.hypot(*spacing)
        farthest = min(aquifer.beyond, FARTHEST) + max(aquifer.layout.spacing * aquifer.inside.shape[::-1])
        inner, outer = np.log([radius, 5 * farthest] / self.peaceman) / _RING
        self.cell = max(int(np.ceil(-inner)), 0) + 1  # the ring at Peaceman's radius
        self._logs = np.log(self.peaceman) + _RING * np.arange(-self.cell, outer + 1)

        levels = _columns_like(s, site)
        h, co2, brine = levels.h, levels.layer * levels.co2_mobility, levels.brine
        self.column = Column(h, 1 / (co2 + brine), levels.head, _integral(co2 / (co2 + brine), levels.head))
        self._speeds, dupuit = _speeds(h, co2 / (co2 + brine)), _integral(co2, levels.head)
        self._dupuit = 2 * np.pi * flow_capacity * (dupuit[1:] + dupuit[:-1] - dupuit[1])
        # With Corey's curves, young CO2 is still mixed through the column, where it is less mobile than as a layer.
        self._mixed, self._settling = (
            None,
            self._pores * h[-1] ** 2 / (flow_capacity * brine[0] * self._buoyancy),
        )
        if fluids.entry_pressure:
            brine = brine[0] * (1 - _LEVELS) ** fluids.corey_exponents[0]
            co2 = levels.co2_mobility * h[-1] * _LEVELS ** fluids.corey_exponents[1]
            self._mixed = np.log(_speeds(h, co2 / (co2 + brine))), 1 / (co2 + brine)

    def at(self, radii: np.ndarray) -> np.ndarray:
        """The weights (rings, ...) that interpolate between the rings."""
        return np.maximum(1 - np.abs(np.subtract.outer(self._logs, np.log(radii))) / _RING, 0)

    def plumes(self, volume: np.ndarray, years: np.ndarray) -> Column:
        """The columns (plumes, rings) from each ring to the next, when these m3 have gone in over these years.

        The discs have Buckley and Leverett's areas, narrowed by Dupuit's law so that buoyancy spreads the top ones.
        """
        logs, table = np.log(self._speeds) - np.outer(years / volume, self._dupuit), np.array(self.column)
        plumes = Column(*np.moveaxis(table[:, 0] + self._covered(logs, volume) @ np.diff(table).T, -1, 0))
        if self._mixed:
            logs, resistivity = self._mixed
            mixed = resistivity[0] + self._covered(logs[None], volume) @ np.diff(resistivity)
            share = 1 / (1 + years[:, None] / self._settling)
            plumes.resistivity[:] += share * (mixed - plumes.resistivity)
            # The pressure that drives mixed flow is that at mid-depth, and a column of CO2 stands above that.
            plumes.head[:] += share * (plumes.suction + self._buoyancy * plumes.h / 2 - plumes.head)
        return plumes

    def rings(self, plumes: Column, h: np.ndarray) -> tuple[Rings, Rings]:
        """The true rings, and those that act as the cells do when the well's own holds h metres of CO2."""
        column, neighbour = self.column, self.cell + _NEIGHBOUR
        within = np.pi * np.exp(2 * self._logs + _RING)
        areas, in_cell = (np.diff(each, prepend=0) for each in (within, np.minimum(within, self._cell_area)))
        storage = self._storage + self._co2_storage * plumes.h
        fine, coarse, lumped = (
            plumes.resistivity.copy(),
            plumes.resistivity.copy(),
            storage * (areas - in_cell),
        )
        # CO2 in the cell that this bore does not explain has come from elsewhere, or collected in a trap.
        others = np.interp(h - plumes.h @ in_cell / self._cell_area, column.h, column.resistivity)
        fine[:, :neighbour] = np.minimum(fine[:, :neighbour], others[:, None])
        coarse[:, :neighbour] = np.interp(h, column.h, column.resistivity)[:, None]
        lumped[:, neighbour] = lumped[:, : neighbour + 1].sum(axis=1)
        lumped[:, :neighbour] = 0
        lumped[:, self.cell] = self._cell_area * (self._storage + self._co2_storage * h)
        conductance = 2 * np.pi * self._flow_capacity / _RING
        return Rings(conductance / fine, storage * areas), Rings(conductance / coarse, lumped)

    def _covered(self, logs: np.ndarray, volume: np.ndarray) -> np.ndarray:
        """The share (plumes, rings, discs) of each ring that discs cover, given their log areas up to a constant."""
        scale = np.log(volume / (np.pi * self._pores * (np.exp(logs) @ np.diff(self.column.h))))
        edges, blur = (logs + scale[:, None]) / 2, np.maximum(-np.gradient(logs, axis=1) / 2, _RING)
        return np.clip(0.5 + (edges[:, None] - (self._logs[:, None] + _RING / 2)) / blur[:, None], 0, 1)


def _columns_like(s: State, site: int) -> State:
    """Copies of one cell, filled to each of the levels."""
    names = "thickness", "buoyancy", "co2_mobility", "brine_mobility"
    arrays: dict[str, Any] = {name: np.full(_LEVELS.size, getattr(s, name)[site]) for name in names}
    arrays |= {name: np.zeros(_LEVELS.size) for name in ("h_max", "h", "layer", "brine", "head")}
    s = s._replace(
        mass=(1 - s.residual_brine) * s.thickness[site] * _LEVELS, capacity=np.ones(_LEVELS.size), **arrays
    )
    settle(s, 0, _LEVELS.size)
    return s


def _speeds(h: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """Buckley and Leverett's: the slopes of the fractional flow's concave envelope."""
    chords = (fraction[1:] - fraction[:-1, None]) / np.maximum(h[1:] - h[:-1, None], 1e-30)
    steepest = np.maximum.accumulate(chords[:, ::-1], axis=1)[:, ::-1]
    return np.diag(np.minimum.accumulate(steepest)).clip(1e-30)


def _integral(values: np.ndarray, over: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum((values[1:] + values[:-1]) / 2 * np.diff(over)))


@compiled
def _diffuse(
    steps: np.ndarray,
    flow: np.ndarray,
    plume: np.ndarray,
    conductance: np.ndarray,
    storage: np.ndarray,
    pressure: np.ndarray,
    ratio: np.ndarray,
) -> None:
    """Implicit steps by Thomas's algorithm. The flow enters the first ring, and past the last the pressure is 0."""
    for time in range(1, len(steps)):
        row, inflow, intake = plume[time], flow[time], 0.0
        for ring in range(len(ratio)):
            stored = storage[row, ring] / steps[time]
            inflow, intake = inflow + stored * pressure[time - 1, ring], intake + stored
            pivot = 1 / (intake + conductance[row, ring])
            pressure[time, ring], ratio[ring] = inflow * pivot, conductance[row, ring] * pivot
            inflow, intake = inflow * ratio[ring], intake * ratio[ring]
        for ring in range(len(ratio) - 2, -1, -1):
            pressure[time, ring] += ratio[ring] * pressure[time, ring + 1]
