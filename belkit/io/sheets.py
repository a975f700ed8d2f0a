"""CSV and Excel tables as people save them: find the header, and tell numbers from text."""

import csv
import io
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from belkit.io.names import find, key, role, split_unit, with_unit
from belkit.io.source import Source
from belkit.io.times import DATE, unit_of_time

HEAD_ROWS = 60
_NUMBER = r"[-+−]?(?:\d[\d.,' \xa0\u202f]*|[.,]\d+)(?:[eEdD][-+−]?\d+)?"
_FIGURE = re.compile(rf"{_NUMBER}|{DATE}")
_GAP = re.compile(r"(?i)|[-+]?nan|n/?a|n\.[ad]\.|null|none|missing|failed|error|[-–—?*.]+|#[A-Z/0]+[!?]?")
# Comments, rules and empty rows. "#N/A" is a cell.
_NOT_A_ROW = re.compile(r'\n(?:"?#(?![A-Z/0]+[!?]|N/A)[^\n]*|[-=_,;|" \t]+)(?=\n)')
_SUMMARY = r"(?i)\s*(?:(?:grand |sub)?totals?|sum|mean|average|median|std|min|max)\s*:?\s*"


@dataclass(frozen=True)
class Sheet:
    """Cells under their headers, indexed by line number. `headed` is false if the file has no header."""

    cells: pd.DataFrame
    decimal: str
    headed: bool

    def numbers(self, columns: list[str]) -> pd.DataFrame:
        """These columns as floats, with NaN for gaps. Any other text is an error."""
        chosen = self.cells if columns == list(self.cells) else self.cells[columns]
        text = [name for name, dtype in chosen.dtypes.items() if dtype.kind not in "iuf"]
        if text:
            chosen = chosen.copy()
        for name in text:
            chosen[name], stray = self.parse(name)
            if stray.any():
                line = stray.idxmax()
                raise ValueError(
                    f"line {line} has {self.cells[name][line]!r} under {name!r}, which is not a number "
                    f"with the decimal mark {self.decimal!r}. Correct it, or leave it empty."
                )
        return pd.DataFrame(chosen.to_numpy(dtype=float), columns=columns)

    def parse(self, column: str) -> tuple[pd.Series, pd.Series]:
        """A column's numbers, and where it holds something that is neither a number nor a gap."""
        cells = self.cells[column]
        if cells.dtype.kind in "iuf":
            return cells.astype(float), pd.Series(False, cells.index)
        codes, distinct = pd.factorize(self.text(column))
        text = pd.Series(distinct, dtype=str).str.replace("−", "-")
        group, foreign = (r"[,' \xa0\u202f]", ",") if self.decimal == "." else (r"[.' \xa0\u202f]", ".")
        grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+({re.escape(self.decimal)}\d*)?")
        plain = text.mask(grouped, text.str.replace(group, "", regex=True))
        plain = plain.mask(plain.str.contains(foreign, regex=False)).str.replace(",", ".")
        numbers = pd.to_numeric(plain.str.replace(r"(?<=\d)[dD]", "e", regex=True), errors="coerce")
        stray = numbers.isna() & ~text.str.fullmatch(_GAP)
        return pd.Series(numbers.to_numpy(float)[codes], cells.index), pd.Series(
            stray.values[codes], cells.index
        )

    def text(self, column: str) -> np.ndarray:
        codes, distinct = pd.factorize(self.cells[column])
        return np.array([*(str(cell).strip() for cell in distinct), ""], dtype=object)[codes]

    def is_text(self, column: str) -> bool:
        """Whether a column holds words, rather than numbers with or without mistakes."""
        if self.cells[column].dtype.kind in "iuf":
            return False
        words = [cell for cell in pd.unique(self.text(column)) if not _GAP.fullmatch(cell)]
        return bool(words) and not any(re.match(r"\W{0,2}\d", cell) for cell in words)


def read_sheet(path: Path, source: Source) -> Sheet:
    excel = path.suffix.lower() in (".xlsx", ".xlsm")
    try:
        text = _excel_as_text(path, source) if excel else path.read_text(source.encoding)
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not a table in {source.encoding} text. Save it as CSV UTF-8 or .xlsx, "
            'or set its encoding, such as "cp1252" or "utf-16".'
        ) from error
    if "\0" in text:
        raise ValueError("it holds NUL bytes, so it is damaged or not text. Save it as CSV UTF-8 or .xlsx.")
    try:
        return _parse(text.rstrip("\x1a"), source, excel)
    except (csv.Error, pd.errors.ParserError) as error:
        cause = str(error).split("C error:")[-1].strip()
        raise ValueError(
            f"its rows do not line up ({cause}). Look for a stray separator or quote."
        ) from error


def _excel_as_text(path: Path, source: Source) -> str:
    try:
        book = pd.ExcelFile(path, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise ValueError("it is not an Excel workbook. Save it again as .xlsx.") from error
    with book:
        names = (
            [find("sheet", source.sheet, map(str, book.sheet_names))] if source.sheet else book.sheet_names
        )
        sheets = {name: book.parse(name, header=None, dtype=object, na_filter=False) for name in names}
    tables = {name: cells for name, cells in sheets.items() if min(cells.shape) > 1} or sheets
    if len(tables) > 1:
        raise ValueError(
            f'it has several sheets: {", ".join(map(str, tables))}. Name one with sheet = "...".'
        )
    return next(iter(tables.values())).to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _parse(text: str, source: Source, excel: bool) -> Sheet:
    lines = text.split("\n", 10 * HEAD_ROWS)[: 10 * HEAD_ROWS]
    head = {n: line for n, line in enumerate(lines) if re.search(r"\w", line) and not line.startswith("sep=")}
    head = dict(list(head.items())[:HEAD_ROWS])
    if not head:
        raise ValueError("it is empty.")
    separator = "\t" if excel else _separator(list(head.values()))
    rows = {n: _cells(line, separator) for n, line in head.items()}
    header, start = _header(rows, source.header)
    body = [row for n, row in rows.items() if n >= start and not head[n].startswith("#")]
    if not body:
        raise ValueError("it has a header but no rows.")
    decimal = source.decimal or _decimal_mark([cell for row in body[:20] for cell in row], separator)

    # Lines are blanked, not removed, so that messages give the file's own line numbers.
    rest = _NOT_A_ROW.sub("\n", "\n" * (start + 1) + text.split("\n", start)[-1] + "\n")[1:]
    width = max(len(header), *map(len, body)) + 1  # room for a trailing separator
    cells = pd.read_csv(
        io.StringIO(rest),
        sep=separator or r"\s+",
        names=range(max(width, *(line.count(separator or "\n") + 1 for line in head.values()))),
        decimal="." if separator == "," else decimal,
        dtype=str if separator == "," == decimal else None,
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        na_values=["", "nan", "NaN"],
        low_memory=False,
    )
    cells.index += 1
    written = np.array([bool(line) for line in rest.split("\n")[: len(cells)]])
    if len(written) != rest.count("\n"):  # a quoted cell spans lines
        written = cells.notna().any(axis=1).to_numpy()
    return Sheet(_under_headers(cells[written], header), decimal, bool(header))


def _separator(lines: list[str]) -> str:
    """The separator that most rows have, or "" for spaces."""
    rows = [re.sub(r'"[^"]*"', "", line).strip(" ") for line in lines[len(lines) // 2 :]]
    return next((mark for mark in "\t;,|" if 2 * sum(mark in row for row in rows) > len(rows)), "")


def _cells(line: str, separator: str) -> list[str]:
    line = re.sub(r"^[#%](?![A-Z/0]+[!?]|N/A) *", "", line)
    if separator:
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]
    else:
        cells = [cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+(?: \[[^\]]*\])?', line)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _header(rows: dict[int, list[str]], has_header: bool | None) -> tuple[list[str], int]:
    """The names of the columns (none if there is no header), and the line on which the values start."""
    widths = [len(row) for row in list(rows.values())[len(rows) // 2 :]]
    width = max(sorted(set(widths), reverse=True), key=widths.count)
    full = [n for n, row in rows.items() if len(row) >= width]
    wordy = [n for n in full if _is_wordy(rows[n])]
    if has_header is False:
        return [], next((n for n in full if n not in wordy), full[0])
    leading = [n for i, n in enumerate(wordy) if full[i] == n and len(wordy) < len(full)]
    leading = [n for n in leading if n == leading[0] or not _is_units(rows[n])]
    known = sorted(wordy, key=lambda n: -sum(bool(role(cell)[0]) for cell in rows[n]))
    known = [n for n in known if any(role(cell)[0] for cell in rows[n])]
    of_times = [n for n in full if role(rows[n][0])[0] in ("member", "site") or not any(rows[n][:1])]
    of_times = [n for n in of_times if n == full[len(leading)]] if len(leading) < len(full) else []
    if known:
        line = known[0]
    elif of_times or leading:
        line = (of_times or leading[::-1])[0]
    elif has_header or full[0] in wordy or _is_header(rows[full[0]], len(full)):
        line = full[0]
    else:
        return [], _first_values(rows, full[0])

    header, below = rows[line], [(n, row) for n, row in rows.items() if n > line]
    second = (below[0][1] if below else []) + [""] * len(header)
    if role(second[0])[0] == "time" and all(_FIGURE.fullmatch(cell) for cell in second[1 : len(header)]):
        names = pd.Series(header).replace("", None).ffill()  # pandas' two rows, or merged cells
        third = len(below) > 1 and len(below[1][1]) == 1 and role(below[1][1][0])[0] == "member"
        labels = [f"{name} @ {time}" for name, time in zip(names[1:], second[1:], strict=False)]
        return ["member", *labels], below[int(third)][0] + 1
    if len(below) > 1 and _is_units(second):
        return [with_unit(name, unit) for name, unit in zip(header, second, strict=False)], below[0][0] + 1
    return header, line + 1


def _is_wordy(row: list[str]) -> bool:
    """Whether a row is all words. A failed member's name, followed by gaps, is not."""
    return not any(map(_FIGURE.fullmatch, row)) and not all(map(_GAP.fullmatch, row[len(row) > 1 :]))


def _is_units(row: list[str]) -> bool:
    marked = [cell for cell in row if cell[:1] in ("[", "(") or unit_of_time(cell)]
    usual = re.compile(r"(?i)[kmg]?(pa|g|t)|m[23d]?|[a-z]+\d?/[a-z]+\d?|bar|psi|%|°c|units?")
    named = any(role(cell)[0] in ("member", "value") or split_unit(cell)[0] not in ("", cell) for cell in row)
    return (
        not named and not any(map(_FIGURE.fullmatch, row)) and bool(marked or any(map(usual.fullmatch, row)))
    )


def _is_header(row: list[str], count: int) -> bool:
    """Whether the first of `count` rows, with no words to go by, holds times."""
    if len(row) > 1 and all(re.fullmatch(DATE, cell) for cell in row[1:]):
        return True
    numbers = pd.to_numeric(pd.Series(row[1:]).str.replace(",", "."), errors="coerce")
    if count > 1 and len(row) > 2 and (np.diff(numbers) > 0).all():
        raise ValueError(
            f"its first row ({', '.join(row[:3])}, ...) could be times or a member's values. "
            "Set header = true or header = false."
        )
    return False


def _first_values(rows: dict[int, list[str]], line: int) -> int:
    above = [row for n, row in rows.items() if n < line and len(row) > 1 and any(role(c)[0] for c in row)]
    if above:
        raise ValueError(
            f"line {line + 1} has {len(rows[line])} cells, but the header has {len(above[-1])}. "
            "Name every column; with decimal commas, separate the columns by semicolons."
        )
    return line


def _decimal_mark(cells: list[str], separator: str) -> str:
    numbers = [cell for cell in cells if "," in cell] if separator == "," else cells
    numbers = [cell for cell in numbers if re.fullmatch(_NUMBER, cell) and not re.fullmatch(DATE, cell)]
    if separator == "," and numbers:
        numbers = [cell for cell in cells if re.fullmatch(_NUMBER, cell) and not re.fullmatch(DATE, cell)]
    votes, unclear = {".": 0, ",": 0}, {}
    for cell in numbers:
        marks = re.findall("[.,]", cell)
        if marks and re.fullmatch(r"\W?[1-9]\d{0,2}[.,]\d{3}", cell):
            unclear[marks[0]] = cell
        elif marks:
            repeated = marks.count(marks[-1]) > 1
            votes[marks[-1] if not repeated else "." if marks[-1] == "," else ","] += 1
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    usual = "," if separator == ";" else "."
    if odd := [cell for mark, cell in unclear.items() if mark != usual]:
        raise ValueError(
            f'{odd[0]} could be a decimal or a number of thousands. Set decimal = "." or decimal = ",".'
        )
    return usual if unclear else "."


def _under_headers(cells: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    """Name the columns, and drop empty ones, repeated headers and rows of totals."""
    filled = cells.notna().to_numpy().any(axis=0)
    names = (header + [""] * len(filled))[: len(filled)]
    keep = [i for i, name in enumerate(names) if name or filled[i]]
    cells, names = cells.iloc[:, keep], [names[i] for i in keep]
    if not header:
        return cells.set_axis([f"column {i + 1}" for i in keep], axis=1)
    if "" in names[1:]:
        line = cells.iloc[:, names.index("", 1)].first_valid_index()
        raise ValueError(f"line {line} has a value in a column with no name. Name every column.")
    keys = pd.Index(map(key, names))
    if not keys.is_unique:
        raise ValueError(f"two columns are named {names[keys.duplicated().argmax()]!r}. Rename one.")
    first = cells.iloc[:, 0]
    if first.dtype.kind not in "iuf":
        extra = [cell for cell in first.dropna().unique() if str(cell).strip() == names[0]]
        if role(names[0])[0] != "site":
            extra += [cell for cell in first.dropna().unique() if re.fullmatch(_SUMMARY, str(cell))]
        cells = cells[~first.isin(extra)]
    return cells.set_axis(names, axis=1)
