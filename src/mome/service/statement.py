"""Stating what was done for one requester, without revealing anyone else who has asked."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from jinja2 import Environment, StrictUndefined

import mome
from mome.base.errors import InputError
from mome.base.files import Json, write_json, write_text
from mome.base.formats import Format
from mome.base.signatures import SIGNATURE, read_key, sign
from mome.datasets.names import normalise
from mome.service.ledger import Ledger, today
from mome.service.ledger_file import LedgerEntry
from mome.service.photos import candidate_paths
from mome.service.purge.findings import EMBEDDINGS, NOT_BUILT, Trace
from mome.service.purge.inventory import Inventory
from mome.service.recording import record_request
from mome.service.releases import ReleaseStatus, release_history
from mome.service.verify.record import verification_of
from mome.study.study import Study

STATEMENT = Format("statement", 1)
DATA, PAGE = "statement.json", "statement.html"

_KEPT = [
    "Salted hashes of the name and of the photos, and a short perceptual hash of each photo. "
    "They keep the photos out of every later model, and hold no pixels.",
    "The request as it was received, and any list or spreadsheet that the operator keeps.",
    "Overall measurements, which name and depict no release.",
]
_OUT_OF_REACH = [
    "Copies of a withdrawn release, and embeddings made with it, that were deployed or handed on.",
    "Any release that had been removed before this request came, and so could not be checked.",
    "Photos and files that were copied or moved out of the study, or sent to remote storage.",
    "Backups, snapshots and the disk's free blocks. Files were unlinked, not overwritten.",
    "Version control history, which may hold the digests of removed files.",
    "Photos that were filed under another name, unless they are copies of theirs.",
    "Whatever the pretrained weights that training starts from have seen.",
    "Recognition itself: a model of this kind can match two photos of someone whom it never saw.",
]


def write_statement(study: Study, name: str, folder: Path, key: Path | None = None) -> Json:
    """Write both files, sign them if there is a key, and return what `statement.json` holds."""
    signer, content = key and read_key(key), statement(study, name)
    _require_free(folder, content["requester"])
    template = Path(__file__).with_name(PAGE).read_text(encoding="utf-8")
    pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    (folder / SIGNATURE).unlink(missing_ok=True)
    write_json(folder / DATA, content)
    write_text(folder / PAGE, pages.from_string(template).render(content))
    if signer:
        sign(folder, [DATA, PAGE], "statement", signer)
    return content


def _require_free(folder: Path, requester: str) -> None:
    """Allow only this requester's earlier statement in the folder, which is handed over whole."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    with suppress(InputError, OSError):
        if {file.name for file in folder.iterdir()} <= {DATA, PAGE, SIGNATURE} and (
            STATEMENT.read_json(folder / DATA).get("requester") == requester
        ):
            return
    raise InputError(
        f"{folder} holds other files, or another's statement. Name a new folder.", "folder-in-use"
    )


def statement(study: Study, name: str) -> Json:
    """Return the facts. The ledger gives the past, and a new inventory what is still to do."""
    ledger = record_request(study)
    if not (entries := _entries(study, ledger, name)):
        near = " A name in it is nearly that." if ledger.resembles(name) else ""
        raise InputError(
            f"{name!r} is not in the ledger.{near} It holds only hashes, so write the identity, or "
            "the photo's path, exactly as the data had it.",
            "not-in-ledger",
        )
    releases, grouped = release_history(study, ledger), defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.entered):
        dates = entry.received, entry.entered, entry.purged_on
        grouped[dates, entry.purged, entry.honoured_by].append(entry)
    requests, outstanding = [], []
    for group in grouped.values():
        inventory = Inventory(study, only=group)
        traces = _traces(inventory, group[0])
        requests.append(request := _describe_request(inventory, releases, group, traces))
        if not request["first_clean"]:
            outstanding.append("No release has been built without them yet.")
        if not request["verification"]:
            outstanding.append("No release without them has been verified yet.")
        outstanding += (trace.value for trace in Trace if trace in traces)
    return STATEMENT.stamp(
        {
            "requester": normalise(name),
            "date": today(),
            "package": mome.__version__,
            "requests": requests,
            "outstanding": list(dict.fromkeys(outstanding)),
            "kept": _KEPT,
            "out_of_reach": _OUT_OF_REACH,
        }
    )


def _entries(study: Study, ledger: Ledger, name: str) -> list[LedgerEntry]:
    """Find the person's entry, or else their single photos', or that of a photo at this path."""
    if person := ledger.person(name):
        return [person]
    at_path = map(ledger.photos_at, candidate_paths(name, study.image_root))
    return ledger.photos_of(name) or next(filter(None, at_path), [])


def _traces(inventory: Inventory, entry: LedgerEntry) -> set[Trace]:
    """Return the kinds of thing that the inventory found, or could not rule out."""
    traces = set(inventory.traces.values())
    # Logs and caches cannot be traced to anyone, so they count until a purge has run to its end.
    if not entry.purged or inventory.unfinished.files:
        traces.add(Trace.BUILT)
    if inventory.subjects.unlisted or entry.drawn:
        traces.add(Trace.PHOTOS)
    return traces


def _describe_request(
    inventory: Inventory,
    releases: list[ReleaseStatus],
    entries: list[LedgerEntry],
    traces: set[Trace],
) -> Json:
    """Describe entries that were received, honoured and purged together."""
    first, lineage = entries[0], inventory.lineage
    withdrew = {digest for entry in entries for digest in entry.withdrew or ()}
    withdrew |= {release.digest for release in releases if lineage.of_lists(release.data).images}
    in_force = [release for release in releases if release.status != "withdrawn"]
    recorded = first.withdrew is not None
    clean = [r for r in releases if r.digest == first.honoured_by] if recorded else in_force
    clean = [release for release in clean if release.digest not in withdrew]
    return {
        "scope": "person" if first.of is None else "photos",
        "received": first.received,
        "entered": first.entered,
        "photos": len(first.images) if first.of is None else len(entries),
        "removed": {
            "date": first.purged_on if traces <= NOT_BUILT else None,
            "built_files": traces <= NOT_BUILT,
            "source_photos": Trace.PHOTOS not in traces,
            "embeddings": not traces & EMBEDDINGS,
        },
        "withdrawn": [_describe_release(r) for r in releases if r.digest in withdrew],
        "recorded": recorded,
        "first_clean": _describe_release(clean[0]) if clean else None,
        "verification": _verification(inventory.study, [clean[0], *in_force]) if clean else None,
    }


def _describe_release(release: ReleaseStatus) -> Json:
    """Leave out whether the release was withdrawn later, which is someone else's business."""
    return {"digest": release.digest, "built": release.built}


def _verification(study: Study, clean: list[ReleaseStatus]) -> Json | None:
    """Describe the verification of the first of these releases that has been replayed."""
    for release in clean:
        record = verification_of(study.home, release.digest)
        if record and record.verdict == "verified":
            facts = {"release": release.digest, "verdict": record.verdict, "date": record.date}
            return facts | {"given_start": "start" in record.doubts}
    return None
