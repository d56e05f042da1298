"""How many reference answers a graph can reach: the ceiling of any model that only follows its facts."""

from collections.abc import Iterable, Sequence

import numpy as np

from knowsight.datasets.example import Example
from knowsight.knowledge.linking import link
from knowsight.knowledge.view import Knowledge
from knowsight.text import answer_key, concept_id

_UNCAPPED = 2**31


def reach(examples: Sequence[Example], seen: Iterable[Iterable[str]], knowledge: Knowledge) -> dict[str, float]:
    """Follow one fact, either way, from the things `seen` in each photo and the concepts that its question names.

    `credit` is the mean soft score of the best answer reached, `questions` the share of questions with any
    reference reached (both percentages), and `candidates` the mean number of concepts reached.
    """
    keys: dict[int, str] = {}
    best, candidates = [], []
    for example, names in zip(examples, seen, strict=True):
        starts = {*map(concept_id, names), *(mention.id for mention in link(example.question, knowledge))}
        ends = set(knowledge.steps(list(starts), _UNCAPPED, _UNCAPPED).end.tolist())
        new = list(ends.difference(keys))
        keys.update(zip(new, map(answer_key, knowledge.names(new)), strict=True))
        reached = set(map(keys.__getitem__, ends))
        votes = Example(0, "", "", answers=tuple(map(answer_key, example.answers)))
        best.append(max((credit for key, credit in votes.credits().items() if key in reached), default=0.0))
        candidates.append(len(ends))
    return {
        "credit": round(100 * float(np.mean(best)), 2),
        "questions": round(100 * float(np.mean(np.array(best) > 0)), 2),
        "candidates": round(float(np.mean(candidates)), 1),
    }
