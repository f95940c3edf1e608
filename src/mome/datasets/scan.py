"""A scan lists the images under `data.root`, takes their digests, and checks that they decode."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problem, format_list, is_transient
from mome.base.files import digest_file, require_regular_file
from mome.base.progress import Progress, warn
from mome.config.data import Data
from mome.datasets.boxes import overlaps
from mome.datasets.decode import STRETCHED, open_image
from mome.datasets.manifest import ImageRecord
from mome.datasets.readers import read_dataset
from mome.datasets.threads import in_threads

_STRETCHED = " stretched"  # follows the cached digest of an image whose range was scaled


@dataclass
class ScanResult:
    images: list[ImageRecord] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    identities: set[str] = field(default_factory=set)  # including those with unreadable images
    purged: list[ImageRecord] = field(default_factory=list)  # still on disk, and left out
    links: list[ImageRecord] = field(default_factory=list)  # to another identity's photos


class PurgedImages:
    """This tells a scan what has been purged. In this base class, nothing has."""

    def is_purged(self, name: str) -> bool:
        """Return whether the person with this name has been purged."""
        return False

    def is_purged_photo(self, sha256: str) -> bool:
        return False

    def may_be_deleted(self, image: ImageRecord) -> bool:
        """Return whether a listed file may be missing because its deletion was requested."""
        return False

    def crops_not_to_cut(self, images: list[ImageRecord]) -> set[str]:
        """Return the paths of the crops that may show a purged person."""
        return set()


def scan_images(
    root: Path,
    data: Data,
    cache: DigestCache,
    study: Path,
    purged: PurgedImages | None = None,
    threads: int = 1,
) -> ScanResult:
    """List the images under `root`, and collect every problem instead of stopping at the first.

    Only files that have changed since the last scan are opened, and a purged person's file is
    never decoded.
    """
    scan, purged = ScanResult(), purged or PurgedImages()
    listed = read_dataset(
        root, data, cache, study, scan.problems, scan.links, purged.crops_not_to_cut
    )
    overlapping = {image for _, image in overlaps(listed, purged.is_purged)}

    def shows_purged(image: ImageRecord) -> bool:
        return purged.is_purged(image.identity) or image in overlapping

    def digest(image: ImageRecord) -> str | Exception:
        try:
            if shows_purged(image):  # its digest is enough to recognise a copy
                return digest_file(root / image.path)
            return cache.digest(root / image.path, _digest_if_it_decodes)
        except (InputError, OSError) as error:
            return error.with_traceback(None)

    progress, missing, stretched = Progress("reading images", len(listed)), [], []
    digests = zip(listed, in_threads(digest, listed, threads), strict=True)
    for done, (image, outcome) in enumerate(digests, start=1):
        progress.update(done)
        if not purged.is_purged(image.identity):
            scan.identities.add(image.identity)
        if isinstance(outcome, str):
            stretched += [image.path] if outcome.endswith(_STRETCHED) else []
            left_out = shows_purged(image)
            image = ImageRecord(image.path, outcome.removesuffix(_STRETCHED), *image[2:])
            left_out = left_out or purged.is_purged_photo(image.sha256)
            (scan.purged if left_out else scan.images).append(image)
        elif is_transient(outcome):
            raise outcome
        elif shows_purged(image):
            continue
        elif isinstance(outcome, FileNotFoundError):
            missing += [] if purged.may_be_deleted(image) else [image.path]
        elif isinstance(outcome, InputError):
            scan.problems += outcome.problems
        elif isinstance(outcome, OSError):
            message = f"{root / image.path}: {outcome.strerror}. Replace or remove it."
            scan.problems.append(Problem(message, "unreadable-image"))
    cache.save()
    if missing:
        message = (
            f"{root} lacks {len(missing):,} of the {len(listed):,} files that are listed: "
            f"{format_list(missing)}. Restore them, or take them off the list"
            + (", or correct data.images." if data.format == "manifest" else ".")
        )
        scan.problems.append(Problem(message, "missing-images"))
    if stretched:
        warn(
            f"{len(stretched):,} images have more than 8 bits and use little of their range, so "
            f"each is scaled from its lowest value to its highest: {format_list(stretched, 3)}",
            "stretched-images",
        )
    if purged_digests := {image.sha256 for image in scan.purged}:
        scan.purged += [image for image in scan.images if image.sha256 in purged_digests]
        scan.images = [image for image in scan.images if image.sha256 not in purged_digests]
    return scan


def known_digest(cache: DigestCache, file: Path) -> str:
    """Return a file's digest, from the cache that `scan_images` fills if it is there."""
    return cache.digest(file).removesuffix(_STRETCHED)


def _digest_if_it_decodes(path: Path) -> str:
    content = require_regular_file(path).read_bytes()
    stretched = STRETCHED in open_image(content, path).info
    return hashlib.sha256(content).hexdigest() + _STRETCHED * stretched
