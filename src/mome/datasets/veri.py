"""VeRi-776 (Liu et al., ECCV 2016)."""

from pathlib import Path, PurePosixPath

from mome.base.errors import format_list
from mome.base.files import expand_home, read_text
from mome.base.progress import log
from mome.datasets.counts import PUBLISHED, warn_of_departures
from mome.datasets.manifest import ImageRecord, with_role
from mome.datasets.market import Layout, read_layout, read_named
from mome.datasets.source import Source
from mome.datasets.viewpoints import add_viewpoints

_LAYOUT = Layout(
    {"train": ("image_train",), "query": ("image_query",), "gallery": ("image_test",)},
    ("", "VeRi", "VeRi776", "VeRi_with_plate"),
    "0030_c008_00049745_0.jpg",
)
_NAME_LISTS = {"train": "name_train.txt", "query": "name_query.txt", "gallery": "name_test.txt"}


def read(source: Source) -> list[ImageRecord]:
    images = _with_lists_checked(source.root, read_layout(source, _LAYOUT))
    warn_of_departures(images, PUBLISHED["veri"])
    if folder := source.data.viewpoints:
        return add_viewpoints(images, source.study / expand_home(folder), "data.viewpoints")
    return images


def read_veri(root: Path) -> list[ImageRecord]:
    return _with_lists_checked(root, read_named(root, _LAYOUT))


def _with_lists_checked(root: Path, images: list[ImageRecord]) -> list[ImageRecord]:
    base = (root / images[0].path).parent.parent
    for role, name in _NAME_LISTS.items():
        if (base / name).is_file():
            present = {PurePosixPath(image.path).name for image in with_role(images, role)}
            if missing := sorted(set(read_text(base / name).split()) - present):
                log.warning(f"{base / name} lists images that are missing: {format_list(missing)}")
    return images
