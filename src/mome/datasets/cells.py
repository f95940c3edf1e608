"""Cells of a table. Each is its text; these kinds say what a spreadsheet may have done to it."""

Rows = list[tuple[int, list[str]]]
"""Each row's number and cells, less the blank rows."""


class Numeral(str):
    """A cell that a spreadsheet held as a number, so that any leading zeros are gone."""


class Bare(str):
    """A number without quotes, in a column of a CSV file that a spreadsheet may have rewritten."""


class Garbled(str):
    """A cell whose text is in doubt: a date, a rounded or dressed-up number, or a bare formula."""


class Hidden(str):
    """Mixed into a cell that is filtered out, hidden, struck out, or in its ground's colour."""


_HIDDEN: dict[type, type] = {
    kind: type("Hidden", (kind, Hidden), {}) for kind in (Numeral, Garbled)
}


def hidden(cell: str) -> str:
    """The same cell, of the same kind, marked as not on show."""
    return _HIDDEN.get(type(cell), Hidden)(cell)
