"""How wrong an answer is: the number of facts between it and the nearest reference answer."""

from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import Query
from knowsight.models.model import Model
from knowsight.text import answer_key, concept_id

MOST_HOPS = 8
EVERY = 2**31
"""A cap for `Knowledge.steps` that keeps every fact."""


def graph_of(model: Model, query: Query) -> Knowledge:
    """The facts that the model reads: a graph network's own pruned graph, else the query's."""
    for branch in model.branches.values():
        if isinstance(graph := getattr(branch, "graph", None), Graph):
            return replace(query.knowledge, graphs=(graph,))
    return query.knowledge


def hops(knowledge: Knowledge, prediction: str | None, references: Iterable[str]) -> int | None:
    """0 for a right answer; None where the graph lacks an end, or has no path of at most `MOST_HOPS` facts.

    Facts are walked either way. The search grows from both ends, always from the one with the smaller frontier.
    """
    references = set(references)
    if prediction is None:
        return None
    if answer_key(prediction) in map(answer_key, references):
        return 0
    reached = [np.array([concept_id(name) for name in end], np.int64) for end in ([prediction], references)]
    frontiers = list(reached)
    for distance in range(1, MOST_HOPS + 1):
        side = int(len(frontiers[1]) < len(frontiers[0]))
        frontiers[side] = np.setdiff1d(knowledge.steps(frontiers[side], EVERY, EVERY).end, reached[side])
        if np.isin(frontiers[side], reached[1 - side]).any():
            return distance
        reached[side] = np.concatenate([reached[side], frontiers[side]])
    return None


def wrongness(distances: Iterable[int | None]) -> dict[str, Any]:
    """Sum up `hops` over questions. Those without a distance are counted, and left out of the means."""
    distances = list(distances)
    measured = [distance for distance in distances if distance is not None]
    wrong = [distance for distance in measured if distance]
    return {
        "mean_hops": fmean(measured) if measured else None,
        "mean_hops_when_wrong": fmean(wrong) if wrong else None,
        "right": len(measured) - len(wrong),
        "wrong": len(wrong),
        "unconnected": len(distances) - len(measured),
    }
