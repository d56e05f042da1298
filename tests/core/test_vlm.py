"""The pretrained branch under the gate, on tiny random checkpoints."""

from dataclasses import replace

import pytest
import tiny

from knowsight.models.base import Query
from knowsight.models.presets import recipe
from knowsight.perception.photos import Photo
from knowsight.perception.scene import Scene
from knowsight.perception.store import FeatureStore
from knowsight.pretrained.blip import Blip


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vlm")
    blip = {"blip.checkpoint": tiny.blip(folder / "blip"), "blip.side": 32}
    return blip, {**blip, "smolvlm.checkpoint": tiny.smolvlm(folder / "smol"), "smolvlm.side": 32}


@pytest.fixture(scope="module")
def examples(world, example_photos, tmp_path_factory):
    """The toy questions, with photos and with the thing named in the question."""
    photo = example_photos / "cat.jpg"
    return [
        replace(example, photo=photo, question=example.question.replace(" it", f" {example.labels[0]}"))
        for example in world.train + world.test
    ]


@pytest.fixture(scope="module", params=["fast", "default"])
def guide(request, world, settings, examples, tmp_path_factory):
    plan = recipe(request.param, world.settings(**settings[request.param == "default"], fusion_questions=0))
    out = tmp_path_factory.mktemp("model") / "model"
    return tiny.check_contract(plan, examples[:300], examples[300:320], out, knowledge=world.knowledge)


def test_every_candidate_gets_the_pretrained_models_likelihood(guide, examples):
    run = guide.model.run([guide.query(examples[-1])])
    [ballot] = guide.model.fusion.prepare(run.scores)
    assert set(run.scores["paths"].proposals(0, 1)) <= set(ballot.answers)
    assert ballot.logits[:, 2:].isfinite().all()


def test_stored_answers_are_reused_and_equal_fresh_ones(guide, world, example_photos, tmp_path, monkeypatch):
    def ask(store):
        scene = Scene(Photo(example_photos / "coffee.jpg"), store=store)
        return guide.answer([Query("who made thing7", scene, world.knowledge)])[0]

    fresh, stored = ask(None), ask(FeatureStore(tmp_path))
    monkeypatch.delattr(Blip, "read")
    assert fresh == stored == ask(FeatureStore(tmp_path))


@pytest.mark.parametrize(("skip_above", "origin", "runs"), [(1, "", True), (0, "", False), (1, "okvqa:train", False)])
def test_the_second_model_stays_out_where_it_should(world, settings, example_photos, skip_above, origin, runs):
    plan = recipe("default", {**settings[1], "smolvlm.skip_above": skip_above})
    first = plan.branches["blip"].build(None, None, {})
    second = plan.branches["smolvlm"].build(None, None, {"blip": first})
    query = Query("what is it", Scene(Photo(example_photos / "cat.jpg")), world.knowledge, origin=origin)
    assert bool(second([query], {"blip": first([query], {})}).answers[0]) == runs
