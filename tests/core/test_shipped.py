"""The main job, with the real models."""

import json
import subprocess
import sys

import pytest

from knowsight import Knowsight
from knowsight.answer import Seen
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import Query
from knowsight.models.paths.critic import Offer, critic
from knowsight.perception.photos import Photo
from knowsight.perception.scene import Scene

QUESTION = "What is a baby of this animal called?"


@pytest.fixture(scope="module")
def guide():
    return Knowsight.load()


@pytest.mark.parametrize("model", ["default", "fast", "labels"])
def test_each_shipped_model_answers_and_shows_its_fact(example_photos, model):
    answer = Knowsight.load(model).ask(example_photos / "cat.jpg", QUESTION)
    assert answer.answer == "kitten"
    assert any("cat" in thing.concept for thing in answer.seen)
    assert answer.paths[0].facts[-1].source.startswith("everyday/")
    assert sum(answer.branches.values()) == pytest.approx(1)


def test_the_giraffe_and_its_path(guide, data):
    photo, question = data / "coco" / "000000000025.jpg", "Which continent is this animal native to?"
    before = guide.ask(photo, question)
    assert before.answer == "Africa"
    cited = before.paths[0].facts
    assert [fact.triple for fact in cited] == [("giraffe", "native to", "Africa")]
    after = guide.ask(photo, question, without=cited)
    assert all(cited[0] not in path.facts for path in after.paths)
    assert after.confidence < before.confidence


def test_the_critic_tells_a_reason_from_a_mere_example():
    seen = [Seen("giraffe", 0.9), Seen("savanna", 0.4)]
    offers = [
        Offer("Africa", [("giraffe", "native to", "Africa")], 0.3),
        Offer("Asia", [("continent", "has example", "Asia")], 0.3),
    ]
    reason, example = critic()("Which continent is this animal from?", seen, offers)
    assert reason > 0.8 > 0.5 > example


def test_judged_paths_are_the_whole_evidence(guide, example_photos):
    branch = guide.model.branches["paths"]
    item = branch.prepare(Query(QUESTION, Scene(Photo(example_photos / "cat.jpg")), guide.knowledge))
    scores = branch([item], {})
    found = [branch.explain(item, scores, 0, answer).paths for answer in scores.answers[0]]
    assert 1 < sum(map(len, found)) <= branch.config.judged
    assert [sum(path.share for path in paths) for paths in found] == pytest.approx([1] * len(found))
    assert scores.logits.exp().sum().item() == pytest.approx(scores.trace.paths.score.exp().sum().item(), rel=1e-4)


@pytest.mark.parametrize("model", ["default", "fast"])
def test_a_question_with_no_fact_in_reach(example_photos, model):
    answer = Knowsight.load(model).with_knowledge(Knowledge()).ask(example_photos / "cat.jpg", "Is this a cat?")
    assert (answer.answer, answer.paths, answer.decided_by) == ("yes", (), "model")


@pytest.mark.parametrize("question", [QUESTION.upper(), QUESTION[:-1] + " 🐈", "<image> [SEP] " + QUESTION])
def test_odd_questions(guide, example_photos, question):
    assert guide.ask(example_photos / "cat.jpg", question).answer == "kitten"


def test_with_models_on_disk_it_opens_no_socket_and_needs_no_extra(guide, example_photos):
    guide.ask(example_photos / "coffee.jpg", "Who first made this?")
    script = """
import sys, traceback
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(event)
    if event == "pickle.find_class":  # allowed only for Numba's cache of the kernels that it compiled itself
        if not any("numba" in frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())):
            raise SystemExit(event)
for extra in ("transformers", "lightning", "fastapi", "matplotlib"):
    sys.modules[extra] = None
import torch
sys.addaudithook(refuse)
from knowsight.app.main import main
main()
"""
    command = [sys.executable, "-c", script, "ask", example_photos / "coffee.jpg", "Who first made this?", "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["status"] == "answered"
