"""The `belkit` command."""

import json
import re
import subprocess
import sys

import nbformat
import pandas as pd
import pytest

from belkit.cli import main
from belkit.project import course

COLUMNS = ["method", "quantity", "year", "p10", "p50", "p90", "uncertainty_reduction", "coverage", "crps"]


def replace_notebooks(study_file, last_cell):
    """Copies beside the study file that do next to nothing, so that a run takes seconds."""
    for source in course(None):
        cells = [nbformat.v4.new_code_cell("output_folder = None", metadata={"tags": ["parameters"]})]
        cells += [nbformat.v4.new_code_cell(last_cell)] * source.name.startswith("06")
        metadata = nbformat.read(source, 4).metadata
        nbformat.write(
            nbformat.v4.new_notebook(cells=cells, metadata=metadata), study_file.parent / source.name
        )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name[0] != "."}


def test_a_run_writes_the_notebooks_figures_report_summary_and_sweep(small_study, tmp_path, capsys):
    out, study = tmp_path / "out", small_study('name = "<b>Site</b> $1 and $2"', members=40)
    sweep = ["--sweep", "noise_level=0.01,0.5", "--sweep", "mda_iterations=2,40"]
    assert (
        main(
            [
                "run",
                str(study),
                "--out",
                str(out),
                "-p",
                "noise_level",
                "1e-2",
                "-p",
                "mda_iterations",
                "40",
                *sweep,
            ]
        )
        == 0
    )
    assert "The prior" in capsys.readouterr().out
    assert len(list(out.glob("notebooks/0*.ipynb"))) == 6 and len(list(out.glob("figures/*.png"))) > 25
    assert (
        "-p mda_iterations 40 -p noise_level 0.01" in (out / "notebooks" / course(None)[4].name).read_text()
    )

    summary = pd.read_csv(out / "summary.csv")
    assert list(summary) == COLUMNS and len(summary) == 5 * 2 * 2
    assert list(summary["method"].unique()) == ["prior", "DF", "DF-ES-MDA", "DF-SMD", "tuned"]
    assert (summary["coverage"].isna() == (summary["method"] == "DF-SMD")).all()
    grid = pd.read_csv(out / "sweep.csv")
    assert len(grid) == 4 * len(summary) and (out / "figures" / "sweep.png").exists()
    again = grid.query("noise_level == 0.01 and mda_iterations == 40")[COLUMNS].reset_index(drop=True)
    pd.testing.assert_frame_equal(again, summary)

    report = (out / "report.html").read_text()
    assert "<math" in report and "&lt;b&gt;Site" in report and "&quot;noise_level&quot;: 0.01" in report
    assert not re.search(r'<script|<b>Site|(src|href)="(?!data:)', report)
    assert report.index("The prior") < report.index("1. The decision problem")


def test_libya_runs_from_its_tables(reference_data, tmp_path):
    file = reference_data / "libya" / "PriorData.mat"
    (tmp_path / "study.toml").write_text(
        f"[tables]\ndata = {{ path = '{file}', variable = 'HistoricalStruct' }}\n"
        f"forecasts = {{ path = '{file}', variable = 'ForecastStruct' }}\nobservations = {{ member = 11 }}\n"
    )
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]) == 0
    summary = pd.read_csv(tmp_path / "out" / "summary.csv").groupby("method")[["coverage", "crps"]].mean()
    assert summary["coverage"].between(0.73, 0.87).all() and summary["crps"].idxmax() == "prior"
    assert "DF-SMD is left out" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-p noise_lvl 0.1", "Did you mean 'noise_level'"),
        ("-p variance_retained 90", "above 0 and at most 1"),
        ("-p mda_iterations 0", "from 1 to"),
        ("-p members 3", "from 30 to"),
        ("-p seed false", "whole number"),
        ("-p noise_level nan", "from 0 to 5"),
        ("--sweep noise_level=0.1,-1", "from 0 to 5"),
        ("--sweep noise_level", "as in noise_level="),
        ("missing.toml", "missing.toml"),
    ],
)
def test_bad_arguments_fail_before_any_work(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["run", *arguments.split()]) == 1
    assert message in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_a_failed_run_names_its_notebook_and_leaves_the_last_results(small_study, tmp_path, capsys):
    study, out = small_study(), tmp_path / "out"
    run = ["run", str(study), "--out", str(out)]
    replace_notebooks(study, "import sys; open(output_folder + '/summary.csv', 'w').write(sys.executable)")
    assert main(run) == 0 and (out / "summary.csv").read_text() == sys.executable
    (out / "figures").mkdir(exist_ok=True)
    (out / "figures" / "mine.png").write_text("mine")
    before = contents(out)
    for cell, more, cause in (
        ("1 / 0", [], "ZeroDivisionError"),
        ("while True: pass", ["--timeout", "2"], "over 2 s"),
    ):
        replace_notebooks(study, cell)
        assert main(run + more) == 1
        assert re.search(f"06_posterior_decision.ipynb failed: .*{cause}", capsys.readouterr().err)
        assert before.items() <= contents(out).items() and len(contents(out)) == len(before) + 1


def test_init_overwrites_nothing_and_a_run_never_overwrites_its_copies(tmp_path, capsys):
    (tmp_path / "study.toml").write_text("seed = 5")
    assert main(["init", str(tmp_path)]) == 0
    copies = course(tmp_path / "study.toml")
    assert all(path.parent == tmp_path / "notebooks" for path in copies)
    assert "study_file = 'study.toml'\n" in json.loads(copies[0].read_text())["cells"][2]["source"]
    copies[0].write_text("edited")
    before = contents(tmp_path)
    assert main(["init", str(tmp_path)]) == 0
    assert main(["run", str(tmp_path / "study.toml"), "--out", str(tmp_path)]) == 1
    assert "would be lost" in capsys.readouterr().err
    assert contents(tmp_path) == before and before[tmp_path / "study.toml"] == b"seed = 5"


def test_importing_belkit_and_its_command_loads_nothing_heavy():
    subprocess.run(
        [sys.executable, "-c", "import sys, belkit.cli; assert 'numpy' not in sys.modules"], check=True
    )
