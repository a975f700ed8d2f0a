"""A small version of the example, on the real data."""

import re
import shutil

import pytest
import xarray as xr
from course_studies import run_notebook

from belkit import Study, report
from belkit.project import initialise

FILES = "TopSW", "ThickShale", "L9"


@pytest.fixture
def example(tmp_path, reference_data):
    initialise(tmp_path, "sleipner")
    (tmp_path / "data").mkdir(exist_ok=True)
    for name in FILES:
        shutil.copyfile(reference_data / "sleipner" / name, tmp_path / "data" / name)
    return tmp_path


def test_without_the_data_it_says_where_to_download_them(tmp_path):
    initialise(tmp_path, "sleipner")
    with pytest.raises(FileNotFoundError, match=r"(?s)TopSW.*co2datashare\.org"):
        Study.load(tmp_path).simulate()


def test_so_it_does_without_the_outline_alone(example):
    (example / "data/L9").unlink()
    with pytest.raises(FileNotFoundError, match=r"(?s)L9.*co2datashare\.org"):
        Study.load(example).simulate()


@pytest.mark.slow
def test_the_notebook_fits_the_outline_and_forecasts_2023(example):
    notebook = example / "notebooks/07_sleipner.ipynb"
    done = run_notebook(notebook, example / "study.toml", members=40, mda_iterations=3)
    names = done.names
    assert all(words in done.report for words in ("0.067", "second hand", "already\nseen", "0.055"))
    assert names["covered"].sum() * 0.1**2 == pytest.approx(1.98, abs=0.01)
    assert names["doubted"].falsification.falsified
    before, *_, after = names["overlaps"][1]
    assert before < 0.3 and after > 0.45

    report.export(names["study"], [names["forecast"]], example / "out")
    assert not (example / "out/decision.csv").exists()
    assert not re.search("EUR|leak|close the", " ".join(report.answer(names["study"])))
    with xr.open_dataset(example / "out/plume_chance.nc") as maps:
        assert str(maps["date"].values[-1]).startswith("2023-10")
        assert maps["chance"].shape == (2, 60, 33) and maps["chance"].notnull().all()
        assert maps["chance"][1].sum() > 1.5 * maps["chance"][0].sum()
