"""Whether anyone or any photo in a request is among the retained images: by name, or by pixels."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problems, format_list
from mome.base.files import digest_file
from mome.base.progress import quietly
from mome.certify.absence import SAME_PHOTO, near_matches, nearest_retained, retained_names
from mome.certify.replay import Mismatch
from mome.config.params import load_settings
from mome.datasets.layouts.reading import image_root, try_read
from mome.datasets.listing import image_files
from mome.datasets.manifest import ImageRecord, identities_of
from mome.datasets.names import Known, folded, has_letters, normalise
from mome.datasets.pack import Pack
from mome.datasets.requests.reading import column_in, parse_request
from mome.datasets.source import Source
from mome.service import ledger
from mome.service.kept_releases import Archive
from mome.service.ledger import Ledger
from mome.service.name_matches import find_name_matches
from mome.service.photos import named_among, readings
from mome.service.verify.record import Doubt


class Note(NamedTuple):
    text: str
    doubt: Doubt | None = None  # what `--strict` does not let pass


class _Study:
    """What a study has ever known of. It reads no image but those that a request names."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.settings = folder, load_settings(folder / "params.yaml")
        self.ledger = Ledger.of(folder) if (folder / ledger.FILE).is_file() else Ledger.empty()
        self.root = image_root(folder, self.settings.data, replaying=True)

    @cached_property
    def images(self) -> list[ImageRecord]:
        """Those that its releases saw, and those in its data now."""
        data = (digest for release in self.ledger.content.releases for digest in release.data)
        found = list(Archive(self._folder).seen(data))
        cache = DigestCache(self._folder / ".mome/images.json", read_only=True)
        with suppress(InputError), quietly():
            found += try_read(Source(self.root, self.settings.data, cache, self._folder))[0]
        return found

    def strangers(self, names: Iterable[str]) -> list[str]:
        absent = set(map(normalise, self.settings.split.absent))
        left = [name for name in names if name not in absent and not self.ledger.person(name)]
        known = set(map(normalise, identities_of(self.images))) if left else set()
        return [name for name in left if name not in known]

    def copies(self, path: str, among: Sequence[ImageRecord]) -> list[ImageRecord] | None:
        """The images that are this photo, under any name; `None` if it never had such a photo."""
        entries = [one for own in readings(path, self.root) for one in self.ledger.photos_at(own)]
        own = [] if entries else named_among([path], self.images, self.root).get(path, [])
        if not entries and not own:
            return None
        files = (self.root / image.path for image in own if not image.sha256)
        digests = {i.sha256 for i in own} | {digest_file(f) for f in files if f.is_file()}
        return [
            image
            for image in among
            if image.sha256 in digests or any(e in entries for e in self.ledger.covering(image))
        ]


def check_request(
    request: Path,
    images: Sequence[ImageRecord],
    study: Path | None,
    column: str | None,
    coincidences: Sequence[str],
) -> list[Note]:
    """A study's settings and ledger count as in its build."""
    own = _Study(study) if study else None
    book = own.ledger if own else Ledger.empty()
    if own and column is None:
        column = column_in(request, own.settings.split.column)
    known = Known(identities_of(images), lambda name: bool(book.person(name)))
    # No requested name should match here, so a wrong guess at the column would look like a pass.
    asked = parse_request(request, known, every_column=True, column=column, photos=True)
    names, paths = sorted(asked.names), sorted(asked.photos)
    notes = list(_of_names(request, names, images, book, coincidences)) if names else []
    notes += _of_paths(request, paths, images, own) if paths else []
    if own and (strangers := own.strangers(names)):
        notes.append(_never_knew(strangers))
    return notes


def _never_knew(unknown: Iterable[str]) -> Note:
    listed = format_list(map(repr, unknown), 20)
    return Note(f"This study never knew {listed}: check the spelling.", "unknown_name")


def _of_paths(
    request: Path, paths: Sequence[str], images: Sequence[ImageRecord], study: _Study | None
) -> Iterator[Note]:
    copies = {path: study.copies(path, images) for path in paths} if study else {}
    filed = named_among(paths, images, study.root if study else None)
    found = {path: filed.get(path) or copies.get(path) for path in paths}
    if present := [f"{path} (as {own[0].path})" for path, own in found.items() if own]:
        raise Mismatch(f"{request} names photos that are retained: {format_list(present, 20)}")
    compared = "paths and files" if study else "paths"
    yield Note(
        f"None of the {len(paths)} requested photos ({format_list(paths, 3)}) is retained. This compared "
        f"{compared} only: --images finds a copy that was saved again."
    )
    spelt = {folded(image.path): image.path for image in images}
    for path in paths:
        near = [spelt[key] for key in map(folded, readings(path)) if key in spelt]
        if near and copies.get(path) is None:
            yield _near(path, near[:1])
    if unknown := [path for path, own in copies.items() if own is None]:
        yield _never_knew(unknown)


def _near(requested: str, retained: Iterable[str]) -> Note:
    listed = format_list(map(repr, retained))
    return Note(f"Near match, check it: requested {requested!r}, retained {listed}.", "near_match")


def _of_names(
    request: Path,
    requested: Sequence[str],
    images: Sequence[ImageRecord],
    book: Ledger,
    coincidences: Collection[str],
) -> Iterator[Note]:
    retained = identities_of(images)
    if present := retained_names(requested, retained):
        raise Mismatch(f"{request} names identities that are retained: {format_list(present, 20)}")

    near = {name: list(found) for name, found in near_matches(requested, retained).items()}
    names = {
        folded(name): name for name in requested if folded(name) not in map(folded, coincidences)
    }
    doubts: dict[str, list[str]] = {}
    for one in find_name_matches(images, requested):
        if not one.plain or one.name not in names or book.is_coincidence(one.name, one.place):
            continue
        name = names[one.name]
        person = book.person(name)
        if one.kind == "folder" or (one.kind == "file" and not (person and person.images)):
            doubts.setdefault(name, []).append(one.place)
        elif (one.kind == "identity" or has_letters(name)) and one.place not in near.get(name, []):
            near.setdefault(name, []).append(one.place)
    if doubts:
        raise Problems(
            f"{request} names {name!r}, and so do the retained images in {format_list(places)}. If those "
            f"do not show that person, add: --coincidence={shlex.quote(name)}"
            for name, places in doubts.items()
        )
    yield Note(
        f"None of the {len(requested)} requested identities ({format_list(requested, 3)}) is retained. "
        "This compared names only: it cannot see a person who is filed under another name."
    )
    for name, found in near.items():
        note = _near(name, found)
        yield note if folded(name) in names else note._replace(doubt=None)


def check_photos(given: Path, packs: Iterable[Pack]) -> Note:
    """`given` is a photo, or a folder of them."""
    # Whatever its suffix: a photo that is skipped would seem to pass.
    photos = [Path(given.name)] if given.is_file() else image_files(given, any_suffix=True)
    files = [given] if given.is_file() else [given / photo for photo in photos]
    pairs = [pair for p in packs for pair in zip(photos, nearest_retained(files, p), strict=True)]
    if copies := [f"{photo} is {path}" for photo, (path, gap) in pairs if gap <= SAME_PHOTO]:
        raise Mismatch(f"photos in {given} are retained: {format_list(copies, 20)}")
    return Note(
        f"None of the {len(photos)} photos is retained: the closest differs by "
        f"{min(gap for _, (_, gap) in pairs):.1f} of 255, and a copy by {SAME_PHOTO:g} or less. "
        "This compared pixels only: it cannot see a crop, or another photo of the same person."
    )
