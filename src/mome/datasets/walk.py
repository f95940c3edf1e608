"""Finding the files in a user's folder, without the litter that operating systems leave there."""

import os
from collections.abc import Container
from pathlib import Path

from mome.base.files import real_path

SUFFIXES = (
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpeg", ".jpg", ".png", ".tif"),
    *(".tiff", ".webp"),
)
LITTER = (".DS_Store", ".snakemake_timestamp", "Thumbs.db", "desktop.ini")

_LITTER_FOLDERS = ("$RECYCLE.BIN", "@eaDir", "System Volume Information", "__MACOSX", "lost+found")


def is_litter(name: str) -> bool:
    return name[0] == "." or name in LITTER or name in _LITTER_FOLDERS


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def subfolders(folder: Path) -> list[str]:
    return sorted(e.name for e in os.scandir(folder) if e.is_dir() and not is_litter(e.name))


def visible_paths(folder: Path, avoiding: Container[Path] = ()) -> list[str]:
    """List the files at any depth, as sorted relative paths.

    Each folder is entered once, however many links lead to it, and those in `avoiding` never are.
    """

    def reraise(error: OSError) -> None:
        raise error

    paths, visited = [], {real_path(folder)}
    for parent, folders, names in os.walk(folder, onerror=reraise, followlinks=True):
        here = Path(parent)
        # Real folders go first, so that a link to a sibling is the one left out.
        inner, folders[:] = sorted(folders, key=lambda f: ((here / f).is_symlink(), f)), []
        for name in inner:
            target = real_path(here / name)
            if not is_litter(name) and target not in visited and target not in avoiding:
                visited.add(target)
                folders.append(name)
        prefix = "".join(f"{part}/" for part in here.relative_to(folder).parts)
        paths += [prefix + name for name in names if not is_litter(name)]
    return sorted(paths, key=lambda path: path.replace("/", "\0"))  # folder by folder
