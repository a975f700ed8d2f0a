"""Coordinate systems. GDAL parses their names, and moves points between them."""

from typing import Any

import numpy as np


def horizontal(name: Any) -> Any:
    """A declared system as rasterio's CRS, without its vertical part. None if it has no place on the Earth."""
    from rasterio.crs import CRS

    if not name:
        return None
    try:
        about = CRS.from_user_input(name).to_dict(projjson=True)
    except ValueError as error:
        raise ValueError(f"the coordinate system {name!r} is unknown. Name it like EPSG:23031") from error
    crs = CRS.from_user_input(about["components"][0] if "components" in about else name)
    is_local = not (crs.is_projected or crs.is_geographic) and crs.units_factor[1] == 1
    return None if is_local or _name(crs).startswith("Undefined") else crs  # GeoPackage's word for none


def check_metres(crs: Any, advice: str = "Reproject it to metres, for example to UTM") -> None:
    """Refuse a system whose x and y are not metres on the ground."""
    (unit, metres), terms = crs.units_factor, crs.to_dict()
    if crs.is_geographic or metres != 1:
        raise ValueError(f"its coordinates' unit is the {unit}. {advice}")
    if terms.get("proj") in ("merc", "webmerc") and not terms.get("lat_ts") and terms.get("k", 1) == 1:
        raise ValueError(f"it is in Web Mercator or World Mercator, which stretch lengths. {advice}")


def check_same(crs: Any, top: Any, point: Any) -> None:
    """Refuse a map in another system than the top's. Two spellings of one system put `point` in one place."""
    if crs and top and np.linalg.norm(moved(np.array([point]), crs, top) - point) > 1:
        raise ValueError(
            f"its coordinate system is {_name(crs)}, but the top's is {_name(top)}. "
            "Reproject it to the top's, with QGIS or gdalwarp"
        )


def moved(points: np.ndarray, crs: Any, to: Any) -> np.ndarray:
    """Points (n, 2) in another system. Degrees are longitude, then latitude."""
    from rasterio._err import CPLE_BaseError
    from rasterio.warp import transform

    try:
        return np.transpose(transform(crs, to, *points.T))
    except CPLE_BaseError as error:
        raise ValueError(
            f"its points cannot be moved from its coordinate system, {_name(crs)}, to {_name(to)}. "
            "Check that it declares the right one"
        ) from error


def _name(crs: Any) -> str:
    return crs.to_wkt().split('"')[1]
