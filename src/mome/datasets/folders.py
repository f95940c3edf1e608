"""A folder for each identity: `{identity}/**` or `{role}/{identity}/**`, with links followed."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.files import real_path
from mome.base.progress import log
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import normalise
from mome.datasets.roles import with_roles
from mome.datasets.source import Source
from mome.datasets.walk import SUFFIXES, is_image, is_litter, visible_paths


def read(source: Source) -> list[ImageRecord]:
    return read_folders(source.root, source.problems, source.data.roles)


def identity_folders(root: Path, roles: Mapping[str, str] | None = None) -> list[tuple[Path, str]]:
    """Each identity's folder, relative to `root`, and the name of its images' role."""
    if not root.is_dir():
        raise InputError(
            f"data.root: there is no folder {root}. Set it to the one that holds a folder for "
            "each identity; a relative path starts at the study."
        )
    top, parts = _folders_in(root), {"train", *map(str.lower, roles or ())}
    if not any(name.lower() in parts and _folders_in(root / name) for name in top):
        return [(Path(name), "train") for name in top]
    return [(Path(role, name), role.lower()) for role in top for name in _folders_in(root / role)]


def _folders_in(folder: Path) -> list[str]:
    return sorted(e.name for e in os.scandir(folder) if e.is_dir() and not is_litter(e.name))


def read_folders(
    root: Path, problems: list[str], roles: Mapping[str, str] | None = None
) -> list[ImageRecord]:
    """An identity's images may lie at any depth in its folder. There are no cameras."""
    folders, images, unread = identity_folders(root, roles), [], []
    # A link from one person's folder to another's does not make them one person.
    others = {real_path(root / path) for folder, _ in folders for path in (folder, *folder.parents)}
    for folder, role in folders:
        try:
            paths = visible_paths(root / folder, avoiding=others)
        except OSError as error:
            problems.append(f"{error.filename}: {error.strerror}. Make it readable.")
            continue
        identity, within = normalise(folder.name), folder.as_posix()
        images += [
            ImageRecord(f"{within}/{p}", "", identity, "", role) for p in paths if is_image(p)
        ]
        unread += [f"{within}/{path}" for path in paths if not is_image(path)]
    for parent in {root, *(root / folder.parent for folder, _ in folders)}:
        for entry in (e for e in os.scandir(parent) if not e.is_dir() and not is_litter(e.name)):
            if entry.is_symlink() and not Path(entry).exists():
                problems.append(f"{entry.path} is a broken link. Mend or remove it.")
            elif is_image(entry.name):
                unread.append(Path(entry).relative_to(root).as_posix())
    if not images:
        raise InputError(
            f"data.root: {root} has no folder with images ({', '.join(SUFFIXES)}). "
            "Give each identity a folder, or set data.format to pattern or manifest."
        )
    if unread:
        log.warning(
            f"data.root: ignoring files that are not images in an identity's folder: "
            f"{format_list(sorted(unread))}"
        )
    images = with_roles(images, roles or {}, f"data.root: {root}", problems)
    return [image for image in images if is_text(root, image, problems)]


def is_text(root: Path, image: ImageRecord, problems: list[str]) -> bool:
    """Whether a list can hold its path, and a request can name its identity."""
    if not image.identity:
        problems.append(f"{str(root / image.path)!a}: its identity is blank. Rename its folder.")
    elif not image.path.isascii() and re.search(r"[\ud800-\udfff]", image.path):
        problems.append(f"{str(root / image.path)!a}: its name is not UTF-8. Rename it.")
    else:
        return True
    return False
