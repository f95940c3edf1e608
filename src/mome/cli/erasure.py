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
    groups = defaultdict(list)
    for file, group in sorted(taken.built.items(), key=lambda item: item[::-1]):
        groups[group].append(taken.name(file))
    for _, entry in taken.shared_entries:
        groups["entries of shared stores"].append(str(entry))
    if taken.lock is not None:
        groups["entries to drop from"].append("dvc.lock")
    dates = {release.digest: release.built for release in taken.subjects.ledger.content.releases}
    yours = dict.fromkeys(taken.files_naming_people, "names or holds them") | taken.yours
    return {
        "sources": sorted(map(taken.name, taken.sources.files)),
        "built": groups,
        "galleries": sorted(map(taken.name, taken.galleries)),
        "withdraw": [
            {"digest": digest, "built": dates.get(digest), "why": _WHY[exposure.answer]}
            for digest, exposure in taken.withdraw.items()
        ],
        "release": taken.current_release,
        "aggregates": sorted(map(taken.name, taken.published)),
        "outstanding": {taken.name(path): why for path, why in taken.outstanding.items()},
        "yours": {taken.name(path): why for path, why in (yours | taken.outstanding).items()},
        "unreachable": taken.unreachable,
    }


def _section(title: str, lines: Iterable[str]) -> None:
    if listed := list(lines):
        print(f"\n{title} ({len(listed)}):", *listed, sep="\n  ")


def _show(listing: Json, sources: str) -> None:
    outstanding = listing["outstanding"]
    if not any(listing[key] for key in ("sources", "built", "galleries", "outstanding")):
        print("No source image or built file here depends on the forgotten data.")
    _section(f"Source images{sources}", listing["sources"])
    for group, files in listing["built"].items():
        _section(group[0].upper() + group[1:], files)
    _section("Galleries that hold their embeddings, which a purge prunes", listing["galleries"])
    _section("Kept, since they name and depict no one", listing["aggregates"])
    releases = (
        f"{release['digest'][:16]}, built {release['built'] or 'earlier'}: {release['why']}"
        for release in listing["withdraw"]
    )
    _section("Releases to withdraw, wherever they are deployed", releases)
    yours = (f"{file} {why}" for file, why in listing["yours"].items() if file not in outstanding)
    _section("Left for you", yours)
    _section("Outstanding, which a purge cannot remove", map(" ".join, outstanding.items()))
    _section("Out of reach", listing["unreachable"])
    if not listing["release"]:
        print(f"\nNo release here honours the request. Build one: {BUILD_COMMAND}")


def inventory(as_json: AsJson = False) -> None:
    """List each file of this study that depends on the forgotten data, wherever it is."""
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
    """Remove what this study built from the forgotten data, and leave a receipt.

    The status is 2 if anything that it knows of remains.
    """
    from mome.engine.running import exclusive_lock
    from mome.study.study import Study

    # The lock keeps the list true while the user reads it.
    with exclusive_lock(Study(Path.cwd()).root):
        _purge(_take_inventory(), yes, sources)


def _purge(taken: Inventory, yes: bool, sources: bool) -> None:
    from mome.service.purge.removal import purge as remove

    if sources and (reason := taken.subjects.unlisted):
        raise InputError(f"--sources: the images cannot be listed. {reason}", "no-data")
    _show(_as_json(taken), "" if sources else ", which stay unless you give --sources")
    if taken.subjects.drawn:
        print("\nThese people were drawn at random. Once purged, this study cannot be built again.")
    if sources and (taken.subjects.drawn or any(e.drawn for e in taken.subjects.ledger.entries)):
        print("A random draw is not a request, so the photos of those who were drawn stay.")
    what = f"{len(taken.built) + len(taken.shared_entries)} built files"
    what += f" and {len(taken.sources.files)} source files" if sources else ""
    what += f", and their rows in {len(taken.galleries)} galleries" if taken.galleries else ""
    confirm(f"Remove {what}, for good?", yes)
    receipt = remove(taken, sources=sources)
    print(f"\nRemoved {what}. The receipt is {taken.name(receipt)}.")
