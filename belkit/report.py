"""report.html: the executed notebooks' prose and results in one file, with no script and nothing to fetch."""

import html
import json
import platform
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mistune
from latex2mathml.converter import convert
from nbformat import NotebookNode

from belkit.study.study import Study

_LIBRARIES = "belkit", "numpy", "scipy", "pandas", "xarray", "numba", "CoolProp", "matplotlib", "papermill"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 920px; margin: 2em auto; padding: 0 1em; color: #222 }
section { border-top: 1px solid #ccc; margin-top: 3em }
img { max-width: 100%; display: block; margin: 1em 0 }
table { border-collapse: collapse; margin: 1em 0; font-size: 14px }
th, td { padding: .2em .7em; border-bottom: 1px solid #ddd; text-align: left }
pre { background: #f5f5f5; padding: 1em; overflow-x: auto }
math[display=block] { margin: 1em 0 }
.answer { background: #eef5fa; border-left: 5px solid #0072B2; padding: .3em 1.2em }
"""


def named_outputs(notebooks: list[NotebookNode]) -> Iterator[tuple[str, dict[str, str]]]:
    """The name and the data of everything that a page showed under a name."""
    for notebook in notebooks:
        for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
            if name := output.get("metadata", {}).get("belkit"):
                yield name, output["data"]


def write_report(path: Path, study: Study, notebooks: list[NotebookNode]) -> None:
    """The answer, then each notebook without its code and its cells tagged `lesson`, then the settings."""
    markdown = mistune.create_markdown(escape=False, plugins=["math", "table"])
    renderer: Any = markdown.renderer
    renderer.register("block_math", lambda _, tex: convert(tex, display="block"))
    renderer.register("inline_math", lambda _, tex: convert(tex))
    answer = "".join(_output(data) for name, data in named_outputs(notebooks) if name == "answer")
    title = html.escape(study.name)
    parts = [f'<h1>{title}</h1><div class="answer">{answer}</div>']
    if not study.simulated:
        parts.append(
            "<p>Stages 1 and 2 are left out: they need the simulator, and this study brings its own ensemble.</p>"
        )
    left_out = {"lesson"} if study.simulated else {"lesson", "simulator"}
    for notebook in notebooks:
        parts.append("<section>")
        for cell in notebook.cells:
            if left_out.isdisjoint(cell.metadata.get("tags", [])):
                parts.append(str(markdown(cell.source)) if cell.cell_type == "markdown" else "")
                parts += [_output(output["data"]) for output in cell.get("outputs", []) if "data" in output]
        parts.append("</section>")
    versions = ", ".join(
        [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _LIBRARIES)]
    )
    settings = json.dumps(
        study.settings.model_dump(exclude_none=True), indent=1, default=str, ensure_ascii=False
    )
    parts.append(
        f"<section><h1>Settings and versions</h1><p>{versions}</p><pre>{html.escape(settings)}</pre></section>"
    )
    head = (
        f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    )
    path.write_text(head + "\n".join(parts) + "</html>\n", encoding="utf-8")


def _output(data: dict[str, str]) -> str:
    if "image/png" in data:
        return f'<img alt="Figure" src="data:image/png;base64,{data["image/png"]}">'
    if "application/vnd.jupyter.widget-view+json" in data:
        return ""
    return data.get("text/html") or f"<pre>{html.escape(data.get('text/plain', ''))}</pre>"
