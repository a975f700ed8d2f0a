"""A study's results as a whole: every method's forecast, the decision, and the files that a run writes."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import pandas as pd
import xarray as xr

from belkit.io.export import export_samples, write_csv
from belkit.io.maps import write_geotiff
from belkit.stats.decisions import Decision, InformationValue
from belkit.study.alternatives import Alternatives, Outcomes
from belkit.study.evidence import Evidence
from belkit.study.forecasts import SAMPLES, Forecast, direct, esmda, summarise, tuned
from belkit.study.plumes import map_forecasts
from belkit.study.settings import DecisionSettings
from belkit.study.smoother import Smoother
from belkit.study.study import Study
from belkit.study.updating import ModelUpdate

FALSIFIED = "The prior is falsified: do not trust this forecast."


@dataclass(frozen=True, eq=False)
class Advice:
    """The decision on one forecast, at some prices and limits."""

    study: Study
    forecast: Forecast
    alternatives: Alternatives
    posterior: Outcomes
    prices: DecisionSettings

    def at(self, **terms: float | None) -> "Advice":
        """The advice at other prices or limits, as in `at(penalty=150)`."""
        return replace(self, prices=self.prices.model_copy(update=terms))

    @cached_property
    def decision(self) -> Decision:
        return self.alternatives.choose(self.prices, self.posterior)

    @property
    def worth(self) -> InformationValue:
        return self.alternatives.worth(self.prices, _validation(self.alternatives, self.forecast.evidence))

    @property
    def breaches(self) -> dict[tuple[str, float], pd.Series]:
        """For each limit's name and size, the chance that each alternative passes it."""
        limited = self.alternatives.limited(self.prices, self.posterior.samples)
        return {(name, limit): (values > limit).mean() for name, (values, limit) in limited.items()}


_validation = lru_cache(maxsize=2)(Alternatives.validate)


@lru_cache(maxsize=2)
def decision_of(study: Study, forecast: Forecast) -> Advice:
    """The decision at the study's own prices."""
    alternatives, evidence = Alternatives.simulate(study), forecast.evidence
    if isinstance(forecast.model, Smoother):
        updated = Alternatives.simulate(study, forecast.model.runs)
        simulated = replace(evidence, h=study.plan.predictions(forecast.model.runs.open(as_maps=False)))
        posterior = Outcomes(updated.tied_to(replace(forecast, evidence=simulated), updated.outcomes.copy()))
    else:
        posterior = alternatives.posterior(evidence, forecast)
    return Advice(study, forecast, alternatives, posterior, study.settings.decision)


def best_forecast(study: Study, evidence: Evidence) -> Forecast:
    """The forecast to act on: simulated ES-MDA's if the study says `resimulate`, and else the tuned one."""
    if study.settings.resimulate:
        return Smoother(study, evidence, study.settings.mda_iterations).forecast()
    return tuned(evidence)


def simulated_forecasts(study: Study, evidence: Evidence, variance: float, iterations: int) -> list[Forecast]:
    """Those of DF-SMD and simulated ES-MDA that the study has."""
    can_update = study.has("simulator") and study.has("unknowns")
    forecasts = [ModelUpdate(study, evidence, variance).forecast()] if can_update else []
    if study.settings.resimulate:
        forecasts.append(Smoother(study, evidence, iterations).forecast())
    return forecasts


def all_forecasts(study: Study, evidence: Evidence, variance: float, iterations: int) -> list[Forecast]:
    """Every method that the study can run, with the best last."""
    simulated = simulated_forecasts(study, evidence, variance, iterations)
    paper = direct(evidence, variance), esmda(evidence, variance, iterations)
    return [*paper, *simulated[:1], tuned(evidence), *simulated[1:]]


def export(study: Study, forecasts: list[Forecast], folder: str | Path) -> None:
    """Write summary.csv, every method's samples, decision.csv and the maps. The last two rest on the last forecast."""
    evidence, folder, maps = forecasts[0].evidence, Path(folder), _map_files(study, forecasts[-1])
    written = ["forecasts.csv", "forecasts.nc", "FALSIFIED.txt", "decision.csv", "summary.csv", *maps]
    for path in study.inputs():
        if any((folder / name).exists() and (folder / name).samefile(path) for name in written):
            raise ValueError(
                f"The results would replace {path}, which the study reads. Choose another folder."
            )
    samples = {"prior": evidence.target.iloc[:SAMPLES]} | {each.method: each.samples for each in forecasts}
    export_samples({method: evidence.with_remainders(frame) for method, frame in samples.items()}, folder)
    if evidence.falsification.falsified:
        (folder / "FALSIFIED.txt").write_text(FALSIFIED + "\n")
    if study.has("alternatives or limits"):
        decision = decision_of(study, forecasts[-1]).decision
        names = {
            "expected": "expected_value",
            "margin_error": "error",
            "chance_best": "chance_best",
            "chance_breach": "chance_of_breach",
        }
        table = decision.table[list(names)].rename(columns=names).rename_axis("alternative")
        write_csv(table.assign(chosen=table.index == decision.best), folder / "decision.csv")
    for name, content in maps.items():
        if isinstance(content, xr.Dataset):
            content.to_netcdf(folder / name, engine="h5netcdf")
        else:
            write_geotiff(content, folder / name)
    write_csv(summarise(forecasts), folder / "summary.csv")


def _map_files(study: Study, forecast: Forecast) -> dict[str, xr.Dataset | xr.DataArray]:
    """The map forecasts, with 0 outside the aquifer, by their files' names. A second outline is plume_chance_2.nc."""
    files: dict[str, xr.Dataset | xr.DataArray] = {}
    datasets = map_forecasts(study, forecast).values() if study.has("map forecasts") else []
    for stem, bands in ("plume_chance", ["chance"]), ("plume_percentiles", ["p10", "p50", "p90"]):
        for count, dataset in enumerate((each for each in datasets if bands[0] in each), 1):
            number, dataset = f"_{count}" if count > 1 else "", dataset.fillna(0)
            files[f"{stem}{number}.nc"] = dataset
            files |= {f"plume_{band}{number}.tif": dataset[band] for band in bands}
    return files
