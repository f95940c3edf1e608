"""This module signs a release, and checks who has signed a release or a statement."""

from pathlib import Path

from mome.base.errors import InputError
from mome.base.signatures import SIGNATURE, read_key, read_public_key, require_signed, sign
from mome.certify.certified import FILES, contents, open_certified
from mome.service.evidence import holder_of
from mome.service.kept_releases import LATEST, Archive, identify


def signature_of(folder: Path) -> Path:
    """Where it is or would go. A build replaces `results/release`, so its kept copy holds that."""
    study, found = holder_of(folder), identify(folder)
    if study and found and (study / LATEST).resolve() == folder.resolve():
        folder = Archive(study).folder(found[0]) or folder
    return folder / SIGNATURE


def sign_release(folder: Path, key: Path) -> Path:
    """Returns the signature's file."""
    signer, (_, certificate) = read_key(key), open_certified(folder)
    kept = signature_of(folder).parent
    if (study := holder_of(kept)) and (study / LATEST).resolve() == kept.resolve():
        raise InputError(
            f"{folder} is a stage's output, and this study keeps no copy of it to sign. Copy the "
            "folder and sign that, or give --key to `mome bundle`."
        )
    if open_certified(kept)[1] != certificate:
        raise InputError(
            f"{kept} holds these weights under the certificate of an earlier build. Sign that "
            "folder, or a copy of this one."
        )
    return sign(kept, FILES, "release", signer)


def signer_of(folder: Path, public_key: Path, kind: str) -> str:
    """The id of the key, which must have signed all that is in the folder."""
    key = read_public_key(public_key)
    require_signed(folder, contents(folder), kind, key, signature_of(folder))
    return key.keyid
