"""A perceptual hash recognises a photo after it has been resized, mirrored or saved again.

The hash is 24 bytes from the cosine transform of a 32 x 32 thumbnail, and holds no pixels. Its
first 128 bits are the signs of the lowest frequencies of brightness. The other 64 say which of the
lowest frequencies of colour are clearly positive or negative, which tells apart people who have
the same outline and different clothes.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mome.datasets.decode import open_image

# On Market-1501's training set, copies differed by up to 6 signs, and two people by at least 22.
_MOST_DIFFERENT_SIGNS, _MOST_OPPOSITE_COLOURS = 12, 1

_SIDE, _SIGNS, _COLOURS = 32, 128, 16
_CLEAR_COLOUR = (_SIDE / 2) ** 2  # the coefficient of a wave whose amplitude is one level of 256
_LEAST_CONTRAST = 2.0  # in levels; the signs of a flatter image are noise, or all alike
_FEWEST_FREQUENCIES = 48  # a gradient or a stripe has only a few, and its other signs mean nothing

_COSINES = np.cos(np.pi / _SIDE * np.outer(np.arange(_SIDE), np.arange(_SIDE) + 0.5))
_LOWEST = sorted(product(range(_SIDE), repeat=2), key=lambda at: (at[0] ** 2 + at[1] ** 2, at))
_ROWS, _COLUMNS = np.array(_LOWEST[1 : _SIGNS + 1]).T
_ODD = _COLUMNS % 2  # mirroring negates the frequencies in odd columns
_MIRRORED = np.packbits([*_ODD, *np.tile(_ODD[:_COLOURS], 4)]).view(np.uint64)


def perceptual_hash(file: Path) -> str:
    """Return a photo's hash in hexadecimal, or an empty string if the photo is nearly blank."""
    small = open_image(file.read_bytes(), file).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    channels = np.asarray(small.convert("YCbCr"), np.float64).transpose(2, 0, 1)
    frequencies = (_COSINES @ channels @ _COSINES.T)[:, _ROWS, _COLUMNS].round(6)
    brightness, colours = frequencies[0], frequencies[1:, :_COLOURS].ravel()
    if channels[0].std() < _LEAST_CONTRAST or np.count_nonzero(brightness) < _FEWEST_FREQUENCIES:
        return ""
    bits = np.concatenate([brightness > 0, colours > _CLEAR_COLOUR, colours < -_CLEAR_COLOUR])
    return np.packbits(bits).tobytes().hex()


def near_pairs(wanted: Sequence[str], hashes: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield the index into each list of every two hashes that are of the same photo."""
    first, second, colours = np.ascontiguousarray(_words(hashes).T)
    for index, photo in enumerate(_words(wanted)):
        mirrored = photo ^ _MIRRORED
        mirrored[2] = photo[2] & ~_MIRRORED[2] | _negated(photo[2]) & _MIRRORED[2]
        matches = set()
        for words in (photo, mirrored):
            # The first word alone rules out nearly every image.
            close = np.flatnonzero(np.bitwise_count(first ^ words[0]) <= _MOST_DIFFERENT_SIGNS)
            different = np.bitwise_count([first[close] ^ words[0], second[close] ^ words[1]]).sum(0)
            opposite = np.bitwise_count(colours[close] & _negated(words[2]))
            same = (different <= _MOST_DIFFERENT_SIGNS) & (opposite <= _MOST_OPPOSITE_COLOURS)
            matches.update(close[same].tolist())
        yield from ((index, match) for match in sorted(matches))


def _negated(colours: np.uint64) -> np.uint64:
    """Swap the bits of the positive frequencies with those of the negative ones."""
    return colours << np.uint64(32) | colours >> np.uint64(32)


def _words(hashes: Sequence[str]) -> NDArray[np.uint64]:
    return np.frombuffer(bytes.fromhex("".join(hashes)), np.uint64).reshape(-1, 3)
