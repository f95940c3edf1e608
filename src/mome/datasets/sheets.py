"""Reading rows of text from the files that people keep lists in: plain text, CSV and xlsx."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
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
    max_rows: int | None = None,
) -> dict[str, Rows]:
    """Return the rows of each sheet that has any, by name. A text file is one unnamed sheet.

    In a text file, `spaces` lets spaces divide the columns, and at most `max_rows` are read.
    """
    too_large = InputError(
        f"{path} is over the limit of {MOST_ROWS:,} rows and {MOST_BYTES // 10**9} GB. "
        "Check that it is the right file.",
        "table-too-large",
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
        sheets = {"": _rows(path, text, is_header, spaces, max_rows)} if within else None
    if sheets is None:
        raise too_large
    return {name: rows for name, rows in sheets.items() if rows}


def words_by_line(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the words of each line that is not blank, in a dataset's own lists."""
    lines = enumerate(map(str.split, read_text(path).splitlines()), start=1)
    return ((line, words) for line, words in lines if words)


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def header_at(rows: Rows, is_header: Callable[[Sequence[str]], bool]) -> int | None:
    """Return the index of the first row near the top that `is_header` accepts."""
    return next((i for i, (_, cells) in enumerate(rows[:TITLE_ROWS]) if is_header(cells)), None)


def heading(cell: str) -> str:
    """Reduce a heading, so that `Person_ID:` and `person id` are the same."""
    return " ".join(re.findall(r"[^\s_:\ufeff-]+", cell.lower()))


def _rows(
    path: Path,
    text: str,
    is_header: Callable[[Sequence[str]], bool],
    spaces: bool,
    max_rows: int | None,
) -> Rows:
    if declared := re.match(r"sep=(.)\n", text):  # Excel writes this first line.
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
        for row in islice(reader, max_rows):
            if any("\n" in c and c[0] in (delimiter, "\n") and delimiter in c for c in row):
                raise InputError(
                    f'{path}, line {line}: a lone " runs on to line {reader.line_num}, and would '
                    "swallow the rows between. If it is a ditto mark, write the value out.",
                    "stray-quote",
                )
            if any(cells := [_unwrap_text_formula(cell) for cell in row]):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Check its quotes.") from None
    if delimiter == " " and header_at(rows, is_header) is None:
        _rejoin_paths(path, rows)
    if path.suffix.lower() in _SAVED_BY_SPREADSHEETS and not spaces:
        _mark_bare_numbers(rows, set(re.findall(rf'"([^"{re.escape(delimiter)}\n]+)"', text)))
    return rows


def _rejoin_paths(path: Path, rows: Rows) -> None:
    """Rejoin the paths that splitting at spaces cut apart. Stop if a name may have been cut."""
    header_width = 0
    for line, cells in rows:
        while not cells[-1]:
            cells.pop()
        if (end := next((at for at, c in enumerate(cells[:-1]) if is_image(c)), None)) is not None:
            cells[: end + 1] = [" ".join(cells[: end + 1])]
            if 2 < len(cells) != header_width and not any(map(str.isdecimal, cells[2])):
                raise InputError(
                    f"{path}, line {line}: {' '.join(cells[1:])!r} could be one name, or several "
                    "columns. Put the name in quotes, or start the file with a header.",
                    "ambiguous-column",
                )
        else:
            header_width = len(cells)


def _mark_bare_numbers(rows: Rows, quoted: set[str]) -> None:
    """Mark the numbers that may have lost zeros. A column with `007` or `3.10` kept them all."""
    numbers = [(cells, at) for _, cells in rows for at, c in enumerate(cells) if as_number(c)]
    kept = {at for cells, at in numbers if re.search(r"^0\d|[.,]\d*0$", cells[at])}
    for cells, at in numbers:
        if at not in kept and cells[at] not in quoted:
            cells[at] = Bare(cells[at])


def _delimiter(lines: list[str], is_header: Callable[[Sequence[str]], bool]) -> str:
    """Take the header's delimiter, since a title may hold any. Failing that, the first line's."""
    for line in lines:
        delimiter = max(",;\t", key=line.count)
        if is_header([cell.strip().strip('"') for cell in line.split(delimiter)]):
            return delimiter
    return max(",;\t", key="".join(lines[:1]).count)


def _unwrap_text_formula(cell: str) -> str:
    """Read `="0042"`, which some programs write to keep a spreadsheet from dropping zeros."""
    cell = cell.strip()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


COLUMNS = ("identity", "id", "pid", "person", "name")
OTHER_COLUMNS = (
    *("identities", "ids", "people", "persons", "names", "full name", "subject", "folder"),
    *(f"{whose} id" for whose in ("identity", "person", "subject")),
)


def identity_columns(cells: Sequence[str], *, likeliest: bool = False) -> list[int]:
    """Return the columns of a header that could hold the identities."""
    headings = [heading(cell) for cell in cells]
    for wanted in (COLUMNS[:1], COLUMNS if likeliest else (), COLUMNS + OTHER_COLUMNS):
        if indices := [index for index, name in enumerate(headings) if name in wanted]:
            return indices
    return []
