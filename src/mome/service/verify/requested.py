"""These checks look for a request's people and photos among the retained images."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problem, Problems, format_list
from mome.base.files import digest_file
from mome.base.progress import quietly
from mome.certify.absence import SAME_PHOTO, near_matches, nearest_retained
from mome.certify.replay import Mismatch
from mome.config.params import load_settings
from mome.datasets.layouts.reading import image_root, try_read
from mome.datasets.listing import image_files
from mome.datasets.manifest import ImageRecord, identities_of
from mome.datasets.names import Known, folded, has_letters, normalise
from mome.datasets.pack import Pack
from mome.datasets.requests.reading import column_if_present, parse_request
from mome.datasets.source import Source
from mome.service.evidence import saved_ledger
from mome.service.kept_releases import Archive
from mome.service.ledger import Ledger
from mome.service.name_matches import find_name_matches
from mome.service.photos import candidate_paths, images_at_paths
from mome.service.verify.record import Doubt


class Note(NamedTuple):
    """A note is one line under the verdict."""

    text: str
    doubt: Doubt | None = None  # why the release should not pass


class _StudyRecords:
    """This knows every name and photo that a study has had. It opens only requested photos."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.settings = folder, load_settings(folder / "params.yaml")
        self.ledger = saved_ledger(folder)
        self.root = image_root(folder, self.settings.data, replaying=True)

    @cached_property
    def images(self) -> list[ImageRecord]:
        """These are the images that its releases trained on, and those in its data now."""
        data = (digest for release in self.ledger.content.releases for digest in release.data)
        images = list(Archive(self._folder).seen(data))
        cache = DigestCache(self._folder / ".mome/images.json", read_only=True)
        with suppress(InputError), quietly():
            images += try_read(Source(self.root, self.settings.data, cache, self._folder))[0]
        return images

    def unknown_names(self, names: Iterable[str]) -> list[str]:
        absent = set(map(normalise, self.settings.split.absent))
        left = [name for name in names if name not in absent and not self.ledger.person(name)]
        known = set(map(normalise, identities_of(self.images))) if left else set()
        return [name for name in left if name not in known]

    def copies(self, path: str, among: Sequence[ImageRecord]) -> list[ImageRecord] | None:
        """Return the copies of a photo among these images, or `None` if the path is unknown."""
        entries = [
            e
            for reading in candidate_paths(path, self.root)
            for e in self.ledger.photos_at(reading)
        ]
        photos = [] if entries else images_at_paths([path], self.images, self.root).get(path, [])
        if not entries and not photos:
            return None
        files = (self.root / image.path for image in photos if not image.sha256)
        digests = {i.sha256 for i in photos} | {digest_file(f) for f in files if f.is_file()}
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
    """Fail if the request names anything that is retained. A study's settings and ledger apply."""
    records = _StudyRecords(study) if study else None
    ledger = records.ledger if records else Ledger.empty()
    if records and column is None:
        column = column_if_present(request, records.settings.split.column)
    known = Known(identities_of(images), lambda name: bool(ledger.person(name)))
    # No requested name should match here, so a wrong guess at the column would look like a pass.
    asked = parse_request(request, known, every_column=True, column=column, photos=True)
    names, paths = sorted(asked.names), sorted(asked.photos)
    notes = list(_check_names(request, names, images, ledger, coincidences)) if names else []
    if paths:
        notes += _check_paths(request, paths, images, records, coincidences)
    if records and (unknown := records.unknown_names(names)):
        notes += (_never_knew(name, coincidences) for name in unknown)
    return notes


def _doubt(text: str, doubt: Doubt, requested: str, coincidences: Collection[str]) -> Note:
    """Raise a doubt about a requested name or path, unless the user has already checked it."""
    if folded(requested) in map(folded, coincidences):
        return Note(f"{text} You confirmed that this is nobody who is retained.")
    option = f"--coincidence={shlex.quote(requested)}"
    return Note(f"{text} Correct the request or, if it is right, add: {option}", doubt)


def _never_knew(requested: str, coincidences: Collection[str]) -> Note:
    return _doubt(f"This study never had {requested!r}.", "unknown_name", requested, coincidences)


def _near(requested: str, retained: Iterable[str], coincidences: Collection[str]) -> Note:
    text = f"Near match: requested {requested!r}, retained {format_list(map(repr, retained))}."
    return _doubt(text, "near_match", requested, coincidences)


def _check_paths(
    request: Path,
    paths: Sequence[str],
    images: Sequence[ImageRecord],
    study: _StudyRecords | None,
    coincidences: Collection[str],
) -> Iterator[Note]:
    copies = {path: study.copies(path, images) for path in paths} if study else {}
    filed = images_at_paths(paths, images, study.root if study else None)
    retained = {path: filed.get(path) or copies.get(path) for path in paths}
    if present := [f"{path} (as {photos[0].path})" for path, photos in retained.items() if photos]:
        raise Mismatch(
            f"{request} names retained photos: {format_list(present, 20)}", "photo-retained"
        )
    compared = "paths and files" if study else "paths"
    yield Note(
        f"None of the {len(paths)} requested photos ({format_list(paths, 3)}) is retained. This "
        f"compared {compared} only: --images finds a copy that was saved again."
    )
    spelt = {folded(image.path): image.path for image in images}
    for path in paths:
        near = [spelt[key] for key in map(folded, candidate_paths(path)) if key in spelt]
        if near and copies.get(path) is None:
            yield _near(path, near[:1], coincidences)
    yield from (_never_knew(path, coincidences) for path in copies if copies[path] is None)


def _check_names(
    request: Path,
    requested: Sequence[str],
    images: Sequence[ImageRecord],
    ledger: Ledger,
    coincidences: Collection[str],
) -> Iterator[Note]:
    retained = identities_of(images)
    if present := format_list(sorted(set(map(normalise, retained)).intersection(requested)), 20):
        raise Mismatch(f"{request} names identities that are retained: {present}", "name-retained")

    near = near_matches(requested, retained)
    names = {
        folded(name): name for name in requested if folded(name) not in map(folded, coincidences)
    }
    doubts: dict[str, list[str]] = {}
    for match in find_name_matches(images, requested):
        if (
            not match.likely
            or match.name not in names
            or ledger.is_coincidence(match.name, match.place)
        ):
            continue
        name = names[match.name]
        person = ledger.person(name)
        if match.kind == "folder" or (match.kind == "file" and not (person and person.images)):
            doubts.setdefault(name, []).append(match.place)
        elif (match.kind == "identity" or has_letters(name)) and match.place not in near.get(
            name, []
        ):
            near.setdefault(name, []).append(match.place)
    if doubts:
        raise Problems(
            Problem(
                f"{request} names {name!r}, and so do the retained images in {format_list(places)}"
                f". If those do not show that person, add: --coincidence={shlex.quote(name)}",
                "name-in-path",
            )
            for name, places in doubts.items()
        )
    yield Note(
        f"None of the {len(requested)} requested identities ({format_list(requested, 3)}) is "
        "retained. This compared names only, so it misses anyone filed under another name."
    )
    yield from (_near(name, spellings, coincidences) for name, spellings in near.items())


def check_photos(given: Path, packs: Iterable[Pack]) -> Note:
    """Fail if a photo, or any photo in a folder, is a copy of a retained image."""
    # Every file is read, whatever its suffix, because a skipped photo would seem to pass.
    photos = [Path(given.name)] if given.is_file() else image_files(given, any_suffix=True)
    files = [given] if given.is_file() else [given / photo for photo in photos]
    pairs = [pair for p in packs for pair in zip(photos, nearest_retained(files, p), strict=True)]
    if copies := [f"{photo} is {path}" for photo, (path, gap) in pairs if gap <= SAME_PHOTO]:
        raise Mismatch(
            f"photos in {given} are retained: {format_list(copies, 20)}", "photo-retained"
        )
    return Note(
        f"None of the {len(photos)} photos is retained: the closest differs by "
        f"{min(gap for _, (_, gap) in pairs):.1f} of 255, and a copy by {SAME_PHOTO:g} or less. "
        "This compared pixels only: it cannot see a crop, or another photo of the same person."
    )
