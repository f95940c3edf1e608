"""The numbers that describe one model, under the keys that tables and `metrics.json` share."""

from mome.audit.attacks import ATTACKS
from mome.base.files import Json
from mome.report.table import Column

_RETRIEVAL = {
    **{key: ("test", key) for key in ("map", "rank1", "rank5", "rank10")},
    "map_reverse": ("reverse", "map"),
    "rank1_reverse": ("reverse", "rank1"),
    "forget_map": ("forget", "map"),
    "validation_map": ("validation", "map"),
}
_ACCURACY = {f"{part}_accuracy": part for part in ("retain", "forget", "forget_test", "test")}
_TITLES = {
    "rank1": "Rank-1",
    "map": "mAP",
    "rank1_reverse": "Rank-1, thermal to visible",
    "map_reverse": "mAP, thermal to visible",
    "forget_map": "Forget mAP",
    "validation_map": "Validation mAP",
    "retain_accuracy": "Retain accuracy",
    "forget_accuracy": "Forget accuracy",
    "forget_test_accuracy": "Forget accuracy, test",
    "test_accuracy": "Test accuracy",
}

ATTACK_COLUMNS = [Column(f"auc_{key}", f"{title} AUC") for key, title in ATTACKS.items()]


def column_of(key: str) -> Column:
    attack = next((column for column in ATTACK_COLUMNS if column.key == key), None)
    return attack or Column(key, _TITLES[key], "percent")


def measure(row: Json, key: str) -> float | None:
    """`row` is a model's entry in a summary."""
    if key in _RETRIEVAL:
        pool, metric = _RETRIEVAL[key]
        return (row["retrieval"].get(pool) or {}).get(metric)
    if key in _ACCURACY:
        return row.get("accuracy", {}).get(_ACCURACY[key])
    return {**row.get("attacks", {}), **row.get("authors", {})}.get(key)


def utility_keys(row: Json) -> list[str]:
    """Those that the row's kind of study measures."""
    if "accuracy" in row:
        return list(_ACCURACY)
    always = ("test", "forget")
    return [
        k for k, (pool, _) in _RETRIEVAL.items() if pool in always or row["retrieval"].get(pool)
    ]


def utility_columns(row: Json) -> list[Column]:
    """Those of the main table."""
    keys = utility_keys(row)
    columns = [column_of(key) for key in _TITLES if key in keys and key != "validation_map"]
    if "map_reverse" in keys:
        columns[:2] = (Column(c.key, f"{c.title}, visible to thermal", c.unit) for c in columns[:2])
    return columns
