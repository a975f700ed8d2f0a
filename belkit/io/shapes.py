"""Polygons and lines: typed in, or from CSV, GeoJSON, ZMAP+, a shapefile or a GeoPackage."""

import io
import json
import re
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from belkit.io.crs import check_metres, horizontal, moved
from belkit.io.files import existing, reading, text_of
from belkit.io.maps import is_map, read_map, read_points, zmap_sections
from belkit.io.names import key, split_unit

Points = str | Path | Sequence[Sequence[float]] | np.ndarray

_SHAPEFILE, _GEOPACKAGE, _ZIP = b"\0\0\x27\x0a", b"SQLite format", b"PK\3\4"
_ID = r"(f|object|part|seg|segment|poly|polygon|ring|line|fault|shape|feature)?(i\.?d\.?|no|nr|number|index|name)?"
_Z = r"z$|zvalue|depth|elev|tvd|height|throw"


def read_polygon(source: Points, folder: str | Path = ".", crs: Any = None) -> Any:
    """A shapely Polygon or MultiPolygon, in metres.

    `source` is a list of [x, y] or a file's path, relative to `folder`. Parts that overlap are joined.
    Where a file has only rings, one that lies inside another is a hole.
    """
    import shapely

    typed = not isinstance(source, str | Path)
    with reading(f"the polygon {source!s:.300}"):
        shapes = _shapes(source, folder, crs)
        areas = [_valid(shape) for shape in shapes if shape.geom_type == "Polygon"]
        rings = [shape.coords for shape in shapes if shape.geom_type == "LineString"]
        if any(len(set(ring)) < 3 for ring in rings):
            raise ValueError("a polygon needs at least three different points")
        if typed and not shapely.LinearRing(rings[0]).is_simple and shapes[0].convex_hull.area:
            raise ValueError("it crosses itself. Give the corners in order around it")
        nested = shapely.Polygon()
        for ring in sorted((_valid(shapely.Polygon(ring)) for ring in rings), key=lambda ring: -ring.area):
            is_hole = nested.covers(ring) and not nested.equals(ring)
            nested = nested - ring if is_hole else nested | ring
        return shapely.union_all([*areas, nested])


def read_lines(source: Points, folder: str | Path = ".", crs: Any = None) -> list[np.ndarray]:
    """Lines, each (points, 2) in metres, from a source as for `read_polygon`. A polygon gives its rings."""
    import shapely

    with reading(f"the line {source!s:.300}"):
        shapes = _shapes(source, folder, crs)
        lines = shapely.get_parts([shape.boundary if shape.area else shape for shape in shapes])
        if not shapely.length(lines).all():
            raise ValueError("a line needs at least two different points")
        return [shapely.get_coordinates(line) for line in lines]


def read_outline_or_map(path: str | Path) -> Any:
    """What a survey's file holds: a map as a DataArray (y, x), or an outline as a shapely polygon."""
    return read_map(path) if is_map(existing(path)) else read_polygon(path)


def _shapes(source: Points, folder: str | Path, crs: Any) -> list[Any]:
    """Single LineStrings and Polygons, in the system `crs`."""
    import shapely

    if isinstance(source, str | Path):
        shapes, declared = _from_file(existing(Path(folder) / Path(source).expanduser()))
    else:
        shapes, declared = [_line(source)], None
    shapes = [shape for shape in shapely.get_parts(shapely.get_parts(shapes)) if not shape.is_empty]
    if not shapes or any(shape.geom_type == "Point" for shape in shapes):
        raise ValueError("it must hold lines or polygons, and no loose points")
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise ValueError("a coordinate is not a number")
    own, top = horizontal(declared), horizontal(crs)
    if own and top:
        # An edge that is straight in degrees is curved on the map.
        dense = shapely.segmentize(shapes, 0.1) if own.is_geographic and _are_degrees(shapes) else shapes
        return list(shapely.transform(dense, lambda points: moved(points, own, top)))
    if own:
        check_metres(own, "The top declares no coordinate system to transform it to: give it in the top's")
    if _are_degrees(shapes):
        raise ValueError("its coordinates look like degrees. Give them in metres, in the maps' system")
    return list(shapely.force_2d(shapes))


def _are_degrees(shapes: Any) -> bool:
    import shapely

    points = shapely.get_coordinates(shapes)
    return points.size > 0 and abs(points).max() <= 360 and 0 < np.ptp(points, axis=0).max() < 10


def _line(points: Any) -> Any:
    import shapely

    if len(points) < 2 or any(np.shape(point) != (2,) for point in points):
        raise ValueError(
            "each part must be a list of [x, y]: two points for a line, three points for a polygon"
        )
    points = np.array(points, dtype=float)
    if not np.isfinite(points).all():
        raise ValueError("a coordinate is missing or not a number")
    return shapely.LineString(points)


def _valid(polygon: Any) -> Any:
    """Traced outlines often have tiny loops, which are mended. A large one means points out of order."""
    import shapely

    mended = shapely.make_valid(polygon).buffer(0)
    if mended.area <= 1e-9 * polygon.length**2:
        raise ValueError("it has no area")
    if abs(mended.area - polygon.area) > 0.01 * mended.area:
        raise ValueError(f"it crosses itself ({shapely.is_valid_reason(polygon)}). Check the points' order")
    return mended


def _from_file(path: Path) -> tuple[Any, Any]:
    """The shapes, and the coordinate system that the file declares."""
    content = path.read_bytes()
    if content.startswith((_SHAPEFILE, _GEOPACKAGE, _ZIP)) and path.suffix.lower() != ".xlsx":
        return _from_gis(path, content)
    text = text_of(content)
    if text.startswith("{"):
        return _from_geojson(json.loads(text))
    if is_map(path):
        raise ValueError("it is a gridded map, not a list of points")
    if re.search(r"(?m)^[ \t]*@", text):
        header, body = zmap_sections(text)
        table = pd.read_csv(io.StringIO(body), sep=r"\s+", header=None)
        ids = [table[column] for column, field in enumerate(header) if field[0].upper().startswith("SEG")]
        return _split(table.iloc[:, :2].to_numpy(float), ids), None
    table = read_points(path)
    others = table.drop(columns=["x", "y"])
    return _split(
        table[["x", "y"]].to_numpy(float), [others[name] for name in others if _is_id(others[name])]
    ), None


def _from_geojson(document: dict) -> tuple[Any, Any]:
    """One that names no system is in degrees by its standard, though many are in the maps' metres."""
    import shapely

    try:
        geometries = [each.get("geometry", each) for each in document.get("features", [document])]
        shapes = shapely.from_geojson([json.dumps(each) for each in geometries if each])
        about = (document.get("crs") or {}).get("properties") or {}
    except (shapely.errors.GEOSException, AttributeError, TypeError) as error:
        raise ValueError(f"it is not valid GeoJSON ({error})") from error
    return shapes, about.get("name") or about.get("code") or (4326 if _are_degrees(shapes) else None)


def _is_id(column: pd.Series) -> bool:
    """Whether a column tells parts apart, unlike a depth, a note or a count of the points."""
    name = key(split_unit(str(column.name))[0])
    runs = column.ffill().ne(column.ffill().shift()).cumsum().value_counts()
    if re.fullmatch(_ID, name):
        return runs.max() > 1
    if re.match(_Z, name) or runs.min() < 2 or len(runs) == 1 or column.isna().any():
        return False
    if pd.api.types.is_numeric_dtype(column) and not column.isin(range(len(column))).all():
        raise ValueError("one of its columns may be a depth or the parts' id. Head it z or id")
    return True


def _split(points: np.ndarray, ids: list[pd.Series]) -> list[Any]:
    """A part ends where an id changes, where it closes, or at a row of 999 (IRAP's mark) or 1e30 (ZMAP+'s)."""
    codes = [column.ffill().factorize()[0] for column in ids]
    parts: list[list[list[float]]] = [[]]
    for row, point in enumerate(points.tolist()):
        is_mark = point in ([999, 999], [-999, -999], [-999.25, -999.25], [1e30, 1e30])
        is_closed = len(parts[-1]) > 3 and parts[-1][0] == parts[-1][-1] != point
        if is_mark or is_closed or any(code[row] != code[row - 1] for code in codes):
            parts.append([])
        if not is_mark:
            parts[-1].append(point)
    return [_line(part) for part in parts if part]


def _from_gis(path: Path, content: bytes) -> tuple[Any, Any]:
    import shapely

    try:
        import pyogrio
    except ImportError as error:
        raise ValueError('shapefiles and GeoPackages need pyogrio: pip install ".[shapes]"') from error
    if content.startswith(_SHAPEFILE):
        # GDAL gets the files from memory, since it gives meanings to some characters in a path.
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for file in path.parent.iterdir():
                if file.stem == path.stem and file.suffix.lower() in (".shp", ".shx", ".prj"):
                    archive.writestr(f"shape{file.suffix.lower()}", file.read_bytes())
            if "shape.shx" not in archive.namelist():
                raise ValueError(f"its index {path.stem}.shx is missing. Keep a shapefile's files together")
        content = buffer.getvalue()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        layers = [name for name, geometry in pyogrio.list_layers(content) if geometry]
        if len(layers) != 1:
            raise ValueError(
                f"it has {len(layers)} layers ({', '.join(layers)}). Export the one that you mean"
            )
        about, _, shapes, _ = pyogrio.raw.read(content, layer=layers[0], columns=[])
    return shapely.from_wkb(shapes), about["crs"]
