"""Choosing, for each product and shape, the fastest of this machine's kernels that is exact.

Winograd's and Fourier's convolutions are no plain sums, nor is a sum that is split in reduced
precision. So each kernel is tried on first use, against fp64, on operands near the bound.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from mome.engine.cluster.environment import has_bf16
from mome.numerics.dispatch.registry import setting

ROOM = 4096
"""The largest norm of an operand's vector, in steps of its grid."""


class Product(NamedTuple):
    """A matrix product, a convolution, or its gradient `to_input` or `to_weight` of this shape."""

    kind: str
    geometry: tuple = ()  # stride, padding, dilation and groups
    shape: tuple[int, ...] = ()

    def of(self, a: Tensor, b: Tensor) -> Tensor:
        if self.kind == "matmul":
            return a @ b
        settings = (*self.geometry[:3], False, (0, 0), self.geometry[3])
        if self.kind == "convolution":
            return torch.ops.aten.convolution(a, b, None, *settings)
        unread = torch.empty(
            self.shape, dtype=a.dtype, device=a.device, memory_format=torch.channels_last
        )
        first = self.kind == "to_input"
        pair, wanted = (unread, b) if first else (b, unread), [first, not first, False]
        return torch.ops.aten.convolution_backward(a, *pair, None, *settings, wanted)[not first]

    def summed(self, a: Tensor, b: Tensor) -> tuple[int, int]:
        """The number of terms in a sum, and the axis of `b` along which they chiefly lie."""
        if self.kind == "matmul":
            return a.shape[-1], -2
        if self.kind == "to_weight":
            return a[:, 0].numel(), 0
        if self.kind == "to_input":
            return b[:, 0].numel() // self.geometry[3], 0
        return b[0].numel(), 1


class Kernel(NamedTuple):
    dtype: torch.dtype
    vendors: bool  # oneDNN's or cuDNN's; else torch unfolds a convolution and multiplies matrices

    def __str__(self) -> str:
        return f"{'vendor' if self.vendors else 'plain'} {str(self.dtype).removeprefix('torch.')}"

    def run(self, product: Product, a: Tensor, b: Tensor) -> Tensor:
        backend = torch.backends.mkldnn if a.is_cpu else torch.backends.cudnn
        with setting(backend, "enabled", self.vendors):
            return product.of(a.to(self.dtype), b.to(self.dtype))


_REFERENCE = Kernel(torch.float64, vendors=False)

chosen: dict[tuple, Kernel] = {}
"""By the product, and all else that a library may pick its method by."""


def candidates(device: torch.device) -> Iterator[Kernel]:
    if has_bf16(device.type):
        yield Kernel(torch.bfloat16, vendors=True)
    yield Kernel(torch.float32, vendors=True)
    yield Kernel(torch.float32, vendors=False)


def exactly(product: Product, a: Tensor, b: Tensor) -> Tensor:
    """From bf16 operands within the bound: their exact product, rounded to bf16, as fp32."""
    key = (product, a.shape, a.stride(), b.shape, b.stride(), a.device, torch.get_num_threads())
    if key not in chosen:
        chosen[key] = _tried(product, a, b)
    found = chosen[key].run(product, a, b)
    if found.dtype == torch.float32:
        return found.copy_(found.bfloat16())
    return found.bfloat16().float()


def _tried(product: Product, a: Tensor, b: Tensor) -> Kernel:
    """The sums climb towards the bound and then cancel, so a lost bit outlasts the rounding."""
    (terms, axis), source = product.summed(a, b), torch.Generator(a.device).manual_seed(0)
    top = max(1, min(256, ROOM // (math.isqrt(terms) + 1)))
    a, b = (torch.empty_like(x).random_(top // 2, top + 1, generator=source) for x in (a, b))
    b.narrow(axis, 0, b.shape[axis] // 2).neg_()
    known = _REFERENCE.run(product, a, b).float()
    for kernel in candidates(a.device):
        if torch.equal(kernel.run(product, a, b), known.to(kernel.dtype)):
            return kernel
    return _REFERENCE
