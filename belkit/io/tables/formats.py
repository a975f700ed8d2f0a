"""Read one file, or one file per member, in whatever format it has."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from belkit.io.files import cut_off, folders_without, matching_files, on_disk, wildcard_names
from belkit.io.names import same_quantity
from belkit.io.source import Kind, Source
from belkit.io.tables.arrays import label_array, read_arrays
from belkit.io.tables.eclipse import SUMMARY, read_summary
from belkit.io.tables.form import Table, Unfinished, in_role, one_unit
from belkit.io.tables.layouts import label_cells
from belkit.io.tables.netcdf import read_netcdf
from belkit.io.tables.programs import refuse_iterations, with_header
from belkit.io.tables.text import EXCEL, as_numbers, parse, read_columns, read_head, read_text, words_in
from belkit.io.tables.times import Clock
from belkit.messages import blaming, few

_READERS = dict.fromkeys([".nc", ".nc4", ".cdf", ".netcdf"], read_netcdf)
_READERS |= dict.fromkeys([".npy", ".npz", ".mat"], read_arrays)
_UNREAD = (".pkl", ".pickle", ".xls", ".ods", ".parquet", ".json", ".jcb", ".jco", ".bin", ".pst")
_FILE = "member's file"
_SEVERAL = "there are several members, but a pattern is for one file per member."


def read_rows(source: Source, folder: Path, kind: Kind, clock: Clock) -> tuple[list[Table], list[str] | None]:
    """A table for each variable of `source.path`. If it has wildcards, also the members that they name."""
    folder, pattern = on_disk(folder), on_disk(source.path or "")
    if (folder / pattern).is_file():
        with blaming(source.path):
            return [_on_clock(table, clock) for table in _read_file(folder / pattern, source, kind)], None
    found = matching_files(pattern, folder)
    if SUMMARY.fullmatch(Path(found[0]).suffix):  # the files of one case are one member
        found = list({Path(path).with_suffix(""): path for path in reversed(found)}.values())[::-1]
    with blaming(source.path):
        refuse_iterations(found)
    members, suffix = (
        dict(zip(found, wildcard_names(found, pattern), strict=True)),
        Path(found[0]).suffix.lower(),
    )
    runs: list[list[Table]] = []
    notes, left = [], found
    if not (suffix in (*_READERS, *_UNREAD, *EXCEL) or SUMMARY.fullmatch(suffix)):
        cut = cut_off(found, folder)
        notes = [f"In {path}, the last line is cut off." for path in cut]
        runs, left = _read_together(
            {path: members[path] for path in found if path not in cut}, folder, source, kind
        )
    for path in left:
        with blaming(path):
            try:
                runs.append(_read_file(folder / path, source, kind, members[path]))
            except Unfinished as error:
                notes.append(f"In {path}, {error}")
    if not runs:
        raise ValueError(f"No file of {source.path} is whole. {notes[0]}")
    notes = notes[:5]
    if bare := folders_without(found, pattern, folder):
        notes.append(f"These folders have no {pattern.name}, so they are not members: {few(bare, 10)}.")
    with blaming(source.path):
        if len(set(map(len, runs))) > 1:
            raise ValueError("the files hold different variables. Name those to use with variable.")
        tables = [
            _stacked([_on_clock(table, clock) for table in each], *notes) for each in zip(*runs, strict=True)
        ]
    return tables, list(members.values())


def _read_file(path: Path, source: Source, kind: Kind, member: str | None = None) -> list[Table]:
    """The tables of a file, which holds only one `member` if that is given."""
    suffix = path.suffix.lower()
    if suffix in _UNREAD:
        raise ValueError(f"the format {suffix} is not read. Save it as CSV, .xlsx, NetCDF, .npy or .mat.")
    read = read_summary if SUMMARY.fullmatch(suffix) else _READERS.get(suffix)
    if read:
        return [_of_member(table, member) for table in read(path, source, "single" if member else kind)]
    cells = read_columns(path, source) if suffix in EXCEL else parse(_text(path, source, kind), source)
    return [_labelled(cells, source, kind, member)]


def _text(path: Path, source: Source, kind: Kind) -> str:
    return with_header(path, read_text(path, source), kind)


def _read_together(
    members: dict[str, str], folder: Path, source: Source, kind: Kind
) -> tuple[list[list[Table]], list[str]]:
    """Text files that start like the first, parsed as one since pandas is slow to start; and the others.

    On any error all are left, so that it can be traced to its file.
    """
    try:
        texts = {path: _text(folder / path, source, kind) for path in members}
        longest = max(texts.values(), key=len)
        head = "".join(f"{line}\n" for line in longest.split("\n")[: read_head(longest, source)[2]])
        bodies = {members[path]: text[len(head) :] for path, text in texts.items() if text.startswith(head)}
        cells = parse(head + "\n".join(bodies.values()), source)
        last_lines = np.cumsum([body.count("\n") + 1 for body in bodies.values()]) + head.count("\n")
        owners = np.array(list(bodies), dtype=object)[np.searchsorted(last_lines, cells.index)]
        table, done = _labelled(cells, source, kind, owners), set(owners)
    except ValueError:
        return [], list(members)
    return [[table]], [path for path in members if members[path] not in done]


def _labelled(cells: pd.DataFrame, source: Source, kind: Kind, member: np.ndarray | str | None) -> Table:
    """The table in `cells`. With one file per member, `member` is that of all rows or of each."""
    one_run = kind == "single" or member is not None
    if one_run and list(cells) == ["", "0"]:  # a Series, as pandas saves it
        cells = cells.set_axis(["", "value"], axis=1)
    if one_run and list(cells) == [0, 1] and cells[0].isin(words_in(cells[0])).all():
        cells = cells.set_axis(["name", "value"], axis=1)
    bare = cells.columns[0] == 0
    if member is None:
        return _bare(cells, source, kind) if bare else label_cells(cells, source, kind)
    members = pd.Series(member, cells.index, object, _FILE)
    if bare:
        return _stacked([_of_member(_bare(run, source, "single"), i) for i, run in cells.groupby(members)])
    own = [] if source.where else in_role("member", cells)
    if any(cells[name].groupby(members).nunique().max() > 1 for name in own):
        raise ValueError(_SEVERAL)
    return label_cells(cells.join(members), source.model_copy(update={"member_column": _FILE}), kind)


def _bare(cells: pd.DataFrame, source: Source, kind: Kind) -> Table:
    return label_array({"": as_numbers(cells).to_numpy()}, "", source, kind)


def _of_member(table: Table, member: str | None) -> Table:
    if member is None:
        return table
    if len(table.values.index.levels[0]) > 1:
        raise ValueError(_SEVERAL)
    rows = table.values.index.set_levels([member], level="member", verify_integrity=False)
    return replace(table, values=table.values.set_axis(rows))


def _on_clock(table: Table, clock: Clock) -> Table:
    if not table.time_unit:
        return table
    times, unit = clock.convert(table.values.index.levels[2], table.time_unit)
    index = table.values.index.set_levels(times, level="time", verify_integrity=False)
    return replace(table, values=table.values.set_axis(index), time_unit=unit)


def _stacked(runs: list[Table], *notes: str) -> Table:
    """The rows of all members, with columns matched by name. A unit may be left out, but not differ."""
    known = list(runs[0].values)
    others = {name for run in runs for name in run.values.columns.tolist()} - set(known)
    spelling = {name: same_quantity(name, known) or name for name in others}
    values = pd.concat(run.values.rename(columns=spelling) if spelling else run.values for run in runs)
    notes = (*dict.fromkeys(note for run in runs for note in run.notes), *notes)
    unit = one_unit(*(run.time_unit for run in reversed(runs)))
    return replace(runs[0], values=values, time_unit=unit, named=True, notes=notes)
