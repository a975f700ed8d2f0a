import json
import sys
import zipfile

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from belkit.io.maps import is_map
from belkit.io.shapes import read_lines, read_polygon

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
    (folder / "shape.txt").write_bytes(text.encode(errors="surrogateescape"))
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
        rows("{x},{y},10{part}", RINGS),
        rows("{x};{y};900.5;{part}000007", RINGS),
        rows("{x};{y};9{part}0.5;{part}07", RINGS, last=5),
        "vertex,x,y\n" + rows("{n},{x},{y}", RINGS),
        "x,y,name\n" + rows("{x},{y},PL{part}", RINGS) + "5260000,77650000,Total\n",
        "\n".join(rows("{x} {y}", [ring]) for ring in RINGS),
        rows("{x},{y},{part}\r\r", RINGS),
        "".join('4,1,"block"\n' + rows("{x},{y}", [ring]) for ring in RINGS),
        "! Sn\udcf8hvit\n@P, DATA, 80, 1\nSEG I.D., 1, 35\nY-LOCATION, 2, 2\nEASTING, 3, 1\n@\n"
        + rows(" {part}00 {y} {x}", RINGS),
        "# Petrel\nVERSION 1\nBEGIN HEADER\nY\nX\nZ\nINT,Poly\nEND HEADER\n"
        + rows("{y} {x} {z} {part}", RINGS),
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
    assert read_polygon(save(tmp_path, text)).equals(WHOLE)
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
        (geojson([OUTER], 999999), "999999' is unknown"),
        (geojson([OUTER], 2277), "foot"),
        (geojson([shapely.box(1, 58, 2, 59)]), "degree. The top declares no"),
        (geojson([OUTER.centroid]), "loose points"),
        (geojson([]), "lines or polygons"),
        ('{"type": "Polygon"}', "not valid GeoJSON"),
        ("lon,lat\n1,58\n2,58\n2,59\n", "one column x"),
        ("0,0,5\n900,0,500\n?900,900,700\n0,900,6\n", "900"),
        ("x[ft],y[ft]\n" + rows("{x},{y}"), "in metres"),
        ("0,0\n100,100\n100,0\n0,100\n", "no area|crosses itself"),
        (rows("{x},{y},8{part}0", RINGS), "line 5 may be a depth or the parts' id"),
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


@pytest.mark.parametrize("folder", ["", "licence/2030/"])
def test_a_shapefile_may_be_zipped(tmp_path, folder):
    write_gis(tmp_path / "a.shp")
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        for file in tmp_path.glob("a.*"):
            archive.write(file, folder + file.name)
            archive.writestr(f"__MACOSX/{folder}._{file.name}", "junk")
    assert read_polygon(tmp_path / "b.zip").equals(WHOLE)


WEST = [[451000, 6470500], [451000, 6472000], [451000, 6473500]]
EAST = [[453000, 6470500], [453100, 6472000], [453000, 6473500]]


def listed(points, row="{} {} 900"):
    return "".join(row.format(*point) + "\n" for point in points)


@pytest.mark.parametrize(
    "between",
    ["", "# next", ">", "END", "Fault 2", "NaN NaN NaN"]
    + [f"{mark} {mark} {mark}" for mark in (0, -1, -9999, 999.0, -999.25, 9999900, "1.70141e+38", "-1e30")],
)
def test_any_row_that_is_no_point_parts_two_faults(tmp_path, between):
    lines = read_lines(save(tmp_path, f"{listed(WEST)}{between}\n{listed(EAST)}{between}\n"))
    assert [line.tolist() for line in lines] == [WEST, EAST]


@pytest.mark.parametrize(
    "text",
    [
        "3,1\n" + listed(WEST, "{},{}") + "3,1\n" + listed(EAST, "{},{}"),
        "3\n" + listed(WEST) + "3\n" + listed(EAST),
        "West\n" + listed(WEST) + "East\n" + listed(EAST),
        "West fault\n" + listed(WEST) + "East fault\n" + listed(EAST),
        "x,y\n" + listed(WEST, "{},{}") + ",\n" + listed(EAST, "{},{}"),
        "x,y\n" + listed(WEST, "{},{}") + "x,y\n" + listed(EAST, "{},{}"),
        "name,x,y\nF1" + listed(WEST, ",{},{}") + "F2" + listed(EAST, ",{},{}"),
        "name,x,y\n" + listed(WEST, "F1,{},{}").replace("\n", "\n\n", 1) + listed(EAST, "F2,{},{}"),
        "zone,x,y\n" + listed(WEST, "F1,{},{}").replace("F1", "f1 ", 1) + listed(EAST, "F2,{},{}"),
    ],
)
def test_two_faults_stay_two(tmp_path, text):
    assert [line.tolist() for line in read_lines(save(tmp_path, text))] == [WEST, EAST]


STICKS = [
    [(451400 + 120 * n + 7 * k, 6470500 + 500 * k, 900 + 180 * n, k) for n in range(3)] for k in range(4)
]
STICK_ROWS = np.concatenate(STICKS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("X,Y,Z,name,stick id\n" + listed(STICK_ROWS, "{},{},{},F1,{}"), "sticks"),
        (listed(STICK_ROWS, "INLINE- 100 220 {} {} {} F1 {}"), "sticks"),
        (listed(STICK_ROWS, "{} {} {} {}"), "sticks"),
        (listed(STICK_ROWS, "{} {} {}"), "sticks"),
        (geojson([shapely.LineString(np.array(stick)[:, :3]) for stick in STICKS]), "sticks"),
        (
            "zone,x,y\n" + listed(WEST, "F1,{},{}") + listed(EAST, "F2,{},{}").replace("F2", "F3", 1),
            "line 5 ",
        ),
        (listed(WEST) + "453000\n" + listed(EAST), "line 4 "),
        (listed(WEST + EAST) + "2712100 38832000 5400\n", "line 7 "),
        ("4,1\n" + listed(WEST, "{},{}") + "3,1\n" + listed(EAST, "{},{}"), "line 1 "),
        (listed(WEST) + "\n" + listed(np.add(WEST, [0, 4500])), "before line 5 "),
    ],
)
def test_faults_that_could_be_misread_are_refused(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_lines(save(tmp_path, text))


def test_an_empty_line_within_a_ring_never_splits_it(tmp_path):
    corners = shapely.get_coordinates(OUTER.segmentize(1000))
    assert read_polygon(save(tmp_path, listed(corners[:3]) + "\n" + listed(corners[3:]))).equals(OUTER)
    assert read_polygon(save(tmp_path, listed(corners[:2]) + "\n" + listed(corners[2:-1]))).equals(OUTER)
    with pytest.raises(ValueError, match="before line 5 "):
        read_polygon(save(tmp_path, listed(corners[:3]) + "\n" + listed(corners[3:-1])))


@pytest.mark.parametrize("seed", range(3))
def test_a_boundary_may_be_drawn_as_open_lines_in_any_order(tmp_path, seed):
    rng, disc = np.random.default_rng(seed), OUTER.centroid.buffer(900, quad_segs=3)
    corners = shapely.get_coordinates(disc)
    sides = [corners[3 * n : 3 * n + 4][:: rng.choice([1, -1])] for n in rng.permutation(4)]
    table = "x,y,id\n" + "".join(listed(side, f"{{}},{{}},{n}") for n, side in enumerate(sides))
    for text in geojson(map(shapely.LineString, sides)), table:
        assert read_polygon(save(tmp_path, text)).area == pytest.approx(disc.area)
    for broken in sides[1:], [side + 3 * n for n, side in enumerate(sides)]:
        with pytest.raises(ValueError, match="do not close"):
            read_polygon(save(tmp_path, geojson(map(shapely.LineString, broken))))


def test_blocks_side_by_side_need_not_be_closed(tmp_path):
    blocks = [shapely.box(438_000, 6_470_000 + n, 439_000, 6_471_000 + n) for n in (0, 1000, 2000)]
    assert read_polygon(save(tmp_path, rows("{x},{y},{part}", blocks))).area == 3e6


def test_a_feature_may_have_no_geometry(tmp_path):
    document = json.loads(geojson([OUTER]))
    document["features"].append({"type": "Feature", "properties": {}, "geometry": None})
    assert read_polygon(save(tmp_path, json.dumps(document))).equals(OUTER)


def test_degrees_land_on_the_tops_projection(tmp_path):
    # UTM 31 has its central meridian at 3 E, where northing is 0.9996 of the meridian's arc: 6,654,073 m to 60 N.
    meridian = shapely.LineString([(3, 60), (3, 60.05)])
    for declared in None, 4326:
        (line,) = read_lines(save(tmp_path, geojson([meridian], declared)), crs="EPSG:32631")
        np.testing.assert_allclose(line[0], [500_000, 0.9996 * 6_654_072.8], atol=1)


def test_a_licence_in_another_datum_is_moved_and_one_in_the_tops_is_not(tmp_path):
    moved = read_polygon(save(tmp_path, geojson([OUTER], 32631)), crs="EPSG:23031")
    shift = shapely.get_coordinates(moved.centroid) - shapely.get_coordinates(OUTER.centroid)
    np.testing.assert_allclose(shift[0], [92, 214], atol=5)  # ED50 against WGS 84 in the North Sea
    for declared in 23031, None:
        assert read_polygon(save(tmp_path, geojson([OUTER], declared)), crs="EPSG:23031").equals(OUTER)
    assert read_polygon(write_gis(tmp_path / "a.shp"), crs="EPSG:23031").equals(WHOLE)
    with pytest.raises(ValueError, match="declares the right one"):
        read_polygon(save(tmp_path, geojson([OUTER], 4326)), crs="EPSG:23031")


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
    assert is_map(save(tmp_path, grid))
    rim = [(0, 0), (50, 0), (100, 0), (100, 50), (100, 100), (50, 100), (0, 100), (0, 50)]
    assert read_polygon(save(tmp_path, "".join(f"{x} {y} 1.5\n" for x, y in rim))).area == 100**2


def test_sleipners_outline_of_2010_has_three_holes(reference_data):
    outline = read_polygon(reference_data / "sleipner" / "L9")
    assert outline.area / 1e6 == pytest.approx(1.98, abs=0.005)
    assert sum(len(part.interiors) for part in outline.geoms) == 3
