import copy

import pytest
import torch
from torch import nn

import mome
from errors import raises_code
from mome.models.weights import digest_module
from mome.switch.attach import attach_difference
from mome.switch.switch import Payload, Switch


class Shared(nn.Module):
    """One layer called twice, and a weight tied between two others."""

    def __init__(self):
        super().__init__()
        self.twice, self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 8)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.second(self.first(self.twice(self.twice(x).relu())))


MODULES = {
    "mlp": (lambda: nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 3)), (5, 8)),
    "cnn": (lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)), (5, 3, 6, 6)),
    "attention": (lambda: nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True), (5, 4, 8)),
    "bare linear": (lambda: nn.Linear(8, 3), (5, 8)),
    "shared": (Shared, (5, 8)),
}


@pytest.fixture(params=MODULES)
def case(request):
    torch.manual_seed(0)
    build, shape = MODULES[request.param]
    return build().eval(), torch.randn(shape)


def fit(switch, x):
    switch.mode = "full"
    optimiser = torch.optim.SGD(switch.train().parameters(), 0.1)
    for _ in range(3):
        optimiser.zero_grad()
        (switch(x) - x.mean()).sin().mean().backward()
        optimiser.step()
    return switch.eval()


@pytest.mark.parametrize("gradients", [True, False])
def test_full_starts_as_core(case, gradients):
    module, x = case
    with torch.set_grad_enabled(gradients):
        plain = module(x)
        switch = mome.attach(module)
        switch.mode = "full"
        assert torch.equal(switch(x), plain)


def test_training_full_leaves_core_bit_identical(case):
    module, x = case
    plain = copy.deepcopy(module)
    switch = fit(mome.attach(module), x)
    assert not torch.equal(switch(x), plain(x))
    assert all(parameter.grad is None for parameter in module.parameters())
    assert digest_module(module) == digest_module(plain)
    switch.mode = "core"
    assert torch.equal(switch(x), plain(x))


def test_core_mode_keeps_the_payload_out_of_the_graph(case):
    module, x = case
    plain, switch = module(x), mome.attach(module)
    for parameter in switch.payload.parameters():
        parameter.data.fill_(torch.nan)
    output = switch(x)
    output.sum().backward()
    assert torch.equal(output, plain)
    assert all(parameter.grad is None for parameter in switch.payload.parameters())


def test_merging_and_reloading_give_the_same_full(case):
    module, x = case
    switch = fit(mome.attach(module), x)
    reloaded = Switch(module, Payload.from_tensors(switch.payload.tensors()))
    reloaded.mode = "full"
    assert torch.equal(reloaded(x), switch(x))
    torch.testing.assert_close(switch.merge()(x), switch(x))


def test_the_low_rank_term_follows_the_formula():
    layer, x = nn.Linear(4, 3), torch.randn(2, 4)
    switch = mome.attach(layer, rank=2, scale=16)
    (term,) = switch.payload
    nn.init.normal_(term.up)
    switch.mode = "full"
    torch.testing.assert_close(switch(x), layer(x) + 8 * x @ term.down.T @ term.up.T)


def test_the_affine_terms_follow_the_formula():
    layer, x = nn.LayerNorm(4), torch.randn(2, 4)
    switch = mome.attach(layer)
    gamma, beta = (nn.init.normal_(term.delta) for term in switch.payload)
    switch.mode = "full"
    torch.testing.assert_close(switch(x), (1 + gamma) * layer(x) + beta)


def test_attention_gets_a_term_on_its_fused_projection():
    targets = {term.target for term in mome.attach(nn.MultiheadAttention(8, 2)).payload}
    assert targets == {"in_proj_weight", "out_proj.weight"}


def test_attaching_draws_nothing_from_the_global_generator():
    layer = nn.Linear(4, 3)
    state = torch.get_rng_state()
    mome.attach(layer)
    assert torch.equal(state, torch.get_rng_state())


def test_a_dense_payload_starts_as_the_other_model():
    core, full = (nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, n, bias=False)) for n in (2, 3))
    x = torch.randn(6, 4)
    full(x + 3)
    switch = attach_difference(core, full, {"1.weight": torch.tensor([1, -1, 0])}).eval()
    switch.mode = "full"
    torch.testing.assert_close(switch(x), full.eval()(x))


def test_bad_arguments_are_named():
    with raises_code("nothing-to-attach", "ReLU"):
        mome.attach(nn.ReLU())
    with raises_code("bad-rank", -1):
        mome.attach(nn.Linear(2, 2), rank=-1)
    with raises_code("bad-mode", "'Full'"):
        mome.attach(nn.Linear(2, 2)).mode = "Full"
