"""Another simulator in the place of the built-in one."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import belkit as bk
from belkit.study.alternatives import Alternatives
from belkit.study.forward.external import EXTERNAL_CODE
from belkit.study.forward.model import checksum_of

MODEL = """
import numpy as np
import xarray as xr

def run(member):
    time = np.linspace(0, 10, 11 if member["k"] < 100 else 21)
    level, total = member["k"] + 0 * time, member["rate"] * member["k"] * time
    series = {"level": ("time", level, {"units": "m"}), "total": ("time", total), "profit": ("time", total)}
    return xr.Dataset(series, {"time": time})
"""
STUDY = """
simulator = "model.py:run"
store = "store"
rehearse = true
members = 400
[parameters]
k = { normal = [100, 10] }
rate = 2
[[monitoring]]
quantity = "level"
times = [2.5]
noise = 10
[[forecasts]]
quantity = "total"
times = [5]
[decision]
value = "profit"
limits = { total = 2000 }
alternatives = [{ parameters = { rate = 2.5 } }, { name = "flat out", parameters = { rate = 9 } }]
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path


@pytest.mark.slow
def test_a_linear_simulator_gives_the_exact_posterior_and_a_decision(folder):
    study = bk.Study.load(folder)
    evidence = study.evidence()
    np.testing.assert_allclose(evidence.h["total"][5], 10 * study.parameters()["k"])
    assert evidence.title("level") == "level [m]"
    for forecast in study.forecasts():
        assert forecast.samples.mean().item() == pytest.approx(5 * (100 + evidence.d_obs.item()), abs=40)
        assert forecast.samples.std().item() == pytest.approx(100 / np.sqrt(2), rel=0.2)
    assert study.decide().best == "rate = 2.5"


@pytest.mark.slow
def test_editing_the_file_makes_a_new_ensemble_and_a_failure_is_named(folder):
    assert [bk.Study.load(folder, members=n).prior_runs.build() for n in (30, 35)] == [30, 5]
    study = bk.Study.load(folder, members=30)
    unlucky = study.parameters()["k"][7]
    (folder / "model.py").write_text(
        MODEL.replace("    time =", f"    1 / (member['k'] != {unlucky})\n    time =")
    )
    runs = bk.Study.load(folder, members=30).prior_runs
    with pytest.raises(ValueError, match="Member 7 failed: ZeroDivisionError"):
        runs.build()
    assert bk.open_ensemble(runs.folder).sizes["member"] == 7


def test_a_member_keeps_detail_that_the_reference_lacks(folder):
    reference = bk.Study.load(folder).member()["k"]
    model = MODEL.replace('11 if member["k"] < 100 else 21', f"3 if member['k'] == {reference} else 21")
    (folder / "model.py").write_text(model.replace('member["k"] + 0 * time', "np.sqrt(time)"))
    study = bk.Study.load(folder, members=30)
    np.testing.assert_allclose(study.evidence().d, np.sqrt(2.5), rtol=0.01)
    assert study.ensemble()["time"].values.tolist() == [0, 5, 10]


def test_a_simulator_needs_no_decision(folder):
    (folder / "study.toml").write_text(STUDY[: STUDY.index("[decision]")])
    study = bk.Study.load(folder, members=30)
    assert list(study.forecast().samples) == [("total", 5)]
    with pytest.raises(ValueError, match="no decision"):
        study.decide()


@pytest.mark.slow
def test_an_imported_file_is_read_afresh_after_an_edit_and_in_another_study(folder):
    def factor(home, value):
        (home / "physics").mkdir(parents=True, exist_ok=True)
        (home / "physics" / "rock.py").write_text(f"FACTOR = {value}")
        model = MODEL.replace('member["k"] + 0', 'rock.FACTOR * member["k"] + 0')
        (home / "model.py").write_text(f"from physics import rock{model}")
        (home / "study.toml").write_text(STUDY)
        study = bk.Study.load(home, members=30, store=str(folder / "store"))
        return set((study.evidence().d.iloc[:, 0] / study.parameters()["k"]).round(6))

    assert [factor(folder, 1), factor(folder, 1000), factor(folder / "other", 20)] == [{1}, {1000}, {20}]


@pytest.mark.slow
def test_all_of_belkits_code_that_makes_a_member_is_part_of_the_stores_name(folder, monkeypatch):
    monkeypatch.chdir(folder)
    runs, package, ran = bk.Study.load(folder).prior_runs, Path(bk.__file__).parent, set()
    sys.setprofile(lambda frame, *_: ran.add(Path(frame.f_code.co_filename)))
    try:
        runs.model.run(runs.prior.member(runs.prior.gaussian(0)))
    finally:
        sys.setprofile(None)
    assert {path for path in ran if path.is_relative_to(package)} == {
        package / name for name in EXTERNAL_CODE
    }
    assert checksum_of(*EXTERNAL_CODE) in runs.description


@pytest.mark.slow
def test_a_leak_that_few_members_have_reaches_the_decision(folder):
    edge = bk.Study.load(folder, members=60).parameters()["k"].nlargest(3).iloc[-1]
    leak = f'max(member["k"] - {edge}, 0)'
    model = MODEL.replace('member["k"] + 0 * time', f"{leak} * time").replace(
        '* member["k"] *', f"* {leak} *"
    )
    (folder / "model.py").write_text(model)
    seen = bk.Study.load(folder, members=60).evidence().d.max(axis=None) / 2
    (folder / "seen.csv").write_text(f"time,level\n2.5,{seen}")
    changes = {"observations": "seen.csv", "monitoring.1.noise": seen / 100, "decision.limits.total": 0.1}
    study = bk.Study.load(folder, members=60, **changes)
    assert study.decide().decision.table["chance_breach"].min() > 0.8


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("lib/rock.py", 'import sys; sys.path.append("lib"); import rock'),
        ("rock.py", 'rock = __import__("rock")'),
    ],
)
def test_a_module_is_read_afresh_however_it_is_imported(folder, file, line):
    (folder / "lib").mkdir()
    (folder / "model.py").write_text(line + MODEL.replace('member["k"] + 0', "rock.LEVEL + 0"))
    for level in 1, 22:
        (folder / file).write_text(f"LEVEL = {level}")
        assert set(bk.Study.load(folder, simulator_inputs="lib").reference()["level"].values) == {level}


@pytest.mark.slow
def test_a_limit_sees_a_peak_between_the_references_steps(folder):
    reference = bk.Study.load(folder).member()["k"]
    model = MODEL.replace('11 if member["k"] < 100 else 21', f"2 if member['k'] == {reference} else 3")
    (folder / "model.py").write_text(model.replace('member["k"] * time', "time * (10 - time)"))
    study = bk.Study.load(folder, members=30, forecasts=[{"quantity": "total"}])
    assert set(Alternatives.simulate(study).outcomes["highest total", "as planned"]) == {50}


@pytest.mark.slow
def test_each_alternative_is_read_to_its_own_end(folder):
    (folder / "model.py").write_text(MODEL.replace("linspace(0, 10,", 'linspace(0, member["years"],'))
    alternatives = [{"name": str(years), "parameters": {"years": years}} for years in (4, 20)]
    changes = {
        "parameters.years": 10,
        "forecasts": [{"quantity": "total", "every": 1}],
        "decision.alternatives": alternatives,
    }
    study = bk.Study.load(folder, members=30, **changes)
    outcomes = Alternatives.simulate(study).outcomes
    for measure in "profit", "highest total":
        np.testing.assert_allclose(outcomes[measure], np.outer(2 * study.parameters()["k"], [10, 4, 20]))


@pytest.mark.slow
def test_lists_and_wildcards_are_drawn_and_each_member_gets_its_own_copy(folder):
    for name in "a", "bb":
        (folder / f"{name}.map").write_text(name)
    level = '(member["layers"].append(1) or sum(member["layers"]) + len(open(member["file"]).read()))'
    (folder / "model.py").write_text(MODEL.replace('member["k"] + 0', f"{level} + 0"))
    changes = {"parameters.layers": [2, {"uniform": [0, 1]}], "parameters.file": {"choice": ["*.map"]}}
    study = bk.Study.load(folder, members=30, **changes)
    drawn = study.parameters()
    assert set(drawn["file"]) == {"a.map", "bb.map"}
    np.testing.assert_allclose(study.evidence().d.iloc[:, 0], drawn["layers.2"] + drawn["file"].str.len() - 1)
    (folder / "a.map").write_text("edited")
    assert not study.replace().prior_runs.is_stored()


def test_editing_a_file_in_a_chosen_folder_makes_a_new_ensemble(folder):
    def level_with(text):
        for deck in "north", "south":
            (folder / deck).mkdir(exist_ok=True)
            (folder / deck / "level").write_text(text)
        study = bk.Study.load(folder, **{"parameters.deck": {"choice": ["north", "south"]}})
        return set(study.reference()["level"].values)

    level = 'float(open(member["deck"] + "/level").read())'
    (folder / "model.py").write_text(MODEL.replace('member["k"] + 0', f"{level} + 0"))
    assert level_with("1") == {1} and level_with("2") == {2}


def test_masses_in_another_unit_are_not_priced(folder):
    masses = '"injected": ("time", total, {"units": "kg"}), "leaked": ("time", 0 * total), "profit":'
    (folder / "model.py").write_text(MODEL.replace('"profit":', masses))
    with pytest.raises(ValueError, match="injected in Mt, but it is in kg"):
        bk.Study.load(folder, **{"decision.leakage_limit": 1}).simulate()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"forecasts.1.quantity": "totl"}, "Did you mean 'total'"),
        ({"forecasts.1.times": "[11]"}, "runs from 0 to 10"),
        ({"simulator": "model.py:go"}, "no function go"),
        ({"wells.1.rate": 3}, "wells would be ignored"),
    ],
)
def test_a_mistake_is_named(folder, changes, message):
    with pytest.raises(ValueError, match=message):
        bk.Study.load(folder, **changes).simulate()


@pytest.mark.skipif(not shutil.which("flow"), reason="OPM Flow is not installed")
def test_the_opm_example_conserves_co2(tmp_path):
    example = Path(__file__).parents[3] / "examples" / "opm"
    run = bk.Study.load(example, store=str(tmp_path)).reference()
    np.testing.assert_allclose(run["in_place"], run["injected"], rtol=0.01)
    assert run["injected"][-1] > 0 and run["gauge"].max() > 0
    thickest = run["plume"][0].argmax(...)
    assert (run["x"][thickest["x"]], run["y"][thickest["y"]]) == (875, 625)


@pytest.mark.slow
def test_the_answer_names_no_year_where_each_run_has_its_own_end(folder):
    model = (folder / "model.py").read_text() + (
        "\n\ndef priced(member):\n    level = run(member)['level'].drop_attrs()\n"
        "    return run(member).assign(injected=0 * level + member['rate'], leaked=level / 1e5)\n"
    )
    (folder / "model.py").write_text(model)
    alternatives = [{"parameters": {"rate": 9}}]
    study = bk.Study.load(
        folder, members=30, simulator="model.py:priced", decision={"alternatives": alternatives}
    )
    assert "left the aquifer by the end is" in " ".join(bk.report.answer(study))
