"""Map forecasts start from the last survey."""

import itertools

import numpy as np
import pytest
from scipy.ndimage import binary_dilation

import belkit as bk
from belkit.study.forecasts import maps

pytestmark = pytest.mark.slow

CELL, NOISE, THRESHOLD, YEARS = 250, 0.3, 0.5, [3, 6, 6.5, 12]
X, Y = np.meshgrid(CELL * (np.arange(16) + 0.5), CELL * (np.arange(20) + 0.5))
# No member looks like this: the slope leads south, and the survey of year 6 has an arm to the east.
ARM = (abs(Y - 3250) < 300) & (X > 1500) & (X < 3500)
COLUMN = np.maximum(8 * (1 - np.hypot(X - 1375, Y - 3125) / 700).clip(0), 3 * ARM)
METHODS = "tuned", "simulated ES-MDA"


def write_map(path, values):
    header = f"ncols 16\nnrows 20\nxllcorner 0\nyllcorner 0\ncellsize {CELL}\nNODATA_value -999"
    np.savetxt(path, np.nan_to_num(values[::-1], nan=-999), header=header, comments="")
    return path.name


@pytest.fixture(scope="module")
def study_of(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    numbers = itertools.count()
    top = write_map(folder / "top.asc", 1000 + Y / 100)

    def study_of(kind, surveys, start=0):
        files = [write_map(folder / f"{next(numbers)}.asc", column) for column in surveys.values()]
        survey = {"quantity": kind, "times": [start + year for year in surveys], "observations": files}
        times = [start + year for year in YEARS]
        document = {
            "members": 30,
            "mda_iterations": 1,
            "migration_years": 1,
            "surveys": 1,
            "aquifer": {"top": top, "thickness": 30, "porosity": 0.25, "permeability": 600, "refine": 1},
            "prior": {"temperature": False, "pressure": False, "caprock": {"range": [-9, 9], "length": 1500}},
            "wells": [{"x": 1375, "y": 3125, "rate": 0.1, "years": 12, "start": start}],
            "monitoring": [
                survey | ({"noise": NOISE} if kind == "plume" else {"noise": 40, "error_length": 250})
            ],
            "forecasts": [
                {"quantity": "outline", "times": times},
                {"quantity": "plume", "times": times},
                {"quantity": "outline", "name": "blurred", "times": times, "edge_error": 300},
                {"quantity": "area_of_review", "times": times[1:2], "threshold": 0.001},
            ],
            "decision": {"extra_years": []},
        }
        return bk.Study(document, folder / "study.toml")

    return study_of


@pytest.fixture(scope="module")
def outlined(study_of):
    return study_of("outline", {6: COLUMN})


def found(forecast, name="outline", variable="chance"):
    return forecast.maps[name][variable].sortby("y").values


def without_the_survey(forecast, name):
    """The samples (n, times, y, x) before any misfit is carried."""
    samples = forecast.draws(("map", name)).to_numpy()
    return samples.reshape(len(samples), -1, *X.shape)[:, : len(YEARS)]


@pytest.mark.parametrize("method", METHODS)
def test_an_outline_is_reproduced_on_its_date_and_later_ones_grow_from_it(outlined, method):
    forecast, seen = outlined.forecast(method), COLUMN > THRESHOLD
    chance, plain = found(forecast), maps.chance(without_the_survey(forecast, "outline"), 0)
    assert abs(plain[1] - seen).max() > 0.9
    assert abs(chance[1] - seen).max() < 0.1 and abs(found(forecast, "blurred")[1] - seen).max() < 0.1
    assert chance[2][ARM].mean() > 0.8 and chance[3].sum() > chance[1].sum()
    assert abs(chance[3] - plain[3]).sum() < 0.7 * abs(chance[1] - plain[1]).sum()
    np.testing.assert_allclose(chance[0], plain[0], atol=1e-6)  # before the survey


@pytest.mark.parametrize("method", METHODS)
def test_a_noisy_thickness_map_is_reproduced_within_its_error_but_not_its_specks(study_of, method):
    noisy = COLUMN + np.random.default_rng(0).normal(0, NOISE, X.shape)
    forecast = study_of("plume", {6: noisy}).forecast(method)
    low, middle, high = (found(forecast, "plume", f"p{level}") for level in (10, 50, 90))
    plain, plume = np.median(without_the_survey(forecast, "plume"), axis=0), COLUMN > 0
    assert abs(plain[1] - COLUMN).max() > 8 * NOISE
    assert np.sqrt(np.mean((middle[1] - COLUMN)[plume] ** 2)) < 1.3 * NOISE
    assert 0.6 < np.mean(((low[1] <= COLUMN) & (high[1] >= COLUMN))[plume]) < 0.95
    assert middle[2][ARM].min() > 1.5 and middle[3].sum() > middle[1].sum()

    chance = found(forecast)
    far = ~binary_dilation(plume | (found(forecast, variable="prior_chance")[1] > 0), iterations=2)
    assert (noisy[far] > THRESHOLD).sum() > 3
    assert chance[1][far].max() < 0.1 and high[1][far].max() < 0.05 and chance[1][COLUMN > 2].min() > 0.8


def test_each_cell_starts_from_the_last_survey_that_saw_it(study_of):
    west = X < 2250
    only_west = np.where(west, COLUMN * ~ARM + 3 * (COLUMN > 3), np.nan)
    both = found(study_of("outline", {6: COLUMN, 6.5: only_west}).forecast("tuned"))
    assert abs(both[2] - (only_west > THRESHOLD))[west].max() < 0.1 and both[2][ARM & ~west].mean() > 0.7


def test_where_no_survey_looked_the_edge_error_stays_whole(study_of):
    east = X > 1500
    forecast = study_of("outline", {6: np.where(east, COLUMN, np.nan)}).forecast("tuned")
    plain = maps.chance(without_the_survey(forecast, "blurred"), 300)
    np.testing.assert_allclose(found(forecast, "blurred")[1][~east], plain[1][~east], atol=1e-6)


def test_the_misfit_fades_with_the_plumes_age_wherever_the_clock_starts(study_of, outlined):
    early, late = (
        found(each.forecast("tuned")) for each in (outlined, study_of("outline", {6: COLUMN}, 100))
    )
    assert abs(early[3] - late[3]).sum() < 0.03 * early[3].sum()


def test_the_prior_and_the_area_of_review_do_not_start_from_a_survey(outlined):
    prior = outlined.forecast("prior")
    np.testing.assert_array_equal(found(prior), found(prior, variable="prior_chance"))
    assert found(outlined.forecast("tuned"), "area_of_review").sum() > 2 * (COLUMN > THRESHOLD).sum()
