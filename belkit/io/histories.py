"""An operator's record of the rates at which a well has injected."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from belkit.io.ensembles import read_readings
from belkit.io.names import split_unit
from belkit.io.source import Source
from belkit.io.tables.times import show
from belkit.io.units import factor, is_rate
from belkit.messages import blaming, few


def read_history(source: Source | str | Path, folder: Path = Path()) -> pd.Series:
    """Rates in Mt a year, by rising dates or years. Each holds until the next row, and the last, NaN, is the end.

    `attrs["notes"]` tells where a rate was held over a gap.
    """
    source = Source.model_validate(source)
    rows, _ = read_readings(source, folder)
    with blaming(source.path):
        name = _rate_column(list(rows["quantity"].unique()))
        rates = rows[rows["quantity"] == name].set_index("time")["value"].sort_index()
        if rates.index.hasnans:
            raise ValueError("a rate has no time. Head a column date or year, or set time_column.")
        if rates.index.dtype.kind == "f" and 1900 <= rates.index[0] <= rates.index[-1] <= 2200:
            rates.index = _calendar_dates(rates.index.to_numpy())
        if (rates < 0).any():
            raise ValueError(f"the rate at {show(rates.idxmin())} is negative. Correct it, or set missing.")
        if rates.isna().all():
            raise ValueError("every rate is empty.")
        if "month" in _unit(name).lower() and rates.index.dtype.kind == "M":
            rates *= 365.2425 / 12 / rates.index.days_in_month
        rates *= factor(_unit(name), "Mt/year")
        end = _end(rates)
        rates = rates[rates.index < end]
        notes = _gaps(rates)
    history = pd.concat([rates.dropna(), pd.Series(np.nan, [end])]).rename("rate [Mt/year]")
    history.attrs["notes"] = [f"In {source.path}, {note}" for note in notes]
    return history.rename_axis("time")


def _unit(name: str) -> str:
    """As in "rate [t/d]" or "injection_rate_tpd"."""
    return split_unit(name)[1] or re.sub(r"(?i)^((co2|gas|mass|flow|inj[a-z]*|rate)([\s_,]+|$))+", "", name)


def _rate_column(names: list[str]) -> str:
    rates = [name for name in names if is_rate(_unit(name))] or names
    if len(rates) > 1:
        raise ValueError(
            f"the rate could be any of {few(rates)}. Name it with quantities, and give its unit."
        )
    if not (split_unit(rates[0])[1] or is_rate(_unit(rates[0]))):
        raise ValueError('the rate has no unit. Head its column like "rate [t/day]", or set unit = "t/day".')
    return rates[0]


def _calendar_dates(years: np.ndarray) -> pd.Index:
    first, following = ((years // 1 - 1970 + n).astype("M8[Y]").astype("M8[us]") for n in (0, 1))
    return pd.DatetimeIndex(first + (following - first) * (years % 1)).round("s")


def _usual_step(times: pd.Index) -> Any:
    """The step between most rows, as near as months are alike; None if the rows only mark changes."""
    steps = times.to_series().diff().dropna()
    usual = steps.quantile(0.5, "lower") if len(steps) else None
    return usual if usual and (abs(steps / usual - 1) < 0.11).mean() > 0.5 else None


def _end(rates: pd.Series) -> Any:
    """A last row that is empty or 0 is the end. Any other holds for one more step."""
    last, step = rates.last_valid_index(), _usual_step(rates.index)
    if last != rates.index[-1]:
        return rates.index[rates.index > last][0]
    if rates[last] == 0 and len(rates) > 1:
        return last
    if step is None:
        raise ValueError(
            f"nothing tells how long the last rate, from {show(last)}, holds. "
            "Add a row with the time at which the history ends, and a rate of 0."
        )
    if isinstance(step, pd.Timedelta) and step.days >= 28:
        months = round(step.days / 30.44)
        return last + (pd.offsets.MonthEnd(months) if last.is_month_end else pd.DateOffset(months=months))
    return last + step


def _gaps(rates: pd.Series) -> list[str]:
    """Notes on empty rates and absent rows. Only a file that writes its shut-ins as 0 may have empty rates."""
    empty, step = rates.index[rates.isna()], _usual_step(rates.index)
    if len(empty) and (empty[0] == rates.index[0] or not (rates == 0).any()):
        raise ValueError(
            f"the rate at {few(map(show, empty), 3)} is empty, which could be a shut-in or a lost reading. "
            "Write 0 for a shut-in, or remove the row."
        )
    known = rates.dropna()
    held = known.index[:-1][(known.index.diff()[1:] > 1.5 * step) & (known.iloc[:-1] > 0)] if step else []
    after = sorted({*held, *rates.index[rates.notna() & rates.shift(-1, fill_value=0).isna()]})
    note = f"no rate is recorded for a while after {few(map(show, after), 3)}, so the one before was held."
    return [note] if after else []
