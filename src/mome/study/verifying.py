"""`mome.verify`: a replay, in which a study's request counts before it has entered the ledger."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mome.base.errors import InputError
from mome.base.files import PathLike
from mome.base.places import is_study
from mome.base.progress import log
from mome.deletion.ledger import Ledger
from mome.study.history import ledger_with_request
from mome.study.study import Study

if TYPE_CHECKING:
    from mome.certify.verify import Verdict


def verify(
    release: PathLike,
    *,
    bundle: PathLike | None = None,
    request: PathLike | None = None,
    images: PathLike | None = None,
    backbone: PathLike | None = None,
    column: str | None = None,
    coincidences: Sequence[str] = (),
    strict: bool = False,
    jobs: int = 1,
    since: PathLike | None = None,
    signer: PathLike | None = None,
    others: Sequence[PathLike] = (),
) -> Verdict:
    """As `mome verify`, whose `--from` is `others`. Bad input raises an `InputError`."""
    from mome.certify.verify import verify as replay

    paths = (None if one is None else Path(one) for one in (bundle, request, images, backbone))
    return replay(
        Path(release),
        *paths,
        column=column,
        coincidences=coincidences,
        strict=strict,
        jobs=jobs,
        since=None if since is None else Path(since),
        signer=None if signer is None else Path(signer),
        others=[Path(place) for place in others],
        ledger_of=_all_who_asked,
    )


def _all_who_asked(study: Path) -> Ledger:
    """A replay needs neither the study's graph nor its request, so they may be missing."""
    from mome.certify.verify import saved_ledger

    try:
        if is_study(study):
            return ledger_with_request(Study(study, read_only=True))
    except InputError as error:
        log.warning(f"Only the ledger says whether this release is withdrawn: {error}")
    return saved_ledger(study)
