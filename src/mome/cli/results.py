"""Implements `mome diff`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from mome.cli.options import AsJson

_REVISION = "A commit, a branch, a tag, a DVC experiment, `workspace`, or a published run."


def diff(
    old: Annotated[str, typer.Argument(metavar="[REV]", help=_REVISION)] = "HEAD",
    new: Annotated[str, typer.Argument(metavar="[REV]", help="The later revision.")] = "workspace",
    as_json: AsJson = False,
    fail_on_worse: Annotated[
        bool, typer.Option("--fail-on-worse", help="Exit with status 1 if anything is worse.")
    ] = False,
) -> None:
    """Compare two revisions' metrics: the causes, what moved, and whether that is noise."""
    from mome.report.diff import diff as diff_revisions
    from mome.study.presets import template

    changes = diff_revisions(Path.cwd(), old, new, template() / "docs/runs")
    print(
        json.dumps(changes.as_json(), indent=2)
        if as_json
        else changes.markdown(not sys.stdout.isatty())
    )
    raise typer.Exit(int(fail_on_worse and bool(changes.keys_with("worse"))))
