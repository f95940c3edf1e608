"""Commands that look back: the releases that a study has built."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mome.cli.options import AsJson


def releases(
    digest: Annotated[
        str | None, typer.Argument(help="Ask about one release, by 8 or more digits.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List every release, oldest first: current, superseded or withdrawn.

    With a digest, status 0: it may be served. 1: it is withdrawn. 2: it is unknown, or bad input.
    """
    from mome.release.history import SHORT
    from mome.study.history import releases as listed

    found = listed(Path.cwd(), digest)
    if as_json:
        print(json.dumps(found, indent=2))
    elif not found:
        print("There is no release yet. Build one: snakemake -j4 results/tables/")
    else:
        print(f"{'release':<18}{'built':<12}{'status':<12}kept in")
        for one in found:
            place = one["path"] or ("purged" if one["why"] else "no longer here")
            print(f"{one['digest'][:SHORT]:<18}{one['built'] or '-':<12}{one['status']:<12}{place}")
    if digest and found[0]["status"] == "withdrawn":
        raise typer.Exit(1)
