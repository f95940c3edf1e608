"""Writes `results/tables/` and `results/metrics.json`."""

from collections.abc import Collection
from pathlib import Path

from mome.base.files import write_json, write_text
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


def write_table(folder: Path, table: Table, digits: int, about: str, data: str) -> None:
    write_text(folder / f"{table.name}.md", table.markdown(digits, about))
    write_text(folder / f"{table.name}.csv", table.csv(digits, data))
    write_text(folder / f"{table.name}.tex", table.latex(digits, about))


def write_tables(
    folder: Path, results: Results, digits: int, only: Collection[str] | None = None
) -> None:
    write_frame(folder / "measurements.csv", results.measured.frame)
    for table in tables_of(results, only):
        write_table(folder, table, digits, results.about, results.data)


def write_metrics(path: Path, results: Results) -> None:
    write_json(path, metrics_of(results))
