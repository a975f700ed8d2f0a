import functools
import http.server
import threading
import zipfile

import numpy as np
import pytest

from belkit.io import atlas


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


OWN_TOP = [
    "Utsirafm",
    "Skadefm",
    "Pliocenesand",
    "Statfjordfm",
    "Gassumfm",
    "Johansenfm",
    "Farsundfm",
    "Fiskebankfm",
]
MIDDLE = ["Brentgrp", "Brynefm", "Sleipnerfm"]
UPPER = ["Sognefjordfm", "Fensfjordfm", "Krossfjordfm", "Huginfmeast", "Huginfmwest", "Sandnesfm", "Ulafm"]


@pytest.fixture(scope="module")
def north_sea(tmp_path_factory):
    header = "ncols {0}\nnrows {0}\nxllcorner {1}\nyllcorner {1}\ncellsize 500\nNODATA_value -1e100\n"
    path = tmp_path_factory.mktemp("atlas") / "co2atlas.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name in [*OWN_TOP, *MIDDLE, *UPPER, "Cookfm"]:
            archive.writestr(f"{name}_thickness", header.format(3, 1000) + "0 50 50 50 0 50 50 50 -49")
            archive.writestr(f"{name}_thickness.prj", "Projection UTM")
        for name in OWN_TOP:
            archive.writestr(f"{name}_top", header.format(3, 1000) + "-800 " * 9)
        archive.writestr("Dunlingp_top", header.format(8, 0) + "-2200 " * 64)
        archive.writestr("Jurassic_top", header.format(8, 0) + "-2000 " * 64)
        archive.writestr("Jurassic_mid_top", header.format(8, 0) + "-2500 " * 64)
    return path


@pytest.mark.parametrize("name", OWN_TOP + MIDDLE + UPPER)
def test_every_north_sea_formation_gets_its_top(north_sea, name):
    top, thickness = atlas.read_formation(name, north_sea)
    assert top.min() == top.max() == (-800 if name in OWN_TOP else -2500 if name in MIDDLE else -2000)
    assert list(top.x) == list(thickness.x) == [1250, 1750, 2250]
    assert thickness.sum() == 6 * 50 and thickness.min() == 0


def test_cook_takes_the_top_of_its_group(north_sea):
    assert atlas.read_formation("Cook", north_sea)[0].mean() == -2200


def test_a_shared_top_ends_at_the_formations_rim_but_spans_a_gap_inside(north_sea):
    top, _ = atlas.read_formation("Hugin East", north_sea)
    assert top.isnull().values.tolist() == [[0, 0, 0], [0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Åre", "Norwegian Sea"),
        ("Tubåen Fm", "Barents Sea"),
        ("Hugin", "Did you mean 'Hugin"),
        ("Jurassic", "no thickness"),
    ],
)
def test_a_formation_that_is_not_there_is_refused_with_the_cause(north_sea, name, cause):
    with pytest.raises(ValueError, match=cause):
        atlas.read_formation(name, north_sea)


def test_only_utsira_is_utsira():
    assert all(map(atlas.is_utsira, ["Utsira", "utsirafm", " UTSIRA Formation"]))
    assert not any(map(atlas.is_utsira, ["Skade", "Utsira High", ""]))
