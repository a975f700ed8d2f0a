"""Checks that the simulator's inputs are in range, and in its units."""

import numpy as np
import xarray as xr

Property = float | xr.DataArray | np.ndarray


def check_range(owner: object, *names: str, zero_allowed: bool = False) -> None:
    for name in names:
        value = getattr(owner, name)
        if not (0 < value < np.inf or (zero_allowed and value == 0)):
            raise ValueError(f"{name} must be {'zero or more' if zero_allowed else 'positive'}, not {value}.")


def check_rock(porosity: Property, permeability: Property) -> None:
    if (largest := np.nanmax(np.asarray(porosity))) > 1:
        raise ValueError(f"porosity reaches {largest:g}: give it as a fraction, not in percent.")
    if (largest := np.nanmax(np.asarray(permeability))) < 1e-6:
        raise ValueError(
            f"permeability is at most {largest:g}, which looks like m2. Give it in mD (1 mD = 9.87e-16 m2)."
        )


def check_compressibility(values: Property, name: str, limit: float) -> None:
    if not 0 <= np.nanmin(np.asarray(values)) <= np.nanmax(np.asarray(values)) <= limit:
        raise ValueError(f"{name} must lie between 0 and {limit:g}. Give it in 1/Pa, not 1/bar or 1/psi.")
