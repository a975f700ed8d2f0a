"""The study file: mistakes are named before anything is simulated, and no setting is ignored."""

import re
from pathlib import Path

import numpy as np
import pytest

import belkit as bk
from belkit.study.settings.sections import Settings

PRESSURE = '[[monitoring]]\nquantity = "pressure"\n'
OUTSIDE = '[[forecasts]]\nquantity = "mass_outside"\n'


@pytest.mark.parametrize(
    ("top", "bottom", "message"),
    [
        ("noise_lvl = 0.1", "", "Did you mean 'noise_level'"),
        ("", "rat = 3", r"\[wells.1\].*Did you mean 'rate'"),
        ("", "[prior.porosity]\nlenght = 5", "Did you mean 'length'"),
        ("", "seed = 3", "top of the file"),
        ('top = "top.asc"', "", r"belongs under \[aquifer\]"),
        ("variance_retained = 90", "", "at most 1"),
        ("seed = ", "", r"(?s)line 5.*seed = "),
        ("seed\u00a0= 1", "", r"(?s)seed<U\+00A0>= 1.*no-break space"),
        ("", "[monitoring]\nnoise = 1", "double brackets"),
        ("", "[fluids]\nbrine_viscosity = 0.8", "not cP"),
        ("", "[prior]\nporosity = { range = [-5, 5] }", "percent"),
        ("", "[prior]\npermeability = { range = [500, 2500] }", "multiplies"),
        ("", "[prior]\nporosity = { range = [0.15, 0.25] }", "is added"),
        ("", "[prior]\ntemperature = { range = [0.034, 0.043] }", "C/km"),
        ("", "[prior]\nporosity = [-0.01, 0.01]", "table with some of the keys range"),
        ("", "[prior]\nporosity = { azimuth = 30 }", "two lengths"),
        ("", "[prior]\nporosity = { known = [[500, 500, 21]] }", "far outside the prior"),
        ("", "[fluids]\nresidual_co2 = { unifrom = [0.1, 0.3] }", "residual_co2.*Did you mean 'uniform'"),
        ("", "[fluids]\nresidual_co2 = { uniform = [0.3, 0.1] }", "residual_co2.*low below high"),
        ("", "[fluids]\nresidual_co2 = { lognormal = [0, 1] }", "both above 0"),
        ("", "[fluids]\nresidual_co2 = { normal = [0.1, 0.2] }", "residual_co2 is normal.*draws -"),
        ("", '[[forecasts]]\nquantity = "leeked"', "forecasts.1.*Did you mean 'leaked'"),
        ("", '[[forecasts]]\nquantity = "leaked"\ntimes = [-1]', "forecasts.1.times.1"),
        ("", '[[forecasts]]\nquantity = "leaked"\ntimes = [2040-01-01]', "needs a start_date"),
        ("start_date = 2030-01-01", PRESSURE + "times = [2029-01-01]", "before start_date"),
        ("", '[[forecasts]]\nquantity = "leaked"\nthreshold = 1', "takes no threshold"),
        ("", '[[forecasts]]\nquantity = "leaked"\n' * 2, "twice"),
        ("start_date = 2030-01-01", PRESSURE + "times = [2040]", "calendar year"),
        ("", "[[wells]]\nx = { uniform = [3000, 5000] }\ny = 500", "position is uncertain"),
        ("", "[fluids]\nsolubility = { uniform = [40, 60] }", "would be ignored"),
        ("", "[[legacy_wells]]\nx = -900\ny = 0\npermeability = 1", "^The legacy well"),
        ("", OUTSIDE, "needs a polygon"),
        ("", OUTSIDE + "polygon = [[0, 0], [5000, 5000]]", "forecasts.1"),
        ("", OUTSIDE + "polygon = [[9e5, 0], [9e5, 5000], [8e5, 0]]", "outside the aquifer"),
        ("", PRESSURE + "until = 17", "records run from year 2 to 16"),
        ("", PRESSURE + "x = -5000\ny = 0", "outside the aquifer"),
        ("", "[decision]\nlimits = { leeked = 1 }", "Did you mean 'leaked'"),
        ("", "[decision]\nextra_years = [400]", "outlasts the study"),
        ("", "[decision]\nalternatives = [{ rate = 2 }]", "needs years"),
        (
            "",
            "[prior]\nporosity = { length = 900 }\npermeability = { length = 5000 }",
            "rock_correlation = 0",
        ),
        ("", '[[forecasts]]\nquantity = "well_pressure"\nwell = "A-2"', "no well 'A-2'"),
        ("", '[[forecasts]]\nquantity = "arrived"', "one of these"),
        ("", '[[forecasts]]\nquantity = "area_of_review"', "either a threshold"),
        ("", '[[forecasts]]\nquantity = "capacity"\ntimes = [3]', "has no times"),
        ("", '[[monitoring]]\nquantity = "capacity"', "no instrument measures"),
        ("", '[[monitoring]]\nquantity = "pressure_above"\nx = 500\ny = 500', r"section \[above\]"),
        ("", '[[monitoring]]\nquantity = "outline"\ndrift = 1', "takes no drift"),
        ("", "[above]\nthickness = 1\nporosity = 0.1\npermeability = 1", "no legacy well"),
        ("", 'name = "A"\n[[wells]]\nname = "A"', "Two wells are called 'A'"),
        (
            "",
            '[decision]\nyear = 2\nalternatives = [{ wells = [{ name = "B", rate = 1 }] }]',
            "needs x, y and rate",
        ),
        ("drop_failed = true", "", "serves another simulator"),
        ("", "[parameters]\nk = 1", "parameters would be ignored"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_simulated(small_study, tmp_path, top, bottom, message):
    with pytest.raises(ValueError, match=message):
        bk.Study.load(small_study(top, bottom)).simulate()
    assert not list(tmp_path.rglob("*.nc"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# only a comment\n", "is empty"),
        ('[tables]\ndata = { pth = "a" }', "Did you mean 'path'"),
        (
            PRESSURE + '[tables]\ndata = "a"\nforecasts = "b"\nobservations = "c"',
            "monitoring would be ignored",
        ),
        ('[aquifer]\ntop = "top.asc"\nthickness = 50', "porosity = 0.2112"),
        ('[aquifer]\nformation = "Statfjord"\nporosity = 0.1', "permeability"),
        ("[aquifer]\nclosed = [[0, 1, 0, 1]]", "closed"),
        ("members = 10_000_000", "GB of memory"),
    ],
)
def test_a_file_that_cannot_mean_what_it_says_is_refused(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        bk.Study.load(tmp_path).simulate()


def test_the_commented_study_file_shows_the_built_in_values(tmp_path):
    text = (Path(bk.__file__).parent / "examples/paper/study.toml").read_text()
    shown = text[text.index("# [[wells]]") : text.index("# To ask other")]
    for version in text, re.sub(r"^# (?=\[|\w+ = )", "", shown, flags=re.MULTILINE):
        (tmp_path / "study.toml").write_text(version)
        assert (
            bk.Study.load(tmp_path).settings.model_dump() == Settings(rehearse=version == text).model_dump()
        )


def test_any_key_can_be_overridden_by_text():
    given = {
        "decision.penalty": "150",
        "wells.1.rate": "{ uniform = [1, 2] }",
        "seed": str(2**60 + 1),
        "name": "a b",
    }
    settings = bk.Study.load(**given).settings
    assert (settings.decision.penalty, settings.seed, settings.name) == (150, 2**60 + 1, "a b")
    assert settings.wells[0].rate.values == (1, 2)
    with pytest.raises(ValueError, match="position from 1 to 1"):
        bk.Study.load(**{"wells.2.rate": 1})


def test_a_base_and_a_coarsening_give_the_aquifer(small_study, tmp_path):
    path = small_study()
    header = "ncols 7\nnrows 9\nxllcorner 0\nyllcorner 0\ncellsize 2000"
    np.savetxt(tmp_path / "base.asc", np.full((9, 7), -1300), header=header, comments="")
    path.write_text(path.read_text().replace("thickness = 50", 'base = "base.asc"\ncoarsen = 2'))
    study = bk.Study.load(path)
    assert study.aquifer.spacing == (2000, 2000)
    np.testing.assert_allclose(study.aquifer.top + study.aquifer.thickness, 1300)
    assert {file.name for file in study.inputs()} == {"study.toml", "top.asc", "base.asc"}
    assumed = study.assumptions().set_index("setting")
    assert assumed.loc["aquifer.permeability"].tolist() == ["1000", "mD"]


def test_the_built_in_aquifer_is_synthetic_and_of_utsiras_kind():
    study = bk.Study()
    aquifer = study.aquifer
    assert "ynthetic" in study.name and 5000 < aquifer.inside.sum() < 6000
    assert aquifer.top[aquifer.locate(448017, 6442186)] == pytest.approx(1012)
    assert len(bk.find_traps(aquifer).table) > 10
    assert study.has("published counterpart")
    assert not study.replace(**{"wells.1.rate": 5}).has("published counterpart")


@pytest.mark.slow
def test_the_drogon_pair_runs_as_a_study(reference_data, tmp_path):
    maps = reference_data / "maps"
    (tmp_path / "study.toml").write_text(
        f"members = 30\nmigration_years = 500\n[aquifer]\ntop = '{maps / '01_topvolantis.gri'}'\n"
        f"base = '{maps / '04_basevolantis.gri'}'\ncoarsen = 8\nrefine = 1\nporosity = 0.2\npermeability = 1000\n"
        "[[wells]]\nx = 462500\ny = 5933000\nrate = 1\n"
    )
    ensemble = bk.Study.load(tmp_path / "study.toml").ensemble()
    np.testing.assert_allclose((ensemble["stored"] + ensemble["leaked"])[:, -1], 40)
