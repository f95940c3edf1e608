"""These commands explain why a job will run, and remove what the store no longer needs."""

from pathlib import Path
from typing import Annotated

import typer

from mome.base.errors import InputError, suggest
from mome.cli.options import Yes, confirm


def why(
    job: Annotated[str, typer.Argument(metavar="JOB", help="A job (core@42), stage or file.")],
) -> None:
    """Say why a job will run: the setting, input, module or library that changed."""
    from mome.engine.dry_run import DryRun
    from mome.study.study import Study

    study = Study(Path.cwd(), read_only=True)
    graph, dry_run = study.graph, DryRun(study)
    named = [spec for spec in graph.jobs() if f"{spec.name}-".startswith((f"{job}-", f"{job}@"))]
    makers = filter(None, map(graph.maker_of, graph.files(job.rstrip("/"))))
    if not (specs := {spec.name: spec for spec in named or makers}):
        hint = suggest(job, (spec.name for spec in graph.jobs()))
        raise InputError(f"this study has no job, stage or output {job}.{hint}", "unknown-job")
    for name, spec in specs.items():
        print(f"{name} {dry_run.verdict(spec)}", *dry_run.status(spec).causes, sep="\n  ")


def gc(yes: Yes = False) -> None:
    """Remove the store's entries that no current job, committed dvc.lock or kept release uses."""
    from mome.engine.running import exclusive_lock
    from mome.service.garbage import collect, garbage_of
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
