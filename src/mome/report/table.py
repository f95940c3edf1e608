"""A table, and its Markdown, CSV and LaTeX."""

import csv
import io
import re
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Number:
    """A value, with its standard deviation or its interval where it has one."""

    value: float
    sd: float | None = None
    interval: Sequence[float] | None = None

    @classmethod
    def of(cls, value: float | None) -> "Number | None":
        return None if value is None else cls(value)

    @classmethod
    def over(cls, values: Iterable[float | None]) -> "Number | None":
        """The mean and sample standard deviation of the values that exist."""
        known = [value for value in values if value is not None]
        if not known:
            return None
        return cls(statistics.fmean(known), statistics.stdev(known) if len(known) > 1 else None)


Cell = str | Number | None


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    unit: Literal["text", "count", "percent", "share", "signed", "sigma", "p", "small"] = "share"

    def show(self, value: float, digits: int, *, sign: bool = True) -> str:
        if self.unit == "small":
            return f"{value:.{max(digits - 2, 0)}e}"
        # A percentage gets two decimals fewer, and so the same resolution as a share.
        coarse = max(digits - 2, 0)
        decimals = {"count": 0, "percent": coarse, "sigma": coarse}.get(self.unit, digits)
        if self.unit == "p" and 0 < value < 10**-decimals:  # a p-value is never zero
            return f"{value:.1g}"
        plus = "+" if sign and self.unit in ("signed", "sigma") else ""
        return f"{value:{plus}z.{decimals}f}"


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = field(default_factory=list)

    def texts(self, digits: int, escape: Callable[[str], str] = str) -> list[list[str]]:
        """The titles, then the rows. `escape` is for the cells that hold text."""

        def text(column: Column, cell: Cell) -> str:
            if not isinstance(cell, Number):
                return escape(cell or "")
            shown = column.show(cell.value, digits)
            if cell.sd is not None:
                shown += f" ± {column.show(cell.sd, digits, sign=False)}"
            if cell.interval is not None:
                shown += f" [{', '.join(column.show(end, digits) for end in cell.interval)}]"
            return shown

        body = [[text(*pair) for pair in zip(self.columns, row, strict=True)] for row in self.rows]
        return [[column.title for column in self.columns], *body]

    def markdown(self, digits: int, about: str) -> str:
        texts = self.texts(digits, _plain)
        widths = [max(3, *map(len, column)) for column in zip(*texts, strict=True)]
        layout = [(c.unit == "text", width) for c, width in zip(self.columns, widths, strict=True)]
        padded = [
            [
                text.ljust(width) if left else text.rjust(width)
                for text, (left, width) in zip(row, layout, strict=True)
            ]
            for row in texts
        ]
        padded.insert(1, ["-" * (width - 1) + ("-" if left else ":") for left, width in layout])
        grid = "\n".join(f"| {' | '.join(row)} |" for row in padded)
        notes = "\n".join(f"- {_plain(note)}" for note in self.notes)
        return "\n\n".join(filter(None, [f"# {self.title}", _plain(about), grid, notes])) + "\n"

    def csv(self, digits: int, data: str) -> str:
        """One number to a field: spreads and interval ends get columns of their own."""
        fields: dict[str, list[str]] = {}
        for index, column in enumerate(self.columns):
            cells = [row[index] for row in self.rows]
            parts = [_parts(cell) for cell in cells]
            for suffix in ("", "_sd", "_low", "_high"):
                values = [part.get(suffix, "") for part in parts]
                if not suffix or any(value != "" for value in values):
                    fields[column.key + suffix] = [
                        _inert(v) if isinstance(v, str) else column.show(v, digits, sign=False)
                        for v in values
                    ]
        if data:
            fields["data"] = [data] * len(self.rows)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [fields, *zip(*fields.values(), strict=True)]
        )
        return text.getvalue()

    def latex(self, digits: int, about: str) -> str:
        """Needs the booktabs package."""
        head, *body = (" & ".join(map(_escape, row)) + r" \\" for row in self.texts(digits))
        alignment = "".join("l" if column.unit == "text" else "r" for column in self.columns)
        caption = _escape(" ".join([f"{self.title}.", about, *self.notes]))
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{caption}}}",
            rf"\label{{tab:{self.name}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


def _parts(cell: Cell) -> dict[str, str | float]:
    if not isinstance(cell, Number):
        return {"": cell or ""}
    parts: dict[str, str | float] = {"": cell.value}
    if cell.sd is not None:
        parts["_sd"] = cell.sd
    if cell.interval is not None:
        parts["_low"], parts["_high"] = cell.interval
    return parts


def _plain(text: str) -> str:
    """Markdown that shows as the text itself, on one line."""
    return re.sub(r"[\\`*<>\[\]|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def _inert(text: str) -> str:
    """A spreadsheet would run a field that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # at the start of a row, these would extend its \\
)


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)
