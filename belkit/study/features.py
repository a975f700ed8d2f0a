"""What a study may have. A notebook's cell can ask for any of these, and `Study.has` answers."""

from collections.abc import Callable
from typing import Any

FEATURES: dict[str, Callable[[Any], Any]] = {
    "aquifer": lambda study: study.kind == "aquifer",
    "simulator": lambda study: study.kind != "tables",
    "fields": lambda study: study.source.has_fields,
    "parameters": lambda study: study.source.has_parameters,
    "unknowns": lambda study: study.has("fields") or study.has("parameters"),
    "members to update": lambda study: study.source.can_update,
    "data": lambda study: study.source.has_data,
    "observations": lambda study: study.source.has_observations,
    "rehearsal": lambda study: study.has("data") and not study.has("observations"),
    "gauges": lambda study: study.source.has_gauges,
    "decision": lambda study: study.source.has_choice,
    "alternatives or limits": lambda study: study.plan.terms.measures,
    "limits": lambda study: (
        study.settings.decision.limits or study.settings.decision.leakage_limit is not None
    ),
    "prices": lambda study: study.has("decision") and not study.settings.decision.value,
    "capacity": lambda study: study.plan.capacity,
    "arrivals": lambda study: study.plan.arrivals,
    "map forecasts": lambda study: study.plan.maps,
    "plume forecasts": lambda study: any(each.is_map for each in study.plan.maps),
    "area of review": lambda study: any(not each.is_map for each in study.plan.maps),
    "equation of state": lambda study: (
        "fluids" not in study.settings.unused and study.settings.fluids.co2_density is None
    ),
    "noise level": lambda study: study.evidence().spread.any(),
    "varying forecasts": lambda study: study.evidence().varying,
    "data over time": lambda study: study.evidence().d.columns.get_level_values("time").notna().any(),
    "resimulation": lambda study: study.settings.resimulate,
    "published counterpart": lambda study: study.settings.is_the_papers,
}
