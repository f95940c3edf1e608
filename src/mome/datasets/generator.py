"""Drawn pedestrians in Market-1501's layout, so that a first study needs no download.

An identity is an outfit; a camera is a background and a slight colour cast. From version 3 people
dress from a shared wardrobe, and change their top between images. No rule links a person's two
tops, so a model does best on the people whom it has memorised.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from mome.base.errors import InputError
from mome.base.files import write_json
from mome.base.formats import Format
from mome.base.progress import log
from mome.config.data import Generated
from mome.numerics.draws import generator

MARKER = Format("generated", 1)
HEIGHT, WIDTH = 64, 32

_WARDROBE = 200  # outfits

Colour = tuple[int, ...]
_PALETTE = np.array(
    [(40, 40, 45), (220, 220, 215), (190, 50, 50), (50, 80, 170), (60, 140, 80), (205, 175, 70)]
)


@dataclass(frozen=True)
class _Outfit:
    skin: Colour
    hair: Colour
    top: Colour
    trim: Colour
    legs: Colour
    bag: Colour | None
    pattern: int
    shorts: bool


def is_generated(root: Path, settings: Generated) -> bool:
    marker = root / "generated.json"
    drawn = MARKER.read_json(marker).get("drawn", {}) if marker.exists() else {}
    return {"version": 1} | drawn.get("settings", {}) == settings.model_dump()


def ensure_generated(root: Path, settings: Generated) -> None:
    """Draw the images into `root`, once. One that is later edited or deleted is not restored."""
    if is_generated(root, settings):
        return
    marker = root / "generated.json"
    if not marker.exists() and root.exists() and any(root.glob("[!.]*")):
        raise InputError(
            f"data.root: {root} holds files that mome did not generate. To read them, set "
            "data.format to market; to generate images, name an empty folder.",
            "folder-in-use",
        )
    with FileLock(root / ".lock"):
        present = MARKER.read_json(marker) if marker.exists() else {"files": []}
        if is_generated(root, settings):
            return
        for name in present["files"]:
            if ".." not in Path(name).parts and not Path(name).is_absolute():
                (root / name).unlink(missing_ok=True)
        shots = _shots(settings)
        log.info(f"generating {len(shots)} pedestrian images")
        # The list goes first and the settings last, so an interrupted drawing is redone.
        write_json(marker, MARKER.stamp({"files": list(shots)}))
        for name, (person, shot, camera) in shots.items():
            (root / name).parent.mkdir(exist_ok=True)
            photograph(settings, person, shot, camera).save(root / name, quality=95)
        drawn = {"settings": settings.model_dump()}
        write_json(marker, MARKER.stamp({"drawn": drawn, "files": list(shots)}))


def _shots(settings: Generated) -> dict[str, tuple[int, int, int]]:
    shots = {}
    for person in range(1, settings.train_identities + settings.test_identities + 1):
        for shot in range(settings.images):
            if person <= settings.train_identities:
                folder = "bounding_box_train"
            else:
                folder = "query" if shot < settings.images // 3 else "bounding_box_test"
            camera = (person + shot) % settings.cameras + 1
            shots[f"{folder}/{person:04d}_c{camera}s1_{shot:06d}_00.jpg"] = (person, shot, camera)
    return shots


def _colour(rng: np.random.Generator, low: int, high: int) -> Colour:
    return tuple(rng.integers(low, high, 3).tolist())


def _cloth(rng: np.random.Generator) -> Colour:
    """Draw a shade of one of a few colours, so that many people dress nearly alike."""
    shade = _PALETTE[rng.integers(len(_PALETTE))] + rng.integers(-25, 26, 3)
    return tuple(shade.tolist())


def _outfit(rng: np.random.Generator) -> _Outfit:
    tone = rng.uniform(0.45, 1.0)
    return _Outfit(
        skin=(int(240 * tone), int(195 * tone), int(165 * tone)),
        hair=_colour(rng, 10, 110),
        top=_cloth(rng),
        trim=_cloth(rng),
        legs=_cloth(rng),
        bag=_cloth(rng) if rng.random() < 0.5 else None,
        pattern=int(rng.integers(4)),
        shorts=bool(rng.random() < 0.35),
    )


def _dressed(body: _Outfit, usual: _Outfit, top: _Outfit) -> _Outfit:
    """Dress a person's body and bag in one outfit's trousers and another's top."""
    clothed = replace(body, legs=usual.legs, shorts=usual.shorts)
    return replace(clothed, top=top.top, trim=top.trim, pattern=top.pattern)


def photograph(settings: Generated, person: int, shot: int, camera: int) -> Image.Image:
    def stream(*key: int) -> np.random.Generator:
        return generator([settings.seed, *key], portable=settings.version > 1)

    lens, outfit, rng = stream(0, camera), _outfit(stream(1, person)), stream(2, person, shot)
    if settings.version > 2:
        chosen = stream(3, person).integers(0, _WARDROBE, 2).tolist()
        usual, other = (_outfit(stream(4, number)) for number in chosen)
        outfit = _dressed(outfit, usual, other if rng.random() < 0.5 else usual)

    canvas = Image.new("RGB", (WIDTH, HEIGHT), _colour(lens, 90, 170))
    draw = ImageDraw.Draw(canvas)
    for _ in range(2):
        left, top = rng.uniform(-8, WIDTH), rng.uniform(-8, HEIGHT)
        draw.rectangle((left, top, left + 10, top + 20), fill=_colour(rng, 40, 210))
    _draw_person(draw, outfit, rng)
    gain = lens.uniform(0.9, 1.1, 3) * rng.uniform(0.85, 1.15)
    pixels: NDArray = np.asarray(canvas) * gain + rng.normal(0, 6, (HEIGHT, WIDTH, 3))
    if rng.random() < 0.5:
        pixels = pixels[:, ::-1]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _draw_person(draw: ImageDraw.ImageDraw, outfit: _Outfit, rng: np.random.Generator) -> None:
    x, y = WIDTH / 2 + rng.uniform(-2, 2), rng.uniform(-2, 2)
    half, stride = rng.uniform(9, 11), rng.uniform(0.5, 2.5)

    def box(left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        draw.rectangle((x + left, y + top, x + right, y + bottom), fill=colour)

    for left, right in ((1 - half, -stride), (stride, half - 1)):
        box(left, 34, right, 61, outfit.skin)
        box(left, 34, right, 47 if outfit.shorts else 61, outfit.legs)
    box(-half, 12, half, 35, outfit.top)
    if outfit.pattern == 1:
        for top in (15, 27):
            box(-half, top, half, top + 4, outfit.trim)
    elif outfit.pattern == 2:
        box(-3, 12, 3, 35, outfit.trim)
    elif outfit.pattern == 3:
        box(-half, 12, half, 20, outfit.trim)
    if outfit.bag:
        box(half - 4, 26, half + 4, 39, outfit.bag)
    draw.ellipse((x - 5, y + 1, x + 5, y + 13), fill=outfit.skin)
    draw.pieslice((x - 5, y + 1, x + 5, y + 13), 180, 360, fill=outfit.hair)
