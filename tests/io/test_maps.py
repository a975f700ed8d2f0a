import os
import subprocess
import sys

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from hypothesis import given
from hypothesis import strategies as st
from rasterio.transform import Affine

from belkit import read_map
from belkit.grids import align, as_map, coarsen
from belkit.io.maps import pinched_out, write_geotiff

ESRI = (
    "ncols 3\nnrows 2\nxllcorner 100\nyllcorner 200\ncellsize 10\nNODATA_value -9999\n1.5 2 -9999\n4 5 6.1\n"
)
SOUTH_FIRST = [[4, 5, 6.1], [1.5, 2, np.nan]]


def plane(x, y):
    return 800 + 0.01 * x - 0.02 * y


def plane_map(x, y):
    return as_map(plane(x[None, :], y[:, None]), x, y)


def read_text(folder, text):
    (folder / "map").write_bytes(text.encode())
    return read_map(folder / "map")


def write_raster(path, values, transform, driver="GTiff", crs=None, **options):
    bands = np.array(values, ndmin=3)
    count, height, width = bands.shape
    with rasterio.open(path, "w", driver, width, height, count, crs, transform, "float64", **options) as file:
        file.write(bands)
    return path


@pytest.mark.parametrize(
    "text",
    [
        ESRI,
        ESRI.upper(),
        ESRI.replace(".", ","),
        ESRI.replace("llcorner 100", "llcenter 105").replace("llcorner 200", "llcenter 205"),
        ESRI.replace("-9999", "-1e100"),
        ESRI.replace("-9999", "nan"),
        ESRI.replace("NODATA_value -9999\n", ""),
        *(
            ESRI.replace("2 -9999", f"2 {word}")
            for word in ("null", "-1.#IND", "-nan(ind)", "inf", "-3.4e38")
        ),
        ESRI.replace("1.5 2 ", "1.5\n2\t"),
        "\ufeff\r\n" + ESRI.replace("\n", " \r\n"),
    ],
)
def test_esri_ascii_gives_cell_centres_with_y_rising_however_it_is_spelled(tmp_path, text):
    grid = read_text(tmp_path, text)
    assert (grid.dims, list(grid.x), list(grid.y)) == (("y", "x"), [105, 115, 125], [205, 215])
    np.testing.assert_array_equal(grid, SOUTH_FIRST)


def test_esris_default_marker_holds_even_among_deep_elevations(tmp_path):
    assert read_text(tmp_path, ESRI[: ESRI.index("NODATA")] + "-9999" + " -9900" * 5).count() == 5


def test_esri_cells_may_be_rectangles(tmp_path):
    grid = read_text(tmp_path, ESRI.replace("cellsize 10", "dx 10\ndy 4"))
    assert (list(grid.x), list(grid.y)) == ([105, 115, 125], [202, 206])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ESRI[:-5], "promises 6 values, but it has 5"),
        (ESRI + "7", "promises 6 values, but it has 7"),
        (ESRI.replace("6.1", "six"), "'six'"),
        (ESRI.replace("cellsize 10\n", ""), "lacks cellsize"),
        (ESRI.replace("cellsize 10", "cellsize 0"), "no size"),
        (ESRI.replace("ncols 3", "ncols 3000000000"), "coarser map"),
        ("x,y,z\n1,2,3\n", "scattered"),
        ("0 0 1\n10 0 1\n23 0 1\n0 10 1\n10 10 1\n23 10 1\n", "scattered"),
        ("0 0 1\n10 0 1\n0 10 1\n10 10 1\n10 10 2\n", "each once"),
        ("DSAA\n2 2\n0 10\n0 10\n1 4\n1 2 3\n", "promises 4 values, but it has 3"),
        ("@map, GRID, 4\n15, 1e30, , 4, 1\n", "header is incomplete"),
        (ESRI[: ESRI.index("1.5")] + "-9999 " * 6, "no cell with a value"),
        ('<VRTDataset rasterXSize="1" rasterYSize="1"/>', "not ESRI ASCII"),
        ("", "not ESRI ASCII"),
    ],
)
def test_a_damaged_map_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_text(tmp_path, text)


UTM = Affine(500, 0, 440_000, 0, -500, 6_442_000)
DEPTHS = 1000.25 + np.arange(20.0).reshape(4, 5)


@pytest.mark.parametrize("driver", ["GTiff", "COG", "ZMap", "AAIGrid", "GSAG", "GSBG", "GS7BG", "XYZ"])
@pytest.mark.parametrize("dy", [500, 200])
@pytest.mark.parametrize("no_data", [-9999, np.nan])
def test_what_gdal_writes_by_default_comes_back(tmp_path, driver, dy, no_data):
    values = np.where(DEPTHS[1, 1] == DEPTHS, no_data, DEPTHS)
    transform = Affine(500, 0, 440_000, 0, -dy, 6_442_000)
    first = write_raster(tmp_path / "m.tif", values, transform, crs="EPSG:23031", nodata=no_data)
    rasterio.shutil.copy(first, tmp_path / "copy.dat", driver=driver)
    grid = read_map(tmp_path / "copy.dat")
    np.testing.assert_array_equal(grid[::-1], np.where(values > 0, values, np.nan))
    np.testing.assert_array_equal(grid.x, 440_250 + 500 * np.arange(5))
    np.testing.assert_array_equal(grid.y[::-1], 6_442_000 - dy * (0.5 + np.arange(4)))


@pytest.mark.parametrize("driver", ["GTiff", "ZMap", "AAIGrid", "GSAG", "GSBG", "GS7BG"])
def test_a_file_cut_short_is_refused(tmp_path, driver):
    path = write_raster(tmp_path / "m.dat", DEPTHS, UTM, "GTiff")
    rasterio.shutil.copy(path, path := tmp_path / "copy", driver=driver)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="Cannot read the map"):
        read_map(path)


def test_gdals_zmap_of_nodes_is_told_by_its_cells(tmp_path):
    with rasterio.Env(ZMAP_PIXEL_IS_POINT="TRUE"):
        path = write_raster(tmp_path / "m", np.ones((2, 3)), Affine(10, 0, 100, 0, -4, 208), "ZMap")
    assert (list(read_map(path).x), list(read_map(path).y)) == ([105, 115, 125], [202, 206])


def test_zmap_from_rms_gives_nodes_even_where_edges_would_be_round(tmp_path):
    text = (
        "! RMS\n@m HEADER, GRID, 5\n15, -99999.0, , 4, 1\n2, 2, 0, 100, 0, 100\n0, 0, 0\n@\n-1.5-2.5\n3.5 4.5"
    )
    grid = read_text(tmp_path, text)
    assert (list(grid.x), grid.values.tolist()) == ([0, 100], [[-2.5, 4.5], [-1.5, 3.5]])


@pytest.mark.parametrize(
    "marker", [-999, -999.25, -9999, 9999, -32768, 65535, -99999, -(2**31), 2**32 - 1, 1e30, 1.70141e38]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_an_undeclared_marker_is_no_depth(tmp_path, marker, sign):
    values = sign * (DEPTHS - 200)
    values[0, 0] = marker
    assert read_map(write_raster(tmp_path / "m", values, UTM)).count() == 19


@pytest.mark.parametrize("first", [-999, -1009, -1018])
def test_an_elevation_of_minus_999_among_its_like_is_kept(tmp_path, first):
    assert read_map(write_raster(tmp_path / "m", first + np.arange(20.0).reshape(4, 5), UTM)).count() == 20


@pytest.mark.parametrize("driver", ["GTiff", "AAIGrid", "GS7BG"])
@pytest.mark.parametrize(
    ("unit", "crs", "metres"),
    [
        ("ft", None, 0.3048),
        ("Feet", 32615, 0.3048),
        (None, "EPSG:26915+6360", 0.3048),
        ("m b.s.l.", None, 1),
        ("mm", None, 0.001),
        ("m", None, 1),
        ("mD", None, 1),
    ],
)
def test_depths_in_feet_become_metres_but_porosity_is_left(tmp_path, driver, unit, crs, metres):
    first = write_raster(tmp_path / "first.tif", DEPTHS, UTM, crs=crs)
    if unit:
        with rasterio.open(first, "r+") as file:
            file.units = [unit]
    rasterio.shutil.copy(first, path := tmp_path / "m.dat", driver=driver)
    grid = read_map(path)
    np.testing.assert_allclose(grid[::-1], metres * DEPTHS)
    np.testing.assert_allclose(read_map(path, lengths=False)[::-1], DEPTHS)
    write_geotiff(grid, tmp_path / "again.tif")
    assert read_map(tmp_path / "again.tif").equals(grid)


@pytest.mark.parametrize("unit", ["ms", "TWT ms", "ms (TWT)"])
def test_a_map_in_two_way_time_is_refused(tmp_path, unit):
    with rasterio.open(write_raster(tmp_path / "m", DEPTHS, UTM), "r+") as file:
        file.units = [unit]
    with pytest.raises(ValueError, match="times, in"):
        read_map(tmp_path / "m")


@pytest.mark.parametrize("driver", ["GTiff", "AAIGrid"])
@pytest.mark.parametrize(("crs", "cause"), [(3857, "Web Mercator"), (2277, "foot"), (4326, "(?i)degree")])
def test_coordinates_that_are_not_metres_on_the_ground_are_refused(tmp_path, driver, crs, cause):
    with pytest.raises(ValueError, match=cause):
        read_map(write_raster(tmp_path / "m.dat", DEPTHS, UTM, driver, crs=crs))


@pytest.mark.parametrize(
    ("driver", "options"),
    [("GTiff", {}), ("GTiff", {"PROFILE": "BASELINE", "TFW": "YES"}), ("AAIGrid", {})],
)
def test_scale_offset_and_position_are_found_in_side_files_too(tmp_path, driver, options):
    with rasterio.open(write_raster(tmp_path / "first.tif", DEPTHS, UTM), "r+") as file:
        file.scales, file.offsets = [0.5], [100]
    rasterio.shutil.copy(tmp_path / "first.tif", tmp_path / "m.tif", driver=driver, **options)
    grid = read_map(tmp_path / "m.tif")
    np.testing.assert_allclose(grid[::-1], 100 + DEPTHS / 2)
    assert grid.x[0] == 440_250


def test_an_alpha_band_marks_what_is_outside(tmp_path):
    path = write_raster(tmp_path / "m", [DEPTHS, 255 * (DEPTHS > 1005)], UTM, ALPHA="YES")
    assert read_map(path).count() == 15


def test_xyz_may_lack_nodes_and_name_its_columns(tmp_path):
    grid = read_text(
        tmp_path, "Northing,Easting,Depth[ft]\n0,0,10\n5,0,20\n0,10,30\n0,30,40\n5,30,50\n5,40,60\n0,40,0"
    )
    assert (list(grid.x), list(grid.y)) == ([0, 10, 20, 30, 40], [0, 5])
    np.testing.assert_allclose(grid / 0.3048, [[10, 30, np.nan, 40, 0], [20, np.nan, np.nan, 50, 60]])


def test_a_geotiff_has_a_band_per_time_and_the_maps_crs(tmp_path):
    crs = read_map(write_raster(tmp_path / "top.tif", DEPTHS, UTM, crs=23031)).attrs["crs"]
    grid = plane_map(np.array([5.0, 15, 25]), np.array([102.0, 106]))
    maps = grid.where(grid.x < 20).expand_dims(time=[2.5, 10]).assign_attrs(crs=crs)
    write_geotiff(maps.transpose("x", "time", "y"), tmp_path / "m.tif")
    with rasterio.open(tmp_path / "m.tif") as file:
        assert (file.descriptions, file.crs.to_epsg()) == (("2.5", "10.0"), 23031)
        assert tuple(file.bounds) == (0, 100, 30, 108)
        assert next(file.sample([(15, 106)]))[1] == plane(15, 106)
        assert file.read(masked=True).count() == 8


@pytest.mark.slow
def test_norwegian_letters_and_braces_in_a_path_work_in_an_ascii_locale(tmp_path):
    folder = tmp_path / "Snøhvit {a}"
    folder.mkdir()
    for name in "Støfm_top", "Støfm_thickness":
        (folder / name).write_text(ESRI)
    (folder / "å.csv").write_text("0,0\n90,0\n0,90\n")
    script = f"""
from belkit.io import atlas, ensembles, maps, shapes
folder = {str(folder)!a}
maps.write_geotiff(atlas.read_formation("St\\xf8", folder)[0], folder + "/\\xe5.tif")
print(int(maps.read_map(folder + "/\\xe5.tif").count()), shapes.read_polygon("\\xe5.csv", folder).area)
print(ensembles.read_table({{"path": "\\xe5.csv", "header": False}}, folder).values.size)
"""
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([sys.executable, "-c", script], env=ascii_locale, capture_output=True, text=True)
    assert done.stdout.split() == ["5", "4050.0", "6"], done.stderr


def test_a_picture_is_not_a_map(tmp_path):
    with pytest.raises(ValueError, match="3 bands"):
        read_map(write_raster(tmp_path / "m.tif", np.ones((3, 2, 2)), Affine(10, 0, 0, 0, -10, 0)))


@pytest.mark.parametrize("form", ["to_ascii_file", "to_binary_file"])
@pytest.mark.parametrize(("angle", "yinc"), [(0, 40), (30, 40), (90, 40), (-110, 50), (30, -40)])
def test_a_rotated_irap_plane_stays_that_plane_and_keeps_its_area(tmp_path, form, angle, yinc):
    surfio = pytest.importorskip("surfio")
    along, across = np.meshgrid(50 * np.arange(40), yinc * np.arange(30), indexing="ij")
    position = 1000 + 2000j + (along + 1j * across) * np.exp(1j * np.radians(angle))
    header = surfio.IrapHeader(
        ncol=40, nrow=30, xori=1000, yori=2000, xinc=50, yinc=yinc, rot=angle, xrot=1000, yrot=2000
    )
    surface = surfio.IrapSurface(header, plane(position.real, position.imag).astype("f4"))
    getattr(surface, form)(str(tmp_path / "m"))
    grid = read_map(tmp_path / "m")
    error = abs(grid - plane(grid.x, grid.y))
    assert error.median() < 1e-3
    assert error.max() < 25 * np.hypot(0.01, 0.02) * np.sqrt(2)  # half a cell, at the rim
    area = grid.count() * (grid.x[1] - grid.x[0]) * (grid.y[1] - grid.y[0])
    assert float(area) == pytest.approx(40 * 30 * 50 * abs(yinc), rel=0.02)


def test_zmap_and_irap_samples_give_one_map(reference_data):
    names = "zmap_example2.zmap", "zmap_example3.zmap", "zmap_example2.gri"
    first, *others = (read_map(reference_data / "maps" / name) for name in names)
    assert (first.sizes["x"], first.sizes["y"], first.count()) == (3, 4, 11)
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-4)
        np.testing.assert_allclose([*other.x, *other.y], [*first.x, *first.y], atol=1e-3, rtol=0)


def test_the_atlas_style_sample_keeps_its_elevations(reference_data):
    grid = read_map(reference_data / "maps" / "Examplefm_top")
    assert (grid.count(), grid.min(), grid.max(), grid.x[0]) == (4, -804, -801.5, 411250.5)


def test_drogons_base_lies_below_its_top_on_the_same_grid(reference_data):
    top, base = (
        read_map(reference_data / "maps" / name) for name in ("01_topvolantis.gri", "04_basevolantis.gri")
    )
    assert top.count() == pytest.approx(175 * 275, rel=0.01)
    assert align(base, top).equals(base)
    assert (base - top).min() >= 0


@given(st.floats(0, 100), st.floats(3, 40))
def test_aligning_a_plane_is_exact(shift, step):
    source = plane_map(np.arange(0.0, 500, 20), np.arange(0.0, 500, 25))
    like = plane_map(shift + step * np.arange(8), shift + step * np.arange(6))
    np.testing.assert_allclose(align(source, like), like, atol=1e-3)


def test_maps_of_two_places_do_not_align():
    axis = np.arange(5.0)
    with pytest.raises(ValueError, match=r"do not overlap.*x 0 to 4.*x 100 to 104"):
        align(plane_map(axis, axis), plane_map(axis + 100, axis))


def test_coarsening_a_plane_gives_the_plane_on_an_even_grid():
    coarse = coarsen(plane_map(10.0 * np.arange(10), 5.0 * np.arange(6)), 3)
    assert list(coarse.x) == [10, 40, 70]
    np.testing.assert_allclose(coarse, plane_map(coarse.x.values, coarse.y.values))
    with pytest.raises(ValueError, match="smaller factor"):
        coarsen(coarse, 5)


def test_xtgeos_table_of_a_surface(tmp_path):
    rows = "".join(
        f"{430_000 + 50 * i},{6_470_000 + 50 * j},{800 + i + 10 * j}\n" for i in range(4) for j in range(3)
    )
    (tmp_path / "top.csv").write_text("X_UTME,Y_UTMN,VALUES\n" + rows)
    assert read_map(tmp_path / "top.csv").sel(x=430_150, y=6_470_050) == 813


def test_a_map_in_another_system_than_the_tops_is_refused_but_not_another_spelling(tmp_path):
    top = read_map(write_raster(tmp_path / "top.tif", DEPTHS, UTM, crs="EPSG:23031+5715")).attrs["crs"]
    assert "VERT" not in top
    for crs in None, 23031:  # ESRI's .prj has its own names for everything
        same = write_raster(tmp_path / f"{crs}.asc", DEPTHS, UTM, "AAIGrid", crs=crs)
        assert read_map(same, crs=top).shape == DEPTHS.shape
    for crs, name in (23032, "ED50 / UTM zone 32N"), (32631, "WGS 84 / UTM zone 31N"):
        with pytest.raises(ValueError, match=f"is {name}, but the top's is ED50 / UTM zone 31N"):
            read_map(write_raster(tmp_path / "m.tif", DEPTHS, UTM, crs=crs), crs=top)


def test_an_xyz_header_gives_the_unit(tmp_path):
    def first(header, **keys):
        (tmp_path / "m.xyz").write_text(f"x,y,{header}\n0,0,1000\n50,0,1000\n0,50,1000\n50,50,1000\n")
        return read_map(tmp_path / "m.xyz", **keys).values[0, 0]

    for header in "depth_ft", "Z (ft)", "DepthFt", "TVDSS feet", "z_ftUS", "depthft":
        assert first(header) == pytest.approx(304.8)
    assert first("depth_m") == first("left_lift") == first("depth_ft", lengths=False) == 1000
    for header in "TWT", "twt_ms", "Time", "z [ms]":
        with pytest.raises(ValueError, match="times"):
            first(header)


def test_a_little_negative_thickness_is_a_pinch_out_and_much_is_an_error():
    thickness = as_map(np.array([[30, 10, 0], [-4, np.nan, 0]]), np.arange(3), np.arange(2))
    np.testing.assert_array_equal(pinched_out(thickness), [[30, 10, 0], [0, np.nan, 0]])
    with pytest.raises(ValueError, match="negative in 67%"):
        pinched_out(-thickness)
