"""Read gridded maps: ESRI ASCII, GeoTIFF, IRAP, ZMAP+, Surfer and XYZ."""

import math
import re
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from belkit.grids import check_size, north_up
from belkit.io.crs import check_metres, check_same, horizontal
from belkit.io.files import existing, reading, text_of
from belkit.io.points import read_points
from belkit.io.rasters import write_geotiff as write_geotiff
from belkit.io.tables.text import as_numbers, is_text

# Values [j, i], the centre (x, y) of the first, and the steps in (x, y) for i and j as columns.
Grid = tuple[np.ndarray, Any, Any]

_ESRI_LINE = re.compile(r"(?i)\s*(ncols|nrows|[xy]ll(?:corner|center)|cellsize|dx|dy|nodata_value)\s+(\S+)")
_BINARY = {b"II*\0": "GTiff", b"MM\0*": "GTiff", b"II+\0": "GTiff", b"MM\0+": "GTiff"}
_BINARY |= {b"DSBB": "GSBG", b"DSRB": "GS7BG"}
_ONE_CELL = b"ncols 1\nnrows 1\nxllcorner 5\nyllcorner 5\ncellsize 1\n0.5\n"
_MARKERS = -999, -999.25, -9999, 9999, -32767, -32768, 32767, 65535, -99999, 99999, -999999, 999999, 9999900
_METRES = {
    r"(.*[ _-]|z|depth|tvd|tvdss)?(ft|feet|foot)(\W.*|_?us)?": 0.3048,
    "km|kilomet.*": 1000,
    "cm|centimet.*": 0.01,
    "mm|millimet.*": 0.001,
}


def read_map(path: str | Path, lengths: bool = True, crs: Any = None) -> xr.DataArray:
    """Read a map, whatever its extension.

    Returns a DataArray (y, x), north-up with y rising. Coordinates are cell centres, and NaN is outside.
    A rotated grid is resampled at about its own spacing, and `attrs["footprint"]` keeps its own corners.
    Values that the file declares to be in feet become metres, unless `lengths` is False, as for porosity.
    `attrs["crs"]` is the file's CRS as WKT, if any. A file that declares another system than `crs` is refused.
    """
    grid, own = read_grid(path, lengths, crs)
    with reading(f"the map {path}"):
        return north_up(*grid).rename(Path(path).name).assign_attrs({"crs": own.to_wkt()} if own else {})


def read_grid(path: str | Path, lengths: bool = True, crs: Any = None) -> tuple[Grid, Any]:
    """A map on the file's own grid, and the file's coordinate system."""
    file = existing(path)
    content = file.read_bytes()
    driver, parse = _BINARY.get(content[:4]), _parser(content)
    # GDAL reads words in a text grid as 0, so there it only interprets the side files, for a stand-in.
    stand_in = _ONE_CELL, "AAIGrid"
    with reading(f"the map {path}"), _opened(file, *((content, driver) if driver else stand_in)) as source:
        if own := horizontal(source.crs):
            check_metres(own)
        values, origin, steps = (
            _raster(source) if driver else parse(content) if parse else _xyz(file, lengths)
        )
        check_same(own, horizontal(crs), origin)
        values = _without_markers(values, source.nodata) * source.scales[0] + source.offsets[0]
        if lengths:
            values *= _metres_in(source.units[0] or (source.crs or {}).get("vunits") or "m")
    return (values, np.array(origin), np.array(steps)), own


def pinched_out(thickness: xr.DataArray) -> xr.DataArray:
    """A thickness with 0 for the negative values that gridding leaves where a formation pinches out."""
    negative, positive = int((thickness < 0).sum()), int((thickness > 0).sum())
    if negative > positive:
        raise ValueError(
            f"The thickness {thickness.name or 'map'} is negative in {negative / (negative + positive):.0%} of "
            "its cells. Is its sign reversed, or are the top and the base swapped?"
        )
    return thickness.copy(data=np.maximum(thickness.values, 0))


def is_map(path: Path) -> bool:
    """Whether a file holds a grid, rather than the points of a shape."""
    content = path.read_bytes()
    if content[:4] in _BINARY or _parser(content):
        return True
    with suppress(ValueError):
        return min(_xyz(path)[0].shape) > 2
    return False


@contextmanager
def _opened(path: Path, content: bytes, driver: str) -> Iterator[Any]:
    """`content` opened by GDAL beside the side files of `path`. In memory, so any path will do."""
    import rasterio

    files = {"map.dat": content}
    for suffix in ".prj", ".tfw", ".wld", ".aux.xml", ".msk":
        appended = suffix in (".aux.xml", ".msk")
        side_file = path.with_name((path.name if appended else path.stem) + suffix)
        if side_file.is_file():
            files[("map.dat" if appended else "map") + suffix.replace("tfw", "wld")] = side_file.read_bytes()
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore", category=UserWarning))
        folder = uuid.uuid4().hex
        held = [stack.enter_context(rasterio.MemoryFile(files[name], folder, name)) for name in files]
        yield stack.enter_context(held[0].open(driver=driver))


def _without_markers(values: np.ndarray, declared: float | None) -> np.ndarray:
    """NaN for no data. Files often leave their marker undeclared: it is told by standing far from the rest."""
    values[abs(values) >= 2**31 - 1] = np.nan  # from the ends of the integers up to 1e38
    if declared is not None:
        values[np.isclose(values, declared, rtol=1e-7, atol=0)] = np.nan
    rest = values[np.isfinite(values) & ~np.isin(values, _MARKERS)]
    if not rest.size:
        raise ValueError("it has no cell with a value. Check its no-data value")
    low, high = rest.min(), rest.max()
    for marker in _MARKERS:
        if max(low - marker, marker - high) > np.clip(high - low, abs(marker) / 10, abs(marker) / 2):
            values[values == marker] = np.nan
    return values


def _metres_in(unit: str) -> float:
    """1 for a unit that is no length, such as mD."""
    unit = unit.strip().lower()
    if re.search(r"^s$|\b([to]wt+|time|ms|m?sec|(milli)?seconds?)\b", unit):
        raise ValueError(f"its values are times, in {unit}. Convert it to depth")
    return next((metres for pattern, metres in _METRES.items() if re.fullmatch(pattern, unit)), 1.0)


def _raster(source: Any) -> Grid:
    check_size(*source.shape)
    has_alpha = source.count == 2 and source.colorinterp[1].name == "alpha"
    if source.count != 1 and not has_alpha:
        raise ValueError(f"it has {source.count} bands. Export the one band of values")
    if source.transform.is_identity:
        raise ValueError("it is a TIFF without coordinates. Export it as a GeoTIFF")
    values = source.read(1, masked=True).astype(float).filled(np.nan)
    if has_alpha:
        values[source.read(2) == 0] = np.nan
    a, b, c, d, e, f = source.transform[:6]
    return values, (c + (a + b) / 2, f + (d + e) / 2), [[a, b], [d, e]]


def _parser(content: bytes) -> Callable[[bytes], Grid] | None:
    if content.startswith(b"\0\0\0\x20\xff\xff\xfc\x1c"):  # 32 and -996
        return _irap_binary
    starts = {
        r"-996\s": _irap_ascii,
        _ESRI_LINE.pattern: _esri,
        "DSAA": _surfer,
        r"(?im)^\s*@.*,\s*GRID\b": _zmap,
    }
    head = re.sub(r"(?m)^[ \t]*!.*", "", text_of(content[:100_000])).lstrip()
    return next((parse for start, parse in starts.items() if re.match(start, head)), None)


def _numbers(text: str, count: int) -> np.ndarray:
    """Exactly `count` numbers, with NaN as C libraries and GRASS print it."""
    text = re.sub(r"(?i)-?1\.#\w+|nan\(\w*\)|null", "nan", text.replace(",", ".").replace("\u2212", "-"))
    words = text.split()
    if len(words) != count:
        raise ValueError(
            f"its header promises {count:,} values, but it has {len(words):,}. "
            "It is cut short or damaged: export it again"
        )
    return np.array(words, dtype=float)


def _values(text: str, rows: float, columns: float, no_data: float = np.nan) -> np.ndarray:
    if not (float(rows).is_integer() and float(columns).is_integer()):
        raise ValueError(f"its header gives {rows:g} x {columns:g} cells. Export it again")
    rows, columns = int(rows), int(columns)
    check_size(rows, columns)
    values = _numbers(text, rows * columns).reshape(rows, columns)
    return np.where(np.isclose(values, no_data, rtol=1e-7, atol=0), np.nan, values)


def _esri(content: bytes) -> Grid:
    text, fields, end = text_of(content), {}, 0
    while line := _ESRI_LINE.match(text, end):
        fields[line[1].lower()], end = _numbers(line[2], 1)[0], line.end()

    def field(*names: str) -> float:
        if not fields.keys() & names:
            raise ValueError(f"its ESRI ASCII header lacks {' or '.join(names)}. Export it again")
        return next(fields[name] for name in names if name in fields)

    dx, dy = field("cellsize", "dx"), field("cellsize", "dy")
    x = field("xllcorner", "xllcenter") + (dx / 2 if "xllcorner" in fields else 0)
    y = field("yllcorner", "yllcenter") + (dy / 2 if "yllcorner" in fields else 0)
    values = _values(text[end:], field("nrows"), field("ncols"), fields.get("nodata_value", -9999))
    return values[::-1], (x, y), np.diag([dx, dy])


def _zmap(content: bytes) -> Grid:
    text = text_of(content)
    _, head, body, *_ = (
        *re.split(r"(?m)^[ \t]*@.*", re.sub(r"(?m)^[ \t]*(!|\+(?![\d.])).*", "", text)),
        "",
        "",
    )
    header = [[field.strip() for field in line.split(",")] for line in head.splitlines() if line.strip()]
    if len(header) < 2 or len(header[0]) < 4 or len(header[1]) < 6:
        raise ValueError("its ZMAP+ header is incomplete. Export it again")
    _, null, null_text, decimals = header[0][:4]
    null = null or null_text or "1e30"
    if not re.fullmatch(r"[-+.\deE]+", null):
        body, null = body.replace(null, "nan"), "1e30"
    rows, columns, west, east, south, north = _numbers(" ".join(header[1][:6]), 6)
    # Fields have a fixed width, so a negative number may touch the one before it.
    values = _values(re.sub(r"(?<=\d)-", " -", body), columns, rows, float(null)).T[::-1]
    if "." not in body:  # the format implies the point
        values /= 10 ** int(decimals or 0)
    size, counts = np.array([east - west, north - south]), np.array([columns, rows])
    between_nodes, between_edges = size / np.maximum(counts - 1, 1), size / counts

    def usual(step: np.ndarray) -> bool:
        return abs(step[0] - step[1]) * rows <= 1 or np.allclose(step, step.round(), rtol=0, atol=1e-6)

    # GDAL gives the cells' outer edges, unless told to give the outer nodes as all others do. Its file
    # does not say which, so its default stands unless only nodes give square cells or whole metres.
    if re.search(r"Created\sby\sGDAL", text) and (usual(between_edges) or not usual(between_nodes)):
        return values, between_edges / 2 + (west, south), np.diag(between_edges)
    return values, (west, south), np.diag(between_nodes)


def _surfer(content: bytes) -> Grid:
    _, *header, body = text_of(content).split(maxsplit=9)
    columns, rows, west, east, south, north, _, _ = _numbers(" ".join(header), 8)
    steps = (east - west) / max(columns - 1, 1), (north - south) / max(rows - 1, 1)
    return _values(body, rows, columns), (west, south), np.diag(steps)


def _irap_ascii(content: bytes) -> Grid:
    *header, body = text_of(content).split(maxsplit=19)
    _, rows, dx, dy, x, _, y, _, columns, angle = _numbers(" ".join(header), 19)[:10]
    return _irap(_values(body, rows, columns), x, y, dx, dy, angle)


def _irap_binary(content: bytes) -> Grid:
    """Big-endian Fortran records, each between two copies of its length. The first three are the header."""
    records, start = [], 0
    while length := int.from_bytes(content[start : start + 4]):
        records.append(content[start + 4 : start + 4 + length])
        start += length + 8
    rows, columns = int.from_bytes(content[8:12]), int.from_bytes(content[44:48])
    check_size(rows, columns)
    body = b"".join(records[3:])
    if len(body) != 4 * rows * columns:
        raise ValueError(f"it does not hold the {rows} x {columns} values that it promises. Export it again")
    x, _, y, _, dx, dy, *_, angle = np.frombuffer(content[12:52], ">f4").astype(float)
    return _irap(np.frombuffer(body, ">f4").astype(float).reshape(rows, columns), x, y, dx, dy, angle)


def _irap(values: np.ndarray, x: float, y: float, dx: float, dy: float, angle: float) -> Grid:
    """IRAP grids turn anticlockwise about their first node; a negative dy flips them."""
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    values[abs(values) >= 9999900] = np.nan
    return values, (x, y), [[cos * dx, -sin * dy], [sin * dx, cos * dy]]


def _xyz(path: Path, lengths: bool = False) -> Grid:
    """Rows of x, y and a value, line by line of a grid along the compass. Absent nodes are outside."""
    try:
        table = read_points(path)
        x, y = table.pop("x").to_numpy(float), table.pop("y").to_numpy(float)
        table = table.loc[:, [not is_text(table[name]) for name in table]]
        if table.shape[1] != 1:
            raise ValueError("it needs one column of values beside x and y")
        z = as_numbers(table).to_numpy()[:, 0]
    except ValueError as error:
        raise ValueError(
            f"it is not ESRI ASCII, GeoTIFF, IRAP, ZMAP+ or Surfer, since it starts with "
            f"{text_of(path.read_bytes()[:30])!r}. Export it as one of these. It is not XYZ either: {error}"
        ) from error
    if lengths:  # the unit may be any word of a header such as depth_ft, Z (ft) or TWT
        z = z * math.prod(
            set(map(_metres_in, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(table.columns[0]))))
        )
    (i, dx), (j, dy) = _nodes(x), _nodes(y)
    in_order = any((np.diff(index) >= 0).all() for index in (i, -i, j, -j))
    if not in_order or len(np.unique([i, j], axis=1).T) < len(z) or len(z) < i.max() + j.max() + 2:
        raise ValueError("its points are not the nodes of a grid, each once and line by line")
    check_size(j.max() + 1, i.max() + 1)
    values = np.full((j.max() + 1, i.max() + 1), np.nan)
    values[j, i] = z
    return values, (x.min(), y.min()), np.diag([dx, dy])


def _nodes(positions: np.ndarray) -> tuple[np.ndarray, float]:
    """The index of each position along an evenly spaced axis, and its step."""
    gaps = np.diff(np.unique(positions))
    if gaps.size and np.isfinite(gaps).all():
        step = gaps.sum() / (gaps / gaps.min()).round().sum()
        index = (positions - positions.min()) / step
        if abs(index - index.round()).max() < 0.05 and index.max() < 1e9:
            return index.round().astype(int), step
    raise ValueError("its points are scattered, or on a rotated grid. Export it as IRAP or GeoTIFF")
