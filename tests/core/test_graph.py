"""The graph's arrays, the view over several graphs, and linking, against plain lists of facts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowsight.answer import Fact
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.linking import link
from knowsight.knowledge.view import Knowledge
from knowsight.text import answer_key, concept_id, concept_key

NAMES = ["cat", "dog", "Zoë", "hot dog", "水"]
names = st.sampled_from(NAMES)
facts = st.lists(st.builds(Fact, names, st.sampled_from(["eats", "is a"]), names, st.just("f.csv:3")), max_size=12)


@given(facts, facts, st.integers(0, 3))
def test_steps_are_the_facts_at_a_concept_less_those_switched_off(first, second, count):
    every = first + second
    off = [fact.triple for fact in every[:count]]
    knowledge = Knowledge((Graph.from_facts(first), Graph.from_facts(second)))
    knowledge = knowledge.without((head.upper(), relation.title(), tail) for head, relation, tail in off)
    steps = knowledge.steps([concept_id(name) for name in NAMES], 99, 99)
    ends = knowledge.names(steps.end)
    found = [(NAMES[s], end, knowledge.fact(n).triple) for s, end, n in zip(steps.start, ends, steps.fact, strict=True)]
    kept = [fact for fact in every if fact.triple not in off]
    expected = [(f.head, f.tail, f.triple) for f in kept] + [(f.tail, f.head, f.triple) for f in kept]
    assert sorted(found) == sorted(expected)


def test_a_cap_at_a_hub_keeps_the_best_of_each_relation():
    hub = [Fact("hub", "near", f"place {n}") for n in range(50)] + [Fact("hub", "made of", "steel")]
    knowledge = Knowledge((Graph.from_facts(hub, [0.5 + n / 100 for n in range(50)] + [0.1]),))
    assert knowledge.names(knowledge.steps([concept_id("hub")], 3, 0).end) == ["place 49", "steel", "place 48"]


@given(facts)
def test_a_saved_graph_opens_with_every_fact_and_source(tmp_path_factory, some):
    folder = tmp_path_factory.mktemp("graph")
    Graph.from_facts(some).save(folder)
    opened = Graph.open(folder)
    assert [opened.fact(n) for n in range(len(opened))] == some


def test_linking_prefers_phrases_and_ignores_spelling():
    graph = Graph.from_facts(
        [Fact("hot dog", "is a", "food"), Fact("dog", "is a", "it"), Fact("Café", "is a", "berry")]
    )
    found = link("Are the HOT DOGS in it from a cafe's berries?", Knowledge((graph,)))
    assert [mention.key for mention in found] == ["hot dog", "cafe", "berry"]


@pytest.mark.parametrize(
    ("first", "second"), [("the Giraffes", "giraffe"), ("knives", "Knife"), ("T-shirt", "t shirt")]
)
def test_spellings_of_one_concept(first, second):
    assert concept_key(first) == concept_key(second)


@pytest.mark.parametrize(("first", "second"), [("glasses", "glass"), ("1.5", "15"), ("C++", "C"), ("🐈", "🐕")])
def test_different_concepts_stay_apart(first, second):
    assert concept_key(first) != concept_key(second)


def test_spellings_of_one_answer():
    assert answer_key("to ski") == answer_key("Skiing") == answer_key("skis")
    assert answer_key("two") == answer_key("2")
