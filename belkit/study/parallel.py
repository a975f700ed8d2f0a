"""Calling one function for many jobs: on threads, in processes or on a Dask cluster."""

import os
import pickle
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from threading import Thread
from typing import Any

import psutil
from threadpoolctl import threadpool_limits


@dataclass(frozen=True)
class Machines:
    """So many `workers` here, where -1 is one a core, or else the Dask `scheduler` at this address."""

    workers: int = -1
    scheduler: str | None = None

    @property
    def count(self) -> int:
        """The number of workers here."""
        from joblib import effective_n_jobs

        return effective_n_jobs(self.workers)

    def map(self, function: Callable, shared: Any, jobs: list[tuple], processes: bool) -> Generator:
        """`function(shared, *job)` for each job in order: here on threads, unless it asks for `processes`."""
        from joblib.externals.loky import get_reusable_executor

        count = self.count
        if self.scheduler:
            yield from _on_dask(function, shared, jobs, self.scheduler)
        elif processes:
            pool = get_reusable_executor(count, timeout=10, initializer=_end_with, initargs=(os.getpid(),))
            packed = pickle.dumps(shared)
            try:
                yield from _in_order(lambda job: pool.submit(_call, function, packed, *job), jobs, 16 * count)
            except BrokenExecutor as error:
                raise ValueError("The simulator crashed its process. Finished members are kept.") from error
        else:
            with threadpool_limits(1), ThreadPoolExecutor(count) as threads:
                yield from _in_order(lambda job: threads.submit(function, shared, *job), jobs, 16 * count)


def _end_with(parent: int) -> None:
    """A worker would otherwise wait for ever, and keep its memory, once its run or kernel is killed."""

    def watch() -> None:
        try:
            psutil.Process(parent).wait()
        finally:
            os._exit(1)

    Thread(target=watch, daemon=True).start()


def _call(function: Callable, packed: bytes, *job: Any) -> Any:
    return function(_unpacked(packed), *job)


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Any:
    """Once in each process, so that what the shared object has worked out serves every job."""
    threadpool_limits(1)
    return pickle.loads(packed)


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
