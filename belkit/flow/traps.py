"""Spill-point analysis: where buoyant CO2 collects under the caprock, and where it goes next."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from belkit.flow import GRAVITY
from belkit.flow.aquifer import Aquifer
from belkit.flow.columns import fringe_share
from belkit.flow.compiler import compiled
from belkit.flow.fluids import Fluids
from belkit.flow.mesh import Mesh, build_mesh


@dataclass(frozen=True, eq=False)
class Traps:
    """The structural traps of an aquifer.

    labels: map of each cell's trap, numbered from 1 by falling capacity; 0 where there is none.
    spill_depth: map of the depth (m) down to which CO2 can collect in each cell.
    table: a row per trap: capacity (Mt), area (km2), spill_depth (m), and the x and y of its crest.
    """

    labels: xr.DataArray
    spill_depth: xr.DataArray
    table: pd.DataFrame
    aquifer: Aquifer
    _next_cell: np.ndarray

    def path(self, x: float, y: float) -> pd.DataFrame:
        """The cells (x, y, trap) that a trickle of CO2 passes from this point to the open boundary."""
        rows, columns = self.aquifer.positions.T
        cells = [self.aquifer.cell(x, y, "The point")]
        while (following := self._next_cell[cells[-1]]) < rows.size:
            cells.append(following)
        (xs, ys), rows, columns = self.aquifer.axes, rows[cells], columns[cells]
        trap = self.labels.values[rows, columns].astype(int)
        return pd.DataFrame({"x": xs[columns], "y": ys[rows], "trap": trap})


def find_traps(aquifer: Aquifer, fluids: Fluids | None = None) -> Traps:
    """Find every trap and its capacity: the free CO2 that it holds when full to its spill point."""
    from scipy.sparse import coo_array, csgraph

    fluids = fluids or Fluids()
    mesh, inside = build_mesh(aquifer), aquifer.inside
    spill, next_cell = spill_depths(mesh)
    area = float(np.prod(aquifer.spacing))
    height = np.minimum(spill - mesh.depth, np.asarray(aquifer.thickness)[inside])
    density = aquifer.cells(fluids.co2_density, "co2_density")
    if fluids.entry_pressure:
        fringe = fluids.entry_pressure / (GRAVITY * (fluids.brine_density - density))
        column = np.minimum(spill - mesh.depth, 1e6)
        above, below = (fringe_share(h / fringe, fluids.pore_size_index) for h in (column, column - height))
        height = fringe * np.maximum(above - below, 0)
    pores = height * area * np.asarray(aquifer.porosity)[inside] * (1 - fluids.residual_brine)

    rows, columns = aquifer.positions.T
    in_trap = np.append(spill > mesh.depth, False)
    cell, side = np.nonzero(in_trap[:-1, None] & in_trap[mesh.neighbours] & ~mesh.sealed)
    links = coo_array((np.ones(cell.size), (cell, mesh.neighbours[cell, side])), shape=(spill.size,) * 2)
    found = np.where(in_trap[:-1], 1 + csgraph.connected_components(links)[1], 0)
    cells = pd.DataFrame(
        {
            "capacity": pores * density / 1e9,
            "area": area / 1e6,
            "spill_depth": spill,
            "x": aquifer.axes[0][columns],
            "y": aquifer.axes[1][rows],
            "trap": found,
        }
    )
    table = (
        cells.iloc[np.argsort(mesh.depth, kind="stable")]
        .query("trap > 0")
        .groupby("trap")
        .agg({"capacity": "sum", "area": "sum", "spill_depth": "first", "x": "first", "y": "first"})
        .sort_values("capacity", ascending=False)
    )
    rank = np.zeros(found.max() + 1)
    rank[table.index] = np.arange(1, len(table) + 1)
    table.index = pd.RangeIndex(1, len(table) + 1, name="trap")

    # Outside traps CO2 takes the steepest way up, which the flood's order of visits need not be.
    dx, dy = aquifer.spacing
    level = np.append(np.nan_to_num(spill, posinf=1e9), np.inf)
    climb = np.where(mesh.sealed, -np.inf, (level[:-1, None] - level[mesh.neighbours]) / [dx, dx, dy, dy])
    steepest = np.take_along_axis(mesh.neighbours, climb.argmax(1)[:, None], 1)[:, 0]
    next_cell = np.where((climb.max(1) > 0) & (next_cell < spill.size), steepest, next_cell)
    return Traps(aquifer.as_map(rank[found]), aquifer.as_map(spill), table, aquifer, next_cell)


def spill_depths(mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's spill depth (infinite if no open boundary can be reached), and its next cell on the way out."""
    outlets = np.nonzero((mesh.neighbours == mesh.depth.size) & ~mesh.sealed)[0].copy()
    reachable = np.where(mesh.sealed, mesh.depth.size, mesh.neighbours)
    spill, (next_cell, queue) = (
        np.full(mesh.depth.size, np.inf),
        np.full((2, mesh.depth.size), mesh.depth.size),
    )
    _flood(mesh.depth, reachable, outlets, np.argsort(mesh.depth), spill, next_cell, queue)
    return spill, next_cell


@compiled
def _flood(
    depth: np.ndarray,
    neighbours: np.ndarray,
    outlets: np.ndarray,
    by_depth: np.ndarray,
    spill: np.ndarray,
    next_cell: np.ndarray,
    queue: np.ndarray,
) -> None:
    """Lower a level through the aquifer. What it newly joins to an outlet spills at that level."""
    n = depth.size
    for cell in outlets:
        spill[cell] = depth[cell]
    for gate in by_depth:
        if spill[gate] != depth[gate]:
            continue
        queue[0], visited, queued = gate, 0, 1
        while visited < queued:
            cell = queue[visited]
            visited += 1
            for side in range(4):
                other = neighbours[cell, side]
                if other < n and spill[other] == np.inf:
                    spill[other], next_cell[other] = max(depth[other], depth[gate]), cell
                    if depth[other] <= depth[gate]:
                        queue[queued] = other
                        queued += 1
