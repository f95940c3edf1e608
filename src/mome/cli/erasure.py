"""Commands that follow a release: what is left of the forgotten, removing it, and the ledger."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mome.base.errors import InputError
from mome.base.files import Json
from mome.cli.options import AsJson, Yes, confirm

if TYPE_CHECKING:
    from mome.service.purge.inventory import Inventory


def _take() -> Inventory:
    from mome.service.purge.inventory import Inventory
    from mome.study.study import Study

    return Inventory(Study(Path.cwd()))


def _as_json(found: Inventory) -> Json:
    from mome.service.forgetting import ledger_of

    groups = defaultdict(list)
    for file, group in sorted(found.built.items(), key=lambda item: item[::-1]):
        groups[group].append(found.name(file))
    if found.lock is not None:
        groups["entries to drop from"].append("dvc.lock")
    dates = {release.digest: release.built for release in ledger_of(found.study).content.releases}
    links = (f"{found.name(link)} -> {link.readlink()}" for link in sorted(found.sources.beyond))
    return {
        "sources": sorted(map(found.name, found.sources.files)),
        "built": groups,
        "withdraw": [
            {"digest": digest, "built": dates.get(digest), "why": standing.value}
            for digest, standing in found.withdraw.items()
        ],
        "release": found.current_release,
        "aggregates": sorted(map(found.name, found.published)),
        "yours": {found.name(file): "names or holds them" for file in found.name_people}
        | {found.name(file): why for file, why in found.yours.items()},
        "unreachable": [*links, *found.unreachable],
    }


def _section(title: str, lines: Iterable[str]) -> None:
    if listed := list(lines):
        print(f"\n{title} ({len(listed)}):", *listed, sep="\n  ")


def _show(listing: Json, sources: str) -> None:
    if not listing["sources"] and not listing["built"]:
        print("No source image or built file here depends on the forgotten data.")
    _section(f"Source images{sources}", listing["sources"])
    for group, files in listing["built"].items():
        _section(group[0].upper() + group[1:], files)
    _section("Kept, since they name and depict no one", listing["aggregates"])
    _show_what_is_left(listing)


def _show_what_is_left(listing: Json) -> None:
    _section(
        "Releases to withdraw, wherever they are deployed",
        (
            f"{one['digest'][:16]}{', built ' + one['built'] if one['built'] else ''}: {one['why']}"
            for one in listing["withdraw"]
        ),
    )
    _section("Left for you", (f"{file} {why}" for file, why in listing["yours"].items()))
    _section("Out of reach", listing["unreachable"])
    if not listing["release"]:
        print("\nNo release here honours the request. Build one: snakemake -j4 results/tables/")


def inventory(as_json: AsJson = False) -> None:
    """List each file in this study that depends on the forgotten data."""
    listing = _as_json(_take())
    if as_json:
        print(json.dumps(listing, indent=2))
    else:
        _show(listing, ", which only `mome purge --sources` removes")


def purge(
    yes: Yes = False,
    sources: Annotated[
        bool, typer.Option("--sources", help="Remove their source images too.")
    ] = False,
) -> None:
    """Remove what this study built from the forgotten data, and leave a receipt."""
    from mome.engine.running import exclusive_lock
    from mome.study.study import Study

    with exclusive_lock(
        Study(Path.cwd()).root
    ):  # so that the list stays true while the user reads it
        _purge(_take(), yes, sources)


def _purge(found: Inventory, yes: bool, sources: bool) -> None:
    from mome.service.purge.removal import purge as remove

    if sources and found.subjects.unlisted:
        raise InputError(f"--sources: the images cannot be listed. {found.subjects.unlisted}")
    listing = _as_json(found)
    _show(listing, "" if sources else ", which stay unless you give --sources")
    if found.subjects.drawn:
        print("\nThese people were drawn at random. Once purged, this study cannot be built again.")
    what = f"{len(found.built)} built files"
    what += f" and {len(found.sources.files)} source files" if sources else ""
    confirm(f"Remove {what}, for good?", yes)
    receipt = remove(found, sources=sources)
    print(f"\nRemoved {what}. The receipt is {found.name(receipt)}.")
