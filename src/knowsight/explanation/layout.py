"""Lay an answer's paths out as lanes that run from the things seen to the answer, joining where they meet."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from knowsight.answer import Answer, Fact
from knowsight.text import answer_key, concept_key

Role = Literal["seen", "start", "between", "answer"]


@dataclass(frozen=True)
class Route:
    """A path's concepts in order. Fact i joins concepts i and i + 1, from tail to head where `backward[i]`."""

    concepts: tuple[str, ...]
    facts: tuple[Fact, ...]
    backward: tuple[bool, ...]


@dataclass
class Cell:
    """A concept (with a `role`) or a fact (without) on the grid. Rows and columns count from 1."""

    text: str
    column: int
    columns: int
    row: int
    share: float
    role: Role | None = None
    backward: bool = False
    rows: int = 1


def follow(facts: Sequence[Fact], answer: str | None) -> Route:
    """Find which way each fact was walked: the reading whose facts join up and which ends at the answer."""
    readings = []
    for first_backward in (False, True):
        concepts, backward, joined = [facts[0].tail if first_backward else facts[0].head], [], 0
        for fact in facts:
            here, head, tail = map(concept_key, (concepts[-1], fact.head, fact.tail))
            joined += here in (head, tail)
            backward.append(here == tail != head)
            concepts.append(fact.head if backward[-1] else fact.tail)
        readings.append(((joined, _same(concepts[-1], answer)), Route(tuple(concepts), tuple(facts), tuple(backward))))
    return max(readings, key=lambda reading: reading[0])[1]


def lanes(answer: Answer) -> list[Cell]:
    """One row a path, concepts in odd columns and facts in even ones. Equal cells on adjacent rows become one."""
    shares: Counter[tuple[Fact, ...]] = Counter()
    for path in answer.paths:
        shares.update({path.facts: path.share})
    routes = [(follow(facts, answer.answer), share) for facts, share in shares.items() if facts]
    if not routes:
        return []
    starts = [route.concepts[0] for route, _ in routes]
    beginnings = [route.concepts[:2] for route, _ in routes]
    routes.sort(key=lambda pair: (starts.index(pair[0].concepts[0]), beginnings.index(pair[0].concepts[:2])))
    last = 2 * max(len(route.facts) for route, _ in routes) + 1
    seen = {concept_key(thing.concept) for thing in answer.seen}
    cells: list[Cell] = []
    above: dict[tuple[object, ...], Cell] = {}
    for row, (route, share) in enumerate(routes, 1):
        columns = [*range(1, 2 * len(route.facts), 2), last]
        roles: list[Role] = ["between"] * len(columns)
        roles[0] = "seen" if concept_key(route.concepts[0]) in seen else "start"
        roles[-1] = "answer" if _same(route.concepts[-1], answer.answer) else "between"
        lane: dict[tuple[object, ...], Cell] = {}
        for concept, column, role in zip(route.concepts, columns, roles, strict=True):
            lane[column, role, "" if role == "answer" else concept] = Cell(concept, column, 1, row, share, role)
        for fact, back, left, right in zip(route.facts, route.backward, columns, columns[1:], strict=False):
            lane[left, right, back, fact] = Cell(fact.relation, left + 1, right - left - 1, row, share, backward=back)
        for key, cell in lane.items():
            if key in above:
                lane[key] = above[key]
                lane[key].rows += 1
                lane[key].share += share
            else:
                cells.append(cell)
        above = lane
    return cells


def _same(concept: str, answer: str | None) -> bool:
    return answer is not None and answer_key(concept) == answer_key(answer)
