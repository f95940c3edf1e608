"""`mome.verify` trains a release again from its retained images, and gives a verdict."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from mome.base.copies import temporary_folder
from mome.base.errors import CheckFailed, InputError
from mome.base.files import PathLike
from mome.certify.certified import RELEASE_FILES, file_names, holds_other_weights
from mome.certify.replay import Mismatch
from mome.release.embedder import trust_backbone
from mome.release.folder import WEIGHTS
from mome.service.evidence import holder_of, is_bundle
from mome.service.ledger import Ledger
from mome.service.releases import has_built
from mome.service.rules import StudyRules, current_ledger, open_for_rules
from mome.service.verify.record import VerificationRecord
from mome.service.verify.segments import Unreplayable
from mome.service.verify.verdict import Verification, Verifier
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
        # In a bundle, other weights are a failed proof. Elsewhere they are a damaged file.
        if is_bundle(_path(bundle) or holder_of(folder) or folder) and holds_other_weights(folder):
            raise Mismatch(f"{WEIGHTS} is not what was certified", "weights-differ")
        verifier.open(_path(bundle), [Path(place) for place in others], _path(signer))
        studies = _studies_of(verifier, folder)
        list(_read_ledgers(studies))  # an unreadable request stops this before hours of training
        objectives = [objective] if isinstance(objective, str | os.PathLike) else objective
        trust_backbone(_path(backbone), [Path(file) for file in objectives])
        to_replay = verifier.skip_confirmed(earlier) if earlier else verifier.segments
        for segment in to_replay:  # report missing data now, and not after hours of training
            _ = segment.located
            bind_objective(segment.certificate.core.objective, "core.objective")
        if request:
            verifier.check_request(Path(request), column, coincidences)
        with temporary_folder(studies) as scratch:
            if images:
                verifier.check_photos(Path(images), scratch)
            verifier.replay(to_replay, scratch, jobs)
    except Unreplayable as why:
        return verifier.verdict("unreplayable", f"Cannot be replayed: [{why.codes[0]}] {why}.")
    except CheckFailed as failure:
        return verifier.failure_verdict(failure)
    for study, ledger in _read_ledgers(studies):  # a request may have arrived during the replay
        verifier.check_withdrawal(study, ledger)
    return verifier.match_verdict(strict)


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)


def _studies_of(verifier: Verifier, folder: Path) -> list[Path]:
    """Return the studies that hold the release or its data, and any around that built it."""
    around = StudyRules(verifier.digest, folder).studies
    builders = [study for study in around if has_built(study, verifier.digest)]
    places = filter(None, (verifier.study, holder_of(folder), *builders))
    return list(dict.fromkeys(place.resolve() for place in places if not is_bundle(place)))


def _read_ledgers(studies: Sequence[Path]) -> Iterator[tuple[Path, Ledger | InputError]]:
    """Record each request. A clone may lack the request or the ledger, and can still replay."""
    for study in studies:
        try:
            yield study, current_ledger(open_for_rules(study))
        except InputError as error:
            if {"request-missing", "ledger-missing"}.isdisjoint(error.codes):
                raise
            yield study, error
