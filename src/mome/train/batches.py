"""A pack as a numbered sequence of batches on the training device."""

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

_PIXELS_AT_ONCE = 2**17  # in evaluation on a CPU; more only spills out of its cache


class Batch(NamedTuple):
    images: Tensor
    cameras: Tensor
    labels: Tensor
    rows: Tensor  # in the pack


class BatchLoader:
    """Batch n is a function of the pack, the seed, the role and n."""

    def __init__(
        self,
        pack: Pack,
        blueprint: ModelSpec,
        train: Train,
        streams: Streams,
        role: str,
        device: str,
    ) -> None:
        identities = [image.identity for image in pack.images]
        self._order = streams.batch_order(make_sampler(identities, train), f"{role}/sample")
        self.spec, self.per_epoch = blueprint, self._order.sampler.batches_per_epoch
        self._train, self._streams, self._role = train, streams, role
        self._pixels = torch.from_numpy(pack.pixels).to(device)
        self._labels = index_names(identities, blueprint.identities).to(device)
        self._cameras = index_names((i.camera for i in pack.images), blueprint.cameras).to(device)
        self._normalise = Normalise(blueprint.model.mean, blueprint.model.std, torch.device(device))

    def key(self, purpose: str) -> int:
        """A seed for whatever else this role draws."""
        return self._streams.key(f"{self._role}/{purpose}")

    def steps(self, recipe: Recipe) -> int:
        """The recipe's length in updates; an epoch is a pass over this feed's pack alone."""
        return self._order.steps(recipe)

    def batch(self, number: int) -> Batch:
        """Also keys torch's generator for the forward pass that follows."""
        rows = to_device(self._order.rows(number), self._pixels.device)
        self._streams.seed_torch(f"{self._role}/erase", number)
        rng = self._streams.numpy(f"{self._role}/augment", number)
        images = augment(self._pixels[rows], self._normalise, self._train, rng)
        self._streams.seed_torch(f"{self._role}/forward", number)
        return Batch(images, self._cameras[rows], self._labels[rows], rows)

    def unaugmented(self) -> Iterator[Batch]:
        """Every image once, in shuffled batches."""
        order = self._streams.numpy(f"{self._role}/pass").permutation(len(self._labels))
        for rows in to_device(order, self._pixels.device).split(self._train.images_per_batch):
            images = self._normalise(self._pixels[rows])
            yield Batch(images, self._cameras[rows], self._labels[rows], rows)


@torch.no_grad()
def run_inference(
    network: Network, pack: Pack, rows: Sequence[int], runtime: Runtime
) -> Iterator[Output]:
    """Run a placed network over unaugmented images, under its own preprocessing."""
    blueprint, device = network.spec, torch.device(runtime.device)
    normalise = Normalise(blueprint.model.mean, blueprint.model.std, device)
    cameras = index_names((pack.images[row].camera for row in rows), blueprint.cameras).to(device)
    size = max(8, _PIXELS_AT_ONCE // (pack.size[0] * pack.size[1]))
    if device.type != "cpu" and not runtime.portable:  # where the size would change the bytes
        size = 256
    network.eval()
    for start in range(0, len(rows), size):
        pixels = torch.from_numpy(pack.pixels[list(rows[start : start + size])]).to(device)
        with runtime.autocast():
            output = network(normalise(pixels), cameras[start : start + size])
        yield output
