import pytest
import timm
import torch
from safetensors.torch import save_file

import toys
from errors import raises_code
from mome.base.errors import InputError
from mome.config.model import Model, Timm, TransReID
from mome.models.network import ModelSpec, Network, build_trunk, join_features
from mome.models.pretrained import PRETRAINED, init_trunk, write_pretrained
from mome.models.transreid import Block, jigsaw_parts
from mome.models.weights import digest_module, load_network, save_network
from mome.numerics.runtime import Runtime


def spec(model, size=(16, 8)):
    return ModelSpec.of(model, size, toys.retain().images)


def test_jigsaw_vectors():
    assert jigsaw_parts(8, 4, 3) == [[3, 7], [4, 8], [5, 1], [6, 2]]
    assert jigsaw_parts(9, 4, 3) == [[3, 8], [4, 9], [5, 1], [6, 2]]
    for patches, shift, starts, missing in [
        (210, 5, [[5, 110], [31, 136], [57, 162], [83, 188]], {4, 109}),
        (441, 8, [[8, 229], [63, 284], [118, 339], [173, 394]], {228}),
    ]:
        parts = jigsaw_parts(patches, 4, shift)
        assert [part[:2] for part in parts] == starts
        assert set(range(1, patches + 1)).difference(*parts) == missing


def test_the_papers_transreid_has_its_shapes():
    with torch.device("meta"):
        network = Network(spec(Model(backbone="transreid"), (256, 128))).eval()
        features = network.trunk(torch.zeros(2, 3, 256, 128), torch.zeros(2, dtype=torch.int64))
    assert network.trunk.pos_embed.shape == (1, 211, 768)
    assert join_features(features).shape == (2, 3840)
    assert len(network.heads) == 5


def test_reading_the_class_token_alone_changes_nothing():
    block, x = Block(TransReID(width=16, heads=2), 0), torch.randn(3, 5, 16)
    torch.testing.assert_close(block(x, class_token_only=True), block(x)[:, :1])


@pytest.mark.parametrize("bf16", [False, True])
def test_auto_attention_differs_from_fused_only_by_rounding_and_only_in_bf16(bf16):
    actual = []
    for settings in ({}, {"attention": "auto"}):
        torch.manual_seed(0)
        block, x = Block(TransReID(width=16, heads=2, **settings), 0), torch.randn(3, 9, 16)
        block.qkv.weight.data *= 3  # so that attention is far from uniform
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            output = block(x.requires_grad_())
        actual.append(torch.cat([output, *torch.autograd.grad(output.square().sum() / 8, x)]))
    torch.testing.assert_close(*actual, atol=0.05, rtol=0)
    assert torch.equal(*actual) != bf16


def test_batched_jigsaw_branches_equal_one_pass_each():
    trunk, seen = build_trunk(spec(toys.VIT, (16, 16))).eval(), []
    trunk.blocks.register_forward_hook(lambda *call: seen.append(call[2]))
    _, *parts = trunk(torch.randn(3, 3, 16, 16), torch.tensor([0, 1, 0]))
    for part, tokens in zip(parts, jigsaw_parts(9, 2, 2), strict=True):
        torch.testing.assert_close(part, trunk.local(seen[0][:, [0, *tokens]]))


def test_an_unknown_camera_adds_zero():
    trunk, x = build_trunk(spec(toys.VIT)).eval(), torch.randn(1, 3, 16, 8)
    known, unknown = (trunk(x, torch.tensor([camera]))[0] for camera in (1, -1))
    trunk.camera_embed.data.zero_()
    assert torch.equal(trunk(x, torch.tensor([1]))[0], unknown)
    assert not torch.equal(known, unknown)


@pytest.mark.parametrize(
    ("backbone", "options", "width"),
    [
        ("resnet18", {}, 512),
        ("resnet18", {"stages": 3, "last_stride": 1}, 256),
        ("resnet18", {"stages": 3, "stripes": 4}, 1024),
        ("test_vit", {}, 64),
        ("test_convnext", {"stages": 2}, 32),
        ("test_efficientnet", {}, 256),
    ],
)
def test_timm_backbones_get_a_head_and_survive_their_file(tmp_path, backbone, options, width):
    network = Network(spec(Model(backbone=backbone, timm=Timm(**options)), (64, 32))).eval()
    save_network(tmp_path / "model.safetensors", network, {})
    x = (torch.randn(2, 3, 64, 32), torch.zeros(2, dtype=torch.int64))
    assert network(*x).embedding.shape == (2, width)
    assert torch.equal(
        load_network(tmp_path / "model.safetensors")(*x).logits[0], network(*x).logits[0]
    )


@pytest.mark.parametrize(
    ("model", "code", "named"),
    [
        (Model(backbone="resnet81"), "unknown-backbone", "resnet18"),
        (Model(backbone="resnet18", timm=Timm(stages=9)), "backbone-cannot-build", "stages is 9"),
    ],
)
def test_a_backbone_that_cannot_be_built_is_named(model, code, named):
    with raises_code(code, named):
        build_trunk(spec(model, (64, 32)))


@pytest.mark.parametrize("precision", ["fp32", "portable"])
def test_stripes_share_a_row_that_they_do_not_divide(precision):
    images = torch.randn(2, 3, 48, 16)
    with Runtime(precision=precision).computing():
        model = Model(backbone="resnet18", timm=Timm(stages=3, stripes=2))
        trunk = build_trunk(spec(model, (48, 16))).eval()
        (actual,) = trunk(images)
        actual.sum().backward()
        top, middle, bottom = trunk.net(images)[-1][..., 0].unbind(2)
    torch.testing.assert_close(actual, torch.cat([2 * top + middle, middle + 2 * bottom], 1) / 3)


def initialised_from(local, model):
    start = local.with_name("start.safetensors")
    write_pretrained(start, model.model_copy(update={"pretrained": local.name}), (16, 8), local)
    return PRETRAINED.read_header(start)["origin"], init_trunk(spec(model), start)


def test_local_weights_are_loaded(tmp_path):
    source, local = timm.create_model("test_resnet"), tmp_path / "local.safetensors"
    save_file(source.state_dict(), local)
    origin, trunk = initialised_from(local, toys.CNN)
    assert origin == "file"
    assert torch.equal(trunk.net.layer2[0].conv1.weight, source.layer2[0].conv1.weight)


@pytest.mark.parametrize("backbone", ["test_resnet", "test_efficientnet"])
def test_another_models_weights_never_leave_a_layer_random(tmp_path, backbone):
    save_file(timm.create_model("test_vit").state_dict(), tmp_path / "local.safetensors")
    with pytest.raises(InputError, match=r"model\.pretrained"):
        initialised_from(
            tmp_path / "local.safetensors", Model(backbone=backbone, timm=Timm(stages=2))
        )


@pytest.mark.parametrize("backbone", toys.BACKBONES)
def test_a_model_that_mome_trained_is_known_as_such(tmp_path, backbone):
    model = toys.BACKBONES[backbone]
    teacher, _ = toys.teachers(tmp_path, toys.setup(model))
    origin, trunk = initialised_from(teacher, model)
    taught = load_network(teacher).trunk
    if backbone == "layernorm":
        trunk.camera_embed = taught.camera_embed
    assert origin == "mome"
    assert digest_module(trunk) == digest_module(taught)


def test_a_digest_covers_buffers():
    network = Network(spec(toys.VIT))
    before = digest_module(network)
    network.heads[0].neck.running_mean += 1
    assert digest_module(network) != before


def test_a_truncated_model_is_called_damaged(tmp_path):
    path = tmp_path / "model.safetensors"
    save_network(path, Network(spec(toys.VIT)), {})
    path.write_bytes(path.read_bytes()[:-5])
    with raises_code("damaged-file", path):
        load_network(path)


FAMILIES = [
    ("test_resnet", {}),
    ("test_resnet", {"stages": 2}),
    ("test_vit", {}),
    ("test_convnext", {"stages": 2}),
    ("test_efficientnet", {"stages": 2}),
]


@pytest.mark.parametrize(("backbone", "options"), FAMILIES)
def test_timm_weights_must_fit_tensor_by_tensor(tmp_path, backbone, options):
    tensors, local = timm.create_model(backbone).state_dict(), tmp_path / "local.safetensors"
    name = next(name for name in list(tensors)[2:] if name.endswith(".bias"))

    def load(tensors):
        save_file(tensors, local)
        model = Model(backbone=backbone, timm=Timm(**options))
        write_pretrained(tmp_path / "weights.safetensors", model, (32, 32), local)

    load(tensors)
    with raises_code("weights-mismatch", name):
        load({key: tensor for key, tensor in tensors.items() if key != name})
    with raises_code("weights-mismatch", "deeper.weight"):
        load(tensors | {"deeper.weight": torch.zeros(2)})
    with raises_code("weights-not-finite", name):
        load(tensors | {name: tensors[name] + torch.nan})


def test_timm_weights_may_lack_the_stages_that_are_cut_off(tmp_path):
    tensors, local = timm.create_model("test_resnet").state_dict(), tmp_path / "local.safetensors"
    save_file({n: t for n, t in tensors.items() if not n.startswith(("layer4", "fc"))}, local)
    _, trunk = initialised_from(local, toys.CNN)
    assert torch.equal(trunk.net.conv1[0].weight, tensors["conv1.0.weight"])


def test_a_model_of_ours_with_a_nan_is_refused(tmp_path):
    network = Network(spec(toys.CNN))
    network.trunk.net.bn1.running_var[3] = torch.nan
    save_network(tmp_path / "model.safetensors", network, {})
    with raises_code("weights-not-finite", "bn1.running_var"):
        initialised_from(tmp_path / "model.safetensors", toys.CNN)
