"""Holds a study's measurements as a long frame, with one number in each row."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mome.audit.finite import require_finite
from mome.base.files import Json, write_text
from mome.base.formats import damaged_file_error
from mome.config.variants import written
from mome.report.table import Cell, Column, Number, inert

COLUMNS = ["method", "row", "chosen", "split", "seed", "role", "metric", "value"]
OWN = "own"
"""This role marks a row's own runs, as opposed to Core's shadows and Retrain's references."""

_TYPES = {"split": "Int64", "seed": "Int64", "chosen": bool}


class MeasuredRun(NamedTuple):
    """The numbers of one model, or of one point of an experiment."""

    method: str
    row: str
    settings: Json  # the settings that tell this row from its method's other rows
    split: int | None
    seed: int | None
    numbers: Json
    role: str = OWN
    chosen: bool = True  # whether this row stands for its method


def frame_of(runs: Iterable[MeasuredRun]) -> pd.DataFrame:
    """Build the frame. A value that is not a number, or was not measured, gets no row."""
    records = [
        {
            **{name: getattr(run, name) for name in COLUMNS[:-2]},
            "metric": metric,
            "value": value,
            **{heading_of(name): _plain(setting) for name, setting in run.settings.items()},
        }
        for run in runs
        for metric, value in run.numbers.items()
        if isinstance(value, int | float)
    ]
    for record in records:
        require_finite(record["value"], f"the values of {record['metric']} for {record['row']}")
    return pd.DataFrame(records, columns=None if records else COLUMNS, dtype=object).astype(
        _TYPES | {"value": float}
    )


def heading_of(setting: str) -> str:
    return f"setting.{setting}" if setting in (*COLUMNS, "study") else setting


def _plain(value: Any) -> Any:
    return value if isinstance(value, int | float) else written(value)


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    def safe(cell: Any) -> Any:
        return inert(cell) if isinstance(cell, str) else cell

    texts = {
        name: frame[name].map(safe, "ignore") for name in frame if name not in (*_TYPES, "value")
    }
    kept = {name: pd.Series(cells, dtype=object) for name, cells in texts.items()}
    write_text(path, frame.assign(**kept).to_csv(index=False, lineterminator="\n"))


def read_frame(path: Path) -> pd.DataFrame:
    types = _TYPES | dict.fromkeys(("method", "row", "role", "metric"), str)
    try:
        frame = pd.read_csv(
            path, dtype=types, converters={"value": float}, keep_default_na=False, na_values=[""]
        )
        frame = frame[[*COLUMNS, *frame.columns.difference(COLUMNS, sort=False)]]
    except (KeyError, TypeError, ValueError) as error:
        raise damaged_file_error(path, str(error).splitlines()[0]) from None
    return frame.replace(re.compile(r"^'(\s*[=+@-])"), r"\1", regex=True)


class RunValue(NamedTuple):
    """The value of one metric on one run."""

    split: int | None
    seed: int | None
    role: str
    value: float


class Measurements:
    """Looks a frame up by row and metric. Its sums are exact; pandas' depend on the machine."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self._runs: dict[tuple[str, str], list[RunValue]] = defaultdict(list)
        plain = frame[["row", "metric", *RunValue._fields]].astype(object)
        for row, metric, *run in plain.where(plain.notna(), None).itertuples(index=False):
            self._runs[row, metric].append(RunValue(*run))

    def runs(
        self, row: str, metric: str, split: int | None = None, role: str | None = None
    ) -> list[RunValue]:
        """Return a row's runs that have a metric, optionally of one split or one role."""
        runs = self._runs.get((row, metric), [])
        return [run for run in runs if split in (None, run.split) and role in (None, run.role)]

    def values(
        self, row: str, metric: str, split: int | None = None, role: str | None = None
    ) -> list[float]:
        return [run.value for run in self.runs(row, metric, split, role)]

    def by_split(
        self, row: str, metric: str, role: str | None = None
    ) -> dict[int | None, list[float]]:
        values = defaultdict(list)
        for run in self.runs(row, metric, role=role):
            values[run.split].append(run.value)
        return dict(values)

    def own_values(self, row: str, metric: str, split: int | None = None) -> list[float]:
        """Return the values of a row's own runs, without the shadows or the references."""
        return self.values(row, metric, split, OWN)

    def number(self, row: str, metric: str, split: int | None = None) -> Number | None:
        """Return the mean and the standard deviation over all of a row's runs."""
        return Number.over(self.values(row, metric, split))

    def value(self, row: str, metric: str, split: int | None = None) -> float | None:
        return number.value if (number := self.number(row, metric, split)) else None

    def cells(self, row: str, columns: Sequence[Column], split: int | None = None) -> list[Cell]:
        """Return a table's cells for a row. Counts and costs are shown without a spread."""
        numbers = ((column, self.number(row, column.key, split)) for column in columns)
        return [n and (Number(n.value) if c.unit in ("count", "small") else n) for c, n in numbers]

    def rows(self, method: str, split: int | None = None) -> list[Json]:
        """Return each row of a method on each split, with its key and its settings."""
        rows = self.frame[self.frame["method"] == method].drop_duplicates(["row", "split"])
        return [row for row in rows.to_dict("records") if split in (None, row["split"])]
