"""Another simulator as the forward model: a user's function from a member's drawn values to series and maps."""

import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from belkit.io.names import no_such
from belkit.io.tables.times import Clock, unit_of_time
from belkit.markers import is_marker
from belkit.study.forward.grid import Grid
from belkit.study.forward.model import ForwardModel, Record, Request, checksum_of, named_once
from belkit.study.forward.user_code import UserFunction
from belkit.study.prior.members import Member
from belkit.study.settings.dates import on_the_clock, years_since
from belkit.study.settings.distributions import substitute
from belkit.study.settings.sections import DecisionSettings, Settings

_MOST_TIMES = 4000
# Unless the study says otherwise, a member hangs once it has taken the longer of these: seconds, and reference runs.
_PATIENCE = 30.0, 30
_OUR_NAMES = {"member", "drawn", "parameter", "survey", "cell", "x", "y"}
# belkit's own code that decides such a member's numbers.
EXTERNAL_CODE = (
    "markers.py",
    "io/tables/times.py",
    "study/prior/members.py",
    *(f"study/settings/{name}.py" for name in ("dates", "distributions")),
    *(f"study/forward/{name}.py" for name in ("external", "user_code")),
)


@dataclass(frozen=True, eq=False)
class ExternalModel(ForwardModel):
    """`like` is the reference member's run, which shows what the simulator gives, and when.

    Once it is known, every member's series are kept at its times and at many in between, and maps at its times.
    """

    function: UserFunction
    parameters: dict[str, Any]
    start_date: date | None
    member_timeout: float | None
    change: dict[str, Any] = field(default_factory=dict)
    like: xr.Dataset | None = None

    escapes = ("leaked",)
    end = np.inf
    own_process = True

    @classmethod
    def read_file(cls, settings: Settings, folder: Path) -> "ExternalModel":
        """The model that a study's `simulator` names."""
        function = UserFunction.read(settings, folder)
        return cls(function, settings.parameters, settings.start_date, settings.member_timeout)

    def run(self, member: Member) -> Record:
        simulate, started = self.function.load(), time.monotonic()
        run = self._in_years(
            self._checked(simulate(substitute(self.parameters, member) | deepcopy(self.change)))
        )
        if self.like is None:
            run.attrs = {"seconds": time.monotonic() - started}
        like = run if self.like is None else self.like
        _check_covers(like, run)
        times = like["time"].values
        dense = times if self.like is None else _many_between(times)
        kept = xr.Dataset(coords={"time": dense}, attrs=run.attrs if self.like is None else {})
        for name in like.data_vars:
            values = run[name].values.astype(float)
            if name == "plume" and values.ndim == 3:
                grid = self.grid or Grid.of_map(run["plume"].max("time"))
                if values.shape[1:] != grid.aquifer.inside.shape:
                    raise ValueError("its plume is on other cells than the reference member's.")
                values, dims, at = values[:, grid.aquifer.inside], ("survey", "cell"), times
                kept = kept.assign_coords(grid.coordinates() | {"survey": times})
            else:
                dims, at = ("time",), dense  # type: ignore[assignment]
            self._refuse_markers(str(name), values)
            kept[name] = dims, _interpolated(values, run["time"].values, at), run[name].attrs
        return {"run": kept}

    def label(self, records: list[Record]) -> xr.Dataset:
        first = records[0]["run"]
        stacked = {
            name: (
                ("member", *values.dims),
                np.stack([each["run"][name].values for each in records]),
                values.attrs,
            )
            for name, values in first.data_vars.items()
        }
        return xr.Dataset(stacked, first.coords, first.attrs)

    def read(self, request: Request, runs: xr.Dataset) -> np.ndarray:
        own = runs["survey" if "survey" in runs[request.names[0]].dims else "time"].values
        times = np.array(request.times)
        if request.since is not None:
            times = np.unique(np.clip([*own, np.inf], request.since, times[-1]))
        _refuse_times_outside(own, times[np.isfinite(times)])

        def variable(name: str) -> np.ndarray:
            return _interpolated(runs[name].values.swapaxes(0, 1), own, times).swapaxes(0, 1)

        values = request.read({name: variable(name) for name in request.names})
        return values if request.since is None else values.reshape(len(values), -1).max(axis=1, keepdims=True)

    def keeping(self, requests: Sequence[Request], usual: bool, stored: Sequence[tuple[Any, bool]]) -> Self:
        # A bad time is an error before the long wait.
        for request in requests:
            assert self.like is not None
            self.read(request, self.like.expand_dims("member"))
        return self

    def tried(self, run_reference: Callable[[ForwardModel], xr.Dataset]) -> Self:
        run = run_reference(replace(self, like=None)).isel(member=0, drop=True)
        return replace(self, like=run.drop_dims("parameter").load())

    def as_asked(self, runs: xr.Dataset, requests: Sequence[Request]) -> xr.Dataset:
        return runs.sel(time=self.usual_times("series"))

    def usual_times(self, kind: str) -> np.ndarray:
        assert self.like is not None
        times = self.like["time"].values
        return np.unique(times[[len(times) // 2, -1]]) if kind == "milestones" else times

    def alternatives(self, decision: DecisionSettings) -> dict[str, Any]:
        if "extra_years" in decision.model_fields_set:
            raise ValueError("extra_years would be ignored by another simulator. List its alternatives.")
        named: list[tuple[str, Any]] = [("as planned", None)]
        for each in decision.alternatives:
            if not each.parameters or each.wells or each.rate is not None or each.years is not None:
                raise ValueError(
                    "With another simulator, an alternative sets its parameters: { parameters = { rate = 2 } }."
                )
            for name in each.parameters.keys() - self.parameters:
                raise ValueError(f"In an alternative, {no_such('parameter', name, self.parameters)}")
            described = ", ".join(f"{name} = {value}" for name, value in each.parameters.items())
            named.append((each.name or described, each.parameters))
        return named_once(named)

    def changed(self, change: Any) -> Self:
        return replace(self, change=change)

    @property
    def series(self) -> dict[str, dict[str, Any]]:  # type: ignore[override]
        assert self.like is not None
        return {
            str(name): values.attrs for name, values in self.like.data_vars.items() if "time" in values.dims
        }

    @property
    def offers(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset(["plume"] if self.grid else [])

    @cached_property
    def grid(self) -> Grid | None:  # type: ignore[override]
        if self.like is None or "cell" not in self.like.dims:
            return None
        example = xr.DataArray(np.nan, {"y": self.like["y"].values, "x": self.like["x"].values}, ("y", "x"))
        example.values.flat[self.like["cell"].values] = 0
        return Grid.of_map(example.assign_attrs({"crs": self.like["plume"].attrs.get("crs", "")}))

    @property
    def timeout(self) -> float | None:
        seconds, runs = _PATIENCE
        usual = None if self.like is None else max(seconds, runs * float(self.like.attrs["seconds"]))
        return self.member_timeout or usual

    @property
    def inputs_read(self) -> tuple[Path, ...]:
        return self.function.inputs

    @property
    def description(self) -> dict[str, Any]:
        return {
            "simulator": self.function.name,
            "code_sha256": checksum_of(*EXTERNAL_CODE),
            "inputs_sha256": self.function.inputs_sha256,
            "parameters": self.parameters,
            "start_date": self.start_date,
            "change": self.change,
        }

    def _checked(self, run: Any) -> xr.Dataset:
        if not (isinstance(run, xr.Dataset) and "time" in run.coords and run.data_vars):
            raise ValueError(
                f"{self.function.name} must return an xarray.Dataset of series with a coordinate `time`."
            )
        for name, values in run.data_vars.items():
            is_map = name == "plume" and set(values.dims) == {"time", "y", "x"} <= set(run.coords)
            if name in _OUR_NAMES:
                raise ValueError(f"A series may not be called {name!r}. Give it another name.")
            if values.dims != ("time",) and not is_map:
                raise ValueError(
                    f"{name} has the dimensions {values.dims}, but must be a series over time alone. "
                    "Only plume may be maps, with the coordinates time, y and x."
                )
            if is_map:
                if values.attrs.get("units", "m") not in ("m", "metre", "metres", "meter", "meters"):
                    raise ValueError(f"plume is in {values.attrs['units']}, but must be the CO2 column in m.")
                run = run.transpose("time", "y", "x", ...).sortby(["y", "x"])
        return run

    def _in_years(self, run: xr.Dataset) -> xr.Dataset:
        """The run over years that rise. Of steps that were written with one time, the last counts."""
        unit = str(run["time"].attrs.get("units", "years"))
        times = xr.decode_cf(run[["time"]], decode_timedelta=False)["time"].values
        if times.dtype.kind == "M":
            times = years_since(self.start_date, times)
        elif times.dtype.kind == "m":
            times = Clock("years").convert(times / np.timedelta64(1, "s"), "seconds")[0]
        elif times.dtype.kind in "iuf":
            times = Clock("years").convert(times.astype(float), unit_of_time(unit) or unit)[0]
        if times.dtype.kind != "f" or not (np.diff(times) >= 0).all():
            raise ValueError("time must be numbers or dates, and never fall.")
        years = np.round(times, 9)
        last = np.append(np.diff(years) > 0, True)
        return run.isel(time=last).assign_coords(time=years[last])

    def _refuse_markers(self, name: str, values: np.ndarray) -> None:
        if not np.isfinite(values).all():
            raise ValueError(f"The simulator's {name} has values that are not numbers.")
        if is_marker(values, None if self.like is None else self.like[name].values):
            largest = values.flat[np.abs(values).argmax()]
            raise ValueError(f"The simulator's {name} holds a failed run's marker. It reaches {largest:g}.")


def _many_between(times: np.ndarray) -> np.ndarray:
    """The reference's times and many in between, since members may have steps of their own."""
    parts = int(np.clip(_MOST_TIMES // len(times), 1, 32))
    return on_the_clock(np.linspace(times[:-1], times[1:], parts + 1)) if len(times) > 1 else times


def _interpolated(values: np.ndarray, own: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`values` (own, ...) at other times: linear between their own, and level beyond them."""
    position = np.interp(np.minimum(times, own[-1]), own, np.arange(len(own)))
    before, share = position.astype(int), (position % 1).reshape(-1, *[1] * (values.ndim - 1))
    return values[before] + share * (values[np.ceil(position).astype(int)] - values[before])


def _slack(year: float) -> float:
    """How far a rounded time, or one in years of 365 days, may lie from the year that it stands for."""
    return max(0.005, 0.001 * year)


def _refuse_times_outside(own: np.ndarray, times: np.ndarray) -> None:
    outside = times[(times < own[0] - _slack(own[0])) | (times > own[-1] + _slack(own[-1]))]
    if outside.size:
        raise ValueError(
            f"Time {outside[0]:g} is asked for, but the simulator runs from {own[0]:g} to {own[-1]:g}."
        )


def _check_covers(like: xr.Dataset, run: xr.Dataset) -> None:
    """A member's first step may be longer than the reference's, but it must run as far."""
    if missing := set(like.data_vars) - set(run.data_vars):
        raise ValueError(f"it lacks the series {missing.pop()}, which the reference member has.")
    own, wanted = run["time"].values, like["time"].values
    latest_start = max(wanted[0] + _slack(wanted[0]), 1.01 * np.diff(own).max(initial=0))
    if own[0] > latest_start or own[-1] < wanted[-1] - _slack(wanted[-1]):
        raise ValueError(
            f"it runs from time {own[0]:g} to {own[-1]:g}, "
            f"but the reference member from {wanted[0]:g} to {wanted[-1]:g}."
        )
