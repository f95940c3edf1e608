"""Digests of files, atomic writes, and reading the text files that users save."""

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

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def expand_home(setting: str) -> Path:
    """Expand `~`. Unlike pathlib, this leaves a `~name` that is nobody's home as written."""
    return Path(os.path.expanduser(setting))  # noqa: PTH111


def real_path(path: Path) -> Path:
    """Resolve every link. Unlike pathlib, this does not raise on a link that loops."""
    return Path(os.path.realpath(path))


def require_regular_file(path: Path) -> Path:
    """Refuse a pipe or a device, because reading one may never end."""
    if path.exists() and not path.is_file() and not path.is_dir():
        raise InputError(f"{path} is not a regular file. Replace or remove it.", "not-a-file")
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
    """Decode a file that a person saved as UTF-8, UTF-16 or Windows-1252."""
    # Names are not prose, so these arguments take the first encoding that fits, without scoring.
    text = from_bytes(raw, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.", "not-text")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def write_json(path: Path, value: Json) -> None:
    write_text(path, json_text(value))


def json_text(value: Json) -> str:
    return json.dumps(value, indent=2, allow_nan=False) + "\n"
