"""This module signs a release, and checks who has signed a release or a statement."""

from pathlib import Path

from mome.base.errors import InputError
from mome.base.places import workspace_of
from mome.base.signatures import (
    SIGNATURE,
    read_key,
    read_public_key,
    require_about,
    require_signed,
    sign,
)
from mome.certify.certificate import Certificate
from mome.certify.certified import RELEASE_FILES, file_names, open_certified
from mome.release.folder import WEIGHTS
from mome.service.evidence import holder_of
from mome.service.kept_releases import FOLDER, LATEST, SHORT, identify_release
from mome.service.rules import StudyRules, study_holding


def signature_of(folder: Path) -> Path:
    """Return the signature's path. A build replaces `results/release`, so it goes in the copy."""
    study, release = study_holding(folder) or holder_of(folder), identify_release(folder)
    if study and release and (study / LATEST).resolve() == folder.resolve():
        kept = workspace_of(study) / FOLDER / release.digest[:SHORT]
        folder = kept if (kept / WEIGHTS).exists() else folder
    return folder / SIGNATURE


def signature_to_bundle(folder: Path, certificate: Certificate) -> Path | None:
    """Return the signature of this very release, if it has one. A damaged one is refused."""
    signature = signature_of(folder)
    if not signature.is_file() or open_certified(signature.parent)[1] != certificate:
        return None
    require_about(signature, folder, RELEASE_FILES, "release")
    return signature


def sign_release(folder: Path, key: Path) -> Path:
    """Sign a release that is not withdrawn, and return the signature's path."""
    signer, (_, certificate) = read_key(key), open_certified(folder)
    StudyRules(certificate.released.digest, folder).refuse_withdrawn()
    kept = signature_of(folder).parent
    if (study := study_holding(kept) or holder_of(kept)) and (
        study / LATEST
    ).resolve() == kept.resolve():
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
