"""Times as users write them: numbers with a unit, dates, and either at the end of a name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from belkit.io.names import split_unit

_SPELLINGS = {
    "milliseconds": "ms millisecond milliseconds",
    "seconds": "s sec secs second seconds",
    "minutes": "min mins minute minutes",
    "hours": "h hr hrs hour hours",
    "days": "d day days",
    "weeks": "week weeks",
    "months": "month months",
    "years": "a y yr yrs year years",
    "kyr": "ka ky kyr kyrs",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_COMPACT = r"(?:19|2[01])\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_CLOCK = r"[T ]\d\d?:\d\d[\d:.]* ?(?:[AP]M|Z|UTC|[-+][\d:]+)?"
DATE = (
    rf"(?i:(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}|\d{{4}}-\d\d|{_COMPACT}"
    rf"|(?:\d\d?[-. ]*)?{_MONTH}[- ](?:\d\d?,? )?(?:\d\d){{1,2}})(?:{_CLOCK})?)"
)
_LAST_CLOCK = re.compile(rf"{_CLOCK}$", re.IGNORECASE)
_NUMBER = r"-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_BRACKET = r"(?P<unit>\s*[\[(][^\[\]()]*[\])])?"
_WORD = r"(?:years?|yrs?|y|days?|months?|hours?)"
_DATED = re.compile(rf"(?:(?P<name>.*?)[\s_@:|]+)??(?:(?:date|time|datetime):)?(?P<time>{DATE}){_BRACKET}")
_NUMBERED = re.compile(
    rf"(?:(?P<name>.*?)[\s_@|]+)??(?:(?:time|totim|t|(?P<before>{_WORD}))[\s_=:]*)?(?P<time>{_NUMBER})"
    rf"(?:\s*(?P<after>{_WORD}|d|s))?{_BRACKET}",
    re.IGNORECASE,
)
# pyEMU's names may go on after the time, as in usecol:bhp_time:30.5_well:inj.
_TIME_AMONG_FIELDS = re.compile(r"(_(?:time|totim|date|datetime):[^_]+)(_[a-z]+:.+)$")


def unit_of_time(word: str) -> str:
    """A unit's full name, or "" for what is no unit of time."""
    plain = re.sub(r"^(decimal|calendar) | (since|after|from|of) .*", "", word.strip().casefold())
    return _UNITS.get(plain, "")


def time_unit_in(header: str) -> str:
    """The unit in a header such as "t [s]", "time_days" or "Year", or ""."""
    name, unit = split_unit(header)
    return unit_of_time(unit) or unit_of_time(re.sub(r"(?i)^(time|t)[\s_/]+(in[\s_])?", "", name))


@dataclass(frozen=True)
class Clock:
    """The unit to which numeric times are converted, if any."""

    unit: str = ""
    days_per_year: float = 365.2425

    def convert(self, times: Any, unit: str) -> tuple[Any, str]:
        """The times, and the unit that they then have."""
        if is_dated(times) or not (unit and unit_of_time(self.unit)):
            return times, unit
        if unit not in _SPELLINGS:
            raise ValueError(f"the times' unit, {unit}, is unknown. Use one of {', '.join(_SPELLINGS)}.")
        year = 86400 * self.days_per_year
        lengths = 1e-3, 1, 60, 3600, 86400, 7 * 86400, year / 12, year, 1000 * year
        seconds = dict(zip(_SPELLINGS, lengths, strict=True))
        return times * seconds[unit] / seconds[unit_of_time(self.unit)], unit_of_time(self.unit)


def is_dated(times: Any) -> bool:
    return np.asarray(times).dtype.kind == "M"


def as_times(given: Any) -> np.ndarray:
    """Numbers as floats; dates as datetime64[us], which reaches past any storage period."""
    array = np.asarray(given)
    if array.dtype.kind in "US":
        return parse_dates(array.astype(str).tolist())
    return array.astype(float if array.dtype.kind in "iuf" else "datetime64[us]")


def as_floats(times: np.ndarray) -> np.ndarray:
    """Times on a number line, NaN for none."""
    return (times - np.datetime64(0, "us")) / np.timedelta64(1, "s") if is_dated(times) else times


def show(time: Any) -> str:
    return f"{time:g}" if isinstance(time, float) else str(pd.Timestamp(time)).removesuffix(" 00:00:00")


def parse_dates(texts: Sequence[str], date_format: str | None = None) -> np.ndarray:
    """Dates in any usual spelling, and NaT for "". Those with a time zone become UTC."""

    def parsed(spelled: Any) -> np.ndarray:
        dates = pd.to_datetime(list(spelled), format=date_format or "mixed", utc=True, errors="coerce")
        return as_times(dates.tz_localize(None))

    if date_format:
        dates = parsed(texts)
    else:  # A logger's millions of times have few days and few clock times between them.
        ends = [found.start() if found else None for found in map(_LAST_CLOCK.search, texts)]
        day, days = pd.factorize(
            np.array([text[:end] for text, end in zip(texts, ends, strict=True)], object)
        )
        clock, clocks = pd.factorize(
            np.array([t[n:] if n else "" for t, n in zip(texts, ends, strict=True)], object)
        )
        since_midnight = parsed("1970-01-01" + each for each in clocks) - np.datetime64(0, "us")
        dates = parsed(_year_first(days.tolist()))[day] + since_midnight[clock]
    if wrong := [texts[i] for i in np.flatnonzero(np.isnat(dates)).tolist() if texts[i]]:
        raise ValueError(
            f"{wrong[0]!r} is neither a number nor a date with a four-digit year. "
            'Correct it, or set date_format, such as "%d/%m/%y".'
        )
    return dates


def refuse_day_counts(times: pd.Series) -> None:
    if times.dtype.kind == "f" and times.count() and times.dropna().between(20_000, 99_999).all():
        raise ValueError(
            f"its times are numbers such as {times.min():g}, which look like a spreadsheet's count of days. "
            "Format the column as dates, and save it again."
        )


def _year_first(texts: Sequence[str]) -> list[str]:
    """The dates in one order of day and month, which pandas would guess for each. "" for what is no date."""
    pattern = re.compile(r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})")
    pairs = [(int(found[1]), int(found[2]), found[0]) for found in map(pattern.match, texts) if found]
    day_first = any(first > 12 or "." in text for first, _, text in pairs)
    month_first = any(second > 12 for _, second, _ in pairs)
    unclear = [text for first, second, text in pairs if first != second]
    if unclear and day_first == month_first:
        raise ValueError(
            f"the date {unclear[0]} could have its day or its month first. "
            'Set date_format = "%d/%m/%Y" or "%m/%d/%Y".'
        )
    dates = [text if re.fullmatch(DATE, text) and re.search(r"\d{4}", text) else "" for text in texts]
    return [pattern.sub(r"\3-\2-\1" if day_first else r"\3-\1-\2", date) for date in dates]


def split_times(labels: Sequence[str], date_format: str | None = None) -> tuple[list[str], np.ndarray, str]:
    """Quantities, times (NaN or NaT for none) and the times' unit, from labels that may end in a time.

    >>> split_times(["p_10 [Pa]", "p [Pa] @ 20 yr", "30", "peak"])
    (['p [Pa]', 'p [Pa]', '', 'peak'], array([10., 20., 30., nan]), 'years')
    """
    labels = [_TIME_AMONG_FIELDS.sub(r"\2\1", label) for label in labels]
    found = [_DATED.fullmatch(label) for label in labels]
    if any(found):
        times, units = parse_dates([f["time"] if f else "" for f in found], date_format), set()
    else:
        found = [_NUMBERED.fullmatch(label) for label in labels]
        times = np.array([float(f["time"].replace(",", ".")) if f else np.nan for f in found])
        units = {unit_of_time(f["before"] or f["after"] or "") for f in found if f} - {""}
    if len(units) > 1:
        raise ValueError(f"its names mix times in {' and '.join(sorted(units))}. Use one unit.")
    names = [
        ((f["name"] or "") + (f["unit"] or "")).strip() if f else label
        for f, label in zip(found, labels, strict=True)
    ]
    return names, times, "".join(units)


def nearest(times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position in `times` of each wanted time, or -1.

    Rounding is forgiven: to 0.1% of a step, and up to 1% where four digits cannot tell the times apart.
    """
    have, want = as_floats(times), as_floats(wanted)
    found = np.where(np.isnan(want) & np.isnan(have).any(), np.isnan(have).argmax(), -1)
    order = np.argsort(have)[: np.isfinite(have).sum()]
    if not len(order) or is_dated(times) != is_dated(wanted):
        return found
    rising = have[order]
    closest = np.searchsorted((rising[1:] + rising[:-1]) / 2, want)
    size = np.zeros(len(rising)) if is_dated(times) else abs(rising)
    step = np.minimum(np.diff(rising, prepend=-np.inf), np.diff(rising, append=np.inf))
    slack = np.clip(5e-4 * size, 1e-3 * step, 1e-2 * step) if len(rising) > 1 else 1e-6 * size
    return np.where(abs(rising[closest] - want) <= slack[closest], order[closest], found)
