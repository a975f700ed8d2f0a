"""CO2's density and viscosity from CoolProp, tabulated once."""

from dataclasses import dataclass

import numpy as np

KELVIN = 273.15
TEMPERATURE_RANGE = 0.0, 250.0  # C
PRESSURE_RANGE = 0.1, 150.0  # MPa

_SIZE = 160
# The table's pressure axis is asinh(log(p / p_line) / _WIDTH), where p_line is the vapour line, continued
# beyond the critical point. So no table cell of any size straddles the jump from gas to liquid.
_WIDTH, _REACH = 0.01, 7.3


@dataclass(frozen=True, eq=False)
class Co2Table:
    """log of p_line (T,), and of density and viscosity (2, T, pressure)."""

    line: np.ndarray
    logs: np.ndarray

    @classmethod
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
        row = (temperature / TEMPERATURE_RANGE[1]) ** (1 / 1.5) * (_SIZE - 1)
        offset = np.log(pressure * 1e6) - np.interp(row, np.arange(_SIZE), self.line)
        column = (np.arcsinh(offset / _WIDTH) / _REACH + 1) / 2 * (_SIZE - 1)
        from scipy.ndimage import map_coordinates

        density, viscosity = (
            map_coordinates(log, [row, column], order=1, mode="nearest") for log in self.logs
        )
        return np.exp(density), np.exp(viscosity)
