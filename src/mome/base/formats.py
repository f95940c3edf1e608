"""Every stored format names itself and its version."""

import json
import struct
from pathlib import Path
from typing import Any, NamedTuple

from mome.base.errors import InputError
from mome.base.files import Json, canonical_json

LONGEST_HEADER = 100_000_000  # safetensors' own limit


class Format(NamedTuple):
    """A stored format, which is a JSON file or a safetensors file with a JSON header."""

    name: str
    version: int

    def stamp(self, content: Json) -> Json:
        return {"format": f"mome-{self.name}", "version": self.version, **content}

    def metadata(self, content: Json) -> dict[str, str]:
        # One key only: safetensors writes several in an order that changes from run to run.
        return {"mome": canonical_json(self.stamp(content))}

    def read_json(self, path: Path) -> Json:
        return self.checked(path, parse_json(path))

    def read_header(self, path: Path) -> Json:
        return self.checked(path, header_of(path))

    def checked(self, path: Path, content: Any) -> Json:
        if not isinstance(content, dict) or content.get("format") != f"mome-{self.name}":
            raise InputError(
                f"{path} is not a mome {self.name} file. Check the path.", "wrong-format"
            )
        version = content.get("version")
        if type(version) is not int or not 1 <= version <= self.version:
            raise InputError(
                f"{path} has {self.name} format {version}, and this mome reads up to "
                f"{self.version}. Upgrade mome.",
                "newer-format",
            )
        return content


def damaged_file_error(path: Path, how: str) -> InputError:
    return InputError(f"{path} is damaged ({how}). Restore it, or build it again.", "damaged-file")


def parse_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise damaged_file_error(path, str(error)) from None


def layout_of(path: Path) -> tuple[Json, int]:
    """Return a safetensors file's table of contents, and the offset of its first tensor."""
    try:
        with path.open("rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            table = json.loads(file.read(min(length, LONGEST_HEADER)))
        ends = [entry["data_offsets"][1] for name, entry in table.items() if name != "__metadata__"]
    except (ValueError, struct.error, AttributeError, KeyError, TypeError):
        raise damaged_file_error(path, "its safetensors header cannot be read") from None
    size, expected = path.stat().st_size, 8 + length + max(ends, default=0)
    if size != expected:
        raise damaged_file_error(path, f"truncated or extended: {size} bytes instead of {expected}")
    return table, 8 + length


def header_of(path: Path) -> Json | None:
    """Return the mome header of a safetensors file, if it has one."""
    table, _ = layout_of(path)
    try:
        return json.loads(table.get("__metadata__", {}).get("mome", "null"))
    except ValueError:
        raise damaged_file_error(path, "its metadata is not JSON") from None
