import json
import subprocess
import sys

import downloaded
import pytest
import tiny

from knowsight.errors import KnowsightError

FOODS = dict(zip("cow cat owl bee fox hen".split(), "hay fish mice nectar eggs corn".split(), strict=True))


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A tiny model that learnt to read a small graph. Test question 1012 has neither a photo nor labels."""
    folder, animals = tmp_path_factory.mktemp("world"), list(FOODS)
    for subtype, photos in ("train2014", range(120)), ("val2014", range(1000, 1013)):
        downloaded.okvqa(folder, subtype, [(n, n, "what does it eat", [FOODS[animals[n % 6]]] * 10) for n in photos])
    downloaded.labels(folder, {n: [animals[n % 6]] for n in (*range(120), *range(1000, 1012))})
    downloaded.aokvqa(folder, "val", [1002], question="what does it eat", choices=["corn", "hay", "mice", "eggs"])
    (folder / "diet.csv").write_text("head,relation,tail\n" + "".join(f"{a},eats,{b}\n" for a, b in FOODS.items()))
    tiny.run("facts", "build", folder / "diet.csv", "--background", "--out", folder / "graph")
    encoder = tiny.text_encoder(folder / "encoder", [*FOODS, *FOODS.values(), "what", "does", "it", "eat"])
    settings = [f"--set={branch}.encoder={encoder}" for branch in ("text", "paths")]
    settings += ["--set=epochs=3", "--set=batch_size=16", "--set=fusion_epochs=3", "--set=fusion_questions=0"]
    source = ["--dataset", "okvqa", "--data", folder, "--facts", folder / "graph", "--no-embedded"]
    tiny.run("train", "labels", *source, "--out", folder / "model", *settings)
    return folder


def evaluate(world, *options, dataset="okvqa"):
    return json.loads(tiny.run("evaluate", world / "model", "--dataset", dataset, "--data", world, "--json", *options))


def test_result_and_its_files(world, tmp_path):
    result = evaluate(world, "--out", tmp_path, "--explanations")
    assert (result["accuracy"], result["questions"], result["skipped"], result["subset"]) == (100, 12, 1, True)
    assert result["graph"]["sources"] == ["diet.csv"]
    assert result["graph"]["reach"] == {"credit": 100, "questions": 100, "candidates": 1}
    assert result["explanations"] and result["gate"] and result["settings"]["recipe"]
    for name in ("results.json", "predictions.jsonl"):
        assert json.loads(tiny.run("score", "okvqa", tmp_path / name, "--data", world, "--json"))["accuracy"] == 100
    assert (tmp_path / "coverage.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(KnowsightError, match="already exists"):
        evaluate(world, "--out", tmp_path)


def test_graphs_can_be_left_out_swapped_and_shuffled(world):
    bare = evaluate(world, "--no-graph")
    assert (bare["graph"]["facts"], bare["decided_by_facts"]) == (0, 0)
    assert evaluate(world, "--no-graph", "--facts", world / "graph")["graph"] == evaluate(world)["graph"]
    shuffled = evaluate(world, "--shuffle", 1)["graph"]
    assert shuffled["facts"] == 6 and shuffled["reach"]["credit"] < 100


def test_multiple_choice_and_plain_text(world):
    assert evaluate(world, dataset="aokvqa")["multiple_choice"] == 100
    text = tiny.run("evaluate", world / "model", "--dataset", "okvqa", "--data", world, "--limit", 5)
    assert text.startswith("okvqa test, 5 questions (a subset of the 13)")


def test_two_processes_answer_as_one(world, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = ["--nproc-per-node=2", "--no-python", sys.executable, "-c", "from knowsight.app.main import main; main()"]
    options = ["evaluate", world / "model", "--dataset", "okvqa", "--data", world, "--batch-size", 1]
    subprocess.run([*launch, *command, *map(str, options), "--out", str(tmp_path / "two")], check=True, timeout=300)
    tiny.run(*options, "--out", tmp_path / "one")
    one, two = ((tmp_path / name / "results.json").read_text() for name in ("one", "two"))
    assert one == two and len(json.loads(one)) == 12
