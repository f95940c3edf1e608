"""The viewpoints that Wang et al. labelled for VeRi-776."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from mome.base.errors import InputError, format_list
from mome.base.progress import warn
from mome.datasets.manifest import ImageRecord, with_viewpoint
from mome.datasets.sheets import words_by_line

CAMERAS, VIEWPOINTS = 20, 8

_KEYPOINTS = ("keypoint_train.txt", "keypoint_test.txt")


def add_viewpoints(images: Sequence[ImageRecord], folder: Path, setting: str) -> list[ImageRecord]:
    """Add viewpoints to cameras, by file name. An image without one keeps its plain camera."""
    views: dict[str, int] = {}
    for path in (folder / name for name in _KEYPOINTS):
        if not path.is_file():
            raise InputError(
                f"{setting}: there is no file {path}. Name the folder that holds "
                f"{' and '.join(_KEYPOINTS)}."
            )
        for line, words in words_by_line(path):
            if len(words) < 2 or words[-1] not in map(str, range(VIEWPOINTS)):
                raise InputError(
                    f"{path}, line {line}: it should start with an image and end in a viewpoint "
                    f"from 0 to {VIEWPOINTS - 1}. Fetch the file again.",
                    "bad-row",
                )
            views[PurePosixPath(words[0]).name] = int(words[-1])
    names = [PurePosixPath(image.path).name for image in images]
    lacking = [name for name in names if name not in views]
    if len(lacking) == len(names):
        raise InputError(f"{setting}: the files in {folder} name none of the images. Check both.")
    if lacking:
        message = f"{len(lacking)} images have no viewpoint, and are kept"
        warn(f"{message}: {format_list(lacking, 3)}", "missing-viewpoint")
    return [
        image._replace(camera=with_viewpoint(image.camera, views[name])) if name in views else image
        for image, name in zip(images, names, strict=True)
    ]
