"""Each artefact names the lists of images that it was made from, and this module reads that."""

from pathlib import Path
from typing import Any

from mome.base.errors import InputError
from mome.base.files import Json, require_regular_file
from mome.base.formats import header_of, parse_json
from mome.datasets.manifest import LIST_STARTS, digest_of_list_file

_LARGEST_JSON = 2**28  # bytes


def read_mome_header(file: Path) -> Json | None:
    """Return the header of a file that mome wrote, or `None` for any other or unreadable file.

    The kind of file is told from its content, because DVC's cache drops suffixes.
    """
    try:
        with require_regular_file(file).open("rb") as opened:
            start = opened.read(max(map(len, LIST_STARTS)))
        if start.startswith(LIST_STARTS):
            return {"format": "mome-list", "data": [digest_of_list_file(file)]}
        header: Any = None
        if start[8:9] == b"{" and b"\0" in start[:8]:
            header = header_of(file)
        elif start[:1] == b"{" and file.stat().st_size <= _LARGEST_JSON:
            header = parse_json(file)
    except (InputError, OSError):
        return None
    ours = isinstance(header, dict) and str(header.get("format")).startswith("mome-")
    return header if ours else None


def data_behind(path: Path) -> list[str] | None:
    """Return the digests of the lists behind a file or a release's folder, if it names them."""
    return (read_mome_header(path / "core.safetensors" if path.is_dir() else path) or {}).get(
        "data"
    )
