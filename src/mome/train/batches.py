"""Turns a pack of images into batches, for training and for inference."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mome.config.recipe import Recipe
from mome.config.training import Train
from mome.datasets.pack import Pack
from mome.models.network import ModelSpec, Network, Output, index_names
from mome.numerics.runtime import Runtime
from mome.numerics.streams import Streams
from mome.numerics.transfer import to_device
from mome.train.augment import Normalise, augment
from mome.train.sampler import make_sampler

_PIXELS_AT_ONCE = 2**17  # A larger inference batch would spill out of a CPU's cache.


class Batch(NamedTuple):
    images: Tensor
    cameras: Tensor
    labels: Tensor
    rows: Tensor  # These are the images' positions in the pack.


class BatchLoader:
    """Gives numbered batches. Batch n depends only on the pack, the seed, the role and n."""

    def __init__(
        self, pack: Pack, spec: ModelSpec, train: Train, streams: Streams, role: str, device: str
    ) -> None:
        identities = [image.identity for image in pack.images]
        self._order = streams.batch_order(make_sampler(identities, train), f"{role}/sample")
        self.spec, self.per_epoch = spec, self._order.sampler.batches_per_epoch
        self._train, self._streams, self._role = train, streams, role
        self._pixels = torch.from_numpy(pack.pixels).to(device)
        self._labels = index_names(identities, spec.identities).to(device)
        self._cameras = index_names((i.camera for i in pack.images), spec.cameras).to(device)
        self._normalise = Normalise(spec.model.mean, spec.model.std, torch.device(device))

    def key(self, purpose: str) -> int:
        """Return a seed for anything else that this role draws at random."""
        return self._streams.key(f"{self._role}/{purpose}")

    def steps(self, recipe: Recipe) -> int:
        """Return the recipe's number of updates, where an epoch is a pass over this pack."""
        return self._order.steps(recipe)

    def batch(self, number: int) -> Batch:
        """Return a batch, and seed torch's generator for the forward pass that follows."""
        rows = to_device(self._order.rows(number), self._pixels.device)
        self._streams.seed_torch(f"{self._role}/erase", number)
        rng = self._streams.numpy(f"{self._role}/augment", number)
        images = augment(self._pixels[rows], self._normalise, self._train, rng)
        self._streams.seed_torch(f"{self._role}/forward", number)
        return Batch(images, self._cameras[rows], self._labels[rows], rows)

    def unaugmented(self) -> Iterator[Batch]:
        """Yield every image once, in shuffled batches."""
        order = self._streams.numpy(f"{self._role}/pass").permutation(len(self._labels))
        for rows in to_device(order, self._pixels.device).split(self._train.images_per_batch):
            images = self._normalise(self._pixels[rows])
            yield Batch(images, self._cameras[rows], self._labels[rows], rows)


@torch.no_grad()
def run_inference(
    network: Network, pack: Pack, rows: Sequence[int], runtime: Runtime
) -> Iterator[Output]:
    """Run a network, which is already on the device, over unaugmented images of a pack."""
    spec, device = network.spec, torch.device(runtime.device)
    normalise = Normalise(spec.model.mean, spec.model.std, device)
    cameras = index_names((pack.images[row].camera for row in rows), spec.cameras).to(device)
    size = max(8, _PIXELS_AT_ONCE // (pack.size[0] * pack.size[1]))
    if device.type != "cpu" and not runtime.portable:  # A portable run's bytes depend on the size.
        size = 256
    network.eval()
    for first in range(0, len(rows), size):
        pixels = torch.from_numpy(pack.pixels[list(rows[first : first + size])]).to(device)
        with runtime.autocast():
            output = network(normalise(pixels), cameras[first : first + size])
        yield output
