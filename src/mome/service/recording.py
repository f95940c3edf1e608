"""What a build leaves for later: its release in the archive, and its request in the ledger."""

from mome.base.errors import InputError, Problems
from mome.datasets.manifest import identities_of, list_digest, read_list, with_role
from mome.datasets.scan import ScanResult
from mome.service.forgetting import (
    Forgetting,
    add_to_ledger,
    barred_among,
    honours_the_ledger,
    with_the_departed,
)
from mome.service.kept_releases import LATEST, Archive, identify
from mome.service.ledger import Ledger
from mome.study.study import Study


def enter_request(ledger: Ledger, study: Study, forgetting: Forgetting, found: ScanResult) -> None:
    images = with_the_departed(study, [*found.images, *found.purged])
    names = {*(forgetting.named or ()), *forgetting.barred.identities}
    add_to_ledger(ledger, names, images, forgetting.photos)


def keep_releases(study: Study) -> None:
    """Put in the archive those that were built before the study had one."""
    archive = Archive(study.root)
    for release in study.ledger.content.releases:
        if release.data and (folder := archive.folder(release.digest)):
            archive.keep(folder)


def record_release(study: Study) -> None:
    """Once a release honours a named request, that is in the ledger for good; and it is kept.

    Also called before a run and after the split, since a request for someone who was never
    retained rebuilds no release.
    """
    if not honours_the_ledger(study):
        return
    if study.ledger.content.releases:
        with Ledger.editing(study.home):  # for its lock
            keep_releases(study)
    split = study.root / f"results/split/{study.settings.split.seeds[0]}"
    if (latest := identify(study.root / LATEST)) is None or study.forgetting.named is None:
        return
    try:
        (digest, data), retained = latest, read_list(split / "retain.csv")
        roles = read_list(split / "roles.csv") if (split / "roles.csv").exists() else None
    except (FileNotFoundError, InputError):
        return  # it is about to be built again
    if barred_among(retained, study.forgetting.barred) or list_digest(retained) not in data:
        return
    if study.survey.problems:
        raise Problems(study.survey.problems)
    with Ledger.editing(study.home) as ledger:
        archive, noted = Archive(study.root), ledger.release(digest)
        if noted and not noted.data and not all(map(archive.images, data)):
            return  # it was purged, and has come back from elsewhere
        archive.keep(study.root / LATEST)
        enter_request(ledger, study, study.forgetting, study.survey)
        ledger.add_release(digest, data)
        ledger.update_withdrawals(archive.seen, digest)
        if roles is not None and (release := ledger.release(digest)):
            release.tested = ledger.short_hashes(identities_of(with_role(roles, "query")))
