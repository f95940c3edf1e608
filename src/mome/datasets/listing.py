"""Listing the images in any folder or manifest, for commands that run outside a study."""

from collections.abc import Callable
from pathlib import Path

from mome.base.errors import InputError, Problems
from mome.base.files import require_regular_file
from mome.datasets.folders import read_folders
from mome.datasets.manifest import ImageRecord
from mome.datasets.market import parse_name
from mome.datasets.tables import manifest_rows
from mome.datasets.walk import SUFFIXES, is_image, visible_paths


def list_images(
    source: Path, *, by_folder: bool = False, omit: Callable[[ImageRecord], bool] | None = None
) -> tuple[Path, list[ImageRecord]]:
    """Return the folder that paths are relative to, and the images, with blank digests.

    `by_folder` reads a folder as the `folders` format does. An image to `omit` need not exist.
    """
    problems: list[str] = []
    root = source.parent if source.is_file() else source
    if source.is_file():
        rows = [r for r in manifest_rows(source, problems) if not omit or not omit(r[1])]
        if lost := [(line, i.path) for line, i in rows if not (root / i.path).is_file()]:
            more = f", nor {len(lost) - 1:,} more that it lists" if lost[1:] else ""
            problems.append(
                f"{source}, line {lost[0][0]}: there is no file {lost[0][1]}{more}. "
                "Paths are relative to the manifest."
            )
        images = [image for _, image in rows]
    else:
        everyone = read_folders(root, problems) if by_folder and root.is_dir() else _by_name(root)
        images = [image for image in everyone if not omit or not omit(image)]
    if problems:
        raise Problems(problems)
    return root, images


def _by_name(folder: Path) -> list[ImageRecord]:
    paths = image_files(folder)
    named = [parse_name(path.name) for path in paths]
    # One name that looks like Market-1501's among many that do not is a coincidence.
    market = 2 * named.count(None) < len(named)
    images = []
    for path, name in zip(paths, named, strict=True):
        identity, camera = name if market and name else (path.parent.name or path.stem, "")
        images.append(ImageRecord(path.as_posix(), "", identity, camera))
    return images


def image_files(folder: Path, *, any_suffix: bool = False) -> list[Path]:
    """List the images at any depth, as sorted relative paths. Hidden files are skipped."""
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}. Correct the path.")
    files = [Path(path) for path in visible_paths(folder) if any_suffix or is_image(path)]
    for file in files:
        require_regular_file(folder / file)
    if not files:
        raise InputError(f"{folder} holds no image ({', '.join(SUFFIXES)}). Correct the path.")
    return files
