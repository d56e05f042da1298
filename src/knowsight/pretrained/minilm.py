"""A frozen sentence encoder: MiniLM, or any other checkpoint of BERT's shape."""

from collections.abc import Sequence
from itertools import accumulate, chain, groupby

import torch
from torch import Tensor
from torch.nn import functional as F

from knowsight.pretrained.bert import Bert
from knowsight.pretrained.hub import Checkpoint, shared
from knowsight.pretrained.weights import Weights

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_BATCH_TOKENS = 2048


class TextEncoder:
    """Runs in float32 everywhere, so that heads trained on its outputs see the same ones on every machine."""

    def __init__(self, name: str) -> None:
        checkpoint = Checkpoint(name)
        config = checkpoint.config()
        self.key = checkpoint.key
        self.width: int = config["hidden_size"]
        self.tokenizer = checkpoint.tokenizer()
        with Weights(checkpoint, "text", "float32") as weights:
            self.bert = Bert(weights, "", config)

    @torch.no_grad()
    def states(self, texts: Sequence[str]) -> list[Tensor]:
        """The last layer for each text, [word pieces, width] on the CPU, with [CLS] and [SEP].

        Texts of one length share a batch, so nothing is padded. One that outruns the positions is read in windows.
        """
        tokens = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(list(texts))]
        states = [torch.empty(0)] * len(texts)
        order = sorted(range(len(texts)), key=lambda at: len(tokens[at]))
        for length, group in groupby(order, lambda at: len(tokens[at])):
            for rows in torch.tensor(list(group)).split(max(1, _BATCH_TOKENS // length)):
                batch = torch.tensor([tokens[row] for row in rows.tolist()], device=self.bert.words.device)
                encoded = torch.cat([self.bert(window) for window in batch.split(len(self.bert.positions), 1)], 1)
                for row, state in zip(rows.tolist(), encoded.cpu(), strict=True):
                    states[row] = state
        return states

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
