"""Renders a table as Markdown, CSV and LaTeX."""

import csv
import io
import re
import statistics
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

Unit = Literal["text", "count", "percent", "share", "signed", "sigma", "p", "small"]


@dataclass(frozen=True)
class Number:
    """A value, with its standard deviation or its interval where it has one."""

    value: float
    sd: float | None = None
    interval: Sequence[float] | None = None
    unit: Unit | None = None  # for a column whose rows measure different things

    @classmethod
    def of(cls, value: float | None) -> "Number | None":
        return None if value is None else cls(value)

    @classmethod
    def over(cls, values: Iterable[float | None]) -> "Number | None":
        """Return the mean and sample standard deviation of the values that exist."""
        known = [value for value in values if value is not None]
        if not known:
            return None
        return cls(statistics.fmean(known), statistics.stdev(known) if len(known) > 1 else None)


Cell = str | Number | None


@dataclass(frozen=True)
class Column:
    key: str
    title: str
    unit: Unit = "share"
    better: Literal["higher", "lower", "retrain"] | None = None  # the last: nearer to Retrain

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


METHOD = Column("method", "Method", "text")
SPLIT = Column("split", "Split", "text")


def yes_or_no(answer: object) -> str:
    return "yes" if answer else "no"


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = field(default_factory=list)
    rivals: Sequence[int] = ()  # the rows among which a column has a best
    retrain: int | None = None  # the row that they should be near

    def best(self, digits: int) -> set[tuple[int, int]]:
        """Return the (row, column) of each best cell. Values that print alike tie.

        A column in which all rivals tie has no best cell.
        """
        best = set()
        for at, column in enumerate(self.columns):
            values = {
                index: float(column.show(cell.value, digits))
                for index, row in enumerate(self.rows)
                if isinstance(cell := row[at], Number)
            }
            rivals = {index: values[index] for index in self.rivals if index in values}
            if column.better == "retrain" and self.retrain in values:
                target = values[self.retrain]
                rivals.pop(self.retrain, None)
                costs = {index: round(abs(value - target), 12) for index, value in rivals.items()}
            elif column.better in ("higher", "lower"):
                costs = {
                    i: value if column.better == "lower" else -value for i, value in rivals.items()
                }
            else:
                continue
            if len(set(costs.values())) > 1:
                best |= {(index, at) for index in costs if costs[index] == min(costs.values())}
        return best

    def texts(self, digits: int, escape: Callable[[str], str] = str) -> list[list[str]]:
        """Return the titles and then the rows, as text. `escape` is applied to text cells."""

        def text(column: Column, cell: Cell) -> str:
            if not isinstance(cell, Number):
                return escape(cell or "")
            column = replace(column, unit=cell.unit or column.unit)
            shown = column.show(cell.value, digits)
            if cell.sd is not None:
                shown += f" ± {column.show(cell.sd, digits, sign=False)}"
            if cell.interval is not None:
                shown += f" [{', '.join(column.show(end, digits) for end in cell.interval)}]"
            return shown

        body = [[text(*pair) for pair in zip(self.columns, row, strict=True)] for row in self.rows]
        return [[column.title for column in self.columns], *body]

    def markdown(self, digits: int, about: str) -> str:
        notes = "\n".join(f"- {plain(note)}" for note in self.notes)
        parts = [f"# {self.title}", plain(about), self.grid(digits), notes]
        return "\n\n".join(filter(None, parts)) + "\n"

    def grid(self, digits: int) -> str:
        texts = self.texts(digits, plain)
        texts[0] = [plain(title) for title in texts[0]]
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
        return "\n".join(f"| {' | '.join(row)} |" for row in padded)

    def csv(self, digits: int, data: str) -> str:
        """Render with one number in each field, so spreads and intervals get their own columns."""
        fields: dict[str, list[str]] = {}
        for index, column in enumerate(self.columns):
            cells = [row[index] for row in self.rows]
            parts = [_parts(cell) for cell in cells]
            for suffix in ("", "_sd", "_low", "_high"):
                values = [part.get(suffix, "") for part in parts]
                if not suffix or any(value != "" for value in values):
                    fields[column.key + suffix] = [
                        inert(v) if isinstance(v, str) else column.show(v, digits, sign=False)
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
        """Render for the booktabs package. With graphicx too, a wide table shrinks to fit."""
        best, (_, *texts) = self.best(digits), self.texts(digits)
        marked = [column.better for column in self.columns]
        head = [_heading(*pair) for pair in zip(self.columns, marked, strict=True)]
        body = [
            [
                rf"\textbf{{{_escape(text)}}}" if (index, at) in best else _escape(text)
                for at, text in enumerate(row)
            ]
            for index, row in enumerate(texts)
        ]
        notes = [_escape(note) for note in (about, *self.notes)]
        notes += [f"{_ARROWS[way]}: {_WAYS[way]} is better." for way in _WAYS if way in marked]
        notes += (
            ["Bold is the best, leaving out rows that are meant to know everyone."] if best else []
        )
        longest = [max((len(row[at]) for row in texts), default=0) for at in range(len(head))]
        alignment = "".join(
            "r" if column.unit != "text" else "p{5cm}" if length > 60 else "l"
            for column, length in zip(self.columns, longest, strict=True)
        )
        lines = [
            r"\begin{table}",
            r"\centering\small\setlength{\tabcolsep}{4pt}",
            rf"\caption{{{_escape(self.title)}.}}",
            rf"\label{{tab:{self.name}}}\smallskip",
            r"\sbox0{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", " & ".join(head) + r" \\", r"\midrule"),
            *(" & ".join(row) + r" \\" for row in body),
            r"\bottomrule",
            r"\end{tabular}}",
            r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi",
            r"\usebox0\par\smallskip",
            r"\begin{minipage}{\linewidth}\footnotesize",
            *notes,
            r"\end{minipage}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"


_ARROWS = {"higher": r"$\uparrow$", "lower": r"$\downarrow$", "retrain": r"$\approx$"}
_WAYS = {"higher": "higher", "lower": "lower", "retrain": "nearer to Retrain"}


def _heading(column: Column, better: str | None) -> str:
    lines = textwrap.wrap(column.title, 12, break_long_words=False, break_on_hyphens=False)
    text = r"\\".join(map(_escape, lines)) + (f" {_ARROWS[better]}" if better else "")
    side = "l" if column.unit == "text" else "r"
    return rf"\shortstack[{side}]{{{text}}}" if lines[1:] else text


def _parts(cell: Cell) -> dict[str, str | float]:
    if not isinstance(cell, Number):
        return {"": cell or ""}
    parts: dict[str, str | float] = {"": cell.value}
    if cell.sd is not None:
        parts["_sd"] = cell.sd
    if cell.interval is not None:
        parts["_low"], parts["_high"] = cell.interval
    return parts


def plain(text: str) -> str:
    """Escape text so that Markdown shows it as it is, on one line."""
    return re.sub(r"[\\`*<>\[\]|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def inert(text: str) -> str:
    """Quote a field that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # at the start of a row, these would extend its \\
)


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)
