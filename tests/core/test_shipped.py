"""The main job, with the real models."""

import json
import subprocess
import sys

import pytest

from knowsight import Knowsight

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
