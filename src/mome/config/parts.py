"""The optional parts of a study, and the setting that adds each.

Core, Retrain and the reference retrains are always built. A stage that belongs to a part names it
in `meta.only_with`, and has no jobs in a study that leaves the part out.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mome.config.schema import Settings


class Part(NamedTuple):
    is_set: Callable[[Settings], object]
    advice: str
    """A sentence that says which setting adds the part."""
    needs: tuple[str, ...] = ()
    """The other parts without which it cannot be built."""


def _experiment(name: str, title: str, *needs: str) -> Part:
    advice = f"To add {title}, set experiments.{name} to true."
    return Part(lambda settings: getattr(settings.experiments, name), advice, needs)


PARTS = {
    "original": Part(
        lambda settings: settings.original.enabled, "To add Original, set original.enabled to true."
    ),
    "baselines": Part(
        lambda settings: settings.baselines,
        "To add baselines, name them under baselines. They start from Original.",
        ("original",),
    ),
    "matched": Part(
        lambda settings: settings.references.matched,
        "To add the matched retrain, set references.matched to true.",
    ),
    "shadows": Part(
        lambda settings: settings.shadows.seeds or settings.shadows.redrawn,
        "To add the shadows, list two seeds or more in shadows.seeds.",
    ),
    "cotrain": Part(
        lambda settings: settings.cotrain.batches,
        "To add co-training, set cotrain.batches to 1 or more.",
    ),
    "isolation": Part(
        lambda settings: settings.cotrain.batches,
        "To add the isolation checks, set cotrain.batches to 1 or more.",
    ),
    "full": Part(
        lambda settings: settings.consolidate.enabled,
        "To add Full, set original.enabled and consolidate.enabled to true.",
        ("original",),
    ),
    "sweep": Part(
        lambda settings: settings.core_sweep, "To sweep a setting of core, list its values."
    ),
    "repeats": Part(
        lambda settings: any(seeds for _, seeds in settings.repeats),
        "To run a method under more seeds, list them under repeats.",
    ),
    "violations": Part(
        lambda settings: settings.violations.percents,
        "To plant violations, list their sizes in violations.percents, such as 5 and 25.",
    ),
    "relearning": Part(
        lambda settings: settings.relearning.steps,
        "To add the relearning test, set relearning.steps to 1 or more.",
    ),
    "references": _experiment("references", "the attacks that are calibrated on the teachers"),
    "ablation": _experiment("ablation", "the ablations", "cotrain"),
    "recipe": _experiment("recipe", "the variants of Core's recipe"),
    "skew": _experiment("skew", "the skewed requests", "cotrain"),
    "post_hoc": _experiment("post_hoc", "the retrofits", "cotrain", "original"),
    "payload": _experiment("payload", "the distances between weights", "full", "original"),
}


def parts_of(settings: Settings) -> frozenset[str]:
    """Return the parts that are switched on, together with every part that they need."""
    switched_on = {name for name, part in PARTS.items() if part.is_set(settings)}
    return frozenset(name for name in switched_on if switched_on.issuperset(PARTS[name].needs))


def advice_on(name: str, settings: Settings | None = None) -> str:
    """Say which setting adds a part. Given the settings, name only those that have to change."""
    if settings is None:
        return PARTS[name].advice
    parts = (PARTS[other] for other in (name, *PARTS[name].needs))
    return " ".join(part.advice for part in parts if not part.is_set(settings))
