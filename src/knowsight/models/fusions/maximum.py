"""KRISP's fusion: each answer takes the larger of its logits. With one branch, that branch's scores."""

from collections.abc import Mapping
from typing import Literal

import torch

from knowsight.models.base import Branch, Fusion, FusionConfig, Scores, Vocabulary


class MaximumConfig(FusionConfig):
    kind: Literal["maximum"] = "maximum"

    def build(self, vocabulary: Vocabulary, branches: Mapping[str, Branch]) -> Fusion:
        return Maximum()


class Maximum(Fusion):
    """The branches must score the same list of answers."""

    def forward(self, scores: Mapping[str, Scores]) -> Scores:
        parts = list(scores.values())
        logits, winner = torch.stack([part.logits.float() for part in parts], -1).max(-1)
        return Scores(parts[0].answers, logits, weights=torch.nn.functional.one_hot(winner, len(parts)).float())
