"""A release's folder as a whole: files that agree with one another, and who has signed them."""

from contextlib import suppress
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.formats import damaged_file_error
from mome.base.signatures import SIGNATURE
from mome.certify.certificate import Certificate
from mome.datasets.walk import LITTER
from mome.models.weights import digest_tensors, read_tensors
from mome.release.folder import CERTIFICATE, DESCRIPTION, WEIGHTS, Release

FILES = (WEIGHTS, DESCRIPTION, CERTIFICATE)

_LARGEST_LITTER = 2**15  # bytes


def _is_litter(path: Path) -> bool:
    return path.name in LITTER and path.is_file() and path.stat().st_size <= _LARGEST_LITTER


def contents(folder: Path) -> set[str]:
    """The names in a folder, less its signature and what a file manager leaves there."""
    return {path.name for path in folder.iterdir() if not _is_litter(path)} - {SIGNATURE}


def open_certified(folder: Path) -> tuple[Release, Certificate]:
    """A release whose three files agree with one another."""
    release = Release.open(folder)
    own = release.description
    if own.uncertified or not (folder / CERTIFICATE).is_file():
        why = own.uncertified or f"{CERTIFICATE} is missing"
        raise InputError(f"{folder} has no certificate: {why}. There is nothing to verify.")
    certificate = Certificate.read(folder / CERTIFICATE)
    if strays := contents(folder).difference(FILES):
        raise InputError(
            f"{folder} holds {format_list(sorted(strays))}, which no certificate covers. Move that out."
        )
    settings, released = certificate.settings, certificate.released
    certified = {key: getattr(settings, key) for key in ("model", "height", "width")} | dict(
        released
    )
    for key, value in certified.items():
        if getattr(own, key) != value:
            raise damaged_file_error(
                folder, f"edited: {DESCRIPTION} and {CERTIFICATE} disagree on `{key}`"
            )
    return release, certificate


def holds_other_weights(folder: Path) -> bool:
    """Under a portable certificate. Files that cannot be read at all are bad input instead."""
    with suppress(InputError, OSError):
        certificate = Certificate.read(folder / CERTIFICATE)
        tensors = read_tensors(folder / WEIGHTS)
        return certificate.portable and digest_tensors(tensors) != certificate.released.digest
    return False
