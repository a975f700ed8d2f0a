"""Tables of points, as spreadsheets, ZMAP+, Petrel and Surfer write them."""

import re
from pathlib import Path

import pandas as pd

from belkit.io.names import key, split_unit
from belkit.io.source import Source
from belkit.io.tables.text import EXCEL, parse, read_columns, read_head, read_text
from belkit.messages import few

STICKS = "it holds fault sticks. Export the fault's trace on the aquifer's top, as a line or a fault polygon"
_AXES = {
    "x": r"(utm|point|map)?(x|e|east|easting|øst|ost)(utme?|coord|coordinate|m)?",
    "y": r"(utm|point|map)?(y|n|north|northing|nord)(utmn?|coord|coordinate|m)?",
}
_TWO_NUMBERS = re.compile(r"(^|[\s,;])[-+]?[\d.]+(e[-+]?\d+)?[\s,;]+[-+]?\d", re.IGNORECASE)
_COUNT = re.compile(r'\s*(\d+)([\s,;]+[01])?([\s,;]+["a-zA-Z].*)?[\s,;]*')


def read_points(path: Path) -> pd.DataFrame:
    """A table by line number, whose coordinates are named x and y. Other columns keep their names, or numbers."""
    is_excel = path.suffix.lower() in EXCEL
    table = read_columns(path) if is_excel else _parsed(read_text(path, Source(), errors="replace"))
    if isinstance(table.columns[0], str):
        names = {}
        for axis, pattern in _AXES.items():
            found = [name for name in table if re.fullmatch(pattern, key(split_unit(name)[0]))]
            if len(found) != 1 or re.search(r"(?i)f(ee|oo)?t|[kc]m|kilo|deg|°", split_unit(found[0])[1]):
                raise ValueError(f"it needs one column x and one column y, in metres, but has {few(table)}")
            names[found[0]] = axis
        return table.rename(columns=names)
    # Without a header, x and y are the first two numbers, unless the first is too small and the third too large.
    numbers = table.apply(pd.to_numeric, errors="coerce")
    sizes = numbers.loc[:, 2 * numbers.count() > numbers.count().max()].abs().median()
    if len(sizes) < 2:
        raise ValueError("it needs two columns of numbers, x and y")
    first = 1 if len(sizes) > 2 and sizes.iloc[2] > 1e5 and sizes.iloc[0] < sizes.iloc[1] / 100 else 0
    return table.rename(columns=dict(zip(sizes.index[first:], "xy", strict=False)))


def _parsed(text: str) -> pd.DataFrame:
    """The cells of a text file. Lines that are no rows are emptied, so that the others keep their numbers."""
    if re.search(r"(?m)^INLINE-", text[:5000]):  # Charisma's layout
        raise ValueError(STICKS)
    if head := re.match(r"(?ms).*?^\s*@[^\n]*\n(.*?)^\s*@[^\n]*", text):  # ZMAP+ gives each field a line
        fields = re.findall(r"(?m)^\s*([^!,\s][^,\n]*?)\s*,", head[1])
        fields = [
            re.sub(r"(?i)^(x|y|seg)(?:[- ]\w[^(]*|ment.*)$", r"\1", field) for field in fields
        ]  # X-LOCATION
    elif head := re.match(r"(?s).*?BEGIN HEADER(.*?)END HEADER", text):  # and so does Petrel
        fields = [line.split(",")[-1].strip() for line in head[1].strip().splitlines()]
    else:
        text = _without_counts(text.split("\n"))
        return parse(text, Source(header=_has_header(text)))
    header = " ".join(f'"{field}"' for field in fields)
    body = re.sub(r"(?m)^\s*?!.*", "", text[head.end() :]).replace("\t", " ")
    return parse("\n" * head[0].count("\n") + header + body, Source(header=True))


def _has_header(text: str) -> bool:
    """Not if numbers come first, or a part's name like those between the points further down."""
    lines = [line for line in text[:1_000_000].split("\n") if line.strip()]
    start = next((n for n, line in enumerate(lines) if _TWO_NUMBERS.search(line)), len(lines))
    names_parts = start == 1 and any(
        re.fullmatch(r"[a-zA-Z][\w ]*", line) for line in lines[1:-1] if not _TWO_NUMBERS.search(line)
    )
    if start == 0 or (names_parts and not re.search(r"(?i)\b([xy]|easting)(\b|_)", lines[0])):
        return False
    return not _TWO_NUMBERS.search(" ".join(read_head(text, Source(header=True))[1]))


def _without_counts(lines: list[str]) -> str:
    """In Surfer's .bln, a row that counts the points comes before each part."""
    rows, counts, row = [n for n, line in enumerate(lines) if line.strip()], set(), 0
    while row < len(rows) and (count := _COUNT.fullmatch(lines[rows[row]])):
        counts.add(rows[row])
        row += int(count[1]) + 1
    is_counted = row == len(rows) and 3 * len(counts) <= len(rows)
    return "\n".join("" if is_counted and n in counts else line for n, line in enumerate(lines))
