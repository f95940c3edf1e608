"""A request file names the identities, or the single photos, that must be forgotten.

One column is read. The reading stops if anything else in the file could name someone in the data,
or if a cell that is read was hidden, because a person who is missed stays in the model.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mome.base.errors import InputError, Problem, Problems, collect_errors, format_list
from mome.base.progress import warn
from mome.datasets.cells import Bare, Garbled, Hidden, Numeral, Rows
from mome.datasets.names import Known, normalise, visible
from mome.datasets.requests.unread_parts import (
    Sheet,
    Unread,
    names_in_text,
    possible_requests,
    unread_text,
    without_dates,
)
from mome.datasets.sheets import header_at, heading, identity_columns, is_workbook, read_sheets
from mome.datasets.walk import is_image

_MOST_HINTS = 50  # each hint at the nearest name takes a pass over all identities
_PATH = "path"
_AS_A_PHOTO = f" A photo goes in a column headed `{_PATH}`."
_NAME_THE_COLUMN = "Name the column to read, with split.column in a study and --column elsewhere."


@dataclass(frozen=True)
class Request:
    path: Path
    names: dict[str, int]  # each with the first line that has it
    photos: dict[str, int]  # each path as it was written, with the first line that has it
    has_header: bool


def parse_request(
    path: Path,
    known: Known,
    *,
    every_column: bool = False,
    problems: list[str] | None = None,
    column: str | None = None,
    photos: bool = False,
) -> Request:
    """Read a request file, without requiring that its names are `known`.

    `column` is the heading to read, which settles any doubt about the other columns. With
    `every_column`, all the likeliest columns are read. A row with a `path` and no identity names
    a photo, which is an error unless `photos` is true. Bad rows are added to `problems` if that is
    given, and are an error otherwise.
    """
    if not path.is_file():
        raise InputError(f"there is no request file {path}. Correct the path.", "request-missing")

    def candidates(cells: Sequence[str]) -> list[int]:
        if column is not None:
            return [at for at, cell in enumerate(cells) if _is_titled(cell, column)]
        likely = identity_columns(cells, likeliest=every_column)
        return [] if any(normalise(cells[at]) in known for at in likely) else likely

    def is_header(cells: Sequence[str]) -> bool:
        return bool(candidates(cells) or (column is None and _path_columns(cells, known)))

    sheet, others = _choose_sheet(path, is_header, known)
    if (settled := column is not None) and not sheet.header:
        raise InputError(
            f"{path} has no column headed {column!r}. Correct that, or leave it out.",
            "no-such-column",
        )
    path_columns = _path_columns(sheet.header, known)
    columns = [at for at in candidates(sheet.header) if at not in path_columns]
    bad = [] if problems is None else problems
    paths, sheet = _take_photos(path, sheet, path_columns, columns, bad)
    if paths and not photos:
        raise InputError(
            f"{path} names photos, and only people can be named here. List them.",
            "photos-not-accepted",
        )
    people_rows = [row for row in sheet.rows if row[0] not in paths]
    only_photos = bool(path_columns) and not columns
    columns = columns or path_columns or [_first_column_of_names(sheet.rows, known)]
    if len(columns) > 1 and not every_column and not only_photos:
        columns = [_matching_column(path, sheet, columns, known)]

    names: dict[str, int] = {}
    for line, cells in () if only_photos else people_rows:
        with collect_errors(bad):
            for cell in _names_in_row(f"{path}, line {line}", cells, columns, sheet.width, known):
                names.setdefault(cell, line)

    clear = settled or only_photos or "identity" in map(heading, sheet.header)
    unread = [u for u in unread_text(sheet, columns, clear=clear) if not (settled and u.column)]
    for other in others:
        # Naming the column also excuses a sheet with its own headings, such as a list of everyone.
        headed = sum(map(bool, other.rows[0][1])) > 1 and not _names_someone(other.rows[:1], known)
        if not (settled and headed):
            place = f"the second of the sheets {sheet.name}, {other.name}"
            unread += [Unread(cell, place) for _, cells in other.rows for cell in cells]
    if is_workbook(path):
        from mome.datasets.workbooks import read_notes

        unread += [Unread(note, "a comment or text box", "") for note in read_notes(path)]
    doubts = _doubts(path, sheet.title(columns[0]), possible_requests(unread, known, names))
    if not clear and not bad and len(columns) == 1 and _may_be_row_numbers(sheet, columns[0]):
        doubt = f"{path}: the numbers that were read may only count the rows, as a form's do."
        doubts.append(Problem(f"{doubt} {_NAME_THE_COLUMN}", "row-numbers"))
    if doubts:
        raise Problems([*bad, *doubts])
    if bad and (problems is None or not (names or paths)):
        raise Problems(bad)
    if not names and not paths:
        what = "photo's path" if only_photos else "identity"
        raise InputError(f"{path} names nobody. Put one {what} on each line.", "request-empty")
    for line, cells in sheet.titles:
        warn(f"{path}, line {line}: {' '.join(cells).strip()!r} is read as a title.", "title-row")
    written = {cell: line for line, cell in reversed(paths.items())}
    return Request(path, names, dict(reversed(written.items())), bool(sheet.header))


def _path_columns(header: Sequence[str], known: Known) -> list[int]:
    titled = (at for at, cell in enumerate(header) if _is_titled(cell, _PATH))
    return [at for at in titled if normalise(header[at]) not in known][:1]


def _take_photos(
    path: Path, sheet: Sheet, path_columns: list[int], people: list[int], bad: list[str]
) -> tuple[dict[int, str], Sheet]:
    """Return the path on each line that has no identity, and the sheet without those cells."""
    paths, rows = {}, []
    for line, cells in sheet.rows:
        at, where = next(iter(path_columns), len(cells)), f"{path}, line {line}"
        cell = cells[at] if at < len(cells) else ""
        if normalise(cell) and not any(normalise(cells[i]) for i in people if i < len(cells)):
            with collect_errors(bad):
                _require_visible(where, [cell])
                if any(cells[sheet.width :]):
                    raise InputError(
                        f"{where}: more values than columns. Put one path on each line, in quotes "
                        "if it has a comma.",
                        "extra-values",
                    )
            paths[line], cells = visible(cell).strip(), [*cells[:at], "", *cells[at + 1 :]]
        elif path_columns and not people:
            bad.append(Problem(f"{where}: no path. Fill it in, or remove the line.", "blank-row"))
        rows.append((line, cells))
    return paths, sheet._replace(rows=rows)


def column_if_present(path: Path, column: str | None) -> str | None:
    """Return a study's `split.column` if this file, which need not be its request, has it."""

    def is_header(cells: Sequence[str]) -> bool:
        return any(_is_titled(cell, column or "") for cell in cells)

    sheets = read_sheets(path, is_header).values() if column and path.is_file() else ()
    return column if any(header_at(rows, is_header) is not None for rows in sheets) else None


def match_request(path: Path, known: Collection[str], column: str | None = None) -> list[str]:
    """Return the `known` identities that a request file names. Any other name is an error."""
    wanted = read_known_request(path, Known(known), column).names
    return sorted(name for name in known if normalise(name) in wanted)


def read_known_request(
    path: Path,
    known: Known,
    column: str | None = None,
    advice: Callable[[list[str]], dict[str, str]] | None = None,
    *,
    photos: bool = False,
) -> Request:
    """Read a request whose names must all be known. `advice` gives a hint for each that is not."""
    bad_rows: list[str] = []
    request = parse_request(path, known, problems=bad_rows, column=column, photos=photos)
    if unmatched := [name for name in request.names if name not in known]:
        advised = advice(unmatched) if advice else {}

        def hint(count: int, name: str) -> str:
            return (known.hint(name) if count < _MOST_HINTS else "") + advised.get(name, "")

        problems = [
            Problem(
                f"{path}, line {request.names[name]}: {name!r} matches no identity."
                + (_AS_A_PHOTO if photos and is_image(name) else hint(count, name)),
                "unknown-name",
            )
            for count, name in enumerate(unmatched)
        ]
        rule = f"{path}: Write each identity exactly as the data has it."
        if not request.has_header and unmatched[0] == next(iter(request.names)):
            rule += " If the first line is a title, put a line `identity` below it."
        raise Problems([rule, *problems, *bad_rows])
    if bad_rows:
        raise Problems(bad_rows)
    warn_of_similar_names(request, known)
    return request


def warn_of_similar_names(request: Request, known: Known) -> None:
    path, excused = request.path, known.excused
    for name in request.names:
        others = (other for other in known.alike(name) if other not in request.names)
        if similar := [other for other in others if not (excused and excused(other))]:
            warn(
                f"{path} names {name!r} and not {format_list(map(repr, similar))}, who will stay "
                "in the model. If that is the same person, or a spreadsheet dropped the zeros, "
                "name them too.",
                "similar-name-stays",
            )


def _is_titled(cell: str, column: str) -> bool:
    return heading(normalise(cell)) == heading(normalise(column))


def _names_someone(rows: Rows, known: Known) -> bool:
    return any(names_in_text(cell, known) for _, cells in rows for cell in cells)


def _choose_sheet(
    path: Path, is_header: Callable[[Sequence[str]], bool], known: Known
) -> tuple[Sheet, list[Sheet]]:
    """Return the one sheet that has a header, or else that names people, and the other sheets."""
    tables = read_sheets(path, is_header) or {"": []}
    sheets = [Sheet.cut(name, rows, header_at(rows, is_header)) for name, rows in tables.items()]
    if len(sheets) == 1:
        return sheets[0], []
    likely = [s for s in sheets if s.header] or [s for s in sheets if _names_someone(s.rows, known)]
    if len(likely) != 1:
        raise InputError(
            f"{path}: any of the sheets {format_list(s.name for s in likely or sheets)} could be "
            "the request. Put everyone on one sheet, and remove the others.",
            "ambiguous-sheet",
        )
    warn(f"{path}: only the sheet {likely[0].name} is read.", "sheet-chosen")
    return likely[0], [sheet for sheet in sheets if sheet is not likely[0]]


def _is_date_or_address(cell: str, known: Known) -> bool:
    """Only dates and e-mail addresses may stand beside a name in a file with no header."""
    dated = not without_dates(cell) or bool(re.fullmatch(r"\S+@\S+\.\S+", cell))
    return dated and normalise(cell) not in known


def _first_column_of_names(rows: Rows, known: Known) -> int:
    worded = {
        at for _, cells in rows for at, c in enumerate(cells) if not _is_date_or_address(c, known)
    }
    return min(worded, default=0)


def _matching_column(path: Path, sheet: Sheet, columns: list[int], known: Known) -> int:
    """Choose between columns such as `ID` and `Name`, if only one holds the data's identities."""
    matching = [at for at in columns if any(map(known.near, sheet.column(at)))]
    if len(matching) == 1:
        numbers = all(cell.isdecimal() for cell in sheet.column(matching[0]))
        if not numbers or all(name.isdecimal() for name in known.names):
            warn(f"{path}: only the column {sheet.header[matching[0]]} is read.", "column-chosen")
            return matching[0]
    either = " or ".join(sheet.header[at].lower() for at in columns)
    raise InputError(
        f"{path}: {either} could be the identities. {_NAME_THE_COLUMN}", "ambiguous-column"
    )


def _may_be_row_numbers(sheet: Sheet, at: int) -> bool:
    """A form numbers its answers under `ID`, and says who asked in another column."""
    values = sheet.column(at)
    numbered = all(re.fullmatch(r"[1-9]\d*", value) for value in values)
    if not numbered or heading(sheet.title(at)) not in ("", "id"):
        return False
    beside = [without_dates(c) for _, cells in sheet.rows for c in (*cells[:at], *cells[at + 1 :])]
    if sheet.header and sheet.counts_rows(at, leading=False) and any(beside):
        return True
    return values == sorted(values, key=int) and any(re.search(r"[@\d]", cell) for cell in beside)


def _require_visible(where: str, cells: Iterable[str]) -> None:
    if any(isinstance(cell, Hidden) for cell in cells):
        raise InputError(
            f"{where} is hidden, filtered out or struck out, so it may not be a request. Make it "
            "visible, or delete it.",
            "hidden-row",
        )


def _names_in_row(
    where: str, cells: list[str], columns: list[int], width: int, known: Known
) -> list[str]:
    _require_visible(where, [cells[at] for at in columns if at < len(cells)])
    spare = [cell for at, cell in enumerate(cells) if at >= width and at not in columns]
    if any(spare) if width else not all(_is_date_or_address(cell, known) for cell in spare):
        whole = (normalise(comma.join(filter(None, cells))) for comma in (", ", ","))
        surname_first = next((name for name in whole if name in known), None)
        if width > 1 or not surname_first or any(normalise(cell) in known for cell in cells):
            raise InputError(
                f"{where}: more values than columns. Put one identity on each line, in quotes if "
                "it has a comma, or start the file with a header that has an `identity` column.",
                "extra-values",
            )
        return [surname_first]
    if not (named := [cells[at] for at in columns if at < len(cells) and normalise(cells[at])]):
        raise InputError(f"{where}: no identity. Fill it in, or remove the line.", "blank-row")
    return [_as_typed(where, cell, known) for cell in named]


def _as_typed(where: str, cell: str, known: Known) -> str:
    """Return what was typed, before a spreadsheet took it for something else."""
    retype = "Format the column as text, and type the identity again"
    if isinstance(cell, Garbled):
        raise InputError(
            f"{where}: the spreadsheet holds {cell} as a date, a fraction, a rounded or formatted "
            f"number, or a formula with no value. {retype}.",
            "garbled-cell",
        )
    if isinstance(cell, Numeral) or (isinstance(cell, Bare) and cell in known):
        if len(spellings := known.equal_in_value(cell)) > 1:
            quote = f'Write its zeros, or put it in quotes, as "{cell}"'
            raise InputError(
                f"{where}: a spreadsheet drops zeros, so {cell} could be "
                f"{' or '.join(spellings)}. {retype if isinstance(cell, Numeral) else quote}.",
                "lost-zeros",
            )
        return spellings[0] if spellings else str(cell)
    return normalise(cell)


def _doubts(path: Path, read: str, unread: Iterable[tuple[Unread, list[str]]]) -> list[Problem]:
    """Return a problem for each place, and for the first doubtful cell of each column."""
    doubts: dict[str, str] = {}
    for piece, people in unread:
        remedy = "Make it a row of the request, or remove it."
        if piece.column:
            either = f"{read} or {piece.column}".lower()
            remedy = f"Is the request under {either}? {_NAME_THE_COLUMN}"
        doubt = f"{piece.text!r} is not read, but could name {format_list(people, 3)}. {remedy}"
        doubts.setdefault(piece.column or piece.place, f"{path}, {piece.place}: {doubt}")
    return [Problem(doubt, "unread-name") for doubt in doubts.values()]
