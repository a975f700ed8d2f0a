"""What to monitor, where and for how long, judged on the stored members."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io.names import find
from belkit.stats.design import added_information
from belkit.stats.inputs import members
from belkit.stats.noise import Noise
from belkit.study.alternatives import Alternatives
from belkit.study.evidence import Evidence
from belkit.study.forecasts import last_reported, tuned
from belkit.study.quantities import PA_PER_MPA
from belkit.study.settings import Monitor
from belkit.study.study import Study

_MOST_MEMBERS = 1000


def rank_plans(
    study: Study, plans: dict[str, Sequence[Monitor]], durations: Sequence[float], forecast: str | None = None
) -> pd.DataFrame:
    """Each plan and duration's out-of-fold skill, and its value to the decision if there is one, best first.

    The skill is on the last value of `forecast`, by default the study's first. A shorter duration is the same
    instruments with the same noise, switched off sooner.
    """
    alternatives, rows = Alternatives.simulate(study) if study.has("decision") else None, []
    for name, plan in plans.items():
        whole = study.evidence(plan=plan)
        at = list(whole.reported).index(_position(whole, forecast))
        for years in durations:
            kept = whole.d.columns.get_level_values("time") <= years
            if not kept.any():
                raise ValueError(f"The plan {name!r} records nothing by year {years:g}.")
            evidence = whole.keep(kept)
            validation = tuned(evidence).validation
            assert validation is not None
            only = replace(
                validation,
                samples=validation.samples[..., [at]],
                truths=validation.truths[:, [at]],
                prior=validation.prior[:, [at]],
            )
            row = {"plan": name, "years": years, **only.summary()[["skill", "skill_error", "coverage"]]}
            if alternatives:
                worth = alternatives.worth(study.settings.decision, alternatives.validate(evidence))
                row |= {"value": worth.value, "value_error": worth.error}
            rows.append(row)
    return pd.DataFrame(rows).sort_values("skill", ascending=False, ignore_index=True)


def next_well_map(study: Study, quantity: str, noise: float, forecast: str | None = None) -> xr.DataArray:
    """The share of a forecast's posterior variance that a monitoring well in each cell would remove.

    `quantity` is "saturation" or "pressure", and `noise` its standard deviation (a fraction, or MPa).
    """
    if quantity not in ("saturation", "pressure") or not noise > 0:
        raise ValueError('A well measures "saturation" or "pressure", with a noise above zero.')
    name, scale = ("overpressure", PA_PER_MPA * noise) if quantity == "pressure" else ("saturation", noise)
    evidence, first = study.evidence(), slice(_MOST_MEMBERS)
    d = members(evidence.d, "d")
    known = Noise.of(evidence.noise, d).whiten(d.values[first])
    surveys = [
        year for year in study.usual_recording.surveys if year <= (study.decision_year or np.inf) + 1e-9
    ]
    maps = study.prior_runs.open(as_maps=False)[name].sel(
        survey=surveys or [study.usual_recording.surveys[0]]
    )
    records = maps[first].values.transpose(0, 2, 1) / scale
    h = evidence.h.to_numpy()[first, _position(evidence, forecast)]
    return study.aquifer.as_map(added_information(known, records, h, evidence.seed))


def _position(evidence: Evidence, forecast: str | None) -> int:
    last = last_reported(evidence, len(evidence.reported))
    return last[find("forecast", forecast, last)] if forecast else next(iter(last.values()))
