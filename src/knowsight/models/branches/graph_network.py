"""KRISP's symbolic branch: a graph network over a pruned knowledge graph, read at the answers' nodes."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from knowsight.answer import Seen
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.explanation.attention import Attention, Method
from knowsight.knowledge.linking import link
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
from knowsight.models.branches.visualbert import base_rate
from knowsight.models.krisp import inputs
from knowsight.models.krisp.classes import CHANNELS, embedded_classes, read_classes
from knowsight.models.krisp.glove import glove_vectors
from knowsight.models.krisp.world import World, answer_nodes, pruned_graph
from knowsight.ops.edges import Edges
from knowsight.ops.layers import RGCN
from knowsight.ops.network import GraphNetwork, LayerKind
from knowsight.ops.nodes import Factored
from knowsight.perception.regions import DEFAULT_SOURCE, detector_size
from knowsight.pretrained.minilm import MINILM, text_encoder
from knowsight.text import answer_key

FLAGS = 1 + len(CHANNELS)
WORD_LENGTH = 6.0
"""The length of a typical GloVe vector, to which a text encoder's unit vectors are stretched."""


class GraphNetworkConfig(BranchConfig):
    """The defaults are the thesis's table 2."""

    kind: Literal["graph_network"] = "graph_network"
    layer: LayerKind = "gat"
    width: int = Field(default=128, gt=0)
    heads: int = Field(default=8, gt=0)
    head_width: int = Field(default=128, gt=0)
    last_heads: int = Field(default=1, gt=0)
    relations: int = Field(default=36, gt=0)
    """For RGCN and RGAT: the most frequent relations have a matrix each way, and all others share the last."""
    max_facts: int = Field(default=35_039, gt=0)

    flags: bool = True
    """Table 5's CLASS: whether the question mentions the concept, and the four symbol channels."""
    words: bool = True
    """Table 5's GloVe."""
    z: bool = True
    """Table 5's VBERT."""
    vf: bool = False
    """Table 5's VF: the features of the region where the concept was detected."""
    flag_gain: float = Field(default=1, gt=0)
    """Multiplies the flags. Few nodes have one, so a short training learns more from larger ones."""
    standard_z: bool = False
    """Whether z is standardised first. Most of a short training otherwise goes on the part that all questions share."""
    z_width: int = Field(default=128, gt=0)
    vf_width: int = Field(default=768, gt=0)

    symbols: Literal["classes", "labels"] = "classes"
    """`classes` scores four class lists on the pixels; `labels` puts a photo's labels into the last channel, as
    also happens where a photo is not on disk."""
    objects: str | None = None
    places: str | None = None
    parts: str | None = None
    concepts: str | None = None
    """Files of class names. A channel without one takes its classes from the embedded graph."""
    glove: str | None = None
    word_encoder: str = MINILM
    """Gives the word vectors where there is no `glove` file."""
    regions: str = DEFAULT_SOURCE
    explanation: Method = "multiplied"

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if not (self.flags or self.words or self.z or self.vf):
            raise ValueError("the nodes need one of flags, words, z and vf")
        return self

    @property
    def needs(self) -> Needs:
        return "regions" if self.vf else "pixels" if self.flags and self.symbols == "classes" else "labels"

    def takes(self, example: Example) -> bool:
        imported = not detector_size(self.regions)
        return imported or not (self.vf or (self.flags and example.labels is None))

    def derive(self, data: TrainingData) -> Assets:
        classes = embedded_classes()
        classes |= {name: read_classes(Path(file)) for name in CHANNELS if (file := getattr(self, name))}
        symbols = [label for example in data.examples for label in example.labels or ()]
        symbols += [name for names in classes.values() for name in names]
        questions = (example.question for example in data.examples)
        graph = pruned_graph(data.knowledge, questions, symbols, data.vocabulary, self.max_facts)
        if (answer_nodes(graph, data.vocabulary) < 0).all():
            raise KnowsightError("the facts name none of the training answers, so a graph network has none to score")
        names = [graph.name(node) for node in range(len(graph.ids))]
        if self.glove:
            words = glove_vectors(Path(self.glove), names)
        else:
            words = text_encoder(self.word_encoder).embed(names)
            words = WORD_LENGTH * nn.functional.normalize(words - words.mean(0))
        assets = World(graph, words, classes, [source.fingerprint for source in data.knowledge.graphs]).to_assets()
        assets.values["region_width"] = inputs.region_width(data, self.regions if self.vf else None)
        return assets

    def build(self, vocabulary: Vocabulary, assets: Assets, earlier: Mapping[str, Branch]) -> Branch:
        implicit = next(((name, b.embedding_width) for name, b in earlier.items() if b.embedding_width), None)
        if self.z and not implicit:
            raise KnowsightError("without VisualBERT the nodes have no z: also set the graph's z=false")
        return GraphBranch(self, vocabulary, World.from_assets(assets), assets.values["region_width"], implicit)


class Item(NamedTuple):
    nodes: Tensor
    """[K] the active nodes: mentioned, seen or detected."""
    flags: Tensor
    """[K, 5]"""
    detected: Tensor
    """[R] positions in `nodes`."""
    features: Tensor
    """[R, region width]"""
    seen: tuple[Seen, ...] = ()
    off: bytes = b""
    """The indices of the facts that are switched off, as int64."""


class Trace(NamedTuple):
    """One question's edges and attention [E, H], for each of the two layers."""

    edges: tuple[Edges, Edges]
    attention: tuple[Tensor, ...]


class GraphBranch(Branch):
    """An answer's logit is (W_s h + b_s) . (W_z z + b_z) / sqrt(width) (eq. 12), plus the base rate.

    Without VisualBERT it is a linear map of h.
    """

    uses_graph = True
    words: Tensor
    answer_nodes: Tensor
    columns: Tensor

    def __init__(
        self,
        config: GraphNetworkConfig,
        vocabulary: Vocabulary,
        world: World,
        region_width: int,
        implicit: tuple[str, int] | None,
    ) -> None:
        super().__init__()
        self.config, self.vocabulary, self.world, self.graph = config, vocabulary, world, world.graph
        self.region_width, self.implicit = region_width, implicit and implicit[0]
        self._node_of = answer_nodes(self.graph, vocabulary)
        self._edges: dict[tuple[torch.device, bool], tuple[Edges, Edges]] = {}
        self._known_sources = set(world.sources)
        nodes, place = np.unique(self._node_of[self._node_of >= 0], return_inverse=True)
        columns = np.full(len(vocabulary), len(nodes))
        columns[self._node_of >= 0] = place
        self.register_buffer("answer_nodes", torch.tensor(nodes), persistent=False)
        self.register_buffer("columns", torch.tensor(columns), persistent=False)
        self.register_buffer("words", world.words if config.words else world.words[:, :0], persistent=False)

        self.z_norm = nn.BatchNorm1d(implicit[1], affine=False) if implicit and config.standard_z else None
        self.compress = nn.Linear(implicit[1], config.z_width) if implicit and config.z else None
        self.visual = nn.Linear(region_width, config.vf_width, bias=False) if config.vf else None
        self._relations = min(config.relations, len(self.graph.relations))
        self.network = GraphNetwork(
            config.layer,
            self.words.shape[1] + config.z * config.z_width + config.flags * FLAGS + config.vf * config.vf_width,
            config.width,
            **config.model_dump(include={"heads", "head_width", "last_heads"}),
            relations=2 * self._relations + 1,
        )
        self.from_z = nn.Linear(implicit[1], config.width) if implicit else None
        self.from_node = nn.Linear(config.width, config.width if implicit else 1)
        if config.flags and config.symbols == "labels" and not config.vf:
            with torch.no_grad():  # The channels that labels leave empty must not add noise once photos fill them.
                for weight in self._input_weights().values():
                    weight.narrow(self._input_axis, 1 - FLAGS, len(CHANNELS) - 1).zero_()
        if config.vf:
            self.register_state_dict_post_hook(_split_regions)
            self.register_load_state_dict_pre_hook(_join_regions)

    def prepare(self, query: Query) -> Item:
        self._note_new_facts(query)
        config, seen, found = self.config, list[Seen](), None
        flags: dict[int, list[float]] = defaultdict(lambda: [0.0] * FLAGS)
        if config.flags:
            for node in self.graph.find([mention.id for mention in link(query.question, self.world.knowledge)]):
                flags[int(node)][0] = 1
            for channel, things in enumerate(self._symbols(query), 1):
                seen += things
                for node, thing in zip(self.world.nodes(thing.concept for thing in things), things, strict=True):
                    flags[node][channel] = max(flags[node][channel], thing.confidence)
        if config.vf:
            found = inputs.regions_of(query, config.regions, None, self.region_width)
            if len(found) and not any(found.labels):
                raise KnowsightError(f"the regions {config.regions!r} have no labels, which VF needs to place them")
        labelled = inputs.detections(found)
        detected = dict(zip(self.world.nodes(labelled), labelled.values(), strict=True))
        detected.pop(-1, None)
        nodes = sorted({*flags, *detected} - {-1})
        off = np.empty(0, np.int64)
        if query.knowledge.removed:
            off = np.flatnonzero(query.knowledge.switched_off(self.graph, np.arange(len(self.graph))))
        return Item(
            torch.tensor(nodes, dtype=torch.long),
            torch.tensor([flags[node] for node in nodes]).view(-1, FLAGS),
            torch.tensor([nodes.index(node) for node in detected], dtype=torch.long),
            found.features[list(detected.values())] if found is not None else torch.empty(0, 0),
            inputs.shown(seen, found),
            off.astype(np.int64).tobytes(),
        )

    def forward(self, items: Sequence[Item], earlier: Mapping[str, Scores]) -> Scores:
        """Questions that switch off the same facts share a graph."""
        z = earlier[self.implicit].embedding if self.implicit else torch.zeros(len(items), 0, device=self.device)
        assert z is not None
        if self.z_norm:  # One question has no statistics of its own.
            z = self.z_norm.train(self.training and len(z) > 1)(z) / 2
        asked = self.from_z(z) / self.config.width**0.5 if self.from_z else z.new_ones(len(z), 1)
        query, offset = asked @ self.from_node.weight, asked @ self.from_node.bias
        groups = defaultdict(list)
        for row, item in enumerate(items):
            groups[item.off].append(row)
        parts, traces = [], dict[int, Trace]()
        for off, rows in groups.items():
            edges, x = self._edges_without(off), self.node_inputs([items[row] for row in rows], z[rows])
            values, attention = self.network(x, *edges, query[rows])
            parts.append(values)
            if not self.training:
                traces |= {row: Trace(edges, tuple(layer[at] for layer in attention)) for at, row in enumerate(rows)}
        order = torch.tensor([row for rows in groups.values() for row in rows]).argsort().to(self.device)
        logits = torch.cat(parts)[order] + offset.float()[:, None] + base_rate(self.vocabulary)
        logits = nn.functional.pad(logits, (0, 1), value=-torch.inf).index_select(1, self.columns)
        return Scores([self.vocabulary.answers] * len(items), logits, trace=traces)

    def node_inputs(self, items: Sequence[Item], z: Tensor) -> Factored:
        """[word vector, relu(linear(z)), flags, projected region] for every question and node."""
        counts = torch.tensor([len(item.nodes) for item in items])
        sparse = self.config.flag_gain * torch.cat([item.flags for item in items]).to(self.device)
        sparse = sparse if self.config.flags else sparse[:, :0]
        if self.visual:
            rows = torch.cat([item.detected + at for item, at in zip(items, counts.cumsum(0) - counts, strict=True)])
            projected = self.visual(torch.cat([item.features.float() for item in items]).to(self.device)).float()
            placed = sparse.new_zeros(len(sparse), projected.shape[1]).index_copy(0, rows.to(self.device), projected)
            sparse = torch.cat([sparse, placed], 1)
        question, node = torch.repeat_interleave(counts), torch.cat([item.nodes for item in items])
        common = self.compress(z).relu() if self.compress else z[:, :0]
        return Factored(sparse, question.to(self.device), node.to(self.device), self.words, common)

    def loss(self, scores: Scores, credits: Sequence[Credits]) -> Tensor:
        return vqa_loss(scores.logits, self.vocabulary.targets(credits))

    def explain(self, item: Item, scores: Scores, row: int, answer: str) -> Evidence:
        return Evidence(item.seen, self.attention(item, scores, row).paths(answer, self.config.explanation))

    def attention(self, item: Item, scores: Scores, row: int) -> Attention:
        """One question's attention, from a `forward` in eval mode."""
        (edges, last_edges), layers = scores.trace[row]
        if isinstance(self.network.first, RGCN):
            layers = [self.network.first.edge_weights(some)[0] for some in (edges, last_edges)]
        first, last = (layer.float().mean(-1).cpu().numpy() for layer in layers)
        source, target, number = (part.cpu().numpy() for part in (edges.source, edges.target, edges.number))
        aligned = np.full(2 * edges.facts + edges.nodes, np.nan, np.float32)
        aligned[last_edges.number.cpu().numpy()] = last
        fact = np.where(number < 2 * edges.facts, number % edges.facts, -1)
        return Attention(self.graph, source, target, fact, first, aligned[number], item.nodes.tolist(), self._node)

    def _node(self, answer: str) -> int:
        column = self.vocabulary.index.get(answer_key(answer))
        return -1 if column is None else int(self._node_of[column])

    def _symbols(self, query: Query) -> list[tuple[Seen, ...]]:
        if self.config.symbols == "labels" or query.scene.photo is None:
            return [()] * (len(CHANNELS) - 1) + [inputs.labels(query, from_pixels=False)]
        return [inputs.recognised(query, self.world.classes[channel]) for channel in CHANNELS]

    def _edges_without(self, off: bytes) -> tuple[Edges, Edges]:
        """All edges, and those into the answers. Tensors made in inference mode cannot be used for training."""
        key = self.device, torch.is_inference_mode_enabled()
        if not off and key in self._edges:
            return self._edges[key]
        graph, kept = self.graph, torch.ones(len(self.graph), dtype=torch.bool)
        kept[torch.tensor(np.frombuffer(off, np.int64))] = False
        kinds = self.world.relation_kinds(self._relations) if self.config.layer in ("rgcn", "rgat") else None
        ends = torch.tensor(graph.head), torch.tensor(graph.tail)
        edges = Edges.of_facts(*ends, len(graph.ids), kinds, self._relations, kept).to(self.device)
        both = edges, edges.into(self.answer_nodes)
        return both if off else self._edges.setdefault(key, both)

    def _note_new_facts(self, query: Query) -> None:
        if new := {graph.fingerprint for graph in query.knowledge.graphs if len(graph)} - self._known_sources:
            self._known_sources |= new
            print("This graph network reads only the facts that it was trained with, not new ones.", file=sys.stderr)

    @property
    def _input_axis(self) -> int:
        return -1 if self.config.layer == "gat" else -2

    def _input_weights(self) -> dict[str, Tensor]:
        found = self.network.first.named_parameters("network.first")
        return {name: weight for name, weight in found if name.endswith("weight")}


def _split_regions(branch: GraphBranch, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Store the first layer's weights for regions apart, so that the rest has the shapes of a plain network."""
    for name, weight in branch._input_weights().items():
        sizes = [weight.shape[branch._input_axis] - branch.config.vf_width, branch.config.vf_width]
        state[prefix + name], state[f"{prefix}{name}_regions"] = state[prefix + name].split(sizes, branch._input_axis)


def _join_regions(branch: GraphBranch, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Where the weights are a plain network's, the regions at first change nothing."""
    for name, weight in branch._input_weights().items():
        for_regions = state.pop(f"{prefix}{name}_regions", None)
        if (given := state.get(prefix + name)) is not None:
            if for_regions is None:
                for_regions = torch.zeros_like(weight.narrow(branch._input_axis, 0, branch.config.vf_width))
            state[prefix + name] = torch.cat([given, for_regions.to(given)], branch._input_axis)
