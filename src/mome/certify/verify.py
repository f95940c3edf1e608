"""The verdict on a release."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from mome.base.errors import InputError, some
from mome.base.formats import damaged
from mome.certify.absence import SAME_PHOTO, nearest_retained
from mome.certify.certificate import Certificate
from mome.certify.evidence import Evidence
from mome.certify.replay import Mismatch, Replay
from mome.certify.requested import check_names
from mome.datasets.listing import LITTER, image_files
from mome.datasets.pack import Pack
from mome.models.weights import digest_tensors, read_tensors
from mome.release.embedder import trust_backbone
from mome.release.folder import CERTIFICATE, DESCRIPTION, WEIGHTS, Description, Release

_LARGEST_LITTER = 2**15  # bytes
_DOUBT = "`mome doctor` shows whether this machine and its libraries compute as they should."
_OTHER_MACHINE = (
    "and so does the code or the environment",
    "Replay with the certified versions on the certified kind of machine.",
)
_OTHER_DECODER = (
    "and this JPEG decoder is not the one that the certificate claims",
    "Replay with the certified decoder: `mome doctor` prints each machine's.",
)


class Outcome(IntEnum):
    """The values are exit statuses; 2 is bad input."""

    VERIFIED = 0
    DIFFERENT = 1
    INCONCLUSIVE = 3


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    summary: str
    notes: Sequence[str]


def _is_litter(path: Path) -> bool:
    return path.name in LITTER and path.is_file() and path.stat().st_size <= _LARGEST_LITTER


def open_certified(folder: Path) -> tuple[Release, Certificate]:
    """A release whose three files agree with one another."""
    release = Release.open(folder)
    own = release.description
    if own.uncertified or not (folder / CERTIFICATE).is_file():
        why = own.uncertified or f"{CERTIFICATE} is missing"
        raise InputError(f"{folder} has no certificate: {why}. There is nothing to verify.")
    certificate = Certificate.read(folder / CERTIFICATE)
    present = {path.name for path in folder.iterdir() if not _is_litter(path)}
    if strays := present - {WEIGHTS, DESCRIPTION, CERTIFICATE}:
        raise InputError(
            f"{folder} holds {some(sorted(strays))}, which no certificate covers. Move that out."
        )
    settings, released = certificate.settings, certificate.released
    certified = {key: getattr(settings, key) for key in ("model", "height", "width")} | dict(
        released
    )
    for key, value in certified.items():
        if getattr(own, key) != value:
            raise damaged(folder, f"edited: {DESCRIPTION} and {CERTIFICATE} disagree on `{key}`")
    return release, certificate


def _holds_other_weights(folder: Path) -> bool:
    """Under a portable certificate. Files that cannot be read at all are bad input instead."""
    with suppress(InputError, OSError):
        certificate = Certificate.read(folder / CERTIFICATE)
        tensors = read_tensors(folder / WEIGHTS)
        return certificate.portable and digest_tensors(tensors) != certificate.released.digest
    return False


def verify(
    folder: Path,
    bundle: Path | None = None,
    request: Path | None = None,
    photos: Path | None = None,
    backbone: Path | None = None,
    *,
    column: str | None = None,
    coincidences: Sequence[str] = (),
) -> Verdict:
    """Train again from the retained images alone, and compare the result with the release."""
    if _holds_other_weights(folder):
        return Verdict(Outcome.DIFFERENT, f"Failed: {WEIGHTS} is not what was certified.", [])
    release, certificate = open_certified(folder)
    evidence = Evidence.find(folder, certificate, bundle)
    trust_backbone(backbone)
    notes: list[str] = []
    with tempfile.TemporaryDirectory(prefix="mome-replay-") as scratch:
        try:
            replay = Replay(certificate, evidence, Path(scratch))
            if request:
                notes += check_names(
                    request, replay.pack.images, evidence.study, column, coincidences
                )
            if photos:
                notes += _check_photos(photos, replay.pack)
            replayed = replay.run()
            _compare(release.description, replayed, replay.differences(certificate.core))
        except Mismatch as mismatch:
            if not mismatch.differences:
                notes += [_DOUBT] if certificate.portable and "at step" in str(mismatch) else []
                return Verdict(Outcome.DIFFERENT, f"Failed: {mismatch}.", notes)
            cause, advice = _OTHER_DECODER if certificate.portable else _OTHER_MACHINE
            summary = f"Inconclusive: {mismatch}, {cause}."
            return Verdict(Outcome.INCONCLUSIVE, summary, [*mismatch.differences, advice, *notes])
        unconfirmed = replay.unconfirmed()
    notes += [f"Not confirmed: {field}" for field in unconfirmed]

    retained, start = certificate.retained, certificate.start
    if replay.unvouched:
        notes.insert(0, f"Nothing shows what the start has seen: {replay.unvouched}.")
    elif start.source:
        notes.insert(0, f"The start is {start.source}, as the Hugging Face hub serves it.")
    if (model := certificate.settings.model).is_custom:
        notes.append(f"The backbone is the code of {model.backbone}: read what else it loads.")
    verdict = "Verified, given that start" if replay.unvouched else "Verified"
    verdict += ", but for the certificate's fields below" if unconfirmed else ""
    if count := evidence.forgotten_among(list(replay.pack.images)):
        verdict += ", and to be withdrawn"
        notes.insert(0, f"It trained on {count} images of people who are now in the ledger.")
    summary = (
        f"{verdict}: training again on "
        f"{retained.images} images of {retained.identities} identities gave this release byte for "
        f"byte ({replayed.digest[:16]})."
    )
    return Verdict(Outcome.VERIFIED, summary, notes)


def _compare(released: Description, replayed: Description, differences: Sequence[str]) -> None:
    """Training has matched to the bit by now, so only the file's encoding may differ."""
    fields = [key for key, value in replayed if getattr(released, key) != value]
    if fields == ["sha256"]:
        raise Mismatch(f"{WEIGHTS} holds the right tensors, but the file differs", differences)
    if fields:
        raise Mismatch(f"the release is not the Core that was trained ({', '.join(fields)})")


def _check_photos(folder: Path, pack: Pack) -> list[str]:
    photos = image_files(folder, any_suffix=True)  # a photo that is skipped would seem to pass
    nearest = nearest_retained([folder / photo for photo in photos], pack)
    pairs = zip(photos, nearest, strict=True)
    if copies := [f"{photo} is {path}" for photo, (path, gap) in pairs if gap <= SAME_PHOTO]:
        raise Mismatch(f"photos in {folder} are retained: {some(copies, 20)}")
    return [
        f"None of the {len(photos)} photos is retained: the closest differs by "
        f"{min(gap for _, gap in nearest):.1f} of 255, and a copy by {SAME_PHOTO:g} or less. This "
        "compared pixels only: it cannot see a crop, or another photo of the same person."
    ]
