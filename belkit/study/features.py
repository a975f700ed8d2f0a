"""What a study may have. A notebook's cell can ask for any of these, and `Study.has` answers."""

from collections.abc import Callable
from typing import Any

from belkit.study.prior.fields import random_fields

FEATURES: dict[str, Callable[[Any], Any]] = {
    "aquifer": lambda study: study.kind == "aquifer",
    "simulator": lambda study: study.kind != "tables",
    "fields": lambda study: study.has("aquifer") and random_fields(study.settings.prior),
    "parameters": lambda study: study.prior.uncertain if study.has("simulator") else study.parameters().size,
    "unknowns": lambda study: study.has("fields") or study.has("parameters"),
    "data": lambda study: not study.has("simulator") or study.plan.instruments,
    "observations": lambda study: (
        study.plan.measured is not None if study.has("simulator") else study.evidence().real
    ),
    "rehearsal": lambda study: study.has("data") and not study.has("observations"),
    "decision": lambda study: study.has("simulator") and (len(study.changes) > 1 or study.plan.capacity),
    "alternatives or limits": lambda study: study.has("simulator") and study.plan.terms.measures,
    "limits": lambda study: (
        study.settings.decision.limits or study.settings.decision.leakage_limit is not None
    ),
    "prices": lambda study: study.has("decision") and not study.settings.decision.value,
    "capacity": lambda study: study.has("simulator") and study.plan.capacity,
    "arrivals": lambda study: study.has("simulator") and study.plan.arrivals,
    "map forecasts": lambda study: study.has("simulator") and study.plan.maps,
    "plume forecasts": lambda study: study.has("simulator") and any(each.is_map for each in study.plan.maps),
    "area of review": lambda study: (
        study.has("simulator") and any(not each.is_map for each in study.plan.maps)
    ),
    "equation of state": lambda study: study.has("aquifer") and study.settings.fluids.co2_density is None,
    "gauges": lambda study: (
        any(not each.is_map for each in study.plan.instruments)
        if study.has("simulator")
        else study.has("data over time")
    ),
    "noise level": lambda study: study.evidence().spread.any(),
    "varying forecasts": lambda study: study.evidence().varying,
    "data over time": lambda study: study.evidence().d.columns.get_level_values("time").notna().any(),
    "resimulation": lambda study: study.settings.resimulate,
    "published counterpart": lambda study: study.settings.is_the_papers,
}
