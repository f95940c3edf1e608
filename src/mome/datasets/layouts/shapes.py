"""Recognising what the names of folders and files stand for, and suggesting a pattern."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import product

from mome.datasets.patterns import Pattern, literal
from mome.datasets.roles import likely_role

_CAMERA = re.compile(r"(camera|cam|cctv)([ _-]?\d+|[ _-][a-z]|(?-i:(?<=[a-z])[A-Z]))", re.I)
_DATE = re.compile(
    r"((19|20)\d\d([-_. ](?P<month>\d\d)|(?P<m>\d\d)(?P<day>\d\d))|(\d\d?[-_.]){2}(19|20)\d\d)"
    r"([-_. T].*)?"
)
_SPELT_DATE = re.compile(r"(?<!\d)(20\d\d([-_]\d\d?){2}|(\d\d?[-_]){2}20\d\d)(?!\d)")
_KINDS: dict[str, Callable[[str], object]] = {
    "cameras": _CAMERA.fullmatch,
    "dates": _DATE.fullmatch,
    "recordings": re.compile(r"(day|session|seq|sequence|video|scene)[ _-]?\d+", re.I).fullmatch,
    "places": re.compile(r"(site|farm|location|station)[ _-]?\d+", re.I).fullmatch,
    "splits": likely_role,
}
_ALBUM = re.compile(  # One individual's images may be filed by year, clip or view.
    r"20[012]\d|(clip|vid|img|tracklet|take|view|pose|outfit)[ _-]?\d+"
    r"|((front|back|rear|left|right|side|top)[ _-]?)+",
    re.I,
)
_CAMERA_IN_NAME = re.compile(
    r"(?:^|([^a-z0-9])|\d)((?:camera|cam)[_-]?|c(?=\d))(\d|(?<![^m_-])[a-z](?![a-z\d]))", re.I
)
_NUMBER, _LETTER = "{camera,[0-9]+}", "{camera,[A-Za-z]}"
_NEARLY_ALL = 0.9
_FEW = 8  # So few identities are hardly enough for a batch and a test set.
_MANY = 5  # Fewer recurring inner names are most often views, such as front and side.
_OUTNUMBERED = 10  # With more outer folders per inner name, the outer ones are the people.
_MOST_CAMERAS = 32  # A bare number with more values is not taken for a camera.


def kind_of(names: Collection[str]) -> str | None:
    """Return a word such as `cameras` or `dates`, if most of the names look like those."""
    for kind, fits in _KINDS.items():
        if _mostly(names, fits) and (kind != "dates" or all(map(_in_calendar, names))):
            return kind
    return None


def _mostly(names: Collection[str], fits: Callable[[str], object]) -> bool:
    return 2 * sum(bool(fits(name)) for name in names) > len(names)


def _in_calendar(name: str) -> bool:
    """Tell a date from a serial number that starts with a year, such as `20210042`."""
    date = _DATE.fullmatch(name)
    month, day = (date["month"] or date["m"], date["day"]) if date else (None, None)
    return 1 <= int(month or 1) <= 12 and 1 <= int(day or 1) <= 31


def _may_be_people(inner: Collection[str]) -> bool:
    return not kind_of(inner) and not _mostly(inner, _ALBUM.fullmatch)


def recurring_names(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """Given pairs of outer and inner folders, return inner names that recur as people would."""
    distinct = set(pairs)
    holders, outer = Counter(inner for _, inner in distinct), {name for name, _ in distinct}
    shared = sorted(name for name, count in holders.items() if count > 1)
    mostly = 2 * sum(holders[name] for name in shared) > len(distinct)
    many = len(shared) >= max(2, min(_MANY, len(outer)), len(outer) / _OUTNUMBERED)
    return shared if mostly and many and _may_be_people(shared) else []


def grouped_names(pairs: Sequence[tuple[str, str]]) -> list[str]:
    """Return the inner names, if a few outer folders share out many, as sites do people."""
    outer, inner = ({pair[side] for pair in pairs} for side in (0, 1))
    divided = len(outer) < _FEW and len(inner) > 2 * len(outer)
    return sorted(inner) if divided and _may_be_people(inner) else []


def names_in_files(files: Sequence[tuple[str, str]]) -> list[str]:
    """Given pairs of folders and files, return prefixes of names that recur as people would."""
    if len({folder for folder, _ in files}) >= _FEW:
        return []
    pairs = [(folder, re.sub(r"[_ -][^_ -]*$", "", name)) for folder, name in files]
    if 2 * len(set(pairs)) > len(pairs) or any(re.search(r"20\d\d-?\d\d", s) for _, s in pairs):
        return []
    return recurring_names(pairs) if len(grouped_names(pairs)) >= _FEW else []


def camera_pattern(paths: Sequence[str]) -> str | None:
    """Find a pattern for the camera that nearly all of the paths hold."""
    folders = {name for path in paths for name in path.split("/")[:-1]}
    folders = {name for name in folders if _CAMERA.fullmatch(name) or re.fullmatch(r"[cC]\d", name)}
    token = _camera_token([path.rpartition("/")[2] for path in paths])
    texts = [f"**/{_camera_folder(folders)}/**"] if len(folders) > 1 else []
    texts += [f"**/*{token}*"] if token else []
    return next((text for text in texts if _fits(text, paths, "camera")), None)


def bare_camera_pattern(files: Collection[tuple[str, str]]) -> str | None:
    """Given identities and file names, find a pattern for a camera like the 02 in `0007_02_0315`.

    The name starts with the identity. The number counts from 0 or 1, takes a few values that
    people share, and both changes and repeats within a person, as no counter does.
    """
    named = [(who, name) for who, name in files if name.startswith(who)]
    dated = _mostly([name[len(who) :] for who, name in named], _SPELT_DATE.search)
    if dated or len(named) < _NEARLY_ALL * len(files):
        return None
    for fields, gap in product(range(1, 5), "_-"):
        read = Pattern(text := f"**/{f'*{gap}' * fields}{_NUMBER}{gap}*").read
        shots = [(who, int(match["camera"])) for who, name in named if (match := read(name))]
        people, cameras = {who for who, _ in shots}, {camera for _, camera in shots}
        if (
            len(shots) >= _NEARLY_ALL * len(files)
            and min(cameras, default=2) <= 1 < len(cameras) <= _MOST_CAMERAS
            and max(1.5 * len(people), 2 * len(cameras)) <= len(set(shots)) <= 0.75 * len(shots)
        ):
            return text
    return None


def _camera_folder(names: Collection[str]) -> str:
    prefix, *others = {re.sub(r"(\d+|(?<=[ _-]).|[A-Z])$", "", name) for name in names}
    return ("" if others else literal(prefix)) + "{camera}"


def _camera_token(names: Sequence[str]) -> str | None:
    """Find the camera in most file names, with the text before it, such as `_c{camera}`."""
    tokens = Counter(
        literal((match[1] or "") + match[2]) + (_NUMBER if match[3].isdecimal() else _LETTER)
        for match in filter(None, map(_CAMERA_IN_NAME.search, names))
    ).most_common(1)
    token = tokens[0][0] if tokens else None
    return token if token and _fits(f"*{token}*", names, "camera") else None


def _fits(text: str, paths: Sequence[str], wildcard: str) -> bool:
    """Return whether a pattern reads nearly every path, and finds several repeating values."""
    values = [fields[wildcard] for fields in map(Pattern(text).read, paths) if fields]
    return len(values) >= _NEARLY_ALL * len(paths) and 1 < len(set(values)) <= 0.75 * len(values)


def suggested_patterns(paths: Sequence[str]) -> list[str]:
    """Suggest a pattern for each depth at which a fair share of the images lie."""
    depths = defaultdict(list)
    for path in paths:
        depths[path.count("/")].append(path)
    shares = [group for group in depths.values() if len(group) >= len(paths) / 20]
    return [text for group in shares if (text := _pattern_for_depth(group, alone=len(shares) == 1))]


def _pattern_for_depth(paths: Sequence[str], *, alone: bool) -> str | None:
    folders = [folder.split("/")[:-1] for folder in {p[: p.rfind("/") + 1] for p in paths}]
    levels = [set(names) for names in zip(*folders, strict=True)]
    parts: list[str] = []
    in_files = names_in_files([path.rpartition("/")[::2] for path in paths])

    def once(part: str, wildcard: str) -> str:
        return "*" if any(wildcard in earlier for earlier in parts) else part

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
        elif (
            not kind
            and (recurring_names(inner) or (in_files and not inner))
            and "{identity}" not in parts
        ):
            parts.append(once("{camera}", "{camera}"))
        else:
            parts.append("*" if kind or grouped_names(inner) else once("{identity}", "{identity}"))

    files = [path.rpartition("/")[2] for path in paths]
    token = _camera_token(files)
    tail = once(f"*{token}*", "{camera}") if token else "*"
    if "{identity}" in parts:
        return "/".join([*parts, tail])
    tried = [f"{{identity,-?[0-9]+}}{tail}"] * all(re.match(r"-?\d+\D", file) for file in files)
    if token:
        tried.append("{identity}" + (token.partition("{camera")[0] if tail == "*" else token) + "*")
    tried += [f"{{identity,.+}}{gap}*" for gap in "_- "]
    name = next((text for text in tried if _fits(text, files, "identity")), None)
    return name and "/".join([*parts, name])
