"""What hinders flow through the sides of cells: closed boundaries, holes, pinch-outs and faults."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Box = tuple[float, float, float, float]
Line = Sequence[Sequence[float]] | np.ndarray

SIDES = "west", "east", "south", "north"
OUTWARD = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])


def around(values: np.ndarray, inside: np.ndarray, beyond: float) -> np.ndarray:
    """A map's values to the west, east, south and north of each cell, (cells, 4), with `beyond` off the map."""
    padded = np.pad(values, 1, constant_values=beyond)
    shifted = padded[1:-1, :-2], padded[1:-1, 2:], padded[:-2, 1:-1], padded[2:, 1:-1]
    return np.stack([side[inside] for side in shifted], axis=1)


class Mirror(NamedTuple):
    """A straight line through a point."""

    point: np.ndarray
    normal: np.ndarray

    def images(self, points: np.ndarray) -> np.ndarray:
        return points - 2 * np.multiply.outer((points - self.point) @ self.normal, self.normal)


class Layout(NamedTuple):
    """Where an aquifer's cells lie. Arrays over their sides are (cells, 4), in the order of SIDES."""

    inside: np.ndarray  # (y, x)
    origin: np.ndarray  # the centre of the map's south-west cell
    spacing: np.ndarray  # (dx, dy)

    @property
    def centres(self) -> np.ndarray:
        return self.origin + self.spacing * np.argwhere(self.inside)[:, ::-1]

    @property
    def boundary(self) -> np.ndarray:
        """The sides that have no cell behind them."""
        return ~around(self.inside, self.inside, False)

    def middles(self, sides: np.ndarray) -> np.ndarray:
        """The middle (x, y) of each marked side."""
        cell, side = np.nonzero(sides)
        return self.centres[cell] + OUTWARD[side] * self.spacing / 2

    def sealed(self, pinched: np.ndarray, open_holes: bool, closed: Sequence[Box]) -> np.ndarray:
        """The sides of the boundary that let nothing through."""
        from scipy import ndimage

        sealing = pinched
        if not open_holes:
            unmapped = ndimage.label(np.pad(~(self.inside | pinched), 1, constant_values=True))[0]
            sealing = ~self.inside & (unmapped[1:-1, 1:-1] != unmapped[0, 0])
        sealed = around(sealing, self.inside, False)
        for box in closed:
            cell, side = np.nonzero(self.boundary)
            x, y = self.middles(self.boundary).T
            within = (box[0] <= x) & (x <= box[1]) & (box[2] <= y) & (y <= box[3])
            if not within.any():
                raise ValueError(
                    f"The closed box {list(box)} touches no boundary, so it would seal nothing. The boundary spans x "
                    f"{x.min():.7g} to {x.max():.7g} and y {y.min():.7g} to {y.max():.7g}, and a box is (x_min, x_max, "
                    "y_min, y_max). A barrier within the aquifer is a fault."
                )
            sealed[cell[within], side[within]] = True
        return sealed

    def cut(self, line: Line) -> np.ndarray:
        """The sides between two cells whose centres a line separates."""
        return self.cut_among(line, *map(np.arange, self.inside.shape))[self.inside] & ~self.boundary

    def cut_among(self, line: Line, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """As `cut`, but (rows, columns, 4) for any grid, whose rising centres are counted in the map's cells."""
        line = self._nudged(line)
        along_x, along_y = _crossings(line, rows, columns), _crossings(line[:, ::-1], columns, rows).T
        return np.stack([along_x[:, :-1], along_x[:, 1:], along_y[:-1], along_y[1:]], axis=-1)

    def separates(self, line: Line, point: Any, others: np.ndarray) -> np.ndarray:
        """Whether the straight way from a point to each of the others (n, 2) ends on the line's far side."""
        line = self._nudged(line) - (point - self.origin) / self.spacing
        first, last, way = line[:-1], line[1:], ((others - point) / self.spacing)[:, None]
        straddles_way = (_cross(way, first) > 0) != (_cross(way, last) > 0)
        straddles_line = (_cross(last - first, -first) > 0) != (_cross(last - first, way - first) > 0)
        return (straddles_way & straddles_line).sum(axis=1) % 2 == 1

    def mirrors(self, line: Line, point: np.ndarray) -> tuple[Mirror, Mirror] | None:
        """A line where it passes a point within two cells: as it is, and as the sides that it cuts lie on average."""
        first, way = np.asarray(line, float)[:-1], np.diff(np.asarray(line, float), axis=0)
        along = ((point - first) * way).sum(axis=1) / ((way**2).sum(axis=1) + 1e-300)
        feet = first + along.clip(0, 1)[:, None] * way
        part, reach = np.hypot(*(feet - point).T).argmin(), 2 * self.spacing.max()
        sides = self.middles(self.cut(line))
        sides = sides[np.hypot(*(sides - feet[part]).T) < reach]
        past_its_end = (part == 0 and along[0] <= 0) or (part == len(way) - 1 and along[-1] > 1)
        if past_its_end or np.hypot(*(feet[part] - point)) > reach or not sides.size:
            return None
        normal = way[part, ::-1] * [1, -1] / np.hypot(*way[part])
        return Mirror(feet[part], normal), Mirror(sides.mean(axis=0), normal)

    def boxes(self) -> np.ndarray:
        """The cells as shapely polygons."""
        import shapely

        return shapely.box(*(self.centres - self.spacing / 2).T, *(self.centres + self.spacing / 2).T)

    def ground(self, lines: Sequence[Line]) -> np.ndarray:
        """As `boxes`, but of a cell that the lines split only the part that holds its centre."""
        import shapely

        boxes, centres = self.boxes(), shapely.points(self.centres)
        cuts = shapely.MultiLineString([self.origin + self.spacing * self._nudged(line) for line in lines])
        shapely.prepare(cuts)
        for cell in np.flatnonzero(shapely.intersects(cuts, boxes)):
            parts = shapely.get_parts(shapely.polygonize([shapely.union(boxes[cell].boundary, cuts)]))
            boxes[cell] = parts[shapely.distance(parts, centres[cell]).argmin()] & boxes[cell]
        return boxes

    def _nudged(self, points: Line) -> np.ndarray:
        """A line in (column, row), off the cells' centres, and a little longer so that it reaches those at its ends."""
        line = (np.asarray(points, float) - self.origin) / self.spacing
        line = line[np.append(True, np.diff(line, axis=0).any(axis=1))]
        if len(line) > 1 and (line[0] != line[-1]).any():
            outward = line[[0, -1]] - line[[1, -2]]
            tips = line[[0, -1]] + 1e-4 * outward / np.hypot(*outward.T)[:, None]
            line = np.vstack([tips[0], line, tips[1]])
        return line + 1e-7 * np.array([np.pi, 1])


def rescaled(multiplier: Any, ratio: Any) -> np.ndarray:
    """The multiplier that resists as much on cells `ratio` times as wide. It adds 1 / multiplier - 1 cells of rock."""
    return multiplier * ratio / (1 + multiplier * (ratio - 1))


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _crossings(line: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether a line of (column, row) points passes just west of each cell's centre, (rows, columns + 1)."""
    (x0, y0), (x1, y1) = line[:-1].T, line[1:].T
    row, part = np.nonzero((y0 < rows[:, None]) != (y1 < rows[:, None]))
    x = x0[part] + (rows[row] - y0[part]) * (x1 - x0)[part] / (y1 - y0)[part]
    crossed = np.zeros((rows.size, columns.size + 1), bool)
    crossed[row, np.searchsorted(columns, x)] = True
    return crossed
