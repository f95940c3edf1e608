"""Names the metrics of a model, under the keys that the frame and `metrics.json` share."""

from collections.abc import Collection
from dataclasses import replace

from mome.audit.mia.attacks import ATTACKS
from mome.audit.mia.rmia import AUTHORS_ATTACKS
from mome.base.files import Json
from mome.report.table import Column

POOLS = {"full": "Full set", "forget": "Forget", "retain": "Retain", "held_out": "Held out"}
UPDATES = Column("updates", "Updates", "count")
FLOPS = Column("flops", "FLOPs", "small")
ATTACK_COLUMNS = [
    Column(f"auc_{key}", f"{title} AUC", better="retrain") for key, title in ATTACKS.items()
]

_UTILITY = {
    "rank1": "Rank-1",
    "map": "mAP",
    "rank1_reverse": "Rank-1, thermal to visible",
    "map_reverse": "mAP, thermal to visible",
    "forget_map": "Forget mAP",
    "retain_accuracy": "Retain accuracy",
    "forget_accuracy": "Forget accuracy",
    "forget_test_accuracy": "Forget accuracy, test",
    "test_accuracy": "Test accuracy",
}
_MINOR = {"rank5": "Rank-5", "rank10": "Rank-10", "validation_map": "Validation mAP"}
_NAMING = {"test": "{}", "reverse": "{}_reverse"}


def column_of(key: str, attacks: dict[str, str] = ATTACKS) -> Column:
    """Return a metric's column. A metric that is not known here has its key as its title."""
    if title := (_UTILITY | _MINOR).get(key):
        return Column(key, title, "percent", "retrain" if key.startswith("forget") else "higher")
    statistic, _, attack = key.partition("_")
    title = (attacks | AUTHORS_ATTACKS).get(attack, attack)
    if statistic == "auc":
        return Column(key, f"{title} AUC", better="retrain")
    if statistic.startswith("tpr"):
        return Column(key, f"{title} TPR at {statistic[3:].replace('p', '.')}%", better="retrain")
    return {"updates": UPDATES, "flops": FLOPS}.get(key, Column(key, key))


def numbers_of(entry: Json) -> dict[str, float | None]:
    """Return every number of a model's entry in a summary, by metric."""
    numbers = {
        _NAMING.get(pool, f"{pool}_{{}}").format(metric): value[metric]
        for pool, value in entry.get("retrieval", {}).items()
        for metric in ("map", "rank1", "rank5", "rank10")
        if value
    }
    numbers |= {f"{part}_accuracy": value for part, value in entry.get("accuracy", {}).items()}
    numbers |= entry.get("attacks", {}) | entry.get("authors", {}) | entry.get("people", {})
    numbers |= {f"pool_{pool}": value for pool, value in entry.get("pools", {}).items()}
    for attack, value in entry.get("intervals", {}).items():
        gap = value["difference"]
        numbers |= ends_of(f"auc_{attack}", value.get("auc")) | ends_of(f"gap_{attack}", gap)
    cost = {
        "updates": entry.get("steps"),
        "flops": entry.get("flops"),
        "skipped": entry.get("skipped"),
    }
    return numbers | ({} if entry.get("imported") else cost)


def ends_of(metric: str, interval: list[float] | None) -> dict[str, float]:
    return dict(zip((f"{metric}_low", f"{metric}_high"), interval or (), strict=False))


def utility_keys(entry: Json) -> list[str]:
    """Return the metrics of accuracy that this kind of study measures."""
    if "accuracy" in entry:
        return [key for key in _UTILITY if key.endswith("accuracy")]
    others = ("map_reverse", "rank1_reverse", "forget_map", "validation_map")
    measured = {"forget_map", *numbers_of(entry)}
    return ["map", "rank1", "rank5", "rank10", *(key for key in others if key in measured)]


def main_columns(keys: Collection[str]) -> list[Column]:
    """Return the main table's columns for those of the metrics that measure accuracy."""
    columns = [column_of(key) for key in _UTILITY if key in keys]
    if "map_reverse" in keys:
        columns[:2] = (replace(c, title=f"{c.title}, visible to thermal") for c in columns[:2])
    return columns
