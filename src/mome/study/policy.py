"""The pipeline meets the deletion service here, and nowhere else.

A study that draws the people to forget at random gets `RandomDraw`, and never loads `service/`.
Any study that shows a sign of a real request gets the service's `LedgerPolicy`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mome.base.errors import CheckFailed, InputError
from mome.base.files import Json, digest_json, expand_home
from mome.base.formats import parse_json
from mome.base.layout import RELEASE
from mome.config.schema import Settings
from mome.datasets.manifest import ImageRecord
from mome.datasets.splits.roles import NOBODY, Exclusions
from mome.engine.project import Project
from mome.engine.spec import JobSpec
from mome.engine.store import RECORD

if TYPE_CHECKING:  # importing the scan would load NumPy before the runner has set its threads
    from mome.datasets.scan import PurgedImages, ScanResult

LEDGER_FILE, KEPT_RELEASES = "ledger/ledger.json", "releases"
LEDGER_MARKERS = (".mome/has-ledger", "ledger/README.md")
"""These keep a lost ledger from being taken for an empty one. The first outlives the ledger's
folder. The second, once it is committed, survives `git clean` and reaches every clone."""

WEIGHT_SUFFIXES = (".bin", ".ckpt", ".pt", ".pth", ".safetensors")


@dataclass(frozen=True)
class Forgetting:
    """This says whom a study must leave out. By default, its splits draw them at random."""

    named: frozenset[str] | None = None  # the request file's names, or `None` for a random draw
    barred: Exclusions = NOBODY  # what the data holds of those and of the ledger's people
    photos: frozenset[ImageRecord] = frozenset()  # the request file's single photos
    in_ledger: int = 0  # how many people earlier requests named

    @property
    def digest(self) -> str:
        """The digest is the same before and after these people are added to the ledger."""
        return digest_json([self.named is None, *map(sorted, self.barred)])

    def covers(self, image: ImageRecord) -> bool:
        return image.identity in self.barred.identities or image.sha256 in self.barred.images


class DeletionPolicy(Protocol):
    """A policy says what a study must leave out, and may stop a build that would not."""

    @property
    def purged(self) -> PurgedImages | None:
        """These are the images that a scan of the data must not decode."""

    def exclusions(self) -> Forgetting:
        """Return the people and photos that no split may retain."""

    def check_initial_release(self, folder: Path) -> None:
        """Stop unless training can continue from the release that `model.pretrained` names."""

    def check_build(self, scan: ScanResult | None) -> Json | None:
        """Stop a build before its first job, or return a summary of who will be forgotten.

        `scan` is `None` if the data could not be read.
        """

    def check_job(self, job: JobSpec, release: Path | None = None) -> None:
        """Stop a job as it starts or publishes. `release` is the folder of one that it built."""

    def record(self, *, compare: bool = False) -> None:
        """Record the request and the release; or, with `compare`, how the release has changed."""


class RandomDraw:
    """Nobody has asked this study for anything, so there is nothing to exclude or to record."""

    purged = None

    def exclusions(self) -> Forgetting:
        return Forgetting()

    def check_initial_release(self, folder: Path) -> None:
        raise CheckFailed(f"{folder} became a release during the build. Build again.")

    def check_build(self, scan: ScanResult | None) -> None:
        pass

    def check_job(self, job: JobSpec, release: Path | None = None) -> None:
        certificates = release.glob("certificate.json") if release else ()
        if any(parse_json(file).get("chain") for file in certificates):
            raise CheckFailed(
                "Core continued from a release that model.pretrained no longer names, so nothing "
                "is released. Build again, from the initial weights.",
                "unclean-chain",
            )

    def record(self, *, compare: bool = False) -> None:
        pass


def load_policy(study: Project, settings: Settings) -> DeletionPolicy:
    """Return the study's policy. If the service is needed and cannot be loaded, this raises."""
    only_draws = (
        draws_at_random(settings)
        and not any((study.home / name).exists() for name in (LEDGER_FILE, *LEDGER_MARKERS))
        and not names_a_release(study.home, settings.model.pretrained)
        and not any(splits_before_ledger(study.private / "store"))
    )
    return RandomDraw() if only_draws else import_module("mome.service.policy").LedgerPolicy(study)


def draws_at_random(settings: Settings) -> bool:
    """Return whether the splits draw people to forget, because no request file names them."""
    return settings.split.request is None and settings.research and bool(settings.split.fraction)


def names_a_release(home: Path, pretrained: str | None) -> bool:
    """Return whether `model.pretrained` means a release's folder, even one that has been purged."""
    if pretrained is None:
        return False
    path = home / expand_home(pretrained)
    kept = path.parent == home / KEPT_RELEASES and not pretrained.endswith(WEIGHT_SUFFIXES)
    return kept or path == home / RELEASE or (path / "core.safetensors").exists()


def splits_before_ledger(store: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield the splits that honoured a request under a version that kept no ledger.

    Each is its file of roles, and the digest of its retained list.
    """
    for file in store.glob("split/*/record.json"):
        with suppress(InputError, KeyError, OSError):  # a purge may be halfway through it
            record = RECORD.read_json(file)
            if record["ingredients"]["sources"].get("request"):
                yield file.with_name("0.csv"), record["outputs"][1]["data"]
