"""This module signs a release, and checks who has signed a release or a statement."""

from pathlib import Path

from mome.base.errors import InputError
from mome.base.signatures import SIGNATURE, read_key, read_public_key, require_signed, sign
from mome.certify.certified import RELEASE_FILES, file_names, open_certified
from mome.service.evidence import holder_of
from mome.service.kept_releases import LATEST, Archive, identify
from mome.service.releases import refuse_withdrawn


def signature_of(folder: Path) -> Path:
    """Return the signature's path. A build replaces `results/release`, so it goes in the copy."""
    study, identity = holder_of(folder), identify(folder)
    if study and identity and (study / LATEST).resolve() == folder.resolve():
        folder = Archive(study).folder(identity.digest) or folder
    return folder / SIGNATURE


def sign_release(folder: Path, key: Path) -> Path:
    """Sign a release that is not withdrawn, and return the signature's path."""
    refuse_withdrawn(folder)
    signer, (_, certificate) = read_key(key), open_certified(folder)
    kept = signature_of(folder).parent
    if (study := holder_of(kept)) and (study / LATEST).resolve() == kept.resolve():
        raise InputError(
            f"{folder} is a stage's output, and this study keeps no copy of it to sign. Copy the "
            "folder and sign that, or give --key to `mome bundle`.",
            "no-kept-copy",
        )
    if open_certified(kept)[1] != certificate:
        raise InputError(
            f"{kept} holds these weights under the certificate of an earlier build. Sign that "
            "folder, or a copy of this one.",
            "other-certificate",
        )
    return sign(kept, RELEASE_FILES, "release", signer)


def signer_of(folder: Path, public_key: Path, kind: str) -> str:
    """Return the key's id, after checking that it signed everything in the folder."""
    key = read_public_key(public_key)
    require_signed(folder, file_names(folder), kind, key, signature_of(folder))
    return key.keyid
