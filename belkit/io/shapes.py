"""Polygons and lines: typed in, or from CSV, GeoJSON, ZMAP+, a shapefile or a GeoPackage."""

import io
import json
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from belkit.io.crs import check_metres, horizontal, moved
from belkit.io.files import existing, reading, text_of
from belkit.io.maps import is_map
from belkit.io.parts import read_parts
from belkit.io.points import STICKS
from belkit.messages import few

Points = str | Path | Sequence[Sequence[float]] | np.ndarray

_SHAPEFILE, _GEOPACKAGE, _ZIP = b"\0\0\x27\x0a", b"SQLite format", b"PK\3\4"


def read_polygon(source: Points, folder: str | Path = ".", crs: Any = None) -> Any:
    """A shapely Polygon or MultiPolygon, in metres.

    `source` is a list of [x, y] or a file's path, relative to `folder`. A file that declares a coordinate
    system is transformed to `crs`. Parts that overlap are joined, and of bare rings, one inside another is a hole.
    """
    import shapely

    typed = not isinstance(source, str | Path)
    with reading(f"the polygon {source!s:.300}"):
        shapes = shapely.force_2d(_shapes(source, folder, crs, rings=True))
        areas = [_valid(shape) for shape in shapes if shape.geom_type == "Polygon"]
        rings = _rings([shape for shape in shapes if shape.geom_type == "LineString"])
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
        shapes = _shapes(source, folder, crs, rings=False)
        lines = shapely.get_parts([shape.boundary if shape.area else shape for shape in shapes])
        # Sticks run down a fault, far more steeply than any line on an aquifer's top.
        east, north, down = np.hstack(
            [np.diff(shapely.get_coordinates(line, include_z=True).T) for line in lines]
        )
        if np.mean(abs(down) > 0.4 * np.hypot(east, north)) > 0.5 and not shapely.is_closed(lines).any():
            raise ValueError(STICKS)
        if not shapely.length(lines).all():
            raise ValueError("a line needs at least two different points")
        return [shapely.get_coordinates(line) for line in lines]


def _shapes(source: Points, folder: str | Path, crs: Any, rings: bool) -> list[Any]:
    """Single LineStrings and Polygons, in the system `crs`."""
    import shapely

    if isinstance(source, str | Path):
        shapes, declared = _from_file(existing(Path(folder) / Path(source).expanduser()), rings)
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
        return shapely.transform(
            dense, lambda at: np.c_[moved(at[:, :2], own, top), at[:, 2:]], include_z=True
        )
    if own:
        check_metres(own, "The top declares no coordinate system to transform it to: give it in the top's")
    if _are_degrees(shapes):
        raise ValueError("its coordinates look like degrees. Give them in metres, in the maps' system")
    return shapes


def _rings(lines: list[Any]) -> list[Any]:
    """The points of each ring. Open lines that meet are one boundary, and any other lacks only its last side."""
    import shapely

    closed, loose = [line for line in lines if line.is_closed], [line for line in lines if not line.is_closed]
    merged = shapely.get_parts(shapely.line_merge(shapely.MultiLineString(loose)))
    if shapely.is_closed(merged).all():
        return [line.coords for line in (*closed, *merged)]
    ends = shapely.boundary(loose)
    openings = shapely.distance(shapely.get_point(loose, 0), shapely.get_point(loose, -1))
    for i, j in shapely.STRtree(ends).query(ends, "dwithin", openings / 20).T:
        if not loose[i].intersection(loose[j]).length:  # blocks side by side share an edge, and so its ends
            x, y = next(each for each in merged if not each.is_closed).coords[0]
            raise ValueError(
                f"its lines do not close: one ends at ({x:.0f}, {y:.0f}). "
                "Make their ends meet, or end each ring with its first point"
            )
    return [line.coords for line in lines]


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
    with np.errstate(invalid="ignore"):
        return shapely.LineString(np.array(points, dtype=float))


def _valid(polygon: Any) -> Any:
    """Traced outlines often have tiny loops, which are mended. A large one means points out of order."""
    import shapely

    mended = shapely.make_valid(polygon).buffer(0)
    if mended.area <= 1e-9 * polygon.length**2:
        raise ValueError("it has no area")
    if abs(mended.area - polygon.area) > 0.01 * mended.area:
        raise ValueError(f"it crosses itself ({shapely.is_valid_reason(polygon)}). Check the points' order")
    return mended


def _from_file(path: Path, rings: bool) -> tuple[Any, Any]:
    """The shapes, and the coordinate system that the file declares."""
    import shapely

    content = path.read_bytes()
    if content.startswith((_SHAPEFILE, _GEOPACKAGE, _ZIP)) and path.suffix.lower() != ".xlsx":
        return _from_gis(path, content)
    text = text_of(content)
    if text.startswith("{"):
        return _from_geojson(json.loads(text))
    if is_map(path):
        raise ValueError("it is a gridded map, not a list of points")
    return [shapely.LineString(part) for part in read_parts(path, rings)], None


def _from_geojson(document: dict) -> tuple[Any, Any]:
    """One that names no system is in degrees by its standard, though many are in the maps' metres."""
    import shapely

    try:
        geometries = [each.get("geometry", each) for each in document.get("features", [document])]
        shapes = shapely.from_geojson([json.dumps(each) for each in geometries if each])
        about = (document.get("crs") or {}).get("properties") or {}
    except (shapely.errors.GEOSException, AttributeError, TypeError) as error:
        raise ValueError(f"it is not valid GeoJSON ({error})") from error
    if about and not about.get("name") and not about.get("code"):
        raise ValueError("its coordinate system has no name. Name it like EPSG:23031")
    return shapes, about.get("name") or about.get("code") or (4326 if _are_degrees(shapes) else None)


def _from_gis(path: Path, content: bytes) -> tuple[Any, Any]:
    import shapely

    try:
        import pyogrio
    except ImportError as error:
        raise ValueError('shapefiles and GeoPackages need pyogrio: pip install ".[shapes]"') from error
    if not content.startswith(_GEOPACKAGE):
        content = _flat_zip(path, content)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        layers = [name for name, geometry in pyogrio.list_layers(content) if geometry]
        if len(layers) != 1:
            raise ValueError(
                f"it has {len(layers)} layers ({', '.join(layers)}). Export the one that you mean"
            )
        about, _, shapes, _ = pyogrio.raw.read(content, layer=layers[0], columns=[])
    return shapely.from_wkb(shapes), about["crs"]


def _flat_zip(path: Path, content: bytes) -> bytes:
    """A shapefile's files, zipped in no folder. GDAL gets them from memory, as some characters in a path mislead it."""

    def is_needed(file: Path) -> bool:
        return file.suffix.lower() in (".shp", ".shx", ".prj") and not file.name.startswith("._")  # macOS's

    if content.startswith(_SHAPEFILE):
        files = {
            file: file.read_bytes()
            for file in path.parent.iterdir()
            if file.stem == path.stem and is_needed(file)
        }
    else:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files = {Path(name): archive.read(name) for name in archive.namelist() if is_needed(Path(name))}
    shapefiles = [str(file) for file in files if file.suffix.lower() == ".shp"]
    if len(shapefiles) != 1:
        raise ValueError(
            f"it has {len(shapefiles)} shapefiles ({few(shapefiles)}). Give the one that you mean"
        )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as flat:
        for file in files:
            flat.writestr(f"shape{file.suffix.lower()}", files[file])
        if "shape.shx" not in flat.namelist():
            raise ValueError(f"its index {path.stem}.shx is missing. Keep a shapefile's files together")
    return buffer.getvalue()
