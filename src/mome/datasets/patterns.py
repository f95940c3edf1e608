"""Reading identities, cameras and roles from paths, in the manner of Snakemake's wildcards."""

import re
from collections.abc import Sequence

from mome.base.errors import InputError, format_list, suggest
from mome.base.progress import warn
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.manifest import ImageRecord
from mome.datasets.names import normalise
from mome.datasets.roles import with_roles
from mome.datasets.source import Source
from mome.datasets.walk import is_image, visible_paths

WILDCARDS = ("identity", "camera", "role")

_TOKEN = re.compile(r"\*\*/|\{\{|\}\}|\{\s*(\w*)\s*(?:,\s*((?:[^{}]|\{[\d,]+\})+))?\}|.", re.DOTALL)
_FIXED = {"**/": "(?:[^/]*/)*?", "*": "[^/]*?", "{{": r"\{", "}}": r"\}"}
_SHORTEST = r"[^/]+?(?!(?<=\d)\d)"  # The shortest text that does not end inside a number.
_LONGEST = "{identity,[^/]+}"


class Pattern:
    """A path with wildcards: `{name}`, `{name,REGEX}`, `*` in a name, and `**/` for any folders.

    A wildcard that is repeated must match the same text. The file's suffix may be left out.
    """

    def __init__(self, text: str) -> None:
        self.text, self.names, regex = text, set[str](), ""
        template = re.sub(r"(?<![^/])\*\*\Z", "**/*", text.removeprefix("./"))
        for token in _TOKEN.finditer(template):
            if (name := token[1]) is None and token[0] not in "{}":
                regex += _FIXED.get(token[0]) or re.escape(token[0])
            elif name not in WILDCARDS:
                raise InputError(
                    f"data.pattern: {token[0]} in {text} is none of {{identity}}, {{camera}} and "
                    f"{{role}}. Write * for any other text, and {{{{ for a brace."
                    f"{suggest(name or '', WILDCARDS)}",
                    "bad-pattern",
                )
            else:
                group = f"(?P<{name}>{token[2] or _SHORTEST})"
                regex += f"(?P={name})" if name in self.names else group
                self.names.add(name)
        try:
            self._regex = re.compile(rf"{regex}(?:\.[^./]+)?")
        except re.error as error:
            message = f"data.pattern: {text} has a bad expression ({error.msg})."
            raise InputError(message, "bad-pattern") from None

    def read(self, path: str) -> dict[str, str] | None:
        if not (match := self._regex.fullmatch(path)):
            return None
        fields = match.groupdict()
        return None if "/" in "".join(fields.values()) else fields


def literal(text: str) -> str:
    """Return the pattern that matches exactly this text."""
    return text.replace("{", "{{").replace("}", "}}")


def read(source: Source) -> list[ImageRecord]:
    """Read each file by the first pattern that fits it. Without `{role}`, it is for training."""
    root, patterns = source.root, [Pattern(text) for text in source.data.patterns]
    if not root.is_dir():
        raise InputError(
            f"data.root: there is no folder {root}. Set it to the one that data.pattern starts "
            "from; a relative path starts at the study."
        )
    if not (patterns := [pattern for pattern in patterns if "identity" in pattern.names]):
        raise InputError("data.pattern needs {identity}, as in {identity}/*.", "bad-pattern")
    images, unread = [], []
    for path in visible_paths(root):
        if is_image(path) and (fields := _first_match(patterns, path)):
            identity, camera = normalise(fields["identity"]), normalise(fields.get("camera", ""))
            images.append(ImageRecord(path, "", identity, camera, fields.get("role", "train")))
        else:
            unread.append(path)
    if not images:
        held = f"holds {format_list(unread, 3)}" if unread else "is empty"
        message = f"data.pattern matches no image in {root}, which {held}. Correct it."
        raise InputError(message, "no-images")
    if unread:
        unread.sort(key=lambda path: not is_image(path))
        warn(
            f"data.pattern: ignoring {len(unread):,} files that match nothing, "
            f"{sum(map(is_image, unread)):,} of them images: {format_list(unread)}",
            "ignored-files",
        )
    _require_whole_names(source, patterns, images)
    return with_roles(images, source.data.roles, f"data.root: {root}", source.problems)


def _first_match(patterns: Sequence[Pattern], path: str) -> dict[str, str]:
    return next(filter(None, (pattern.read(path) for pattern in patterns)), {})


def _require_whole_names(
    source: Source, patterns: list[Pattern], images: list[ImageRecord]
) -> None:
    """Stop if a pattern may cut names short, as `{identity}_*` takes `Li` from `Li_Na_7.jpg`."""
    worded = [image for image in images if not re.fullmatch(r"[\d-]+", image.identity)]
    texts = [text.replace("{identity}", _LONGEST, 1) for text in source.data.patterns]
    greedy = [pattern for pattern in map(Pattern, texts) if "identity" in pattern.names]
    longest = [normalise(_first_match(greedy, i.path).get("identity", "")) for i in worded]
    people = len({image.identity for image in worded})
    if people < len(set(longest)) < len(worded) and "people" not in source.data.confirmed:
        image, name = next(p for p in zip(worded, longest, strict=True) if p[0].identity != p[1])
        raise AmbiguousLayout(
            f"data.pattern: the identity in {image.path} could be {image.identity!r} or {name!r}. "
            "The shorter is being read.",
            "ambiguous-people",
            {"pattern": texts[0]} if len(texts) == 1 else {"format": "pattern", "pattern": texts},
            {"confirmed": ["people"]},
        )


def with_cameras(images: list[ImageRecord], texts: Sequence[str]) -> list[ImageRecord]:
    """Give a camera to the images that have none, by the patterns that have no `{identity}`."""
    patterns = [pattern for pattern in map(Pattern, texts) if "identity" not in pattern.names]
    if bad := [pattern.text for pattern in patterns if pattern.names != {"camera"}]:
        raise InputError(f"data.pattern: {bad[0]} needs {{identity}}, or else {{camera}} alone.")
    if not patterns:
        return images
    cameras = [i.camera or _first_match(patterns, i.path).get("camera", "") for i in images]
    images = [image._replace(camera=camera) for image, camera in zip(images, cameras, strict=True)]
    if lacking := [image.path for image in images if not image.camera]:
        message = f"data.pattern: no camera in {len(lacking):,} paths: {format_list(lacking)}"
        warn(message, "missing-camera")
    return images
