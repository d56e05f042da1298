"""The transformer blocks that the pretrained models share, for inference only.

They read the published checkpoints directly, which spares `ask` the seconds that importing transformers takes.
The tests hold each model's outputs against that library's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from knowsight.pretrained.weights import Layer, Linear, Weights


def split_heads(x: Tensor, parts: int, heads: int) -> Tensor:
    """[B, T, parts * heads * d] -> [parts, B, T, heads, d], as a view."""
    return x.view(*x.shape[:2], parts, heads, -1).movedim(2, 0)


def attend(query: Tensor, key: Tensor, value: Tensor, dtype: torch.dtype, mask: Tensor | None = None) -> Tensor:
    """Attention of [B, T, heads, d] over [B, S, heads, d], multiplied in `dtype`, as float32 [B, T, heads * d].

    There may be fewer heads of keys and values, each shared by a group. `mask`, [T, S] or [B, 1, 1, S], is true
    where allowed.
    """
    if query.is_cpu and dtype == torch.bfloat16:
        from knowsight.ops import attention

        if attention.HAS_PAIRS and query.shape[3] == attention.WIDTH and (mask is None or mask.ndim == 2):
            return attention.attend(query, key, value, mask)
    query, key, value = (part.transpose(1, 2).to(dtype) for part in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True).transpose(1, 2).flatten(2).float()


def pixels(images: Sequence[Image.Image], side: int, mean: Sequence[float], deviation: Sequence[float]) -> Tensor:
    """RGB images as normalised squares, [B, side, side, 3]."""
    resized = np.stack([np.asarray(image.resize((side, side), Image.Resampling.BICUBIC)) for image in images])
    return (torch.from_numpy(resized) / 255 - torch.tensor(mean)) / torch.tensor(deviation)


def patches(squares: Tensor, size: int) -> Tensor:
    """[B, side, side, 3] -> [B, patches, 3 * size * size], the input of a patch embedding as a linear map."""
    return squares.unfold(1, size, size).unfold(2, size, size).flatten(3).flatten(1, 2)


def resize_grid(table: Tensor, side: int) -> Tensor:
    """A square grid of vectors [n * n, D], interpolated to [side * side, D]."""
    known = round(len(table) ** 0.5)
    if known == side:
        return table
    # Bicubic interpolation is linear and separable, so it is one small matrix applied to rows, then to columns.
    identity = torch.eye(known, device=table.device)[None, None]
    matrix = F.interpolate(identity, (side, known), mode="bicubic")[0, 0]
    return (matrix @ (matrix @ table.view(known, -1)).view(side, known, -1)).flatten(0, 1)


@dataclass(frozen=True)
class PreNormBlock:
    """A block of a vision transformer."""

    norm1: Layer
    qkv: Layer
    out: Linear
    norm2: Layer
    up: Layer
    down: Linear
    heads: int
    dtype: torch.dtype

    def __call__(self, x: Tensor) -> Tensor:
        """[B, T, D] -> [B, T, D]."""
        query, key, value = split_heads(self.qkv(self.norm1(x)), 3, self.heads)
        x = self.out(attend(query, key, value, self.dtype), x)
        return self.down(self.up(self.norm2(x)), x)


def pre_norm_blocks(weights: Weights, prefix: str, config: Mapping[str, Any]) -> list[PreNormBlock]:
    """The encoder under `prefix`, as BLIP, SigLIP and SmolVLM name its parts."""
    eps = config.get("layer_norm_eps", 1e-6)
    blocks: list[PreNormBlock] = []
    while f"{(at := f'{prefix}.encoder.layers.{len(blocks)}')}.mlp.fc1.weight" in weights:
        fused = f"{at}.self_attn.qkv.weight" in weights
        inputs, output = (["qkv"], "projection") if fused else (["q_proj", "k_proj", "v_proj"], "out_proj")
        block = PreNormBlock(
            norm1=weights.norm(f"{at}.layer_norm1", eps),
            qkv=weights.linear(*(f"{at}.self_attn.{name}" for name in inputs)),
            out=weights.linear(f"{at}.self_attn.{output}"),
            norm2=weights.norm(f"{at}.layer_norm2", eps),
            up=weights.linear(f"{at}.mlp.fc1", gelu=config.get("hidden_act", "gelu_pytorch_tanh")),
            down=weights.linear(f"{at}.mlp.fc2"),
            heads=config.get("num_attention_heads", 12),
            dtype=weights.fast,
        )
        blocks.append(block)
    return blocks


def run(layers: Sequence[Layer], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x


def remember(past: dict[int, Tensor], layer: int, keys_and_values: Tensor) -> Tensor:
    """Append [2, B, T, heads, d] to a layer's earlier keys and values, and return them all."""
    past[layer] = torch.cat([past[layer], keys_and_values], 2) if layer in past else keys_and_values
    return past[layer]
