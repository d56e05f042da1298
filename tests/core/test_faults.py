"""A killed process, a full disk, and two commands on one cache."""

import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
import torch
from safetensors.torch import load_file

from knowsight import Knowsight, KnowsightError
from knowsight.knowledge.graph import Graph
from knowsight.perception.store import FeatureStore

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")

KILLED_AT = """
import os, signal, sys
from pydoc import locate
owner, name, left = locate(sys.argv.pop(1)), sys.argv.pop(1), [int(sys.argv.pop(1))]
original = getattr(owner, name)
def fatal(*arguments, **options):
    left[0] -= 1
    if not left[0]:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*arguments, **options)
setattr(owner, name, fatal)
from knowsight.app.main import main
main()
"""


def killed_at(function, call, *arguments):
    """Run a command, and kill it without warning at the given call of a function."""
    command = [sys.executable, "-c", KILLED_AT, *function.rsplit(".", 1), call, *arguments]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == -signal.SIGKILL, result.stderr


@pytest.fixture
def triples(tmp_path):
    rows = "".join(f"thing {n}\tIsA\tkind {n % 7}\t1\n" for n in range(3000))
    (tmp_path / "facts.tsv").write_text("head\trelation\ttail\tweight\n" + rows)
    return ["facts", "build", tmp_path / "facts.tsv", "--background", "--out", tmp_path / "graph"]


def test_facts_build_killed_while_writing(triples, tmp_path):
    killed_at("numpy.save", 4, *triples)
    with pytest.raises(KnowsightError):
        Graph.open(tmp_path / "graph")
    tiny.run(*triples)
    assert len(Graph.open(tmp_path / "graph")) == 3000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["facts.tsv", "graph"]


def test_a_full_disk_keeps_the_earlier_graph(triples, tmp_path):
    tiny.run(*triples)
    command = ["bash", "-c", 'ulimit -f 8; exec "$@"', "-", sys.executable, "-m", "knowsight", *triples, "--overwrite"]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("error: ")
    assert len(Graph.open(tmp_path / "graph")) == 3000


def test_predict_killed_loses_no_finished_row(toy_model, example_photos, tmp_path, monkeypatch):
    rows = [{"id": n, "image": str(example_photos / "cat.jpg"), "question": f"who made thing{n}"} for n in range(6)]
    (tmp_path / "in").write_text("\n".join(map(json.dumps, rows)))
    command = ["predict", tmp_path / "in", "--out", tmp_path / "out", "--model", toy_model]
    killed_at("knowsight.batch._answer", 5, *command)
    assert not (tmp_path / "out").exists()
    from knowsight import batch

    asked, original = [], batch._answer
    monkeypatch.setattr(batch, "_answer", lambda *arguments: asked.append(1) or original(*arguments))
    tiny.run(*command)
    assert len(asked) == 2
    assert [json.loads(line)["id"] for line in (tmp_path / "out").read_text().splitlines()] == list(range(6))


def test_train_killed_three_times_equals_an_unbroken_run(world, tmp_path):
    rows = (
        {"image": f"{e.labels[0]}.jpg", "question": e.question, "answers": e.answers, "labels": e.labels}
        for e in world.train
    )
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    world.knowledge.graphs[0].save(tmp_path / "graph")
    settings = [f"--set={key}={value}" for key, value in world.settings(epochs=3, fusion_epochs=2).items()]
    command = [
        "train",
        "labels",
        "--dataset",
        "own",
        "--data",
        tmp_path,
        "--facts",
        tmp_path / "graph",
        "--no-embedded",
    ]
    broken = [*command, *settings, "--out", tmp_path / "broken"]
    for function, call in (
        ("knowsight.models.branches.text.TextBranch.loss", 25),  # within the second epoch
        ("knowsight.models.folder.save_file", 2),  # as a checkpoint is being written
        ("knowsight.models.folder.digest", 1),  # between the model's weights and its manifest
    ):
        killed_at(function, call, *broken)
        with pytest.raises(KnowsightError, match="no finished model"):
            Knowsight.load(tmp_path / "broken")
    tiny.run(*broken)
    tiny.run(*command, *settings, "--out", tmp_path / "whole")
    resumed, unbroken = (load_file(tmp_path / name / "weights.safetensors") for name in ("broken", "whole"))
    torch.testing.assert_close(resumed, unbroken, atol=1e-5, rtol=0)


def test_extract_killed_carries_on_in_two_processes(example_photos, tmp_path, empty_cache):
    photos = shutil.copytree(example_photos, tmp_path / "photos", ignore=shutil.ignore_patterns("*.csv", "*.ipynb"))
    killed_at("knowsight.perception.store.FeatureStore.put", 2, "extract", photos)
    assert json.loads(tiny.torchrun("extract", photos))["added"] == len(list(photos.glob("*.jpg"))) - 1
    assert json.loads(tiny.run("extract", photos))["added"] == 0


def test_writers_share_a_store(tmp_path):
    def write(owner):
        store = FeatureStore(tmp_path)
        for n in range(50):
            store.put("model", f"{owner}-{n}", {"value": torch.full((500,), float(n))})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    store = FeatureStore(tmp_path)
    assert all(store.get("model", f"{owner}-{n}")["value"].mean() == n for owner in range(4) for n in range(50))
