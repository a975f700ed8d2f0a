"""Running members and storing them as they finish."""

import hashlib
import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io import store
from belkit.messages import few
from belkit.study.forward.machines import Machines
from belkit.study.forward.model import ForwardModel, Record, Request
from belkit.study.forward.processes import Failed
from belkit.study.prior.members import REFERENCES, Gaussian, Prior, member_name

Progress = Callable[[int, int], None]
# A member's record, and its drawn values as numbers.
Finished = tuple[Record, list[float]]

# A file is written when its members reach any of these.
_MOST_MEMBERS, _MOST_BYTES, _MOST_SECONDS = 100, 100e6, 10.0
_MOST_DROPPED = 0.1


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`size` members of the prior, from number `first`, run through a forward `model` and stored under `root`.

    An updated ensemble has `updated`, which gives its members' standard normal values, and an `origin` that
    holds all that determines them. `title` says what the members are, on a progress bar.
    """

    model: ForwardModel
    prior: Prior
    size: int
    root: Path
    machines: Machines
    drop_failed: bool = False
    first: int = 0
    updated: Callable[[], list[Gaussian]] | None = None
    origin: str = ""
    title: str = "the prior"
    _files: dict[range, Path] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def description(self) -> str:
        """All that determines the members, as JSON."""
        own = {"seed": self.prior.seed, "first": self.first, "origin": self.origin}
        return json.dumps(own | self.model.description, default=str)

    @cached_property
    def folder(self) -> Path:
        return self.root / f"{_digest(self.description)[:16]}-{_digest(json.dumps(self.model.kept))[:6]}"

    def recording(self, requests: Sequence[Request], usual: bool = True) -> "Ensemble":
        """These members with a recording that serves the requests: a stored one if there is any."""
        stored = []
        for path in sorted(self.root.glob(f"{_digest(self.description)[:16]}-*/recording.json")):
            stored.append((len(self._missing(store.list_members(path.parent))), json.loads(path.read_text())))
        stored = sorted((each for each in stored if each[0] < self.size), key=lambda each: each[0])
        model = self.model.keeping(requests, usual, [(kept, not missing) for missing, kept in stored])
        return replace(self, model=model)

    def changed(self, change: object, name: str) -> "Ensemble":
        """The same members under the alternative of this name."""
        return replace(self, model=self.model.changed(change), title=f"{self.title}, with “{name}”").tried()

    def tried(self) -> "Ensemble":
        """The members, with a model that knows what its runs look like."""
        model = self.model.tried(lambda trial: replace(self, model=trial).reference().open(as_maps=False))
        return replace(self, model=model)

    def reference(self, requests: Sequence[Request] = (), usual: bool = True) -> "Ensemble":
        """One more member, outside the ensemble. If it fails and may be dropped, the next takes its place.

        It finds its own recording: the others' may hold more than it could be asked for.
        """
        for number in REFERENCES:
            runs = Ensemble(self.model, self.prior, 1, self.root, self.machines, self.drop_failed, number)
            runs = replace(runs, title="the reference member").recording(requests, usual)
            if not (self.drop_failed and runs._try_all()):
                break
        return runs

    def open(self, as_maps: bool = True) -> xr.Dataset:
        """The members, simulated if they are not stored yet. Maps are (y, x), or else along `cell`."""
        self.build()
        return store.open_members(self._files, self.ran(), as_maps)

    def ran(self) -> np.ndarray:
        """The members' numbers, without any that failed and were dropped."""
        if self.drop_failed:
            self.build()
        return np.setdiff1d(np.arange(self.size), list(self.failed))

    def drawn(self) -> pd.DataFrame:
        """The uncertain settings of the members that ran, with a row for each."""
        return self.prior.from_numbers(
            self.open(as_maps=False)["drawn"].to_pandas().rename_axis(columns=None)
        )

    def is_stored(self) -> bool:
        return not self._missing(store.list_members(self.folder))

    def build(self, progress: Progress | None = None) -> int:
        """Simulate and store the missing members. Returns their number."""
        count = self._add_missing(progress)
        self._refuse_many_failures(self.failed)
        return count

    @property
    def failed(self) -> dict[int, str]:
        """The members that have failed and are dropped, each with the cause."""
        path = self.folder / "failed.json"
        causes = json.loads(path.read_text()) if self.drop_failed and path.exists() else {}
        stored = store.list_members(self.folder) if causes else {}
        lost = set(map(int, causes)).intersection(range(self.size)).difference(*stored)
        return {member: causes[str(member)] for member in sorted(lost)}

    def notes(self) -> list[str]:
        """Which members were dropped, and whether their settings are unlike the others'."""
        from scipy.stats import mannwhitneyu

        if not (failed := self.failed):
            return []
        gaussians = self.updated() if self.updated else [self.prior.normals(k) for k in range(self.size)]
        table = pd.get_dummies(self.prior.tabulate(gaussians), prefix_sep=" = ", dtype=float)
        lost = table.index.isin(list(failed))
        unlike = table.columns[mannwhitneyu(table[lost], table[~lost]).pvalue * table.shape[1] < 0.05]
        verdict = "Their settings are like those of the rest."
        if len(unlike):
            verdict = (
                f"They are unlike the rest in {few(unlike)}, so the results leave out a part of the prior."
            )
        causes = " ".join(
            f"Member {member}: {cause.rstrip('.')}." for member, cause in list(failed.items())[:3]
        )
        listed = ", ".join(map(str, failed))
        return [
            f"Of {self.title}, {len(failed)} of {self.size} members failed and were left out: {listed}. "
            f"{verdict} {causes}"
        ]

    def _try_all(self) -> dict[int, str]:
        self._add_missing(None)
        return self.failed

    def _add_missing(self, progress: Progress | None) -> int:
        if self._files and all(path.exists() for path in self._files.values()):
            return 0
        files, missing = store.find_members(self.folder, self.size), []
        if self._missing(files):
            with store.locked(self.folder):
                files = store.find_members(self.folder, self.size)
                missing = self._missing(files)
                if self.model.kept:
                    store.write_atomically(
                        self.folder / "recording.json", json.dumps(self.model.kept).encode()
                    )
                with closing(self._simulate(missing, progress)) as results:
                    files |= self._store(results)
        self._files.clear()
        self._files.update(files)
        return len(missing)

    def _missing(self, files: dict[range, Path]) -> list[int]:
        return sorted(set(range(self.size)).difference(*files, self.failed))

    def _refuse_many_failures(self, failed: dict[int, str]) -> None:
        if len(failed) > _MOST_DROPPED * self.size:
            member, cause = next(iter(failed.items()))
            raise ValueError(
                f"Over a tenth of the members failed, which is too many to drop: {few(failed)}. "
                f"{member_name(self.first + member)} failed: {cause} "
                f"To try them again as they are, delete {self.folder / 'failed.json'}."
            )

    def _store(self, results: Iterator[tuple[int, Finished]]) -> dict[range, Path]:
        """Write runs of consecutive members to files. If one fails, those before it are still written."""
        files: dict[range, Path] = {}
        waiting: dict[int, Finished] = {}

        def write() -> None:
            finished = waiting.copy()
            waiting.clear()
            files.update([self._write(finished)] if finished else [])

        written = time.monotonic()
        try:
            for member, (record, drawn) in results:
                if member - 1 not in waiting:
                    write()
                waiting[member] = record, drawn
                large = len(waiting) * sum(values.nbytes for values in record.values()) > _MOST_BYTES
                if large or (member + 1) % _MOST_MEMBERS == 0 or time.monotonic() - written > _MOST_SECONDS:
                    write()
                    written = time.monotonic()
        finally:
            write()
        return files

    def _write(self, finished: dict[int, Finished]) -> tuple[range, Path]:
        records, drawn = zip(*finished.values(), strict=True)
        members = self.model.label(list(records)).assign_coords(member=list(finished))
        if self.prior.uncertain:
            meaning = {
                "units": "as in the study file",
                "long_name": "drawn value, or a choice's position from 0",
            }
            members["drawn"] = ("member", "parameter"), np.array(drawn), meaning
            members["parameter"] = list(self.prior.uncertain)
        return store.write_members(self.folder, members.assign_attrs(settings=self.description))

    def _simulate(self, members: list[int], progress: Progress | None) -> Generator[tuple[int, Finished]]:
        if not members:
            return
        updated = self.updated() if self.updated else None
        jobs = [(self.first + member, updated and updated[self.first + member]) for member in members]
        results = self.machines.map(
            _run_member, (self.model, self.prior), jobs, self.model.own_process, self.model.timeout
        )
        with progress_bar(f"Simulating {self.title}", len(jobs), not progress) as bar, closing(results):
            for done, (member, result) in enumerate(zip(members, results, strict=True), 1):
                bar.update()
                if progress:
                    progress(done, len(jobs))
                if isinstance(result, Failed):
                    self._drop(member, result)
                else:
                    yield member, result

    def _drop(self, member: int, failure: Failed) -> None:
        if not self.drop_failed:
            error = ValueError(f"{member_name(self.first + member)} failed: {failure.cause}")
            error.add_note(failure.traceback)
            raise error
        failed = self.failed | {member: failure.cause}
        store.write_atomically(self.folder / "failed.json", json.dumps(failed).encode())
        if self.size > 1:
            self._refuse_many_failures(failed)


def progress_bar(title: str, total: int, shown: bool = True):  # type: ignore[no-untyped-def]
    """A bar on the standard error, which a quick job never shows. In a log it moves only twice a minute."""
    from tqdm import tqdm

    # A kernel with no Jupyter server, such as papermill's, writes a log too.
    wait = 1 if sys.stderr.isatty() or "JPY_SESSION_NAME" in os.environ else 30
    pace = {"delay": wait, "mininterval": wait, "miniters": 1}
    return tqdm(desc=title, total=total, unit=" runs", disable=not shown, **pace)


def _run_member(
    shared: tuple[ForwardModel, Prior], number: int, gaussian: Gaussian | None
) -> Finished | Failed:
    model, prior = shared
    try:
        member = prior.member(gaussian or prior.gaussian(number))
        record = model.run(member)
        for name, values in record.items():
            if isinstance(values, np.ndarray) and not np.isfinite(values).all():
                raise ValueError(f"The simulator's {name} has values that are not numbers.")
    except (Exception, SystemExit) as error:
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        return Failed(cause, traceback.format_exc())
    return record, prior.as_numbers(member)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
