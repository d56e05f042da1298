"""A gate over scores: the question, and how strong each branch's evidence is, decide how much each branch counts.

    support_b(c) = a rising function of branch b's logit for candidate c, zero where it has none
    u(c)         = sum over b of gate_b(question, strength of b) * support_b(c)
    logit(c)     = a * u(c) - b * log sum over c' of exp u(c') + offset(question)

Every term is positive, so more evidence from a branch never lowers an answer, and a branch's weight in an answer is
its part of u.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from knowsight.models.base import PROPOSALS, Branch, Credits, Fusion, FusionConfig, Scores, Vocabulary, vqa_loss
from knowsight.text import answer_key

_KNOTS = (-12.0, -9.0, -6.5, -4.5, -3.0, -1.5, 0.0, 2.0, 5.0)


class ScoreGateConfig(FusionConfig):
    kind: Literal["score_gate"] = "score_gate"
    caution: float = Field(0.3, ge=0)
    """The penalty that keeps the gate's weights near their mean over all questions."""

    def build(self, vocabulary: Vocabulary, branches: Mapping[str, Branch]) -> Fusion:
        return ScoreGate(self, vocabulary, branches)


@dataclass(frozen=True)
class Ballot:
    """One question's C candidates before the N branches."""

    answers: list[str]
    logits: Tensor  # [C, N], -inf where a branch has no score
    question: Tensor  # [D]
    present: list[int]  # the branches that took part


class ScoreGate(Fusion):
    stacked = True

    def __init__(self, config: ScoreGateConfig, vocabulary: Vocabulary, branches: Mapping[str, Branch]) -> None:
        super().__init__()
        self.config, self.vocabulary, self.names = config, vocabulary, list(branches)
        readers = [name for name, branch in branches.items() if branch.embedding_width and not branch.uses_graph]
        self.reader = readers[0] if readers else None
        self.width = branches[self.reader].embedding_width if self.reader else 1
        self.slopes = nn.Parameter(torch.full((len(branches), len(_KNOTS) - 1), -1.2))
        self.by_question = nn.Parameter(torch.zeros(self.width, len(branches) + 1))
        self.by_strength = nn.Parameter(torch.zeros(len(branches)))
        self.absent = nn.Parameter(torch.zeros(len(branches), len(branches) + 1))
        self.scale = nn.Parameter(torch.tensor([1.0, 0.8, -1.0]))

    def forward(self, scores: Mapping[str, Scores]) -> Scores:
        return self.fuse(self.prepare(scores))

    def prepare(self, scores: Mapping[str, Scores]) -> list[Ballot]:
        return [self._ballot(scores, row) for row in range(len(next(iter(scores.values())).logits))]

    def fuse(self, items: Sequence[Ballot]) -> Scores:
        device = self.slopes.device
        logits = pad_sequence([item.logits for item in items], True, -torch.inf).to(device)
        real = logits.isfinite().any(2)
        knots = torch.tensor(_KNOTS, device=device)
        climbed = (logits[..., None] - knots[:-1]).clamp_min(0).minimum(knots.diff())
        support = (climbed * F.softplus(self.slopes)).sum(-1)

        leaning = torch.stack([item.question for item in items]).to(device) @ self.by_question / self.width**0.5
        strength = logits.amax(1).sigmoid()
        shift = leaning + (~logits.isfinite().any(1)).float() @ self.absent
        parts = support * (shift[:, :-1] + self.by_strength * strength).exp()[:, None]
        total = parts.sum(2).masked_fill(~real, -1e4)
        own, rivals, offset = self.scale
        fused = own * total - rivals * total.logsumexp(1, keepdim=True) + offset + shift[:, -1:]
        weights = F.normalize(parts[..., items[0].present] + 1e-9, p=1, dim=2)
        answers = [item.answers for item in items]
        return Scores(answers, fused.masked_fill(~real, -torch.inf), weights=weights, trace=(total, leaning))

    def loss(self, fused: Scores, credits: Sequence[Credits]) -> Tensor:
        total, leaning = fused.trace
        rows = [
            torch.tensor([earned.get(answer_key(answer), 0.0) for answer in answers] or [0.0])
            for answers, earned in zip(fused.answers, credits, strict=True)
        ]
        targets = pad_sequence(rows, True).to(total.device)
        ranking = -(targets * total.log_softmax(1)).sum(1).mean()
        return vqa_loss(fused.logits, targets) + ranking + self.config.caution * leaning.square().sum(1).mean()

    def _ballot(self, scores: Mapping[str, Scores], row: int) -> Ballot:
        texts: dict[str, str] = {}
        for part in scores.values():
            for text in part.proposals(row, PROPOSALS):
                known = texts.get(key := answer_key(text))
                if known is None or (known == text.lower()):  # a graph knows the capitals of names
                    texts[key] = text
        logits = torch.full((max(len(texts), 1), len(self.names)), -torch.inf)
        for name, part in scores.items():
            answers = part.answers[row]
            shared = answers is self.vocabulary.answers
            index = self.vocabulary.index if shared else {answer_key(text): at for at, text in enumerate(answers)}
            found = [(at, index[key]) for at, key in enumerate(texts) if key in index]
            values = part.logits[row, [column for _, column in found]]
            logits[[at for at, _ in found], self.names.index(name)] = values.float().cpu()
            if part.judge and (new := [(at, text) for at, (key, text) in enumerate(texts.items()) if key not in index]):
                logits[[at for at, _ in new], self.names.index(name)] = part.judge(row, [text for _, text in new])
        embedding = scores[self.reader].embedding if self.reader else None
        question = torch.zeros(1) if embedding is None else F.layer_norm(embedding[row].float().cpu(), (self.width,))
        return Ballot(list(texts.values()), logits, question, [self.names.index(name) for name in scores])
