"""Read one file, or one file per member, in whatever format it has."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from belkit.io.arrays import label_array, read_arrays, read_netcdf
from belkit.io.eclipse import read_summary
from belkit.io.layouts import Rows, interpret
from belkit.io.names import few, key, split_unit
from belkit.io.sheets import NoRows, parse_sheet, read_sheet
from belkit.io.source import Kind, Source
from belkit.io.times import Clock, is_dated


@contextmanager
def blaming(name: Any) -> Iterator[None]:
    """Say in which file an error lies."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {name}, {error}") from error


def read_rows(source: Source, folder: Path, kind: Kind, clock: Clock) -> list[Rows]:
    """The rows of `source.path`. If it has wildcards, what they match in each path is a member's name."""
    pattern = Path(source.path or "").expanduser()
    if (folder / pattern).is_file():
        with blaming(source.path):
            return _read_file(folder / pattern, source, kind, clock)
    found = [
        name for name in glob.glob(str(pattern), root_dir=folder, recursive=True) if (folder / name).is_file()
    ]
    if not found:
        hint = ' For one file per member, use a pattern such as "runs/*.csv".' * (folder / pattern).is_dir()
        raise FileNotFoundError(f"There is no file {folder / pattern}.{hint}")
    found.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    members = _member_names(found, str(pattern))
    if kind == "ensemble" and (
        together := _read_together([folder / name for name in found], members, source)
    ):
        parts = [_on_clock(together, clock)]
    else:
        runs = _read_each(found, source, folder, kind, clock)
        parts = [_stacked(list(each), members, found) for each in zip(*runs, strict=True)]
    # Such a folder may be a run that crashed before it wrote anything, or no run at all.
    if kind == "ensemble" and (bare := _folders_without(pattern, found, folder)):
        note = f"These folders have no {pattern.name}, so they are not members: {few(bare, 10)}."
        parts[0] = replace(parts[0], notes=(*parts[0].notes, note))
    return parts


def _folders_without(pattern: Path, found: list[str], root: Path) -> list[Path]:
    """Where each member has a folder of its own, the folders like them that lack the file."""
    homes = {Path(name).parent for name in found}
    if len(homes) < max(len(found), 2) or "**" in pattern.parts:
        return []
    return sorted(set(map(Path, glob.glob(f"{pattern.parent}/", root_dir=root))) - homes)


def _read_together(paths: list[Path], members: list[str], source: Source) -> Rows | None:
    """Time series under one and the same first line, parsed as one table: pandas is slow to start.

    None for any other files, or on any error, which `_read_each` then traces to its file.
    """
    if source.where or paths[0].suffix.lower() not in (".csv", ".txt", ".tsv", ".dat"):
        return None
    with suppress(ValueError, LookupError):
        heads, _, bodies = zip(
            *(path.read_text(source.encoding).partition("\n") for path in paths), strict=True
        )
        if len(set(heads)) > 1 or any("\0" in body or '"' in body for body in bodies):
            return None
        sheet = parse_sheet("\n".join([heads[0], *bodies]), source)
        starts = np.cumsum([2] + [body.count("\n") + 1 for body in bodies])
        owner = np.searchsorted(starts, sheet.cells.index, side="right") - 1
        if sheet.headed and sheet.cells.index[0] == 2 and len(np.unique(owner)) == len(paths):
            rows = interpret(sheet, source, "single")
            if rows.time is not None and rows.member is None:
                return replace(rows, member=np.array(members, dtype=object)[owner], noise=None)
    return None


def _read_each(paths: list[str], source: Source, folder: Path, kind: Kind, clock: Clock) -> list[list[Rows]]:
    """Each member's rows. An empty file gives NaN, so that its member counts as failed."""
    runs: dict[str, list[Rows]] = {}
    for path in paths:
        with blaming(path), suppress(NoRows):
            runs[path] = _read_file(folder / path, source, "single", clock, kind == "parameters")
            first = next(iter(runs))
            if any(rows.member is not None and len(set(rows.member)) > 1 for rows in runs[path]):
                raise ValueError("there are several members, but a pattern is for one file per member.")
            if list(map(_form, runs[path])) != list(map(_form, runs[first])):
                raise ValueError(
                    f"the layout or the times' unit is not that of {first}. Narrow the pattern, "
                    "or set time_unit to convert the times."
                )
    if not runs:
        raise ValueError(f"Every file of {source.path} is empty. Run the members again.")
    blank = [replace(rows, values=rows.values * np.nan) for rows in runs[first]]
    return [runs.get(path, blank) for path in paths]


def _read_file(path: Path, source: Source, kind: Kind, clock: Clock, inputs: bool = False) -> list[Rows]:
    suffix = path.suffix.lower()
    if suffix in (".nc", ".nc4", ".cdf", ".netcdf"):
        parts = read_netcdf(path, source, kind)
    elif suffix in (".npy", ".npz", ".mat"):
        parts = read_arrays(path, source, kind)
    elif suffix in (".smspec", ".unsmry", ".fsmspec", ".funsmry"):
        parts = [read_summary(path, source)]
    elif suffix in (".pkl", ".pickle", ".xls", ".ods", ".parquet", ".jcb", ".json"):
        raise ValueError(
            f"the format {suffix} is not read. Save it as CSV, .xlsx, NetCDF, .npy, .npz or .mat."
        )
    else:
        parts = [_read_table(path, source, kind)]
    return [replace(_on_clock(rows, clock), split=rows.split and not inputs) for rows in parts]


def _on_clock(rows: Rows, clock: Clock) -> Rows:
    if rows.time is None or not rows.time_unit:
        return rows
    return replace(rows, time=clock.convert(rows.time, rows.time_unit), time_unit=clock.name(rows.time_unit))


def _read_table(path: Path, source: Source, kind: Kind) -> Rows:
    sheet = read_sheet(path, source)
    if sheet.headed:
        return interpret(sheet, source, kind)
    first, *others = sheet.cells.columns
    if kind == "single" and len(others) == 1 and sheet.parse(first)[1].all():  # as in ERT's parameters.txt
        return interpret(replace(sheet, cells=sheet.cells.set_axis(["name", "value"], axis=1)), source, kind)
    return label_array(sheet.numbers([first, *others]).to_numpy(), source, kind)


def _form(rows: Rows) -> tuple[Any, ...]:
    return rows.time is not None and is_dated(rows.time), rows.time is None, rows.site is None, rows.time_unit


def _member_names(paths: list[str], pattern: str) -> list[str]:
    """What the wildcards match, each part once: "7" for real-7/CASE-7.UNSMRY in real-*/CASE-*.UNSMRY."""
    pieces = re.split(r"(?:\*\*[/\\]|\*|\?|\[[^\]]*\])+", pattern)
    regex = re.compile("(.*?)".join(map(re.escape, pieces)))
    parts = [
        found.groups() if (found := regex.fullmatch(path)) else (path,) * len(pieces[1:]) for path in paths
    ]
    varying = [i for i, each in enumerate(zip(*parts, strict=True)) if len(set(each)) > 1 or len(paths) == 1]
    return ["/".join(dict.fromkeys(part[i] for i in varying)) for part in parts]


def _stacked(runs: list[Rows], members: list[str], paths: list[str]) -> Rows:
    """The rows of all members, with columns matched by name."""
    spelling: dict[str, str] = {}
    tables: list[pd.DataFrame] = []
    for rows, path in zip(runs, paths, strict=True):
        if tables and rows.values.columns.equals(tables[0].columns):
            tables.append(rows.values)
            continue
        names, earlier = [], {key(split_unit(name)[0]): name for name in spelling.values()}
        for name in rows.values:
            stem, unit = split_unit(name)
            other = name if key(name) in spelling else earlier.get(key(stem), name)
            if unit and key(split_unit(other)[1]) not in ("", key(unit)):
                raise ValueError(f"{path} has {name}, but {paths[0]} has {other}. Use the same units in all.")
            names.append(spelling.setdefault(key(other), other))
        tables.append(rows.values.set_axis(names, axis=1))

    def joined(name: str) -> np.ndarray | None:
        return None if getattr(runs[0], name) is None else np.concatenate([getattr(r, name) for r in runs])

    return replace(
        runs[0],
        values=pd.concat(tables, ignore_index=True),
        member=np.repeat(np.array(members, dtype=object), [len(table) for table in tables]),
        time=joined("time"),
        site=joined("site"),
        noise=None,
        named=True,
    )
