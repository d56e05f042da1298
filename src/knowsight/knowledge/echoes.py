"""Facts about a thing in the photo that the question repeats in its own words.

"Which object is eaten for lunch?" names no concept "meal eaten for lunch", so linking misses it. Walked from that
end, its fact leads to the sandwich that was seen.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from knowsight.knowledge.graph import Graph
from knowsight.knowledge.linking import STOP_WORDS
from knowsight.knowledge.view import Knowledge, Steps
from knowsight.text import answer_key, words

_LONGEST_NAME = 48
_FILLER = STOP_WORDS | {"object", "thing", "item", "place", "belong", "belongs", "category", "related", "found"}


class Echoes(NamedTuple):
    """Steps from E phrases that the question echoes, back to things seen. `steps.start` indexes `ids`."""

    ids: np.ndarray  # [E] concept ids
    overlap: np.ndarray  # [E, 2]: the share of the phrase's words in the question, and of the question's in the phrase
    steps: Steps


def echoes(question: str, seen: ArrayLike, knowledge: Knowledge, keep: int = 24, scan: int = 1500) -> Echoes:
    """The `keep` phrases most like the question, among the first `scan` facts each way of each thing `seen`."""
    seen, asked = np.asarray(seen, np.int64), _stems(question)
    near = knowledge.steps(seen, scan, scan) if asked else knowledge.steps(seen[:0], 0, 0)
    ends = np.unique(near.end)
    rough = np.zeros(len(ends))
    for graph in knowledge.graphs:
        index = graph.find(ends)
        rough[index >= 0] = _rough_overlap(graph, index[index >= 0], asked)
    best = np.argsort(-rough, kind="stable")[: 2 * keep]
    ids = ends[best[rough[best] > 0]]
    phrases = [_stems(name) for name in knowledge.names(ids)]
    shares = [(len(own & asked) / max(len(own), 1), len(own & asked) / len(asked)) for own in phrases]
    overlap = np.array(shares, np.float32).reshape(-1, 2)
    best = np.argsort(-overlap.prod(1), kind="stable")[:keep]
    best = best[overlap[best, 0] > 0]
    ids, overlap = ids[best], overlap[best]

    near = Steps(*(column[np.isin(near.end, ids)] for column in near))
    start = (near.end[:, None] == ids).argmax(1) if len(ids) else near.start
    fan = np.bincount(start)[start]
    return Echoes(ids, overlap, near._replace(start=start, end=seen[near.start], backward=~near.backward, fan=fan))


def _stems(text: str) -> set[str]:
    return {answer_key(word) for word in words(text) if word not in _FILLER}


def _rough_overlap(graph: Graph, concepts: np.ndarray, stems: set[str]) -> np.ndarray:
    """A first ranking, made on the names' bytes so that thousands of them cost a millisecond."""
    begin = graph.name_offsets[concepts]
    length = np.minimum(graph.name_offsets[concepts + 1] - begin, _LONGEST_NAME) + 1
    first = np.cumsum(length) - length
    text = graph.name_bytes[np.arange(length.sum()) + np.repeat(begin - 1 - first, length)]
    text[first] = ord(" ")
    joined, hits = text.tobytes().lower(), np.zeros(len(concepts))
    for stem in stems:
        found = [match.start() for match in re.finditer(re.escape(f" {stem.removesuffix('i')}".encode()), joined)]
        hits[np.searchsorted(first, found, "right") - 1] += len(stem) + 1
    return hits**2 / length
