"""A study's plan: its instruments, its forecasts and the decision's terms, as outputs with places and times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from belkit.study.evidence.observations import data_labels, read_measurements
from belkit.study.evidence.surveys import observed_survey_data, read_survey_data, with_observed_maps
from belkit.study.forward.ensemble import Ensemble
from belkit.study.forward.model import ForwardModel, Request
from belkit.study.quantities.capacity import Capacity, capacity
from belkit.study.quantities.catalogue import quantities_of
from belkit.study.quantities.outputs import Output, make_output
from belkit.study.quantities.terms import Terms
from belkit.study.settings.sections import Entry, Monitor, Settings
from belkit.study.settings.study_file import make_settings


@dataclass(frozen=True, eq=False)
class Plan:
    """What is read of every member.

    forecasts: they make `h`, in which a map stands as its area. `maps` are the forecasts that are maps.
    arrivals: whether CO2 has reached each legacy well and fault, and has left each polygon.
    measured: real observations, with the columns value and noise, by (quantity, time).
    """

    instruments: tuple[Output, ...]
    forecasts: tuple[Output, ...] = ()
    maps: tuple[Output, ...] = ()
    arrivals: tuple[Output, ...] = ()
    terms: Terms = Terms({}, ())  # noqa: RUF009
    measured: pd.DataFrame | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings, model: ForwardModel, folder: Path) -> "Plan":
        entries = _Entries(settings, model, folder)
        instruments, measured, notes = entries.observed(entries.listed_monitoring)
        forecasts, maps = entries.forecasts()
        terms = Terms.of(settings.decision, forecasts, model, folder)
        limits = terms.limits(settings.decision)
        forecasts = [
            Capacity.of(each, terms, limits) if each.quantity.read is capacity else each for each in forecasts
        ]
        arrivals = entries.arrivals(forecasts)
        return cls(
            tuple(instruments), tuple(forecasts), tuple(maps), tuple(arrivals), terms, measured, tuple(notes)
        )

    @classmethod
    def trial(
        cls, monitoring: Sequence[Any], settings: Settings, model: ForwardModel, folder: Path
    ) -> "Plan":
        """Other instruments alone, with which nothing has been observed. Each is a dict, a Monitor or an Output."""
        given = [dict(each) for each in monitoring if not isinstance(each, Output)]
        entries = make_settings({"monitoring": given, "start_date": settings.start_date}).monitoring
        entries = tuple(each.model_copy(update={"observations": None}) for each in entries)
        instruments = [replace(each, observed=None) for each in monitoring if isinstance(each, Output)]
        instruments += _Entries(settings, model, folder).outputs(entries, "monitoring")
        _refuse_twins("monitoring", instruments, data_labels)
        return cls(tuple(each for each in instruments if each.times.size))

    @property
    def outputs(self) -> tuple[Output, ...]:
        return *self.instruments, *self.forecasts

    @property
    def capacity(self) -> Capacity | None:
        return next((each for each in self.forecasts if isinstance(each, Capacity)), None)

    def offers(self, variable: str) -> bool:
        """Whether the runs have a variable, such as "reached"."""
        return any(variable in each.model.offers for each in self.outputs)

    @cached_property
    def requests(self) -> list[Request]:
        return [each.request for each in (*self.outputs, *self.maps, *self.arrivals)] + self.terms.requests

    def recorded(self, members: Ensemble) -> Ensemble:
        """These members, with all that the plan reads of them."""
        return members.recording(self.requests, usual=bool(self.forecasts))

    def open(self, members: Ensemble) -> xr.Dataset:
        return self.recorded(members).open(as_maps=False)

    def data(self, runs: xr.Dataset) -> pd.DataFrame:
        """What the instruments would record in each of the runs, free of noise: `d`."""
        frames = [
            read_survey_data(each, runs) if each.is_map else each.read(runs) for each in self.instruments
        ]
        none = pd.MultiIndex.from_arrays([[], []], names=["quantity", "time"])
        return (
            pd.concat(frames, axis=1)
            if frames
            else pd.DataFrame(index=runs.indexes["member"], columns=none, dtype=float)
        )

    def predictions(self, runs: xr.Dataset) -> pd.DataFrame:
        """The forecast quantities in each of the runs: `h`."""
        return pd.concat([each.read(runs) for each in self.forecasts], axis=1)

    def data_of(self, members: Ensemble) -> pd.DataFrame:
        return self.data(self.open(members))

    def predictions_of(self, members: Ensemble) -> pd.DataFrame:
        return self.predictions(self.open(members))


def reported_times(output: Output) -> np.ndarray:
    """The times that a forecast lists, or else the end of injection, or the middle time, and the last."""
    if output.entry.times:
        return output.times
    early = abs(output.times - output.model.usual_times("milestones")[0]).argmin()
    return np.unique(output.times[[early, -1]])


@dataclass(frozen=True)
class _Entries:
    """Turns a study's entries into outputs."""

    settings: Settings
    model: ForwardModel
    folder: Path

    def outputs(self, entries: Sequence[Entry], section: str, timed: bool = True) -> list[Output]:
        """A table will bring their times unless they are `timed`. An error names its entry."""
        quantities, due, outputs = (
            quantities_of(self.model),
            self.model.decision_year(self.settings.decision),
            [],
        )
        for position, entry in enumerate(entries, 1):
            try:
                output = make_output(entry, quantities, self.model, self.folder, due)
                if isinstance(entry, Monitor) and output.quantity.read is capacity:
                    raise ValueError("no instrument measures capacity. List it under [[forecasts]].")
                has_files = getattr(entry, "observations", None)
                outputs.append(with_observed_maps(output.until_its_end() if timed or has_files else output))
            except ValueError as error:
                raise ValueError(f"{section}.{position} ({entry.name or entry.quantity}): {error}") from None
        return outputs

    @property
    def listed_monitoring(self) -> tuple[Monitor, ...]:
        """The built-in instruments serve only a model that has them."""
        is_stated = "monitoring" in self.settings.model_fields_set
        return self.settings.monitoring if is_stated or "saturation" in self.model.offers else ()

    def observed(self, monitoring: Sequence[Monitor]) -> tuple[list[Output], pd.DataFrame | None, list[str]]:
        """The instruments at the times of their observations, those observations, and notes on them."""
        source, tables, notes = self.settings.observations, [], list[str]()
        instruments = self.outputs(monitoring, "monitoring", timed=not source)
        _refuse_twins("monitoring", instruments, data_labels)
        if source:
            if not instruments:
                raise ValueError(
                    "There are observations. Say under [[monitoring]] which instruments made them."
                )
            instruments, table, notes = read_measurements(
                source, self.folder, self.settings.start_date, instruments
            )
            tables.append(table)
        surveyed = [each for each in instruments if each.observed is not None]
        tables = [
            observed_survey_data(each).to_frame("value").assign(noise=np.nan) for each in surveyed
        ] + tables
        measured = pd.concat(tables).groupby(level=[0, 1], sort=False).first() if tables else None
        return [each for each in instruments if each.times.size], measured, notes

    def forecasts(self) -> tuple[list[Output], list[Output]]:
        """The forecasts that are numbers, and those that are maps."""
        monitored = {entry.quantity for entry in self.listed_monitoring}
        usual = (
            [name for name in self.model.series if name not in monitored]
            or self.model.series
            or self.model.escapes
        )
        asked = self.outputs(self.settings.forecasts or [Entry(quantity=name) for name in usual], "forecasts")
        names, numbers, maps = [each.name for each in asked], [], []
        for each in asked:
            if each.quantity.area:
                entry = each.entry.model_copy(update={"name": f"{each.name} area"})
                numbers.append(replace(each, entry=entry, quantity=each.quantity.area))
                maps.append(each)
            else:
                numbers.append(replace(each, has_twin=names.count(each.name) > 1))
            if each.quantity.mapped:
                maps.append(replace(each, quantity=each.quantity.mapped, times=reported_times(each)))
        _refuse_twins("forecasts", numbers, lambda output: output.labels)
        return numbers, maps

    def arrivals(self, forecasts: list[Output]) -> list[Output]:
        if not self.model.grid or "reached" not in self.model.offers:
            return []
        aquifer = self.model.grid.aquifer
        places: list[dict] = [{"name": old.name, "x": old.x, "y": old.y} for old in aquifer.legacy_wells]
        for position, fault in enumerate(aquifer.faults, 1):
            places.append({"name": f"fault {position}", "line": np.asarray(fault.points).tolist()})
        polygons = {each.entry.polygon: each.name for each in reversed(forecasts) if each.polygon is not None}
        places += [
            {"name": f"the edge of the polygon of “{name}”", "polygon": shape}
            for shape, name in polygons.items()
        ]
        usual = self.model.usual_times("series")
        years = np.unique(np.where(usual > 2, usual.round(), usual).clip(max=usual[-1]))
        outputs = self.outputs([Entry(quantity="arrived", **place) for place in places], "arrivals")
        return [replace(each, times=years) for each in outputs]


def _refuse_twins(section: str, outputs: list[Output], labels_of: Callable[[Output], list[str]]) -> None:
    labels = pd.Index([label for output in outputs for label in labels_of(output)])
    if labels.has_duplicates:
        twin = labels[labels.duplicated()][0]
        raise ValueError(f"{section} has {twin} twice. Make them one entry, or give each its own name.")
