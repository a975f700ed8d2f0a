"""A folder of results, which holds one study's whole set or is left as it was."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from filelock import FileLock, Timeout

# The list of what earlier runs wrote into a results folder. Nothing else there is ever replaced or removed.
_MANIFEST = ".belkit-results.json"
_OWNER = ".belkit-study"
_LAST = ["summary.csv", "report.html"]


@dataclass(frozen=True)
class Results:
    """The `folder` for the results of `study`, which is its file or the name of an example."""

    folder: Path
    study: Path | str

    @classmethod
    def usual(cls, study: Path | str) -> "Results":
        """results/, or results-NAME/ if that holds another study's."""
        name = study
        if isinstance(study, Path):
            name = study.resolve().parent.name if study.stem == "study" else study.stem
        folders = chain(["results", f"results-{name}"], (f"results-{name}-{number}" for number in count(2)))
        found = next(each for folder in folders if not (each := cls(Path(folder), study))._other_study())
        if other := cls(Path("results"), study)._other_study():
            print(f"results is kept for {other}, so this run writes to {found.folder}.")
        return found

    def check(self, names: list[str]) -> None:
        """Refuse a folder in which these files, the summary or the report would replace what is not this study's."""
        if other := self._other_study():
            raise ValueError(
                f"{self.folder} holds the results of {other}. Choose another --out, or delete them."
            )
        for name in sorted({*names, *_LAST} - self._recorded()):
            if (self.folder / name).exists():
                raise ValueError(
                    f"{self.folder / name} was not written by belkit run, and would be lost. Choose another --out."
                )

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A folder for unfinished results. Runs take turns, so any other such folder is from one that was killed."""
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.folder / ".belkit.lock")
        try:
            turn = lock.acquire(blocking=False)
        except Timeout:
            print(f"Waiting for another run that writes to {self.folder}", flush=True)
            turn = lock.acquire()
        with turn:
            self.check([])
            for abandoned in self.folder.glob(".unfinished-????????"):
                shutil.rmtree(abandoned, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=self.folder) as folder:
                Path(folder, "notebooks").mkdir()
                yield Path(folder).absolute()

    def publish(self, draft: Path) -> None:
        """Swap the results. The summary and report go first and come last, so a half-done swap lacks them."""
        new = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
        self.check(new)
        old = self._recorded()
        self._record({*old, *new})
        for name in sorted(old, key=lambda name: name not in _LAST):
            (self.folder / name).unlink(missing_ok=True)
        (self.folder / _OWNER).write_text(self._owner, encoding="utf-8")
        for name in sorted(new, key=lambda name: name in _LAST):
            (self.folder / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(self.folder / name)
        self._record(set(new))

    def keep_failed(self, notebook: Path) -> Path:
        """Move a notebook that failed out of its draft, to stay until the next results."""
        name = f"failed-{notebook.name}"
        self.check([name])
        self._record({*self._recorded(), name})
        return notebook.replace(self.folder / name)

    @property
    def _owner(self) -> str:
        """A file goes by its path from the results, so that the two can be moved together."""
        if isinstance(self.study, str):
            return f"the example {self.study}"
        with suppress(ValueError):  # They may be on different drives.
            return Path(os.path.relpath(self.study.resolve(), self.folder.resolve())).as_posix()
        return self.study.resolve().as_posix()

    def _other_study(self) -> str:
        """The study whose results are here, if that is another."""
        if not (self.folder / _OWNER).exists() or not any(
            (self.folder / name).exists() for name in self._recorded()
        ):
            return ""
        owner = (self.folder / _OWNER).read_text(encoding="utf-8")
        if owner == self._owner:
            return ""
        return owner if owner.startswith("the example ") else os.path.normpath(self.folder / owner)

    def _recorded(self) -> set[str]:
        manifest, root = self.folder / _MANIFEST, self.folder.resolve()
        names = json.loads(manifest.read_text()) if manifest.exists() else []
        return {name for name in names if (root / name).resolve().is_relative_to(root)}

    def _record(self, names: set[str]) -> None:
        (self.folder / _MANIFEST).write_text(json.dumps(sorted(names), indent=0))
