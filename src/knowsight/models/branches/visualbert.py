"""VisualBERT, KRISP's implicit branch: a question's word pieces and a photo's regions in one BERT encoder."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from knowsight.answer import Seen
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.files import digest
from knowsight.models.base import (
    Assets,
    Branch,
    BranchConfig,
    Credits,
    Evidence,
    Needs,
    Query,
    Scores,
    TrainingData,
    Vocabulary,
    vqa_loss,
)
from knowsight.models.krisp import inputs
from knowsight.models.krisp.encoder import Activation, Embeddings, Layers
from knowsight.perception.regions import DEFAULT_SOURCE, Regions, detector_size
from knowsight.perception.store import FeatureStore
from knowsight.pretrained.hub import Checkpoint, shared


class VisualBertConfig(BranchConfig):
    """The defaults are the thesis's table 1."""

    kind: Literal["visualbert"] = "visualbert"
    encoder: str = "google-bert/bert-base-uncased"
    frozen_layers: int = Field(default=0, ge=0)
    """The lowest layers that stay as they are. Their states are computed once, and regions join above them."""
    added_layers: int = Field(default=0, ge=0)
    """New, narrow layers above the encoder's own."""
    pool: Literal["all", "text"] = "all"
    """The tokens whose mean is z. With `text`, regions can join a model that was trained without them."""
    activation: Activation = "relu"
    dropout: float = Field(default=0.1, ge=0, lt=1)
    regions: str | None = DEFAULT_SOURCE
    """None for no regions: the labels stand in for them."""
    region_count: int = Field(default=36, gt=0)
    labels: bool = False
    """Whether to read the names of the things seen, one token each, beside the regions."""

    @property
    def needs(self) -> Needs:
        return "regions" if self.regions else "labels"

    def takes(self, example: Example) -> bool:
        return not detector_size(self.regions) if self.regions else example.labels is not None

    def derive(self, data: TrainingData) -> Assets:
        return Assets({"region_width": inputs.region_width(data, self.regions)})

    def build(self, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]) -> Branch:
        return VisualBert(self, vocabulary, assets.values["region_width"])


class Item(NamedTuple):
    question: Tensor
    """Token ids; with frozen layers, their states [tokens, width]."""
    labels: Sequence[Tensor]
    """Each label's token ids; with frozen layers, its mean state [1, width]."""
    seen: tuple[Seen, ...]
    regions: Regions | None


def base_rate(vocabulary: Vocabulary) -> float:
    """The logit at which every answer starts. For 2,250 answers it is close to the reference's -6.58."""
    return -math.log(max(1.0, len(vocabulary) / 3))


class VisualBert(Branch):
    """z is the mean of the last layer, and the logits are W z + b (eq. 11). `trace` is the question's mean alone."""

    def __init__(self, config: VisualBertConfig, vocabulary: Vocabulary, region_width: int) -> None:
        super().__init__()
        self.config, self.vocabulary, self.checkpoint = config, vocabulary, Checkpoint(config.encoder)
        self.tokenizer, shape = self.checkpoint.tokenizer(), self.checkpoint.config()
        self.embedding_width = width = shape["hidden_size"]
        depth = shape["num_hidden_layers"]
        trained = range(config.frozen_layers, depth + config.added_layers)
        if config.frozen_layers > depth or not trained:
            raise KnowsightError(f"the encoder has {depth} layers: freeze fewer, or all of them with added_layers")
        self.embeddings = None if config.frozen_layers else Embeddings(shape)
        self.layers = Layers(shape, trained, config.activation, config.dropout)
        self.label_segment = nn.Parameter(torch.zeros(width))
        self.features, self.boxes = nn.Linear(region_width, width), nn.Linear(4, width)
        self.region_norm = nn.LayerNorm(width)
        self.dropout, self.classifier = nn.Dropout(config.dropout), nn.Linear(width, len(vocabulary))
        nn.init.constant_(self.classifier.bias, base_rate(vocabulary))
        self.label_segment.requires_grad_(config.labels or not config.regions)
        for module in (self.features, self.boxes, self.region_norm):
            module.requires_grad_(bool(config.regions))

    def start_training(self) -> None:
        self.layers.load(self.checkpoint)
        if self.embeddings:
            self.embeddings.load(self.checkpoint)

    def prepare(self, query: Query) -> Item:
        config, found = self.config, None
        seen = inputs.labels(query, bool(config.regions)) if config.labels or not config.regions else ()
        if config.regions:
            found = inputs.regions_of(query, config.regions, config.region_count, self.features.in_features)
        if config.frozen_layers:
            frozen = _frozen(config.encoder, config.frozen_layers)
            labels = [frozen.label(thing.concept) for thing in seen]
            return Item(frozen.question(query.question, query.scene.store), labels, seen, found)
        texts = [query.question, *(thing.concept for thing in seen)]
        question, *labels = (torch.tensor(self.tokenizer.encode(text).ids) for text in texts)
        return Item(question, labels, seen, found)

    def forward(self, items: Sequence[Item], earlier: Mapping[str, Scores]) -> Scores:
        """Tokens are embedded kind by kind, then put in order of their questions."""
        kinds = [(self._embed([item.question for item in items]), [len(item.question) for item in items])]
        if self.label_segment.requires_grad or any(item.labels for item in items):
            kinds.append((self._labels(items) + self.label_segment, [len(item.labels) for item in items]))
        if found := [item.regions for item in items if item.regions is not None]:
            kinds.append((self._regions(found), list(map(len, found))))
        owner, order = torch.cat([torch.repeat_interleave(torch.tensor(count)) for _, count in kinds]).sort(stable=True)
        tokens = torch.cat([tokens for tokens, _ in kinds]).index_select(0, order.to(self.device))
        states = self.layers(self.dropout(tokens), owner.bincount().tolist())
        text = len(tokens) - sum(map(len, found))
        limit = {"all": len(tokens), "text": text, "question": len(kinds[0][0])}
        z, question = (_means(states, owner, order < limit[pool]) for pool in (self.config.pool, "question"))
        logits = self.classifier(self.dropout(z)).float()
        return Scores([self.vocabulary.answers] * len(items), logits, z, trace=question)

    def loss(self, scores: Scores, credits: Sequence[Credits]) -> Tensor:
        return vqa_loss(scores.logits, self.vocabulary.targets(credits))

    def explain(self, item: Item, scores: Scores, row: int, answer: str) -> Evidence:
        return Evidence(seen=inputs.shown(item.seen, item.regions))

    def _embed(self, texts: Sequence[Tensor]) -> Tensor:
        return self.embeddings(texts) if self.embeddings else torch.cat([x.float() for x in texts]).to(self.device)

    def _labels(self, items: Sequence[Item]) -> Tensor:
        labels = [label for item in items for label in item.labels]
        if not labels:
            return torch.zeros(0, self.embedding_width, device=self.device)
        if not self.embeddings:
            return torch.cat(labels).to(self.device)
        owner = torch.repeat_interleave(torch.tensor(list(map(len, labels))))
        return _means(self.embeddings(labels), owner, owner >= 0)

    def _regions(self, found: Sequence[Regions]) -> Tensor:
        features = torch.cat([regions.features.float() for regions in found]).to(self.device)
        boxes = torch.cat([regions.boxes for regions in found]).to(self.device)
        return self.region_norm(self.features(features) + self.boxes(boxes))


def _means(rows: Tensor, owner: Tensor, counted: Tensor) -> Tensor:
    """The mean of each owner's counted rows."""
    shares = (owner == torch.arange(int(owner[-1]) + 1)[:, None]) & counted
    return ((shares / shares.sum(1, keepdim=True)).to(rows.device) @ rows).float()


class _Frozen:
    """The encoder's lowest layers, in float32 on the CPU. States are rounded to float16, stored or not."""

    def __init__(self, name: str, count: int) -> None:
        checkpoint = Checkpoint(name)
        self.key, self.tokenizer = f"{checkpoint.key}-layer-{count}", checkpoint.tokenizer()
        with torch.random.fork_rng([]), torch.inference_mode(False):
            self.embeddings = Embeddings(checkpoint.config())
            self.layers = Layers(checkpoint.config(), range(count), "gelu", 0)
            self.embeddings.load(checkpoint)
            self.layers.load(checkpoint)
        self.label = lru_cache(1 << 15)(lambda text: self._states(text).float().mean(0, keepdim=True))

    def question(self, text: str, store: FeatureStore | None) -> Tensor:
        if store is None:
            return self._states(text)
        return store.fetch(self.key, digest(text), lambda: {"states": self._states(text)})["states"]

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def _states(self, text: str) -> Tensor:
        tokens = torch.tensor(self.tokenizer.encode(text).ids)
        return self.layers(self.embeddings([tokens]), [len(tokens)]).half()


_frozen = shared(_Frozen)
