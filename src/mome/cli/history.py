"""The commands that list a study's releases, and state what was done for a requester."""

import json
from pathlib import Path
from typing import Annotated

import typer

from mome.base.layout import BUILD_COMMAND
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

    With a digest, the status is 0 if it may be served, 1 if it is withdrawn, and 2 if unknown.
    """
    from mome.service.kept_releases import SHORT
    from mome.service.release_comparison import compare_with_last, comparison_lines
    from mome.service.releases import releases as listed
    from mome.study.study import Study

    if compare:
        compare_with_last(Study(Path.cwd(), remote=False))
    history = listed(Path.cwd(), digest)
    if as_json:
        print(json.dumps(history, indent=2))
    elif not history:
        print(f"There is no release yet. Build one: {BUILD_COMMAND}")
    else:
        print(f"{'release':<18}{'built':<12}{'status':<12}kept in")
        for release in history:
            short, built = release["digest"][:SHORT], release["built"] or "-"
            place = release["path"] or ("purged" if release["why"] else "no longer here")
            print(f"{short:<18}{built:<12}{release['status']:<12}{place}")
        for release in history:
            if digest and release["why"]:
                print(f"It is withdrawn since {release['withdrawn']}: {release['why']}.")
            elif release["comparison"] and (digest or release["status"] == "current"):
                print("", *comparison_lines(release["digest"], release["comparison"]), sep="\n")
    if digest and history[0]["status"] == "withdrawn":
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
        print("`mome inventory` lists the files.")
