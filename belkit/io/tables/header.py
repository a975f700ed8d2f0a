"""Find a table's header among titles, comments and units."""

import csv
import re
import statistics
from itertools import pairwise

import numpy as np
import pandas as pd

from belkit.io.names import split_unit, with_unit
from belkit.io.tables.form import role
from belkit.io.tables.programs import spelled_out
from belkit.io.tables.times import DATE, unit_of_time

# A number with each decimal mark, perhaps with its thousands set apart.
NUMBERS = {
    mark: re.compile(
        rf"[-+−]?(?=[{mark}]?\d)([1-9]\d?\d?([{other}' \xa0\u202f]\d{{3}})+([{mark}]\d*)?"
        rf"|\d*([{mark}]\d*)?([eEdD][-+−]?\d+)?)"
    )
    for mark, other in zip(".,", ",.", strict=True)
}
GAP = re.compile(
    r"(?i)|[-+]?nan(\(\w+\))?|n/?a|n\.[ad]\.|null|none|missing|failed|error|[-–—?*.]+|#[A-Z/0]+[!?]?|err:\d+"
)
_FIGURE = re.compile(rf"({NUMBERS['.'].pattern}|{NUMBERS[','].pattern}) ?%?|{DATE}")
_UNIT = re.compile(
    r"(?i)[\[(].*|[kmg]?(pa|g|t)|m[23d]?|[a-z]+\d?/[a-z]+\d?|m?bar[ag]?|psi[ag]?|tpd|mtpa|%|°c|units?"
)


def find_header(lines: dict[int, str], separator: str, has_header: bool | None) -> tuple[list[str], int]:
    """The columns' names (none if there is no header), and the line on which the values start."""
    rows = {n: _cells(line, separator) for n, line in lines.items()}
    for names, units in pairwise(rows):
        # Campbell's TOA5 has a third row, such as ,,Avg.
        if (rows[names][0], rows[units][0]) == ("TIMESTAMP", "TS"):
            start = next((n for n in rows if n > units and rows[n][0]), units + 1)
            return _with_units(rows[names], rows[units]), start
    width = max(statistics.multimode(len(row) for row in list(rows.values())[len(rows) // 2 :]))
    full = {n: row for n, row in rows.items() if len(row) >= width}
    if has_header is False:
        return [], next((n for n, row in full.items() if not _is_wordy(row)), min(full))
    if stacked := _quantities_over_times(rows, width):
        return stacked
    line, first = _header_line(full), min(full)
    if line is None:
        above = rows.get(first - 1, [])
        if len(above) == width - 1 > 1 and lines[first - 1][0] == lines[first][0] == '"':
            return ["", *above], first  # R's write.table gives the rows' names no header.
        if _is_wordy(above) and (any(role(cell)[0] for cell in above) or len(above) == width - 1 > 1):
            raise ValueError(
                f"line {first + 1} has {width} cells, but the header has {len(above)}. "
                "Name every column; with decimal commas, separate the columns by semicolons."
            )
        if not (has_header or _are_times(full[first], len(full))):
            return [], first
        line = first
    below = [n for n in rows if n > line]
    if len(below) > 1 and _are_units(rows[below[0]], rows[line]):
        return _with_units(rows[line], rows[below[0]]), below[0] + 1
    return rows[line], line + 1


def _with_units(names: list[str], units: list[str]) -> list[str]:
    return list(map(with_unit, names, units + [""] * len(names)))


def _cells(line: str, separator: str) -> list[str]:
    if line.startswith("#") and ", " in line and separator not in line.replace(" ", ""):
        separator = ","  # as when numpy.savetxt is given a header
    line = spelled_out(re.sub(r"^[#%](?![A-Z/0]+[!?]|N/A) *", "", line))
    if separator == " ":
        return [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+(?: \[[^\]]*\])?', line)]
    reader = csv.reader([line.rstrip(separator + " ")], delimiter=separator, skipinitialspace=True)
    first, *others = [cell.strip() for cell in next(reader)] or [""]
    return ["" if first == "Unnamed: 0" else first, *others]  # pandas' name for an index that it read back


def _header_line(full: dict[int, list[str]]) -> int | None:
    """Which of the rows that are as wide as the table names its columns, if its words tell."""
    wordy = [n for n in full if _is_wordy(full[n])]
    units = {n for above, n in pairwise(full) if n in wordy and _are_units(full[n], full[above])}
    # Best is the row with most names like "member" and "time": the last, as a title may have one too.
    scores = {n: sum(bool(role(cell)[0]) for cell in full[n]) for n in wordy if n not in units}
    if any(scores.values()):
        best = full[max(reversed(scores), key=scores.__getitem__)]
        return next(n for n in full if full[n] == best)
    first = next((n for n in full if n not in wordy), None)
    if first is None:
        return min(full)
    corner = role(full[first][0] or "member")[0]
    if corner.endswith(("member", "quantity")) or (corner == "time" and len(full[first]) > 2):
        return first  # then come times, or members
    return max((n for n in scores if n < first), default=None)


def _quantities_over_times(rows: dict[int, list[str]], width: int) -> tuple[list[str], int] | None:
    """A header of two rows, as pandas writes it or with each quantity merged over its times."""
    for (above, line), (_, below) in pairwise(pairwise(rows)):
        names, (corner, *times) = rows[above], rows[line]
        if len(times) + 1 < width or len(names) < 2 or (corner and role(corner)[0] != "time"):
            continue
        names = pd.Series(names[1:]).replace("", None).reindex(range(len(times))).ffill().fillna("").tolist()
        third = len(rows[below]) == 1 and role(rows[below][0])[0].endswith("member")
        repeats = len(set(names)) < len(names) and role(rows[above][0])[0] != "time"
        if (third or repeats) and _is_wordy(rows[above]) and all(map(_FIGURE.fullmatch, times)):
            labels = [f"{name} @ {time}" for name, time in zip(names, times, strict=True)]
            return ["member", *labels], (below if third else line) + 1
    return None


def _is_wordy(row: list[str]) -> bool:
    """Whether a row is all words. A failed member's name, followed by gaps, is not."""
    return not any(map(_FIGURE.fullmatch, row)) and not all(map(GAP.fullmatch, row[len(row) > 1 :]))


def _are_units(row: list[str], header: list[str]) -> bool:
    """Whether a row gives the units of the one above it."""
    if any(map(_FIGURE.fullmatch, row)) or not any(_UNIT.fullmatch(c) or unit_of_time(c) for c in row):
        return False
    for cell, name in zip(row, header, strict=False):
        names_a_member = role(name)[0].endswith("member") and not re.fullmatch(r"(?i)\W*|units?", cell)
        is_header = role(cell)[0].endswith(("member", "value")) or split_unit(cell)[0] not in ("", cell)
        if names_a_member or is_header:
            return False
    return True


def _are_times(row: list[str], count: int) -> bool:
    """Whether the first of `count` rows, with no words to go by, holds times."""
    if len(row) > 1 and all(re.fullmatch(DATE, cell) for cell in row[1:]):
        return True
    times = row[1:] if len(row) > 2 else list(filter(str.isdigit, row))
    numbers = pd.to_numeric([time.replace(",", ".") for time in times], errors="coerce")
    if count > 1 and len(times) > 1 and (np.diff(numbers) > 0).all():
        raise ValueError(
            f"its first row ({', '.join(row[:3])}, ...) could be times or a member's values. "
            "Set header = true or header = false."
        )
    return False
