"""Whose photo a file is, when links give it several names."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from mome.base.files import real_path
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import normalise

_MOST_LINKS = 40  # where the system gives up too


def borrowed(root: Path, images: Sequence[ImageRecord]) -> set[ImageRecord]:
    """The images that only link into another identity's folder, or to a file nearer to it."""

    @cache
    def followed(path: str, allowed: int = _MOST_LINKS) -> tuple[int, str]:
        """How many links lead to a path, and the name of the first."""
        parent, name = os.path.split(path)
        links, first = followed(parent, allowed) if parent != path else (0, "")
        if allowed and os.path.islink(path):  # noqa: PTH114
            target = os.path.normpath(real_path(Path(parent)) / Path(path).readlink())
            return links + 1 + followed(target, allowed - 1)[0], first or name
        return links, first

    def distance(image: ImageRecord) -> tuple[int, bool]:
        """A link to one photo, or for a whole person, says more than one to some folder."""
        links, first = followed(os.path.normpath(f"{base}/{image.path}"))
        return links, normalise(first) not in ("", image.identity, image.path.rpartition("/")[2])

    base = real_path(root)
    parents = {image.path.rpartition("/")[0] for image in images}
    linked_folder = any(followed(os.path.normpath(f"{base}/{one}"))[0] for one in parents)
    if not linked_folder and not any(map(os.path.islink, (f"{base}/{i.path}" for i in images))):
        return set()
    distances = {image: distance(image) for image in images}
    folders, names = _own_folders(base, images), defaultdict(list)
    for image in images:
        names[real_path(base / image.path)].append(image)
    found: set[ImageRecord] = set()
    for file, sharing in names.items():
        hosts = {identity for folder in file.parents for identity in folders.get(folder, ())}
        claims = [
            one for one in sharing if one.identity in hosts or not hosts or not distances[one][0]
        ]
        nearest = min(map(distances.__getitem__, claims), default=None)
        owners = {image.identity for image in claims if distances[image] == nearest}
        found.update(image for image in sharing if image.identity not in owners)
    return found


def _own_folders(base: Path, images: Sequence[ImageRecord]) -> dict[Path, set[str]]:
    """Where the outermost folders that list one identity alone really are."""
    listed = defaultdict(set)
    found: dict[Path, set[str]] = defaultdict(set)
    for image in images:
        for folder in Path(image.path).parents:
            listed[folder].add(image.identity)
    for folder, identities in listed.items():
        if len(identities) == 1 < len(listed[folder.parent]):
            found[real_path(base / folder)] |= identities
    return found
