"""Implements `mome diff`, which says what changed between two revisions and whether it is noise."""

import math
import re
import statistics
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from mome.base.files import Json
from mome.config.variants import METHODS
from mome.report.metrics import Metrics
from mome.report.noise import RevisionPair
from mome.report.results import KNOWING
from mome.report.revisions import Revision, causes_of, changed_settings, first_difference
from mome.report.table import Column, Table, plain

Verdict = Literal["same", "noise", "better", "worse", "unknown"]

LEVEL = 0.05
"""Seeds alone get some change called real with this probability. Core's accuracy has half."""

_HEADLINES = ("methods.core.map", "methods.core.retain_accuracy")
_CLAIM_VERDICT = re.compile(r"claims\.\w+\.verdict")
_MINOR: dict[Verdict, str] = {"noise": "noise", "unknown": "unknown, since they cannot be tested"}
_WANTED = {"verified": True, "issued": True, "diverged": False}
_DRAW = "data.generated.seed"  # a new value draws other people, which no spread covers


@dataclass(frozen=True)
class Change:
    old: Any
    new: Any
    verdict: Verdict
    tested: float | None = None  # for an attack, the change in its distance from Retrain's
    noise: float | None = None

    @property
    def mean(self) -> float | None:
        """Return new minus old, if both are numbers."""
        numbers = all(type(value) in (int, float) for value in (self.old, self.new))
        return round(self.new - self.old, 6) if numbers else None


@dataclass(frozen=True)
class Diff:
    names: tuple[str, str]
    causes: list[str]
    changes: dict[str, Change]
    notes: list[str]
    same_bytes: str | None = None  # a sentence, where one side is a published run

    def keys_with(self, *verdicts: Verdict) -> list[str]:
        return [
            key for v in verdicts for key, change in self.changes.items() if change.verdict == v
        ]

    def as_json(self) -> Json:
        metrics = {key: vars(c) | {"mean": c.mean} for key, c in self.changes.items()}
        published = {"same_bytes": self.same_bytes} if self.same_bytes else {}
        return {"causes": self.causes, "metrics": metrics} | published

    def markdown(self, folded: bool = True) -> str:
        """Show every metric that changed. With `folded`, a browser hides the minor ones."""
        kinds: tuple[Verdict, ...] = ("worse", "better", "noise", "unknown", "same")
        counts = ", ".join(
            f"{len(keys)} {kind}" for kind in kinds if (keys := self.keys_with(kind))
        )
        verdicts = [key for key in self.keys_with("unknown") if _CLAIM_VERDICT.fullmatch(key)]
        claims = [
            f"- Claim `{key.split('.')[1]}`: {self.changes[key].old} → **{self.changes[key].new}**"
            for key in verdicts
            if self.changes[key].old and self.changes[key].new
        ]
        always = (*_HEADLINES, "audit.core.verdict")
        headline = [key for key in self.keys_with("noise", "unknown") if key in always]
        parts = [
            f"### {plain(' → '.join(self.names))}: {counts}",
            self.same_bytes,
            "\n".join(map(_bullet, self.causes))
            or (None if self.same_bytes else "Git holds no cause."),
            "\n".join(claims),
            self._table([*self.keys_with("worse", "better"), *headline]),
        ]
        for kind, title in _MINOR.items():
            if keys := [key for key in self.keys_with(kind) if key not in headline]:
                heading, table = f"{len(keys)} more: {title}", self._table(keys)
                folds = [f"<details><summary>{heading}</summary>", table, "</details>"]
                parts += folds if folded else [heading, table]
        return "\n\n".join(filter(None, [*parts, *map(plain, self.notes)])) + "\n"

    def _table(self, keys: list[str]) -> str:
        titles = ("Metric", "Old", "New", "Change", "Noise", "Verdict")
        columns = [Column(t, t, "text" if t in ("Metric", "Verdict") else "share") for t in titles]
        rows = [[key, *_cells(self.changes[key]), self.changes[key].verdict] for key in keys]
        return Table("", "", columns, rows).grid(0) if rows else ""


def _cells(change: Change) -> list[str]:
    """Format old, new, change and noise, so that the printed change is exactly new minus old."""
    values = change.old, change.new
    if change.mean is None:
        return [
            *(f"{v:.4g}" if isinstance(v, float) else "" if v is None else str(v) for v in values),
            "",
            "",
        ]
    decimals = 2 if max(map(abs, values)) >= 10 else 4
    if all(value == int(value) for value in values) and not change.noise:
        decimals = 0
    elif round(change.old, decimals) == round(change.new, decimals):
        decimals = 6
    old, new = (Decimal(f"{value:z.{decimals}f}") for value in values)
    noise = "" if change.noise is None else f"±{change.noise:.{decimals}f}"
    return [f"{old:f}", f"{new:f}", f"{new - old:+f}", noise]


def _bullet(cause: str) -> str:
    """Format a cause. What follows its kind is code, inside more backticks than it holds."""
    kind, _, text = " ".join(cause.split()).partition(": ")
    fence = "`" * (1 + text.count("`"))
    space = " " * ("`" in text)
    return f"- {kind}: {text if kind == 'Data' else fence + space + text + space + fence}"


def diff(study: Path, old: str, new: str, published: Path | None = None) -> Diff:
    """Compare two revisions. `published` is the folder of runs that may be named instead."""
    before, after = (Revision(study, name, published) for name in (old, new))
    settings, causes = changed_settings(before, after), causes_of(before, after)
    roles = [set(side.metrics.basis.get("roles", [side.name])) for side in (before, after)]
    is_published = before.is_published or after.is_published
    redrawn = ("split.seeds" in settings or is_published) and roles[0] != roles[1]
    changes = judge_changes(before.metrics, after.metrics, redrawn, _DRAW not in settings)
    verdicts = {change.verdict for change in changes.values()}
    notes = []
    if is_published:
        notes.append("A published run has no params.yaml, so changed settings cannot be listed.")
    elif verdicts == {"same"} and causes:
        notes.append("Nothing moved. If something should have, build the study again first.")
    elif verdicts != {"same"} and not causes:
        notes.append(
            "Look for the cause in a file that git does not hold, an installed library or, unless "
            "precision is portable, the machine."
        )
    if verdicts & {"noise", "better", "worse"}:
        notes.append(
            "Old and New are means over a method's runs, and `release` is the one Core that ships. "
            "An attack is judged by the change in its distance from Retrain's. Seeds alone exceed "
            f"any of the noise bounds about one time in {1 / LEVEL:.0f}, or less."
        )
    untested = (k for k in changes if k.startswith("methods.") and changes[k].verdict == "unknown")
    if any(after.metrics.column(key.split(".")[-1]).better for key in untested):
        why = (
            "Where a method, or a new Original that it starts from, has only one run, the change "
            "cannot be tested. Add seeds."
        )
        if _DRAW in settings:
            why = f"No spread covers a change of {_DRAW}."
        elif redrawn:
            why = "The splits differ, so a verdict takes two or more of them on each side."
        notes.append(why)
    contents = before.metrics.content, after.metrics.content
    if len({content["version"] > 1 for content in contents}) > 1 and all(
        "audit" in c for c in contents
    ):
        notes.append(
            "One side is from before mome 0.4.0. It has no claims, and its embedding audit used "
            "another test, so the changes under `audit` say nothing about the models."
        )
    same_bytes = first_difference(before.metrics, after.metrics, verdicts == {"same"})
    return Diff((old, new), causes, changes, notes, same_bytes if is_published else None)


def judge_changes(
    old: Metrics, new: Metrics, redrawn: bool, covered: bool = True
) -> dict[str, Change]:
    """Judge each metric, by dotted key. Bonferroni's rule shares `LEVEL` among those that moved.

    `covered` says that every seed that changed is one whose effect a spread can show.
    """
    pair, changes, estimates = RevisionPair(old, new, redrawn), {}, {}
    before, after = old.values(pair.role), new.values(pair.role)
    for key in before | after:
        values, (section, *path) = (before.get(key), after.get(key)), key.split(".")
        if values[0] == values[1]:
            changes[key] = Change(*values, "same")
        elif path[-1] in _WANTED and None not in values:
            changes[key] = Change(*values, "better" if values[1] == _WANTED[path[-1]] else "worse")
        else:
            changes[key] = Change(*values, "unknown")
            measured = section == "methods" and None not in values
            if measured and new.column(path[1]).better and (estimate := pair.estimate(*path)):
                estimates[key] = estimate
    # A swept method's name repeats its chosen row, and is no further test.
    others = len(
        {(new.row_of(k.split(".")[1]), k.split(".")[2]) for k in estimates if k not in _HEADLINES}
    )
    for key, estimate in estimates.items():
        noise = estimate.noise(LEVEL / 2 / (1 if key in _HEADLINES else others))
        _, name, metric = key.split(".")
        utility = changes.get(f"methods.{name}.map")  # it comes first, so it is already judged
        along = utility and utility.verdict == ("better" if estimate.change > 0 else "worse")
        change, sign = _directed(pair, name, metric, estimate.change, bool(along))
        verdict: Verdict = "better" if sign * change > 0 else "worse"
        verdict = verdict if abs(change) > noise else "noise"
        if verdict != "noise" and not (covered and estimate.whole):
            verdict = "unknown"  # the noise that was not measured may be all of it
        changes[key] = Change(before[key], after[key], verdict, change, noise)
    return changes


def _directed(
    pair: RevisionPair, name: str, metric: str, change: float, with_utility: bool
) -> tuple[float, int]:
    """Return the change to test, and the sign that is better.

    A leak is measured by its distance from Retrain's, so its change is that distance's.
    """
    new = pair.sides[1]
    column, method = new.column(metric), new.rows[new.row_of(name)]["method"]
    # To a model that never saw them the forgotten are strangers, whom it matches as it does others.
    unseen = method == "retrain" or (method in METHODS and with_utility)
    strangers = unseen and column.unit == "percent"
    if column.better != "retrain" or method in KNOWING or strangers:
        return change, -1 if column.better == "lower" else 1

    def mean(side: Metrics, row: str) -> float:
        blocks = side.measured.by_split(side.row_of(row), metric, pair.role).values()
        return statistics.fmean(map(statistics.fmean, blocks)) if blocks else chance

    chance = 0.5 if metric.startswith("auc") else 0.0
    before, after = (
        abs(mean(side, name) - (chance if method == "retrain" else mean(side, "retrain")))
        for side in pair.sides
    )
    return math.copysign(min(abs(after - before), abs(change)), after - before), -1
