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

from knowsight.pretrained.weights import Layer, Weights


def split_heads(x: Tensor, parts: int, heads: int, dtype: torch.dtype) -> Tensor:
    """[B, T, parts * heads * d] -> [parts, B, heads, T, d]."""
    x = x.view(*x.shape[:2], parts, heads, -1).permute(2, 0, 3, 1, 4)
    return x.to(dtype, memory_format=torch.contiguous_format)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None) -> Tensor:
    """Attention of [B, heads, T, d] over [B, heads, S, d], as [B, T, heads * d].

    There may be fewer heads of keys and values, each shared by a group. `mask` [T, S] is true where allowed.
    """
    if query.is_cpu and query.dtype == torch.bfloat16:
        # On the CPU the fused kernel multiplies in float32, and takes more than twice as long as this.
        logits = (query * query.shape[-1] ** -0.5).reshape(*key.shape[:2], -1, key.shape[3]) @ key.mT
        if mask is not None:
            logits.view(-1, *mask.shape).add_(mask.to(query.dtype).log())
        mixed = (logits.softmax(-1) @ value).view(query.shape)
    else:
        mixed = F.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True)
    return mixed.transpose(1, 2).flatten(2)


def gelu(weights: Weights, name: str) -> Layer:
    """The named GELU. Its tanh form is slow on a CPU and differs by less than int8's rounding."""
    if name == "gelu" or weights.precision == "int8":
        return F.gelu
    return lambda x: F.gelu(x, approximate="tanh")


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
    out: Layer
    norm2: Layer
    up: Layer
    activation: Layer
    down: Layer
    heads: int
    dtype: torch.dtype

    def __call__(self, x: Tensor) -> Tensor:
        """[B, T, D] -> [B, T, D]."""
        query, key, value = split_heads(self.qkv(self.norm1(x)), 3, self.heads, self.dtype)
        x = self.out(attend(query, key, value)).add_(x)
        return self.down(self.activation(self.up(self.norm2(x)))).add_(x)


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
            up=weights.linear(f"{at}.mlp.fc1"),
            activation=gelu(weights, config.get("hidden_act", "gelu_pytorch_tanh")),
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
    """Append [2, B, heads, T, d] to a layer's earlier keys and values, and return them all."""
    past[layer] = torch.cat([past[layer], keys_and_values], 3) if layer in past else keys_and_values
    return past[layer]
