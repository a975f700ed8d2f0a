"""What the columns of a table mean: long, wide, transposed, ERT's export or PEST's observations."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from belkit.io.names import few, find, key, member_names, role, split_unit, time_unit_in, with_unit
from belkit.io.sheets import Sheet
from belkit.io.source import Kind, Source
from belkit.io.times import DATE, parse_dates, split_times


@dataclass(frozen=True)
class Rows:
    """What every format is read into: R rows of `values`, each with its labels.

    `member`, `time` and `site` are (R,) or None. Without `member`, the rows are of one run. A value's
    quantity is its column's name joined to its row's `site`. With `split`, those names may end in a time.
    `noise` is like `values`. `named` and `labelled` are false where members and times are only positions.
    """

    values: pd.DataFrame
    member: np.ndarray | None = None
    time: np.ndarray | None = None
    site: np.ndarray | None = None
    noise: pd.DataFrame | None = None
    time_unit: str = ""
    split: bool = False
    named: bool = True
    labelled: bool = True
    notes: tuple[str, ...] = ()


def interpret(sheet: Sheet, source: Source, kind: Kind) -> Rows:
    """The rows of a sheet that has a header."""
    sheet = _filtered(sheet, source)
    roles = _roles(sheet, source, kind)
    member, time = (next(iter(roles.get(name, [])), None) for name in ("member", "time"))
    columns, text = _value_columns(sheet, roles, source, kind)
    rows = Rows(
        values=_parameters(sheet, columns) if kind == "parameters" else sheet.numbers(columns),
        member=None if member is None else _labels(sheet, member, "member"),
        time=None if time is None else _times(sheet, time, source),
        site=_sites(sheet, roles),
        time_unit=time_unit_in(time or ""),
        split=time is None and kind != "parameters" and source.split_names,
        notes=(f"Columns of text were left out: {few(text)}.",) if text else (),
    )
    if kind == "single":
        rows = _with_noise(rows, sheet, roles)
    if "value" in roles:
        unnamed = {name: with_unit("", split_unit(name)[1]) for name in roles["value"]}
        rows = replace(rows, values=rows.values.rename(columns=unnamed))
    if member is not None or kind == "single":
        return rows
    if time is None and rows.site is None:
        return replace(rows, member=np.arange(len(rows.values)), named=False)
    return _members_in_columns(rows)


def _filtered(sheet: Sheet, source: Source) -> Sheet:
    for name, wanted in source.where.items():
        column = find("column", name, sheet.cells)
        if isinstance(wanted, str):
            keep = np.array([key(cell) == key(wanted) for cell in sheet.text(column)])
        else:
            keep = (sheet.parse(column)[0] == wanted).to_numpy()
        if not keep.any():
            raise ValueError(
                f"no row has {column} = {wanted!r}. It has {few(pd.unique(sheet.text(column)))}."
            )
        sheet = replace(sheet, cells=sheet.cells[keep])
    return sheet


def _roles(sheet: Sheet, source: Source, kind: Kind) -> dict[str, list[str]]:
    """The columns in each role, best first. Those under "" are quantities."""
    chosen = {"member": source.member_column, "time": source.time_column}
    given = {find("column", name, sheet.cells): part for part, name in chosen.items() if name}
    roles: dict[str, list[str]] = {part: [name] for name, part in given.items()}
    long = {"site", "value"} <= {role(name)[0] for name in sheet.cells}
    for name in sorted(
        sheet.cells.columns.drop(list(given)), key=lambda name: (role(name)[0] != "member", role(name)[1])
    ):
        part = role(name)[0]
        if (
            (part in ("noise", "weight") and kind != "single")
            or (part == "time" and "time" in roles and key(name) == "t")
            or (part == "time" and kind == "parameters" and key(name) != "date")
            or (part == "member" and "member" in roles and kind == "parameters")
            or (part == "value" and kind == "parameters" and not long)
            or (part == "time" and not long and _is_outcome(sheet, name, roles))
            or (part == "site" and kind == "parameters" and not long and name != sheet.cells.columns[0])
        ):
            part = ""
        roles.setdefault(part, []).append(name)
    by_name = [key(name) for name in roles.get("site", [])] in (["name"], ["label"])
    if by_name and not (long or kind == "single" or roles.keys() & {"member", "time"}):
        roles["member"] = roles.pop("site")
    first = sheet.cells.columns[0]
    if first in roles.get("", []) and (part := _first_role(sheet, first, roles, kind)):
        roles[""].remove(first)
        roles.setdefault(part, []).append(first)
    if list(sheet.cells) == ["", "0"] and kind == "single":  # a Series, as pandas saves it
        roles["value"] = roles.pop("")
    _refuse_mixtures(sheet, roles)
    return roles


def _is_outcome(sheet: Sheet, name: str, roles: dict[str, list[str]]) -> bool:
    """Whether a column named like a time is a result, such as a time to breakthrough: one row per member."""
    return "member" in roles and sheet.cells[roles["member"][0]].is_unique and sheet.cells[name].nunique() > 1


def _refuse_mixtures(sheet: Sheet, roles: dict[str, list[str]]) -> None:
    for name in filter(None, roles.get("bookkeeping", [])):
        options = list({key(cell): cell for cell in pd.unique(sheet.text(name))}.values())
        if key(name) != "obgnme" and "member" in roles and len(options) > 1:
            raise ValueError(
                f"it mixes several of {name}: {few(options)}. Choose the prior, as in "
                f'where = {{ {name} = "{options[0]}" }}.'
            )


def _first_role(sheet: Sheet, name: str, roles: dict[str, list[str]], kind: Kind) -> str:
    """The role of a first column whose name says nothing, from what it holds."""
    numbers, words = sheet.parse(name)
    if (
        "time" not in roles
        and kind != "parameters"
        and words.any()
        and re.fullmatch(DATE, sheet.text(name)[0])
    ):
        return "time"
    counts = len(numbers) > 2 and np.array_equal(np.sort(numbers) - numbers.min(), np.arange(len(numbers)))
    if not name and ("member" in roles or ("time" in roles and counts)):
        return "bookkeeping"  # the row numbers that pandas writes
    if kind == "single":
        if len(numbers) == 1 and not name:
            return "bookkeeping"
        return "site" if words.all() else "time" if not name and "time" not in roles else ""
    if "member" in roles:
        return ""
    distinct = "time" in roles or sheet.cells[name].is_unique
    return "member" if not name or (words.all() and distinct) or (counts and numbers.min() in (0, 1)) else ""


def _value_columns(
    sheet: Sheet, roles: dict[str, list[str]], source: Source, kind: Kind
) -> tuple[list[str], list[str]]:
    """The columns to read as values, and those passed over as text."""
    if "value" in roles and ("site" in roles or not roles.get("")):
        return roles["value"][:1], []
    quantities = {*roles.get("", []), *roles.get("value", [])}
    columns = [name for name in sheet.cells if name in quantities and not name.startswith("MISFIT:")]
    if source.quantities and "site" not in roles and ("member" in roles or "time" not in roles):
        stems = columns if kind == "parameters" else split_times(columns, source.date_format)[0]
        wanted = [c for c, stem in zip(columns, stems, strict=True) if source.wants(c) or source.wants(stem)]
        columns = wanted or columns  # if none, the caller says what there is
    elif {"member", "time", "bookkeeping"} <= roles.keys() and (inputs := _ert_inputs(sheet, roles, columns)):
        columns = inputs if kind == "parameters" else [name for name in columns if name not in inputs]
    text = [] if kind == "parameters" else [name for name in _untyped(sheet, columns) if sheet.is_text(name)]
    columns = [name for name in columns if name not in text]
    if not columns and kind == "single" and "noise" in roles:
        return roles.pop("noise")[:1], text  # a table of the noise alone
    if not columns:
        raise ValueError(f"it has no column of values. Its columns are {few(map(repr, sheet.cells))}.")
    return columns, text


def _untyped(sheet: Sheet, columns: list[str]) -> list[str]:
    dtypes = sheet.cells.dtypes.to_dict()
    return [name for name in columns if dtypes[name].kind not in "iuf"]


def _ert_inputs(sheet: Sheet, roles: dict[str, list[str]], columns: list[str]) -> list[str]:
    """ERT writes its parameters as GROUP:NAME, and repeats them at every date."""
    runs = sheet.cells[[name for name in columns if ":" in name]].groupby(sheet.cells[roles["member"][0]])
    if runs.size().max() == 1:
        return []
    return [name for name, steady in (runs.nunique() <= 1).all().items() if steady]


def _parameters(sheet: Sheet, columns: list[str]) -> pd.DataFrame:
    """Numbers where a column has mostly numbers, else categories."""
    words = [name for name in _untyped(sheet, columns) if sheet.parse(name)[1].mean() > 0.5]
    table = sheet.numbers([name for name in columns if name not in words])
    for name in words:
        codes, distinct = pd.factorize(sheet.text(name))
        spelling = {key(cell): cell or None for cell in distinct[::-1]}
        table[name] = np.array([spelling[key(cell)] for cell in distinct], dtype=object)[codes]
    return table[columns]


def _labels(sheet: Sheet, column: str, what: str) -> np.ndarray:
    labels = sheet.text(column)
    if (labels == "").any():
        line = sheet.cells.index[(labels == "").argmax()]
        raise ValueError(f"line {line} has no {what} under {column!r}. Fill it in, or remove the line.")
    return labels


def _times(sheet: Sheet, column: str, source: Source) -> np.ndarray:
    """A column of times. Where a time is left empty in a long table, the value has none."""
    numbers, words = sheet.parse(column)
    if key(column) == "date" and numbers.between(20_000, 99_999).all():
        raise ValueError(
            f"{column!r} holds numbers such as {numbers.iloc[0]:g}, which look like a spreadsheet's count of "
            'days. Format the column as dates and save it again, or name it "time".'
        )
    compact = numbers.between(19000101, 21991231).all() and not time_unit_in(column)
    if np.isinf(numbers).any():
        raise ValueError(f"line {np.isinf(numbers).idxmax()} has an infinite time. Correct it.")
    if not (words.any() or compact or source.date_format):
        return numbers.to_numpy()
    if 0 < words.mean() < 0.5:
        sheet.numbers([column])  # names the line that is not a number
    codes, distinct = pd.factorize(sheet.text(column))
    times = np.full(len(distinct), "NaT", "datetime64[us]")
    written = [cell for cell in distinct if cell]
    times[distinct != ""] = parse_dates(written, source.date_format)
    return times[codes]


def _sites(sheet: Sheet, roles: dict[str, list[str]]) -> np.ndarray | None:
    """Each row's quantity, from all the columns that name it, with its unit."""
    parts = [_labels(sheet, name, "name") for name in roles.get("site", [])]
    units = [sheet.text(name) for name in roles.get("unit", [])[:1]]
    if not parts and not units:
        return None
    codes, distinct = pd.MultiIndex.from_arrays(parts + units).factorize()
    names = [with_unit(" ".join(each[: len(parts)]), "".join(each[len(parts) :])) for each in distinct]
    spelling = {key(name): name for name in names[::-1]}
    return np.array([spelling[key(name)] for name in names], dtype=object)[codes]


def _with_noise(rows: Rows, sheet: Sheet, roles: dict[str, list[str]]) -> Rows:
    """Take standard deviations from a column like "std" or "p1_std", or from PEST's weights."""
    stems = {key(split_unit(name)[0]): name for name in rows.values}
    own = {
        name: stems[found[1]]
        for stem, name in stems.items()
        if (found := re.fullmatch(r"(.+?)(std|stdev|sd|sigma|error|err)", stem)) and found[1] in stems
    }
    if not (own or "noise" in roles or "weight" in roles):
        return rows
    values, shared = rows.values.drop(columns=list(own)), np.full(len(rows.values), np.nan)
    if "noise" in roles:
        shared = sheet.numbers(roles["noise"][:1]).to_numpy()[:, 0]
        if split_unit(roles["noise"][0])[1] == "%":
            raise ValueError(f"{roles['noise'][0]!r} is in percent. Give the noise in the values' own unit.")
    if "weight" in roles:
        weight = sheet.numbers(roles["weight"][:1]).to_numpy()[:, 0]
        values.loc[weight == 0] = np.nan
        shared = np.where(np.isnan(shared), 1 / np.where(weight == 0, np.nan, weight), shared)
    noise = pd.DataFrame({name: shared for name in values} | {own[name]: rows.values[name] for name in own})
    return replace(rows, values=values, noise=noise)


def _members_in_columns(rows: Rows) -> Rows:
    count, members = rows.values.shape
    if members == 1 or len({split_unit(name)[1] for name in rows.values}) > 1:
        raise ValueError(
            'it has no column of members. Name that column "member", or set member_column. '
            'For one file per member, use a pattern such as "runs/*.csv".'
        )
    return replace(
        rows,
        values=pd.DataFrame({"": rows.values.to_numpy().ravel(order="F")}),
        member=np.repeat(member_names(rows.values.columns).to_numpy(), count),
        time=None if rows.time is None else np.tile(rows.time, members),
        site=None if rows.site is None else np.tile(rows.site, members),
        notes=(*rows.notes, f"Each column was read as a member: {few(rows.values.columns, 3)}."),
    )
