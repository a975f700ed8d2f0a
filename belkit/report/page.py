"""report.html: a study's answer, assumptions and stages in one file, with no script and nothing to fetch."""

import hashlib
import html
import os
import platform
import re
from base64 import b64decode
from datetime import date
from importlib.metadata import version
from pathlib import Path
from string import Template
from typing import Any

import pandas as pd

from belkit import __version__
from belkit.project import as_toml, unmet_needs
from belkit.report.setting import assumptions
from belkit.study.study import Study

_LIBRARIES = "numpy", "scipy", "pandas", "xarray", "numba", "scikit-learn", "CoolProp", "matplotlib"


def write_report(path: Path, study: Study, notebooks: list[Any], inputs: dict[str, str]) -> None:
    """Fill in the template. The stages are the executed notebooks' cells that are tagged `report`."""
    stages, contents = _link_headings("".join(_stage(notebook, study) for notebook in notebooks))
    changes = [f"{key} = {as_toml(value)}" for key, value in study.overrides.items()]
    opening = answer(notebooks)
    parts = {
        "title": html.escape(study.name),
        "words": "".join(as_html(data) for data in opening if "image/png" not in data),
        "figure": "".join(as_html(data) for data in opening if "image/png" in data),
        "assumptions": _assumptions(study),
        "contents": contents,
        "stages": stages,
        "made": f"{date.today()} by belkit {__version__}, on Python {platform.python_version()}",
        "libraries": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
        "changes": html.escape("; ".join(changes) or "none"),
        "inputs": pd.DataFrame(inputs.items(), columns=["file", "SHA-256"]).to_html(index=False, border=0),
    }
    template = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    path.write_text(template.substitute(parts), encoding="utf-8")


def answer(notebooks: list[Any]) -> list[dict[str, str]]:
    """What the notebooks showed under the name "answer", in each cell up to its first table."""
    return [data for notebook in notebooks for cell in notebook.cells for data in _shown(cell)[0]]


def checksums(study: Study) -> dict[str, str]:
    """The SHA-256 of each input file, by its path from the study's folder."""
    sums = {}
    for path in study.inputs():
        with path.open("rb") as file:
            name = os.path.abspath(path).removeprefix(os.path.abspath(study.folder) + os.sep)
            sums[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return sums


def as_html(data: dict[str, str]) -> str:
    """One of a page's outputs."""
    if "text/html" in data:
        return data["text/html"]
    png, alt = data["image/png"], html.escape(data["text/plain"])
    return f'<p><img alt="{alt}" width="{width_of(png)}" src="data:image/png;base64,{png}"></p>'


def width_of(png: str) -> int:
    """A figure's width on the page: half of that in its header, so that it is sharp on a dense screen."""
    return int.from_bytes(b64decode(png[:32])[16:20]) // 2


def _shown(cell: Any) -> tuple[list[dict[str, str]], list[dict[str, str]]]:
    """The outputs that a page showed: those that open the report, and those that stay in their stage."""
    outputs = [output for output in cell.get("outputs", []) if "belkit" in output.get("metadata", {})]
    opening, rest, has_table = [], [], False
    for output in outputs:
        is_answer = output.metadata["belkit"] == "answer"
        has_table |= is_answer and "<table" in output.data.get("text/html", "")
        if is_answer and not has_table:
            opening.append(output.data)
        else:
            rest.append(output.data)
    return opening, rest


def _assumptions(study: Study) -> str:
    tables = []
    for subject, rows in assumptions(study).groupby("subject", sort=False):
        table = rows[["setting", "value"]].to_html(index=False, header=False, border=0)
        tables.append(f"<div><h3>{html.escape(str(subject))}</h3>{table}</div>")
    return "".join(tables)


def _stage(notebook: Any, study: Study) -> str:
    parts = []
    for cell in notebook.cells:
        if "report" in cell.metadata.get("tags", []) and not unmet_needs(cell.source, study):
            if cell.cell_type == "markdown":
                parts.append(_prose(cell.source))
            parts += map(as_html, _shown(cell)[1])
    text = re.sub(r'<code class="command">[^<]*</code>', "", "".join(parts))
    return f"<section>{text}</section>\n" if text else ""


def _prose(source: str) -> str:
    import mistune
    from latex2mathml.converter import convert

    markdown: Any = mistune.create_markdown(escape=False, plugins=["math", "table"])
    markdown.renderer.register("block_math", lambda _, tex: convert(tex, display="block"))
    markdown.renderer.register("inline_math", lambda _, tex: convert(tex))
    # The report travels alone, so a link to a file would lead nowhere.
    return re.sub(r'<a href="(?!https?:)[^>]*>(.*?)</a>', r"\1", markdown(source))


def _link_headings(stages: str) -> tuple[str, str]:
    """The stages with each heading one level lower, under the report's title, and links to those headings."""
    links: list[str] = []

    def anchor(heading: re.Match[str]) -> str:
        level, text, place = int(heading[1]) + 1, heading[2], f"part-{len(links) + 1}"
        links.append(f'<a class="level-{level}" href="#{place}">{text}</a>')
        return f'<h{level} id="{place}">{text}</h{level}>'

    return re.sub(r"<h([1-5])>(.*?)</h\1>", anchor, stages), "\n".join(links)
