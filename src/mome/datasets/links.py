"""Deciding whose photo a file is, when symbolic links give it several names."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from mome.base.files import real_path
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import normalise

_MOST_LINKS = 40  # Linux gives up here too.


def links_to_others(root: Path, images: Sequence[ImageRecord]) -> set[ImageRecord]:
    """Return the images that are only links to another identity's photos.

    A file belongs to the identity whose folder holds it, or else to the one with the fewest links
    to it.
    """

    @cache
    def follow(path: str, allowed: int = _MOST_LINKS) -> tuple[int, str]:
        """Return how many links lead to a path, and the name of the first."""
        parent, name = os.path.split(path)
        links, first = follow(parent, allowed) if parent != path else (0, "")
        if allowed and os.path.islink(path):  # noqa: PTH114
            target = os.path.normpath(real_path(Path(parent)) / Path(path).readlink())
            return links + 1 + follow(target, allowed - 1)[0], first or name
        return links, first

    def distance(image: ImageRecord) -> tuple[int, bool]:
        """Rank a link to one photo, or for a whole person, above a link to any other folder."""
        links, first = follow(os.path.normpath(f"{base}/{image.path}"))
        return links, normalise(first) not in ("", image.identity, image.path.rpartition("/")[2])

    base = real_path(root)
    parents = {image.path.rpartition("/")[0] for image in images}
    linked_folder = any(follow(os.path.normpath(f"{base}/{parent}"))[0] for parent in parents)
    if not linked_folder and not any(map(os.path.islink, (f"{base}/{i.path}" for i in images))):
        return set()
    distances = {image: distance(image) for image in images}
    folders, names = _personal_folders(base, images), defaultdict(list)
    for image in images:
        names[real_path(base / image.path)].append(image)
    borrowed: set[ImageRecord] = set()
    for file, sharing in names.items():
        hosts = {identity for folder in file.parents for identity in folders.get(folder, ())}
        claims = [i for i in sharing if i.identity in hosts or not hosts or not distances[i][0]]
        nearest = min(map(distances.__getitem__, claims), default=None)
        owners = {image.identity for image in claims if distances[image] == nearest}
        borrowed.update(image for image in sharing if image.identity not in owners)
    return borrowed


def _personal_folders(base: Path, images: Sequence[ImageRecord]) -> dict[Path, set[str]]:
    """Map the real path of each outermost folder that holds one identity to that identity."""
    listed = defaultdict(set)
    owners: dict[Path, set[str]] = defaultdict(set)
    for image in images:
        for folder in Path(image.path).parents:
            listed[folder].add(image.identity)
    for folder, identities in listed.items():
        if len(identities) == 1 < len(listed[folder.parent]):
            owners[real_path(base / folder)] |= identities
    return owners
