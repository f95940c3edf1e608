"""`mome.verify`: a replay, in which a study's request counts before it has entered the ledger."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mome.base.errors import InputError
from mome.base.files import PathLike
from mome.base.places import is_study
from mome.base.progress import log
from mome.service.ledger import Ledger
from mome.service.releases import all_that_is_known
from mome.study.study import Study

if TYPE_CHECKING:
    from mome.service.verify.verdict import Verification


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
) -> Verification:
    """As `mome verify`, whose `--from` is `others`. Bad input raises an `InputError`."""
    from mome.service.verify.verdict import verify as replay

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
        ledger_of=partial(_all_who_asked, strict=strict),
    )


def _all_who_asked(study: Path, strict: bool) -> Ledger:
    """A replay needs neither the study's graph nor its request, so they may be missing."""
    from mome.service.verify.verdict import saved_ledger

    opened = None
    try:
        if is_study(study):
            opened = Study(study, read_only=True)
            return all_that_is_known(opened, "whether this release is withdrawn")
    except InputError as error:
        if strict and opened:  # its request is there, and cannot be read
            raise
        log.warning(f"Only the ledger says whether this release is withdrawn: {error}")
    return saved_ledger(study)
