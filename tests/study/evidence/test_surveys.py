from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation, gaussian_filter

import belkit as bk
from belkit.study import plumes
from belkit.study.evidence.surveys import observed_survey_data
from belkit.study.forecasts.forecast import Forecast

ROWS, COLUMNS, CELL = 20, 16, 250


def write_map(path, values, cell=CELL):
    header = f"ncols {values.shape[1]}\nnrows {len(values)}\nxllcorner 0\nyllcorner 0\ncellsize {cell}\nNODATA_value -9"
    np.savetxt(path, np.nan_to_num(values[::-1].astype(float), nan=-9), header=header, comments="")


@pytest.fixture
def surveyed(tmp_path):
    """A study with one survey in year 6, of a map that is given as values, or of a file. All share their runs."""
    write_map(tmp_path / "top.asc", 1000 - 2.0 * np.indices((ROWS, COLUMNS))[0])

    def study(quantity="plume", values=None, cell=CELL, settings=(), **entry):
        if values is not None:
            write_map(tmp_path / "survey.asc", values, cell)
            entry["observations"] = "survey.asc"
        document = {
            "members": 60,
            "migration_years": 1,
            "surveys": 2,
            "aquifer": {
                "top": "top.asc",
                "thickness": 30,
                "porosity": 0.25,
                "permeability": 600,
                "refine": 1,
            },
            "prior": {"caprock": {"range": [-6, 6], "length": 1500}, "temperature": False, "pressure": False},
            "wells": [{"x": 2125, "y": 1625, "rate": 0.1, "years": 12}],
            "monitoring": [{"quantity": quantity, "times": [6]} | entry],
            "forecasts": [
                {"quantity": "outline", "times": [12]},
                {"quantity": "plume", "times": [12], "name": "column"},
            ],
        }
        return bk.Study(document | dict(settings), tmp_path / "study.toml")

    return study


def column_of(runs, year=6):
    return (runs["saturation"].sel(survey=year) * runs["thickness"]).values


def test_signed_distance_is_that_to_a_straight_edge(surveyed):
    grid = surveyed().model.grid
    x = grid.centres[0]
    np.testing.assert_allclose(grid.signed_distance(x < 1500, 600), np.clip(1500 - x, -600, 600))

    @given(st.integers(0, 1000))
    def keeps_the_plume(seed):
        plume = np.random.default_rng(seed).random(len(x)) < seed / 1000
        assert ((grid.signed_distance(plume, 600) > 0) == plume).all()

    keeps_the_plume()


@pytest.mark.slow
def test_a_survey_gives_a_members_data_in_any_form(surveyed, tmp_path):
    column = column_of(surveyed().ensemble())[3]
    finer, in_plume = np.kron(column, np.ones((5, 5))), column > 0.5
    for quantity, values, cell in ("plume", finer, 50), ("outline", finer, 50), ("outline", in_plume, CELL):
        evidence = surveyed(quantity, values, cell, noise=0.2).evidence()
        assert evidence.real and evidence.d.shape[1] == 7 * 6
        np.testing.assert_allclose(evidence.d_obs, evidence.d.iloc[3], atol=1e-4)

    box = np.zeros((ROWS, COLUMNS))
    box[4:10, 6:11] = 1
    (tmp_path / "outline.csv").write_text("x,y\n1500,1000\n2750,1000\n2750,2500\n1500,2500\n1500,1000\n")
    as_polygon = surveyed("outline", observations="outline.csv").plan.measured
    pd.testing.assert_frame_equal(as_polygon, surveyed("outline", box).plan.measured)


def test_a_full_map_may_be_a_table_of_cells(surveyed, tmp_path):
    study = surveyed(noise=0.2)
    names = [f"CO2 column at {study.aquifer.place(cell)} [m]" for cell in range(ROWS * COLUMNS)]
    table = pd.DataFrame({"quantity": names, "time": 6, "value": column_of(study.ensemble())[3].ravel()})
    table.to_csv(tmp_path / "cells.csv", index=False)
    evidence = study.replace(observations="cells.csv").evidence()
    np.testing.assert_allclose(evidence.d_obs, evidence.d.iloc[3], atol=1e-4)


@pytest.mark.parametrize("quantity", ["plume", "outline"])
def test_what_was_not_surveyed_is_left_out_of_members_too(surveyed, quantity):
    column = column_of(surveyed().ensemble())[3]
    west = np.where(np.arange(COLUMNS) < 8, column, np.nan)
    by_map = surveyed(quantity, west).evidence()
    by_polygon = surveyed(quantity, column, surveyed=[[0, 0], [2000, 0], [2000, 5000], [0, 5000]]).evidence()
    assert by_map.d.shape[1] == 7 * 3 and by_map.surveys[0].observed[0, :, 8:].isnull().all()
    np.testing.assert_allclose(by_map.d_obs, by_map.d.iloc[3], atol=1e-4)
    pd.testing.assert_frame_equal(by_map.d, by_polygon.d)


@pytest.mark.slow
@pytest.mark.parametrize(("quantity", "noise"), [("plume", 0.2), ("outline", None)])
def test_one_cell_of_co2_where_no_member_has_any_falsifies(surveyed, quantity, noise):
    column = column_of(surveyed().reference())
    assert not surveyed(quantity, column, noise=noise).evidence().falsification.falsified
    column[19, 1] = 1.5
    assert surveyed(quantity, column, noise=noise).evidence().falsification.falsified


def test_co2_where_no_member_has_any_is_weighed_at_the_chosen_noise_level(surveyed):
    column = column_of(surveyed().reference())
    column[19, 1] = 1.5
    study = surveyed("plume", column)
    low, high = study.evidence(0.1), study.evidence(0.5)
    assert "where no member" in low.d.columns[-1][0]
    np.testing.assert_allclose(high.noise, 5 * low.noise)
    for level, other in (0.02, 5), (5, 0.02):
        evidence, stated = (
            study.replace(noise_level=other).evidence(level),
            study.replace(noise_level=level).evidence(),
        )
        np.testing.assert_allclose(evidence.noise, stated.noise)
        assert evidence.falsification.p_value == stated.falsification.p_value


@pytest.mark.slow
def test_correlated_errors_neither_falsify_nor_mislead(surveyed):
    """Errors of 0.5 m that reach 750 m, on 40 truths that are no members."""
    study = surveyed(noise=0.5)
    truths = replace(study.prior_runs, first=1000, size=40).open(as_maps=False)
    errors = gaussian_filter(np.random.default_rng(0).normal(size=(40, ROWS, COLUMNS)), 0.87, axes=(1, 2))
    maps = study.plan.instruments[0].values(truths) + 0.5 * errors.reshape(40, 1, -1) / errors.std()

    def alarms(study):
        evidence, (instrument,) = study.evidence(), study.plan.instruments
        observed = [observed_survey_data(replace(instrument, observed=each)).to_numpy() for each in maps]
        return sum(bk.falsify(evidence.d, each, evidence.noise).falsified for each in observed)

    assert alarms(study) <= 3 < alarms(surveyed(noise=0.5, error_length=1))


def test_passing_the_members_as_far_as_they_pass_each_other_is_not_unexplained(surveyed):
    study = surveyed(noise=0.2)
    (survey,), reached = study.evidence().surveys, (column_of(study.ensemble()) > 0.01).any(axis=0)
    for cells, found in (1, 0), (6, 1):
        seen = survey.observed.copy(data=2.0 * binary_dilation(reached, iterations=cells)[None])
        assert len(replace(survey, observed=seen).unexplained()) == found


@pytest.mark.slow
def test_tuned_maps_beat_the_prior_and_their_chances_come_true(surveyed):
    study = surveyed(noise=0.2)
    evidence, truths = study.evidence(), replace(study.prior_runs, first=1000, size=40).open(as_maps=False)
    data, columns = study.plan.data(truths), column_of(truths, 12).reshape(-1, 1, ROWS, COLUMNS)
    before, after, held = 0, 0, []
    for number, truth in enumerate(columns[:5]):
        seen = evidence.observing(data.iloc[number])
        maps = plumes.map_forecasts(study, Forecast("tuned", seen, evidence.h))
        before += ((maps["outline"]["prior_chance"] - (truth > 0.5)) ** 2).sum()
        after += ((maps["outline"]["chance"] - (truth > 0.5)) ** 2).sum()
        low, high = (maps["column"][name].values for name in ("p10", "p90"))
        held.append(((low >= 0) & (low <= truth) & (truth <= high))[truth > 0.5].mean())
    assert after < 0.9 * before and 0.65 < np.mean(held) < 0.95
    table = plumes.reliability(study, study.evidence())
    assert len(table) == 8 and (table["chance"] - table["frequency"]).abs().max() < 0.1


@pytest.mark.parametrize(
    ("quantity", "entry", "message"),
    [
        ("outline", {"values": np.pad(np.ones((3, 3)), 4, constant_values=np.nan)}, "shows no outline"),
        ("outline", {"observations": "far.csv"}, "outside the aquifer"),
        ("outline", {"observations": "small.csv"}, "too coarse"),
        ("plume", {"observations": "far.csv"}, "takes a map"),
        ("outline", {"observations": ["far.csv", "far.csv"]}, "one time"),
    ],
)
def test_a_survey_that_cannot_be_meant_is_refused(surveyed, tmp_path, quantity, entry, message):
    (tmp_path / "far.csv").write_text("x,y\n9000,1000\n9750,1000\n9750,2500\n9000,1000\n")
    (tmp_path / "small.csv").write_text("x,y\n2000,1500\n2400,1500\n2400,1900\n2000,1500\n")
    with pytest.raises(ValueError, match=message):
        surveyed(quantity, **entry).evidence()
