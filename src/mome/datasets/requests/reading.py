"""Deletion requests: files that name the identities, or the single photos, to forget.

One column is read. Whenever anything else in the file could name someone in the data, or anything
that is read was not on show, the reading stops: a person who is misread stays in the model.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mome.base.errors import InputError, Problems, collect_errors, format_list
from mome.base.progress import log
from mome.datasets.cells import Bare, Garbled, Hidden, Numeral, Rows
from mome.datasets.names import Known, normalise, visible
from mome.datasets.requests.unread_parts import (
    Sheet,
    Unread,
    doubtful,
    mentioned,
    unread_in,
    without_dates,
)
from mome.datasets.sheets import (
    header_at,
    heading,
    identity_columns,
    is_workbook,
    read_sheets,
)
from mome.datasets.walk import is_image

_HINTED = 50  # names; looking for the nearest takes a pass over the identities for each
_PATH = "path"
_AS_A_PHOTO = f" A photo goes in a column headed `{_PATH}`."
_SETTLE = "Name the column to read, with split.column in a study and --column elsewhere."


@dataclass(frozen=True)
class Request:
    path: Path
    names: dict[str, int]  # and the first line that has each
    headed: bool
    others: list[str]  # the text that is not read, unless the column is plainly the request
    photos: dict[str, int] = field(default_factory=dict)  # paths as written, and their lines


def parse_request(
    path: Path,
    known: Known,
    *,
    every_column: bool = False,
    problems: list[str] | None = None,
    column: str | None = None,
    photos: bool = False,
) -> Request:
    """`column` is the heading to read, which settles any doubt about the other columns.

    A row with a `path` and no identity names a photo, which is an error unless `photos`.

    With `every_column`, the likeliest are all read, and none is chosen. Bad rows are added to
    `problems` if that is given, and are an error otherwise.
    """
    if not path.is_file():
        raise InputError(f"there is no request file {path}. Correct the path.")

    def candidates(cells: Sequence[str]) -> list[int]:
        if column is not None:
            return [at for at, cell in enumerate(cells) if _is_titled(cell, column)]
        found = identity_columns(cells, likeliest=every_column)
        return [] if any(normalise(cells[at]) in known for at in found) else found

    def is_header(cells: Sequence[str]) -> bool:
        return bool(candidates(cells) or (column is None and _path_columns(cells, known)))

    sheet, others = _the_sheet(path, is_header, known)
    if (settled := column is not None) and not sheet.header:
        raise InputError(f"{path} has no column headed {column!r}. Correct that, or leave it out.")
    pictured = _path_columns(sheet.header, known)
    columns = [at for at in candidates(sheet.header) if at not in pictured]
    bad = [] if problems is None else problems
    paths, sheet = _take_photos(path, sheet, pictured, columns, bad)
    if paths and not photos:
        raise InputError(f"{path} names photos, and only people can be named here. List them.")
    people_rows = [row for row in sheet.rows if row[0] not in paths]
    only_photos = bool(pictured) and not columns
    columns = columns or pictured or [_first_worded(sheet.rows, known)]
    if len(columns) > 1 and not every_column and not only_photos:
        columns = [_matching_column(path, sheet, columns, known)]

    names: dict[str, int] = {}
    for line, cells in () if only_photos else people_rows:
        with collect_errors(bad):
            for cell in _named_in(f"{path}, line {line}", cells, columns, sheet.width, known):
                names.setdefault(cell, line)

    plain = settled or only_photos or "identity" in map(heading, sheet.header)
    unread = [one for one in unread_in(sheet, columns, plain=plain) if not (settled and one.column)]
    for other in others:
        # The column settles a table with headings of its own, such as a list of everyone.
        headed = sum(map(bool, other.rows[0][1])) > 1 and not _names_someone(other.rows[:1], known)
        if not (settled and headed):
            place = f"the second of the sheets {sheet.name}, {other.name}"
            unread += [Unread(cell, place) for _, cells in other.rows for cell in cells]
    if is_workbook(path):
        from mome.datasets.workbooks import read_notes

        unread += [Unread(note, "a comment or text box", "") for note in read_notes(path)]
    doubts = list(_doubts(path, sheet.title(columns[0]), doubtful(unread, known, names)))
    if not plain and not bad and len(columns) == 1 and _may_only_count(sheet, columns[0]):
        doubts.append(f"{path}: the numbers read may only count the rows, as in a form. {_SETTLE}")
    if doubts:
        raise Problems([*bad, *doubts])
    if bad and (problems is None or not (names or paths)):
        raise Problems(bad)
    if not names and not paths:
        what = "photo's path" if only_photos else "identity"
        raise InputError(f"{path} names nobody. Put one {what} on each line.")
    for line, cells in sheet.titles:
        log.warning(f"{path}, line {line}: taking {' '.join(cells).strip()!r} for a title.")
    text = [] if plain else [normalise(piece.text) for piece in unread]
    written = {cell: line for line, cell in reversed(paths.items())}
    return Request(path, names, bool(sheet.header), text, dict(reversed(written.items())))


def _path_columns(header: Sequence[str], known: Known) -> list[int]:
    titled = (at for at, cell in enumerate(header) if _is_titled(cell, _PATH))
    return [at for at in titled if normalise(header[at]) not in known][:1]


def _take_photos(
    path: Path, sheet: Sheet, pictured: list[int], people: list[int], bad: list[str]
) -> tuple[dict[int, str], Sheet]:
    """The path on each line that has no identity, and the sheet without those cells."""
    paths, rows = {}, []
    for line, cells in sheet.rows:
        at, where = next(iter(pictured), len(cells)), f"{path}, line {line}"
        cell = cells[at] if at < len(cells) else ""
        if normalise(cell) and not any(normalise(cells[i]) for i in people if i < len(cells)):
            with collect_errors(bad):
                _require_on_show(where, [cell])
                if any(cells[sheet.width :]):
                    raise InputError(
                        f"{where}: more values than columns. Put one path on each line, in quotes "
                        "if it has a comma."
                    )
            paths[line], cells = visible(cell).strip(), [*cells[:at], "", *cells[at + 1 :]]
        elif pictured and not people:
            bad.append(f"{where}: no path. Fill it in, or remove the line.")
        rows.append((line, cells))
    return paths, sheet._replace(rows=rows)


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


def column_in(path: Path, column: str | None) -> str | None:
    """A study's `split.column`, if this file, which may not be its request, has that heading."""

    def is_header(cells: Sequence[str]) -> bool:
        return any(_is_titled(cell, column or "") for cell in cells)

    sheets = read_sheets(path, is_header).values() if column and path.is_file() else ()
    return column if any(header_at(rows, is_header) is not None for rows in sheets) else None


def match_request(path: Path, known: Collection[str], column: str | None = None) -> list[str]:
    """Read a request, every name in which must be a `known` identity."""
    wanted = matched_names(path, Known(known), column)
    return sorted(name for name in known if normalise(name) in wanted)


def matched_names(
    path: Path,
    known: Known,
    column: str | None = None,
    advice: Callable[[list[str]], dict[str, str]] | None = None,
) -> set[str]:
    return set(matched_request(path, known, column, advice).names)


def matched_request(
    path: Path,
    known: Known,
    column: str | None = None,
    advice: Callable[[list[str]], dict[str, str]] | None = None,
    *,
    photos: bool = False,
) -> Request:
    """A request, each of whose names must be known. `advice` is on those that are not."""
    bad_rows: list[str] = []
    request = parse_request(path, known, problems=bad_rows, column=column, photos=photos)
    if unmatched := [name for name in request.names if name not in known]:
        advised = advice(unmatched) if advice else {}

        def hint(count: int, name: str) -> str:
            return (known.hint(name) if count < _HINTED else "") + advised.get(name, "")

        problems = [
            f"{path}, line {request.names[name]}: {name!r} matches no identity."
            + (_AS_A_PHOTO if photos and is_image(name) else hint(count, name))
            for count, name in enumerate(unmatched)
        ]
        rule = f"{path}: Write each identity exactly as the data has it."
        if not request.headed and unmatched[0] == next(iter(request.names)):
            rule += " If the first line is a title, put a line `identity` below it."
        raise Problems([rule, *problems, *bad_rows])
    if bad_rows:
        raise Problems(bad_rows)
    warn_of_twins(request, known)
    return request


def warn_of_twins(request: Request, known: Known) -> None:
    path, excused = request.path, known.excused
    for name in request.names:
        others = (other for other in known.alike(name) if other not in request.names)
        if twins := [other for other in others if not (excused and excused(other))]:
            log.warning(
                f"{path} names {name!r} and not {format_list(map(repr, twins))}, who will stay in the "
                "model. If that is the same person, or a spreadsheet dropped the zeros, name them."
            )


def _is_titled(cell: str, column: str) -> bool:
    return heading(normalise(cell)) == heading(normalise(column))


def _names_someone(rows: Rows, known: Known) -> bool:
    return any(mentioned(cell, known) for _, cells in rows for cell in cells)


def _the_sheet(
    path: Path, is_header: Callable[[Sequence[str]], bool], known: Known
) -> tuple[Sheet, list[Sheet]]:
    """The sheet that has a header, or failing that has people; and the other sheets."""
    sheets = read_sheets(path, is_header) or {"": []}
    found = [Sheet.cut(name, rows, header_at(rows, is_header)) for name, rows in sheets.items()]
    if len(found) == 1:
        return found[0], []
    likely = [s for s in found if s.header] or [s for s in found if _names_someone(s.rows, known)]
    if len(likely) != 1:
        raise InputError(
            f"{path}: any of the sheets {format_list(sheet.name for sheet in likely or found)} could be "
            "the request. Put everyone on one sheet, and remove the others."
        )
    log.warning(f"{path}: reading the sheet {likely[0].name}, and no other.")
    return likely[0], [sheet for sheet in found if sheet is not likely[0]]


def _is_aside(cell: str, known: Known) -> bool:
    """Dates and e-mail addresses are all that may stand beside a name without a header."""
    dated = not without_dates(cell) or bool(re.fullmatch(r"\S+@\S+\.\S+", cell))
    return dated and normalise(cell) not in known


def _first_worded(rows: Rows, known: Known) -> int:
    worded = {at for _, cells in rows for at, c in enumerate(cells) if not _is_aside(c, known)}
    return min(worded, default=0)


def _matching_column(path: Path, sheet: Sheet, columns: list[int], known: Known) -> int:
    """Of `ID` and `Name`, one may be a ticket's number, or a name that the data does not use."""
    matching = [at for at in columns if any(map(known.resemble, sheet.column(at)))]
    if len(matching) == 1:
        numbers = all(cell.isdecimal() for cell in sheet.column(matching[0]))
        if not numbers or all(name.isdecimal() for name in known.names):
            log.warning(f"{path}: reading the column {sheet.header[matching[0]]}.")
            return matching[0]
    either = " or ".join(sheet.header[at].lower() for at in columns)
    raise InputError(f"{path}: {either} could be the identities. {_SETTLE}")


def _may_only_count(sheet: Sheet, at: int) -> bool:
    """A form numbers its answers under `ID`, and says who asked by an address or a number."""
    own = sheet.column(at)
    if heading(sheet.title(at)) not in ("", "id") or not all(
        re.fullmatch(r"[1-9]\d*", c) for c in own
    ):
        return False
    beside = [without_dates(c) for _, cells in sheet.rows for c in (*cells[:at], *cells[at + 1 :])]
    if sheet.header and sheet.counts_rows(at, leading=False) and any(beside):
        return True
    return own == sorted(own, key=int) and any(re.search(r"[@\d]", cell) for cell in beside)


def _require_on_show(where: str, cells: Iterable[str]) -> None:
    if any(isinstance(cell, Hidden) for cell in cells):
        raise InputError(
            f"{where} is hidden, filtered out or struck out, so it may be no request. Put it on "
            "show, or delete it."
        )


def _named_in(
    where: str, cells: list[str], columns: list[int], width: int, known: Known
) -> list[str]:
    _require_on_show(where, [cells[at] for at in columns if at < len(cells)])
    spare = [cell for at, cell in enumerate(cells) if at >= width and at not in columns]
    if any(spare) if width else not all(_is_aside(cell, known) for cell in spare):
        whole = (normalise(comma.join(filter(None, cells))) for comma in (", ", ","))
        surname_first = next((name for name in whole if name in known), None)
        if width > 1 or not surname_first or any(normalise(cell) in known for cell in cells):
            raise InputError(
                f"{where}: more values than columns. Put one identity on each line, in quotes if "
                "it has a comma, or start the file with a header that has an `identity` column."
            )
        return [surname_first]
    if not (named := [cells[at] for at in columns if at < len(cells) and normalise(cells[at])]):
        raise InputError(f"{where}: no identity. Fill it in, or remove the line.")
    return [_as_written(where, cell, known) for cell in named]


def _as_written(where: str, cell: str, known: Known) -> str:
    """What was typed, before a spreadsheet took it for something else."""
    retype = "Format the column as text, and type the identity again"
    if isinstance(cell, Garbled):
        raise InputError(
            f"{where}: the spreadsheet holds {cell} as a date, a fraction, a rounded or formatted "
            f"number, or a formula with no value. {retype}."
        )
    if isinstance(cell, Numeral) or (isinstance(cell, Bare) and cell in known):
        if len(spellings := known.equal_in_value(cell)) > 1:
            quote = f'Write its zeros, or put it in quotes, as "{cell}"'
            raise InputError(
                f"{where}: a spreadsheet drops zeros, so {cell} could be "
                f"{' or '.join(spellings)}. {retype if isinstance(cell, Numeral) else quote}."
            )
        return spellings[0] if spellings else str(cell)
    return normalise(cell)


def _doubts(path: Path, read: str, found: Iterable[tuple[Unread, list[str]]]) -> Iterable[str]:
    """A message for each place, or for the first doubtful cell of each column."""
    doubts: dict[str, str] = {}
    for piece, whom in found:
        said = f"{path}, {piece.place}: {piece.text!r} is not read, but could name {format_list(whom, 3)}."
        if piece.column:
            either = f"{read} or {piece.column}".lower()
            doubts.setdefault(piece.column, f"{said} Is the request under {either}? {_SETTLE}")
        else:
            doubts.setdefault(piece.place, f"{said} Make it a row of the request, or remove it.")
    return doubts.values()
