"""VeRi-776 (Liu et al., ECCV 2016), and the viewpoints that Wang et al. labelled for it."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from mome.base.errors import InputError, some
from mome.base.files import read_text
from mome.base.progress import log
from mome.datasets.manifest import Image, having, with_viewpoint
from mome.datasets.market import Layout, read_named

CAMERAS, VIEWPOINTS = 20, 8

_LAYOUT = Layout(
    {"train": ("image_train",), "query": ("image_query",), "gallery": ("image_test",)},
    ("", "VeRi", "VeRi776", "VeRi_with_plate"),
    "0030_c008_00049745_0.jpg",
)
_NAME_LISTS = {"train": "name_train.txt", "query": "name_query.txt", "gallery": "name_test.txt"}
_KEYPOINTS = ("keypoint_train.txt", "keypoint_test.txt")


def read_veri(root: Path) -> list[Image]:
    images = read_named(root, _LAYOUT)
    base = (root / images[0].path).parent.parent
    for role, name in _NAME_LISTS.items():
        if (base / name).is_file():
            present = {PurePosixPath(image.path).name for image in having(images, role)}
            if missing := sorted(set(read_text(base / name).split()) - present):
                log.warning(f"{base / name} lists images that are missing: {some(missing)}")
    return images


def add_viewpoints(images: Sequence[Image], folder: Path, setting: str) -> list[Image]:
    """Matched by file name. An image without one keeps its bare camera, and is not dropped."""
    views: dict[str, int] = {}
    for path in (folder / name for name in _KEYPOINTS):
        if not path.is_file():
            raise InputError(
                f"{setting}: there is no file {path}. Name the folder that holds "
                f"{' and '.join(_KEYPOINTS)}."
            )
        for line, words in enumerate(map(str.split, read_text(path).splitlines()), start=1):
            if not words:
                continue
            if len(words) < 2 or words[-1] not in map(str, range(VIEWPOINTS)):
                raise InputError(
                    f"{path}, line {line}: it should start with an image and end in a viewpoint "
                    f"from 0 to {VIEWPOINTS - 1}. Fetch the file again."
                )
            views[PurePosixPath(words[0]).name] = int(words[-1])
    names = [PurePosixPath(image.path).name for image in images]
    lacking = [name for name in names if name not in views]
    if len(lacking) == len(names):
        raise InputError(f"{setting}: the files in {folder} name none of the images. Check both.")
    if lacking:
        log.warning(f"{len(lacking)} images have no viewpoint, and are kept: {some(lacking, 3)}")
    return [
        image._replace(camera=with_viewpoint(image.camera, views[name])) if name in views else image
        for image, name in zip(images, names, strict=True)
    ]
