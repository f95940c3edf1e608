"""What a verification found, for a script to read and for a later one to go on from."""

import json
from pathlib import Path
from typing import Literal

from mome.base.errors import InputError
from mome.base.files import Json, read_text, require_regular_file, write_json
from mome.base.formats import Format
from mome.certify.certificate import Digest
from mome.config.section import Natural, Section
from mome.config.validation import validate_stored
from mome.service import ledger

VERIFICATION = Format("verification", 1)

Finding = Literal["verified", "failed", "inconclusive", "unreplayable"]
Doubt = Literal["start", "near_match", "unknown_name", "withdrawn"]


class Confirmed(Section):
    """A link whose replay gave its release."""

    digest: Digest  # of that release's tensors
    certificate: Digest  # from `Certificate.digests`
    replayed: bool  # this time; else an earlier record vouched for it


class Record(Section):
    """It names no person, photo or path, so it may be kept and passed on."""

    verdict: Finding
    status: Natural
    steps: Natural
    digest: str | None  # the release's
    date: str
    package: str
    signer: str | None  # the id of the key whose signature was checked
    doubts: list[Doubt]
    links: list[Confirmed]

    def as_json(self) -> Json:
        return VERIFICATION.stamp(self.model_dump())

    @classmethod
    def read(cls, path: Path) -> "Record":
        """As any shell's `>` saves it."""
        remedy = "Name a file that `mome verify --json` printed, or leave out --since."
        try:
            content = json.loads(read_text(require_regular_file(path)))
        except (FileNotFoundError, IsADirectoryError, json.JSONDecodeError):
            content = None
        if not isinstance(content, dict) or "links" not in content:
            raise InputError(f"{path} is not the record of a verification. {remedy}")
        return validate_stored(cls, VERIFICATION.checked(path, content), path)

    def keep(self, study: Path) -> None:
        """Beside the study's ledger, if it has one."""
        if self.digest and (study / ledger.FILE).is_file():
            write_json(_file(study, self.digest), self.as_json())


def _file(study: Path, digest: str) -> Path:
    return study / ledger.FOLDER / "verifications" / f"{digest}.json"


def verification_of(study: Path, digest: str) -> Record | None:
    """The last replay in this study that gave that release."""
    return Record.read(file) if (file := _file(study, digest)).is_file() else None
