"""Reading a monitoring plan's data out of stored members. No plan needs a new simulation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from belkit.io.ensembles import Table
from belkit.io.source import Source
from belkit.io.times import Clock
from belkit.study.experiment import Experiment
from belkit.study.measurements import on_columns, read_single
from belkit.study.settings import Monitor

PA_PER_MPA = 1e6


def read_instrument(
    experiment: Experiment, monitor: Monitor, sources: Sequence[xr.Dataset]
) -> list[pd.DataFrame]:
    """What one instrument records, free of noise, in each of `sources`, whose maps are along `cell`."""
    base = experiment.prior.base
    times = experiment.survey_years
    if monitor.quantity == "saturation" and monitor.x is None:
        times, names = experiment.years, [f"saturation {site} [-]" for site in experiment.sites]
        records = [source["well_saturation"].values for source in sources]
    elif monitor.quantity == "plume":
        cells = np.flatnonzero(np.any([_ever(source["saturation"]) for source in sources], axis=0))
        thickness = np.asarray(base.thickness)[base.inside]
        names = [f"CO2 column at {base.place(cell)} [m]" for cell in cells]
        records = [_at(source["saturation"], cells) * thickness[cells, None] for source in sources]
    else:
        places = [(well.x, well.y) for well in experiment.wells]
        if monitor.x is not None and monitor.y is not None:
            places = [(monitor.x, monitor.y)]
        cells = np.unique([base.cell(x, y, "The monitoring well") for x, y in places])
        name, unit, scale = (
            ("overpressure", "MPa", PA_PER_MPA) if monitor.quantity == "pressure" else ("saturation", "-", 1)
        )
        names = [f"{name} at {base.place(cell)} [{unit}]" for cell in cells]
        records = [_at(source[name], cells) / scale for source in sources]
    kept = times <= (monitor.until or np.inf) + 1e-9
    if not kept.any():
        raise ValueError(
            f"Monitoring until year {monitor.until:g} ends before the first record, in year {times[0]:g}."
        )
    columns = pd.MultiIndex.from_product([names, times[kept]], names=["quantity", "time"])
    frames = [pd.DataFrame(record[..., kept].reshape(len(record), -1), columns=columns) for record in records]
    return [frame.rename_axis(index="member") for frame in frames]


def read_observations(source: Source, folder: Path, d: pd.DataFrame) -> tuple[pd.Series, pd.Series, tuple]:
    """Real measurements on `d`'s columns, NaN in gaps; their noise where the file gives it; and notes."""
    notes: list[str] = []
    observed = read_single(source, folder, Clock("year"))
    d_obs, noise = on_columns(observed, Table(d, None, "", True, True, ()), source, Source(), notes)
    if gaps := d_obs.isna().sum():
        notes.append(f"{gaps} of {len(d_obs)} data values have no observation and were skipped.")
    return d_obs, noise, tuple(notes)


def _at(maps: xr.DataArray, cells: np.ndarray) -> np.ndarray:
    """(members, cells, surveys)"""
    return maps.isel(cell=cells).values.transpose(0, 2, 1).astype(float)


def _ever(saturation: xr.DataArray) -> np.ndarray:
    """The cells that hold CO2 at the last survey, in any member."""
    return saturation.isel(survey=-1).values.max(axis=0) > 1e-3
