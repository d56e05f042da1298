"""The text branch: a classifier over the training answers that reads the question and the names of the things seen."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from knowsight.models.base import (
    PROPOSALS,
    Assets,
    Branch,
    BranchConfig,
    Credits,
    Evidence,
    Query,
    Scores,
    Vocabulary,
    vqa_loss,
)
from knowsight.models.branches.reading import Reading, Summariser, read
from knowsight.pretrained.minilm import MINILM, text_encoder
from knowsight.text import answer_key


class TextConfig(BranchConfig):
    kind: Literal["text"] = "text"
    encoder: str = MINILM
    width: int = Field(384, gt=0)
    answer_width: int = Field(192, gt=0)
    dropout: float = Field(0.3, ge=0, lt=1)

    def build(self, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]) -> Branch:
        return TextBranch(self, vocabulary)


class _Item(NamedTuple):
    reading: Reading
    symbols: list[int]  # the column of each symbol, or -1 where it is no answer
    words: list[int]  # the same for the question's words
    question: str
    choices: tuple[str, ...]


class TextBranch(Branch):
    def __init__(self, config: TextConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary
        self.embedding_width = config.answer_width
        width = config.width
        self.summarise = Summariser(text_encoder(config.encoder).width, width, config.dropout)
        self.join = nn.Sequential(
            nn.Dropout(config.dropout), nn.Linear(3 * width, config.answer_width), nn.LayerNorm(config.answer_width)
        )
        self.answers = nn.Linear(config.answer_width, len(vocabulary))
        self.copy = nn.Linear(width, 3)
        nn.init.constant_(self.answers.bias, -7.0)

    def start_training(self) -> None:
        """Answers start where their meanings lie, so that a rare one shares what its neighbours learn."""
        meanings = text_encoder(self.config.encoder).embed(self.vocabulary.answers)
        axes = torch.linalg.svd(meanings - meanings.mean(0), full_matrices=False).Vh[: self.config.answer_width]
        self.answers.weight.data[:, : len(axes)] = (meanings - meanings.mean(0)) @ axes.T

    def prepare(self, query: Query) -> _Item:
        reading, index = read(query, self.config.encoder), self.vocabulary.index
        symbols = [index.get(answer_key(symbol.concept), -1) for symbol in reading.symbols]
        words = list({index.get(word, -1) for word in answer_key(query.question).split()})
        return _Item(reading, symbols, words, query.question, query.choices)

    def forward(self, items: Sequence[_Item], earlier: Mapping[str, Scores]) -> Scores:
        question, scene, attention = self.summarise([item.reading for item in items])
        hidden = F.gelu(question)
        embedding = self.join(torch.cat([hidden, scene, hidden * scene], 1))
        # Many answers are a thing seen or a word of the question: the question says how much that counts.
        seen, attended, mentioned = self.copy(hidden)[..., None].float().unbind(1)
        symbols, words = self._columns([item.symbols for item in items]), self._columns([item.words for item in items])
        bonus = torch.zeros(len(items), len(self.vocabulary) + 1, device=self.device)
        bonus = bonus.scatter_add(1, symbols, seen + attended * attention.float())
        bonus = bonus.scatter_add(1, words, mentioned.expand_as(words))
        logits = self.answers(embedding) + bonus[:, 1:]
        scores = Scores(
            [self.vocabulary.answers] * len(items), logits, embedding, questions=[item.question for item in items]
        )
        if any(item.choices for item in items):
            scores.proposed = [item.choices or scores.proposals(row, PROPOSALS) for row, item in enumerate(items)]
        return scores

    def loss(self, scores: Scores, credits: Sequence[Credits]) -> Tensor:
        """The VQA loss, which makes logits mean credit, and a softmax loss, which ranks in far fewer steps."""
        targets = self.vocabulary.targets(credits).to(self.device)
        ranking = -(targets * scores.logits.float().log_softmax(1)).sum() / len(targets)
        return 0.25 * vqa_loss(scores.logits, targets) + ranking

    def explain(self, item: _Item, scores: Scores, row: int, answer: str) -> Evidence:
        return Evidence(seen=item.reading.symbols)

    def _columns(self, rows: Sequence[list[int]]) -> Tensor:
        """[B, longest] columns shifted by one; column 0 takes the padding and the non-answers."""
        longest = max(map(len, rows))
        filled = [row + [-1] * (longest - len(row)) for row in rows]
        return torch.tensor(filled, dtype=torch.long, device=self.device) + 1
