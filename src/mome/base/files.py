"""Digests, atomic writes, and text as people save it."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from mome.base.errors import InputError

Json = dict[str, Any]
PathLike = str | os.PathLike[str]

_NARROW, _WIDE = ["utf_8", "utf_16", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be"]


def expand_home(setting: str) -> Path:
    """A `~name` that is nobody's home stays as written, where pathlib would raise."""
    return Path(os.path.expanduser(setting))  # noqa: PTH111


def real_path(path: Path) -> Path:
    """With every link resolved. One that loops stays as it is, where pathlib would raise."""
    return Path(os.path.realpath(path))


def require_regular_file(path: Path) -> Path:
    """The path, unless it is a pipe or a device: reading one of those may never end."""
    if path.exists() and not path.is_file() and not path.is_dir():
        raise InputError(f"{path} is not a regular file. Replace or remove it.")
    return path


def digest_file(path: Path) -> str:
    with require_regular_file(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def canonical_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest_json(value: Any) -> str:
    return digest_text(canonical_json(value))


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_bytes(text.encode())


def read_text(path: Path) -> str:
    return decode_text(path.read_bytes(), path)


def decode_text(raw: bytes, path: Path | str) -> str:
    """A file that a person saved: UTF-8, UTF-16 or Windows-1252."""
    # Scoring a few names as prose takes good UTF-8 for Windows-1252, so only UTF-16 is scored.
    encodings, scored = (_WIDE, 512) if b"\0" in raw else (_NARROW, 1)
    found = from_bytes(raw, 1, scored, threshold=100, cp_isolation=encodings).best()
    if found is None or "\0" in str(found):
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    return str(found).replace("\r\n", "\n").replace("\r", "\n")


def write_json(path: Path, value: Json) -> None:
    write_text(path, json_text(value))


def json_text(value: Json) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"
