"""The notebooks run on every kind of study, and what they show is fit for its report."""

import ast
import re

import course_studies
import nbformat
import numpy as np
import papermill
import pytest
from course_studies import check_exercises, check_prompts
from course_studies import run_notebook as run

import belkit as bk
from belkit.project import EXAMPLES, NOTEBOOKS, applies
from belkit.report.page import write_report

COURSE = sorted(NOTEBOOKS.glob("*.ipynb"))
DESIGN, OWN, PLACING = sorted(NOTEBOOKS.glob("extras/*.ipynb"))
EVERY = [*COURSE, DESIGN, OWN, PLACING, *EXAMPLES.glob("*/notebooks/*.ipynb")]
slow = pytest.mark.slow


def course(study_file, paths=COURSE, **options):
    """The report's text, the finished notebooks, and the number of exercises that applied and came out as claimed."""
    study = bk.Study.load(study_file)
    finished = {path: run(path, study_file, **options) for path in paths if applies(path, study)}
    for done in finished.values():
        check_prompts(done)
    exercises = sum(check_exercises(path, done) for path, done in finished.items())
    report = "\n".join(done.report for done in finished.values())
    assert not re.search(r"\bnan\b|>0%<|passing", report)
    return report, list(finished.values()), exercises


@pytest.mark.parametrize("path", EVERY, ids=lambda path: path.stem)
def test_a_notebook_is_clean_and_uses_only_public_names(path):
    cells = nbformat.read(path, 4).cells
    assert not any(cell.get("outputs") for cell in cells), "strip the outputs before committing"
    for cell in cells:
        if cell.cell_type == "code":
            assert not re.search(r"[. ]_[a-z]|study\.kind|bk\.study", cell.source)
            for node in ast.walk(ast.parse(cell.source)):
                if isinstance(node, ast.Import | ast.ImportFrom) and "belkit" in (line := ast.unparse(node)):
                    allowed = (
                        r"import belkit as bk|from belkit import plots|from belkit\.(widgets|stats\.steps) .*"
                    )
                    assert re.fullmatch(allowed, line)
        elif "report" in cell.metadata.get("tags", []):
            assert not re.search(r"\b([Ww]e|[Oo]ur|[Yy]ou|slider|notebook|built-in)\b", cell.source)
            assert "the paper" not in cell.source or "Tadjer" in cell.source


@slow
def test_the_course_and_its_exercises_run_on_a_licensed_site(small_study, tmp_path):
    study_file = course_studies.licensed(small_study)
    report, finished, exercises = course(study_file, draw=True)
    assert exercises == 12 and "paper" not in report
    for words in "outside the licence", "2130-01-01", "faults.1.multiplier is 0.001", "Prior chance of plume":
        assert words in report
    assert "detection threshold" in report and "is open at" in report and "predicted 80% band" in report
    assert len(set(re.findall(r"\(p = [\d.]+", report))) == 1

    last = finished[-1]
    assert {"Credit [EUR/t]", "Cost [EUR/t]", "Limit on “outside the licence” [Mt]"} <= last.controls.keys()
    answer = last.names["answer"]
    assert answer(credit=0, max_chance=1)[0].startswith("Stop injecting in 2046-01-01")
    assert answer(credit=5000, max_chance=1)[0].startswith(
        "Inject 5 Mt a year from 2046-01-01 until 2051-01-01"
    )

    write_report(tmp_path / "report.html", last.names["study"], [done.notebook for done in finished], {})
    header, rest = (tmp_path / "report.html").read_text(encoding="utf-8").split("</header>")
    assert "illustrative" in header and "<img" in header and "<table" not in header
    assert rest.index("<h2>Contents") < rest.index("<h2>Assumptions") < rest.index("mean leaked")
    assert "10.3390/en14061557" in rest and "aquifer.order" not in rest


@slow
def test_without_observations_the_rehearsal_stays_in_the_stages(tmp_path):
    study_file = course_studies.simulated(tmp_path)
    study_file.write_text(study_file.read_text().replace("rehearse = true", ""))
    report, finished, _ = course(study_file, output_folder=str(tmp_path / "out"))
    assert "so the answer is the prior's" in report and "would be worth" in report
    assert report.count("The answer does not rest on it") >= 3
    for words in "The distributions of k, edge", "edge is closed", "rate = 0.5", "profit":
        assert words in report
    assert "EUR" not in "".join(done.all for done in finished)
    assert "tuned" not in (tmp_path / "out/summary.csv").read_text()


@slow
def test_the_report_says_whether_it_acts_on_the_smoother_and_why(tmp_path):
    study_file, overrides = course_studies.simulated(tmp_path), {"resimulate": True, "mda_iterations": 2}
    report, finished, _ = course(study_file, COURSE[4:], overrides=overrides)
    best = finished[-1].names["best"]
    assert "misfit to the observations" in report and best.reason and best.reason in report


@slow
def test_a_site_with_no_monitoring_no_leak_and_no_choice_gets_a_whole_report(small_study):
    report, finished, _ = course(course_studies.sealed(small_study))
    assert len(finished) == 5 and "No member leaks" in report and "cannot narrow it" in report
    assert not re.search(r"100%|advice|EUR|rehears|unseen truths|after the data|## The decision", report)


@slow
def test_values_without_times_and_a_falsified_prior_reach_the_report(tmp_path):
    unknowns = np.random.default_rng(0).normal(size=(40, 2))
    for name, values in ("d", unknowns), ("h", unknowns**3), ("seen", [[0, 5]]):
        header = "cost,depth" if name == "h" else "north,south"
        np.savetxt(tmp_path / f"{name}.csv", values, delimiter=",", header=header, comments="")
    study_file = tmp_path / "study.toml"
    study_file.write_text('[tables]\ndata = "d.csv"\nforecasts = "h.csv"\nobservations = "seen.csv"')
    report = "".join(run(path, study_file).report for path in COURSE[2:])
    assert "The prior is falsified" in report and "survived" not in report and "depth" in report


@slow
def test_each_monitoring_plan_is_what_its_name_says(small_study):
    done = run(
        DESIGN, small_study("monitoring = []", "[decision]\nextra_years = []", years=4, migration_years=300)
    )
    assert "The most promising well measures" in done.all and "places" not in done.all
    assert re.search(
        r"saturation at the injector.*?saturation, .*? with a noise of 0.01", done.all, re.DOTALL
    )


@slow
def test_the_chain_in_notebook_5_is_direct_forecasting(tmp_path):
    names = run(COURSE[4], course_studies.tables(tmp_path), variance_retained=0.999).names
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


@slow
def test_own_ensemble_reads_a_users_tables_and_writes_nothing(tmp_path):
    study_file = course_studies.tables(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    names = run(OWN, study_file, output_folder=str(tmp_path)).names
    assert len(names["evidence"].d) == 40
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@slow
def test_own_ensemble_demonstrates_elsewhere_if_the_study_has_no_tables(small_study, tmp_path):
    study_file = small_study()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    names = run(OWN, study_file).names
    assert names["effects"]["the data"].loc["start", "sensitive"]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@slow
def test_a_notebook_runs_on_tables_under_plain_papermill(tmp_path):
    parameters = {"study_file": str(course_studies.tables(tmp_path)), "seed": "1"}
    done = papermill.execute_notebook(COURSE[5], None, parameters, cwd=tmp_path, progress_bar=False)
    assert any("image/png" in each.get("data", {}) for cell in done.cells for each in cell.get("outputs", []))
