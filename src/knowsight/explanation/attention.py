"""From a graph network's attention to paths of facts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import torch

from knowsight.answer import Fact, FactPath
from knowsight.knowledge.graph import Graph

if TYPE_CHECKING:
    from knowsight.models.base import Query
    from knowsight.models.model import Model

Method = Literal["multiplied", "summed"]
LONGEST_WALK = 4


class Neighbour(NamedTuple):
    concept: str
    fact: Fact | None
    """None for the attention that the answer pays to itself."""
    attention: float


class Walk(NamedTuple):
    """From a concept that was seen or mentioned to the answer."""

    concepts: tuple[str, ...]
    facts: tuple[Fact, ...]
    attention: float


@dataclass(frozen=True, eq=False)
class Attention:
    """One question's attention, as the mean over heads. GCN and RGCN give their fixed edge weights instead.

    The arrays are parallel, with one entry per edge: each fact both ways, and each node's loop.
    """

    graph: Graph
    source: np.ndarray
    target: np.ndarray
    fact: np.ndarray
    """-1 for a loop."""
    first: np.ndarray
    last: np.ndarray
    """NaN where the target is no answer node, as the last layer is computed only there."""
    active: Sequence[int]
    """The nodes that were seen or mentioned."""
    node_of: Callable[[str], int]
    """An answer's node, or -1."""

    def neighbours(self, answer: str) -> list[Neighbour]:
        """The last layer's attention on each edge into the answer, best first (thesis, table 7)."""
        edges = sorted(self._into([self.node_of(answer)]), key=lambda edge: -self.last[edge])
        facts = [self.graph.fact(self.fact[edge]) if self.fact[edge] >= 0 else None for edge in edges]
        return [
            Neighbour(self.graph.name(self.source[edge]), fact, float(self.last[edge]))
            for edge, fact in zip(edges, facts, strict=True)
        ]

    def multiplied(self, answer: str) -> list[Walk]:
        """Each way in which the two layers carry an active node's input to the answer, with the product of both
        steps' attention. A step along a loop adds no fact, so one fact's two walks are added together.
        """
        lasts = self._into([self.node_of(answer)])
        firsts = defaultdict(list)
        for edge in np.flatnonzero(np.isin(self.source, self.active) & np.isin(self.target, self.source[lasts])):
            firsts[self.target[edge]].append(edge)
        walks: dict[tuple[int, ...], float] = defaultdict(float)
        for last in lasts:
            for first in firsts[self.source[last]]:
                if self.fact[first] != self.fact[last]:  # Else it stays at the answer, or only leaves and returns.
                    edges = tuple(int(edge) for edge in (first, last) if self.fact[edge] >= 0)
                    walks[edges] += float(self.first[first] * self.last[last])
        return self._walks(walks.items())

    def summed(self, answer: str) -> list[Walk]:
        """The shortest path from each active node, with the sum of the attention along it (thesis, tables 9 and 11).

        An edge's attention is its mean over the layers that have it. Of equally short paths the largest sum is taken.
        """
        attention = np.where(np.isnan(self.last), self.first, (self.first + self.last) / 2)
        total, step = np.full(len(self.graph.ids), np.nan), np.full(len(self.graph.ids), -1)
        frontier = np.array([self.node_of(answer)])
        total[frontier[frontier >= 0]] = 0
        for _ in range(LONGEST_WALK):
            edges = self._into(frontier)
            edges = edges[np.isnan(total[self.source[edges]])]
            sums = attention[edges] + total[self.target[edges]]
            order = np.argsort(-sums, kind="stable")
            frontier, best = np.unique(self.source[edges[order]], return_index=True)
            step[frontier], total[frontier] = edges[order[best]], sums[order[best]]

        def onward(node: int) -> tuple[int, ...]:
            return (step[node], *onward(self.target[step[node]])) if step[node] >= 0 else ()

        return self._walks((onward(node), float(total[node])) for node in self.active if step[node] >= 0)

    def paths(self, answer: str, method: Method) -> tuple[FactPath, ...]:
        """The walks of one method, with shares that add up to 1."""
        walks = self.multiplied(answer) if method == "multiplied" else self.summed(answer)
        whole = sum(walk.attention for walk in walks)
        return tuple(FactPath(walk.attention / whole, walk.facts) for walk in walks if walk.attention > 0)

    def _into(self, nodes: Sequence[int] | np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.target, nodes))

    def _walks(self, found: Iterable[tuple[tuple[int, ...], float]]) -> list[Walk]:
        return [
            Walk(
                tuple(map(self.graph.name, [self.source[edges[0]], *self.target[list(edges)]])),
                tuple(self.graph.fact(self.fact[edge]) for edge in edges),
                attention,
            )
            for edges, attention in sorted(found, key=lambda walk: -walk[1])
        ]


@torch.no_grad()
def attention_of(model: "Model", query: "Query") -> dict[str, Attention]:
    """The attention of each of a model's graph networks on one question, by the branch's name."""
    scores, found = {}, {}  # type: ignore[var-annotated]
    for name, branch in model.branches.items():
        item = branch.prepare(query)
        scores[name] = branch([item], scores)
        if read := getattr(branch, "attention", None):
            found[name] = read(item, scores[name], 0)
    return found
