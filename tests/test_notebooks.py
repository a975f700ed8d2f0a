"""Every notebook runs alone under plain papermill, with the answers to its exercises."""

import re

import nbformat
import papermill
import pytest

from belkit.project import NOTEBOOKS

ALL = sorted([*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("extras/*.ipynb")])


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.stem)
def test_a_notebook_and_its_answers_run(path, tmp_path, small_study):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "strip the outputs before committing"
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    answers = re.findall(r"<details>.*?```python\n(.*?)```", prose, re.DOTALL)
    assert len(answers) >= 2 or path.parent.name == "extras"
    notebook.cells += map(nbformat.v4.new_code_cell, answers)
    parameters = {"study_file": str(small_study(members=60))} if "monitoring" in path.name else {"seed": "0"}
    done = papermill.execute_notebook(notebook, None, parameters, cwd=tmp_path, progress_bar=False)
    assert any(
        "image/png" in output.get("data", {}) for cell in done.cells for output in cell.get("outputs", [])
    )
