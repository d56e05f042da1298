"""A range of BERT's layers, to be trained. Tokens are packed end to end, so padding costs attention alone."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from knowsight.errors import KnowsightError
from knowsight.ops.linear import Linear
from knowsight.pretrained.hub import Checkpoint

Activation = Literal["relu", "gelu"]


def _pretrained(checkpoint: Checkpoint, prefix: str, names: Mapping[str, Sequence[str]]) -> dict[str, Tensor]:
    """A state dict in which each of our modules joins the checkpoint's modules of the given names."""
    with safe_open(checkpoint.file("model.safetensors"), "pt") as source:
        stored = {
            key.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): key
            for key in list(source.keys())
        }
        if missing := [name for own in names.values() for name in own if f"{prefix}.{name}.weight" not in stored]:
            raise KnowsightError(f"{checkpoint.name} is not a BERT model: it has no {prefix}.{missing[0]}")
        return {
            f"{ours}.{part}": torch.cat([source.get_tensor(stored[f"{prefix}.{name}.{part}"]) for name in theirs])
            for ours, theirs in names.items()
            for part in ("weight", "bias")
            if f"{prefix}.{theirs[0]}.{part}" in stored
        }


class Embeddings(nn.Module):
    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        width = config["hidden_size"]
        self.words = nn.Embedding(config["vocab_size"], width)
        self.positions = nn.Embedding(config["max_position_embeddings"], width)
        self.segments = nn.Embedding(config["type_vocab_size"], width)
        self.norm = nn.LayerNorm(width, config["layer_norm_eps"])

    def load(self, checkpoint: Checkpoint) -> None:
        names = {"words": "word_embeddings", "positions": "position_embeddings", "segments": "token_type_embeddings"}
        sources = {ours: [theirs] for ours, theirs in {**names, "norm": "LayerNorm"}.items()}
        self.load_state_dict(_pretrained(checkpoint, "embeddings", sources))

    def forward(self, texts: Sequence[Tensor]) -> Tensor:
        """Each text's token ids -> [tokens, width]. Tokens past the last position share it."""
        device = self.norm.weight.device
        places = torch.cat([torch.arange(len(text)) for text in texts]).clamp(max=self.positions.num_embeddings - 1)
        placed = self.positions(places.to(device)) + self.segments.weight[0]
        return self.norm(self.words(torch.cat(list(texts)).to(device)) + placed)


class Block(nn.Module):
    def __init__(self, config: Mapping[str, Any], activation: Activation, dropout: float) -> None:
        super().__init__()
        width, inner, eps = config["hidden_size"], config["intermediate_size"], config["layer_norm_eps"]
        self.heads, self.activation, self.dropout = config["num_attention_heads"], activation, nn.Dropout(dropout)
        self.qkv, self.out, self.norm = Linear(width, 3 * width), Linear(width, width), nn.LayerNorm(width, eps)
        self.up, self.down, self.last_norm = Linear(width, inner), Linear(inner, width), nn.LayerNorm(width, eps)

    def load(self, checkpoint: Checkpoint, layer: int) -> None:
        names = {
            "qkv": [f"attention.self.{name}" for name in ("query", "key", "value")],
            "out": ["attention.output.dense"],
            "norm": ["attention.output.LayerNorm"],
            "up": ["intermediate.dense"],
            "down": ["output.dense"],
            "last_norm": ["output.LayerNorm"],
        }
        self.load_state_dict(_pretrained(checkpoint, f"encoder.layer.{layer}", names))

    def forward(self, x: Tensor, present: Tensor, places: Tensor) -> Tensor:
        """[tokens, width] -> the same. `places` are the tokens' positions in the flattened [B, T] `present`."""
        packed = self.qkv(x)
        padded = packed.new_zeros(present.numel(), packed.shape[1]).index_copy_(0, places, packed)
        query, key, value = padded.view(*present.shape, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, present[:, None, None])
        mixed = mixed.transpose(1, 2).reshape(present.numel(), -1).index_select(0, places)
        x = self.norm(x + self.dropout(self.out(mixed)))
        return self.last_norm(x + self.dropout(self.down(getattr(F, self.activation)(self.up(x)))))


class Layers(nn.ModuleDict):
    """BERT's layers with these numbers. One past the checkpoint's last is new: narrow, and at first only a norm."""

    def __init__(self, config: Mapping[str, Any], numbers: range, activation: Activation, dropout: float) -> None:
        super().__init__()
        self.pretrained = config["num_hidden_layers"]
        narrow = {**config, "intermediate_size": config["hidden_size"]}
        for number in numbers:
            self[str(number)] = block = Block(config if number < self.pretrained else narrow, activation, dropout)
            for parameter in (*block.out.parameters(), *block.down.parameters()):
                nn.init.zeros_(parameter)

    def load(self, checkpoint: Checkpoint) -> None:
        for number, block in self.items():
            assert isinstance(block, Block)
            if int(number) < self.pretrained:
                block.load(checkpoint, int(number))

    def forward(self, x: Tensor, lengths: Sequence[int]) -> Tensor:
        """[tokens, width] of sequences with these lengths, end to end -> the same."""
        present = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        places = present.flatten().nonzero()[:, 0].to(x.device)
        for block in self.values():
            x = block(x, present.to(x.device), places)
        return x
