"""This module opens a release together with its certificate, and checks that they agree."""

from contextlib import suppress
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.formats import damaged_file_error
from mome.base.signatures import SIGNATURE
from mome.certify.certificate import Certificate
from mome.datasets.walk import LITTER
from mome.models.weights import digest_tensors, read_tensors
from mome.release.folder import CERTIFICATE, DESCRIPTION, WEIGHTS, Release

RELEASE_FILES = (WEIGHTS, DESCRIPTION, CERTIFICATE)

_LARGEST_LITTER = 2**15  # bytes


def _is_litter(path: Path) -> bool:
    return path.name in LITTER and path.is_file() and path.stat().st_size <= _LARGEST_LITTER


def file_names(folder: Path) -> set[str]:
    """Return the names in a folder, except its signature and what file managers leave there."""
    return {path.name for path in folder.iterdir() if not _is_litter(path)} - {SIGNATURE}


def open_certified(folder: Path) -> tuple[Release, Certificate]:
    """Open a release, and refuse it unless its three files agree with one another."""
    release, path = Release.open(folder), folder / CERTIFICATE
    if release.description.uncertified or not path.is_file():
        why = release.description.uncertified or f"{CERTIFICATE} is missing"
        raise InputError(f"{folder} has no certificate to verify: {why}.", "no-certificate")
    certificate = Certificate.read(path)
    if strays := format_list(sorted(file_names(folder).difference(RELEASE_FILES))):
        raise InputError(
            f"{folder} holds {strays}, which no certificate covers. Move that out.", "stray-file"
        )
    certified = dict(certificate.settings) | dict(certificate.released)
    for key in ("model", "height", "width", "digest", "sha256"):
        if getattr(release.description, key) != certified[key]:
            raise damaged_file_error(path, f"it and {DESCRIPTION} disagree on `{key}`")
    return release, certificate


def holds_other_weights(folder: Path) -> bool:
    """Return whether a portable release's files can be read, but its weights are not certified."""
    with suppress(InputError, OSError):
        certificate = Certificate.read(folder / CERTIFICATE)
        tensors = read_tensors(folder / WEIGHTS)
        return certificate.portable and digest_tensors(tensors) != certificate.released.digest
    return False
