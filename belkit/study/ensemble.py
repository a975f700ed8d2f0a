"""Running members in parallel and storing them as they finish."""

import hashlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import xarray as xr

from belkit.io import store
from belkit.study.experiment import MOSTLY_ZERO, Experiment

Record = dict[str, np.ndarray]
Progress = Callable[[int, int], None]

_CELLS_PER_FILE = 600_000


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`size` members of an experiment. Member k is the prior's number `first + k`, moved by `shifts[k]` if given.

    `origin` tells shifted ensembles apart: it must hold all that determines the shifts.
    """

    experiment: Experiment
    size: int
    root: Path
    first: int = 0
    shifts: Callable[[], np.ndarray] | None = None
    origin: str = ""
    _files: dict[range, Path] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def folder(self) -> Path:
        identity = f"{self.experiment.description} {self.first} {self.origin}"
        return self.root / hashlib.sha256(identity.encode()).hexdigest()[:16]

    def open(self, as_maps: bool = True) -> xr.Dataset:
        """The members, simulated if they are not stored yet. Maps are (y, x), or else along `cell`."""
        self.build()
        return store.open_members(self._files, self.size, as_maps)

    def is_stored(self) -> bool:
        return self.folder.exists() and not self._missing(store.find_members(self.folder, self.size))

    def build(self, workers: int = -1, scheduler: str | None = None, progress: Progress | None = None) -> int:
        """Simulate and store the missing members, on threads or on a Dask scheduler. Returns their number."""
        if self._files and all(path.exists() for path in self._files.values()):
            return 0
        with store.locked(self.folder):
            files = store.find_members(self.folder, self.size)
            if missing := self._missing(files):
                with closing(self._simulate(missing, workers, scheduler, progress)) as records:
                    files.update(self._store(span, records) for span in self._spans(missing))
        self._files.clear()
        self._files.update(files)
        return len(missing)

    def _store(self, span: range, records: Iterator[Record]) -> tuple[range, Path]:
        """Write the next records as one file. If a member fails, those before it are still written."""
        finished = []
        try:
            for record in islice(records, len(span)):
                finished.append(record)
        finally:
            if finished:
                members = self.experiment.label(span[: len(finished)], finished)
                written = store.write_members(self.folder, members, MOSTLY_ZERO)
        return written

    def _missing(self, files: dict[range, Path]) -> list[int]:
        return sorted(set(range(self.size)).difference(*files))

    def _spans(self, members: list[int]) -> Iterator[range]:
        """The runs of consecutive members that share a file."""
        per_file = int(np.clip(_CELLS_PER_FILE // self.experiment.prior.base.inside.sum(), 1, 100))
        for _, run in groupby(enumerate(members), lambda pair: (pair[1] - pair[0], pair[1] // per_file)):
            numbers = [member for _, member in run]
            yield range(numbers[0], numbers[-1] + 1)

    def _simulate(
        self, members: list[int], workers: int, scheduler: str | None, progress: Progress | None
    ) -> Generator[Record, None, None]:
        from tqdm import tqdm

        shifts = self.shifts() if self.shifts else np.zeros(self.size)
        jobs = [(self.first + member, shifts[member]) for member in members]
        records = (
            _on_dask(self.experiment, jobs, scheduler)
            if scheduler
            else _on_threads(self.experiment, jobs, workers)
        )
        bar = tqdm(desc="Simulating", total=len(jobs), unit=" members", disable=bool(progress))
        with bar, closing(records):
            for done, record in enumerate(records, 1):
                bar.update()
                if progress:
                    progress(done, len(jobs))
                yield record


def _run_member(experiment: Experiment, member: int, shift: np.ndarray) -> Record:
    try:
        record = experiment.run(experiment.prior.gaussian(member) + shift)
        if not all(np.isfinite(values).all() for values in record.values()):
            raise ValueError("The simulator gave values that are not numbers.")
    except Exception as error:
        name = f"Member {member}" if member >= 0 else "The reference member"
        raise ValueError(f"{name} failed: {str(error) or type(error).__name__}") from error
    return record


def _on_threads(experiment: Experiment, jobs: list[tuple], workers: int) -> Generator[Record, None, None]:
    from concurrent.futures import ThreadPoolExecutor

    from joblib import effective_n_jobs
    from threadpoolctl import threadpool_limits

    threads = effective_n_jobs(workers)
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        yield from _in_order(lambda job: pool.submit(_run_member, experiment, *job), jobs, 16 * threads)


def _on_dask(experiment: Experiment, jobs: list[tuple], scheduler: str) -> Generator[Record, None, None]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            'A scheduler needs Dask: install belkit with its extra, pip install ".[dask]".'
        ) from None

    with Client(scheduler, set_as_default=False) as client:
        # A task, unlike scattered data, is sent again if the workers that hold it die.
        shared = client.submit(_first, (experiment,), pure=False)
        ahead = max(200, 4 * sum(client.nthreads().values()))
        yield from _in_order(lambda job: client.submit(_run_member, shared, *job, pure=False), jobs, ahead)


def _first(boxed: tuple[Experiment]) -> Experiment:
    return boxed[0]


def _in_order(submit: Callable, jobs: list[tuple], ahead: int) -> Iterator[Record]:
    """Results in the jobs' order, with a bounded number waiting in memory."""
    futures = map(submit, jobs)
    waiting = list(islice(futures, ahead))
    try:
        while waiting:
            yield waiting.pop(0).result()
            waiting.extend(islice(futures, 1))
    finally:
        for future in waiting:
            future.cancel()
