import functools
import http.server
import threading
import zipfile

import numpy as np
import pytest
import rasterio
import surfio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.transform import Affine

from belkit import read_map
from belkit.flow.grids import align, as_map, coarsen
from belkit.io import atlas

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


def write_raster(path, values, transform, driver="GTiff", **options):
    bands = np.array(values, ndmin=3)
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", driver, width, height, count, None, transform, "float64", **options
    ) as file:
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
        ESRI.replace("1.5 2 ", "1.5\n2\t"),
        "\ufeff\r\n" + ESRI.replace("\n", " \r\n"),
    ],
)
def test_esri_ascii_gives_cell_centres_with_y_rising_however_it_is_spelled(tmp_path, text):
    grid = read_text(tmp_path, text)
    assert (grid.dims, list(grid.x), list(grid.y)) == (("y", "x"), [105, 115, 125], [205, 215])
    np.testing.assert_array_equal(grid, SOUTH_FIRST)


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
        ("x,y,z\n1,2,3\n", "not ESRI ASCII, GeoTIFF, IRAP or ZMAP"),
        ('<VRTDataset rasterXSize="1" rasterYSize="1"/>', "not ESRI ASCII"),
        ("", "not ESRI ASCII"),
    ],
)
def test_a_damaged_map_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_text(tmp_path, text)


@pytest.mark.parametrize("driver", ["GTiff", "ZMap", "AAIGrid"])
def test_what_gdal_writes_comes_back_and_half_of_it_is_refused(tmp_path, driver):
    values = np.nan_to_num(SOUTH_FIRST[::-1], nan=-9999)
    with rasterio.Env(ZMAP_PIXEL_IS_POINT="TRUE"):
        path = write_raster(tmp_path / "m.dat", values, Affine(10, 0, 100, 0, -4, 208), driver, nodata=-9999)
    grid = read_map(path)
    np.testing.assert_allclose(grid, SOUTH_FIRST)
    assert (list(grid.x), list(grid.y)) == ([105, 115, 125], [202, 206])
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="Cannot read the map"):
        read_map(path)


def test_a_picture_is_not_a_map(tmp_path):
    with pytest.raises(ValueError, match="3 bands"):
        read_map(write_raster(tmp_path / "m.tif", np.ones((3, 2, 2)), Affine(10, 0, 0, 0, -10, 0)))


@pytest.mark.parametrize("form", ["to_ascii_file", "to_binary_file"])
@pytest.mark.parametrize(("angle", "yinc"), [(0, 40), (30, 40), (90, 40), (-110, 50), (30, -40)])
def test_a_rotated_irap_plane_stays_that_plane_and_keeps_its_area(tmp_path, form, angle, yinc):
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
    assert list(coarse.x) == [10, 40, 70, 100]
    np.testing.assert_allclose(coarse[:, :3], plane_map(coarse.x.values[:3], coarse.y.values))
    assert coarse[:, 3].isnull().all()
    with pytest.raises(ValueError, match="smaller factor"):
        coarsen(coarse, 5)


@pytest.fixture
def atlas_zip(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(atlas, "ATLAS_URL", "unset in tests")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    header = "ncols {}\nnrows {}\nxllcorner 0\nyllcorner 0\ncellsize {}\nNODATA_value -1e100\n"
    with zipfile.ZipFile(tmp_path / "co2atlas.zip", "w") as archive:
        archive.writestr("CO2Atlas/Stofm_top", header.format(2, 2, 500) + "-801,5 0\n-803 -1e100\n")
        archive.writestr("CO2Atlas/Stofm_thickness", header.format(4, 4, 250) + "50 " * 16)
        archive.writestr("__MACOSX/CO2Atlas/._Stofm_top", "junk")
    return tmp_path / "co2atlas.zip"


@pytest.fixture
def server(atlas_zip):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=atlas_zip.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{httpd.server_port}/"
        httpd.shutdown()


def test_a_formation_comes_from_a_zip_or_a_folder_by_a_loose_name(atlas_zip, tmp_path):
    with zipfile.ZipFile(atlas_zip) as archive:
        archive.extractall(tmp_path / "unzipped")
    for name, source in ("Stø Formation", atlas_zip), ("stofm", tmp_path / "unzipped"):
        top, thickness = atlas.read_formation(name, source)
        np.testing.assert_array_equal(top, [[-803, np.nan], [-801.5, np.nan]])
        np.testing.assert_array_equal(thickness, np.full((2, 2), 50))
    with pytest.raises(ValueError, match="Did you mean 'Sto'"):
        atlas.read_formation("Stoe", atlas_zip)


def test_the_atlas_is_downloaded_once(atlas_zip, server, monkeypatch):
    monkeypatch.setattr(atlas, "ATLAS_URL", server + "co2atlas.zip")
    first = atlas.read_formation("Sto")[0]
    atlas_zip.unlink()
    assert atlas.read_formation("Sto")[0].equals(first)


@pytest.mark.parametrize("page", ["absent.zip", ""])
def test_a_failed_download_says_how_to_point_at_the_file_and_is_not_kept(server, page, tmp_path):
    with pytest.raises(ValueError, match=f'Get {server}.*atlas = "co2atlas.zip"'):
        atlas.read_formation("Sto", server + page)
    assert not list(tmp_path.glob("cache/*"))
