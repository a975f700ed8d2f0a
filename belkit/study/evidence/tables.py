"""A study's evidence from its tables, matched to each other."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from belkit.io.ensembles import read_parameters, read_single, read_table
from belkit.io.names import matches, no_such, split_unit
from belkit.io.source import Source
from belkit.io.tables.form import Table, columns_of, describe, labels_of, one_unit
from belkit.io.tables.matching import find_member, place, positions, same_members
from belkit.io.tables.times import Clock, is_dated, split_times
from belkit.messages import blaming, few
from belkit.stats.inputs import failed_members, require_enough
from belkit.study.evidence.evidence import Evidence
from belkit.study.settings.tables import TableSettings

_MOST_REPORTED = 400


def load_tables(settings: TableSettings, folder: Path, seed: int = 0) -> tuple[Evidence, pd.DataFrame]:
    """The evidence before a noise level is chosen, and the members' parameters. Paths are relative to `folder`."""
    folder, clock = Path(folder), Clock(settings.time_unit, settings.days_per_year)
    observed = None
    if settings.observations.path:
        observed = read_single(settings.observations, folder, clock, settings.data.quantities)
    data = _ensemble(settings.data, folder, clock, observed, settings.interpolate)
    forecasts = _ensemble(settings.forecasts, folder, clock)
    tables = {"data": data, "forecasts": forecasts}
    if settings.parameters:
        tables["parameters"] = read_parameters(settings.parameters, folder)
    notes = [f"{title.capitalize()}: {note}" for title, table in tables.items() for note in table.notes]
    frames = _matched(tables, notes)

    if observed is None:
        d_obs, truth = _hold_out(frames, settings.observations, notes)
        deviations = d_obs * np.nan
    else:
        d_obs, deviations = _on_columns(observed, settings.observations, data, settings.data, notes)
        truth = None
    if settings.truth:
        known = read_single(settings.truth, folder, clock, settings.forecasts.quantities)
        truth = _on_columns(known, settings.truth, forecasts, None, notes)[0]
    measured = d_obs.notna().to_numpy()
    frames = _without_failed(frames | {"data": frames["data"].loc[:, measured]}, settings.drop_failed, notes)
    d = _titled(frames["data"].reindex(columns=d_obs.index), settings.data, observed)
    h = _titled(frames["forecasts"], settings.forecasts, None)
    stated = _stated_noise(settings, data, measured, folder, clock)
    covariance = settings.covariance and _covariance(settings.covariance, folder, clock, d_obs, settings.data)
    evidence = Evidence.of(
        d,
        pd.DataFrame({"value": d_obs, "noise": np.where(np.isnan(stated), deviations, stated)}),
        groups=d.columns.get_level_values(0),
        notes=notes,
        covariance=covariance,
        h=h,
        real=observed is not None,
        truth=None if truth is None else truth.set_axis(h.columns).rename("truth"),
        reported=_middle_and_last(h.columns),
        seed=seed,
        time_label=_time_label(data, forecasts, settings.time_unit),
    )
    return evidence, frames.get("parameters", pd.DataFrame(index=d.index))


def _middle_and_last(columns: pd.MultiIndex) -> np.ndarray:
    """The positions of those two times of each quantity."""
    positions = pd.Series(np.arange(len(columns))).groupby(columns.codes[0], sort=False)
    return pd.unique(np.array([k for _, own in positions for k in own.iloc[[len(own) // 2, -1]]]))[
        :_MOST_REPORTED
    ]


def _ensemble(
    source: Source, folder: Path, clock: Clock, observed: Table | None = None, force: bool = False
) -> Table:
    """An ensemble with its columns in order. If it must be interpolated, it is to the observed times."""
    times = observed.values.columns.unique("time").dropna() if observed and observed.labelled else []
    table = read_table(source, folder, clock=clock, at=np.sort(times) if len(times) else None, force=force)
    quantities, times = labels_of(table.values.columns)
    return replace(table, values=table.values.iloc[:, np.lexsort((times, pd.factorize(quantities)[0]))])


def _matched(tables: dict[str, Table], notes: list[str]) -> dict[str, pd.DataFrame]:
    """The tables with one spelling of members' names: that of the first table that has any."""
    lead = next((title for title in tables if tables[title].named), "data")
    frames = {title: same_members(table, tables[lead], (title, lead)) for title, table in tables.items()}
    if unnamed := [title for title, table in tables.items() if not table.named]:
        notes.append(f"Members have no names in the {' and '.join(unnamed)}, so they were matched by order.")
    return frames


def _on_columns(
    single: Table, source: Source, ensemble: Table, selection: Source | None, notes: list[str]
) -> tuple[pd.Series, pd.Series]:
    """`single`'s values and standard deviations on the ensemble's columns, NaN where it has none."""
    with blaming(source.path):
        position, more = place(single, ensemble, selection)
    notes += [f"{source.path}: {note}" for note in more]
    values, noise = (
        pd.Series(np.append(np.asarray(frame), np.nan)[position], ensemble.values.columns)
        for frame in (single.values, single.noise)
    )
    return values, noise


def _stated_noise(
    settings: TableSettings, data: Table, measured: np.ndarray, folder: Path, clock: Clock
) -> np.ndarray:
    """The standard deviation that the setting `noise` gives for each of the data's columns, or NaN."""
    noise, stated = settings.noise, np.full(len(measured), np.nan)
    if isinstance(noise, Source):
        table = read_single(noise, folder, clock, settings.data.quantities)
        if table.percent or (table.values < 0).any(axis=None):
            raise ValueError(f"In {noise.path}, the noise is negative or in percent. Use the values' unit.")
        stated[:] = _on_columns(table, noise, data, settings.data, [])[0]
    elif isinstance(noise, dict):
        codes, quantities = pd.factorize(labels_of(data.values.columns)[0])
        for pattern, deviation in noise.items():
            fitting = np.array([matches(name, pattern) for name in quantities])
            if not fitting.any():
                raise ValueError(f"Under noise, {no_such('quantity', pattern, quantities)}")
            stated[fitting[codes]] = deviation
    elif isinstance(noise, tuple):
        if len(noise) not in (len(measured), measured.sum()):
            raise ValueError(f"noise has {len(noise)} numbers, but the data have {len(measured)} values.")
        stated[measured | (len(noise) == len(measured))] = noise
    elif noise is not None:
        stated[:] = noise
    return stated


def _covariance(source: Source, folder: Path, clock: Clock, d_obs: pd.Series, data: Source) -> np.ndarray:
    """The covariance of the values of `d_obs` that are not gaps. With no labels, it is in `d_obs`'s order."""
    table = read_table(source, folder, clock=clock, known=data.quantities)
    matrix, labels, measured = table.values.to_numpy(float), table.values.columns, d_obs.index[d_obs.notna()]
    with blaming(source.path):
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"the matrix is {matrix.shape[0]} x {matrix.shape[1]}. A covariance is square.")
        if table.labelled:
            names, times, unit = split_times(list(map(str, table.values.index)), source.date_format)
            rows = (
                positions(labels, columns_of(names, clock.convert(times, unit)[0])) if table.named else [-1]
            )
            matrix, index = matrix[rows] if min(rows) >= 0 else matrix, positions(measured, labels)
            if (index < 0).any():
                raise ValueError(f"there is nothing for {few(map(describe, measured[index < 0]), 3)}.")
        elif len(matrix) in (len(d_obs), len(measured)):
            index = np.flatnonzero(d_obs.notna()) if len(matrix) == len(d_obs) else np.arange(len(matrix))
        else:
            raise ValueError(f"the matrix has {len(matrix)} rows, but the data have {len(d_obs)} values.")
        matrix = matrix[np.ix_(index, index)]
        if not (abs(matrix - matrix.T) <= 1e-6 * np.sqrt(abs(np.outer(*[matrix.diagonal()] * 2)))).all():
            raise ValueError("the matrix has gaps or is not symmetric. Label its rows like its columns.")
    return matrix


def _hold_out(
    frames: dict[str, pd.DataFrame], source: Source, notes: list[str]
) -> tuple[pd.Series, pd.Series]:
    """Remove a member from `frames`, and return its data and its forecasts."""
    assert source.member is not None
    rows = []
    for title in "data", "forecasts":
        with blaming(f"the {title}"):
            member = find_member(source.member, frames[title].index)
            if reason := _failures(frames[title]).get(member):
                raise ValueError(f"member {member} {reason}. Hold out another member.")
        rows.append(frames[title].loc[member])
    for title in frames:
        frames[title] = frames[title].drop(index=member, errors="ignore")
    notes.append(f"Member {member} was held out of the ensemble, to give the observations and the truth.")
    return rows[0], rows[1]


def _failures(frame: pd.DataFrame) -> dict[Any, str]:
    numbers, categories = frame.select_dtypes("number"), frame.select_dtypes("category")
    failed = failed_members(numbers) if numbers.size else {}
    return {member: "lacks a category" for member in frame.index[categories.isna().any(axis=1)]} | failed


def _without_failed(frames: dict[str, pd.DataFrame], drop: bool, notes: list[str]) -> dict[str, pd.DataFrame]:
    """The members that are whole in every table, in the data's order."""
    everyone = pd.Index(dict.fromkeys(member for frame in frames.values() for member in frame.index))
    failed: dict[Any, str] = {}
    for title, frame in frames.items():
        faults = dict.fromkeys(everyone.difference(frame.index, sort=False), "is missing") | _failures(frame)
        failed = {
            member: f"member {member} {fault} in the {title}" for member, fault in faults.items()
        } | failed
    if failed and not drop:
        counts = ", ".join(f"{len(frame)} in the {title}" for title, frame in frames.items())
        uneven = len({len(frame) for frame in frames.values()}) > 1
        opening = f"The numbers of members differ ({counts})" if uneven else "Some members failed"
        causes = "".join(f" {note}" for note in notes if ": In " in note)
        raise ValueError(
            f"{opening}: {few(failed.values(), 5)}. Run them again, or set drop_failed = true under [tables].{causes}"
        )
    if failed:
        notes.append(f"{len(failed)} of {len(everyone)} members were dropped: {'; '.join(failed.values())}.")
    members = frames["data"].index.difference(list(failed), sort=False)
    what = f"The ensemble, without its {len(failed)} failed members," if failed else "The ensemble"
    require_enough(len(members), what)
    return {title: frame.loc[members].rename_axis(index="member") for title, frame in frames.items()}


def _titled(frame: pd.DataFrame, source: Source, observed: Table | None) -> pd.DataFrame:
    """Name a quantity that its file does not: after the observations, or else after the sheet or file."""
    quantities, times = labels_of(frame.columns)
    title = source.sheet or Path(source.path or "").stem.strip("*_-") or "value"
    if observed is not None and len(names := observed.values.columns.unique("quantity")) == 1:
        title = names[0] if split_unit(names[0])[0] else title
    renamed = {
        name: name if split_unit(name)[0] else f"{split_unit(title)[0]} {name}" if name else title
        for name in set(quantities)
    }
    return frame.set_axis(columns_of([renamed[name] for name in quantities], times), axis=1)


def _time_label(data: Table, forecasts: Table, unit: str) -> str:
    with blaming("the forecasts"):
        unit = one_unit(forecasts.time_unit, data.time_unit) or unit
    if any(is_dated(labels_of(table.values.columns)[1]) for table in (data, forecasts)):
        return "Date"
    return f"Time [{unit}]" if unit else "Time" if data.labelled or forecasts.labelled else "Step"
