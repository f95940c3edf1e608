"""Deletion requests: files that name the identities to forget."""

import csv
import io
import unicodedata
from collections.abc import Collection
from pathlib import Path

from mome.errors import InputError, suggest
from mome.files import read_text

COLUMNS = ("identity", "id", "pid", "person", "name")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def normalise(name: str) -> str:
    """Without what a reader cannot see: how accents are composed, and which spaces are used."""
    visible = name.translate(_INVISIBLE)
    return unicodedata.normalize("NFC", " ".join(visible.split()))


def read_request(path: Path, known: Collection[str] = ()) -> list[str]:
    """The identities in a file with one to a line, or in a CSV file with an `identity` column.

    A first line is a header only if it names one of `COLUMNS` and is not a `known` identity:
    anything looser could let a person pass for a header, and stay in the model.
    """
    if not path.is_file():
        raise InputError(f"there is no request file {path}. Correct the path.")
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path} is a spreadsheet. Save it as CSV, with the identities as text.")
    rows = read_rows(path)
    column = 0
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    named = [header.index(name) for name in COLUMNS if name in header]
    if named and rows[0][1][named[0]] not in known:
        if len(named) > 1 and "identity" not in header:
            either = " or ".join(header[index] for index in named)
            raise InputError(
                f"{path}: {either} could be the identities. Call that column `identity`."
            )
        column, rows = named[0], rows[1:]
    else:
        header = [""]
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: more values than columns. Put one identity on each line, "
                "or start the file with a header that has an `identity` column."
            )
        if column >= len(cells) or not cells[column]:
            raise InputError(f"{path}, line {line}: no identity. Fill it in, or remove the line.")
    if not rows:
        raise InputError(f"{path} names nobody. Put one identity on each line.")
    return sorted({cells[column] for _, cells in rows})


def read_rows(path: Path, *, verbatim: bool = False) -> list[tuple[int, list[str]]]:
    """Each line's number and cells, less the blank lines. `verbatim` only strips them."""
    tidy = str.strip if verbatim else normalise
    text = read_text(path)
    first = next((line for line in text.splitlines() if line.strip()), "")
    reader = csv.reader(
        io.StringIO(text),
        delimiter=max(",;\t", key=first.count),
        skipinitialspace=True,
        strict=True,
    )
    try:
        rows = [(reader.line_num, [tidy(cell) for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def match_request(path: Path, known: Collection[str]) -> list[str]:
    """Read a request, every name in which must be a `known` identity."""
    requested = read_request(path, known)
    spelt = {normalise(name) for name in known}
    if absent := [name for name in requested if name not in spelt]:
        lines = [f"{name!r} matches no identity.{_nearest(name, known)}" for name in absent[:10]]
        rest = [f"... and {len(absent) - 10} more."] if len(absent) > 10 else []
        raise InputError(
            "\n  ".join([f"{path}: write each identity exactly as the data has it.", *lines, *rest])
        )
    wanted = set(requested)
    return sorted(name for name in known if normalise(name) in wanted)


def _nearest(name: str, known: Collection[str]) -> str:
    padded = sorted(other for other in known if other.lstrip("0") == name.lstrip("0"))
    return f" Did you mean {' or '.join(padded)}?" if padded else suggest(name, known)
