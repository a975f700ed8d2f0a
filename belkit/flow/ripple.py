"""Rates that change too often for the solver to start afresh each time.

The solver follows their means over a few windows. The rest, the *ripple*, is linear in the pressure, and is followed
through every change on nine maps for each well, onto which the solver's own matrix is projected at every step.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from belkit.flow.columns import State
from belkit.flow.compiler import compiled
from belkit.flow.flux import Equation
from belkit.flow.model import Well

# A stretch of at least this many periods, each shorter than this many years, is averaged.
_MANY, _SHORT = 8, 0.75
# Each of its windows ends this many times as far from its start as the one before, and the first within these years.
_WIDENING, _FIRST_WINDOW = 4.0, 0.7
# The years after a change of rate at which its effect is worked out.
_LAGS = 1e-4 * 1.6 ** np.arange(45)


def averaged(well: Well) -> Well:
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


class Ripple:
    """The overpressure from the difference between wells and their averaged selves. It is `weights` @ `maps`."""

    def __init__(
        self,
        wells: Sequence[tuple[Well, Well]],
        sources: np.ndarray,
        s: State,
        equation: Equation,
        solver: Callable[[float], Callable[[np.ndarray], None]],
    ) -> None:
        """sources: (wells, cells) shares. solver: for a weight of storage in the matrix, what solves it in place."""
        fastest = 2 * np.max(sources @ equation.conductance.sum(axis=0) / (sources @ s.storage + 1e-30))
        maps = []
        for rate in np.geomspace(0.3, np.clip(fastest, 10, 1e6), 3):
            solve = solver(rate)
            for source in sources.copy():
                for _ in range(3):
                    solve(source)
                    maps.append(source / (np.linalg.norm(source) + 1e-300))
                    source = s.storage * maps[-1]
        sizes, mixes = np.linalg.eigh(np.array(maps) @ np.transpose(maps))
        self.maps = (mixes[:, sizes > 1e-11] / np.sqrt(sizes[sizes > 1e-11])).T @ maps
        # The matrix is a sum of squares of these: the differences across faces, and the values in cells.
        self._terms = np.vstack(
            [*(self.maps.T - np.roll(self.maps.T, -int(n), axis=0) for n in s.strides), self.maps.T]
        )
        self._coefficients = [np.zeros(1), np.zeros(1)]
        self._matrices = np.zeros((2, len(self.maps), len(self.maps)))
        self._project(equation, s.storage)
        self._wells, self._sources = wells, sources @ self.maps.T
        self._timeline = timeline([well for well, _ in wells])
        self._times, self._weights = [np.zeros(1)], [np.zeros((1, len(self.maps)))]

    def foresee(self, stop: float, volumes: np.ndarray) -> np.ndarray:
        """Its mean over the coming step, were the matrix to stay as it is. `volumes` are the wells' m3 for a Mt."""
        times, weights = self._follow(stop, volumes, self._matrices)
        return np.diff(times) @ weights[1:] / np.ptp(times) @ self.maps

    def advance(self, stop: float, volumes: np.ndarray, equation: Equation, storage: np.ndarray) -> None:
        """Cross that step, now that the matrix at its end is known."""
        before = self._matrices.copy()
        self._project(equation, storage)
        times, weights = self._follow(stop, volumes, (before + self._matrices) / 2)
        self._times.append(times)
        self._weights.append(weights)

    def _project(self, equation: Equation, storage: np.ndarray) -> None:
        """Bring the maps' matrices of flow and of storage up to date. They change only where CO2 is."""
        for which, now in enumerate([np.append(equation.conductance, equation.drain), storage.copy()]):
            change, self._coefficients[which] = now - self._coefficients[which], now
            changed = np.flatnonzero(change != 0)
            terms = self._terms[-now.size :][changed]
            self._matrices[which] += terms.T * change[changed] @ terms

    def _follow(
        self, stop: float, volumes: np.ndarray, matrices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        start, (flow, storage) = self._times[-1][-1], matrices
        first, last = np.searchsorted(self._timeline, [np.nextafter(start, np.inf), stop])
        times = np.concatenate([[start], self._timeline[first:last], [stop]])
        steps, middles = np.diff(times), (times[1:] + times[:-1]) / 2
        rates = np.array([well.rate_at(middles) - mean.rate_at(middles) for well, mean in self._wells])
        # Each mode obeys slowness x da/dt + (1 - slowness) a = source, which covers closed and rigid aquifers.
        root = np.linalg.inv(np.linalg.cholesky(flow + storage))
        slowness, modes = np.linalg.eigh(root @ storage @ root.T)
        slowness, modes = slowness.clip(1e-12, 1 - 1e-12), root.T @ modes
        gains = -np.expm1(-steps[:, None] * (1 / slowness - 1))
        amplitudes = (
            np.vstack([self._weights[-1][-1] @ (flow + storage), rates.T * volumes @ self._sources]) @ modes
        )
        amplitudes[1:] *= gains / (1 - slowness)
        _accumulate(amplitudes, gains)
        return times, amplitudes @ modes.T

    def at(self, year: float) -> np.ndarray:
        """The map in a year of the last step."""
        return between(year, self._times[-1], self._weights[-1]) @ self.maps

    def series(self, years: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """(years, cells)"""
        return between(years, np.concatenate(self._times), np.vstack(self._weights)) @ self.maps[:, cells]

    def turns(self) -> np.ndarray:
        """The last step's years in which a well's cell turns at a high or low not passed before it, or after."""
        own = self._weights[-1] @ self._sources.T
        own = np.hstack([own, -own])
        record = (own == np.maximum.accumulate(own)) | (own == np.maximum.accumulate(own[::-1])[::-1])
        turning = record[1:-1] & (own[1:-1] > np.maximum(own[2:], own[:-2]))
        return self._times[-1][1:-1][turning.any(axis=1)]


def between(years: np.ndarray | float, times: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Values (times, n), interpolated linearly to these years."""
    if len(times) == 1:
        return values[np.zeros_like(years, int)]
    last = np.searchsorted(times[1:-1], years, side="right")
    share = (years - times[last]) / (times[last + 1] - times[last] + 1e-300)
    return values[last] + share[..., None] * (values[last + 1] - values[last])


@compiled
def _accumulate(amplitudes: np.ndarray, gains: np.ndarray) -> None:
    for time in range(len(gains)):
        for mode in range(gains.shape[1]):
            amplitudes[time + 1, mode] += (1 - gains[time, mode]) * amplitudes[time, mode]
