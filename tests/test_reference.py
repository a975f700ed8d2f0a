"""The API reference, and the script that writes it."""

import re
import runpy
from pathlib import Path

import nbformat

from belkit.project import EXAMPLES, NOTEBOOKS

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_reference.py"))


def test_the_reference_is_current():
    assert SCRIPT["PAGE"].read_text(encoding="utf-8") == SCRIPT["reference"](), "run: make docs"


def test_the_reference_has_all_that_the_notebooks_use():
    page = SCRIPT["reference"]()
    sections = dict(re.findall(r"^## (\S+)\n(.*?)(?=^##? |\Z)", page, re.DOTALL | re.MULTILINE))
    paths = [*NOTEBOOKS.rglob("[!.]*.ipynb"), *EXAMPLES.glob("*/notebooks/*.ipynb")]
    cells = [cell for path in paths for cell in nbformat.read(path, 4).cells]
    answers = [code for cell in cells for code in re.findall(r"```python(.*?)```", cell.source, re.DOTALL)]
    code = "\n".join([*answers, *(cell.source for cell in cells if cell.cell_type == "code")])
    code = re.sub(r"study\.toml", "", code)

    used = set(re.findall(r"\bbk\.(?!report)(\w+)", code)) | set(re.findall(r"\b(?:plots|report)\.\w+", code))
    for module, names in re.findall(r"from belkit\S*\.(\w+) import (.*)", code):
        used |= {f"{module}.{name}" for name in names.split(", ")}
    has_words = {name for name, text in sections.items() if re.sub(r"(?s)```.*?```", "", text).strip()}
    assert len(used) > 60 and not used - has_words
    variables = {
        "study|placed|trusting": ["Study"],
        "evidence|seen|known|doubted": ["Evidence"],
        "best|tested|first|forecast(?!\\.(?:transform|inverse))": ["Forecast"],
        "advice|priced": ["Advice"],
        "smoother|update(?!\\.mean)": ["Update", "ModelUpdate", "Smoother"],
        "page": ["widgets.Page"],
    }
    for names, kinds in variables.items():
        text, words = (
            "".join(sections[kind] for kind in kinds),
            set(re.findall(rf"\b(?:{names})\.(\w+)", code)),
        )
        described = set(re.findall(r"^### \S+\.(\w+)|`(\w+)[`.(]|\b(\w+)[:,] ", text, re.MULTILINE))
        missing = words - {word for found in described for word in found}
        assert words and not missing, f"{kinds} lacks {missing}"


def test_arguments_become_a_list_and_dois_become_links():
    docstring = (
        "Fit (doi 10.3390/en14061557).\n\nd (N, m), h: the data and\nforecast: both.\nseed: any.\n\n>>> 1\n1"
    )
    assert SCRIPT["markdown"](docstring).split("\n\n") == [
        "Fit ([doi:10.3390/en14061557](https://doi.org/10.3390/en14061557)).",
        "- d (N, m), h: the data and\nforecast: both.\n- seed: any.",
        "```text\n>>> 1\n1\n```",
    ]
