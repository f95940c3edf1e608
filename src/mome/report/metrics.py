"""Writes `metrics.json`, the part of the frame that is committed, and reads it back."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.formats import damaged_file_error
from mome.config.variants import BASELINES, METHODS
from mome.report.frame import OWN, MeasuredRun, Measurements, frame_of
from mome.report.measures import column_of
from mome.report.results import Results
from mome.report.table import Column, Number
from mome.report.verdicts import by_row

METRICS_VERSION = 1


def family_sd(measured: Measurements, row: str) -> Number | None:
    """Return the sd of a family's Forgetting-Ranks, averaged over the splits."""
    families = measured.by_split(row, "family_rank").values()
    return Number.over(statistics.stdev(ranks) for ranks in families if len(ranks) > 1)


def _rounded(number: Number | None) -> float | None:
    return None if number is None else round(number.value, 6)


def metrics_of(results: Results) -> Json:
    """Return the file's content, to six decimals. Lists hold what DVC need not show."""
    measured, names, words = results.measured, results.metrics, by_row(results)

    def method(key: str) -> Json:
        numbers = {
            name: _rounded(measured.number(key, name)) for name in (*names, "updates", "flops")
        }
        diverged = measured.values(key, "diverged")
        return numbers | ({"diverged": any(diverged)} if diverged else {})

    def runs(key: str) -> list[tuple]:
        return list(dict.fromkeys(run[:3] for n in names for run in measured.runs(key, n)))

    def spread(key: str) -> Iterator[tuple[str, Json]]:
        order = runs(key)
        for name in names:
            if len(numbers := {run[:3]: run.value for run in measured.runs(key, name)}) > 1:
                values = [round(numbers[run], 6) if run in numbers else None for run in order]
                sd = round(statistics.stdev(numbers.values()), 6)
                yield name, {"sd": sd, "n": len(numbers), "values": values}

    def audit(key: str) -> Json:
        p, flagged = (
            next(iter(measured.values(key, name, results.splits[0])), None)
            for name in ("embedding_p", "flagged")
        )
        verdict = {"verdict": words[key] or None} if words else {}
        return {"p_value": p, "flagged": None if flagged is None else int(flagged)} | verdict

    # Only a model made as the shadows were, or built on one, can be ranked against them.
    ranked = [key for key in results.rows if key in METHODS and key.startswith(("core", "full"))]
    # A swept baseline's plain name stands for its chosen row.
    rows = {key: key for key in results.rows} | results.chosen
    layernorm = measured.value("isolation/layernorm", "present")
    unchecked, titles = results.unchecked, results.titles
    return {
        "version": METRICS_VERSION,
        "study": {
            "data": results.data,
            "model": results.model,
            "splits": len(results.splits),
            "task": "classification" if results.classifies else "reid",
            "layernorm": None if layernorm is None else bool(layernorm),
            "pretrained": results.pretrained,
        },
        "methods": {name: method(key) for name, key in rows.items()},
        "forgetting_rank": {
            **{key: _rounded(measured.number(key, "forgetting_rank")) for key in ranked},
            "floor": _rounded(measured.number("rank_floor", "core")),
            "retrain": _rounded(measured.number("retrain", "family_rank")),
            **{
                f"{key}_family_sd": _rounded(family_sd(measured, key))
                for key in ("core", "retrain")
            },
        },
        "audit": {name: audit(key) for name, key in rows.items()},
        "certificate": {"verified": results.uncertified is None and not unchecked}
        | ({"unchecked": unchecked} if unchecked else {}),
        "spread": {name: spreads for name, key in rows.items() if (spreads := dict(spread(key)))},
        "rows": [
            {
                "key": key,
                "method": row.method,
                "title": titles[key],
                "settings": row.swept,
                "chosen": rows[row.method] == key,
                "runs": [f"{split} {seed} {role}" for split, seed, role in runs(key)],
            }
            for key, row in results.rows.items()
        ],
        "columns": [asdict(c) for n in names if (c := results.column(n)) != column_of(n)],
        "basis": results.basis,
    }


class Metrics:
    """The `metrics.json` of any release, as a frame. A file of 0.2.0 holds only the means."""

    def __init__(self, content: Any, source: Path | str) -> None:
        if not isinstance(content, dict) or type(content.get("version")) is not int:
            raise damaged_file_error(Path(source), "it holds no metrics")
        if content["version"] > METRICS_VERSION:
            raise InputError(f"{source} was written by a later mome. Upgrade mome.", "newer-format")
        self.content = content
        try:
            self.rows = {row["key"]: row for row in content.get("rows") or self._plain_rows()}
            self._columns = {
                column["key"]: Column(**column) for column in content.get("columns", [])
            }
            self.measured = Measurements(frame_of(self._runs()))
            self.basis: Json = dict(content.get("basis", {}))
            self.classifies = content["study"].get("task") == "classification"
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged_file_error(
                Path(source), f"edited: {type(error).__name__}: {error}"
            ) from None

    def _plain_rows(self) -> Iterator[Json]:
        """List the rows of a 0.2.0 file, which holds a sweep's chosen row under two names."""
        methods = self.content["methods"]
        for key, means in methods.items():
            method, *words = key.split("__")
            if words or not any(other.startswith(f"{key}__") for other in methods):
                title = (METHODS | BASELINES).get(method, method)
                point = (re.sub(r"(?<=\d)p(?=\d)", ".", " ".join(w.rsplit("_", 1))) for w in words)
                title += f" ({', '.join(point)})" if words else ""
                title += ", diverged" if means.get("diverged") else ""
                yield {
                    "key": key,
                    "method": method,
                    "title": title,
                    "chosen": means == methods[method],
                }

    def _runs(self) -> Iterator[MeasuredRun]:
        for key, row in self.rows.items():
            runs = [(int(a), int(b), role) for a, b, role in map(str.split, row.get("runs", []))]
            spread = self.content.get("spread", {}).get(key, {})
            alone = runs[0] if sum(run[2] == OWN for run in runs) == 1 else (None, None, OWN)
            for metric, mean in self.content["methods"][key].items():
                if not isinstance(mean, int | float | None):
                    raise TypeError(f"{key}.{metric} is no number")
                values = (
                    zip(runs, spread[metric]["values"], strict=True)
                    if metric in spread
                    else [(alone, mean)]
                )
                for (split, seed, role), value in values:
                    named = row["method"], key, row.get("settings", {})
                    yield MeasuredRun(*named, split, seed, {metric: value}, role, row["chosen"])

    def row_of(self, name: str) -> str:
        """Return the key of the row that a name in `methods` stands for."""
        chosen = (key for key, row in self.rows.items() if row["method"] == name and row["chosen"])
        return name if name in self.rows else next(chosen, name)

    def column(self, key: str) -> Column:
        return self._columns.get(key) or column_of(key)
