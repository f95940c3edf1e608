"""The `mome request` commands, which record deletion requests and list them."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from mome.base.files import Json
from mome.base.layout import BUILD_COMMAND
from mome.cli.options import AsJson, errors_as_json

commands = typer.Typer(no_args_is_help=True, help="Record deletion requests, and list them.")


@commands.command()
def add(
    arguments: Annotated[
        list[str],
        typer.Argument(metavar="FILE_OR_NAME...", help="Request files, identities, or photos."),
    ],
    received: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="When it arrived. Today by default."
        ),
    ] = None,
) -> None:
    """Record requests in the ledger now, which withdraws every release that trained on them."""
    from mome.service.requests import add_requests

    _print_table(add_requests(Path.cwd(), arguments, received.date() if received else None))
    print(f"\nRecorded. Next, prune any gallery, and build: {BUILD_COMMAND}")
    print("If a name is a mistake, retract it with `mome ledger remove NAME`.")


@commands.command("list")
def list_(as_json: AsJson = False) -> None:
    """List every request, with the date on which it arrived and what has been done about it."""
    from mome.service.requests import list_requests

    with errors_as_json(as_json):
        requests = list_requests(Path.cwd())
    if as_json:
        print(json.dumps(requests, indent=2))
    elif requests:
        _print_table(requests)
    else:
        print("Nobody has asked yet.")


def _print_table(requests: list[Json]) -> None:
    print(f"{'received':<12}{'status':<14}{'photos':>6}  name")
    for request in requests:
        name = request["name"] or f"(a {request['scope']} whose name is no longer held)"
        print(
            f"{request['received'] or '-':<12}{request['status']:<14}{request['photos']:>6}  {name}"
        )
