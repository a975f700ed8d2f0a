"""A study's folder: the examples and notebooks that ship with belkit, and a user's own copies of them."""

import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from belkit.study.study import Study

_PACKAGE = Path(__file__).parent
# A wheel holds the notebooks inside the package; a checkout has them beside it.
NOTEBOOKS = _PACKAGE / "notebooks" if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent / "notebooks"
EXAMPLES = _PACKAGE / "examples"
PARAMETERS = "members", "seed", "variance_retained", "mda_iterations", "noise_level"
_STUDY_FILE = re.compile(r"^study_file *= *(None|'[^']*'|\"[^\"]*\")", re.MULTILINE)
_UPGRADE = (
    "was copied by an earlier belkit, and cannot run on this one. Rename the notebooks folder, or move the "
    "old notebooks out of the study's folder. `belkit lab` then writes new ones, to which you can carry your edits."
)


def __getattr__(name: str) -> Any:
    if name == "find_study":  # the first import that fails in such a copy
        raise ImportError(f"This notebook {_UPGRADE}")
    raise AttributeError(name)


def course(study_file: Path | None) -> list[Path]:
    """The six notebooks, then any numbered 07 to 09 with cells for the report. The study's copies come first."""
    places = [NOTEBOOKS]
    if study_file:
        folder = study_file.parent
        places = [folder / f"notebooks-{study_file.stem}", folder / "notebooks", folder, NOTEBOOKS]
    names = {path.name for path in NOTEBOOKS.glob("0*.ipynb")}
    for path in (path for place in places for path in place.glob("0[7-9]_*.ipynb")):
        if "-Copy" not in path.name and any(
            "report" in cell.metadata.get("tags", []) for cell in read(path).cells
        ):
            names.add(path.name)
    return [next(place / name for place in places if (place / name).exists()) for name in sorted(names)]


def read(path: Path) -> Any:
    """A notebook that this version can run."""
    import nbformat

    try:
        notebook = nbformat.read(path, 4)
    except (ValueError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} is not a notebook: {error}") from None
    if any("from belkit.project import find_study" in cell.source for cell in notebook.cells):
        raise ValueError(f"{path} {_UPGRADE}")
    return notebook


def unmet_needs(cell: str, study: "Study") -> list[str]:
    """What the study lacks of those things that a cell's first line names, as in `# needs: aquifer, decision`."""
    line = re.match(r"\s*(?:#|<!--) needs: ([\w, ]+)", cell)
    return [need for need in map(str.strip, line[1].split(",")) if not study.has(need)] if line else []


def applies(path: Path, study: "Study") -> bool:
    """Whether the study has what a notebook's first cell needs."""
    return not any(unmet_needs(cell.source, study) for cell in read(path).cells[:1])


def locate(name: str | Path | None) -> Path | None:
    """A study file in the working folder or, since a notebook's kernel starts below it, up to two folders higher."""
    if not name:
        return None
    return next((path for up in (".", "..", "../..") if (path := Path(up, name)).exists()), Path(name))


def initialise(folder: Path, example: str = "paper") -> dict[Path, bool]:
    """Copy an example and the notebooks into `folder`. Returns whether each file was new: none is overwritten."""
    contents = {}
    for origin, target in ((NOTEBOOKS, folder / "notebooks"), (EXAMPLES / example, folder)):
        for path in sorted(origin.rglob("[!.]*.*")):
            if path.parent.name not in ("__pycache__", ".ipynb_checkpoints"):
                content = _opening(path, "study.toml") if path.suffix == ".ipynb" else path.read_bytes()
                contents[target / path.relative_to(origin)] = content
    return {path: _write_new(path, content) for path, content in contents.items()}


def own_notebooks(study_file: Path) -> list[Path]:
    """Copies of the course that open this study, written where they are missing.

    They are in notebooks/, unless those open another study. Then they are copied to notebooks-NAME/.
    """
    sources, folder = course(study_file), study_file.parent / "notebooks"
    opened = {_opened(path) for path in folder.glob("0[1-6]_*.ipynb")}
    apart = study_file.parent / f"notebooks-{study_file.stem}"
    if apart.exists() or (opened and study_file.name not in opened):
        folder = apart
    copies = {folder / path.name: path for path in sources}
    if not folder.exists():
        copies |= {folder / "extras" / path.name: path for path in NOTEBOOKS.glob("extras/*.ipynb")}
    for copy, source in copies.items():
        _write_new(copy, _opening(source, study_file.name))
    return [folder / path.name for path in sources]


def command_line(study_file: Path | None, changes: dict[str, Any]) -> str:
    """A `belkit run` that works in any folder, whatever the terminal's PATH."""
    words = [sys.executable, "-m", "belkit", "run", *([str(study_file.resolve())] if study_file else [])]
    for key, value in changes.items():
        words += ["-p", key, as_toml(value)]
    return f"& {shlex.join(words)}" if os.name == "nt" else shlex.join(words)  # PowerShell needs the &


def as_toml(value: Any) -> str:
    """A value as a study file would have it, with every digit."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(key)} = {as_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


def _opened(path: Path) -> str | None:
    """The name of the study file that a notebook opens."""
    lines = (_STUDY_FILE.search(cell.source) for cell in read(path).cells)
    return next((Path(line[1].strip("'\"")).name for line in lines if line), None)


def _opening(source: Path, study_name: str) -> bytes:
    """A notebook without its outputs, that opens this study."""
    import nbformat

    notebook = read(source)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.source = _STUDY_FILE.sub(lambda _: f"study_file = {study_name!r}", cell.source)
            cell.update(outputs=[], execution_count=None)
    return f"{nbformat.writes(notebook)}\n".encode()


def _write_new(path: Path, content: bytes) -> bool:
    if path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
    return True
