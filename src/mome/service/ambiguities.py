"""This module finds images that may be filed under the wrong side of a request.

They may show a forgotten person under another name, or someone else under a forgotten person's
name. Only the user can tell, so a build or a purge stops and asks.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import PurePosixPath

from mome.base.errors import InputError, Problem, format_list
from mome.base.layout import MANIFEST
from mome.base.progress import warn
from mome.datasets.ambiguous import answer, changed
from mome.datasets.labels import shared_names
from mome.datasets.manifest import ImageRecord, identities_of, read_list
from mome.datasets.names import APART, folded, has_letters, normalise
from mome.service.forgetting import ledger_of
from mome.service.kept_releases import Archive
from mome.service.ledger import Ledger
from mome.service.name_matches import NameMatch, find_name_matches, ledger_command
from mome.study.study import Study


def find_ambiguities(
    study: Study, images: Sequence[ImageRecord], named: Container[str]
) -> list[str]:
    """Return the ambiguities that must stop a build or a purge, and warn of the lesser ones.

    The forgotten people are those in the ledger, and those whose normalised names are `named`.
    """
    search = _Search(study, images, named)
    return list(search.names_in_both_sets()) or [
        *search.similar_names(),
        *search.relabelled_photos(),
        *search.misplaced_names(),
    ]


class _Search:
    def __init__(self, study: Study, images: Sequence[ImageRecord], named: Container[str]) -> None:
        self._study, self._images, self._ledger = study, images, ledger_of(study)
        self._is_forgotten = cache(partial(self._ledger.forgets, named))
        self._theirs = [image for image in images if self._is_forgotten(image.identity)]
        digests = {"", *(image.sha256 for image in self._theirs)}  # a deleted file's is blank
        self._staying = [
            i for i in images if i.sha256 not in digests and not self._ledger.owner(i.sha256)
        ]

    def names_in_both_sets(self) -> Iterator[Problem]:
        data = self._study.settings.data
        shared = shared_names(self._images) if data.asks_of_shared_names else []
        if names := list(filter(self._is_forgotten, shared)):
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
                f"it to the request; if not, run: {ledger_command('distinct', name)}",
                "similar-name",
            )

    def relabelled_photos(self) -> Iterator[Problem]:
        """Find the photos that the last build or a kept release knew as a forgotten person's."""
        last_build: dict[str, str] = {}
        with suppress(InputError, OSError):
            last_build = self._forgotten_owners(read_list(self._study.root / MANIFEST))
        released = self._forgotten_owners(Archive(self._study.root).seen(self._ledger.list_digests))
        moved = defaultdict(list)
        for image in self._staying:
            if (owner := last_build.get(image.sha256)) and image.identity != APART + owner:
                yield Problem(
                    f"{image.path} was a photo of {owner!r} at the last build. If it shows them, "
                    f"remove it; if that label was wrong, delete {MANIFEST}.",
                    "relabelled-photo",
                )
            elif not owner and image.sha256 in released:
                moved[released[image.sha256]].append(image.path)
        for name, paths in moved.items():
            message = (
                f"An earlier release knew {format_list(paths)} as photos of {name!r}. If they show "
                "that person, name their present identity, or paths, in the request"
            )
            if any(image.identity == name for image in self._theirs):
                warn(f"{message}.", "renamed-person")
            else:
                message += f"; if that label was wrong, take {name!r} out of it."
                yield Problem(message, "renamed-person")

    def _forgotten_owners(self, images: Iterable[ImageRecord]) -> dict[str, str]:
        return {i.sha256: i.identity for i in images if self._is_forgotten(i.identity)}

    def misplaced_names(self) -> Iterator[Problem]:
        """Find forgotten names among other people's images, and other names among theirs."""
        everyone = set(identities_of(self._images))
        listed = {normalise(name) for name in self._study.settings.split.absent}
        absent = {folded(name): name for name in filter(self._is_forgotten, listed - everyone)}
        forgotten = {*identities_of(self._theirs), *absent.values()}
        for name in (name for name in absent.values() if APART + name in everyone - forgotten):
            warn(
                f"split.absent says that {name!r} has no images. If that is the test set's "
                f"{APART + name!r}, who stays, name them so in the request.",
                "absent-name-in-test-set",
            )
        matches = find_name_matches(self._staying, forgotten, self._ledger)
        likely = [match for match in matches if match.plain and match.name not in absent]
        nested = (
            match
            for match in find_name_matches(self._theirs, everyone - forgotten)
            if match.kind == "folder" and match.plain and (match.whole or has_letters(match.name))
            if not self._ledger.is_coincidence(match.name, match.place)
        )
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
        for _, places, otherwise in _by_name(nested):
            yield Problem(
                f"{places} has another person's name, among a forgotten person's images. Move it "
                f"out if it shows that other person. {otherwise}",
                "misplaced-folder",
            )
        for _, places, otherwise in _by_name(filter(_is_suggestive, likely)):
            warn(
                f"{places} holds a forgotten person's name, and will stay in the model. If it "
                f"shows them, add it to the request or remove it. {otherwise}",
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
        yield key, format_list(places), f"If not, run: {ledger_command('coincidence', key)}"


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
