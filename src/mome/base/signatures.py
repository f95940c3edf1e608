"""A signature is an in-toto statement about a folder's files, in an Ed25519 DSSE envelope."""

import base64
import json
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import UnverifiedSignatureError
from securesystemslib.signer import CryptoSigner, Signature, SSlibKey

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
_PAYLOADS = re.compile(r"application/vnd\.in-toto(\.[\w.-]+)?\+json")
_STATEMENTS = ("https://in-toto.io/Statement/v1", "https://in-toto.io/Statement/v0.1")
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
        "_type": _STATEMENTS[0],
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
    others = []
    if (path := folder / SIGNATURE).is_file():
        earlier, signatures = _read_envelope(path)
        if earlier.pae() != envelope.pae():
            require_about(path, folder, names, kind)
            raise InputError(
                f"{path} holds another tool's statement, which mome will not sign unread. Move it "
                "away, or add your signature with that tool.",
                "foreign-signature",
            )
        others = [entry for entry, _ in signatures if entry.get("keyid") != key.public_key.keyid]
    envelope.sign(key)
    content = envelope.to_dict()
    write_json(path, content | {"signatures": [*others, *content["signatures"]]})
    return path


def require_signed(
    folder: Path, names: Collection[str], kind: str, key: SSlibKey, signature: Path | None = None
) -> None:
    """Fail unless the key has signed exactly these files, as they are now."""
    path = signature or folder / SIGNATURE
    if not path.is_file():
        raise CheckFailed(f"{folder} is not signed: it has no {SIGNATURE}", "not-signed")
    envelope, signatures = _read_envelope(path)
    # In DSSE a key id is an optional hint, and each tool computes its own. So try every signature.
    if not any(_verifies(key, value, envelope) for _, value in signatures):
        if any(entry.get("keyid") == key.keyid for entry, _ in signatures):
            raise damaged_file_error(path, "that key's signature does not fit its content")
        raise CheckFailed(f"{path} holds no valid signature by that key", "other-signer")
    _compare_statement(path, envelope, _statement(folder, names, kind), kind)


def require_about(path: Path, folder: Path, names: Collection[str], kind: str) -> None:
    """Refuse a signature file that is not about these files, whoever has signed it."""
    try:
        _compare_statement(path, _read_envelope(path)[0], _statement(folder, names, kind), kind)
    except CheckFailed as failure:
        raise InputError(
            f"{path} does not fit the files in {folder}: {failure}. Restore whichever was edited.",
            "damaged-file",
        ) from None


def require_readable(path: Path) -> None:
    _read_envelope(path)


def _verifies(key: SSlibKey, signature: bytes, envelope: Envelope) -> bool:
    with suppress(UnverifiedSignatureError):
        key.verify_signature(Signature(key.keyid, signature.hex()), envelope.pae())
        return True
    return False


def _compare_statement(path: Path, envelope: Envelope, expected: Json, kind: str) -> None:
    """Compare the type and the subjects. In-toto requires a reader to ignore any other field."""
    try:
        statement = json.loads(envelope.payload)
        signed = _subjects(statement)
        is_in_toto = (
            _PAYLOADS.fullmatch(envelope.payload_type) and statement["_type"] in _STATEMENTS
        )
        is_of_kind = is_in_toto and statement["predicateType"] == expected["predicateType"]
    except (AttributeError, KeyError, TypeError, ValueError):
        is_of_kind = False
    if not is_of_kind:
        raise CheckFailed(f"{path} signs something other than a {kind}", "other-kind-signed")
    if changed := format_list(sorted({name for name, _ in signed ^ _subjects(expected)})):
        raise CheckFailed(f"{changed} is not what was signed", "changed-since-signed")


def _subjects(statement: Json) -> set[tuple[str, str]]:
    return {(str(file["name"]), file["digest"]["sha256"].lower()) for file in statement["subject"]}


def _read_envelope(path: Path) -> tuple[Envelope, list[tuple[Json, bytes]]]:
    """Return an envelope without its signatures, and each signature's entry and bytes."""
    content = parse_json(require_regular_file(path))
    try:
        envelope = Envelope(_from_base64(content["payload"]), str(content["payloadType"]), {})
        return envelope, [(entry, _from_base64(entry["sig"])) for entry in content["signatures"]]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise damaged_file_error(path, "it is not a DSSE envelope") from None


def _from_base64(text: str) -> bytes:
    """DSSE allows both the standard and the URL-safe alphabet."""
    return base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
