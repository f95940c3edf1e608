"""The numbers that describe one model, under the keys that the frame and `metrics.json` share."""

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
    """A key that is not known here is its own title."""
    if title := (_UTILITY | _MINOR).get(key):
        return Column(key, title, "percent", "retrain" if key.startswith("forget") else "higher")
    statistic, _, attack = key.partition("_")
    title = (attacks | AUTHORS_ATTACKS).get(attack, attack)
    if statistic == "auc":
        return Column(key, f"{title} AUC", better="retrain")
    if statistic.startswith("tpr"):
        return Column(key, f"{title} TPR at {statistic[3:].replace('p', '.')}%", better="retrain")
    return {"updates": UPDATES, "flops": FLOPS}.get(key, Column(key, key))


def numbers_of(row: Json) -> dict[str, float | None]:
    """Every number of a model's entry in a summary."""
    found = {
        _NAMING.get(pool, f"{pool}_{{}}").format(metric): own[metric]
        for pool, own in row.get("retrieval", {}).items()
        for metric in ("map", "rank1", "rank5", "rank10")
        if own
    }
    found |= {f"{part}_accuracy": own for part, own in row.get("accuracy", {}).items()}
    found |= row.get("attacks", {}) | row.get("authors", {})
    found |= {f"pool_{pool}": own for pool, own in row.get("pools", {}).items()}
    for attack, own in row.get("intervals", {}).items():
        gap = own.get("reported", own.get("difference"))
        found |= ends_of(f"auc_{attack}", own.get("auc")) | ends_of(f"gap_{attack}", gap)
    cost = {"updates": row.get("steps"), "flops": row.get("flops"), "skipped": row.get("skipped")}
    return found | ({} if row.get("imported") else cost)


def ends_of(metric: str, interval: list[float] | None) -> dict[str, float]:
    return dict(zip((f"{metric}_low", f"{metric}_high"), interval or (), strict=False))


def measure(row: Json, key: str) -> float | None:
    return numbers_of(row).get(key)


def utility_keys(row: Json) -> list[str]:
    """Those that the row's kind of study measures."""
    if "accuracy" in row:
        return [key for key in _UTILITY if key.endswith("accuracy")]
    others = ("map_reverse", "rank1_reverse", "forget_map", "validation_map")
    measured = {"forget_map", *numbers_of(row)}
    return ["map", "rank1", "rank5", "rank10", *(key for key in others if key in measured)]


def utility_columns(row: Json) -> list[Column]:
    """Those of the main table."""
    return main_columns(utility_keys(row))


def main_columns(keys: list[str]) -> list[Column]:
    columns = [column_of(key) for key in _UTILITY if key in keys]
    if "map_reverse" in keys:
        columns[:2] = (replace(c, title=f"{c.title}, visible to thermal") for c in columns[:2])
    return columns
