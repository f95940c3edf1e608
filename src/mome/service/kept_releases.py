"""The archive in `releases/` keeps each release that a study builds, with what a replay needs."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mome.base.errors import InputError, format_list
from mome.base.files import atomic_write, digest_file
from mome.base.formats import Format, damaged_file_error, parse_json
from mome.base.layout import INITIAL_WEIGHTS, RELEASE, retain_list
from mome.base.places import workspace_of
from mome.base.progress import warn
from mome.certify.certificate import Certificate
from mome.datasets.manifest import (
    ImageRecord,
    digest_of_list_file,
    list_digest,
    read_list,
    write_list,
)
from mome.service.ledger import hide_from_git
from mome.study.policy import KEPT_RELEASES
from mome.study.provenance import read_mome_header

FOLDER, LATEST = KEPT_RELEASES, RELEASE
WEIGHTS, CERTIFICATE = "core.safetensors", "certificate.json"
SHORT = 16
"""A release's folder is named by this many digits of its digest."""

_FORMAT, _DESCRIPTION = Format("release", 1), "model.json"
_FILES = (CERTIFICATE, _DESCRIPTION, WEIGHTS)
_OTHER_LISTS = (".mome/lists/*.csv", ".mome/store/split/*/1.csv")
_KEPT = re.compile(
    rf"{FOLDER}/([0-9a-f]{{{SHORT}}}/(core\.safetensors|(model|certificate|signature)\.json)"
    r"|lists/[0-9a-f]{64}\.csv|starts/[0-9a-f]{64}\.safetensors)"
)


class ReleaseId(NamedTuple):
    digest: str
    data: list[str]  # the digests of the lists of images that it trained on


def is_kept(name: str) -> bool:
    """Return whether a path, relative to the study, is an archive's file or a draft of one."""
    return bool(_KEPT.fullmatch(re.sub(r"/\.([^/]+)\.[0-9a-f]{8}\.tmp$", r"/\1", name)))


def identify_release(release: Path) -> ReleaseId | None:
    """Return what a release's weights say of themselves, or `None` if they cannot be read."""
    match read_mome_header(release / WEIGHTS):
        case {"described": {"digest": str(digest)}, "data": list(data)}:
            return ReleaseId(digest, data)
    return None


def require_intact(release: Path) -> ReleaseId:
    """Check a release's files against one another, without loading torch, and identify it."""
    weights, description = release / WEIGHTS, release / _DESCRIPTION
    header, stated = _FORMAT.read_header(weights), _FORMAT.read_json(description)
    if (identity := identify_release(release)) is None or stated.get("sha256") != digest_file(
        weights
    ):
        raise damaged_file_error(weights, f"{_DESCRIPTION} gives another digest")
    if any(stated.get(key) != value for key, value in header["described"].items()):
        raise damaged_file_error(description, f"it and {WEIGHTS} disagree")
    if (certificate := release / CERTIFICATE).exists():
        released = Certificate.read(certificate).released
        if (released.digest, released.sha256) != (identity.digest, stated["sha256"]):
            raise damaged_file_error(certificate, "it certifies other weights")
    return identity


def _is_intact(release: Path) -> bool:
    with suppress(InputError, FileNotFoundError):
        return bool(require_intact(release))
    return False


class Archive:
    """Whatever `releases/` lacks is looked for in `results/` and in the store."""

    def __init__(self, study: Path) -> None:
        self._root, self._home = study, workspace_of(study)
        self._folder = self._home / FOLDER
        self._images: dict[str, list[ImageRecord] | None] = {}

    def folder(self, digest: str) -> Path | None:
        """Return a folder that holds the release with this digest."""
        stored = self._home.glob(".mome/store/release/*/0")
        for folder in (self._folder / digest[:SHORT], self._root / LATEST, *stored):
            if (release := identify_release(folder)) and release.digest == digest:
                return folder
        return None

    def holds(self, folder: Path) -> bool:
        return folder.parent == self._folder

    def require_undamaged(self, digest: str) -> None:
        """Stop, and name the file, if the kept copy of this release or of its lists is damaged."""
        if (folder := self._folder / digest[:SHORT]).joinpath(WEIGHTS).exists():
            release = require_intact(folder)
            if release.digest != digest:
                raise damaged_file_error(folder / WEIGHTS, "it is another release")
            for listed in release.data:
                self._require_undamaged_list(listed)

    def _require_undamaged_list(self, digest: str) -> None:
        if (kept := self._kept_list(digest)).exists() and _digest_of(kept) != digest:
            raise damaged_file_error(kept, "its content does not match its name")

    def start_file(self, digest: str) -> Path | None:
        """Return a file that holds the initial weights with this digest."""
        stored = self._home.glob(".mome/store/pretrained/*/0.safetensors")
        files = (self._kept_start(digest), self._root / INITIAL_WEIGHTS, *stored)
        return next((f for f in files if (read_mome_header(f) or {}).get("digest") == digest), None)

    def list_file(self, digest: str) -> Path | None:
        """Return a file that holds the list of images with this digest."""
        kept = self._kept_list(digest)
        file = kept if _digest_of(kept) == digest else self._other_lists.get(digest)
        if file is None:
            self._require_undamaged_list(digest)
        return file

    def _kept_start(self, digest: str) -> Path:
        return self._folder / f"starts/{digest}.safetensors"

    def _kept_list(self, digest: str) -> Path:
        return self._folder / f"lists/{digest}.csv"

    @cached_property
    def _other_lists(self) -> dict[str | None, Path]:
        files = [file for pattern in _OTHER_LISTS for file in self._home.glob(pattern)]
        return {_digest_of(f): f for f in (*files, *self._root.glob(retain_list("*")))}

    def images(self, digest: str) -> list[ImageRecord] | None:
        """Return the list of images with this digest, or `None` if it is gone."""
        if digest not in self._images:
            file = self.list_file(digest)
            self._images[digest] = read_list(file) if file else None
        return self._images[digest]

    def seen(self, data: Iterable[str]) -> Iterator[ImageRecord]:
        """Yield the images of those of these lists that can still be found."""
        return (image for digest in dict.fromkeys(data) for image in self.images(digest) or ())

    def keep_list(self, images: list[ImageRecord]) -> None:
        digest = list_digest(images)
        if _digest_of(kept := self._kept_list(digest)) != digest:
            self._create()
            write_list(kept, images, roles=False)
            self._images.pop(digest, None)

    def keep(self, source: Path) -> None:
        """Copy a release in, with its lists and its initial weights, unless it is here already.

        A damaged source is never copied, and a damaged copy is replaced.
        """
        if not (_is_intact(source) and (release := identify_release(source))):
            return
        self._create()
        for digest in release.data:
            if images := self.images(digest):
                self.keep_list(images)
        self._keep_initial_weights(source)
        folder = self._folder / release.digest[:SHORT]
        names = [name for name in _FILES if (source / name).exists()]
        whole = all((folder / name).exists() for name in names) and _is_intact(folder)
        if identify_release(folder) != release or not whole:
            # The weights go first and come last, so that half a copy is never taken for a release.
            for name in (*reversed(_FILES), "signature.json"):
                (folder / name).unlink(missing_ok=True)
            for name in names:
                _copy(source / name, folder / name)

    def _keep_initial_weights(self, release: Path) -> None:
        """Keep the weights from which the release's first segment began, as a replay does."""
        try:
            certificate = parse_json(release / CERTIFICATE)
            start = (certificate.get("chain") or [certificate])[0]["start"]
        except (FileNotFoundError, InputError, KeyError):
            return  # a release with no certificate cannot be replayed
        kept = self._kept_start(start["digest"])
        file = start["origin"] != "scratch" and self.start_file(start["digest"])
        if file and file != kept:
            _copy(file, kept)

    def _create(self) -> None:
        if (self._folder / ".git").exists() and (self._folder / ".gitignore").exists():
            return
        files = filter(Path.is_file, self._folder.rglob("[!.]*"))
        names = (file.relative_to(self._home).as_posix() for file in files)
        if users := [name for name in names if not is_kept(name)]:
            warn(
                f"mome keeps each release in {FOLDER}/, and makes git ignore that folder. Move "
                f"{format_list(users, 3)} elsewhere if git should see them.",
                "releases-folder-ignored",
            )
        hide_from_git(self._home, FOLDER)


def _digest_of(listing: Path) -> str | None:
    with suppress(InputError, OSError):
        return digest_of_list_file(listing)
    return None


def _copy(source: Path, target: Path) -> None:
    for abandoned_draft in target.parent.glob(f".{target.name}.*.tmp"):
        abandoned_draft.unlink()
    with atomic_write(target) as draft:
        shutil.copyfile(source, draft)
