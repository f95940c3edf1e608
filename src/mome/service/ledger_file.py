"""This is the format of `ledger/ledger.json`.

Version 2 added single photos and the history of each request. Version 3 added the date of receipt,
perceptual hashes, and a checksum. An older file reads as if those fields were empty.
"""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from mome.base.errors import InputError
from mome.base.files import Json, digest_json, write_json
from mome.base.formats import Format

LEDGER = Format("ledger", 3)
_FIRST_WITH_CHECKSUM = 3

PerceptualHash = Annotated[str, Field(pattern="^[0-9a-f]{48}$")]


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class LedgerEntry(_Stored):
    """An entry is one request, for all of a person's photos or for a single photo."""

    entered: str  # the date on which it was recorded
    folded: str  # the hash of the name without case, accents or leading zeros
    purged: bool = False
    drawn: bool = False  # true if the person was drawn at random, and never asked
    images: list[str] = Field(default_factory=list)  # the hashes of the photos' digests
    copies: list[str] = Field(default_factory=list)  # the hashes of the paths of others' copies
    of: str | None = None  # for a single photo, the hash of the identity that it was filed under
    purged_on: str | None = None
    withdrew: list[str] | None = None  # the releases that saw it; format 1 did not record them
    honoured_by: str | None = None  # the first release in use that did not see it
    received: str | None = None  # the date on which it arrived, if the user gave one
    perceptual: list[PerceptualHash] = Field(default_factory=list)  # of the photos


class ReleaseRecord(_Stored):
    digest: str
    data: list[str]  # the digests of its lists of images; empty once it is purged
    built: str
    withdrawn: str | None = None
    tested: list[str] | None = None  # a short hash of each test identity
    comparison: Json | None = None  # with the release before it


class LedgerContent(_Stored):
    salt: str = Field(pattern="^[0-9a-f]{64}$")
    people: dict[str, LedgerEntry]
    releases: list[ReleaseRecord]
    distinct: list[str] = Field(default_factory=list)  # what the user has said is someone else
    photos: dict[str, LedgerEntry] = Field(default_factory=dict)


def read_ledger(path: Path) -> LedgerContent:
    """Read a ledger, and refuse one that has been cut short or edited."""
    try:
        stored = LEDGER.read_json(path)
    except InputError as error:
        if "newer-format" in error.codes:
            raise
    else:
        fields = {key: value for key, value in stored.items() if key not in ("format", "version")}
        with suppress(ValueError):
            unchecked = stored["version"] < _FIRST_WITH_CHECKSUM
            if unchecked or fields.pop("checksum", None) == digest_json(fields):
                return LedgerContent.model_validate(fields)
    raise InputError(
        f"{path} has been damaged or edited, so it may no longer hold every request. Restore it "
        "from a backup. To retract a request, use `mome ledger remove`.",
        "damaged-file",
    )


def write_ledger(path: Path, content: LedgerContent) -> None:
    fields = content.model_dump()
    write_json(path, LEDGER.stamp({**fields, "checksum": digest_json(fields)}))
    path.chmod(0o600)
