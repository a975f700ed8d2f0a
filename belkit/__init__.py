"""Bayesian Evidential Learning of geological CO2 storage.

Names load on first use, so that `import belkit` is instant.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_EXPORTS = {
    "flow.aquifer": ["Aquifer", "Fault"],
    "flow.fluids": ["Fluids"],
    "flow.wells": ["LegacyWell", "Well"],
    "flow.simulation": ["simulate"],
    "flow.traps": ["find_traps"],
    "io.maps": ["read_map"],
    "io.shapes": ["read_polygon"],
    "io.store": ["open_ensemble"],
    "stats.falsification": ["falsify"],
    "stats.sensitivity": ["dgsa", "cluster", "interactions", "sensitivity_over_time"],
    "stats.direct": ["DirectForecast", "EsmdaForecast"],
    "stats.tuned": ["TunedForecast"],
    "stats.validation": ["cross_validate", "learning_curve", "posterior_check"],
    "stats.decisions": ["decide", "value_of_information"],
    "study.study": ["Study"],
    "study.evidence.evidence": ["Evidence"],
    "study.forecasts.forecast": ["Forecast"],
    "study.forecasts": ["as_data_arrive", "conformance"],
    "study.alternatives.advice": ["Advice"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "report":
        return import_module("belkit.report")
    if name not in _HOMES:
        raise AttributeError(f"module 'belkit' has no attribute {name!r}")
    return getattr(import_module(f"belkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "report"]
