"""This module finds forgotten people among the photos that `mome embed` is given."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.files import digest_file
from mome.base.progress import log, warn
from mome.datasets.manifest import ImageRecord
from mome.datasets.perceptual import near_pairs, perceptual_hash
from mome.datasets.tables import relative_to
from mome.service.ledger import Ledger
from mome.service.near_copies import near_copy_doubt
from mome.service.serve.inference import reading_photo
from mome.service.serve.photo_lists import PhotoList


class Screening:
    """A photo is forgotten by its name, by its bytes, or as a near copy of a forgotten photo."""

    def __init__(
        self, photos: PhotoList, ledgers: Sequence[Ledger], skipped: list[str] | None
    ) -> None:
        self._photos, self._hashes = photos, dict[ImageRecord, str]()
        self._images: list[ImageRecord] = []  # those that can be read, with their digests
        for image in photos.images:
            file = photos.root / image.path
            listed = image._replace(path=relative_to(photos.root, Path(image.path)))
            if not file.exists() and any(ledger.may_be_deleted(listed) for ledger in ledgers):
                continue  # a purge removed it
            # A forgotten person's unreadable file is no reason to stop.
            with reading_photo(file, [] if self._is_named(image, ledgers) else skipped):
                self._images.append(image._replace(sha256=digest_file(file)))

    def allowed(self, ledgers: Sequence[Ledger]) -> list[ImageRecord]:
        """Return the photos that may be enrolled."""
        return self._divide(ledgers)[0]

    def forgotten_digests(self, ledgers: Sequence[Ledger]) -> list[str]:
        """Return the digests of the photos that may not be, and say how many there are."""
        allowed, near = self._divide(ledgers)
        if near:
            warn(
                f"Left out {len(near)} photos that look like forgotten ones, resized or saved "
                f"again: {format_list(image.path for image in near)}",
                "near-copy",
            )
        if count := len(self._images) - len(allowed) - len(near):
            log.info(f"Left out {count} images of forgotten people.")
        return sorted({i.sha256 for i in self._images} - {i.sha256 for i in allowed})

    def _divide(self, ledgers: Sequence[Ledger]) -> tuple[list[ImageRecord], list[ImageRecord]]:
        """Return the allowed photos, and the near copies."""
        theirs = {
            image.sha256
            for image in self._images
            if self._is_named(image, ledgers)
            or any(ledger.owner(image.sha256) for ledger in ledgers)
        }
        others = [image for image in self._images if image.sha256 not in theirs]
        near = {image for ledger in ledgers for image in self._near_copies(others, ledger)}
        return [image for image in others if image not in near], sorted(near)

    def _is_named(self, image: ImageRecord, ledgers: Sequence[Ledger]) -> bool:
        return any(any(map(ledger.person, self._photos.names_of(image))) for ledger in ledgers)

    def _near_copies(self, images: Sequence[ImageRecord], ledger: Ledger) -> list[ImageRecord]:
        """A match that the user has dismissed with `mome ledger distinct` does not count."""
        if not (wanted := ledger.perceptual_hashes):
            return []
        hashed = [image for image in images if self._hash(image)]
        return [
            hashed[copy]
            for original, copy in near_pairs(wanted, [self._hash(image) for image in hashed])
            if not ledger.is_dismissed(near_copy_doubt(hashed[copy], wanted[original]))
        ]

    def _hash(self, image: ImageRecord) -> str:
        if image not in self._hashes:
            self._hashes[image] = ""
            with suppress(InputError, OSError):  # embedding reports a photo that is broken
                self._hashes[image] = perceptual_hash(self._photos.root / image.path)
        return self._hashes[image]
