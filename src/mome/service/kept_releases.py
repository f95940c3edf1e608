"""Where a study keeps each release that it has built, with what a replay of it needs."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.files import Json, atomic_write
from mome.base.formats import header_of, parse_json
from mome.base.places import workspace_of
from mome.base.progress import log
from mome.datasets.manifest import (
    ImageRecord,
    digest_of_list_file,
    list_digest,
    read_list,
    write_list,
)
from mome.service.ledger import hide_from_git

FOLDER, LATEST = "releases", "results/release"
SHORT = 16
"""The digits of a release's digest that name its folder."""

_START = "results/pretrained/weights.safetensors"
_FILES = ("core.safetensors", "model.json", "certificate.json")
_OTHER_LISTS = (".mome/lists/*.csv", ".mome/store/split/*/1.csv")
_KEPT = re.compile(
    rf"{FOLDER}/([0-9a-f]{{{SHORT}}}/(core\.safetensors|(model|certificate|signature)\.json)"
    r"|lists/[0-9a-f]{64}\.csv|starts/[0-9a-f]{64}\.safetensors)"
)


def is_kept(name: str) -> bool:
    """Whether a path, relative to the study, is an archive's own file, or a draft of one."""
    return bool(_KEPT.fullmatch(re.sub(r"/\.([^/]+)\.[0-9a-f]{8}\.tmp$", r"/\1", name)))


def _header(file: Path) -> Json:
    with suppress(InputError, OSError):
        return header_of(file) or {}
    return {}


def identify(release: Path) -> tuple[str, list[str]] | None:
    """A release's digest, and the digests of the lists of images that it trained on."""
    header = _header(release / _FILES[0])
    return (header["described"]["digest"], header["data"]) if "described" in header else None


class Archive:
    """`releases/`. What it lacks is looked for where a study with no archive would hold it."""

    def __init__(self, study: Path) -> None:
        self._root, self._home = study, workspace_of(study)
        self._folder = self._home / FOLDER
        self._images: dict[str, list[ImageRecord] | None] = {}

    def folder(self, digest: str) -> Path | None:
        places = (self._folder / digest[:SHORT], self._root / LATEST)
        stored = self._home.glob(".mome/store/release/*/0")
        return next((f for f in (*places, *stored) if (identify(f) or "-")[0] == digest), None)

    def start_file(self, digest: str) -> Path | None:
        places = (self._folder / f"starts/{digest}.safetensors", self._root / _START)
        stored = self._home.glob(".mome/store/pretrained/*/0.safetensors")
        return next((f for f in (*places, *stored) if _header(f).get("digest") == digest), None)

    def list_file(self, digest: str) -> Path | None:
        kept = self._folder / f"lists/{digest}.csv"
        return kept if _digest_of(kept) == digest else self._other_lists.get(digest)

    @cached_property
    def _other_lists(self) -> dict[str | None, Path]:
        files = [file for pattern in _OTHER_LISTS for file in self._home.glob(pattern)]
        return {_digest_of(f): f for f in (*files, *self._root.glob("results/split/*/retain.csv"))}

    def images(self, digest: str) -> list[ImageRecord] | None:
        """The list with that digest, unless it is gone."""
        if digest not in self._images:
            file = self.list_file(digest)
            self._images[digest] = read_list(file) if file else None
        return self._images[digest]

    def seen(self, data: Iterable[str]) -> Iterator[ImageRecord]:
        """The images of those lists that are still here."""
        return (image for digest in dict.fromkeys(data) for image in self.images(digest) or ())

    def keep_list(self, images: list[ImageRecord]) -> None:
        kept = self._folder / f"lists/{(digest := list_digest(images))}.csv"
        if _digest_of(kept) != digest:
            self._make()
            write_list(kept, images, roles=False)
            self._images.pop(digest, None)

    def keep(self, release: Path) -> None:
        """Copy a release in, with its lists and its start. What is here already stays as it is."""
        if (found := identify(release)) is None:
            return
        digest, data = found
        self._make()
        for listed in data:
            if not (self._folder / f"lists/{listed}.csv").exists() and (own := self.images(listed)):
                self.keep_list(own)
        self._keep_start(release)
        folder, files = self._folder / digest[:SHORT], [n for n in _FILES if (release / n).exists()]
        if identify(folder) != found or not all((folder / name).exists() for name in files):
            (folder / _FILES[0]).unlink(missing_ok=True)  # it goes first and comes last
            for name in ("signature.json", *reversed(_FILES)):
                (folder / name).unlink(missing_ok=True)
                if name in files:
                    _copy(release / name, folder / name)

    def _keep_start(self, release: Path) -> None:
        """That of its first link, which is where a replay begins."""
        try:
            certificate = parse_json(release / _FILES[2])
            start = (certificate.get("chain") or [certificate])[0]["start"]
        except (FileNotFoundError, InputError, KeyError):
            return  # with no certificate, nothing replays
        kept, file = self._folder / f"starts/{start['digest']}.safetensors", None
        if start["origin"] != "scratch":
            file = self.start_file(start["digest"])
        if file and file != kept:
            _copy(file, kept)

    def _make(self) -> None:
        if not (self._folder / ".git").exists() or not (self._folder / ".gitignore").exists():
            files = (
                f.relative_to(self._home).as_posix()
                for f in self._folder.rglob("[!.]*")
                if f.is_file()
            )
            if yours := [name for name in files if not is_kept(name)]:
                log.warning(
                    f"mome keeps each release in {FOLDER}/, and has git ignore that folder. Move "
                    f"{format_list(yours, 3)} elsewhere if git should see them."
                )
            hide_from_git(self._home, FOLDER)


def _digest_of(listing: Path) -> str | None:
    with suppress(InputError, OSError):
        return digest_of_list_file(listing)
    return None


def _copy(file: Path, to: Path) -> None:
    for killed in to.parent.glob(f".{to.name}.*.tmp"):
        killed.unlink()
    with atomic_write(to) as draft:
        shutil.copyfile(file, draft)
