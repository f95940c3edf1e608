"""The releases that a study has built, and which of them may still be served."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from mome.base.errors import InputError, format_list
from mome.base.files import Json, PathLike
from mome.base.places import enclosing_study, workspace_of
from mome.base.progress import log, quietly
from mome.datasets.manifest import ImageRecord, identities_of, with_role
from mome.datasets.scan import ScanResult
from mome.service.forgetting import forgetting_of
from mome.service.kept_releases import LATEST, SHORT, Archive, identify
from mome.service.ledger import FILE, Ledger, ReleaseRecord, today
from mome.service.recording import enter_request
from mome.study.study import Study

_FEWEST_DIGITS = 8
_SAW = "it trained on a person or a photo that is now forgotten"
_LOST = "its list of images is gone, so it may have trained on someone who has asked"


@dataclass(frozen=True)
class ReleaseStatus:
    digest: str
    status: Literal["current", "superseded", "withdrawn"]
    path: str | None  # relative to the study; none, once it is purged
    built: str | None  # the dates are the ledger's
    withdrawn: str | None
    why: str | None  # it is withdrawn
    data: list[str]  # the digests of its lists of images
    comparison: Json | None  # with the release before it


def ledger_with_request(study: Study) -> Ledger:
    """The ledger as it will be once today's request has entered it. Nothing is saved."""
    ledger = study.ledger.copy()
    if study.request is not None:
        found = ScanResult() if study.lacks_data else study.survey  # the kept lists then know them
        with quietly():
            enter_request(ledger, study, forgetting_of(study, found), found)
    return ledger


def release_history(study: Study, ledger: Ledger | None = None) -> list[ReleaseStatus]:
    """Oldest first. Each is judged by `ledger`: by default, the study's own with its request."""
    ledger, archive = (ledger or ledger_with_request(study)).copy(), Archive(study.root)
    recorded, latest = ledger.content.releases, identify(study.root / LATEST)
    if latest and not ledger.release(latest[0]):
        recorded.append(ReleaseRecord(digest=latest[0], data=latest[1], built=""))
    ledger.update_withdrawals(archive.seen, None)
    current = latest[0] if latest else recorded[-1].digest if recorded else None

    def described(one: ReleaseRecord) -> ReleaseStatus:
        lost = ledger.entries and not any(map(archive.images, one.data))
        why = _SAW if one.withdrawn else _LOST if lost else None
        folder = archive.folder(one.digest)
        return ReleaseStatus(
            one.digest,
            "withdrawn" if why else "current" if one.digest == current else "superseded",
            folder.as_posix().removeprefix(f"{study.root.as_posix()}/") if folder else None,
            one.built or None,
            one.withdrawn or (today() if why else None),
            why,
            one.data,
            one.comparison,
        )

    return [described(one) for one in recorded]


def newest_clean(study: Study) -> ReleaseStatus | None:
    """The last release that is kept and saw nobody, and no photo, now forgotten."""
    clean = (
        one for one in reversed(release_history(study)) if one.status != "withdrawn" and one.path
    )
    return next(clean, None)


def change_of_test_people(
    study: Study, roles: Sequence[ImageRecord], since: ReleaseRecord | None
) -> str | None:
    """A warning, if a release was measured on other people than these queries are of."""
    if since is None or since.tested is None:
        return None
    was, now = (
        set(since.tested),
        set(study.ledger.short_hashes(identities_of(with_role(roles, "query")))),
    )
    if was == now:
        return None
    return (
        f"The test people have changed since release {since.digest[:SHORT]} was measured: "
        f"{len(now - was)} joined, {len(was - now)} left and {len(was & now)} stayed. Do not set "
        "the two builds' tables side by side."
    )


def latest_release(study: Study) -> ReleaseRecord | None:
    """The ledger's entry for `results/release`; or, if that is gone, its last."""
    found, recorded = identify(study.root / LATEST), study.ledger.content.releases
    return study.ledger.release(found[0]) if found else next(reversed(recorded), None)


def releases(study: PathLike = ".", digest: str | None = None) -> list[Json]:
    """A study's releases, oldest first, as `mome releases --json` gives them.

    `digest`, or its first eight digits or more, narrows the list to that one release.
    """
    found = release_history(Study(Path(study), read_only=True))
    if digest is not None:
        found = [_named(found, digest)]
    return [{key: own for key, own in asdict(one).items() if key != "data"} for one in found]


def _named(found: list[ReleaseStatus], digest: str) -> ReleaseStatus:
    if not re.fullmatch(rf"[0-9a-f]{{{_FEWEST_DIGITS},64}}", start := digest.strip().lower()):
        raise InputError(
            f"{digest!r} is not a digest. Give {_FEWEST_DIGITS} or more of its first digits, as "
            "in a release's model.json."
        )
    if len(matching := [one for one in found if one.digest.startswith(start)]) == 1:
        return matching[0]
    if matching:
        raise InputError(
            f"{digest} could be {format_list(m.digest for m in matching)}. Give more of it."
        )
    raise InputError(f"this study has no release {digest}. `mome releases` lists those it has.")


def study_around(path: Path) -> Path | None:
    """The study that a path is in; or else the one that the working folder is in."""
    return enclosing_study(path) or enclosing_study(Path.cwd())


def refuse_withdrawn(release: Path | str, near: Path | None = None) -> None:
    """Refuse a release's folder, or its digest, if the study around it or us has withdrawn it.

    A digest's study is the one around `near`.
    """
    folder = release if isinstance(release, Path) else near or Path.cwd()
    digest = release if isinstance(release, str) else (identify(release) or ("",))[0]
    for root in filter(None, dict.fromkeys(map(enclosing_study, (folder, Path.cwd())))):
        if not _has_built(root, digest):
            continue
        study = Study(root, read_only=True)
        question = f"whether release {digest[:SHORT]} is withdrawn"
        found = release_history(study, all_that_is_known(study, question))
        if withdrawn := next((one for one in found if one.digest == digest and one.why), None):
            clean = [one.path for one in found if one.path and not one.why]
            instead = f"Use {study.root / clean[-1]}, or build" if clean else "Build"
            raise InputError(
                f"release {digest[:SHORT]} is withdrawn: {withdrawn.why}. "
                f"{instead} a new one: snakemake -j4 results/tables/"
            )


def _has_built(root: Path, digest: str) -> bool:
    file = workspace_of(root) / FILE
    return bool(
        Archive(root).folder(digest) or (file.exists() and Ledger.read(file).release(digest))
    )


def all_that_is_known(study: Study, question: str) -> Ledger:
    """A clone may have a release and neither ledger nor request. One that is there must be read."""
    request, file = study.settings.split.request, study.home / FILE
    try:
        return ledger_with_request(study)
    except InputError as error:
        doubt = f"{question}: {error}"
        if request and study.path(request).exists():
            raise InputError(f"cannot tell {doubt}") from None
        log.warning(f"Cannot tell {doubt}")
        return Ledger.read(file) if file.exists() else Ledger.empty()
