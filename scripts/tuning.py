"""Train low-rank adapters (Hu et al. 2021), which `pretrained.weights.Weights` adds to a frozen model."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import BertModel

from knowsight import devices
from knowsight.models.folder import write_tensors
from knowsight.pretrained.hub import Checkpoint
from knowsight.pretrained.minilm import MINILM, padded_tokens
from knowsight.progress import track

T = TypeVar("T")
Adapters = dict[str, tuple[nn.Parameter, nn.Parameter]]
"""By a linear map's name, the factors down [rank, inputs] and up [outputs, rank] of the change to it."""
RANK, GAIN = 16, 2.0
HEAD_RATE = 3e-2
"""High, as the head reads unit vectors. If it lags, the encoder learns the prior by giving all texts one vector."""


class Tuner(nn.Module):
    """MiniLM with adapters, and a linear head over its sentence vectors."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        checkpoint = Checkpoint(MINILM)
        self.tokenizer = checkpoint.tokenizer()
        self.dtype = torch.bfloat16 if devices.has_bfloat16() else torch.float32
        settings = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0, "add_pooling_layer": False}
        self.bert = BertModel.from_pretrained(
            checkpoint.folder(), dtype=self.dtype, attn_implementation="eager", **settings
        ).requires_grad_(False)
        self.head = nn.Linear(self.bert.config.hidden_size, outputs)
        nn.init.zeros_(self.head.weight)
        self.adapters: Adapters = {}
        for name, layer in self.bert.named_modules():
            if isinstance(layer, nn.Linear):
                down = nn.Parameter(torch.randn(RANK, layer.in_features) / (3 * layer.in_features) ** 0.5)
                self.adapters[name] = down, nn.Parameter(torch.zeros(layer.out_features, RANK))
                layer.register_forward_hook(self._hook(*self.adapters[name]))

    def _hook(self, down: Tensor, up: Tensor) -> Callable[..., Tensor]:
        def add(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
            low = inputs[0].flatten(0, 1) @ down.to(self.dtype).T
            return torch.addmm(output.flatten(0, 1), low, up.to(self.dtype).T, alpha=GAIN).view_as(output)

        return add

    def forward(self, texts: Sequence[str]) -> Tensor:
        """[n, D] unit vectors."""
        tokens, real = padded_tokens([encoding.ids for encoding in self.tokenizer.encode_batch_fast(list(texts))])
        states = self.bert(tokens, real).last_hidden_state.float()
        return F.normalize((states * real[..., None]).sum(1), dim=-1)


def fit(
    adapters: Adapters,
    epochs: Sequence[list[T]],
    loss: Callable[[T], Tensor],
    rate: float,
    head: nn.Module | None = None,
) -> None:
    """Each epoch is a list of batches."""
    low = list(dict.fromkeys(part for pair in adapters.values() for part in pair))
    groups = [{"params": low}, {"params": list(head.parameters()) if head else [], "weight_decay": 0.0}]
    optimiser = torch.optim.AdamW(groups, fused=True)
    steps = [batch for batches in epochs for batch in random.Random(0).sample(batches, len(batches))]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [rate, HEAD_RATE], len(steps), pct_start=0.08, anneal_strategy="linear", cycle_momentum=False
    )
    for batch in track(steps, "Tuning"):
        optimiser.zero_grad()
        loss(batch).backward()
        nn.utils.clip_grad_norm_(low, 1.0, error_if_nonfinite=True)
        optimiser.step()
        schedule.step()


def save(adapters: Adapters, path: Path, **more: Tensor) -> None:
    for name, (down, up) in adapters.items():
        more |= {f"{name}.down": down.half(), f"{name}.up": (GAIN * up).half()}
    write_tensors(more, path)


def by_length(items: Sequence[T], length: Callable[[T], int], size: int, seed: int) -> list[list[T]]:
    """Batches of about one length, so that little is padding."""
    ordered = sorted(random.Random(seed).sample(list(items), len(items)), key=length)
    return [ordered[start : start + size] for start in range(0, len(ordered), size)]
