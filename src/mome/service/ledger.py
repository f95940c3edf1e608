"""The ledger records each person and photo that a study was asked to forget, and its releases.

It holds salted hashes instead of names. The salt is in the same file, so whoever has the file can
test a guess at a name, and the file must stay private.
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

from mome.base.errors import InputError
from mome.base.files import read_text, write_text
from mome.datasets.boxes import overlaps
from mome.datasets.exposure import saw_forgotten
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import folded, normalise
from mome.datasets.scan import PurgedImages
from mome.datasets.walk import SUFFIXES, is_image
from mome.service.ledger_file import (
    LedgerContent,
    LedgerEntry,
    ReleaseRecord,
    read_ledger,
    write_ledger,
)
from mome.study.policy import LEDGER_FILE, LEDGER_MARKERS

FOLDER, FILE = "ledger", LEDGER_FILE
MARKER, NOTICE = LEDGER_MARKERS

_NOTICE = """\
This study has a ledger of forgotten people, `ledger.json`. It is private, so git ignores it:
back it up. Commit this file, which keeps a clone that lacks it from training on them again.
"""


def hide_from_git(study: Path, name: str = FOLDER) -> None:
    """Keep git from committing the ledger, or another private folder, and DVC from deleting it.

    A checkout may remove a `.gitignore`, but not the repository's own list of exclusions. And
    `dvc exp apply` removes an untracked folder, ignored files and all, unless it holds a `.git`.
    """
    gitignore, everything = study / name / ".gitignore", "*\n!README.md\n"
    if everything not in (text := read_text(gitignore) if gitignore.is_file() else ""):
        write_text(gitignore, f"{text.rstrip()}\n{everything}".lstrip())
    if not (study / name / ".git").exists():
        (study / name / ".git").mkdir(exist_ok=True)
    with suppress(OSError, subprocess.CalledProcessError):  # there may be no git, or no repository
        query = ["git", "rev-parse", "--git-path", "info/exclude", "--show-prefix"]
        reply = subprocess.run(query, cwd=study, capture_output=True, text=True, check=True).stdout
        file, prefix = reply.split("\n")[:2]
        folder = "/" + re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + name
        rules = os.fsencode(f"\n{folder}/*\n!{folder}/README.md\n")
        (study / file).parent.mkdir(exist_ok=True)
        with (study / file).open("a+b") as excluded:
            excluded.seek(0)
            excluded.write(b"" if rules in excluded.read() else rules)


def today() -> str:
    return datetime.now(UTC).date().isoformat()


class Ledger(PurgedImages):
    def __init__(self, content: LedgerContent) -> None:
        self.content = content
        self._salt = bytes.fromhex(content.salt)
        self._index()

    def _index(self) -> None:
        entries = sorted(self.entries, key=lambda entry: not entry.purged)
        self._images: dict[str, list[LedgerEntry]] = defaultdict(list)
        for entry in entries:
            for image in entry.images:
                self._images[image].append(entry)
        self._copies = {path for entry in entries for path in entry.copies}
        self._folded = {entry.folded for entry in entries}
        self._distinct = set(self.content.distinct)
        self._names: dict[str, LedgerEntry | None] = {}

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        return cls(read_ledger(path))

    @classmethod
    def of(cls, study: Path) -> "Ledger":
        """Read a study's ledger, or return an empty one if the study has never had any."""
        if (study / FILE).exists():
            return cls.read(study / FILE)
        if markers := [name for name in LEDGER_MARKERS if (study / name).exists()]:
            raise InputError(
                f"{study / FILE} is missing, and without it the people of earlier requests would "
                f"be trained on again. Restore it; or, to start a new one, remove "
                f"{' and '.join(markers)}.",
                "ledger-missing",
            )
        return cls.empty()

    @classmethod
    def empty(cls) -> "Ledger":
        return cls(LedgerContent(salt=secrets.token_hex(32), people={}, releases=[]))

    @classmethod
    @contextmanager
    def editing(cls, study: Path) -> Iterator["Ledger"]:
        """Lock a study's ledger, and save it if the block finishes and has changed it."""
        (study / FOLDER).mkdir(mode=0o700, exist_ok=True)
        hide_from_git(study)
        with FileLock(study / FOLDER / ".lock"):
            ledger = cls.of(study)
            before = ledger.content.model_dump()
            yield ledger
            if ledger.content.model_dump() != before:
                write_ledger(study / FILE, ledger.content)
            if (study / FILE).exists():
                write_text(study / MARKER, "")
                write_text(study / NOTICE, _NOTICE)

    @property
    def people(self) -> dict[str, LedgerEntry]:
        return self.content.people

    @property
    def entries(self) -> list[LedgerEntry]:
        """These are the requests for whole people, followed by those for single photos."""
        return [*self.people.values(), *self.content.photos.values()]

    @property
    def list_digests(self) -> list[str]:
        """These are the digests of the lists of images that its releases trained on."""
        return [digest for release in self.content.releases for digest in release.data]

    @property
    def perceptual_hashes(self) -> list[str]:
        return sorted({value for entry in self.entries for value in entry.perceptual})

    def copy(self) -> "Ledger":
        return Ledger(self.content.model_copy(deep=True))

    def only(self, entries: Container[LedgerEntry]) -> "Ledger":
        """Return a view in which these entries are the only requests."""
        people, photos = (
            {key: entry for key, entry in table.items() if entry in entries}
            for table in (self.people, self.content.photos)
        )
        return Ledger(self.content.model_copy(update={"people": people, "photos": photos}))

    def _hash(self, kind: str, text: str) -> str:
        message = f"{kind}:{text}".encode(errors="surrogateescape")
        return hmac.digest(self._salt, message, "sha256").hex()

    def _name_hash(self, name: str) -> str:
        return self._hash("identity", normalise(name))

    def person(self, name: str) -> LedgerEntry | None:
        if self.people and name not in self._names:
            self._names[name] = self.people.get(self._name_hash(name))
        return self._names.get(name)

    def forgets(self, named: Container[str], name: str) -> bool:
        """Return whether this person is in the ledger, or among the normalised names given."""
        return normalise(name) in named or bool(self.person(name))

    def resembles(self, name: str) -> bool:
        """Return whether this may be a forgotten person's name, written another way."""
        return (
            self.has_folded(folded(name) or name)
            and not self.person(name)
            and self._name_hash(name) not in self._distinct
        )

    def has_folded(self, key: str) -> bool:
        return bool(self.people) and self._hash("folded", key) in self._folded

    def is_coincidence(self, key: str, place: str) -> bool:
        """Return whether the user has said that this place holds that folded name by chance."""
        return self._hash("place", f"{key}/{place}") in self._distinct

    def mark_coincidences(self, matches: Iterable[tuple[str, str]]) -> None:
        self._add_distinct([self._hash("place", f"{key}/{place}") for key, place in matches])

    def mark_distinct(self, names: Iterable[str]) -> None:
        self._add_distinct([self._name_hash(name) for name in names if self.resembles(name)])

    def is_dismissed(self, doubt: str) -> bool:
        """Return whether the user has answered this doubt by saying that it is someone else."""
        return self._hash("doubt", doubt) in self._distinct

    def dismiss(self, doubts: Iterable[str]) -> None:
        self._add_distinct([self._hash("doubt", doubt) for doubt in doubts])

    def _add_distinct(self, hashes: list[str]) -> None:
        self._distinct.update(hashes)
        self.content.distinct = sorted(self._distinct)

    def owner(self, sha256: str) -> LedgerEntry | None:
        """Return an entry that forgets the photo with this digest, preferring a purged one."""
        return next(iter(self._owners(sha256)), None)

    def _owners(self, sha256: str) -> list[LedgerEntry]:
        return self._images.get(self._hash("image", sha256), []) if self._images else []

    def covering(self, image: ImageRecord) -> list[LedgerEntry]:
        """Return each entry that forgets an image, by its identity or by its digest."""
        return [*filter(None, [self.person(image.identity)]), *self._owners(image.sha256)]

    def covers(self, image: ImageRecord) -> bool:
        return bool(self.covering(image))

    def photo(self, sha256: str) -> LedgerEntry | None:
        """Return the request for this single photo, if there was one."""
        return self.content.photos.get(self._hash("image", sha256)) if self.content.photos else None

    def photos_at(self, path: str) -> list[LedgerEntry]:
        """Return the requests for single photos at this path, relative to the folder of images."""
        keys = {self._hash("path", unicodedata.normalize(form, path)) for form in ("NFC", "NFD")}
        return [entry for entry in self.content.photos.values() if keys & set(entry.copies)]

    def photo_at(self, path: str) -> LedgerEntry | None:
        return next(iter(self.photos_at(path)), None)

    def photos_of(self, name: str) -> list[LedgerEntry]:
        """Return the requests for single photos that were filed under this identity."""
        key = self._name_hash(name)
        return [entry for entry in self.content.photos.values() if entry.of == key]

    def had_copy_at(self, path: str) -> bool:
        return bool(self._copies) and self._hash("path", path) in self._copies

    def is_purged(self, name: str) -> bool:
        return bool((person := self.person(name)) and person.purged)

    def is_purged_photo(self, sha256: str) -> bool:
        return bool((owner := self.owner(sha256)) and owner.purged)

    def may_be_deleted(self, image: ImageRecord) -> bool:
        # A manifest that leaves out suffixes no longer shows which one a deleted copy had.
        suffixes = () if is_image(image.path) else (*SUFFIXES, *map(str.upper, SUFFIXES))
        paths = (image.path + suffix for suffix in ("", *suffixes))
        return bool(self.person(image.identity)) or any(map(self.had_copy_at, paths))

    def crops_not_to_cut(self, images: list[ImageRecord]) -> set[str]:
        theirs = (i for i in images if self.is_purged(i.identity) or self.had_copy_at(i.path))
        return {i.path for i in theirs} | {i.path for _, i in overlaps(images, self.is_purged)}

    def add_requests(
        self, people: Iterable[tuple[str, Iterable[str], Iterable[str]]]
    ) -> list[LedgerEntry]:
        """Add people, each given as a name, their photos' digests, and the paths of copies."""
        entries = []
        for name, digests, copies in people:
            spelling = self._hash("folded", folded(name) or name)
            new = LedgerEntry(entered=today(), folded=spelling, withdrew=[])
            entries.append(self.people.setdefault(self._name_hash(name), new))
            self._extend(entries[-1], digests, copies)
        self.content.people = dict(sorted(self.people.items()))  # their order would hint at names
        self._index()
        return entries

    def add_photo_requests(
        self, photos: Iterable[tuple[ImageRecord, Iterable[str], Iterable[str]]]
    ) -> None:
        """Add single photos, each with the digests that go with it and all of their paths."""
        for photo, digests, paths in photos:
            identity = self._name_hash(photo.identity)
            new = LedgerEntry(entered=today(), folded="", of=identity, withdrew=[])
            entry = self.content.photos.setdefault(self._hash("image", photo.sha256), new)
            self._extend(entry, digests, paths)
        self.content.photos = dict(sorted(self.content.photos.items()))
        self._index()

    def _extend(self, entry: LedgerEntry, digests: Iterable[str], paths: Iterable[str]) -> None:
        entry.images = sorted({*entry.images, *(self._hash("image", d) for d in digests)})
        entry.copies = sorted({*entry.copies, *(self._hash("path", p) for p in paths)})

    def remove(self, names: Iterable[str]) -> None:
        """Retract requests. Each name is an identity, or else the path of a single photo."""
        keys = {name: self._name_hash(name) for name in names}
        photos = {n: self.photos_at(n) for n, key in keys.items() if key not in self.people}
        if absent := [name for name, entries in photos.items() if not entries]:
            raise InputError(
                f"{', '.join(map(repr, absent))}: not in the ledger. It holds only hashes, so "
                "write each identity, or photo's path, exactly as the data had it.",
                "not-in-ledger",
            )
        for key in keys.values():
            self.people.pop(key, None)
        leaving = [entry for entries in photos.values() for entry in entries]
        self.content.photos = {k: p for k, p in self.content.photos.items() if p not in leaving}
        self._index()

    def add_release(self, digest: str, data: list[str]) -> ReleaseRecord:
        """Record a release. One that was purged and has been built again gets a new record."""
        self.content.releases = [r for r in self.content.releases if r.digest != digest or r.data]
        if (release := self.release(digest)) is None:
            release = ReleaseRecord(digest=digest, data=data, built=today())
            self.content.releases.append(release)
        elif not set(data) <= set(release.data):
            # The same photos under other names can give the same weights.
            release.data = sorted({*release.data, *data})
        return release

    def release(self, digest: str) -> ReleaseRecord | None:
        return next((record for record in self.content.releases if record.digest == digest), None)

    def short_hashes(self, names: Iterable[str]) -> list[str]:
        """Return enough of each name's hash to tell whether two sets of people are the same."""
        return sorted({self._hash("test", normalise(name))[:12] for name in names})

    def update_withdrawals(
        self, images_of: Callable[[str], Iterable[ImageRecord] | None], in_use: str | None
    ) -> set[str]:
        """Withdraw each release that may have seen an entry, and note which first honoured each.

        `images_of` finds a list of images by its digest, and `in_use` is the digest of the current
        release. This returns the digests of those withdrawn only because a list is gone.
        """
        uncertain = set()
        for release in (release for release in self.content.releases if release.data):
            if not self.entries:
                release.withdrawn = None
                continue
            exposure = saw_forgotten(map(images_of, release.data), self.covers)
            release.withdrawn = (release.withdrawn or today()) if exposure else None
            for entry in (entry for image in exposure.images for entry in self.covering(image)):
                if entry.withdrew is not None and release.digest not in entry.withdrew:
                    entry.withdrew.append(release.digest)
            if exposure.answer == "unknown":
                uncertain.add(release.digest)
            elif release.digest == in_use and not exposure:
                for entry in self.entries:
                    entry.honoured_by = entry.honoured_by or in_use
        return uncertain.difference(*(entry.withdrew or () for entry in self.entries))
