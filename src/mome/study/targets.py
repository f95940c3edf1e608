"""Lets Snakemake build single tables, although one stage writes the folder that holds them all."""

import os
from collections.abc import Iterable

from mome.base.layout import TABLES
from mome.engine.dry_run import DryRun
from mome.study.graph import StudyGraph
from mome.study.study import Study
from mome.study.tables import table_in


def plan_targets(study: Study, targets: Iterable[str]) -> tuple[list[str], frozenset[str]]:
    """Return the tables to build alone, if any, and the targets to give Snakemake.

    A file among the tables stands for their whole folder if that is up to date, or if another
    target needs more of the study anyway.
    """
    paths = {os.path.relpath(target, study.root) for target in map(os.path.abspath, targets)}
    inside = {path for path in paths if path.startswith(f"{TABLES}/")}
    if not inside:
        return [], frozenset(targets)
    tables = sorted(set(filter(None, map(table_in, inside))))
    if tables and study.settings.research:
        alone = study.graph.for_tables(tables)
        others = (path for path in paths if not table_in(path))
        if all(_is_built_alike(path, study.graph, alone) for path in others):
            whole = study.graph.makers[TABLES]
            if not study.is_current(whole) or DryRun(study).status(whole).state != "current":
                return tables, frozenset(paths)
    return [], frozenset({*(paths - inside), TABLES})


def _is_built_alike(path: str, whole: StudyGraph, alone: StudyGraph) -> bool:
    """Return whether a file, or a stage's jobs, have the same inputs in both graphs."""
    jobs = whole.jobs_of(path) or list(filter(None, [whole.maker_of(path)]))
    return bool(jobs) and all(
        job in alone.jobs_of(job.stage) and whole.inputs(job) == alone.inputs(job) for job in jobs
    )
