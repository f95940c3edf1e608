"""Augments a whole batch at once on its device: flip, shift, normalise and random erasing."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from mome.config.training import Train
from mome.numerics.functions import exp, log, number
from mome.numerics.transfer import to_device

_ERASED_AREA = (0.02, 1 / 3)
_ERASED_ASPECT = float(log(number(0.3)))  # This is the log of the smallest aspect ratio.
_ERASE_TRIES = 10


class Normalise:
    """Turns uint8 images with channels last into a network's input."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], device: torch.device) -> None:
        self._mean = torch.tensor(mean, device=device) * 255
        self._std = torch.tensor(std, device=device) * 255

    def __call__(self, pixels: Tensor) -> Tensor:
        # This works on whole rows, because torch does not vectorise a broadcast over 3 channels.
        mean, std = (rgb.expand(pixels.shape[2], 3).flatten() for rgb in (self._mean, self._std))
        return (pixels.flatten(2).float() - mean).div_(std).view(pixels.shape).permute(0, 3, 1, 2)


def augment(pixels: Tensor, normalise: Normalise, train: Train, rng: np.random.Generator) -> Tensor:
    """Draw the geometry from `rng`, and the noise in erased boxes from torch's generator."""
    count, height, width, _ = pixels.shape
    pad, on_device = train.shift, partial(to_device, device=pixels.device)
    flipped = rng.random((count, 1)) < train.flip
    top, left = rng.integers(0, 2 * pad + 1, (2, count, 1))
    rows = top + np.arange(height)
    columns = left + np.where(flipped, np.arange(width)[::-1], np.arange(width))
    padded = functional.pad(pixels, (0, 0, pad, pad, pad, pad))
    strips = padded.flatten(0, 1).flatten(1)
    strip_numbers = on_device(rows + padded.shape[1] * np.arange(count)[:, None]).flatten()
    chosen = strips.index_select(0, strip_numbers)
    values = on_device((3 * columns[:, :, None] + np.arange(3)).reshape(count, 1, -1))
    cropped = chosen.view(count, height, -1).gather(2, values.expand(-1, height, -1))
    images = normalise(cropped.view(pixels.shape))
    if not train.erase:
        return images
    in_rows, in_columns = _erased_boxes(count, height, width, train.erase, rng)
    box = on_device(in_rows)[:, :, None] & on_device(in_columns.repeat(3, axis=1))[:, None, :]
    noise = torch.randn(pixels.shape, device=pixels.device)
    erased = torch.where(box.view(pixels.shape), noise, images.permute(0, 2, 3, 1))
    return erased.permute(0, 3, 1, 2)


def _erased_boxes(
    count: int, height: int, width: int, probability: float, rng: np.random.Generator
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Draw a few boxes for each image, and return the rows and columns of the first that fits."""
    area = rng.uniform(*_ERASED_AREA, (count, _ERASE_TRIES)) * height * width
    aspect = exp(_ERASED_ASPECT * rng.uniform(-1, 1, (count, _ERASE_TRIES)))
    sides = np.rint(np.sqrt([area * aspect, area / aspect])).astype(int)
    fits = (sides[0] < height) & (sides[1] < width)
    chosen = fits.any(axis=1) & (rng.random(count) < probability)
    tall, wide = sides[:, np.arange(count), fits.argmax(axis=1)] * chosen

    def span(length: NDArray, side: int) -> NDArray[np.bool_]:
        offset = np.arange(side) - rng.integers(0, side - length + 1)[:, None]
        return (offset >= 0) & (offset < length[:, None])

    return span(tall, height), span(wide, width)
