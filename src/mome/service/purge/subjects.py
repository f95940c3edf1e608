"""Working out whom and which photos a purge is about."""

from collections.abc import Collection
from copy import copy

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problems
from mome.base.progress import quietly
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.boxes import crops_showing
from mome.datasets.manifest import ImageRecord, identities_of, with_role
from mome.datasets.names import normalise
from mome.datasets.readers import read_dataset
from mome.datasets.scan import known_digest
from mome.service.ambiguities import find_ambiguities
from mome.service.forgetting import ledger_of, match_study_request
from mome.service.ledger_file import LedgerEntry
from mome.service.photos import digests_with_overlaps
from mome.service.purge.lineage import ImageLists
from mome.study.check import roles_of
from mome.study.study import Study


class Subjects:
    """The people and photos in the request and the ledger, or else the first split's draw."""

    def __init__(self, study: Study, lists: ImageLists) -> None:
        self.ledger = ledger = ledger_of(study)
        self.links: list[ImageRecord] = []
        self.listed, self.unlisted = list_every_image(study, self.links)
        # Earlier lists remember deleted files. Where a label has changed, today's stands.
        present = {image.sha256 for image in self.listed}
        remembered = {image._replace(role="") for images in lists.values() for image in images}
        self.earlier = sorted(image for image in remembered if image.sha256 not in present)
        self.images = [*self.listed, *self.earlier]
        everyone = set(map(normalise, identities_of([*self.listed, *remembered])))
        named, self.photos = match_study_request(study, everyone, self.images, self.links)
        self.named = set(named or ())  # in the request file
        self.drawn: set[str] = set()
        if named is None and not ledger.entries:
            with quietly():
                forget = with_role(roles_of(study, study.settings.split.seeds[0]), "forget")
            self.drawn = {normalise(n) for n in identities_of(forget) if not ledger.person(n)}
        self.names = self.drawn.union(named or (), filter(ledger.person, everyone))
        self._digests = self._their_digests()
        if problems := find_ambiguities(study, self.listed, self.names, self.photos):
            raise Problems(problems)

    def _their_digests(self) -> set[str]:
        digests = {i.sha256 for i in self.images if self.has_identity(i.identity)} - {""}
        return (
            digests
            | crops_showing(self.images, self.has_identity)
            | digests_with_overlaps(self.photos, self.images)
        )

    def only(self, entries: Collection[LedgerEntry]) -> "Subjects":
        """Return a view in which these entries of the ledger are the only requests."""
        view = copy(self)
        view.ledger, view.photos = self.ledger.only(entries), frozenset()
        view.names = view.named = set()
        view._digests = view._their_digests()
        return view

    def requesters(self) -> "Subjects":
        """Return a view without the people who were only drawn at random, and never asked."""
        view = self.only([entry for entry in self.ledger.entries if not entry.drawn])
        view.names, view.photos = self.named, self.photos
        view._digests = view._their_digests()
        return view

    def has_identity(self, identity: str) -> bool:
        return self.ledger.forgets(self.names, identity)

    def has_digest(self, sha256: str) -> bool:
        return sha256 in self._digests or bool(self.ledger.owner(sha256))

    def is_requested(self, image: ImageRecord) -> bool:
        """Return whether an image is forgotten in its own right, not as a copy or a neighbour."""
        singly = image in self.photos or bool(self.ledger.photo(image.sha256))
        return singly or self.has_identity(image.identity)

    def covers(self, image: ImageRecord) -> bool:
        return self.has_identity(image.identity) or self.has_digest(image.sha256)


def list_every_image(
    study: Study, links: list[ImageRecord] | None = None
) -> tuple[list[ImageRecord], str | None]:
    """List every image, even a purged or undecodable one, or else say why none can be listed.

    An image whose file is gone has a blank digest.
    """
    problems: list[str] = []
    cache = DigestCache(study.private / "images.json")  # It is not saved, as these may not decode.
    try:
        with quietly():
            data, spare = study.settings.data, ledger_of(study).crops_not_to_cut
            listed = read_dataset(study.image_root, data, cache, study.root, problems, links, spare)
    except InputError as error:
        if isinstance(error, AmbiguousLayout) or study.path(study.settings.data.root).is_file():
            raise
        return [], str(error)
    if problems:
        raise Problems(problems)
    files = ((image, study.image_root / image.path) for image in listed)
    return [
        i._replace(sha256=known_digest(cache, file)) if file.is_file() else i for i, file in files
    ], None
