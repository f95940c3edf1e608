"""From the `data` settings to a list of images, whatever the format."""

from collections.abc import Callable
from pathlib import Path

from mome.base.digest_cache import DigestCache
from mome.base.errors import format_list
from mome.base.progress import log
from mome.config.data import Data
from mome.datasets import crops
from mome.datasets.labels import shared_names
from mome.datasets.layouts.reading import try_read
from mome.datasets.layouts.suggest import suggest_settings
from mome.datasets.links import borrowed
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
    """Every image, in a fixed order, with its digest left blank. `root` is `image_root`.

    What is wrong with single rows or files is added to `problems`, and the links that are left
    out, for being another identity's photos, to `links`. A reading that is in doubt is a `Doubt`,
    with the settings that settle it. `spare` gives the paths of the crops that are not to be cut.
    """
    source = Source(root, data, cache, study, problems)
    images, doubts = try_read(source)
    if doubts:
        raise suggest_settings(source, doubts)
    if data.format == "manifest" and root == study / crops.FOLDER and not problems:
        spared = spare(images) if spare else set()
        wanted = [image.path for image in images if image.path not in spared]
        crops.ensure_cut(images_folder(study, data), root, wanted, sorted(spared), cache)
    if data.asks_of_shared_names and (shared := shared_names(images)):
        log.warning(
            f"data.root: {len(shared):,} names are in both the training and the test set: "
            f"{format_list(shared)}. Each is taken for one individual. Set data.shared_names to same if "
            "that is so, and to different if each set numbers its own."
        )
    if linked := borrowed(root, images):
        log.warning(
            "data.root: these only link to another identity's photos, and count as that one's "
            f"alone: {format_list(sorted(image.path for image in linked))}"
        )
    if links is not None:
        links += sorted(linked)
    return [image for image in images if image not in linked] if linked else images
