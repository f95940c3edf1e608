"""The signs that a list of images has been misread. `data.confirmed` silences each by its name."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from mome.base.errors import format_list
from mome.base.files import Json
from mome.base.progress import warn
from mome.config.data import Data
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.labels import DISTRACTOR, is_junk
from mome.datasets.layouts import shapes
from mome.datasets.manifest import ImageRecord, with_role
from mome.datasets.names import has_letters, normalise, words
from mome.datasets.patterns import Pattern

_NOBODY = re.compile(
    r"(unknown|unidentified|unlabell?ed|unsorted|unassigned|distractors?|junk|nobody)"
    r"( (person|people|individuals?|faces?|id))?|new (whale|individual|identity|person)"
)
_MAYBE_NOBODY = re.compile(r"0|99+|n a|na|nan|no id|none|null|unk|misc|others?|background|new.*|")
_SAMPLED = 300  # identities, and files of each, in which to look for cameras


def layout_warnings(images: Sequence[ImageRecord], data: Data) -> list[AmbiguousLayout]:
    """Return the signs of a misreading. Doubtful people are reported alone, as the cause."""
    ambiguities = []

    def report(sign: str, message: str, fix: Json | None = None) -> None:
        if sign not in data.confirmed:
            code, confirm = f"ambiguous-{sign}", {"confirmed": [sign]}
            ambiguities.append(AmbiguousLayout(f"data.root: {message}", code, fix, confirm))

    counts = Counter(image.identity for image in images)
    if reason := _why_not_people(images, counts, data.format == "manifest"):
        report("people", reason)
    if ambiguities:
        return ambiguities
    if labels := _catch_all_labels(images, counts, data.nobody):
        listed = format_list(f"{label!r} ({counts[label]:,} images)" for label in labels)
        message = f"{listed} may be nobody, and would be taken for one individual."
        report("labels", message, {"nobody": labels})
    if not any(image.camera for image in images) and (unread := _unread_camera(images)):
        pattern, path, camera = unread
        message = f"paths seem to hold a camera, which is not read: the {camera} in {path}."
        report("cameras", message, {"pattern": [pattern]})
    return ambiguities


def _why_not_people(
    images: Sequence[ImageRecord], counts: Counter[str], is_manifest: bool
) -> str | None:
    """Return a reason to think that the identities are something other than individuals."""
    names = sorted(counts)
    listed = format_list(names)
    if kind := shapes.kind_of(names):
        return f"the identities look like {kind}: {listed}."
    if len(names) == 1:
        return f"every image has the one identity {names[0]!r}."
    if len(names) == len(images) > 2:
        return f"every identity has one image, as if the identities counted them: {listed}."
    if is_manifest and len(names) > 0.9 * len(images) > 9 and all(map(str.isdecimal, names)):
        return f"nearly every identity has one image, as if they counted the rows: {listed}."
    nested, flat = defaultdict(list), defaultdict(set)
    for role, identity, folder in {(i.role, i.identity, i.path.rpartition("/")[0]) for i in images}:
        parts = [normalise(part) for part in folder.split("/")]
        if identity in parts[:-1]:
            nested[role].append((identity, parts[parts.index(identity) + 1]))
        else:
            flat[role].add(identity)
    for role, pairs in sorted(nested.items()):
        outer = sorted({identity for identity, _ in pairs})
        inner = shapes.recurring_names(pairs) if len(outer) > len(flat[role]) else []
        if not inner and sum(counts[name] for name in outer) > 0.9 * len(images):
            inner = shapes.grouped_names(pairs)
        if inner:
            return (
                f"the identities {format_list(outer)} hold the folders {format_list(inner)}, "
                "which may be the people."
            )
    files = [(image.identity, _file_name(image.path)) for image in images]
    if not is_manifest and (prefixes := format_list(shapes.names_in_files(files))):
        return (
            f"the identities {listed} hold files named after {prefixes}, which may be the people."
        )
    return None


def _file_name(path: str) -> str:
    return path.rpartition("/")[2]


def _catch_all_labels(
    images: Sequence[ImageRecord], counts: Counter[str], nobody: Sequence[str] | None
) -> list[str]:
    """Find labels such as `unknown`, and any vague or unusual label with far too many images."""
    if len(counts) < 2:
        return []
    (largest, most), (_, second) = counts.most_common(2)
    labels = [name for name in counts if is_junk(name) or _NOBODY.fullmatch(" ".join(words(name)))]
    # Where 0000 is used together with the junk label, it marks distractors.
    if DISTRACTOR in counts and (junk := next(filter(is_junk, labels), None)):
        trained = {image.identity for image in with_role(images, "train")}
        if (DISTRACTOR in trained) == (junk in trained):
            labels.append(DISTRACTOR)
    if largest not in labels and most > 3 * median(counts.values()):
        is_unusual = 10 * sum(_style(name) == _style(largest) for name in counts) <= len(counts) + 9
        is_vague = _MAYBE_NOBODY.fullmatch(" ".join(words(largest)))
        if (is_vague and most > 2 * second) or (is_unusual and most > 5 * second):
            labels.append(largest)
        elif most > 5 * second and nobody is None:
            warn(
                f"data.root: {largest!r} has {most:,} images, and no other identity more than "
                f"{second:,}. If it is not one individual, list it under data.nobody.",
                "large-identity",
            )
    return sorted(labels)


def _style(name: str) -> tuple[bool, bool, bool]:
    return name[0].isupper(), has_letters(name), any(map(str.isdecimal, name))


def _unread_camera(images: Sequence[ImageRecord]) -> tuple[str, str, str] | None:
    """Return a pattern for a camera that the paths hold, with an example path and its camera."""
    by_identity = defaultdict(list)
    for image in images:
        by_identity[image.identity].append(image.path)
    people = list(by_identity.items())[:: len(by_identity) // _SAMPLED + 1]
    sample = [path for _, paths in people for path in paths[:: len(paths) // 20 + 1]]
    files = {(name, _file_name(path)) for name, paths in people for path in paths[:_SAMPLED]}
    if not (text := shapes.camera_pattern(sample) or shapes.bare_camera_pattern(files)):
        return None
    read = Pattern(text).read
    seen = {(name, at["camera"]) for name, paths in people for at in map(read, paths) if at}
    if len(seen) == len({camera for _, camera in seen}):
        return None  # A number that no two people share is part of the identity.
    return next(((text, path, fields["camera"]) for path in sample if (fields := read(path))), None)
