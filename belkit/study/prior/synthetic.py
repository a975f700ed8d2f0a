"""The built-in aquifer. It is synthetic: drawn by formula at Utsira's scale, not fitted to its maps."""

import numpy as np
import xarray as xr

from belkit.grids import as_map
from belkit.study.settings.site import WELL_X, WELL_Y

WELL_DEPTH = 1012.0


def synthetic_maps() -> tuple[xr.DataArray, xr.DataArray]:
    """Top depth and thickness (m) on 2 km cells: two lobes and a waist, 410 km long, with a well site in the south."""
    east, north = np.arange(-30.0, 76, 2), np.arange(-10.0, 402, 2)  # km from the well
    x, y = np.meshgrid(east, north)
    along = [-11, -4, 15, 60, 110, 160, 205, 250, 310, 365, 401]
    centre = np.interp(y, along, [0, 0, 3, 14, 20, 14, 12, 22, 34, 36, 34])
    half_width = np.interp(y, along, [3, 8.7, 20.5, 35, 40, 25, 12, 26, 37, 29, 5])
    across = (x - centre + 1.5 * np.sin(y / 7) + np.sin(y / 2.9 + 1)) / half_width  # -1 west to 1 east

    regional = 4.4 * np.hypot(y - 185, 40) * (1 - 0.0013 * abs(y - 185))  # about 0.25 degrees near the middle
    tilt = (x - centre) * np.interp(y, [-10, 30, 120, 185, 400], [1.8, 0.65, 2.5, 5.5, 3.0])
    ridge = 40 * across**2 * np.interp(y, [0, 20, 60, 150], [0.1, 1.45, 1.85, 0.0])
    top = regional + tilt + ridge + 20 * _waves(x, y, 14, 60, seed=0)
    top += WELL_DEPTH - top[(x == 0) & (y == 0)]

    lobes = np.interp(y, [-10, 10, 90, 205, 310, 400], [190, 260, 345, 110, 235, 90])
    thickness = lobes * np.clip(1 - across**2, 0, 1) ** 0.8 * np.exp(0.1 * _waves(x, y, 25, 80, seed=1))
    inside = abs(across) < 1
    axes = WELL_X + 1000 * east, WELL_Y + 1000 * north
    return as_map(np.where(inside, top, np.nan), *axes), as_map(
        np.where(inside, thickness + 0.5, np.nan), *axes
    )


def _waves(x: np.ndarray, y: np.ndarray, shortest: float, longest: float, seed: int) -> np.ndarray:
    """Undulations of unit variance, with wavelengths in this range (km)."""
    count = 24
    direction, phase = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2, count, 1, 1))
    wavelength = np.geomspace(shortest, longest, count)[:, None, None]
    distance = x * np.cos(direction) + y * np.sin(direction)
    return np.sin(2 * np.pi * distance / wavelength + phase).sum(0) * np.sqrt(2 / count)
