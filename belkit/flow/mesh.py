"""The aquifer as numbered cells and the faces between them."""

from typing import NamedTuple

import numpy as np

from belkit.flow.compiler import compiled
from belkit.flow.model import Aquifer

M2_PER_MILLIDARCY = 9.869233e-16
SECONDS_PER_YEAR = 365.2425 * 86400


class Mesh(NamedTuple):
    """Cells count row by row from 0 to n - 1. Cell n stands for everything outside the aquifer."""

    number: np.ndarray  # (y, x): each cell's number, n outside
    depth: np.ndarray  # (n,) m
    neighbours: np.ndarray  # (n, 4) west, east, south, north
    cell_faces: np.ndarray  # (n, 4) in the same order
    ends: np.ndarray  # (faces, 2): flux counts from the first cell to the second
    transmissibility: np.ndarray  # (faces,) m3 s/year; zero where the boundary is closed
    rise: np.ndarray  # (faces,) m by which the caprock is shallower at the second end


def build_mesh(aquifer: Aquifer) -> Mesh:
    aquifer.check_size()
    inside = aquifer.inside
    depth = aquifer.top.values[inside]
    number = np.full(inside.shape, depth.size, np.uint32)
    number[inside] = np.arange(depth.size)
    flow_capacity = np.asarray(aquifer.permeability)[inside] * np.asarray(aquifer.thickness)[inside]
    xs, ys = (axis.astype(float) for axis in aquifer.axes)
    closed = np.array(aquifer.closed, float).reshape(-1, 4)
    flow_capacity *= M2_PER_MILLIDARCY * SECONDS_PER_YEAR
    return Mesh(number, depth, *_connect(number, depth, flow_capacity, xs, ys, *aquifer.spacing, closed))


@compiled
def _connect(
    number: np.ndarray,
    depth: np.ndarray,
    flow_capacity: np.ndarray,
    xs: np.ndarray,
    ys: np.ndarray,
    dx: float,
    dy: float,
    closed: np.ndarray,
) -> tuple[np.ndarray, ...]:
    n, (ny, nx) = depth.size, number.shape
    neighbours, cell_faces = np.empty((n, 4), np.uint32), np.empty((n, 4), np.uint32)
    ends, transmissibility, rise = np.empty((4 * n, 2), np.uint32), np.empty(4 * n), np.empty(4 * n)
    face = 0
    for row in range(ny):
        for column in range(nx):
            cell = number[row, column]
            if cell == n:
                continue
            neighbours[cell, 0] = number[row, column - 1] if column > 0 else n
            neighbours[cell, 1] = number[row, column + 1] if column + 1 < nx else n
            neighbours[cell, 2] = number[row - 1, column] if row > 0 else n
            neighbours[cell, 3] = number[row + 1, column] if row + 1 < ny else n
            for side in range(4):
                other, inward = neighbours[cell, side], neighbours[cell, side ^ 1]
                if other < cell:
                    cell_faces[cell, side] = cell_faces[other, side ^ 1]
                    continue
                half = 2 * flow_capacity[cell] * (dy / dx if side < 2 else dx / dy)
                if other < n:
                    transmissibility[face] = half / (1 + flow_capacity[cell] / flow_capacity[other])
                    rise[face] = depth[cell] - depth[other]
                else:
                    x = xs[column] + (dx * (side - 0.5) if side < 2 else 0.0)
                    y = ys[row] + (0.0 if side < 2 else dy * (side - 2.5))
                    for box in range(len(closed)):
                        if closed[box, 0] <= x <= closed[box, 1] and closed[box, 2] <= y <= closed[box, 3]:
                            half = 0.0
                    transmissibility[face] = half
                    rise[face] = 0.5 * (depth[inward] - depth[cell]) if inward < n else 0.0
                ends[face, 0], ends[face, 1], cell_faces[cell, side] = cell, other, face
                face += 1
    return neighbours, cell_faces, ends[:face], transmissibility[:face], rise[:face]
