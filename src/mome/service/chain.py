"""Training may continue from a certified release that never saw anyone who is now forgotten.

The releases that led to one another form a chain, and each of them is a training segment.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mome.base.errors import CheckFailed, InputError, format_list
from mome.base.files import real_path
from mome.base.layout import INITIAL_WEIGHTS, RESULTS
from mome.base.places import enclosing_study
from mome.base.progress import warn
from mome.certify.certificate import Certificate
from mome.datasets.exposure import saw_forgotten
from mome.datasets.manifest import ImageRecord, identities_of, list_digest, read_list, with_role
from mome.service.evidence import evidence_in, holder_of
from mome.service.forgetting import ledger_of
from mome.service.kept_releases import CERTIFICATE, FOLDER, WEIGHTS, Archive, require_intact
from mome.service.recording import ledger_with_request
from mome.service.releases import has_built, release_history, require_not_withdrawn
from mome.study.check import roles_of
from mome.study.provenance import read_mome_header
from mome.study.study import Study

IsForgotten = Callable[[ImageRecord], bool]

_SETTING = "\n    model.pretrained: "


def require_certified(study: Study, folder: Path) -> None:
    """Stop unless the folder is a whole, certified release that no build will replace."""
    if (folder / WEIGHTS).exists() and (folder / "model.json").exists():
        release = require_intact(folder)
    else:
        fault = "is not a whole release" if folder.exists() else "is not there, or has been purged"
        advice = _suggest_initial_weights(study, _is_forgotten(study))
        raise _refusal(study, f"{fault}. {advice}", "release-missing")
    if any(real_path(folder).is_relative_to(study.home / name) for name in (RESULTS, ".mome")):
        kept = _setting_for(study, Archive(study.root).folder(release.digest))
        remedy = f"Name its kept copy:{_SETTING}{kept}" if kept else "Copy it, and name the copy."
        raise _refusal(study, f"is replaced by each build. {remedy}", "release-not-kept")
    if not (folder / CERTIFICATE).is_file():
        raise _refusal(
            study,
            "has no certificate. Name a release that has one.",
            "no-certificate",
        )
    if study.settings.model.backbone == "clipreid":
        fault = "lacks the text encoder that clipreid trains with. Name CLIP's own weights."
        raise _refusal(study, fault, "no-text-encoder")


def check_chain(study: Study) -> None:
    """Refuse an initial release that saw anyone whom a split forgets, and keep its lists."""
    if (folder := study.local_pretrained) is None or not folder.is_dir():
        return
    certificate, archive = Certificate.read(folder / CERTIFICATE), Archive(study.root)
    splits = [roles_of(study, seed) for seed in study.settings.split.seeds]
    is_forgotten, lists, count = _is_forgotten(study, splits), [], len(certificate.segments)
    for number, segment in enumerate(certificate.segments, start=1):
        images = archive.images(segment.retained.csv) or _list_beside(folder, certificate, number)
        if exposure := saw_forgotten([images], is_forgotten):
            which = f"segment {number} of its {count}" if count > 1 else "it"
            fault = (
                f"{which} trained on {len(exposure.images)} images that are now forgotten."
                if exposure.images
                else f"the list of images that {which} trained on is gone. Name the release where "
                "it lies in its study, or in a bundle with real names."
            )
            advice = _suggest_initial_weights(study, is_forgotten, certificate)
            raise _refusal(study, f"cannot be continued from: {fault} {advice}", "unclean-chain")
        lists.append(images or [])
    _refuse_if_withdrawn(study, folder, certificate.released.digest)
    for images in () if study.read_only else lists:
        archive.keep_list(images)
    _warn_of_earlier_images(study, certificate, lists, splits[0])


def _refuse_if_withdrawn(study: Study, folder: Path, digest: str) -> None:
    """Ask this study, and the one that the release lies in. If either cannot tell, that stops."""
    for root in filter(None, dict.fromkeys([enclosing_study(folder), study.root])):
        if has_built(root, digest):
            owner = study if root == study.root else Study(root, read_only=True, data_only=True)
            try:
                ledger = ledger_with_request(owner)
            except InputError as error:
                fault = f"may be withdrawn by its study, {root}: {error}"
                raise _refusal(study, fault, "cannot-tell") from None
            require_not_withdrawn(owner, ledger, digest)


def require_clean_chain(study: Study) -> None:
    """Check the chain again as a release is published, since a job can run without `check`."""
    header = read_mome_header(study.root / INITIAL_WEIGHTS) or {}
    if header.get("origin") != "release":
        return
    roles = study.roles_list
    is_forgotten = _is_forgotten(study, [read_list(roles)] if roles.is_file() else [])
    if saw_forgotten(map(Archive(study.root).images, header["data"]), is_forgotten):
        raise CheckFailed(
            "Core continued from a release that may have seen someone who is now forgotten, so "
            "nothing is released. `mome check` says what to do.",
            "unclean-chain",
        )


def _is_forgotten(study: Study, splits: Iterable[Sequence[ImageRecord]] = ()) -> IsForgotten:
    """An image is forgotten by the request, by the ledger, or by a split's random draw."""
    ledger = ledger_with_request(study)
    drawn = [image for roles in splits for image in with_role(roles, "forget")]
    digests = study.forgetting.barred.images.union(image.sha256 for image in drawn)
    names = set(identities_of(drawn))
    return lambda image: image.identity in names or image.sha256 in digests or ledger.covers(image)


def _list_beside(release: Path, certificate: Certificate, number: int) -> list[ImageRecord] | None:
    """Return a segment's list of images from the study or bundle that holds the release."""
    if place := holder_of(release):
        with suppress(InputError):
            images = evidence_in(place, certificate, number).listed()
            if list_digest(images) == certificate.segments[number - 1].retained.csv:
                return images
    return None


def _refusal(study: Study, fault: str, code: str) -> InputError:
    named = study.settings.model.pretrained
    return InputError(f"model.pretrained names {named}, which {fault}", code)


def _setting_for(study: Study, folder: Path | None) -> str | None:
    """Return the value of `model.pretrained` that names this folder, if it is a kept release."""
    return f"{FOLDER}/{folder.name}" if folder and folder.parent == study.home / FOLDER else None


def _suggest_initial_weights(
    study: Study, is_forgotten: IsForgotten, refused: Certificate | None = None
) -> str:
    """Name the newest clean release or, if there is none, what the refused chain began with."""
    archive = Archive(study.root)
    for release in reversed(release_history(study)):
        folder = study.root / (release.path or "")
        name = _setting_for(study, folder)
        usable = name and release.status != "withdrawn" and (folder / CERTIFICATE).is_file()
        if usable and not saw_forgotten(map(archive.images, release.data), is_forgotten):
            return f"The newest release that is clean is {name}. Set{_SETTING}{name}"
    advice = "This study has no clean release. Restore the full schedule and learning rate, and set"
    first = refused.segments[0].start if refused else None
    if first is None or first.origin == "file":
        return f"{advice} model.pretrained to the weights that it began with, or to null."
    return f"{advice}{_SETTING}{first.source or 'null'}"


def _warn_of_earlier_images(
    study: Study,
    certificate: Certificate,
    lists: Sequence[list[ImageRecord]],
    roles: Sequence[ImageRecord],
) -> None:
    seen = {image.sha256 for images in lists for image in images}
    if tested := sum(image.sha256 in seen for image in with_role(roles, "query", "gallery")):
        warn(
            f"model.pretrained trained on {tested} of today's test images, so the measured "
            "accuracy will be too high.",
            "trained-on-test-images",
        )
    ledger, present = ledger_of(study), {image.sha256 for image in study.manifest}
    departed = {
        image.path
        for segment, images in zip(certificate.segments, lists, strict=True)
        if ledger.release(segment.released.digest)  # another study's photos were never here
        for image in images
        if image.sha256 not in present
    }
    if departed:
        warn(
            "model.pretrained trained on photos that have left the data: "
            f"{format_list(sorted(departed))}. The new release will still know them. It cannot be "
            "bundled without them, and verifies only with --since. To forget them, name them in "
            "the request.",
            "trained-on-departed-photos",
        )
