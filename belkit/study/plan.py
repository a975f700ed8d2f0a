"""A study's plan: its instruments and its forecasts, as outputs with places and times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from belkit.study.dates import on_the_clock
from belkit.study.observations import data_labels, read_measurements
from belkit.study.outputs import Output, make_output
from belkit.study.quantities import QUANTITIES, Quantity, quantities_of
from belkit.study.settings import Entry, Monitor
from belkit.study.surveys import observed_survey_data, read_survey_data, with_observed_maps

if TYPE_CHECKING:
    from belkit.study.study import Study

# Whole years and dates may differ by this much (years), for leap days.
_DAYS = 0.005


@dataclass(frozen=True, eq=False)
class Plan:
    """`forecasts` make `h`, in which a map stands as its plume's area. `maps` are those forecasts that are maps.

    `measured` holds real observations, with the columns value and noise, by (quantity, time).
    """

    instruments: tuple[Output, ...]
    forecasts: tuple[Output, ...]
    maps: tuple[Output, ...]
    measured: pd.DataFrame | None
    notes: tuple[str, ...]

    @property
    def outputs(self) -> tuple[Output, ...]:
        return *self.instruments, *self.forecasts

    def data(self, runs: xr.Dataset) -> pd.DataFrame:
        """What the instruments would record in each of the runs, free of noise: `d`."""
        frames = [
            read_survey_data(each, runs) if each.quantity.kind == "map" else each.read(runs)
            for each in self.instruments
        ]
        return pd.concat(frames, axis=1)

    def predictions(self, runs: xr.Dataset) -> pd.DataFrame:
        """The forecast quantities in each of the runs: `h`."""
        return pd.concat([each.read(runs) for each in self.forecasts], axis=1)


def make_plan(study: "Study", monitoring: Sequence[Monitor] = ()) -> Plan:
    """The study's own plan or, with `monitoring`, a trial of other instruments, for which nothing was observed."""
    settings = study.settings
    listed = (
        settings.monitoring if study.kind == "aquifer" or "monitoring" in settings.model_fields_set else ()
    )
    observations = None if monitoring else settings.observations
    instruments = resolve(study, monitoring or listed, "monitoring", timed=not observations)
    asked = resolve(study, settings.forecasts or _usual_forecasts(study), "forecasts")
    forecasts = [_area_of(each) if each.quantity.kind == "map" else each for each in asked]
    _refuse_twins("monitoring", instruments, data_labels)
    _refuse_twins("forecasts", forecasts, lambda output: output.labels)

    tables: list[pd.DataFrame] = []
    notes: list[str] = []
    if observations:
        instruments, table, notes = read_measurements(
            observations, study.folder, settings.start_date, instruments
        )
        tables.append(table)
    surveyed = [each for each in instruments if each.observed is not None]
    tables = [observed_survey_data(each).to_frame("value").assign(noise=np.nan) for each in surveyed] + tables
    measured = pd.concat(tables).groupby(level=[0, 1], sort=False).first() if tables else None
    if study.kind == "simulator":
        refuse_times_outside(study.reference()["time"].values, [*instruments, *forecasts])
    maps = tuple(each for each in asked if each.quantity.kind == "map")
    return Plan(tuple(instruments), tuple(forecasts), maps, measured, tuple(notes))


def resolve(study: "Study", entries: Sequence[Entry], section: str, timed: bool = True) -> list[Output]:
    """Entries as outputs, whose times a table will bring unless they are `timed`. An error names its entry."""
    site = study.site if study.kind == "aquifer" else None
    quantities = QUANTITIES if site else quantities_of(study.reference())
    outputs = []
    for position, entry in enumerate(entries, 1):
        try:
            output = make_output(
                entry, quantities, lambda *asked: _usual_times(study, *asked), study.folder, site
            )
            has_files = getattr(entry, "observations", None)
            outputs.append(with_observed_maps(output.until_its_end() if timed or has_files else output))
        except ValueError as error:
            raise ValueError(f"{section}.{position} ({entry.name or entry.quantity}): {error}") from None
    return outputs


def _usual_forecasts(study: "Study") -> list[Entry]:
    if study.kind == "simulator":
        monitored = {entry.quantity for entry in study.settings.monitoring}
        names = list(quantities_of(study.reference()))
        return [Entry(quantity=name) for name in [name for name in names if name not in monitored] or names]
    return [
        Entry(quantity=name)
        for name in (["leaked", "well_leaked"] if study.settings.legacy_wells else ["leaked"])
    ]


def _usual_times(study: "Study", entry: Entry, quantity: Quantity) -> np.ndarray:
    """The times of an entry that gives none. Monitoring ends when the decision is due, unless it says otherwise."""
    if study.kind == "simulator":
        times = study.reference()["time"].values
    elif quantity.kind == "series":
        times = np.array(study.usual_recording.times)
    elif not isinstance(entry, Monitor):
        times = on_the_clock([study.site.injection_end, study.end_year])
    else:
        logged = entry.quantity == "saturation" and entry.x is None
        times = np.array(study.usual_recording.years if logged else study.usual_recording.surveys)
    if not isinstance(entry, Monitor) or entry.until or study.decision_year is None:
        return times
    early = times[times <= study.decision_year + 1e-9]
    return on_the_clock([*early, study.decision_year]) if study.decision_year else times


def _area_of(output: Output) -> Output:
    entry = output.entry.model_copy(update={"quantity": "plume_area", "name": f"{output.name} area"})
    return replace(output, entry=entry, quantity=QUANTITIES["plume_area"])


def _refuse_twins(section: str, outputs: list[Output], labels_of: Callable[[Output], list[str]]) -> None:
    labels = pd.Index([label for output in outputs for label in labels_of(output)])
    if labels.has_duplicates:
        twin = labels[labels.duplicated()][0]
        raise ValueError(f"{section} has {twin} twice. Make them one entry, or give each its own name.")


def refuse_times_outside(times: np.ndarray, outputs: Sequence[Output]) -> None:
    """Another simulator gives its series from the first of these `times` to the last."""
    for output in outputs:
        outside = output.times[(output.times < times[0] - _DAYS) | (output.times > times[-1] + _DAYS)]
        if outside.size:
            raise ValueError(
                f"{output.name} is wanted at time {outside[0]:g}, "
                f"but the simulator runs from {times[0]:g} to {times[-1]:g}."
            )
