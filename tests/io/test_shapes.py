import json
import sys
import zipfile

import numpy as np
import pytest
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from belkit.io.shapes import read_lines, read_outline_or_map, read_polygon

OUTER = shapely.box(438_000.5, 6_470_000.5, 439_000.5, 6_472_000.5)
HOLE = shapely.box(438_200, 6_470_200, 438_400, 6_470_400)
APART = shapely.box(440_000, 6_470_000, 440_100, 6_470_100)
WHOLE = (OUTER - HOLE) | APART


def rows(row, rings=(OUTER,), last=4):
    return "".join(
        row.format(x=x, y=y, part=part, n=n, z=800 + n) + "\n"
        for part, ring in enumerate(rings, 1)
        for n, (x, y) in enumerate(ring.exterior.coords[:last])
    )


def save(folder, text):
    (folder / "shape.txt").write_bytes(text.encode())
    return folder / "shape.txt"


@given(st.integers(3, 40), st.floats(100, 1e5), st.booleans())
def test_a_typed_regular_polygon_has_its_area(corners, radius, clockwise):
    angles = 2 * np.pi * np.arange(corners) / corners * (-1 if clockwise else 1)
    polygon = read_polygon((radius * np.c_[np.cos(angles), np.sin(angles)]).tolist())
    assert polygon.area == pytest.approx(corners / 2 * radius**2 * np.sin(2 * np.pi / corners))


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([], "three points"),
        ([[0, 0], [100, 0], [0, 0]], "three different points"),
        ([[0, 0], [100, 0], [200, 0]], "no area"),
        ([[0, 0], [100, 100], [100, 0], [0, 100]], "crosses itself"),
        ([[0, 0], [900, 0], [900, 900], [0, 900], [-1, -1], [-1, 1]], "crosses itself"),
        ([[0, 0], [100, np.nan], [0, 100]], "not a number"),
        ([[0, 0], [100], [0, 100]], r"\[x, y\]"),
        ([[1.9, 58.3], [2.0, 58.3], [2.0, 58.4]], "degrees"),
    ],
)
def test_a_typed_polygon_that_makes_no_sense_is_refused(points, cause):
    with pytest.raises(ValueError, match=f"the polygon .*{cause}"):
        read_polygon(points)


def test_a_line_keeps_its_points_and_needs_two():
    (line,) = read_lines([[11200, 0], [11200, 14400]])
    assert line.tolist() == [[11200, 0], [11200, 14400]]
    with pytest.raises(ValueError, match="two different points"):
        read_lines([[500, 500], [500, 500]])


@pytest.mark.parametrize(
    "text",
    [
        rows("{x},{y}"),
        rows("{x} {y} {z}", last=5),
        rows("{n},{x},{y}"),
        rows("{x};{y}").replace(".", ","),
        rows("{x}\t{y}\t{z}").replace(".", ","),
        "\ufeffNorthing (m);Easting (m)\r\n" + rows("{y};{x}\r").replace(".", ","),
        "Corner,X,Y\n" + rows("P{n}, {x}, {y}"),
        ",x,y\n" + rows("{n},{x},{y}"),
        "Northing,Easting,Depth\n" + rows("{y},{x},{z}"),
        "id,UTM_X,UTM_Y\n" + rows("{n},{x},{y}"),
    ],
)
def test_a_table_gives_one_polygon_however_it_is_saved(tmp_path, text):
    assert read_polygon(save(tmp_path, text).name, tmp_path).equals(OUTER)


ZMAP = "! RMS\n@FREE POINT, DATA, 80, 1\nX (EASTING), 1, 1\nY (NORTHING), 2, 2\nZ VALUE, 3, 3\nSEG I.D., 4, 35\n@\n"
RINGS = HOLE, OUTER, APART


@pytest.mark.parametrize(
    "text",
    [
        rows("{x},{y},{part}", RINGS),
        rows("{part},{x},{y},{z}", RINGS),
        rows("{x},{y}", RINGS, last=5),
        "licence,x,y\n" + rows("PL{part},{x},{y}", RINGS),
        "x,y,z,poly_id\n" + rows("{x},{y},{z},10{part}", RINGS),
        "999.0 999.0 999.0\n".join(rows("{x} {y} {z}", [ring]) for ring in RINGS),
        ZMAP + rows("  {x}  {y}  {z}  {part}", RINGS),
        shapely.to_geojson(WHOLE),
    ],
)
def test_parts_are_told_apart_and_a_ring_inside_another_is_a_hole(tmp_path, text):
    assert read_outline_or_map(save(tmp_path, text)).equals(WHOLE)
    assert len(read_lines(tmp_path / "shape.txt")) == 3


def geojson(shapes, crs=None):
    features = [
        {"type": "Feature", "properties": {}, "geometry": shapely.geometry.mapping(s)} for s in shapes
    ]
    named = {"crs": {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{crs}"}}} if crs else {}
    return json.dumps({"type": "FeatureCollection", "features": features} | named)


def test_a_feature_inside_another_is_no_hole(tmp_path):
    assert read_polygon(save(tmp_path, geojson([OUTER, HOLE], 23031))).equals(OUTER)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (geojson([OUTER], 3857), "Web Mercator"),
        (geojson([OUTER], 2277), "foot"),
        (geojson([shapely.box(1, 58, 2, 59)]), "degree. The top declares no"),
        (geojson([OUTER.centroid]), "loose points"),
        (geojson([]), "lines or polygons"),
        ('{"type": "Polygon"}', "not valid GeoJSON"),
        ("lon,lat\n1,58\n2,58\n2,59\n", "one column x"),
        ("0,0,5\n900,0,500\n?900,900,700\n0,900,6\n", "900"),
        ("x[ft],y[ft]\n" + rows("{x},{y}"), "in metres"),
        ("0,0\n100,100\n100,0\n0,100\n", "no area|crosses itself"),
        (rows("{x},{y},80{part}", RINGS), "depth or the parts' id"),
        ("ncols 1\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 1\n1", "gridded map"),
    ],
)
def test_a_file_that_makes_no_sense_is_refused_by_name(tmp_path, text, cause):
    with pytest.raises(ValueError, match=f"shape.txt: .*({cause})"):
        read_polygon(save(tmp_path, text))


def write_gis(path, crs="EPSG:23031", **options):
    raw = pytest.importorskip("pyogrio.raw")
    shapes = np.array([WHOLE.wkb], dtype=object)
    raw.write(str(path), shapes, [], [], geometry_type="MultiPolygon", crs=crs, **options)
    return path


@pytest.mark.parametrize("name", ["a.shp", "a.gpkg"])
def test_gis_files_are_read_unless_in_web_mercator(tmp_path, name):
    (tmp_path / "plain").mkdir()
    write_gis(tmp_path / "plain" / name)
    folder = (tmp_path / "plain").rename(tmp_path / "Snøhvit {1}!")
    assert read_polygon(name, folder).equals(WHOLE)
    with pytest.raises(ValueError, match="Web Mercator"):
        read_polygon(write_gis(tmp_path / name, "EPSG:3857"))


def test_a_shapefile_may_be_zipped(tmp_path):
    write_gis(tmp_path / "a.shp")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        for file in tmp_path.glob("a.*"):
            archive.write(file, file.name)
    assert read_polygon(tmp_path / "b.zip").equals(WHOLE)


def test_several_layers_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    for layer in "licence", "plume":
        write_gis(tmp_path / "a.gpkg", layer=layer)
    with pytest.raises(ValueError, match="licence, plume"):
        read_polygon(tmp_path / "a.gpkg")
    monkeypatch.setitem(sys.modules, "pyogrio", None)
    with pytest.raises(ValueError, match=r'pip install "\.\[shapes\]"'):
        read_polygon(tmp_path / "a.gpkg")


def test_three_columns_are_a_map_only_if_they_run_through_a_grid(tmp_path):
    grid = "".join(f"{50 * i} {50 * j} 1.5\n" for j in range(3) for i in range(4))
    assert isinstance(read_outline_or_map(save(tmp_path, grid)), xr.DataArray)
    rim = [(0, 0), (50, 0), (100, 0), (100, 50), (100, 100), (50, 100), (0, 100), (0, 50)]
    assert read_outline_or_map(save(tmp_path, "".join(f"{x} {y} 1.5\n" for x, y in rim))).area == 100**2


def test_sleipners_outline_of_2010_has_three_holes(reference_data):
    outline = read_outline_or_map(reference_data / "sleipner" / "L9")
    assert outline.area / 1e6 == pytest.approx(1.98, abs=0.005)
    assert sum(len(part.interiors) for part in outline.geoms) == 3
