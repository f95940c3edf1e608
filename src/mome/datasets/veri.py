"""The vehicle dataset VeRi-776 (Liu et al., ECCV 2016)."""

from pathlib import PurePosixPath

from mome.base.errors import format_list
from mome.base.files import expand_home, read_text
from mome.base.progress import warn
from mome.datasets.counts import PUBLISHED, compare_counts
from mome.datasets.manifest import ImageRecord, with_role
from mome.datasets.market import Layout, read_layout
from mome.datasets.source import Source
from mome.datasets.viewpoints import add_viewpoints

_LAYOUT = Layout(
    {"train": ("image_train",), "query": ("image_query",), "gallery": ("image_test",)},
    ("", "VeRi", "VeRi776", "VeRi_with_plate"),
    "0030_c008_00049745_0.jpg",
)
_NAME_LISTS = {"train": "name_train.txt", "query": "name_query.txt", "gallery": "name_test.txt"}


def read(source: Source) -> list[ImageRecord]:
    images = read_layout(source, _LAYOUT)
    base = (source.root / images[0].path).parent.parent
    for role, name in _NAME_LISTS.items():
        if (listing := base / name).is_file():
            present = {PurePosixPath(image.path).name for image in with_role(images, role)}
            if missing := format_list(sorted(set(read_text(listing).split()) - present)):
                warn(f"{listing} lists images that are missing: {missing}", "incomplete-dataset")
    compare_counts(images, PUBLISHED["veri"])
    if folder := source.data.viewpoints:
        return add_viewpoints(images, source.study / expand_home(folder), "data.viewpoints")
    return images
