"""Each compiled kernel gives the bits of its tensor kernel, whatever the values and the layout."""

import math
import zlib
from collections import Counter

import numpy as np
import pytest
import torch

from mome.numerics import exact
from mome.numerics.compiled import cache
from mome.numerics.compiled import products as compiled_products
from mome.numerics.dispatch import activations as tables
from mome.numerics.dispatch import native, products
from mome.numerics.dispatch.registry import KERNELS

TRIALS = 20
SMALLEST, LARGEST = 1e-45, 3.4028235e38
# The share of a tensor's values that is replaced, and what replaces them.
SPECIAL = {
    "ordinary": (0, [0]),
    "zeros": (0.7, [0.0, -0.0]),
    "negative zeros": (1, [-0.0]),
    "tiny": (0.3, [SMALLEST, -SMALLEST, 1e-39, 1.2e-38, -1e-30, 3e-8, 6e-5]),
    "huge": (0.02, [LARGEST, -LARGEST, 8e37, 1e30, -2e19, 65504, 65520, -708.5, 709.5, 20]),
    "not finite": (0.02, [math.inf, -math.inf, math.nan]),
    "masked": (0.6, [-math.inf]),
}
KINDS = [*SPECIAL, "any scale"]


class Inputs:
    """Draws sizes, and tensors with one kind of values."""

    def __init__(self, kind, seed):
        self.kind, self.rng = kind, np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def size(self):
        return self.pick(1, 2, 3, 5, 6, 7, 8, 9, 13, 16, 22, 33, 48)

    def shape(self, axes):
        return [*(self.pick(1, 2, 3, 4, 7) for _ in range(axes - 2)), self.size(), self.size()]

    def packed(self, *shape):
        scale = 10 ** self.rng.uniform(*((-44, 38) if self.kind == "any scale" else (-2, 1.5)))
        values = np.asarray(self.rng.standard_normal(shape) * scale, np.float32)
        share, special = SPECIAL.get(self.kind, SPECIAL["ordinary"])
        replaced = self.rng.random(shape) < share
        values[replaced] = self.rng.choice(special, replaced.sum())
        return torch.from_numpy(values)

    def tensor(self, *shape):
        """Return a tensor that is contiguous, has its axes permuted, or has gaps."""
        layout = self.pick("packed", "packed", "permuted", "gaps")
        if layout == "gaps":
            return self.packed(*shape[:-1], shape[-1] + 3)[..., : shape[-1]]
        order = self.rng.permutation(len(shape)) if layout == "permuted" else range(len(shape))
        return self.packed(*(shape[axis] for axis in order)).permute(*np.argsort(order))

    def maps(self, *shape):
        return self.packed(shape[0], *shape[2:], shape[1]).movedim(-1, 1)

    def optional(self, width):
        return self.pick(None, self.packed(width), self.packed(width))


def product(draw):
    batch, rows, columns = draw.pick([], [], [1], [3]), draw.size(), draw.size()
    terms = draw.pick(draw.size(), draw.size(), 600)
    a, b = draw.tensor(*batch, rows, terms), draw.tensor(*batch, terms, columns)
    # A sum's order is free here, and with it the sign of a zero.
    return [KERNELS["mm"](a, b) + 0, KERNELS["addmm"](draw.packed(columns), a, b) + 0]


def large_product(draw):
    batch, rows, columns = draw.pick([], [], [2]), draw.size(), draw.pick(draw.size(), 70)
    terms = draw.pick(draw.size(), draw.size(), 4095)
    a, b = draw.tensor(*batch, rows, terms), draw.tensor(*batch, terms, columns)
    bias, scale = draw.optional(columns), products._step_scale(terms)
    return [products._rounded_product(a, b, bias, scale) + 0]


def rounding(draw):
    matrices, maps = draw.tensor(*draw.shape(3)), draw.maps(3, 12, draw.size(), draw.size())
    return [
        *(products._round_along(matrices, (axis,)) for axis in (-1, -2)),
        *(products._round_along(maps, axes) for axes in ((0, 2, 3), (1, 2, 3))),
        products._round_images(maps, draw.pick(1, 3, 12), draw.pick(1, 9)),
        native.round_to_bf16(matrices),
    ]


def sums(draw):
    x = draw.tensor(*draw.shape(draw.pick(2, 3, 4)))
    axes, keep = [axis for axis in range(-x.ndim, 0) if draw.pick(0, 1)], draw.pick(False, True)
    norms = KERNELS["_foreach_norm"]([draw.packed(draw.size() * draw.size()) for _ in range(3)])
    return [KERNELS["sum"](x, axes, keep), KERNELS["mean"](x, axes, keep), *norms]


def indexed_sums(draw):
    shape, dim, count = draw.shape(3), draw.pick(0, 1, 2), draw.size()
    index = torch.from_numpy(draw.rng.integers(shape[dim], size=count))
    values = draw.pick(draw.packed, draw.tensor)(*shape[:dim], count, *shape[dim + 1 :])
    return [KERNELS["index_add"](draw.packed(*shape), dim, index, values)]


def layer_norm(draw):
    *_, width = shape = draw.shape(draw.pick(2, 3, 4))
    x, weight, bias = draw.tensor(*shape), draw.optional(width), draw.optional(width)
    _, *moments = results = KERNELS["native_layer_norm"](x, [width], weight, bias, 1e-6)
    arguments = x, [width], *moments, weight, bias, [True, weight is not None, bias is not None]
    return [*results, *KERNELS["native_layer_norm_backward"](draw.tensor(*shape), *arguments)]


def batch_norm(draw):
    shape = [draw.pick(2, 3, 8), width := draw.size(), *draw.pick([], [3], [5, 4], [1, 2])]
    x, gradient = draw.pick(draw.maps, draw.tensor)(*shape), draw.tensor(*shape)
    weight, running = draw.optional(width), [draw.packed(width), draw.packed(width)]
    arguments = weight, draw.optional(width), *running, True, 0.1, 1e-5
    _, *moments = results = KERNELS["native_batch_norm"](x, *arguments)
    arguments = weight, *running, *moments, True, 1e-5, [True, weight is not None, True]
    return [*results, *running, *KERNELS["native_batch_norm_backward"](gradient, x, *arguments)]


def activations(draw):
    x, gradient = draw.tensor(*(shape := draw.shape(3))), draw.tensor(*shape)
    return [
        *(KERNELS[name](x) for name in ("gelu", "silu", "softplus")),
        KERNELS["gelu_backward"](gradient, x, draw.pick("none", "tanh")),
        KERNELS["softplus_backward"](gradient, x, 1, 20),
    ]


def softmax(draw):
    x, gradient, results = draw.tensor(*(shape := draw.shape(3))), draw.packed(*shape), []
    for name in ("_softmax", "_log_softmax"):
        y = KERNELS[name](x, draw.pick(-1, 2), False)
        results += y, KERNELS[f"{name}_backward_data"](gradient, y, -1, torch.float32)
    return [*results, KERNELS["_safe_softmax"](x, -1)]


def label_loss(draw):
    rows, width = draw.size(), draw.size()
    x, labels = draw.packed(rows, width), torch.from_numpy(draw.rng.integers(width, size=rows))
    labels[0] = ignored = draw.pick(-100, 0)
    _, counted = results = KERNELS["nll_loss_forward"](x, labels, None, 0, ignored)
    arguments = x, labels, None, 0, ignored, counted
    return [*results, KERNELS["nll_loss_backward"](draw.tensor(rows), *arguments)]


def optimisers(draw):
    length = draw.size() * draw.size()
    weights, gradients, first, second = ([draw.packed(length)] for _ in range(4))
    common = {"lr": 3e-3, "weight_decay": draw.pick(0, 0.05), "maximize": False}
    common["grad_scale"] = torch.tensor(draw.pick(1, 1.7))
    state, counts = (weights, gradients, first, [second[0].abs_()], []), [torch.tensor(7.0)]
    adam = KERNELS[draw.pick("_fused_adam_", "_fused_adamw_")]
    adam(*state, counts, beta1=0.9, beta2=0.999, eps=1e-8, **common)
    results = [tensor[0].clone() for tensor in state[:4]]
    KERNELS["_fused_sgd_"](*state[:3], momentum=0.9, is_first_step=draw.pick(0, 1), **common)
    return [*results, weights[0], first[0]]


CASES = [product, large_product, rounding, sums, indexed_sums, layer_norm, batch_norm]
CASES += [activations, softmax, label_loss, optimisers]


class CountedLoops:
    def __init__(self, loops):
        self.loops, self.calls = loops, Counter()

    def __getattr__(self, name):
        def call(*arguments):
            self.calls[name] += 1
            return getattr(self.loops, name)(*arguments)

        return call


@pytest.fixture
def loops(monkeypatch):
    monkeypatch.setattr(compiled_products, "_integers_are_faster", lambda: True)
    assert cache.load_loops() is not None
    with np.errstate(all="ignore"):
        yield CountedLoops(cache.load_loops())


def computed_with(loops, case, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "load_loops", lambda: loops)
        return case(*arguments)


def bits(x):
    """Every NaN counts as the same one, because processors differ in a NaN's sign and payload."""
    return torch.where(x.isnan(), math.nan, x.float()).view(torch.int32)


def layout(x):
    return [stride for stride, size in zip(x.stride(), x.shape, strict=True) if size > 1]


def assert_same(compiled, reference, where):
    for at, (ours, theirs) in enumerate(zip(compiled, reference, strict=True)):
        assert (ours is None) == (theirs is None), (where, at)
        if ours is not None:
            assert torch.equal(bits(ours), bits(theirs)), (where, at)
            assert layout(ours) == layout(theirs), (where, at)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_a_compiled_kernel_gives_the_bits_of_its_tensor_kernel(loops, case, kind):
    for trial in range(TRIALS):
        seed = [zlib.crc32(kind.encode()), trial]
        results = (computed_with(way, case, Inputs(kind, seed)) for way in (loops, None))
        assert_same(*results, where=trial)
    assert loops.calls.total() >= TRIALS // 2


def test_the_cases_reach_every_loop(loops):
    for case in CASES:
        for trial in range(TRIALS // 2):
            computed_with(loops, case, Inputs("ordinary", trial))
    assert set(loops.calls) == set(vars(loops.loops)) - {"engine"}


def test_every_boundary_between_fp16_numbers_is_rounded_alike(loops):
    halves = torch.arange(0x7C00, dtype=torch.int16).view(torch.float16).float()
    middles = torch.cat([(halves[1:] + halves[:-1]) / 2, torch.tensor([65520.0])])
    x = torch.cat([(middles.view(torch.int32) + step).view(torch.float32) for step in (-1, 0, 1)])
    table, x = torch.arange(float(1 << 16)), torch.cat([x, -x, halves])
    results = (
        [computed_with(way, tables._looked_up_times, x, table, torch.ones_like(x))]
        for way in (loops, None)
    )
    assert_same(*results, where="boundaries")
    assert loops.calls


@pytest.mark.parametrize("axis", [-1, -2])
def test_a_norm_at_the_edge_of_two_grids_is_left_to_the_tensor_kernel(loops, axis):
    """The loops sum in another order, which must never decide between two grids."""
    x = Inputs("ordinary", 0).packed(200, 999).double()
    norms = torch.linspace(1 - 3e-7, 1 + 3e-7, 200, dtype=x.dtype) / (4 * products._step_scale(999))
    vectors = (x * (norms / x.norm(dim=1))[:, None]).float().split(1)
    steps = {products._step(exact.total(v * v), products._step_scale(999)).item() for v in vectors}
    assert len(steps) == 2
    for row, vector in enumerate(vectors):
        pair = vector.repeat(2, 1) if axis == -1 else vector.T.repeat(1, 2)
        results = (
            [computed_with(way, products._round_along, pair, (axis,))] for way in (loops, None)
        )
        assert_same(*results, where=row)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: KERNELS["mm"](x, x),
        lambda x: KERNELS["addmm"](x[0, :3], x, x.T),
        lambda x: KERNELS["native_layer_norm"](x, [5], x[0, :3], None, 1e-5),
        lambda x: KERNELS["native_batch_norm"](x, x[0, :3], None, x[1], x[2], True, 0.1, 1e-5),
        lambda x: KERNELS["gelu_backward"](x[:2], x),
        lambda x: KERNELS["_softmax_backward_data"](x[:2], x, -1, torch.float32),
    ],
)
def test_sizes_that_do_not_fit_never_reach_a_loop(loops, call):
    with pytest.raises((RuntimeError, ValueError)):
        computed_with(loops, call, torch.ones(4, 5))
    assert not loops.calls


@pytest.mark.parametrize("label", [-1, 5])
def test_a_label_out_of_range_is_an_error(label):
    with pytest.raises(RuntimeError, match="out of bounds"):
        KERNELS["nll_loss_forward"](torch.ones(1, 5), torch.tensor([label]), None, 0, -100)
