"""The part of the knowledge that a graph network reads: pruned before training, and saved with the model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from knowsight.knowledge.graph import Graph
from knowsight.knowledge.linking import link
from knowsight.knowledge.pruning import merge, subgraph
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import Assets, Vocabulary
from knowsight.text import answer_key, concept_id


def pruned_graph(
    knowledge: Knowledge, questions: Iterable[str], symbols: Iterable[str], vocabulary: Vocabulary, max_facts: int
) -> Graph:
    """The facts that touch a concept of the questions, the symbols or the answers (thesis, section 4.1.3).

    Past `max_facts`, those stay that most often carry a signal to an answer: a fact counts by its weight, by how
    often one end is mentioned or seen, and by whether the other end is an answer.
    """
    graph = merge(knowledge)
    active = Counter(mention.id for question in questions for mention in link(question, knowledge))
    for name, count in Counter(symbols).items():
        active[concept_id(name)] += count
    found, uses = graph.find(list(active)), np.zeros(len(graph.ids))
    uses[found[found >= 0]] = np.array(list(active.values()))[found >= 0]
    nodes = answer_nodes(graph, vocabulary)
    answer = np.isin(np.arange(len(graph.ids)), nodes)
    ends = np.stack([graph.head, graph.tail])
    touching = np.flatnonzero((answer | (uses > 0))[ends].any(0))
    worth = ((np.sqrt(uses[ends]) + 0.2) * np.where(answer[ends[::-1]], 1, 0.02)).sum(0) * graph.weight
    return subgraph(graph, np.sort(touching[np.argsort(-worth[touching], kind="stable")[:max_facts]]))


def answer_nodes(graph: Graph, vocabulary: Vocabulary) -> np.ndarray:
    """Each answer's node, or -1: the concept of that name, else the best connected one that differs by inflection."""
    nodes = graph.find([concept_id(answer) for answer in vocabulary.answers])
    taken = set(nodes.tolist())
    for node in np.argsort(-np.diff(graph.offsets[::2]), kind="stable").tolist():
        column = vocabulary.index.get(answer_key(graph.name(node)))
        if column is not None and nodes[column] < 0 and node not in taken:
            nodes[column] = node
    return nodes


@dataclass(frozen=True, eq=False)
class World:
    graph: Graph
    words: Tensor
    """[N, width] each concept's word vector."""
    classes: dict[str, list[str]]
    """The names that each symbol channel looks for."""
    sources: Sequence[str]
    """The fingerprints of the graphs that it was pruned from."""

    def to_assets(self) -> Assets:
        parts = {field.name: getattr(self.graph, field.name) for field in fields(Graph)}
        arrays = {f"graph.{name}": torch.tensor(part) for name, part in parts.items() if isinstance(part, np.ndarray)}
        lists = {name: part for name, part in parts.items() if not isinstance(part, np.ndarray)}
        values = {"graph": lists, "classes": self.classes, "sources": list(self.sources)}
        return Assets(values, {**arrays, "words": self.words.half()})

    @classmethod
    def from_assets(cls, assets: Assets) -> Self:
        arrays = {name[6:]: part.numpy() for name, part in assets.tensors.items() if name.startswith("graph.")}
        graph = Graph(**(assets.values["graph"] | arrays))
        return cls(graph, assets.tensors["words"].float(), assets.values["classes"], assets.values["sources"])

    @cached_property
    def knowledge(self) -> Knowledge:
        return Knowledge((self.graph,))

    def nodes(self, names: Iterable[str]) -> list[int]:
        """Each name's node, or -1."""
        return self.graph.find([concept_id(name) for name in names]).tolist()

    def relation_kinds(self, most: int) -> Tensor:
        """[facts] 0 for the most frequent relation, 1 for the next, and `most - 1` for all that are left."""
        counts = torch.tensor(self.graph.relation).bincount()
        rank = counts.argsort(descending=True, stable=True).argsort()
        return rank[torch.tensor(self.graph.relation)].clamp(max=most - 1)
