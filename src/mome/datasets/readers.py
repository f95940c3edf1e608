"""Listing the images that the `data` settings describe, whatever their format."""

from collections.abc import Callable
from pathlib import Path

from mome.base.digest_cache import DigestCache
from mome.base.errors import format_list
from mome.base.progress import warn
from mome.config.data import Data
from mome.datasets import crops
from mome.datasets.labels import shared_names
from mome.datasets.layouts.reading import try_read
from mome.datasets.layouts.suggest import suggest_settings
from mome.datasets.links import links_to_others
from mome.datasets.manifest import ImageRecord
from mome.datasets.source import Source
from mome.datasets.tables import images_folder


def read_dataset(
    root: Path,
    data: Data,
    cache: DigestCache,
    study: Path,
    problems: list[str],
    links: list[ImageRecord] | None = None,
    spare: Callable[[list[ImageRecord]], set[str]] | None = None,
) -> list[ImageRecord]:
    """List every image, in a fixed order, with a blank digest. `root` comes from `image_root`.

    Faults in single rows or files are added to `problems`. Links to another identity's photos are
    left out, and added to `links`. `spare` gives the paths of the crops that must not be cut. If
    the data can be read in several ways, this raises AmbiguousLayout with the settings to choose.
    """
    source = Source(root, data, cache, study, problems)
    images, ambiguities = try_read(source)
    if ambiguities:
        raise suggest_settings(source, ambiguities)
    if data.format == "manifest" and root == study / crops.FOLDER and not problems:
        spared = spare(images) if spare else set()
        wanted = [image.path for image in images if image.path not in spared]
        crops.ensure_cut(images_folder(study, data), root, wanted, sorted(spared), cache)
    if data.asks_of_shared_names and (shared := shared_names(images)):
        warn(
            f"data.root: {len(shared):,} names are in both the training and the test set: "
            f"{format_list(shared)}. Each is taken for one individual. Set data.shared_names to "
            "same if that is so, and to different if each set numbers its own.",
            "shared-names",
        )
    if linked := links_to_others(root, images):
        warn(
            "data.root: these only link to another identity's photos, and count as that one's "
            f"alone: {format_list(sorted(image.path for image in linked))}",
            "linked-photos",
        )
    if links is not None:
        links += sorted(linked)
    return [image for image in images if image not in linked] if linked else images
