"""The notebooks that ship with belkit, and a user's own copies of them."""

import json
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds the notebooks inside the package; a checkout has them beside it.
NOTEBOOKS = next(
    folder for folder in (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks") if folder.is_dir()
)


def course(study_file: Path | None) -> list[Path]:
    """The six notebooks in order: the copy beside the study file where there is one, or else belkit's own."""
    places = [study_file.parent / "notebooks", study_file.parent] if study_file else []
    names = sorted(path.name for path in NOTEBOOKS.glob("0*.ipynb"))
    return [next(place / name for place in [*places, NOTEBOOKS] if (place / name).exists()) for name in names]


def find_study(name: str | Path | None) -> Path | None:
    """A study file in the working folder or, since a notebook's kernel starts below it, up to two folders higher."""
    if not name:
        return None
    return next((path for up in (".", "..", "../..") if (path := Path(up, name)).exists()), Path(name))


def initialise(study_file: Path) -> dict[Path, bool]:
    """Write a commented study file and notebooks that open it. Returns whether each was new: none is overwritten."""
    contents = {study_file: (_PACKAGE / "study.toml").read_text(encoding="utf-8")}
    for source in sorted([*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("extras/*.ipynb")]):
        relative = source.relative_to(NOTEBOOKS)
        line = f"study_file = {study_file.name!r}"
        text = source.read_text(encoding="utf-8").replace("study_file = None", json.dumps(line)[1:-1], 1)
        contents[study_file.parent / "notebooks" / relative] = text
    new = {path: not path.exists() for path in contents}
    for path, text in contents.items():
        if new[path]:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    return new
