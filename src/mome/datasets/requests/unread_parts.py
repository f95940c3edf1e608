"""This module finds the parts of a request file that are not read, and whom they could name."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from mome.datasets.cells import Rows
from mome.datasets.names import Known, normalise
from mome.datasets.sheets import heading
from mome.datasets.walk import SUFFIXES

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
_DATE = re.compile(
    r"(?<!\d)(\d{1,4}([-./]) ?\d{1,2}\2 ?\d{1,4}T?|\d{1,2}(:\d\d){1,2}([.+-][\d:]+)*Z?( ?[AP]M\b)?"
    rf"|({_DAY}[ -]{_MONTH}|\b{_MONTH} {_DAY})(,? \d{{4}}|-\d{{2,4}})?(?!\w))",
    re.IGNORECASE,
)
_CONTACT = re.compile(r"@[\w.-]+\.\w+|\+\d[\d ()-]{6,}")  # a mail domain or a phone number
_PHOTO = re.compile(rf"\S({'|'.join(map(re.escape, SUFFIXES))})\b", re.IGNORECASE)
# These four patterns tell from a heading what its column holds.
_COUNTING = re.compile(r"^$|#|\b(no|nr|row|line|index|request|ticket)\b")
_DATED = re.compile(r"\b(date|datum|day|time|timestamp|when|received)\b")
_OF_PHOTOS = re.compile(r"\b(path|photo|image|picture)s?$")
_PERSONAL = re.compile(r"\b(identit\w+|p?ids?|persons?|people|names?|subjects?)\d*\b")
_ONE_PHOTO = "a single photo, where an identity removes all of a person's"
_MOST_SPELL_CHECKS = 200  # each search for a misspelt name takes a pass over all identities


class Sheet(NamedTuple):
    name: str  # empty for a text file
    titles: Rows  # the rows above the header
    header: Sequence[str]
    rows: Rows

    @classmethod
    def cut(cls, name: str, rows: Rows, header_at: int | None) -> "Sheet":
        if header_at is None:
            return cls(name, [], (), rows)
        return cls(name, rows[:header_at], rows[header_at][1], rows[header_at + 1 :])

    @property
    def width(self) -> int:
        """This is the number of columns, up to the last that has a heading."""
        return max((at + 1 for at, cell in enumerate(self.header) if cell), default=0)

    def title(self, at: int) -> str:
        return self.header[at] if at < len(self.header) else ""

    def column(self, at: int) -> list[str]:
        return [cells[at] for _, cells in self.rows if at < len(cells) and cells[at]]

    def counts_rows(self, at: int, *, leading: bool) -> bool:
        """Return whether a column numbers the rows, going by its values or by its heading.

        A `leading` column, which is to the left of the identities, may skip numbers.
        """
        cells = [cell.removesuffix(".") for cell in self.column(at)]
        if not cells or not all(re.fullmatch(r"0?\d|[1-9]\d{1,8}", cell) for cell in cells):
            return False
        numbers = [int(cell) for cell in cells]
        steps = {later - earlier for earlier, later in pairwise(numbers)}
        if _COUNTING.search(heading(self.title(at))):
            one_way = all(step > 0 for step in steps) or all(step < 0 for step in steps)
            if one_way and (leading or steps in ({1}, {-1})):
                return True
        return numbers[0] <= 1 and steps <= {1}


class Unread(NamedTuple):
    text: str
    place: str  # in the words of an error message
    column: str | None = None  # the heading, if the text is beside a row of the request


def without_dates(text: str) -> str:
    return _DATE.sub(" ", text).strip()


def unread_text(sheet: Sheet, read: Collection[int], *, clear: bool) -> Iterator[Unread]:
    """Yield the text outside the `read` columns, less a row counter if the choice is `clear`."""
    counters = [
        at
        for at, title in enumerate(sheet.header)
        if clear
        and sheet.counts_rows(at, leading=at < min(read))
        and "identit" not in heading(title)
    ]
    for line, cells in sheet.titles:
        yield from (Unread(cell, f"line {line}, above the header") for cell in cells)
    for at, title in enumerate(sheet.header):
        if at not in read:
            yield Unread(title, "the header", title)
    for line, cells in sheet.rows:
        for at, cell in enumerate(cells):
            # In a text file, a stray quote makes the rows below it part of its cell.
            text, _, swallowed = (cell, "", "") if sheet.name else cell.partition("\n")
            for part in re.split(r"[,;\t\n]", swallowed):
                yield Unread(part, f"line {line}, inside quotes that run on to later lines", "")
            if at not in read and at not in counters:
                yield Unread(text, f"line {line}", sheet.title(at))


def names_in_text(text: str, known: Known, besides: Collection[str] = ()) -> list[str]:
    """Return whom a text could name: by itself, in a list or in a sentence."""
    if (whole := normalise(text)) in known:
        return [] if whole in besides else [whole]
    if _PHOTO.search(whole):
        return [_ONE_PHOTO]
    plain = _CONTACT.sub(" ", without_dates(text))
    pieces = [plain] if known.alike(plain) else re.split(r"[,;|&/\\\n]| and ", plain)
    names = []
    for piece in map(normalise, pieces):
        names += [piece] if piece in known else known.alike(piece) or known.within(piece)
        if piece in besides and re.search(rf"{re.escape(piece)}[/\\]\S", whole):
            names.append(f"only some photos of {piece}, where a request removes them all")
    return [name for name in dict.fromkeys(names) if name not in besides]


def possible_requests(
    unread: Iterable[Unread], known: Known, requested: Collection[str]
) -> Iterator[tuple[Unread, list[str]]]:
    """Yield each piece of text that could name someone, with whom it could name.

    A column beside the request may repeat a requested name. Anywhere else, a repeated name could
    be taking the request back. A misspelling counts, unless its heading is not about people.
    """
    tried = 0
    for piece in (piece for piece in unread if piece.text):
        besides = () if piece.column is None else requested
        title = heading(piece.column or "")
        dated = _DATED.search(title) and not piece.text.isdecimal()
        names = names_in_text(
            re.sub(r"\b\d+\b", "", piece.text) if dated else piece.text, known, besides
        )
        if _OF_PHOTOS.search(title) and piece.text != piece.column and not names:
            names = [_ONE_PHOTO] if normalise(piece.text) not in besides else []
        personal = not title or _PERSONAL.search(title)
        if not names and personal and (tried := tried + 1) <= _MOST_SPELL_CHECKS:
            near = known.near(without_dates(piece.text))
            names = [] if any(name in besides for name in near) else near
        if names:
            yield piece, names
