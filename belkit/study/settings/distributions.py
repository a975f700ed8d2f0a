"""Uncertain settings. Each is a function of one standard normal value, which is what updates move."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationInfo

from belkit.io.names import no_such

_FORMS = {
    "normal": "[mean, deviation], with a deviation above 0",
    "lognormal": "[median, deviation of the logarithm], both above 0",
    "uniform": "[low, high], with low below high",
    "loguniform": "[low, high], with 0 < low < high",
    "triangular": "[low, most likely, high], in that order",
    "choice": "a list of different numbers or names, which are equally likely",
}


@dataclass(frozen=True)
class Distribution:
    """What a study file writes as `{ kind = values }`, such as `{ uniform = [0.1, 0.3] }`."""

    kind: str
    values: tuple[Any, ...]

    @classmethod
    def parse(cls, given: dict[str, Any], folder: Path = Path()) -> "Distribution":
        """A choice may have wildcards, which stand for the files in `folder` that they match."""
        if len(given) != 1:
            raise ValueError("a distribution has one key, as in { uniform = [0.1, 0.3] }")
        ((kind, values),) = given.items()
        if kind not in _FORMS:
            raise no_such("distribution", kind, _FORMS)
        values = tuple(values) if isinstance(values, list | tuple) else (values,)
        if not _makes_sense(kind, values):
            raise ValueError(f"{kind} takes {_FORMS[kind]}, not {list(values)}")
        return cls(kind, _expanded(values, folder) if kind == "choice" else values)

    def __str__(self) -> str:
        return f"{self.kind} [{', '.join(map(str, self.values))}]"

    def at(self, normal: float) -> Any:
        """The value whose percentile is that of this standard normal one."""
        from scipy.special import ndtr

        share = float(np.clip(ndtr(normal), 1e-12, 1 - 1e-12))
        if self.kind == "choice":
            return self.values[int(share * len(self.values))]
        return float(self.law.ppf(share))

    @cached_property
    def law(self) -> Any:
        """The distribution in scipy.stats. A choice has none."""
        from scipy import stats

        first, last = self.values[0], self.values[-1]
        match self.kind:
            case "normal":
                return stats.norm(first, last)
            case "lognormal":
                return stats.lognorm(last, scale=first)
            case "uniform":
                return stats.uniform(first, last - first)
            case "loguniform":
                return stats.loguniform(first, last)
        return stats.triang((self.values[1] - first) / (last - first), first, last - first)


def parse_all(given: Any, info: ValidationInfo) -> Any:
    """A study file's value with each inline table, also within lists, read as a distribution."""
    if isinstance(given, list | tuple):
        return type(given)(parse_all(part, info) for part in given)
    folder = (info.context or {}).get("folder", Path())
    return Distribution.parse(given, folder) if isinstance(given, dict) else given


def _expanded(choices: tuple[Any, ...], folder: Path) -> tuple[Any, ...]:
    expanded = []
    for each in choices:
        found = sorted(glob.glob(each, root_dir=folder)) if "*" in str(each) else [each]
        if not found and set(each) & set("./"):  # A word such as "k*h" names no files.
            raise ValueError(f"no file matches {each}")
        expanded += found or [each]
    return tuple(dict.fromkeys(expanded))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool) and np.isfinite(value)


def _makes_sense(kind: str, values: tuple[Any, ...]) -> bool:
    if kind == "choice":
        plain = all(isinstance(value, str) or is_number(value) for value in values)
        return plain and 0 < len(set(values)) == len(values)
    if len(values) != (3 if kind == "triangular" else 2) or not all(map(is_number, values)):
        return False
    if kind.startswith("log") and values[0] <= 0:
        return False
    if kind.endswith("normal"):
        return values[1] > 0
    return values[0] < values[-1] and list(values) == sorted(values)


def options(setting: Any) -> tuple[Any, ...]:
    """All that a choice may be, or the setting itself if it is none."""
    is_choice = isinstance(setting, Distribution) and setting.kind == "choice"
    return setting.values if is_choice else (setting,)


def find_uncertain(settings: Any, name: str = "") -> Iterator[tuple[str, Distribution]]:
    """Every distribution in the settings, under a name such as "faults.1.multiplier"."""
    if isinstance(settings, Distribution):
        yield name, settings
    for key, part in _parts(settings).items():
        yield from find_uncertain(part, f"{name}.{key}".lstrip("."))


def substitute(settings: Any, drawn: dict[str, Any], name: str = "") -> Any:
    """A copy of the settings with each distribution replaced by its drawn value, or by its median if it has none."""
    if isinstance(settings, Distribution):
        return drawn[name] if name in drawn else settings.at(0.0)
    parts = {
        key: substitute(part, drawn, f"{name}.{key}".lstrip(".")) for key, part in _parts(settings).items()
    }
    if isinstance(settings, BaseModel):
        return settings.model_copy(update=parts)
    if isinstance(settings, tuple | list):
        return type(settings)(parts.values())
    return parts if isinstance(settings, dict) else settings


def _parts(settings: Any) -> dict[str, Any]:
    if isinstance(settings, tuple | list):
        return {str(position): part for position, part in enumerate(settings, 1)}
    return dict(settings) if isinstance(settings, BaseModel | dict) else {}
