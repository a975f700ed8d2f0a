"""The wells as the solver sees them: rates in cells, averaged where they change too often to start afresh each time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from belkit.flow.columns import State
from belkit.flow.mesh import Mesh
from belkit.flow.wells import Well

KG_PER_MT = 1e9
# A stretch of at least this many periods, each shorter than this many years, is averaged.
_MANY, _SHORT = 8, 0.75
# Each of its windows ends this many times as far from its start as the one before, and the first within these years.
_WIDENING, _FIRST_WINDOW = 4.0, 0.7
# The years after a change of rate at which its effect is worked out.
_LAGS = 1e-4 * 1.6 ** np.arange(45)


class Sources:
    """Wells, the same with their quick changes `averaged`, and the numbers of those that differ, which are `quick`."""

    def __init__(self, mesh: Mesh, state: State, wells: Sequence[Well]) -> None:
        self.wells, self.averaged, self._state = wells, [average(well) for well in wells], state
        self.quick = [number for number, well in enumerate(wells) if self.averaged[number] is not well]
        placed = [mesh.cells_at(well.x, well.y) for well in wells]
        self._placed = [(mesh.sites[cells], shares) for cells, shares in placed]
        self._rates = np.zeros(len(wells))  # the averaged ones, in Mt a year

    def turn(self, now: float) -> tuple[float, float]:
        """Turn the wells up or down. Returns the relative change, and a step short enough for those that start."""
        s, before = self._state, self._rates
        self._rates = np.array([well.rate_at(now) for well in self.averaged])
        old, new = self.on_cells(before), self.on_cells(self._rates)
        jump = np.max(np.abs(new - old) / (np.maximum(np.abs(new), np.abs(old)) + 1e-30))
        injection = KG_PER_MT * self.on_cells(self._rates.clip(0))
        starts = (injection > 0) & (self.on_cells(before.clip(0)) == 0)
        ratio = np.maximum(s.co2_mobility[starts] / s.brine_mobility[starts], 1)
        filling = s.capacity[starts] * s.thickness[starts] / (injection[starts] * ratio)
        return 1 if self.quick else min(jump, 1), 0.25 * filling.min(initial=np.inf)

    def on_cells(self, values: np.ndarray) -> np.ndarray:
        """A value for each well, shared among its cells."""
        grid = np.zeros(self._state.mass.size)
        for (cells, shares), value in zip(self._placed, values, strict=True):
            grid[cells] += value * shares
        return grid

    def volumes(self, number: int) -> np.ndarray:
        """The m3 in each of a well's cells for a Mt. A producer fades as CO2 fills the last tenth of its cell."""
        s, (cells, shares) = self._state, self._placed[number]
        if self._rates[number] >= 0:
            return KG_PER_MT * shares / s.density[cells]
        return (
            KG_PER_MT * shares * np.minimum(10 * (1 - s.h[cells] / s.thickness[cells]), 1) / s.brine_density
        )

    def add_flows(self, source: np.ndarray) -> None:
        """Add the averaged rates, in m3 a year, to the pressure equation's sources."""
        for number, (cells, _) in enumerate(self._placed):
            source[cells] += self._rates[number] * self.volumes(number)

    def inject(self, start: float, stop: float) -> None:
        """Set the state's injection to the true mean over a step."""
        rates = self._rates.clip(0)
        for number in self.quick:
            rates[number] = np.ptp(self.wells[number].injected(np.array([start, stop]))) / (stop - start)
        self._state.injection[:] = self.on_cells(KG_PER_MT * rates)

    def catch_up(
        self, masses: np.ndarray, before: np.ndarray, start: float, year: float, stop: float
    ) -> None:
        """Mend the masses in a year within a step. What is early or late by then belongs where they have grown."""
        times = np.array([start, year, stop])
        first, true, last = KG_PER_MT * np.sum(
            [self.wells[each].injected(times) for each in self.quick], axis=0
        )
        late, grown = true - np.interp(year, [start, stop], [first, last]), np.maximum(masses - before, 0)
        np.maximum(masses + grown * (late / max(grown.sum(), 1e-9)), 0, out=masses)


def average(well: Well) -> Well:
    """The well with mean rates over its stretches of short periods, or itself if it has none."""
    edges, rates = well.schedule
    if rates.size < _MANY or rates.min() < 0 < rates.max():
        return well
    changes, kept = np.unique(well.changes), []
    for stretch in np.split(changes, np.flatnonzero(np.diff(changes) >= _SHORT) + 1):
        if stretch.size > _MANY:
            span = np.ptp(stretch)
            ends = span / _WIDENING ** np.arange(1, np.log(span / _FIRST_WINDOW) / np.log(_WIDENING) + 1)
            stretch = np.unique(stretch[[0, *np.searchsorted(stretch, stretch[0] + ends - 1e-9), -1]])
        kept += stretch.tolist()
    if len(kept) == changes.size:
        return well
    totals = np.interp(kept, edges, np.cumsum(np.append(0, rates * np.diff(edges))))
    return replace(well, start=kept[0], rate=np.diff(totals) / np.diff(kept), years=np.diff(kept))


def timeline(wells: Sequence[Well]) -> np.ndarray:
    """The changes of rate, and ever longer steps after each."""
    changes = np.unique([0, *(year for well in wells for year in well.changes)])
    later = changes[:, None] + np.append(0, _LAGS)
    return later[later < np.append(changes[1:], np.inf)[:, None]]
