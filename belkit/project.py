"""A study's folder: the examples and notebooks that ship with belkit, and a user's own copies of them."""

import ast
import glob
import json
import os
import re
import shlex
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from belkit import upgrade

if TYPE_CHECKING:
    from belkit.study.study import Study

_PACKAGE = Path(__file__).parent
# A wheel holds the notebooks inside the package; a checkout has them beside it.
NOTEBOOKS = _PACKAGE / "notebooks" if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent / "notebooks"
EXAMPLES = _PACKAGE / "examples"
PARAMETERS = "members", "seed", "variance_retained", "mda_iterations", "noise_level"
_STUDY_FILE = re.compile(r"^study_file *= *(None|'[^']*'|\"[^\"]*\")", re.MULTILINE)
# With this, Python seeks a missing name as a module too, and so `upgrade` hears of it.
__path__: list[str] = []


def course(study_file: Path | None) -> list[Path]:
    """The six notebooks, then any numbered 07 to 09 with cells for the report. The study's copies come first."""
    places = [NOTEBOOKS]
    if study_file:
        folder = study_file.parent
        places = [folder / f"notebooks-{study_file.stem}", folder / "notebooks", folder, NOTEBOOKS]
    names = {path.name for path in NOTEBOOKS.glob("0*.ipynb")}
    for path in (path for place in places for path in place.glob("0[7-9]_*.ipynb")):
        if "-Copy" not in path.name and any(
            "report" in cell.metadata.get("tags", []) for cell in _parse(path).cells
        ):
            names.add(path.name)
    return [next(place / name for place in places if (place / name).exists()) for name in sorted(names)]


def read(path: Path) -> Any:
    """A notebook that this version can run."""
    notebook = _parse(path)
    if any(upgrade.is_outdated(cell.source) for cell in notebook.cells if cell.cell_type == "code"):
        raise ValueError(f"{path} {upgrade.STEP}")
    return notebook


def unmet_needs(cell: str, study: "Study") -> list[str]:
    """What the study lacks of those things that a cell's first line names, as in `# needs: aquifer, decision`."""
    line = re.match(r"\s*(?:#|<!--) needs: ([\w, ]+)", cell)
    return [need for need in map(str.strip, line[1].split(",")) if not study.has(need)] if line else []


def applies(path: Path, study: "Study") -> bool:
    """Whether the study has what a notebook's first cell needs."""
    return not any(unmet_needs(cell.source, study) for cell in read(path).cells[:1])


def locate(name: str | Path | None, folder: Path = Path()) -> Path | None:
    """A study file in the folder or, since a notebook's kernel starts below it, up to two folders higher."""
    if not name:
        return None
    return next((path for up in (".", "..", "../..") if (path := folder / up / name).exists()), folder / name)


def study_of(folder: Path) -> Path:
    """A folder's study file, which need not exist. In a folder of notebooks, it is the one that they open."""
    if (folder / "study.toml").exists():
        return folder / "study.toml"
    opened = Counter(path for path in _opened(folder, "*.ipynb").values() if path and path.is_file())
    if opened:
        return opened.most_common(1)[0][0]
    inside = [each for each in (folder.resolve(), folder.resolve().parent) if each.name == "notebooks"]
    return (inside[0].parent if inside else folder) / "study.toml"


def strays(folder: Path, study_file: Path) -> list[Path]:
    """The course's notebooks in a folder that open another study than this."""
    return [
        path
        for path, opened in _opened(folder, "0[1-9]_*.ipynb").items()
        if opened != study_file.resolve() and "-Copy" not in path.name
    ]


def initialise(folder: Path, example: str = "paper") -> dict[Path, bool]:
    """Copy an example and the notebooks into `folder`. Returns whether each file was new: none is overwritten."""
    if (study_file := study_of(folder)).parent.resolve() != folder.resolve():
        raise ValueError(f"{folder.resolve()} holds the notebooks of {study_file}. Choose another folder.")
    contents = {}
    for origin, target in ((NOTEBOOKS, folder / "notebooks"), (EXAMPLES / example, folder)):
        for path in sorted(origin.rglob("[!.]*.*")):
            if path.parent.name not in ("__pycache__", ".ipynb_checkpoints"):
                content = (
                    _opening(path, folder / "study.toml") if path.suffix == ".ipynb" else path.read_bytes()
                )
                contents[target / path.relative_to(origin)] = content
    return {path: _write_new(path, content) for path, content in contents.items()}


def own_notebooks(study_file: Path) -> list[Path]:
    """Copies of the course that open this study, written where they are missing.

    They are in notebooks/, unless any of those opens another study. Then they are copied to notebooks-NAME/.
    """
    sources, folder = course(study_file), study_file.parent / "notebooks"
    apart = study_file.parent / f"notebooks-{study_file.stem}"
    if apart.exists() or strays(folder, study_file):
        folder = apart
    copies = {folder / path.name: path for path in sources}
    if not folder.exists():
        copies |= {folder / "extras" / path.name: path for path in NOTEBOOKS.glob("extras/*.ipynb")}
    for copy, source in copies.items():
        _write_new(copy, _opening(source, study_file))
    for page in NOTEBOOKS.glob("*.md"):
        _write_new(folder / page.name, page.read_bytes())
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


def _parse(path: Path) -> Any:
    import nbformat

    try:
        return nbformat.read(path, 4)
    except (ValueError, nbformat.ValidationError) as error:
        raise ValueError(f"{path} is not a notebook: {error}") from None


def _opened(folder: Path, pattern: str) -> dict[Path, Path | None]:
    """The study file that each of these notebooks opens, if it names one. None is the built-in study."""
    opened = {}
    for path in sorted(folder.glob(pattern)):
        with suppress(ValueError):  # A damaged notebook opens nothing.
            if line := _STUDY_FILE.search("\n".join(cell.source for cell in _parse(path).cells)):
                found = locate(None if line[1] == "None" else line[1][1:-1], folder)
                opened[path] = found and (found / "study.toml" if found.is_dir() else found).resolve()
    return opened


def _opening(source: Path, study_file: Path) -> bytes:
    """A notebook that opens this study, without its outputs or the parameters that were typed for another."""
    import nbformat

    notebook = read(source)
    is_its_own = _opened(source.parent, glob.escape(source.name)).get(source) == study_file.resolve()
    notebook.metadata.pop("widgets", None)
    notebook.cells = [
        cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])
    ]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            if "parameters" in cell.metadata.get("tags", []) and not is_its_own:
                cell.source = _untyped(cell.source, source)
            cell.source = _STUDY_FILE.sub(lambda _: f"study_file = {study_file.name!r}", cell.source)
            cell.update(outputs=[], execution_count=None)
    return f"{nbformat.writes(notebook)}\n".encode()


def _untyped(cell: str, notebook: Path) -> str:
    """A parameters cell in which each of belkit's parameters is None."""
    try:
        statements = ast.parse(cell).body
    except SyntaxError as error:
        raise ValueError(f"The parameters cell of {notebook} is not Python: {error}") from None
    lines, ours = (
        cell.encode().splitlines(keepends=True),
        {*PARAMETERS, "study_file", "overrides", "output_folder"},
    )
    for each in reversed(statements):
        if isinstance(each, ast.Assign) and (name := ast.unparse(each.targets[0])) in ours:
            before, after = lines[each.lineno - 1], lines[(each.end_lineno or 1) - 1]
            line = before[: each.col_offset] + f"{name} = None".encode() + after[each.end_col_offset :]
            lines[each.lineno - 1 : each.end_lineno] = [line]
    return b"".join(lines).decode()


def _write_new(path: Path, content: bytes) -> bool:
    if path.exists():
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
    return True
