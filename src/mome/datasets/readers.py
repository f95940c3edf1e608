"""From the `data` settings to a list of images, whatever the format."""

from pathlib import Path

from mome.base.digest_cache import DigestCache
from mome.base.errors import some
from mome.base.files import expanded
from mome.base.progress import log
from mome.config.data import Data
from mome.datasets.cifar import MARKER_FILE, ensure_unpacked, find_archive
from mome.datasets.classes import read_class_folders, read_tinyimagenet, thinned
from mome.datasets.counts import departures
from mome.datasets.generator import ensure_generated
from mome.datasets.links import borrowed
from mome.datasets.manifest import Image
from mome.datasets.market import read_market
from mome.datasets.own import is_text, read_folders, read_manifest
from mome.datasets.regdb import read_regdb
from mome.datasets.veri import add_viewpoints, read_veri


def image_root(study: Path, data: Data, *, replaying: bool = False) -> Path:
    """The folder that images' paths are relative to: `data.root`, unless that is a file.

    A replay does without the archive, which holds the forgotten images too.
    """
    if data.format == "manifest":
        return (study / expanded(data.root)).parent
    root, unpacked = study / expanded(data.root), study / "data" / f"{data.format}-images"
    archive_is_gone = (
        replaying and (unpacked / MARKER_FILE).exists() and not (root / "train").is_dir()
    )
    return unpacked if archive_is_gone or find_archive(root, data.format) else root


def read_dataset(
    root: Path,
    data: Data,
    cache: DigestCache,
    study: Path,
    problems: list[str],
    links: list[Image] | None = None,
) -> list[Image]:
    """Every image, in a fixed order, with its digest left blank. `root` is `image_root`.

    What is wrong with single rows or files is added to `problems`, and the links that are left
    out, for being another identity's photos, to `links`.
    """
    images = [i for i in _read(root, data, cache, study, problems) if is_text(root, i, problems)]
    if linked := borrowed(root, images):
        log.warning(
            "data.root: these only link to another identity's photos, and count as that one's "
            f"alone: {some(sorted(image.path for image in linked))}"
        )
    if links is not None:
        links += sorted(linked)
    return [image for image in images if image not in linked]


def _read(
    root: Path, data: Data, cache: DigestCache, study: Path, problems: list[str]
) -> list[Image]:
    if data.format == "folders":
        return read_folders(root, problems)
    if data.format == "manifest":
        return read_manifest(study / expanded(data.root), problems)
    if archive := find_archive(study / expanded(data.root), data.format):
        ensure_unpacked(archive, data.format, root, cache)
    match data.format:
        case "generated":
            ensure_generated(root, data.generated)
            images = read_market(root)
        case "market":
            images = read_market(root)
        case "veri":
            images = read_veri(root)
        case "regdb":
            images = read_regdb(root, data.trial)
        case "tinyimagenet":
            images = read_tinyimagenet(root)
        case "cifar10" | "cifar100":
            images = read_class_folders(root)
    # Other datasets borrow Market-1501's naming of files, but not of folders.
    if data.format != "market" or "bounding_box_train/" in images[0].path:
        for departure in departures(images, data.format):
            log.warning(f"data.root: {departure}")
    if data.viewpoints:
        folder = study / expanded(data.viewpoints)
        images = add_viewpoints(images, folder, "data.viewpoints")
    return (
        thinned(images, data.per_class) if data.per_class.train or data.per_class.test else images
    )
