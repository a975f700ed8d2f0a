"""What the study is about, in words: the site, the plan, the aquifer's edges and the assumptions."""

import re

import numpy as np
import pandas as pd

from belkit.report.sentences import listed, number, year_in_words
from belkit.study.quantities.catalogue import quantities_of
from belkit.study.study import Study

_EDGES = {
    "continued": "The aquifer is continued past {}, so pressure spreads on beyond the map.",
    "open": "It is open at {}, where the pressure stays as it was.",
    "closed": "It is closed at {}, where nothing passes.",
}
_SUBJECTS = {
    "": "The study",
    "aquifer": "The aquifer",
    "fluids": "The fluids",
    "wells": "Well",
    "faults": "Fault",
    "legacy_wells": "Legacy well",
    "above": "The aquifer above",
    "prior": "What varies from place to place",
    "monitoring": "Instrument",
    "forecasts": "Forecast",
    "decision": "The decision",
    "parameters": "The simulator's parameters",
    "observations": "The observations",
    "tables": "The tables",
}
# The keys whose own words do not say what they are.
_WORDS = {
    "top": "depth of the caprock",
    "base": "depth of the base",
    "closed": "boxes in which the edge is closed",
    "beyond": "aquifer past the map",
    "open_holes": "holes in the map are open",
    "coarsen": "cells of the map merged, each way",
    "refine": "parts that a cell is split into, each way",
    "compressibility": "rock compressibility",
    "residual_brine": "residual brine saturation",
    "residual_co2": "residual CO₂ saturation",
    "corey_exponents": "Corey exponents",
    "x": "east",
    "y": "north",
    "years": "duration",
    "factor": "factor on the rates",
    "path": "file",
    "multiplier": "transmissibility multiplier",
    "mean_share": "share of the variance in the mean",
    "known": "known values (east, north, value)",
    "rock_correlation": "correlation of porosity and permeability",
    "gradient": "temperature gradient",
    "relief": "share of the mapped relief that is real",
    "seed": "random seed",
    "variance_retained": "variance that direct forecasting retains",
    "mda_iterations": "steps of ES-MDA",
    "noise_level": "noise, as a share of the prior's spread",
    "resimulate": "members are updated and simulated again",
    "rehearse": "one more member plays the truth",
    "drop_failed": "failed members are left out",
    "migration_years": "time followed after injection",
    "every": "interval",
    "error_years": "how long an error lasts",
    "error_length": "how far an error reaches",
    "extra_years": "extensions considered",
    "alternatives": "alternative",
    "limits": "limit on",
    "max_chance": "cap on the chance of exceeding a limit",
}
_LAWS = {
    "uniform": "uniform from {} to {}",
    "loguniform": "log-uniform from {} to {}",
    "triangular": "triangular from {0} to {2}, most likely {1}",
    "normal": "normal, with mean {} and deviation {}",
    "lognormal": "log-normal (deviation of its logarithm {1}), with median {0}",
}
_PLAIN = {"true": "yes", "inf": "endless"}


def case(study: Study) -> str:
    """The site and the plan, in a sentence or two."""
    count, simulator = len(study.parameters()), study.settings.simulator
    if not study.has("aquifer"):
        source = f"simulated by {simulator}" if simulator else "read from tables"
        return f"{study.name}: an ensemble of {count:,} members, {source}."
    site, start, end = study.site, study.settings.start_date, study.site.injection_end
    total, so_far = np.sum(
        [well.injected(np.array([end, site.history_end])) for well in site.injectors], axis=0
    )
    depth = study.aquifer.top.values[study.aquifer.locate(site.injectors[0].x, site.injectors[0].y)]
    wells = len({(well.x, well.y) for well in site.injectors})
    uncertain = any(
        re.match(r"wells\.\d+\.(rate|years|start|factor)", name) for name in study.prior.uncertain
    )
    last = max(study.model.end, *(output.times[-1] for output in study.plan.outputs))
    return (
        f"{study.name}: the plan{', at its uncertain settings’ medians,' if uncertain else ''} injects "
        f"{number(total)} million tonnes (Mt) of CO₂ by {year_in_words(start, end)}, through "
        f"{'one well' if wells == 1 else f'{wells} wells'}, at a depth of {depth:,.0f} m. "
        + (f"Of that, {number(so_far)} Mt has gone in already. " if so_far else "")
        + f"{count:,} possible aquifers, the members, are followed to {year_in_words(start, last)}."
    )


def edges(study: Study) -> str:
    """Which of the aquifer's edges are continued past the map, open or closed."""
    found, sentences = study.aquifer.edges(), []
    for kind, sentence in _EDGES.items():
        places = []
        for lead, is_whole in ("", True), ("part of ", False):
            sides = [side for side, kinds in found.items() if kind in kinds and (len(kinds) == 1) == is_whole]
            if compass := [side for side in sides if side != "outline"]:
                places.append(f"{lead}the map's {listed(compass)} edge{'s' * (len(compass) > 1)}")
            if "outline" in sides:
                places.append(f"{lead}its outline within the map")
        sentences += [sentence.format(listed(places))] if places else []
    return re.sub("^It ", "The aquifer ", " ".join(sentences))


def assumptions(study: Study) -> pd.DataFrame:
    """The settings that the study uses, in words. The columns are subject, setting and value."""
    table = study.assumptions().set_index("setting")
    rows = []
    for key, (value, unit) in table.iterrows():
        if not _is_used(study, str(key), table["value"]):
            continue
        section, _, rest = str(key).partition(".") if "." in str(key) else ("", "", str(key))
        subject = _SUBJECTS.get(section, section)
        if entry := re.fullmatch(r"(\d+)\.(.*)", rest):
            subject, rest = f"{subject} {entry[1]}", entry[2]
        value, unit = _with_quantity(study, str(key), value, unit, table["value"])
        rows.append((subject, _key_in_words(section, rest), _value_in_words(value, unit, rest)))
    return pd.DataFrame(rows, columns=["subject", "setting", "value"])


def _with_quantity(study: Study, key: str, value: str, unit: str, values: pd.Series) -> tuple[str, str]:
    """A setting's value and unit, where either depends on the quantity that it is about."""
    if key.startswith("decision.limits."):
        limits = study.plan.terms.limits(study.settings.decision)
        return value, next(limit.unit for limit in limits if f"decision.{limit.key}" == key)
    entry = re.fullmatch(r"((?:monitoring|forecasts)\.\d+)\.(.*)", key)
    if not entry or not (quantity := quantities_of(study.model).get(name := values[f"{entry[1]}.quantity"])):
        return value, unit
    if entry[2] == "quantity":
        return quantity.meaning.replace("CO2", "CO₂") or value, ""
    if entry[2] == "threshold" and name == "area_of_review":
        return value, "MPa"
    return value, unit.replace("as the quantity", quantity.unit.strip("-")).strip(", ")


def _key_in_words(section: str, key: str) -> str:
    if section == "parameters":
        return key
    if key.startswith("limits."):
        return f"limit on “{key.removeprefix('limits.')}”"
    own = _WORDS | ({"length": "correlation length"} if section == "prior" else {})
    words = [own.get(word, word.replace("_", " ").replace("co2", "CO₂")) for word in key.split(".")]
    return re.sub(r": (\d+)", r" \1", ": ".join(words))


def _value_in_words(value: str, unit: str, key: str) -> str:
    if value in _PLAIN:
        return _PLAIN[value]
    law, _, numbers = value.partition(" ")
    if (form := _LAWS.get(law) or ("{} to {}" if key.endswith("range") else "")) and value.endswith("]"):
        value = form.format(*(numbers if law in _LAWS else value).strip("[]").split(", "))
    unit = "year" if (value, unit) == ("1", "years") else unit
    is_file = re.search(r"\.[A-Za-z]|/", value)
    return value if is_file or unit in ("", "fraction", "factor") else f"{value} {unit}"


def _is_used(study: Study, key: str, values: pd.Series) -> bool:
    """Whether a setting has any effect on this study's results."""
    *path, word = key.split(".")
    value, beside = values[key], lambda other: values.get(".".join([*path, other]), "")
    if path[:1] == ["parameters"]:
        return True
    if key in ("name", "store", "download", "surveys", "aquifer.order") or value == "false":
        return False
    if (word, value) in {("start", "0"), ("factor", "1"), ("coarsen", "1"), ("refine", "1"), ("unit", "Mt")}:
        return False
    is_fixed = "fluids.co2_density" in values and "fluids.co2_viscosity" in values
    used = {
        "solubility": lambda: beside("dissolution_rate") != "0",
        "pore_size_index": lambda: beside("entry_pressure") != "0",
        "azimuth": lambda: beside("length").startswith("["),
        "relief": lambda: value != "1",
        "relief_length": lambda: beside("relief") != "1",
        "rock_correlation": lambda: beside("porosity.range") and beside("permeability.range"),
        "seabed_temperature": lambda: not is_fixed,
        "beyond": lambda: np.any(study.aquifer.continued) or value != "inf",
        "noise_level": lambda: study.evidence().spread.any(),
        "max_chance": lambda: study.has("decision") or study.has("limits"),
        **dict.fromkeys(["variance_retained", "mda_iterations", "rehearse"], lambda: study.has("data")),
        **dict.fromkeys(["credit", "cost", "penalty"], lambda: study.has("prices")),
    }
    return bool(used.get(word, lambda: True)())
