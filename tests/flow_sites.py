"""Small sites for the simulator's tests."""

import numpy as np
from scipy.special import exp1

import belkit as bk
from belkit.flow.simulation import follow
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


def level(cell=1000.0, shape=(15, 15), shift=(0, 0), permeability=200, **more):
    """A level aquifer whose middle lies `shift` cells from the origin."""
    top = grid(lambda x, y: 1500, *shape, cell)
    top = top.assign_coords(x=top.x + shift[0] * cell, y=top.y + shift[1] * cell)
    return bk.Aquifer(top, 50, 0.2, permeability, **more)


def run(aquifer, wells, years, fluids=None, **more):
    years = np.array(years, float)
    wells = [wells] if isinstance(wells, bk.Well) else wells
    return follow(aquifer, wells, fluids or bk.Fluids(), years, years >= 0, **more)


def theis(distance, years, well, permeability=200, thickness=50):
    """The overpressure that a well of the default fluids would raise in brine alone."""
    mobility, (edges, rates) = permeability * DARCY / 1000 * YEAR / 8e-4, well.schedule
    steps = np.diff(rates * 1e9 / np.where(rates > 0, 700, 1020), prepend=0, append=0)
    elapsed = np.maximum(np.subtract.outer(years, edges), 1e-30)
    return (
        exp1(distance**2 * 0.2 * 8.5e-10 / (4 * mobility * elapsed))
        @ steps
        / (4 * np.pi * mobility * thickness)
    )


def rate_history(periods, years):
    """Rates of 0.5 to 1.2 with a tenth of them shut in, and their lengths."""
    rng = np.random.default_rng(0)
    return rng.uniform(0.5, 1.2, periods) * (rng.random(periods) > 0.1), np.full(periods, years / periods)
