"""This module lists the releases that a study has built, and says which may still be served."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from mome.base.errors import InputError, format_list
from mome.base.files import Json, PathLike
from mome.base.layout import BUILD_COMMAND
from mome.base.places import enclosing_study, workspace_of
from mome.service.kept_releases import LATEST, SHORT, Archive, identify_release
from mome.service.ledger import FILE, Ledger
from mome.service.ledger_file import ReleaseRecord
from mome.service.recording import ledger_with_request
from mome.study.study import Study

_FEWEST_DIGITS = 8
_SAW = "it trained on a person or a photo that is now forgotten"
_LOST = "its list of images is gone, so it may have trained on someone who has asked"


@dataclass(frozen=True)
class ReleaseStatus:
    digest: str
    status: Literal["current", "superseded", "withdrawn"]
    path: str | None  # relative to the study, or `None` once the release is purged
    built: str | None  # a date
    withdrawn: str | None  # a date
    why: str | None  # the reason that it is withdrawn
    data: list[str]  # the digests of its lists of images
    comparison: Json | None  # with the release before it


def release_history(study: Study, ledger: Ledger | None = None) -> list[ReleaseStatus]:
    """Return every release, oldest first, judged by `ledger` or by the study's and its request."""
    ledger, archive = (ledger or ledger_with_request(study)).copy(), Archive(study.root)
    recorded, latest = ledger.content.releases, identify_release(study.root / LATEST)
    if latest and not ledger.release(latest.digest):
        recorded.append(ReleaseRecord(digest=latest.digest, data=latest.data, built=""))
    uncertain = ledger.update_withdrawals(archive.images, None)
    current = latest.digest if latest else recorded[-1].digest if recorded else None

    def status_of(release: ReleaseRecord) -> ReleaseStatus:
        why = release.withdrawn and (_LOST if release.digest in uncertain else _SAW)
        folder = archive.folder(release.digest)
        return ReleaseStatus(
            release.digest,
            "withdrawn" if why else "current" if release.digest == current else "superseded",
            folder.as_posix().removeprefix(f"{study.root.as_posix()}/") if folder else None,
            release.built or None,
            release.withdrawn,
            why,
            release.data,
            release.comparison,
        )

    return [status_of(release) for release in recorded]


def releases(study: PathLike = ".", digest: str | None = None) -> list[Json]:
    """Return a study's releases, oldest first, as `mome releases --json` prints them.

    `digest`, or its first eight digits or more, narrows the list to that one release.
    """
    history = release_history(opened := Study(Path(study), read_only=True))
    if digest is not None:
        history = [_release_with_digest(history, digest)]
    for status in history:
        Archive(opened.root).require_undamaged(status.digest)
    return [{k: value for k, value in asdict(status).items() if k != "data"} for status in history]


def _release_with_digest(history: list[ReleaseStatus], digest: str) -> ReleaseStatus:
    if not re.fullmatch(rf"[0-9a-f]{{{_FEWEST_DIGITS},64}}", start := digest.strip().lower()):
        raise InputError(
            f"{digest!r} is not a digest. Give {_FEWEST_DIGITS} or more of its first digits, as "
            "in a release's model.json.",
            "bad-digest",
        )
    matching = [release for release in history if release.digest.startswith(start)]
    if len(matching) > 1:
        candidates = format_list(release.digest for release in matching)
        raise InputError(f"{digest} could be {candidates}. Give more digits.", "ambiguous-digest")
    if not matching:
        raise InputError(
            f"this study has no release {digest}. `mome releases` lists those that it has.",
            "unknown-release",
        )
    return matching[0]


def study_around(path: Path) -> Path | None:
    """Return the study that a path is in, or else the one that the working folder is in."""
    return enclosing_study(path) or enclosing_study(Path.cwd())


def require_not_withdrawn(study: Study, ledger: Ledger, digest: str) -> None:
    """Refuse one of a study's releases if this ledger withdraws it, and name one to use instead."""
    history = release_history(study, ledger)
    if why := next((status.why for status in history if status.digest == digest), None):
        clean = [status.path for status in history if status.path and not status.why]
        instead = f"Use {study.root / clean[-1]}, or build" if clean else "Build"
        raise InputError(
            f"release {digest[:SHORT]} is withdrawn: {why}. {instead} a new one: {BUILD_COMMAND}",
            "withdrawn-release",
        )


def has_built(root: Path, digest: str | None) -> bool:
    """Return whether a model is one of a study's releases, past or present."""
    if not digest:
        return False
    file = workspace_of(root) / FILE
    return bool(
        Archive(root).folder(digest) or (file.exists() and Ledger.read(file).release(digest))
    )
