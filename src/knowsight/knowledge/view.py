"""Several graphs read as one, less the facts that a question switches off."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from knowsight.answer import Fact, Triple
from knowsight.files import digest
from knowsight.knowledge.graph import Graph
from knowsight.text import concept_id, concept_key


class Steps(NamedTuple):
    """Facts that lead away from some concepts, as parallel arrays."""

    start: np.ndarray  # position of the starting concept in the request
    end: np.ndarray  # id of the concept reached
    fact: np.ndarray  # for `Knowledge.fact`
    relation: np.ndarray  # index into `Knowledge.relations`
    backward: np.ndarray  # whether the fact is walked from tail to head
    weight: np.ndarray
    fan: np.ndarray  # how many facts its graph has at the start, in this direction


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Graphs joined on their concepts' ids. Facts and relations are numbered through the graphs in order."""

    graphs: tuple[Graph, ...] = ()
    removed: tuple[Triple, ...] = ()

    def without(self, triples: Iterable[Triple]) -> Self:
        """The same knowledge with these facts switched off, in whichever graph and spelling they stand."""
        removed = tuple(triples)
        return replace(self, removed=self.removed + removed) if removed else self

    def __len__(self) -> int:
        return sum(map(len, self.graphs))

    @cached_property
    def fingerprint(self) -> str:
        return digest([graph.fingerprint for graph in self.graphs], self.removed)

    @cached_property
    def relations(self) -> list[str]:
        return [relation for graph in self.graphs for relation in graph.relations]

    def has(self, ids: ArrayLike) -> np.ndarray:
        """Whether any graph knows each concept id."""
        known = np.zeros(np.shape(ids), bool)
        for graph in self.graphs:
            known |= graph.find(ids) >= 0
        return known

    def names(self, ids: Sequence[int] | np.ndarray) -> list[str]:
        """The display name of each concept, from the first graph that has it; empty where none does."""
        names = [""] * len(ids)
        for graph in self.graphs:
            for at, index in enumerate(graph.find(ids).tolist()):
                if index >= 0 and not names[at]:
                    names[at] = graph.name(index)
        return names

    def fact(self, number: int) -> Fact:
        for graph in self.graphs:
            if number < len(graph):
                return graph.fact(number)
            number -= len(graph)
        raise IndexError(number)

    def steps(self, ids: ArrayLike, forward: int, backward: int) -> Steps:
        """The facts at each concept: from each graph at most `forward` with it as head and `backward` as tail."""
        parts = [Steps(*(np.empty(0, kind) for kind in (int, np.int64, int, int, bool, np.float32, int)))]
        facts = relations = 0
        for graph in self.graphs:
            index = graph.find(ids)
            start = np.repeat(np.flatnonzero(index >= 0), 2)
            reverse = np.arange(len(start)) % 2
            run = 2 * index[start] + reverse
            fan = graph.offsets[run + 1] - graph.offsets[run]
            count = np.minimum(fan, np.where(reverse, backward, forward))
            owner = np.repeat(np.arange(len(run)), count)
            fact = graph.incident[np.arange(len(owner)) + (graph.offsets[run] - np.cumsum(count) + count)[owner]]
            if self.removed:
                kept = ~self.switched_off(graph, fact)
                owner, fact = owner[kept], fact[kept]
            back = reverse[owner].astype(bool)
            end = graph.ids[np.where(back, graph.head[fact], graph.tail[fact])]
            number, relation = fact.astype(np.int64) + facts, graph.relation[fact] + relations
            parts.append(Steps(start[owner], end, number, relation, back, graph.weight[fact], fan[owner]))
            facts += len(graph)
            relations += len(graph.relations)
        return Steps(*map(np.concatenate, zip(*parts, strict=True)))

    def switched_off(self, graph: Graph, facts: np.ndarray) -> np.ndarray:
        """Which of a graph's facts, given by index, are among the removed ones."""
        heads, tails = graph.ids[graph.head[facts]], graph.ids[graph.tail[facts]]
        off = np.zeros(len(facts), bool)
        near = np.isin(heads, [head for head, _, _ in self._removed_keys])
        for at in np.flatnonzero(near & np.isin(tails, [tail for _, _, tail in self._removed_keys])):
            relation = concept_key(graph.relations[graph.relation[facts[at]]])
            off[at] = (heads[at], relation, tails[at]) in self._removed_keys
        return off

    @cached_property
    def _removed_keys(self) -> set[tuple[int, str, int]]:
        return {(concept_id(head), concept_key(relation), concept_id(tail)) for head, relation, tail in self.removed}
