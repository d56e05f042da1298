"""The neural modules, co-attention and the embedding gate."""

import random
from itertools import product

import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from knowsight.answer import Fact
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import Assets, Branch, Query, Scores, Vocabulary
from knowsight.models.branches.xnm import Edges
from knowsight.models.branches.xnm_modules import MODULES, execute, geometry, lay_out
from knowsight.models.model import Model
from knowsight.models.presets import recipe
from knowsight.perception import regions as detection
from knowsight.perception.photos import Photo
from knowsight.perception.regions import Regions
from knowsight.perception.scene import Scene

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
TINY = {"word_width": 16, "question_width": 32, "word_vectors": "random"}


def settings(preset):
    first = {"question-only": "question", "coattention": "coattention"}.get(preset, "xnm")
    chosen = {f"{first}.inputs.{key}": value for key, value in TINY.items()}
    for name in {"xnm", "coattention"} & set(preset.split("-")):
        chosen |= {f"{name}.width": 32, f"{name}.embedding_width": 32, f"{name}.dropout": 0}
    return {
        "size": "small",
        "epochs": 10 if preset == "coattention" else 5,
        "batch_size": 16,
        "learning_rate": 5e-3,
        **chosen,
    }


@pytest.fixture
def pixel_regions(monkeypatch, empty_cache):
    """A detector for which each pixel of a photo's top row is a region, and its colour the features."""

    def detect(images, size):
        found = []
        for image in images:
            count = image.width
            boxes = torch.tensor([[at / count, 0, (at + 1) / count, 1] for at in range(count)])
            features = torch.tensor([image.getpixel((at, 0)) for at in range(count)]) / 128
            found.append(Regions(boxes, features.half(), ("patch",) * count, torch.ones(count)))
        return found

    monkeypatch.setattr(detection, "detect", detect)


def strip(colours):
    image = Image.new("RGB", (len(colours), 1))
    image.putdata([COLOURS[colour] for colour in colours])
    return image


def colour_questions(folder, count, seed):
    rng, examples = random.Random(seed), []
    for number in range(count):
        colours = rng.choices(list(COLOURS), k=2)
        strip(colours).save(photo := folder / f"{'-'.join(colours)}.png")
        for side, colour in zip(("left", "right"), colours, strict=True):
            question = f"What colour is the {side} patch?"
            examples.append(Example(len(examples), question, f"{seed}:{number}", photo, ("patch",), (colour,)))
    return examples


def untrained(preset, changes=None):
    torch.manual_seed(0)
    made = recipe(preset, settings(preset) | (changes or {}))
    assets = Assets({"words": ["what", "is", "left"], "feature_width": 3, "questions": 10})
    return Model(made, Vocabulary(list(COLOURS)), dict.fromkeys(made.branches, assets)).eval()


@pytest.mark.parametrize("preset", ["xnm", "coattention", "xnm-coattention"])
def test_presets_learn_what_only_the_regions_tell(preset, tmp_path, pixel_regions):
    train, test = colour_questions(tmp_path, 200, 0), colour_questions(tmp_path, 20, 1)
    guide = tiny.check_contract(
        recipe(preset, settings(preset)), train, test, tmp_path / "model", knowledge=Knowledge()
    )
    answer = guide.ask(strip(["blue", "red"]), "WHAT COLOUR is the right patch")
    assert (answer.answer, list(answer.branches)) == ("red", preset.split("-"))
    assert [thing.box for thing in answer.seen] == [(0, 0, 0.5, 1), (0.5, 0, 1, 1)]
    if "xnm" in preset:
        assert (answer.steps[0].module, answer.steps[-1].module) == ("find", "describe")
        assert answer.steps[-1].regions[0].box == (0.5, 0, 1, 1)
        assert "right" in {word for step in answer.steps for word in step.words}


def test_the_baseline_learns_from_the_question_alone(tmp_path, empty_cache):
    strip(["red"]).save(photo := tmp_path / "photo.png")
    things = {"grass": "green", "sky": "blue", "blood": "red"}
    examples = [
        Example(f"{at}{thing}", f"What colour is {thing}?", str(at), photo, answers=(colour,))
        for at, (thing, colour) in enumerate(list(things.items()) * 30)
    ]
    (tmp_path / "glove.txt").write_text("grass 1 0 2\nsky 0 1 0\nblood -1 0 0\n")
    chosen = settings("question-only") | {"question.inputs.word_vectors": str(tmp_path / "glove.txt")}
    tiny.check_contract(
        recipe("question-only", chosen), examples, examples[:3], tmp_path / "model", knowledge=Knowledge()
    )


@pytest.mark.parametrize("preset", ["xnm-coattention", "question-only"])
def test_answers_do_not_depend_on_the_batch_or_on_chance(preset, pixel_regions):
    asked = [("What is left?", ["red"]), ("🙂", ["red", "blue", "green"]), ("what is " * 40 + "left", ["blue", "red"])]
    model, queries = untrained(preset), [Query(text, Scene(Photo(strip(row))), Knowledge()) for text, row in asked]
    together = model.run(queries).fused.logits
    assert torch.equal(together, model.run(queries).fused.logits)
    torch.testing.assert_close(together, torch.cat([model.run([query]).fused.logits for query in queries]))
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(model.run(queries).fused.logits.float(), together, atol=0.1, rtol=0)


def test_factored_edges_equal_the_full_pairwise_tensor():
    torch.manual_seed(0)
    edges, text, nodes = Edges(6, 5), torch.randn(2, 3, 6), torch.randn(2, 4, 6)
    boxes = torch.rand(2, 4, 2, 2).sort(2).values.flatten(2)
    weights, places = edges(text, nodes, boxes), geometry(boxes) * edges.geometry_gain
    for b, t, i, j in product(*map(range, weights.shape)):
        edge = edges.edge(torch.cat([nodes[b, i], nodes[b, j], places[b, i, j]]))
        torch.testing.assert_close(weights[b, t, i, j], (edges.text(text[b, t]) @ edge / 5**0.5 - 2).sigmoid())


@given(st.integers(0, 10**6), st.integers(1, 7), st.integers(1, 4))
def test_a_sharp_layout_runs_as_a_program_on_sets(seed, steps, depth):
    rng, everything = random.Random(seed), set(range(5))
    preferences = torch.tensor([[rng.sample(range(0, 900, 100), len(MODULES)) for _ in range(steps)]]).float()
    layout = lay_out(preferences, depth)
    found = [set(rng.sample(range(5), 3)) for _ in range(steps)]
    moves = [rng.sample(range(5), 5) for _ in range(steps)]
    maps = torch.tensor([[[float(at in some) for at in range(5)] for some in found]])
    tops = execute(layout, maps, torch.eye(5)[torch.tensor([moves])], torch.ones(1, 5, dtype=torch.bool), depth)
    stack = []
    for step, (some, move) in enumerate(zip(found, moves, strict=True)):
        match MODULES[layout[0, step].argmax()]:
            case "find":
                stack.append(some)
            case "transform":
                stack.append({move[at] for at in stack.pop()})
            case "filter":
                stack.append(stack.pop() & some)
            case "and-related":
                stack.append(stack.pop() & {move[at] for at in some})
            case "or-related":
                stack.append(stack.pop() | {move[at] for at in some})
            case "and":
                stack.append(stack.pop() & stack.pop())
            case "or":
                stack.append(stack.pop() | stack.pop())
            case "not":
                stack.append(everything - stack.pop())
        assert len(stack) <= depth
        assert tops[0, step].tolist() == pytest.approx([float(at in stack[-1]) for at in range(5)], abs=1e-6)


def test_the_gate_classifies_the_weighted_sum_of_embeddings(pixel_regions):
    model = untrained("xnm-coattention")
    run = model.run([Query("what is left", Scene(Photo(strip(["red", "blue"]))), Knowledge())])
    modules, attention = run.scores.values()
    [[a0, a1]] = model.fusion.gate(modules.trace.question.vector).softmax(1)
    torch.testing.assert_close(
        run.fused.logits, model.fusion.head.layers(a0 * modules.embedding + a1 * attention.embedding)
    )
    assert run.fused.weights[0, 0].tolist() == pytest.approx([a0.item(), a1.item()])


def test_the_gate_adds_the_odds_of_a_branch_with_its_own_candidates(pixel_regions):
    model, facts = untrained("xnm"), Branch()
    facts.embedding_width = 4
    gate = recipe("xnm-coattention").fusion.build(model.vocabulary, {**model.branches, "facts": facts}).eval()
    scores = model.run([Query("what is", Scene(Photo(strip(["red"]))), Knowledge())] * 2).scores
    logits = torch.tensor([[9.0, 1.0], [-torch.inf, -torch.inf]], requires_grad=True)
    fused = gate({**scores, "facts": Scores([["Acme", "Reds"], []], logits, torch.ones(2, 4))})
    weight, classified = fused.weights[1, 0, 1], gate.head.layers(fused.embedding).exp()
    assert fused.answers == [[*COLOURS, "Acme"], list(COLOURS)]
    expected = torch.cat([classified, torch.zeros(2, 1)], 1)
    expected[0, [3, 0]] += weight * logits[0].exp()
    torch.testing.assert_close(fused.logits.exp(), expected)
    assert fused.weights[0, 3].tolist() == [0, 1]
    gate.loss(fused, [{"acm": 1.0}, {"red": 1.0}]).backward()
    assert logits.grad[0, 0] < 0 < logits.grad[0, 1]
    assert gate(scores).weights.unique().tolist() == [1]


def test_the_preset_with_paths_answers_from_facts_that_it_never_saw(tmp_path, pixel_regions):
    rng = random.Random(0)
    names = list({"".join(rng.choices("bdgklmprt", k=5)) + "o": 0 for _ in range(220)})
    makers = dict(zip(names[::2], names[1::2], strict=False))
    graph = Graph.from_facts([Fact(thing, "made by", maker) for thing, maker in makers.items()])
    train, test = colour_questions(tmp_path, 120, 0), colour_questions(tmp_path, 5, 1)
    asked = [
        Example(thing, "Who makes it?", thing, train[0].photo, (thing,), (maker,)) for thing, maker in makers.items()
    ]
    preset = "xnm-coattention-paths"
    chosen = settings(preset) | {"paths.encoder": tiny.text_encoder(tmp_path / "encoder"), "paths.width": 16}
    made = recipe(preset, chosen | {"learning_rates": {}})
    guide = tiny.check_contract(
        made, train + asked[10:], asked[:10] + test, tmp_path / "model", knowledge=Knowledge((graph,))
    )
    [answer] = guide.answer([guide.query(asked[0])])
    assert (answer.decided_by, answer.paths[0].facts[0].tail) == ("facts", asked[0].answers[0])


def test_settings_that_cannot_work_are_named():
    with pytest.raises(KnowsightError, match="does not divide into 5 heads"):
        recipe("coattention", {"coattention.heads": 5})
    with pytest.raises(KnowsightError, match="shares the inputs of 'xnm'"):
        untrained("xnm-coattention", {"xnm": None})
