"""CSV and Excel tables as people save them: find the header, and tell numbers from text."""

import csv
import io
import itertools
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from belkit.io.headers import GAP, NUMBER, find_header
from belkit.io.names import find, key, role
from belkit.io.source import Source
from belkit.io.times import DATE

HEAD_ROWS = 60
# Comments, rules and empty rows. "#N/A" is a cell.
_NOT_A_ROW = re.compile(r'\n(?:"?#(?![A-Z/0]+[!?]|N/A)[^\n]*|[-=_,;|"` \t]+)(?=\n)')
_SUMMARY = r"(?i)\s*(?:(?:grand |sub)?totals?|sum|mean|average|median|std|min|max)\s*:?\s*"


class NoRows(ValueError):
    """A file with nothing in it, as a run leaves behind if it fails at once."""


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
        stray = numbers.isna() & ~text.str.fullmatch(GAP)
        return pd.Series(numbers.to_numpy(float)[codes], cells.index), pd.Series(
            stray.values[codes], cells.index
        )

    def text(self, column: str) -> np.ndarray:
        codes, distinct = pd.factorize(self.cells[column])
        whole = ".0" if distinct.dtype.kind == "f" else ""  # pandas reads the name 7 as 7.0
        return np.array([*(str(cell).strip().removesuffix(whole) for cell in distinct), ""], dtype=object)[
            codes
        ]

    def is_text(self, column: str) -> bool:
        """Whether a column holds words, rather than numbers with or without mistakes."""
        if self.cells[column].dtype.kind in "iuf":
            return False
        words = [cell for cell in pd.unique(self.text(column)) if not GAP.fullmatch(cell)]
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
    return parse_sheet(text, source, excel)


def parse_sheet(text: str, source: Source, excel: bool = False) -> Sheet:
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
        sheets = pd.read_excel(book, list(names), header=None, dtype=object, na_filter=False)
    tables = {name: cells for name, cells in sheets.items() if min(cells.shape) > 1} or sheets
    if len(tables) > 1:
        raise ValueError(
            f'it has several sheets: {", ".join(map(str, tables))}. Name one with sheet = "...".'
        )
    cells = next(iter(tables.values()))
    return cells.loc[:, (cells != "").any()].to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _parse(text: str, source: Source, excel: bool) -> Sheet:
    lines = text.split("\n", 10 * HEAD_ROWS)[: 10 * HEAD_ROWS]
    head = {n: line for n, line in enumerate(lines) if re.search(r"\w", line) and not line.startswith("sep=")}
    head = dict(list(head.items())[:HEAD_ROWS])
    if not head:
        raise NoRows("it is empty.")
    separator = "\t" if excel else _separator(list(head.values()))
    rows = {n: _cells(line, separator) for n, line in head.items()}
    header, start = find_header(rows, source.header)
    body = [row for n, row in rows.items() if n >= start and not head[n].startswith("#")]
    if not body:
        raise NoRows("it has a header but no rows.")
    # Lines are blanked, not removed, so that messages give the file's own line numbers.
    rest = _NOT_A_ROW.sub("\n", "\n" * (start + 1) + text.split("\n", start)[-1] + "\n")[1:]
    decimal = source.decimal or _decimal_mark(rest, separator)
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
    cells = _under_headers(cells[written], header)
    if excel:  # a name merged over several rows is stored in the first
        merged = [name for name in cells if role(name)[0] in ("member", "site")]
        cells[merged] = cells[merged].ffill()
    return Sheet(cells, decimal, bool(header))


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


def _decimal_mark(text: str, separator: str) -> str:
    """The decimal mark, by a vote of the first numbers that have a point or a comma."""
    if separator == "," and '"' not in text:
        return "."
    inside, mark = rf'[^{separator or " "}\n"]', "[.]" if separator == "," else "[.,]"
    marked = re.finditer(rf'"[^"]*"|(?<!{inside}){inside}*{mark}{inside}*', text)
    cells = (found[0].strip('" ') for found in marked if "." in found[0] or "," in found[0])
    figures = (cell for cell in cells if re.fullmatch(NUMBER, cell) and not re.fullmatch(DATE, cell))
    votes, unclear = {".": 0, ",": 0}, {}
    for cell in itertools.islice(figures, 200):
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
