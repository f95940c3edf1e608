"""From `data.root` to a manifest whose every image has been digested and shown to decode."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problems, format_list, is_transient
from mome.base.files import digest_file, require_regular_file
from mome.base.progress import Progress, log
from mome.config.data import Data
from mome.datasets.boxes import overlaps
from mome.datasets.decode import STRETCHED, open_image
from mome.datasets.manifest import ImageRecord
from mome.datasets.readers import read_dataset
from mome.datasets.threads import in_threads
from mome.datasets.walk import SUFFIXES, is_image
from mome.service.ledger import Ledger

_STRETCHED = " stretched"  # after a digest in the cache


@dataclass
class ScanResult:
    images: list[ImageRecord] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    identities: set[str] = field(default_factory=set)  # those with unreadable images too
    purged: list[ImageRecord] = field(default_factory=list)  # still on disk, and left out
    links: list[ImageRecord] = field(
        default_factory=list
    )  # to another identity's photos, and left out


def scan(root: Path, data: Data, cache: DigestCache, study: Path = Path()) -> list[ImageRecord]:
    """List the images under `root`. Only files that changed since the last scan are opened."""
    found = scan_images(root, data, cache, study)
    if found.problems:
        raise Problems(found.problems)
    return found.images


def scan_images(
    root: Path,
    data: Data,
    cache: DigestCache,
    study: Path,
    ledger: Ledger | None = None,
    threads: int = 1,
) -> ScanResult:
    """As `scan`, but it goes on past a problem. It never decodes a purged person's file."""
    found, is_purged = ScanResult(), _purged_in(ledger)
    listed = read_dataset(root, data, cache, study, found.problems, found.links, sparing(ledger))
    beside = {image for _, image in overlaps(listed, is_purged)}

    def digest(image: ImageRecord) -> str | Exception:
        try:
            if is_purged(image.identity) or image in beside:  # a digest is enough to know a copy by
                return digest_file(root / image.path)
            return cache.digest(root / image.path, _digest_if_it_decodes)
        except (InputError, OSError) as error:
            return error.with_traceback(None)

    progress, missing, stretched = Progress("reading images", len(listed)), [], []
    digests = zip(listed, in_threads(digest, listed, threads), strict=True)
    for done, (image, outcome) in enumerate(digests, start=1):
        progress.update(done)
        if not is_purged(image.identity):
            found.identities.add(image.identity)
        gone = is_purged(image.identity) or image in beside
        if isinstance(outcome, str):
            stretched += [image.path] if outcome.endswith(_STRETCHED) else []
            image = ImageRecord(image.path, outcome.removesuffix(_STRETCHED), *image[2:])
            owner = ledger and ledger.owner(image.sha256)
            (found.purged if gone or (owner and owner.purged) else found.images).append(image)
        elif is_transient(outcome):
            raise outcome
        elif gone:
            continue
        elif isinstance(outcome, FileNotFoundError):
            missing += [] if ledger and _may_be_deleted(ledger, image) else [image.path]
        elif isinstance(outcome, OSError):
            found.problems.append(f"{root / image.path}: {outcome.strerror}. Replace or remove it.")
        else:
            found.problems.append(str(outcome))
    cache.save()
    if missing:
        found.problems.append(
            f"{root} lacks {len(missing):,} of the {len(listed):,} files that are listed: "
            f"{format_list(missing)}. Restore them, or take them off the list"
            + (", or correct data.images." if data.format == "manifest" else ".")
        )
    if stretched:
        log.warning(
            f"{len(stretched):,} images have more than 8 bits and use little of their range, so "
            f"each is scaled from its lowest value to its highest: {format_list(stretched, 3)}"
        )
    if theirs := {image.sha256 for image in found.purged}:
        found.purged += [image for image in found.images if image.sha256 in theirs]
        found.images = [image for image in found.images if image.sha256 not in theirs]
    return found


def sparing(ledger: Ledger | None) -> Callable[[list[ImageRecord]], set[str]]:
    """For `read_dataset`: the crops that may show a purged person are never cut again."""

    def paths(images: list[ImageRecord]) -> set[str]:
        is_purged = _purged_in(ledger)
        own = (
            i for i in images if is_purged(i.identity) or (ledger and ledger.had_copy_at(i.path))
        )
        return {image.path for image in own} | {i.path for _, i in overlaps(images, is_purged)}

    return paths


def _purged_in(ledger: Ledger | None) -> Callable[[str], bool]:
    return lambda name: bool(ledger and (person := ledger.person(name)) and person.purged)


def known_digest(cache: DigestCache, file: Path) -> str:
    """A file's digest, from the cache that `survey` fills."""
    return cache.digest(file).removesuffix(_STRETCHED)


def _may_be_deleted(ledger: Ledger, image: ImageRecord) -> bool:
    """A manifest that leaves out suffixes no longer shows which one a deleted copy had."""
    suffixes = () if is_image(image.path) else (*SUFFIXES, *map(str.upper, SUFFIXES))
    paths = (image.path + suffix for suffix in ("", *suffixes))
    return bool(ledger.person(image.identity)) or any(map(ledger.had_copy_at, paths))


def _digest_if_it_decodes(path: Path) -> str:
    content = require_regular_file(path).read_bytes()
    stretched = STRETCHED in open_image(content, path).info
    return hashlib.sha256(content).hexdigest() + _STRETCHED * stretched
