"""Whom and what a study must forget: its request, and all that is in its ledger."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from mome.base.errors import CheckFailed, InputError, format_list
from mome.base.files import Json, digest_json
from mome.base.formats import header_of
from mome.datasets.boxes import crops_showing, overlaps
from mome.datasets.manifest import ImageRecord, identities_of, list_digest, read_list, with_role
from mome.datasets.names import Known, folded, normalise
from mome.datasets.requests.reading import matched_request
from mome.datasets.splits.roles import Exclusions
from mome.engine.spec import JobSpec
from mome.engine.store import RECORD
from mome.service.kept_releases import Archive
from mome.service.ledger import Ledger, LedgerEntry
from mome.service.name_matches import find_name_matches
from mome.service.photos import enter_photos, going_with, matched_photos
from mome.study.provenance import data_behind

if TYPE_CHECKING:
    from mome.datasets.scan import ScanResult
    from mome.study.study import Study

_SKIP_THE_FORGOTTEN = ("split", "evaluate")  # they read a sensitive input, but can do without


@dataclass(frozen=True)
class Forgetting:
    named: frozenset[str] | None  # in the request, with images or not; `None` if it is drawn
    barred: Exclusions  # what the data holds of them and of the ledger's people
    photos: frozenset[ImageRecord] = frozenset()  # named singly in the request, on disk or not

    @property
    def digest(self) -> str:
        """The same before and after these people enter the ledger."""
        return digest_json([self.named is None, *map(sorted, self.barred)])


def requested(
    study: Study,
    identities: Collection[str],
    images: Sequence[ImageRecord] = (),
    links: Sequence[ImageRecord] = (),
) -> set[str] | None:
    """The names of `asked_of`, without its photos."""
    return match_study_request(study, identities, images, links)[0]


def match_study_request(
    study: Study,
    identities: Collection[str],
    images: Sequence[ImageRecord],
    links: Sequence[ImageRecord] = (),
) -> tuple[set[str] | None, frozenset[ImageRecord]]:
    """The request's names and photos. Each is among these, in the ledger or accepted as absent."""
    if (path := study.request) is None:
        return None if _draws(study) else set(), frozenset()
    absent = {normalise(name) for name in study.settings.split.absent}

    def advice(unmatched: list[str]) -> dict[str, str]:
        places = defaultdict(list)
        for one in find_name_matches(images, unmatched, study.ledger):
            places[one.name].append(one.place)
        return {
            name: f" That name is in {format_list(seen, 3)}; see whether those show them."
            if (seen := places[folded(name)])
            else " No folder or file has it. If they have no images, list it under split.absent."
            for name in unmatched
        }

    aliases = set(identities_of(links)).difference(identities)
    known = Known({*identities, *aliases}, lambda n: n in absent or bool(study.ledger.person(n)))
    column = study.settings.split.column
    request = matched_request(path, known, column, advice if images else None, photos=True)
    if both := sorted(aliases.intersection(request.names)):
        raise InputError(
            f"{path} names {format_list(both)}, whose images are all links to another identity's. If that "
            "is the same person, name that identity instead; if not, remove the links."
        )
    return set(request.names), matched_photos(request, images, study.image_root, study.ledger)


def _draws(study: Study) -> bool:
    """Whether, with no request, it draws people at random."""
    return study.settings.research and bool(study.settings.split.fraction)


def with_the_departed(study: Study, present: Sequence[ImageRecord]) -> list[ImageRecord]:
    """These, and the photos that a kept release saw and that have left the data since."""
    data = (digest for release in study.ledger.content.releases for digest in release.data)
    seen, digests = set(Archive(study.root).seen(data)), {image.sha256 for image in present}
    # Someone whose photos are now under another name has not left, and is asked for by that name.
    names = {image.identity for image in present}
    renamed = {i.identity for i in seen if i.sha256 in digests and i.identity not in names}
    departed = (i for i in seen if i.sha256 not in digests and i.identity not in renamed)
    return [*present, *sorted(departed)]


def forgetting_of(study: Study, found: ScanResult | None = None) -> Forgetting:
    """`found` stands in for the study's data."""
    if study.request is None and not study.ledger.entries:
        return Forgetting(None if _draws(study) else frozenset(), Exclusions())
    found, ledger = found or study.survey, study.ledger
    images = with_the_departed(study, [*found.images, *found.purged]) if study.request else []
    everyone = found.identities.union(filterfalse(ledger.person, identities_of(images)))
    named, photos = match_study_request(study, everyone, images, found.links)
    people = {name for name in found.identities if ledger.forgets(named or (), name)}
    digests = {i.sha256 for i in found.images if i.identity in people or ledger.owner(i.sha256)}
    digests |= crops_showing(found.images, people.__contains__)
    digests |= going_with(photos, images) & {image.sha256 for image in found.images}
    barred = Exclusions(frozenset(people), frozenset(digests))
    return Forgetting(None if named is None else frozenset(named), barred, photos)


def copies_in(images: Iterable[ImageRecord], barred: Exclusions) -> list[ImageRecord]:
    """The forgotten photos that are filed under someone who stays."""
    return [i for i in images if i.sha256 in barred.images and i.identity not in barred.identities]


def summary(study: Study) -> Json:
    """Who will be forgotten, with their image counts. It names people."""
    forgetting, found = study.forgetting, study.survey
    own = [image for image in found.images if image.identity in forgetting.barred.identities]
    counts = Counter(normalise(image.identity) for image in own)
    people = {name: counts[name] for name in sorted({*counts, *(forgetting.named or ())})}
    singly, copies = sorted_out(study)
    return {
        "images": len(own),
        "identities": len(people),
        "people": people,
        "photos": singly,
        "copies": copies,
        "in_ledger": len(study.ledger.people),
        "photos_in_ledger": len(study.ledger.content.photos),
    }


def sorted_out(study: Study) -> tuple[list[str], list[str]]:
    """The paths of the photos that are forgotten singly, and of the copies of any that is."""
    forgetting = study.forgetting
    barred = copies_in(study.survey.images, forgetting.barred)
    singly = {image.path for image in forgetting.photos}
    singly |= {image.path for image in barred if study.ledger.photo(image.sha256)}
    return sorted(singly), [image.path for image in barred if image.path not in singly]


def add_to_ledger(
    ledger: Ledger,
    names: Iterable[str],
    images: Sequence[ImageRecord],
    photos: Collection[ImageRecord] = (),
) -> list[LedgerEntry]:
    """Enter these people and single photos, with what `images` holds of them, copies included."""
    enter_photos(ledger, photos, images)
    digests: dict[str, set[str]] = {normalise(name): set() for name in names}
    filed = defaultdict(list)
    for image in (image for image in images if image.sha256):
        digests.get(identity := normalise(image.identity), set()).add(image.sha256)
        if identity not in digests:
            filed[image.sha256].append(image.path)
    for name, crop in overlaps(images, lambda name: normalise(name) in digests):
        digests[normalise(name)] |= {crop.sha256} - {""}
    entered = ledger.add_requests(
        (name, own, [path for digest in own for path in filed[digest]])
        for name, own in digests.items()
    )
    spellings = {folded(name) for name in digests}
    ledger.mark_distinct(name for name in identities_of(images) if folded(name) in spellings)
    return entered


def honours_the_ledger(study: Study) -> bool:
    """A study made by a version without one has stages that would not read it."""
    return any("forgetting" in job.meta.get("sources", []) for job in study.graph.jobs())


def barred_among(images: Iterable[ImageRecord], barred: Exclusions) -> list[ImageRecord]:
    return [i for i in images if i.identity in barred.identities or i.sha256 in barred.images]


def require_honoured(study: Study, release: Path) -> None:
    """Refuse a release unless it trained on today's retain set, and that holds nobody who asked.

    A start that mome trained is the user's choice, and only forfeits the certificate.
    """
    listing = study.root / f"results/split/{study.settings.split.seeds[0]}/retain.csv"
    start = study.root / "results/pretrained/weights.safetensors"
    retained, data = read_list(listing), set(data_behind(release) or [])
    allowed = {list_digest(retained), *((start.is_file() and data_behind(start)) or [])}
    if not data <= allowed or list_digest(retained) not in data:
        cause = "Core or a teacher trained on other images than those in retain.csv"
    elif barred := barred_among(retained, study.forgetting.barred):
        cause = f"Core trained on {len(barred)} images of people who have since asked"
    else:
        return
    raise CheckFailed(f"{cause}, so nothing is released. Build again, from the split.")


def ledger_of(study: Study) -> Ledger:
    """The study's ledger, once it holds the requests that were honoured before it had one."""
    ledger = Ledger.of(study.home)
    known = {release.digest for release in ledger.content.releases}
    earlier = [
        one for one in _before_the_ledger(study) if one[0]["described"]["digest"] not in known
    ]
    if not earlier or not honours_the_ledger(study):
        return ledger
    with nullcontext(ledger) if study.read_only else Ledger.editing(study.home) as ledger:
        for header, roles in earlier:
            add_to_ledger(ledger, _asked_in(roles), roles)
            ledger.add_release(header["described"]["digest"], header["data"])
    return ledger


def _asked_in(roles: Sequence[ImageRecord]) -> set[str]:
    """A split excluded a photo because it was a copy, or else because a test identity asked."""
    forget = with_role(roles, "forget")
    holders = Counter(digest for digest, _ in {(i.sha256, i.identity) for i in roles})
    own = {image.identity for image in with_role(roles, "excluded") if holders[image.sha256] == 1}
    return own.union(identities_of(forget))


def _before_the_ledger(study: Study) -> Iterator[tuple[Json, list[ImageRecord]]]:
    """The header and the split of each release that honoured a request with no ledger to keep."""
    store = study.private / "store"
    for file in store.glob("split/*/record.json"):
        with suppress(InputError, KeyError, OSError):  # a purge may be halfway through it
            record = RECORD.read_json(file)
            if record["ingredients"]["sources"].get("request"):
                for weights in store.glob("release/*/0/core.safetensors"):
                    if (header := header_of(weights) or {})["data"] == record["outputs"][1]["data"]:
                        yield header, read_list(file.with_name("0.csv"))


def require_undrawn(ledger: Ledger) -> None:
    if any(person.drawn for person in ledger.people.values()):
        raise InputError(
            "this study has been purged of the people that it drew at random, and will not read "
            "their images again. `mome verify` still works. To build again, make a new study."
        )


def _has_a_forget_set(study: Study) -> bool:
    """As far as can be told without reading the data, which most jobs have no need of."""
    roles = study.root / f"results/split/{study.settings.split.seeds[0]}/roles.csv"
    drawn = study.settings.split.request is None and _draws(study)
    return drawn or (roles.is_file() and b",forget\n" in roles.read_bytes())


def require_unpurged(study: Study, job: JobSpec) -> None:
    """Refuse a job that would read forgotten people's data, if there is none."""
    purged = any(person.purged for person in study.ledger.people.values())
    if job.stage in _SKIP_THE_FORGOTTEN or not study.graph.reads_sensitive(job):
        return
    if not purged and (not study.settings.research or _has_a_forget_set(study)):
        return
    require_undrawn(study.ledger)
    if study.forgetting.named is not None and not study.forgetting.barred.identities:
        why = "which has been purged" if purged else "and no whole person has asked"
        raise InputError(
            f"{job.name} reads the forgotten people's data, {why}. Build "
            "results/release/, or turn such stages off with `mome research --off`."
        )


def request_of(study: Study) -> Path | None:
    return study.request
