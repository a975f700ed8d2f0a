"""`belkit run`: simulate, execute the notebooks, and gather their results."""

from itertools import groupby
from pathlib import Path
from typing import Any

from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from papermill import PapermillExecutionError
from threadpoolctl import threadpool_limits

from belkit.io.export import write_csv
from belkit.kernels import side_by_side
from belkit.project import PARAMETERS, applies, as_toml, course, read
from belkit.publishing import Results
from belkit.report.page import answer, checksums, write_report
from belkit.report.sweep import sweep
from belkit.study.results import methods
from belkit.study.smoother import Smoother
from belkit.study.study import Study
from belkit.study.updating import ModelUpdate


def run(study: Study, out: Results, grid: dict[str, list[Any]], figure_format: str, timeout: int) -> str:
    """Write a complete set of results to `out`, or leave the earlier set as it was. Returns the answer in words."""
    sources = [path for path in course(study.path) if applies(path, study)]
    out.check([f"notebooks/{source.name}" for source in sources])
    for source in sources:
        if not any("parameters" in cell.metadata.get("tags", []) for cell in read(source).cells):
            raise ValueError(f"{source} has no cell tagged `parameters`, which a run needs to set the study.")
    print(f"Study: {study.name}", flush=True)
    inputs = checksums(study)
    _simulate(study)
    with out.draft() as draft:
        parameters = _parameters(study) | {"output_folder": str(draft), "figure_format": figure_format}
        notebooks = []
        # A user's further notebooks may read what the earlier ones wrote, so each waits its turn.
        for _, together in groupby(sources, lambda source: max(source.name, "07")):
            notebooks += _execute(list(together), parameters, draft, out, study.machines.count, timeout)
        _check_complete(study, notebooks, draft)
        if grid:
            _sweep(study, grid, draft, figure_format)
        if checksums(study) != inputs:
            raise ValueError("The study's files changed during the run. Earlier results are unchanged.")
        write_report(draft / "report.html", study, notebooks, inputs)
        out.publish(draft)
    return "\n".join(data.get("text/plain", "") for data in answer(notebooks) if "image/png" not in data)


def _simulate(study: Study) -> None:
    """Here, and not in the notebooks, so that the runs go to the chosen machines."""
    with threadpool_limits(1):
        study.simulate()
        for method in methods(study):
            if method in (ModelUpdate.method, Smoother.method) and not study.update(method).is_stored():
                study.update(method).forecast()


def _parameters(study: Study) -> dict[str, Any]:
    """Every parameter of a notebook, so that no value typed into one can take effect."""
    overrides = {key: as_toml(value) for key, value in study.overrides.items() if key not in PARAMETERS}
    usual = {key: study.overrides.get(key) for key in PARAMETERS}
    return usual | {"overrides": overrides, "study_file": str(study.path) if study.path else None}


def _execute(
    sources: list[Path], parameters: dict[str, Any], draft: Path, out: Results, workers: int, timeout: int
) -> list[NotebookNode]:
    """The executed notebooks. If several fail, the error is the first one's in their order."""
    notebooks = []
    with side_by_side(sources, parameters, draft / "notebooks", workers, timeout) as results:
        for source, result in zip(sources, results, strict=True):
            try:
                notebooks.append(result())
                continue
            except PapermillExecutionError as error:
                failed = out.keep_failed(draft / "notebooks" / source.name)
                cause = f"{error.ename}: {error.evalue}\nSee cell {error.exec_count} of {failed}."
            except CellTimeoutError:
                cause = f"a cell took over {timeout} s. --timeout allows more."
            except DeadKernelError:
                cause = "its kernel died, perhaps out of memory. --workers 1 needs less."
            raise ValueError(f"{source.name} failed: {cause} Earlier results are unchanged.")
    return notebooks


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
    from belkit import plots
    from belkit.plots.style import save, sign

    print("Running the sweep", flush=True)
    with threadpool_limits(1):
        table = sweep(study, grid)
    write_csv(table, draft / "sweep.csv")
    save(sign(plots.sweep(table, list(grid)), study.name), draft / "figures" / f"sweep.{figure_format}")
