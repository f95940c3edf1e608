"""A verification's record is for scripts to read, and for a later verification to build on."""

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


class ConfirmedSegment(Section):
    """A replay of this segment gave its release."""

    digest: Digest  # of that release's tensors
    certificate: Digest  # from `Certificate.digests`
    replayed: bool  # false if an earlier record confirmed it instead


class VerificationRecord(Section):
    """A record names no person, photo or path, so it may be kept and passed on."""

    verdict: Finding
    status: Natural
    steps: Natural
    digest: str | None  # the release's
    date: str
    package: str
    signer: str | None  # the id of the key whose signature was checked
    doubts: list[Doubt]
    links: list[ConfirmedSegment]

    def as_json(self) -> Json:
        return VERIFICATION.stamp(self.model_dump())

    @classmethod
    def read(cls, path: Path) -> "VerificationRecord":
        """Read the output of `mome verify --json`, as any shell's `>` saves it."""
        remedy = "Name a file that `mome verify --json` printed, or leave out --since."
        try:
            content = json.loads(read_text(require_regular_file(path)))
        except (FileNotFoundError, IsADirectoryError, json.JSONDecodeError):
            content = None
        if not isinstance(content, dict) or "links" not in content:
            raise InputError(
                f"{path} is not the record of a verification. {remedy}", "not-a-record"
            )
        return validate_stored(cls, VERIFICATION.checked(path, content), path)

    def keep(self, study: Path) -> None:
        """Save the record beside the study's ledger, if it has one."""
        if self.digest and (study / ledger.FILE).is_file():
            write_json(_file(study, self.digest), self.as_json())


def _file(study: Path, digest: str) -> Path:
    return study / ledger.FOLDER / "verifications" / f"{digest}.json"


def verification_of(study: Path, digest: str) -> VerificationRecord | None:
    """Return the record of the last replay in this study that gave that release."""
    return VerificationRecord.read(file) if (file := _file(study, digest)).is_file() else None
