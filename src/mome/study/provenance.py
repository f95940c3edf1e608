"""Which lists of images an artefact says that it came from."""

from pathlib import Path
from typing import Any

from mome.base.errors import InputError
from mome.base.files import Json, require_regular_file
from mome.base.formats import header_of, parse_json
from mome.datasets.manifest import LIST_STARTS, digest_of_list_file

_LARGEST_JSON = 2**28  # bytes


def own_header(file: Path) -> Json | None:
    """What a file says of itself, going by its content: DVC's cache drops the suffixes."""
    try:
        with require_regular_file(file).open("rb") as opened:
            start = opened.read(max(map(len, LIST_STARTS)))
        if start.startswith(LIST_STARTS):
            return {"format": "mome-list", "data": [digest_of_list_file(file)]}
        found: Any = None
        if start[8:9] == b"{" and b"\0" in start[:8]:
            found = header_of(file)
        elif start[:1] == b"{" and file.stat().st_size <= _LARGEST_JSON:
            found = parse_json(file)
    except (InputError, OSError):
        return None
    ours = isinstance(found, dict) and str(found.get("format")).startswith("mome-")
    return found if ours else None


def data_behind(path: Path) -> list[str] | None:
    """The digests of the lists, if it can say. A release speaks through its weights."""
    return (own_header(path / "core.safetensors" if path.is_dir() else path) or {}).get("data")
