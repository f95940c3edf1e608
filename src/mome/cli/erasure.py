"""The commands that list what is left of forgotten people, and remove it."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.layout import BUILD_COMMAND
from mome.cli.options import AsJson, Yes, confirm

if TYPE_CHECKING:
    from mome.service.purge.inventory import Inventory

_WHY = {
    "yes": "depends on someone who has asked",
    "unknown": "its list of images is gone, so it may depend on someone who has asked",
}


def _take_inventory() -> Inventory:
    from mome.service.purge.inventory import Inventory
    from mome.study.study import Study

    return Inventory(Study(Path.cwd()))


def _as_json(taken: Inventory) -> Json:
    from mome.service.forgetting import ledger_of

    groups = defaultdict(list)
    for file, group in sorted(taken.built.items(), key=lambda item: item[::-1]):
        groups[group].append(taken.name(file))
    if taken.lock is not None:
        groups["entries to drop from"].append("dvc.lock")
    dates = {release.digest: release.built for release in ledger_of(taken.study).content.releases}
    links = (f"{taken.name(link)} -> {link.readlink()}" for link in sorted(taken.sources.beyond))
    return {
        "sources": sorted(map(taken.name, taken.sources.files)),
        "built": groups,
        "withdraw": [
            {"digest": digest, "built": dates.get(digest), "why": _WHY[exposure.answer]}
            for digest, exposure in taken.withdraw.items()
        ],
        "release": taken.current_release,
        "aggregates": sorted(map(taken.name, taken.published)),
        "yours": {taken.name(file): "names or holds them" for file in taken.files_naming_people}
        | {taken.name(file): why for file, why in taken.yours.items()},
        "unreachable": [*links, *taken.unreachable],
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
    releases = (
        f"{release['digest'][:16]}, built {release['built'] or 'earlier'}: {release['why']}"
        for release in listing["withdraw"]
    )
    _section("Releases to withdraw, wherever they are deployed", releases)
    _section("Left for you", (f"{file} {why}" for file, why in listing["yours"].items()))
    _section("Out of reach", listing["unreachable"])
    if not listing["release"]:
        print(f"\nNo release here honours the request. Build one: {BUILD_COMMAND}")


def inventory(as_json: AsJson = False) -> None:
    """List each file in this study that depends on the forgotten data."""
    listing = _as_json(_take_inventory())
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

    # The lock keeps the list true while the user reads it.
    with exclusive_lock(Study(Path.cwd()).root):
        _purge(_take_inventory(), yes, sources)


def _purge(taken: Inventory, yes: bool, sources: bool) -> None:
    from mome.service.purge.removal import purge as remove

    if sources and taken.subjects.unlisted:
        raise InputError(f"--sources: the images cannot be listed. {taken.subjects.unlisted}")
    listing = _as_json(taken)
    _show(listing, "" if sources else ", which stay unless you give --sources")
    if taken.subjects.drawn:
        print("\nThese people were drawn at random. Once purged, this study cannot be built again.")
    what = f"{len(taken.built)} built files"
    what += f" and {len(taken.sources.files)} source files" if sources else ""
    confirm(f"Remove {what}, for good?", yes)
    receipt = remove(taken, sources=sources)
    print(f"\nRemoved {what}. The receipt is {taken.name(receipt)}.")
