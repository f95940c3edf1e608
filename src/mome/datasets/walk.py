"""Finding the files in a user's folder, less what operating systems leave there."""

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


def visible_files(folder: Path, avoiding: Container[Path] = ()) -> list[Path]:
    return [Path(path) for path in visible_paths(folder, avoiding)]


def visible_paths(folder: Path, avoiding: Container[Path] = ()) -> list[str]:
    """Relative paths, sorted, at any depth. A link is followed once, and never to `avoiding`."""

    def refuse(error: OSError) -> None:
        raise error

    found, visited = [], {real_path(folder)}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        # Real folders go first, so that a link to a sibling is the one left out.
        inner, folders[:] = sorted(folders, key=lambda f: ((here / f).is_symlink(), f)), []
        for name in inner:
            target = real_path(here / name)
            if not is_litter(name) and target not in visited and target not in avoiding:
                visited.add(target)
                folders.append(name)
        within = "".join(f"{part}/" for part in here.relative_to(folder).parts)
        found += [within + name for name in names if not is_litter(name)]
    return sorted(found, key=lambda path: path.replace("/", "\0"))  # folder by folder
