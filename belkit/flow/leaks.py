"""The brine that goes up legacy wells, and the pressure that it and the CO2 raise in the aquifer above."""

import numpy as np

from belkit.flow.aquifer import Aquifer, AquiferAbove
from belkit.flow.columns import State
from belkit.flow.fluids import Fluids
from belkit.flow.medium import M2_PER_MILLIDARCY, SECONDS_PER_YEAR
from belkit.flow.solver import Moment


class Leaks:
    """Each legacy well's flow at each moment of a run. Between those it changes at an even pace."""

    def __init__(self, aquifer: Aquifer, fluids: Fluids, state: State) -> None:
        self._aquifer, self._fluids, self._rows = aquifer, fluids, state.legacy_wells
        self._times: list[float] = []
        self._flows: list[list[np.ndarray]] = []  # (times, 2, wells) m3/year of brine and of CO2

    def note(self, moment: Moment) -> None:
        if (rows := self._rows).size:
            pressure = moment.pressure[rows["cell"]]
            flows = rows["brine"] * pressure, rows["co2"] * (pressure + rows["lift"])
            self._times.append(moment.year)
            self._flows.append([np.bincount(rows["number"], flow) for flow in flows])

    def brine(self, years: np.ndarray) -> np.ndarray:
        """(years, wells) kg so far."""
        if len(self._times) < 2:
            return np.zeros((years.size, len(self._aquifer.legacy_wells)))
        elapsed, lengths, slopes = self._ramps(years, np.array(self._flows)[:, 0])
        during = np.minimum(elapsed, lengths)
        return self._fluids.brine_density * (during @ np.array(self._flows)[:-1, 0] + during**2 / 2 @ slopes)

    def pressure_above(self, years: np.ndarray, above: AquiferAbove | None, gauges: np.ndarray) -> np.ndarray:
        """(years, gauges) Pa: Theis's solution, summed over the wells and integrated over their flows."""
        from scipy.special import exp1

        rise = np.zeros((years.size, len(gauges)))
        if above is None or len(self._times) < 2:
            return rise
        compressibility = self._aquifer.compressibility + self._fluids.brine_compressibility
        if rise.size and not compressibility:
            raise ValueError("The aquifer above has no boundary, so rock or brine must be compressible.")
        mobility = above.permeability * M2_PER_MILLIDARCY * SECONDS_PER_YEAR / self._fluids.brine_viscosity
        elapsed, _, slopes = self._ramps(years, np.sum(self._flows, axis=1))
        elapsed += 1e-30
        for well, bends in zip(self._aquifer.legacy_wells, np.diff(slopes, axis=0, prepend=0).T, strict=True):
            distances = np.maximum(np.hypot(*(gauges - [well.x, well.y]).T), well.radius)
            for gauge, delay in enumerate(distances**2 * above.porosity * compressibility / (4 * mobility)):
                rise[:, gauge] += (
                    (elapsed + delay) * exp1(delay / elapsed) - elapsed * np.exp(-delay / elapsed)
                ) @ bends
        return rise / (4 * np.pi * mobility * above.thickness)

    def _ramps(self, years: np.ndarray, flows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The years since each step began (years, steps), the steps' lengths, and the flows' slopes (steps, wells)."""
        lengths = np.diff(self._times)
        return (
            np.maximum(years[:, None] - self._times[:-1], 0),
            lengths,
            np.diff(flows, axis=0) / lengths[:, None],
        )
