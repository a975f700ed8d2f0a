"""`belkit run`: execute the notebooks with papermill, and gather their results."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import matplotlib
import papermill
from filelock import FileLock, Timeout
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from threadpoolctl import threadpool_limits

from belkit import plots
from belkit.io.export import write_csv
from belkit.plots.style import save, sign
from belkit.project import PARAMETERS, applies, as_toml, course, read
from belkit.report.page import answer, checksums, write_report
from belkit.study.results import simulated_forecasts
from belkit.study.study import Study
from belkit.report.sweep import sweep

# The list of what earlier runs wrote into a results folder. Nothing else there is ever replaced or removed.
_MANIFEST = ".belkit-results.json"
_LAST = ["summary.csv", "report.html"]
_STYLE = os.path.abspath(matplotlib.matplotlib_fname())  # Kernels start in another folder, and would miss it.


class _OwnKernel(AsyncKernelManager):
    """The running interpreter, whatever kernels the user has registered."""

    def __init__(self, **options: Any) -> None:
        if os.name == "posix":  # Socket files cannot lose a race for a free port, which would hang the run.
            folder = tempfile.gettempdir()
            folder = folder if folder.isascii() and len(folder) < 75 else "/tmp"  # Their paths must be short.
            options |= {"transport": "ipc", "ip": f"{folder}/belkit-{uuid4().hex[:12]}"}
        super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        unattended = {name: value for name, value in os.environ.items() if name != "JPY_SESSION_NAME"}
        await super().start_kernel(**options, env=unattended | {"MATPLOTLIBRC": _STYLE})


def run(study: Study, out: Path, grid: dict[str, list[Any]], figure_format: str, timeout: int) -> str:
    """Write a complete set of results to `out`, or leave the earlier set as it was. Returns the answer in words."""
    sources = [path for path in course(study.path) if applies(path, study)]
    _refuse_to_overwrite(out, [*_LAST, *(f"notebooks/{source.name}" for source in sources)])
    print(f"Study: {study.name}", flush=True)
    inputs = checksums(study)
    study.simulate()
    # Here, and not in the notebooks, so that the runs go to the chosen machines.
    with threadpool_limits(1):
        simulated_forecasts(
            study, study.evidence(), study.settings.variance_retained, study.settings.mda_iterations
        )
    with _draft(out) as draft:
        parameters = _parameters(study) | {"output_folder": str(draft), "figure_format": figure_format}
        notebooks = [_execute(source, parameters, draft, out, timeout) for source in sources]
        _check_complete(study, notebooks, draft)
        if grid:
            _sweep(study, grid, draft, figure_format)
        if checksums(study) != inputs:
            raise ValueError("The study's files changed during the run. Earlier results are unchanged.")
        write_report(draft / "report.html", study, notebooks, inputs)
        _publish(draft, out)
    return "\n".join(data.get("text/plain", "") for data in answer(notebooks) if "image/png" not in data)


@contextmanager
def _draft(out: Path) -> Iterator[Path]:
    """A folder for unfinished results. Runs take turns, so any other such folder is from one that was killed."""
    out.mkdir(parents=True, exist_ok=True)
    lock = FileLock(out / ".belkit.lock")
    try:
        turn = lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another run that writes to {out}", flush=True)
        turn = lock.acquire()
    with turn:
        for abandoned in out.glob(".unfinished-????????"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out) as folder:
            Path(folder, "notebooks").mkdir()
            yield Path(folder).absolute()


def _parameters(study: Study) -> dict[str, Any]:
    """Every parameter of a notebook, so that no value typed into one can take effect."""
    overrides = {key: as_toml(value) for key, value in study.overrides.items() if key not in PARAMETERS}
    usual = {key: study.overrides.get(key) for key in PARAMETERS}
    return usual | {"overrides": overrides, "study_file": str(study.path) if study.path else None}


def _execute(source: Path, parameters: dict[str, Any], draft: Path, out: Path, timeout: int) -> NotebookNode:
    print(f"Running {source.name}", flush=True)
    notebook, target = read(source), draft / "notebooks" / source.name
    if not any("parameters" in cell.metadata.get("tags", []) for cell in notebook.cells):
        raise ValueError(f"{source} has no cell tagged `parameters`, which a run needs to set the study.")
    logging.getLogger("papermill").setLevel(logging.ERROR)  # It warns of parameters that a notebook lacks.
    try:
        return papermill.execute_notebook(
            notebook,
            str(target).replace("{", "{{").replace("}", "}}"),  # papermill takes the path for a template
            parameters,
            kernel_name="python3",
            kernel_manager_class=_OwnKernel,
            execution_timeout=timeout,
            progress_bar=False,
            extra_arguments=["--log-level=CRITICAL", "--HistoryManager.enabled=False"],
            request_save_on_cell_execute=False,
            cwd=source.parent,
        )
    except papermill.PapermillExecutionError as error:
        _refuse_to_overwrite(out, [f"failed-{source.name}"])
        failed = target.replace(out / f"failed-{source.name}")
        _record(out, {*_recorded(out), failed.name})
        cause = f"{error.ename}: {error.evalue}\nSee cell {error.exec_count} of {failed}."
    except CellTimeoutError:
        cause = f"a cell took over {timeout} s. --timeout allows more."
    except DeadKernelError:
        cause = "its kernel died, perhaps out of memory."
    raise ValueError(f"{source.name} failed: {cause} Earlier results are unchanged.")


def _check_complete(study: Study, notebooks: list[NotebookNode], draft: Path) -> None:
    files = ["summary.csv", "forecasts.csv", "forecasts.nc"]
    files += ["decision.csv"] if study.has("decision") else []
    missing = [name for name in files if not (draft / name).exists()]
    if not answer(notebooks):
        missing.append("answer")
    if missing:
        raise ValueError(
            f"The notebooks gave no {', '.join(missing)}. Restore the last cells of notebook 06, or move your "
            "copy away so that belkit's is used. Earlier results are unchanged."
        )


def _sweep(study: Study, grid: dict[str, list[Any]], draft: Path, figure_format: str) -> None:
    print("Running the sweep", flush=True)
    with threadpool_limits(1):
        table = sweep(study, grid)
    write_csv(table, draft / "sweep.csv")
    save(sign(plots.sweep(table, list(grid)), study.name), draft / "figures" / f"sweep.{figure_format}")


def _publish(draft: Path, out: Path) -> None:
    """Swap the results. The summary and report go first and come last, so a half-done swap lacks them."""
    new = [path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()]
    _refuse_to_overwrite(out, new)
    old = _recorded(out)
    _record(out, {*old, *new})
    for name in sorted(old, key=lambda name: name not in _LAST):
        (out / name).unlink(missing_ok=True)
    for name in sorted(new, key=lambda name: name in _LAST):
        (out / name).parent.mkdir(exist_ok=True)
        (draft / name).replace(out / name)
    _record(out, set(new))


def _refuse_to_overwrite(out: Path, names: list[str]) -> None:
    for name in sorted(set(names) - _recorded(out)):
        if (out / name).exists():
            raise ValueError(
                f"{out / name} was not written by belkit run, and would be lost. Choose another --out."
            )


def _recorded(out: Path) -> set[str]:
    names = json.loads((out / _MANIFEST).read_text()) if (out / _MANIFEST).exists() else []
    return {name for name in names if (out / name).resolve().is_relative_to(out.resolve())}


def _record(out: Path, names: set[str]) -> None:
    (out / _MANIFEST).write_text(json.dumps(sorted(names), indent=0))
