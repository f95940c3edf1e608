"""From the data's own names for its parts, to training images, queries and a gallery."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from mome.base.errors import format_list
from mome.base.progress import log
from mome.datasets.layouts.ambiguous import AmbiguousLayout
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import title_words

ROLES = ("train", "query", "gallery")

_VALIDATION = ("val", "valid", "validation")
_HINTS = {
    "query": ("query", "queries", "probe", "probes"),
    "gallery": ("gallery", "database"),
    "train": ("train", "training", "trainval"),
    "test": ("test", "testing", "eval", "evaluation"),
    "val": (*_VALIDATION, "dev"),
}


def likely_role(name: str) -> str | None:
    """What a name such as `bbox_train` suggests. It is offered, and never acted on."""
    own = {word.removesuffix("set").removesuffix("data") for word in title_words(name)}
    return next((role for role, hints in _HINTS.items() if own.intersection(hints)), None)


def with_roles(
    images: Sequence[ImageRecord], roles: Mapping[str, str], where: str, problems: list[str]
) -> list[ImageRecord]:
    """Each image with what its role's name means. `roles` is the setting; case does not count."""
    counts = Counter(image.role for image in images)
    given = {name.lower(): role for name, role in roles.items()}
    meant = {name: given.get(name.lower(), name.lower()) for name in counts}
    known = (*ROLES, "test", "excluded", *_VALIDATION)
    if unknown := sorted(name for name, role in meant.items() if role not in known):
        raise AmbiguousLayout(
            f"{where}: {format_list(unknown)} is none of the roles train, val, test, query and gallery. "
            "Say what each means in data.roles.",
            {"roles": _guessed(images, unknown, meant)},
        )
    present = set(meant.values())
    for name in (name for name in counts if name.lower() not in given):
        if meant[name] == "test" and "query" in present and "gallery" not in present:
            meant[name] = "gallery"
        elif meant[name] in _VALIDATION:
            meant[name] = "excluded" if present & {"test", "query", "gallery"} else "test"
            if meant[name] == "excluded":
                log.warning(
                    f"{where}: the {counts[name]:,} images of {name} are not used. To train on "
                    f"them, set data.roles to {{{name}: train}}."
                )
    present = set(meant.values())
    needed = ROLES if present & {"query", "gallery"} and "test" not in present else ROLES[:1]
    if images and (lacking := [role for role in needed if role not in present]):
        problems.append(
            f"{where}: no image has the role {' or '.join(lacking)}. Add some, or set data.roles."
        )
    return [i if i.role == meant[i.role] else i._replace(role=meant[i.role]) for i in images]


def _guessed(
    images: Sequence[ImageRecord], unknown: Collection[str], meant: Mapping[str, str]
) -> dict[str, str]:
    """Parts that a larger one repeats, as `train_all` does `train` and `val`, are excluded."""
    files = defaultdict(set)
    for image in images:
        files[image.role].add((image.identity, image.path.rpartition("/")[2]))
    likely = {name: likely_role(name) if name in unknown else meant[name] for name in files}
    whole = [files[name] for name in unknown if likely[name] == "train"]
    guessed = {}
    for name, role in sorted(likely.items()):
        if role in ("train", *_VALIDATION) and any(files[name] < other for other in whole):
            guessed[name] = "excluded"
        elif name in unknown:
            spare = role in (None, "val") or (role != "train" and role in meant.values())
            asked = role == "test" and "query" in likely.values()
            guessed[name] = "excluded" if spare else "gallery" if asked else str(role)
    if "train" not in {**meant, **guessed}.values():
        largest = max(unknown, key=lambda name: len(files[name]))
        return {name: "train" if name == largest else "test" for name in sorted(files)}
    return guessed
