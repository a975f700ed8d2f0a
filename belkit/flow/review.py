"""The highest overpressure and CO2 column so far, and the area in which they have passed a threshold."""

import numpy as np

from belkit.flow.beyond import GROWTH
from belkit.flow.columns import State
from belkit.flow.mesh import Mesh
from belkit.flow.solver import Moment


class SoFar:
    """`pressure` (Pa) and `column` (m) are (times, cells of the solver's grid)."""

    def __init__(self, mesh: Mesh, state: State, count: int) -> None:
        self._mesh, self._joined = mesh, state.transmissibility > 0
        self.pressure, self.column = self._reported = np.zeros((2, count, mesh.padded.size))
        self._stepped = np.zeros((2, mesh.padded.size))

    def note(self, moment: Moment, index: int) -> None:
        found = self._reported[:, index] if moment.reported else self._stepped
        np.maximum(self._stepped[0], moment.pressure, out=found[0])
        if moment.reported and index:
            np.maximum(found[0], self.pressure[index - 1], out=found[0])
        if moment.state:
            np.maximum(self._stepped[1], (1 - moment.state.residual_brine) * moment.state.h_max, out=found[1])

    def on_map(self, values: np.ndarray) -> np.ndarray:
        return np.array([self._mesh.to_map_cells(each) for each in values[:, self._mesh.sites]])

    def area(self, threshold: float, column: float) -> np.ndarray:
        if not (threshold > 0 and column > 0):
            raise ValueError(
                f"The Area of Review needs positive thresholds, not {threshold} Pa and {column} m."
            )
        rings, share = self._mesh.surround, self._share_above(self.pressure, threshold)
        # A ring's inner part is the narrower.
        share[:, rings.widening] = (GROWTH ** share[:, rings.widening] - 1) / (GROWTH - 1)
        share = np.maximum(share, self.column > column)
        return np.maximum.accumulate(share @ (rings.areas * rings.solved.ravel()))

    def _share_above(self, values: np.ndarray, level: float) -> np.ndarray:
        """The share of each cell above a level, with values whose logarithm slopes evenly across it."""
        values = np.log(np.maximum(values / level, 0.01))
        width, span = self._mesh.padded.shape[1], np.full(values.shape, 1e-30)
        for joined, stride in zip(self._joined, (1, width), strict=True):
            steps = (np.roll(values, -stride, axis=1) - values) * joined
            span += ((steps + np.roll(steps, stride, axis=1)) / 2) ** 2
        return np.clip(0.5 + values / np.sqrt(span), 0, 1)
