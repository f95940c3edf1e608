"""Finding settings that resolve an ambiguous layout. They are tried before they are suggested."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.progress import quietly
from mome.config.data import Data
from mome.datasets.ambiguous import AmbiguousLayout, answer, changed
from mome.datasets.columns import read_table
from mome.datasets.layouts.reading import PUBLISHED_FORMATS, UnreadableLayout, try_read, with_change
from mome.datasets.layouts.shapes import suggested_patterns
from mome.datasets.manifest import ImageRecord, cameras_of, identities_of, with_role
from mome.datasets.source import Source
from mome.datasets.walk import is_image, visible_paths

_LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_MOST_CHANGES = 8
_MOST_LISTS = 10


class _Solution(NamedTuple):
    data: Data  # settings that leave nothing ambiguous
    images: list[ImageRecord]  # what they read
    later: list[AmbiguousLayout]  # the further ambiguities that they resolve


def suggest_settings(source: Source, ambiguities: list[AmbiguousLayout]) -> InputError:
    """Return one error that lists the ambiguities, with the settings to paste for each answer."""
    first, answers = ambiguities[0], [ambiguity.confirm or {} for ambiguity in ambiguities]
    confirm = {key: value for change in answers for key, value in change.items()}
    if signs := [sign for change in answers for sign in change.get("confirmed", [])]:
        confirm["confirmed"] = signs
    with quietly():
        solution = _solve(source, ambiguities, _MOST_CHANGES)
    lines = list(map(str, ambiguities))
    if solution:
        images = [image for image in solution.images if image.role != "excluded"]
        example, cameras = with_role(images, "train")[0], len(set(cameras_of(images)) - {""})
        lines += [f"And then, {str(why).removeprefix('data.root: ')}" for why in solution.later]
        reading = (
            f"To read {len(images):,} images of {len(identities_of(images)):,} identities"
            f"{f' from {cameras:,} cameras' if cameras else ''}, with {example.path} as "
            f"{example.identity!r}"
        )
        lines.append(answer(reading, solution.data))
    elif first.fix and (data := changed(source.data, first.fix)) != source.data:
        lines.append(answer("To correct this much", data))
    elif confirm:
        lines.append("If it is misread, set data.pattern or data.columns (docs/reference/data.md).")
    if confirm:
        lines.append(answer("If it is right as it is", changed(source.data, confirm)))
    is_ambiguous = solution or not isinstance(first, UnreadableLayout)
    return (AmbiguousLayout if is_ambiguous else InputError)("\n".join(lines), first.codes[0])


def _solve(source: Source, ambiguities: list[AmbiguousLayout], changes: int) -> _Solution | None:
    """Search depth first for at most this many changes to the settings that resolve them all."""
    fix = ambiguities[0].fix
    for change in _other_layouts(source, changes == _MOST_CHANGES) if fix is None else [fix]:
        with suppress(InputError, OSError, ValueError):
            if (other := with_change(source, change)).data == source.data:
                continue
            images, remaining = try_read(other)
            if not remaining and with_role(images, "train") and not other.problems:
                return _Solution(other.data, images, [])
            if remaining and changes and (solution := _solve(other, remaining, changes - 1)):
                if str(remaining[0]) not in map(str, ambiguities):
                    solution.later.insert(0, remaining[0])
                return solution
    return None


def _other_layouts(source: Source, may_change_format: bool) -> Iterator[Json]:
    """Yield other ways to tell who is who, with the likeliest first."""
    if source.named.is_file():
        table = read_table(source.named, source.data.columns)
        if not table.header:  # The third column is the camera only because of its position.
            table.columns.pop("camera", None)
        for index in table.likely_identities()[:1]:
            kept = {} if table.header else {"path": table.columns["path"] + 1}
            yield {"columns": {**kept, "identity": table.title(index)}}
    elif may_change_format:
        yield from ({"format": name} for name in PUBLISHED_FORMATS if name != source.data.format)
        paths = visible_paths(source.named)
        patterns = suggested_patterns([path for path in paths if is_image(path)])
        pattern = patterns[0] if len(patterns) == 1 else patterns
        by_paths = [{"format": "pattern", "pattern": pattern}] if patterns else []
        lists = [p for p in paths if p.lower().endswith(_LIST_SUFFIXES) and p.count("/") < 2]
        lists.sort(key=lambda path: not any(word in path.lower() for word in ("train", "id")))
        root = source.data.root.rstrip("/")
        by_lists: list[Json] = [
            {"format": "manifest", "root": f"{root}/{path}"} for path in lists[:_MOST_LISTS]
        ]
        in_folders = any("{identity}/" in text for text in patterns)
        yield from [*by_paths, *by_lists] if in_folders else [*by_lists, *by_paths]
