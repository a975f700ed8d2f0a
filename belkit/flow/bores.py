"""Pressure in the bores and at gauges, which cells are too coarse to show.

Each bore's flow into a level, uniform aquifer is solved twice: as it is, and as the cells would see it. What the
simulation adds to the second is the site's doing: its boundaries, faults and rock. That is added to the first.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from belkit.flow.barriers import rescaled
from belkit.flow.fluids import Fluids
from belkit.flow.radial import Radial
from belkit.flow.ripple import between
from belkit.flow.solver import Moment, Solver
from belkit.flow.sources import KG_PER_MT, timeline
from belkit.flow.wells import Well

# A bore's plume is drawn anew when its volume has grown by this share.
_REDRAW = 0.05


class Bore(NamedTuple):
    """The wells at one place, and the weights (rings, probes) that read its rings for each probe."""

    numbers: list[int]
    radial: Radial
    true: np.ndarray  # at the probe's own distance
    seen: np.ndarray  # at the distances between its cells and the bore's


class Probes:
    """The pressure in each well and then at each gauge, over a run."""

    def __init__(self, solver: Solver, fluids: Fluids, wells: Sequence[Well], gauges: np.ndarray) -> None:
        self._solver, self._fluids, self._wells, mesh = solver, fluids, wells, solver.mesh
        self._places = np.vstack([np.reshape([(well.x, well.y) for well in wells], (-1, 2)), gauges])
        stencils = [mesh.cells_at(well.x, well.y) for well in wells] + [
            mesh.cells_around(*at) for at in gauges
        ]
        self._cells = np.unique([cell for cells, _ in stencils for cell in cells]).astype(int)
        self._sites, self._weights = mesh.sites[self._cells], np.zeros((self._cells.size, len(stencils)))
        for probe, (cells, shares) in enumerate(stencils):
            np.add.at(self._weights[:, probe], np.searchsorted(self._cells, cells), shares)
        shared: dict[tuple[float, float], list[int]] = {}
        for number, well in enumerate(wells):
            shared.setdefault((well.x, well.y), []).append(number)
        self._bores = [self._bore(numbers) for numbers in shared.values()]
        self._pressures: dict[float, np.ndarray] = {}
        self._columns: dict[float, list[np.ndarray]] = {}

    def note(self, moment: Moment) -> None:
        self._pressures[moment.year] = moment.pressure[self._sites]
        if moment.state:
            self._columns[moment.year] = [moment.state.h[self._sites], moment.state.density[self._sites]]

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        """Years that are close enough to interpolate between, and the pressures (years, probes) in Pa."""
        noted, times = np.array(list(self._pressures)), timeline(self._wells)
        times = np.union1d(noted, times[times < noted[-1]])
        expected, missed = np.zeros((2, times.size, len(self._places)))
        if ripple := self._solver.ripple:
            expected += ripple.series(times, self._sites) @ self._weights
        for bore in self._bores:
            seen, unseen = self._around(bore, times)
            expected, missed = expected + seen, missed + unseen
        site = (
            np.array(list(self._pressures.values())) @ self._weights - expected[np.searchsorted(times, noted)]
        )
        return times, expected + between(times, noted, site) + missed

    def _bore(self, numbers: list[int]) -> Bore:
        mesh, place, shares = self._solver.mesh, self._places[numbers[0]], self._weights[:, numbers[0]]
        radii = [self._wells[number].radius * np.exp(-self._wells[number].skin) for number in numbers]
        flow_capacity, site = shares @ self._solver.flow_capacity[self._cells], self._sites[shares.argmax()]
        radial = Radial(mesh, self._solver.state, self._fluids, site, flow_capacity, min(radii))
        centres = mesh.centres(self._cells)

        def weights(source: np.ndarray, cells: np.ndarray, radius: np.ndarray) -> np.ndarray:
            true = np.maximum(np.hypot(*(self._places - source).T), radius)
            seen = np.maximum(np.linalg.norm(cells[:, None] - centres, axis=-1), radial.peaceman)
            return np.array([radial.at(true), shares[shares > 0] @ radial.at(seen) @ self._weights])

        radius = np.full(len(self._places), min(radii))
        radius[numbers] = radii
        both = weights(place, centres[shares > 0], radius)
        faults, layout = mesh.aquifer.faults, mesh.aquifer.layout
        behind, passed = mesh.aquifer.behind_faults(place, self._places), np.ones(len(self._places))
        for fault, hidden in zip(faults, behind, strict=True):
            # Over a cell or so, a fault passes the share of the resistance that is the rock's, and reflects the rest.
            width = np.mean(layout.spacing if fault.width is None else fault.width)
            through = rescaled(min(fault.multiplier, 1), 2 * layout.spacing.mean() / mesh.refine / width)
            passed[hidden] *= through
            # The cells move a fault to their sides, so the bore has an image in each of its positions.
            if mirrors := layout.mirrors(fault.points, place):
                images = mirrors[0].images(place), mirrors[1].images(centres[shares > 0])
                both += (1 - through) * weights(*images, radius) * ~hidden
        both *= passed
        return Bore(numbers, radial, *both)

    def _around(self, bore: Bore, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What cells would show (times, probes) of one bore's averaged rates, and what they miss of its true ones."""
        radial, own, ends = bore.radial, bore.numbers, np.array(list(self._columns))
        columns = np.array(list(self._columns.values())) @ self._weights[:, own[0]]
        (h, density), steps = between(times, ends, columns).T, np.diff(times, prepend=0)

        def flows(wells: Sequence[Well]) -> tuple[np.ndarray, np.ndarray]:
            rates = (
                KG_PER_MT
                * np.array([wells[number].rate_at(times - steps / 2) for number in own])
                * (steps > 0)
            )
            co2 = np.maximum(rates, 0).sum(axis=0) / density
            return co2, co2 + np.minimum(rates, 0).sum(axis=0) / self._fluids.brine_density

        co2, flow = flows(self._wells)
        volume, years = (
            np.cumsum(co2 * density * steps) / density + 1e-30,
            np.cumsum(steps * (co2 > 0)) + 1e-30,
        )
        redrawn = np.diff(np.log(volume) // _REDRAW, prepend=-np.inf) != 0
        redrawn[np.searchsorted(times, ends)] = True
        plumes, latest = radial.plumes(volume[redrawn], years[redrawn]), np.cumsum(redrawn) - 1
        fine, coarse = radial.rings(plumes, h[redrawn])
        seen = coarse.pressure(steps, flow, latest) @ bore.seen
        missed = fine.pressure(steps, flow, latest) @ bore.true - seen
        if self._solver.ripple:
            seen = coarse.pressure(steps, flows(self._solver.sources.averaged)[1], latest) @ bore.seen

        # Gauges read the brine's pressure, and an injector CO2's. The plume's peak at the bore slumps when it stops.
        column, active = radial.column, np.sqrt(np.minimum(co2 * years / volume, 1))[:, None]
        suction, head = (np.interp(h, column.h, each)[:, None] for each in (column.suction, column.head))
        in_cell = np.arange(len(bore.seen))[:, None] <= radial.cell
        rise = (plumes.suction @ (bore.seen * ~in_cell - bore.true))[latest] + suction * (
            bore.seen * in_cell
        ).sum(0)
        at_bore = radial.at(np.array([self._wells[own[0]].radius]))
        rise[:, own] = np.maximum(((plumes.head - plumes.suction) @ at_bore)[latest] - (head - suction), 0)
        missed += active * rise
        missed[:, own] += (head + self._fluids.entry_pressure) * ((volume > 1e-30) & (flow >= 0))[:, None]
        return seen, missed
