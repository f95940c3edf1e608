"""Implements `mome diff`, which says what changed between two revisions and whether it is noise."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from mome.base.files import Json
from mome.config.values import flattened
from mome.config.variants import METHODS
from mome.report.metrics import Metrics
from mome.report.noise import RevisionPair
from mome.report.results import KNOWING
from mome.report.revisions import Revision, causes_of, changed_settings
from mome.report.table import Column, Table, plain

Verdict = Literal["same", "noise", "better", "worse", "unknown"]

LEVEL = 0.05
"""The chance that seeds alone get anything called real. Core's utility has half of it."""

_HEADLINES = ("methods.core.map", "methods.core.retain_accuracy")
_SECTIONS = ("methods", "forgetting_rank", "audit", "certificate")
_WANTED = {"verified": True, "issued": True, "diverged": False}
_DRAW = "data.generated.seed"  # other people altogether, which no spread covers
_MOST_LINES = 150  # of a folded table: a pull request's comment holds 65,536 characters


@dataclass(frozen=True)
class Change:
    old: Any
    new: Any
    verdict: Verdict
    mean: float | None = None  # the change of the mean over all runs, which is what is tested
    noise: float | None = None


@dataclass(frozen=True)
class Diff:
    names: tuple[str, str]
    causes: list[str]
    changes: dict[str, Change]
    notes: list[str]

    def keys_with(self, *verdicts: Verdict) -> list[str]:
        return [
            key for v in verdicts for key, change in self.changes.items() if change.verdict == v
        ]

    def as_json(self) -> Json:
        return {
            "causes": self.causes,
            "metrics": {k: vars(change) for k, change in self.changes.items()},
        }

    def markdown(self, folded: bool = True) -> str:
        """`folded` adds the numbers that are noise or unknown, which a browser hides."""
        kinds: tuple[Verdict, ...] = ("worse", "better", "noise", "unknown", "same")
        counts = ", ".join(
            f"{len(keys)} {kind}" for kind in kinds if (keys := self.keys_with(kind))
        )
        always = (*_HEADLINES, "audit.core.verdict")
        headline = [key for key in self.keys_with("noise", "unknown") if key in always]
        parts = [
            f"### {plain(' → '.join(self.names))}: {counts}",
            "\n".join(map(_bullet, self.causes)) or "Git holds no cause.",
            self._table([*self.keys_with("worse", "better"), *headline]),
        ]
        for kind in kinds[2:4] if folded else ():
            if keys := [key for key in self.keys_with(kind) if key not in headline]:
                summary = f"<details><summary>{len(keys)} more: {kind}</summary>"
                parts += [summary, self._table(keys), "</details>"]
        return "\n\n".join(filter(None, [*parts, *map(plain, self.notes)])) + "\n"

    def _table(self, keys: list[str]) -> str:
        titles = ("Metric", "Old", "New", "Mean change", "Noise", "Verdict")
        columns = [Column(t, t, "text" if t in ("Metric", "Verdict") else "share") for t in titles]
        rows = [
            [
                key,
                *map(_shown, (change.old, change.new)),
                "" if change.mean is None else f"{change.mean:+.3g}",
                "" if change.noise is None else f"±{change.noise:.3g}",
                change.verdict,
            ]
            for key, change in ((key, self.changes[key]) for key in keys[:_MOST_LINES])
        ]
        rest = f"\n\n`--json` has the other {len(keys) - len(rows)}." if keys[_MOST_LINES:] else ""
        return Table("", "", columns, rows).grid(0) + rest if rows else ""


def _bullet(cause: str) -> str:
    """What follows the kind is code, inside more backticks than it holds."""
    kind, _, text = " ".join(cause.split()).partition(": ")
    fence = "`" * (1 + text.count("`"))
    space = " " * ("`" in text)
    return f"- {kind}: {text if kind == 'Data' else fence + space + text + space + fence}"


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)


def diff(study: Path, old: str, new: str) -> Diff:
    revisions = Revision(study, old), Revision(study, new)
    settings, causes = changed_settings(*revisions), causes_of(*revisions)
    roles = [revision.metrics.basis.get("roles", [revision.name]) for revision in revisions]
    redrawn = "split.seeds" in settings and set(roles[0]) != set(roles[1])
    changes = judge_changes(
        revisions[0].metrics, revisions[1].metrics, redrawn, _DRAW not in settings
    )
    verdicts = {change.verdict for change in changes.values()}
    notes = []
    if verdicts == {"same"} and causes:
        notes.append("Nothing moved. If something should have, build the study again first.")
    elif verdicts != {"same"} and not causes:
        notes.append(
            "Look for the cause in a file that git does not hold, an installed library or, unless "
            "precision is portable, the machine."
        )
    if verdicts & {"noise", "better", "worse"}:
        notes.append(
            "A mean is over all of a row's runs, and an attack's is of its distance from Retrain. "
            f"Seeds alone exceed some noise bound about one time in {1 / LEVEL:.0f}, or less."
        )
    judgeable = (
        key for key in changes if key.startswith("methods.") and changes[key].verdict == "unknown"
    )
    if any(revisions[1].metrics.column(key.split(".")[-1]).better for key in judgeable):
        why = (
            "Where a method, or a new Original that it starts from, has only one run, the change "
            "cannot be tested. Add seeds."
        )
        if _DRAW in settings:
            why = f"No spread covers a change of {_DRAW}."
        elif redrawn:
            why = "The splits differ, so a verdict takes two or more of them on each side."
        notes.append(why)
    return Diff((old, new), causes, changes, notes)


def judge_changes(
    old: Metrics, new: Metrics, redrawn: bool, covered: bool = True
) -> dict[str, Change]:
    """By dotted key. Bonferroni's rule shares `LEVEL` among the numbers that moved.

    `covered` is whether every seed that changed is one whose effect a spread can show.
    """
    before, after = (
        flattened({key: side.content[key] for key in _SECTIONS if key in side.content})
        for side in (old, new)
    )
    pair, changes, estimates = RevisionPair(old, new, redrawn), {}, {}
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
        utility = changes.get(f"methods.{name}.map")  # which comes first
        along = utility and utility.verdict == ("better" if estimate.change > 0 else "worse")
        change, sign = _directed(old, new, name, metric, estimate.change, bool(along))
        verdict: Verdict = "better" if sign * change > 0 else "worse"
        verdict = verdict if abs(change) > noise else "noise"
        if verdict != "noise" and not (covered and estimate.whole):
            verdict = "unknown"  # the noise that was not measured may be all of it
        changes[key] = Change(before[key], after[key], verdict, change, noise)
    return changes


def _directed(
    old: Metrics, new: Metrics, name: str, metric: str, change: float, with_utility: bool
) -> tuple[float, int]:
    """The change, and the sign that is better. A leak's is of its distance from Retrain's."""
    column, method = new.column(metric), new.rows[new.row_of(name)]["method"]
    # To a model that never saw them the forgotten are strangers, whom it matches as it does others.
    unseen = method == "retrain" or (method in METHODS and with_utility)
    strangers = unseen and column.unit == "percent"
    if column.better != "retrain" or method in KNOWING or strangers:
        return change, -1 if column.better == "lower" else 1

    def mean(side: Metrics, row: str) -> float:
        blocks = side.measured.by_split(side.row_of(row), metric).values()
        return statistics.fmean(map(statistics.fmean, blocks)) if blocks else chance

    chance = 0.5 if metric.startswith("auc") else 0.0
    before, after = (
        abs(mean(side, name) - (chance if method == "retrain" else mean(side, "retrain")))
        for side in (old, new)
    )
    return math.copysign(min(abs(after - before), abs(change)), after - before), -1
