"""Commands that look into the store: why a job will run, and what is no longer needed."""

from pathlib import Path
from typing import Annotated

import typer

from mome.base.errors import InputError, suggest
from mome.cli.options import Yes, confirm


def why(
    job: Annotated[str, typer.Argument(metavar="JOB", help="Such as core@42; a stage; or a file.")],
) -> None:
    """Say why a job will run: the setting, input, module or library that changed."""
    from mome.engine.dry_run import DryRun
    from mome.study.study import Study

    study = Study(Path.cwd(), read_only=True)
    graph, forecast = study.graph, DryRun(study)
    named = [one for one in graph.jobs() if f"{one.name}-".startswith((f"{job}-", f"{job}@"))]
    jobs = named or [
        maker for file in graph.files(job.rstrip("/")) if (maker := graph.maker_of(file))
    ]
    if not jobs:
        hint = suggest(job, (one.name for one in graph.jobs()))
        raise InputError(f"this study has no job, stage or output {job}.{hint}")
    for one in {one.name: one for one in jobs}.values():
        print(f"{one.name} {forecast.verdict(one)}", *forecast.of(one).causes, sep="\n  ")


def gc(yes: Yes = False) -> None:
    """Remove the store's entries that no current job, committed dvc.lock or kept release uses."""
    from mome.engine.running import exclusive_lock
    from mome.study.garbage import collect, garbage_of
    from mome.study.study import Study

    study = Study(Path.cwd())
    with exclusive_lock(study.home):
        if not (entries := garbage_of(study)):
            print("The store holds nothing that is unused.")
            return
        size = sum(file.stat().st_size for entry in entries for file in entry.rglob("*"))
        what = f"{len(entries)} entries, of {size / 1e6:,.1f} MB"
        print("Unused:", *(entry.relative_to(study.home) for entry in entries), sep="\n  ")
        confirm(f"Remove {what}?", yes)
        collect(study, entries)
    print(f"Removed {what}.")
