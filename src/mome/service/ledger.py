"""Each person and photo that a study has been asked to forget, as salted hashes; and its releases.

The salt is in the same file, so whoever holds it can test a guess at a name: it is private.
"""

import hmac
import os
import re
import secrets
import subprocess
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field

from mome.base.errors import InputError
from mome.base.files import Json, read_text, write_json, write_text
from mome.base.formats import Format
from mome.config.validation import validate_stored
from mome.datasets.boxes import overlaps
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import folded, normalise

LEDGER = Format("ledger", 2)
FOLDER = "ledger"
FILE = f"{FOLDER}/ledger.json"
MARKER, NOTICE = ".mome/has-ledger", f"{FOLDER}/README.md"
"""So that a lost ledger is not taken for an empty one: the first outlives the folder, and the
second, once committed, `git clean` and a clone."""

_NOTICE = """\
This study has a ledger of forgotten people, `ledger.json`. It is private, so git ignores it:
back it up. Commit this file, which keeps a clone that lacks it from training on them again.
"""


def hide_from_git(study: Path, name: str = FOLDER) -> None:
    """Keep git from committing the ledger, or another private folder, and DVC from deleting it.

    A checkout may remove a `.gitignore`, but not the repository's own list of exclusions. And
    `dvc exp apply` removes an untracked folder, ignored files and all, unless it holds a `.git`.
    """
    ignoring, everything = study / name / ".gitignore", "*\n!README.md\n"
    if everything not in (own := read_text(ignoring) if ignoring.is_file() else ""):
        write_text(ignoring, f"{own.rstrip()}\n{everything}".lstrip())
    if not (study / name / ".git").exists():
        (study / name / ".git").mkdir(exist_ok=True)
    with suppress(OSError, subprocess.CalledProcessError):  # no git, or no repository
        query = ["git", "rev-parse", "--git-path", "info/exclude", "--show-prefix"]
        said = subprocess.run(query, cwd=study, capture_output=True, text=True, check=True).stdout
        file, prefix = said.split("\n")[:2]
        folder = "/" + re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + name
        rules = os.fsencode(f"\n{folder}/*\n!{folder}/README.md\n")
        (study / file).parent.mkdir(exist_ok=True)
        with (study / file).open("a+b") as excluded:
            excluded.seek(0)
            excluded.write(b"" if rules in excluded.read() else rules)


def today() -> str:
    return datetime.now(UTC).date().isoformat()


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class LedgerEntry(_Stored):
    """One request: for all of a person's photos, or for a single photo."""

    entered: str
    folded: str  # of their name without case, accents or leading zeros
    purged: bool = False
    drawn: bool = False  # at random, and not named in a request
    images: list[str] = Field(default_factory=list)  # of their files' digests
    copies: list[str] = Field(default_factory=list)  # of the paths at which others had those
    of: str | None = None  # for a single photo: the hash of the identity that it was filed under
    purged_on: str | None = None
    withdrew: list[str] | None = None  # the releases that saw them; format 1 did not say
    honoured_by: str | None = None  # the first release in use that did not


class ReleaseRecord(_Stored):
    digest: str
    data: list[str]  # the digests of its lists of images; none, once it is purged
    built: str
    withdrawn: str | None = None
    tested: list[str] | None = None  # a short hash of each test identity
    comparison: Json | None = None  # with the release before it


class LedgerContent(_Stored):
    salt: str = Field(pattern="^[0-9a-f]{64}$")
    people: dict[str, LedgerEntry]
    releases: list[ReleaseRecord]
    distinct: list[str] = Field(default_factory=list)  # names and places that are not theirs
    photos: dict[str, LedgerEntry] = Field(default_factory=dict)


class Ledger:
    def __init__(self, content: LedgerContent) -> None:
        self.content = content
        self._salt = bytes.fromhex(content.salt)
        self._index()

    def _index(self) -> None:
        people = sorted(self.entries, key=lambda person: not person.purged)
        self._images: dict[str, list[LedgerEntry]] = defaultdict(list)
        for person in people:
            for image in person.images:
                self._images[image].append(person)
        self._copies = {path for person in people for path in person.copies}
        self._folded = {person.folded for person in people}
        self._distinct = set(self.content.distinct)
        self._names: dict[str, LedgerEntry | None] = {}

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        return cls(validate_stored(LedgerContent, LEDGER.read_json(path), path))

    @classmethod
    def of(cls, study: Path) -> "Ledger":
        """An empty one, if the study has never had any."""
        if (study / FILE).exists():
            return cls.read(study / FILE)
        if markers := [name for name in (MARKER, NOTICE) if (study / name).exists()]:
            raise InputError(
                f"{study / FILE} is missing, and without it the people of earlier requests would "
                f"be trained on again. Restore it; or, to start a new one, remove "
                f"{' and '.join(markers)}."
            )
        return cls.empty()

    @classmethod
    def empty(cls) -> "Ledger":
        return cls(LedgerContent(salt=secrets.token_hex(32), people={}, releases=[]))

    @classmethod
    @contextmanager
    def editing(cls, study: Path) -> Iterator["Ledger"]:
        """Saved, whole, only if the block finishes and has changed it."""
        (study / FOLDER).mkdir(mode=0o700, exist_ok=True)
        hide_from_git(study)
        with FileLock(study / FOLDER / ".lock"):
            ledger = cls.of(study)
            before = ledger.content.model_dump()
            yield ledger
            if (after := ledger.content.model_dump()) != before:
                write_json(study / FILE, LEDGER.stamp(after))
                (study / FILE).chmod(0o600)
            if (study / FILE).exists():
                write_text(study / MARKER, "")
                write_text(study / NOTICE, _NOTICE)

    @property
    def people(self) -> dict[str, LedgerEntry]:
        return self.content.people

    @property
    def entries(self) -> list[LedgerEntry]:
        """The people, and the single photos."""
        return [*self.people.values(), *self.content.photos.values()]

    def copy(self) -> "Ledger":
        return Ledger(self.content.model_copy(deep=True))

    def only(self, entries: Container[LedgerEntry]) -> "Ledger":
        people, photos = (
            {key: entry for key, entry in own.items() if entry in entries}
            for own in (self.people, self.content.photos)
        )
        return Ledger(self.content.model_copy(update={"people": people, "photos": photos}))

    def _hash(self, kind: str, text: str) -> str:
        message = f"{kind}:{text}".encode(errors="surrogateescape")
        return hmac.digest(self._salt, message, "sha256").hex()

    def person(self, name: str) -> LedgerEntry | None:
        if self.people and name not in self._names:
            self._names[name] = self.people.get(self._hash("identity", normalise(name)))
        return self._names.get(name)

    def forgets(self, named: Container[str], name: str) -> bool:
        """Whether this is one of the ledger's people, or among those normalised names."""
        return normalise(name) in named or bool(self.person(name))

    def resembles(self, name: str) -> bool:
        """Whether this could be one of them written another way, and is not known not to be."""
        return (
            self.has_folded(folded(name) or name)
            and not self.person(name)
            and self._hash("identity", normalise(name)) not in self._distinct
        )

    def has_folded(self, key: str) -> bool:
        return bool(self.people) and self._hash("folded", key) in self._folded

    def is_coincidence(self, key: str, place: str) -> bool:
        """Whether the user has said that this place only happens to hold that folded name."""
        return self._hash("place", f"{key}/{place}") in self._distinct

    def note_coincidences(self, seen: Iterable[tuple[str, str]]) -> None:
        self._note_distinct(self._hash("place", f"{key}/{place}") for key, place in seen)

    def _note_distinct(self, hashes: Iterable[str]) -> None:
        self._distinct.update(list(hashes))
        self.content.distinct = sorted(self._distinct)

    def mark_distinct(self, names: Iterable[str]) -> None:
        alike = (self._hash("identity", normalise(name)) for name in names if self.resembles(name))
        self._note_distinct(alike)

    def owner(self, sha256: str) -> LedgerEntry | None:
        """The entry that bars the photo with this digest; a purged one, if there are several."""
        return next(iter(self._owners(sha256)), None)

    def _owners(self, sha256: str) -> list[LedgerEntry]:
        return self._images.get(self._hash("image", sha256), []) if self._images else []

    def covering(self, image: ImageRecord) -> list[LedgerEntry]:
        """Each entry that bars an image, by its identity or by its digest."""
        return [*filter(None, [self.person(image.identity)]), *self._owners(image.sha256)]

    def covers(self, image: ImageRecord) -> bool:
        return bool(self.covering(image))

    def photo(self, sha256: str) -> LedgerEntry | None:
        """The entry of a photo that was asked for singly."""
        return self.content.photos.get(self._hash("image", sha256)) if self.content.photos else None

    def photos_at(self, path: str) -> list[LedgerEntry]:
        """The single photos that were at this path, relative to the folder of images."""
        keys = {self._hash("path", unicodedata.normalize(form, path)) for form in ("NFC", "NFD")}
        return [one for one in self.content.photos.values() if not keys.isdisjoint(one.copies)]

    def photo_at(self, path: str) -> LedgerEntry | None:
        return next(iter(self.photos_at(path)), None)

    def photos_of(self, name: str) -> list[LedgerEntry]:
        """The single photos that were filed under this identity."""
        key = self._hash("identity", normalise(name))
        return [one for one in self.content.photos.values() if one.of == key]

    def had_copy_at(self, path: str) -> bool:
        return bool(self._copies) and self._hash("path", path) in self._copies

    def is_purged(self, name: str) -> bool:
        return bool((person := self.person(name)) and person.purged)

    def crops_not_to_cut(self, images: list[ImageRecord]) -> set[str]:
        theirs = (i for i in images if self.is_purged(i.identity) or self.had_copy_at(i.path))
        return {i.path for i in theirs} | {i.path for _, i in overlaps(images, self.is_purged)}

    def add_requests(
        self, people: Iterable[tuple[str, Iterable[str], Iterable[str]]]
    ) -> list[LedgerEntry]:
        """Each is a name, the digests of their files, and the paths of copies of those."""
        entered = []
        for name, digests, copies in people:
            key = self._hash("identity", normalise(name))
            spelling = self._hash("folded", folded(name) or name)
            new = LedgerEntry(entered=today(), folded=spelling, withdrew=[])
            entered.append(self._extended(self.people.setdefault(key, new), digests, copies))
        self.content.people = dict(sorted(self.people.items()))  # their order would hint at names
        self._index()
        return entered

    def add_photo_requests(
        self, photos: Iterable[tuple[ImageRecord, Iterable[str], Iterable[str]]]
    ) -> None:
        """Each is a photo, the digests that go with it, and every path at which those are."""
        for photo, digests, paths in photos:
            of = self._hash("identity", normalise(photo.identity))
            new = LedgerEntry(entered=today(), folded="", of=of, withdrew=[])
            entry = self.content.photos.setdefault(self._hash("image", photo.sha256), new)
            self._extended(entry, digests, paths)
        self.content.photos = dict(sorted(self.content.photos.items()))
        self._index()

    def _extended(
        self, entry: LedgerEntry, digests: Iterable[str], paths: Iterable[str]
    ) -> LedgerEntry:
        entry.images = sorted({*entry.images, *(self._hash("image", d) for d in digests)})
        entry.copies = sorted({*entry.copies, *(self._hash("path", p) for p in paths)})
        return entry

    def remove(self, names: Iterable[str]) -> None:
        """Each is an identity, or else a single photo's path."""
        keys = {name: self._hash("identity", normalise(name)) for name in names}
        photos = {n: self.photos_at(n) for n, key in keys.items() if key not in self.people}
        if absent := [name for name, found in photos.items() if not found]:
            raise InputError(
                f"{', '.join(map(repr, absent))}: not in the ledger. It holds only hashes, so "
                "write each identity, or photo's path, exactly as the data had it."
            )
        for key in set(keys.values()):
            self.people.pop(key, None)
        leaving = [one for found in photos.values() for one in found]
        self.content.photos = {k: p for k, p in self.content.photos.items() if p not in leaving}
        self._index()

    def add_release(self, digest: str, data: list[str]) -> None:
        """One that was purged, and has been built again, starts afresh."""
        self.content.releases = [r for r in self.content.releases if r.digest != digest or r.data]
        if release := self.release(digest):
            # The same photos under other names can give the same weights.
            release.data = sorted({*release.data, *data})
        else:
            self.content.releases.append(ReleaseRecord(digest=digest, data=data, built=today()))

    def release(self, digest: str) -> ReleaseRecord | None:
        return next((one for one in self.content.releases if one.digest == digest), None)

    def short_hashes(self, names: Iterable[str]) -> list[str]:
        """Enough of a hash of each identity to tell whether two sets of people are the same."""
        return sorted({self._hash("test", normalise(name))[:12] for name in names})

    def update_withdrawals(
        self, seen: Callable[[list[str]], Iterable[ImageRecord]], in_use: str | None
    ) -> None:
        """Withdraw each release that saw an entry, and note which first honoured each entry.

        `seen` gives the images of a release's lists, and `in_use` is the study's present release.
        """
        for release in (release for release in self.content.releases if release.data):
            images = set(seen(release.data) if self.entries else ())
            saw = {id(entry): entry for image in images for entry in self.covering(image)}
            if images or not self.entries:
                release.withdrawn = (release.withdrawn or today()) if saw else None
            for entry in saw.values():
                if entry.withdrew is not None and release.digest not in entry.withdrew:
                    entry.withdrew.append(release.digest)
            if release.digest == in_use and not saw:
                for entry in self.entries:
                    entry.honoured_by = entry.honoured_by or in_use
