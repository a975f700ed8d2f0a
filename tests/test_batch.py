"""The `belkit` command."""

import hashlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from tiny_course import (
    ANSWER,
    EXPORT,
    LAST,
    OPENING,
    PARAMETERS,
    WIDGET,
    code,
    text,
    write_course,
    write_notebook,
    write_tables,
)

from belkit import project
from belkit.cli import main
from belkit.publishing import Results
from belkit.study.forward.ensemble import progress_bar

FIRST = project.course(None)[0].name
BELKIT = [sys.executable, "-m", "belkit"]
# All that a run asks of its notebooks, without the seconds that importing belkit takes.
BARE = """
import sys
display({"text/plain": "Done.", "text/html": "Done."}, metadata={"belkit": "answer"}, raw=True)
for name in ["summary.csv", "forecasts.csv", "forecasts.nc"]:
    print(sys.executable, file=open(f"{output_folder}/{name}", "w"), end="", flush=True)
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name[0] != "."}


def run(study, *arguments):
    return main(["run", str(study), "--out", str(study.parent / "out"), *arguments])


class Options(list):
    """With the `folder` that JupyterLab starts in, and that of its `tabs`."""


@pytest.fixture
def jupyter(monkeypatch):
    """The options of each JupyterLab that would have started."""
    started = []

    def call(command, cwd, env):
        started.append(Options(command[3:]))
        started[-1].folder, started[-1].tabs = cwd.resolve(), env["JUPYTERLAB_WORKSPACES_DIR"]

    monkeypatch.setattr(subprocess, "call", call)
    return started


@pytest.mark.slow
def test_the_real_notebooks_run_on_an_aquifer_with_a_sweep(small_study, tmp_path):
    out, study = tmp_path / "out", small_study('name = "<b>Site</b> $1 and $2"', years=6)
    assert run(study, "-p", "noise_level", "1e-2", "--sweep", "noise_level=0.01,0.5") == 0
    assert len(list(out.glob("notebooks/0*.ipynb"))) == 6 and len(list(out.glob("figures/*.png"))) > 20

    summary, grid = pd.read_csv(out / "summary.csv"), pd.read_csv(out / "sweep.csv")
    assert len(grid) == 2 * len(summary) and (out / "figures" / "sweep.png").exists()
    pd.testing.assert_frame_equal(grid.query("noise_level == 0.01")[list(summary)], summary)

    report = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;Site" in report and "noise_level = 0.01" in report and 'alt=""' not in report
    assert not re.search(r'<script|<b>Site|src="(?!data:)|href="(?!#|https:)', report)


@pytest.mark.slow
def test_the_real_notebooks_run_on_tables(tmp_path):
    assert run(write_tables(tmp_path)) == 0
    assert sorted(path.name[:2] for path in tmp_path.glob("out/notebooks/*")) == ["03", "04", "05", "06"]
    last = pd.read_csv(tmp_path / "out" / "summary.csv").groupby("method").last()
    assert last.loc["tuned", "p10"] < 150 * 2.718 ** (-0.15 * 8) < last.loc["tuned", "p90"]
    assert last["crps"].idxmax() == "prior"


@pytest.mark.slow
def test_the_report_holds_what_is_marked_for_it_and_typed_parameters_have_no_effect(tmp_path):
    (tmp_path / "matplotlibrc").write_text("svg.fonttype: none\nfont.family: DejaVu Serif")
    study = write_tables(tmp_path, "noise_level = 0.3")
    write_course(
        study,
        code(OPENING),
        text("## Spread\n$x^2$, as [the manual](../docs/method.md) says", "report"),
        code(f"{WIDGET}\nprint('chatter')", "report"),
        text("Try this", "lesson"),
        code("page.show('scratch')"),
        text("<!-- needs: aquifer -->\n## Traps", "report"),
        code("# needs: aquifer\n1 / 0", "report"),
        code(ANSWER, "report"),
        code(EXPORT),
        parameters=PARAMETERS.replace("noise_level = None", "noise_level = 0.9"),
    )
    write_notebook(tmp_path / "notebooks" / "07_more.ipynb", text("# More", "report"), code("", "parameters"))
    write_notebook(tmp_path / "notebooks" / "08_scratch.ipynb", code("1 / 0"))
    options = ["--out", "out", "-p", "name", 'a "b" = 1', "-p", "seed", "7", "--figures", "svg"]
    assert b"The noise is 0.3." in subprocess.check_output([*BELKIT, "run", study, *options], cwd=tmp_path)
    assert (tmp_path / "out" / "summary.csv").read_text() == "7 0.3"
    assert "'DejaVu Serif'" in (tmp_path / "out" / "figures" / "spread.svg").read_text(encoding="utf-8")

    report = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    order = [
        "The noise is 0.3.",
        "<img",
        ">Contents<",
        ">Assumptions<",
        "<math",
        'a "b" = 1: seed 7, noise 0.3',
    ]
    assert sorted(order, key=report.index) == order and report.count("The noise is") == 1
    assert not re.search("chatter|Try this|scratch|Traps|Skipped|Left out|belkit run|method.md", report)
    links = re.findall(r'href="#([^"]+)">([^<]+)', report)
    assert [title for _, title in links] == [
        "Assumptions",
        "The end",
        "Spread",
        "More",
        "Method, versions and inputs",
    ]
    assert all(f'id="{place}"' in report for place, _ in links) and 'alt="Spread: Mt against Year"' in report
    assert all(
        hashlib.sha256(path.read_bytes()).hexdigest() in report for path in (study, tmp_path / "runs.csv")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-p noise_lvl 0.1", "noise_level"),
        ("-p variance_retained 90", "variance_retained"),
        ("-p members 3", "members"),
        ("-p seed false", "seed"),
        ("-p decision.penalti 1", "penalty"),
        ("--sweep noise_level=0.1,-1", "noise_level"),
        ("--sweep noise_level", "as in noise_level="),
        ("missing.toml", "missing.toml"),
    ],
)
def test_bad_arguments_fail_before_any_work(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["run", *arguments.split()]) == 1
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.slow
def test_a_run_that_fails_or_falls_short_leaves_the_last_results(tmp_path, capsys):
    study, out = write_tables(tmp_path), tmp_path / "out"
    write_course(study, code(BARE))
    assert run(study) == 0 and (out / "summary.csv").read_text() == sys.executable
    (out / "mine.png").write_text("mine")
    before = contents(out)
    for cell, more, cause in (
        ("1 / 0", [], f"{LAST} failed: ZeroDivisionError"),
        ("import time; time.sleep(60)", ["--timeout", "1"], "over 1 s"),
        (BARE.replace('"summary.csv", ', ""), [], "gave no summary.csv"),
        (BARE.replace('"answer"', "None"), [], "gave no answer"),
        (BARE + "print(file=open('../study.toml', 'a'), flush=True)", [], "changed during the run"),
    ):
        write_course(study, code(cell))
        assert run(study, *more) == 1 and cause in capsys.readouterr().err
        assert before.items() <= contents(out).items() and len(contents(out)) == len(before) + 1
    write_notebook(tmp_path / "notebooks" / LAST, code(BARE))
    assert run(study) == 1 and "no cell tagged `parameters`" in capsys.readouterr().err


@pytest.mark.skipif(os.name != "posix", reason="it needs a POSIX locale and process groups")
@pytest.mark.slow
def test_a_killed_runs_folder_is_cleared_but_not_a_live_runs_in_awkward_surroundings(tmp_path):
    study = write_tables(tmp_path / "Snøhvit {a}", 'name = "Snøhvit"')
    out, long = study.parent / "out", tmp_path / ("t" * 120)
    long.mkdir()
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "TMPDIR": str(long)}
    options = {"env": os.environ | ascii_only, "stdout": subprocess.PIPE, "start_new_session": True}
    command = [*BELKIT, "run", study, "--out", out]
    write_course(study, code("import time; open(output_folder + '/begun', 'w'); time.sleep(300)"))
    with subprocess.Popen(command, **options) as first:
        try:
            while not (begun := list(out.glob(".unfinished-*/begun"))):
                assert first.poll() is None
                time.sleep(0.1)
            write_course(study, code(BARE))
            second = subprocess.Popen(command, **options)
            assert "Snøhvit" in second.stdout.readline().decode()
            assert b"Waiting" in second.stdout.readline() and begun[0].exists()
        finally:
            os.killpg(first.pid, signal.SIGKILL)
    assert b"Done." in second.communicate(timeout=120)[0] and second.returncode == 0
    assert not list(out.glob(".unfinished-*"))


def test_init_overwrites_nothing_and_a_run_never_overwrites_its_copies(tmp_path, capsys):
    (tmp_path / "study.toml").write_text("seed = 5")
    assert main(["init", str(tmp_path)]) == 0
    copies = project.course(tmp_path / "study.toml")
    assert all(path.parent == tmp_path / "notebooks" for path in copies)
    assert (tmp_path / "notebooks" / "glossary.md").exists()
    assert all("study_file = 'study.toml'" in path.read_text(encoding="utf-8") for path in copies)
    write_notebook(copies[0], text("edited"))
    before = contents(tmp_path)
    assert main(["init", str(tmp_path)]) == 0
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path)]) == 1
    assert "would be lost" in capsys.readouterr().err
    assert contents(tmp_path) == before and before[tmp_path / "study.toml"] == b"seed = 5"


@pytest.mark.slow
def test_an_example_is_copied_whole_or_run_on_the_working_folders_data(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(project, "EXAMPLES", tmp_path / "examples")
    study = write_tables(tmp_path / "examples" / "site")
    study.write_text(study.read_text().replace('"seen.csv"', '"data/seen.csv"'))
    write_course(study, code(BARE))
    monkeypatch.chdir(tmp_path)
    assert main(["init", "mine", "--example", "site"]) == 0
    assert {path.relative_to(study.parent) for path in contents(study.parent)} <= {
        path.relative_to("mine") for path in contents(Path("mine"))
    }
    assert main(["run", "--example", "site"]) == 1 and str(tmp_path / "data") in capsys.readouterr().err
    write_tables(tmp_path / "data")
    assert main(["run", "--example", "site"]) == 0 and (tmp_path / "data" / "seen.csv").exists()


@pytest.mark.parametrize(
    "line",
    [
        "from belkit.project import find_study",
        "from belkit.study import answer",
        "from belkit.study import (\n    plumes,\n    sentences,\n)",
        "from belkit.study.fields import FIELDS, random_fields",
        "from belkit.study.monitoring import next_well_map, rank_plans",
    ],
)
def test_copies_from_earlier_releases_get_the_upgrade_step(line, tmp_path, capsys, jupyter):
    study = write_tables(tmp_path)
    write_course(study, code(f"import belkit as bk\n{line}"))
    before = contents(tmp_path)
    for command in ("run", "lab"):
        assert main([command, str(study)]) == 1 and "Rename the notebooks folder" in capsys.readouterr().err
    with pytest.raises(ImportError, match="Rename the notebooks folder"):
        exec(line)
    assert contents(tmp_path) == before and not jupyter
    (tmp_path / "notebooks").rename(tmp_path / "old")
    assert main(["lab", str(study)]) == 0 and "notebooks/03_" in jupyter[0][0]
    assert (tmp_path / "notebooks" / "glossary.md").read_bytes() == (
        project.NOTEBOOKS / "glossary.md"
    ).read_bytes()


def test_the_manuals_python_and_a_slip_are_not_taken_for_an_earlier_release(tmp_path):
    lines = (
        "from belkit.study import plumes, results  # no answer\nfrom belkit.study.smoother import Smoother"
    )
    write_course(write_tables(tmp_path), code(lines))
    write_notebook(tmp_path / "notebooks" / "08_old_scratch.ipynb", code("from belkit.study import answer"))
    exec(project.read(project.course(tmp_path / "study.toml")[-1]).cells[-1].source)
    with pytest.raises(ImportError, match="cannot import name 'plume'"):
        exec("from belkit.study import plume")


@pytest.mark.parametrize("arguments", ["--port 8890", "study.toml --port 8890", "--port 8890 study.toml"])
def test_lab_passes_options_on_and_opens_the_first_notebook_that_applies(
    arguments, tmp_path, monkeypatch, jupyter
):
    monkeypatch.chdir(tmp_path)
    write_course(write_tables(tmp_path))
    assert main(["lab", *arguments.split()]) == 0
    assert f"/notebooks/{LAST}" in jupyter[0][0] and jupyter[0][3:] == ["--port", "8890"]


def test_another_study_gets_its_own_copies_with_the_edits_but_not_the_outputs_or_parameters(
    tmp_path, jupyter
):
    edited = code("edited")
    edited.outputs = [nbformat.v4.new_output("stream", text="stale")]
    typed = (
        "study_file = 'study.toml'\nmine = 'ø'; seed = 7  # kept\noverrides = {\n    'name': 'First',\n}\n"
    )
    write_course(write_tables(tmp_path), edited, parameters=typed)
    write_notebook(tmp_path / "notebooks" / FIRST, text("<!-- needs: aquifer -->"), code(PARAMETERS))
    assert main(["lab", str(tmp_path)]) == 0 and f"/notebooks/{LAST}" in jupyter[0][0]

    other = write_tables(tmp_path, name="other.toml")
    pointed = code(PARAMETERS.replace("study.toml", "other.toml"))
    write_notebook(tmp_path / "notebooks" / FIRST, text("<!-- needs: aquifer -->"), pointed)
    before = contents(tmp_path)
    assert main(["lab", str(other)]) == 0 and f"/notebooks-other/{LAST}" in jupyter[1][0]
    copy = project.read(project.course(other)[-1])
    assert (
        copy.cells[1].source
        == "study_file = 'other.toml'\nmine = 'ø'; seed = None  # kept\noverrides = None\n"
    )
    assert copy.cells[2].source == "edited" and not copy.cells[2].outputs
    assert before.items() <= contents(tmp_path).items() and jupyter[0].tabs != jupyter[1].tabs


@pytest.mark.parametrize("inside", ["notebooks", "notebooks/extras", "notebooks-other"])
def test_inside_a_folder_of_notebooks_no_second_study_is_written(inside, tmp_path, monkeypatch, jupyter):
    name = "other.toml" if "other" in inside else "study.toml"
    write_course(write_tables(tmp_path))
    (tmp_path / "notebooks" / "extras").mkdir()
    assert main(["lab", str(write_tables(tmp_path, name=name))]) == 0
    before = contents(tmp_path)
    monkeypatch.chdir(tmp_path / inside)
    assert main(["lab"]) == 0 and main(["init", "."]) == 1 and contents(tmp_path) == before
    assert jupyter[1] == jupyter[0] and vars(jupyter[1]) == vars(jupyter[0])


@pytest.mark.slow
def test_one_study_never_replaces_anothers_results(tmp_path, monkeypatch, capsys):
    site = tmp_path / "site"
    write_course(write_tables(site), code(BARE))
    write_tables(site, name="other.toml")
    monkeypatch.chdir(site)
    assert main(["run", "study.toml"]) == 0
    before = contents(site / "results")
    assert main(["run", "other.toml", "--out", "results"]) == 1
    assert "holds the results of study.toml" in capsys.readouterr().err
    assert (
        main(["run", "other.toml"]) == 0 and str(Path("results-other/report.html")) in capsys.readouterr().out
    )
    assert contents(site / "results") == before

    moved = site.rename(tmp_path / "moved")
    studies = moved / "study.toml", moved / "other.toml", tmp_path / "other.toml", "paper"
    folders = [Results.usual(study).folder.name for study in studies]
    assert folders == ["results", "results-other", "results-other-2", "results-paper"]


def meeting(mine, theirs):
    """A cell that ends only if another runs at the same time."""
    return code(
        f"import os, time\nopen('{mine}', 'w').write(str(os.getpid()))\n"
        f"while not os.path.exists('{theirs}'): time.sleep(0.02)"
    )


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it needs signals")
@pytest.mark.parametrize("ending", ["1 / 0", "import signal; os.kill(os.getppid(), signal.SIGINT)"])
def test_notebooks_run_side_by_side_and_a_failure_or_an_interrupt_stops_them_all(ending, tmp_path, capsys):
    study, folder = write_tables(tmp_path), tmp_path / "notebooks"
    write_course(study, meeting("last", "first"), code("time.sleep(300)"))
    write_notebook(folder / FIRST, code("", "parameters"), meeting("first", "last"), code(ending))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    status = run(study, "--workers", "2", "--timeout", "100")
    signal.signal(signal.SIGINT, handler)
    expected = (1, f"{FIRST} failed: ZeroDivisionError") if ending == "1 / 0" else (130, "interrupted")
    assert status == expected[0] and expected[1] in capsys.readouterr().err
    assert not list(tmp_path.glob("out/.unfinished-*")) and not list(tmp_path.glob("out/*.csv"))
    with pytest.raises(ProcessLookupError):
        os.kill(int((folder / "last").read_text()), 0)


def test_a_quick_job_leaves_nothing_in_a_log_and_a_long_one_a_line_each_half_minute(monkeypatch, capsys):
    clock = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: clock[0])
    monkeypatch.setitem(sys.modules, "ipykernel", sys)  # as under papermill
    for seconds, lines in (20, 0), (100, 4):
        with progress_bar("Simulating the prior", seconds) as bar:
            for _ in range(seconds):
                clock[0] += 1
                bar.update()
        assert capsys.readouterr().err.count("Simulating the prior") == lines


@pytest.mark.slow
def test_simulate_builds_only_the_members_that_are_missing(small_study, capsys):
    assert main(["simulate", str(small_study())]) == 0
    assert main(["simulate", str(small_study()), "-p", "members", "32"]) == 0
    assert "32 members, 2 of them new" in capsys.readouterr().out
    assert main(["simulate", str(write_tables(small_study().parent))]) == 1
    assert "nothing to simulate" in capsys.readouterr().err


def test_importing_belkit_and_its_command_loads_nothing_heavy():
    subprocess.run(
        [sys.executable, "-c", "import sys, belkit.cli; assert 'numpy' not in sys.modules"], check=True
    )
