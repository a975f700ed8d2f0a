"""Times as users write them: numbers with a unit, dates, and either at the end of a name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

_SPELLINGS = {
    "seconds": "s sec secs second seconds",
    "minutes": "min mins minute minutes",
    "hours": "h hr hrs hour hours",
    "days": "d day days",
    "weeks": "week weeks",
    "months": "month months",
    "years": "a y yr yrs year years",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_COMPACT = r"(?:19|2[01])\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_CLOCK = r"(?:[T ]\d\d?:\d\d[\d:.]* ?(?:[AP]M|Z|UTC|[-+][\d:]+)?)?"
DATE = (
    rf"(?i:(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}|\d{{4}}-\d\d|{_COMPACT}"
    rf"|(?:\d\d?[-. ]*)?{_MONTH}[- ](?:\d\d?,? )?(?:\d\d){{1,2}}){_CLOCK})"
)
_NUMBER = r"-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_BRACKET = r"(?P<unit>\s*[\[(][^\[\]()]*[\])])?"
_WORD = r"(?:years?|yrs?|y|days?|months?|hours?)"
_DATED = re.compile(rf"(?:(?P<name>.*?)[\s_@:|]+)??(?P<time>{DATE}){_BRACKET}")
_NUMBERED = re.compile(
    rf"(?:(?P<name>.*?)[\s_@|]+)??(?:(?:time|t|(?P<before>{_WORD}))[\s_=:]*)?(?P<time>{_NUMBER})"
    rf"(?:\s*(?P<after>{_WORD}|d|s))?{_BRACKET}",
    re.IGNORECASE,
)


def unit_of_time(word: str) -> str:
    """A unit's full name, or "" for what is no unit of time."""
    return _UNITS.get(word.strip().casefold(), "")


@dataclass(frozen=True)
class Clock:
    """The unit to which numeric times are converted, if any."""

    unit: str = ""
    days_per_year: float = 365.2425

    def name(self, unit: str) -> str:
        """The unit that times in `unit` have once converted."""
        return unit and (unit_of_time(self.unit) or unit)

    def convert(self, times: np.ndarray, unit: str) -> np.ndarray:
        if is_dated(times) or not (unit and unit_of_time(self.unit)):
            return times
        year = 86400 * self.days_per_year
        seconds = dict(zip(_SPELLINGS, (1, 60, 3600, 86400, 7 * 86400, year / 12, year), strict=True))
        return times * seconds[unit] / seconds[unit_of_time(self.unit)]


def is_dated(times: Any) -> bool:
    return times.dtype.kind == "M"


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
    """Dates in any usual spelling. Those with a time zone become UTC."""
    if date_format:
        dates = pd.to_datetime(list(texts), format=date_format, utc=True, errors="coerce")
    else:
        dates = pd.to_datetime(_spelled_out(texts), format="mixed", utc=True, errors="coerce")
    if dates.hasnans:
        raise ValueError(f"{texts[dates.isna().argmax()]!r} is not a date. Correct it, or set date_format.")
    return as_times(dates.tz_localize(None))


def _spelled_out(texts: Sequence[str]) -> list[str]:
    """The dates with the year first, so that one order of day and month holds for them all."""
    for text in texts:
        if not (re.fullmatch(DATE, text) and re.search(r"\d{4}", text)):
            raise ValueError(
                f"{text!r} is neither a number nor a date with a four-digit year. "
                'Correct it, or set date_format, such as "%d/%m/%y".'
            )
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
    return [pattern.sub(r"\3-\2-\1" if day_first else r"\3-\1-\2", text) for text in texts]


def split_times(labels: Sequence[str], date_format: str | None = None) -> tuple[list[str], np.ndarray, str]:
    """Quantities, times (NaN or NaT for none) and the times' unit, from labels that may end in a time.

    >>> split_times(["p_10 [Pa]", "p [Pa] @ 20 yr", "30", "peak"])
    (['p [Pa]', 'p [Pa]', '', 'peak'], array([10., 20., 30., nan]), 'years')
    """
    found = [_DATED.fullmatch(label) for label in labels]
    if any(found):
        times = np.full(len(labels), "NaT", "datetime64[us]")
        times[[bool(each) for each in found]] = parse_dates([f["time"] for f in found if f], date_format)
        unit = ""
    else:
        found = [_NUMBERED.fullmatch(label) for label in labels]
        times = np.array([float(f["time"].replace(",", ".")) if f else np.nan for f in found])
        units = {unit_of_time(f["before"] or f["after"] or "") for f in found if f} - {""}
        if len(units) > 1:
            raise ValueError(f"its names mix times in {' and '.join(sorted(units))}. Use one unit.")
        unit = "".join(units)
    names = [
        ((f["name"] or "") + (f["unit"] or "")).strip() if f else label
        for f, label in zip(found, labels, strict=True)
    ]
    return names, times, unit


def nearest(times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position in `times` of each wanted time, or -1. Rounding is forgiven, to 0.1% of a step."""
    have, want = as_floats(times), as_floats(wanted)
    found = np.where(np.isnan(want) & np.isnan(have).any(), np.isnan(have).argmax(), -1)
    order = np.argsort(have)[: np.isfinite(have).sum()]
    if not len(order) or is_dated(times) != is_dated(wanted):
        return found
    rising = have[order]
    closest = np.searchsorted((rising[1:] + rising[:-1]) / 2, want)
    gaps = np.diff(rising)
    lone = 0.0 if is_dated(times) else 1e-6 * abs(rising)
    slack = 1e-3 * np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])[closest] if len(gaps) else lone
    return np.where(abs(rising[closest] - want) <= slack, order[closest], found)
