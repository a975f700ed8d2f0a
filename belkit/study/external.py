"""Another simulator as the forward model: a user's function from a member's drawn values to named series."""

import hashlib
import os
import re
import sys
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import xarray as xr

from belkit.study.dates import on_the_clock, years_since
from belkit.study.distributions import find_uncertain, options, substitute
from belkit.study.experiment import checksum_of
from belkit.study.prior import Member
from belkit.study.settings import Settings

_MOST_TIMES = 4000
# belkit's own code that decides such a member's numbers.
EXTERNAL_CODE = "study/dates.py", "study/distributions.py", "study/external.py", "study/prior.py"


@dataclass(frozen=True, eq=False)
class ExternalModel:
    """The file's `source` travels with the model, so that a cluster's workers need no shared disk.

    Once `like`, the reference member's run, is known, every run is kept at its times and at many in between.
    """

    folder: Path
    path: Path
    function: str
    source: bytes
    inputs: tuple[Path, ...]
    inputs_sha256: str
    parameters: dict[str, Any]
    start_date: date | None
    change: dict[str, Any] = field(default_factory=dict)
    like: xr.Dataset | None = None

    @classmethod
    def read(cls, settings: Settings, folder: Path) -> "ExternalModel":
        file, _, function = str(settings.simulator).rpartition(":")
        if not (file.endswith(".py") and function.isidentifier()):
            raise ValueError(
                f'simulator is {settings.simulator!r}. Name a file and its function: "model.py:run".'
            )
        folder = folder.absolute()
        path, laws = folder / file, dict(find_uncertain(settings.parameters)).values()
        words = [each for law in laws for each in options(law) if isinstance(each, str) and each.strip("./")]
        named = *settings.simulator_inputs, *(word for word in words if os.path.exists(folder / word))
        inputs = *_modules(path), *(file for name in named for file in _files_in(folder / name))
        digest = hashlib.sha256()
        for each in inputs:
            digest.update(each.read_bytes())
        source, start = path.read_bytes(), settings.start_date
        return cls(folder, path, function, source, inputs, digest.hexdigest(), settings.parameters, start)

    def run(self, member: Member) -> dict[str, Any]:
        if self.folder.is_dir():  # A cluster's worker may lack it.
            os.chdir(self.folder)
        module = _load(self.path, self.source, self.inputs, self.inputs_sha256)
        if not hasattr(module, self.function):
            raise ValueError(f"{self.path.name} has no function {self.function}.")
        values = substitute(self.parameters, member) | deepcopy(self.change)
        run = self._checked(getattr(module, self.function)(values))
        own = run["time"].values
        like, times = (run, own) if self.like is None else (self.like, stored_times(self.like))
        _check_covers(like, run)
        record: dict[str, Any] = {"time": times}
        for name in like.data_vars:
            values = np.interp(times, own, run[name].values.astype(float))
            record[str(name)] = xr.Variable("time", values, run[name].attrs)
        return record

    def label(self, records: list[dict[str, Any]]) -> xr.Dataset:
        series = {
            name: (("member", "time"), np.stack([each[name].values for each in records]), first.attrs)
            for name, first in records[0].items()
            if name != "time"
        }
        return xr.Dataset(series, {"time": records[0]["time"]})

    @property
    def description(self) -> dict[str, Any]:
        return {
            "simulator": self.function,
            "code_sha256": checksum_of(*EXTERNAL_CODE),
            "inputs_sha256": self.inputs_sha256,
            "parameters": self.parameters,
            "start_date": self.start_date,
            "change": self.change,
        }

    def _checked(self, run: Any) -> xr.Dataset:
        if not (isinstance(run, xr.Dataset) and "time" in run.coords and run.data_vars):
            raise ValueError(
                f"{self.function} must return an xarray.Dataset of series with a coordinate `time`."
            )
        for name, values in run.data_vars.items():
            if values.dims != ("time",):
                raise ValueError(
                    f"{name} has the dimensions {values.dims}, but must be a series over time alone."
                )
        times = run["time"].values
        if times.dtype.kind == "M":
            times = years_since(self.start_date, times)
        if times.dtype.kind not in "iuf" or not (np.diff(times) > 1e-9).all():
            raise ValueError("time must be years or dates, and rise.")
        return run.assign_coords(time=on_the_clock(times))


def stored_times(reference: xr.Dataset) -> np.ndarray:
    """The reference's times and many in between, since members may have steps of their own."""
    times = reference["time"].values
    parts = int(np.clip(_MOST_TIMES // len(times), 1, 32))
    return on_the_clock(np.linspace(times[:-1], times[1:], parts + 1)) if len(times) > 1 else times


def _check_covers(like: xr.Dataset, run: xr.Dataset) -> None:
    if missing := set(like.data_vars) - set(run.data_vars):
        raise ValueError(f"it lacks the series {missing.pop()}, which the reference member has.")
    own, wanted = run["time"].values, like["time"].values
    if own[0] > wanted[0] + 1e-6 or own[-1] < wanted[-1] - 1e-6:
        raise ValueError(
            f"it runs from time {own[0]:g} to {own[-1]:g}, "
            f"but the reference member from {wanted[0]:g} to {wanted[-1]:g}."
        )


def _files_in(path: Path) -> list[Path]:
    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    return [file for file in files if file.suffix != ".pyc"]


def _modules(path: Path) -> list[Path]:
    """A Python file, and the modules and packages beside it that it imports, directly or through them."""
    files = [path]
    for file in files:
        lines = re.findall(
            r".*(?:\b|_)import(?:\b|_).*", file.read_text("utf-8", "replace").replace("\\\n", " ")
        )
        for word in sorted(set(re.findall(r"\w+", " ".join(lines))) - {"belkit"}):
            found = *path.parent.glob(f"{word}.py"), *sorted(path.parent.glob(f"{word}/**/*.py"))
            files += [each for each in found if each not in files]
    return files


@lru_cache(maxsize=1)
def _load(path: Path, source: bytes, inputs: tuple[Path, ...], checksum: str) -> ModuleType:
    """The user's file as a module. A worker outlives edits and studies, so it imports the neighbours afresh."""
    beside = [each.relative_to(path.parent) for each in inputs if each.is_relative_to(path.parent)]
    own = {each.parts[0].removesuffix(".py") for each in beside if each.suffix == ".py"}
    paths = set(map(os.path.abspath, inputs))
    for name, loaded in list(sys.modules.items()):
        if name.partition(".")[0] in own or os.path.abspath(getattr(loaded, "__file__", None) or "") in paths:
            del sys.modules[name]
    sys.path.insert(0, str(path.parent))
    module = sys.modules["belkit_simulator"] = ModuleType("belkit_simulator")
    module.__file__ = str(path)
    exec(compile(source, path, "exec"), vars(module))
    return module
