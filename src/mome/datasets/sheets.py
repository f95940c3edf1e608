"""Rows of text from the files that people keep lists in: plain text, CSV and xlsx."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import read_text
from mome.datasets.cells import Bare, Rows
from mome.datasets.names import as_number
from mome.datasets.walk import is_image

MOST_ROWS = 2_000_000
MOST_BYTES = 1_000_000_000  # of an xlsx file, once unpacked
TITLE_ROWS = 10  # how far down a header is looked for

_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_SAVED_BY_SPREADSHEETS = (".csv", ".tsv")


def read_sheets(
    path: Path,
    is_header: Callable[[Sequence[str]], bool],
    *,
    spaces: bool = False,
    most: int | None = None,
) -> dict[str, Rows]:
    """The sheets that hold anything, by name. A text file has one, with no name.

    `spaces` lets those divide the columns of a text file, of which the first `most` rows are read.
    """
    too_large = InputError(
        f"{path} is over the limit of {MOST_ROWS:,} rows and {MOST_BYTES // 10**9} GB. "
        "Check that it is the right file."
    )
    if path.stat().st_size > MOST_BYTES:
        raise too_large
    if path.suffix.lower() in _OTHER_SPREADSHEETS:
        raise InputError(f"{path} is a spreadsheet of another kind. Save it as xlsx or CSV.")
    if is_workbook(path):
        from mome.datasets.workbooks import read_workbook

        sheets = read_workbook(path, MOST_ROWS, MOST_BYTES)
    else:
        text = read_text(path)
        within = text.count("\n") <= MOST_ROWS
        sheets = {"": _rows(path, text, is_header, spaces, most)} if within else None
    if sheets is None:
        raise too_large
    return {name: rows for name, rows in sheets.items() if rows}


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def header_at(rows: Rows, is_header: Callable[[Sequence[str]], bool]) -> int | None:
    return next((at for at, (_, cells) in enumerate(rows[:TITLE_ROWS]) if is_header(cells)), None)


def heading(cell: str) -> str:
    """`Person_ID:` and `person id` are one heading."""
    return " ".join(re.findall(r"[^\s_:\ufeff-]+", cell.lower()))


def _rows(
    path: Path,
    text: str,
    is_header: Callable[[Sequence[str]], bool],
    spaces: bool,
    most: int | None,
) -> Rows:
    if declared := re.match(r"sep=(.)\n", text):  # Excel's
        delimiter, text = declared[1], text[len("sep=;") :]
    else:
        lines = list(islice(filter(str.strip, io.StringIO(text)), TITLE_ROWS))
        delimiter = _delimiter(lines, is_header)
        if spaces and lines and not any(re.search("[,;\t]", line) for line in lines[-2:]):
            delimiter = " " if " " in lines[-1].strip() else delimiter
    text = re.sub(rf'" +(?=[{re.escape(delimiter)}\n]|\Z)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: Rows = []
    line = 1
    try:
        for row in islice(reader, most):
            if any(
                "\n" in cell and cell[0] in (delimiter, "\n") and delimiter in cell for cell in row
            ):
                raise InputError(
                    f'{path}, line {line}: a lone " runs on to line {reader.line_num}, and would '
                    "swallow the rows between. If it is a ditto mark, write the value out."
                )
            if any(cells := [_unwrapped(cell) for cell in row]):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check its quotes.") from None
    if delimiter == " " and header_at(rows, is_header) is None:
        _rejoin(path, rows)
    if path.suffix.lower() in _SAVED_BY_SPREADSHEETS and not spaces:
        _mark_bare_numbers(rows, set(re.findall(rf'"([^"{re.escape(delimiter)}\n]+)"', text)))
    return rows


def _rejoin(path: Path, rows: Rows) -> None:
    """With spaces and no header: a path may hold spaces, and an identity that does is in doubt."""
    headed = 0  # the width of a header under words of its own
    for line, cells in rows:
        while not cells[-1]:
            cells.pop()
        if (end := next((at for at, c in enumerate(cells[:-1]) if is_image(c)), None)) is not None:
            cells[: end + 1] = [" ".join(cells[: end + 1])]
            if 2 < len(cells) != headed and not any(map(str.isdecimal, cells[2])):
                raise InputError(
                    f"{path}, line {line}: {' '.join(cells[1:])!r} could be one name, or several "
                    "columns. Put the name in quotes, or start the file with a header."
                )
        else:
            headed = len(cells)


def _mark_bare_numbers(rows: Rows, quoted: set[str]) -> None:
    """A column that holds `007` or `3.10` was kept as text, so its other numbers are whole too."""
    numbers = [(cells, at) for _, cells in rows for at, c in enumerate(cells) if as_number(c)]
    kept = {at for cells, at in numbers if re.search(r"^0\d|[.,]\d*0$", cells[at])}
    for cells, at in numbers:
        if at not in kept and cells[at] not in quoted:
            cells[at] = Bare(cells[at])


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


COLUMNS = ("identity", "id", "pid", "person", "name")


OTHER_COLUMNS = (
    *("identities", "ids", "people", "persons", "names", "full name", "subject", "folder"),
    *(f"{whose} id" for whose in ("identity", "person", "subject")),
)


def identity_columns(cells: Sequence[str], *, likeliest: bool = False) -> list[int]:
    """The columns of a header that could hold the identities."""
    headings = [heading(cell) for cell in cells]
    for wanted in (COLUMNS[:1], COLUMNS if likeliest else (), COLUMNS + OTHER_COLUMNS):
        if found := [at for at, name in enumerate(headings) if name in wanted]:
            return found
    return []
