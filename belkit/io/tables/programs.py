"""What ERT, PEST++, pyEMU and SPE11 write differently from a plain table."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from belkit.io.names import key, member_names, one_spelling
from belkit.io.source import Kind, Source
from belkit.io.tables.form import as_text, in_role
from belkit.messages import few

# The summary vectors of Eclipse and OPM that may well stay constant, such as WGIR:INJ.
_VECTOR = re.compile(
    r"(?i)([FWGCSRBA][OWGLVC]M?[PIF][RTP]|[FWG]([BT]HP|BP\d?|WCT|GOR|GLR|PI|STAT|MCTL|EFF)|[FBR](PR|[OWG]SAT))[HT]?(:|$)"
)
_RESIDUALS = {"name": "obsnme", "group": "obgnme", "measured": "obsval"}
_SWEEP = ["run_id", "failed_flag", "phi", "meas_phi", "regul_phi"]


def in_usual_names(cells: pd.DataFrame, kind: Kind) -> pd.DataFrame:
    """`cells` under headers whose roles are known."""
    names = {key(name): name for name in cells}
    if {"name", "group", "measured", "modelled"} <= names.keys():  # PEST's residuals
        usual = _RESIDUALS if kind == "single" else {"modelled": "value"}
        return cells.rename(columns={names[name]: usual[name] for name in usual})
    if {"keyword", "value", "error", "date"} <= names.keys():  # ERT's observations
        parts = cells[[names[part] for part in ("keyword", "well", "name", "number") if part in names]]
        vectors = [":".join(filter(None, row)) for row in parts.apply(as_text).to_numpy()]
        return cells.drop(columns=parts.columns).assign(quantity=vectors)
    return cells.rename(columns={"input_run_id": "member"}) if set(_SWEEP) <= set(cells) else cells


def adapt(cells: pd.DataFrame, source: Source, kind: Kind) -> tuple[pd.DataFrame, list[str]]:
    """`cells` without the columns that are neither labels nor values, and notes on rows that were left out."""
    names = {key(name): name for name in cells}
    if {"obsnme", "obsval", "obgnme"} <= names.keys():
        return _pest_observations(cells.rename(columns=key))
    if {"member", *_SWEEP} <= set(cells):
        return cells.drop(columns=_SWEEP), []
    rounds = [names[name] for name in ("iteration", "iter", "ensemble") if name in names]
    members = in_role("member", cells) + in_role("perhaps member", cells)
    for name in rounds if members else []:
        if len(options := member_names(pd.unique(one_spelling(cells[name].dropna())))) > 1:
            advice = f'Choose the prior, as in where = {{ {name} = "{options[0]}" }}.'
            raise ValueError(f"it mixes several of {name}: {few(options)}. {advice}")
    cells = cells.drop(columns=rounds) if rounds else cells
    return _ert_export(cells, members[0], source, kind) if rounds and members else cells, []


def _pest_observations(cells: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Without the bounds, and without the columns that pyEMU takes from the names, such as their time."""
    bound = cells["obgnme"].astype(str).str.match("(?i)l_|less|g_|greater|[<>]@")
    bound |= cells.filter(["lessthan", "greaterthan"]).replace([np.inf, -np.inf], np.nan).notna().any(axis=1)
    left_out = cells["obsnme"][bound & (cells.get("weight", 1) != 0)]
    note = f"These are bounds, not measurements, and were left out: {few(left_out)}."
    times = [] if cells["obsnme"].is_unique else in_role("time", cells)
    plain = cells.filter(["obsnme", *times, "obsval", "weight", "standarddeviation"])
    return plain.assign(obsval=plain["obsval"].mask(bound)), [note] if len(left_out) else []


def _ert_export(cells: pd.DataFrame, member: str, source: Source, kind: Kind) -> pd.DataFrame:
    """The parameters, or else the responses. ERT writes the first before its misfits, the second after."""
    misfits = cells.columns.str.startswith("MISFIT:")
    vectors = cells.columns.str.match(_VECTOR)
    grouped = cells.loc[:, ~(misfits | vectors)].filter(like=":")
    steady = (grouped.groupby(cells[member]).nunique() <= 1).all() & (not cells[member].is_unique)
    inputs = cells.columns.isin(steady.index[steady])
    responses = (vectors | np.maximum.accumulate(misfits)) & ~inputs
    others = cells.columns[responses if kind == "parameters" else inputs | misfits]
    return cells.drop(columns=[n for n in others if n.startswith("MISFIT:") or not source.asks_for(n)])


def with_header(path: Path, text: str, kind: Kind) -> str:
    """The text as a table: ERT's parameters.txt lacks a header, and some of ERT's and PEST's files are none."""
    if kind == "single" and re.search(r"(?m)^\s*([A-Z]+_OBSERVATION\s|SUMMARY\s*\{)", text[:5000]):
        raise ValueError(
            "it is ERT's observation configuration. Use its CSV file, or save it as name, date, value, error."
        )
    if kind == "single" and " Cov. Mat." in text:
        raise ValueError(
            'some weights are "Cov. Mat.", for observations to which PEST gave a covariance matrix. '
            "Remove those rows, or give them weights and the matrix under covariance."
        )
    text = text.replace(" Cov. Mat.", " nan")
    if kind != "parameters" or not (path.name == "parameters.txt" or re.match(r"\w+:\S+ ", text)):
        return text
    pairs = [re.fullmatch(r"([^\W\d][^\s,;]*)\s+(.+)", line.strip()) for line in text.strip().split("\n")]
    if not all(pairs) or re.match(r"(?i)\s*(member|run|real|id|name|parameter)\w*\s+\D", text):
        return text
    return "name\tvalue\n" + "\n".join(f"{pair[1]}\t{pair[2]}" for pair in pairs if pair)


def refuse_iterations(paths: list[str]) -> None:
    """ERT's folders hold the prior and each update of it side by side."""
    named = re.compile(r"\b(iter(ation)?[-_]?\d+|pred(?=[/\\]))")
    rounds = sorted({found[0] for found in map(named.search, paths) if found})
    if 1 < len(rounds) < len(paths):
        raise ValueError(f"it mixes the iterations {few(rounds)}. Name the prior's in place of a wildcard.")


def spelled_out(line: str) -> str:
    """SPE11's header, without its abbreviation."""
    return line.replace("<same for B>", "mobB [kg], immB [kg], dissB [kg], sealB [kg]")


def unrounded(seconds: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Times that were cut to four to six digits, as SPE11's are, as the whole years or tenths that they were.

    They are left alone unless every one rounds to what is written. `runs` labels the rows of each series.
    """
    power = 10 ** np.floor(np.log10(np.maximum(abs(seconds), 1)))
    digits = np.full(len(seconds), 7)
    for count in 6, 5, 4:
        written = seconds / power * 10 ** (count - 1)
        digits[abs(written - written.round()) <= 1e-6] = count
    digits = pd.Series(digits).groupby(runs).transform("max").to_numpy()  # each run has its own
    if digits.max() > 6:
        return seconds
    last = power / 10.0 ** (digits - 1)
    finest = last[seconds != 0].min(initial=np.inf)
    series = pd.Series(seconds).groupby(runs)
    first, count = series.transform("first").to_numpy(), series.cumcount().to_numpy()
    for step in 86400 * np.outer([365, 365.25, 365.2425], [1, 0.5, 0.25, 0.1]).ravel():
        # Late times repeat, so that only their order tells them apart.
        for steps in np.round(first / step) + count, np.round(seconds / step):
            if step > 20 * finest and (abs(steps * step - seconds) <= 0.501 * last).all():
                return steps * step
    return seconds
