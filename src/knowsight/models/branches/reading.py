"""What the text and paths branches share: a frozen encoder's view of a question, and a trained summary of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from knowsight.answer import Seen
from knowsight.files import digest
from knowsight.models.base import Query
from knowsight.perception.symbols import seen
from knowsight.pretrained.minilm import text_encoder


@dataclass(frozen=True)
class Reading:
    """A question and its photo's symbols, through the frozen encoder."""

    states: Tensor  # [word pieces, E] float16
    symbols: tuple[Seen, ...]
    symbol_vectors: Tensor  # [symbols, E] float16


def read(query: Query, encoder_name: str) -> Reading:
    """Branches that are prepared one after the other get the same reading, computed once."""
    encoder, scene = text_encoder(encoder_name), query.scene
    asked = (encoder.key, query.question, query.knowledge.graphs)
    if scene.memo.get("reading", [None])[0] != asked:

        def encode() -> dict[str, Tensor]:
            return {"states": encoder.states([query.question])[0].half()}

        features = (
            scene.store.fetch(f"{encoder.key}-states", digest(query.question), encode) if scene.store else encode()
        )
        symbols = seen(scene, query.knowledge)
        vectors = encoder.word_vectors([symbol.concept for symbol in symbols]).half()
        scene.memo["reading"] = asked, Reading(features["states"], symbols, vectors)
    return scene.memo["reading"][1]


def padded(rows: Sequence[Tensor], device: torch.device) -> tuple[Tensor, Tensor]:
    """Rows of different lengths as [B, longest, ...] in float32, and the mask [B, longest] of the real ones."""
    lengths = torch.tensor([len(row) for row in rows], device=device)
    batch = pad_sequence(list(rows), batch_first=True).to(device).float()
    return batch, torch.arange(batch.shape[1], device=device) < lengths[:, None]


class Summariser(nn.Module):
    """One vector for the question, and one for the symbols that it draws attention to."""

    def __init__(self, encoder_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.word_attention = nn.Linear(encoder_width, 2)
        self.question = nn.Linear(3 * encoder_width, width)
        self.symbol = nn.Linear(encoder_width, width)
        self.symbol_query = nn.Linear(width, width)
        self.sharpness = nn.Parameter(torch.ones(()))
        self.dropout = nn.Dropout(dropout)

    def forward(self, readings: Sequence[Reading]) -> tuple[Tensor, Tensor, Tensor]:
        """The question [B, W], the scene [B, W], and the attention [B, symbols] that made the latter."""
        device = self.sharpness.device
        states, real = padded([reading.states for reading in readings], device)
        focus = F.pad(self.word_attention(states), (1, 0)).masked_fill(~real[..., None], -torch.inf).softmax(1)
        pooled = F.layer_norm(focus.mT @ states, states.shape[-1:])
        question = self.question(self.dropout(pooled.flatten(1)))

        vectors, real = padded([reading.symbol_vectors for reading in readings], device)
        sureness = [torch.tensor([symbol.confidence for symbol in reading.symbols]) for reading in readings]
        symbols = self.symbol(self.dropout(vectors * vectors.shape[-1] ** 0.5))
        fit = (symbols @ self.symbol_query(question)[..., None])[..., 0] / symbols.shape[-1]
        fit = fit + self.sharpness * padded(sureness, device)[0].clamp_min(1e-4).log()
        attention = fit.masked_fill(~real, -1e4).softmax(1) * real
        return question, (attention[:, None] @ F.gelu(symbols))[:, 0], attention
