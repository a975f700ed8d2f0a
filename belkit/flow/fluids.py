"""The properties of CO2 and brine."""

from dataclasses import dataclass

import numpy as np

from belkit.flow import GRAVITY
from belkit.flow.aquifer import Aquifer
from belkit.flow.checks import Property, check_compressibility, check_range

# Where CO2's compressibility varies with pressure, it is given between these overpressures, in Pa.
PRESSURE_STEPS = 5e5 * np.expm1(0.3 * np.arange(15))
_PLAUSIBLE = [
    ("brine_density", 100, np.inf, "kg/m3, not g/cm3"),
    ("co2_density", 1.2, np.inf, "kg/m3, not g/cm3"),
    ("brine_viscosity", 0, 0.1, "Pa s, not cP"),
    ("co2_viscosity", 0, 0.01, "Pa s, not cP"),
]


@dataclass(frozen=True, eq=False)
class Fluids:
    """CO2 and brine: densities in kg/m3, viscosities in Pa s. CO2's properties are numbers or maps.

    dissolution_rate: kg of CO2 a year per m2 of pore area under the plume; 0 turns dissolution off.
    solubility: kg of CO2 that one m3 of brine can hold.
    co2_compressibility, brine_compressibility: c in 1/Pa. A density grows as exp(c overpressure).
        CO2's may also be an array (14, y, x), for the intervals between PRESSURE_STEPS.
    entry_pressure: P_e in Pa. 0 gives a sharp interface, and more a capillary fringe.
    pore_size_index: λ in the fringe's capillary pressure P_e S_e^(-1/λ), with S_e the brine's effective saturation.
    corey_exponents: (n_w, n_g) in the fringe's relative permeabilities, S_e^n_w for brine and (1 - S_e)^n_g for CO2.
    """

    co2_density: Property = 700.0
    co2_viscosity: Property = 6e-5
    brine_density: float = 1020.0
    brine_viscosity: float = 8e-4
    residual_brine: float = 0.11
    residual_co2: float = 0.21
    dissolution_rate: float = 0.0
    solubility: float = 53.0
    co2_compressibility: Property = 1.5e-8
    brine_compressibility: float = 4e-10
    entry_pressure: float = 0.0
    pore_size_index: float = 2.0
    corey_exponents: tuple[float, float] = (3.0, 2.0)

    def __post_init__(self) -> None:
        check_range(self, "brine_density", "brine_viscosity", "pore_size_index")
        names = "residual_brine", "residual_co2", "dissolution_rate", "solubility", "entry_pressure"
        check_range(self, *names, zero_allowed=True)
        check_compressibility(self.brine_compressibility, "brine_compressibility", 1e-7)
        check_compressibility(self.co2_compressibility, "co2_compressibility", 2e-5)
        if np.shape(self.corey_exponents) != (2,) or not all(1 <= n < np.inf for n in self.corey_exponents):
            raise ValueError(f"corey_exponents must be two numbers, 1 or more, not {self.corey_exponents}.")
        for name, low, high, units in _PLAUSIBLE:
            if (largest := np.nanmax(np.asarray(getattr(self, name)))) > 0 and not low < largest < high:
                raise ValueError(f"{name} reaches {largest:g}. Give it in {units}.")
        if self.residual_brine + self.residual_co2 >= 1:
            raise ValueError("residual_brine and residual_co2 are fractions that must sum to less than 1.")

    def check_in(self, aquifer: Aquifer) -> None:
        """Refuse CO2 that sinks, and rock that the brine alone would fracture."""
        density = aquifer.cells(self.co2_density, "co2_density")
        if density.max() >= self.brine_density:
            raise ValueError(
                f"CO2 ({density.max():g} kg/m3 at {aquifer.place(int(density.argmax()))}) is as heavy as the brine "
                f"({self.brine_density:g} kg/m3) or heavier. The model needs CO2 that floats."
            )
        if aquifer.fracture_gradient <= self.brine_density * GRAVITY:
            raise ValueError(
                f"fracture_gradient ({aquifer.fracture_gradient:g} Pa/m) must exceed the hydrostatic one."
            )
