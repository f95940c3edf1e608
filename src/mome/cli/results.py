"""Commands that read a study's numbers."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from mome.cli.options import AsJson

_REVISION = "A commit, a branch, a tag, a DVC experiment, or `workspace`."


def diff(
    old: Annotated[str, typer.Argument(metavar="[REV]", help=_REVISION)] = "HEAD",
    new: Annotated[str, typer.Argument(metavar="[REV]", help="The later one.")] = "workspace",
    as_json: AsJson = False,
    fail_on_worse: Annotated[
        bool, typer.Option("--fail-on-worse", help="Exit with status 1 if anything is worse.")
    ] = False,
) -> None:
    """Compare two revisions' metrics: the causes, what moved, and whether that is noise."""
    from mome.report.diff import diff as diff_revisions

    changes = diff_revisions(Path.cwd(), old, new)
    print(
        json.dumps(changes.as_json(), indent=2)
        if as_json
        else changes.markdown(not sys.stdout.isatty())
    )
    raise typer.Exit(int(fail_on_worse and bool(changes.keys_with("worse"))))
