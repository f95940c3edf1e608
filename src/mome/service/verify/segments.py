"""A certificate's links, each with its retained data from whichever place has it."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from mome.base.errors import InputError
from mome.base.files import digest_file, expand_home
from mome.base.formats import header_of
from mome.certify.certificate import Certificate
from mome.certify.evidence import Evidence
from mome.certify.replay import Mismatch, checked_images, checked_list
from mome.config.params import load_settings
from mome.datasets.manifest import ImageRecord
from mome.service import ledger
from mome.service.evidence import evidence_in, holder_of, is_study_or_bundle
from mome.service.kept_releases import LATEST, identify


class Unreplayable(Exception):
    """The data of an earlier release or link is no longer there, which accuses no one."""


class Link:
    def __init__(self, release: Certificate, number: int, places: Sequence[Path]) -> None:
        self._release, self._places = release, places
        self.number, self.certificate = number, release.links[number - 1]

    def named(self, what: object) -> str:
        """A finding, with the link that it is about if there are several."""
        count = len(self._release.links)
        return f"in link {self.number} of {count}, {what}" if count > 1 else str(what)

    @cached_property
    def _offered(self) -> list[Evidence]:
        return [evidence_in(place, self._release, self.number) for place in self._places]

    @cached_property
    def listed(self) -> tuple[Evidence, list[ImageRecord]]:
        """Its list, whether or not the files are there."""
        return self._first(checked_list)

    @cached_property
    def located(self) -> tuple[Evidence, list[ImageRecord]]:
        return self._first(checked_images)

    @cached_property
    def start(self) -> Path | None:
        """The file of the weights that it starts from, if any place still has that."""

        def fits(file: Path) -> bool:
            if self.number > 1:
                return digest_file(file) == self._release.chain[self.number - 2].released.sha256
            return (header_of(file) or {}).get("digest") == self.certificate.start.digest

        files = (evidence.start for evidence in self._offered)
        return next((file for file in files if file.is_file() and fits(file)), None)

    def _first(
        self, checked: Callable[[Certificate, Evidence], list[ImageRecord]]
    ) -> tuple[Evidence, list[ImageRecord]]:
        errors: list[InputError | Mismatch] = []
        for evidence in self._offered:
            try:
                return evidence, checked(self.certificate, evidence)
            except (InputError, Mismatch) as error:
                errors.append(error)
        if why := self._why_gone(self.named(str(errors[0]).removesuffix("."))):
            raise Unreplayable(why)
        raise type(errors[0])(self.named(errors[0]))

    def _why_gone(self, lack: str) -> str | None:
        """A study moves on, so only the data of its present release has to be there."""
        if (study := self._offered[0].study) is None:
            return None
        digest = self._release.released.digest
        kept = (study / ledger.FILE).is_file() and ledger.Ledger.of(study).release(digest)
        if kept and kept.withdrawn:
            fate = f"; {lack}" if kept.data else ", and that data has been purged"
            return (
                f"it was withdrawn on {kept.withdrawn}, because it trained on a person or a photo "
                f"that is now forgotten{fate}"
            )
        if self.certificate is not self._release:
            return (
                f"{lack}. If another study or bundle holds that link, add --from DIR. "
                "`mome verify --since RECORD` skips a link that was verified before"
            )
        if kept and (identify(study / LATEST) or [digest])[0] != digest:
            return f"the data has changed since this release was superseded: {lack}"
        return None


def links_of(certificate: Certificate, home: Path, others: Sequence[Path] = ()) -> list[Link]:
    """Their data is looked for at `home`, in `others`, and where `home`'s start came from."""
    for place in others:
        if not is_study_or_bundle(place):
            raise InputError(f"{place} is neither a study nor a bundle. Correct --from.")
    places = [home, *others]
    if certificate.chain and not (home / "bundle.json").is_file():
        start = load_settings(home / "params.yaml").model.pretrained
        places += filter(None, [holder_of(home / expand_home(start))] if start else [])
    distinct = list({place.resolve(): place for place in places}.values())
    return [Link(certificate, at, distinct) for at in range(1, len(certificate.links) + 1)]
