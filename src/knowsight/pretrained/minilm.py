"""A frozen sentence encoder: MiniLM, or any other checkpoint of BERT's shape."""

from collections.abc import Sequence
from itertools import accumulate, chain
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from knowsight.devices import Precision
from knowsight.pretrained.bert import Bert
from knowsight.pretrained.hub import Checkpoint, shared
from knowsight.pretrained.weights import Weights

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH_TOKENS = 2048


def padded_tokens(tokens: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """Texts' tokens as [n, longest], and the mask of the real ones."""
    lengths, longest = torch.tensor([len(row) for row in tokens]), max(map(len, tokens))
    rows = [[*row, *[0] * (longest - len(row))] for row in tokens]
    return torch.tensor(rows), torch.arange(longest) < lengths[:, None]


class TextEncoder:
    """By default in float32 everywhere, so that heads trained on its outputs see the same ones on every machine."""

    def __init__(self, name: str, adapter: Path | None = None, precision: Precision | None = "float32") -> None:
        """`adapter` holds low-rank changes to the weights. Without a `precision`, it runs in the fastest."""
        checkpoint = Checkpoint(name)
        config = checkpoint.config()
        self.width: int = config["hidden_size"]
        self.tokenizer = checkpoint.tokenizer()
        with Weights(checkpoint, "text", precision, adapter) as weights:
            self.key = checkpoint.key + weights.tuning
            self.bert = Bert(weights, "", config)

    @torch.no_grad()
    def states(self, texts: Sequence[str]) -> list[Tensor]:
        """The last layer for each text, [word pieces, width] on the CPU, with [CLS] and [SEP].

        Texts of like length share a batch. One that outruns the positions is read in windows.
        """
        size = len(self.bert.positions)
        windows = [
            (text, encoding.ids[start : start + size])
            for text, encoding in enumerate(self.tokenizer.encode_batch_fast(list(texts)))
            for start in range(0, len(encoding), size)
        ]
        windows.sort(key=lambda window: -len(window[1]))
        states: list[list[Tensor]] = [[] for _ in texts]
        start = 0
        while start < len(windows):
            longest = len(windows[start][1])
            batch = windows[start : start + max(1, _BATCH_TOKENS // longest)]
            batch = [window for window in batch if len(window[1]) > 0.6 * longest - 2]
            tokens, real = (part.to(self.bert.words.device) for part in padded_tokens([ids for _, ids in batch]))
            for (text, ids), state in zip(batch, self.bert(tokens, mask=real[:, None, None]).cpu(), strict=True):
                states[text].append(state[: len(ids)])
            start += len(batch)
        return [torch.cat(parts) for parts in states]

    def embed(self, texts: Sequence[str]) -> Tensor:
        """[n, width] unit vectors: the mean of the last layer."""
        if not texts:
            return torch.empty(0, self.width)
        return F.normalize(torch.stack([state.mean(0) for state in self.states(texts)]), dim=-1)

    @torch.no_grad()
    def word_vectors(self, texts: Sequence[str]) -> Tensor:
        """[n, width] unit vectors: the mean of the word pieces' input embeddings. Microseconds a text."""
        if not texts:
            return torch.empty(0, self.width)
        tokens = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)]
        table = self.bert.words
        flat = torch.tensor(list(chain.from_iterable(tokens)), dtype=torch.long, device=table.device)
        starts = torch.tensor([0, *accumulate(map(len, tokens[:-1]))], device=table.device)
        return F.normalize(F.embedding_bag(flat, table, starts).float(), dim=-1).cpu()


_load = shared(TextEncoder)


def text_encoder(name: str = MINILM) -> TextEncoder:
    return _load(name)
