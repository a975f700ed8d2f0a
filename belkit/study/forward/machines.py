"""Calling one function for many jobs: on threads, in processes or on a Dask cluster."""

import pickle
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from statistics import median
from typing import Any

from threadpoolctl import threadpool_limits

from belkit.study.forward.processes import call_apart, some_are_idle

# The seconds that it takes to start a process, and the number of jobs by which threads are judged.
_START, _JUDGED = 3.0, 5


@dataclass(frozen=True)
class Machines:
    """So many `workers` here, where -1 is one a core, or else the Dask `scheduler` at this address.

    Workers here are threads, until their waits for one another cost more than it would to start processes.
    """

    workers: int = -1
    scheduler: str | None = None

    @property
    def count(self) -> int:
        """The number of workers here."""
        from joblib import effective_n_jobs

        return effective_n_jobs(self.workers)

    def map(
        self,
        function: Callable,
        shared: Any,
        jobs: list[tuple],
        apart: bool = False,
        timeout: float | None = None,
    ) -> Generator:
        """`function(shared, *job)` for each job in order.

        If they must run `apart`, no two are in one process at once, and one that crashes or takes over
        `timeout` seconds gives a `Failed`.
        """
        count = self.count
        if apart:
            function, shared = _apart, (function, pickle.dumps(shared), timeout)
        elif count > 1 and len(jobs) > 1 and not self.scheduler:
            function = _WhereFaster(function, len(jobs), count)
        if self.scheduler:
            yield from _on_dask(function, shared, jobs, self.scheduler)
        else:
            with threadpool_limits(1), ThreadPoolExecutor(count) as threads:
                yield from _in_order(lambda job: threads.submit(function, shared, *job), jobs, 16 * count)


class _WhereFaster:
    """Calls a function on the calling thread, or in a process once threads have lost too much time to Python's lock."""

    lost = 0.0  # seconds for each worker, over all batches since processes were last started

    def __init__(self, function: Callable, jobs: int, workers: int) -> None:
        self._function, self._jobs, self._workers = function, jobs, workers
        self._waits: list[float] = []
        self._packed: bytes | None = None

    def __call__(self, shared: Any, *job: Any) -> Any:
        if self._packed is None and (some_are_idle() or self._loss() > _START):
            self._packed, _WhereFaster.lost = pickle.dumps(shared), 0.0
        if self._packed:
            return call_apart(self._function, self._packed, None, *job)
        start = time.perf_counter() - time.thread_time()
        result = self._function(shared, *job)
        self._waits.append(time.perf_counter() - time.thread_time() - start)
        _WhereFaster.lost += median(self._waits[-_JUDGED:]) / self._workers * (len(self._waits) >= _JUDGED)
        return result

    def _loss(self) -> float:
        """So far, and to the end of this batch. The first jobs may wait for the compiler, so a median judges."""
        if len(self._waits) < _JUDGED:
            return self.lost
        return self.lost + median(self._waits[-_JUDGED:]) * (self._jobs - len(self._waits)) / self._workers


def _apart(call: tuple[Callable, bytes, float | None], *job: Any) -> Any:
    return call_apart(*call, *job)


def _on_dask(function: Callable, shared: Any, jobs: list[tuple], scheduler: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('A scheduler needs Dask. In belkit\'s folder: pip install ".[dask]"') from None

    closed = ValueError(
        f"The Dask cluster at {scheduler} is closed or out of reach. Finished members are kept."
    )
    try:
        client = Client(scheduler, set_as_default=False, timeout=15)
    except OSError as error:
        raise closed from error
    with client:
        try:
            # A task, unlike scattered data, is sent again if the workers that hold it die.
            held = client.submit(next, iter([shared]), pure=False)
            ahead = max(200, 4 * sum(client.nthreads().values()))
            yield from _in_order(lambda job: client.submit(function, held, *job, pure=False), jobs, ahead)
        except Exception as error:
            if client.status != "running" or isinstance(error, OSError | CancelledError):
                raise closed from error
            raise


def _in_order(submit: Callable, jobs: list[tuple], ahead: int) -> Iterator[Any]:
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
