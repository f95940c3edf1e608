"""This module lists the image files in any folder."""

from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import require_regular_file
from mome.datasets.walk import SUFFIXES, is_image, visible_paths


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
