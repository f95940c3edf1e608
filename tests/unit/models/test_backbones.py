"""The paper's backbones: their defining parts, and their public weights."""

import open_clip
import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.models.resnet import Bottleneck, ResNet

import toys
import transreid_file
from errors import raises_code
from mome.config.model import AGW, Model, TransReID
from mome.models.agw import NonLocal, generalised_mean
from mome.models.network import ModelSpec, Network, build_trunk, join_features
from mome.models.pretrained import init_prompt_encoder, init_trunk, write_pretrained
from mome.models.weights import digest_module
from mome.train.criteria import CentreLoss
from mome.train.losses import triplet_loss, weighted_triplet_loss
from mome.train.prompts import contrastive_loss

SCALARS, PAIRS = torch.tensor([[0.0], [1], [3], [5]]), torch.tensor([0, 0, 1, 1])


def loaded_trunk(folder, model, tensors, size, name="local.safetensors"):
    local, start = folder / name, folder / "start.safetensors"
    (save_file if name.endswith("safetensors") else torch.save)(tensors, local)
    write_pretrained(start, model, size, local)
    torch.manual_seed(0)
    return init_trunk(ModelSpec.of(model, size, toys.retain().images), start).eval()


def vit(**shape):
    own = {"width": 8, "depth": 2, "heads": 2, "patch": 4, "stride": 4, "shift": 1} | shape
    return Model(backbone="transreid", transreid=TransReID(**own))


@pytest.fixture
def timm_vit():
    source = timm.models.VisionTransformer(8, 4, embed_dim=8, depth=2, num_heads=2).eval()
    source.load_state_dict(
        transreid_file.drawn({n: t.shape for n, t in source.state_dict().items()})
    )
    return source


def as_transformers(tensors):
    renames = {
        "cls_token": "embeddings.cls_token",
        "pos_embed": "embeddings.position_embeddings",
        "patch_embed.proj": "embeddings.patch_embeddings.projection",
        "blocks": "encoder.layer",
        "norm1": "layernorm_before",
        "norm2": "layernorm_after",
        "attn.proj": "attention.output.dense",
        "mlp.fc1": "intermediate.dense",
        "mlp.fc2": "output.dense",
    }
    renamed = {}
    for name, tensor in tensors.items():
        name = "layer" + name if name.startswith("norm.") else name
        for old, new in renames.items():
            name = name.replace(old, new)
        if "qkv" in name:
            for part, own in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                renamed[f"vit.{name}".replace("attn.qkv", f"attention.attention.{part}")] = (
                    own.clone()
                )
        else:
            renamed[f"vit.{name}".replace("vit.head", "classifier")] = tensor
    return renamed


def test_both_layouts_give_timms_own_output(tmp_path, timm_vit):
    tensors, images = timm_vit.state_dict(), torch.randn(2, 3, 8, 8)
    trunks = [
        loaded_trunk(tmp_path, vit(), {"model": tensors}, (8, 8), "local.pth"),
        loaded_trunk(tmp_path, vit(), as_transformers(tensors), (8, 8)),
    ]
    assert digest_module(trunks[0]) == digest_module(trunks[1])
    assert digest_module(trunks[0].local) == digest_module(trunks[0].whole)
    whole = trunks[0](images, torch.tensor([-1, -1]))[0]
    torch.testing.assert_close(whole, timm_vit.forward_features(images)[:, 0])


def test_positions_are_resized_bilinearly_row_by_row(tmp_path, timm_vit):
    tensors = timm_vit.state_dict()
    tensors["pos_embed"] = torch.tensor([9.0, 0, 4, 40, 44])[None, :, None].repeat(1, 1, 8)
    trunk = loaded_trunk(tmp_path, vit(), tensors, (16, 8))
    assert trunk.pos_embed[0, :, 0].tolist() == [9, 0, 4, 10, 14, 30, 34, 40, 44]


@pytest.mark.parametrize(
    ("shape", "named"),
    [
        ({"width": 16}, ["cls_token", "1 x 1 x 8", "1 x 1 x 16"]),
        ({"depth": 3}, ["blocks.2.norm1.weight"]),
        ({"depth": 1}, ["blocks.1"]),
    ],
)
def test_weights_of_another_shape_are_refused_by_name(tmp_path, timm_vit, shape, named):
    with raises_code("weights-mismatch", "model.pretrained", *named):
        loaded_trunk(tmp_path, vit(**shape), timm_vit.state_dict(), (8, 8))


def test_the_papers_shapes():
    def built(size=(256, 128), **model):
        with torch.device("meta"):
            network = Network(ModelSpec.of(Model(**model), size, toys.retain().images)).eval()
            features = network.trunk(torch.zeros(2, 3, *size))
        return network, join_features(features[: len(network.heads)])

    agw, embedding = built(backbone="agw")
    assert embedding.shape == (2, 2048)
    assert list(agw.trunk.non_local) == ["1_2", "1_3", "2_3", "2_4", "2_5"]
    assert sum(isinstance(m, torch.nn.BatchNorm2d) for m in agw.modules()) == 58
    grids = []
    agw.trunk.net.layer4[-1].register_forward_hook(lambda *call: grids.append(call[2].shape[2:]))
    agw.trunk(torch.zeros(2, 3, 256, 128, device="meta"))
    assert grids == [(16, 8)]
    assert built(backbone="clipreid")[1].shape == (2, 1280)
    resnet, _ = built((32, 32), backbone="small_resnet", task="classification")
    assert sum(p.numel() for p in resnet.trunk.parameters()) == 11_168_832


def test_agws_parts_give_their_test_vectors():
    pooled = generalised_mean(torch.tensor([[[[1.0, 2], [3, 4]]]]), torch.tensor(3.0))
    assert pooled.item() == pytest.approx(2.924018)
    assert weighted_triplet_loss(SCALARS, PAIRS).item() == pytest.approx(0.207014, abs=2e-6)


def test_a_non_local_block_starts_as_the_identity_and_is_the_pairwise_sum():
    block, x = NonLocal(4, 2).eval(), torch.randn(1, 4, 3, 2)
    assert torch.equal(block(x), x)
    block.norm.weight.data.fill_(1)
    theta, phi, g = (layer(x).flatten(2)[0].T for layer in (block.theta, block.phi, block.g))
    y = torch.stack([sum((a @ b) * c for b, c in zip(phi, g, strict=True)) / 6 for a in theta])
    torch.testing.assert_close(block(x), x + block.norm(block.out(y.T.reshape(1, 2, 3, 2))))


def test_centres_follow_sgd_at_their_own_rate():
    loss, labels = CentreLoss(3, 0), PAIRS
    loss(SCALARS, labels)
    centres = loss.centres.clone().requires_grad_()
    direct = (SCALARS - centres[labels]).square().mean()
    direct.backward()
    assert loss(SCALARS, labels).item() == pytest.approx(direct.item())
    torch.testing.assert_close(loss.centres, centres - 0.5 * centres.grad)


def test_agw_starts_from_a_resnet(tmp_path):
    source = ResNet(Bottleneck, (1, 2, 2, 1), channels=(2, 4, 8, 16))
    model = Model(backbone="agw", agw=AGW(blocks=[1, 2, 2, 1], width=2, non_local=[0, 1, 1, 0]))
    tensors = {n: t for n, t in source.state_dict().items() if "num_batches" not in n}
    trunk = loaded_trunk(tmp_path, model, tensors, (32, 16))
    assert torch.equal(trunk.net.layer4[0].conv2.weight, source.layer4[0].conv2.weight)


def test_clips_encoders_give_open_clips_own_outputs(tmp_path):
    vision = {"layers": 2, "width": 8, "head_width": 4, "patch_size": 4, "image_size": 8}
    source = open_clip.CLIP(
        6, vision, {"width": 8, "heads": 2, "layers": 1}, quick_gelu=True
    ).eval()
    trunk, images = (
        loaded_trunk(tmp_path, toys.CLIP, source.state_dict(), (8, 8)),
        torch.randn(2, 3, 8, 8),
    )
    torch.testing.assert_close(trunk(images)[1], source.encode_image(images))

    encoder = init_prompt_encoder(toys.CLIP, tmp_path / "start.safetensors")
    tokens = open_clip.tokenize("A photo of a very tall young blond person.")
    vectors = source.token_embedding(tokens[:, 5:9])
    torch.testing.assert_close(encoder(vectors), source.encode_text(tokens))

    visual = {n: t for n, t in source.state_dict().items() if n.startswith("visual.")}
    with raises_code("weights-mismatch", " positional_embedding"):
        loaded_trunk(tmp_path, toys.CLIP, visual, (16, 8))


def test_clips_losses():
    assert triplet_loss(SCALARS, PAIRS, 0.3).item() == pytest.approx(0.3 / 4)
    images, texts = torch.eye(2), torch.tensor([[1.0, 0], [0, 0]])
    each_way = (-torch.tensor(1.0).sigmoid().log() + torch.tensor(2.0).log()) / 2
    assert contrastive_loss(images, texts, torch.tensor([0, 1])) == pytest.approx(2 * each_way)


def test_cores_prompts_are_for_retained_identities_only():
    run = toys.cotraining(toys.setup(toys.CLIP)).train()
    core, full = run.core_run.network.prompts, run.switch.merge().prompts
    assert len(core) == 4
    assert len(full) == 8
    assert core.abs().min() > 0
    assert (
        sum(name.endswith("in_proj_weight/low_rank/up") for name in run.switch.payload.tensors())
        == 2
    )
    assert not torch.allclose(core, full[1::2]), "the same people, learnt among the forgotten"
    assert not [name for name in build_trunk(run.spec).state_dict() if "prompt" in name]


@pytest.mark.parametrize("layout", ["timm", "transformers"])
def test_a_distilled_deit_loads_without_its_distillation_token(tmp_path, timm_vit, layout):
    plain = timm_vit.state_dict()
    positions = plain["pos_embed"]
    deit = plain | {
        "pos_embed": torch.cat([positions[:, :1], torch.ones(1, 1, 8), positions[:, 1:]], 1)
    }
    if layout == "timm":
        deit |= {"dist_token": torch.ones(1, 1, 8), "head_dist.weight": torch.ones(5, 8)}
    else:
        deit = {name.replace("vit.", "deit."): t for name, t in as_transformers(deit).items()}
        deit |= {"deit.embeddings.distillation_token": torch.ones(1, 1, 8)}
    expected, actual = (
        loaded_trunk(tmp_path, vit(), tensors, (16, 8)) for tensors in (plain, deit)
    )
    assert digest_module(actual) == digest_module(expected)
