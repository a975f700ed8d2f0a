"""From a study file's [aquifer] to the base-case Aquifer."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from belkit.flow.grids import align, coarsen
from belkit.flow.model import Aquifer, depths
from belkit.io.atlas import read_formation
from belkit.io.maps import read_map
from belkit.study.settings import AquiferSettings
from belkit.study.synthetic import synthetic_maps

# Where a base meets the top, the formation has pinched out. Left out, such cells would be an open boundary.
_PINCH_OUT = 0.01  # m


def build_aquifer(settings: AquiferSettings, folder: Path) -> Aquifer:
    def load(value: float | str) -> float | xr.DataArray:
        return read_map(folder / Path(value).expanduser()) if isinstance(value, str) else value

    thickness: float | xr.DataArray
    if settings.formation:
        atlas = settings.atlas
        source = atlas if atlas is None or "://" in atlas else folder / Path(atlas).expanduser()
        top, thickness = read_formation(settings.formation, source)
    elif settings.top:
        top = xr.DataArray(load(settings.top))
    else:
        top, thickness = synthetic_maps()
    if settings.base:
        thickness = _between(top, xr.DataArray(load(settings.base)))
    if settings.thickness is not None:
        thickness = load(settings.thickness)
    aquifer = Aquifer(top, thickness, load(settings.porosity), load(settings.permeability), settings.closed)
    names = "top", "thickness", "porosity", "permeability"
    maps: dict[str, Any] = {name: coarsen(getattr(aquifer, name), settings.coarsen) for name in names}
    aquifer = replace(aquifer, **maps)
    aquifer.check_size()
    return aquifer


def _between(top: xr.DataArray, base: xr.DataArray) -> xr.DataArray:
    thickness = depths(align(base.rename("base"), top.rename("top")).values, "base") - depths(top.values)
    if np.nanmedian(thickness) <= 0:
        raise ValueError("Over most of the map the base is not below the top. Are the two swapped?")
    return top.copy(data=np.maximum(thickness, _PINCH_OUT))
