"""A study as its reader needs it: what it has, every setting with its unit, and the files that it reads."""

import glob
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from pydantic import BaseModel

from belkit.io.source import Source
from belkit.study.choices import changes, measures
from belkit.study.distributions import Distribution, options
from belkit.study.fields import lengths, random_fields
from belkit.study.settings import Settings

if TYPE_CHECKING:
    from belkit.study.study import Study

# Settings by unit. A setting is found by its last two words or else by its last.
_UNITS = {
    "m": "x y top base thickness radius length relief_length error_length edge_error seabed_depth threshold "
    "polygon line closed surveyed caprock.range",
    "years": "years start times every until year extra_years migration_years",
    "Mt a year": "rate",
    "Mt": "leakage_limit",
    "mD": "permeability",
    "kg/m3": "brine_density co2_density solubility",
    "Pa s": "brine_viscosity co2_viscosity",
    "1/Pa": "compressibility brine_compressibility co2_compressibility",
    "Pa": "entry_pressure",
    "Pa/m": "fracture_gradient",
    "kg/m2 a year": "dissolution_rate",
    "C": "seabed_temperature",
    "C/km": "gradient temperature.range",
    "degrees": "azimuth",
    "EUR/t": "credit cost penalty",
    "factor": "factor multiplier relief permeability.range thickness.range",
    "fraction": "porosity residual_brine residual_co2 variance_retained noise_level max_chance mean_share "
    "porosity.range pressure.range",
    "as the quantity": "noise",
}
_UNIT_OF = {name: unit for unit, names in _UNITS.items() for name in names.split()}
# With these as they are built in, the well is the paper's, and the aquifer Utsira or its stand-in.
_PAPERS = "wells", "faults", "legacy_wells", "monitoring", "forecasts", "migration_years", "observations"
_FILE_KEYS = "top base thickness porosity permeability atlas line polygon surveyed observations path"


# What a study may have. A notebook's cell can ask for any of these.
FEATURES: dict[str, Callable[["Study"], Any]] = {
    "aquifer": lambda study: study.kind == "aquifer",
    "simulator": lambda study: study.kind != "tables",
    "fields": lambda study: study.has("aquifer") and random_fields(study.settings.prior),
    "parameters": lambda study: study.prior.uncertain if study.has("simulator") else study.parameters().size,
    "unknowns": lambda study: study.has("fields") or study.has("parameters"),
    "decision": lambda study: study.has("simulator") and len(changes(study)) > 1,
    "alternatives or limits": lambda study: study.has("simulator") and measures(study, None),
    "map forecasts": lambda study: study.has("simulator") and study.plan.maps,
    "varying forecasts": lambda study: study.evidence().varying,
    "data over time": lambda study: study.evidence().d.columns.get_level_values("time").notna().any(),
    "resimulation": lambda study: study.settings.resimulate,
    "published counterpart": lambda study: (
        study.has("aquifer")
        and all(getattr(study.settings, key) == getattr(Settings(), key) for key in _PAPERS)
    ),
}


def table(study: "Study") -> pd.DataFrame:
    values = dict(_flatten(study.settings.model_copy(update=dict.fromkeys(study.settings.unused))))
    decision = study.settings.decision
    if study.kind == "tables":
        values["members"] = len(study.parameters())
    if study.kind == "simulator" or (
        decision.alternatives and "extra_years" not in decision.model_fields_set
    ):
        values.pop("decision.extra_years", None)
    for price in ("credit", "cost", "penalty") if decision.value else ():
        del values[f"decision.{price}"]
    if study.kind == "aquifer":
        for name, field in random_fields(study.site.median.prior).items():
            key = f"prior.{'caprock' if name == 'top' else name}.length"
            values.setdefault(key, round(lengths(study.site, name, field)[0]))
    rows = []
    for name, value in values.items():
        words = name.split(".")
        unit = (
            "" if "parameters" in words else _UNIT_OF.get(".".join(words[-2:]), _UNIT_OF.get(words[-1], ""))
        )
        if words[0] == "wells" and words[-1] == "rate":
            unit = f"{values[name.removesuffix('rate') + 'unit']} a year"
        rows.append((name, _text(value), unit))
    order = list(dict.fromkeys(name.rpartition(".")[0] for name in values))
    rows.sort(key=lambda row: order.index(row[0].rpartition(".")[0]))
    return pd.DataFrame(rows, columns=["setting", "value", "unit"])


def files(study: "Study") -> list[Path]:
    patterns = list(map(str, study.external.inputs)) if study.kind == "simulator" else []
    for name, value in _flatten(study.settings):
        if name.rpartition(".")[2] in _FILE_KEYS.split():
            named = value if isinstance(value, tuple) else options(value)
            patterns += [each for each in named if isinstance(each, str)]
    found = [
        study.folder / name
        for each in patterns
        for name in [each, *sorted(glob.glob(each, root_dir=study.folder))]
    ]
    return [
        path
        for path in dict.fromkeys([study.path, *(path.expanduser() for path in found)])
        if path and path.is_file()
    ]


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The settings that have a value, under dotted names."""
    if isinstance(value, Source):
        value = {key: getattr(value, key) for key in sorted(value.model_fields_set)}
    if isinstance(value, tuple) and value and isinstance(value[0], BaseModel):
        value = dict(enumerate(value, 1))
    if isinstance(value, BaseModel | dict):
        for key, part in dict(value).items():
            yield from _flatten(part, f"{name}.{key}".lstrip("."))
    elif value not in (None, (), ""):
        yield name, value


def _text(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, Distribution):
        return f"{value.kind} {_text(value.values)}"
    if isinstance(value, float):
        return f"{value:.10g}"
    return str(value).lower() if isinstance(value, bool) else str(value)
