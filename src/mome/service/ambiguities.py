"""Images that may show a forgotten person under another name, or someone else under theirs.

Only the user can tell.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from mome.base.errors import InputError, format_list
from mome.base.progress import log
from mome.datasets.labels import shared_names
from mome.datasets.ambiguous import answer, changed
from mome.datasets.manifest import ImageRecord, identities_of, read_list
from mome.datasets.names import APART, folded, has_letters, normalise
from mome.service.kept_releases import Archive
from mome.service.ledger import Ledger
from mome.service.name_matches import NameMatch, find_name_matches, ledger_command
from mome.study.study import Study

_LAST_LIST = "results/prepare/manifest.csv"


def ambiguities(
    study: Study, images: Sequence[ImageRecord], is_forgotten: Callable[[str], bool]
) -> Iterator[str]:
    """Those that stop a build or a purge. The lesser ones are warnings."""
    data = study.settings.data
    shared = shared_names(images) if data.asks_of_shared_names else []
    if names := [name for name in shared if is_forgotten(name)]:
        same, different = (changed(data, {"shared_names": one}) for one in ("same", "different"))
        yield "\n".join(
            [
                f"{format_list(map(repr, names))} is to be forgotten, and has both training and test "
                "images, which may be of one individual or of two.",
                answer("If they are one, who then leaves both", same),
                answer(f"If they are two, and the test set's is {APART + names[0]!r}", different),
            ]
        )
        return

    others = _others(study, images, is_forgotten)
    for name in filter(study.ledger.resembles, identities_of(others)):
        yield (
            f"{name!r} is nearly the name of someone in the ledger. If it is that person, add it "
            f"to the request; if not, run: {ledger_command('distinct', name)}"
        )

    earlier: dict[str, str] = {}
    with suppress(InputError, OSError):
        listed = read_list(study.root / _LAST_LIST)
        earlier = {i.sha256: i.identity for i in listed if is_forgotten(i.identity)}
    for image in (image for image in others if image.sha256 in earlier):
        if image.identity == APART + earlier[image.sha256]:
            continue
        yield (
            f"{image.path} was a photo of {earlier[image.sha256]!r} at the last build. If it shows "
            f"them, remove it; if that label was wrong, delete {_LAST_LIST}."
        )

    yield from _renamed(study, images, [i for i in others if i.sha256 not in earlier], is_forgotten)
    yield from _namesakes(study, images, others, is_forgotten)


def _renamed(
    study: Study,
    images: Sequence[ImageRecord],
    others: Sequence[ImageRecord],
    is_forgotten: Callable[[str], bool],
) -> Iterator[str]:
    """Photos that a kept release knew as a forgotten person's, and that are now someone else's."""
    data = (digest for release in study.ledger.content.releases for digest in release.data)
    seen = Archive(study.root).seen(data)
    was = {image.sha256: image.identity for image in seen if is_forgotten(image.identity)}
    present, moved = set(identities_of(images)), defaultdict(list)
    for image in (image for image in others if image.sha256 in was):
        moved[was[image.sha256]].append(image.path)
    for name, paths in moved.items():
        found = f"An earlier release knew {format_list(paths)} as photos of {name!r}."
        remedy = "If they show that person, name their present identity, or paths, in the request"
        if name in present:
            log.warning(f"{found} {remedy}.")
        else:
            yield f"{found} {remedy}; if that label was wrong, take {name!r} out of it."


def _namesakes(
    study: Study,
    images: Sequence[ImageRecord],
    others: Sequence[ImageRecord],
    is_forgotten: Callable[[str], bool],
) -> Iterator[str]:
    """The forgotten's names among the others' images, and the others' on their folders."""
    everyone = set(identities_of(images))
    listed = {normalise(name) for name in study.settings.split.absent}
    absent = {folded(name): name for name in filter(is_forgotten, listed - everyone)}
    forgotten = {*filter(is_forgotten, everyone), *absent.values()}
    for name in (name for name in absent.values() if APART + name in everyone - forgotten):
        log.warning(
            f"split.absent says that {name!r} has no images. If that is the test set's "
            f"{APART + name!r}, who stays, name them so in the request."
        )
    theirs = (image for image in images if image.identity in forgotten)
    found = find_name_matches(others, forgotten, study.ledger)
    clear = [one for one in found if one.plain and one.name not in absent]
    nested = (
        one
        for one in find_name_matches(theirs, everyone - forgotten)
        if one.kind == "folder" and one.plain and (one.whole or has_letters(one.name))
        if not study.ledger.is_coincidence(one.name, one.place)
    )
    for key, places, otherwise in _by_name(one for one in found if one.name in absent):
        yield (
            f"split.absent says that {absent[key]!r} has no images, but that name is in {places}. "
            f"If those show them, correct data.root, data.format or the request. {otherwise}"
        )
    for _, places, otherwise in _by_name(one for one in clear if one.kind == "folder"):
        yield (
            f"{places} has a forgotten person's name, among someone else's images. Move it out if "
            f"it shows them. {otherwise}"
        )
    for _, places, otherwise in _by_name(nested):
        yield (
            f"{places} has another person's name, among a forgotten person's images. Move it out "
            f"if it shows that other person. {otherwise}"
        )
    for _, places, otherwise in _by_name(filter(_is_suggestive, clear)):
        log.warning(
            f"{places} holds a forgotten person's name, and will stay in the model. If it shows "
            f"them, add it to the request or remove it. {otherwise}"
        )


def _others(
    study: Study, images: Sequence[ImageRecord], is_forgotten: Callable[[str], bool]
) -> list[ImageRecord]:
    theirs = {image.sha256 for image in images if is_forgotten(image.identity)}
    return [
        image
        for image in images
        if image.sha256 and image.sha256 not in theirs and not study.ledger.owner(image.sha256)
    ]


def _is_suggestive(one: NameMatch) -> bool:
    """Twins are reported with the request, and a file's own number is most often a count."""
    if one.kind == "identity":
        return not one.whole
    leading = re.match(r"(0\d\d+)\D", PurePosixPath(one.place).stem)
    named = has_letters(one.name) or (leading and folded(leading[1]) == one.name)
    return one.kind == "file" and bool(named)


def _by_name(found: Iterable[NameMatch]) -> Iterator[tuple[str, str, str]]:
    """Each folded name, the places that hold it, and how to say that they only happen to."""
    groups = defaultdict(list)
    for one in found:
        groups[one.name].append(one.place)
    for key, places in groups.items():
        yield key, format_list(places), f"If not, run: {ledger_command('coincidence', key)}"


def confirm_coincidences(
    study: Study, images: Sequence[ImageRecord], names: Iterable[str]
) -> list[str]:
    keys = {folded(name): name for name in names}
    spellings = {i.identity for i in images if folded(i.identity) in keys}.union(keys.values())
    seen = {
        *find_name_matches(images, spellings),
        *find_name_matches(images, spellings, study.ledger),
    }
    found = [one for one in seen if one.name in keys]
    if unseen := [name for key, name in keys.items() if all(one.name != key for one in found)]:
        raise InputError(f"no folder or file has the name {unseen[0]!r}. Check its spelling.")
    with Ledger.editing(study.home) as ledger:
        ledger.note_coincidences((one.name, one.place) for one in found)
    return sorted({one.place for one in found})
