"""The cells of a forward model's maps, with the wells on them: all that a quantity knows of the site."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from belkit.flow.aquifer import Aquifer
from belkit.flow.wells import Well

_NEAR = {"": (0, 0), " west": (0, -1), " east": (0, 1), " south": (-1, 0), " north": (1, 0)}


@dataclass(frozen=True, eq=False)
class Grid:
    """`aquifer` numbers the cells, and knows the faults and legacy wells.

    wells_move: whether the wells' positions differ between members.
    lacking: by the name of a scenario's map, the cells (cells,) where it has no aquifer.
    brine_density: in kg/m3.
    has_above: whether the legacy wells lead to an aquifer whose pressure is followed.
    """

    aquifer: Aquifer
    wells: tuple[Well, ...] = ()
    wells_move: bool = False
    lacking: dict[str | None, np.ndarray] = field(default_factory=dict)
    brine_density: float = np.nan
    has_above: bool = False

    @classmethod
    def of_map(cls, example: xr.DataArray) -> "Grid":
        """The cells in which a map (y, x) has values. Their rock is a stand-in, which nothing reads."""
        return cls(Aquifer(example.where(example.isnull(), 1000.0), thickness=1, porosity=1, permeability=1))

    @property
    def crs(self) -> Any:
        return self.aquifer.top.attrs.get("crs")

    @property
    def count(self) -> int:
        return len(self.aquifer.positions)

    @property
    def cell_size(self) -> float:
        """The shorter side of a cell, in m."""
        return min(self.aquifer.spacing)

    @property
    def cell_area(self) -> float:
        """In m2."""
        return float(np.prod(self.aquifer.spacing))

    @cached_property
    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x and the y of each cell."""
        rows, columns = self.aquifer.positions.T
        return self.aquifer.axes[0][columns], self.aquifer.axes[1][rows]

    @cached_property
    def rim(self) -> np.ndarray:
        """Which cells (cells,) lie on the aquifer's boundary."""
        from scipy.ndimage import binary_erosion

        return ~binary_erosion(self.aquifer.inside)[self.aquifer.inside]

    @cached_property
    def injectors(self) -> tuple[Well, ...]:
        return tuple(well for well in self.wells if np.max(well.rate) > 0)

    @cached_property
    def near_injectors(self) -> dict[str, int]:
        """The cell of each injector, and those of its four neighbours that are in the aquifer."""
        numbers = np.pad(self.aquifer.as_array(np.arange(self.count)), 1, constant_values=np.nan)
        cells = {}
        for position, well in enumerate(self.injectors, 1):
            name = f"well {position}" if len(self.injectors) > 1 else "well"
            row, column = self.aquifer.locate(well.x, well.y)
            for side, (up, right) in _NEAR.items():
                if np.isfinite(cell := numbers[row + 1 + up, column + 1 + right]):
                    cells[name + side] = int(cell)
        return cells

    def cell(self, x: float, y: float) -> int:
        """The cell of a place that every scenario has."""
        cell = self.aquifer.cell(x, y, "The place")
        for file, lacks in self.lacking.items():
            if lacks[cell]:
                raise ValueError(f"the place is outside the aquifer of {file}.")
        return cell

    def as_maps(self, values: np.ndarray, times: np.ndarray) -> xr.DataArray:
        """Values (times, cells) as maps (time, y, x), NaN outside the aquifer."""
        x, y = self.aquifer.axes
        coords = {"time": times, "y": y, "x": x}
        return xr.DataArray(self.aquifer.as_array(values), coords, attrs=self.aquifer.top.attrs)

    def coordinates(self) -> dict[str, Any]:
        """Those of stored runs whose maps are along `cell`."""
        x, y = self.aquifer.axes
        cells = np.flatnonzero(self.aquifer.inside).astype(np.int32)
        return {
            "x": ("x", x, {"units": "m"}),
            "y": ("y", y, {"units": "m"}),
            "cell": ("cell", cells, {"compress": "y x"}),
        }

    def signed_distance(self, plume: np.ndarray, reach: float, seen: Any = True) -> np.ndarray:
        """Metres (..., cells) from the edge of a plume (..., cells): positive inside, and at most `reach` either way.

        Cells that are not `seen` belong to neither side.
        """
        from scipy.ndimage import distance_transform_edt

        aquifer, distances, seen = self.aquifer, np.empty(plume.shape), np.broadcast_to(seen, plume.shape)

        def distance_to(cells: np.ndarray) -> np.ndarray:
            if not cells.any():
                return np.full(len(cells), reach)
            between_centres = distance_transform_edt(aquifer.as_array(cells) != 1, aquifer.spacing[::-1])
            return np.clip(between_centres[aquifer.inside] - self.cell_size / 2, 0, reach)

        for index in np.ndindex(plume.shape[:-1]):
            inside = plume[index] > 0
            distances[index] = distance_to(seen[index] & ~inside) - distance_to(seen[index] & inside)
        return distances
