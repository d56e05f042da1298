"""The measures, on a model simple enough to work them out on paper."""

import random
from typing import Literal

import networkx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from knowsight.answer import Fact, FactPath, Seen
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.explanation import fidelity
from knowsight.explanation.hops import EVERY, hops, wrongness
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import Branch, BranchConfig, Evidence, Query, Scores, Vocabulary
from knowsight.models.fusions.maximum import MaximumConfig
from knowsight.models.model import Model
from knowsight.models.recipe import Recipe
from knowsight.perception.scene import Scene
from knowsight.text import concept_id

ANSWERS = ["grape", "plum"]
# grape leads by 0.9 to 0.45, and needs its best fact for that.
WEIGHTS = {("wine", "made from", "grape"): 0.5, ("wine", "tastes of", "grape"): 0.4, ("wine", "like", "plum"): 0.45}
WEIGHTS |= {("wine", "goes with", f"cheese {number}"): 0.1 for number in range(6)}
WEIGHTS |= {("plum", "is a", "fruit"): 1, ("fruit", "sold at", "market"): 1, ("car", "has", "wheel"): 1}
KNOWLEDGE = Knowledge((Graph.from_facts([Fact(*triple) for triple in WEIGHTS], WEIGHTS.values()),))
EXAMPLES = [
    Example(0, "Which?", "0", labels=("wine",), answers=("grapes",)),
    Example(1, "Which?", "1", labels=("wine",), answers=("market", "fruit")),
    Example(2, "Which?", "2", labels=("car",), answers=("wheel",)),
]


class AdderConfig(BranchConfig):
    kind: Literal["adder"] = "adder"

    def build(self, vocabulary, assets, earlier):
        return Adder()


class Adder(Branch):
    """An answer's probability is the sum of the weights of the facts to it from the label. Ties go to plum."""

    uses_graph = True

    def prepare(self, query):
        steps = query.knowledge.steps([concept_id(query.scene.labels[0])], EVERY, 0)
        return query.scene.labels[0], dict(zip(map(query.knowledge.fact, steps.fact), steps.weight, strict=True))

    def forward(self, items, earlier):
        sums = [[sum(w for fact, w in facts.items() if fact.tail == one) for one in ANSWERS] for _, facts in items]
        return Scores([ANSWERS] * len(items), (torch.tensor(sums) + torch.tensor([1e-6, 2e-6])).logit())

    def explain(self, item, scores, row, answer):
        paths = tuple(FactPath(weight, (fact,)) for fact, weight in item[1].items() if fact.tail == answer)
        return Evidence((Seen(item[0], 1.0),), paths)


def query(example):
    return Query(example.question, Scene.of(example, None), KNOWLEDGE)


@pytest.fixture
def model():
    return Model(Recipe(branches={"adder": AdderConfig()}, fusion=MaximumConfig()), Vocabulary(ANSWERS), {})


def test_fidelity_of_true_and_of_misleading_citations(model):
    def misleading(query, answer):
        return [FactPath(1, (Fact("wine", "like", "plum"),))]

    methods = {"true": lambda query, answer: answer.paths, "misleading": misleading}
    result = fidelity.measure_explanations(model, EXAMPLES, query, methods=methods)
    rows = {(row.pop("method"), row.pop("facts")): list(row.values()) for row in result["with_paths"]["fidelity"]}
    assert (result["questions"], result["with_paths"]["questions"]) == (3, 2)
    assert rows["true", 1] == pytest.approx([1, 0, 0.5], abs=1e-4)
    assert rows["true", 3] == rows["true", 5] == pytest.approx([1, 0, 0.9], abs=1e-4)
    for size in fidelity.SIZES:
        assert rows["misleading", size] == rows["random", size] == pytest.approx([0, 1, 0], abs=1e-4)
    # grape - wine - plum - fruit
    assert result["wrongness"] == {
        "mean_hops": 1.5,
        "mean_hops_when_wrong": 3,
        "right": 1,
        "wrong": 1,
        "unconnected": 1,
    }


def test_the_text_shows_each_row(model):
    text = fidelity.describe(fidelity.measure_explanations(model, EXAMPLES, query))
    assert "1 cited 100.0% 0.0% 50.0%" in " ".join(text.split())
    assert "1.50 hops" in text


def test_random_facts_are_as_many_nearby_and_not_cited(model):
    asked = query(EXAMPLES[0])
    (answer,) = model.answer([asked])
    cited = fidelity.facts_of(answer.paths)
    draws = [fidelity.nearby_facts(model, asked, answer, cited, random.Random(seed)) for seed in range(40)]
    assert {len(set(draw)) for draw in draws} == {2}
    assert set().union(*draws) == {t for t in WEIGHTS if t[0] == "wine"} - set(cited)


@given(st.sets(st.sampled_from(list(WEIGHTS))))
def test_keeping_leaves_exactly_those_facts(kept):
    knowledge = fidelity.keeping(query(EXAMPLES[0]), kept).knowledge
    numbers = knowledge.steps(knowledge.graphs[0].ids, EVERY, EVERY).fact
    assert {knowledge.fact(number).triple for number in numbers} == kept
    assert knowledge.fingerprint != KNOWLEDGE.without(kept).fingerprint


def test_a_model_without_a_graph_is_refused(model, monkeypatch):
    monkeypatch.setattr(Adder, "uses_graph", False)
    with pytest.raises(KnowsightError, match="no graph"):
        fidelity.measure_explanations(model, EXAMPLES, query)


NODES = st.sampled_from([f"node{number}" for number in range(9)])


@given(st.lists(st.tuples(NODES, NODES), min_size=4, max_size=12))
def test_hops_equal_networkx(edges):
    halves = edges[::2], edges[1::2]
    knowledge = Knowledge(tuple(Graph.from_facts(Fact(head, "near", tail) for head, tail in half) for half in halves))
    peer = networkx.Graph(edges)
    for references in ([edges[0][0]], [edges[1][1], edges[2][0], "unheard of"]):
        lengths = networkx.multi_source_dijkstra_path_length(peer, set(references) & set(peer))
        assert {node: hops(knowledge, node, references) for node in peer} == {node: lengths.get(node) for node in peer}
        assert hops(knowledge, "absent", references) is None


def test_wrongness_of_nothing_is_no_number():
    assert wrongness([None])["mean_hops"] is None
