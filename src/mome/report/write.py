"""`results/tables/` and `results/metrics.json`."""

from pathlib import Path

from mome.files import Json, write_json, write_text
from mome.report.proof_tables import PROOF_TABLES
from mome.report.results import Results
from mome.report.table import Number
from mome.report.tables import TABLES

METRICS_VERSION = 1


def write_tables(folder: Path, results: Results, digits: int) -> None:
    for table in (build(results) for build in (*TABLES, *PROOF_TABLES)):
        write_text(folder / f"{table.name}.md", table.markdown(digits, results.about))
        write_text(folder / f"{table.name}.csv", table.csv(digits, results.data))
        write_text(folder / f"{table.name}.tex", table.latex(digits, results.about))


def write_metrics(path: Path, results: Results) -> None:
    """Means over splits, to six decimals whatever the tables print.

    `audit` and `certificate` describe the first split.
    """

    def mean(number: Number | None) -> float | None:
        return None if number is None else round(number.value, 6)

    def method(key: str) -> Json:
        test = ("map", "rank1", "rank5", "rank10")
        return {
            **{metric: mean(results.retrieval(key, "test", metric)) for metric in test},
            "forget_map": mean(results.retrieval(key, "forget", "map")),
            **{n: mean(results.attack(key, n)) for n in results.first["methods"][key]["attacks"]},
        }

    def audit(key: str) -> Json:
        found = results.first_audit["methods"].get(key, {})
        return {name: found.get(name) for name in ("p_value", "flagged")}

    floor = Number.over(split["floor"] for split in results.ranks.values())
    # Only a model made as the shadows were, or built on one, can be ranked against them.
    ranked = [key for key in results.methods if key.startswith(("core", "full"))]
    metrics = {
        "version": METRICS_VERSION,
        "study": {"data": results.data, "model": results.model, "splits": len(results.attacks)},
        "methods": {key: method(key) for key in results.methods},
        "forgetting_rank": {
            **{key: mean(results.rank(key)) for key in ranked},
            "floor": mean(floor),
        },
        "audit": {key: audit(key) for key in results.methods},
        "certificate": {"verified": results.uncertified is None},
    }
    write_json(path, metrics)
