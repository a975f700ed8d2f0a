"""The rectangle of a map that was cut at an angle, within the compass grid to which it was resampled."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from belkit.flow.barriers import Line

# Resampling and coarsening leave a ragged edge. Whatever comes within this many cells of the true one reaches it.
_RAGGED = 0.75


class Footprint(NamedTuple):
    """Its sides are named after the nearest points of the compass. Lengths are in m."""

    centre: np.ndarray
    axes: np.ndarray  # (2, 2) unit vectors in rows, towards its own east and north
    half: np.ndarray  # (2,) from the centre to those sides
    margin: float

    @classmethod
    def of(cls, top: xr.DataArray, cell: float) -> "Footprint | None":
        if "footprint" not in top.attrs:
            return None
        corners = np.reshape(top.attrs["footprint"], (4, 2))
        sides = corners[[1, 3]] - corners[0]
        lengths = np.hypot(*sides.T)
        return cls(corners.mean(axis=0), sides / lengths[:, None], lengths / 2, _RAGGED * cell)

    def local(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 2) along the footprint's own axes, from its centre."""
        return (points - self.centre) @ np.linalg.inv(self.axes)

    def past(self, points: np.ndarray) -> np.ndarray:
        """(..., 4) how far points lie past the west, east, south and north side. Inside, all are negative."""
        return self.local(points)[..., [0, 0, 1, 1]] * [-1, 1, -1, 1] - self.half.repeat(2)

    def carried_on(self, line: Line, distance: float) -> list[np.ndarray]:
        """A line's parts on the map. Each end that reaches the edge goes on straight outwards."""
        import shapely

        clipped = shapely.clip_by_rect(
            shapely.LineString(self.local(np.asarray(line, float))), *-self.half, *self.half
        )
        parts = []
        for part in shapely.get_parts(clipped):
            points = shapely.get_coordinates(part)
            ends = points[[0, -1]]
            past = np.abs(ends) - self.half
            outward = (past == past.max(axis=1, keepdims=True)) & (past > -self.margin) & (not part.is_closed)
            tips = ends + distance * np.sign(ends) * outward
            parts.append(self.centre + np.vstack([tips[0], points, tips[1]]) @ self.axes)
        return parts
