"""What to monitor, where and for how long, judged on the stored members."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import xarray as xr

from belkit.stats.design import added_information
from belkit.stats.inputs import Noise, members
from belkit.stats.tuned import TunedForecast
from belkit.study.alternatives import Alternatives
from belkit.study.evidence import Evidence
from belkit.study.instruments import PA_PER_MPA
from belkit.study.settings import Monitor
from belkit.study.study import Study

_MOST_MEMBERS = 1000
REACHED = 0.5  # m of plume


def rank_plans(study: Study, plans: dict[str, Sequence[Monitor]], durations: Sequence[float]) -> pd.DataFrame:
    """Each plan and duration's out-of-fold skill on final leakage, and its value (million EUR), best first.

    A shorter duration is the same instruments with the same noise, switched off sooner.
    """
    alternatives, rows = Alternatives.simulate(study), []
    for name, plan in plans.items():
        whole = study.evidence(plan=plan)
        for years in durations:
            kept = whole.d.columns.get_level_values("time") <= years
            if not kept.any():
                raise ValueError(f"The plan {name!r} records nothing by year {years:g}.")
            validation = alternatives.validate(
                replace(whole, d=whole.d.loc[:, kept], noise=whole.noise[kept])
            )
            scores, worth = validation.summary(), alternatives.worth(study.settings.decision, validation)
            rows.append(
                (name, years, *scores[["skill", "skill_error", "coverage"]], worth.value, worth.error)
            )
    table = pd.DataFrame(
        rows, columns=["plan", "years", "skill", "skill_error", "coverage", "value", "value_error"]
    )
    return table.sort_values("skill", ascending=False, ignore_index=True)


def next_well_map(study: Study, quantity: str, noise: float) -> xr.DataArray:
    """The share of final leakage's posterior variance that a monitoring well in each cell would remove.

    `quantity` is "saturation" or "pressure", and `noise` its standard deviation (a fraction, or MPa).
    """
    if quantity not in ("saturation", "pressure") or not noise > 0:
        raise ValueError('A well measures "saturation" or "pressure", with a noise above zero.')
    name, scale = ("overpressure", PA_PER_MPA * noise) if quantity == "pressure" else ("saturation", noise)
    evidence, first = study.evidence(), slice(_MOST_MEMBERS)
    d = members(evidence.d, "d")
    known = Noise.of(evidence.noise, d).whiten(d.values[first])
    records = study.prior_runs.open(as_maps=False)[name][first].values.transpose(0, 2, 1) / scale
    return study.aquifer.as_map(
        added_information(known, records, evidence.h.to_numpy()[first, -1], evidence.seed)
    )


def reach_chances(study: Study, evidence: Evidence) -> tuple[xr.DataArray, xr.DataArray]:
    """The chance that the plume is ever REACHED m thick in each cell, before and after the data."""
    reached = study.prior_runs.open(as_maps=False)["reach"][:_MOST_MEMBERS].values > REACHED
    prior = reached.mean(axis=0)
    posterior, open_ = prior.copy(), (prior > 0) & (prior < 1)
    if open_.any():
        model = TunedForecast(noise=evidence.noise, seed=evidence.seed)
        model.fit(evidence.d.iloc[:_MOST_MEMBERS], reached[:, open_].astype(float))
        posterior[open_] = evidence.sample(model, 400).clip(0, 1).mean(axis=0)
    return study.aquifer.as_map(prior), study.aquifer.as_map(posterior)
