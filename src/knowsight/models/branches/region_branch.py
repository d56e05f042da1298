"""What the neural modules and co-attention share: the question through one LSTM, and the regions as a padded batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.models.base import Assets, Branch, BranchConfig, Evidence, Needs, Query, Scores, TrainingData, Vocabulary
from knowsight.models.branches.question import (
    LstmBranch,
    Question,
    QuestionReader,
    QuestionTrace,
    WordsConfig,
    known_words,
    question_words,
)
from knowsight.perception.regions import DEFAULT_SOURCE, Regions, detector_size, regions
from knowsight.text import concept_key, singular

SHOWN_CONFIDENCE = 0.5
"""A region that the detector is less sure of still feeds the model, but is not listed as seen."""
PLACE_WIDTH = 7


class InputsConfig(WordsConfig):
    """How a question and its photo are read."""

    regions: str = DEFAULT_SOURCE
    """The source of regions: the detector at some size, or a name given to `knowsight extract`."""
    max_regions: int = Field(36, gt=0)


class RegionBranchConfig(BranchConfig):
    inputs: InputsConfig | str = InputsConfig()
    """Its own, or the name of an earlier branch whose LSTM and regions it shares."""
    embedding_width: int = Field(1024, gt=0)
    dropout: float = Field(0.1, ge=0, lt=1)

    @property
    def needs(self) -> Needs:
        return "regions"

    def takes(self, example: Example) -> bool:
        """Imported regions need no pixels."""
        return isinstance(self.inputs, str) or detector_size(self.inputs.regions) is None

    def derive(self, data: TrainingData) -> Assets:
        if isinstance(self.inputs, str):
            return Assets()
        first = regions(data.query(data.examples[0]).scene, self.inputs.regions)
        return Assets({"words": known_words(data), "feature_width": first.features.shape[1]})


@dataclass(frozen=True)
class Item:
    """One prepared question."""

    words: list[str]
    regions: Regions
    places: Tensor
    """[N, PLACE_WIDTH] each region's box, area and confidence, and whether the question names its label."""


@dataclass(frozen=True)
class RegionBatch:
    """B photos of up to N regions."""

    mask: Tensor
    """[B, N] true at regions."""
    features: Tensor
    """[B, N, feature_width]"""
    places: Tensor
    """[B, N, PLACE_WIDTH]; the first four are the box."""


@dataclass(frozen=True)
class RegionTrace(QuestionTrace):
    regions: RegionBatch
    details: Any = None


class RegionBranch(LstmBranch):
    """A subclass turns the question and the regions into an embedding."""

    inputs: InputsConfig
    feature_width: int

    def __init__(
        self, config: RegionBranchConfig, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]
    ) -> None:
        if isinstance(config.inputs, str):
            lender = earlier.get(config.inputs)
            if not isinstance(lender, RegionBranch):
                raise KnowsightError(f"{config.kind} shares the inputs of {config.inputs!r}, which is not before it")
            inputs, feature_width = lender.inputs, lender.feature_width
        else:
            inputs, feature_width = config.inputs, assets.values["feature_width"]
        super().__init__(inputs.question_width, config.embedding_width, vocabulary, config.dropout)
        self.inputs, self.feature_width = inputs, feature_width
        self.lender = config.inputs if isinstance(config.inputs, str) else None
        if self.lender is None:
            self.reader = QuestionReader(inputs, assets.values["words"])

    def embed(self, question: Question, batch: RegionBatch) -> tuple[Tensor, Any]:
        """[B, embedding_width], and the details that `explain` wants back."""
        raise NotImplementedError

    def prepare(self, query: Query) -> Item | None:
        return None if self.lender else self.read(query)

    def read(self, query: Query) -> Item:
        found = regions(query.scene, self.inputs.regions, self.inputs.max_regions)
        if found.features.shape[1] != self.feature_width:
            raise KnowsightError(
                f"the regions {self.inputs.regions!r} of {query.scene.photo_id} have {found.features.shape[1]} "
                f"features, where this model reads {self.feature_width}"
            )
        words = question_words(query.question)
        text = f" {' '.join(map(singular, words))} "
        named = {label: bool(label) and f" {concept_key(label)} " in text for label in set(found.labels)}
        mentioned = torch.tensor([named[label] for label in found.labels]) * found.confidences
        area = (found.boxes[:, 2:] - found.boxes[:, :2]).prod(1)
        return Item(words, found, torch.cat([found.boxes, torch.stack([area, found.confidences, mentioned], 1)], 1))

    def forward(self, items: Sequence[Item], earlier: Mapping[str, Scores]) -> Scores:
        if self.lender:
            shared: RegionTrace = earlier[self.lender].trace
            question, batch = shared.question, shared.regions
        else:
            question, batch = self.reader([item.words for item in items]), _collate(items, self.device)
        embedding, details = self.embed(question, batch)
        return self.head(embedding, RegionTrace(question, batch, details))

    def explain(self, item: Item | None, scores: Scores, row: int, answer: str) -> Evidence:
        if item is None:
            return Evidence()
        found = item.regions
        sure = [at for at, label in enumerate(found.labels) if label and found.confidences[at] >= SHOWN_CONFIDENCE]
        return Evidence(seen=tuple(map(found.seen, sure)))


def _collate(items: Sequence[Item], device: torch.device) -> RegionBatch:
    features = pad_sequence([item.regions.features for item in items], batch_first=True).to(device).float()
    places = pad_sequence([item.places for item in items], batch_first=True).to(device)
    counts = torch.tensor([len(item.regions) for item in items], device=device)
    return RegionBatch(torch.arange(features.shape[1], device=device) < counts[:, None], features, places)
