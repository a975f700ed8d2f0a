import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine

from belkit.grids import as_map
from belkit.io.surveys import read_survey

AXIS = 100 + 200 * np.arange(20.0)
TOP = as_map(np.full((20, 20), 900.0), AXIS, AXIS).where(lambda top: top.x > 200)
RADIUS = np.hypot(*np.meshgrid(AXIS - 2000, AXIS - 2000))


def survey(folder, of_radius, is_outline=True, angle=0, **keys):
    """A map of 50 m cells about the aquifer's middle, which reaches past the aquifer."""
    cos, sin = 50 * np.cos(np.radians(angle)), 50 * np.sin(np.radians(angle))
    place = Affine(cos, sin, 2000 - 60 * (cos + sin), sin, -cos, 2000 - 60 * (sin - cos))
    radius = np.hypot(*np.meshgrid(*[50 * np.arange(120) - 2975] * 2))
    with rasterio.open(folder / "s.tif", "w", "GTiff", 120, 120, 1, "EPSG:23031", place, "float64") as file:
        file.write(of_radius(radius).astype(float), 1)
    return read_survey(folder / "s.tif", TOP, is_outline, 1, **keys)


def cone(radius):
    return np.maximum(6 - radius / 140, 0)  # 1 m thick at 700 m


@pytest.mark.parametrize("angle", [0, 20, 135])
@pytest.mark.parametrize("plume", [cone, lambda r: r < 700, lambda r: 255 * (r < 700)])
def test_a_disc_stays_that_disc_as_a_column_or_a_mask_at_any_angle(tmp_path, plume, angle):
    outline, clear = survey(tmp_path, plume, angle=angle), (abs(RADIUS - 700) > 30) & TOP.notnull().values
    assert (outline == (RADIUS < 700))[clear].all() and np.isnan(outline[:, 0]).all()


def test_a_noisy_column_keeps_its_volume_and_what_was_not_surveyed(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.3, (120, 120))
    column = survey(tmp_path, lambda r: np.where(r < 1500, cone(r) + noise, np.nan), is_outline=False)
    assert np.nansum(column) * 200**2 == pytest.approx(np.pi * 840**2 * 6 / 3, rel=0.02)
    assert np.isnan(column[RADIUS > 1700]).all() and np.nanmin(column) < 0


@pytest.mark.parametrize("is_outline", [True, False])
@pytest.mark.parametrize(
    ("plume", "cause"),
    [
        (lambda r: -cone(r), "negative"),
        (lambda r: cone(r) / 1000, "no cell of the aquifer"),
        (lambda r: 3 * (r > 3500), "no cell of the aquifer"),
        (lambda r: np.where(r < 839, cone(r), np.nan), "Write 0"),
        (lambda r: np.where(r < 700, np.nan, 0), "undefined patch"),
        (lambda r: np.where(r < 2000, r < 700, 255), "both 1 and 255"),
    ],
)
def test_a_survey_that_cannot_be_meant_is_refused(tmp_path, plume, cause, is_outline):
    with pytest.raises(ValueError, match=f"s.tif: .*{cause}"):
        survey(tmp_path, plume, is_outline)


def test_no_plume_is_believed_of_zeros_and_before_injection(tmp_path):
    assert np.nanmax(survey(tmp_path, np.zeros_like)) == 0
    assert np.nanmax(survey(tmp_path, lambda r: cone(r) / 10, injecting=False)) == 0


def test_a_column_is_no_mask_nor_outline_and_shares_the_tops_system(tmp_path):
    with pytest.raises(ValueError, match="is a mask"):
        survey(tmp_path, lambda r: 255 * (r < 700), is_outline=False)
    with pytest.raises(ValueError, match="zone 32N"):
        survey(tmp_path, cone, crs="EPSG:23032")
    (tmp_path / "o.csv").write_text("x,y\n1000,1000\n2000,1000\n2000,2000\n")
    assert read_survey(tmp_path / "o.csv", TOP, True, 1).area == 500_000
    with pytest.raises(ValueError, match="takes a map"):
        read_survey(tmp_path / "o.csv", TOP, False, 1)
