"""Random tensors. Each takes its seed from torch's CPU generator, so seeding works as usual."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mome.numerics import functions
from mome.numerics.dispatch.registry import Kernel, NoKernel, portable_kernel
from mome.numerics.draws import Draws

Source = torch.Generator | None


def _filled(x: Tensor, source: Source, draw: Callable[[Draws, Any], NDArray]) -> Tensor:
    if source is not None and source.device.type != "cpu":
        raise NoKernel("with a GPU's generator")
    key = torch.empty((), dtype=torch.int64, device="cpu").random_(generator=source)
    return x.copy_(torch.from_numpy(np.asarray(draw(Draws(int(key)), tuple(x.shape)))))


@portable_kernel("uniform_")
def uniform(x: Tensor, low: float = 0, high: float = 1, generator: Source = None) -> Tensor:
    def draw(rng: Draws, shape: Any) -> NDArray:  # 24 bits, so that fp32 never rounds up to 1
        return rng.integers(0, 1 << 24, shape) * ((high - low) / (1 << 24)) + low

    return _filled(x, generator, draw)


@portable_kernel("normal_")
def normal(x: Tensor, mean: float = 0, std: float = 1, generator: Source = None) -> Tensor:
    return _filled(x, generator, lambda rng, shape: rng.normal(mean, std, shape))


@portable_kernel("bernoulli_")
def bernoulli_(x: Tensor, chance: Any = 0.5, generator: Source = None) -> Tensor:
    return x.copy_(uniform(x.new_empty(x.shape, dtype=torch.float32), generator=generator) < chance)


@portable_kernel("bernoulli")
def bernoulli(x: Tensor, chance: Any = None, generator: Source = None) -> Tensor:
    return bernoulli_(torch.empty_like(x), x if chance is None else chance, generator)


def _integers(x: Tensor, *bounds: int, generator: Source = None) -> Tensor:
    low, high = (0, *bounds)[-2:]
    return _filled(x, generator, lambda rng, shape: rng.integers(low, high, shape))


@portable_kernel("random_")
def random_(x: Tensor, *bounds: int, generator: Source = None) -> Tensor:
    """Fill `x` with integers. A DataLoader calls this without bounds, to draw its seed."""
    return _integers(x, *bounds or [torch.iinfo(x.dtype).max], generator=generator)


def _new(fill: Kernel, dtype: torch.dtype | None = None) -> Kernel:
    def create(*args: Any, generator: Source = None, **options: Any) -> Tensor:
        options["dtype"] = options.get("dtype") or dtype
        return fill(torch.empty(args[-1], **options), *args[:-1], generator=generator)

    return create


def _like(fill: Kernel) -> Kernel:
    def create(x: Tensor, *args: Any, generator: Source = None, **options: Any) -> Tensor:
        return fill(torch.empty_like(x, **options), *args, generator=generator)

    return create


def _shuffled(x: Tensor, generator: Source) -> Tensor:
    return _filled(x, generator, lambda rng, shape: rng.permutation(shape[0]))


for _name, _fill in {"rand": uniform, "randn": normal, "randint": _integers}.items():
    portable_kernel(_name)(_new(_fill, torch.int64 if _fill is _integers else None))
    portable_kernel(f"{_name}_like")(_like(_fill))
portable_kernel("randperm")(_new(_shuffled, torch.int64))


@portable_kernel("native_dropout")
def dropout(x: Tensor, chance: float, training: bool | None) -> tuple[Tensor, Tensor]:
    """Replace the dropout that torch uses on a GPU by the operations that it uses on a CPU."""
    chance = 0 if training is False else chance
    kept = bernoulli_(torch.empty_like(x, dtype=torch.bool), 1 - chance)
    return dropout_backward(x, kept, 1 / (1 - chance)), kept


@portable_kernel("native_dropout_backward")
def dropout_backward(gradient: Tensor, kept: Tensor, scale: float) -> Tensor:
    return gradient * (kept.to(gradient.dtype) * scale)


@torch.no_grad()
def truncated_normal(
    x: Tensor, mean: float, std: float, low: float, high: float, generator: Source = None
) -> Tensor:
    """Replace the algorithm of `nn.init.trunc_normal_`, which differs between torch versions."""
    ends = functions.normal_cdf((np.array([low, high]) - mean) * (1 / std)) * 2 - 1
    if ends.tolist() == [-1, 1]:
        return x.normal_(mean, std, generator=generator)
    x.uniform_(*ends.tolist(), generator=generator).erfinv_()
    return x.mul_(std * math.sqrt(2)).add_(mean).clamp_(low, high)
