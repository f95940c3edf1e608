"""The portable arithmetic: right, pinned, and the same under any kernel."""

import json
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from scipy import special, stats
from torch.nn import functional

from errors import raises_code
from mome.base.files import digest_json
from mome.certify.golden import GOLDEN_CASES, stored_digests
from mome.certify.golden.operations import OPERATIONS, RANDOM_OPERATIONS, computed
from mome.certify.golden.runs import RUNS, STEPS, resumed_digest, trained_digest
from mome.config.model import OWN_BACKBONES
from mome.numerics import dispatch, exact, functions
from mome.numerics.compiled import cache
from mome.numerics.dispatch import Unportable, native, products
from mome.numerics.dispatch.registry import KERNELS
from mome.numerics.draws import Draws
from mome.numerics.resize import resized
from mome.numerics.runtime import Runtime
from workspace import FEWEST_INSTRUCTIONS

PORTABLE = Runtime(precision="portable")
DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
# Where operands keep 8 bits, and where a table's argument keeps 11.
ERRORS = {name: 2e-2 for name in OPERATIONS if "convolutions" in name or "products" in name}
ERRORS |= {"small products": 1e-5, "activations": 1e-3, "sums": 1e-3, "attention": 1e-3}


def test_version_1_never_changes():
    assert digest_json(stored_digests())[:16] == "4d0f3f694acce1a1"
    assert stored_digests().keys() == GOLDEN_CASES.keys()
    assert STEPS >= 100
    assert {model["backbone"] for model, _ in RUNS.values()} > set(OWN_BACKBONES)
    assert {recipe["optimizer"] for _, recipe in RUNS.values()} == {"adamw", "adam", "sgd"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", GOLDEN_CASES)
def test_each_golden_case_gives_its_stored_digest(name, device):
    assert GOLDEN_CASES[name](Runtime(device, "portable")) == stored_digests()[name]


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_tensor_kernels_give_the_stored_digests_too(monkeypatch, name):
    monkeypatch.setattr(cache, "load_loops", lambda: None)
    assert GOLDEN_CASES[name](PORTABLE) == stored_digests()[name]


def test_the_digests_are_the_same_with_the_fewest_instructions_and_other_threads():
    names = [name for name in GOLDEN_CASES if name not in RUNS]
    code = f"""if True:
        import json
        from mome.certify.golden import GOLDEN_CASES, Runtime
        from mome.numerics.compiled.cache import load_loops
        assert load_loops()
        runtime = Runtime("cpu", "portable", 3)
        print(json.dumps([GOLDEN_CASES[name](runtime) for name in {names}]))"""
    environment = os.environ | FEWEST_INSTRUCTIONS | {"OMP_WAIT_POLICY": "passive"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert json.loads(printed) == [stored_digests()[name] for name in names]


@pytest.mark.parametrize("device", DEVICES)
def test_a_checkpoint_resumes_on_another_machine(device):
    name, there = next(iter(RUNS)), Runtime(device, "portable", 2)
    assert resumed_digest(name, there, 4, then=PORTABLE) == trained_digest(name, PORTABLE, 4)


def test_the_golden_cases_reach_every_kernel(monkeypatch):
    monkeypatch.setattr(dispatch.PortableDispatch, "_kernels", {})
    monkeypatch.setattr(dispatch.PortableDispatch, "_seen", [])
    with PORTABLE.computing():
        for name in OPERATIONS | RANDOM_OPERATIONS:
            computed(name, "cpu")
    reached = {func.overloadpacket.__name__ for func in dispatch.PortableDispatch._seen}
    reached |= {name.removesuffix("_") for name in reached}
    assert {name for name in KERNELS if name not in reached} <= {"_index_put_impl"}


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_kernel_computes_what_torch_does(name):
    with PORTABLE.computing():
        ours = computed(name, "cpu")
    for at, (portable, theirs) in enumerate(zip(ours, computed(name, "cpu"), strict=True)):
        assert portable.shape == theirs.shape, at
        assert portable.dtype == theirs.dtype, at
        gap = (portable - theirs).double().norm() / theirs.double().norm()
        assert gap <= ERRORS.get(name, 1e-5), at


@pytest.mark.parametrize("backend", [(torch.bfloat16, True), (torch.float32, False), None], ids=str)
@pytest.mark.parametrize("name", ["convolutions", "large convolutions", "batched products"])
def test_every_backend_gives_the_same_bytes(monkeypatch, name, backend):
    monkeypatch.setattr(cache, "load_loops", lambda: None)
    monkeypatch.setattr(native, "chosen", {})
    monkeypatch.setattr(
        native, "candidates", lambda _: [native.Backend(*backend)] if backend else []
    )
    assert GOLDEN_CASES[name](PORTABLE) == stored_digests()[name]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_backend_that_loses_a_bit_of_a_large_partial_sum_is_passed_over(monkeypatch, dtype):
    class Lossy(native.Backend):
        def run(self, product, a, b):
            halves = zip(a.float().chunk(2, -1), b.float().chunk(2, -2), strict=True)
            return sum((x @ y / 2).floor() * 2 for x, y in halves).to(self.dtype)

    plain = native.Backend(torch.float32, False)
    monkeypatch.setattr(cache, "load_loops", lambda: None)
    monkeypatch.setattr(native, "chosen", {})
    monkeypatch.setattr(native, "candidates", lambda _: [Lossy(dtype, True), plain])
    assert GOLDEN_CASES["large products"](PORTABLE) == stored_digests()["large products"]
    assert set(native.chosen.values()) == {plain}


@pytest.mark.parametrize("terms", [1, 48, 4096])
def test_no_partial_sum_can_round(terms):
    """The worst case: equal magnitudes, each of which rounds upwards."""
    scales = torch.logspace(-25, 18, 20_000)[:, None]
    x = scales.expand(-1, terms).contiguous()[:: 1 + terms // 100] / math.sqrt(terms)
    step = products._step(exact.total(x * x, 1, True), products._step_scale(terms))
    steps = products._round_along(x, (-1,)).double() / step
    assert torch.equal(steps, steps.round())
    assert 0.95 * native.MAX_NORM < steps.norm(dim=1).max() <= native.MAX_NORM


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e30])
def test_what_overflows_is_never_passed_off_as_finite(value):
    x, weight = torch.ones(2, 3, 8, 8), torch.ones(4, 3, 3, 3)
    x[0, 0, 0, 0] = value
    with PORTABLE.computing():
        result = functional.conv2d(x, weight)
    assert result[0].isnan().all()
    assert result[1].eq(27).all()


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (torch.atan, "aten.atan"),
        (torch.linalg.inv, "aten.linalg_inv"),
        (torch.linalg.svdvals, "aten._linalg_svd"),
        (lambda x: functional.conv_transpose1d(x[None], x[..., None]), "when transposed"),
        (lambda x: x.exponential_(), "aten.exponential"),
        (lambda x: x.bfloat16().sum(), "aten.sum with these arguments"),
        (lambda x: x.long().atan(), "aten.atan"),
    ],
)
def test_any_other_operation_is_refused_by_name(call, named):
    with PORTABLE.computing(), raises_code("unportable-operation", named, kind=Unportable):
        call(torch.eye(3))
    call(torch.eye(3))  # The dispatch mode ends with the block.


@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.sub(1.0, x),
        lambda x: x.long().sigmoid(),
        lambda x: torch.native_dropout(x, 0.5, False)[0],
        lambda x: torch.linspace(0, 1, 50, dtype=torch.long),
        lambda x: torch.zeros(2).index_add(0, torch.arange(2), torch.tensor([math.inf, 0.7])),
        lambda x: functional.avg_pool2d(x.log().view(1, 2, 3), 1),
        lambda x: x.index_put((x > 2,), torch.tensor(9.0)),
        lambda x: x.index_put((x > 9,), torch.tensor(9.0)),
        lambda x: x.scatter(0, torch.tensor([4, 1]), x + 7),
        lambda x: next(iter(torch.utils.data.DataLoader(x, 6))),
    ],
)
def test_unusual_arguments_give_what_torch_gives(call):
    with PORTABLE.computing():
        ours = call(torch.arange(6.0))
    torch.testing.assert_close(ours, call(torch.arange(6.0)), atol=1e-3, rtol=0)


def test_of_several_writes_to_one_place_the_last_stays():
    places, values = torch.arange(400_000) % 2, torch.arange(400_000.0)
    with Runtime("cpu", "portable", 4).computing():
        assert torch.zeros(2).index_put((places,), values).tolist() == [399_998, 399_999]
    torch.set_num_threads(1)


def test_portable_arithmetic_is_never_silently_absent():
    with raises_code("arithmetic-not-active"):
        PORTABLE.activate()


def test_inference_mode_changes_nothing():
    layer, x = (
        torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval(),
        torch.rand(2, 3, 8),
    )
    with PORTABLE.computing():
        with torch.inference_mode():
            result = layer(x)
        assert torch.equal(result, layer(x))


@pytest.mark.parametrize(
    "name", ["test_convnext", "test_efficientnet", "test_vit", "test_resnet", "test_byobnet"]
)
def test_timms_families_are_portable_and_give_nearly_the_usual_gradients(name):
    x = torch.rand(4, 3, 160, 160, generator=torch.Generator().manual_seed(0))
    with PORTABLE.computing():
        model = timm.create_model(name, num_classes=0).eval()
        ours = torch.autograd.grad(model(x).square().sum(), list(model.parameters()))
    theirs = torch.autograd.grad(model(x).square().sum(), list(model.parameters()))
    flat = (torch.cat([gradient.flatten() for gradient in side]) for side in (ours, theirs))
    assert functional.cosine_similarity(*flat, dim=0) > 0.99


@pytest.mark.parametrize(
    ("ours", "theirs", "ends", "error"),
    [
        (functions.exp, np.exp, (-700, 700), {"rtol": 1e-15}),
        (functions.log, np.log, (0, 9), {"rtol": 1e-15}),
        (functions.log1p, np.log1p, (-1e-9, 1e-9), {"rtol": 1e-15}),
        (functions.cos, np.cos, (-9, 9), {"atol": 1e-14}),
        (functions.normal_cdf, special.ndtr, (-9, 9), {"atol": 1e-10}),
        (functions.normal_quantile, special.ndtri, (0, 1), {"atol": 1e-9}),
    ],
)
def test_the_series_are_accurate(ours, theirs, ends, error):
    x = Draws(0).uniform(*ends, 10_000)
    np.testing.assert_allclose(ours(x), theirs(x), **{"rtol": 0} | error)
    assert np.array_equal(ours(x), ours(torch.from_numpy(x)).numpy())


def test_a_sum_over_no_axes_is_a_copy():
    assert exact.total(torch.arange(3.0), ()).tolist() == [0, 1, 2]


def test_the_series_at_their_edges():
    edges = np.array([-np.inf, -2, -1, 0, 1, np.inf, np.nan])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(functions.exp(edges), np.exp(edges))
        np.testing.assert_allclose(functions.log(edges), np.log(edges))
        for power in (0.0, 3.0, -2.0, 0.7):
            result = functions.power(edges[1:], np.full(6, power))
            np.testing.assert_allclose(result, edges[1:] ** power)


def test_draws_have_their_distributions():
    rng = Draws(0)
    assert stats.kstest(rng.standard_normal(50_000), "norm").pvalue > 0.01
    assert stats.kstest(rng.uniform(2, 5, 50_000), "uniform", (2, 3)).pvalue > 0.01
    orders = rng.permuted(np.tile(np.arange(4), (24_000, 1)), 1) @ 4 ** np.arange(4)
    counts = np.unique(orders, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 0.01
    assert stats.chisquare(rng.multinomial(7, np.full(7, 1 / 7), 999).sum(0)).pvalue > 0.01


@pytest.mark.parametrize("size", [(48, 48), (300, 200), (7, 3), (131, 67), (1, 1)])
def test_resizing_is_bicubic(size):
    coarse = Draws(0).integers(40, 216, (33, 17, 3)).astype(np.uint8)
    image = Image.fromarray(coarse).resize((67, 131), Image.Resampling.BILINEAR)
    theirs = np.asarray(image.resize(size[::-1], Image.Resampling.BICUBIC), int)
    assert abs(resized(np.asarray(image), *size) - theirs).max() <= 2
    assert (resized(np.full((131, 67, 3), 255, np.uint8), *size) == 255).all()
