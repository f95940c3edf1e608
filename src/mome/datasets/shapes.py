"""What the names of folders and files look like, and the pattern that they suggest."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from mome.datasets.patterns import Pattern, literal
from mome.datasets.roles import likely_role

_KINDS: dict[str, Callable[[str], object]] = {
    "cameras": re.compile(r"(camera|cam|cctv)([ _-]?\d+|[ _-][a-z])", re.IGNORECASE).fullmatch,
    "dates": re.compile(
        r"((19|20)\d\d([-_. ][01]\d|[01]\d[0-3]\d)|(\d\d?[-_.]){2}(19|20)\d\d)([-_. T].*)?"
    ).fullmatch,
    "recordings": re.compile(r"(day|session|seq|sequence|video|scene)[ _-]?\d+", re.I).fullmatch,
    "splits": likely_role,
}
_CAMERA_IN_NAME = re.compile(r"(?:^|([^a-z0-9])|\d)((?:camera|cam)[_-]?|c)\d", re.IGNORECASE)
_NUMBER = "{camera,[0-9]+}"
_NEARLY_ALL = 0.9
_FEW = 8  # identities, which is hardly enough for a batch and a test set
_MANY = 5  # inner names that recur; fewer are most often views, such as front and side


def kind_of(names: Collection[str]) -> str | None:
    """`cameras`, `dates`, `recordings` or `splits`, if most of the names look like those."""
    for kind, fits in _KINDS.items():
        if 2 * sum(bool(fits(name)) for name in names) > len(names):
            return kind
    return None


def recurring(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Of outer and inner folders' names: the inner ones, if they recur as people would."""
    distinct = set(pairs)
    holders, outer = Counter(inner for _, inner in distinct), {name for name, _ in distinct}
    shared = sorted(name for name, count in holders.items() if count > 1)
    mostly = 2 * sum(holders[name] for name in shared) > len(distinct)
    many = len(shared) >= max(2, min(_MANY, len(outer)))
    return shared if mostly and many and not kind_of(shared) else []


def grouping(pairs: Sequence[tuple[str, str]]) -> list[str]:
    """The inner names, if a few outer folders divide many more between them, as sites do people."""
    outer, inner = ({pair[side] for pair in pairs} for side in (0, 1))
    return (
        sorted(inner)
        if len(outer) < _FEW and len(inner) > 2 * len(outer) and not kind_of(inner)
        else []
    )


def camera_pattern(paths: Sequence[str]) -> str | None:
    """A pattern for the camera that nearly all of the paths hold, in a folder or a file's name."""
    folders = {name for path in paths for name in path.split("/")[:-1] if _KINDS["cameras"](name)}
    token = _camera_token([path.rpartition("/")[2] for path in paths])
    texts = [f"**/{_camera_folder(folders)}/**"] if len(folders) > 1 else []
    texts += [f"**/*{token}{_NUMBER}*"] if token else []
    return next((text for text in texts if _fits(text, paths, "camera")), None)


def _camera_folder(names: Collection[str]) -> str:
    prefix, *others = {re.sub(r"(\d+|(?<=[ _-]).)$", "", name) for name in names}
    return ("" if others else literal(prefix)) + "{camera}"


def _camera_token(names: Sequence[str]) -> str | None:
    """What comes before the camera's number in most file names, such as `_c`."""
    found = filter(None, map(_CAMERA_IN_NAME.search, names))
    tokens = Counter(literal((match[1] or "") + match[2]) for match in found).most_common(1)
    token = tokens[0][0] if tokens else None
    return token if token and _fits(f"*{token}{_NUMBER}*", names, "camera") else None


def _fits(text: str, paths: Sequence[str], wildcard: str) -> bool:
    """Whether it reads nearly every path, and finds several values, which repeat."""
    values = [found[wildcard] for found in map(Pattern(text).read, paths) if found]
    return len(values) >= _NEARLY_ALL * len(paths) and 1 < len(set(values)) <= 0.75 * len(values)


def suggested_patterns(paths: Sequence[str]) -> list[str]:
    """One for each depth at which a fair share of the images lie."""
    depths = defaultdict(list)
    for path in paths:
        depths[path.count("/")].append(path)
    shares = [own for own in depths.values() if len(own) >= len(paths) / 20]
    return [text for own in shares if (text := _suggested(own, alone=len(shares) == 1))]


def _suggested(paths: Sequence[str], *, alone: bool) -> str | None:
    folders = [folder.split("/")[:-1] for folder in {p[: p.rfind("/") + 1] for p in paths}]
    levels = [set(names) for names in zip(*folders, strict=True)]
    parts: list[str] = []

    def once(part: str, wildcard: str) -> str:
        return "*" if any(wildcard in one for one in parts) else part

    for at, names in enumerate(levels):
        kind, inner = kind_of(names), [(f[at], f[at + 1]) for f in folders if f[at + 1 :]]
        if len(names) == 1 and kind == "splits" and not alone:
            parts.append(once(f"{{role,{re.escape(*names)}}}", "{role"))
        elif len(names) == 1:
            parts.append(literal(*names))
        elif kind == "splits":
            parts.append(once("{role}", "{role"))
        elif kind == "cameras":
            parts.append(once(_camera_folder(names), "{camera}"))
        elif not kind and recurring(inner) and "{identity}" not in parts:
            parts.append(once("{camera}", "{camera}"))
        else:
            parts.append("*" if kind or grouping(inner) else once("{identity}", "{identity}"))

    files = [path.rpartition("/")[2] for path in paths]
    token = _camera_token(files)
    tail = once(f"*{token}{_NUMBER}*", "{camera}") if token else "*"
    if "{identity}" in parts:
        return "/".join([*parts, tail])
    tried = [f"{{identity,-?[0-9]+}}{tail}"] * all(re.match(r"-?\d+\D", file) for file in files)
    tried += [f"{{identity}}{token}{tail.partition(token)[2] or '*'}"] if token else []
    tried += [f"{{identity,.+}}{gap}*" for gap in "_- "]
    name = next((one for one in tried if _fits(one, files, "identity")), None)
    return name and "/".join([*parts, name])
