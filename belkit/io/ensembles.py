"""Ensembles, observations and parameters from any format, with a row per member."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from belkit.io.names import TOTAL, key, matches, member_names, no_such, one_spelling, split_unit, with_unit
from belkit.io.source import Kind, Source
from belkit.io.tables.form import Table, as_text, columns_of, describe, labels_of, melted, one_unit, rows_of
from belkit.io.tables.formats import read_rows
from belkit.io.tables.matching import find_member, in_window
from belkit.io.tables.pivot import pivot
from belkit.io.tables.text import as_numbers, words_in
from belkit.io.tables.times import Clock, as_times, is_dated, refuse_day_counts, show, split_times
from belkit.messages import blaming, few

_AS_WRITTEN = Clock()


def read_table(
    source: Source | str | Path,
    folder: Path = Path(),
    kind: Kind = "ensemble",
    clock: Clock = _AS_WRITTEN,
    at: np.ndarray | None = None,
    force: bool = False,
    known: Sequence[str] = (),
) -> Table:
    """Read a table, whose `values` have a row per member and a column per (quantity, time).

    `source` is a path or a pattern relative to `folder`, or the keys of a table in a study file. Times are
    converted by `clock`. Members with their own time steps, or all if `force`, are interpolated to the times
    `at`. A name that fits one of the `known` names or patterns is not split into a name and a time.
    """
    source = Source.model_validate(source)
    if isinstance(source.times, tuple) and not force:
        at, force = np.unique(as_times(source.times)), True
    parts, members = read_rows(source, folder, kind, clock)
    with blaming(source.path):
        parts = [_steady(part) if kind == "parameters" else part for part in parts]
        table = _side_by_side([_pivoted(part, source, clock, at, force, known) for part in parts])
        values = table.values if members is None else table.values.reindex(members)
        wanted = _wanted(values.columns, source)
        filled = wanted if kind == "single" else wanted & values.notna().to_numpy().any(axis=0)
        if not filled.any():
            raise ValueError("there are no values.")
        quantities = labels_of(values.columns)[0]
        empty = sorted(set(quantities[wanted]) - set(quantities[filled]))
        values = values.loc[:, filled].set_axis(member_names(values.index))
        if not values.columns.is_unique:
            raise ValueError(f"{describe(values.columns[values.columns.duplicated()][0])} is there twice.")
    notes = (f"These have no values, and were left out: {few(empty, 20)}.",) if empty else ()
    noise = None if table.noise is None else table.noise.loc[:, filled]
    return replace(table, values=values, noise=noise, notes=notes + table.notes)


def read_single(source: Source, folder: Path, clock: Clock, known: Sequence[str] = ()) -> Table:
    """A table of one row: the file's only one, or the member that `source` names."""
    table = read_table(source, folder, "single" if source.member is None else "ensemble", clock, known=known)
    members = table.values.index
    with blaming(source.path):
        if source.member is not None:
            table = replace(table, values=table.values.loc[[find_member(source.member, members)]])
        elif len(members) > 1:
            raise ValueError(f"there are {len(members)} members ({few(members, 3)}). Choose one with member.")
        noise = table.values * np.nan if table.noise is None else table.noise
        if (wrong := np.isinf(table.values.to_numpy(float)) | (noise.to_numpy(float) < 0)).any():
            raise ValueError(f"{describe(noise.columns[wrong.argmax()])} is infinite or has negative noise.")
    return replace(table, noise=noise)


def read_readings(source: Source, folder: Path, stems: Sequence[str] = ()) -> tuple[pd.DataFrame, list[str]]:
    """A file's `quantity`, `time` [years or dates], `value` and `noise`, a row for each, gaps too; and notes."""
    table = read_single(source, folder, Clock("years"), stems)
    frame = table.values.columns.to_frame(index=False)
    frame["value"], frame["noise"] = np.asarray(table.values)[0], np.asarray(table.noise)[0]
    if not table.labelled:
        frame["time"] = np.nan  # they were only positions
    with blaming(source.path):
        refuse_day_counts(frame["time"])
    return frame, list(table.notes)


def read_observed(source: Source, folder: Path, known: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """As `read_readings`, without gaps and totals. A quantity has the file's own unit in brackets.

    A name among the `known` quantities is never split into a name and a time.
    """
    stems = [split_unit(name)[0] for name in known]
    frame, notes = read_readings(source, folder, stems)
    if source.names and len(np.ravel(source.names)) == frame.quantity.nunique() == 1:
        frame["quantity"] = with_unit("".join(source.names), split_unit(frame.quantity[0])[1])
    totals = [n for n in frame.quantity.unique() if TOTAL.fullmatch(n) and key(n) not in map(key, stems)]
    notes = [f"These are no measurements, and were left out: {few(totals)}.", *notes] if totals else notes
    frame = frame[~frame.quantity.isin(totals)]
    if len(gaps := frame.quantity[frame.value.isna()].value_counts()):
        counts = few(f"{count:,} of {name or 'the values'}" for name, count in gaps.items())
        notes.append(f"Readings with no usable value were skipped: {counts}.")
    return frame.dropna(subset="value", ignore_index=True), notes


def read_parameters(source: Source | str | Path, folder: Path = Path()) -> Table:
    """Like `read_table`, but with plain names for columns, which hold floats or categories."""
    table = read_table(source, folder, "parameters")
    values = table.values.droplevel("time", axis=1).rename(columns={"": "parameter"}).infer_objects()
    with blaming(Source.model_validate(source).path):
        typed = {name: _typed(values[name]) for name, dtype in values.dtypes.items() if dtype.kind != "f"}
    return replace(table, values=values.assign(**typed).rename_axis(columns="parameter"))


def _typed(column: pd.Series) -> pd.Series:
    """Categories if most members have a word, and else numbers."""
    words = [word for word in words_in(column) if not word.endswith("%")]
    if column.isin(words).sum() > pd.to_numeric(column, errors="coerce").count():
        return pd.Series(one_spelling(as_text(column)), column.index).replace("", None).astype("category")
    return as_numbers(column.to_frame()).iloc[:, 0]


def _steady(table: Table) -> Table:
    """Without times, and without the columns that change with them."""
    if table.values.index.levels[2].empty:
        return table
    runs = table.values.groupby(level=["member", "quantity"], sort=False)
    steady = (runs.nunique() <= 1).all()
    if not steady.any():
        raise ValueError("every column changes with time, so none is a parameter.")
    values = runs.first().loc[:, steady]
    index = rows_of(len(values), values.index.get_level_values(0), values.index.get_level_values(1))
    changing = few(steady.index[~steady])
    notes = (f"These change with time, so they are no parameters: {changing}.",) if changing else ()
    return replace(table, values=values.set_axis(index), notes=table.notes + notes)


def _pivoted(
    table: Table, source: Source, clock: Clock, at: np.ndarray | None, force: bool, known: Sequence[str]
) -> Table:
    """`table` with a row per member, and the labels that `source` gives or that names end in."""
    rows = table.values.mask(table.values.isin(source.missing)) if source.missing else table.values
    values, notes = pivot(rows, at, force)
    (names, times), unit = labels_of(values.columns), table.time_unit
    if table.timed_names and source.split_names:
        stems, times, unit = _split(list(names), [*source.quantities, *known], source.date_format)
        guessed = [name for name, stem in zip(names, stems, strict=True) if stem and stem != name]
        if guessed and not is_dated(times) and "@" not in guessed[0]:
            notes.append(f"Names such as {guessed[0]} were read as a quantity and a time.")
        names, (times, unit) = np.array(stems, dtype=object), clock.convert(times, unit)
    title = "".join(source.names) if source.names and len(np.ravel(source.names)) == 1 else ""
    full = {n: with_unit(n if split_unit(n)[0] else f"{title} {n}".strip(), source.unit) for n in set(names)}
    values = values.set_axis(columns_of([full[name] for name in names], times), axis=1)
    if table.timed_names and force and pd.notna(times).any():
        values, more = pivot(melted(values.to_numpy(), values.index, values.columns), at, force)
        notes += more
    noise = None
    if table.noise is not None:
        deviations = replace(table, values=table.noise.set_axis(rows.columns, axis=1), noise=None)
        noise = _pivoted(deviations, source, clock, at, force, known).values
    notes = notes if table.labelled else []
    return replace(table, values=values, noise=noise, time_unit=unit, notes=(*notes, *table.notes))


def _split(
    names: list[str], patterns: list[str], date_format: str | None
) -> tuple[list[str], np.ndarray, str]:
    """As `split_times`, but a name stays whole if a pattern fits it and does not fit its stem."""
    stems, times, unit = split_times(names, date_format)
    if is_dated(times) and patterns and not _any_wanted(stems, times, patterns):
        # A table has one kind of time, so dates that are not wanted give way to numbers that are.
        others, numbers, own = split_times(np.where(pd.isna(times), names, "").tolist())
        if _any_wanted(others, numbers, patterns):
            stems, times, unit = np.where(pd.isna(times), others, names).tolist(), numbers, own
    literal, wild = set(map(key, patterns)), [pattern for pattern in patterns if set(pattern) & set("*?")]
    for i, (name, stem) in enumerate(zip(names, stems, strict=True)):
        given_in_full = name != stem and literal & {key(name), key(split_unit(name)[0])}
        if given_in_full or any(matches(name, pattern) and not matches(stem, pattern) for pattern in wild):
            stems[i], times[i] = name, None
    return stems, times, unit


def _any_wanted(stems: list[str], times: np.ndarray, patterns: list[str]) -> bool:
    timed = set(compress(stems, pd.notna(times)))
    return any(matches(stem, pattern) for stem in timed for pattern in patterns)


def _side_by_side(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    if len({len(table.values) for table in tables}) > 1:
        raise ValueError("the variables have different numbers of members. Choose those of one ensemble.")
    values = pd.concat([table.values for table in tables], axis=1)
    return Table(
        values.set_axis(columns_of(*labels_of(values.columns)), axis=1),
        time_unit=one_unit(*(table.time_unit for table in tables)),
        named=all(table.named for table in tables),
        labelled=all(table.labelled for table in tables),
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
    )


def _wanted(columns: pd.Index, source: Source) -> np.ndarray:
    quantities, times = labels_of(columns)
    codes, distinct = pd.factorize(quantities)
    for pattern in source.quantities:
        if not any(matches(name, pattern) for name in distinct):
            raise no_such("quantity", pattern, distinct)
    keep = np.array([source.wants(name) for name in distinct])[codes] & in_window(times, source)
    if not keep.any():
        raise ValueError(
            f"no time lies within start, after and end. Its times run from {show(np.nanmin(times))} "
            f"to {show(np.nanmax(times))}."
        )
    return keep
