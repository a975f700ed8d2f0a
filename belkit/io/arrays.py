"""Ensembles held as arrays: NetCDF, .npy, .npz and .mat. Nothing is ever unpickled."""

import itertools
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io.layouts import Rows
from belkit.io.names import few, find, key, role, time_unit_in, with_unit
from belkit.io.source import Kind, Source
from belkit.io.times import as_times, unit_of_time

_MICROSECONDS = dict(
    days=864e8, hours=36e8, minutes=6e7, seconds=1e6, milliseconds=1e3, microseconds=1, nanoseconds=1e-3
)
_NAMES = {"names", "objnames", "quantities", "labels", "wells", "sensors", "columns", "parameternames"}


def read_netcdf(path: Path, source: Source, kind: Kind) -> list[Rows]:
    """The variables along the members' dimension. Further dimensions become part of the quantity's name."""
    try:
        dataset = xr.load_dataset(path, decode_times=False, decode_timedelta=False)
    except (OSError, ValueError, TypeError, IndexError) as error:
        raise ValueError("it is not a whole NetCDF file. Export it again.") from error
    dataset = _indexed(dataset)
    dims = [str(dim) for dim in dataset.dims]
    members = sorted((dim for dim in dims if role(dim)[0] == "member" or dim == "ensemble"), key=role)
    member = (
        find("dimension", source.member_column, dims) if source.member_column else next(iter(members), None)
    )
    if member is None and kind != "single":
        raise ValueError(f"none of its dimensions ({few(dims)}) is named for members. Set member_column.")
    clock = find("dimension", source.time_column, dims) if source.time_column else None
    names = [find("variable", name, map(str, dataset.data_vars)) for name in source.variable]
    names = names or [str(name) for name, a in dataset.data_vars.items() if not member or member in a.dims]
    arrays = []
    for name in names:
        array = dataset[name]
        if member and kind != "single" and member not in array.dims:
            raise ValueError(f"{name} has no dimension {member!r}, so it is not an ensemble.")
        time = next((d for d in map(str, array.dims) if d == clock or _is_time(d, dataset)), None)
        usable = time is None if kind == "parameters" else array.dtype.kind in "iuf"
        if usable or source.variable:
            arrays.append(_rows(array, member, None if kind == "parameters" else time))
    if not arrays:
        raise ValueError(f"none of its variables ({few(dataset.data_vars)}) fits. Name one with variable.")
    return arrays


def _indexed(dataset: xr.Dataset) -> xr.Dataset:
    """Make a variable such as time(step) the labels of its dimension."""
    for name, variable in list(dataset.variables.items()):
        part, dims = role(str(name))[0], variable.dims
        if part == "time" and len(dims) > 1 and key(str(name)) in ("time", "date"):
            raise ValueError("each member has its own times. Save one file per member, or a long table.")
        if part in ("time", "member") and len(dims) == 1 and dims[0] not in dataset.coords:
            fits = role(str(dims[0]))[0] in ("", part) and dims[0] in dataset.dims
            dataset = dataset.swap_dims({dims[0]: name}) if fits else dataset
    return dataset


def _is_time(dim: str, dataset: xr.Dataset) -> bool:
    unit = str(dataset[dim].attrs.get("units", "")).split(" ")[0]
    return role(dim)[0] == "time" or "time" in dim.casefold() or bool(unit_of_time(unit))


def _rows(array: xr.DataArray, member: str | None, time: str | None) -> Rows:
    member = member if member in array.dims else None
    array = array.transpose(*filter(None, [member, time]), ...)
    others = [_text(array[dim].values) for dim in array.dims if dim not in (member, time)]
    name, unit = str(array.name or ""), str(array.attrs.get("units", ""))
    columns = [with_unit(" ".join([name, *each]).strip(), unit) for each in itertools.product(*others)]
    members = _text(array[member].values) if member else None
    times, time_unit = _decoded(array[time]) if time else (None, "")
    return Rows(
        values=pd.DataFrame(array.values.reshape(-1, len(columns)), columns=columns),
        member=None if members is None else np.repeat(members, 1 if times is None else len(times)),
        time=None if times is None else np.tile(times, 1 if members is None else len(members)),
        time_unit=time_unit,
        named=member in array.coords,
        labelled=all(
            dim in array.coords for dim in array.dims if dim == time or (not time and dim != member)
        ),
    )


def _text(labels: Any) -> np.ndarray:
    words = [each.decode() if isinstance(each, bytes) else str(each) for each in np.ravel(labels)]
    return np.array([word.strip() for word in words], dtype=object)


def _decoded(coordinate: xr.DataArray) -> tuple[np.ndarray, str]:
    """Times and their unit. "days since 2020-01-01" gives dates, even thousands of years on."""
    times = as_times(
        _text(coordinate.values).astype(str) if coordinate.dtype == object else coordinate.values
    )
    word, _, origin = str(coordinate.attrs.get("units", "")).partition(" since ")
    unit = unit_of_time(word) or time_unit_in(str(coordinate.name))
    step = _MICROSECONDS.get(unit or word)
    if origin and step and re.search("standard|gregorian", coordinate.attrs.get("calendar", "standard")):
        start = pd.to_datetime(origin, utc=True).tz_localize(None).as_unit("us").to_datetime64()
        return start + (times * step).round().astype("timedelta64[us]"), ""
    return times, unit


def read_arrays(path: Path, source: Source, kind: Kind) -> list[Rows]:
    """The chosen arrays of a .npy, .npz or .mat file, labelled by the arrays beside them."""
    arrays = _load(path)
    if source.variable:
        names = [_variable(name, arrays) for name in source.variable]
    else:
        names = [name for name in arrays if _is_values(name, arrays[name], source, kind)] or list(arrays)
        names = [name for name in names if _leaf(name) == "data"] or names
        columns = kind == "parameters" and all(np.squeeze(arrays[name]).ndim == 1 for name in names)
        if len(names) != 1 and not (names and columns):
            shapes = few(f"{name} {arrays[name].shape}" for name in names)
            raise ValueError(f'it holds {shapes or "no array"}. Name the one to use with variable = "...".')
    return [label_array(arrays[name], source, kind, name, arrays) for name in names]


def _variable(name: str, arrays: dict[str, np.ndarray]) -> str:
    """An array's full name. A MATLAB struct stands for its field `data`."""
    structs = {each.rpartition(".")[0]: each for each in arrays if "." in each and _leaf(each) == "data"}
    found = find("variable", name, [*structs, *arrays])
    return structs.get(found, found)


def _leaf(name: str) -> str:
    return key(name.rpartition(".")[2])


def _is_values(name: str, array: np.ndarray, source: Source, kind: Kind) -> bool:
    is_label = role(name.rpartition(".")[2])[0] in ("member", "time") or _leaf(name) in _NAMES
    is_label = (is_label and array.ndim == 1) or name in (source.times, source.names)
    return not is_label and array.size > 1 and (array.dtype.kind in "iuf" or kind == "parameters")


def _load(path: Path) -> dict[str, np.ndarray]:
    try:
        if path.suffix.lower() == ".mat":
            return dict(_flatten(_matlab(path)))
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, IndexError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        if "pickle" in str(error):
            raise ValueError(
                "it holds pickled objects, or is no NumPy file. Pickles can run code, so they are never "
                "loaded. Save plain arrays of numbers or text."
            ) from error
        raise ValueError(f"it is not a whole {path.suffix} file ({error}). Save it again.") from error


def _matlab(path: Path) -> dict[str, Any]:
    import h5py
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    if not h5py.is_hdf5(path):
        try:
            return loadmat(path, simplify_cells=True)
        except MatReadError as error:
            raise ValueError(error) from error

    def decode(item: Any) -> Any:
        """Version 7.3 is HDF5, with axes reversed, text as integers and cells as references."""
        if isinstance(item, h5py.Group):
            return {name: decode(item[name]) for name in item if not name.startswith("#")}
        array = np.squeeze(item[()].T)
        if item.attrs.get("MATLAB_class") == b"char":
            return np.squeeze(["".join(map(chr, row)) for row in np.atleast_2d(array)])
        return [decode(item.file[each]) for each in array.ravel()] if array.dtype == object else array

    with h5py.File(path) as file:
        return decode(file)


def _flatten(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Arrays by dotted name. A cell array counts if its cells have one shape."""
    for name, item in fields.items():
        if isinstance(item, dict):
            yield from _flatten(item, f"{prefix}{name}.")
        elif not name.startswith("__"):
            cells = (
                list(item) if isinstance(item, np.ndarray) and item.dtype == object and item.ndim else item
            )
            if not isinstance(cells, list) or len({np.shape(cell) for cell in cells}) == 1:
                array = np.asarray(cells)
                if array.dtype.kind in "iufbU":
                    yield prefix + name, array


def label_array(
    values: np.ndarray,
    source: Source,
    kind: Kind,
    name: str = "",
    arrays: dict[str, np.ndarray] | None = None,
) -> Rows:
    """An array (member, time, quantity), labelled by `source` or else by its neighbours in `arrays`."""
    arrays, struct = arrays or {}, name.rpartition(".")[0]
    beside = {
        n.rpartition(".")[2]: a for n, a in arrays.items() if n.rpartition(".")[0] == struct and n != name
    }
    beside = {n: np.ravel(a) for n, a in beside.items() if np.squeeze(a).ndim <= 1}
    if values.dtype.kind not in ("iufbUO" if kind == "parameters" else "iuf") or not values.size:
        raise ValueError(f"{name or 'it'} holds no real numbers.")

    def labels(given: Any, automatic: list[str]) -> np.ndarray | None:
        if isinstance(given, str):
            return np.ravel(arrays[find("variable", given, arrays)] if arrays.keys() - {""} else given)
        if given is not None:
            return np.array(given)
        return next((beside[n] for n in automatic if len(beside[n]) in (*values.shape, 1)), None)

    clocks = [n for n in beside if role(n)[0] == "time" and len(beside[n]) > 1 and kind != "parameters"]
    times = labels(source.times, clocks)
    if isinstance(source.names, str) and source.names not in arrays:
        names: np.ndarray | None = np.array([source.names])
    else:
        names = labels(source.names, [n for n in beside if key(n) in _NAMES])
    array = xr.DataArray(*_with_axes(values, source, kind, times, names))
    for dim, given in ("time", times), ("quantity", names):
        if given is not None and dim not in array.dims:
            array = array.expand_dims(dim, -1)
    runs = [a for n, a in beside.items() if role(n)[0] == "member" and len(a) == array.sizes.get("member")]
    for dim, given in {"time": times, "quantity": names, "member": runs[0] if runs else None}.items():
        if given is not None and len(given) != array.sizes.get(dim):
            raise ValueError(
                f"{name or 'it'} has shape {values.shape}, read as {' x '.join(map(str, array.dims))}, but "
                f"there are {len(given)} labels for {dim}. Correct them, or give the order with axes = [...]."
            )
        if given is not None:
            array = array.assign_coords({dim: as_times(given) if dim == "time" else given})
    title = str(beside["name"][0]) if len(beside.get("name", [])) == 1 else struct or name
    array.name = "" if source.names or (names is not None and "name" not in beside) else title
    if "name" in beside and names is not None and not source.names:
        array = array.assign_coords(quantity=[f"{each} {title}" for each in _text(names)]).rename("")
    if "time" in array.coords:
        array["time"].attrs["units"] = time_unit_in(
            source.times if isinstance(source.times, str) else "".join(clocks[:1])
        )
    return _rows(array, "member", "time" if "time" in array.dims else None)


def _with_axes(
    values: np.ndarray, source: Source, kind: Kind, times: np.ndarray | None, names: np.ndarray | None
) -> tuple[np.ndarray, None, list[str]]:
    """The arguments of a DataArray. Where the labels' lengths allow only one order of axes, it is taken."""
    if kind == "single" and not source.axes:
        values = np.atleast_1d(np.squeeze(values))
    axes: list[str] = [] if kind == "single" else ["member"]
    timeless = times is None and names is not None and len(names) > 1 and values.ndim == len(axes) + 1
    axes += ["quantity"] if kind == "parameters" or timeless else ["time", "quantity"]
    axes = list(source.axes) or axes[: values.ndim]
    if len(axes) != values.ndim or len(set(axes)) != len(axes):
        raise ValueError(f"its shape is {values.shape}, which does not fit the axes {', '.join(axes)}.")
    if not source.axes:
        sizes = {
            dim: len(given) for dim, given in (("time", times), ("quantity", names)) if given is not None
        }
        orders = [
            list(order)
            for order in itertools.permutations(axes)
            if all(sizes.get(dim, size) == size for dim, size in zip(order, values.shape, strict=True))
        ]
        axes = orders[0] if orders and (len(orders) == 1 or orders[0][0] == axes[0]) else axes
    return values, None, axes
