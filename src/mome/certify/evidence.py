"""Evidence says where a replay finds the retained data of one training segment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.formats import Format
from mome.datasets.manifest import ImageRecord, read_list

BUNDLE = Format("bundle", 2)
"""Version 2 has pseudonyms or a chain. Any other bundle is still written as version 1."""

_ABOVE = "_above_"


@dataclass(frozen=True)
class Evidence:
    """Nothing here is trusted: a replay checks each part against the certificate."""

    listing: Path  # the list of retained images
    root: Path  # the folder that the list's paths are relative to
    start: Path  # the initial weights; after the first segment, those of the previous release
    bundled: bool = False
    may_leave_root: bool = False  # a manifest's paths may lead out of `root`
    study: Path | None = None
    pseudonymous: bool = False  # the names are made up, and the files hold the decoded pixels
    newer: Mapping[str, Path] = field(default_factory=dict)  # the newest list's files, by digest

    @classmethod
    def in_bundle(cls, bundle: Path, number: int = 1, segments: int = 1) -> "Evidence":
        """Return where a bundle of so many segments keeps the segment with this number."""
        folder = bundle if number == segments else bundle / f"links/{number}"
        start = "start.safetensors" if number == 1 else f"links/{number - 1}/core.safetensors"
        return cls(folder / "retain.csv", folder / "images", bundle / start, bundled=True)

    def _stored_path(self, image: ImageRecord) -> Path:
        """A bundle keeps every image inside itself, so it renames `..` in a path."""
        parts = (_ABOVE if part == ".." else part for part in image.path.split("/"))
        return Path("/".join(parts) if self.bundled else image.path)

    def file(self, image: ImageRecord) -> Path:
        """Return an image's file. The newest list comes first, because a photo may have moved."""
        return self.newer.get(image.sha256) or self.root / self._stored_path(image)

    def listed(self) -> list[ImageRecord]:
        """Read the list, and refuse a path that leads out of the folder of images."""
        if not self.listing.is_file():
            raise InputError(f"{self.listing} is missing. Restore it.", "evidence-missing")
        images = read_list(self.listing)
        for line, image in enumerate(() if self.may_leave_root else images, start=2):
            path = self._stored_path(image)
            if path.anchor or ".." in path.parts:
                raise InputError(
                    f"{self.listing}, line {line}: {image.path} is outside the folder of images. "
                    "Restore the file.",
                    "path-outside",
                )
        return images

    def images(self) -> list[ImageRecord]:
        """Read the list, and require every file in it to exist."""
        images = self.listed()
        if missing := format_list(image.path for image in images if not self.file(image).is_file()):
            raise InputError(
                f"{self.root} lacks retained images: {missing}. A replay needs them all, so "
                "restore them.",
                "evidence-missing",
            )
        return images
