"""A signature is an in-toto statement about a folder's files, in an Ed25519 DSSE envelope."""

import json
import os
from collections.abc import Collection
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import FormatError, VerificationError
from securesystemslib.signer import CryptoSigner, SSlibKey

from mome.base.errors import CheckFailed, InputError, format_list
from mome.base.files import (
    Json,
    canonical_json,
    digest_file,
    read_text,
    require_regular_file,
    write_json,
)
from mome.base.formats import damaged_file_error, parse_json

SIGNATURE = "signature.json"
PASSPHRASE = "MOME_KEY_PASSPHRASE"

_PAYLOAD = "application/vnd.in-toto+json"
_HOW_TO_MAKE = "`ssh-keygen -t ed25519 -f KEY` makes the private KEY and the public KEY.pub."


def read_key(path: Path) -> CryptoSigner:
    """Read a private key in OpenSSH or PEM format."""
    text = _key_text(path)
    openssh = b"BEGIN OPENSSH" in text
    load = serialization.load_ssh_private_key if openssh else serialization.load_pem_private_key
    if b"PRIVATE KEY" not in text:
        raise InputError(f"{path} is not a private key. {_HOW_TO_MAKE}", "not-a-private-key")
    try:
        try:
            key = load(text, None)
        except TypeError:  # it is encrypted
            key = load(text, os.environb.get(PASSPHRASE.encode()) or None)
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        raise InputError(
            f"{path} cannot be opened ({str(error).partition('.')[0]}). If it has a passphrase, "
            f"put that in the environment variable {PASSPHRASE}.",
            "key-locked",
        ) from None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not an Ed25519 key. {_HOW_TO_MAKE}", "wrong-key-type")
    return CryptoSigner(key)


def read_public_key(path: Path) -> SSlibKey:
    text = _key_text(path)
    if b"PRIVATE KEY" in text:
        raise InputError(f"{path} is a private key. Name the public key.", "not-a-public-key")
    pem = b"-----BEGIN" in text
    load = serialization.load_pem_public_key if pem else serialization.load_ssh_public_key
    try:
        key = load(text)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    several = text.count(b"BEGIN" if pem else b"ssh-ed25519 ") > 1
    if several or not isinstance(key, Ed25519PublicKey):
        raise InputError(
            f"{path} is not one Ed25519 public key. Ask the signer for it.", "wrong-key-type"
        )
    return SSlibKey.from_crypto(key)


def _key_text(path: Path) -> bytes:
    if not require_regular_file(path).is_file():
        raise InputError(f"there is no key file {path}. {_HOW_TO_MAKE}", "no-key-file")
    return "".join(f"{line.strip()}\n" for line in read_text(path).strip().splitlines()).encode()


def _statement(folder: Path, names: Collection[str], kind: str) -> Json:
    return {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [
            {"name": name, "digest": {"sha256": digest_file(folder / name)}}
            for name in sorted(names)
        ],
        "predicateType": f"urn:mome:{kind}:1",
        "predicate": {},
    }


def sign(folder: Path, names: Collection[str], kind: str, key: CryptoSigner) -> Path:
    """Sign these files as a `kind`, such as a release, and keep other signatures of them."""
    envelope = Envelope(canonical_json(_statement(folder, names, kind)).encode(), _PAYLOAD, {})
    if (path := folder / SIGNATURE).is_file():
        earlier = _read_envelope(path)
        envelope = earlier if earlier.pae() == envelope.pae() else envelope
    envelope.sign(key)
    write_json(path, envelope.to_dict())
    return path


def require_signed(
    folder: Path, names: Collection[str], kind: str, key: SSlibKey, signature: Path | None = None
) -> None:
    """Fail unless the key has signed exactly these files, as they are now."""
    path = signature or folder / SIGNATURE
    if not path.is_file():
        raise CheckFailed(f"{folder} is not signed: it has no {SIGNATURE}", "not-signed")
    envelope = _read_envelope(path)
    try:
        envelope.verify([key], 1)
    except VerificationError:
        raise CheckFailed(f"{path} holds no valid signature by that key", "other-signer") from None
    expected = _statement(folder, names, kind)
    if envelope.payload_type != _PAYLOAD or expected["predicateType"].encode() not in (
        envelope.payload
    ):
        raise CheckFailed(
            f"{path} is the signature of something other than a {kind}", "other-kind-signed"
        )
    if (signed := json.loads(envelope.payload)) != expected:
        changed = (file["name"] for file in expected["subject"] if file not in signed["subject"])
        raise CheckFailed(
            f"{format_list(changed) or 'the list of files'} is not what was signed",
            "changed-since-signed",
        )


def _read_envelope(path: Path) -> Envelope:
    try:
        return Envelope.from_dict(parse_json(require_regular_file(path)))
    except (AttributeError, FormatError, KeyError, TypeError, ValueError):
        raise damaged_file_error(path, "it is not a DSSE envelope") from None
