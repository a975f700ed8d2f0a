"""A table of real measurements, shared out among a study's instruments. It brings its own times."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from belkit.flow import GRAVITY
from belkit.io.ensembles import read_observed
from belkit.io.names import key, no_such, same_quantity, split_unit
from belkit.io.source import Source
from belkit.io.units import factor
from belkit.messages import blaming
from belkit.study.evidence.surveys import block_labels
from belkit.study.quantities.catalogue import PA_PER_MPA, plume
from belkit.study.quantities.outputs import Output
from belkit.study.settings.dates import as_years, on_the_clock

# More readings of one gauge than this say no more, since their errors last, and each is a time to report.
_MOST_READINGS = 400
# No rise that stays above this share of the hydrostatic pressure leaves the rock whole.
_ABSOLUTE = 0.6


def data_labels(instrument: Output) -> list[str]:
    """An instrument's quantities in `d`."""
    return block_labels(instrument) if instrument.is_map else instrument.labels


def read_measurements(
    source: Source, folder: Path, start_date: date | None, instruments: list[Output]
) -> tuple[list[Output], pd.DataFrame, list[str]]:
    """The instruments at the file's times; its `value` and `noise` by (quantity, time); and notes."""
    names = _names(instruments)
    rows, notes = read_observed(source, folder, list(names))
    timed, tables = [], []
    with blaming(source.path):
        if rows.empty:
            raise ValueError("every value is a gap. Give at least one measurement.")
        rows = _in_years(rows, start_date, notes)
        spellings = rows["quantity"].unique()
        rows["unit"] = rows["quantity"].map({name: split_unit(name)[1] for name in spellings})
        rows["quantity"] = rows["quantity"].map({name: _label(name, names) for name in spellings})
        if (twice := rows.duplicated(["quantity", "time"])).any():
            raise ValueError("{} has two values in year {:g}.".format(*rows[twice].iloc[0]))
        if np.isinf(rows["value"]).any() or (rows["noise"] < 0).any():
            raise ValueError("a value is infinite, or has a negative noise. Correct it.")
        for instrument in instruments:
            own = rows[rows["quantity"].isin([*data_labels(instrument), *_cell_labels(instrument)])]
            own = _as_simulated(_chosen(own, instrument, notes), instrument)
            timed.append(_observing(instrument, own))
            tables.append(own)
    used = pd.concat(tables).set_index(["quantity", "time"])[["value", "noise"]]
    if used.empty and all(each.observed is None for each in instruments):
        raise ValueError(f"Every observation in {source.path} is later than its instrument's `until`.")
    return timed, used, notes


def _in_years(rows: pd.DataFrame, start_date: date | None, notes: list[str]) -> pd.DataFrame:
    """A logger starts before the injection does, and those readings say nothing of the rise."""
    if start_date and rows["time"].dtype.kind == "M":
        early = rows["time"] < pd.Timestamp(start_date)
        if early.any() and not early.all():
            notes.append(f"{early.sum():,} readings are from before start_date, and were skipped.")
            rows = rows[~early]
    return rows.assign(time=as_years(rows["time"], start_date))


def _chosen(rows: pd.DataFrame, instrument: Output, notes: list[str]) -> pd.DataFrame:
    """An instrument's readings up to its `until`, and an even choice of them if there are very many."""
    late = rows["time"] > (instrument.entry.until or np.inf) + 1e-9
    if late.any():
        notes.append(
            f"{late.sum():,} readings of {instrument.name} are later than its `until`, and were skipped."
        )
    rows = rows[~late]
    times = np.unique(rows["time"])
    if len(times) > _MOST_READINGS:
        kept = times[np.linspace(0, len(times) - 1, _MOST_READINGS).round().astype(int)]
        notes.append(
            f"Of the {len(times):,} readings of {instrument.name}, {len(kept)} at even steps were used, "
            f"and {len(times) - len(kept):,} were skipped."
        )
        rows = rows[rows["time"].isin(kept)]
    return rows


def _as_simulated(rows: pd.DataFrame, instrument: Output) -> pd.DataFrame:
    """The readings less their baseline, and in the quantity's own unit."""
    own, baseline = instrument.quantity.unit, getattr(instrument.entry, "baseline", None)
    scales = {}
    for unit in rows["unit"].unique():
        try:
            scales[unit] = factor(unit, own) if unit and own and key(unit) != key(own) else 1.0
        except ValueError as error:
            hint = error if own == "MPa" else "Convert one of them."
            raise ValueError(
                f"{instrument.name} is in another unit, {unit}, than the study's {own}. {hint}"
            ) from None
    scale = rows["unit"].map(scales).astype(float)
    rows = rows.assign(value=(rows["value"] - (baseline or 0)) * scale, noise=rows["noise"] * scale)
    if len(rows) and own == "MPa" and instrument.model.grid and instrument.model.grid.wells:
        _refuse_other_level(rows["value"], instrument, baseline)
    return rows


def _refuse_other_level(rises: pd.Series, instrument: Output, baseline: float | None) -> None:
    grid = instrument.grid
    hydrostatic = grid.brine_density * GRAVITY * float(grid.aquifer.top.min()) / PA_PER_MPA
    if baseline is None and rises.quantile(0.05) > _ABSOLUTE * hydrostatic:
        raise ValueError(
            f"the readings of {instrument.name} are about {rises.median():.3g} MPa, and so look absolute. Give its "
            "reading before injection as `baseline`, in the file's unit. If they are rises, give baseline = 0."
        )
    if baseline and (rises.min() > 2 * _ABSOLUTE * hydrostatic or rises.max() < -_ABSOLUTE * hydrostatic):
        raise ValueError(
            f"the readings of {instrument.name} lie {rises.median():.3g} MPa from its baseline of {baseline:g}. "
            "A baseline is the absolute reading before injection, in the file's unit."
        )


def _observing(instrument: Output, rows: pd.DataFrame) -> Output:
    """The instrument at the times of its readings. If they are a map's cells, it holds that map."""
    if rows.empty:
        return replace(
            instrument, times=instrument.times[instrument.times <= (instrument.entry.until or np.inf) + 1e-9]
        )
    instrument, cells = replace(instrument, times=on_the_clock(rows["time"])), _cell_labels(instrument)
    if not rows["quantity"].isin(cells).all():
        return instrument
    entry, maps = instrument.entry, rows.pivot(index="time", columns="quantity", values="value")
    if getattr(entry, "noise", None) is None and rows["noise"].notna().any():
        entry = entry.model_copy(update={"noise": np.sqrt((rows["noise"] ** 2).mean())})
    return replace(instrument, entry=entry, observed=maps.reindex(columns=cells).to_numpy())


def _names(instruments: list[Output]) -> dict[str, str]:
    """All that a file may call a value, each with its label. A lone instrument may go by its quantity's name."""
    names: dict[str, str] = {}
    for instrument in instruments:
        labels = data_labels(instrument)
        names |= {
            split_unit(label)[0] if label.endswith("]") else label: label
            for label in [*labels, *_cell_labels(instrument)]
        }
        alone = sum(other.entry.quantity == instrument.entry.quantity for other in instruments) == 1
        if alone and len(labels) == 1 and not instrument.is_map:
            for word in filter(None, [instrument.entry.quantity, instrument.quantity.meaning]):
                names.setdefault(word, labels[0])
    return names


def _cell_labels(instrument: Output) -> list[str]:
    """A table may give a map of the CO2 column cell by cell."""
    if instrument.quantity.read is not plume:
        return []
    return [
        f"CO2 column at {instrument.grid.aquifer.place(cell)} [m]" for cell in range(instrument.grid.count)
    ]


def _label(name: str, names: dict[str, str]) -> str:
    stem = name if name in names else split_unit(name)[0]
    if not stem and len(set(names.values())) == 1:
        return next(iter(names.values()))
    known = stem if stem in names else same_quantity(stem, list(names))
    if known is None:
        raise no_such("monitored quantity", name, dict.fromkeys(names.values()))
    return names[known]
