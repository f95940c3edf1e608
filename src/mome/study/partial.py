"""Builds the main table from the splits that have finished so far."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from mome.base.errors import InputError
from mome.report.gather import read_results
from mome.report.tables import main
from mome.report.write import write_table
from mome.study.study import Study


def finished_splits(study: Study) -> list[Path]:
    """Return the attack summaries that are complete and were built with today's settings."""

    @cache
    def is_final(file: str) -> bool:
        if (job := study.graph.maker_of(file)) is None:
            return True
        return study.is_current(job) and all(map(is_final, study.graph.inputs(job)))

    files = (job.outputs[0].path for job in study.graph.jobs_of("attacks"))
    return [study.root / file for file in files if is_final(file)]


def partial_table(study: Study, folder: Path | None = None) -> str:
    """Return the table as Markdown, and write it in all three formats to `folder`."""
    settings = study.settings
    if not settings.research:
        raise InputError(
            "research is false, so there is one split, and no partial table.", "needs-research"
        )
    if not (files := finished_splits(study)):
        raise InputError(
            "no split has finished. To finish the first before the others, give your "
            f"engine the target {study.graph.output_of('attacks')}",
            "no-finished-split",
        )
    finished = {file.stem for file in files}
    checks = (study.root / job.outputs[0].path for job in study.graph.jobs_of("certify"))
    certified = (file for file in checks if file.stem in finished)
    results = read_results(settings, files, certified=[*filter(Path.is_file, certified)])
    splits = ", ".join(map(str, results.splits))
    mark = f"PARTIAL: {len(files)} of {len(settings.split.seeds)} splits ({splits})"
    table, digits = main(results), settings.tables.digits
    table = replace(table, name="main_partial", title=f"{table.title}. {mark}")
    if folder:
        write_table(folder, table, digits, results.about, f"{results.data}; {mark}")
    return table.markdown(digits, results.about)
