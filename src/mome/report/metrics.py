"""Writes `metrics.json`, the part of the frame that is committed, and reads it back."""

import re
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mome.audit.rules import NOTHING_FOUND, REMEMBERS, UNKNOWN
from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.formats import damaged_file_error
from mome.config.values import flattened
from mome.config.variants import BASELINES, METHODS
from mome.report.claims import CLAIMS, judge_claims
from mome.report.frame import OWN, MeasuredRun, Measurements, frame_of
from mome.report.measures import column_of
from mome.report.results import Results
from mome.report.table import Column, Number

METRICS_VERSION = 2
"""In version 1, `methods` left out the shadows and the references, and there was no `release`."""


def family_sd(measured: Measurements, row: str) -> Number | None:
    """Return the sd of a family's Forgetting-Ranks, averaged over the splits."""
    families = measured.by_split(row, "family_rank").values()
    return Number.over(statistics.stdev(ranks) for ranks in families if len(ranks) > 1)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 6) + 0.0  # the sum turns -0.0 into 0.0


def _mean(values: Sequence[float]) -> float | None:
    """Average the values as the file holds them, so that a reader gets the same mean."""
    return _rounded(statistics.fmean(round(value, 6) for value in values)) if values else None


def metrics_of(results: Results) -> Json:
    """Return the file's content, to six decimals. Lists hold what DVC need not show."""
    measured, metrics, titles = results.measured, results.metrics, results.titles
    with_costs = (*metrics, "updates", "flops")

    def means(key: str) -> Json:
        diverged = measured.values(key, "diverged")
        numbers = {name: _mean(measured.values(key, name)) for name in with_costs}
        return numbers | ({"diverged": any(diverged)} if diverged else {})

    def runs(key: str) -> list[tuple]:
        return list(dict.fromkeys(run[:3] for name in metrics for run in measured.runs(key, name)))

    def spread(key: str) -> Iterator[tuple[str, Json]]:
        order = runs(key)
        for name in metrics:
            if len(values := {run[:3]: run.value for run in measured.runs(key, name)}) > 1:
                sd, listed = statistics.stdev(values.values()), [values.get(run) for run in order]
                yield (
                    name,
                    {"sd": _rounded(sd), "n": len(values), "values": [*map(_rounded, listed)]},
                )

    # A swept baseline's plain name stands for its chosen row.
    rows = {key: key for key in results.rows} | results.chosen
    layernorm = measured.value("isolation/layernorm", "present")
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
        "claims": _claims(results),
        "methods": {name: means(key) for name, key in rows.items()},
        "release": {name: _rounded(results.released(name)) for name in with_costs},
        "forgetting_rank": _ranks(results),
        "audit": {name: _audit(results, key) for name, key in rows.items()} | _violations(results),
        "certificate": {"verified": results.uncertified is None and not results.unchecked}
        | ({"unchecked": results.unchecked} if results.unchecked else {}),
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
        "columns": [
            asdict(c) for name in metrics if (c := results.column(name)) != column_of(name)
        ],
        "basis": results.basis,
    }


def _claims(results: Results) -> Json:
    claims: Json = {}
    for name, (verdict, estimate, advice) in judge_claims(results).items():
        low, high = (estimate and estimate.ends) or (None, None)
        numbers = {"estimate": estimate.value if estimate else None, "low": low, "high": high}
        claims[name] = {key: _rounded(value) for key, value in numbers.items()}
        claims[name] |= {"paper": CLAIMS[name].paper, "verdict": verdict}
        claims[name] |= {"needs": advice} if verdict == "not tested" else {}
    return claims


def _ranks(results: Results) -> Json:
    """Only a model that was trained as the shadows were, or on top of one, is ranked among them."""
    measured = results.measured
    ranked = [key for key in results.rows if key in METHODS and key.startswith(("core", "full"))]
    sds = {key: family_sd(measured, key) for key in ("core", "retrain")}
    return {
        **{key: _mean(measured.values(key, "forgetting_rank")) for key in ranked},
        "floor": _mean(measured.values("rank_floor", "core")),
        "retrain": _mean(measured.own_values("retrain", "family_rank")),
        **{f"{key}_family_sd": _rounded(sd.value if sd else None) for key, sd in sds.items()},
    }


def _audit(results: Results, row: str) -> Json:
    flagged = results.measured.own_values(row, "flagged", results.splits[0])
    return {
        "p_value": results.measured.value(row, "pooled_p"),
        "effect": _mean(results.measured.own_values(row, "mean_z")),
        "flagged": int(flagged[0]) if flagged else None,
    } | ({} if results.classifies else {"verdict": results.verdicts.get(row)})


def _violations(results: Results) -> Json:
    value, violations = results.measured.value, {}
    for line in results.measured.rows("violation", results.splits[0]):
        if line["percent"] and not line["hidden"] and line["audit"] == "embedding":
            detects = value(line["row"], "detects")
            verdict = UNKNOWN if detects is None else REMEMBERS if detects else NOTHING_FOUND
            violations[f"violation_{line['percent']}"] = {
                "p_value": value(line["row"], "reading"),
                "effect": _rounded(value(line["row"], "effect")),
                "flagged": int(value(line["row"], "flagged") or 0),
                "verdict": verdict,
            }
    return violations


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
            self.lists_runs = "rows" in content
            self.values()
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

    def values(self, role: str | None = None) -> Json:
        """Return what `mome diff` compares, by dotted key, with the meanings of today's version.

        The means in `methods` are over the runs that have `role`, or over all of them.
        """
        sections = ("methods", "release", "claims", "forgetting_rank", "audit", "certificate")
        values = flattened({key: self.content[key] for key in sections if key in self.content})
        for name, spreads in self.content.get("spread", {}).items():
            for metric in spreads:
                runs = self.measured.values(self.row_of(name), metric, role=role)
                values[f"methods.{name}.{metric}"] = _mean(runs)
        if self.content["version"] > 1:
            return values
        if self.lists_runs or self.content["study"]["splits"] == 1:
            for metric in self.content["methods"].get("core", ()):
                values[f"release.{metric}"] = next(
                    iter(self.measured.own_values("core", metric)), None
                )
        return {key: NOTHING_FOUND if v == "no trace" else v for key, v in values.items()}

    def row_of(self, name: str) -> str:
        """Return the key of the row that a name in `methods` stands for."""
        chosen = (key for key, row in self.rows.items() if row["method"] == name and row["chosen"])
        return name if name in self.rows else next(chosen, name)

    def column(self, key: str) -> Column:
        return self._columns.get(key) or column_of(key)
