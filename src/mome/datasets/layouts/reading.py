"""Reading the data once under given settings, and noticing what makes that reading ambiguous."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import Json, expand_home
from mome.base.progress import quietly
from mome.config.data import CLASS_FORMATS, FORMATS, OWN_FORMATS, Data
from mome.datasets import crops
from mome.datasets.ambiguous import AmbiguousLayout, changed
from mome.datasets.cifar import MARKER_FILE, find_archive
from mome.datasets.folders import has_valid_names
from mome.datasets.labels import JUNK, prefix_test_names, without_nobody
from mome.datasets.layouts.warning_signs import layout_warnings
from mome.datasets.manifest import ImageRecord
from mome.datasets.patterns import with_cameras
from mome.datasets.source import Source
from mome.datasets.tables import has_boxes, images_folder

PUBLISHED_FORMATS = [
    name for name in FORMATS if name not in (*OWN_FORMATS, *CLASS_FORMATS, "generated")
]


class UnreadableLayout(AmbiguousLayout):
    """Nothing could be read. That is an ambiguity only if another layout fits the files."""


def image_root(study: Path, data: Data, *, replaying: bool = False) -> Path:
    """Return the folder that images' paths are relative to: `data.root`, unless that is a file.

    A replay works without the archive or the manifest, which hold the forgotten images too.
    """
    if data.format == "manifest":
        boxed = has_boxes(study, data)
        if boxed is None:
            boxed = replaying and (study / crops.FOLDER / crops.MARKER_FILE).exists()
        return study / crops.FOLDER if boxed else images_folder(study, data)
    root, unpacked = study / expand_home(data.root), study / "data" / f"{data.format}-images"
    only_unpacked = (
        replaying and (unpacked / MARKER_FILE).exists() and not (root / "train").is_dir()
    )
    return unpacked if only_unpacked or find_archive(root, data.format) else root


def _read(source: Source) -> list[ImageRecord]:
    module, _, function = FORMATS[source.data.format].partition(".")
    images = getattr(import_module(f"mome.datasets.{module}"), function)(source)
    images = [image for image in images if has_valid_names(source.root, image, source.problems)]
    return with_cameras(images, source.data.patterns)


def try_read(source: Source) -> tuple[list[ImageRecord], list[AmbiguousLayout]]:
    """Return the images, and every sign that they were misread. No crop is written."""
    data = source.data
    try:
        images = _read(source)
    except AmbiguousLayout as ambiguity:
        return [], [ambiguity]
    except InputError as error:
        if data.format in (*OWN_FORMATS, *PUBLISHED_FORMATS) and source.named.is_dir():
            return [], [UnreadableLayout(str(error), [*error.codes, "unreadable-data"][0])]
        raise
    ambiguities, nobody = [], data.nobody or []
    if data.format in OWN_FORMATS:
        ambiguities = layout_warnings([i for i in images if i.identity not in nobody], data)
    if data.format == "folders" and "people" not in data.confirmed:
        for name in (name for name in PUBLISHED_FORMATS if _fits_format(source, name)):
            message = f"data.root: {source.root} is laid out for the format {name}."
            fix, confirm = {"format": name}, {"confirmed": ["people"]}
            ambiguities = [AmbiguousLayout(message, "ambiguous-people", fix, confirm)]
    images = without_nobody(images, nobody) if nobody else images
    if data.shared_names == "different":
        images = prefix_test_names(images, [JUNK, *nobody])
    return images, ambiguities


def with_change(source: Source, change: Json) -> Source:
    data = changed(source.data, change)
    return Source(image_root(source.study, data), data, source.cache, source.study)


def _fits_format(source: Source, name: str) -> bool:
    with suppress(InputError), quietly():
        return bool(_read(with_change(source, {"format": name})))
    return False
