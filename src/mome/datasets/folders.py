"""The `folders` format: `{identity}/**` or `{role}/{identity}/**`, with links followed."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.files import real_path
from mome.base.progress import warn
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import normalise
from mome.datasets.roles import with_roles
from mome.datasets.source import Source
from mome.datasets.walk import SUFFIXES, is_image, is_litter, subfolders, visible_paths


def read(source: Source) -> list[ImageRecord]:
    return read_folders(source.root, source.problems, source.data.roles)


def identity_folders(root: Path, roles: Mapping[str, str] | None = None) -> list[tuple[Path, str]]:
    """Return each identity's folder, relative to `root`, with the name of its images' role."""
    if not root.is_dir():
        raise InputError(
            f"data.root: there is no folder {root}. Set it to the one that holds a folder for "
            "each identity; a relative path starts at the study."
        )
    top, role_names = subfolders(root), {"train", *map(str.lower, roles or ())}
    if not any(name.lower() in role_names and subfolders(root / name) for name in top):
        return [(Path(name), "train") for name in top]
    return [(Path(role, name), role.lower()) for role in top for name in subfolders(root / role)]


def read_folders(
    root: Path, problems: list[str], roles: Mapping[str, str] | None = None
) -> list[ImageRecord]:
    """List the images at any depth in each identity's folder. They have no cameras."""
    folders, images, unread = identity_folders(root, roles), [], []
    # A link from one person's folder to another's does not make them one person.
    others = {real_path(root / path) for folder, _ in folders for path in (folder, *folder.parents)}
    for folder, role in folders:
        identity, prefix = normalise(folder.name), folder.as_posix()
        try:
            paths = [f"{prefix}/{path}" for path in visible_paths(root / folder, avoiding=others)]
        except OSError as error:
            problems.append(f"{error.filename}: {error.strerror}. Make it readable.")
            continue
        images += [ImageRecord(path, "", identity, "", role) for path in paths if is_image(path)]
        unread += [path for path in paths if not is_image(path)]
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
        message = "data.root: ignoring files that are not images in an identity's folder"
        warn(f"{message}: {format_list(sorted(unread))}", "ignored-files")
    images = with_roles(images, roles or {}, f"data.root: {root}", problems)
    return [image for image in images if has_valid_names(root, image, problems)]


def has_valid_names(root: Path, image: ImageRecord, problems: list[str]) -> bool:
    """Return whether a list can hold this image's path, and a request can name its identity."""
    if not image.identity:
        problems.append(f"{str(root / image.path)!a}: its identity is blank. Rename its folder.")
    elif not image.path.isascii() and re.search(r"[\ud800-\udfff]", image.path):
        problems.append(f"{str(root / image.path)!a}: its name is not UTF-8. Rename it.")
    else:
        return True
    return False
