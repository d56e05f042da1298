"""Whether the cited facts are the ones that matter: delete them, or keep only them, and ask again."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from knowsight.answer import Answer, FactPath, Triple
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.explanation.columns import table
from knowsight.explanation.hops import EVERY, graph_of, hops, wrongness
from knowsight.files import digest
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.linking import link
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import Query
from knowsight.models.model import Model
from knowsight.progress import track
from knowsight.text import answer_key, concept_id

SIZES = (1, 3, 5)
Method = Callable[[Query, Answer], Iterable[FactPath]]
"""A way to explain an answer: its paths, best first."""


class Trial(NamedTuple):
    """What one method's first `size` facts did to one answer."""

    method: str
    size: int
    by_facts: bool
    fidelity_plus: bool
    """Deleting them changed the answer."""
    fidelity_minus: bool
    """Keeping only them changed the answer."""
    confidence_drop: float
    """How much confidence the answer lost by deleting them."""


def measure_explanations(
    model: Model,
    examples: Sequence[Example],
    query: Callable[[Example], Query],
    seed: int = 0,
    limit: int | None = 500,
    methods: Mapping[str, Method] | None = None,
) -> dict[str, Any]:
    """Fidelity at 1, 3 and 5 facts beside random nearby facts, and wrongness in hops, as JSON values.

    It takes a seeded sample of `limit` examples. `methods` replaces the paths that the model cites by default.
    """
    if not any(branch.uses_graph for branch in model.branches.values()):
        raise KnowsightError("this model has no graph, so it cites no facts whose fidelity could be measured")
    chance = random.Random(seed)
    if limit is not None and len(examples) > limit:
        examples = [examples[at] for at in sorted(chance.sample(range(len(examples)), limit))]
    trials: list[Trial] = []
    distances, explained, by_facts = [], 0, 0
    for example in track(examples, "Testing explanations"):
        asked = query(example)
        (answer,) = model.answer([asked])
        if example.answers:
            distances.append(hops(graph_of(model, asked), answer.answer, example.answers))
        if answer.paths:
            explained += 1
            by_facts += answer.decided_by == "facts"
            trials += run_trials(model, asked, answer, methods or {"cited": lambda _, answer: answer.paths}, chance)
    return {
        "questions": len(examples),
        "with_paths": {"questions": explained, "fidelity": _means(trials)},
        "decided_by_facts": {"questions": by_facts, "fidelity": _means([trial for trial in trials if trial.by_facts])},
        "wrongness": wrongness(distances),
    }


def describe(result: Mapping[str, Any]) -> str:
    """The result of `measure_explanations`, as text."""
    parts = [
        "Fidelity+: deleting the facts changes the answer (higher is better).\n"
        "Fidelity-: keeping only them changes it (lower is better)."
    ]
    for group, title in (("with_paths", "have paths"), ("decided_by_facts", "have paths and are decided by facts")):
        parts.append(f"{result[group]['questions']} of {result['questions']} answers {title}")
        rows = [
            (row["facts"], row["method"], *(f"{row[measure]:z.1%}" for measure in Trial._fields[3:]))
            for row in result[group]["fidelity"]
        ]
        if rows:
            parts[-1] += "\n" + table(("facts", "method", "fidelity+", "fidelity-", "confidence drop"), rows)
    wrong = result["wrongness"]
    if wrong["wrong"]:
        parts.append(
            f"Wrongness: {wrong['mean_hops']:.2f} hops on average, and {wrong['mean_hops_when_wrong']:.2f} over the "
            f"{wrong['wrong']} wrong answers; {wrong['unconnected']} more have no path to a reference"
        )
    else:
        parts.append(f"Wrongness: {wrong['right']} right answers; {wrong['unconnected']} have no path to a reference")
    return "\n\n".join(parts)


def run_trials(
    model: Model, query: Query, answer: Answer, methods: Mapping[str, Method], chance: random.Random
) -> list[Trial]:
    """Try each method's facts, and as many random ones as the first method has. Equal sets are asked once."""
    ranked = {name: facts_of(method(query, answer)) for name, method in methods.items()}
    cited = next(iter(ranked.values()))[: max(SIZES)]
    ranked["random"] = nearby_facts(model, query, answer, cited, chance)
    chosen = {(name, size): tuple(sorted(facts[:size])) for size in SIZES for name, facts in ranked.items()}
    sets = list(dict.fromkeys(chosen.values()))
    deleted = dict(zip(sets, model.answer([without(query, facts) for facts in sets]), strict=True))
    kept = dict(zip(sets, model.answer([keeping(query, facts) for facts in sets]), strict=True))
    return [
        Trial(
            name,
            size,
            answer.decided_by == "facts",
            changed(answer, deleted[facts]),
            changed(answer, kept[facts]),
            answer.confidence - confidence_in(answer, deleted[facts]),
        )
        for (name, size), facts in chosen.items()
    ]


def facts_of(paths: Iterable[FactPath]) -> list[Triple]:
    """The distinct facts of some paths, in order."""
    return list(dict.fromkeys(fact.triple for path in paths for fact in path.facts))


def nearby_facts(
    model: Model, query: Query, answer: Answer, cited: Sequence[Triple], chance: random.Random
) -> list[Triple]:
    """As many other facts as are `cited`, drawn evenly from those at a thing seen, a word asked or the answer."""
    knowledge = graph_of(model, query).without(cited)
    concepts = [concept_id(name) for name in (answer.answer or "", *(thing.concept for thing in answer.seen))]
    concepts += [mention.id for mention in link(query.question, knowledge)]
    numbers = np.unique(knowledge.steps(concepts, EVERY, EVERY).fact).tolist()
    return [knowledge.fact(number).triple for number in chance.sample(numbers, min(len(cited), len(numbers)))]


def without(query: Query, facts: Iterable[Triple]) -> Query:
    return replace(query, knowledge=query.knowledge.without(facts))


def keeping(query: Query, facts: Iterable[Triple]) -> Query:
    """The query with every other fact switched off. Concepts stay, so the same things are seen and mentioned."""
    # Readers skip `switched_off` where nothing is listed, so list a fact that no graph has.
    return replace(query, knowledge=_Only(query.knowledge.graphs, tuple(facts) or (("", "", ""),)))


def changed(before: Answer, after: Answer) -> bool:
    return answer_key(before.answer or "") != answer_key(after.answer or "")


def confidence_in(before: Answer, after: Answer) -> float:
    """The confidence that `after` has in the earlier answer; 0 where that is no longer among its alternatives."""
    if not changed(before, after):
        return after.confidence
    key = answer_key(before.answer or "")
    return next((other.confidence for other in after.alternatives if answer_key(other.answer) == key), 0.0)


@dataclass(frozen=True, eq=False)
class _Only(Knowledge):
    """Knowledge in which the listed facts are the ones left on."""

    def switched_off(self, graph: Graph, facts: np.ndarray) -> np.ndarray:
        return ~super().switched_off(graph, facts)

    @cached_property
    def fingerprint(self) -> str:
        return digest("only", [graph.fingerprint for graph in self.graphs], self.removed)


def _means(trials: Sequence[Trial]) -> list[dict[str, Any]]:
    groups: dict[tuple[str, int], list[Trial]] = {}
    for trial in trials:
        groups.setdefault((trial.method, trial.size), []).append(trial)
    return [
        {"method": method, "facts": size}
        | {measure: fmean(getattr(trial, measure) for trial in group) for measure in Trial._fields[3:]}
        for (method, size), group in groups.items()
    ]
