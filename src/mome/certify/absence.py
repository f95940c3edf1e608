"""These searches look for given people in the retained data, by name and by photo."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mome.datasets.decode import decode
from mome.datasets.names import folded, normalise
from mome.datasets.pack import Pack

SAME_PHOTO = 6.0
"""Two photos count as copies if their pixels (0 to 255) differ by at most this RMS."""

_VALUES_AT_ONCE = 2**24


def near_matches(requested: Sequence[str], retained: Collection[str]) -> dict[str, list[str]]:
    """Return, for each requested name, the retained names that may be other spellings of it."""
    spellings = defaultdict(list)
    for name in sorted(retained):
        spellings[folded(name)].append(name)
    matches = {}
    for name in requested:
        plain = folded(name)
        # A different digit means a different person, but a different letter may be a typo.
        alike = [other for other in spellings if _numbers(other) == _numbers(plain)]
        close = get_close_matches(plain, alike, n=3, cutoff=0.8)
        # Several names on one line would otherwise pass as one that is not retained.
        close += [word for word in plain.split() if word in spellings and word not in close]
        if near := [other for key in close for other in spellings[key] if normalise(other) != name]:
            matches[name] = near
    return matches


def _numbers(name: str) -> list[str]:
    return [word for word in name.split() if word.isdecimal()]


def nearest_retained(photos: Sequence[Path], pack: Pack) -> list[tuple[str, float]]:
    """Return the retained image nearest to each photo or its mirror image, and the distance."""
    size = max(1, min(1024, _VALUES_AT_ONCE // pack.pixels[0].size))
    nearest = []
    for first in range(0, len(photos), size):
        pixels = np.stack(
            [decode(p.read_bytes(), p, *pack.size) for p in photos[first : first + size]]
        )
        views = [_centred(pixels), _centred(pixels[:, :, ::-1])]
        blocks = (_centred(pack.pixels[at : at + size]) for at in range(0, len(pack.images), size))
        distances = np.hstack(
            [np.minimum(*(_distances(v, block) for v in views)) for block in blocks]
        )
        nearest += [(pack.images[row.argmin()].path, float(row.min())) for row in distances]
    return nearest


def _centred(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    return pixels.reshape(len(pixels), -1).astype(np.float32) - np.float32(128)


def _distances(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float32]:
    squares = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    return np.sqrt(squares.clip(min=0) / first.shape[1])
