"""A user's Python file: all that it reads, and loading it afresh."""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType

from belkit.study.settings.distributions import find_uncertain, options
from belkit.study.settings.sections import Settings


@dataclass(frozen=True)
class UserFunction:
    """The file's `source` travels with it, so that a cluster's workers need no shared disk."""

    folder: Path
    path: Path
    name: str
    source: bytes
    inputs: tuple[Path, ...]
    inputs_sha256: str

    @classmethod
    def read(cls, settings: Settings, folder: Path) -> "UserFunction":
        file, _, name = str(settings.simulator).rpartition(":")
        if not (file.endswith(".py") and name.isidentifier()):
            raise ValueError(
                f'simulator is {settings.simulator!r}. Name a file and its function: "model.py:run".'
            )
        folder = folder.absolute()
        path, laws = folder / file, dict(find_uncertain(settings.parameters)).values()
        words = [each for law in laws for each in options(law) if isinstance(each, str) and each.strip("./")]
        named = *settings.simulator_inputs, *(word for word in words if os.path.exists(folder / word))
        inputs = *_modules(path), *(file for each in named for file in _files_in(folder / each))
        digest = hashlib.sha256()
        for each in inputs:
            digest.update(each.read_bytes())
        return cls(folder, path, name, path.read_bytes(), inputs, digest.hexdigest())

    def load(self) -> Callable:
        """The function, in a process that then works in the study's folder."""
        if self.folder.is_dir():  # A cluster's worker may lack it.
            os.chdir(self.folder)
        if not hasattr(module := _module(self), self.name):
            raise ValueError(f"{self.path.name} has no function {self.name}.")
        return getattr(module, self.name)


def _files_in(path: Path) -> list[Path]:
    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    return [file for file in files if file.suffix != ".pyc"]


def _modules(path: Path) -> list[Path]:
    """A Python file, and the modules and packages beside it that it imports, directly or through them."""
    files = [path]
    for file in files:
        lines = re.findall(
            r".*(?:\b|_)import(?:\b|_).*", file.read_text("utf-8", "replace").replace("\\\n", " ")
        )
        for word in sorted(set(re.findall(r"\w+", " ".join(lines))) - {"belkit"}):
            found = *path.parent.glob(f"{word}.py"), *sorted(path.parent.glob(f"{word}/**/*.py"))
            files += [each for each in found if each not in files]
    return files


@lru_cache(maxsize=1)
def _module(function: UserFunction) -> ModuleType:
    """The user's file as a module. A worker outlives edits and studies, so it imports the neighbours afresh."""
    path, inputs = function.path, function.inputs
    beside = [each.relative_to(path.parent) for each in inputs if each.is_relative_to(path.parent)]
    own = {each.parts[0].removesuffix(".py") for each in beside if each.suffix == ".py"}
    paths = set(map(os.path.abspath, inputs))
    for name, loaded in list(sys.modules.items()):
        if name.partition(".")[0] in own or os.path.abspath(getattr(loaded, "__file__", None) or "") in paths:
            del sys.modules[name]
    sys.path.insert(0, str(path.parent))
    module = sys.modules["belkit_simulator"] = ModuleType("belkit_simulator")
    module.__file__ = str(path)
    exec(compile(function.source, path, "exec"), vars(module))
    return module
