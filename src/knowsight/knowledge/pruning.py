"""Smaller graphs, and shuffled ones, made from others."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from knowsight.knowledge.graph import Graph
from knowsight.knowledge.linking import link
from knowsight.knowledge.view import Knowledge
from knowsight.text import concept_id


def concepts_of(knowledge: Knowledge, questions: Iterable[str], names: Iterable[str] = ()) -> np.ndarray:
    """The ids of the concepts that the questions mention, and of `names` such as labels and answers."""
    mentioned = {mention.id for question in set(questions) for mention in link(question, knowledge)}
    return np.array(sorted(mentioned.union(map(concept_id, set(names)))), np.int64)


def prune(knowledge: Knowledge, concepts: ArrayLike | None = None, max_facts: int | None = None) -> Graph:
    """One graph of the facts that touch one of `concepts` (ids), as in section 4.1.3 of the thesis.

    Past `max_facts`, facts between two of the concepts stay first, then the ones of most weight.
    """
    graph = merge(knowledge)
    touching = np.full(len(graph), 2)
    if concepts is not None:
        wanted = np.isin(graph.ids, np.asarray(concepts, np.int64))
        touching = wanted[graph.head].astype(int) + wanted[graph.tail]
    kept = np.flatnonzero(touching)
    if max_facts is not None and len(kept) > max_facts:
        kept = np.sort(kept[np.lexsort((-graph.weight[kept], -touching[kept]))[:max_facts]])
    return subgraph(graph, kept)


def merge(knowledge: Knowledge) -> Graph:
    """The graphs as one, without switched-off facts. A fact that several state stays once, at its largest weight."""
    graphs = knowledge.graphs or (Graph.from_facts([]),)
    if len(graphs) == 1 and not knowledge.removed:
        return graphs[0]
    ids = np.unique(np.concatenate([graph.ids for graph in graphs]))
    relations = {name: at for at, name in enumerate(dict.fromkeys(knowledge.relations))}
    parts, visible, origins = [], [], list[str]()
    for graph in graphs:
        index = np.searchsorted(ids, graph.ids)
        relation = np.array([relations[name] for name in graph.relations], np.int32)[graph.relation]
        columns = (
            index[graph.head],
            relation,
            index[graph.tail],
            graph.weight,
            graph.origin + len(origins),
            graph.line,
        )
        on = ~knowledge.switched_off(graph, np.arange(len(graph)))
        parts.append([column[on] for column in columns])
        visible.append(index[graph.visible])
        origins += graph.origins
    head, relation, tail, weight, origin, line = map(np.concatenate, zip(*parts, strict=True))
    return Graph.from_arrays(
        ids=ids,
        names=knowledge.names(ids),
        visible=np.unique(np.concatenate(visible)),
        **strongest(head, relation, tail, weight, origin, line),
        relations=list(relations),
        origins=origins,
    )


def strongest(
    head: np.ndarray, relation: np.ndarray, tail: np.ndarray, weight: np.ndarray, origin: np.ndarray, line: np.ndarray
) -> dict[str, Any]:
    """The columns of the distinct facts, in order: of equal facts, the first with the largest weight stays."""
    pair = head.astype(np.int64) << 32 | tail
    order = np.lexsort((-weight, relation, pair))
    first = (np.diff(pair[order], prepend=-1) != 0) | (np.diff(relation[order], prepend=-1) != 0)
    kept = np.sort(order[first])
    columns = {"head": head, "relation": relation, "tail": tail, "weight": weight, "origin": origin, "line": line}
    return {name: column[kept] for name, column in columns.items()}


def subgraph(graph: Graph, facts: np.ndarray, tails: np.ndarray | None = None) -> Graph:
    """The facts with these indices, and only the concepts and relations that they use. `tails` replaces theirs."""
    tails = graph.tail[facts] if tails is None else tails
    used, ends = np.unique(np.concatenate([graph.head[facts], tails]), return_inverse=True)
    relations, relation = np.unique(graph.relation[facts], return_inverse=True)
    return Graph.from_arrays(
        ids=graph.ids[used],
        names=[graph.name(index) for index in used.tolist()],
        visible=np.searchsorted(used, graph.visible[np.isin(graph.visible, used)]),
        head=ends[: len(facts)],
        relation=relation,
        tail=ends[len(facts) :],
        weight=graph.weight[facts],
        origin=graph.origin[facts],
        line=graph.line[facts],
        relations=[graph.relations[index] for index in relations.tolist()],
        origins=graph.origins,
    )


def shuffle(graph: Graph, seed: int = 0) -> Graph:
    """A control: the tails are dealt out afresh, so every concept keeps its degree and no fact its meaning."""
    return subgraph(graph, np.arange(len(graph)), np.random.default_rng(seed).permutation(graph.tail))
