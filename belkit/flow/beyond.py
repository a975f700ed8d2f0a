"""The aquifer past the map's rectangle: rings of ever wider cells of brine, in which only pressure is solved for.

Each cell on the map's edge goes on straight outwards with its faults and closed sides, and a corner fills its quadrant.
Around a rotated map, the corners of the compass grid are such cells of brine too.
"""

from typing import NamedTuple

import numpy as np

from belkit.flow.aquifer import Aquifer
from belkit.flow.barriers import Layout, around, rescaled
from belkit.flow.footprint import Footprint

# An aquifer without end is followed this far, in m. Each ring is at most this many times as wide as the last.
FARTHEST, GROWTH = 1e6, 2.5


class Axis(NamedTuple):
    """The columns or the rows of the solver's grid, in m from the aquifer's first face. Spare ones have no width."""

    faces: np.ndarray
    centres: np.ndarray
    nearest: np.ndarray  # the nearest column or row that lies on the map

    @property
    def past(self) -> np.ndarray:
        """How many columns or rows each lies past the map, negative before it."""
        return np.arange(self.nearest.size) - self.nearest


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

    @property
    def widening(self) -> np.ndarray:
        """The sites that lie past the compass grid."""
        return self.sites[np.logical_or.outer(self.y.past, self.x.past).ravel()[self.sites]]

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
            joined = np.diff(across.faces)[beside] / resistance
            where = side // 2, self.sites + min(step, 0)
            rise[where] *= transmissibility[where] / (joined + 1e-300) * (rise[where] != 0)
            transmissibility[where] = self.multipliers[:, side] * joined


def surround(
    aquifer: Aquifer, box: np.ndarray, parent: np.ndarray, multipliers: np.ndarray, refine: int
) -> tuple[np.ndarray, Surround]:
    """The cells marked in `box` (y, x) on the solver's grid, and the rings around them."""
    continued, (dx, dy) = aquifer.continued, aquifer.spacing
    reach = np.where(continued.any(axis=0), min(aquifer.beyond, FARTHEST), 0)
    if footprint := aquifer.footprint if continued.any() else None:
        reach = np.full(4, reach.max() * np.abs(footprint.axes).sum(axis=0).max())
    # Transport looks two columns, and four rows and two blocks, past a cell. Legacy wells have a spare cell each.
    x = _axis(box.shape[1], dx, refine, reach[:2], 2)
    y = _axis(box.shape[0], dy, refine, reach[2:], 5 + (16 + len(aquifer.legacy_wells)) // x.nearest.size)
    padded = np.zeros((y.nearest.size, x.nearest.size), bool)
    padded[np.ix_(y.past == 0, x.past == 0)] = box
    if footprint:
        sites, origins, factors, away = _at_an_angle(aquifer, footprint, x, y, padded, multipliers, refine)
    else:
        sites, origins, factors, away = _along_the_compass(x, y, padded, continued[parent], multipliers)
    solved = padded.copy()
    solved.ravel()[sites] = True
    area = 4 * footprint.half.prod() if footprint else box.size * dx * dy / refine**2
    return padded, Surround(x, y, solved, sites, origins, factors, np.exp(-away / (np.sqrt(area) / 2)))


def _along_the_compass(
    x: Axis, y: Axis, padded: np.ndarray, continued: np.ndarray, multipliers: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The sites of the cells of brine, their origins and multipliers, and their distances from the map."""
    past_x, past_y, number = x.past, y.past, np.cumsum(padded) - 1
    in_rings = np.outer(np.diff(y.faces) > 0, np.diff(x.faces) > 0) & ~np.outer(past_y == 0, past_x == 0)
    rows, columns = np.nonzero(in_rings)
    sites, origins = rows * past_x.size + columns, y.nearest[rows] * past_x.size + x.nearest[columns]
    outward = np.column_stack([past_x[columns] < 0, past_x[columns] > 0, past_y[rows] < 0, past_y[rows] > 0])
    on_aquifer = padded.ravel()[origins]
    kept = on_aquifer & (continued[number[origins]] | ~outward).all(axis=1)
    walled = np.zeros(padded.size, bool)
    walled[sites[on_aquifer & ~kept]] = True

    sites, origins, rows, columns = sites[kept], origins[kept], rows[kept], columns[kept]
    factors = np.where(outward[kept][:, [1, 0, 3, 2]], 1.0, multipliers[number[origins]])
    factors[walled[sites[:, None] + [-1, 1, -past_x.size, past_x.size]]] = 0
    away = np.hypot((x.centres - x.centres[x.nearest])[columns], (y.centres - y.centres[y.nearest])[rows])
    return sites, origins, factors, away


def _at_an_angle(
    aquifer: Aquifer,
    footprint: Footprint,
    x: Axis,
    y: Axis,
    padded: np.ndarray,
    multipliers: np.ndarray,
    refine: int,
) -> tuple[np.ndarray, ...]:
    """The same around a rotated map, where straight outwards is along neither rows nor columns."""
    from scipy.spatial import KDTree

    layout, first = aquifer.layout, aquifer.positions.min(axis=0)
    # Centres are counted in the map's cells. A finer cell has its parent's, so that it is on that side of a fault.
    rows, columns = (
        start + np.where(axis.past, axis.centres / size - 0.5, axis.centres // size)
        for axis, start, size in zip((y, x), first, layout.spacing[::-1], strict=True)
    )
    points = layout.origin + layout.spacing * np.stack(np.meshgrid(columns, rows), axis=-1)
    on_map = np.pad(aquifer.mapped, 1)[
        np.ix_(
            *(
                np.rint(at).clip(-1, n).astype(int) + 1
                for at, n in zip((rows, columns), layout.inside.shape, strict=True)
            )
        )
    ]
    goes_on, walled = np.zeros((2, *padded.shape), bool)
    goes_on[~padded], walled[~padded] = _edge_behind(aquifer, footprint, points[~padded], on_map[~padded])
    past = footprint.past(points)
    beyond = past.max(axis=-1) - min(aquifer.beyond, FARTHEST)
    kept = goes_on & (beyond < 0) & np.outer(np.diff(y.faces) > 0, np.diff(x.faces) > 0)

    # The ragged edge has the last word on the cells that touch it.
    steps = np.array([-1, 1, -padded.shape[1], padded.shape[1]])
    cells = np.flatnonzero(padded)
    neighbours = cells[:, None] + steps
    at_edge = ~(on_map | padded).ravel()[neighbours]
    kept.ravel()[neighbours[at_edge & (multipliers > 0)]] = True
    factors = np.ones((*padded.shape, 4))
    factors[kept] = ~around(walled & ~kept, kept, False)
    factors.reshape(-1, 4)[neighbours, [1, 0, 3, 2]] = multipliers

    gaps = np.stack(
        np.broadcast_arrays(
            *(np.abs(x.centres - np.roll(x.centres, way)) for way in (1, -1)),
            *(np.abs(y.centres - np.roll(y.centres, way))[:, None] for way in (1, -1)),
        ),
        axis=-1,
    )[kept]
    factors = factors[kept]
    for fault in aquifer.faults:
        width = np.broadcast_to(layout.spacing if fault.width is None else fault.width, 2).repeat(2)
        for part in footprint.carried_on(fault.points, 10 * FARTHEST):
            cut = layout.cut_among(part, rows, columns)[kept]
            factors[cut] *= rescaled(min(fault.multiplier, 1), (gaps / width)[cut])

    sites, edge = np.flatnonzero(kept), cells[at_edge.any(axis=1)]
    local = footprint.local(points.reshape(-1, 2))
    feet = local[sites].clip(-footprint.half, footprint.half)
    origins = edge[KDTree(local[edge]).query(feet)[1]]
    return sites, origins, factors, np.hypot(*(local[sites] - feet).T)


def _edge_behind(
    aquifer: Aquifer, footprint: Footprint, points: np.ndarray, on_map: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Whether the aquifer goes on to each of some points (n, 2) outside it, and whether a sealed side hides it."""
    from scipy.spatial import KDTree

    def nearest(layout: Layout, sides: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = KDTree(footprint.local(layout.middles(sides))).query(places)[1]
        cell, side = np.nonzero(sides)
        return cell[found], side[found]

    whole = aquifer.layout._replace(inside=aquifer.mapped)
    outline = aquifer.layout.boundary & around(aquifer.mapped, aquifer.inside, False)
    local, half = footprint.local(points), footprint.half
    outward = (np.abs(local) > half - footprint.margin) & ~on_map[:, None]
    goes_on, walled = ~on_map, np.zeros(len(points), bool)
    # A corner's quadrant lies behind two sides. Each is looked at a little way from the corner.
    for axis in range(2):
        behind = outward[:, axis] | ~outward[:, 1 - axis]
        limit = np.maximum(half - 2 * footprint.margin * (np.arange(2) != axis), 0)
        feet = local[behind].clip(-limit, limit)
        cell, side = nearest(whole, whole.boundary, feet)
        reached = aquifer.inside[aquifer.mapped][cell] & ~on_map[behind]
        sealed = aquifer.multipliers[aquifer.numbers[aquifer.mapped][cell], side] == 0
        if outline.any():
            sealed[~reached] = aquifer.multipliers[nearest(aquifer.layout, outline, feet[~reached])] == 0
        goes_on[behind] &= reached & ~sealed
        walled[behind] |= sealed
    return goes_on, walled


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
