"""Executing notebooks with papermill, side by side, each in a new kernel."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import matplotlib
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbformat import NotebookNode

from belkit.project import read

_STYLE = os.path.abspath(matplotlib.matplotlib_fname())  # Kernels start in another folder, and would miss it.
_OPTIONS = [
    "--log-level=CRITICAL",
    "--HistoryManager.enabled=False",
    # Searching the libraries' objects for garbage, at import and at exit, took a third of a short kernel's time.
    "--IPKernelApp.exec_lines=import atexit, gc; gc.set_threshold(20_000); atexit.register(gc.freeze)",
]


class _OwnKernel(AsyncKernelManager):
    """The running interpreter, whatever kernels the user has registered."""

    processes: list[Any]

    def __init__(self, **options: Any) -> None:
        if os.name == "posix":  # Socket files cannot lose a race for a free port, which would hang the run.
            folder = tempfile.gettempdir()
            folder = folder if folder.isascii() and len(folder) < 75 else "/tmp"  # Their paths must be short.
            options |= {"transport": "ipc", "ip": f"{folder}/belkit-{uuid4().hex[:12]}"}
        super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        unattended = {name: value for name, value in os.environ.items() if name != "JPY_SESSION_NAME"}
        await super().start_kernel(**options, env=unattended | {"MATPLOTLIBRC": _STYLE})
        self.processes.append(self.provisioner.process)  # type: ignore[union-attr]


@contextmanager
def side_by_side(
    sources: list[Path], parameters: dict[str, Any], folder: Path, workers: int, timeout: int
) -> Iterator[list[Callable[[], NotebookNode]]]:
    """Start the notebooks, which are saved in `folder`. Gives for each a call that waits for it, or raises its error.

    Any that are unfinished on leaving are stopped.
    """

    class Kernel(_OwnKernel):
        processes = []  # noqa: RUF012

    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # It warns of parameters that a notebook lacks.
    runs = []
    with ThreadPoolExecutor(workers) as threads:
        try:
            # The later stages take longest, so they must not be left to the end.
            for source in sources[::-1] if workers > 1 else sources:
                runs.append(threads.submit(_execute, source, parameters, folder, Kernel, timeout))
            yield [run.result for run in (runs[::-1] if workers > 1 else runs)]
        finally:
            running = [run for run in runs if not run.cancel()]
            while wait(
                running, timeout=0.1
            ).not_done:  # Again and again, since a kernel may still be starting.
                for process in Kernel.processes:
                    process.kill()


def _execute(
    source: Path, parameters: dict[str, Any], folder: Path, kernel: type, timeout: int
) -> NotebookNode:
    print(f"Running {source.name}\n", end="", flush=True)
    return papermill.execute_notebook(
        read(source),
        str(folder / source.name).replace("{", "{{").replace("}", "}}"),  # papermill takes it for a template
        parameters,
        kernel_name="python3",
        kernel_manager_class=kernel,
        execution_timeout=timeout,
        progress_bar=False,
        extra_arguments=_OPTIONS,
        request_save_on_cell_execute=False,
        resources={"metadata": {"path": str(source.parent)}},  # papermill's cwd would move every thread.
    )
