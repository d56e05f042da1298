"""Each preset learns a task that needs its own branch. Test animals are never seen in training."""

import json
from dataclasses import replace

import pytest
import tiny
import torch

from knowsight import Knowsight
from knowsight.answer import Fact
from knowsight.errors import KnowsightError
from knowsight.knowledge.graph import Graph
from knowsight.models import presets
from knowsight.training.trainer import train

QUICK = {"epochs": 1, "batch_size": 16, "learning_rate": 0.01, "learning_rates": {"branches.visualbert.layers": 1e-3}}
TRAINED, UNSEEN = range(16), range(16, 24)


def diets(zoo):
    return [zoo.example(animal) for animal in TRAINED] * 40, [zoo.example(animal) for animal in UNSEEN]


def marked_diets(zoo):
    """Two animals in each photo, and only the regions' features tell which one is meant."""
    pairs = [[(a, b) for a in some for b in some if a % 4 != b % 4] for some in (TRAINED, UNSEEN)]
    return [zoo.example(*pair) for pair in pairs[0]] * 4, [zoo.example(*pair) for pair in pairs[1][::4]]


def spread(examples):
    return [replace(example, photo_id=f"zoo:{at}") for at, example in enumerate(examples)]


@pytest.mark.parametrize("frozen", [0, 1, 2])
def test_visualbert_reads_the_regions(zoo, tmp_path, frozen):
    examples = [zoo.example(0, blue=blue, answer=food) for blue, food in enumerate(zoo.foods)]
    recipe = zoo.recipe(
        "visualbert", **QUICK | {"learning_rate": 0.003, "epochs": 2, "visualbert.frozen_layers": frozen}
    )
    tiny.check_contract(recipe, spread(examples * 60), examples, tmp_path / "model", knowledge=zoo.knowledge())


@pytest.mark.parametrize("layer", ["gcn", "gat", "rgcn", "rgat"])
def test_a_graph_network_answers_from_facts(zoo, tmp_path, layer):
    """The relational ones must also tell what an animal eats from what it avoids."""
    (fit, test), out = diets(zoo), tmp_path / "model"
    knowledge = zoo.knowledge(avoiding=layer.startswith("r"))
    guide = tiny.check_contract(zoo.recipe(f"krisp-{layer}", **QUICK), spread(fit), test, out, knowledge=knowledge)
    example, fact = test[1], Fact(zoo.animals[17], "eats", "fish", "zoo.csv:19")
    answer = guide.ask(example.photo, example.question)
    assert (answer.answer, answer.paths[0].facts, answer.seen[0].concept) == ("fish", (fact,), fact.head)

    asked = ("ask", example.photo, example.question, "--model", out, "--json", "--without", "|".join(fact.triple))
    without = json.loads(tiny.run(*asked))
    assert without["answer"] != "fish" or without["confidence"] < answer.confidence / 2
    query = guide.query(example)
    mixed = [query, replace(query, knowledge=query.knowledge.without([fact.triple])), guide.query(test[2])]
    apart = torch.cat([guide.model.run([one]).scores["graph"].logits for one in mixed])
    torch.testing.assert_close(guide.model.run(mixed).scores["graph"].logits, apart, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("preset", "fusion"),
    [(f"krisp-{layer}-{kind}", "maximum") for layer in ("gcn", "gat") for kind in ("vf", "ms")]
    + [("krisp-gat-ms", "graph_gate")],
)
def test_region_features_on_the_nodes_tell_which_thing_is_meant(zoo, tmp_path, preset, fusion):
    (fit, test), recipe = marked_diets(zoo), zoo.recipe(preset, **QUICK, **{"fusion.kind": fusion})
    guide = tiny.check_contract(recipe, spread(fit), test, tmp_path / "model", knowledge=zoo.knowledge())
    answer = guide.ask(test[0].photo, test[0].question)
    assert (0.25, 0.25, 0.5, 0.5) in [thing.box for thing in answer.seen]
    if fusion == "graph_gate":
        assert 1 > answer.branches["visual_graph"] > answer.branches["graph"] > 0


@pytest.mark.parametrize("layer", ["gcn", "gat"])
def test_vf_starts_as_the_plain_network_that_it_is_started_from(zoo, tmp_path, layer):
    fit, test = diets(zoo)
    train(zoo.recipe(f"krisp-{layer}", **QUICK), spread(fit[:64]), tmp_path / "plain", knowledge=zoo.knowledge())
    recipe = zoo.recipe(f"krisp-{layer}-vf", epochs=0)
    train(recipe, spread(fit[:64]), tmp_path / "vf", knowledge=zoo.knowledge(), init_from=tmp_path / "plain")
    plain, vf = (Knowsight.load(tmp_path / name) for name in ("plain", "vf"))
    torch.testing.assert_close(*(g.model.run([g.query(test[0])]).scores["graph"].logits for g in (plain, vf)))


def test_new_facts_are_not_passed_over_in_silence(zoo, tmp_path, capsys):
    fit, test = diets(zoo)
    train(zoo.recipe("krisp-gcn", epochs=0), spread(fit[:64]), tmp_path / "model", knowledge=zoo.knowledge())
    guide = Knowsight.load(tmp_path / "model")
    query = guide.query(test[0])
    guide.model.answer([query])
    assert "only the facts" not in capsys.readouterr().err
    more = replace(query.knowledge, graphs=(*query.knowledge.graphs, Graph.from_facts([Fact("cow", "eats", "hay")])))
    guide.model.answer([replace(query, knowledge=more)] * 2)
    assert capsys.readouterr().err.count("only the facts") == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"visualbert": None}, "z=false"),
        ({"visualbert.frozen_layers": 3}, "has 2 layers"),
        ({"fusion.kind": "graph_gate"}, "two graph networks"),
        ({"graph.flags": False, "graph.words": False, "graph.z": False}, "need one of"),
    ],
)
def test_settings_that_cannot_work_are_named(zoo, tmp_path, settings, message):
    with pytest.raises(KnowsightError, match=message):
        train(zoo.recipe("krisp-gat", **settings), spread(diets(zoo)[0][:64]), tmp_path, knowledge=zoo.knowledge())


def test_the_defaults_are_the_thesis_s():
    recipe = presets.recipe("krisp-gat-vf")
    training, graph = recipe.training, recipe.branches["graph"]
    assert (training.optimizer, training.batch_size, training.learning_rate) == ("adam", 20, 5e-5)
    assert (training.warmup, training.epochs) == (1500, 100)
    assert (graph.width, graph.heads, graph.z_width, graph.vf_width) == (128, 8, 128, 768)
    assert recipe.branches["visualbert"].encoder.endswith("bert-base-uncased")
