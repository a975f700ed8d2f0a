"""CSV and Excel tables as people save them, as cells that are numbers, words or NaN, by line number."""

import csv
import io
import re
import statistics
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from belkit.io.names import TOTAL, find, key, split_unit
from belkit.io.source import Source
from belkit.io.tables.form import Unfinished, role
from belkit.io.tables.header import GAP, NUMBERS, find_header

EXCEL = (".xlsx", ".xlsm")
# Comments, rules and empty rows. "#N/A" is a cell.
_NOT_A_ROW = re.compile(r'"?#(?![A-Z/0]+[!?]|N/A)|[-=_,;|"` \t]*$')


def read_columns(path: Path, source: Source | None = None) -> pd.DataFrame:
    """A file's cells, indexed by line. Columns have their headers' names, or 0, 1, 2 if there are none."""
    source = source or Source()
    if path.suffix.lower() not in EXCEL:
        return parse(read_text(path, source), source)
    cells = parse(_excel_as_text(path, source), source)
    members = [name for name in cells if role(str(name))[0] == "member"]
    return cells.fillna(cells[members].ffill())  # A pivot table names a member in its first row alone.


def read_text(path: Path, source: Source, errors: str = "strict") -> str:
    try:
        text = path.read_text(source.encoding, errors).rstrip("\x1a")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not a table in {source.encoding} text. Save it as CSV UTF-8 or .xlsx, "
            'or set its encoding, such as "cp1252" or "utf-16".'
        ) from error
    if "\0" in text:
        raise ValueError("it holds NUL bytes, so it is damaged or not text. Save it as CSV UTF-8 or .xlsx.")
    return _on_one_line(text)


def _on_one_line(text: str) -> str:
    """`text` without line breaks inside quoted cells."""
    return re.sub(r'"(?<![^\n,;\t]")[^"]*(?:""[^"]*)*"', lambda cell: cell[0].replace("\n", " "), text)


def _excel_as_text(path: Path, source: Source) -> str:
    import openpyxl

    def written(cell: Any) -> Any:
        if isinstance(cell.value, int | float) and re.search(r'(?<![\\"])%', cell.number_format):
            return f"{100 * cell.value:.14e}%"
        return f"{cell.value:.16e}" if isinstance(cell.value, float) and cell.value % 1 else cell.value

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (zipfile.BadZipFile, KeyError, OSError) as error:
        raise Unfinished("it is not a whole Excel workbook. Save it again as .xlsx.") from error
    sheets = {}
    for sheet in [book[find("sheet", source.sheet, book.sheetnames)]] if source.sheet else book.worksheets:
        sheet.reset_dimensions()  # some programs state them wrongly
        cells = pd.DataFrame([dict(enumerate(map(written, row))) for row in sheet.rows], dtype=object)
        _fill_merged(cells, sheet)
        sheets[sheet.title] = cells.dropna(axis=1, how="all")
    tables = {name: cells for name, cells in sheets.items() if min(cells.shape) > 1} or sheets
    if len(tables) > 1:
        raise ValueError(f'it has several sheets: {", ".join(tables)}. Name one with sheet = "...".')
    cells = tables.popitem()[1]
    return _on_one_line(cells.to_csv(sep="\t", header=False, index=False, lineterminator="\t\n"))


def _fill_merged(cells: pd.DataFrame, sheet: Any) -> None:
    """Repeat what is merged over rows, which is stored in the first. A header is not repeated."""
    from openpyxl.utils import range_boundaries

    # openpyxl's fast mode does not tell which cells are merged.
    for merged in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', sheet._get_source().read()):
        left, top, _, bottom = range_boundaries(merged.decode())
        block = cells.iloc[top - 1 : bottom, left - 1 : left]
        if block.size and not role(str(block.iat[0, 0]))[0]:
            cells.iloc[top - 1 : bottom, left - 1] = block.iat[0, 0]


def read_head(text: str, source: Source) -> tuple[str, list[str], int]:
    """The separator, the columns' names (none if there is no header), and how many lines precede the rows."""
    lines = enumerate(text.split("\n", 600)[:600])
    head = dict(islice(((n, line) for n, line in lines if re.match(r"(?!sep=)\W*\w", line)), 60))
    if not head:
        raise Unfinished("it is empty.")
    rows = list(head.values())
    separator = statistics.mode(_separator([row], "\t;,| ") or " " for row in rows[len(rows) // 2 :])
    table = [row for row in rows if re.search("[;,]", row)][:10]
    if separator == ";" and not all(";" in row for row in table):  # perhaps rows such as 1,p;north,2
        separator = _separator(table, ";,") or ";"
    return separator, *find_header(head, separator, source.header)


def _separator(lines: list[str], candidates: str) -> str | None:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(candidates)
    sample = "\n".join(re.sub(r'"[^"]*"', "x", line[:2000]).strip(" ") for line in lines)
    try:
        return sniffer.sniff(sample, candidates).delimiter
    except csv.Error:
        return None


def parse(text: str, source: Source) -> pd.DataFrame:
    separator, names, start = read_head(text, source)
    lines = text.split("\n")
    kept = [n for n in range(start, len(lines)) if lines[n][:1].isalnum() or not _NOT_A_ROW.match(lines[n])]
    if not kept:
        raise Unfinished("it has a header but no rows.")
    body = "\n".join([lines[n] for n in kept])
    decimal = source.decimal or _decimal_mark(body, separator)
    width = max(len(lines[n].split(separator.strip(" ") or None)) for n in kept[:60] + kept[-60:])
    try:
        raw = pd.read_csv(
            io.BytesIO(body.encode()),
            sep=separator.replace(" ", r"\s+"),
            names=range(max(len(names), width) + 1),  # one more, for a trailing separator
            decimal=decimal,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=["", "nan", "NaN", "n/a", "#N/A"],
            low_memory=False,
        ).set_axis(np.add(kept, 1))
    except ValueError as error:
        where = "".join(f" at line {kept[int(n) - 1] + 1}" for n in re.findall(r"in line (\d+)", str(error)))
        raise ValueError(f"its rows do not line up{where}. Look for a stray separator or quote.") from error
    names += [""] * (raw.shape[1] - len(names))
    return _under_headers(_typed(raw, names, decimal), names, source)


def _decimal_mark(body: str, separator: str) -> str:
    """The decimal mark with which more of the first numbers can be read."""
    if separator == "," and '"' not in body:
        return "."
    inside = f'[^{separator}\n"]'
    mark = "[.]" if separator == "," else "[.,]"
    found = re.finditer(f'"[^"]*"|(?<!{inside}){inside}*{mark}{inside}*', body)
    cells = (cell[0].strip('" %') for cell in found if re.search("[.,]", cell[0]))
    sample = list(islice((cell for cell in cells if any(n.fullmatch(cell) for n in NUMBERS.values())), 200))
    point, comma = (sum(bool(NUMBERS[mark].fullmatch(cell)) for cell in sample) for mark in ".,")
    if point != comma or not sample:
        return "," if comma > point else "."
    usual = "," if separator == ";" else "."
    if odd := [cell for cell in sample if usual not in cell]:
        raise ValueError(f'{odd[0]} could be a decimal or a number of thousands. Set decimal = "." or ",".')
    return usual


def _typed(raw: pd.DataFrame, names: list[str], decimal: str) -> pd.DataFrame:
    """Numbers as floats, also those that pandas left as text. Names stay as they are written."""

    def number(cell: str) -> float | str:
        if re.fullmatch(r"(?i)[-+]?(inf|infinity)", cell):
            return float(cell)
        if not NUMBERS[decimal].fullmatch(figure := cell.rstrip("% ")):
            return cell
        plain = re.sub(rf"[^-+\deE{decimal}]", "", figure.lower().replace("−", "-").replace("d", "e"))
        value = float(plain.replace(",", "."))
        return f"{value}%" if "%" in cell else value

    parsed = np.array([dtype.kind in "iuf" for dtype in raw.dtypes])
    words = {}
    for i in np.flatnonzero(~parsed):
        codes, distinct = pd.factorize(raw[i])
        cells: list = [str(cell).strip() or np.nan for cell in distinct.tolist()]
        typed = [number(cell) if isinstance(cell, str) and ":" not in cell else cell for cell in cells]
        part = role(names[i])[0]
        # A column called "gauge" may have readings, with a unit or with only gaps among them.
        if part == "quantity" and (split_unit(names[i])[1] or not words_in(pd.Series(typed, dtype=object))):
            part = "value"
        cells = cells if part in ("member", "quantity") else typed
        words[i] = pd.Series(np.array([*cells, np.nan], dtype=object)[codes], raw.index).infer_objects()
    floats = pd.DataFrame(raw.loc[:, parsed].to_numpy(float), raw.index, raw.columns[parsed], copy=False)
    return pd.concat([floats, pd.DataFrame(words, raw.index)], axis=1)[raw.columns]


def _under_headers(cells: pd.DataFrame, names: list[str], source: Source) -> pd.DataFrame:
    """Name the columns, and drop empty or repeated ones, repeated headers and rows of totals."""
    cells = cells.loc[:, cells.notna().any().to_numpy() | np.array(names, dtype=bool)]
    if not any(names):
        return cells.set_axis(range(cells.shape[1]), axis=1)
    first: dict[str, int] = {}
    for i in cells.columns:
        if not names[i] and first:
            line = cells[i].first_valid_index()
            raise ValueError(f"line {line} has a value in a column with no name. Name every column.")
        twin = first.setdefault(key(names[i]), i)
        matters = source.wants(names[i]) or role(names[i])[0] or not source.time_column
        if twin != i and matters and not cells[i].equals(cells[twin]):
            raise ValueError(f"two columns are named {names[i]!r}. Rename one.")
    cells = cells[list(first.values())].set_axis([names[i] for i in first.values()], axis=1)
    name, column = cells.columns[0], cells.iloc[:, 0]
    words = [cell for cell in column.unique().tolist() if isinstance(cell, str) and not cell[:1].isdigit()]
    totals = [] if role(name)[0] == "quantity" else list(filter(TOTAL.fullmatch, words))
    if role(name)[0] in ("member", "time") and words[-1:] == ["All"]:  # the margin of pandas' pivot_table
        totals.append("All")
    return cells[~column.isin([name, *totals])].infer_objects() if name in words or totals else cells


def words_in(column: pd.Series) -> list[str]:
    """The distinct cells that are neither numbers nor gaps."""
    cells = [] if column.dtype.kind == "f" else column.unique().tolist()
    return [
        cell for cell in cells if isinstance(cell, str) and (cell[:1].isdigit() or not GAP.fullmatch(cell))
    ]


def is_text(column: pd.Series) -> bool:
    """Whether a column holds words, rather than numbers with or without mistakes."""
    return bool(words_in(column)) and not any(re.match(r"\W{0,2}\d", str(cell)) for cell in column.unique())


def as_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells as floats, with NaN for gaps and 0.05 for 5%. Any other word is an error."""
    mixed = [name for name, dtype in cells.dtypes.items() if dtype.kind != "f"]
    values = cells.to_numpy(copy=True) if mixed else cells.to_numpy(float)
    for name in mixed:
        column, shares = cells[name].astype(object), {}
        for word in words_in(column):
            if not NUMBERS["."].fullmatch(word.removesuffix("%")) or "%" not in word:
                raise ValueError(
                    f"{cells.index.name or 'line'} {(column == word).idxmax()} has {word!r} under {name!r}, "
                    "which is not a number written like the others. Correct it, or leave it empty."
                )
            shares[word] = float(word[:-1]) / (1 if "%" in str(name) else 100)
        numbers = pd.to_numeric(column, errors="coerce")
        values[:, cells.columns.get_loc(name)] = numbers.fillna(column.map(shares))
    return pd.DataFrame(values.astype(float, copy=False), cells.index, cells.columns, copy=False)
