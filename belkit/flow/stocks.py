"""Where the CO2 is in each reported year: by cell, and by the way that it is held."""

import numpy as np

from belkit.flow import INVENTORY
from belkit.flow.columns import State
from belkit.flow.compiler import compiled
from belkit.flow.mesh import Mesh
from belkit.flow.sources import KG_PER_MT


class Stocks:
    """`thickness` (m), `saturation` and `mass` (Mt) are (times, the maps' cells), and `legacy` (times, wells) in Mt."""

    def __init__(self, mesh: Mesh, state: State, trap_height: np.ndarray, count: int) -> None:
        self._mesh, self._maps = mesh, np.zeros((3, count, mesh.parent.max() + 1))
        self.thickness, self.saturation, self.mass = self._maps
        self.legacy, self._totals = np.zeros((count, len(mesh.aquifer.legacy_wells))), np.zeros((count, 5))
        pores = (state.pore_area * state.thickness)[mesh.sites]
        self._weight, self._trap_height = np.zeros((2, mesh.padded.size))
        self._weight[mesh.sites] = pores / np.bincount(mesh.parent, pores)[mesh.parent]
        self._trap_height[mesh.sites] = trap_height

    def note(self, state: State, index: int) -> None:
        mesh, wells = self._mesh, self.legacy.shape[1]
        _tally(state, wells, self._weight, self._trap_height, mesh.refine, self._maps, self._totals, index)
        self.legacy[index] = state.mass[:wells] / KG_PER_MT
        if index == len(self.legacy) - 1:
            self.reach = mesh.to_map_cells(state.h_max[mesh.sites])

    def inventory(self, injected: np.ndarray) -> dict[str, np.ndarray]:
        structural, movable, residual, dissolved, leaked = self._totals.T / KG_PER_MT
        free, well_leaked = structural + movable, self.legacy.sum(axis=1)
        stored = free + residual + dissolved
        stocks = injected, stored, free, structural, movable, residual, dissolved, leaked, well_leaked
        return dict(zip(INVENTORY, stocks, strict=True))


@compiled
def _tally(
    s: State,
    first: int,
    weight: np.ndarray,
    trap_height: np.ndarray,
    refine: int,
    maps: np.ndarray,
    totals: np.ndarray,
    index: int,
) -> None:
    """Add up the cells from `first` on, which is after those that stand for legacy wells."""
    free_saturation = 1 - s.residual_brine
    for cell in range(first, len(s.mass)):
        held, h, parent = s.mass[cell], s.h[cell], s.parent[cell]
        if held + s.dissolved[cell] == 0:
            continue
        if s.pore_area[cell] == 0:
            totals[index, 4] += held
            continue
        per_metre = free_saturation * s.capacity[cell]
        maps[0, index, parent] += h / refine**2
        maps[1, index, parent] += (
            free_saturation * min(held / (per_metre * s.thickness[cell]), 1) * weight[cell]
        )
        maps[2, index, parent] += (held + s.dissolved[cell]) / KG_PER_MT
        free, trapped = per_metre * h, per_metre * min(h, trap_height[cell])
        for part, kg in enumerate((trapped, free - trapped, max(held - free, 0.0), s.dissolved[cell])):
            totals[index, part] += kg
