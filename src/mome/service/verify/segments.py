"""Each training segment of a certificate takes its retained data from whichever place has it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from mome.base.errors import InputError, MomeError
from mome.base.files import digest_file, expand_home
from mome.base.formats import header_of
from mome.certify.certificate import Certificate
from mome.certify.evidence import Evidence
from mome.certify.replay import Mismatch, checked_images, checked_list
from mome.config.params import load_settings
from mome.datasets.manifest import ImageRecord
from mome.service.evidence import (
    evidence_in,
    holder_of,
    is_bundle,
    is_study_or_bundle,
    saved_ledger,
)
from mome.service.kept_releases import LATEST, Archive, identify_release

Located = tuple[Evidence, list[ImageRecord]]


class Unreplayable(MomeError):
    """The data of an earlier release or segment is gone, which is no sign of a forgery."""


class Segment:
    """A segment is one stretch of training. `places` are the studies and bundles to look in."""

    def __init__(self, release: Certificate, number: int, places: Sequence[Path]) -> None:
        self._release, self._places = release, places
        self.number, self.certificate = number, release.segments[number - 1]

    def locate(self, finding: object) -> str:
        """Say which segment a finding is about, if there are several."""
        count = len(self._release.segments)
        return f"in segment {self.number} of {count}, {finding}" if count > 1 else str(finding)

    @cached_property
    def _candidates(self) -> list[Evidence]:
        return [evidence_in(place, self._release, self.number) for place in self._places]

    @cached_property
    def listed(self) -> Located:
        """This is the certified list of images, whether or not its files are there."""
        return self._first_that_passes(checked_list)

    @cached_property
    def located(self) -> Located:
        """This is the certified list of images, from a place that has all its files."""
        return self._first_that_passes(checked_images)

    def real_list(self, study: Path) -> list[ImageRecord] | None:
        """Return the list under its real names, or `None` if neither it nor the study has that."""
        with suppress(InputError, Mismatch, Unreplayable):
            if not self.listed[0].pseudonymous:
                return self.listed[1]
        return Archive(study).images(self.certificate.retained.csv)

    @cached_property
    def initial_weights(self) -> Path | None:
        """This is the file of the weights that the segment starts from, if any place has it."""

        def is_certified(file: Path) -> bool:
            if self.number > 1:
                return digest_file(file) == self._release.chain[self.number - 2].released.sha256
            return (header_of(file) or {}).get("digest") == self.certificate.start.digest

        files = (evidence.start for evidence in self._candidates)
        return next((file for file in files if file.is_file() and is_certified(file)), None)

    def _first_that_passes(
        self, check: Callable[[Certificate, Evidence], list[ImageRecord]]
    ) -> Located:
        errors: list[InputError | Mismatch] = []
        for evidence in self._candidates:
            try:
                return evidence, check(self.certificate, evidence)
            except (InputError, Mismatch) as error:
                errors.append(error)
        self._raise_if_gone(self.locate(str(errors[0]).removesuffix(".")))
        raise type(errors[0])(self.locate(errors[0]), *errors[0].codes[:1])

    def _raise_if_gone(self, missing: str) -> None:
        """A study's data changes over time, so it must only hold that of its current release."""
        if (study := self._candidates[0].study) is None:
            return
        digest = self._release.released.digest
        recorded = saved_ledger(study).release(digest)
        if recorded and recorded.withdrawn:
            fate = f"; {missing}" if recorded.data else ", and that data has been purged"
            raise Unreplayable(
                f"it was withdrawn on {recorded.withdrawn}, because it trained on a person or a "
                f"photo that is now forgotten{fate}",
                "data-withdrawn",
            )
        if self.certificate is not self._release:
            raise Unreplayable(
                f"{missing}. If another study or bundle holds that segment, add --from DIR. "
                "`mome verify --since RECORD` skips a segment that was verified before",
                "segment-missing",
            )
        if recorded and (identify_release(study / LATEST) or [digest])[0] != digest:
            why = f"the data has changed since this release was superseded: {missing}"
            raise Unreplayable(why, "data-changed")


def segments_of(certificate: Certificate, home: Path, others: Sequence[Path] = ()) -> list[Segment]:
    """Look for the data in `home`, in `others`, and where `home`'s initial weights came from."""
    for place in others:
        if not is_study_or_bundle(place):
            raise InputError(f"--from: {place} is neither a study nor a bundle.", "no-study")
    places = [home, *others]
    if certificate.chain and not is_bundle(home):
        pretrained = load_settings(home / "params.yaml").model.pretrained
        if pretrained and (origin := holder_of(home / expand_home(pretrained))):
            places.append(origin)
    distinct = list({place.resolve(): place for place in places}.values())
    return [Segment(certificate, i + 1, distinct) for i in range(len(certificate.segments))]
