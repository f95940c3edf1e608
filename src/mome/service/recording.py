"""This module writes a study's request into its ledger, and its release into its archive."""

from collections.abc import Collection

from mome.base.errors import InputError, Problems
from mome.base.progress import quietly
from mome.datasets.exposure import saw_forgotten
from mome.datasets.manifest import ImageRecord, identities_of, list_digest, read_list, with_role
from mome.datasets.scan import ScanResult
from mome.service.ambiguities import disputed_images
from mome.service.forgetting import (
    add_to_ledger,
    every_known_image,
    forgetting_of,
    ledger_of,
    request_of,
)
from mome.service.kept_releases import LATEST, Archive, require_intact
from mome.service.ledger import Ledger, today
from mome.service.near_copies import PerceptualHashes
from mome.study.study import Study


def ledger_with_request(study: Study) -> Ledger:
    """Return the ledger as it would be with the request file added. Nothing is saved."""
    ledger = ledger_of(study)
    if request_of(study):
        scan = available_scan(study)
        names, photos = _requested(study, ledger, scan)
        add_to_ledger(ledger, names, every_known_image(study, ledger, scan), photos)
    return ledger


def record_request(study: Study) -> Ledger:
    """Save the request file's people and photos in the ledger, and return the ledger.

    Every command that acts on a request calls this first. It also adds any new photos of the
    people who are in the ledger already.
    """
    saved, request = ledger_of(study, save=True), request_of(study)
    if request is None and all(entry.purged or entry.drawn for entry in saved.entries):
        return saved
    try:
        scan = available_scan(study)
    except InputError:
        if request:
            raise
        return saved  # everyone who has asked is recorded, so the data can wait for a build
    names, photos = _requested(study, saved, scan)
    record(study, updated := saved.copy(), scan, names, photos)
    if updated.content == saved.content:  # so that a study which may only be read still works
        return saved
    with Ledger.editing(study.home) as ledger:
        record(study, ledger, scan, names, photos)
    return ledger


def available_scan(study: Study) -> ScanResult:
    """Scan the data. If it is not mounted, the kept releases' lists have to do."""
    return ScanResult() if study.lacks_data else study.survey


def _requested(
    study: Study, ledger: Ledger, scan: ScanResult
) -> tuple[Collection[str], Collection[ImageRecord]]:
    with quietly():
        forgetting = forgetting_of(study, ledger, scan)
    return forgetting.named or (), forgetting.photos


def record(
    study: Study,
    ledger: Ledger,
    scan: ScanResult,
    names: Collection[str],
    photos: Collection[ImageRecord],
) -> None:
    """Add these people and photos to a ledger, and withdraw the releases that saw them."""
    disputed = disputed_images(study, scan.images, ledger, names)
    images = [image for image in every_known_image(study, ledger, scan) if image not in disputed]
    add_to_ledger(ledger, {*names, *filter(ledger.person, scan.identities)}, images, photos)
    for person in filter(None, map(ledger.person, names)):
        if person.drawn:  # someone who was drawn at random has now really asked
            person.drawn, person.entered = False, today()
    owners = {
        image: entry
        for image in scan.images
        if (entry := ledger.person(image.identity) or ledger.photo(image.sha256))
        if not (entry.drawn or entry.purged or image in disputed)
    }
    for image, value in PerceptualHashes(study).of(list(owners)).items() if owners else ():
        owners[image].perceptual = sorted({*owners[image].perceptual, value})
    ledger.update_withdrawals(Archive(study.root).images, None)


def keep_releases(study: Study) -> None:
    """Copy into the archive the releases that it lacks, if the store still has them."""
    archive = Archive(study.root)
    for release in ledger_of(study).content.releases:
        if (
            release.data
            and (folder := archive.folder(release.digest))
            and not archive.holds(folder)
        ):
            archive.keep(folder)


def record_release(study: Study) -> None:
    """Record the request, and keep `results/release` if it honours the request.

    This also runs before a build and after the split, because a request from someone who was
    never retained builds no new release.
    """
    if record_request(study).content.releases:
        with Ledger.editing(study.home):  # for its lock
            keep_releases(study)
    if study.forgetting.named is None:
        return
    try:
        latest, retained = require_intact(study.root / LATEST), read_list(study.retain_list)
        roles = read_list(study.roles_list) if study.roles_list.exists() else None
    except (FileNotFoundError, InputError):
        return  # the release or the split is about to be built again
    trained_on = retained if list_digest(retained) in latest.data else None
    if saw_forgotten([trained_on], study.forgetting.covers):
        return
    if study.survey.problems:
        raise Problems(study.survey.problems)
    with Ledger.editing(study.home) as ledger:
        archive, recorded = Archive(study.root), ledger.release(latest.digest)
        if recorded and not recorded.data and not all(map(archive.images, latest.data)):
            return  # it was purged, and has come back from elsewhere
        archive.keep(study.root / LATEST)
        release = ledger.add_release(*latest)
        record(study, ledger, study.survey, (), ())
        ledger.update_withdrawals(archive.images, latest.digest)
        if roles is not None:
            release.tested = ledger.short_hashes(identities_of(with_role(roles, "query")))
