"""Where a replay finds the retained data: in a study, or in a bundle."""

from dataclasses import dataclass
from pathlib import Path

from mome.base.errors import InputError, some
from mome.base.formats import Format
from mome.certify.certificate import Certificate
from mome.config.params import load_settings
from mome.datasets.manifest import Image, read_list
from mome.datasets.readers import image_root
from mome.deletion import ledger

BUNDLE = Format("bundle", 1)

_ABOVE = "_above_"


@dataclass(frozen=True)
class Evidence:
    """Nothing here is trusted: a replay checks each part against the certificate."""

    listing: Path
    root: Path
    start: Path
    bundled: bool = False
    climbs: bool = False  # whether paths may lead out of `root`, as a manifest's may
    study: Path | None = None

    @classmethod
    def in_bundle(cls, folder: Path) -> "Evidence":
        return cls(folder / "retain.csv", folder / "images", folder / "start.safetensors", True)

    def filed_as(self, path: str) -> str:
        """A bundle keeps all its images inside itself, wherever they were."""
        parts = (_ABOVE if part == ".." else part for part in path.split("/"))
        return "/".join(parts) if self.bundled else path

    def file(self, image: Image) -> Path:
        return self.root / self.filed_as(image.path)

    @classmethod
    def find(
        cls, release: Path, certificate: Certificate, bundle: Path | None = None
    ) -> "Evidence":
        """The bundle named; else the bundle or study that holds the release, or that we are in."""
        if bundle is not None:
            if not (bundle / "bundle.json").is_file():
                raise InputError(f"{bundle} has no bundle.json. Name a folder from `mome bundle`.")
            BUNDLE.read_json(bundle / "bundle.json")
            return cls.in_bundle(bundle)
        for folder in [*release.resolve().parents[:2], Path.cwd()]:
            if (folder / "bundle.json").is_file():
                return cls.find(release, certificate, folder)
            if (folder / "params.yaml").is_file():
                data = load_settings(folder / "params.yaml").data
                return cls(
                    folder / f"results/split/{certificate.core.seed}/retain.csv",
                    image_root(folder, data, replaying=True),
                    folder / "results/pretrained/weights.safetensors",
                    climbs=data.format == "manifest",
                    study=folder,
                )
        raise InputError(
            f"{release} is in no study, so the retained images cannot be found. "
            "Run this in its study, or give --bundle."
        )

    def forgotten_among(self, images: list[Image]) -> int:
        """How many are of people in the study's ledger, as after going back to an earlier build."""
        if self.study is None or not (self.study / ledger.FILE).is_file():
            return 0
        book = ledger.Ledger.of(self.study)
        return sum(bool(book.person(i.identity) or book.owner(i.sha256)) for i in images)

    def images(self) -> list[Image]:
        if not self.listing.is_file():
            raise InputError(f"{self.listing} is missing. Restore it, or use a bundle.")
        images = read_list(self.listing)
        for line, image in enumerate(images, start=2):
            if not self.climbs and _leaves_its_folder(self.filed_as(image.path)):
                raise InputError(
                    f"{self.listing}, line {line}: {image.path} is outside the folder of images. "
                    "Restore the file."
                )
        if missing := [image.path for image in images if not self.file(image).is_file()]:
            raise InputError(
                f"{self.root} lacks retained images: {some(missing)}. A replay needs them all; "
                "restore them."
            )
        return images


def _leaves_its_folder(path: str) -> bool:
    """As this system reads it: `P:001` is a drive on Windows, and a name anywhere else."""
    return bool(Path(path).anchor) or ".." in Path(path).parts
