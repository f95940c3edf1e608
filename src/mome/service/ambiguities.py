"""This module finds images that may be filed under the wrong side of a request.

They may show a forgotten person under another name, or someone else under a forgotten person's
name. Only the user can tell, so a build or a purge stops and asks.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import PurePosixPath

from mome.base.errors import InputError, Problem, format_list
from mome.base.layout import MANIFEST
from mome.base.progress import quietly, warn
from mome.datasets.ambiguous import answer, changed
from mome.datasets.boxes import cut_from
from mome.datasets.labels import shared_names
from mome.datasets.manifest import ImageRecord, identities_of, read_list
from mome.datasets.names import APART, folded, has_letters, normalise
from mome.service.forgetting import ledger_of
from mome.service.kept_releases import Archive
from mome.service.ledger import Ledger
from mome.service.ledger_file import LedgerEntry
from mome.service.name_matches import NameMatch, find_name_matches, mome_command
from mome.service.near_copies import PerceptualHashes, near_copy_doubt
from mome.study.policy import draws_at_random
from mome.study.study import Study


def find_ambiguities(
    study: Study,
    images: Sequence[ImageRecord],
    named: Container[str],
    photos: Collection[ImageRecord] = (),
    *,
    save_hashes: bool = False,
) -> list[str]:
    """Return the ambiguities that must stop a build or a purge.

    The forgotten people are those in the ledger, and those whose normalised names are `named`.
    `photos` are requested singly. With `save_hashes`, the next search decodes only new images.
    """
    search = _Search(study, images, ledger_of(study), named, photos)
    problems = search.problems()
    if save_hashes:
        search.hashes.cache.save()
    return problems


def disputed_images(
    study: Study, images: Sequence[ImageRecord], ledger: Ledger, named: Container[str]
) -> set[ImageRecord]:
    """Return the images that are filed under a forgotten name, but may show someone else.

    The ledger must not learn these until the user has answered, or a purge would delete them.
    """
    search = _Search(study, images, ledger, named)
    in_both = search.forgotten_in_both_sets()
    folders = tuple(f"{match.place}/" for match in search.others_among_theirs())
    return {
        image
        for image in search.theirs
        if image.path.startswith(folders) or (image.identity in in_both and image.role != "train")
    }


class _Search:
    def __init__(
        self,
        study: Study,
        images: Sequence[ImageRecord],
        ledger: Ledger,
        named: Container[str],
        photos: Collection[ImageRecord] = (),
    ) -> None:
        self._study, self._images, self._ledger, self._photos = study, images, ledger, photos
        self._is_forgotten = cache(partial(ledger.forgets, named))
        self.theirs = [image for image in images if self._is_forgotten(image.identity)]
        self.open_doubts: dict[str, list[str]] = defaultdict(list)  # by name or by path

    @cached_property
    def hashes(self) -> PerceptualHashes:
        return PerceptualHashes(self._study)

    @cached_property
    def _staying(self) -> list[ImageRecord]:
        digests = {"", *(image.sha256 for image in self.theirs)}  # a deleted file's is blank
        owner = self._ledger.owner
        return [i for i in self._images if i.sha256 not in digests and not owner(i.sha256)]

    def problems(self) -> list[str]:
        return list(self.names_in_both_sets()) or [
            *self.similar_names(),
            *self.relabelled_photos(),
            *self.misplaced_names(),
            *self.copied_photos(),
        ]

    def _is_open(self, subject: str, *doubts: str) -> bool:
        """Return whether a name or path has a doubt that the user has not yet dismissed."""
        unanswered = [doubt for doubt in doubts if not self._ledger.is_dismissed(doubt)]
        if unanswered:
            self.open_doubts[normalise(subject)] += unanswered
        return bool(unanswered)

    def copied_photos(self) -> Iterator[Problem]:
        """Find near copies of forgotten photos, and identities that consist largely of copies."""
        ledger, singly = self._ledger, {photo.sha256 for photo in self._photos}
        if draws_at_random(self._study.settings) and all(entry.drawn for entry in ledger.entries):
            return  # nobody has really asked
        unpurged = [
            image
            for image in (*self.theirs, *self._photos)
            if image.sha256 and not any(entry.purged for entry in ledger.covering(image))
        ]
        wanted = sorted({*ledger.perceptual_hashes, *self.hashes.of(unpurged).values()})
        near = self.hashes.near_copies(wanted, [i for i in self._staying if i.sha256 not in singly])
        copies = [
            image
            for image, values in near.items()
            if self._is_open(image.path, *(near_copy_doubt(image, value) for value in values))
        ]
        renamed = list(self._renamed_folders(copies))
        for name, count, total in renamed:
            yield Problem(
                f"{count} of the {total} photos of {name!r} are a forgotten person's. If {name!r} "
                f"is that person, run: {mome_command('request', 'add', name)}\n    If it is "
                f"someone else, run: {mome_command('ledger', 'distinct', name)}",
                "renamed-folder",
            )
        names = {name for name, *_ in renamed}
        for path in (image.path for image in copies if image.identity not in names):
            yield Problem(
                f"{path} looks like a forgotten photo that was resized or saved again. If it is, "
                f"run: {mome_command('request', 'add', path)}\n    If it is not, run: "
                + mome_command("ledger", "distinct", path),
                "near-copy",
            )

    def _renamed_folders(self, near: Iterable[ImageRecord]) -> Iterator[tuple[str, int, int]]:
        """Yield each identity that may be a forgotten person, with its copies and its size."""
        ledger, digests = self._ledger, {image.sha256 for image in self.theirs}
        others = [i for i in self._images if i.sha256 and not self._is_forgotten(i.identity)]
        copies = Counter(image.identity for image in near)
        sources: dict[str, list[LedgerEntry]] = defaultdict(list)
        for image in others:
            if cut_from(image.path) and ledger.had_copy_at(image.path):
                continue  # a crop that overlapped theirs
            people = [entry for entry in ledger.covering(image) if entry.of is None]
            copies[image.identity] += bool(people or image.sha256 in digests)
            sources[image.identity] += people
        present = [ledger.person(name) for name in identities_of(self.theirs)]
        for name, total in sorted(Counter(image.identity for image in others).items()):
            # However many photos were added, it may hold most of someone whose own folder is gone.
            moved = any(
                2 * sources[name].count(person) > len(person.images) and person not in present
                for person in sources[name]
            )
            if (moved or 2 * copies[name] >= total) and self._is_open(name, f"folder/{name}"):
                yield name, copies[name], total

    def forgotten_in_both_sets(self) -> list[str]:
        shared = (
            shared_names(self._images) if self._study.settings.data.asks_of_shared_names else []
        )
        return list(filter(self._is_forgotten, shared))

    def others_among_theirs(self) -> list[NameMatch]:
        """Return the folders among forgotten people's images that have someone else's name."""
        staying = {name for name in identities_of(self._images) if not self._is_forgotten(name)}
        return [
            match
            for match in find_name_matches(self.theirs, staying)
            if match.kind == "folder" and match.likely and (match.whole or has_letters(match.name))
            if not self._ledger.is_coincidence(match.name, match.place)
        ]

    def names_in_both_sets(self) -> Iterator[Problem]:
        data = self._study.settings.data
        if names := self.forgotten_in_both_sets():
            same, different = (changed(data, {"shared_names": s}) for s in ("same", "different"))
            lines = [
                f"{format_list(map(repr, names))} is to be forgotten, and has both training and "
                "test images, which may be of one individual or of two.",
                answer("If they are one, who then leaves both", same),
                answer(f"If they are two, and the test set's is {APART + names[0]!r}", different),
            ]
            yield Problem("\n".join(lines), "name-in-both-sets")

    def similar_names(self) -> Iterator[Problem]:
        for name in filter(self._ledger.resembles, identities_of(self._staying)):
            yield Problem(
                f"{name!r} is nearly the name of someone in the ledger. If it is that person, add "
                f"it to the request; if not, run: {mome_command('ledger', 'distinct', name)}",
                "similar-name",
            )

    def relabelled_photos(self) -> Iterator[Problem]:
        """Find the photos that the last build or a kept release knew as a forgotten person's."""
        earlier = list(Archive(self._study.root).seen(self._ledger.list_digests))
        with suppress(InputError, OSError):
            earlier += read_list(self._study.root / MANIFEST)
        owners = {i.sha256: i.identity for i in earlier if self._is_forgotten(i.identity)}
        moved = defaultdict(list)
        for image in self._staying:
            owner = owners.get(image.sha256)
            relabelled = owner is not None and image.identity != APART + owner
            if relabelled and self._is_open(image.identity, f"label/{image.sha256}/{owner}"):
                moved[owner, image.identity].append(image.path)
        for (owner, name), paths in moved.items():
            yield Problem(
                f"An earlier build knew {format_list(paths)} as photos of {owner!r}. If they show "
                f"that person, add these photos, or {name!r}, to the request. If that label was "
                f"wrong, run: {mome_command('ledger', 'distinct', name)}",
                "relabelled-photo",
            )

    def misplaced_names(self) -> Iterator[Problem]:
        """Find forgotten names among other people's images, and other names among theirs."""
        everyone = set(identities_of(self._images))
        listed = {normalise(name) for name in self._study.settings.split.absent}
        absent = {folded(name): name for name in filter(self._is_forgotten, listed - everyone)}
        forgotten = {*identities_of(self.theirs), *absent.values()}
        for name in (name for name in absent.values() if APART + name in everyone - forgotten):
            warn(
                f"split.absent says that {name!r} has no images. If that is the test set's "
                f"{APART + name!r}, who stays, name them so in the request.",
                "absent-name-in-test-set",
            )
        matches = find_name_matches(self._staying, forgotten, self._ledger)
        likely = [match for match in matches if match.likely and match.name not in absent]
        for key, places, otherwise in _by_name(m for m in matches if m.name in absent):
            yield Problem(
                f"split.absent says that {absent[key]!r} has no images, but that name is in "
                f"{places}. If those show them, correct data.root, data.format or the request. "
                + otherwise,
                "absent-name-found",
            )
        for _, places, otherwise in _by_name(m for m in likely if m.kind == "folder"):
            yield Problem(
                f"{places} has a forgotten person's name, among someone else's images. Move it "
                f"out if it shows them. {otherwise}",
                "misplaced-folder",
            )
        for _, places, otherwise in _by_name(self.others_among_theirs()):
            yield Problem(
                f"{places} has another person's name, among a forgotten person's images. Move it "
                f"out if it shows that other person. {otherwise}",
                "misplaced-folder",
            )
        for _, places, otherwise in _by_name(filter(_is_suggestive, likely)):
            yield Problem(
                f"{places} holds a forgotten person's name. If it shows them, add it to the "
                f"request or remove it. {otherwise}",
                "name-within-path",
            )


def _is_suggestive(match: NameMatch) -> bool:
    """A similar name is reported with the request, and a number in a file name is often a count."""
    if match.kind == "identity":
        return not match.whole
    leading = re.match(r"(0\d\d+)\D", PurePosixPath(match.place).stem)
    named = has_letters(match.name) or (leading and folded(leading[1]) == match.name)
    return match.kind == "file" and bool(named)


def _by_name(matches: Iterable[NameMatch]) -> Iterator[tuple[str, str, str]]:
    """Yield each folded name, the places that hold it, and how to call that a coincidence."""
    groups = defaultdict(list)
    for match in matches:
        groups[match.name].append(match.place)
    for key, places in groups.items():
        yield key, format_list(places), f"If not, run: {mome_command('ledger', 'coincidence', key)}"


def confirm_coincidences(
    study: Study, images: Sequence[ImageRecord], names: Iterable[str]
) -> list[str]:
    """Record that the places which hold these names do not show those people, and return them."""
    keys = {folded(name): name for name in names}
    spellings = {i.identity for i in images if folded(i.identity) in keys}.union(keys.values())
    matches = {
        match
        for ledger in (None, ledger_of(study))
        for match in find_name_matches(images, spellings, ledger)
        if match.name in keys
    }
    if unseen := sorted(keys.keys() - {match.name for match in matches}):
        raise InputError(
            f"no folder or file has the name {keys[unseen[0]]!r}. Check its spelling.",
            "nothing-to-confirm",
        )
    with Ledger.editing(study.home) as ledger:
        ledger.mark_coincidences((match.name, match.place) for match in matches)
    return sorted({match.place for match in matches})


def confirm_distinct(study: Study, subjects: Sequence[str]) -> None:
    """Record that these identities, or the photos at these paths, are not of anyone forgotten."""
    saved, doubts = ledger_of(study), {}
    if not study.lacks_data:
        images, forgetting = [*study.survey.images, *study.survey.purged], study.forgetting
        search = _Search(study, images, saved, forgetting.named or (), forgetting.photos)
        with quietly():
            search.problems()
        doubts = search.open_doubts
    for subject in subjects:
        if normalise(subject) not in doubts and not saved.resembles(subject):
            raise InputError(
                f"{subject!r} is not being mistaken for anyone who is forgotten. Write it as "
                "`mome check` does.",
                "nothing-to-confirm",
            )
    with Ledger.editing(study.home) as ledger:
        ledger.mark_distinct(subjects)
        ledger.dismiss(doubt for name in subjects for doubt in doubts.get(normalise(name), ()))
