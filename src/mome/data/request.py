"""Deletion requests: files that name the identities to forget.

A person who is misread stays in the model, so whatever could be read two ways is refused.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from mome.data.names import Known
from mome.data.names import normalise as normalise
from mome.data.sheets import Bare, Garbled, Numeral, Rows, header_at, heading, read_sheets
from mome.errors import InputError, Problems, noting, some
from mome.progress import log

COLUMNS = ("identity", "id", "pid", "person", "name")
OTHER_COLUMNS = (
    *("identities", "ids", "people", "persons", "names", "full name", "subject", "folder"),
    *(f"{whose} id" for whose in ("identity", "person", "subject")),
)

_DATE_OR_ADDRESS = re.compile(r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}([ T][\d:.+Z-]+)?|\S+@\S+\.\S+")
_HINTED = 50  # names; looking for the nearest takes a pass over the identities for each


def identity_columns(cells: Sequence[str], *, likeliest: bool = False) -> list[int]:
    """Those of a header that could hold the identities."""
    headings = [heading(cell) for cell in cells]
    for wanted in (COLUMNS[:1], COLUMNS if likeliest else (), COLUMNS + OTHER_COLUMNS):
        if found := [at for at, name in enumerate(headings) if name in wanted]:
            return found
    return []


@dataclass(frozen=True)
class Request:
    path: Path
    names: dict[str, int]  # and the first line that has each
    headed: bool
    others: list[str]  # the cells of the other columns, unless one is called `identity`


def parse_request(
    path: Path, known: Known, *, every_column: bool = False, problems: list[str] | None = None
) -> Request:
    """With `every_column`, the likeliest are all read, and none is chosen.

    Bad rows are added to `problems` if that is given, and are an error otherwise.
    """
    if not path.is_file():
        raise InputError(f"there is no request file {path}. Correct the path.")

    def is_header(cells: Sequence[str]) -> bool:
        columns = identity_columns(cells)
        return bool(columns) and not any(normalise(cells[at]) in known for at in columns)

    rows = _the_sheet(path, read_sheets(path, is_header), is_header, known)
    header: Sequence[str] = ()
    if (at := header_at(rows, is_header)) is None:
        columns = [_only_column(rows, known)]
    else:
        _check_titles(path, rows[:at], known)
        header, rows = rows[at][1], rows[at + 1 :]
        columns = identity_columns(header, likeliest=every_column)
        if rows and not every_column:
            columns = [_matching_column(path, header, columns, rows, known)]

    names: dict[str, int] = {}
    bad = [] if problems is None else problems
    headings = max((at + 1 for at, cell in enumerate(header) if cell), default=0)
    for line, cells in rows:
        with noting(bad):
            for cell in _named_in(f"{path}, line {line}", cells, columns, headings, known):
                names.setdefault(cell, line)
    if bad and (problems is None or not names):
        raise Problems(bad)
    if not names:
        raise InputError(f"{path} names nobody. Put one identity on each line.")
    explicit = "identity" in map(heading, header)
    others = [normalise(c) for _, cells in rows for at, c in enumerate(cells) if at not in columns]
    return Request(path, names, bool(header), [] if explicit else others)


def read_request(path: Path, known: Collection[str] = ()) -> list[str]:
    """The identities in a file with one to a line, or with an `identity` column.

    A line is a header only if it names one of `COLUMNS` and is not a `known` identity: anything
    looser could let a person pass for a header, and stay in the model.
    """
    return sorted(parse_request(path, Known(known)).names)


def read_rows(path: Path, *, verbatim: bool = False) -> Rows:
    """Each line's number and cells, less the blank lines. `verbatim` only strips them."""
    rows = next(iter(read_sheets(path, lambda cells: bool(identity_columns(cells))).values()), [])
    return rows if verbatim else [(line, list(map(normalise, cells))) for line, cells in rows]


def match_request(path: Path, known: Collection[str]) -> list[str]:
    """Read a request, every name in which must be a `known` identity."""
    wanted = matched_names(path, Known(known))
    return sorted(name for name in known if normalise(name) in wanted)


def matched_names(path: Path, known: Known) -> set[str]:
    """A request's names, every one of which must be known."""
    bad_rows: list[str] = []
    request, excused = parse_request(path, known, problems=bad_rows), known.excused
    unmatched = [name for name in request.names if name not in known]
    problems = [
        f"{path}, line {request.names[name]}: {name!r} matches no identity."
        + (known.hint(name) if count < _HINTED else "")
        for count, name in enumerate(unmatched)
    ]
    if problems:
        advice = "Write each identity exactly as the data has it"
        advice += ", or list under split.absent those who have no images." if excused else "."
        if not request.headed and unmatched[0] == next(iter(request.names)):
            advice += " If the first line is a title, put a line `identity` below it."
        raise Problems([f"{path}: {advice}", *problems, *bad_rows])
    if bad_rows:
        raise Problems(bad_rows)
    warn_of_twins(request, known)
    return set(request.names)


def warn_of_twins(request: Request, known: Known) -> None:
    path, excused = request.path, known.excused
    for name in request.names:
        others = (other for other in known.alike(name) if other not in request.names)
        if twins := [other for other in others if not (excused and excused(other))]:
            log.warning(
                f"{path} names {name!r} and not {some(map(repr, twins))}, who will stay in the "
                "model. If that is the same person, or a spreadsheet dropped the zeros, name them."
            )


def _the_sheet(
    path: Path, sheets: dict[str, Rows], is_header: Callable[[Sequence[str]], bool], known: Known
) -> Rows:
    if len(sheets) < 2:
        return next(iter(sheets.values()), [])
    listing = [
        name
        for name, rows in sheets.items()
        if header_at(rows, is_header) is not None
        or any(known.resemble(cell) for _, cells in rows for cell in cells)
    ]
    if len(listing) != 1:
        raise InputError(
            f"{path}: any of the sheets {some(listing or sheets)} could be the request. "
            "Put everyone on one sheet, and remove the others."
        )
    log.warning(f"{path}: reading the sheet {listing[0]}, and no other.")
    return sheets[listing[0]]


def _check_titles(path: Path, titles: Rows, known: Known) -> None:
    for line, cells in titles:
        if person := next((cell for cell in cells if known.resemble(cell)), None):
            raise InputError(
                f"{path}, line {line}: {person!r} is above the header, but looks like an "
                "identity. Move it below the header, or remove it."
            )
        log.warning(f"{path}, line {line}: taking {' '.join(cells).strip()!r} for a title.")


def _only_column(rows: Rows, known: Known) -> int:
    """Without a header, the other columns may hold dates and e-mail addresses and no more."""
    worded = {at for _, cells in rows for at, c in enumerate(cells) if not _is_aside(c, known)}
    return min(worded, default=0)


def _is_aside(cell: str, known: Known) -> bool:
    return not cell or (bool(_DATE_OR_ADDRESS.fullmatch(cell)) and not known.resemble(cell))


def _matching_column(
    path: Path, header: Sequence[str], columns: list[int], rows: Rows, known: Known
) -> int:
    """Of `ID` and `Name`, one may be a ticket's number, or a name that the data does not use."""
    filled = [[c[at] for _, c in rows if at < len(c) and c[at]] for at in range(len(header))]
    if heading(header[columns[0]]) != "identity":  # whatever its heading, this could be the one
        whole = (
            at for at, own in enumerate(filled) if own and all(normalise(c) in known for c in own)
        )
        columns = sorted({*columns, *whole})
    if len(columns) == 1:
        return columns[0]
    matching = [at for at in columns if any(known.resemble(cell) for cell in filled[at])]
    if len(matching) == 1:
        numbers = all(cell.isdecimal() for cell in filled[matching[0]])
        if not numbers or all(name.isdecimal() for name in known.names):
            log.warning(f"{path}: reading the identities from the column {header[matching[0]]}.")
            return matching[0]
    either = " or ".join(header[at].lower() for at in columns)
    raise InputError(f"{path}: {either} could be the identities. Call that column `identity`.")


def _named_in(
    where: str, cells: list[str], columns: list[int], headings: int, known: Known
) -> list[str]:
    spare = [cell for at, cell in enumerate(cells) if at >= headings and at not in columns]
    if any(spare) if headings else not all(_is_aside(cell, known) for cell in spare):
        whole = (normalise(comma.join(filter(None, cells))) for comma in (", ", ","))
        surname_first = next((name for name in whole if name in known), None)
        if headings > 1 or not surname_first or any(normalise(cell) in known for cell in cells):
            raise InputError(
                f"{where}: more values than columns. Put one identity on each line, in quotes if "
                "it has a comma, or start the file with a header that has an `identity` column."
            )
        return [surname_first]
    if not (named := [cells[at] for at in columns if at < len(cells) and cells[at]]):
        raise InputError(f"{where}: no identity. Fill it in, or remove the line.")
    return [name for cell in named if (name := _as_written(where, cell, known))]


def _as_written(where: str, cell: str, known: Known) -> str:
    """What was typed, before a spreadsheet took it for something else."""
    if isinstance(cell, Garbled):
        raise InputError(
            f"{where}: the spreadsheet holds {cell} as a date, a fraction, a rounded number or a "
            "formula with no value. Format the column as text, and type the identity again."
        )
    if isinstance(cell, Numeral) or (isinstance(cell, Bare) and cell in known):
        spellings = [name for name in known.alike(cell) if name.lstrip("0") == cell.lstrip("0")]
        if len(spellings) > 1:
            remedy = (
                "Format the column as text, and type the identity again"
                if isinstance(cell, Numeral)
                else f'Write its zeros, or put it in quotes, as "{cell}"'
            )
            raise InputError(
                f"{where}: a spreadsheet drops leading zeros, so {cell} could be "
                f"{' or '.join(spellings)}. {remedy}."
            )
        return spellings[0] if spellings else str(cell)
    return normalise(cell)
