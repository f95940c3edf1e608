"""Signing a folder's files: an in-toto statement in a DSSE envelope, under an Ed25519 key."""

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
from mome.base.formats import parse_json

SIGNATURE = "signature.json"
PASSPHRASE = "MOME_KEY_PASSPHRASE"

_PAYLOAD = "application/vnd.in-toto+json"
_MAKE = "`ssh-keygen -t ed25519 -f KEY` makes a pair, KEY and KEY.pub."


def read_key(path: Path) -> CryptoSigner:
    """A private key, in OpenSSH's format or in PEM."""
    text = _key_text(path)
    openssh = b"BEGIN OPENSSH" in text
    load = serialization.load_ssh_private_key if openssh else serialization.load_pem_private_key
    try:
        try:
            key = load(text, None)
        except TypeError:  # it is encrypted
            key = load(text, os.environb.get(PASSPHRASE.encode()) or None)
    except (TypeError, ValueError, UnsupportedAlgorithm) as error:
        if b"PRIVATE KEY" not in text:
            raise InputError(f"{path} is not a private key. {_MAKE} Sign with KEY.") from None
        raise InputError(
            f"{path} cannot be opened ({str(error).partition('.')[0]}). If it has a passphrase, "
            f"put that in the environment variable {PASSPHRASE}."
        ) from None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not an Ed25519 key. {_MAKE}")
    return CryptoSigner(key)


def read_public_key(path: Path) -> SSlibKey:
    text = _key_text(path)
    if b"PRIVATE KEY" in text:
        raise InputError(f"{path} is a private key. Keep it secret, and name the public one.")
    pem = b"-----BEGIN" in text
    try:
        key = (serialization.load_pem_public_key if pem else serialization.load_ssh_public_key)(
            text
        )
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if (
        not isinstance(key, Ed25519PublicKey)
        or text.count(b"BEGIN" if pem else b"ssh-ed25519 ") > 1
    ):
        raise InputError(f"{path} is not one Ed25519 public key. Ask the signer for their KEY.pub.")
    return SSlibKey.from_crypto(key)


def _key_text(path: Path) -> bytes:
    if not require_regular_file(path).is_file():
        raise InputError(f"there is no key file {path}. {_MAKE}")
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
    """Vouch that these files are a `kind`, such as a release. Others' signatures of them stay."""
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
    """Fails unless the key's holder vouched for exactly these files, as they are now."""
    path = signature or folder / SIGNATURE
    if not path.is_file():
        raise CheckFailed(f"{folder} is not signed: it has no {SIGNATURE}")
    envelope = _read_envelope(path)
    try:
        envelope.verify([key], 1)
    except VerificationError:
        raise CheckFailed(f"{path} holds no valid signature by that key") from None
    expected = _statement(folder, names, kind)
    if envelope.payload_type != _PAYLOAD or expected["predicateType"].encode() not in (
        envelope.payload
    ):
        raise CheckFailed(f"{path} is the signature of something other than a {kind}")
    if (signed := json.loads(envelope.payload)) != expected:
        changed = (one["name"] for one in expected["subject"] if one not in signed["subject"])
        raise CheckFailed(f"{format_list(changed) or 'the list of files'} is not what was signed")


def _read_envelope(path: Path) -> Envelope:
    try:
        return Envelope.from_dict(parse_json(require_regular_file(path)))
    except (AttributeError, FormatError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a DSSE envelope. Restore it, or remove it.") from None
