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
    """Numbers a sampler's batches across epochs. `stream` gives each epoch's random numbers."""

    def __init__(self, sampler: Sampler, stream: Callable[[int], np.random.Generator]) -> None:
        self.sampler, self._stream = sampler, stream
        self._epoch, self._first = -1, 0
        self._batches: list[NDArray[np.int64]] = []

    def steps(self, recipe: Recipe) -> int:
        return recipe.length(self.sampler.batches_per_epoch)

    def state(self) -> Json:
        batches = np.array(self._batches).tolist()
        return {"epoch": self._epoch, "first": self._first, "dealt": batches}

    def restore(self, state: Json) -> None:
        self._epoch, self._first = state["epoch"], state["first"]
        self._batches = list(np.array(state["dealt"], np.int64))

    def rows(self, number: int) -> NDArray[np.int64]:
        if number < self._first:
            self._epoch, self._first, self._batches = -1, 0, []
        while number >= self._first + len(self._batches):
            self._first += len(self._batches)
            self._epoch += 1
            self._batches = self.sampler.epoch(self._stream(self._epoch))
        return self._batches[number - self._first]


class Streams:
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def key(self, role: str, step: int = 0) -> int:
        return int(digest_text(f"{self.seed}/{role}/{step}")[:15], 16)

    def numpy(self, role: str, step: int = 0) -> np.random.Generator:
        return generator(self.key(role, step))

    def batch_order(self, sampler: Sampler, role: str) -> BatchOrder:
        return BatchOrder(sampler, lambda epoch: self.numpy(role, epoch))

    def seed_torch(self, role: str, step: int = 0) -> None:
        """Seed torch's global generators, from which layers draw initial weights and masks."""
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
