import json

import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr
from rasterio.warp import transform_geom

from belkit.io.rasters import georeferenced, write_contours, write_geotiff, write_netcdf

DATES = ["2031-01-01", "2555-01-01"]
CENTRE = 451_550, 6_471_250


def cones(crs):
    """Chances that fall from 1 at CENTRE to 0 at 500 m, and later at 1,000 m."""
    axes = {"time": [1.0, 525.0], "y": 6_470_050 + 50 * np.arange(60), "x": 450_050 + 50 * np.arange(80)}
    maps = xr.Dataset(coords=axes).assign_coords(date=("time", DATES))
    radius = np.hypot(maps.y - CENTRE[1], maps.x - CENTRE[0])
    chance = (1 - radius / xr.DataArray([500, 1000], dims="time")).clip(0).transpose("time", "y", "x")
    return georeferenced(maps.assign(chance=chance, prior_chance=chance / 2), crs)


@pytest.mark.parametrize("crs", ["EPSG:23031", None])
def test_gdal_finds_the_peak_in_its_place_in_every_file(tmp_path, crs):
    maps = cones(crs)
    write_netcdf(maps.transpose("x", "y", "time"), tmp_path / "a.nc")
    maps.isel(time=[1]).to_netcdf(tmp_path / "saved.nc", engine="h5netcdf")
    write_geotiff(xr.concat([maps.chance] * 2, "member").mean("member", keep_attrs=False), tmp_path / "a.tif")
    for name in "netcdf:{}/a.nc:prior_chance", "netcdf:{}/saved.nc:chance", "{}/a.tif":
        with rasterio.open(name.format(tmp_path)) as file:
            assert file.xy(*np.unravel_index(file.read(1).argmax(), file.shape)) == CENTRE and file.crs == crs
            assert name.startswith("netcdf") or list(file.descriptions) == DATES
    with xr.open_dataset(tmp_path / "a.nc", engine="h5netcdf") as back:
        assert back.chance.equals(maps.chance)


def test_the_maps_that_are_georeferenced_are_left_as_they_were():
    plain = cones(None).drop_attrs()
    georeferenced(plain, "EPSG:23031")
    assert not plain.chance.attrs and not plain.x.attrs


@pytest.mark.slow
@pytest.mark.parametrize("crs", ["EPSG:23031", None])
def test_the_contours_of_a_cone_are_circles(tmp_path, crs):
    write_contours(cones(crs).chance, tmp_path / "c.geojson")
    features = json.loads((tmp_path / "c.geojson").read_text())["features"]
    assert [list(each["properties"].values()) for each in features] == [
        [chance, *when] for when in zip([1, 525], DATES, strict=True) for chance in (0.1, 0.5, 0.9)
    ]
    for feature, radius in zip(features, [450, 250, 50, 900, 500, 100], strict=True):
        geometry = transform_geom("EPSG:4326", crs, feature["geometry"]) if crs else feature["geometry"]
        points = shapely.get_coordinates(shapely.geometry.shape(geometry))
        np.testing.assert_allclose(np.hypot(*(points - CENTRE).T), radius, atol=4)
    declared = pytest.importorskip("pyogrio").read_info(tmp_path / "c.geojson")["crs"]
    assert (declared == "EPSG:4326") == bool(crs)


def test_a_contour_keeps_its_hole_and_ends_at_the_maps_edge(tmp_path):
    write_contours((0.6 - cones(None).chance[1]).clip(0), tmp_path / "c.geojson")
    _, half = shapely.from_geojson((tmp_path / "c.geojson").read_text()).geoms
    assert not half.contains(shapely.Point(CENTRE))
    assert half.area == pytest.approx(4000 * 3000 - np.pi * 900**2, rel=0.03)
