"""Chooses, for each product and shape, the fastest of this machine's backends that is exact.

Winograd and FFT convolutions are not plain sums, nor is a sum that is split in reduced precision.
So each backend is compared with fp64 on first use, on operands whose norm is near `MAX_NORM`.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from mome.engine.cluster.environment import has_bf16
from mome.numerics.compiled import products as compiled
from mome.numerics.compiled.arguments import compiled_as
from mome.numerics.dispatch.registry import temporarily_set

MAX_NORM = 4096
"""The largest norm of an operand's vector, in steps of its grid."""

_COLOURS = 3


class Product(NamedTuple):
    """A matrix product, a convolution, or its gradient `to_input` or `to_weight` of this shape."""

    kind: str
    geometry: tuple = ()  # stride, padding, dilation and groups
    shape: tuple[int, ...] = ()

    def compute(self, a: Tensor, b: Tensor) -> Tensor:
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

    def embeds_patches(self, a: Tensor, b: Tensor) -> bool:
        """Return whether this is a transformer's first convolution, or its weights' gradient."""
        images = {"convolution": a, "to_weight": b}.get(self.kind)
        is_plain = self.geometry[1:] == ((0, 0), (1, 1), 1)
        return images is not None and is_plain and images.shape[1] <= _COLOURS

    def compute_by_patches(self, a: Tensor, b: Tensor) -> Tensor:
        """Copy each patch into a row, and multiply matrices. Convolutions favour many channels."""
        forward = self.kind == "convolution"
        images, (filters, colours, height, width) = (a, b.shape) if forward else (b, self.shape)
        (down, across), pixels = self.geometry[0], images.permute(0, 2, 3, 1)
        patches = pixels.unfold(1, height, down).unfold(2, width, across).permute(0, 1, 2, 4, 5, 3)
        rows = patches.reshape(-1, height * width * colours)
        if forward:
            result = (rows @ b.permute(0, 2, 3, 1).flatten(1).T).unflatten(0, patches.shape[:3])
        else:
            result = a.permute(0, 2, 3, 1).reshape(-1, filters).T @ rows
            result = result.unflatten(1, patches.shape[3:])
        return result.permute(0, 3, 1, 2)

    def summed_terms(self, a: Tensor, b: Tensor) -> tuple[int, int]:
        """Return the number of terms in a sum, and the axis of `b` along which most of them lie."""
        if self.kind == "matmul":
            return a.shape[-1], -2
        if self.kind == "to_weight":
            return a[:, 0].numel(), 0
        if self.kind == "to_input":
            return b[:, 0].numel() // self.geometry[3], 0
        return b[0].numel(), 1


class Backend(NamedTuple):
    """One of the ways in which torch can compute a product."""

    dtype: torch.dtype
    vendor: bool  # whether to use oneDNN or cuDNN; without them, torch unfolds a convolution

    def __str__(self) -> str:
        return f"{'vendor' if self.vendor else 'plain'} {str(self.dtype).removeprefix('torch.')}"

    def run(self, product: Product, a: Tensor, b: Tensor) -> Tensor:
        library = torch.backends.mkldnn if a.is_cpu else torch.backends.cudnn
        by_patches = self.vendor and a.is_cpu and product.embeds_patches(a, b)
        compute = product.compute_by_patches if by_patches else product.compute
        with temporarily_set(library, "enabled", self.vendor):
            return compute(a.to(self.dtype), b.to(self.dtype))


_REFERENCE = Backend(torch.float64, vendor=False)

chosen: dict[tuple, Backend] = {}
"""The backend in use, keyed by everything that a library may choose its algorithm by."""


def candidates(device: torch.device) -> Iterator[Backend]:
    if has_bf16(device.type):
        yield Backend(torch.bfloat16, vendor=True)
    yield Backend(torch.float32, vendor=True)
    yield Backend(torch.float32, vendor=False)


@compiled_as(compiled.round_to_bf16)
def round_to_bf16(x: Tensor) -> Tensor:
    """Round an fp32 tensor, in place, to 8 significant bits."""
    return x.copy_(x.bfloat16())


def exact_product(product: Product, a: Tensor, b: Tensor) -> Tensor:
    """Multiply rounded operands exactly, and return fp32 that is rounded to 8 significant bits."""
    key = (product, a.shape, a.stride(), b.shape, b.stride(), a.device, torch.get_num_threads())
    if key not in chosen:
        chosen[key] = _choose_backend(product, a, b)
    result = chosen[key].run(product, a, b)
    return result.float() if result.dtype == torch.bfloat16 else round_to_bf16(result.float())


def _choose_backend(product: Product, a: Tensor, b: Tensor) -> Backend:
    """Test with sums that climb to the bound and then cancel, so that a lost bit stays visible."""
    (terms, axis), generator = product.summed_terms(a, b), torch.Generator(a.device).manual_seed(0)
    top = max(1, min(256, MAX_NORM // (math.isqrt(terms) + 1)))
    a, b = (torch.empty_like(x).random_(top // 2, top + 1, generator=generator) for x in (a, b))
    b.narrow(axis, 0, b.shape[axis] // 2).neg_()
    expected = _REFERENCE.run(product, a, b).float()
    for backend in candidates(a.device):
        if torch.equal(backend.run(product, a, b), expected.to(backend.dtype)):
            return backend
    return _REFERENCE
