"""Mapping the data's own names for its parts to training images, queries and a gallery."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from mome.base.errors import Problem, format_list
from mome.base.progress import warn
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import title_words

_ROLES = ("train", "query", "gallery")
_VALIDATION = ("val", "valid", "validation")
_HINTS = {
    "query": ("query", "queries", "probe", "probes"),
    "gallery": ("gallery", "database"),
    "train": ("train", "training", "trainval"),
    "test": ("test", "testing", "eval", "evaluation"),
    "val": (*_VALIDATION, "dev"),
}


def likely_role(name: str) -> str | None:
    """Guess the role of a name such as `bbox_train`. The guess is only ever suggested."""
    words = {word.removesuffix("set").removesuffix("data") for word in title_words(name)}
    return next((role for role, hints in _HINTS.items() if words.intersection(hints)), None)


def with_roles(
    images: Sequence[ImageRecord], roles: Mapping[str, str], where: str, problems: list[str]
) -> list[ImageRecord]:
    """Replace the name of each image's part by its role. `roles` is the setting, in any case."""
    counts = Counter(image.role for image in images)
    given = {name.lower(): role for name, role in roles.items()}
    meaning = {name: given.get(name.lower(), name.lower()) for name in counts}
    known = (*_ROLES, "test", "excluded", *_VALIDATION)
    if unknown := sorted(name for name, role in meaning.items() if role not in known):
        raise AmbiguousLayout(
            f"{where}: {format_list(unknown)} is none of the roles train, val, test, query and "
            "gallery. Say what each means in data.roles.",
            "unknown-role",
            {"roles": _guess_roles(images, unknown, meaning)},
        )
    present = set(meaning.values())
    for name in (name for name in counts if name.lower() not in given):
        if meaning[name] == "test" and "query" in present and "gallery" not in present:
            meaning[name] = "gallery"
        elif meaning[name] in _VALIDATION:
            meaning[name] = "excluded" if present & {"test", "query", "gallery"} else "test"
            if meaning[name] == "excluded":
                warn(
                    f"{where}: the {counts[name]:,} images of {name} are not used. To train on "
                    f"them, set data.roles to {{{name}: train}}.",
                    "unused-validation",
                )
    present = set(meaning.values())
    needed = _ROLES if present & {"query", "gallery"} and "test" not in present else ["train"]
    if images and (lacking := " or ".join(role for role in needed if role not in present)):
        message = f"{where}: no image has the role {lacking}. Add some, or set data.roles."
        problems.append(Problem(message, "missing-role"))
    return [i if i.role == meaning[i.role] else i._replace(role=meaning[i.role]) for i in images]


def _guess_roles(
    images: Sequence[ImageRecord], unknown: Collection[str], meaning: Mapping[str, str]
) -> dict[str, str]:
    """Suggest `data.roles`. It excludes a part that a larger one, such as `train_all`, repeats."""
    files = defaultdict(set)
    for image in images:
        files[image.role].add((image.identity, image.path.rpartition("/")[2]))
    likely = {name: likely_role(name) if name in unknown else meaning[name] for name in files}
    training_parts = [files[name] for name in unknown if likely[name] == "train"]
    guesses = {}
    for name, role in sorted(likely.items()):
        if role in ("train", *_VALIDATION) and any(files[name] < part for part in training_parts):
            guesses[name] = "excluded"
        elif name in unknown:
            is_spare = role in (None, "val") or (role != "train" and role in meaning.values())
            is_gallery = role == "test" and "query" in likely.values()
            guesses[name] = "excluded" if is_spare else "gallery" if is_gallery else str(role)
    if "train" not in {**meaning, **guesses}.values():
        largest = max(unknown, key=lambda name: len(files[name]))
        return {name: "train" if name == largest else "test" for name in sorted(files)}
    return guesses
