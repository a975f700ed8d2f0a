"""Calling a function in a process that does nothing else meanwhile, and that may crash or hang."""

import atexit
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from threading import Event, Thread, Timer
from typing import Any

import psutil

# Starting a process takes seconds, so one that is idle waits this long for another job.
_LINGER = 30.0
_idle: list["_Process"] = []


@dataclass(frozen=True)
class Failed:
    """What a job gives in place of its result."""

    cause: str
    traceback: str = ""


def call_apart(function: Callable, packed: bytes, timeout: float | None, *job: Any) -> Any:
    """`function(shared, *job)`, where `packed` is the pickle of `shared`. It is stopped after `timeout` seconds."""
    try:
        process = _idle.pop()
    except IndexError:
        process = _Process()
    return process.call((function, packed, job), timeout)


def some_are_idle() -> bool:
    return bool(_idle)


class _Process:
    """A plain subprocess, since Dask's workers may start no other kind, and joblib's pool is the user's."""

    def __init__(self) -> None:
        command = [
            sys.executable,
            "-c",
            f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as m; m.serve()",
        ]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._timer = Timer(0, self.stop)

    def call(self, task: tuple, timeout: float | None) -> Any:
        assert self._child.stdin and self._child.stdout
        self._timer.cancel()
        hangs = Event()
        try:
            pickle.dump(task, self._child.stdin)
            self._child.stdin.flush()
            pickle.load(self._child.stdout)  # The clock starts once it has imported what it needs.
            if timeout:
                self._after(timeout, lambda: (hangs.set(), self.stop()))  # type: ignore[func-returns-value]
            result = pickle.load(self._child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.stop()
            if hangs.is_set():
                return Failed(
                    f"it still ran after {timeout:.0f} s, and was stopped. member_timeout allows more."
                )
            return Failed(f"it crashed its process, whose exit code was {self._child.returncode}.")
        finally:
            self._timer.cancel()
        if not hangs.is_set():
            self._after(_LINGER, self._retire)
            _idle.append(self)
        return result

    def stop(self) -> None:
        with suppress(psutil.Error):
            _kill_descendants(self._child.pid)
        self._child.kill()
        self._child.wait()

    def _retire(self) -> None:
        with suppress(ValueError):  # It has just been taken for another job.
            _idle.remove(self)
            self.stop()

    def _after(self, seconds: float, action: Callable) -> None:
        self._timer = Timer(seconds, action)
        self._timer.daemon = True
        self._timer.start()


def serve() -> None:
    """Answer the parent's calls. What a job prints goes to the standard error, and it reads no input."""
    tasks, results = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()

    def send(result: Any) -> None:
        pickle.dump(result, results)
        results.flush()

    with suppress(EOFError, KeyboardInterrupt):
        while True:
            function, packed, job = pickle.load(tasks)
            shared = _unpacked(packed)
            send(None)
            send(function(shared, *job))


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Any:
    """Once in each process, so that what the shared object has worked out serves every job."""
    from threadpoolctl import threadpool_limits

    shared = pickle.loads(packed)
    threadpool_limits(1)
    return shared


def _end_with(parent: int) -> None:
    """A process would otherwise go on, and keep its memory, once its run or kernel is killed."""
    try:
        psutil.Process(parent).wait()
        _kill_descendants(os.getpid())
    finally:
        os._exit(1)


def _kill_descendants(pid: int) -> None:
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            process.kill()


@atexit.register
def _stop_idle() -> None:
    for process in _idle.copy():
        process._retire()
