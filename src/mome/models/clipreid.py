"""CLIP-ReID (Li et al., AAAI 2023) uses CLIP's two encoders, built from open_clip's layers."""

from typing import Any

import torch
from open_clip import tokenize
from open_clip.transformer import QuickGELU, TextTransformer, VisionTransformer
from torch import Tensor, nn
from torch.nn import functional

from mome.config import model as schema
from mome.numerics.arithmetic import is_portable

_OPENING = "A photo of a"


def _run_block(block: Any, x: Tensor, mask: Tensor | None = None) -> Tensor:
    """A portable run spells the block out, because versions of open_clip round it differently."""
    if not is_portable():
        return block(x, attn_mask=mask)
    attn = block.attn
    qkv = functional.linear(block.ln_1(x), attn.in_proj_weight, attn.in_proj_bias)
    q, k, v = qkv.unflatten(-1, (3, attn.num_heads, -1)).permute(2, 0, 3, 1, 4).unbind()
    attended = functional.scaled_dot_product_attention(q, k, v, mask)
    x = x + attn.out_proj(attended.transpose(1, 2).flatten(2))
    return x + block.mlp(block.ln_2(x))


class CLIPReID(nn.Module):
    """Returns the class token and its projection, for retrieval, and the token a block earlier."""

    def __init__(self, settings: schema.CLIPReID, size: tuple[int, int]) -> None:
        super().__init__()
        self.visual = VisionTransformer(
            image_size=size,
            patch_size=settings.patch,
            width=settings.width,
            layers=settings.depth,
            heads=settings.heads,
            mlp_ratio=4,
            output_dim=settings.projection,
            act_layer=QuickGELU,
        )
        self.widths = [settings.width, settings.projection]

    def forward(self, images: Tensor, cameras: Tensor | None = None) -> list[Tensor]:
        visual = self.visual
        patches = visual.conv1(images).flatten(2).transpose(1, 2)
        x = torch.cat([visual.class_embedding.expand(len(patches), 1, -1), patches], dim=1)
        x = visual.ln_pre(x + visual.positional_embedding)
        *blocks, last = visual.transformer.resblocks
        for block in blocks:
            x = _run_block(block, x)
        token = visual.ln_post(_run_block(last, x)[:, 0])
        return [token, token @ visual.proj, x[:, 0]]


class PromptEncoder(nn.Module):
    """Runs the text encoder on `A photo of a X X X X person.`, with a vector for each X."""

    template: Tensor

    def __init__(self, settings: schema.CLIPReID) -> None:
        super().__init__()
        self.text = TextTransformer(
            width=settings.text_width,
            heads=settings.text_heads,
            layers=settings.text_depth,
            output_dim=settings.projection,
            act_layer=QuickGELU,
        )
        prompts = settings.prompts
        tokens = tokenize(f"{_OPENING} {'X ' * prompts.tokens}{prompts.noun}.")[0]
        # Attention is causal, so the padding after the end-of-text token changes nothing.
        self.register_buffer("template", tokens[: tokens.argmax() + 1], persistent=False)
        self._first = 1 + len(_OPENING.split())

    def forward(self, vectors: Tensor) -> Tensor:
        """Map prompt x token x width to each prompt's projected end-of-text output."""
        text, length = self.text, len(self.template)
        words = text.token_embedding(self.template).expand(len(vectors), -1, -1)
        before, after = words[:, : self._first], words[:, self._first + vectors.shape[1] :]
        x = torch.cat([before, vectors, after], dim=1) + text.positional_embedding[:length]
        for block in text.transformer.resblocks:
            x = _run_block(block, x, text.attn_mask[:length, :length])
        return text.ln_final(x[:, -1]) @ text.text_projection
