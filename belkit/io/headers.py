"""Find a table's header among titles, comments and units. Rows are lists of cells, by line number."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

from belkit.io.names import role, split_unit, with_unit
from belkit.io.times import DATE, unit_of_time

NUMBER = r"[-+−]?(?:\d[\d.,' \xa0\u202f]*|[.,]\d+)(?:[eEdD][-+−]?\d+)?"
_FIGURE = re.compile(rf"{NUMBER}|{DATE}")
GAP = re.compile(r"(?i)|[-+]?nan|n/?a|n\.[ad]\.|null|none|missing|failed|error|[-–—?*.]+|#[A-Z/0]+[!?]?")
_UNIT = re.compile(r"(?i)[\[(].*|[kmg]?(pa|g|t)|m[23d]?|[a-z]+\d?/[a-z]+\d?|bar|psi|%|°c|units?")


def find_header(rows: dict[int, list[str]], has_header: bool | None) -> tuple[list[str], int]:
    """The names of the columns (none if there is no header), and the line on which the values start."""
    widths = [len(row) for row in list(rows.values())[len(rows) // 2 :]]
    width = max(sorted(set(widths), reverse=True), key=widths.count)
    full = {n: row for n, row in rows.items() if len(row) >= width}
    if has_header is False:
        return [], next((n for n, row in full.items() if not _is_wordy(row)), min(full))
    if stacked := _quantities_over_times(rows, width):
        return stacked
    _refuse_short_header(rows, full)
    line = _header_line(full, has_header)
    if line is None:
        return [], min(full)
    below = [n for n in rows if n > line]
    if len(below) > 1 and _are_units(rows[below[0]], rows[line]):
        units = rows[below[0]] + [""] * len(rows[line])
        return list(map(with_unit, rows[line], units)), below[0] + 1
    return rows[line], line + 1


def _header_line(full: dict[int, list[str]], has_header: bool | None) -> int | None:
    """Which of the rows that are as wide as the table names its columns."""
    lines = list(full)
    units = {n for above, n in pairwise(lines) if _are_units(full[n], full[above])}
    wordy = [n for n in lines if _is_wordy(full[n])]
    # Best is the row with most names like "member" and "time": the last, as a title may have one too.
    scores = {n: sum(bool(role(cell)[0]) for cell in full[n]) for n in wordy if n not in units}
    if any(scores.values()):
        best = full[max(reversed(scores), key=scores.__getitem__)]
        return next(n for n in lines if full[n] == best)
    first = next((n for n in lines if n not in wordy), None)
    if first is None:
        return lines[0]
    corner = role(full[first][0])[0] if full[first][0] else "member"
    if corner in ("member", "site") or (corner == "time" and len(full[first]) > 2):  # then times, or members
        return first
    if above := [n for n in scores if n < first]:
        return above[-1]
    return first if has_header or _are_times(full[first], len(full)) else None


def _quantities_over_times(rows: dict[int, list[str]], width: int) -> tuple[list[str], int] | None:
    """A header of two rows, as pandas writes it or with each quantity merged over its times."""
    lines = list(rows)
    for above, line, below in zip(lines, lines[1:], lines[2:], strict=False):
        names, (corner, *times) = rows[above], rows[line] or [""]
        if len(times) + 1 < width or len(names) < 2 or not all(map(_FIGURE.fullmatch, times)):
            continue
        names = pd.Series(names[1:]).replace("", None).reindex(range(len(times))).ffill().fillna("").tolist()
        third = len(rows[below]) == 1 and role(rows[below][0])[0] == "member"
        repeats = len(set(names)) < len(names) and role(rows[above][0])[0] in ("", "site", "member")
        if (not corner or role(corner)[0] == "time") and (third or repeats) and _is_wordy(rows[above]):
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
        names_a_member = role(name)[0] == "member" and not re.fullmatch(r"(?i)\W*|units?", cell)
        if names_a_member or role(cell)[0] in ("member", "value") or split_unit(cell)[0] not in ("", cell):
            return False
    return True


def _are_times(row: list[str], count: int) -> bool:
    """Whether the first of `count` rows, with no words to go by, holds times."""
    if len(row) > 1 and all(re.fullmatch(DATE, cell) for cell in row[1:]):
        return True
    times = row[1:] if len(row) > 2 else list(filter(str.isdigit, row))
    numbers = pd.to_numeric(pd.Series(times, dtype=str).str.replace(",", "."), errors="coerce")
    if count > 1 and len(times) > 1 and (np.diff(numbers) > 0).all():
        raise ValueError(
            f"its first row ({', '.join(row[:3])}, ...) could be times or a member's values. "
            "Set header = true or header = false."
        )
    return False


def _refuse_short_header(rows: dict[int, list[str]], full: dict[int, list[str]]) -> None:
    """Rows of figures, with words just above that are too few to be their header and too many for a title."""
    line = min(full)
    above = rows.get(line - 1, [])
    figures = all(map(_FIGURE.fullmatch, full[line]))
    if (
        figures
        and _is_wordy(above)
        and (any(role(c)[0] for c in above) or len(above) == len(full[line]) - 1 > 1)
    ):
        raise ValueError(
            f"line {line + 1} has {len(full[line])} cells, but the header has {len(above)}. "
            "Name every column; with decimal commas, separate the columns by semicolons."
        )
