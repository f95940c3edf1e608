"""A checkpoint in the TransReID repository's layout, and its forward pass, step by step."""

import math

import torch

WIDTH, DEPTH, HEADS, PATCH, STRIDE, SHIFT = 8, 3, 2, 4, 3, 3
SETTINGS = [
    "data.height=16",
    "data.width=10",
    f"model.transreid={{width: {WIDTH}, depth: {DEPTH}, heads: {HEADS}, patch: {PATCH}, "
    f"stride: {STRIDE}, shift: {SHIFT}}}",
]
PATCHES = 5 * 3  # odd, so that the shuffle has to pad


def block_shapes(prefix, width=WIDTH):
    layers = {
        "norm1": [width],
        "attn.qkv": [3 * width, width],
        "attn.proj": [width, width],
        "norm2": [width],
        "mlp.fc1": [4 * width, width],
        "mlp.fc2": [width, 4 * width],
    }
    return layer_shapes({f"{prefix}.{name}": shape for name, shape in layers.items()})


def layer_shapes(layers):
    weights = {f"{name}.weight": shape for name, shape in layers.items()}
    return weights | {f"{name}.bias": shape[:1] for name, shape in layers.items()}


def drawn(shapes):
    generator = torch.Generator().manual_seed(0)
    return {name: 0.4 * torch.randn(shape, generator=generator) for name, shape in shapes.items()}


def checkpoint(identities=12, cameras=2):
    shapes = {
        "base.cls_token": [1, 1, WIDTH],
        "base.pos_embed": [1, 1 + PATCHES, WIDTH],
        "base.sie_embed": [cameras, 1, WIDTH],
        **layer_shapes({name: [WIDTH] for name in ("base.norm", "b1.1", "b2.1")}),
        **layer_shapes(
            {"base.patch_embed.proj": [WIDTH, 3, PATCH, PATCH], "base.fc": [1000, WIDTH]}
        ),
    }
    for prefix in ["b1.0", "b2.0", *(f"base.blocks.{number}" for number in range(DEPTH))]:
        shapes |= block_shapes(prefix)
    suffixes = ["", "_1", "_2", "_3", "_4"]
    for suffix in suffixes:
        shapes[f"classifier{suffix}.weight"] = [identities, WIDTH]
        shapes |= {f"bottleneck{suffix}.{name}": [WIDTH] for name in ("weight", "running_mean")}
    tensors = drawn(shapes)
    for suffix in suffixes:
        tensors[f"bottleneck{suffix}.bias"] = torch.zeros(WIDTH)
        tensors[f"bottleneck{suffix}.running_var"] = torch.full([WIDTH], 2.0)
        tensors[f"bottleneck{suffix}.num_batches_tracked"] = torch.tensor(9)
    return tensors


def forward(tensors, pixels, side_row):
    """One image, as height x width x RGB in 0..255, to its descriptor and its global logits."""
    t = {name: tensor.double() for name, tensor in tensors.items()}

    def linear(x, name):
        return x @ t[f"{name}.weight"].flatten(1).T + t[f"{name}.bias"]

    def norm(x, name):
        centred = x - x.mean(-1, keepdim=True)
        spread = (centred.square().mean(-1, keepdim=True) + 1e-6).sqrt()
        return centred / spread * t[f"{name}.weight"] + t[f"{name}.bias"]

    def block(x, name):
        q, k, v = (
            part.chunk(HEADS, 1)
            for part in linear(norm(x, f"{name}.norm1"), f"{name}.attn.qkv").chunk(3, 1)
        )
        scale = math.sqrt(WIDTH / HEADS)
        heads = [(q[h] @ k[h].T / scale).softmax(1) @ v[h] for h in range(HEADS)]
        x = x + linear(torch.cat(heads, 1), f"{name}.attn.proj")
        hidden = linear(norm(x, f"{name}.norm2"), f"{name}.mlp.fc1")
        return x + linear(hidden * (1 + torch.erf(hidden / math.sqrt(2))) / 2, f"{name}.mlp.fc2")

    image = (torch.tensor(pixels).double().permute(2, 0, 1) / 255 - 0.5) / 0.5
    patches = [
        image[:, top : top + PATCH, left : left + PATCH].flatten()
        for top in range(0, image.shape[1] - PATCH + 1, STRIDE)
        for left in range(0, image.shape[2] - PATCH + 1, STRIDE)
    ]
    z = torch.cat([t["base.cls_token"][0], linear(torch.stack(patches), "base.patch_embed.proj")])
    z = z + t["base.pos_embed"][0] + 3.0 * t["base.sie_embed"][side_row]
    for number in range(DEPTH - 1):
        z = block(z, f"base.blocks.{number}")
    whole = norm(block(z, "b1.0"), "b1.1")[0]

    shifted = torch.cat([z[SHIFT:], z[1:SHIFT]])
    padded = torch.cat([shifted, shifted[-2:-1]])
    shuffled = padded.view(2, -1, WIDTH).transpose(0, 1).reshape(-1, WIDTH)
    parts = shuffled.split(PATCHES // 4)[:4]
    local = [norm(block(torch.cat([z[:1], part]), "b2.0"), "b2.1")[0] / 4 for part in parts]

    necked = (whole - t["bottleneck.running_mean"]) / (t["bottleneck.running_var"] + 1e-5).sqrt()
    return torch.cat([whole, *local]), (necked * t["bottleneck.weight"]) @ t["classifier.weight"].T
