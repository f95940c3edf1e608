"""Tracing an artefact, through the lists of images that it cites, to the people in them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import Json
from mome.datasets.exposure import Exposure, saw_forgotten
from mome.datasets.manifest import ImageRecord, list_digest, read_list
from mome.datasets.pack import listed_in

ImageLists = dict[str, list[ImageRecord]]

_READERS = {"mome-pack": listed_in, "mome-list": read_list}


def read_lists(headers: Iterable[tuple[Path, Json]]) -> ImageLists:
    """Read every list of images in these CSV files and packs, and index it by its digests."""
    lists: ImageLists = {}
    for file, header in headers:
        if (read := _READERS.get(header["format"])) and header["data"][0] not in lists:
            with suppress(InputError):
                images = read(file)
                lists |= dict.fromkeys((header["data"][0], list_digest(images)), images)
    return lists


def cited_by(header: Json) -> set[str]:
    """Return the digests of the lists behind a file. A store record cites its job's inputs too."""
    if header["format"] == "mome-record":
        return set(header.get("read", [])).union(*(out["data"] for out in header["outputs"]))
    return set(header["data"]) if isinstance(header.get("data"), list) else set()


class Lineage:
    """Says whether a file saw a forgotten image, going by the lists that a study still holds."""

    def __init__(self, lists: ImageLists, is_forgotten: Callable[[ImageRecord], bool]) -> None:
        self._exposure = cache(lambda data: saw_forgotten(map(lists.get, data), is_forgotten))

    def of_lists(self, data: Iterable[str]) -> Exposure:
        return self._exposure(frozenset(data))

    def of_file(self, header: Json | None) -> Exposure:
        """Judge a file by its header. Only initial weights may come from no list at all."""
        data = cited_by(header) if header else set()
        if header and not data and _used_no_images(header):
            return Exposure("no")
        return self.of_lists(data)


def _used_no_images(header: Json) -> bool:
    if header["format"] == "mome-record":
        return {output["kind"] for output in header["outputs"]} == {"retained"}
    return header["format"] == "mome-pretrained" and header.get("data") == []
