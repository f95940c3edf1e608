"""Whom a study must forget: its request, and everyone in its ledger."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mome.base.errors import CheckFailed, InputError, some
from mome.base.files import Json, digest_json
from mome.base.formats import header_of
from mome.datasets.boxes import overlaps, showing
from mome.datasets.manifest import Image, having, identities_of, list_digest, read_list
from mome.datasets.names import Known, folded, normalise
from mome.deletion.ledger import Ledger, Person
from mome.deletion.request import matched_names
from mome.deletion.sightings import sightings
from mome.deletion.split import Barred
from mome.engine.graph import JobSpec
from mome.engine.store import RECORD
from mome.study.provenance import data_behind

if TYPE_CHECKING:
    from mome.study.study import Study

_SKIP_THE_FORGOTTEN = ("split", "evaluate")  # they read a sensitive input, but can do without


@dataclass(frozen=True)
class Forgetting:
    named: frozenset[str] | None  # in the request, with images or not; `None` if it is drawn
    barred: Barred  # what the data holds of them and of the ledger's people

    @property
    def digest(self) -> str:
        """The same before and after these people enter the ledger."""
        return digest_json([self.named is None, *map(sorted, self.barred)])


def requested(
    study: Study,
    identities: Collection[str],
    images: Sequence[Image] = (),
    links: Sequence[Image] = (),
) -> set[str] | None:
    """The request's names, each of which is in the data, in the ledger or accepted as absent."""
    if (path := study.request) is None:
        return None if study.settings.research else set()
    absent = {normalise(name) for name in study.settings.split.absent}

    def advice(unmatched: list[str]) -> dict[str, str]:
        places = defaultdict(list)
        for one in sightings(images, unmatched, study.ledger):
            places[one.name].append(one.place)
        return {
            name: f" That name is in {some(seen, 3)}; see whether those show them."
            if (seen := places[folded(name)])
            else " No folder or file has it. If they have no images, list it under split.absent."
            for name in unmatched
        }

    aliases = set(identities_of(links)).difference(identities)
    known = Known({*identities, *aliases}, lambda n: n in absent or bool(study.ledger.person(n)))
    named = matched_names(path, known, study.settings.split.column, advice if images else None)
    if both := sorted(named & aliases):
        raise InputError(
            f"{path} names {some(both)}, whose images are all links to another identity's. If that "
            "is the same person, name that identity instead; if not, remove the links."
        )
    return named


def forgetting_of(study: Study) -> Forgetting:
    if study.request is None and not study.ledger.people:
        return Forgetting(None, Barred())
    found, ledger = study.survey, study.ledger
    named = requested(study, found.identities, found.images, found.links)
    people = {name for name in found.identities if ledger.forgets(named or (), name)}
    digests = {i.sha256 for i in found.images if i.identity in people or ledger.owner(i.sha256)}
    digests |= showing(found.images, people.__contains__)
    return Forgetting(
        None if named is None else frozenset(named), Barred(frozenset(people), frozenset(digests))
    )


def copies_in(images: Iterable[Image], barred: Barred) -> list[Image]:
    """The forgotten people's photos that are filed under someone else."""
    return [i for i in images if i.sha256 in barred.images and i.identity not in barred.identities]


def summary(study: Study) -> Json:
    """Who will be forgotten, with their image counts. It names people."""
    forgetting, found = study.forgetting, study.survey
    own = [image for image in found.images if image.identity in forgetting.barred.identities]
    counts = Counter(normalise(image.identity) for image in own)
    people = {name: counts[name] for name in sorted({*counts, *(forgetting.named or ())})}
    return {
        "images": len(own),
        "identities": len(people),
        "people": people,
        "copies": [image.path for image in copies_in(found.images, forgetting.barred)],
        "in_ledger": len(study.ledger.people),
    }


def enter(ledger: Ledger, names: Iterable[str], images: Sequence[Image]) -> list[Person]:
    """Enter these people, with their photos among `images` and the copies that others have."""
    digests: dict[str, set[str]] = {normalise(name): set() for name in names}
    filed = defaultdict(list)
    for image in (image for image in images if image.sha256):
        digests.get(identity := normalise(image.identity), set()).add(image.sha256)
        if identity not in digests:
            filed[image.sha256].append(image.path)
    for name, crop in overlaps(images, lambda name: normalise(name) in digests):
        digests[normalise(name)] |= {crop.sha256} - {""}
    entered = ledger.enter(
        (name, own, [path for digest in own for path in filed[digest]])
        for name, own in digests.items()
    )
    spellings = {folded(name) for name in digests}
    ledger.set_apart(name for name in identities_of(images) if folded(name) in spellings)
    return entered


def honours_the_ledger(study: Study) -> bool:
    """A study made by a version without one has stages that would not read it."""
    return any("forgetting" in job.meta.get("sources", []) for job in study.graph.jobs())


def record_release(study: Study) -> None:
    """Once a release honours a named request, its people are in the ledger for good.

    Also called before a run and after the split, since a request for someone who was never
    retained rebuilds no release.
    """
    results, seed = study.root / "results", study.settings.split.seeds[0]
    weights, listing = results / "release/core.safetensors", results / f"split/{seed}/retain.csv"
    if not (weights.is_file() and listing.is_file() and honours_the_ledger(study)):
        return
    if study.forgetting.named is None:
        return
    try:
        header, retained = header_of(weights) or {}, read_list(listing)
    except InputError:
        return  # it is about to be built again
    barred = study.forgetting.barred
    if not _barred_among(retained, barred) and list_digest(retained) in header.get("data", []):
        with Ledger.editing(study.home) as ledger:
            enter(ledger, {*(study.forgetting.named or ()), *barred.identities}, study.manifest)
            ledger.note_release(header["described"]["digest"], header["data"])


def _barred_among(images: Iterable[Image], barred: Barred) -> list[Image]:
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
    elif barred := _barred_among(retained, study.forgetting.barred):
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
            enter(ledger, _asked_in(roles), roles)
            ledger.note_release(header["described"]["digest"], header["data"])
    return ledger


def _asked_in(roles: Sequence[Image]) -> set[str]:
    """A split excluded a photo because it was a copy, or else because a test identity asked."""
    forget = having(roles, "forget")
    holders = Counter(digest for digest, _ in {(i.sha256, i.identity) for i in roles})
    own = {image.identity for image in having(roles, "excluded") if holders[image.sha256] == 1}
    return own.union(identities_of(forget))


def _before_the_ledger(study: Study) -> Iterator[tuple[Json, list[Image]]]:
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


def require_unpurged(study: Study, job: JobSpec) -> None:
    """Refuse a job that would read forgotten data, if that has been purged."""
    if job.stage in _SKIP_THE_FORGOTTEN or not any(p.purged for p in study.ledger.people.values()):
        return
    if study.graph.reads_sensitive(job):
        require_undrawn(study.ledger)
        if study.forgetting.named is not None and not study.forgetting.barred.identities:
            raise InputError(
                f"{job.name} reads the forgotten people's data, which has been purged. Build "
                "results/release/, or turn such stages off with `mome research --off`."
            )
