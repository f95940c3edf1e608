"""The cells of a table. Each is a string, whose class says what a spreadsheet may have changed."""

Rows = list[tuple[int, list[str]]]
"""The line number and the cells of each row that is not blank."""


class Numeral(str):
    """A cell that a spreadsheet held as a number, so that any leading zeros are gone."""


class Bare(str):
    """A number without quotes, in a column of a CSV file that a spreadsheet may have rewritten."""


class Garbled(str):
    """A cell whose text cannot be trusted: a date, a rounded or formatted number, or a formula."""


class Hidden(str):
    """A cell that is filtered out, hidden, struck out, or written in its background colour."""


_HIDDEN: dict[type, type] = {
    kind: type("Hidden", (kind, Hidden), {}) for kind in (Numeral, Garbled)
}


def hidden(cell: str) -> str:
    """Mark a cell as hidden, and keep its class."""
    return _HIDDEN.get(type(cell), Hidden)(cell)
