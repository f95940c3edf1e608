"""Where a replay finds one link's retained data: in a study, or in a bundle."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.formats import Format
from mome.certify.certificate import Certificate
from mome.config.params import load_settings
from mome.datasets.layouts.reading import image_root
from mome.datasets.manifest import ImageRecord, read_list
from mome.service import ledger
from mome.service.kept_releases import Archive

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

    @classmethod
    def find(
        cls, release: Path, certificate: Certificate, bundle: Path | None = None
    ) -> "Evidence":
        """For the release's own link."""
        return cls.at(home_of(release, bundle), certificate, len(certificate.links))

    @classmethod
    def at(cls, place: Path, certificate: Certificate, number: int) -> "Evidence":
        """What a bundle or a study has for one link of a certificate."""
        link = certificate.links[number - 1]
        if (place / "bundle.json").is_file():
            pseudonymous = BUNDLE.read_json(place / "bundle.json").get("pseudonymous") is True
            held = certificate.digests()
            with suppress(InputError, OSError):  # it may be the bundle of a later release
                own = Certificate.read(place / "release/certificate.json").digests()
                held = own if held[number - 1] in own else held
            found = replace(cls.in_bundle(place, number, len(held)), pseudonymous=pseudonymous)
            return found._beside(cls.in_bundle(place))
        data, archive = load_settings(place / "params.yaml").data, Archive(place)
        newest = cls(
            place / f"results/split/{link.core.seed}/retain.csv",
            image_root(place, data, replaying=True),
            place / "results/pretrained/weights.safetensors",
            climbs=data.format == "manifest",
            study=place,
        )
        start = archive.start_file(link.start.digest)
        if link.start.origin == "release":
            start = (before := archive.folder(link.start.digest)) and before / "core.safetensors"
        listing = archive.list_file(link.retained.csv) or newest.listing
        return replace(newest, listing=listing, start=start or newest.start)._beside(newest)

    def _beside(self, newest: "Evidence") -> "Evidence":
        with suppress(InputError):
            if (listed := newest.listed()) != self.listed():
                files = {image.sha256: newest.file(image) for image in listed}
                return replace(self, newer={k: file for k, file in files.items() if file.is_file()})
        return self

    def forgotten_among(self, images: list[ImageRecord]) -> int:
        """How many are in the study's ledger, as after going back to an earlier build."""
        if self.study is None or not (self.study / ledger.FILE).is_file():
            return 0
        return sum(map(ledger.Ledger.of(self.study).covers, images))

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


def is_place(folder: Path) -> bool:
    return (folder / "bundle.json").is_file() or (folder / "params.yaml").is_file()


def holder_of(release: Path) -> Path | None:
    """The bundle or study that a release is in."""
    return next(filter(is_place, release.resolve().parents[:2]), None)


def home_of(release: Path, bundle: Path | None = None) -> Path:
    """The bundle named; else the bundle or study that holds the release, or that we are in."""
    if bundle is not None and not (bundle / "bundle.json").is_file():
        raise InputError(f"{bundle} has no bundle.json. Name a folder from `mome bundle`.")
    if not is_place(home := bundle or holder_of(release) or Path.cwd()):
        raise InputError(
            f"{release} is in no study, so the retained images cannot be found. "
            "Run this in its study, or give --bundle."
        )
    return home


def _leaves_its_folder(path: str) -> bool:
    """As this system reads it: `P:001` is a drive on Windows, and a name anywhere else."""
    return bool(Path(path).anchor) or ".." in Path(path).parts
