"""The paths branch and the score gate."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from knowsight import Knowsight
from knowsight.answer import Fact
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import Query
from knowsight.perception.scene import Scene


@pytest.fixture(scope="module")
def guide(toy_model):
    return Knowsight.load(toy_model)


def test_it_answers_about_things_that_it_never_saw_and_cites_the_fact(guide, world):
    answers = guide.answer([guide.query(example) for example in world.test])
    pairs = zip(answers, world.test, strict=True)
    cited = sum(a.answer in e.answers and a.paths[0].facts == (world.facts[e.id - 1],) for a, e in pairs)
    assert cited >= 0.95 * len(answers)
    assert sum(answer.decided_by == "facts" for answer in answers) >= 0.7 * len(answers)


def test_a_new_fact_is_followed_without_training(guide):
    graph = Graph.from_facts([Fact("quokka", "eats", "Zxqv Pellets"), Fact("quokka", "made by", "nobody")])
    answer = guide.with_knowledge(Knowledge((graph,))).ask(Scene(labels=("quokka",)), "what does it eat")
    assert (answer.answer, answer.decided_by) == ("Zxqv Pellets", "facts")


def test_switching_a_fact_off_removes_its_path(guide, world):
    example = world.test[0]
    scene = Scene(labels=example.labels)
    before = guide.ask(scene, example.question)
    after = guide.ask(scene, example.question, without=before.paths[0].facts)
    assert all(before.paths[0].facts[0] not in path.facts for path in after.paths)
    assert after.answer != before.answer or after.confidence < before.confidence


def test_without_any_fact_in_reach_the_model_decides(guide):
    answer = guide.ask(Scene(labels=()), "what does it eat")
    assert (answer.status, answer.decided_by, answer.paths) == ("answered", "model", ())


def test_choices_bound_the_answer(guide, world):
    query = Query("what does it eat", Scene(labels=("thing110",)), world.knowledge, ("Value3", "Value4"))
    assert guide.answer([query])[0].answer in query.choices


def test_a_batch_answers_as_its_questions_do_alone(guide, world):
    queries = [guide.query(example) for example in world.test[:7]]
    alone = [guide.answer([query])[0] for query in queries]
    for one, other in zip(alone, guide.answer(queries), strict=True):
        assert (one.answer, one.confidence) == (other.answer, pytest.approx(other.confidence, abs=1e-4))


names = st.sampled_from(["thing1", "value1", "value2", "value3", "value4"])


@given(st.lists(st.builds(Fact, names, st.sampled_from(["eats", "made by"]), names), min_size=1, max_size=14))
def test_paths_are_real_walks_whose_shares_add_up_to_the_evidence(guide, facts):
    branch = guide.model.branches["paths"]
    item = branch.prepare(Query("what does it eat", Scene(labels=("thing1",)), Knowledge((Graph.from_facts(facts),))))
    with torch.no_grad():
        scores = branch([item], {})
    evidence = 0.0
    for answer, logit in zip(scores.answers[0], scores.logits[0].tolist(), strict=False):
        paths = branch.explain(item, scores, 0, answer).paths
        assert sum(path.share for path in paths) == pytest.approx(1, abs=1e-9)
        evidence += math.exp(logit)
        for path in paths:
            at = "thing1"
            for fact in path.facts:
                assert fact in facts
                assert at in (fact.head, fact.tail)
                at = fact.tail if at == fact.head else fact.head
            assert at == answer
    assert evidence == pytest.approx(scores.trace.paths.score.exp().sum().item(), rel=1e-4)
