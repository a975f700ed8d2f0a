"""The files that a run writes: tables, samples and maps."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from belkit.io.export import export_samples, write_csv
from belkit.io.rasters import write_contours, write_geotiff, write_netcdf
from belkit.report.permit import capacities, stages
from belkit.study.forecasts import SAMPLES, summarise
from belkit.study.forecasts.forecast import PRIOR, Forecast
from belkit.study.plumes import map_forecasts
from belkit.study.results import decision_of
from belkit.study.study import Study

FALSIFIED = "The prior is falsified: do not trust this forecast."
# The files that only some studies have, and that an earlier export may have left.
_OPTIONAL = re.compile(
    r"FALSIFIED\.txt|(decision|capacity|arrivals)\.csv|"
    r"(plume|area_of_review)_(prior_)?(chance|percentiles|p[159]0)(_\d+)?\.(nc|tif|geojson)"
)
Writers = dict[str, Callable[[Path], object]]


def export(study: Study, forecasts: list[Forecast], folder: str | Path) -> None:
    """Write summary.csv and every method's samples, and the decision, tables and maps of the last forecast.

    `study.forecasts()` gives the list. Without observations, all the files are the prior's.
    """
    evidence, folder = forecasts[-1].evidence, Path(folder)
    forecasts = forecasts if evidence.acted_on else [study.forecast(PRIOR)]
    files = _maps(study, forecasts[-1]) | {
        name: partial(write_csv, table) for name, table in _tables(study, forecasts).items()
    }
    if any(each.falsified for each in forecasts):
        files["FALSIFIED.txt"] = lambda path: path.write_text(FALSIFIED + "\n")

    inputs = study.inputs()
    read = {
        old.name: path for old in folder.glob("*") if old.exists() for path in inputs if old.samefile(path)
    }
    for name in sorted(read.keys() & {"forecasts.csv", "forecasts.nc", *files}):
        raise ValueError(
            f"The results would replace {read[name]}, which the study reads. Choose another folder."
        )
    for old in list(folder.glob("*")):
        if _OPTIONAL.fullmatch(old.name) and old.name not in read:
            old.unlink()

    samples = {PRIOR: evidence.target.iloc[:SAMPLES]}
    samples |= {each.method: each.samples for each in forecasts if each.method != PRIOR}
    export_samples({method: evidence.with_remainders(frame) for method, frame in samples.items()}, folder)
    for name, write in files.items():
        write(folder / name)


def _tables(study: Study, forecasts: list[Forecast]) -> dict[str, pd.DataFrame]:
    tables, last = {}, forecasts[-1]
    if study.has("decision"):
        tables["decision.csv"] = decision_of(study, last).table
    elif study.has("limits"):
        no_value = dict.fromkeys(["expected_value", "error", "chance_best"], np.nan)
        tables["decision.csv"] = decision_of(study, last).table.assign(**no_value)
    if study.has("capacity"):
        tables["capacity.csv"] = capacities(study, last)
    if study.has("arrivals"):
        chances = {each.method: each.arrivals.stack() for each in stages(last).values() if each.arrivals.size}
        tables["arrivals.csv"] = pd.concat(chances, names=["method"]).to_frame("chance")
    return tables | {"summary.csv": summarise(forecasts)}


def _maps(study: Study, forecast: Forecast) -> Writers:
    """The map forecasts, with 0 outside the aquifer. A second outline is plume_chance_2.nc."""
    files: Writers = {}
    counts: Counter[str] = Counter()
    for maps in map_forecasts(study, forecast).values() if study.has("map forecasts") else []:
        subject = "area_of_review" if maps.attrs["quantity"] == "area_of_review" else "plume"
        stem, maps = f"{subject}_{'chance' if 'chance' in maps else 'percentiles'}", maps.fillna(0)
        counts[stem] += 1
        number = f"_{counts[stem]}" if counts[stem] > 1 else ""
        files[f"{stem}{number}.nc"] = partial(write_netcdf, maps)
        for name, layers in maps.items():
            files[f"{subject}_{name}{number}.tif"] = partial(write_geotiff, layers)
            if "chance" in maps:
                files[f"{subject}_{name}{number}.geojson"] = partial(write_contours, layers)
    return files
