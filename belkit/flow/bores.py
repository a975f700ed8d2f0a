"""Pressure in the bores and at gauges, which cells are too coarse to show.

Each bore's flow into a level, uniform aquifer is solved on rings twice: as it is, and as the cells would see it.
What the simulation adds to the second is the site's doing: its boundaries, faults and rock. That is added to the first.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from belkit.flow.beyond import FARTHEST
from belkit.flow.columns import State, settle
from belkit.flow.compiler import compiled
from belkit.flow.mesh import Mesh
from belkit.flow.model import Well
from belkit.flow.solver import KG_PER_MT, Moment

# Rings are this far apart in log radius. A cell has the pressure found at Peaceman's radius, and its neighbours
# that found exp(pi / 2) times as far out, which is this many rings.
_NEIGHBOUR = 3
_RING = np.pi / 2 / _NEIGHBOUR
# The years after a change of rate at which the rings' steps end.
_LAGS = 1e-4 * 1.6 ** np.arange(45)
# The plume is a stack of discs between these shares of the aquifer's thickness. It is redrawn when it has grown by 2%.
_LEVELS, _REDRAW = np.concatenate([[0], 1 / (1 + np.exp(np.linspace(5, -4.5, 30))), [1]]), 0.02


class Column(NamedTuple):
    """A column of the aquifer against the thickness h of CO2 in it."""

    h: np.ndarray
    resistivity: np.ndarray  # 1 / total mobility
    head: np.ndarray  # Pa by which CO2's pressure exceeds the brine's
    suction: np.ndarray  # Pa by which the brine's pressure is below that which drives the total flux


class Probes:
    """The pressure in each well and then at each gauge, over a run."""

    def __init__(
        self, mesh: Mesh, state: State, flow_capacity: np.ndarray, wells: Sequence[Well], gauges: np.ndarray
    ) -> None:
        self._mesh, self._wells = mesh, wells
        self._places = np.vstack([np.reshape([(well.x, well.y) for well in wells], (-1, 2)), gauges])
        self._cells = [mesh.cells_at(well.x, well.y) for well in wells] + [
            mesh.cells_around(*at) for at in gauges
        ]
        cells = np.concatenate([np.empty(0, int), *(cells for cells, _ in self._cells)])
        self._sites, self._weights = mesh.sites[cells], np.zeros((cells.size, len(self._places)))
        owners = [probe for probe, (own, _) in enumerate(self._cells) for _ in own]
        self._weights[np.arange(cells.size), owners] = [each for _, shares in self._cells for each in shares]
        shared: dict[tuple[float, float], list[int]] = {}
        for number, well in enumerate(wells):
            shared.setdefault((well.x, well.y), []).append(number)
        self._bores = [
            (numbers, Bore(mesh, state, flow_capacity, [wells[number] for number in numbers]))
            for numbers in shared.values()
        ]
        self._pressures: dict[float, np.ndarray] = {}
        self._states: dict[float, np.ndarray] = {}

    def note(self, moment: Moment) -> None:
        self._pressures[moment.year] = moment.pressure[self._sites]
        if moment.state:
            self._states[moment.year] = np.array(
                [moment.state.h[self._sites], moment.state.density[self._sites]]
            )

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Years that are close enough to interpolate between, and the pressures (years, probes) in Pa."""
        knots, ends = np.array(list(self._pressures)), np.array(list(self._states))
        times = _timeline(self._wells, knots)
        site = np.array(list(self._pressures.values())) @ self._weights
        states = np.array(list(self._states.values())) @ self._weights
        near = np.zeros((times.size, len(self._places)))
        for numbers, bore in self._bores:
            h, density = (np.interp(times, ends, each) for each in states[:, :, numbers[0]].T)
            true, seen = self._stencils(bore, numbers)
            fine, coarse, suction, heads = bore.solve(times, ends, h, density, true, seen, numbers)
            site -= coarse[np.searchsorted(times, knots)]
            near += fine + suction
            near[:, numbers] += heads
        for probe, values in enumerate(site.T):
            near[:, probe] += np.interp(times, knots, values)
        return times, near

    def _stencils(self, bore: "Bore", numbers: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The weights (rings, probes) that read a bore's rings at the probes, and where the cells have them."""
        mesh, place, (sources, shares) = self._mesh, self._places[numbers[0]], self._cells[numbers[0]]
        distances = np.maximum(np.hypot(*(self._places - place).T), bore.radii.min())
        distances[numbers] = bore.radii
        rows, columns = np.divmod(self._sites, mesh.padded.shape[1])
        source_rows, source_columns = np.divmod(mesh.sites[sources, None], mesh.padded.shape[1])
        dx, dy = mesh.aquifer.layout.spacing / mesh.refine
        apart = np.maximum(
            np.hypot(dx * (columns - source_columns), dy * (rows - source_rows)), bore.peaceman
        )
        passed = np.ones(len(self._places))
        for fault, behind in zip(
            mesh.aquifer.faults, mesh.aquifer.behind_faults(place[0], place[1], self._places), strict=True
        ):
            passed[behind] *= min(fault.multiplier, 1)
        return bore.at(distances) * passed, shares @ bore.at(apart) @ self._weights * passed


class Bore:
    """Two-phase radial flow from the wells at one place."""

    def __init__(self, mesh: Mesh, s: State, flow_capacity: np.ndarray, wells: Sequence[Well]) -> None:
        aquifer, (cells, shares) = mesh.aquifer, mesh.cells_at(wells[0].x, wells[0].y)
        site, spacing = mesh.sites[cells[shares.argmax()]], aquifer.layout.spacing / mesh.refine
        self._wells, self._cell_area, self._brine_density = wells, spacing.prod(), s.brine_density
        self._flow_capacity, self._entry_pressure = shares @ flow_capacity[cells], s.entry_pressure
        self._pores = (1 - s.residual_brine) * s.pore_area[site] / self._cell_area
        self._storage = s.storage[site] / self._cell_area
        self._co2_storage = self._pores * max(
            s.compressibility[s.parent[site], 0] - s.brine_compressibility, 0
        )
        self.peaceman = 0.14 * np.hypot(*spacing)
        self.radii = np.array([well.radius * np.exp(-well.skin) for well in wells])
        farthest = min(aquifer.beyond, FARTHEST) + max(aquifer.layout.spacing * aquifer.inside.shape[::-1])
        inner, outer = np.log([self.radii.min(), 5 * farthest] / self.peaceman) / _RING
        self._cell = max(int(np.ceil(-inner)), 0) + 1
        self._logs = np.log(self.peaceman) + _RING * np.arange(-self._cell, outer + 1)

        names = "thickness", "buoyancy", "co2_mobility", "brine_mobility"
        arrays: dict[str, Any] = {name: np.full(_LEVELS.size, getattr(s, name)[site]) for name in names}
        arrays |= {name: np.zeros(_LEVELS.size) for name in ("h_max", "h", "layer", "brine", "head")}
        mass = (1 - s.residual_brine) * s.thickness[site] * _LEVELS
        s = s._replace(mass=mass, capacity=np.ones(_LEVELS.size), **arrays)
        settle(s, 0, _LEVELS.size)
        co2 = s.layer * s.co2_mobility
        fraction = co2 / (co2 + s.brine)
        self._column = Column(s.h, 1 / (co2 + s.brine), s.head, _integral(fraction, s.head))
        # Buckley and Leverett's speeds are the slopes of the fractional flow's concave envelope.
        chords = (fraction[1:] - fraction[:-1, None]) / np.maximum(s.h[1:] - s.h[:-1, None], 1e-30)
        steepest = np.maximum.accumulate(chords[:, ::-1], axis=1)[:, ::-1]
        self._speeds = np.diag(np.minimum.accumulate(steepest)).clip(1e-30)
        dupuit = 4 * np.pi * self._flow_capacity * _integral(co2, s.head)
        self._dupuit = (dupuit[1:] + dupuit[:-1]) / 2

    def at(self, radii: np.ndarray) -> np.ndarray:
        """The weights (rings, ...) that interpolate between the rings."""
        return np.maximum(1 - np.abs(np.subtract.outer(self._logs, np.log(radii))) / _RING, 0)

    def solve(
        self,
        times: np.ndarray,
        ends: np.ndarray,
        h: np.ndarray,
        density: np.ndarray,
        true: np.ndarray,
        seen: np.ndarray,
        numbers: list[int],
    ) -> tuple[np.ndarray, ...]:
        steps = np.diff(times, prepend=0)
        rates = KG_PER_MT * np.array([well.rate_at(times - steps / 2) for well in self._wells]) * (steps > 0)
        injection = rates.clip(0).sum(axis=0) / density
        flow = injection + rates.clip(None, 0).sum(axis=0) / self._brine_density
        volume = np.cumsum(injection * density * steps) / density + 1e-30
        usual = volume / (np.cumsum(steps * (injection > 0)) + 1e-30)

        redrawn = np.diff(np.log(volume) // _REDRAW, prepend=-np.inf) != 0
        redrawn[np.searchsorted(times, ends)] = True
        latest = np.cumsum(redrawn) - 1
        plume = self._plume(volume[redrawn], usual[redrawn])
        fine, coarse = np.zeros((2, times.size, self._logs.size))
        for pressure, rings in zip((fine, coarse), self._rings(plume, h[redrawn]), strict=True):
            _diffuse(steps, flow, latest, *rings, pressure, np.zeros(self._logs.size))

        column, active = self._column, np.minimum(injection / usual, 1)[:, None]
        own_suction, own_head = (
            np.interp(h, column.h, each)[:, None] for each in (column.suction, column.head)
        )
        in_cell = np.arange(self._logs.size) <= self._cell
        suction = (plume.suction @ (seen * ~in_cell[:, None] - true))[latest] + own_suction * seen[
            in_cell
        ].sum(axis=0)
        suction[:, numbers] = 0
        lift = ((plume.head - plume.suction) @ true[:, numbers])[latest]
        heads = own_head + active * np.maximum(lift - (own_head - own_suction), 0) + self._entry_pressure
        return fine @ true, coarse @ seen, active * suction, heads * ((volume > 1e-30) & (flow >= 0))[:, None]

    def _plume(self, volume: np.ndarray, rate: np.ndarray) -> Column:
        """The columns (times, rings) from each ring to the next.

        The discs have Buckley and Leverett's areas, narrowed by Dupuit's law so that buoyancy spreads the top ones.
        """
        column = self._column
        logs = np.log(self._speeds) - (self._dupuit - self._dupuit[0]) / rate[:, None]
        logs += np.log(volume / (np.pi * self._pores * (np.exp(logs) @ np.diff(column.h))))[:, None]
        edges, blur = logs[:, None] / 2, np.maximum(-np.gradient(logs, axis=1) / 2, _RING)[:, None]
        covered = np.clip(0.5 + (edges - (self._logs[:, None] + _RING / 2)) / blur, 0, 1)
        table = np.array(column)
        return Column(*np.moveaxis(table[:, 0] + covered @ np.diff(table).T, -1, 0))

    def _rings(self, plume: Column, h: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The conductance to the next ring and the storage (times, rings), in truth and as the cells have them."""
        column, cell, neighbour = self._column, self._cell, self._cell + _NEIGHBOUR
        within = np.pi * np.exp(2 * self._logs + _RING)
        areas, in_cell = (np.diff(each, prepend=0) for each in (within, np.minimum(within, self._cell_area)))
        storage = self._storage + self._co2_storage * plume.h
        # CO2 in the cell that this bore does not explain has come from elsewhere, or collected in a trap.
        others = np.interp(h - plume.h @ in_cell / self._cell_area, column.h, column.resistivity)
        fine, coarse, lumped = plume.resistivity.copy(), plume.resistivity.copy(), storage * (areas - in_cell)
        fine[:, :neighbour] = np.minimum(fine[:, :neighbour], others[:, None])
        coarse[:, :neighbour] = np.interp(h, column.h, column.resistivity)[:, None]
        lumped[:, neighbour] = lumped[:, : neighbour + 1].sum(axis=1)
        lumped[:, :neighbour] = 0
        lumped[:, cell] = self._cell_area * (self._storage + self._co2_storage * h)
        conductance = 2 * np.pi * self._flow_capacity / _RING
        return [(conductance / fine, storage * areas), (conductance / coarse, lumped)]


def _integral(values: np.ndarray, over: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum((values[1:] + values[:-1]) / 2 * np.diff(over)))


def _timeline(wells: Sequence[Well], knots: np.ndarray) -> np.ndarray:
    """The knots, the changes of rate up to the last of them, and ever longer steps after each change."""
    changes = np.unique([0, *(year for well in wells for year in well.changes)])
    later = changes[:, None] + np.append(0, _LAGS)
    later = later[later < np.append(changes[1:], np.inf)[:, None]]
    return np.union1d(knots, later[later < knots[-1]])


@compiled
def _diffuse(
    steps: np.ndarray,
    flow: np.ndarray,
    latest: np.ndarray,
    conductance: np.ndarray,
    storage: np.ndarray,
    pressure: np.ndarray,
    ratio: np.ndarray,
) -> None:
    """Fill in pressure (times, rings) by implicit steps, with the flow entering the first ring."""
    for time in range(1, len(steps)):
        row, inflow, intake = latest[time], flow[time], 0.0
        for ring in range(len(ratio)):
            stored = storage[row, ring] / steps[time]
            inflow, intake = inflow + stored * pressure[time - 1, ring], intake + stored
            pivot = 1 / (intake + conductance[row, ring])
            pressure[time, ring], ratio[ring] = inflow * pivot, conductance[row, ring] * pivot
            inflow, intake = inflow * ratio[ring], intake * ratio[ring]
        for ring in range(len(ratio) - 2, -1, -1):
            pressure[time, ring] += ratio[ring] * pressure[time, ring + 1]
