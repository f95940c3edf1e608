"""Commands that look back: the releases that a study has built, and what was done for whom."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mome.cli.options import AsJson, Key


def releases(
    digest: Annotated[
        str | None, typer.Argument(help="Ask about one release, by 8 or more digits.")
    ] = None,
    as_json: AsJson = False,
    compare: Annotated[
        bool, typer.Option("--compare", help="Compare the current release with the last, afresh.")
    ] = False,
) -> None:
    """List every release, oldest first: current, superseded or withdrawn.

    With a digest, status 0: it may be served. 1: it is withdrawn. 2: it is unknown, or bad input.
    """
    from mome.service.kept_releases import SHORT
    from mome.service.release_comparison import compare_with_last, comparison_lines
    from mome.service.releases import releases as listed
    from mome.study.study import Study

    if compare:
        compare_with_last(Study(Path.cwd(), remote=False))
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
        for one in found:
            if digest and one["why"]:
                print(f"It is withdrawn since {one['withdrawn']}: {one['why']}.")
            elif one["comparison"] and (digest or one["status"] == "current"):
                print("", *comparison_lines(one["digest"], one["comparison"]), sep="\n")
    if digest and found[0]["status"] == "withdrawn":
        raise typer.Exit(1)


def statement(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An identity, or a photo's path.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where it goes.")],
    key: Key = None,
) -> None:
    """Write what was done for one requester, as statement.html and statement.json."""
    from mome.service.statement import write_statement
    from mome.study.study import Study

    written = write_statement(Study(Path.cwd(), read_only=True), name, output, key)
    print(f"Wrote {output / 'statement.html'} and statement.json" + (", signed." if key else "."))
    if written["outstanding"]:
        print("It says that the work is not finished:", *written["outstanding"], sep="\n  ")
