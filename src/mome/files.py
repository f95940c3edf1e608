"""Digests, atomic writes, and text as people save it."""

import codecs
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mome.errors import InputError

Json = dict[str, Any]
PathLike = str | os.PathLike[str]


def expanded(setting: str) -> Path:
    """A `~name` that is nobody's home stays as written, where pathlib would raise."""
    return Path(os.path.expanduser(setting))  # noqa: PTH111


def real(path: Path) -> Path:
    """With every link resolved. One that loops stays as it is, where pathlib would raise."""
    return Path(os.path.realpath(path))


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest_json(value: Any) -> str:
    return digest_text(canonical(value))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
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
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode())


def read_text(path: Path) -> str:
    """Read a file that a person saved: UTF-8 or UTF-16, else Windows-1252."""
    raw = path.read_bytes()
    marked = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    unmarked = {1: "utf-16-le", 0: "utf-16-be"}.get(raw.find(b"\0", 0, 2))
    wide = "utf-16" if marked else unmarked if b"\n\0" in raw or b"\0\n" in raw else None
    for encoding in (wide,) if wide else ("utf-8-sig", "cp1252"):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")


def write_json(path: Path, value: Json) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")
