"""`knowsight reproduce`, on a tiny data set in OK-VQA's layout."""

import json
import shutil

import pytest
import tiny
from PIL import Image

from knowsight.errors import KnowsightError
from knowsight.evaluation import thesis


@pytest.fixture(scope="module")
def command(zoo, tmp_path_factory):
    data = tmp_path_factory.mktemp("okvqa")
    for split, photos in (("train2014", range(24)), ("val2014", range(24, 32))):
        (data / split).mkdir()
        questions = [{"question_id": n, "image_id": n, "question": "What does it eat?"} for n in photos]
        annotations = []
        for n in photos:
            Image.new("RGB", (8, 8), (n % 24, n % 24, 0)).save(data / split / f"COCO_{split}_{n:012}.jpg", "PNG")
            answers = [{"answer_id": k, "answer": zoo.foods[n % 4], "raw_answer": zoo.foods[n % 4]} for k in range(10)]
            annotations.append({"question_id": n, "image_id": n, "question_type": "eight", "answers": answers})
        (data / f"OpenEnded_mscoco_{split}_questions.json").write_text(json.dumps({"questions": questions}))
        (data / f"mscoco_{split}_annotations.json").write_text(json.dumps({"annotations": annotations}))
    labels = [json.dumps({"image_id": n, "labels": [zoo.animals[n % 24]]}) for n in range(32)]
    (data / "labels.jsonl").write_text("\n".join(labels))
    zoo.knowledge().graphs[0].save(data / "graph")
    settings = zoo.settings("visualbert", "graph") | {"epochs": 1}
    options = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    return lambda *more: tiny.run(
        "reproduce", *more, "--data", data, "--facts", data / "graph", "--no-embedded", *options
    )


def test_table_4_on_both_tracks_carries_on_where_it_stopped(command, tmp_path):
    arguments = (4, "--track", "both", "--out", tmp_path, "--json")
    results = json.loads(command(*arguments))
    assert [(row["track"], row["row"]) for row in results] == [
        *(("labels", name) for name in ("no-graph", "gcn", "gat", "rgcn")),
        *(("photos", name) for name in ("no-graph", "gcn", "gcn-vf", "gcn-ms", "gat", "gat-vf", "gat-ms", "rgcn")),
    ]
    answers = json.loads((tmp_path / "labels-gcn-0" / "test.json").read_text())["answers"]
    right = sum(answer == ["hay", "fish", "corn", "meat"][at % 4] for at, answer in enumerate(answers))
    assert results[1]["accuracy"] == 100 * right / 8
    gain, low, high = results[1]["over_no_graph"]
    assert low <= gain == results[1]["accuracy"] - results[0]["accuracy"] <= high

    shutil.rmtree(tmp_path / "photos-gat-ms-0")
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/*.json")}
    assert json.loads(command(*arguments)) == results
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    with pytest.raises(KnowsightError, match="already exists"):
        command(*arguments, "--set", "learning_rate=0.1")


def test_table_5_has_thirteen_rows(command, tmp_path):
    header, *rows = command(5, "--out", tmp_path).splitlines()
    assert "published" in header and [row.split()[1].split("-")[0] for row in rows] == list(map(str, range(1, 14)))
    alone = json.loads((tmp_path / "photos-13-flags-alone-0" / "model.json").read_text())["recipe"]["branches"]
    assert list(alone) == ["graph"] and not any(alone["graph"][name] for name in ("words", "z", "vf"))


def test_seeds_are_averaged(command, tmp_path, monkeypatch):
    monkeypatch.setitem(thesis.TABLES, 4, thesis.TABLES[4][:2])
    results = json.loads(command(4, "--track", "labels", "--seeds", 2, "--out", tmp_path, "--json"))
    assert [row["accuracy"] for row in results] == [sum(row["seeds"]) / 2 for row in results]
    assert len({path.read_bytes() for path in tmp_path.glob("*/weights.safetensors")}) == 4
