"""The signs that a list of images has been misread. `data.confirmed` silences each by its name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from mome.base.errors import format_list
from mome.base.files import Json
from mome.base.progress import log
from mome.config.data import Data
from mome.datasets.labels import is_junk
from mome.datasets.layouts.ambiguous import AmbiguousLayout
from mome.datasets.layouts.shapes import (
    bare_camera_pattern,
    camera_pattern,
    grouping,
    kind_of,
    named_in_files,
    recurring,
)
from mome.datasets.manifest import ImageRecord, with_role
from mome.datasets.names import has_letters, normalise, words
from mome.datasets.patterns import Pattern

_NOBODY = re.compile(
    r"(unknown|unidentified|unlabell?ed|unsorted|unassigned|distractors?|junk|nobody)"
    r"( (person|people|individuals?|faces?|id))?|new (whale|individual|identity|person)"
)
_MAYBE_NOBODY = re.compile(r"0|99+|n a|na|nan|no id|none|null|unk|misc|others?|background|new.*|")
_SAMPLED = 300  # identities, in looking for cameras


def layout_warnings(images: Sequence[ImageRecord], data: Data) -> Iterator[AmbiguousLayout]:
    """What is wrong with the people comes alone, since the rest would follow from it."""

    def doubt(sign: str, why: str, fix: Json | None = None) -> list[AmbiguousLayout]:
        confirm = {"confirmed": [sign]}
        return (
            [] if sign in data.confirmed else [AmbiguousLayout(f"data.root: {why}", fix, confirm)]
        )

    counts = Counter(image.identity for image in images)
    if (why := _not_people(images, counts, data.format == "manifest")) and (
        found := doubt("people", why)
    ):
        yield from found
        return
    if labels := _not_anyone(images, counts, data.nobody):
        held = format_list(f"{label!r} ({counts[label]:,} images)" for label in labels)
        why = f"{held} may be nobody, and would be taken for one individual."
        yield from doubt("labels", why, {"nobody": labels})
    if not any(image.camera for image in images) and (unread := _unread_camera(images)):
        pattern, path, camera = unread
        why = f"paths seem to hold a camera, which is not read: the {camera} in {path}."
        yield from doubt("cameras", why, {"pattern": [pattern]})


def _not_people(images: Sequence[ImageRecord], counts: Counter[str], listed: bool) -> str | None:
    names = sorted(counts)
    if kind := kind_of(names):
        return f"the identities look like {kind}: {format_list(names)}."
    if len(names) == 1:
        return f"every image has the one identity {names[0]!r}."
    if len(names) == len(images) > 2:
        return f"every identity has one image, as if the identities counted them: {format_list(names)}."
    if listed and len(names) > 0.9 * len(images) > 9 and all(map(str.isdecimal, names)):
        return f"nearly every identity has one image, as if they counted the rows: {format_list(names)}."
    nested, direct = defaultdict(list), set()
    for role, identity, folder in {(i.role, i.identity, i.path.rpartition("/")[0]) for i in images}:
        parts = [normalise(part) for part in folder.split("/")]
        if identity in parts[:-1]:
            nested[role].append((identity, parts[parts.index(identity) + 1]))
        else:
            direct.add((role, identity))
    for role, pairs in sorted(nested.items()):
        outer = sorted({identity for identity, _ in pairs})
        inner = recurring(pairs) if len(outer) > sum(role == own for own, _ in direct) else []
        hold_all = sum(map(counts.__getitem__, outer)) > 0.9 * len(images)
        if inner := inner or (grouping(pairs) if hold_all else []):
            return (
                f"the identities {format_list(outer)} hold the folders {format_list(inner)}, which may be the "
                "people."
            )
    if not listed and (inner := named_in_files([(i.identity, _file(i.path)) for i in images])):
        return (
            f"the identities {format_list(names)} hold files named after {format_list(inner)}, which may be the "
            "people."
        )
    return None


def _file(path: str) -> str:
    return path.rpartition("/")[2]


def _not_anyone(
    images: Sequence[ImageRecord], counts: Counter[str], nobody: Sequence[str] | None
) -> list[str]:
    """A label that says so; or that may, or is unlike the rest, and holds far more than anyone."""
    if len(counts) < 2:
        return []
    (largest, most), (_, second) = counts.most_common(2)
    usual = median(counts.values())
    found = [name for name in counts if is_junk(name) or _NOBODY.fullmatch(" ".join(words(name)))]
    if junk := [name for name in found if is_junk(name)]:  # where 0000 goes with it, it is nobody
        trained = {image.identity for image in with_role(images, "train")}
        if "0000" in counts and ("0000" in trained) == (junk[0] in trained):
            found.append("0000")
    if largest not in found and most > 3 * usual:
        unlike = 10 * sum(_form(name) == _form(largest) for name in counts) <= len(counts) + 9
        vague = _MAYBE_NOBODY.fullmatch(" ".join(words(largest)))
        if (vague and most > 2 * second) or (unlike and most > 5 * second):
            found.append(largest)
        elif most > 5 * second and nobody is None:
            log.warning(
                f"data.root: {largest!r} has {most:,} images, and no other identity more than "
                f"{second:,}. If it is not one individual, list it under data.nobody."
            )
    return sorted(found)


def _form(name: str) -> tuple[bool, bool, bool]:
    return name[0].isupper(), has_letters(name), any(map(str.isdecimal, name))


def _unread_camera(images: Sequence[ImageRecord]) -> tuple[str, str, str] | None:
    """Its pattern, a path and its camera. A number that is part of an identity is no camera."""
    own = defaultdict(list)
    for image in images:
        own[image.identity].append(image.path)
    sampled = list(own.items())[:: len(own) // _SAMPLED + 1]
    paths = [path for _, paths in sampled for path in paths[:: len(paths) // 20 + 1]]
    files = {(name, _file(path)) for name, paths in sampled for path in paths[:_SAMPLED]}
    if not (text := camera_pattern(paths) or bare_camera_pattern(files)):
        return None
    read = Pattern(text).read
    seen = {(name, found["camera"]) for name, own in sampled for found in map(read, own) if found}
    several = len(seen) > len({camera for _, camera in seen})
    examples = ((text, path, found["camera"]) for path in paths if (found := read(path)))
    return next(examples, None) if several else None
