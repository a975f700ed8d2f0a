"""Which columns of a table are labels, and which are values: long, wide or a column per member."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from belkit.io.names import TOTAL, find, key, matches, split_unit, with_unit
from belkit.io.source import Kind, Source
from belkit.io.tables.form import Table, as_text, could_be_names, in_role, melted, role, rows_of
from belkit.io.tables.programs import adapt, in_usual_names, unrounded
from belkit.io.tables.text import as_numbers, is_text, words_in
from belkit.io.tables.times import DATE, is_dated, parse_dates, refuse_day_counts, split_times, time_unit_in
from belkit.messages import few

_NOISE = re.compile(r"(?<=.)_?(std|stdev|sd|sigma|error|err)$")


def label_cells(written: pd.DataFrame, source: Source, kind: Kind) -> Table:
    """The values of cells that have a header. The notes name every column that is not used."""
    written = in_usual_names(_with_time_of_day(_filtered(written, source), source), kind)
    cells, notes = adapt(written, source, kind)
    if kind == "single":
        cells = _selected(cells, source)
    member, time, quantities = _label_columns(cells, source, kind)
    units = [] if kind == "parameters" else in_role("unit", cells)[:1]
    labels = [name for name in (member, time, *quantities, *units) if name is not None]
    columns = _value_columns(cells.drop(columns=labels), time, quantities, source, kind)
    used = set(map(key, [*labels, *columns, *source.where]))
    if unused := [name for name in written if key(name) not in used and (quantities or source.wants(name))]:
        notes.append(f"These columns were left out: {few((name or 'the first' for name in unused), 20)}.")
    if member and role(member)[0] != "member" and not source.member_column:
        notes.append(f"The column {member} was read as the members' names.")

    members = np.zeros(len(cells), int) if member is None else _names(cells, member)
    times = np.nan if time is None else _times(cells[time], members, source)
    named = member is not None or kind == "single"
    rows = rows_of(
        len(cells), members if named else np.arange(len(cells)), _quantities(cells, quantities, units), times
    )
    values = (cells[columns] if kind == "parameters" else as_numbers(cells[columns])).set_axis(rows)
    timed_names = time is None and kind != "parameters"
    unit = time_unit_in(time or "") or (_unknown_unit(time) if time and not is_dated(times) else "")
    table = Table(values, None, unit, named, timed_names=timed_names, notes=tuple(notes))
    if kind == "single":
        table = _with_noise(table, cells)
    if quantities or kind != "parameters":  # "value" is no part of a name
        plain = [
            name for name in in_role("value", table.values) if quantities or not source.names_column(name)
        ]
        unnamed = {name: with_unit("", split_unit(name)[1]) for name in plain}
        table = replace(table, values=table.values.rename(columns=unnamed) if unnamed else table.values)
    return table if named or (time is None and not quantities) else _members_in_columns(table)


def _filtered(cells: pd.DataFrame, source: Source) -> pd.DataFrame:
    for name, wanted in source.where.items():
        text = as_text(cells[find("column", name, cells)])
        options = [cell for cell in pd.unique(text) if key(cell) == key(str(wanted).removesuffix(".0"))]
        if not options:
            raise ValueError(f"no row has {name} = {wanted!r}. It has {few(pd.unique(text))}.")
        cells = cells[np.isin(text, options)]
    return cells


def _with_time_of_day(cells: pd.DataFrame, source: Source) -> pd.DataFrame:
    """A logger's columns of dates and of clock times, as one."""
    named = source.time_column.split(" + ") if source.time_column else []
    named = [find("column", name, cells) for name in named]
    times = [
        name for name in dict.fromkeys([*named, *in_role("time", cells)]) if cells[name].dtype.kind != "f"
    ]

    def first_like(pattern: str) -> str | None:
        like = re.compile(pattern).fullmatch
        return next(
            (name for name in times if all(like(str(cell)) for cell in cells[name].dropna().unique())), None
        )

    clock = first_like(r"\d\d?:\d\d.*")
    day = clock and first_like(r"[^:]+( 00:00:00)?")
    if clock is None or day is None or (named and named[0] not in (day, clock)):
        return cells
    both = zip(as_text(cells[day]), as_text(cells[clock]), strict=True)
    joined = [f"{date.removesuffix(' 00:00:00')} {time}".strip() for date, time in both]
    return cells.drop(columns=[day, clock]).assign(**{source.time_column or day: joined})


def _selected(cells: pd.DataFrame, source: Source) -> pd.DataFrame:
    """If `quantities` names columns, only those and the ones that label them or give their noise."""
    if not source.quantities or not all(
        any(matches(name, each) for name in cells) for each in source.quantities
    ):
        return cells
    labels = [find("column", name, cells) for name in (source.time_column, source.member_column) if name]
    labels = labels if source.time_column or in_role("time", cells) else [*labels, cells.columns[0]]

    def is_needed(name: str) -> bool:
        if source.asks_for(name) or source.asks_for(_NOISE.sub("", key(split_unit(name)[0]))):
            return True
        return cells[name].nunique() > 1 if role(name)[0] == "quantity" else bool(role(name)[0])

    return cells[[name for name in cells if name in labels or is_needed(name)]]


def _label_columns(
    cells: pd.DataFrame, source: Source, kind: Kind
) -> tuple[str | None, str | None, list[str]]:
    """The columns that hold the member, the time and the parts of the quantity's name."""
    first, words = cells.columns[0], words_in(cells.iloc[:, 0])
    member = source.member_column and find("column", source.member_column, cells)
    free = cells.columns.drop([member] if member else [])
    times = in_role("time", free)
    quantities = [name for name in in_role("quantity", free) if not _holds_readings(cells, name, source)]
    long = bool(quantities and in_role("value", free))
    if source.time_column:
        times = [find("column", source.time_column, cells)]
    elif not (times or role(first)[0] or kind == "parameters") and words and re.fullmatch(DATE, words[0]):
        times = [first]
    member = member or _member_column(cells, times, long, kind)
    one_row_each = (len(cells) == 1 or kind == "parameters") if member is None else cells[member].is_unique
    if kind == "parameters" and member is not None and one_row_each:
        long = long and cells[quantities[0]].nunique() == 1
    if not long and kind == "parameters":
        times = [] if one_row_each else times
        quantities = [first] if first in quantities and member is None else []
    elif not long and one_row_each and member is not None:
        # A time or a name that differs from member to member is then a result, or a remark.
        times = [name for name in times if source.time_column or cells[name].nunique() <= 1]
        quantities = [name for name in quantities if cells[name].nunique() <= 1]

    # A first column that is still without a part may be what tells the rows apart.
    labels = [name for name in (member, *times[:1], *quantities) if name is not None]
    if first not in labels and role(first)[0] in ("", "perhaps member") and not long:
        repeats = labels and cells.duplicated(labels).any()
        if words and (first or not one_row_each) and (kind == "single" or repeats):
            quantities = [first, *quantities]
        elif not (times or quantities or one_row_each) and (not first or _named_like_members(cells)):
            if _named_like_members(cells.iloc[:, :2]):
                raise ValueError(
                    f"its columns are members, such as {first}, but none gives the time. Add one."
                )
            times, quantities = ([], [first]) if words else ([first], [])
    return member, next(iter(times), None), [name for name in quantities if name != member]


def _holds_readings(cells: pd.DataFrame, name: str, source: Source) -> bool:
    """Whether a column called "gauge" or "well" has that instrument's readings, rather than instruments' names."""
    if in_role("value", cells) or is_text(cells[name]):
        return False
    if split_unit(name)[1] or source.names_column(name):
        return True
    if words_in(cells[name]):
        return False
    has_other_values = any(not role(other)[0] for other in cells)
    return (pd.to_numeric(cells[name], errors="coerce") % 1 > 0).any() or not has_other_values


def _member_column(cells: pd.DataFrame, times: list[str], long: bool, kind: Kind) -> str | None:
    """The column of members: one with a name like "member", else like "id", else perhaps the first."""
    if named := in_role("member", cells):
        return named[0]
    ids = [name for name in in_role("perhaps member", cells) if could_be_names(cells[name].to_numpy())]
    if kind == "single":  # an id that changes from row to row only counts the readings
        return next((name for name in ids if cells[name].nunique() == 1), None)
    row_per_member = not (times or long)
    if kind == "parameters" and row_per_member:  # a scenario that members share is one of their inputs
        ids = [name for name in ids if cells[name].is_unique]
    if ids:
        return max(ids, key=lambda name: cells[name].nunique())

    name, column = cells.columns[0], cells.iloc[:, 0]
    if name in times or (kind == "ensemble" and _named_like_members(cells)):
        return None
    if not name:
        holds_members = could_be_names(column.to_numpy()) and not _numbers_the_rows(cells, times, long, kind)
    elif role(name)[0] and not (row_per_member and key(name) in ("name", "label")):
        holds_members = False  # its header gives it another role
    elif all(isinstance(cell, str) for cell in column.unique()):
        holds_members = column.is_unique or not row_per_member
    else:
        holds_members = _counts(column)
    return name if holds_members else None


def _numbers_the_rows(cells: pd.DataFrame, times: list[str], long: bool, kind: Kind) -> bool:
    """Whether a first column with no header is the index that pandas or R wrote, with several rows per member."""
    column = cells.iloc[:, 0]
    if (times or long) and _counts(column):
        return True
    # Once rows are selected, the index has gaps. Rows that each have a later time are no members either.
    time = cells[times[0]] if times and kind == "ensemble" else None
    one_series = time is not None and time.is_monotonic_increasing and time.nunique() > 1
    return (long or one_series) and column.dtype.kind == "f" and column.is_unique


def _counts(column: pd.Series) -> bool:
    """Whether a column holds each number from 0 or 1 up, once."""
    return len(column) > 2 and any(set(column) == set(range(n, n + len(column))) for n in (0, 1))


def _named_like_members(cells: pd.DataFrame) -> bool:
    """Whether most columns have names such as run_7 or realization-7."""
    names = cells.columns[:9]
    numbered = filter(None, (re.fullmatch(r"(\D+?)[\W_]*\d+", name) for name in names))
    return 2 * sum(role(found[1])[0] == "member" for found in numbered) > len(names)


def _value_columns(
    cells: pd.DataFrame, time: str | None, quantities: list[str], source: Source, kind: Kind
) -> list[str]:
    """Those of the columns that are no labels which hold values or, in observations, their noise."""
    if quantities and (values := in_role("value", cells)):
        noise = in_role("noise", cells)[:1] + in_role("weight", cells) if kind == "single" else []
        return values[:1] + noise
    spare = [] if kind == "parameters" else in_role("member", cells)
    spare += in_role("noise", cells)[1:] if kind == "single" else []
    spare += [name for name in in_role("time", cells) if time is not None and key(name) != "t"]
    spare += [name for name in cells if key(name) in map(key, source.where)]
    spare = [name for name in spare if not source.asks_for(name)]
    mixed = [name for name, dtype in cells.dtypes.items() if dtype.kind != "f" and kind != "parameters"]
    stems = split_times(mixed, source.date_format)[0] if time is None else mixed
    for name, stem in zip(mixed, stems, strict=True):
        wanted = quantities or kind == "single" or source.wants(name) or source.wants(stem)
        if not wanted or is_text(cells[name]):
            spare.append(name)
    columns = cells.columns[~cells.columns.isin(["", *spare])].tolist()
    if not columns:
        raise ValueError(f"it has no column of values. Besides its labels it has: {few(cells) or 'nothing'}.")
    return columns


def _names(cells: pd.DataFrame, column: str) -> np.ndarray:
    names = as_text(cells[column])
    if (names == "").any():
        line = cells.index[(names == "").argmax()]
        raise ValueError(f"line {line} has no name under {column!r}. Fill it in, or remove the line.")
    return names


def _quantities(cells: pd.DataFrame, columns: list[str], units: list[str]) -> np.ndarray | str:
    """Each row's quantity, from all the columns that name it, with its unit."""
    if not columns + units:
        return ""
    parts = [_names(cells, name) for name in columns] + [as_text(cells[name]) for name in units]
    codes = pd.DataFrame(dict(enumerate(parts)), dtype=object).groupby(list(range(len(parts)))).ngroup()
    distinct = np.transpose(parts)[np.unique(codes, return_index=True)[1]]
    names = [with_unit(" ".join(each[: len(columns)]), "".join(each[len(columns) :])) for each in distinct]
    return np.array(names, dtype=object)[codes]


def _times(column: pd.Series, members: np.ndarray, source: Source) -> np.ndarray:
    """A column of times. Where a time is left empty in a long table, the value has none."""
    name, unit = str(column.name), time_unit_in(str(column.name))
    words = words_in(column)
    if source.date_format or (words and column.isin(words).sum() >= column.count() / 2):
        codes, distinct = pd.factorize(as_text(column))
        return parse_dates(distinct, source.date_format)[codes]
    numbers = as_numbers(column.to_frame())[name]
    if np.isinf(numbers).any():
        raise ValueError(f"line {np.isinf(numbers).idxmax()} has an infinite time. Correct it.")
    if re.match("date|timestamp", key(name)):
        refuse_day_counts(numbers)
    if not unit and numbers.between(19000101, 21991231).all():
        return _times(column, members, source.model_copy(update={"date_format": "%Y%m%d"}))
    times = numbers.to_numpy()
    return unrounded(times, members) if unit == "seconds" else times


def _unknown_unit(header: str) -> str:
    """It is kept, so that such times are never taken for years."""
    unit = split_unit(header)[1]
    return unit if any(map(str.isalpha, unit)) else ""


def _with_noise(table: Table, cells: pd.DataFrame) -> Table:
    """Take standard deviations from a column like "p_std" or "std", or else from PEST's weights."""
    numbers = table.values
    stems = {key(split_unit(name)[0]): name for name in numbers}
    of = {name: _NOISE.sub("", stem) for stem, name in stems.items() if _NOISE.search(stem)}
    own = {stems[stem]: name for name, stem in of.items() if stem in stems}
    shared, weights = in_role("noise", numbers)[:1], in_role("weight", numbers)[:1]
    values = numbers.drop(columns=[*own.values(), *shared, *weights])
    percent = {name for name in numbers if "%" in "".join(words_in(cells[name]))}
    if values.columns.empty and shared:  # a table of the noise alone
        alone = numbers[shared].set_axis([""], axis=1)
        return replace(table, values=alone, percent=bool(percent) or "%" in shared[0])
    noise = values * np.nan
    for name, column in (dict.fromkeys(values if shared else [], "".join(shared)) | own).items():
        units = {key(split_unit(each)[1]).removesuffix("s") for each in (name, column)}
        if len([unit for unit in units if not re.search("^$|%|sigma|σ|±", unit)]) > 1:
            raise ValueError(f"{column} is in another unit than {name}. Convert one of them.")
        relative = ["%" in column + cell and "%" not in name for cell in as_text(cells[column])]
        if any(relative) and name in percent:
            raise ValueError(f"{name} and {column} are both in percent. Give the noise as a plain number.")
        scale = abs(values[name]) / (100 if "%" in column else 1)
        noise[name] = numbers[column] * scale.where(relative, 1)
    for name in weights:
        weight = np.broadcast_to(numbers[[name]], values.shape)
        values = values.mask(weight == 0)
        noise = noise.mask(noise.isna().to_numpy(), 1 / np.where(weight == 0, np.nan, weight))
    return replace(table, values=values, noise=noise, percent=bool(percent))


def _members_in_columns(table: Table) -> Table:
    totals = [name for name in table.values if TOTAL.fullmatch(split_unit(name)[0])]
    rows, members = table.values.index, table.values.columns.drop(totals)
    if len(members) == 1 or len({split_unit(name)[1] for name in members}) > 1:
        raise ValueError(
            'it has no column of members. Name that column "member", or set member_column. '
            'For one file per member, use a pattern such as "runs/*.csv".'
        )
    values = melted(table.values[members].to_numpy().T, members.to_numpy(), rows)
    note = f"Each column was read as a member: {few(members, 3)}."
    note += f" These were left out: {few(totals)}." if totals else ""
    return replace(table, values=values, named=True, notes=(*table.notes, note))
