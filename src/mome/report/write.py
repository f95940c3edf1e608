"""Writes `results/tables/` and `results/metrics.json`."""

from collections.abc import Collection
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import write_json, write_text
from mome.engine.spec import Files
from mome.report.audit_tables import AUDIT_TABLES
from mome.report.experiment_tables import EXPERIMENT_TABLES
from mome.report.frame import write_frame
from mome.report.metrics import metrics_of
from mome.report.paper import paper
from mome.report.results import Results
from mome.report.table import Table
from mome.report.tables import TABLES


def tables_of(results: Results, only: Collection[str] | None = None) -> list[Table]:
    """Build every table for which the study has measurements, or only those that are named."""
    builders = (*TABLES, *AUDIT_TABLES, *EXPERIMENT_TABLES, paper)
    wanted = (build for build in builders if only is None or build.__name__ in only)
    return [table for build in wanted if (table := build(results))]


def _texts(table: Table, digits: int, about: str, data: str) -> dict[str, str]:
    return {
        f"{table.name}.md": table.markdown(digits, about),
        f"{table.name}.csv": table.csv(digits, data),
        f"{table.name}.tex": table.latex(digits, about),
    }


def write_table(folder: Path, table: Table, digits: int, about: str, data: str) -> None:
    for name, text in _texts(table, digits, about, data).items():
        write_text(folder / name, text)


def write_tables(folder: Path, results: Results, digits: int) -> None:
    write_frame(folder / "measurements.csv", results.measured.frame)
    for table in tables_of(results):
        write_table(folder, table, digits, results.about, results.data)


def write_single_tables(files: Files, results: Results, digits: int, names: list[str]) -> None:
    """Write only the named tables, each to the outputs that have its name."""
    tables = tables_of(results, names)
    if empty := sorted(set(names) - {table.name for table in tables}):
        raise InputError(
            f"this study has too few people or images for the table {empty[0]}. Leave it out.",
            "no-such-table",
        )
    for table in tables:
        for name, text in _texts(table, digits, results.about, results.data).items():
            write_text(files[name], text)


def write_metrics(path: Path, results: Results) -> None:
    write_json(path, metrics_of(results))
