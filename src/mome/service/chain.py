"""Going on from a certified release, provided that no link of it saw what is now forgotten."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mome.base.errors import CheckFailed, InputError, format_list
from mome.base.files import digest_file, real_path
from mome.base.formats import damaged_file_error
from mome.base.progress import log
from mome.certify.certificate import Certificate
from mome.datasets.manifest import ImageRecord, identities_of, list_digest, read_list, with_role
from mome.service.evidence import evidence_in, holder_of
from mome.service.kept_releases import FOLDER, Archive, identify
from mome.service.releases import ledger_with_request, refuse_withdrawn, release_history
from mome.study.provenance import own_header
from mome.study.study import Study

_WEIGHTS, _CERTIFICATE = "core.safetensors", "certificate.json"

Forgotten = Callable[[ImageRecord], bool]


def certified_start(study: Study, folder: Path) -> Path:
    """The folder that `model.pretrained` names, if it is a release that can be gone on from."""
    named = _named(study)
    if (found := identify(folder)) is None:
        lack = "is not a whole release" if folder.exists() else "is not there, or has been purged"
        raise InputError(f"{named} {lack}. {_instead(study, _forgotten(study))}")
    if any(real_path(folder).is_relative_to(study.home / own) for own in ("results", ".mome")):
        kept = _name_of(study, Archive(study.root).folder(found[0]))
        remedy = f"Name its kept copy:{_setting(kept)}" if kept else "Copy it, and name the copy."
        raise InputError(f"{named} is replaced by each build. {remedy}")
    if not (folder / _CERTIFICATE).is_file():
        raise InputError(
            f"{named} has no certificate. Name a release that has one; or name its {_WEIGHTS}, to "
            "go on without any."
        )
    if Certificate.read(folder / _CERTIFICATE).released.sha256 != digest_file(folder / _WEIGHTS):
        raise damaged_file_error(folder, "its weights are not the certified ones")
    if study.settings.model.backbone == "clipreid":
        raise InputError(
            f"{named} lacks the text encoder that clipreid trains with. Name CLIP's own weights."
        )
    return folder


def check_chain(study: Study, splits: Sequence[Sequence[ImageRecord]]) -> None:
    """Refuse a start that saw anyone whom one of these splits forgets. Keeps the links' lists."""
    if (folder := study.local_pretrained) is None or not folder.is_dir():
        return
    certificate, archive = Certificate.read(folder / _CERTIFICATE), Archive(study.root)
    named, count = _named(study), len(certificate.links)
    forgotten, lists = _forgotten(study, splits), []
    for number, link in enumerate(certificate.links, start=1):
        where = f"link {number} of its {count}" if count > 1 else "it"
        images = archive.images(link.retained.csv) or _list_beside(folder, certificate, number)
        if images is None:
            raise InputError(
                f"{named} cannot be shown to be clean: the list of what {where} trained on is "
                "gone. Name the release where it lies in its study, or in a bundle without "
                f"pseudonyms. {_instead(study, forgotten, certificate)}"
            )
        if seen := sum(map(forgotten, images)):
            raise InputError(
                f"{named} cannot be gone on from: {where} trained on {seen} images that are now "
                f"forgotten. {_instead(study, forgotten, certificate)}"
            )
        lists.append(images)
    refuse_withdrawn(folder)  # by the study that it came from
    for images in () if study.read_only else lists:
        archive.keep_list(images)
    _warn_of(study, certificate, lists, splits[0])


def require_clean_chain(study: Study) -> None:
    """The last word before a release is published, for a job that ran without `check`."""
    start = own_header(study.root / "results/pretrained/weights.safetensors") or {}
    if start.get("origin") != "release":
        return
    roles = study.root / f"results/split/{study.settings.split.seeds[0]}/roles.csv"
    forgotten = _forgotten(study, [read_list(roles)] if roles.is_file() else [])
    if not _is_clean(study, start["data"], forgotten):
        raise CheckFailed(
            "Core went on from a release that is not shown to be clean of what is now forgotten, "
            "so nothing is released. `mome check` says what to do."
        )


def _forgotten(study: Study, splits: Iterable[Sequence[ImageRecord]] = ()) -> Forgotten:
    """By the request and the ledger; and by a random draw, which neither holds."""
    ledger = ledger_with_request(study)
    drawn = [image for roles in splits for image in with_role(roles, "forget")]
    names = set(identities_of(drawn))
    digests = {image.sha256 for image in drawn} | study.forgetting.barred.images
    return lambda image: image.identity in names or image.sha256 in digests or ledger.covers(image)


def _is_clean(study: Study, data: Iterable[str], forgotten: Forgotten) -> bool:
    lists = map(Archive(study.root).images, data)
    return all(images is not None and not any(map(forgotten, images)) for images in lists)


def _list_beside(release: Path, certificate: Certificate, number: int) -> list[ImageRecord] | None:
    """From the other study, or the bundle, that holds the release."""
    if place := holder_of(release):
        with suppress(InputError):
            images = evidence_in(place, certificate, number).listed()
            if list_digest(images) == certificate.links[number - 1].retained.csv:
                return images
    return None


def _named(study: Study) -> str:
    return f"model.pretrained names {study.settings.model.pretrained}, which"


def _name_of(study: Study, folder: Path | None) -> str | None:
    """A kept release's, as a setting."""
    return f"{FOLDER}/{folder.name}" if folder and folder.parent == study.home / FOLDER else None


def _setting(value: str) -> str:
    return f"\n    model.pretrained: {value}"


def _instead(study: Study, forgotten: Forgotten, spoilt: Certificate | None = None) -> str:
    """What to start from."""
    for release in reversed(release_history(study)):
        folder = study.root / (release.path or "")
        usable = release.status != "withdrawn" and (folder / _CERTIFICATE).is_file()
        if (
            usable
            and (name := _name_of(study, folder))
            and _is_clean(study, release.data, forgotten)
        ):
            return f"The newest release that is clean is {name}. Set{_setting(name)}"
    afresh = "This study has no clean release. Restore the full schedule and rate, and set"
    first = spoilt.links[0].start if spoilt else None
    if first is None or first.origin == "file":
        return f"{afresh} model.pretrained to the weights that it began with, or to null."
    return afresh + _setting(first.source or "null")


def _warn_of(
    study: Study,
    certificate: Certificate,
    lists: Sequence[list[ImageRecord]],
    roles: Sequence[ImageRecord],
) -> None:
    seen = {image.sha256 for images in lists for image in images}
    if tested := sum(image.sha256 in seen for image in with_role(roles, "query", "gallery")):
        log.warning(
            f"model.pretrained trained on {tested} of today's test images, which flatters it."
        )
    own = (
        images
        for link, images in zip(certificate.links, lists, strict=True)
        if study.ledger.release(link.released.digest)
    )
    present = {image.sha256 for image in study.manifest}
    if gone := {image.path for images in own for image in images if image.sha256 not in present}:
        log.warning(
            f"model.pretrained trained on photos that have left the data: {format_list(sorted(gone))}. "
            "The new release will still know them. It cannot be bundled without them, and "
            "verifies only with --since. To forget them, name them in the request."
        )
