"""The second paper's fusion: the question weighs the branches' embeddings, and one classifier answers from the sum."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from knowsight.errors import KnowsightError
from knowsight.models.base import Branch, Credits, Fusion, FusionConfig, Scores, Vocabulary, vqa_loss
from knowsight.models.branches.question import AnswerHead, LstmBranch
from knowsight.text import answer_key

_NEVER = -1e4
"""Stands in for the log-odds of an answer out of reach, where -inf would give gradients of NaN."""


class EmbeddingGateConfig(FusionConfig):
    kind: Literal["embedding_gate"] = "embedding_gate"
    dropout: float = Field(0.1, ge=0, lt=1)

    def build(self, vocabulary: Vocabulary, branches: Mapping[str, Branch]) -> Fusion:
        return EmbeddingGate(self, vocabulary, branches)


class EmbeddingGate(Fusion):
    """a = softmax(W q) from the LSTM's question vector q, and E = sum_k a_k E_k.

    The first branch with an LSTM gives q and the width of E; an embedding of another width or kind is projected.
    A branch with candidates of its own, such as the knowledge paths, also adds a_k times its odds to each of
    them, so a new fact can give an answer that the classifier has never heard of.
    """

    def __init__(self, config: EmbeddingGateConfig, vocabulary: Vocabulary, branches: Mapping[str, Branch]) -> None:
        super().__init__()
        readers = {name: branch for name, branch in branches.items() if isinstance(branch, LstmBranch)}
        if not readers:
            raise KnowsightError("the embedding gate needs a branch with an LSTM: xnm, coattention or question")
        if bare := [name for name, branch in branches.items() if not branch.embedding_width]:
            raise KnowsightError(f"the embedding gate cannot weigh {bare[0]}, which has no embedding")
        self.guide, guide = next(iter(readers.items()))
        self.names, self.vocabulary, width = list(branches), vocabulary, guide.embedding_width
        self.gate = nn.Linear(guide.question_width, len(branches))
        self.projections = nn.ModuleList(
            nn.Identity()
            if name in readers and branch.embedding_width == width
            else nn.Sequential(nn.Linear(branch.embedding_width, width), nn.LayerNorm(width))
            for name, branch in branches.items()
        )
        self.head = AnswerHead(width, vocabulary, config.dropout)

    def forward(self, scores: Mapping[str, Scores]) -> Scores:
        present = [self.names.index(name) for name in scores]
        log_gate = self.gate(scores[self.guide].trace.question.vector).float()[:, present].log_softmax(1)
        parts = [
            self.projections[at](part.embedding).float() for at, part in zip(present, scores.values(), strict=True)
        ]
        gate = log_gate.exp()
        fused = self.head((gate[..., None] * torch.stack(parts, 1)).sum(1), None)
        fused.weights = gate[:, None].expand(-1, len(self.vocabulary), -1)
        for at, part in enumerate(scores.values()):
            if any(row is not self.vocabulary.answers for row in part.answers):
                fused = self._add_candidates(fused, part, at, log_gate[:, at])
        return fused

    def loss(self, fused: Scores, credits: Sequence[Credits]) -> Tensor:
        """L_aF, which joins the branches' own losses."""
        targets = torch.zeros(fused.logits.shape)
        targets[:, : len(self.vocabulary)] = self.vocabulary.targets(credits)
        for row, (answers, earned) in enumerate(zip(fused.answers, credits, strict=True)):
            for column in range(len(self.vocabulary), len(answers)):
                targets[row, column] = earned.get(answer_key(answers[column]), 0.0)
        return vqa_loss(fused.logits, targets)

    def _add_candidates(self, fused: Scores, part: Scores, at: int, log_weight: Tensor) -> Scores:
        """Add branch `at`'s weighted odds. A candidate outside the vocabulary gets a column after it."""
        assert fused.weights is not None
        answers, columns = [], torch.zeros(part.logits.shape, dtype=torch.long)
        for row, (known, offered) in enumerate(zip(fused.answers, part.answers, strict=True)):
            beyond = {answer_key(answer): answer for answer in [*known[len(self.vocabulary) :], *offered]}
            beyond = {key: answer for key, answer in beyond.items() if key not in self.vocabulary.index}
            index = ChainMap(
                {key: column for column, key in enumerate(beyond, len(self.vocabulary))}, self.vocabulary.index
            )
            columns[row, : len(offered)] = torch.tensor([index[answer_key(answer)] for answer in offered])
            answers.append([*self.vocabulary.answers, *beyond.values()])
        added = max(map(len, answers)) - fused.logits.shape[1]
        before = nn.functional.pad(fused.logits.float(), (0, added), value=_NEVER).clamp_min(_NEVER)
        offers = (part.logits.float() + log_weight[:, None]).clamp_min(_NEVER)
        offers = torch.full_like(before, _NEVER).scatter_reduce(1, columns.to(before.device), offers, "amax")
        logits = torch.logaddexp(before, offers)
        share = (offers - logits).exp()[..., None]
        weights = torch.cat([fused.weights, fused.weights[:, :1].expand(-1, added, -1)], 1) * (1 - share)
        weights = weights + share * torch.eye(weights.shape[2], device=share.device)[at]
        return Scores(answers, logits.masked_fill(logits < _NEVER / 2, -torch.inf), fused.embedding, weights)
