"""This module works out whom a study must forget, from its request file and its ledger."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from itertools import filterfalse
from pathlib import Path

from mome.base.errors import InputError, format_list
from mome.base.files import Json
from mome.datasets.boxes import crops_showing, overlaps
from mome.datasets.manifest import ImageRecord, identities_of, read_list, with_role
from mome.datasets.names import Known, folded, normalise
from mome.datasets.requests.reading import column_if_present, read_known_request
from mome.datasets.scan import ScanResult
from mome.datasets.splits.roles import Exclusions
from mome.service.kept_releases import Archive, identify_release
from mome.service.ledger import Ledger
from mome.service.ledger_file import LedgerEntry
from mome.service.name_matches import find_name_matches
from mome.service.photos import add_photos_to_ledger, digests_with_overlaps, match_photos
from mome.study.policy import Forgetting, draws_at_random, splits_before_ledger
from mome.study.study import Study

_IF_NOBODY = "or, if nobody has asked yet, set `split.request: null` and `split.fraction: 0`"


def ledger_of(study: Study, *, save: bool = False) -> Ledger:
    """Read the study's ledger, first adding any request that was honoured before it had one.

    A study that is read-only saves those additions only with `save`.
    """
    ledger, store = Ledger.of(study.home), study.private / "store"
    unrecorded = [
        (release, roles)
        for roles, retained in splits_before_ledger(store)
        for release in map(identify_release, store.glob("release/*/0"))
        if release and release.data == retained and not ledger.release(release.digest)
        if roles.is_file()  # a purge may be halfway through the store
    ]
    if not unrecorded:
        return ledger
    with (
        Ledger.editing(study.home) if save or not study.read_only else nullcontext(ledger) as ledger
    ):
        for release, roles in unrecorded:
            images = read_list(roles)
            add_to_ledger(ledger, _requesters_in(images), images)
            ledger.add_release(*release)
    return ledger


def _requesters_in(roles: Sequence[ImageRecord]) -> set[str]:
    """An old split excluded a photo because it was a copy, or because a test identity asked."""
    holders = Counter(digest for digest, _ in {(i.sha256, i.identity) for i in roles})
    tested = {i.identity for i in with_role(roles, "excluded") if holders[i.sha256] == 1}
    return tested.union(identities_of(with_role(roles, "forget")))


def request_of(study: Study) -> Path | None:
    """Return the request file that `split.request` names. A missing one never means nobody."""
    settings, name = study.settings, study.settings.split.request
    if name is None:
        if settings.split.fraction and not (settings.research or ledger_of(study).entries):
            raise InputError(
                f"split.request is required when research is false. Name the file; {_IF_NOBODY}.",
                "request-required",
            )
        return None
    if (file := study.path(name)).is_file():
        return file
    if settings.research:
        remedy = ", or set it to null to draw identities at random"
    elif ledger_of(study).entries:
        remedy = ", or set it to null if the ledger holds everyone who has asked"
    else:
        remedy = f"; {_IF_NOBODY}"
    raise InputError(
        f"split.request: there is no file {file}. Correct the path{remedy}.", "request-missing"
    )


def match_study_request(
    study: Study,
    identities: Collection[str],
    images: Sequence[ImageRecord],
    links: Sequence[ImageRecord] = (),
    file: Path | None = None,
) -> tuple[set[str] | None, frozenset[ImageRecord]]:
    """Return the names and single photos in the request file. A random draw's names are `None`.

    Each must be among those given, or in the ledger, or listed under `split.absent`. `file` is
    read instead of the study's own request, if it is given.
    """
    if (path := file or request_of(study)) is None:
        return None if draws_at_random(study.settings) else set(), frozenset()
    ledger, absent = ledger_of(study), {normalise(name) for name in study.settings.split.absent}

    def advice(unmatched: list[str]) -> dict[str, str]:
        places = defaultdict(list)
        for match in find_name_matches(images, unmatched, ledger):
            places[match.name].append(match.place)
        return {
            name: f" That name is in {format_list(seen, 3)}; see whether those show them."
            if (seen := places[folded(name)])
            else " No folder or file has it. If they have no images, list it under split.absent."
            for name in unmatched
        }

    aliases = set(identities_of(links)).difference(identities)
    known = Known({*identities, *aliases}, lambda name: ledger.forgets(absent, name))
    column = study.settings.split.column
    column = column_if_present(file, column) if file else column
    request = read_known_request(path, known, column, advice if images else None, photos=True)
    if linked := sorted(aliases.intersection(request.names)):
        raise InputError(
            f"{path} names {format_list(linked)}, whose images are all links to another "
            "identity's. If that is the same person, name that identity instead; if not, remove "
            "the links.",
            "request-names-alias",
        )
    return set(request.names), match_photos(request, images, study.image_root, ledger)


def every_known_image(study: Study, ledger: Ledger, scan: ScanResult) -> list[ImageRecord]:
    """Return the images on disk, and those that a kept release saw and that have left since."""
    present = [*scan.images, *scan.purged]
    digests, names = {i.sha256 for i in present}, {i.identity for i in present}
    seen = set(Archive(study.root).seen(ledger.list_digests))
    # Someone whose photos are now under another name has not left, and is asked for by that name.
    renamed = {i.identity for i in seen if i.sha256 in digests and i.identity not in names}
    departed = (i for i in seen if i.sha256 not in digests and i.identity not in renamed)
    return [*present, *sorted(departed)]


def known_names(ledger: Ledger, scan: ScanResult, images: Sequence[ImageRecord]) -> set[str]:
    """Return the identities in the data, and those in `images` who have left without asking."""
    return scan.identities.union(filterfalse(ledger.person, identities_of(images)))


def forgetting_of(study: Study, ledger: Ledger, scan: ScanResult | None = None) -> Forgetting:
    """Return whom the study must leave out. `scan`, if it is given, stands in for its data."""
    request = request_of(study)
    if request is None and not ledger.entries:
        return Forgetting(None if draws_at_random(study.settings) else frozenset())
    scan = scan or study.survey
    images = every_known_image(study, ledger, scan) if request else []
    named, photos = match_study_request(
        study, known_names(ledger, scan, images), images, scan.links
    )
    people = {name for name in scan.identities if ledger.forgets(named or (), name)}
    digests = {i.sha256 for i in scan.images if i.identity in people or ledger.owner(i.sha256)}
    digests |= crops_showing(scan.images, people.__contains__)
    digests |= digests_with_overlaps(photos, images) & {image.sha256 for image in scan.images}
    barred = Exclusions(frozenset(people), frozenset(digests))
    names = None if named is None else frozenset(named)
    return Forgetting(names, barred, photos, len(ledger.people))


def summarise(study: Study, ledger: Ledger) -> Json:
    """Return who will be forgotten, by name, and which other images are left out with them."""
    forgetting, barred = study.forgetting, study.forgetting.barred
    left_out = list(filter(forgetting.covers, study.survey.images))
    counts = Counter(normalise(i.identity) for i in left_out if i.identity in barred.identities)
    people = {name: counts[name] for name in sorted({*counts, *(forgetting.named or ())})}
    under_others = [image for image in left_out if image.identity not in barred.identities]
    single = {image.path for image in forgetting.photos}
    single |= {image.path for image in under_others if ledger.photo(image.sha256)}
    return {
        "images": counts.total(),
        "identities": len(people),
        "people": people,
        "photos": sorted(single),
        "copies": [image.path for image in under_others if image.path not in single],
        "in_ledger": len(ledger.people),
        "photos_in_ledger": len(ledger.content.photos),
    }


def add_to_ledger(
    ledger: Ledger,
    names: Iterable[str],
    images: Sequence[ImageRecord],
    photos: Collection[ImageRecord] = (),
) -> list[LedgerEntry]:
    """Add these people and single photos, with the photos and copies that `images` holds."""
    add_photos_to_ledger(ledger, photos, images)
    digests: dict[str, set[str]] = {normalise(name): set() for name in names}
    paths_under_others = defaultdict(list)
    for image in (image for image in images if image.sha256):
        if (identity := normalise(image.identity)) in digests:
            digests[identity].add(image.sha256)
        else:
            paths_under_others[image.sha256].append(image.path)
    for name, crop in overlaps(images, lambda name: normalise(name) in digests):
        digests[normalise(name)] |= {crop.sha256} - {""}
    entries = ledger.add_requests(
        (name, theirs, [path for digest in theirs for path in paths_under_others[digest]])
        for name, theirs in digests.items()
    )
    spellings = {folded(name) for name in digests}
    ledger.mark_distinct(name for name in identities_of(images) if folded(name) in spellings)
    return entries
