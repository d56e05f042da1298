"""Vectors for the concepts and relations that paths meet, made from their text as they are met."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from knowsight.knowledge.view import Knowledge
from knowsight.pretrained.minilm import TextEncoder
from knowsight.text import answer_key, concept_key, key_id

_CAPACITY = 200_000


@lru_cache(maxsize=1 << 16)
def answer_id(text: str) -> int:
    """Equal for the spellings of one answer."""
    return key_id(answer_key(text))


class Lexicon:
    """Remembers up to `_CAPACITY` texts, then starts afresh."""

    def __init__(self, encoder: TextEncoder) -> None:
        self._encoder = encoder
        self._rows: dict[Hashable, int] = {}
        self._vectors = torch.empty(0, encoder.width)
        self._answers = np.empty(0, np.int64)

    def concepts(self, ids: np.ndarray, knowledge: Knowledge) -> tuple[Tensor, np.ndarray]:
        """For distinct concept ids: their vectors [n, E], and the ids [n] of the answers that they spell."""
        rows = self._find(ids.tolist(), knowledge.names)
        return self._vectors[torch.from_numpy(rows)], self._answers[rows]

    def relations(self, indices: np.ndarray, knowledge: Knowledge) -> Tensor:
        """[n, E] for distinct indices into `knowledge.relations`."""
        rows = self._find([knowledge.relations[index] for index in indices.tolist()], list)
        return self._vectors[torch.from_numpy(rows)]

    def _find(self, keys: Sequence[Hashable], spell: Callable[[list], list[str]]) -> np.ndarray:
        if len(self._rows) > _CAPACITY:
            self._rows.clear()
        if missing := list(dict.fromkeys(key for key in keys if key not in self._rows)):
            texts, start, stop = spell(missing), len(self._rows), len(self._rows) + len(missing)
            if stop > len(self._answers):
                self._vectors = torch.cat([self._vectors, torch.empty(stop, self._encoder.width)])
                self._answers = np.concatenate([self._answers, np.empty(stop, np.int64)])
            # By its key, a concept has one vector however a graph spells it.
            self._vectors[start:stop] = self._encoder.word_vectors([concept_key(text) for text in texts])
            self._answers[start:stop] = [answer_id(text) for text in texts]
            self._rows.update(zip(missing, range(start, stop), strict=True))
        return np.fromiter(map(self._rows.__getitem__, keys), np.int64, len(keys))
