"""This module finds a forgotten person's photos after they have been resized or saved again."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from mome.base.errors import InputError
from mome.base.progress import Progress
from mome.datasets.manifest import ImageRecord
from mome.datasets.perceptual import near_pairs, perceptual_hash
from mome.datasets.threads import in_threads
from mome.study.study import Study


def near_copy_doubt(image: ImageRecord, forgotten_hash: str) -> str:
    """Return the key under which a ledger notes that this match is a false alarm."""
    return f"photo/{image.sha256}/{forgotten_hash}"


class PerceptualHashes:
    """These are the hashes of a study's images. Only `cache.save()` writes them to disk."""

    def __init__(self, study: Study) -> None:
        self._study, self.cache = study, study.digest_cache("perceptual")

    def of(self, images: Sequence[ImageRecord]) -> dict[ImageRecord, str]:
        """Return each image's hash. One that is gone, damaged or blank has none."""
        root, progress, hashes = (
            self._study.image_root,
            Progress("comparing images", len(images)),
            {},
        )

        def hash_of(image: ImageRecord) -> str:
            with suppress(InputError, FileNotFoundError):  # the scan reports these
                return self.cache.digest(root / image.path, perceptual_hash)
            return ""

        for done, value in enumerate(in_threads(hash_of, images, self._study.settings.threads)):
            progress.update(done + 1)
            if value:
                hashes[images[done]] = value
        return hashes

    def near_copies(
        self, wanted: Sequence[str], images: Sequence[ImageRecord]
    ) -> dict[ImageRecord, list[str]]:
        """Return each image that matches any of the `wanted` hashes, with those that it matches."""
        hashes = self.of(images) if wanted else {}
        hashed, copies = list(hashes), defaultdict(list)
        for original, copy in near_pairs(wanted, list(hashes.values())):
            copies[hashed[copy]].append(wanted[original])
        return dict(sorted(copies.items()))
