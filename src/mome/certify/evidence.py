"""Where a replay finds one link's retained data: in a study, or in a bundle."""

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

    listing: Path
    root: Path
    start: Path  # for a link after the first, the weights of the release before it
    bundled: bool = False
    climbs: bool = False  # whether paths may lead out of `root`, as a manifest's may
    study: Path | None = None
    pseudonymous: bool = False  # the names are made up, and the files hold the decoded pixels
    newer: Mapping[str, Path] = field(default_factory=dict)  # the newest list's files, by digest

    @classmethod
    def in_bundle(cls, folder: Path, number: int = 1, links: int = 1) -> "Evidence":
        """For link `number` of a chain of `links`."""
        own = folder if number == links else folder / f"links/{number}"
        start = "start.safetensors" if number == 1 else f"links/{number - 1}/core.safetensors"
        return cls(own / "retain.csv", own / "images", folder / start, True)

    def filed_as(self, path: str) -> str:
        """A bundle keeps all its images inside itself, wherever they were."""
        parts = (_ABOVE if part == ".." else part for part in path.split("/"))
        return "/".join(parts) if self.bundled else path

    def file(self, image: ImageRecord) -> Path:
        """So an earlier link's photo may since have moved, and a bundle holds each photo once."""
        return self.newer.get(image.sha256) or self.root / self.filed_as(image.path)

    def listed(self) -> list[ImageRecord]:
        if not self.listing.is_file():
            raise InputError(f"{self.listing} is missing. Restore it, or use a bundle.")
        images = read_list(self.listing)
        for line, image in enumerate(images, start=2):
            if not self.climbs and _leaves_its_folder(self.filed_as(image.path)):
                raise InputError(
                    f"{self.listing}, line {line}: {image.path} is outside the folder of images. "
                    "Restore the file."
                )
        return images

    def images(self) -> list[ImageRecord]:
        images = self.listed()
        if missing := [image.path for image in images if not self.file(image).is_file()]:
            raise InputError(
                f"{self.root} lacks retained images: {format_list(missing)}. A replay needs them all; "
                "restore them."
            )
        return images


def _leaves_its_folder(path: str) -> bool:
    """As this system reads it: `P:001` is a drive on Windows, and a name anywhere else."""
    return bool(Path(path).anchor) or ".." in Path(path).parts
