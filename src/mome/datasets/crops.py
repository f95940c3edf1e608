"""Cutting a manifest's boxes out of their frames, once. The crops are then the source data."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from mome.base.digest_cache import DigestCache
from mome.base.errors import InputError, Problems, collect_errors, format_list
from mome.base.files import (
    atomic_write,
    canonical_json,
    digest_text,
    require_regular_file,
    write_text,
)
from mome.base.formats import Format
from mome.base.progress import Progress
from mome.datasets.boxes import WHOLE, Box, cut_from
from mome.datasets.decode import open_image
from mome.datasets.layouts.ambiguous import AmbiguousLayout
from mome.datasets.walk import visible_paths

FOLDER, MARKER_FILE = "data/crops", "crops.json"
MARKER = Format("crops", 1)

_SAMPLED = 40  # frames


def ensure_cut(
    frames: Path, target: Path, wanted: Sequence[str], spared: Sequence[str], cache: DigestCache
) -> None:
    """An edited or deleted crop stays so, until its frame changes. A frame may be deleted.

    A crop that is neither `wanted` nor `spared` is removed, if it could be cut again.
    """
    marker = target / MARKER_FILE
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        if target.exists() and not marker.exists():
            raise InputError(f"boxes are cut into {target}, which is in use. Move it away.")
        before = MARKER.read_json(marker)["cut"] if marker.exists() else None
        done = {key: before[key] for key in map(_key, wanted) if before and key in before}
        due, missing = defaultdict(list), []
        for frame, crops in _by_frame(wanted).items():
            digest = cache.digest(frames / frame)[:16] if (frames / frame).is_file() else None
            for path, box in crops:
                if digest and done.get(_key(path)) != digest:
                    due[frames / frame, digest].append((path, box))
                elif not digest and not (target / path).exists() and _key(path) not in done:
                    missing.append(frame)
        if missing:
            raise InputError(
                f"{frames} lacks {len(set(missing)):,} frames: {format_list(dict.fromkeys(missing))}. "
                "Restore them, correct data.images, or remove their rows."
            )
        if done == before and not due:
            return

        def record() -> None:
            write_text(marker, canonical_json(MARKER.stamp({"cut": done})))

        record()
        for frame, crops in _by_frame(
            sorted({*visible_paths(target)} - {*wanted, *spared})
        ).items():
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
            record()
    if problems:
        raise Problems(problems)


def _key(path: str) -> str:
    """A path may name someone, and the marker outlives a purge."""
    return digest_text(path)[:16]


def _by_frame(paths: Sequence[str]) -> dict[str, list[tuple[str, Box]]]:
    found = defaultdict(list)
    for path in dict.fromkeys(paths):
        if cut := cut_from(path):
            found[cut[0]].append((path, cut[1]))
    return found


def _cut(file: Path, crops: list[tuple[str, Box]], target: Path) -> None:
    """A box that runs over the frame's edge is cut at the edge."""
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


def require_fitting(frames: Path, paths: Sequence[str], column: str | int | None) -> None:
    """Boxes that mostly overrun their frames are corners, or belong to larger pictures.

    `column` is the one that holds all four numbers, if one does.
    """
    grouped = list(_by_frame(paths).items())
    overrun, corners = [], True
    for frame, crops in grouped[:: len(grouped) // _SAMPLED + 1]:
        if (file := frames / frame).is_file():
            width, height = open_image(file.read_bytes(), file).size
            for x, y, w, h in (box for _, box in crops if box != WHOLE):
                overrun.append(x + w > width + 1 or y + h > height + 1)
                corners = corners and x < w <= width + 1 and y < h <= height + 1
    if sum(overrun) > (0 if corners and column else len(overrun) / 2):
        raise AmbiguousLayout(
            f"data.root: read as x, y, width and height, {sum(overrun)} of {len(overrun)} boxes "
            "tried overrun their images. They may be corners, or the images may be crops already.",
            {"columns": {"corners": column} if corners and column else {"bbox": None}},
            {"confirmed": ["boxes"]},
        )
