"""TransReID (He et al., ICCV 2021) is a vision transformer with overlapping patches, a camera
embedding, and jigsaw branches that read shuffled parts of the image."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from mome.config import model as schema


def jigsaw_parts(patches: int, parts: int, shift: int) -> list[list[int]]:
    """Return the tokens that each local branch reads, with patches numbered from 1."""
    order = [*range(shift, patches + 1), *range(1, shift)]
    if len(order) % 2:
        order.append(order[-2:][0])
    half = len(order) // 2
    mixed = [token for pair in zip(order[:half], order[half:], strict=True) for token in pair]
    length = patches // parts
    return [mixed[part * length : (part + 1) * length] for part in range(parts)]


class Block(nn.Module):
    def __init__(self, settings: schema.TransReID, drop_path: float) -> None:
        super().__init__()
        width, hidden = settings.width, settings.width * settings.mlp_ratio
        self.heads, self.drop_path = settings.heads, drop_path
        self.attention = settings.attention
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.fc1 = nn.Linear(width, hidden)
        self.fc2 = nn.Linear(hidden, width)

    def forward(self, x: Tensor, *, class_token_only: bool = False) -> Tensor:
        # Split before transposing, so that the three gradients are stacked in the layer's order.
        qkv = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).unbind(2)
        q, k, v = (part.transpose(1, 2) for part in qkv)
        if class_token_only:  # Nothing reads the other tokens' outputs.
            x, q = x[:, :1], q[:, :, :1]
        attended = self._attend(q, k, v).transpose(1, 2).flatten(2)
        x = x + self._dropped(self.proj(attended))
        return x + self._dropped(self.fc2(functional.gelu(self.fc1(self.norm2(x)))))

    def _attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if self.attention == "auto" and q.is_cpu and q.dtype == torch.bfloat16:
            # On a CPU, bf16 speeds up torch's matrix products but not its fused attention.
            q, k, v = (part.contiguous() for part in (q, k, v))
            return (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1) @ v
        return functional.scaled_dot_product_attention(q, k, v)

    def _dropped(self, x: Tensor) -> Tensor:
        if not self.training or not self.drop_path:
            return x
        survives = torch.rand(len(x), 1, 1, device=x.device) >= self.drop_path
        return x * (survives / (1 - self.drop_path))


class Branch(nn.Module):
    """Applies the last block and the final norm, and returns the class token."""

    def __init__(self, settings: schema.TransReID) -> None:
        super().__init__()
        self.block = Block(settings, settings.drop_path)
        self.norm = nn.LayerNorm(settings.width, eps=1e-6)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.norm(self.block(tokens, class_token_only=True)[:, 0])


class TransReID(nn.Module):
    """Maps images and camera numbers to the global feature, followed by the local ones."""

    part_tokens: Tensor

    def __init__(self, settings: schema.TransReID, size: tuple[int, int], cameras: int) -> None:
        super().__init__()
        width, depth = settings.width, settings.depth
        rows, columns = ((side - settings.patch) // settings.stride + 1 for side in size)
        self.grid = (rows, columns)
        self.widths = [width] * (1 + settings.parts)
        self.camera_weight = settings.camera_weight

        self.patch_embed = nn.Conv2d(3, width, settings.patch, settings.stride)
        self.cls_token = _table(1, 1, width)
        self.pos_embed = _table(1, 1 + rows * columns, width)
        self.camera_embed = _table(cameras, width) if settings.camera_weight else None
        self.blocks = nn.Sequential(
            *(Block(settings, settings.drop_path * i / (depth - 1)) for i in range(depth - 1))
        )
        self.whole = Branch(settings)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)
        self.local = copy.deepcopy(self.whole) if settings.parts else None
        if settings.parts:
            parts = jigsaw_parts(rows * columns, settings.parts, settings.shift)
            tokens = torch.tensor([[0, *part] for part in parts])
            self.register_buffer("part_tokens", tokens, persistent=False)

    def forward(self, images: Tensor, cameras: Tensor) -> list[Tensor]:
        patches = self.patch_embed(images).flatten(2).transpose(1, 2)
        x = torch.cat([self.cls_token.expand(patches.shape[0], -1, -1), patches], dim=1)
        x = x + self.pos_embed
        if self.camera_embed is not None:
            # Camera -1, one that the model has not seen, matches no row and adds zero.
            chosen = cameras[:, None] == torch.arange(len(self.camera_embed), device=x.device)
            offset = (chosen[..., None] * self.camera_embed).sum(1, keepdim=True)
            x = x + self.camera_weight * offset
        x = self.blocks(x)
        features = [self.whole(x)]
        if self.local is not None:  # The parts share a branch, so they go through it as one batch.
            parts, length = self.part_tokens.shape
            tokens = x.index_select(1, self.part_tokens.flatten()).reshape(-1, length, x.shape[2])
            features += self.local(tokens).unflatten(0, (-1, parts)).unbind(1)
        return features


def _table(*shape: int) -> nn.Parameter:
    return nn.Parameter(nn.init.trunc_normal_(torch.empty(shape), std=0.02))
