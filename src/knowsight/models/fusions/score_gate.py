"""A gate over scores: the question, and how strong the evidence is, decide how much each branch counts.

    support_b(c) = a rising function of branch b's logit for candidate c, zero where it has none
    u(c)         = sum over b of gate_b(question, c) * support_b(c) + fit(question, c)
    logit(c)     = a * u(c) - b * log sum over c' of exp u(c') + offset

The gate is positive and never reads the graph's scores, so more evidence from facts never lowers an answer. A
branch's weight in an answer is its part of the sum.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from knowsight.models.base import Branch, Credits, Fusion, FusionConfig, Scores, Vocabulary, vqa_loss
from knowsight.models.fusions.ballots import TRAITS, Ballot, Clerk

_KNOTS = (-12.0, -9.0, -6.5, -4.5, -3.0, -1.5, 0.0, 2.0, 5.0)


class ScoreGateConfig(FusionConfig):
    kind: Literal["score_gate"] = "score_gate"
    guides: tuple[str, ...] = ("text", "blip")
    """The branches whose scores the gate reads. They should answer every question and use no graph."""
    width: int = Field(16, gt=0)
    caution: float = Field(0.3, ge=0)
    """The penalty that keeps the question's say in the weights small."""

    def build(self, vocabulary: Vocabulary, branches: Mapping[str, Branch]) -> Fusion:
        return ScoreGate(self, vocabulary, branches)


class ScoreGate(Fusion):
    stacked = True

    def __init__(self, config: ScoreGateConfig, vocabulary: Vocabulary, branches: Mapping[str, Branch]) -> None:
        super().__init__()
        self.config, self.clerk = config, Clerk(vocabulary, branches)
        self.guides = [at for at, name in enumerate(branches) if name in config.guides]
        self.frozen = [not branch.learns for branch in branches.values()]
        count = len(branches)
        self.slopes = nn.Parameter(torch.full((count, len(_KNOTS) - 1), -1.8))
        self.by_question = nn.Parameter(torch.zeros(self.clerk.question_width, count))
        self.hidden = nn.Linear(TRAITS + 3 * len(self.guides), config.width)
        self.by_candidate = nn.Parameter(torch.zeros(config.width, count + 1))
        self.fit = nn.Parameter(torch.zeros(TRAITS + len(self.guides)))
        self.stand_in = nn.Parameter(torch.zeros(()))
        self.scale = nn.Parameter(torch.tensor([1.0, 0.8, -0.5]))

    def forward(self, scores: Mapping[str, Scores]) -> Scores:
        return self.fuse(self.prepare(scores))

    def prepare(self, scores: Mapping[str, Scores]) -> list[Ballot]:
        return [self.clerk.ballot(scores, row) for row in range(len(next(iter(scores.values())).logits))]

    def fuse(self, items: Sequence[Ballot]) -> Scores:
        device = self.slopes.device
        logits = pad_sequence([item.logits for item in items], True, -torch.inf).to(device)  # [B, C, N]
        traits, kinship = (
            pad_sequence([getattr(item, name) for item in items], True) for name in ("traits", "kinship")
        )
        real, knots = logits.isfinite().any(2), torch.tensor(_KNOTS, device=device)
        support = ((logits[..., None] - knots[:-1]).clamp_min(0).minimum(knots.diff()) * F.softplus(self.slopes)).sum(
            -1
        )

        read = logits[..., self.guides]
        about = torch.cat([traits, kinship[..., self.guides]], 2).to(device)
        strength = 2 * read.amax(1, keepdim=True).sigmoid().expand_as(read)
        opinion = self.hidden(torch.cat([about, read.clamp_min(-9) / 3 + 1, strength], 2)).tanh() @ self.by_candidate
        leaning = torch.stack([item.question for item in items]).to(device) @ self.by_question / 50
        # A pretrained model counts for more where another sits the question out.
        frozen = torch.tensor(self.frozen, device=device)
        alone = (frozen & ~logits.isfinite().any(1)).any(1, keepdim=True) * frozen * self.stand_in
        parts = support * ((leaning + alone)[:, None] + 0.1 * opinion[..., :-1]).exp()

        total = (parts.sum(2) + about @ self.fit + 0.3 * opinion[..., -1]).masked_fill(~real, -1e4)
        own, rivals, offset = self.scale
        fused = (own * total - rivals * total.logsumexp(1, keepdim=True) + offset).masked_fill(~real, -torch.inf)
        weights = F.normalize(parts[..., items[0].present] + 1e-9, p=1, dim=2)
        return Scores([item.answers for item in items], fused, weights=weights, trace=(total, leaning, items))

    def loss(self, fused: Scores, credits: Sequence[Credits]) -> Tensor:
        total, leaning, items = fused.trace
        rows = [
            torch.tensor([earned.get(key, 0.0) for key in item.keys] or [0.0])
            for item, earned in zip(items, credits, strict=True)
        ]
        targets = pad_sequence(rows, True).to(total.device)
        ranking = -(targets * total.log_softmax(1)).sum(1).mean()
        size = self.hidden.weight.square().sum() + self.by_candidate.square().sum()
        penalty = self.config.caution * leaning.square().sum(1).mean() + 1e-3 * size
        return ranking + 0.3 * vqa_loss(fused.logits, targets) + penalty
