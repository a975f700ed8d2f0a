"""From a study file's text to its settings, with a plain message for each mistake."""

import re
import tomllib
from copy import deepcopy
from datetime import date
from pathlib import Path
from typing import Any, get_args

import numpy as np
from pydantic import BaseModel, ValidationError

from belkit.io.names import no_such
from belkit.study.settings.dates import in_years
from belkit.study.settings.sections import PARAMETERS, Settings


def read_document(path: Path) -> dict[str, Any]:
    """The study file as nested dicts and lists."""
    text = path.read_text(encoding="utf-8-sig")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().split("\n")[-1]
        line = "".join(c if c.isprintable() or c == "\t" else f"<U+{ord(c):04X}>" for c in line)
        hint = ""
        if "\\" in line:
            hint = '\nWrite paths with "/", or in single quotes.'
        elif "<U+00A0>" in line:
            hint = "\n<U+00A0> is a no-break space. Type a plain space in its place."
        raise ValueError(f"{error}:\n    {line}{hint}") from None
    if not document:
        raise ValueError("the study file is empty. `belkit init DIR` writes one to start from.")
    return document


def parse_value(value: Any) -> Any:
    """Text from a command line as the TOML value that it spells, if it spells one."""
    if isinstance(value, np.generic):
        return value.item()
    try:
        return tomllib.loads(f"value = {value}")["value"] if isinstance(value, str) else value
    except tomllib.TOMLDecodeError:
        return value


def overridden(document: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """The document with keys such as "decision.penalty" or "wells.1.rate" set. Positions count from 1."""
    document = deepcopy(document)
    for name, value in overrides.items():
        parts = name.split(".")
        place: Any = document
        for part, following in zip(parts, [*parts[1:], None], strict=True):
            key: Any = part
            if isinstance(place, list):
                if not (part.isdecimal() and 1 <= int(part) <= len(place)):
                    raise ValueError(f"In {name}, {part!r} must be a position from 1 to {len(place)}.")
                key = int(part) - 1
            elif not isinstance(place, dict):
                raise ValueError(f"In {name}, what comes before {part!r} is a value and has no keys.")
            elif following is not None:
                place.setdefault(key, [{}] if following.isdecimal() else {})
            if following is None:
                place[key] = value
            place = place[key]
    return document


def make_settings(document: dict[str, Any], folder: Path = Path()) -> Settings:
    start = document.get("start_date")
    start = date.fromisoformat(start) if isinstance(start, str) else start
    dated = {
        key: in_years(document[key], start)
        for key in ("wells", "monitoring", "forecasts", "decision")
        if key in document
    }
    try:
        return Settings.model_validate(document | dated, context={"folder": folder})
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise ValueError(_explain(problems[0])) from None


def _explain(problem: Any) -> str:
    keys, path = list(Settings.model_fields), []
    section: Any = Settings
    for part in problem["loc"]:
        if isinstance(part, int):
            path.append(str(part + 1))
        elif section and part in section.model_fields:
            path.append(part)
            section = _section_in(section.model_fields[part].annotation)
            keys = list(section.model_fields) if section else []
        elif path[-1:] in (["parameters"], ["limits"]) and not section:
            path.append(part)
    place = ".".join(path)
    if problem["type"] == "extra_forbidden":
        return _misplaced(problem["loc"][-1], place, keys)
    if problem["type"] == "value_error":
        return f"{place}: {str(problem['ctx']['error']).rstrip('.')}.".removeprefix(": ")
    if problem["type"] == "missing":
        return f"{place} is missing."
    if problem["type"] == "tuple_type" and isinstance(problem["input"], dict) and section:
        return f"Write [[{place}]], in double brackets, above each one."
    if problem["type"] == "model_type":
        return (
            f"{place} is {problem['input']!r}, but must be a table with some of the keys {', '.join(keys)}."
        )
    rule = f"It must be {PARAMETERS[place]}" if place in PARAMETERS else problem["msg"]
    return f"{place} is {str(problem['input'])[:80]}. {rule}."


def _misplaced(key: str, place: str, keys: list[str]) -> str:
    if place and key in Settings.model_fields and key != "name":
        return f"{key!r} stands inside [{place}]. Move it to the top of the file, above every [section]."
    headers = [
        f"[[{name}]]" if isinstance(field.default, tuple) else f"[{name}]"
        for name, field in Settings.model_fields.items()
        if (section := _section_in(field.annotation))
        and key in section.model_fields
        and name != "observations"
    ]
    if headers and not place:
        return f"{key!r} belongs under {' or '.join(headers)}. Put that header on a line above it."
    return f"In [{place}], {no_such('setting', key, keys)}" if place else str(no_such("setting", key, keys))


def _section_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
