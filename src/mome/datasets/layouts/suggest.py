"""From a doubt to the settings that settle it. They are tried before they are offered."""

from collections.abc import Iterator
from contextlib import suppress

from mome.base.errors import InputError
from mome.base.files import Json
from mome.base.progress import quietly
from mome.config.data import Data
from mome.datasets.columns import read_table
from mome.datasets.layouts.ambiguous import AmbiguousLayout, answer, changed
from mome.datasets.layouts.reading import PUBLISHED_FORMATS, UnreadableLayout, try_read, with_change
from mome.datasets.layouts.shapes import suggested_patterns
from mome.datasets.manifest import ImageRecord, cameras_of, identities_of, with_role
from mome.datasets.source import Source
from mome.datasets.walk import is_image, visible_paths

_LISTS = (".csv", ".tsv", ".txt", ".xlsx")
_MOST_CHANGES = 8
_MOST_LISTS = 10


def suggest_settings(source: Source, doubts: list[AmbiguousLayout]) -> InputError:
    """One message: the doubts, and each answer's settings, once they have been tried."""
    right = {key: value for doubt in doubts for key, value in (doubt.otherwise or {}).items()}
    if confirmed := [sign for d in doubts for sign in (d.otherwise or {}).get("confirmed", [])]:
        right["confirmed"] = confirmed
    with quietly():
        settled = _settled(source, doubts, _MOST_CHANGES)
    lines = [str(doubt) for doubt in doubts]
    if settled:
        data, images, later = settled
        images = [image for image in images if image.role != "excluded"]
        first, cameras = with_role(images, "train")[0], len(set(cameras_of(images)) - {""})
        lines += [f"And then, {str(why).removeprefix('data.root: ')}" for why in later]
        reading = (
            f"To read {len(images):,} images of {len(identities_of(images)):,} identities"
            f"{f' from {cameras:,} cameras' if cameras else ''}, with {first.path} as "
            f"{first.identity!r}"
        )
        lines.append(answer(reading, data))
    elif (fix := doubts[0].fix) and (data := changed(source.data, fix)) != source.data:
        lines.append(answer("To mend that much", data))
    elif right:
        lines.append(
            "If it is misread, set data.pattern or data.columns; see docs/reference/data.md."
        )
    if right:
        lines.append(answer("If it is right as it is", changed(source.data, right)))
    kind = (
        InputError if not settled and isinstance(doubts[0], UnreadableLayout) else AmbiguousLayout
    )
    return kind("\n".join(lines))


def _settled(
    source: Source, doubts: list[AmbiguousLayout], changes: int
) -> tuple[Data, list[ImageRecord], list[AmbiguousLayout]] | None:
    """Settings that leave no doubt, what they read, and the further doubts that they answer."""
    first, anew = doubts[0], changes == _MOST_CHANGES
    for change in _layouts(source, anew) if first.fix is None else [first.fix]:
        with suppress(InputError, OSError, ValueError):
            if (other := with_change(source, change)).data == source.data:
                continue
            images, remaining = try_read(other)
            if not remaining and with_role(images, "train") and not other.problems:
                return other.data, images, []
            if remaining and changes and (settled := _settled(other, remaining, changes - 1)):
                said = set(map(str, doubts))
                return *settled[:2], [
                    *(d for d in remaining[:1] if str(d) not in said),
                    *settled[2],
                ]
    return None


def _layouts(source: Source, anew: bool) -> Iterator[Json]:
    """Other ways to tell who is who, the likeliest first. Only `anew` is the format changed."""
    if source.named.is_file():
        table = read_table(source.named, source.data.columns)
        if not table.header:  # where a column is the camera only by its place
            table.columns.pop("camera", None)
        for at in table.likely_identities()[:1]:
            kept = {} if table.header else {"path": table.columns["path"] + 1}
            yield {"columns": {**kept, "identity": table.title(at)}}
    elif anew:
        yield from ({"format": name} for name in PUBLISHED_FORMATS if name != source.data.format)
        paths = visible_paths(source.named)
        patterns = suggested_patterns([path for path in paths if is_image(path)])
        pattern = patterns[0] if len(patterns) == 1 else patterns
        by_paths = [{"format": "pattern", "pattern": pattern}] if patterns else []
        in_folders = any("{identity}/" in text for text in patterns)
        yield from by_paths if in_folders else ()
        lists = [path for path in paths if path.lower().endswith(_LISTS) and path.count("/") < 2]
        lists.sort(key=lambda path: not any(word in path.lower() for word in ("train", "id")))
        for path in lists[:_MOST_LISTS]:
            yield {"format": "manifest", "root": f"{source.data.root.rstrip('/')}/{path}"}
        yield from () if in_folders else by_paths
