"""What to monitor, where and for how long, judged on the stored members."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io.names import find
from belkit.stats.design import added_information
from belkit.study.alternatives import Alternatives
from belkit.study.evidence.evidence import Evidence
from belkit.study.evidence.plan import Plan
from belkit.study.evidence.simulations import Simulations
from belkit.study.forecasts import tuned
from belkit.study.forecasts.forecast import last_reported
from belkit.study.quantities.catalogue import PA_PER_MPA

OWN = "the study's own"
_MOST_MEMBERS = 1000


def targets(simulations: Simulations, evidence: Evidence) -> list[str]:
    """The forecasts that monitoring could inform, with those that have a limit first."""
    limits = simulations.settings.decision.limits
    limited = {label for each in simulations.plan.forecasts if each.name in limits for label in each.labels}
    return sorted(evidence.varying, key=lambda name: name not in limited)


def rank_plans(
    simulations: Simulations,
    plans: dict[str, Sequence[Any]],
    durations: Sequence[float] | None,
    forecast: str | None,
) -> pd.DataFrame:
    """As `Study.rank_monitoring`."""
    settings, own, rows = simulations.settings, simulations.plan.instruments, []
    alternatives = Alternatives.listed(simulations)
    listed = {OWN: own} if own else {}
    listed |= {f"{each.name} alone": (each,) for each in own if len(own) > 1}
    for name, plan in (listed | plans).items():
        instruments = [
            each for part in plan for each in (own if isinstance(part, str) and part == OWN else [part])
        ]
        trial = Plan.trial(instruments, settings, simulations.members.model, simulations.folder)
        whole = simulations.evidence(trial).at_noise_level(settings.noise_level)
        times, position = whole.d.columns.get_level_values("time"), _position(simulations, whole, forecast)
        for years in durations or [times.max()]:
            if not (times <= years).any():
                continue
            evidence = whole.keep(times <= years)
            alone = replace(
                evidence, h=evidence.target.iloc[:, [position]], grid_error=None, reported=np.zeros(1, int)
            )
            validation = tuned(alone).validation
            assert validation is not None
            row = {"plan": name, "years": years, **validation.summary()[["skill", "skill_error", "coverage"]]}
            if len(alternatives.names) > 1:
                worth = alternatives.worth(settings.decision, alternatives.validate(evidence))
                row |= {"value": worth.value, "value_error": worth.error}
            rows.append(row | {"instruments": _described(trial, evidence)})
        if not any(row["plan"] == name for row in rows):
            raise ValueError(f"The plan {name!r} records nothing in that time.")
    return pd.DataFrame(rows).sort_values("skill", ascending=False, ignore_index=True)


def next_well_map(
    simulations: Simulations, evidence: Evidence, quantity: str, noise: float, forecast: str | None
) -> xr.DataArray:
    """As `Study.next_well_map`."""
    if quantity not in ("saturation", "pressure") or not noise > 0:
        raise ValueError('A well measures "saturation" or "pressure", with a noise above zero.')
    name, scale = ("overpressure", PA_PER_MPA * noise) if quantity == "pressure" else ("saturation", noise)
    model, first = simulations.members.model, slice(_MOST_MEMBERS)
    if model.grid is None or "saturation" not in model.offers:
        raise ValueError("This map needs belkit's own simulator.")
    d = evidence.d.to_numpy()[first]
    known = evidence.errors.whiten(d) if d.size else np.zeros((len(d), 1))
    years = model.usual_times("surveys")
    years = years[years <= max(model.decision_year(simulations.settings.decision) or np.inf, years[0]) + 1e-9]
    records = (
        simulations.runs.open(as_maps=False)[name].sel(survey=years)[first].values.transpose(0, 2, 1) / scale
    )
    h = evidence.h.to_numpy()[first, _position(simulations, evidence, forecast)]
    return model.grid.aquifer.as_map(added_information(known, records, h, evidence.seed))


def _position(simulations: Simulations, evidence: Evidence, forecast: str | None) -> int:
    """In `h`, of a forecast's last reported value or, if it has a limit, of the one that is highest."""
    last = last_reported(evidence, len(evidence.reported))
    name = (
        find("forecast", forecast, last) if forecast else next(iter([*targets(simulations, evidence), *last]))
    )
    own = [k for k in evidence.reported if evidence.h.columns[k][0] == name]
    has_limit = name in simulations.settings.decision.limits
    return max(own[::-1], key=lambda k: evidence.h.iloc[:, k].mean()) if has_limit else last[name]


def _described(plan: Plan, evidence: Evidence) -> str:
    """Each instrument with its places, times and noise."""
    names, times = (evidence.d.columns.get_level_values(level) for level in (0, 1))
    parts = []
    for each in plan.instruments:
        if (own := names.map(evidence.instruments) == each.name).any():
            years, places = (
                times[own].unique(),
                f" at {len(each.labels)} places" if len(each.labels) > 1 else "",
            )
            when = f"{len(years)} times from year {years.min():.3g} to" if len(years) > 1 else "in year"
            noise = f"{np.median(evidence.own_deviations[own]):.2g} {each.quantity.unit.strip('-')}".strip()
            parts.append(f"{each.name}{places}, {when} {years.max():.3g}, with a noise of {noise}")
    return "; ".join(parts)
