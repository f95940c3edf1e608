"""The steps of a verification collect notes, and its verdict reports them all."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path

import mome
from mome.base.errors import CheckFailed, InputError
from mome.base.progress import log
from mome.base.signatures import require_readable
from mome.certify.certified import open_certified
from mome.certify.replay import Mismatch, Replay, decode_retained
from mome.datasets.exposure import saw_forgotten
from mome.datasets.pack import Pack
from mome.release.folder import WEIGHTS, Description
from mome.service.evidence import home_of, is_bundle
from mome.service.ledger import Ledger, today
from mome.service.verify.record import ConfirmedSegment, Finding, VerificationRecord
from mome.service.verify.requested import Note, check_photos, check_request
from mome.service.verify.segments import Segment, segments_of
from mome.service.verify.signing import signature_of, signer_of

_RUN_DOCTOR = "`mome doctor` shows whether this machine and its libraries compute as they should."
_OTHER_MACHINE = (
    "and so does the code or the environment",
    "Replay with the certified versions on the certified kind of machine.",
)
_OTHER_DECODER = (
    "and this JPEG decoder is not the one that the certificate claims",
    "Replay with the certified decoder: `mome doctor` prints each machine's.",
)
_DOUBTS = {
    "withdrawn": "the release is or may be withdrawn",
    "near_match": "a requested name is like a retained one",
    "unknown_name": "a requested name is unknown",
    "start": "the initial weights are of unknown origin",
}
_PSEUDONYMS = (
    "The bundle is pseudonymous: the pixels and their grouping into people are confirmed, and the "
    "real names and files are not."
)


class Outcome(IntEnum):
    """The values are the command's exit statuses. Status 2 means bad input."""

    VERIFIED = 0
    DIFFERENT = 1
    INCONCLUSIVE = 3


_OUTCOMES = {"verified": Outcome.VERIFIED, "failed": Outcome.DIFFERENT}


@dataclass(frozen=True)
class Verification:
    """This is the result of `mome.verify`. The summary and the notes may name people."""

    outcome: Outcome
    summary: str
    notes: Sequence[str]
    record: VerificationRecord


class Verifier:
    """A verifier runs the steps of one verification, and remembers what each has found."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.segments: list[Segment] = []
        self._notes: list[Note] = []
        self._confirmed: list[ConfirmedSegment] = []
        self._unconfirmed_fields: list[str] = []
        self._steps, self._portable = 0, False
        self._signer: str | None = None

    def open(self, bundle: Path | None, others: Sequence[Path], signer: Path | None) -> None:
        """Read the release, find its study or bundle, and check its signature."""
        release, self._certificate = open_certified(self._folder)
        self.digest = self._certificate.released.digest
        self._description, home = release.description, home_of(self._folder, bundle)
        self.study = None if is_bundle(home) else home
        self.segments = segments_of(self._certificate, home, others)
        if signer:
            self._signer = signer_of(self._folder, signer, "release")
            self._notes.append(Note(f"Signed by the key in {signer}."))
        elif (signature := signature_of(self._folder)).is_file():
            require_readable(signature)
            self._notes.append(Note("It has a signature, which --signer KEY.pub would check."))

    def skip_confirmed(self, record: VerificationRecord) -> list[Segment]:
        """Trust the segments that an earlier record confirms, and return the rest."""
        confirmed = {segment.certificate for segment in record.links}
        count = sum(digest in confirmed for digest in self._certificate.digests())
        while 0 < count < len(self.segments) and self.segments[count].initial_weights is None:
            count -= 1
        for segment in self.segments[:count]:
            self._confirm(segment, replayed=False)
        if not count:
            self._notes.append(Note("The record confirms no segment that can be skipped."))
        elif "start" in record.doubts:
            self._notes.append(Note("The record took the initial weights on trust.", "start"))
        return self.segments[count:]

    def check_request(self, request: Path, column: str | None, coincidences: Sequence[str]) -> None:
        lists = [segment.listed for segment in self.segments]
        if any(evidence.pseudonymous for evidence, _ in lists):
            raise InputError(
                "this bundle has pseudonyms, so --request would pass whomever it named. Give those "
                "people's photos with --images instead.",
                "pseudonymous-bundle",
            )
        images = list(dict.fromkeys(image for _, listed in lists for image in listed))
        self._notes += check_request(request, images, self.study, column, coincidences)

    def check_photos(self, photos: Path, scratch: Path) -> None:
        self._notes.append(check_photos(photos, self._retained_packs(scratch)))

    def _retained_packs(self, scratch: Path) -> Iterator[Pack]:
        """Decode every image that any segment trained on."""
        seen: set[str] = set()
        for segment in reversed(self.segments):
            (evidence, images), certificate = segment.located, segment.certificate
            if new := [i for i in images if evidence.pseudonymous or i.sha256 not in seen]:
                pack = decode_retained(certificate, evidence, new, scratch / "images.pack")
                # With pseudonyms, only the pixels show that these are the certified images.
                if evidence.pseudonymous and pack.pixel_digest != certificate.retained.pixels:
                    what = segment.locate("the bundle's images are not the certified pixels")
                    raise Mismatch(what, "pixels-differ")
                yield pack
            seen.update(image.sha256 for image in new)

    def replay(self, segments: Sequence[Segment], scratch: Path, jobs: int) -> None:
        """Train each segment again, starting from the release that the previous replay gave."""
        start = segments[0].initial_weights if segments else None
        for segment in segments:
            if len(self.segments) > 1:
                log.info(f"segment {segment.number} of {len(self.segments)}")
            certificate, evidence = segment.certificate, segment.located[0]
            self._portable, folder = certificate.portable, scratch / str(segment.number)
            replay = Replay(certificate, replace(evidence, start=start or evidence.start), folder)
            try:
                self._compare(segment, replay.run(jobs), replay.differences(certificate.core))
            except Mismatch as error:
                raise Mismatch(segment.locate(error), error.codes[0], error.differences) from None
            finally:
                self._steps += replay.steps
            self._confirm(segment, replayed=True)
            self._unconfirmed_fields += map(segment.locate, replay.unconfirmed())
            if why := replay.start_doubt:
                unknown = f"Nothing shows what the initial weights were trained on: {why}."
                self._notes.insert(0, Note(unknown, "start"))
            elif source := certificate.start.source:
                served = f"The initial weights are {source}, as the Hugging Face hub serves them."
                self._notes.insert(0, Note(served))
            if evidence.pseudonymous:
                self._notes.append(Note(_PSEUDONYMS))
            start = (folder / "release" / WEIGHTS).replace(scratch / WEIGHTS)
            shutil.rmtree(folder, ignore_errors=True)

    def _compare(self, segment: Segment, replayed: Description, differences: Sequence[str]) -> None:
        """Training has matched by now, so the environment can only explain the file's encoding."""
        last = segment is self.segments[-1]
        claimed = self._description if last else segment.certificate.released
        fields = ", ".join(key for key, value in claimed if getattr(replayed, key) != value)
        if fields == "sha256":
            what = f"{WEIGHTS} holds the right tensors, but the file differs"
            raise Mismatch(what, "file-differs", differences)
        if fields:
            what = f"the release is not the Core that was trained ({fields})"
            raise Mismatch(what, "weights-differ")

    def _confirm(self, segment: Segment, *, replayed: bool) -> None:
        digest = segment.certificate.released.digest
        claims = self._certificate.digests()[segment.number - 1]
        self._confirmed.append(
            ConfirmedSegment(digest=digest, certificate=claims, replayed=replayed)
        )

    def check_withdrawal(self, study: Path, ledger: Ledger | InputError) -> None:
        """Note a doubt if the release trained, or may have trained, on what the study forgets."""
        if isinstance(ledger, InputError):
            self._notes.insert(0, Note(f"The study cannot tell who asked: {ledger}", "withdrawn"))
            return
        lists = (segment.real_list(study) for segment in self.segments)
        exposure = saw_forgotten(lists, ledger.covers)
        recorded = ledger.release(self.digest)
        if exposure.answer == "yes":
            why = f"It trained on {len(exposure.images)} images that are now forgotten."
        elif recorded and recorded.withdrawn:
            why = f"It was withdrawn on {recorded.withdrawn}."
        elif exposure and ledger.entries:
            why = "A list of its images is gone, so it may have trained on someone who has asked."
        else:
            return
        self._notes.insert(0, Note(why, "withdrawn"))

    def verdict(self, finding: Finding, summary: str, *first_notes: str) -> Verification:
        outcome = _OUTCOMES.get(finding, Outcome.INCONCLUSIVE)
        record = VerificationRecord(
            verdict=finding,
            status=int(outcome),
            steps=self._steps,
            digest=self.digest if self.segments else None,
            date=today(),
            package=mome.__version__,
            signer=self._signer,
            doubts=sorted({note.doubt for note in self._notes if note.doubt}),
            links=self._confirmed,
        )
        notes = dict.fromkeys([*first_notes, *(note.text for note in self._notes)])
        return Verification(outcome, summary, list(notes), record)

    def statement_verdict(self, signer: Path) -> Verification:
        self._signer = signer_of(self._folder, signer, "statement")
        summary = f"Verified: the key in {signer} signed this statement. Nothing was replayed."
        return self.verdict("verified", summary)

    def failure_verdict(self, failure: CheckFailed) -> Verification:
        """A failure is inconclusive if a difference in the environment could explain it."""
        what = "".join(f"[{code}] " for code in failure.codes) + str(failure)
        if isinstance(failure, Mismatch) and failure.differences:
            cause, advice = _OTHER_DECODER if self._portable else _OTHER_MACHINE
            summary = f"Inconclusive: {what}, {cause}."
            return self.verdict("inconclusive", summary, *failure.differences, advice)
        if self._portable and "training-differs" in failure.codes:
            self._notes.append(Note(_RUN_DOCTOR))
        return self.verdict("failed", f"Failed: {what}.")

    def match_verdict(self, strict: bool) -> Verification:
        """Give the verdict on a release whose replay matched, and keep the record in its study."""
        self._notes += [Note(f"Not confirmed: {field}") for field in self._unconfirmed_fields]
        models = (segment.certificate.settings.model for segment in self.segments)
        self._notes += [
            Note(f"The backbone is the code of {model.backbone}: read what else it loads.")
            for model in models
            if model.is_custom
        ]
        self._notes += [
            Note(f"Core's objective is the code of {objective.function}: read what else it loads.")
            for segment in self.segments
            if (objective := segment.certificate.core.objective)
        ]
        doubts = sorted({note.doubt for note in self._notes if note.doubt})
        word = "Verified" + ", given those initial weights" * ("start" in doubts)
        word += ", but for the certificate's fields below" * bool(self._unconfirmed_fields)
        verdict = self.verdict("verified", f"{word}: {self._what_matched()}.")
        if self.study and self._confirmed[-1].replayed:
            with suppress(OSError):  # an auditor may only be allowed to read the study
                verdict.record.keep(self.study)
        if reasons := [_DOUBTS[doubt] for doubt in doubts if strict or doubt != "start"]:
            summary = f"Not verified: {', and '.join(reasons)}, although {self._what_matched()}."
            return self.verdict("inconclusive", summary)
        return verdict

    def _what_matched(self) -> str:
        retained, count = self._certificate.retained, len(self.segments)
        skipped = sum(not segment.replayed for segment in self._confirmed)
        digest = self.digest[:16]
        if skipped == count:
            return f"the record already confirms this release ({digest}), so nothing was trained"
        data = f"on {retained.images} images of {retained.identities} identities"
        if count > 1:
            rest = f" except the {skipped} that the record confirms," if skipped else ""
            data = f"through {count} segments,{rest} the last {data},"
        return f"training again {data} gave this release byte for byte ({digest})"
