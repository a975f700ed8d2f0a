"""Small sites for the simulator's tests."""

import numpy as np

import belkit as bk
from belkit.grids import as_map

G, DARCY, YEAR = 9.80665, 9.869233e-13, 365.2425 * 86400
INF = np.inf
ALL_ROUND = [(-INF, INF, -INF, INF)]


def grid(depth, nx, ny, dx=500.0, dy=None):
    """A map of depth(x, y), centred on the origin."""
    x, y = dx * (np.arange(nx) - (nx - 1) / 2), (dy or dx) * (np.arange(ny) - (ny - 1) / 2)
    return as_map(depth(*np.meshgrid(x, y)) + np.zeros((ny, nx)), x, y)


def flat(n=11, **rock):
    usual = {"thickness": 50, "porosity": 0.2, "permeability": 500}
    return bk.Aquifer(grid(lambda x, y: 1000, n, n), **usual | rock)


def rigid(**properties):
    return bk.Fluids(co2_compressibility=0, brine_compressibility=0, **properties)
