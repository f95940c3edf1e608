"""Lets Snakemake build single tables, although one stage writes the folder that holds them all."""

import os
import sys
from collections.abc import Iterable

from mome.base.layout import TABLES
from mome.engine.dry_run import DryRun
from mome.study.graph import StudyGraph
from mome.study.study import Study
from mome.study.tables import table_in


def typed_targets() -> list[str]:
    """Return the targets on Snakemake's command line, which it does not tell a Snakefile."""
    if not any(f"{TABLES}/" in word for word in sys.argv):  # Building the parser takes a while.
        return []
    from snakemake.cli import get_argument_parser

    return list(get_argument_parser().parse_known_args(sys.argv[1:])[0].targets)


def plan_targets(study: Study, targets: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return the tables to build alone, and the targets that stand for the folder of all tables.

    A file among the tables stands for that folder if the folder is up to date, or if another
    target needs more of the study anyway.
    """
    paths = {target: os.path.relpath(study.root / target, study.root) for target in targets}
    inside = [target for target, path in paths.items() if path.startswith(f"{TABLES}/")]
    tables = sorted(set(filter(None, map(table_in, paths.values()))))
    if tables and study.settings.research:
        alone, whole = study.graph.for_tables(tables), study.graph.makers[TABLES]
        others = (path for path in paths.values() if not table_in(path))
        up_to_date = study.is_current(whole) and DryRun(study).status(whole).state == "current"
        if not up_to_date and all(_is_built_alike(path, study.graph, alone) for path in others):
            return tables, []
    return [], inside


def _is_built_alike(path: str, whole: StudyGraph, alone: StudyGraph) -> bool:
    """Return whether a file, or a stage's jobs, have the same inputs in both graphs."""
    jobs = whole.jobs_of(path) or list(filter(None, [whole.maker_of(path)]))
    return bool(jobs) and all(
        job in alone.jobs_of(job.stage) and whole.inputs(job) == alone.inputs(job) for job in jobs
    )
