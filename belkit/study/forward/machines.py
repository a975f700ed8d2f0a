"""Calling one function for many jobs: on threads, in processes or on a Dask cluster."""

import pickle
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

from threadpoolctl import threadpool_limits

from belkit.study.forward.processes import call_apart

# Processes are slow to start, but faster than threads for this many jobs.
_WORTH_PROCESSES = 250


@dataclass(frozen=True)
class Machines:
    """So many `workers` here, where -1 is one a core, or else the Dask `scheduler` at this address.

    Workers here are threads, unless there are many jobs, or many batches that make `processes` worth their start.
    """

    workers: int = -1
    scheduler: str | None = None
    processes: bool = False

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
        if apart or ((self.processes or len(jobs) >= _WORTH_PROCESSES) and count > 1 and not self.scheduler):
            function, shared = _apart, (function, pickle.dumps(shared), timeout)
        if self.scheduler:
            yield from _on_dask(function, shared, jobs, self.scheduler)
        else:
            with threadpool_limits(1), ThreadPoolExecutor(count) as threads:
                yield from _in_order(lambda job: threads.submit(function, shared, *job), jobs, 16 * count)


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
