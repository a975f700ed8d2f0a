"""A table of real measurements, shared out among a study's instruments. It brings its own times."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from belkit.io.ensembles import read_observed
from belkit.io.names import no_such, same_quantity
from belkit.io.source import Source
from belkit.messages import blaming
from belkit.study.dates import MAX_YEARS, on_the_clock, years_since
from belkit.study.outputs import Output
from belkit.study.settings import MAX_TIMES
from belkit.study.surveys import block_labels


def data_labels(instrument: Output) -> list[str]:
    """An instrument's quantities in `d`."""
    return block_labels(instrument) if instrument.quantity.kind == "map" else instrument.labels


def read_measurements(
    source: Source, folder: Path, start_date: date | None, instruments: list[Output]
) -> tuple[list[Output], pd.DataFrame, list[str]]:
    """The instruments at the file's times; its `value` and `noise` by (quantity, time); and notes."""
    names = _names(instruments)
    rows, notes = read_observed(source, folder, list(names))
    with blaming(source.path):
        if rows.empty:
            raise ValueError("every value is a gap. Give at least one measurement.")
        rows["quantity"] = rows["quantity"].map(
            {name: _label(name, names) for name in rows["quantity"].unique()}
        )
        rows["time"] = _years(rows["time"], start_date)
        if (twice := rows.duplicated(["quantity", "time"])).any():
            raise ValueError("{} has two values in year {:g}.".format(*rows[twice].iloc[0]))
        if np.isinf(rows["value"]).any() or (rows["noise"] < 0).any():
            raise ValueError("a value is infinite, or has a negative noise. Correct it.")
    timed, used = [], 0
    for instrument in instruments:
        cells = _cell_labels(instrument)
        own = rows[rows["quantity"].isin([*data_labels(instrument), *cells])]
        until = (instrument.entry.until or np.inf) + 1e-9
        if late := (own["time"] > until).sum():
            notes.append(
                f"{late} observations of {instrument.name} are later than its `until`, and were not used."
            )
            own = own[own["time"] <= until]
        used += len(own)
        times = on_the_clock(own["time"]) if len(own) else instrument.times[instrument.times <= until]
        instrument = replace(instrument, times=times)
        if len(own) and own["quantity"].isin(cells).all():
            grid = own.pivot(index="time", columns="quantity", values="value")
            instrument = replace(instrument, observed=grid.reindex(columns=cells).to_numpy())
            if getattr(instrument.entry, "noise", None) is None and own["noise"].notna().any():
                noise = {"noise": np.sqrt((own["noise"] ** 2).mean())}
                instrument = replace(instrument, entry=instrument.entry.model_copy(update=noise))
        timed += [instrument] if times.size else []
    if not used and all(each.observed is None for each in instruments):
        raise ValueError(f"Every observation in {source.path} is later than its instrument's `until`.")
    return timed, rows.set_index(["quantity", "time"]), notes


def _names(instruments: list[Output]) -> dict[str, str]:
    """All that a file may call a value, each with its label. A lone instrument may go by its quantity's name."""
    names = {}
    for instrument in instruments:
        labels, unit = data_labels(instrument), instrument.quantity.unit
        for label in *labels, *_cell_labels(instrument):
            names[label if label.endswith("]") or not unit else f"{label} [{unit}]"] = label
        alone = sum(other.entry.quantity == instrument.entry.quantity for other in instruments) == 1
        if alone and len(labels) == 1 and instrument.quantity.kind != "map":
            for word in instrument.entry.quantity, instrument.quantity.meaning:
                names.setdefault(f"{word} [{unit}]" if unit else word, labels[0])
    return names


def _cell_labels(instrument: Output) -> list[str]:
    """A table may give a map of the CO2 column cell by cell."""
    if instrument.entry.quantity != "plume" or instrument.on_site is None:
        return []
    return [
        f"CO2 column at {instrument.site.base.place(cell)} [m]"
        for cell in range(len(instrument.site.centres[0]))
    ]


def _label(name: str, names: dict[str, str]) -> str:
    if not name and len(set(names.values())) == 1:
        return next(iter(names.values()))
    known = name if name in names else same_quantity(name, list(names))
    if known is None:
        raise no_such("monitored quantity", name, dict.fromkeys(names.values()))
    return names[known]


def _years(times: pd.Series, start_date: date | None) -> np.ndarray:
    if times.isna().any():
        raise ValueError("a value has no time. Give each one its year or date.")
    if times.dtype.kind != "f":
        times = pd.Series(years_since(start_date, times))
    elif times.between(1900, 2200).all():
        raise ValueError(
            "its times look like calendar years. Write them as dates, with a start_date in the study."
        )
    if times.nunique() > MAX_TIMES or not times.between(0, MAX_YEARS).all():
        raise ValueError(f"there may be up to {MAX_TIMES:,} times, from year 0 to {MAX_YEARS:,}.")
    return np.round(times.to_numpy(float), 9)
