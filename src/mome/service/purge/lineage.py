"""From the digests of the image lists behind an artefact, to whether anyone in them has asked."""

from collections.abc import Callable, Collection, Iterable
from enum import Enum
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import Json, digest_text
from mome.datasets.manifest import (
    ImageRecord,
    list_digest,
    read_list,
    to_csv,
    write_list,
)
from mome.datasets.pack import listed_in

_LISTS = {"mome-pack": listed_in, "mome-list": read_list}


class Standing(Enum):
    CLEAN = "depends on nobody who has asked"
    TAINTED = "depends on someone who has asked"
    UNKNOWN = "its list of images is gone, so it may depend on someone who has asked"


class Lineage:
    """Every list that a study still holds, in a CSV file or in a pack."""

    def __init__(self, headers: Iterable[tuple[Path, Json]]) -> None:
        self.lists: dict[str, list[ImageRecord]] = {}
        self._tainted: set[str] = set()
        for file, header in headers:
            read = _LISTS.get(header["format"])
            if read and header["data"][0] not in self.lists:
                try:
                    images = read(file)
                except InputError:
                    continue
                self.lists |= dict.fromkeys((header["data"][0], list_digest(images)), images)

    @property
    def images(self) -> Iterable[ImageRecord]:
        return (image for images in self.lists.values() for image in images)

    def seen(self, data: Iterable[str]) -> Iterable[ImageRecord]:
        return (image for digest in data for image in self.lists.get(digest, ()))

    def judge(self, is_forgotten: Callable[[ImageRecord], bool]) -> None:
        self._tainted = {key for key, own in self.lists.items() if any(map(is_forgotten, own))}

    def standing(self, data: Collection[str] | None) -> Standing:
        if data and self._tainted.intersection(data):
            return Standing.TAINTED
        return Standing.CLEAN if data and set(data) <= self.lists.keys() else Standing.UNKNOWN

    def of_file(self, header: Json | None) -> Standing:
        """Only the start may come from no list at all."""
        if header and header["format"] == "mome-pretrained" and header.get("data") == []:
            return Standing.CLEAN
        data = (header or {}).get("data")
        return self.standing(data if isinstance(data, list) else None)

    def of_record(self, record: Json | None) -> Standing:
        """A store entry's very name is a digest of its inputs, so they count as its outputs do."""
        if not record or record["format"] != "mome-record":
            return Standing.UNKNOWN
        if not (data := cited_by(record)) and {o["kind"] for o in record["outputs"]} == {
            "retained"
        }:
            return Standing.CLEAN
        return self.standing(data)

    def write(self, path: Path, digest: str) -> None:
        write_list(path, self.lists[digest], roles=list_digest(self.lists[digest]) != digest)

    def text_of(self, digest: str) -> str:
        plain = to_csv(self.lists[digest], roles=False)
        return plain if digest_text(plain) == digest else to_csv(self.lists[digest])


def cited_by(header: Json) -> set[str]:
    if header["format"] == "mome-record":
        return set(header.get("read", [])).union(*(out["data"] for out in header["outputs"]))
    return set(header["data"]) if isinstance(header.get("data"), list) else set()
