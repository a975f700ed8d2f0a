"""How the solver's loops are compiled."""

import sys
from collections.abc import Callable
from typing import Any

import numba
from numba.core import event


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile with numba: cached on disk, and free of the GIL so that members run on threads.

    numba's cache does not notice changes in another file, so a compiled function only calls its own file's.
    """
    options.setdefault("fastmath", {"nsz", "nnan"})
    return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)


def with_fast_sums(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile with leave to reorder sums, so that they vectorise. Only for a function that Python alone calls.

    A helper exists in several optimised copies, and a fresh compilation links another one than the cache does.
    Results would then differ in the last digit between the first run and the rest.
    """
    return compiled(function, fastmath={"nsz", "nnan", "reassoc", "contract"})


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a helper into the loops that call it."""
    return compiled(function, forceinline=True)


class _Notice(event.Listener):
    told = False

    def on_start(self, started: event.Event) -> None:
        if not self.told and started.data["dispatcher"].py_func.__module__.startswith("belkit."):
            self.told = True
            print("belkit is compiling its simulator. This happens once after an install.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
