"""The images in any folder or manifest, for commands that run outside a study."""

import os
import unicodedata
from pathlib import Path

from mome.data.manifest import Image
from mome.data.market import parse_name
from mome.data.request import normalise, read_rows
from mome.errors import InputError

SUFFIXES = (".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
LITTER = (".DS_Store", ".snakemake_timestamp", "Thumbs.db", "desktop.ini")


def list_images(source: Path) -> tuple[Path, list[Image]]:
    """The folder that paths are relative to, and the images, with their digests left blank."""
    if source.is_file():
        return source.parent, _from_manifest(source)
    paths = image_files(source)
    named = [parse_name(path.name) for path in paths]
    # One name that looks like Market-1501's among many that do not is a coincidence.
    market = 2 * named.count(None) < len(named)
    images = []
    for path, name in zip(paths, named, strict=True):
        identity, camera = name if market and name else (path.parent.name or path.stem, "")
        images.append(Image(path.as_posix(), "", identity, camera))
    return source, images


def image_files(folder: Path, *, any_suffix: bool = False) -> list[Path]:
    """Relative paths, sorted, at any depth. Hidden files are strays; links are followed once."""
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}. Correct the path.")

    def refuse(error: OSError) -> None:
        raise error

    found, visited = [], {folder.resolve()}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        # Real folders go first, so that a link to a sibling is the one left out.
        inner, folders[:] = sorted(folders, key=lambda f: ((here / f).is_symlink(), f)), []
        for name in inner:
            if name[0] != "." and (real := (here / name).resolve()) not in visited:
                visited.add(real)
                folders.append(name)
        visible = (name for name in names if name[0] != "." and name not in LITTER)
        own = (name for name in visible if any_suffix or name.lower().endswith(SUFFIXES))
        found += [here.relative_to(folder) / name for name in own]
    if not found:
        raise InputError(f"{folder} holds no image ({', '.join(SUFFIXES)}). Correct the path.")
    return sorted(found)


def _from_manifest(path: Path) -> list[Image]:
    rows = read_rows(path, verbatim=True)
    header = [cell.lower() for cell in rows[0][1]] if rows else []
    if not {"path", "identity"} <= set(header) or len(rows) < 2:
        raise InputError(
            f"{path} is not a manifest. It needs a header with the columns path, identity and, "
            "optionally, camera, and then a row for each image."
        )
    images = []
    for line, cells in rows[1:]:
        row = dict(zip(header, cells, strict=False))
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: more values than columns. Quote any commas.")
        if not row.get("path") or not row.get("identity"):
            raise InputError(f"{path}, line {line}: no path or no identity. Fill it in.")
        # A spreadsheet and a file system may compose the same accent differently.
        spellings = [row["path"], *(unicodedata.normalize(f, row["path"]) for f in ("NFC", "NFD"))]
        file = next((name for name in spellings if (path.parent / name).is_file()), None)
        if file is None:
            raise InputError(
                f"{path}, line {line}: there is no file {row['path']}. "
                "Paths are relative to the manifest."
            )
        images.append(Image(file, "", normalise(row["identity"]), row.get("camera", "")))
    return images
