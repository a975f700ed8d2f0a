"""`belkit run`: execute the notebooks with papermill, and gather their results."""

import json
import os
import tempfile
from base64 import b64decode
from pathlib import Path
from typing import Any
from uuid import uuid4

import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from threadpoolctl import threadpool_limits

from belkit.io.export import write_csv
from belkit.project import course
from belkit.report import named_outputs, write_report
from belkit.study.alternatives import alternative_runs
from belkit.study.study import Study

# The list of what earlier runs wrote into a results folder. Nothing else there is ever replaced or removed.
_MANIFEST = ".belkit-results.json"
_LAST = ["summary.csv", "report.html"]


class _OwnKernel(AsyncKernelManager):
    """The running interpreter, whatever kernels the user has registered."""

    def __init__(self, **options: Any) -> None:
        if os.name == "posix":  # Socket files cannot lose a race for a free port, which would hang the run.
            options |= {"transport": "ipc", "ip": f"{tempfile.gettempdir()}/belkit-{uuid4().hex[:12]}"}
        super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        unattended = {name: value for name, value in os.environ.items() if name != "JPY_SESSION_NAME"}
        await super().start_kernel(**options, env=unattended)


def run(
    study: Study, out: Path, grid: dict[str, list[Any]], timeout: int, workers: int, scheduler: str | None
) -> str:
    """Write a complete set of results to `out`, or leave the earlier set as it was. Returns the answer in words."""
    sources = [path for path in course(study.path) if study.simulated or path.name >= "03"]
    _refuse_to_overwrite(out, [*_LAST, *(f"notebooks/{source.name}" for source in sources)])
    print(f"Study: {study.name}", flush=True)
    if study.simulated:
        for runs in (*alternative_runs(study).values(), study.reference_run):
            runs.build(workers, scheduler)
    study.evidence().falsification  # noqa: B018 (bad data is reported here, before any kernel starts)

    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out) as folder:
        draft = Path(folder).absolute()
        for name in ("notebooks", "figures"):
            (draft / name).mkdir()
        notebooks = [_execute(source, study, draft, out, timeout) for source in sources]
        for name, data in named_outputs(notebooks):
            if "image/png" in data:
                (draft / "figures" / Path(f"{name}.png").name).write_bytes(b64decode(data["image/png"]))
        if grid:
            _sweep(study, grid, draft)
        write_report(draft / "report.html", study, notebooks)
        _publish(draft, out)
    return "\n".join(data["text/plain"] for name, data in named_outputs(notebooks) if name == "answer")


def _execute(source: Path, study: Study, draft: Path, out: Path, timeout: int) -> NotebookNode:
    print(f"Running {source.name}", flush=True)
    target = draft / "notebooks" / source.name
    parameters = {name: getattr(study.settings, name) for name in sorted(study.overridden)}
    parameters["study_file"] = str(study.path) if study.path else None
    if "output_folder" in papermill.inspect_notebook(str(source)):
        parameters["output_folder"] = str(draft)
    try:
        return papermill.execute_notebook(
            source.absolute(),
            target,
            parameters,
            kernel_name="python3",
            kernel_manager_class=_OwnKernel,
            execution_timeout=timeout,
            progress_bar=False,
            extra_arguments=["--log-level=CRITICAL"],
            request_save_on_cell_execute=False,
            cwd=source.parent,
        )
    except papermill.PapermillExecutionError as error:
        failed = target.replace(out / f"failed-{source.name}")
        _record(out, {*_recorded(out), failed.name})
        cause = f"{error.ename}: {error.evalue}\nSee cell {error.exec_count} of {failed}."
    except CellTimeoutError:
        cause = f"a cell took over {timeout} s. --timeout allows more."
    except DeadKernelError:
        cause = "its kernel died, perhaps out of memory."
    raise ValueError(f"{source.name} failed: {cause} Earlier results are unchanged.")


def _sweep(study: Study, grid: dict[str, list[Any]], draft: Path) -> None:
    from belkit import plots
    from belkit.plots.style import png
    from belkit.study.sweep import sweep

    print("Running the sweep", flush=True)
    with threadpool_limits(1):
        table = sweep(study, grid)
    write_csv(table, draft / "sweep.csv")
    figure = plots.sweep(table, list(grid), " [Mt]" * study.simulated)
    (draft / "figures" / "sweep.png").write_bytes(png(figure, study.name))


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
