"""Everyone whom a study has ever been asked to forget, as salted hashes.

The salt is in the same file, so whoever holds it can test a guess at a name: it is private.
"""

import hmac
import os
import re
import secrets
import subprocess
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field

from mome.base.errors import InputError
from mome.base.files import write_json, write_text
from mome.base.formats import Format
from mome.config.validation import validate_stored
from mome.datasets.names import folded, normalise

LEDGER = Format("ledger", 1)
FOLDER = "ledger"
FILE = f"{FOLDER}/ledger.json"
MARKER, NOTICE = ".mome/has-ledger", f"{FOLDER}/README.md"
"""So that a lost ledger is not taken for an empty one: the first outlives the folder, and the
second, once committed, `git clean` and a clone."""

_NOTICE = """\
This study has a ledger of forgotten people, `ledger.json`. It is private, so git ignores it:
back it up. Commit this file, which keeps a clone that lacks it from training on them again.
"""


def hide_from_git(study: Path) -> None:
    """Keep git from committing the ledger, and DVC from deleting it.

    A checkout may remove a `.gitignore`, but not the repository's own list of exclusions. And
    `dvc exp apply` removes an untracked folder, ignored files and all, unless it holds a `.git`.
    """
    write_text(study / FOLDER / ".gitignore", "*\n!README.md\n")
    (study / FOLDER / ".git").mkdir(exist_ok=True)
    with suppress(OSError, subprocess.CalledProcessError):  # no git, or no repository
        query = ["git", "rev-parse", "--git-path", "info/exclude", "--show-prefix"]
        said = subprocess.run(query, cwd=study, capture_output=True, text=True, check=True).stdout
        file, prefix = said.split("\n")[:2]
        folder = "/" + re.sub(r"[][*?\\]", r"\\\g<0>", prefix) + FOLDER
        rules = os.fsencode(f"\n{folder}/*\n!{folder}/README.md\n")
        (study / file).parent.mkdir(exist_ok=True)
        with (study / file).open("a+b") as excluded:
            excluded.seek(0)
            excluded.write(b"" if rules in excluded.read() else rules)


def today() -> str:
    return datetime.now(UTC).date().isoformat()


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Person(_Stored):
    entered: str
    folded: str  # of their name without case, accents or leading zeros
    purged: bool = False
    drawn: bool = False  # at random, and not named in a request
    images: list[str] = Field(default_factory=list)  # of their files' digests
    copies: list[str] = Field(default_factory=list)  # of the paths at which others had those


class Built(_Stored):
    digest: str
    data: list[str]
    built: str
    withdrawn: str | None = None


class Content(_Stored):
    salt: str = Field(pattern="^[0-9a-f]{64}$")
    people: dict[str, Person]
    releases: list[Built]
    distinct: list[str] = Field(default_factory=list)  # names and places that are not theirs


class Ledger:
    def __init__(self, content: Content) -> None:
        self.content = content
        self._salt = bytes.fromhex(content.salt)
        self._index()

    def _index(self) -> None:
        people = sorted(self.people.values(), key=lambda person: person.purged)
        self._images = {image: person for person in people for image in person.images}
        self._copies = {path for person in people for path in person.copies}
        self._folded = {person.folded for person in people}
        self._distinct = set(self.content.distinct)
        self._names: dict[str, Person | None] = {}

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        return cls(validate_stored(Content, LEDGER.read_json(path), path))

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
        return cls(Content(salt=secrets.token_hex(32), people={}, releases=[]))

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
    def people(self) -> dict[str, Person]:
        return self.content.people

    def _hash(self, kind: str, text: str) -> str:
        message = f"{kind}:{text}".encode(errors="surrogateescape")
        return hmac.digest(self._salt, message, "sha256").hex()

    def person(self, name: str) -> Person | None:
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

    def set_apart(self, names: Iterable[str]) -> None:
        alike = (self._hash("identity", normalise(name)) for name in names if self.resembles(name))
        self._note_distinct(alike)

    def owner(self, sha256: str) -> Person | None:
        """Whose photo has this digest."""
        return self._images.get(self._hash("image", sha256)) if self._images else None

    def had_copy_at(self, path: str) -> bool:
        return bool(self._copies) and self._hash("path", path) in self._copies

    def enter(self, people: Iterable[tuple[str, Iterable[str], Iterable[str]]]) -> list[Person]:
        """Each is a name, the digests of their files, and the paths of copies of those."""
        entered = []
        for name, digests, copies in people:
            key = self._hash("identity", normalise(name))
            new = Person(entered=today(), folded=self._hash("folded", folded(name) or name))
            person = self.people.setdefault(key, new)
            person.images = sorted({*person.images, *(self._hash("image", d) for d in digests)})
            person.copies = sorted({*person.copies, *(self._hash("path", p) for p in copies)})
            entered.append(person)
        self.content.people = dict(sorted(self.people.items()))  # their order would hint at names
        self._index()
        return entered

    def remove(self, names: Iterable[str]) -> None:
        keys = {name: self._hash("identity", normalise(name)) for name in names}
        if absent := [name for name, key in keys.items() if key not in self.people]:
            raise InputError(
                f"{', '.join(map(repr, absent))}: not in the ledger. It holds only hashes, so "
                "write each identity exactly as the data had it."
            )
        for key in set(keys.values()):
            del self.people[key]
        self._index()

    def note_release(self, digest: str, data: list[str]) -> None:
        self.content.releases = [
            r for r in self.content.releases if r.digest != digest or not r.withdrawn
        ]
        if all(release.digest != digest for release in self.content.releases):
            self.content.releases.append(Built(digest=digest, data=data, built=today()))
