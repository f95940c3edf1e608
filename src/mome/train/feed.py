"""A pack as a numbered sequence of batches on the training device."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mome.config.schema import Recipe, Train
from mome.data.augment import Normalise, augment
from mome.data.pack import Pack
from mome.data.sampler import IdentitySampler
from mome.models.network import Blueprint, Network, Output, numbered
from mome.train.runtime import Runtime
from mome.train.streams import Streams

_PIXELS_AT_ONCE = 2**17  # in evaluation on a CPU; more only spills out of its cache


class Batch(NamedTuple):
    images: Tensor
    cameras: Tensor
    labels: Tensor
    rows: Tensor  # in the pack


class Feed:
    """Batch n is a function of the pack, the seed, the role and n."""

    def __init__(
        self,
        pack: Pack,
        blueprint: Blueprint,
        train: Train,
        streams: Streams,
        role: str,
        device: str,
    ) -> None:
        identities = [image.identity for image in pack.images]
        self._sampler = IdentitySampler(identities, train.batch_identities, train.batch_images)
        self._train, self._streams, self._role = train, streams, role
        self._pixels = torch.from_numpy(pack.pixels).to(device)
        self._labels = numbered(identities, blueprint.identities).to(device)
        self._cameras = numbered((i.camera for i in pack.images), blueprint.cameras).to(device)
        self._normalise = Normalise(blueprint.model.mean, blueprint.model.std, torch.device(device))
        self._epoch, self._first = -1, 0
        self._dealt: list[NDArray[np.int64]] = []

    def steps(self, recipe: Recipe) -> int:
        """The recipe's length in updates; an epoch is a pass over this feed's pack alone."""
        return recipe.steps or (recipe.epochs or 0) * self._sampler.batches_per_epoch

    def batch(self, number: int) -> Batch:
        """Also keys torch's generator for the forward pass that follows."""
        rows = torch.from_numpy(self._rows(number)).to(self._pixels.device, non_blocking=True)
        self._streams.seed_torch(f"{self._role}/erase", number)
        rng = self._streams.numpy(f"{self._role}/augment", number)
        images = augment(self._pixels[rows], self._normalise, self._train, rng)
        self._streams.seed_torch(f"{self._role}/forward", number)
        return Batch(images, self._cameras[rows], self._labels[rows], rows)

    def _rows(self, number: int) -> NDArray[np.int64]:
        if number < self._first:
            self._epoch, self._first, self._dealt = -1, 0, []
        while number >= self._first + len(self._dealt):
            self._first += len(self._dealt)
            self._epoch += 1
            rng = self._streams.numpy(f"{self._role}/sample", self._epoch)
            self._dealt = self._sampler.epoch(rng)
        return self._dealt[number - self._first]


@torch.no_grad()
def outputs_over(
    network: Network, pack: Pack, rows: Sequence[int], runtime: Runtime
) -> Iterator[Output]:
    """Run a placed network over unaugmented images, under its own preprocessing."""
    blueprint, device = network.blueprint, torch.device(runtime.device)
    normalise = Normalise(blueprint.model.mean, blueprint.model.std, device)
    cameras = numbered((pack.images[row].camera for row in rows), blueprint.cameras).to(device)
    size = max(8, _PIXELS_AT_ONCE // (pack.size[0] * pack.size[1])) if device.type == "cpu" else 256
    network.eval()
    for start in range(0, len(rows), size):
        pixels = torch.from_numpy(pack.pixels[list(rows[start : start + size])]).to(device)
        with runtime.autocast():
            output = network(normalise(pixels), cameras[start : start + size])
        yield output
