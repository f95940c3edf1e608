"""The verdict on a release."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

import mome
from mome.base.errors import CheckFailed, InputError
from mome.base.progress import log
from mome.certify.certified import (
    FILES,
    contents,
    holds_other_weights,
    open_certified,
)
from mome.certify.replay import Mismatch, Replay, packed
from mome.datasets.manifest import ImageRecord
from mome.datasets.pack import Pack
from mome.release.embedder import trust_backbone
from mome.release.folder import WEIGHTS, Description
from mome.service.evidence import holder_of, home_of, is_bundle
from mome.service.ledger import FILE, Ledger, today
from mome.service.verify.record import Confirmed, Finding, Record
from mome.service.verify.requested import Note, check_photos, check_request
from mome.service.verify.segments import Link, Unreplayable, links_of
from mome.service.verify.signing import signature_of, signer_of

STATEMENT = "statement.json"

_DOUBT = "`mome doctor` shows whether this machine and its libraries compute as they should."
_OTHER_MACHINE = (
    "and so does the code or the environment",
    "Replay with the certified versions on the certified kind of machine.",
)
_OTHER_DECODER = (
    "and this JPEG decoder is not the one that the certificate claims",
    "Replay with the certified decoder: `mome doctor` prints each machine's.",
)
_PSEUDONYMS = (
    "The bundle is pseudonymous: the pixels and their grouping into people are confirmed, and the "
    "real names and files are not."
)


class Outcome(IntEnum):
    """The values are exit statuses; 2 is bad input."""

    VERIFIED = 0
    DIFFERENT = 1
    INCONCLUSIVE = 3


_OUTCOMES = {"verified": Outcome.VERIFIED, "failed": Outcome.DIFFERENT}


@dataclass(frozen=True)
class Verification:
    outcome: Outcome
    summary: str
    notes: Sequence[str]  # these and the summary may name people
    record: Record | None = None  # `verify` always gives one


def saved_ledger(study: Path) -> Ledger:
    return Ledger.of(study) if (study / FILE).is_file() else Ledger.empty()


def verify(
    folder: Path,
    bundle: Path | None = None,
    request: Path | None = None,
    photos: Path | None = None,
    backbone: Path | None = None,
    *,
    column: str | None = None,
    coincidences: Sequence[str] = (),
    strict: bool = False,
    jobs: int = 1,
    since: Path | None = None,
    signer: Path | None = None,
    others: Sequence[Path] = (),
    ledger_of: Callable[[Path], Ledger] = saved_ledger,
) -> Verification:
    """Train again from the retained images alone, and compare the result with the release."""
    found, earlier = _Verification(folder), Record.read(since) if since else None
    try:
        if (folder / STATEMENT).is_file() and contents(folder).isdisjoint(FILES):
            if bundle or request or photos or since or others or strict:
                raise InputError(
                    f"{folder} is a statement, so nothing can be replayed. Give --signer alone, "
                    "or name a release."
                )
            return found.of_statement(signer)
        if holds_other_weights(folder):
            raise Mismatch(f"{WEIGHTS} is not what was certified")
        found.open(bundle, others, signer)
        trust_backbone(backbone)
        due = found.take_over(earlier) if earlier else found.links
        for link in due:  # so that what is missing shows before hours of training
            _ = link.located
        if request:
            found.check_request(request, column, coincidences)
        with tempfile.TemporaryDirectory(prefix="mome-replay-") as scratch:
            if photos:
                found.notes.append(check_photos(photos, found.packs(Path(scratch))))
            found.replay(due, Path(scratch), jobs)
    except Unreplayable as why:
        return found.verdict("unreplayable", f"Cannot be replayed: {why}.")
    except CheckFailed as failure:
        return found.verdict("failed", f"Failed: {failure}.")
    except Mismatch as mismatch:
        return found.of_mismatch(mismatch)
    # Only now: opening a study trusts its backbone's code, which a replay must not do unasked.
    studies = [one for one in (found.study, holder_of(folder)) if one and not is_bundle(one)]
    return found.of_match(strict, ledger_of(studies[0]) if studies else None)


class _Verification:
    """What has been found so far. Any verdict reports all of it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.notes: list[Note] = []
        self.links: list[Link] = []
        self._confirmed: list[Confirmed] = []
        self._unconfirmed: list[str] = []
        self._steps, self._portable = 0, False
        self._signer: str | None = None

    def open(self, bundle: Path | None, others: Sequence[Path], signer: Path | None) -> None:
        release, self._certificate = open_certified(self._folder)
        self._description, home = release.description, home_of(self._folder, bundle)
        self.study = None if is_bundle(home) else home
        self.links = links_of(self._certificate, home, others)
        if signer:
            self._signer = signer_of(self._folder, signer, "release")
            self.notes.append(Note(f"Signed by the key in {signer}."))
        elif signature_of(self._folder).is_file():
            self.notes.append(Note("It has a signature, which --signer KEY.pub would check."))

    def take_over(self, record: Record) -> list[Link]:
        """Trust the links that a record confirms, and return those that are left to replay."""
        vouched, digests = {one.certificate for one in record.links}, self._certificate.digests()
        count = sum(digest in vouched for digest in digests)
        while 0 < count < len(self.links) and self.links[count].start is None:
            count -= 1
        for link in self.links[:count]:
            self._confirm(link, replayed=False)
        if not count:
            self.notes.append(Note("The record saves no replay: it has no link to go on from."))
        elif "start" in record.doubts:
            self.notes.append(Note("The record took the first start on trust.", "start"))
        return self.links[count:]

    def check_request(self, request: Path, column: str | None, coincidences: Sequence[str]) -> None:
        lists = [link.listed for link in self.links]
        if any(evidence.pseudonymous for evidence, _ in lists):
            raise InputError(
                "this bundle has pseudonyms, so --request would pass whomever it named. Give those "
                "people's photos with --images instead."
            )
        images = list(dict.fromkeys(image for _, own in lists for image in own))
        self.notes += check_request(request, images, self.study, column, coincidences)

    def packs(self, scratch: Path) -> Iterator[Pack]:
        """Every image that any link saw. Under pseudonyms, only its pixels show that it did."""
        seen: set[str] = set()
        for link in reversed(self.links):
            evidence, images = link.located
            if new := [i for i in images if evidence.pseudonymous or i.sha256 not in seen]:
                pack = packed(link.certificate, evidence, new, scratch / "images.pack")
                if evidence.pseudonymous and pack.pixel_digest != link.certificate.retained.pixels:
                    raise Mismatch(link.named("the bundle's images are not the certified pixels"))
                yield pack
            seen.update(image.sha256 for image in new)

    def replay(self, links: Sequence[Link], scratch: Path, jobs: int) -> None:
        """Each link starts from the release that the replay before it gave."""
        start = links[0].start if links else None
        for link in links:
            if len(self.links) > 1:
                log.info(f"link {link.number} of {len(self.links)}")
            evidence, self._portable = link.located[0], link.certificate.portable
            evidence = replace(evidence, start=start or evidence.start)
            replay = Replay(link.certificate, evidence, folder := scratch / str(link.number))
            try:
                self._compare(link, replay.run(jobs), replay.differences(link.certificate.core))
            except Mismatch as mismatch:
                raise Mismatch(link.named(mismatch), mismatch.differences) from None
            finally:
                self._steps += replay.steps
            self._confirm(link, replayed=True)
            self._unconfirmed += map(link.named, replay.unconfirmed())
            if why := replay.unvouched:
                self.notes.insert(
                    0, Note(f"Nothing shows what the start has seen: {why}.", "start")
                )
            elif source := link.certificate.start.source:
                served = f"The start is {source}, as the Hugging Face hub serves it."
                self.notes.insert(0, Note(served))
            self.notes += [Note(_PSEUDONYMS)] * evidence.pseudonymous
            start = (folder / "release" / WEIGHTS).replace(scratch / WEIGHTS)
            shutil.rmtree(folder, ignore_errors=True)

    def _compare(self, link: Link, replayed: Description, differences: Sequence[str]) -> None:
        """Training has matched to the bit by now, so only the file's encoding may differ."""
        claimed = self._description if link is self.links[-1] else link.certificate.released
        fields = [key for key, value in claimed if getattr(replayed, key) != value]
        if fields == ["sha256"]:
            raise Mismatch(f"{WEIGHTS} holds the right tensors, but the file differs", differences)
        if fields:
            raise Mismatch(f"the release is not the Core that was trained ({', '.join(fields)})")

    def _confirm(self, link: Link, *, replayed: bool) -> None:
        digest, claims = link.certificate.released.digest, self._certificate.digests()
        confirmed = Confirmed(digest=digest, certificate=claims[link.number - 1], replayed=replayed)
        self._confirmed.append(confirmed)

    def verdict(self, finding: Finding, summary: str, *first: str) -> Verification:
        outcome = _OUTCOMES.get(finding, Outcome.INCONCLUSIVE)
        record = Record(
            verdict=finding,
            status=int(outcome),
            steps=self._steps,
            digest=self._certificate.released.digest if self.links else None,
            date=today(),
            package=mome.__version__,
            signer=self._signer,
            doubts=sorted({note.doubt for note in self.notes if note.doubt}),
            links=self._confirmed,
        )
        notes = dict.fromkeys([*first, *(note.text for note in self.notes)])
        return Verification(outcome, summary, list(notes), record)

    def of_statement(self, signer: Path | None) -> Verification:
        if signer is None:
            raise InputError(
                f"{self._folder} is a statement, of which only the signature can be checked. Give "
                "--signer KEY.pub."
            )
        self._signer = signer_of(self._folder, signer, "statement")
        summary = f"Verified: the key in {signer} signed this statement. Nothing was replayed."
        return self.verdict("verified", summary)

    def of_mismatch(self, mismatch: Mismatch) -> Verification:
        if not mismatch.differences:
            self.notes += [Note(_DOUBT)] * (self._portable and "at step" in str(mismatch))
            return self.verdict("failed", f"Failed: {mismatch}.")
        cause, advice = _OTHER_DECODER if self._portable else _OTHER_MACHINE
        summary = f"Inconclusive: {mismatch}, {cause}."
        return self.verdict("inconclusive", summary, *mismatch.differences, advice)

    def of_match(self, strict: bool, ledger: Ledger | None) -> Verification:
        self.notes += [Note(f"Not confirmed: {field}") for field in self._unconfirmed]
        for model in (link.certificate.settings.model for link in self.links):
            custom = f"The backbone is the code of {model.backbone}: read what else it loads."
            self.notes += [Note(custom)] * model.is_custom
        if ledger and (why := self._why_withdrawn(ledger)):
            self.notes.insert(0, Note(why, "withdrawn"))
        doubts = {note.doubt for note in self.notes}
        word = "Verified" + ", given that start" * ("start" in doubts)
        word += ", but for the certificate's fields below" * bool(self._unconfirmed)
        word += ", and to be withdrawn" * ("withdrawn" in doubts)
        verdict = self.verdict("verified", f"{word}: {self._what_matched()}.")
        if self.study and verdict.record and verdict.record.links[-1].replayed:
            with suppress(OSError):  # an auditor may only be allowed to read the study
                verdict.record.keep(self.study)
        if strict and (open_doubts := sorted(filter(None, doubts))):
            listed = ", ".join(open_doubts).replace("_", " ")
            summary = f"Inconclusive under --strict ({listed}), though {self._what_matched()}."
            return self.verdict("inconclusive", summary)
        return verdict

    def _why_withdrawn(self, ledger: Ledger) -> str | None:
        images: set[ImageRecord] = set()
        for link in self.links:
            with suppress(InputError, Mismatch, Unreplayable):  # one that a record vouched for
                images.update(link.listed[1])
        if count := sum(map(ledger.covers, images)):
            return f"It trained on {count} images that are now forgotten."
        noted = ledger.release(self._certificate.released.digest)
        return f"It was withdrawn on {noted.withdrawn}." if noted and noted.withdrawn else None

    def _what_matched(self) -> str:
        retained, count = self._certificate.retained, len(self.links)
        trusted = sum(not link.replayed for link in self._confirmed)
        digest = self._certificate.released.digest[:16]
        if trusted == count:
            return f"the record vouches for this very release ({digest}), so nothing was trained"
        data = f"on {retained.images} images of {retained.identities} identities"
        if count > 1:
            rest = f" less the {trusted} that the record vouches for," if trusted else ""
            data = f"through {count} links,{rest} the last {data},"
        return f"training again {data} gave this release byte for byte ({digest})"
