"""This module records requests on the day that they arrive, and lists them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from mome.base.errors import InputError, Problems, collect_errors
from mome.base.files import Json
from mome.base.progress import quietly, warn
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import Known, normalise
from mome.datasets.requests.reading import Request, warn_of_similar_names
from mome.datasets.scan import ScanResult
from mome.datasets.walk import is_image
from mome.service.forgetting import every_known_image, known_names, ledger_of, match_study_request
from mome.service.ledger import Ledger, today
from mome.service.ledger_file import LedgerEntry
from mome.service.photos import candidate_paths, images_at_paths
from mome.service.recording import available_scan, ledger_with_request, record
from mome.study.study import Study


def add_requests(root: Path, arguments: Sequence[str], received: date | None = None) -> list[Json]:
    """Record request files, identities and photos' paths, and describe what was recorded.

    Nothing is recorded unless every argument can be read. A request that is in the ledger already
    keeps its date of receipt, unless `received` corrects it.
    """
    if received and received.isoformat() > max(today(), date.today().isoformat()):
        raise InputError(f"--received: {received} is in the future. Correct it.", "future-date")
    study = Study(root, read_only=True)
    if study.lacks_data:
        with suppress(InputError):
            _ = Study(root).survey  # which generates or unpacks the images, where it can
    reader = _Reader(study, ledger_of(study, save=True), scan := available_scan(study))
    problems: list[str] = []
    for argument in arguments:
        with collect_errors(problems):
            reader.read(argument)
    if problems:
        raise Problems(problems)
    with Ledger.editing(study.home) as ledger:
        earlier = {id(entry) for entry in ledger.entries if not entry.drawn}
        record(study, ledger, scan, reader.names, reader.photos)
        entries = [(name, ledger.person(name)) for name in sorted(reader.names)]
        entries += [(photo.path, ledger.photo(photo.sha256)) for photo in sorted(reader.photos)]
        entries += [(path, ledger.photo_at(path)) for path in reader.recorded_paths]
        added = [(name, entry) for name, entry in entries if entry]
        for _, entry in added:
            if received or id(entry) not in earlier:
                entry.received = received.isoformat() if received else today()
    return [_describe(entry, name) for name, entry in added]


class _Reader:
    """This collects the people and photos that the arguments of `mome request add` name."""

    def __init__(self, study: Study, ledger: Ledger, scan: ScanResult) -> None:
        self._study, self._ledger, self._links = study, ledger, scan.links
        self._images = every_known_image(study, ledger, scan)
        self._everyone = known_names(ledger, scan, self._images)
        absent = {normalise(name) for name in study.settings.split.absent}
        self._known = Known(self._everyone, lambda name: ledger.forgets(absent, name))
        self.names: set[str] = set()
        self.photos: set[ImageRecord] = set()
        self.recorded_paths: list[str] = []  # of single photos that are in the ledger and gone

    def read(self, argument: str) -> None:
        study, name, file = self._study, normalise(argument), Path(argument)
        is_request_file = os.path.isfile(file) and not is_image(argument)  # noqa: PTH113
        if is_request_file and name in self._known:
            raise InputError(
                f"{argument!r} is both an identity and a file. Write ./{argument} for the file, or "
                "put the identity in a request file.",
                "ambiguous-argument",
            )
        if is_request_file:
            names, photos = match_study_request(
                study, self._everyone, self._images, self._links, file
            )
            self.names.update(names or ())
            self.photos.update(photos)
        elif name in self._known:
            warn_of_similar_names(Request(Path("The request"), {name: 1}, {}, False), self._known)
            self.names.add(name)
        else:
            self._read_photo(argument)

    def _read_photo(self, argument: str) -> None:
        root, absolute = self._study.image_root, str(Path(argument).absolute())
        matches = images_at_paths([argument, absolute], self._images, root)
        if len({tuple(photos) for photos in matches.values()}) > 1:
            raise InputError(
                f"{argument!r} is one photo from here, and another from {root}. Give it in full.",
                "ambiguous-argument",
            )
        if matches:
            self.photos.update(*matches.values())
        elif path := next(filter(self._ledger.photo_at, candidate_paths(argument, root)), None):
            self.recorded_paths.append(path)
        else:
            raise InputError(
                f"{argument!r} is not a request file, an identity or a photo of this study."
                f"{self._known.hint(normalise(argument))} Write it exactly as the data has it. If "
                "it is a person with no images, list them under split.absent.",
                "unknown-name",
            )


def list_requests(root: Path) -> list[Json]:
    """Describe every request, oldest first, including any in the request file that is unrecorded.

    The ledger holds only hashes, so a name is given only while the study holds it somewhere else.
    """
    study = Study(root, read_only=True)
    ledger = saved = ledger_of(study)
    images: list[ImageRecord] = []
    try:
        with quietly():
            images = every_known_image(study, saved, available_scan(study))
            ledger = ledger_with_request(study)
    except InputError as error:
        warn(f"Only the ledger's requests are listed: {error}", "request-unreadable")
    names = {id(ledger.photo(image.sha256)): image.path for image in images}
    for name in {*study.settings.split.absent, *(image.identity for image in images)}:
        names[id(ledger.person(name))] = normalise(name)
    recorded = {*saved.people, *saved.content.photos}
    requests = [
        _describe(entry, names.get(id(entry)), recorded=key in recorded)
        for key, entry in (ledger.people | ledger.content.photos).items()
        if not entry.drawn
    ]
    return sorted(requests, key=lambda row: (row["received"] or "unknown", row["name"] or ""))


def _describe(entry: LedgerEntry, name: str | None, *, recorded: bool = True) -> Json:
    status = "purged" if entry.purged else "honoured" if entry.honoured_by else "recorded"
    return {
        "name": name,
        "scope": "person" if entry.of is None else "photo",
        "received": entry.received or (entry.entered if recorded else None),
        "recorded": entry.entered if recorded else None,
        "photos": len(entry.images) if entry.of is None else 1,
        "status": status if recorded else "not recorded",
        "honoured_by": entry.honoured_by,
        "purged": entry.purged_on,
    }
