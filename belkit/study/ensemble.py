"""Running members and storing them as they finish."""

import hashlib
import json
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from belkit.io import store
from belkit.study.experiment import Experiment
from belkit.study.external import ExternalModel
from belkit.study.outputs import Output
from belkit.study.parallel import Machines
from belkit.study.prior import REFERENCE, Gaussian, Prior, member_name
from belkit.study.recording import Recording

Progress = Callable[[int, int], None]
# A member's record, and its drawn values as numbers.
Finished = tuple[dict[str, Any], list[float]]

# A file is written when its members reach any of these.
_MOST_MEMBERS, _MOST_BYTES, _MOST_SECONDS = 100, 100e6, 10.0
_WORTH_PROCESSES = 250


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`size` members of the prior, from number `first`, run through a forward `model`.

    An updated ensemble has `updated`, which gives its members' standard normal values, and an `origin` that
    holds all that determines them.
    """

    model: Experiment | ExternalModel
    prior: Prior
    size: int
    root: Path
    machines: Machines
    first: int = 0
    updated: Callable[[], list[Gaussian]] | None = None
    origin: str = ""
    title: str = "Simulating"
    _files: dict[range, Path] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def description(self) -> str:
        """All that determines the members, as JSON."""
        own = {"seed": self.prior.seed, "first": self.first, "origin": self.origin}
        return json.dumps(own | self.model.description, default=str)

    @cached_property
    def folder(self) -> Path:
        recording = getattr(self.model, "recording", None)
        return self.root / f"{_digest(self.description)[:16]}-{_digest(repr(recording))[:6]}"

    def recording(self, usual: Recording, outputs: Sequence[Output]) -> "Ensemble":
        """These members with a recording that serves the outputs: a stored one if there is any."""
        if isinstance(self.model, ExternalModel):
            return replace(self, model=replace(self.model, like=self.trial_run()))
        best, most = usual.including(outputs), 0
        for path in sorted(self.root.glob(f"{_digest(self.description)[:16]}-*/recording.json")):
            stored = Recording(
                **{name: tuple(values) for name, values in json.loads(path.read_text()).items()}
            )
            members = sum(map(len, store.list_members(path.parent)))
            if members > most and stored.holds(usual) and stored.including(outputs) == stored:
                best, most = stored, members
        return replace(self, model=replace(self.model, recording=best))

    def changed(self, change: Any) -> "Ensemble":
        """The same members under one of the decision's alternatives."""
        return replace(self, model=replace(self.model, change=change))

    def trial_run(self) -> xr.Dataset:
        """The reference member's series, which show what another simulator gives, and when."""
        assert isinstance(self.model, ExternalModel)
        runs = Ensemble(replace(self.model, like=None), self.prior, 1, self.root, self.machines, REFERENCE)
        return runs.open().isel(member=0, drop=True).drop_dims("parameter").load()

    def open(self, as_maps: bool = True) -> xr.Dataset:
        """The members, simulated if they are not stored yet. Maps are (y, x), or else along `cell`."""
        self.build()
        return store.open_members(self._files, np.arange(self.size), as_maps)

    def is_stored(self) -> bool:
        return not self._missing(store.list_members(self.folder))

    def build(self, progress: Progress | None = None) -> int:
        """Simulate and store the missing members. Returns their number."""
        if self._files and all(path.exists() for path in self._files.values()):
            return 0
        files, missing = store.find_members(self.folder, self.size), []
        if self._missing(files):
            with store.locked(self.folder):
                files = store.find_members(self.folder, self.size)
                missing = self._missing(files)
                if isinstance(self.model, Experiment):
                    recording = json.dumps(vars(self.model.recording))
                    store.write_atomically(self.folder / "recording.json", recording.encode())
                with closing(self._simulate(missing, progress)) as records:
                    files |= self._store(missing, records)
        self._files.clear()
        self._files.update(files)
        return len(missing)

    def _missing(self, files: dict[range, Path]) -> list[int]:
        return sorted(set(range(self.size)).difference(*files))

    def _store(self, members: list[int], records: Iterator[Finished]) -> dict[range, Path]:
        """Write runs of consecutive members to files. If one fails, those before it are still written."""
        files: dict[range, Path] = {}
        waiting: dict[int, Finished] = {}
        written = time.monotonic()
        try:
            for record, (member, following) in zip(records, pairwise([*members, -1]), strict=True):
                waiting[member] = record
                size = len(waiting) * sum(values.nbytes for values in record[0].values())
                full = (member + 1) % _MOST_MEMBERS == 0 or size > _MOST_BYTES
                if full or following != member + 1 or time.monotonic() - written > _MOST_SECONDS:
                    finished, waiting = waiting, {}
                    files.update([self._write(finished)])
                    written = time.monotonic()
        finally:
            if waiting:
                self._write(waiting)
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

    def _simulate(self, members: list[int], progress: Progress | None) -> Generator[Finished, None, None]:
        from tqdm import tqdm

        if not members:
            return
        updated = self.updated() if self.updated else None
        jobs = [(self.first + member, updated and updated[member]) for member in members]
        # Processes are slow to start but then faster than threads. A user's function may not be safe on threads.
        worth_it = len(jobs) >= _WORTH_PROCESSES and self.machines.count > 1
        processes = worth_it or isinstance(self.model, ExternalModel)
        records = self.machines.map(_run_member, (self.model, self.prior), jobs, processes)
        bar = tqdm(desc=self.title, total=len(jobs), unit=" members", disable=bool(progress), mininterval=0.5)
        with bar, closing(records):
            for done, record in enumerate(records, 1):
                bar.update()
                if progress:
                    progress(done, len(jobs))
                yield record


def _run_member(
    shared: tuple[Experiment | ExternalModel, Prior], number: int, gaussian: Gaussian | None
) -> Finished:
    model, prior = shared
    try:
        member = prior.member(gaussian or prior.gaussian(number))
        record = model.run(member)
        for name, values in record.items():
            if not np.isfinite(values).all():
                raise ValueError(f"The simulator's {name} has values that are not numbers.")
    except (Exception, SystemExit) as error:
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ValueError(f"{member_name(number)} failed: {cause}") from error
    laws = prior.uncertain.items()
    return record, [
        law.values.index(member[name]) if law.kind == "choice" else member[name] for name, law in laws
    ]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
