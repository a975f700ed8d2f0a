"""Dates as years since the study's start. They are calendar years, so that an anniversary is a whole number."""

import re
from datetime import date
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

MAX_YEARS = 100_000
_TIME_KEYS = {"times", "until", "start", "year"}


def years_since(start: date | None, moments: Any) -> np.ndarray:
    """The years (n,) from `start` to each of these dates. Those with a time zone count in UTC."""
    dates = pd.DatetimeIndex(pd.to_datetime(moments, utc=True)).tz_localize(None).to_numpy("datetime64[s]")
    first = str(dates.min()).removesuffix("T00:00:00")
    if not isinstance(start, date):
        raise ValueError(
            f"The date {first} needs a start_date at the top of the study file, which is year 0."
        )
    if dates.min() < np.datetime64(start):
        raise ValueError(f"The date {first} is before start_date, {start}.")
    return np.interp(dates.astype(float), _anniversaries(start), np.arange(2 * MAX_YEARS))


def dates_after(start: date, years: Any) -> np.ndarray:
    """The nearest day to each of these years since `start`."""
    seconds = np.interp(years, np.arange(2 * MAX_YEARS), _anniversaries(start))
    return np.round(seconds / 86400).astype("datetime64[D]")


def in_years(value: Any, start: date | None, is_time: bool = False) -> Any:
    """A part of a study file, with each time that is a date turned into years."""
    if isinstance(value, dict):
        return {
            key: part if key == "parameters" else in_years(part, start, is_time or key in _TIME_KEYS)
            for key, part in value.items()
        }
    if isinstance(value, list):
        return [in_years(part, start, is_time) for part in value]
    if is_time and (isinstance(value, date) or re.fullmatch(r"\d{4}-\d\d-\d\d", str(value))):
        return years_since(start, [value]).item()
    is_number = is_time and isinstance(value, int | float)
    if is_number and isinstance(start, date) and start.year <= value <= start.year + 200:
        raise ValueError(
            f"The time {value:g} could be a calendar year, or the years since start_date. "
            f"Write it as a date, such as {int(value)}-01-01."
        )
    return value


def as_years(times: pd.Series, start: date | None) -> np.ndarray:
    """A file's dates or numbers as years since `start`."""
    if times.isna().any():
        raise ValueError("a value has no time. Give each one its year or date.")
    if times.dtype.kind not in "iuf":
        times = pd.Series(years_since(start, times))
    elif times.between(1900, 2200).all():
        raise ValueError(
            "its times look like calendar years. Write them as dates, with a start_date in the study."
        )
    if not times.between(0, MAX_YEARS).all():
        raise ValueError(f"times must lie between year 0 and {MAX_YEARS:,}.")
    return np.round(times.to_numpy(float), 9)


def on_the_clock(years: Any) -> np.ndarray:
    """Distinct rising years, rounded to a thirtieth of a second so that equal times compare equal."""
    return np.unique(np.round(np.asarray(years, float), 9))


@cache
def _anniversaries(start: date) -> np.ndarray:
    """In seconds since 1970."""
    months = np.datetime64(start, "M") + 12 * np.arange(2 * MAX_YEARS)
    return months.astype("datetime64[s]").astype(float) + 86400 * (start.day - 1)
