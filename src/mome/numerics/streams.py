"""Random numbers that depend on (seed, role, step) and on nothing drawn before them."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from mome.base.files import Json, digest_text
from mome.config.recipe import Recipe
from mome.engine.checkpoints import carry
from mome.numerics.draws import generator


class Sampler(Protocol):
    @property
    def batches_per_epoch(self) -> int: ...

    def epoch(self, rng: np.random.Generator) -> list[NDArray[np.int64]]: ...


class BatchOrder:
    """A sampler's epochs, one after another. `stream` gives each epoch's random numbers."""

    def __init__(
        self,
        sampler: Sampler,
        stream: Callable[[int], np.random.Generator],
    ) -> None:
        self.sampler, self._stream = sampler, stream
        self._epoch, self._first = -1, 0
        self._dealt: list[NDArray[np.int64]] = []

    def steps(self, recipe: Recipe) -> int:
        return recipe.length(self.sampler.batches_per_epoch)

    def state(self) -> Json:
        return {"epoch": self._epoch, "first": self._first, "dealt": np.array(self._dealt).tolist()}

    def restore(self, state: Json) -> None:
        self._epoch, self._first = state["epoch"], state["first"]
        self._dealt = list(np.array(state["dealt"], np.int64))

    def rows(self, number: int) -> NDArray[np.int64]:
        if number < self._first:
            self._epoch, self._first, self._dealt = -1, 0, []
        while number >= self._first + len(self._dealt):
            self._first += len(self._dealt)
            self._epoch += 1
            self._dealt = self.sampler.epoch(self._stream(self._epoch))
        return self._dealt[number - self._first]


class Streams:
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def key(self, role: str, step: int = 0) -> int:
        return int(digest_text(f"{self.seed}/{role}/{step}")[:15], 16)

    def numpy(self, role: str, step: int = 0) -> np.random.Generator:
        return generator(self.key(role, step))

    def batch_order(self, sampler: Sampler, role: str) -> BatchOrder:
        return BatchOrder(sampler, lambda epoch: self.numpy(role, epoch))

    def dealer(self, sampler: Sampler, role: str) -> BatchOrder:
        """Release 0.2.0's name for `batch_order`."""
        return self.batch_order(sampler, role)

    def seed_torch(self, role: str, step: int = 0) -> None:
        """Key the global generators, from which layers draw their start and their drop masks."""
        key = self.key(role, step)
        torch.default_generator.manual_seed(key)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(key)


class SharedStream(Streams):
    """The paper's arrangement, kept as an ablation: all roles draw in turn from one stream."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._generator = super().numpy("shared")
        bits = self._generator.bit_generator
        carry(lambda: dict(bits.state), lambda state: setattr(bits, "state", state))

    def batch_order(self, sampler: Sampler, role: str) -> BatchOrder:
        order = super().batch_order(sampler, role)
        carry(order.state, order.restore)  # its epochs cannot be drawn a second time
        return order

    def numpy(self, role: str, step: int = 0) -> np.random.Generator:
        return self._generator

    def seed_torch(self, role: str, step: int = 0) -> None:
        if role == "init":
            super().seed_torch(role, step)
