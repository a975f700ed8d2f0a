"""A small version of the example, on the real data."""

import shutil

import nbformat
import pytest
import xarray as xr

from belkit import Study, widgets
from belkit.project import initialise
from belkit.study import results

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


def test_the_notebook_fits_the_outline_and_forecasts_2023(example, monkeypatch):
    monkeypatch.chdir(example)
    monkeypatch.setattr(widgets, "display", lambda *_, **__: None)
    names = {}
    for cell in nbformat.read(example / "notebooks/07_sleipner.ipynb", 4).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
        if "parameters" in cell.metadata.get("tags", []):
            names |= {"members": 40, "mda_iterations": 3}
    assert names["covered"].sum() * 0.1**2 == pytest.approx(1.98, abs=0.01)
    assert names["doubted"].falsification.falsified
    before, *_, after = names["overlaps"][1]
    assert before < 0.3 and after > 0.45

    results.export(names["study"], [names["forecast"]], example / "out")
    with xr.open_dataset(example / "out/plume_chance.nc") as maps:
        assert str(maps["date"].values[-1]).startswith("2023-10")
        assert maps["chance"].shape == (2, 60, 33) and maps["chance"].notnull().all()
        assert maps["chance"][1].sum() > 1.5 * maps["chance"][0].sum()
