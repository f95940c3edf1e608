"""Cutting a manifest's boxes out of their frames, once. The crops are then the source data."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from filelock import FileLock

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problems, collect_errors, format_list
from mome.base.files import atomic_write, digest_text, require_regular_file, write_json
from mome.base.formats import Format
from mome.base.progress import Progress
from mome.datasets.ambiguous import AmbiguousLayout
from mome.datasets.boxes import WHOLE, Box, cut_from
from mome.datasets.decode import open_image
from mome.datasets.walk import visible_paths

FOLDER, MARKER_FILE = "data/crops", "crops.json"
MARKER = Format("crops", 1)

_SAMPLED_FRAMES = 40


def ensure_cut(
    frames: Path, target: Path, wanted: Sequence[str], spared: Sequence[str], cache: DigestCache
) -> None:
    """Cut each `wanted` crop, unless it has already been cut from the same frame.

    A crop that the user edits or deletes is not restored, and a frame may be deleted once it is
    cut. A crop that is neither `wanted` nor `spared` is removed, if it could be cut again.
    """
    marker = target / MARKER_FILE
    with FileLock(target.with_name(f".{target.name}.lock")):
        if target.exists() and not marker.exists():
            raise InputError(f"boxes are cut into {target}, which is in use. Move it away.")
        before = MARKER.read_json(marker)["cut"] if marker.exists() else None
        done = {key: before[key] for key in map(_key, wanted) if before and key in before}
        due, missing = defaultdict(list), {}
        for frame, crops in _by_frame(wanted).items():
            digest = cache.digest(frames / frame)[:16] if (frames / frame).is_file() else None
            for path, box in crops:
                if digest and done.get(_key(path)) != digest:
                    due[frames / frame, digest].append((path, box))
                elif not digest and not (target / path).exists() and _key(path) not in done:
                    missing[frame] = path
        if missing:
            raise InputError(
                f"{frames} lacks {len(missing):,} frames: {format_list(missing)}. "
                "Restore them, correct data.images, or remove their rows."
            )
        if done == before and not due:
            return
        write_json(marker, MARKER.stamp({"cut": done}))
        for frame, crops in _by_frame({*visible_paths(target)} - {*wanted, *spared}).items():
            for path, _ in crops if (frames / frame).is_file() else ():
                (target / path).unlink()
        progress, problems = Progress("cutting boxes", len(due)), list[str]()
        try:
            for count, ((file, digest), crops) in enumerate(due.items(), start=1):
                with collect_errors(problems):
                    _cut(file, crops, target)
                    done |= {_key(path): digest for path, _ in crops}
                progress.update(count)
        finally:
            write_json(marker, MARKER.stamp({"cut": dict(sorted(done.items()))}))
    if problems:
        raise Problems(problems)


def _key(path: str) -> str:
    """Hash a path for the marker file, which outlives a purge and so must name nobody."""
    return digest_text(path)[:16]


def _by_frame(paths: Iterable[str]) -> dict[str, list[tuple[str, Box]]]:
    crops = defaultdict(list)
    for path in dict.fromkeys(paths):
        if cut := cut_from(path):
            crops[cut[0]].append((path, cut[1]))
    return crops


def _cut(file: Path, crops: list[tuple[str, Box]], target: Path) -> None:
    """Write one frame's crops. A box that runs over the frame's edge is clipped."""
    frame = open_image(require_regular_file(file).read_bytes(), file)
    for path, (x, y, w, h) in crops:
        edges = max(x, 0), max(y, 0), min(x + w, frame.width), min(y + h, frame.height)
        if edges[0] >= edges[2] or edges[1] >= edges[3]:
            raise InputError(
                f"{file} is {frame.width} x {frame.height}, and the box {[x, y, w, h]} lies "
                "outside it. Correct or remove its row."
            )
        with atomic_write(target / path) as draft:
            frame.crop(edges).save(draft, "BMP", dpi=(96, 96))


def require_boxes_fit(frames: Path, paths: Sequence[str], column: str | int | None) -> None:
    """Stop if the boxes overrun their frames, as corners or boxes of larger pictures would.

    `column` is the one that holds all four numbers, if there is one.
    """
    grouped = list(_by_frame(paths).items())
    overruns, are_corners = [], bool(column)
    for frame, crops in grouped[:: len(grouped) // _SAMPLED_FRAMES + 1]:
        if (file := frames / frame).is_file():
            width, height = open_image(file.read_bytes(), file).size
            for x, y, w, h in (box for _, box in crops if box != WHOLE):
                overruns.append(x + w > width + 1 or y + h > height + 1)
                are_corners = are_corners and x < w <= width + 1 and y < h <= height + 1
    if sum(overruns) > (0 if are_corners else len(overruns) / 2):
        raise AmbiguousLayout(
            f"data.root: read as x, y, width and height, {sum(overruns)} of {len(overruns)} boxes "
            "tried overrun their images. They may be corners, or the images may be crops already.",
            "boxes-overrun",
            {"columns": {"corners": column} if are_corners else {"bbox": None}},
            {"confirmed": ["boxes"]},
        )
