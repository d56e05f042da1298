"""BERT, with the cross-attention that BLIP adds to it."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from knowsight.pretrained.layers import attend, remember, split_heads
from knowsight.pretrained.weights import Weights


class _Block:
    def __init__(self, weights: Weights, at: str, eps: float) -> None:
        self.qkv = weights.linear(*(f"{at}.attention.self.{name}" for name in ("query", "key", "value")))
        self.out = weights.linear(f"{at}.attention.output.dense")
        self.norm = weights.norm(f"{at}.attention.output.LayerNorm", eps)
        if f"{at}.crossattention.self.query.weight" in weights:
            self.cross_query = weights.linear(f"{at}.crossattention.self.query")
            self.cross_kv = weights.linear(f"{at}.crossattention.self.key", f"{at}.crossattention.self.value")
            self.cross_out = weights.linear(f"{at}.crossattention.output.dense")
            self.cross_norm = weights.norm(f"{at}.crossattention.output.LayerNorm", eps)
        self.up = weights.linear(f"{at}.intermediate.dense", gelu="gelu")
        self.down = weights.linear(f"{at}.output.dense")
        self.last_norm = weights.norm(f"{at}.output.LayerNorm", eps)


class Bert:
    """The network whose parameters' names start with `prefix`."""

    def __init__(self, weights: Weights, prefix: str, config: Mapping[str, Any]) -> None:
        eps = config["layer_norm_eps"]
        self.heads = config["num_attention_heads"]
        self.dtype = weights.fast
        self.words = weights.table(f"{prefix}embeddings.word_embeddings.weight")
        self.positions = weights.tensor(f"{prefix}embeddings.position_embeddings.weight")
        if (segments := f"{prefix}embeddings.token_type_embeddings.weight") in weights:
            self.positions = self.positions + weights.tensor(segments)[0]
        self.norm = weights.norm(f"{prefix}embeddings.LayerNorm", eps)
        self.blocks = [_Block(weights, f"{prefix}encoder.layer.{n}", eps) for n in range(config["num_hidden_layers"])]

    def memory(self, states: Tensor) -> list[Tensor]:
        """Each block's keys and values [2, B, S, heads, d] for the states [B, S, D] that it attends across to."""
        return [split_heads(block.cross_kv(states), 2, self.heads) for block in self.blocks]

    def __call__(
        self,
        tokens: Tensor,
        positions: Tensor | None = None,
        mask: Tensor | None = None,
        memory: Sequence[Tensor] = (),
        past: dict[int, Tensor] | None = None,
        memory_mask: Tensor | None = None,
    ) -> Tensor:
        """Tokens [B, T] -> states [B, T, D]. `past` holds earlier tokens' keys and values, and gains these tokens'."""
        placed = self.positions[: tokens.shape[1]] if positions is None else self.positions[positions]
        x = self.norm(self.words[tokens] + placed)
        for n, block in enumerate(self.blocks):
            qkv = split_heads(block.qkv(x), 3, self.heads)
            key, value = qkv[1:] if past is None else remember(past, n, qkv[1:])
            x = block.norm(block.out(attend(qkv[0], key, value, self.dtype, mask), x))
            if memory:
                query = split_heads(block.cross_query(x), 1, self.heads)[0]
                x = block.cross_norm(
                    block.cross_out(attend(query, memory[n][0], memory[n][1], self.dtype, memory_mask), x)
                )
            x = block.last_norm(block.down(block.up(x), x))
        return x
