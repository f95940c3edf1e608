"""`metrics.json`: the part of the frame that is committed, and the way back from it."""

import re
import statistics
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mome.base.errors import InputError
from mome.base.files import Json, digest_json
from mome.base.formats import damaged_file_error
from mome.base.version import __version__
from mome.config.variants import BASELINES, METHODS
from mome.report.frame import OWN, MeasuredRun, Measurements, frame_of
from mome.report.measures import column_of, utility_keys
from mome.report.results import Results
from mome.report.table import Column, Number
from mome.report.verdicts import by_row

METRICS_VERSION = 1


def family_sd(measured: Measurements, row: str) -> Number | None:
    """Of a family's own Forgetting-Ranks, over the splits."""
    families = measured.by_split(row, "family_rank").values()
    return Number.over(statistics.stdev(one) for one in families if len(one) > 1)


def _rounded(number: Number | None) -> float | None:
    return None if number is None else round(number.value, 6)


def metrics_of(results: Results) -> Json:
    """To six decimals, whatever the tables print. What DVC need not show is held in lists."""
    core, measured = results.first["methods"]["core"], results.measured
    audited = [key for key, column in results.audited.items() if column.better]
    names = [*utility_keys(core), *core["attacks"], *core.get("authors", {}), *audited]
    names, words = list(dict.fromkeys(names)), by_row(results)

    def method(key: str) -> Json:
        found = {
            name: _rounded(measured.number(key, name)) for name in (*names, "updates", "flops")
        }
        return found | (
            {"diverged": bool(results.diverged(key))} if key in results.baselines else {}
        )

    def runs(key: str) -> list[tuple]:
        return list(dict.fromkeys(one[:3] for n in names for one in measured.readings(key, n)))

    def spread(key: str) -> Iterator[tuple[str, Json]]:
        order = runs(key)
        for name in names:
            if len(found := {one[:3]: one.value for one in measured.readings(key, name)}) > 1:
                values = [round(found[run], 6) if run in found else None for run in order]
                sd = round(statistics.stdev(found.values()), 6)
                yield name, {"sd": sd, "n": len(found), "values": values}

    def audit(key: str) -> Json:
        found = results.first_audit["methods"].get(key, {})
        verdict = {"verdict": words[key] or None} if words else {}
        return {name: found.get(name) for name in ("p_value", "flagged")} | verdict

    # Only a model made as the shadows were, or built on one, can be ranked against them.
    ranked = [key for key in results.rows if key in METHODS and key.startswith(("core", "full"))]
    # A swept baseline's plain name stands for its chosen row.
    rows = {key: key for key in results.rows} | results.chosen
    unchecked, titles = results.why_unchecked, results.methods
    return {
        "version": METRICS_VERSION,
        "study": {
            "data": results.data,
            "model": results.model,
            "splits": len(results.attacks),
            "task": "classification" if results.classifies else "reid",
            "layernorm": results.isolation["channels"]["layernorm"]["present"],
            "pretrained": results.pretrained,
        },
        "methods": {name: method(key) for name, key in rows.items()},
        "forgetting_rank": {
            **{key: _rounded(results.rank(key)) for key in ranked},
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
        "spread": {name: own for name, key in rows.items() if (own := dict(spread(key)))},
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
        "basis": _basis(results),
    }


def _basis(results: Results) -> Json:
    """By split, a digest of each thing that many runs share."""

    def of(split: Json) -> Json:
        references = split.get("family", {}).get("retrain", {}).values()
        return {
            "images": split.get("dataset"),
            "roles": split.get("roles"),
            "teachers": split["methods"]["core"].get("teachers"),
            "references": [one["model"] for one in references],
            "original": split["methods"]["original"]["model"],
        }

    splits = [of(split) for split in results.attacks.values()]
    digests = {name: [digest_json(one[name])[:12] for one in splits] for name in splits[0]}
    teachers = len(splits[0]["teachers"] or ())
    return digests | {"teacher_count": [teachers], "mome": [__version__]}


class Metrics:
    """A `metrics.json` of any release. One of 0.2.0 has only the means."""

    def __init__(self, content: Any, source: Path | str) -> None:
        if not isinstance(content, dict) or type(content.get("version")) is not int:
            raise damaged_file_error(Path(source), "it holds no metrics")
        if content["version"] > METRICS_VERSION:
            raise InputError(f"{source} was written by a later mome. Upgrade mome.")
        self.content = content
        try:
            self.rows = {row["key"]: row for row in content.get("rows") or self._plain_rows()}
            self._columns = {own["key"]: Column(**own) for own in content.get("columns", [])}
            self.measured = Measurements(frame_of(self._runs()))
            self.basis: Json = dict(content.get("basis", {}))
            self.classifies = content["study"].get("task") == "classification"
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged_file_error(
                Path(source), f"edited: {type(error).__name__}: {error}"
            ) from None

    def _plain_rows(self) -> Iterator[Json]:
        """The chosen row of a sweep is there twice, once under its method's name."""
        methods = self.content["methods"]
        for key, own in methods.items():
            method, *words = key.split("__")
            if words or not any(other.startswith(f"{key}__") for other in methods):
                title = (METHODS | BASELINES).get(method, method)
                point = (re.sub(r"(?<=\d)p(?=\d)", ".", " ".join(w.rsplit("_", 1))) for w in words)
                title += f" ({', '.join(point)})" if words else ""
                title += ", diverged" if own.get("diverged") else ""
                yield {
                    "key": key,
                    "method": method,
                    "title": title,
                    "chosen": own == methods[method],
                }

    def _runs(self) -> Iterator[MeasuredRun]:
        for key, row in self.rows.items():
            runs = [(int(a), int(b), role) for a, b, role in map(str.split, row.get("runs", []))]
            spread = self.content.get("spread", {}).get(key, {})
            alone = runs[0] if sum(run[2] == OWN for run in runs) == 1 else (None, None, OWN)
            for metric, mean in self.content["methods"][key].items():
                if not isinstance(mean, int | float | None):
                    raise TypeError(f"{key}.{metric} is no number")
                own = (
                    zip(runs, spread[metric]["values"], strict=True)
                    if metric in spread
                    else [(alone, mean)]
                )
                for (split, seed, role), value in own:
                    named = row["method"], key, row.get("settings", {})
                    yield MeasuredRun(*named, split, seed, {metric: value}, role, row["chosen"])

    def row_of(self, name: str) -> str:
        """The key of the row that a name in `methods` stands for."""
        chosen = (key for key, row in self.rows.items() if row["method"] == name and row["chosen"])
        return name if name in self.rows else next(chosen, name)

    def column(self, key: str) -> Column:
        return self._columns.get(key) or column_of(key)
