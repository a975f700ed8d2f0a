"""Ensembles on disk: a folder of NetCDF files, each a run of members, named `first-stop-checksum.nc`.

A file appears whole or not at all, so a killed run loses only what it had not finished. Maps are stored
for the aquifer's cells alone, along `cell`, which is their flat position in (y, x) (CF's "gathering").
"""

import atexit
import errno
import os
import re
import shutil
import sys
import tempfile
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np
import xarray as xr
from filelock import FileLock, Timeout
from xarray.backends import BackendArray
from xarray.core import indexing

FORMAT_VERSION = 1


def default_folder() -> Path:
    """Where ensembles are kept unless the study says otherwise: the user's cache, if it can be written."""
    if given := os.environ.get("BELKIT_STORE"):
        return Path(given)
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "belkit")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        return folder
    # Kernels that this process starts must find the same folder, and no other user may.
    os.environ["BELKIT_STORE"] = tempfile.mkdtemp(prefix="belkit-store-")
    atexit.register(shutil.rmtree, os.environ["BELKIT_STORE"], ignore_errors=True)
    return default_folder()


def open_ensemble(folder: str | os.PathLike) -> xr.Dataset:
    """Open a stored ensemble of any released format.

    folder: one ensemble's folder in the store, which `belkit simulate` prints.

    Returns a Dataset with a row per `member` and maps as (y, x). Values are read when they are used, and nothing
    is written. `attrs["settings"]` holds, as JSON, the settings that made it.
    """
    files = list_members(Path(folder))
    if not files:
        raise ValueError(f"{folder} holds no stored members. Name one ensemble's folder inside the store.")
    for path in files.values():
        if not _is_sound(path):
            raise ValueError(f"{path} is damaged. Move it away to open the other members.")
    return open_members(files, np.unique([member for span in files for member in span]), as_maps=True)


def write_atomically(path: Path, content: bytes | memoryview) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
        draft.replace(path)
    except OSError as error:
        cause = "the disk is full" if error.errno == errno.ENOSPC else error.strerror
        raise OSError(f"Cannot write {path}: {cause}. What was finished before is kept.") from error
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other process is adding to this ensemble. The system frees a killed process's lock."""
    lock = FileLock(folder / "lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = lock.acquire(timeout=1)
    except PermissionError as error:
        raise OSError(
            f"Members are missing from {folder}, which cannot be written. Set another store."
        ) from error
    except Timeout:
        print(f"Waiting for another process that is building {folder}", file=sys.stderr)
        held = lock.acquire()
    with held:
        for abandoned in folder.glob("*.part"):
            abandoned.unlink()
        yield


def write_members(folder: Path, members: xr.Dataset) -> tuple[range, Path]:
    """Add a run of consecutive members. Variables that are mostly zero are compressed."""
    # HDF5 reads a slash as a folder, so such a variable's own name becomes an attribute.
    for count, name in enumerate([name for name in members if not re.fullmatch(r"\w+", str(name), re.ASCII)]):
        members = members.assign({f"_series_{count}": members[name].assign_attrs(name=name)}).drop_vars(
            [name]
        )
    sparse = [name for name, values in members.items() if np.count_nonzero(values) < values.size / 2]
    encoding = {name: {"zlib": True, "complevel": 1} for name in sparse}
    # Of the engines, this one is by far the quickest, but in memory it would lose the variables' order.
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "members.nc")
        members.assign_attrs(format_version=FORMAT_VERSION).to_netcdf(
            draft, engine="netcdf4", encoding=encoding
        )
        content = draft.read_bytes()
    span = range(int(members["member"][0]), int(members["member"][-1]) + 1)
    path = folder / f"{span.start:06}-{span.stop:06}-{zlib.crc32(content):08x}.nc"
    write_atomically(path, content)
    return span, path


def list_members(folder: Path) -> dict[range, Path]:
    """The ensemble's files, by the members that each holds."""
    paths = sorted(folder.glob(f"{'[0-9]' * 6}-{'[0-9]' * 6}-{'[0-9a-f]' * 8}.nc"))
    return {range(int(path.name[:6]), int(path.name[7:13])): path for path in paths}


def find_members(folder: Path, count: int) -> dict[range, Path]:
    """The sound files that hold any of the first `count` members. A damaged one is reported and set aside."""
    files = {span: path for span, path in list_members(folder).items() if span.start < count}
    for span in [span for span, path in files.items() if not _is_sound(path)]:
        path = files.pop(span)
        path.replace(path.with_suffix(".damaged"))
        warnings.warn(f"{path} is damaged. Its members are simulated again.", stacklevel=2)
    return files


def _is_sound(path: Path) -> bool:
    return _has_its_checksum(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4096)
def _has_its_checksum(path: Path, modified: int) -> bool:
    return zlib.crc32(path.read_bytes()) == int(path.stem[-8:], 16)


def open_members(files: dict[range, Path], members: np.ndarray, as_maps: bool) -> xr.Dataset:
    """These members. Values are read when they are used, so any ensemble fits in memory."""
    shared, stored = _contents(next(iter(files.values())))
    ensemble, variables = shared.copy(deep=True).assign_coords(member=members), {}
    for name, variable in stored.items():
        dims, shape, cells = variable.dims, (len(members), *variable.shape[1:]), None
        if as_maps and dims[-1] == "cell":
            cells = np.full((ensemble.sizes["y"], ensemble.sizes["x"]), -1)
            cells.flat[ensemble["cell"].values] = np.arange(shape[-1])
            dims, shape = (*dims[:-1], "y", "x"), (*shape[:-1], *cells.shape)
        array = _Spread(files, members, name, shape, variable.dtype, cells)
        attrs = dict(variable.attrs)
        name = attrs.pop("name") if name.startswith("_series_") else name
        variables[name] = xr.Variable(dims, indexing.LazilyIndexedArray(array), attrs)
    ensemble = ensemble.assign(variables)
    return ensemble.drop_dims("cell", errors="ignore") if as_maps else ensemble


@lru_cache(maxsize=32)
def _contents(path: Path) -> tuple[xr.Dataset, dict[str, xr.Variable]]:
    """What a file's members share, and their own variables with no rows. A file of this name never changes."""
    # HDF5 gets the contents, since it refuses a path that is already open in another way.
    with xr.open_dataset(path.read_bytes(), engine="netcdf4", decode_timedelta=False) as first:
        if (version := first.attrs.get("format_version")) != FORMAT_VERSION:
            raise ValueError(f"{path} has format version {version}, which needs a newer belkit.")
        empty = first.isel(member=slice(0)).load()
        own = {str(name): values.variable for name, values in empty.items() if "member" in values.dims}
        return empty.drop_dims("member"), own


@dataclass(eq=False)
class _Spread(BackendArray):
    """One variable, spread over the files. With `cells`, its last axis unfolds into maps."""

    files: dict[range, Path]
    members: np.ndarray
    name: str
    shape: tuple
    dtype: np.dtype
    cells: np.ndarray | None

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple) -> np.ndarray:
        picks = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        shape = [pick.size for pick in picks if pick.ndim]
        rows, *rest = map(np.atleast_1d, picks)
        members = self.members[rows]
        if self.cells is not None:
            rest[-2:] = [self.cells[np.ix_(*rest[-2:])].ravel()]
        values = np.empty((members.size, *map(len, rest)), self.dtype)
        for span, path in self.files.items():
            here = (span.start <= members) & (members < span.stop)
            if here.any():
                with path.open("rb") as opened, h5py.File(opened) as file:
                    values[here] = file[self.name][()][np.ix_(members[here] - span.start, *rest)]
        if self.cells is not None:
            values[..., rest[-1] < 0] = np.nan
        return values.reshape(shape)
