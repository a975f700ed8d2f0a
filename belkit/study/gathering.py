"""Putting a study's evidence together from its runs."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from belkit.study.evidence import Evidence, prior_spread
from belkit.study.observations import data_labels
from belkit.study.outputs import Output
from belkit.study.plan import Plan
from belkit.study.quantities import QUANTITIES
from belkit.study.surveys import survey_of, unexplained

if TYPE_CHECKING:
    from belkit.study.study import Study


def read_runs(study: "Study", plan: Plan) -> Evidence:
    """The evidence before a noise level is chosen."""
    if not plan.instruments:
        raise ValueError("Say under [[monitoring]] which of the simulator's series are measured.")
    runs, reference = (
        each.open(as_maps=False) for each in (study.runs(plan), study.runs(plan, reference=True))
    )
    d, h, notes = plan.data(runs), plan.predictions(runs), list(plan.notes)
    instrument_of = {label: each for each in plan.instruments for label in data_labels(each)}
    maps = [each for each in plan.instruments if each.quantity.kind == "map"]
    if plan.measured is None:
        finest = study.runs(plan, reference=True, refine=study.grid_check.finer).open(as_maps=False)
        d_obs, truth = plan.data(reference).iloc[0], plan.predictions(finest).iloc[0]
        noise = np.full(len(d_obs), np.nan)
    else:
        measured = plan.measured.reindex(d.columns).dropna(subset="value")
        if gaps := d.shape[1] - len(measured):
            notes.append(f"{gaps} of {d.shape[1]} data values have no observation and were skipped.")
        d, d_obs, noise, truth = d[measured.index], measured["value"], measured["noise"].to_numpy(), None
        maps = [each for each in maps if each.observed is not None]
    instruments = [instrument_of[label] for label in d.columns.get_level_values(0)]
    stated = np.array([_stated_noise(each) for each in instruments], float)
    noise = np.where(np.isnan(stated), noise, stated)
    spread = prior_spread(d, pd.Index([each.entry.quantity for each in instruments]))
    d = study.grid_check.as_measured(d, plan)

    surveys = tuple(survey_of(each, runs, reference) for each in maps)
    for survey in surveys if truth is None else ():
        column = d.columns.get_level_values(0).isin(survey.labels).argmax()
        deviation = np.where(np.isnan(noise), study.settings.noise_level * spread, noise)[column]
        for label, value in unexplained(survey, deviation).items():
            d[label], d_obs[label] = 0.0, value
            noise, spread = np.append(noise, noise[column]), np.append(spread, spread[column])

    if study.kind == "aquifer":  # A member that stands apart from the others is then a real outcome.
        d.attrs = h.attrs = {"no_failed_runs": True}
    start = study.settings.start_date
    evidence = Evidence(
        d=d,
        h=h,
        d_obs=d_obs.rename("observed"),
        noise=noise,
        truth=truth,
        real=truth is None,
        reported=_reported(study, plan, h.columns),
        seed=study.settings.seed,
        time_label=f"Years since {start}" if start else "Year" if study.kind == "aquifer" else "Time",
        spread=spread,
        notes=tuple(notes),
        start_date=start,
        quantities={label: each.quantity for each in plan.outputs for label in each.labels},
        grid_error=study.grid_check.forecast_errors(h, plan),
        surveys=surveys,
    )
    return _with_mass_balance(evidence, study, runs["injected"]) if study.kind == "aquifer" else evidence


def _with_mass_balance(evidence: Evidence, study: "Study", injected: xr.DataArray) -> Evidence:
    """If the schedule is certain, no mass exceeds what was injected, and in the paper's study the rest is stored."""
    if np.ptp(injected.values, axis=0).any():
        return evidence
    total = injected[0].to_series()
    ceiling = {(name, time): total[time] for name, time in evidence.h if evidence.unit(name) == "Mt"}
    if study.settings.forecasts or study.settings.legacy_wells:
        return replace(evidence, ceiling=ceiling)
    quantities = evidence.quantities | {"stored [Mt]": QUANTITIES["stored"]}
    remainders = {"stored [Mt]": (total, "leaked [Mt]")}
    return replace(evidence, ceiling=ceiling, quantities=quantities, remainders=remainders)


def _stated_noise(instrument: Output) -> float | None:
    """An outline is placed no better than to a cell, whatever the prior's spread."""
    noise = getattr(instrument.entry, "noise", None)
    if noise is None and instrument.on_site and instrument.entry.quantity == "outline":
        return min(instrument.site.base.spacing)
    return noise


def _reported(study: "Study", plan: Plan, columns: pd.Index) -> np.ndarray:
    """The times that a forecast lists, or else the end of injection, or the middle time, and the last."""
    labels = []
    for output in plan.forecasts:
        times = output.times
        if not output.entry.times:
            early = abs(times - study.site.injection_end).argmin() if output.on_site else len(times) // 2
            times = np.unique(times[[early, -1]])
        labels += [(label, time) for label in output.labels for time in times]
    return columns.get_indexer(labels)
