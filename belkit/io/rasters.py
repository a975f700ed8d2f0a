"""Write maps as GeoTIFF, NetCDF and contours, so that a GIS puts them in their place."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from belkit.io.crs import horizontal, moved
from belkit.io.files import on_disk

CONTOURS = 0.1, 0.5, 0.9


def georeferenced(dataset: xr.Dataset, crs: Any) -> xr.Dataset:
    """`dataset` with CF's attributes for x and y, and with its system as a coordinate, which slices keep."""
    dataset = dataset.copy()
    for axis in dataset.coords.keys() & {"x", "y"}:
        about = {"standard_name": f"projection_{axis}_coordinate", "axis": str(axis).upper(), "units": "m"}
        dataset[axis].attrs |= about
    if not (system := horizontal(crs)):
        return dataset
    for maps in dataset.data_vars.values():
        if {"x", "y"} <= set(maps.dims):
            maps.attrs |= {"grid_mapping": "spatial_ref", "crs": system.to_wkt()}
    return dataset.assign_coords(spatial_ref=((), 0, {"crs_wkt": system.to_wkt()}))


def write_netcdf(dataset: xr.Dataset, path: str | Path) -> None:
    """Write maps (..., y, x) in the coordinate system that any of them has."""
    crs = next(filter(None, map(_crs_of, [dataset, *dataset.data_vars.values()])), None)
    dataset = georeferenced(dataset.transpose(..., "y", "x"), crs).assign_attrs(Conventions="CF-1.8")
    dataset.to_netcdf(on_disk(path), engine="h5netcdf")


def write_geotiff(maps: xr.DataArray, path: str | Path) -> None:
    """Write a map (y, x), or maps (time, y, x) as a band per time, named by its `date` if it has one."""
    import rasterio

    maps = maps.transpose(..., "y", "x").sortby("x").sortby("y", ascending=False)
    x, y = maps.x.values, maps.y.values
    if maps.ndim > 3 or min(len(x), len(y)) < 2:
        raise ValueError(f"A GeoTIFF takes (y, x) or (time, y, x), at least 2 x 2, not {dict(maps.sizes)}.")
    dx, dy = np.ptp(x) / (len(x) - 1), np.ptp(y) / (len(y) - 1)
    transform = rasterio.Affine(dx, 0, x[0] - dx / 2, 0, -dy, y[0] + dy / 2)
    bands = np.array(maps.values, dtype=float, ndmin=3)
    with rasterio.MemoryFile() as file:
        layout = len(x), len(y), len(bands), _crs_of(maps), transform
        with file.open("GTiff", *layout, dtype="float64", nodata=np.nan, compress="deflate") as target:
            target.write(bands)
            if maps.ndim == 3:
                dated = "date" in maps.coords and maps["date"].ndim == 1
                target.descriptions = list(maps["date" if dated else maps.dims[0]].to_index().astype(str))
        on_disk(path).write_bytes(file.read())


def write_contours(chance: xr.DataArray, path: str | Path) -> None:
    """Write as GeoJSON the areas where `chance` (time, y, x) or (y, x) is at least 10%, 50% and 90%.

    Each has the properties `chance`, `year` and `date`. They are in degrees, as the format's standard has it,
    unless the maps have no coordinate system.
    """
    import shapely

    crs, features = horizontal(_crs_of(chance)), []
    for layer in chance.transpose(..., "y", "x") if chance.ndim == 3 else [chance]:
        when = {"year": layer["time"].item()} if "time" in layer.coords else {}
        when |= {"date": str(layer["date"].values)[:10]} if "date" in layer.coords else {}
        for level in CONTOURS:
            area = _at_least(layer, level)
            if not area.is_empty:
                area = shapely.transform(area, lambda xy: moved(xy, crs, horizontal(4326))) if crs else area
                about = {"chance": level} | when
                features.append({"type": "Feature", "properties": about, "geometry": area.__geo_interface__})
    # GDAL takes a file that names no system to be in degrees.
    local = (
        {} if crs else {"crs": {"type": "name", "properties": {"name": 'LOCAL_CS["map",UNIT["metre",1]]'}}}
    )
    on_disk(path).write_text(json.dumps({"type": "FeatureCollection", **local, "features": features}))


def _at_least(layer: xr.DataArray, level: float) -> Any:
    """The MultiPolygon inside a contour. A rim of zeros closes it at the map's edge."""
    import contourpy
    import shapely

    layer = layer.transpose("y", "x").sortby(["y", "x"]).fillna(0)
    x, y = (np.pad(layer[axis].values, 1, "reflect", reflect_type="odd") for axis in "xy")
    filled = contourpy.contour_generator(x, y, np.pad(layer.values, 1)).filled(level - 1e-6, np.inf)
    parts = (np.split(points, starts[1:-1]) for points, starts in zip(*filled, strict=True))
    return shapely.MultiPolygon([(rings[0], rings[1:]) for rings in parts])


def _crs_of(maps: Any) -> Any:
    return maps["spatial_ref"].attrs.get("crs_wkt") if "spatial_ref" in maps.coords else maps.attrs.get("crs")
