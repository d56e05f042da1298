"""The thesis's case studies (section 6.1): how several models deal with one question, side by side."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple, Self

from knowsight.answer import Answer, Fact, FactPath
from knowsight.explanation import view
from knowsight.explanation.attention import Neighbour, Walk, attention_of
from knowsight.explanation.columns import table
from knowsight.explanation.hops import graph_of, hops
from knowsight.models.base import Query
from knowsight.models.model import Model

MOST_NEIGHBOURS = 5
MOST_WALKS = 12


class Network(NamedTuple):
    """One graph network's attention around the target, best first."""

    neighbours: list[Neighbour]
    walks: list[Walk]
    """The shortest path from each activated node."""

    @property
    def summed_attention(self) -> float:
        return sum(walk.attention for walk in self.walks)


@dataclass(frozen=True)
class Case:
    """One model on one question."""

    answer: Answer
    references: tuple[str, ...]
    target: str | None
    """The commonest reference that a network has a node for; without references, the model's own answer."""
    hops: int | None
    """From the answer to the nearest reference."""
    networks: dict[str, Network]

    @classmethod
    def study(cls, model: Model, query: Query, references: Sequence[str] = (), answer: Answer | None = None) -> Self:
        """Look into the model's answer, which is computed unless it is given."""
        answer = answer or model.answer([query])[0]
        references = tuple(text for text, _ in Counter(references).most_common())
        attentive = any(hasattr(branch, "attention") for branch in model.branches.values())
        attention = attention_of(model, query) if attentive else {}
        targets = references or (answer.answer or "",)
        known = (text for text in targets if any(found.node_of(text) >= 0 for found in attention.values()))
        target = next(known, targets[0])
        networks = {name: Network(found.neighbours(target), found.summed(target)) for name, found in attention.items()}
        distance = hops(graph_of(model, query), answer.answer, references)
        return cls(answer, references, target or None, distance, networks)

    @property
    def wrongness(self) -> str:
        if self.hops is None:
            return "no path to a reference" if self.references else ""
        return f"{self.hops} hop{'s' * (self.hops > 1)} from a reference" if self.hops else "matches a reference"

    def star(self, network: str) -> Answer:
        """The target and its strongest neighbours, in the form that the view draws."""
        neighbours = self.networks[network].neighbours[:MOST_NEIGHBOURS]
        paths = (FactPath(one.attention, (one.fact or Fact(one.concept, "itself", one.concept),)) for one in neighbours)
        return replace(self.answer, answer=self.target, paths=tuple(paths))

    def to_dict(self) -> dict[str, Any]:
        networks = {
            name: {
                "neighbours": [one._asdict() | {"fact": one.fact and vars(one.fact)} for one in network.neighbours],
                "walks": [walk._asdict() | {"facts": list(map(vars, walk.facts))} for walk in network.walks],
                "summed_attention": network.summed_attention,
            }
            for name, network in self.networks.items()
        }
        return self.answer.to_dict() | {"target": self.target, "hops": self.hops, "networks": networks}


@dataclass(frozen=True)
class Comparison:
    """Cases of one question, by the model's name. It prints as text, and displays itself in a notebook."""

    cases: Mapping[str, Case]

    @property
    def first(self) -> Case:
        return next(iter(self.cases.values()))

    def to_dict(self) -> dict[str, Any]:
        return {
            "question": self.first.answer.question,
            "references": list(self.first.references),
            "models": {name: case.to_dict() for name, case in self.cases.items()},
        }

    def to_html(self) -> str:
        """One page that works offline."""
        return view.document(self.first.answer.question, self._body())

    def _repr_html_(self) -> str:
        return view.styled(self._body())

    def _body(self) -> str:
        return view.render("comparison.html", cases=self.cases, first=self.first, most_walks=MOST_WALKS)

    def __str__(self) -> str:
        sections = [_sections(case) for case in self.cases.values()]
        rows = [
            (title if at == 0 else "", *cells)
            for title in dict.fromkeys(title for section in sections for title in section)
            for at, cells in enumerate(zip_longest(*(section.get(title, ()) for section in sections), fillvalue=""))
        ]
        asked = [("references", ", ".join(self.first.references))] if self.first.references else []
        return table(("question", self.first.answer.question), asked) + "\n\n" + table(("", *self.cases), rows)


def _sections(case: Case) -> dict[str, list[str]]:
    """One model's column of the text table."""
    answer = case.answer
    sections: dict[str, list[str]] = {
        "answer": [f"{answer.confidence:.3f} {answer.answer}" if answer.answer else answer.status],
        "decided by": [answer.decided_by],
        "wrongness": [case.wrongness] if case.references else [],
        "or": [f"{one.confidence:.3f} {one.answer}" for one in answer.alternatives],
        "paths": [
            f"{path.share:.3f} {'; '.join(' '.join(fact.triple) for fact in path.facts)}" for path in answer.paths
        ],
    }
    for name, best in answer.branch_answers.items():
        sections[f"top of {name}"] = [f"{one.confidence:.3f} {one.answer}" for one in best]
    for name, network in case.networks.items():
        sections["target"] = [case.target or ""]
        sections[f"neighbours in {name}"] = [
            f"{one.attention:.3f} {one.concept} ({one.fact.relation if one.fact else 'itself'})"
            for one in network.neighbours[:MOST_NEIGHBOURS]
        ]
        sections[f"shortest paths in {name}"] = [
            f"{network.summed_attention:.3f} over all {len(network.walks)}",
            *(f"{walk.attention:.3f} {' - '.join(walk.concepts)}" for walk in network.walks[:MOST_WALKS]),
        ]
    return sections
