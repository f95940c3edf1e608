"""`results/tables/` and `results/metrics.json`."""

import statistics
from pathlib import Path

from mome.base.files import Json, write_json, write_text
from mome.report.experiment_tables import EXPERIMENT_TABLES
from mome.report.measures import utility_keys
from mome.report.paper import paper
from mome.report.proof_tables import PROOF_TABLES
from mome.report.removal import certified_removal
from mome.report.results import METHODS, Results
from mome.report.table import Number, Table
from mome.report.tables import TABLES

METRICS_VERSION = 1


def tables_of(results: Results) -> list[Table]:
    """Those that this study can give."""
    builders = (*TABLES, *PROOF_TABLES, *EXPERIMENT_TABLES, certified_removal, paper)
    return [table for build in builders if (table := build(results))]


def write_table(folder: Path, table: Table, digits: int, about: str, data: str) -> None:
    write_text(folder / f"{table.name}.md", table.markdown(digits, about))
    write_text(folder / f"{table.name}.csv", table.csv(digits, data))
    write_text(folder / f"{table.name}.tex", table.latex(digits, about))


def write_tables(folder: Path, results: Results, digits: int) -> None:
    for table in tables_of(results):
        write_table(folder, table, digits, results.about, results.data)


def write_metrics(path: Path, results: Results) -> None:
    """Means over splits, to six decimals whatever the tables print.

    `audit` and `certificate` describe the first split.
    """

    def mean(number: Number | None) -> float | None:
        return None if number is None else round(number.value, 6)

    core = results.first["methods"]["core"]
    names = [*utility_keys(core), *core["attacks"], *core.get("authors", {})]

    def method(key: str) -> Json:
        found = {name: mean(results.measure(key, name)) for name in names}
        fate = {"diverged": bool(results.diverged(key))} if key in results.baselines else {}
        return {**found, "updates": mean(results.updates(key)), **fate}

    def spread(family: str) -> float | None:
        families = (split["families"][family] for split in results.ranks.values())
        return mean(Number.over(statistics.stdev(one) for one in families if len(one) > 1))

    def audit(key: str) -> Json:
        found = results.first_audit["methods"].get(key, {})
        return {name: found.get(name) for name in ("p_value", "flagged")}

    floor = Number.over(split["floor"] for split in results.ranks.values())
    # Only a model made as the shadows were, or built on one, can be ranked against them.
    ranked = [key for key in results.methods if key in METHODS and key.startswith(("core", "full"))]
    # A swept baseline's plain name stands for its chosen row.
    rows = {key: key for key in results.methods} | results.chosen
    retrains = Number.over(split["families"]["retrain"][0] for split in results.ranks.values())
    layernorm = results.isolation["channels"]["layernorm"]["present"]
    unchecked = results.why_unchecked
    metrics = {
        "version": METRICS_VERSION,
        "study": {
            "data": results.data,
            "model": results.model,
            "splits": len(results.attacks),
            "task": "classification" if results.classifies else "reid",
            "layernorm": layernorm,
            "pretrained": results.pretrained,
        },
        "methods": {name: method(key) for name, key in rows.items()},
        "forgetting_rank": {
            **{key: mean(results.rank(key)) for key in ranked},
            "floor": mean(floor),
            "retrain": mean(retrains),
            "core_family_sd": spread("core"),
            "retrain_family_sd": spread("retrain"),
        },
        "audit": {name: audit(key) for name, key in rows.items()},
        "certificate": {"verified": results.uncertified is None and not unchecked}
        | ({"unchecked": unchecked} if unchecked else {}),
    }
    write_json(path, metrics)
