"""Notebooks that an earlier belkit copied import names that are gone. Such an import says how to upgrade."""

import re
import sys
from typing import Any

# Every such notebook imports one of these before anything else fails. None of them was in the manual.
_GONE = {
    "belkit.project.find_study",
    *(f"belkit.study.{name}" for name in ("answer", "fields", "monitoring", "sentences")),
}
STEP = (
    "was written for an earlier belkit, and cannot run on this one. Rename the notebooks folder, or move the "
    "old notebooks out of the study's folder. `belkit lab` then writes new ones, to which you can carry your edits."
)


def is_outdated(code: str) -> bool:
    """Whether the code imports a name that is gone."""
    imports = re.findall(r"^\s*from (belkit[\w.]*) import (\([^)]*|[^#\n]*)", code, re.MULTILINE)
    return any(
        _GONE & {module, *(f"{module}.{name}" for name in re.findall(r"\w+", names))}
        for module, names in imports
    )


class _Finder:
    """Python asks it last, for a module that it has not found."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name in _GONE:
            raise ImportError(f"This notebook {STEP}")


sys.meta_path.append(_Finder())  # type: ignore[arg-type]
