"""A study's settings as its reader needs them: each with its unit, and the files that they name."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import BaseModel

from belkit.io.source import Source
from belkit.study.settings.distributions import Distribution, options
from belkit.study.settings.sections import Settings

# Settings by unit. A setting is found by its last two words or else by its last.
_UNITS = {
    "m": "x y top base thickness radius length relief_length error_length edge_error seabed_depth threshold "
    "beyond depth polygon line closed surveyed caprock.range",
    "s": "member_timeout",
    "years": "error_years years start times every until year extra_years migration_years",
    "Mt a year": "rate",
    "Mt": "leakage_limit",
    "mD": "permeability",
    "MPa": "drinking_water.pressure aquifer_pressure",
    "kg/m3": "density brine_density co2_density solubility",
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
    "as the quantity": "noise offset",
    "as the quantity, a year": "drift",
    "as the readings": "baseline",
}
_UNIT_OF = {name: unit for unit, names in _UNITS.items() for name in names.split()}
_FILE_KEYS = "top base thickness porosity permeability atlas line polygon surveyed observations path"


def table(settings: Settings, in_force: dict[str, Any]) -> pd.DataFrame:
    """Every setting with its value and unit. `in_force` has those that belkit chose, and None for the unused."""
    values = dict(_flatten(settings.model_copy(update=dict.fromkeys(settings.unused)))) | in_force
    values = {name: value for name, value in values.items() if value is not None}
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


def files(settings: Settings, folder: Path, others: Iterable[Path]) -> list[Path]:
    """The `others`, and the files that the settings name, as far as they exist."""
    patterns: list[str] = []
    for name, value in _flatten(settings):
        if name.rpartition(".")[2] in _FILE_KEYS.split():
            named = value if isinstance(value, tuple) else options(value)
            patterns += [each for each in named if isinstance(each, str)]
    found = [folder / name for each in patterns for name in [each, *sorted(glob.glob(each, root_dir=folder))]]
    return [path for path in dict.fromkeys(path.expanduser() for path in [*others, *found]) if path.is_file()]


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
