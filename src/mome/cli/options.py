"""Options that several commands share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from mome.base.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Column = Annotated[
    str | None, typer.Option(metavar="HEADING", help="The request's column of identities.")
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; may be repeated."),
]
Release = Annotated[Path, typer.Argument(metavar="RELEASE", help="A folder like results/release.")]
Backbone = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A custom backbone's code, which is then run.")
]
Key = Annotated[
    Path | None, typer.Option("--key", metavar="KEY", help="Sign with this Ed25519 private key.")
]


@contextmanager
def errors_as_json(wanted: bool, **beside: object) -> Iterator[None]:
    """Print any bad input as JSON too, where a script expects the result."""
    try:
        yield
    except (InputError, OSError) as error:
        if wanted:
            errors = error.problems if isinstance(error, InputError) else [str(error)]
            codes = error.codes if isinstance(error, InputError) else []
            print(json.dumps({**beside, "errors": errors, "codes": codes}, indent=2))
        raise


def confirm(question: str, yes: bool) -> None:
    """End the command, with nothing removed, unless the user agrees."""
    try:
        answer = "yes" if yes else input(f"\n{question} [y/N] ")
    except EOFError:
        raise InputError(
            "nobody answered, so nothing was removed. Give --yes.", "not-confirmed"
        ) from None
    if answer.strip().lower() not in ("y", "yes"):
        print("Nothing was removed.")
        raise typer.Exit(1)
