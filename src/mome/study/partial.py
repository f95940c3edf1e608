"""The main table, from the splits that have finished so far."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from mome.audit.summaries import ATTACK_SUMMARY
from mome.base.errors import InputError
from mome.config.repeats import core_rows
from mome.config.variants import baseline_rows
from mome.report.results import Results, model_title, unchecked_in
from mome.report.tables import main
from mome.report.write import write_table
from mome.study.study import Study


def finished_splits(study: Study) -> list[Path]:
    """Their attack files. One left from other settings is not finished."""

    @cache
    def is_final(file: str) -> bool:
        if (job := study.graph.maker_of(file)) is None:
            return True
        return study.is_current(job) and all(map(is_final, study.graph.inputs(job)))

    files = (job.outputs[0].path for job in study.graph.jobs() if job.stage == "attacks")
    return [study.root / file for file in files if is_final(file)]


def partial_table(study: Study, folder: Path | None = None) -> str:
    """Returns it as Markdown, and writes all three forms to `folder`."""
    settings = study.settings
    if not settings.research:
        raise InputError("research is false, so there is one split, and no partial table.")
    if not (files := finished_splits(study)):
        raise InputError(
            "no split has finished. To finish the first before the others, give your "
            f"engine the target results/attacks/{settings.split.seeds[0]}.json"
        )
    attacks = {file.stem: ATTACK_SUMMARY.read_json(file) for file in files}
    certified = (study.root / "results/certify" / file.name for file in files)
    results = Results(
        attacks,
        {},
        {},
        {},
        None,
        settings.data.format,
        model_title(settings),
        baseline_rows(settings.baselines),
        cores=core_rows(settings.core_sweep),
        paper=settings.tables.paper,
        unchecked=unchecked_in(filter(Path.is_file, certified)),
    )
    mark = f"PARTIAL: {len(files)} of {len(settings.split.seeds)} splits ({', '.join(attacks)})"
    table, digits = main(results), settings.tables.digits
    table = replace(table, name="main_partial", title=f"{table.title}. {mark}")
    if folder:
        write_table(folder, table, digits, results.about, f"{results.data}; {mark}")
    return table.markdown(digits, results.about)
