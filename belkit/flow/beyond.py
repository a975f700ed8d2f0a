"""The aquifer past the map's rectangle: rings of ever wider cells of brine, in which only pressure is solved for.

Each cell on the map's edge goes on straight outwards with its faults and closed sides, and a corner fills its quadrant.
"""

from typing import NamedTuple

import numpy as np

from belkit.flow.aquifer import Aquifer

# An aquifer without end is followed this far, in m. Each ring is at most this many times as wide as the last.
FARTHEST, GROWTH = 1e6, 2.5


class Axis(NamedTuple):
    """The columns or the rows of the solver's grid, in m from the aquifer's first face. Spare ones have no width."""

    faces: np.ndarray
    centres: np.ndarray
    nearest: np.ndarray  # the nearest column or row that lies on the map


class Surround(NamedTuple):
    """The rings' cells. Sites are places in the solver's grid, row by row."""

    x: Axis
    y: Axis
    solved: np.ndarray  # (y, x) the cells of the map's aquifer and of the rings
    sites: np.ndarray  # (n,)
    origins: np.ndarray  # (n,) the site on the map's edge that each continues
    multipliers: np.ndarray  # (n, 4) west, east, south, north
    likeness: np.ndarray  # (n,) falls from 1 at the map's edge to 0 far from it

    @property
    def areas(self) -> np.ndarray:
        """Of all the grid's cells, in m2."""
        return np.outer(np.diff(self.y.faces), np.diff(self.x.faces)).ravel()

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A property of the grid's cells in the rings: the edge's own, fading to its geometric mean."""
        if not self.sites.size:
            return np.empty(0)
        typical = np.exp(np.log(values[np.unique(self.origins)] + 1e-300).mean())
        return values[self.origins] ** self.likeness * typical ** (1 - self.likeness)

    def connect(self, flow_capacity: np.ndarray, transmissibility: np.ndarray, rise: np.ndarray) -> None:
        """Join the rings to each other and to the map, whose boundary faces keep their buoyant drive."""
        width = self.solved.shape[1]
        resistivity = np.divide(1, flow_capacity, out=np.zeros(self.solved.size), where=flow_capacity > 0)
        resistivity[self.sites] = 1 / self.spread(flow_capacity)
        rows, columns = np.divmod(self.sites, width)
        for side, step in enumerate([-1, 1, -width, width]):
            along, across, at, beside = (
                (self.x, self.y, columns, rows) if side < 2 else (self.y, self.x, rows, columns)
            )
            face = along.faces[at + side % 2]
            resistance = np.abs(face - along.centres[at]) * resistivity[self.sites]
            resistance += np.abs(face - along.centres[at + np.sign(step)]) * resistivity[self.sites + step]
            joined = self.multipliers[:, side] * np.diff(across.faces)[beside] / resistance
            where = side // 2, self.sites + min(step, 0)
            rise[where] *= transmissibility[where] / (joined + 1e-300) * (rise[where] != 0)
            transmissibility[where] = joined


def surround(
    aquifer: Aquifer, box: np.ndarray, parent: np.ndarray, multipliers: np.ndarray, refine: int
) -> tuple[np.ndarray, Surround]:
    """The cells marked in `box` (y, x) on the solver's grid, and the rings around them."""
    continued, (dx, dy) = aquifer.continued, aquifer.spacing
    reach = np.where(continued.any(axis=0), min(aquifer.beyond, FARTHEST), 0)
    # Transport looks two columns, and four rows and two blocks, past a cell. Legacy wells have a spare cell each.
    x = _axis(box.shape[1], dx, refine, reach[:2], 2)
    y = _axis(box.shape[0], dy, refine, reach[2:], 5 + (16 + len(aquifer.legacy_wells)) // x.nearest.size)
    past_x, past_y = (np.arange(axis.nearest.size) - axis.nearest for axis in (x, y))
    padded = np.zeros((past_y.size, past_x.size), bool)
    padded[np.ix_(past_y == 0, past_x == 0)] = box
    number = np.cumsum(padded) - 1

    in_rings = np.outer(np.diff(y.faces) > 0, np.diff(x.faces) > 0) & ~np.outer(past_y == 0, past_x == 0)
    rows, columns = np.nonzero(in_rings)
    sites, origins = rows * past_x.size + columns, y.nearest[rows] * past_x.size + x.nearest[columns]
    outward = np.column_stack([past_x[columns] < 0, past_x[columns] > 0, past_y[rows] < 0, past_y[rows] > 0])
    on_aquifer = padded.ravel()[origins]
    kept = on_aquifer & (continued[parent[number[origins]]] | ~outward).all(axis=1)
    solved, walled = padded.copy(), np.zeros(padded.size, bool)
    solved.ravel()[sites[kept]], walled[sites[on_aquifer & ~kept]] = True, True

    sites, origins, rows, columns = sites[kept], origins[kept], rows[kept], columns[kept]
    factors = np.where(outward[kept][:, [1, 0, 3, 2]], 1.0, multipliers[number[origins]])
    factors[walled[sites[:, None] + [-1, 1, -past_x.size, past_x.size]]] = 0
    away = np.hypot((x.centres - x.centres[x.nearest])[columns], (y.centres - y.centres[y.nearest])[rows])
    likeness = np.exp(-away / (np.sqrt(box.size * dx * dy) / refine / 2))
    return padded, Surround(x, y, solved, sites, origins, factors, likeness)


def _axis(count: int, size: float, refine: int, reach: np.ndarray, room: int) -> Axis:
    """Faces and centres alike are geometric, which makes even wide rings take up brine as the rock would."""
    sides = []
    for distance in reach:
        rings = int(np.ceil(np.log1p(distance / size) / np.log(GROWTH)))
        halves = size * np.expm1(np.linspace(0, np.log1p(distance / size), 2 * rings + 1))
        sides.append(np.pad(halves, (0, 2 * max(room - rings, 1)), "edge")[1:])
    on_map = np.arange(2 * count + 1) * size / refine / 2
    halves = np.concatenate([-sides[0][::-1], on_map, on_map[-1] + sides[1]])
    first = sides[0].size // 2
    return Axis(halves[::2], halves[1::2], np.clip(np.arange(halves.size // 2), first, first + count - 1))
