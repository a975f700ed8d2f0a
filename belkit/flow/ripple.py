"""Rates that change too often for the solver to start afresh each time.

The solver follows their means over a few windows. The rest, the *ripple*, is linear in the pressure, and is followed
through every change on nine maps for each well, onto which the solver's own matrix is projected at every step.
"""

import numpy as np

from belkit.flow import pressure
from belkit.flow.columns import State
from belkit.flow.compiler import compiled
from belkit.flow.flux import Equation
from belkit.flow.sources import Sources, timeline


class Ripple:
    """The overpressure from the difference between wells and their averaged selves, as weights on a few `maps`."""

    def __init__(self, sources: Sources, s: State, equation: Equation, factor: pressure.Factor) -> None:
        self._sources, self._state, self._equation = sources, s, equation
        shares = np.array([sources.on_cells(row) for row in np.eye(len(sources.wells))[sources.quick]])
        # The maps are each well's responses at three speeds: from a slow one, in 1/year, to that of its own cell.
        fastest = 2 * np.max(shares @ equation.conductance.sum(axis=0) / (shares @ s.storage + 1e-30))
        maps = []
        for rate in np.geomspace(0.3, np.clip(fastest, 10, 1e6), 3):
            pressure.factorise(factor, int(s.strides[1]), equation.conductance, rate * s.storage)
            for response in shares.copy():
                for _ in range(3):
                    pressure.substitute(factor, response)
                    maps.append(response / (np.linalg.norm(response) + 1e-300))
                    response = s.storage * maps[-1]
        sizes, mixes = np.linalg.eigh(np.array(maps) @ np.transpose(maps))
        self.maps = (mixes[:, sizes > 1e-11] / np.sqrt(sizes[sizes > 1e-11])).T @ maps
        # The matrix is a sum of squares of these: the differences across faces, and the values in cells.
        self._terms = np.vstack(
            [*(self.maps.T - np.roll(self.maps.T, -int(n), axis=0) for n in s.strides), self.maps.T]
        )
        self._coefficients = [np.zeros(1), np.zeros(1)]
        self._matrices = np.zeros((2, len(self.maps), len(self.maps)))
        self._project()
        self._inflows = shares @ self.maps.T
        self._timeline = timeline([sources.wells[number] for number in sources.quick])
        self._times, self._weights = [np.zeros(1)], [np.zeros((1, len(self.maps)))]

    def foresee(self, stop: float) -> np.ndarray:
        """Its mean over the coming step, were the matrix to stay as it is."""
        times, weights = self._follow(stop, self._matrices)
        return np.diff(times) @ weights[1:] / np.ptp(times) @ self.maps

    def advance(self, stop: float) -> None:
        """Cross that step, now that the matrix at its end is known."""
        before = self._matrices.copy()
        self._project()
        times, weights = self._follow(stop, (before + self._matrices) / 2)
        self._times.append(times)
        self._weights.append(weights)

    def _project(self) -> None:
        """Bring the maps' matrices of flow and of storage up to date. They change only where CO2 is."""
        flow = np.append(self._equation.conductance, self._equation.drain)
        for which, now in enumerate([flow, self._state.storage.copy()]):
            change, self._coefficients[which] = now - self._coefficients[which], now
            changed = np.flatnonzero(change != 0)
            terms = self._terms[-now.size :][changed]
            self._matrices[which] += terms.T * change[changed] @ terms

    def _follow(self, stop: float, matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The years from the last step's end to this one, and the weights (years, maps), exact between changes."""
        start, (flow, storage), sources = self._times[-1][-1], matrices, self._sources
        first, last = np.searchsorted(self._timeline, [np.nextafter(start, np.inf), stop])
        times = np.concatenate([[start], self._timeline[first:last], [stop]])
        steps, middles = np.diff(times), (times[1:] + times[:-1]) / 2
        flows = [
            (sources.wells[each].rate_at(middles) - sources.averaged[each].rate_at(middles))
            * sources.volumes(each).sum()
            for each in sources.quick
        ]
        # Each mode obeys slowness x da/dt + (1 - slowness) a = source, which covers closed and rigid aquifers.
        root = np.linalg.inv(np.linalg.cholesky(flow + storage))
        slowness, modes = np.linalg.eigh(root @ storage @ root.T)
        slowness, modes = slowness.clip(1e-12, 1 - 1e-12), root.T @ modes
        gains = -np.expm1(-steps[:, None] * (1 / slowness - 1))
        initial = self._weights[-1][-1] @ (flow + storage)
        amplitudes = np.vstack([initial, np.transpose(flows) @ self._inflows]) @ modes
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
        own = self._weights[-1] @ self._inflows.T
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
