"""A batch's scored paths, and what the critic leaves of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from knowsight.models.paths.critic import Offer, critic
from knowsight.models.paths.neighbourhood import Neighbourhood

_FAINT, _PER_ANSWER, _LEAST_BEARING = 1e-3, 3, 0.45
Walk = tuple[int, ...]
"""Numbers for `Knowledge.fact`."""


@dataclass(frozen=True)
class Paths:
    """P paths of a batch."""

    row: np.ndarray  # the question
    facts: np.ndarray  # [P, 2] numbers for `Knowledge.fact`; -1 where there is no second
    end: np.ndarray  # concept id
    answer: np.ndarray  # `answer_id` of the end
    score: Tensor
    bearing: np.ndarray | None = None  # the critic's chance, where it has judged

    @property
    def columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return self.row, self.facts, self.end, self.answer


def join(first: Paths, second: Paths) -> Paths:
    row, facts, end, answer = map(np.concatenate, zip(first.columns, second.columns, strict=True))
    return Paths(row, facts, end, answer, torch.cat([first.score, second.score]))


def by_walk(facts: np.ndarray, terms: np.ndarray) -> dict[Walk, tuple[float, int]]:
    """Each walk's summed term and one of its places, largest first. An echo may repeat a mention's walk."""
    walks: dict[Walk, tuple[float, int]] = {}
    for at, (numbers, term) in enumerate(zip(facts.tolist(), terms.tolist(), strict=True)):
        walk = tuple(number for number in numbers if number >= 0)
        walks[walk] = walks.get(walk, (0.0, at))[0] + term, at
    return dict(sorted(walks.items(), key=lambda pair: -pair[1][0]))


def judge(items: Sequence[Neighbourhood], paths: Paths, count: int) -> Paths:
    """Of each question's `count` best walks, those that the critic accepts, weighted by the square of its chance."""
    terms = paths.score.detach().cpu().double().exp().numpy()
    kept, evidence, chances = [], [], []
    for row, item in enumerate(items):
        own, knowledge = np.flatnonzero((paths.row == row) & (terms > _FAINT)), item.knowledge
        walks: list[tuple[float, int, Walk]] = []
        for answer in np.unique(paths.answer[own]):
            reach = own[paths.answer[own] == answer]
            best = islice(by_walk(paths.facts[reach], terms[reach]).items(), _PER_ANSWER)
            walks += [(term, reach[at], walk) for walk, (term, at) in best]
        walks = sorted(walks, reverse=True)[:count]
        places = [at for _, at, _ in walks]
        offered = [
            Offer(name, [knowledge.fact(number).triple for number in walk], term)
            for name, (term, _, walk) in zip(knowledge.names(paths.end[places]), walks, strict=True)
        ]
        verdicts = critic()(item.question, item.reading.symbols, offered)
        for at, offer, chance in zip(places, offered, verdicts, strict=True):
            if chance > _LEAST_BEARING:
                kept.append(at)
                evidence.append(offer.evidence * chance**2)
                chances.append(chance)
    rows, facts, end, answers = (column[kept] for column in paths.columns)
    return Paths(rows, facts, end, answers, paths.score.new_tensor(evidence).log(), np.array(chances))
