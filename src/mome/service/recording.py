"""This module writes a study's request into its ledger, and its release into its archive."""

from mome.base.errors import InputError, Problems
from mome.base.progress import quietly
from mome.datasets.exposure import saw_forgotten
from mome.datasets.manifest import identities_of, list_digest, read_list, with_role
from mome.datasets.scan import ScanResult
from mome.service.forgetting import (
    add_to_ledger,
    every_known_image,
    forgetting_of,
    ledger_of,
    request_of,
)
from mome.service.kept_releases import LATEST, Archive, identify
from mome.service.ledger import Ledger
from mome.study.study import Study


def ledger_with_request(study: Study) -> Ledger:
    """Return the ledger as it would be with the request file added. Nothing is saved."""
    ledger = ledger_of(study)
    if request_of(study):
        _add_request(ledger, study)
    return ledger


def record_request(study: Study) -> Ledger:
    """Save the request file's people and photos in the ledger, and return the ledger."""
    saved = ledger_of(study, save=True)
    if request_of(study) is None or ledger_with_request(study).content == saved.content:
        return saved
    with Ledger.editing(study.home) as ledger:
        _add_request(ledger, study)
    return ledger


def _add_request(ledger: Ledger, study: Study) -> None:
    # If the data is not mounted, the kept releases' lists still say whose photos were whose.
    scan = ScanResult() if study.lacks_data else study.survey
    with quietly():
        forgetting = forgetting_of(study, ledger, scan)
    names = {*(forgetting.named or ()), *forgetting.barred.identities}
    add_to_ledger(ledger, names, every_known_image(study, ledger, scan), forgetting.photos)


def keep_releases(study: Study) -> None:
    """Copy into the archive the releases that were built before the study had one."""
    archive = Archive(study.root)
    for release in ledger_of(study).content.releases:
        if release.data and (folder := archive.folder(release.digest)):
            archive.keep(folder)


def record_release(study: Study) -> None:
    """Keep `results/release` if it honours the request, and add both of them to the ledger.

    This also runs before a build and after the split, because a request from someone who was
    never retained builds no new release.
    """
    if ledger_of(study).content.releases:
        with Ledger.editing(study.home):  # for its lock
            keep_releases(study)
    if (latest := identify(study.root / LATEST)) is None or study.forgetting.named is None:
        return
    try:
        images = read_list(study.retain_list)
        roles = read_list(study.roles_list) if study.roles_list.exists() else None
    except (FileNotFoundError, InputError):
        return  # the split is about to be built again
    trained_on = images if list_digest(images) in latest.data else None
    if saw_forgotten([trained_on], study.forgetting.covers):
        return
    if study.survey.problems:
        raise Problems(study.survey.problems)
    with Ledger.editing(study.home) as ledger:
        archive, recorded = Archive(study.root), ledger.release(latest.digest)
        if recorded and not recorded.data and not all(map(archive.images, latest.data)):
            return  # it was purged, and has come back from elsewhere
        archive.keep(study.root / LATEST)
        _add_request(ledger, study)
        release = ledger.add_release(*latest)
        ledger.update_withdrawals(archive.images, latest.digest)
        if roles is not None:
            release.tested = ledger.short_hashes(identities_of(with_role(roles, "query")))
