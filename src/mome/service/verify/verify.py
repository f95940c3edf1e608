"""`mome.verify` trains a release again from its retained images, and gives a verdict."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from mome.base.errors import CheckFailed, InputError
from mome.base.files import PathLike
from mome.base.places import is_study
from mome.base.progress import warn
from mome.certify.certified import RELEASE_FILES, file_names, holds_other_weights
from mome.certify.replay import Mismatch
from mome.release.embedder import trust_backbone
from mome.release.folder import WEIGHTS
from mome.service.evidence import holder_of, is_bundle, saved_ledger
from mome.service.ledger import Ledger
from mome.service.releases import all_that_is_known
from mome.service.verify.record import VerificationRecord
from mome.service.verify.segments import Unreplayable
from mome.service.verify.verdict import Verification, Verifier
from mome.study.study import Study
from mome.train.objective import bind_objective


def verify(
    release: PathLike,
    *,
    bundle: PathLike | None = None,
    request: PathLike | None = None,
    images: PathLike | None = None,
    backbone: PathLike | None = None,
    objective: PathLike | Sequence[PathLike] = (),
    column: str | None = None,
    coincidences: Sequence[str] = (),
    strict: bool = False,
    jobs: int = 1,
    since: PathLike | None = None,
    signer: PathLike | None = None,
    others: Sequence[PathLike] = (),
) -> Verification:
    """Do what `mome verify` does. `others` is its `--from`. Bad input raises an `InputError`."""
    folder = Path(release)
    verifier, earlier = Verifier(folder), VerificationRecord.read(Path(since)) if since else None
    try:
        if (folder / "statement.json").is_file() and file_names(folder).isdisjoint(RELEASE_FILES):
            if not signer or bundle or request or images or since or others or strict:
                raise InputError(
                    f"{folder} is a statement, so only its signature can be checked. Give "
                    "--signer KEY.pub and no other option, or name a release.",
                    "is-a-statement",
                )
            return verifier.statement_verdict(Path(signer))
        if holds_other_weights(folder):
            raise Mismatch(f"{WEIGHTS} is not what was certified", "weights-differ")
        verifier.open(_path(bundle), [Path(place) for place in others], _path(signer))
        objectives = [objective] if isinstance(objective, str | os.PathLike) else objective
        trust_backbone(_path(backbone), [Path(file) for file in objectives])
        to_replay = verifier.skip_confirmed(earlier) if earlier else verifier.segments
        for segment in to_replay:  # report missing data now, and not after hours of training
            _ = segment.located
            bind_objective(segment.certificate.core.objective, "core.objective")
        if request:
            verifier.check_request(Path(request), column, coincidences)
        with tempfile.TemporaryDirectory(prefix="mome-replay-") as scratch:
            if images:
                verifier.check_photos(Path(images), Path(scratch))
            verifier.replay(to_replay, Path(scratch), jobs)
    except Unreplayable as why:
        return verifier.verdict("unreplayable", f"Cannot be replayed: [{why.codes[0]}] {why}.")
    except CheckFailed as failure:
        return verifier.failure_verdict(failure)
    # Opening a study trusts its backbone's code, so that waits until the replay is over.
    if study := next(
        (s for s in (verifier.study, holder_of(folder)) if s and not is_bundle(s)), None
    ):
        verifier.check_withdrawal(study, _ledger_with_request(study, strict))
    return verifier.match_verdict(strict)


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)


def _ledger_with_request(study: Path, strict: bool) -> Ledger:
    """A replay needs neither the study's graph nor its request, so they may be missing."""
    opened = None
    try:
        if is_study(study):
            opened = Study(study, read_only=True)
            return all_that_is_known(opened, "whether this release is withdrawn")
    except InputError as error:
        if strict and opened:  # the request is there, but cannot be read
            raise
        warn(f"Only the ledger says whether this release is withdrawn: {error}", "request-unread")
    return saved_ledger(study)
