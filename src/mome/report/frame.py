"""The long frame: one number to a row. Tables, figures, `metrics.json` and the diff read it."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mome.base.files import Json, write_text
from mome.base.formats import damaged_file_error
from mome.config.variants import written
from mome.report.table import Cell, Column, Number, inert

COLUMNS = ["method", "row", "chosen", "split", "seed", "role", "metric", "value"]
OWN = "own"
"""The role of a row's own runs. Shadows and references give a row's spread, but not its value."""

_TYPES = {"split": "Int64", "seed": "Int64", "chosen": bool}


class MeasuredRun(NamedTuple):
    """The numbers of one model, or of one point of an experiment."""

    method: str
    row: str
    settings: Json  # those that tell it from its method's other rows
    split: int | None
    seed: int | None
    numbers: Json
    role: str = OWN
    chosen: bool = True  # whether this row stands for its method


def frame_of(runs: Iterable[MeasuredRun]) -> pd.DataFrame:
    """What is no number, or could not be measured, has no row."""
    records = [
        {
            **{name: getattr(run, name) for name in COLUMNS[:-2]},
            "metric": metric,
            "value": value,
            **{heading_of(name): _plain(own) for name, own in run.settings.items()},
        }
        for run in runs
        for metric, value in run.numbers.items()
        if isinstance(value, int | float)
    ]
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
    kept = {name: pd.Series(own, dtype=object) for name, own in texts.items()}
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
    split: int | None
    seed: int | None
    role: str
    value: float


class Measurements:
    """A frame, by row and metric. Its sums are exact, where pandas' depend on the machine."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self._readings: dict[tuple[str, str], list[RunValue]] = defaultdict(list)
        plain = frame[["row", "metric", *RunValue._fields]].astype(object)
        for row, metric, *own in plain.where(plain.notna(), None).itertuples(index=False):
            self._readings[row, metric].append(RunValue(*own))

    def readings(self, row: str, metric: str, split: int | str | None = None) -> list[RunValue]:
        found = self._readings.get((row, metric), [])
        return [one for one in found if split is None or one.split == int(split)]

    def by_split(self, row: str, metric: str) -> dict[int | None, list[float]]:
        """Of every role."""
        found = defaultdict(list)
        for one in self.readings(row, metric):
            found[one.split].append(one.value)
        return dict(found)

    def number(self, row: str, metric: str, split: int | str | None = None) -> Number | None:
        """The mean of a row's own runs, with the sd over splits or, on one split, over seeds."""
        every, own = self.readings(row, metric, split), defaultdict(list)
        for one in (one for one in every if one.role == OWN):
            own[one.split].append(one.value)
        if len(means := [statistics.fmean(values) for values in own.values()]) != 1:
            return Number.over(means)
        return Number(means[0], statistics.stdev(o.value for o in every) if every[1:] else None)

    def cells(
        self, row: str, columns: Sequence[Column], split: int | str | None = None
    ) -> list[Cell]:
        """A count has no spread."""
        numbers = ((column, self.number(row, column.key, split)) for column in columns)
        return [n and (Number(n.value) if c.unit in ("count", "small") else n) for c, n in numbers]

    def rows(self, method: str) -> Iterator[Json]:
        """Each row of a method on each split, with its key and its settings."""
        own = self.frame[self.frame["method"] == method].drop_duplicates(["row", "split"])
        return iter(own.to_dict("records"))
