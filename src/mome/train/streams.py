"""Random numbers that depend on (seed, role, step) and on nothing drawn before them."""

import numpy as np
import torch

from mome.checkpoints import carry
from mome.data.sampler import Dealer, IdentitySampler, ImageSampler
from mome.files import digest_text


class Streams:
    def __init__(self, seed: int) -> None:
        self.seed = seed

    def key(self, role: str, step: int = 0) -> int:
        return int(digest_text(f"{self.seed}/{role}/{step}")[:15], 16)

    def numpy(self, role: str, step: int = 0) -> np.random.Generator:
        return np.random.default_rng(self.key(role, step))

    def dealer(self, sampler: IdentitySampler | ImageSampler, role: str) -> Dealer:
        return Dealer(sampler, lambda epoch: self.numpy(role, epoch))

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

    def dealer(self, sampler: IdentitySampler | ImageSampler, role: str) -> Dealer:
        dealer = super().dealer(sampler, role)
        carry(dealer.state, dealer.restore)  # its epochs cannot be drawn a second time
        return dealer

    def numpy(self, role: str, step: int = 0) -> np.random.Generator:
        return self._generator

    def seed_torch(self, role: str, step: int = 0) -> None:
        if role == "init":
            super().seed_torch(role, step)
