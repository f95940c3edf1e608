"""This module finds the evidence for a release in the study or the bundle that holds it."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mome.base.errors import InputError
from mome.base.layout import INITIAL_WEIGHTS, retain_list
from mome.certify.certificate import Certificate
from mome.certify.evidence import BUNDLE, Evidence
from mome.config.params import load_settings
from mome.datasets.layouts.reading import image_root
from mome.service.kept_releases import Archive
from mome.service.ledger import FILE, Ledger


def is_bundle(folder: Path) -> bool:
    return (folder / "bundle.json").is_file()


def is_study_or_bundle(folder: Path) -> bool:
    return is_bundle(folder) or (folder / "params.yaml").is_file()


def holder_of(release: Path) -> Path | None:
    """Return the bundle or study that a release is in, if there is one."""
    return next(filter(is_study_or_bundle, release.resolve().parents[:2]), None)


def home_of(release: Path, bundle: Path | None = None) -> Path:
    """Return the bundle named, or else the release's holder, or else the working folder."""
    if bundle is not None and not is_bundle(bundle):
        raise InputError(
            f"{bundle} has no bundle.json. Name a folder from `mome bundle`.", "not-a-bundle"
        )
    home = bundle or holder_of(release) or Path.cwd()
    if not is_study_or_bundle(home):
        raise InputError(
            f"{release} is in no study, so the retained images cannot be found. "
            "Run this in its study, or give --bundle.",
            "no-study",
        )
    return home


def saved_ledger(place: Path) -> Ledger:
    """Return the ledger that a study has saved. A bundle, or a clone without one, knows nobody."""
    return Ledger.of(place) if (place / FILE).is_file() else Ledger.empty()


def evidence_in(place: Path, certificate: Certificate, number: int) -> Evidence:
    """Return what a bundle or a study holds for one training segment, counted from 1."""
    find = _in_bundle if is_bundle(place) else _in_study
    evidence, newest = find(place, certificate, number)
    with suppress(InputError):  # the replay reports a list that cannot be read
        if (newest_images := newest.listed()) != evidence.listed():
            files = {image.sha256: newest.file(image) for image in newest_images}
            return replace(evidence, newer={k: f for k, f in files.items() if f.is_file()})
    return evidence


def _in_bundle(bundle: Path, certificate: Certificate, number: int) -> tuple[Evidence, Evidence]:
    """Return the evidence for the segment, and for the bundle's last segment."""
    pseudonymous = BUNDLE.read_json(bundle / "bundle.json").get("pseudonymous") is True
    segments = certificate.digests()
    with suppress(InputError, OSError):  # it may be the bundle of a later release in the chain
        bundled = Certificate.read(bundle / "release/certificate.json").digests()
        segments = bundled if segments[number - 1] in bundled else segments
    evidence = Evidence.in_bundle(bundle, number, len(segments))
    return replace(evidence, pseudonymous=pseudonymous), Evidence.in_bundle(bundle)


def _in_study(study: Path, certificate: Certificate, number: int) -> tuple[Evidence, Evidence]:
    """Return the evidence for the segment, and for the study's latest build."""
    segment = certificate.segments[number - 1]
    data, archive = load_settings(study / "params.yaml").data, Archive(study)
    newest = Evidence(
        study / retain_list(segment.core.seed),
        image_root(study, data, replaying=True),
        study / INITIAL_WEIGHTS,
        may_leave_root=data.format == "manifest",
        study=study,
    )
    start = archive.start_file(segment.start.digest)
    if segment.start.origin == "release":
        previous = archive.folder(segment.start.digest)
        start = previous and previous / "core.safetensors"
    listing = archive.list_file(segment.retained.csv) or newest.listing
    return replace(newest, listing=listing, start=start or newest.start), newest
