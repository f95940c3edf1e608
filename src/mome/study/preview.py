"""A preview lets a person check what a study has read, with a few paths and contact sheets."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from PIL import Image, ImageDraw, ImageFont, ImageOps

from mome.base.files import Json, atomic_write
from mome.datasets.decode import open_image
from mome.datasets.manifest import ImageRecord, identities_of, shuffled, with_role
from mome.study.check import roles_of
from mome.study.study import Study

T = TypeVar("T")

SHEETS = ".mome/contact-sheets"
"""The sheets show and name forgotten people, so git ignores them and a purge removes them."""

_EXAMPLES = 2  # of each role
_STAYING, _DRAWN = 5, 10  # rows, for those who stay and for those who were drawn at random
_ROWS, _COLUMNS = 50, 8
_LABEL, _CELL, _GAP = 240, 96, 4  # pixels


def preview(study: Study) -> Json:
    """Write the contact sheets, and return their paths with a few examples of each role."""
    images = study.manifest
    examples = [
        {"path": i.path, "identity": i.identity, "camera": i.camera, "role": role}
        for role in dict.fromkeys(image.role for image in images)
        for i in _evenly_spaced(with_role(images, role), _EXAMPLES)
    ]
    rows, folder = _rows(study), study.root / SHEETS
    shutil.rmtree(folder, ignore_errors=True)
    sheets = []
    for number, first in enumerate(range(0, len(rows), _ROWS), start=1):
        with atomic_write(folder / f"{number}.png") as draft:
            _draw_sheet(study.image_root, rows[first : first + _ROWS]).save(draft, "PNG")
        sheets.append(f"{SHEETS}/{number}.png")
    return {"examples": examples, "contact_sheets": sheets}


def _evenly_spaced(items: Sequence[T], count: int) -> list[T]:
    """Return items that are evenly spaced, from the first to the last."""
    places = {step * (len(items) - 1) // (count - 1) for step in range(count)}
    return [items[place] for place in sorted(places)]


def _rows(study: Study) -> list[tuple[str, bool, list[ImageRecord]]]:
    """Return each row's identity, whether it is to be forgotten, and all of its images."""
    seed, images_of = study.settings.split.seeds[0], defaultdict(list)
    roles = roles_of(study, seed)
    for image in study.manifest:
        images_of[image.identity].append(image)
    asked = sorted(study.forgetting.barred.identities & images_of.keys())
    drawn = sorted(set(identities_of(with_role(roles, "forget"))) - set(asked))[:_DRAWN]
    staying = shuffled(identities_of(with_role(roles, "retain")), seed, "preview")[:_STAYING]
    return [(name, name not in staying, images_of[name]) for name in (*asked, *drawn, *staying)]


def _draw_sheet(root: Path, rows: Sequence[tuple[str, bool, list[ImageRecord]]]) -> Image.Image:
    from matplotlib import get_data_path

    font = ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 14)
    step = _CELL + _GAP
    sheet = Image.new("RGB", (_LABEL + _COLUMNS * step, len(rows) * step), "white")
    pen = ImageDraw.Draw(sheet)
    for row, (name, forgotten, images) in enumerate(rows):
        status, colour = ("to be forgotten", "firebrick") if forgotten else ("stays", "black")
        label = f"{name[:24]}\n{name[24:48]}".strip() + f"\n{status}\n{len(images):,} images"
        pen.multiline_text((_GAP, row * step + _GAP), label, colour, font)
        for column, image in enumerate(_evenly_spaced(images, _COLUMNS)):
            file = root / image.path
            photo = ImageOps.contain(open_image(file.read_bytes(), file), (_CELL, _CELL))
            sheet.paste(photo, (_LABEL + column * step, row * step))
    return sheet
