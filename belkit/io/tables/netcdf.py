"""Ensembles held as labelled arrays: NetCDF."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io.names import find, key
from belkit.io.source import Kind, Source
from belkit.io.tables.form import Table, Unfinished, from_array, in_role, role
from belkit.io.tables.times import as_times, time_unit_in, unit_of_time
from belkit.messages import few


def read_netcdf(path: Path, source: Source, kind: Kind) -> list[Table]:
    """The variables along the members' dimension. Further dimensions become part of the quantity's name."""
    try:
        dataset = _indexed(xr.load_dataset(path, decode_times=False, decode_timedelta=False))
    except (OSError, ValueError, TypeError, IndexError) as error:
        raise Unfinished("it is not a whole NetCDF file. Export it again.") from error
    if any(dataset[name].ndim > 1 for name in dataset.variables if key(str(name)) in ("time", "date")):
        raise ValueError("each member has its own times. Save one file per member, or a long table.")
    dims = list(map(str, dataset.dims))
    members = in_role("member", dims) + in_role("perhaps member", dims) + [d for d in dims if d == "ensemble"]
    member = find("dimension", source.member_column, dims) if source.member_column else "".join(members[:1])
    if not member and kind != "single":
        raise ValueError(f"none of its dimensions ({few(dims)}) is named for members. Set member_column.")
    clocks = [find("dimension", source.time_column, dims)] if source.time_column else []
    clocks += [dim for dim in dims if _is_time(dataset[dim])]
    dataset = _named(dataset, [dim for dim in dims if dim not in (member, *clocks)])
    beside = [name for name in dataset.coords if name not in dims and member in dataset[name].dims]
    beside = [name for name in beside if role(str(name))[0] != "member"]
    dataset = dataset.reset_coords(beside) if kind == "parameters" else dataset
    tables, unused = [], []
    for name in [find("variable", each, map(str, dataset)) for each in source.variable] or dataset:
        array = dataset[name]
        time = next((dim for dim in clocks if dim in array.dims), "")
        usable = (not time or source.variable) if kind == "parameters" else array.dtype.kind in "iuf"
        if usable and (member in array.dims or not member or (source.variable and kind == "single")):
            tables.append(_as_table(array, member, "" if kind == "parameters" else time))
        else:
            unused.append(name)
    if not tables or (unused and source.variable):
        raise ValueError(f"the variables {few(unused)} do not fit. Choose others with variable.")
    unused += [] if source.variable or kind == "parameters" else beside
    notes = (f"These variables were left out: {few(unused, 20)}.",) if unused else ()
    return [replace(table, notes=notes) for table in tables]


def _indexed(dataset: xr.Dataset) -> xr.Dataset:
    """Make a variable such as time(step) the labels of its dimension."""
    for name, variable in list(dataset.variables.items()):
        part, dim = role(str(name))[0], str(variable.dims[0]) if variable.ndim == 1 else ""
        unlabelled = dim in dataset.dims and dim not in dataset.coords
        if part in ("time", "member") and unlabelled and role(dim)[0].removeprefix("perhaps ") in ("", part):
            dataset = dataset.swap_dims({dim: name})
    return dataset


def _named(dataset: xr.Dataset, dims: list[str]) -> xr.Dataset:
    """Make a variable of distinct words, such as station_name(station), the labels of an unlabelled dimension."""
    for name, variable in list(dataset.variables.items()):
        dim = variable.dims[0] if variable.ndim == 1 else ""
        are_words = dim in dims and dim not in dataset.coords and variable.dtype.kind in "OSUT"
        if are_words and len(set(variable.values)) == variable.size:
            dataset = dataset.drop_vars([name]).assign_coords({dim: variable.values})
    return dataset


def _is_time(coordinate: xr.DataArray) -> bool:
    name, unit = str(coordinate.name), str(coordinate.attrs.get("units", "")).split(" ")[0]
    return role(name)[0] == "time" or "time" in name.casefold() or bool(unit_of_time(unit))


def _as_table(array: xr.DataArray, member: str, time: str) -> Table:
    axis = {dim: {member: "member", time: "time"}.get(str(dim), f"other {dim}") for dim in array.dims}
    labels = {axis[dim]: _text(array[dim]) for dim in array.dims if dim in array.coords}
    unit = time_unit_in(time)
    if time in array.coords:
        labels["time"], unit = _decoded(array[time])
    name, own_unit = str(array.name), str(array.attrs.get("units", ""))
    return replace(from_array(array.values, list(axis.values()), labels, name, own_unit), time_unit=unit)


def _text(coordinate: xr.DataArray) -> np.ndarray:
    return np.array([each.decode() if isinstance(each, bytes) else str(each) for each in coordinate.values])


def _decoded(coordinate: xr.DataArray) -> tuple[np.ndarray, str]:
    """Times and their unit. "days since 2020-01-01" gives dates, even thousands of years on."""
    is_text = coordinate.dtype == object and isinstance(coordinate.values[0], str | bytes)
    times = as_times(_text(coordinate) if is_text else coordinate.values)
    word, _, origin = str(coordinate.attrs.get("units", "")).partition(" since ")
    unit = unit_of_time(word) or time_unit_in(str(coordinate.name))
    step, calendar = unit or word, coordinate.attrs.get("calendar", "standard").lower()
    if not (origin and re.search("day|hour|minute|second", step) and re.search("standard|greg", calendar)):
        return times, unit
    start = pd.to_datetime(re.sub(r"^\d+", lambda year: year[0].zfill(4), origin.strip()), utc=True)
    if "proleptic" not in calendar and (start.year, start.month, start.day) < (1582, 10, 15):
        century = (start.year - (start.month < 3)) // 100  # the standard calendar was Julian until then
        start += np.timedelta64(century - century // 4 - 2, "D")
    microseconds = (times * (pd.Timedelta(f"1 {step}") / pd.Timedelta("1 us"))).round()
    return start.tz_localize(None).as_unit("us").to_datetime64() + microseconds.astype("m8[us]"), ""
