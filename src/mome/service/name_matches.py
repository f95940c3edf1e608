"""This module finds a person's name among the images that are filed under other people."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from mome.datasets.boxes import cut_from
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import APART, folded, has_letters, names_within, normalise, words
from mome.service.ledger import Ledger

_DATED = re.compile(r"(^|/)(19|20)\d\d([-_./]\d\d?){1,2}$")

Kind = Literal["identity", "folder", "file"]


class NameMatch(NamedTuple):
    name: str  # without case, accents or leading zeros
    kind: Kind
    place: str  # the identity, or the path
    whole: bool  # whether an identity or a folder has just that name
    likely: bool  # false for a number that is probably a camera, a date or a count


def find_name_matches(
    images: Iterable[ImageRecord], names: Collection[str], ledger: Ledger | None = None
) -> list[NameMatch]:
    """Return the places that hold these names or the ledger's, except known coincidences.

    Case, accents and added words make no difference. File names are searched for `names` only.
    """
    keys = {folded(name) for name in names} - {""}
    vocabulary = {word for key in keys for word in key.split()}

    @cache
    def is_name(key: str) -> bool:
        return key in keys or bool(ledger and ledger.has_folded(key))

    def is_exact(text: str) -> bool:
        return normalise(text) in names or bool(ledger and ledger.person(text))

    def matches_in(kind: Kind, place: str, text: str, owner: str) -> Iterator[NameMatch]:
        """`bob smith 2.jpg` among bob smith's images does not name bob; `7/007` does name 007."""
        owner_key, wanted = folded(owner), keys.__contains__ if kind == "file" else is_name
        apart = text if kind == "identity" else owner
        namesake = folded(apart.removeprefix(APART)) if apart.startswith(APART) else None
        for key in names_within(text, lambda key: key in (owner_key, namesake) or wanted(key)):
            if key == namesake:  # the user has said that the test set has other people
                continue
            fields = (text, *re.findall(r"[^\W_]+", text), *re.findall(r"(?<!\d)0\d\d+", text))
            exact = any(is_exact(field) for field in fields if folded(field) == key)
            whole = kind != "file" and folded(text) == key
            if exact or key != owner_key:
                likely = exact or whole or has_letters(key) or " " in key
                yield NameMatch(key, kind, place, whole, likely)

    matches: list[NameMatch] = []
    parents = set()
    for image in images:
        parent, _, file = (cut[0] if (cut := cut_from(image.path)) else image.path).rpartition("/")
        parents.add((image.identity, parent))
        if not vocabulary.isdisjoint(words(stem := file.rpartition(".")[0] or file)):
            matches += matches_in("file", image.path, stem, image.identity)
    folders = {
        (who, f)
        for who, parent in parents
        for f in (parent, *map(str, PurePosixPath(parent).parents))
    }
    everyone = {identity for identity, _ in parents}
    holders = Counter(name for _, name in {(who, f.rpartition("/")[2]) for who, f in folders})
    for identity in everyone:
        matches += matches_in("identity", identity, identity, "")
    for identity, folder in folders:
        name = folder.rpartition("/")[2]
        # A camera's number recurs under most people, and a month follows its year.
        camera = len(name) < 3 and name.isdecimal() and holders[name] > len(everyone) / 2
        routine = camera or bool(_DATED.search(folder))
        in_folder = matches_in("folder", folder, name, identity)
        matches += (match._replace(likely=match.likely and not routine) for match in in_folder)
    return sorted({m for m in matches if not (ledger and ledger.is_coincidence(m.name, m.place))})


def mome_command(group: str, verb: str, *names: str) -> str:
    """Return a command that can be pasted into a shell, whatever the names hold."""
    separator = ["--"] if any(name.startswith("-") for name in names) else []
    return shlex.join(["mome", group, verb, *separator, *names])
