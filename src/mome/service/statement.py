"""Stating what was done for one requester, without revealing anyone else who has asked."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from jinja2 import Environment, StrictUndefined

import mome
from mome.base.errors import InputError
from mome.base.files import Json, write_json, write_text
from mome.base.formats import Format
from mome.base.layout import BUILD_COMMAND
from mome.base.signatures import SIGNATURE, read_key, sign
from mome.datasets.names import normalise
from mome.service.forgetting import ledger_of
from mome.service.ledger import Ledger, LedgerEntry, today
from mome.service.photos import readings
from mome.service.purge.inventory import Inventory
from mome.service.purge.lineage import Lineage
from mome.service.purge.sources import sources_of
from mome.service.purge.user_files import holds_embeddings_of
from mome.service.recording import ledger_with_request
from mome.service.releases import ReleaseStatus, release_history
from mome.service.verify.record import verification_of
from mome.study.study import Study

STATEMENT = Format("statement", 1)
DATA, PAGE = "statement.json", "statement.html"

_KEPT = [
    "Salted hashes of the name and of the photos, which keep them out of every later model.",
    "The request as it was received, and any list or spreadsheet that the operator keeps.",
    "Overall measurements, which name and depict no release.",
]
_OUT_OF_REACH = [
    "Copies of a withdrawn release, and embeddings made with it, that were deployed or handed on.",
    "Any release that had been removed before this request came, and so could not be checked.",
    "Photos and copies outside the study's folders, and any that were sent to remote storage.",
    "Backups, snapshots and the disk's free blocks. Files were unlinked, not overwritten.",
    "Version control history, which may hold the digests of removed files.",
    "Photos that were filed under another name, unless they are the very same files.",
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
    entries = _entries(study, ledger_of(study), name)
    if not entries:
        raise _not_entered(study, name)
    inventory, releases = Inventory(study), release_history(study)
    grouped = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.entered):
        grouped[entry.entered, entry.purged_on, entry.honoured_by].append(entry)
    requests = [_describe_request(inventory, releases, group) for group in grouped.values()]
    return STATEMENT.stamp(
        {
            "requester": normalise(name),
            "date": today(),
            "package": mome.__version__,
            "requests": requests,
            "outstanding": list(dict.fromkeys(o for r in requests for o in _outstanding(r))),
            "kept": _KEPT,
            "out_of_reach": _OUT_OF_REACH,
        }
    )


def _entries(study: Study, ledger: Ledger, name: str) -> list[LedgerEntry]:
    """Find the person's entry, or else their single photos', or that of a photo at this path."""
    if person := ledger.person(name):
        return [person]
    at_path = map(ledger.photos_at, readings(name, study.image_root))
    return ledger.photos_of(name) or next(filter(None, at_path), [])


def _not_entered(study: Study, name: str) -> InputError:
    if _entries(study, ledger_with_request(study), name):
        return InputError(
            f"{name!r} is in the request, and nothing has been done about it yet. Build first: "
            f"{BUILD_COMMAND}"
        )
    near = " A name in it is nearly that." if ledger_of(study).resembles(name) else ""
    return InputError(
        f"{name!r} is not in the ledger.{near} It holds only hashes, so write the identity, or "
        "the photo's path, exactly as the data had it.",
        "not-in-ledger",
    )


def _describe_request(
    inventory: Inventory, releases: list[ReleaseStatus], entries: list[LedgerEntry]
) -> Json:
    """Describe entries that were entered, honoured and purged together."""
    study, first = inventory.study, entries[0]
    theirs = inventory.subjects.only(entries)
    sources = sources_of(study, theirs, inventory.loose)
    remaining = sources.files or sources.frames or sources.beyond
    withdrew = {digest for entry in entries for digest in entry.withdrew or ()}
    lineage = Lineage(inventory.lists, theirs.covers)
    withdrew |= {release.digest for release in releases if lineage.of_lists(release.data).images}
    in_force = [release for release in releases if release.status != "withdrawn"]
    recorded = first.withdrew is not None
    clean = (
        [release for release in releases if release.digest == first.honoured_by]
        if recorded
        else in_force
    )
    left = first.purged and bool(inventory.unfinished.files)
    purged = first.purged and not left and not lineage.of_lists(inventory.lists).images
    return {
        "scope": "person" if first.of is None else "photos",
        "entered": first.entered,
        "photos": len(first.images) if first.of is None else len(entries),
        "removed": {
            "date": first.purged_on if purged else None,
            "built_files": purged,
            "source_photos": not (remaining or inventory.subjects.unlisted),
            "embeddings": not any(holds_embeddings_of(file, theirs) for file in inventory.yours),
        },
        "withdrawn": [
            _describe_release(release) for release in releases if release.digest in withdrew
        ],
        "recorded": recorded,
        "first_clean": _describe_release(clean[0]) if clean else None,
        "verification": _verification(study, [*clean[:1], *in_force]) if clean else None,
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


def _outstanding(request: Json) -> list[str]:
    removed = request["removed"]
    done = {
        "No release has been built without them yet.": request["first_clean"],
        "No release without them has been verified yet.": request["verification"],
        "Files that were built from the photos have not been purged.": removed["built_files"],
        "The source photos have not all been removed.": removed["source_photos"],
        "A gallery or a head in the study still holds their embeddings.": removed["embeddings"],
    }
    return [what for what, is_done in done.items() if not is_done]
