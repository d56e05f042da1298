"""Two processes on loopback, started by torchrun, against one."""

import json

import pytest
import tiny
from tiny import torchrun


def test_train_evaluate_and_predict(world, example_photos, tmp_path):
    cat = (example_photos / "cat.jpg").read_bytes()
    for split, examples in (("train", world.train), ("test", world.test[:21])):
        rows = []
        for example in examples:
            [thing] = example.labels
            (tmp_path / f"{thing}.jpg").write_bytes(cat + thing.encode())
            question = example.question.replace(" it", f" {thing}")
            rows.append({"id": example.id, "image": f"{thing}.jpg", "question": question, "answers": example.answers})
        (tmp_path / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    world.knowledge.graphs[0].save(tmp_path / "graph")
    model, dataset = tmp_path / "model", ["--dataset", "own", "--data", tmp_path]
    settings = [f"--set={key}={value}" for key, value in world.settings(batch_size=8).items()]
    torchrun("train", "labels", *dataset, "--out", model, "--facts", tmp_path / "graph", "--no-embedded", *settings)

    together = json.loads(torchrun("evaluate", model, *dataset, "--json"))
    assert together["accuracy"] == json.loads(tiny.run("evaluate", model, *dataset, "--json"))["accuracy"] > 80

    torchrun("predict", tmp_path / "test.jsonl", "--out", tmp_path / "two", "--model", model)
    tiny.run("predict", tmp_path / "test.jsonl", "--out", tmp_path / "one", "--model", model)
    one, two = ([json.loads(line) for line in (tmp_path / name).read_text().splitlines()] for name in ("one", "two"))
    assert [row["id"] for row in two] == [example.id for example in world.test[:21]]
    assert [(r["answer"], pytest.approx(r["confidence"], abs=1e-3)) for r in one] == [
        (r["answer"], r["confidence"]) for r in two
    ]
