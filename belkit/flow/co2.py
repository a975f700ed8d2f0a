"""CO2's density and viscosity from CoolProp, tabulated once."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from belkit.flow.fluids import PRESSURE_STEPS

KELVIN = 273.15
TEMPERATURE_RANGE = 0.0, 250.0  # C
PRESSURE_RANGE = 0.1, 150.0  # MPa

_SIZE = 160
# The table's pressure axis is asinh(log(p / p_line) / _WIDTH), where p_line is the vapour line, continued
# beyond the critical point. So no table cell of any size straddles the jump from gas to liquid.
_WIDTH, _REACH = 0.01, 7.3
_DENSEST, _LARGE_OVERPRESSURE = 1000.0, 5e6  # kg/m3, Pa


@dataclass(frozen=True, eq=False)
class Co2Table:
    """log of p_line (T,), and of density and viscosity (2, T, pressure)."""

    line: np.ndarray
    logs: np.ndarray

    @classmethod
    @cache
    def tabulate(cls) -> "Co2Table":
        from CoolProp import CoolProp

        state = CoolProp.AbstractState("HEOS", "CO2")
        critical = state.T_critical()
        line, logs = np.empty(_SIZE), np.empty((2, _SIZE, _SIZE))
        for row, kelvin in enumerate(KELVIN + TEMPERATURE_RANGE[1] * np.linspace(0, 1, _SIZE) ** 1.5):
            state.unspecify_phase()
            state.update(CoolProp.QT_INPUTS, 0, min(kelvin, critical - 0.01))
            line[row] = np.log(state.p()) + 6.9 * max(1 - critical / kelvin, 0)
            for column, offset in enumerate(_WIDTH * np.sinh(np.linspace(-_REACH, _REACH, _SIZE))):
                state.update(CoolProp.PT_INPUTS, min(np.exp(line[row] + offset), 3e8), kelvin)
                logs[:, row, column] = np.log([state.rhomass(), state.viscosity()])
        return cls(line, logs)

    def __call__(self, temperature: np.ndarray, pressure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Density (kg/m3) and viscosity (Pa s) at temperatures in C and pressures in MPa."""
        temperature, pressure = np.broadcast_arrays(temperature, pressure)
        limits = (
            ("temperature", temperature, TEMPERATURE_RANGE, "C"),
            ("pressure", pressure, PRESSURE_RANGE, "MPa"),
        )
        for name, values, (low, high), unit in limits:
            if not low <= values.min() <= values.max() <= high:
                raise ValueError(
                    f"The {name} runs from {values.min():.4g} to {values.max():.4g} {unit}, but CO2's properties "
                    f"are tabulated from {low:g} to {high:g} {unit}. Check the depths and the prior."
                )
        return self._look_up(0, temperature, pressure), self._look_up(1, temperature, pressure)

    def properties(self, temperature: np.ndarray, pressure: np.ndarray) -> dict[str, np.ndarray]:
        """The keywords of `Fluids` for cells at temperatures in C and initial pressures in MPa.

        The compressibility is (steps, cells), so that density follows the table as the pressure rises.
        """
        density, viscosity = self(temperature, pressure)
        raised = self._look_up(0, temperature, np.add.outer(PRESSURE_STEPS / 1e6, pressure))
        compressibility = (np.diff(np.log(raised), axis=0).T / np.diff(PRESSURE_STEPS)).T.clip(0)
        return {"co2_density": density, "co2_viscosity": viscosity, "co2_compressibility": compressibility}

    def compressibility(self, temperature: np.ndarray, pressure: np.ndarray) -> np.ndarray:
        """Isothermal compressibility (1/Pa) at temperatures in C and pressures in MPa, without condensation.

        Near the critical point it is capped, so that 5 MPa more cannot make CO2 as dense as water.
        """
        temperature, pressure = np.broadcast_arrays(temperature, pressure)
        below, density, above = (self._look_up(0, temperature, pressure * f) for f in (0.99, 1, 1.01))
        # Of the slopes on the two sides, the smaller does not cross the vapour line.
        slope = np.log(np.minimum(density / below, above / density)) / (0.01 * pressure * 1e6)
        return np.clip(slope, 0, np.maximum(np.log(_DENSEST / density), 0.05) / _LARGE_OVERPRESSURE)

    def _look_up(self, which: int, temperature: np.ndarray, pressure: np.ndarray) -> np.ndarray:
        from scipy.ndimage import map_coordinates

        row = (temperature / TEMPERATURE_RANGE[1]) ** (1 / 1.5) * (_SIZE - 1)
        offset = np.log(pressure * 1e6) - np.interp(row, np.arange(_SIZE), self.line)
        column = (np.arcsinh(offset / _WIDTH) / _REACH + 1) / 2 * (_SIZE - 1)
        return np.exp(
            map_coordinates(self.logs[which], np.broadcast_arrays(row, column), order=1, mode="nearest")
        )
