"""Ensembles held as plain arrays: .npy, .npz and .mat. Nothing is ever unpickled."""

import itertools
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from belkit.io.names import find, key
from belkit.io.source import Kind, Source
from belkit.io.tables.form import Table, Unfinished, could_be_names, from_array, in_role
from belkit.io.tables.times import time_unit_in
from belkit.messages import few

_NAMES = {"names", "objnames", "quantities", "labels", "wells", "sensors", "columns", "parameternames"}


def read_arrays(path: Path, source: Source, kind: Kind) -> list[Table]:
    """The chosen arrays of a file, labelled by the arrays beside them. A struct stands for its `data`."""
    arrays = _load(path)
    structs = {name[:-5]: name for name in arrays if key(name).endswith(".data")}
    found = [find("variable", name, [*structs, *arrays]) for name in source.variable]
    names, unused = [structs.get(name, name) for name in found], []
    if not names:
        labels = {name for each in arrays for name in _labels_beside(each, arrays, source, kind).values()}
        kinds = "iufbU" if kind == "parameters" else "iuf"
        numeric = [name for name, array in arrays.items() if array.size > 1 and array.dtype.kind in kinds]
        names = [name for name in numeric if name not in labels] or list(arrays)
        names = [name for name in names if key(name).split(".")[-1] == "data"] or names
        columns = kind == "parameters" and all(np.squeeze(arrays[name]).ndim == 1 for name in names)
        if len(names) != 1 and not (names and columns):
            shapes = few(f"{name} {arrays[name].shape}" for name in names)
            raise ValueError(f'it holds {shapes or "no array"}. Name the one to use with variable = "...".')
        unused = [name for name in numeric if name not in {*labels, *names}]
    notes = (f"These arrays were left out: {few(unused, 20)}.",) if unused else ()
    tables = [label_array(arrays, name, source, kind) for name in names]
    return [replace(table, notes=table.notes + notes) for table in tables]


def _labels_beside(name: str, arrays: dict[str, np.ndarray], source: Source, kind: Kind) -> dict[str, str]:
    """For each axis of an array, the name of the array that labels it."""
    (struct, _, leaf), lengths = name.rpartition("."), arrays[name].shape
    beside = {
        other.rpartition(".")[2]: other
        for other, array in arrays.items()
        if other != name and other.rpartition(".")[0] == struct and array.size in (*lengths, 1)
    }
    fitting = [leaf for leaf, other in beside.items() if arrays[other].size > 1]
    likely = [] if in_role("member", [leaf, *fitting]) else in_role("perhaps member", fitting)
    likely = [each for each in likely if _are_names(arrays[beside[each]])]
    candidates = {
        "member": in_role("member", fitting) + likely,
        "time": [] if kind == "parameters" else in_role("time", fitting),
        "quantity": [leaf for leaf in beside if key(leaf) in _NAMES],
    }
    labels = {axis: beside[leaves[0]] for axis, leaves in candidates.items() if leaves}
    if isinstance(source.times, str):
        labels["time"] = find("variable", source.times, arrays)
    if isinstance(source.names, str) and source.names in arrays:
        labels["quantity"] = source.names
    return labels


def _are_names(array: np.ndarray) -> bool:
    return could_be_names(array) and len(np.unique(array)) == array.size


def label_array(arrays: dict[str, np.ndarray], name: str, source: Source, kind: Kind) -> Table:
    """The array `name`, (member, time, quantity), labelled by `source` or else by the arrays beside it."""
    values, beside = arrays[name], _labels_beside(name, arrays, source, kind)
    if values.dtype.kind not in ("iufbUO" if kind == "parameters" else "iuf") or not values.size:
        raise ValueError(f"{name or 'it'} holds no real numbers.")
    labels = {axis: np.ravel(arrays[other]) for axis, other in beside.items()}
    if isinstance(source.times, tuple):
        labels["time"] = np.array(source.times)
    if source.names and source.names != beside.get("quantity"):
        labels["quantity"] = np.array(source.names, ndmin=1)
    values = values if source.axes or kind != "single" else np.atleast_1d(np.squeeze(values))
    axes = _axes(values.shape, {axis: len(labels[axis]) for axis in labels.keys() - {"member"}}, source, kind)
    lacking = [axis for axis in ("time", "quantity") if axis in labels and axis not in axes]
    sizes = dict(zip(axes, values.shape, strict=True)) | dict.fromkeys(lacking, 1)
    if len(labels.get("member", [])) != sizes.get("member"):
        labels.pop("member", None)
    for axis, each in labels.items():
        if len(each) != sizes[axis]:
            raise ValueError(
                f"{name or 'it'} has shape {values.shape}, read as {' x '.join(axes)}, but there are "
                f"{len(each)} labels for {axis}. Correct them, or give the order with axes = [...]."
            )
    struct = name.rpartition(".")[0]
    titles = np.ravel(arrays.get(f"{struct}.name".lstrip("."), []))
    title = str(titles[0]) if len(titles) == 1 else struct or name
    if "quantity" in labels and len(titles) == 1 and not source.names:
        labels["quantity"] = np.array([f"{str(each).strip()} {title}" for each in labels["quantity"]])
    table = from_array(
        values.reshape(*sizes.values()), list(sizes), labels, "" if "quantity" in labels else title
    )
    notes = (f"The array {beside['member']} was read as the members' names.",) if table.named else ()
    return replace(table, time_unit=time_unit_in(beside.get("time", "").rpartition(".")[2]), notes=notes)


def _axes(shape: tuple[int, ...], sizes: dict[str, int], source: Source, kind: Kind) -> list[str]:
    """An array's axes. Where the `sizes` of its labels allow only one order, that is taken."""
    usual = [] if kind == "single" else ["member"]
    timeless = "time" not in sizes and sizes.get("quantity", 0) > 1 and len(shape) == len(usual) + 1
    usual += ["quantity"] if kind == "parameters" or timeless else ["time", "quantity"]
    axes: list[str] = list(source.axes) or usual[: len(shape)]
    if len(set(axes)) != len(shape):
        raise ValueError(f"its shape is {shape}, which does not fit the axes {', '.join(axes)}.")
    orders = [
        list(order)
        for order in itertools.permutations(axes)
        if all(sizes.get(axis, size) == size for axis, size in zip(order, shape, strict=True))
    ]
    return orders[0] if orders and not source.axes and (len(orders) == 1 or orders[0][0] == axes[0]) else axes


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
        raise Unfinished(f"it is not a whole {path.suffix} file ({error}). Save it again.") from error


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
            with suppress(ValueError):
                array = np.array(list(item) if np.ndim(item) and np.asarray(item).dtype == object else item)
                if array.dtype.kind in "iufbU":
                    yield prefix + name, array
