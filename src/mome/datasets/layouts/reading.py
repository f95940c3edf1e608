"""One reading of the data under some settings: its images, or the doubts that it raises."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import Json, expand_home
from mome.base.progress import quietly
from mome.config.data import CLASS_FORMATS, FORMATS, OWN_FORMATS, Data
from mome.datasets import crops
from mome.datasets.cifar import MARKER_FILE, find_archive
from mome.datasets.folders import is_text
from mome.datasets.labels import JUNK, set_apart, without_nobody
from mome.datasets.layouts.ambiguous import AmbiguousLayout, changed
from mome.datasets.layouts.warning_signs import layout_warnings
from mome.datasets.manifest import ImageRecord
from mome.datasets.patterns import with_cameras
from mome.datasets.source import Source
from mome.datasets.tables import has_boxes, images_folder

PUBLISHED_FORMATS = [
    name for name in FORMATS if name not in (*OWN_FORMATS, *CLASS_FORMATS, "generated")
]


class UnreadableLayout(AmbiguousLayout):
    """Nothing could be read. It is only a doubt if another layout fits the files."""


def image_root(study: Path, data: Data, *, replaying: bool = False) -> Path:
    """The folder that images' paths are relative to: `data.root`, unless that is a file.

    A replay does without the archive or the manifest, which hold the forgotten images too.
    """
    if data.format == "manifest":
        boxed = has_boxes(study, data)
        if boxed is None:
            boxed = replaying and (study / crops.FOLDER / crops.MARKER_FILE).exists()
        return study / crops.FOLDER if boxed else images_folder(study, data)
    root, unpacked = study / expand_home(data.root), study / "data" / f"{data.format}-images"
    archive_is_gone = (
        replaying and (unpacked / MARKER_FILE).exists() and not (root / "train").is_dir()
    )
    return unpacked if archive_is_gone or find_archive(root, data.format) else root


def _read(source: Source) -> list[ImageRecord]:
    data = source.data
    module, _, function = FORMATS[data.format].partition(".")
    images = getattr(import_module(f"mome.datasets.{module}"), function)(source)
    images = [image for image in images if is_text(source.root, image, source.problems)]
    return with_cameras(images, data.patterns)


def try_read(source: Source) -> tuple[list[ImageRecord], list[AmbiguousLayout]]:
    """The images, and what puts them in doubt. It writes no crop."""
    data = source.data
    try:
        images = _read(source)
    except AmbiguousLayout as doubt:
        return [], [doubt]
    except InputError as error:
        if data.format in (*OWN_FORMATS, *PUBLISHED_FORMATS) and source.named.is_dir():
            return [], [UnreadableLayout(str(error))]
        raise
    doubts, nobody = [], data.nobody or []
    if data.format in OWN_FORMATS:
        doubts = list(
            layout_warnings([image for image in images if image.identity not in nobody], data)
        )
    if data.format == "folders" and "people" not in data.confirmed:
        for name in (name for name in PUBLISHED_FORMATS if _reads(source, name)):
            why = f"data.root: {source.root} is laid out for the format {name}."
            doubts = [AmbiguousLayout(why, {"format": name}, {"confirmed": ["people"]})]
    images = without_nobody(images, nobody) if nobody else images
    if data.shared_names == "different":
        images = set_apart(images, [JUNK, *nobody])
    return images, doubts


def with_change(source: Source, change: Json) -> Source:
    data = changed(source.data, change)
    return Source(image_root(source.study, data), data, source.cache, source.study)


def _reads(source: Source, name: str) -> bool:
    with suppress(InputError), quietly():
        return bool(_read(with_change(source, {"format": name})))
    return False
