"""Whom a purge is about, and which source files show them."""

import os
from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problems
from mome.base.files import digest_file, real_path
from mome.base.progress import quietly
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.boxes import crops_showing, cut_from
from mome.datasets.folders import identity_folders
from mome.datasets.manifest import ImageRecord, identities_of, with_role
from mome.datasets.market import parse_name
from mome.datasets.names import APART, normalise
from mome.datasets.readers import read_dataset
from mome.datasets.scan import known_digest
from mome.datasets.tables import images_folder
from mome.datasets.walk import is_image
from mome.service.ambiguities import find_ambiguities
from mome.service.forgetting import ledger_of, match_study_request
from mome.service.ledger import LedgerEntry
from mome.service.photos import going_with
from mome.service.purge.lineage import Lineage
from mome.service.purge.reach import Reach, entries
from mome.study.check import roles_of
from mome.study.study import Study

_NAMED_FILES = ("generated", "market", "veri")


class Subjects:
    """The request's people and photos, and the ledger's; with neither, the first split's draw."""

    def __init__(self, study: Study, lineage: Lineage) -> None:
        self._ledger = ledger = ledger_of(study)
        self.links: list[ImageRecord] = []
        self.listed, self.unlisted = list_every_image(study, self.links)
        # Earlier lists remember deleted files. Where a label has changed, today's stands.
        present = {image.sha256 for image in self.listed}
        self.earlier = sorted(
            {i._replace(role="") for i in lineage.images if i.sha256 not in present}
        )
        self.images = [*self.listed, *self.earlier]
        everyone = {
            normalise(name) for name in {i.identity for i in (*self.listed, *lineage.images)}
        }
        named, self.photos = match_study_request(study, everyone, self.images, self.links)
        self.drawn: set[str] = set()
        if named is None and not ledger.entries:
            with quietly():
                forget = with_role(roles_of(study, study.settings.split.seeds[0]), "forget")
            self.drawn = {normalise(n) for n in identities_of(forget) if not ledger.person(n)}
        self.names = self.drawn.union(named or (), filter(ledger.person, everyone))
        self._digests = self._their_digests()
        if problems := find_ambiguities(study, self.listed, self.names):
            raise Problems(problems)

    def _their_digests(self) -> set[str]:
        own = {i.sha256 for i in self.images if self.include(i.identity)} - {""}
        return own | crops_showing(self.images, self.include) | going_with(self.photos, self.images)

    def only(self, entries: Collection[LedgerEntry]) -> "Subjects":
        """As if these entries of the ledger were all that had ever been asked."""
        view = copy(self)
        view._ledger, view.names, view.photos = self._ledger.only(entries), set(), frozenset()
        view._digests = view._their_digests()
        return view

    def include(self, identity: str) -> bool:
        return self._ledger.forgets(self.names, identity)

    def own(self, sha256: str) -> bool:
        return sha256 in self._digests or bool(self._ledger.owner(sha256))

    def asked_for(self, image: ImageRecord) -> bool:
        """Whether it is forgotten in its own right, and not as another's copy or neighbour."""
        singly = image in self.photos or bool(self._ledger.photo(image.sha256))
        return singly or self.include(image.identity)

    def are_in(self, image: ImageRecord) -> bool:
        return self.include(image.identity) or self.own(image.sha256)


def list_every_image(
    study: Study, links: list[ImageRecord] | None = None
) -> tuple[list[ImageRecord], str | None]:
    """Every image, purged or not, decodable or not; or why none can be listed.

    One that is gone has a blank digest.
    """
    problems: list[str] = []
    cache = DigestCache(study.private / "images.json")  # never saved: these may not decode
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


@dataclass
class Sources:
    files: set[Path] = field(default_factory=set)
    folders: list[Path] = field(default_factory=list)  # that are the people's own
    beyond: set[Path] = field(default_factory=set)  # links that lead out, to their photos
    frames: set[Path] = field(default_factory=set)  # that their crops were cut from, and that stay


def sources_of(study: Study, subjects: Subjects, loose: Iterable[Path]) -> Sources:
    """Their photos, the copies that others have, and whatever else is in their own folders.

    `loose` are the image files in the study that no reader lists.
    """
    root, found, data = study.image_root, Sources(), study.settings.data
    kind = data.format
    reach = Reach(study.root, root)
    theirs = [root / image.path for image in subjects.listed if subjects.are_in(image)]
    unlisted = {*loose, *(root / i.path for i in subjects.earlier if subjects.are_in(i))}
    if subjects.listed and kind == "folders":
        unlisted.update(file for file in root.iterdir() if is_image(file.name))
    if subjects.listed and kind == "pattern":
        listed = {root / image.path for image in subjects.listed}
        unlisted.update(f for f in entries(root) if is_image(f.name) and f not in listed)
    theirs += [file for file in unlisted if file.is_file() and subjects.own(digest_file(file))]
    # Such as Market-1501's gt_bbox, which is not read; unless a name may be someone else's too.
    if subjects.listed and kind in _NAMED_FILES and data.shared_names != "different":
        named = ((file, parse_name(file.name)) for file in entries(root) if is_image(file.name))
        theirs += [file for file, name in named if name and subjects.include(name[0])]
    for folder in _own_folders(study, subjects):
        if reach.exit_on(root / folder.parent) is None:
            own = (root / folder.parent).resolve() / folder.name
            found.files.update([own] if own.is_symlink() else entries(own))
            found.folders.append(own)
    for file in filter(os.path.lexists, theirs):
        itself = file.parent.resolve() / file.name
        if (link := reach.exit_on(file)) is None:
            found.files.update(filter(os.path.lexists, (itself, real_path(file))))
        else:
            found.beyond.add(link)
            found.files.update([link] if link == itself else [])
    for file in (root / image.path for image in subjects.links):
        if real_path(file) in found.files:  # the link would be left dangling
            link = next(
                one
                for one in (*file.parents[::-1], file)
                if one.is_symlink() and root in one.parents
            )
            found.files.add(link.parent.resolve() / link.name)
    if kind == "manifest":
        cuts = (cut_from(image.path) for image in subjects.images if subjects.asked_for(image))
        frames = {images_folder(study.home, data) / cut[0] for cut in cuts if cut}
        found.frames = {real_path(frame) for frame in frames if frame.is_file()}
        found.files -= found.frames
    return found


def _own_folders(study: Study, subjects: Subjects) -> list[Path]:
    """The folders that bear their names where the layout puts one, and hold nobody else."""
    data = study.settings.data
    if subjects.unlisted or data.format not in ("folders", "pattern", "msmt17"):
        return []
    own, others = set(), set[Path]()
    for identity, parent in {(i.identity, i.path.rpartition("/")[0]) for i in subjects.listed}:
        folders = (Path(parent), *Path(parent).parents)
        if subjects.include(identity):
            own.update(
                [f for f in folders if normalise(f.name) == identity.removeprefix(APART)][-1:]
            )
        else:
            others.update(folders)
    if data.format == "folders" and data.shared_names != "different":  # even one with no image left
        named = identity_folders(study.image_root, data.roles)
        own.update(folder for folder, _ in named if subjects.include(folder.name))
    return sorted(own - others)
