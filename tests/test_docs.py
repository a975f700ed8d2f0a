"""The manual's examples run, and its links lead somewhere."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import belkit as bk
from belkit.study.settings.study_file import make_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "figures" / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, small_study, tmp_path, monkeypatch):
    small_study()
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 3))
    pd.DataFrame(x, columns=["p_1", "p_2", "p_3"]).rename_axis("member").to_csv("data.csv")
    names = {"bk": bk, "d": x, "h": x.cumsum(axis=1), "d_obs": x[0], "model": bk.DirectForecast(noise=0.1)}
    names |= {"parameters": x, "responses": x**2, "values": x, "breaches": x > 2, "truths": x}
    names["samples"] = x[:, None] + rng.normal(size=(40, 10, 3))
    for block in blocks(page, "python"):
        exec(block, names)


def test_the_study_files_are_valid():
    examples = [block for page in PAGES for block in blocks(page, "toml")]
    assert len(examples) > 10
    for example in examples:
        make_settings(tomllib.loads(example))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
