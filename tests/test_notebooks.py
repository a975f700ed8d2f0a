"""The notebooks run on every kind of study, and what they show is fit for its report."""

import ast
import html
import re

import course_studies
import nbformat
import numpy as np
import papermill
import pytest

from belkit import widgets
from belkit.project import NOTEBOOKS, unmet_needs

COURSE = sorted(NOTEBOOKS.glob("*.ipynb"))
DESIGN, OWN = sorted(NOTEBOOKS.glob("extras/*.ipynb"))


def answers(notebook):
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    return re.findall(r"<details>.*?```python\n(.*?)```", prose, re.DOTALL)


@pytest.fixture
def run(monkeypatch):
    """Runs a notebook in this process, which spares a kernel's start. Returns its names, and its report's text."""
    shown = []
    monkeypatch.setattr(widgets, "display", lambda data, **_: shown.append(data))
    monkeypatch.setattr(widgets, "image", lambda figure: figure.draw_without_rendering() or bytes(32))

    def run(path, study_file, **parameters):
        names, report = {}, []
        for cell in nbformat.read(path, 4).cells:
            tags = cell.metadata.get("tags", [])
            if "study" in names and unmet_needs(cell.source, names["study"]):
                continue
            shown.clear()
            if cell.cell_type == "code":
                exec(cell.source, names)
            if "parameters" in tags:
                names.update(parameters, study_file=study_file and str(study_file))
            if "report" in tags or '"answer"' in cell.source:
                outputs = [each for each in shown if isinstance(each, dict)]
                report += [cell.source] if cell.cell_type == "markdown" else []
                report += [each.get("text/html") or each["text/plain"] for each in outputs]
        return names, html.unescape("\n".join(report))

    return run


@pytest.mark.parametrize("path", [*COURSE, DESIGN, OWN], ids=lambda path: path.stem)
def test_a_notebook_is_clean_and_uses_only_public_names(path):
    cells = nbformat.read(path, 4).cells
    assert not any(cell.get("outputs") for cell in cells), "strip the outputs before committing"
    for cell in cells:
        if cell.cell_type == "code":
            assert not re.search(r"[. ]_[a-z]|study\.(kind|has)|if evidence", cell.source)
            ast.parse(cell.source)
        elif "report" in cell.metadata.get("tags", []):
            assert not re.search(r"\b([Ww]e|[Oo]ur|[Yy]ou|slider|notebook|built-in)\b", cell.source)
            assert "the paper" not in cell.source or "Tadjer" in cell.source


def test_the_course_and_its_answers_run_on_the_papers_question(run, small_study, capsys):
    study_file = small_study(members=40)
    for path in COURSE:
        names, report = run(path, study_file)
        codes = answers(nbformat.read(path, 4))
        assert len(codes) >= 2 and "paper" not in report
        for code in codes:
            capsys.readouterr()
            exec(code, names)
            assert capsys.readouterr().out.strip() and "assert" not in code
    assert "margin over the best other" in report and "penalty of 20" in report
    assert len(re.findall(r"\(p = ", report)) == 1


def test_the_course_follows_a_licensed_sites_own_forecasts(run, small_study, tmp_path):
    study_file = course_studies.licensed(small_study)
    report = "".join(run(path, study_file)[1] for path in COURSE)
    for words in "outside the licence", "2130-01-01", "faults.1.multiplier is 0.001", "Prior chance of plume":
        assert words in report
    assert "after the data" in report and not re.search(r"\bnan\b|>0%<", report)
    names, _ = run(DESIGN, study_file)
    assert "plume outlines" in set(names["ranking"]["plan"])


def test_the_smoother_is_shown_and_answers_if_the_study_asks_for_it(run, tmp_path):
    study_file, overrides = course_studies.simulated(tmp_path), {"resimulate": True, "mda_iterations": 2}
    assert "misfit to the observations" in run(COURSE[4], study_file, overrides=overrides)[1]
    names, report = run(COURSE[5], study_file, overrides=overrides)
    assert names["best"].method == "simulated ES-MDA" and "This test is of the tuned forecaster" in report


def test_where_nothing_leaks_nothing_is_calibrated_or_decided(run, small_study):
    report = "".join(run(path, course_studies.sealed(small_study))[1] for path in COURSE)
    assert "No member leaks" in report and "cannot narrow it" in report
    assert not re.search(r"\bnan\b|100%|advice|unseen truths that each", report)


def test_another_simulator_gets_all_six_stages(run, tmp_path):
    study_file = course_studies.simulated(tmp_path)
    report = "".join(run(path, study_file)[1] for path in COURSE)
    for words in "The distributions of k, edge", "edge is closed", "rate = 0.5", "profit":
        assert words in report
    assert "EUR" not in report


def test_values_without_times_and_a_falsified_prior_reach_the_report(run, tmp_path):
    unknowns = np.random.default_rng(0).normal(size=(40, 2))
    for name, values in ("d", unknowns), ("h", unknowns**3), ("seen", [[0, 5]]):
        header = "cost,depth" if name == "h" else "north,south"
        np.savetxt(tmp_path / f"{name}.csv", values, delimiter=",", header=header, comments="")
    study_file = tmp_path / "study.toml"
    study_file.write_text('[tables]\ndata = "d.csv"\nforecasts = "h.csv"\nobservations = "seen.csv"')
    report = "".join(run(path, study_file)[1] for path in COURSE[2:])
    assert "The prior is falsified" in report and "survived" not in report and "depth" in report


def test_the_chain_in_notebook_5_is_direct_forecasting(run, tmp_path):
    names, _ = run(COURSE[4], course_studies.tables(tmp_path), variance_retained=0.999)
    prior, own, packaged = (
        np.percentile(samples, [10, 50, 90], axis=0)
        for samples in (names["evidence"].h, names["samples"], names["first"].samples)
    )
    width = prior[2] - prior[0]
    assert (own[2] - own[0] < 0.6 * width).all() and (abs(own[1] - packaged[1]) < 0.1 * width).all()

    def misses(iterations):
        moved = [names["smooth"](toy, iterations) for toy in names["toys"].values()]
        return abs(np.sort(moved) - np.sort(names["exact"]["exact"].T)).mean(axis=1)

    (straight, curved), (_, later) = misses(1), misses(16)
    assert straight < 0.03 and later < curved / 3


def test_own_ensemble_reads_a_users_tables_and_writes_nothing(run, tmp_path):
    study_file = course_studies.tables(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    names, _ = run(OWN, study_file, output_folder=str(tmp_path))
    assert len(names["evidence"].d) == 40
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_own_ensemble_demonstrates_elsewhere_if_the_study_has_no_tables(run, small_study, tmp_path):
    study_file = small_study()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    names, _ = run(OWN, study_file)
    assert names["effects"]["the data"].loc["start", "sensitive"]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("path", COURSE[2:], ids=lambda path: path.stem)
def test_a_notebook_runs_on_tables_under_plain_papermill(path, tmp_path):
    parameters = {"study_file": str(course_studies.tables(tmp_path)), "seed": "1"}
    done = papermill.execute_notebook(path, None, parameters, cwd=tmp_path, progress_bar=False)
    assert any("image/png" in each.get("data", {}) for cell in done.cells for each in cell.get("outputs", []))
