"""Rows of text from the files that people keep lists in: plain text, CSV and xlsx."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from mome.errors import InputError
from mome.files import read_text

MOST_ROWS = 2_000_000
MOST_BYTES = 1_000_000_000  # of an xlsx file, once unpacked
TITLE_ROWS = 10  # how far down a header is looked for

Rows = list[tuple[int, list[str]]]
"""Each row's number and cells, less the blank rows."""

_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_EXACT = 10**15  # a spreadsheet keeps 15 digits


class Numeral(str):
    """A cell that a spreadsheet held as a number, so that any leading zeros are gone."""


class Bare(str):
    """Digits without quotes, in a CSV file that nothing shows to have kept its leading zeros."""


class Garbled(str):
    """A cell whose text is lost: a date, a rounded number, or a formula with no stored value."""


def read_sheets(path: Path, is_header: Callable[[Sequence[str]], bool]) -> dict[str, Rows]:
    """The sheets that hold anything, by name. A text file has one, with no name."""
    if path.stat().st_size > MOST_BYTES:
        raise _too_large(path)
    if path.suffix.lower() in _OTHER_SPREADSHEETS:
        raise InputError(f"{path} is a spreadsheet of another kind. Save it as xlsx or CSV.")
    with path.open("rb") as file:
        zipped = file.read(4) == b"PK\x03\x04"
    sheets = _workbook(path) if zipped else {"": _text(path, is_header)}
    return {name: rows for name, rows in sheets.items() if rows}


def header_at(rows: Rows, is_header: Callable[[Sequence[str]], bool]) -> int | None:
    return next((at for at, (_, cells) in enumerate(rows[:TITLE_ROWS]) if is_header(cells)), None)


def heading(cell: str) -> str:
    """`Person_ID:` and `person id` are one heading."""
    return " ".join(re.findall(r"[^\s_:\ufeff-]+", cell.lower()))


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} is over the limit of {MOST_ROWS:,} rows and {MOST_BYTES // 10**9} GB. "
        "Check that it is the right file."
    )


def _text(path: Path, is_header: Callable[[Sequence[str]], bool]) -> Rows:
    text = read_text(path)
    if text.count("\n") > MOST_ROWS:
        raise _too_large(path)
    if declared := re.match(r"sep=(.)\n", text):  # Excel's
        delimiter, text = declared[1], text[len("sep=;") :]
    else:
        lines = (line for line in io.StringIO(text) if line.strip())
        delimiter = _delimiter(list(islice(lines, TITLE_ROWS)), is_header)
    text = re.sub(rf'" +(?=[{re.escape(delimiter)}\n]|\Z)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = _filled((reader.line_num, [_unwrapped(cell) for cell in row]) for row in reader)
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    padded = any(c[0] == "0" and c[1:].isdecimal() for _, cells in rows for c in cells if c)
    if padded or path.suffix.lower() != ".csv":
        return rows
    quoted = set(re.findall(r'"(\d+)"', text))
    return [
        (line, [Bare(cell) if cell.isdecimal() and cell not in quoted else cell for cell in cells])
        for line, cells in rows
    ]


def _delimiter(lines: list[str], is_header: Callable[[Sequence[str]], bool]) -> str:
    """The header's, since a title may hold any; failing one, the first line's."""
    for line in lines:
        delimiter = max(",;\t", key=line.count)
        if is_header([cell.strip().strip('"') for cell in line.split(delimiter)]):
            return delimiter
    return max(",;\t", key="".join(lines[:1]).count)


def _unwrapped(cell: str) -> str:
    """`="0042"` is how some programs keep a spreadsheet from dropping the zeros."""
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Rows:
    return [(line, cells) for line, cells in rows if any(cells)]


def _workbook(path: Path) -> dict[str, Rows]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise _too_large(path)
        content = path.read_bytes()
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it drops
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=computed)
                for computed in (True, False)
            )
            pairs = zip(values.worksheets, formulas.worksheets, strict=True)
            return {sheet.title: _sheet(path, sheet, typed) for sheet, typed in pairs}
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise InputError(
            f"{path} cannot be read as xlsx ({error}). Save it again, as xlsx or CSV."
        ) from None


def _sheet(path: Path, values: Any, formulas: Any) -> Rows:
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # some writers understate them, which would hide rows
    rows: Rows = []
    for line, (row, typed) in enumerate(zip(values.rows, formulas.rows, strict=True), start=1):
        if line > MOST_ROWS:
            raise _too_large(path)
        if any(cells := [_cell(*pair) for pair in zip(row, typed, strict=True)]):
            rows.append((line, cells))
    margin = min((next(at for at, c in enumerate(cells) if c) for _, cells in rows), default=0)
    return [(line, cells[margin:]) for line, cells in rows]


def _cell(cell: Any, typed: Any) -> str:
    value = cell.value
    if value is None:
        # A formula that gave empty text has type "str"; one never computed has none.
        return Garbled(typed.value) if typed.data_type == "f" and cell.data_type == "n" else ""
    if cell.data_type == "s":
        return value.strip()
    if cell.data_type != "n" or value != int(value) or abs(value) >= _EXACT:
        return Garbled(value)
    if re.fullmatch("00+", cell.number_format):  # its zeros are on show
        return f"{int(value):0{len(cell.number_format)}d}"
    return Numeral(int(value))
