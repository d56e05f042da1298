"""The question alone: an LSTM over its words and a classifier. It is the baseline, and the region branches' base."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from knowsight.datasets.example import Example
from knowsight.models.base import (
    Assets,
    Branch,
    BranchConfig,
    Config,
    Credits,
    Query,
    Scores,
    TrainingData,
    Vocabulary,
    vqa_loss,
)
from knowsight.models.krisp.glove import glove_vectors
from knowsight.pretrained.minilm import text_encoder
from knowsight.text import words


class WordsConfig(Config):
    """How a question is read. The defaults are the paper's."""

    word_width: int = Field(300, gt=0)
    question_width: int = Field(1024, gt=0, multiple_of=2)
    """The LSTM's two directions together."""
    word_vectors: str = "encoder"
    """What the word vectors start from: `encoder` (MiniLM's), `random`, or the path of a GloVe file."""


@dataclass(frozen=True)
class Question:
    """B questions of up to L words, as read."""

    mask: Tensor
    """[B, L] true at words."""
    words: Tensor
    """[B, L, word_width]"""
    states: Tensor
    """[B, L, question_width]"""
    vector: Tensor
    """[B, question_width] the last state of each direction."""


def question_words(question: str) -> list[str]:
    """All the words, however many. A question without any reads as one unknown word."""
    return words(question) or [question.strip()]


def known_words(data: TrainingData) -> list[str]:
    return sorted({word for question in {example.question for example in data.examples} for word in words(question)})


class QuestionReader(nn.Module):
    """Word vectors and a bidirectional LSTM. Words that training never met are zero vectors."""

    def __init__(self, config: WordsConfig, known: Sequence[str]) -> None:
        super().__init__()
        self.config = config
        self.index = {word: at for at, word in enumerate(known, 1)}
        self.embedding = nn.Embedding(len(known) + 1, config.word_width, padding_idx=0)
        self.onward = nn.LSTM(config.word_width, config.question_width // 2, batch_first=True)
        self.backward = nn.LSTM(config.word_width, config.question_width // 2, batch_first=True)

    @torch.no_grad()
    def start_training(self) -> None:
        """Start from pretrained vectors, cut to their `word_width` principal components and scaled to variance 1."""
        if self.config.word_vectors == "random" or len(self.index) < 2:
            return
        vectors = _pretrained_vectors(self.config.word_vectors, list(self.index))
        found = vectors.any(1)
        vectors = vectors[found] - vectors[found].mean(0)
        vectors = vectors @ torch.linalg.svd(vectors, full_matrices=False).Vh[: self.config.word_width].T
        self.embedding.weight[1:][found, : vectors.shape[1]] = vectors / vectors.square().mean().sqrt().clamp_min(1e-6)

    def forward(self, questions: Sequence[Sequence[str]]) -> Question:
        """Each direction is its own LSTM over padded rows: several times faster on a CPU than packed sequences."""
        device, longest = self.embedding.weight.device, max(map(len, questions))
        rows = [[self.index.get(word, 0) for word in row] + [0] * (longest - len(row)) for row in questions]
        last = torch.tensor([len(row) - 1 for row in questions], device=device)
        places, batch = torch.arange(longest, device=device), torch.arange(len(rows), device=device)
        mask = places <= last[:, None]
        flip = batch[:, None], torch.where(mask, last[:, None] - places, places)
        vectors = self.embedding(torch.tensor(rows, device=device))
        with torch.autocast(device.type, enabled=False):  # On a GPU, autocast would force float16 on an LSTM.
            onward, backward = self.onward(vectors)[0], self.backward(vectors[flip])[0]
        final = torch.cat([onward[batch, last], backward[batch, last]], 1)
        return Question(mask, vectors, torch.cat([onward, backward[flip]], 2), final)


def _pretrained_vectors(source: str, known: list[str]) -> Tensor:
    """[words, D], with zeros for the words that a GloVe file lacks."""
    return text_encoder().word_vectors(known) if source == "encoder" else glove_vectors(Path(source), known)


class AnswerHead(nn.Module):
    """The paper's classifier: a hidden layer from an embedding to every answer's log-odds."""

    def __init__(self, width: int, vocabulary: Vocabulary, dropout: float) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        output = nn.Linear(width, len(vocabulary))
        nn.init.constant_(output.bias, -math.log(max(2, len(vocabulary))))
        self.layers = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Dropout(dropout), output)

    def forward(self, embedding: Tensor, trace: Any) -> Scores:
        return Scores([self.vocabulary.answers] * len(embedding), self.layers(embedding), embedding, trace=trace)


@dataclass(frozen=True)
class QuestionTrace:
    """What an `LstmBranch` leaves for the gate."""

    question: Question


class LstmBranch(Branch):
    """A branch that reads the question with an LSTM and classifies its embedding. Its trace is a `QuestionTrace`."""

    def __init__(self, question_width: int, embedding_width: int, vocabulary: Vocabulary, dropout: float) -> None:
        super().__init__()
        self.question_width, self.embedding_width = question_width, embedding_width
        self.head = AnswerHead(embedding_width, vocabulary, dropout)

    def start_training(self) -> None:
        for module in self.modules():
            if isinstance(module, QuestionReader):
                module.start_training()

    def loss(self, scores: Scores, credits: Sequence[Credits]) -> Tensor:
        return vqa_loss(scores.logits, self.head.vocabulary.targets(credits))


class QuestionConfig(BranchConfig):
    kind: Literal["question"] = "question"
    inputs: WordsConfig = WordsConfig()
    dropout: float = Field(0.1, ge=0, lt=1)

    def takes(self, example: Example) -> bool:
        return True

    def derive(self, data: TrainingData) -> Assets:
        return Assets({"words": known_words(data)})

    def build(self, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]) -> Branch:
        return QuestionOnly(self, vocabulary, assets)


class QuestionOnly(LstmBranch):
    """Never sees the photo, so it measures how far a data set's answers can be guessed."""

    def __init__(self, config: QuestionConfig, vocabulary: Vocabulary, assets: Assets) -> None:
        width = config.inputs.question_width
        super().__init__(width, width, vocabulary, config.dropout)
        self.reader = QuestionReader(config.inputs, assets.values["words"])
        self.norm = nn.LayerNorm(width)

    def prepare(self, query: Query) -> list[str]:
        return question_words(query.question)

    def forward(self, items: Sequence[list[str]], earlier: Mapping[str, Scores]) -> Scores:
        question = self.reader(items)
        return self.head(self.norm(question.vector), QuestionTrace(question))
