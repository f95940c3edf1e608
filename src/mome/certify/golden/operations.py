"""Each portable kernel, called as a model would call it, with its gradients."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mome.audit.cosines import cosine_rows
from mome.config.data import Generated
from mome.config.recipe import Recipe
from mome.datasets.generator import photograph
from mome.numerics import functions
from mome.numerics.dispatch.decompositions import eigenvalues, squared_singular_values
from mome.numerics.draws import Draws
from mome.numerics.resize import resized
from mome.train.optimiser import Optimiser

Case = tuple[Callable[..., Any], *tuple[tuple[int, ...], ...]]
"""A function, and the shapes of its arguments."""

_ROWS, _MAPS, _EACH = (33, 47), (5, 12, 9, 7), (12,)


def _places(x: Tensor, count: int) -> Tensor:
    return torch.arange(count, device=x.device) * 7 % 5


def _arithmetic(a: Tensor, b: Tensor) -> list[Tensor]:
    over = b * b + 1
    return [
        *(a.add(b, alpha=0.3), a.sub(b, alpha=0.3), a.clone().add_(b).sub_(0.1), 0.7 - a),
        *(a / 3, a / over, a / over[0, 0].detach().cpu(), a.lerp(b, 0.1), F.mse_loss(a, b)),
        *(a.addcmul(b, b, value=0.3), a.addcdiv(b, over, value=0.3), a.round(decimals=1)),
        *(torch.arange(0.1, 3, 0.13), torch.linspace(0, 0.1, 23)),
    ]


def _functions(x: Tensor, y: Tensor) -> list[Tensor]:
    positive = x * x + 0.01
    return [
        *(x.exp(), x.cos(), x.sin(), x.tanh(), x.erf(), (x / 5).erfinv(), F.softplus(x, 7)),
        *(positive.log(), positive.log1p(), positive.sqrt(), positive.rsqrt(), x**3),
        *(positive**y, positive**0.7, 2**x, x.xlogy(positive), x.double().exp()),
    ]


def _activations(x: Tensor) -> list[Tensor]:
    plain = (F.gelu, F.silu, F.sigmoid, F.hardswish, F.hardsigmoid, F.relu, F.relu6, F.leaky_relu)
    return [F.gelu(x, approximate="tanh"), *(function(x * 3) for function in plain)]


def _sums(x: Tensor) -> list[Tensor]:
    return [
        *(x.sum(), x.sum((0, 2)), x.mean(-1, True), x.var(1), x.std(), *torch.var_mean(x, 0)),
        *(x.norm(), x.norm(1, 2), x.cumsum(1), x[0, 0, :7].trace(), x[0, 0, 0] @ x[1, 1, 1]),
        *(x.softmax(1), x.log_softmax(-1), x.logsumexp(2), F.normalize(x)),
    ]


def _orders(x: Tensor) -> list[Tensor]:
    tied = x.detach().round()
    return [x.sort(1)[0], x.topk(3)[0], tied.argmax(1), tied.max(0)[1], tied.argsort(stable=True)]


def _indexing(x: Tensor) -> list[Tensor]:
    rows = _places(x, 60)
    cells = _places(x, x.numel()).view(x.shape)
    moved = x.scatter(0, torch.arange(len(x), device=x.device).flip(0)[:, None].expand(x.shape), x)
    put = x.detach().index_put((rows[:5].flip(0),), x.detach()[-5:])
    return [
        x[rows],
        x.index_select(0, rows),
        x.gather(1, cells),
        F.embedding(rows, x, 1),
        moved,
        put,
    ]


def _losses(x: Tensor, y: Tensor) -> list[Tensor]:
    labels = _places(x, len(x))
    return [
        F.cross_entropy(x, labels, label_smoothing=0.1),
        F.cross_entropy(x, labels, y[0].detach().abs(), ignore_index=2, reduction="none"),
        F.kl_div(x.log_softmax(1), y.log_softmax(1), reduction="batchmean", log_target=True),
        F.cosine_similarity(x, y),
    ]


def _normalisation(x: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
    means, variances = torch.zeros_like(bias), torch.ones_like(bias)
    return [
        F.batch_norm(x, means, variances, weight, bias, training=True),
        F.batch_norm(x, means.clone(), variances.clone(), weight, None),
        F.group_norm(x, 3, weight, bias),
        F.layer_norm(x.transpose(1, 3), _EACH, weight, bias),
        F.layer_norm(x, x.shape[2:]),
        F.rms_norm(x.transpose(1, 3), [12], weight),
    ]


def _pooling(x: Tensor) -> list[Tensor]:
    return [
        F.max_pool2d(x.relu().contiguous(memory_format=torch.channels_last), 3, 2, 1),
        F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
        F.avg_pool2d(x, 2),
        F.adaptive_avg_pool2d(x, (4, 2)),
    ]


def _resampling(x: Tensor) -> list[Tensor]:
    ways = itertools.product(("bilinear", "bicubic"), (False, True))
    return [
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, (13, 4), mode="bilinear", align_corners=True),
        *(F.interpolate(x, (13, 4), mode=mode, antialias=smooth) for mode, smooth in ways),
    ]


def _convolutions(x: Tensor, w: Tensor, bias: Tensor) -> list[Tensor]:
    return [
        F.conv2d(x, w, bias, 2, 1),
        F.conv2d(x, w[:, :1], None, 1, 2, 2, groups=12),
        F.conv2d(x, w[:, :4, :1, :1], groups=3),
        F.conv1d(x[:, :, 0], w[:, :, 0], bias, padding=1),
    ]


def _attention(x: Tensor) -> list[Tensor]:
    return [F.scaled_dot_product_attention(x[0], x[1], x[2], is_causal=c) for c in (False, True)]


def _decompositions(x: Tensor) -> list[Tensor]:
    x = x.detach()
    q, r = torch.linalg.qr(x.T)
    spectra = eigenvalues(x.double().cov()), squared_singular_values(x.double())
    return [q * r.diagonal().sign(), r.abs(), *spectra]


def _optimisers(x: Tensor, gradient: Tensor) -> list[Tensor]:
    results = []
    for kind in ("adamw", "adam", "sgd"):
        weights, recipe = nn.Parameter(x.detach().clone()), {"optimizer": kind, "lr": 0.1}
        optimiser = Optimiser([weights], Recipe.model_validate(recipe | {"steps": 4}), 5)
        for step in range(4):
            weights.grad = (gradient * weights).detach()
            norm = optimiser.gradient_norm()
            optimiser.step(step, 4, norm, norm.isfinite() & (step != 1))
        results.append(weights.detach())
    return results


OPERATIONS: dict[str, Case] = {
    "arithmetic": (_arithmetic, _ROWS, _ROWS),
    "functions": (_functions, _ROWS, _ROWS),
    "activations": (_activations, _ROWS),
    "sums": (_sums, _MAPS),
    "long sums": (lambda x: [x.sum(0), x.sum(1), x.norm()], (701, 771)),
    "orders": (_orders, _ROWS),
    "indexing": (_indexing, _ROWS),
    "losses": (_losses, _ROWS, _ROWS),
    "normalisation": (_normalisation, _MAPS, _EACH, _EACH),
    "pooling": (_pooling, _MAPS),
    "resampling": (_resampling, _MAPS),
    "small products": (lambda a, b: [F.linear(a, b, b[:, 0]), a @ b[0]], _ROWS, _ROWS),
    "large products": (lambda a, b: [F.linear(a, b, b[:, 0])], (4500, 96), (128, 96)),
    "batched products": (lambda a, b: [a[..., :1].baddbmm(a, b.mT)], *[(16, 197, 64)] * 2),
    "convolutions": (_convolutions, _MAPS, (12, 12, 3, 3), _EACH),
    "large convolutions": (
        lambda x, w: [F.conv2d(x, w, None, 1, 1)],
        (17, 64, 32, 16),
        (64, 64, 3, 3),
    ),
    "attention": (_attention, (3, 2, 4, 22, 8)),
    "decompositions": (_decompositions, _ROWS),
    "optimisers": (_optimisers, _ROWS, _ROWS),
}


def _drawn(x: Tensor) -> list[Tensor]:
    torch.default_generator.manual_seed(0)
    here: dict[str, Any] = {"device": x.device}
    new = x.detach().clone
    return [
        *(torch.rand(9, **here), torch.randn(9, 3, **here), torch.randint(3, 9, (9,), **here)),
        *(torch.rand_like(x), torch.randn_like(x), torch.randint_like(x, 5), torch.randperm(9)),
        *(F.dropout(x, 0.3), torch.native_dropout(x, 0.3, True)[0], new().sigmoid().bernoulli()),
        new().long().random_(),
        *(nn.init.trunc_normal_(new(), std=spread) for spread in (0.02, 1)),
    ]


RANDOM_OPERATIONS: dict[str, Case] = {"random tensors": (_drawn, _ROWS)}


def computed(name: str, device: str) -> list[Tensor]:
    """Return the results, and then the gradient of a random mixture of them for each input."""
    (function, *shapes), rng = (OPERATIONS | RANDOM_OPERATIONS)[name], Draws(0)

    def drawn(shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(np.asarray(rng.standard_normal(shape))).to(device)

    inputs = [drawn(shape).requires_grad_() for shape in shapes]
    results = function(*inputs)
    if not (smooth := [result for result in results if result.requires_grad]):
        return results
    gradients = [drawn(result.shape).to(result.dtype) for result in smooth]
    return [*results, *torch.autograd.grad(smooth, inputs, gradients)]


def _draws(rng: Draws) -> list[Any]:
    items = rng.permutation(50)
    return [
        *(rng.random(9), rng.uniform(-1, 2, 9), rng.integers(3, items + 4), rng.normal(1, 2, 9)),
        *(rng.choice(items, 9), rng.choice(items, 9, False), rng.permuted(items.reshape(5, -1), 1)),
        rng.multinomial(7, np.full(7, 1 / 7), 9),
    ]


def _series(rng: Draws) -> list[Any]:
    x, p = rng.uniform(-7, 7, 999), rng.random(999)
    return [functions.exp(x), functions.log(p), functions.cos(x), functions.normal_quantile(p)]


def _resizes(rng: Draws) -> list[Any]:
    pixels = rng.integers(0, 256, (131, 67, 3)).astype(np.uint8)
    return [resized(pixels, *size) for size in ((48, 48), (256, 128), (5, 67))]


ARRAYS: dict[str, Callable[[Draws], list[Any]]] = {
    "draws": _draws,
    "series": _series,
    "resizing": _resizes,
    "cosines": lambda rng: [*cosine_rows(*rng.standard_normal((2, 40, 301)))],
    "generated people": lambda _: [photograph(Generated(version=2), n, 0, 1) for n in range(40)],
}
"""The computations that do not use torch."""


def on_arrays(name: str, _: str) -> list[Tensor]:
    return [torch.from_numpy(np.array(result)) for result in ARRAYS[name](Draws(0))]
