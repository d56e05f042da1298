"""The VQAv2, GQA and own readers, GQA's metrics and the gate's table."""

import csv
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowsight.answer import Answer
from knowsight.datasets import catalog
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.evaluation import gates
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.score import Benchmark, score

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from("question imageId image answer answers types groups id".split()), inner)
    ),
    max_leaves=10,
)
PHRASE = st.text("abé ,\"'?", min_size=1, max_size=8).map(lambda text: f"x{text}y")


def write(path, value):
    path.write_text(json.dumps(value), encoding="utf-8")
    return path


def gqa_row(answer, structural="query", group=None, entailed=(), balanced=True, detailed="plain"):
    types = {"structural": structural, "semantic": "attr", "detailed": detailed}
    fields = {"isBalanced": balanced, "types": types, "groups": {"global": group}, "entailed": list(entailed)}
    return {"imageId": "n1", "question": "What is it?", "answer": answer, **fields}


def test_vqav2_reads_its_official_archives(tmp_path):
    questions = {"questions": [{"question_id": 420, "image_id": 42, "question": "Is it red?"}]}
    votes = [{"answer": "yes", "answer_id": at} for at in range(10)]
    notes = {"annotations": [{"question_id": 420, "image_id": 42, "answer_type": "yes/no", "answers": votes}]}
    for archive, member, content in [
        ("v2_Questions_Val_mscoco.zip", "v2_OpenEnded_mscoco_val2014_questions.json", questions),
        ("v2_Annotations_Val_mscoco.zip", "v2_mscoco_val2014_annotations.json", notes),
        ("v2_Questions_Test_mscoco.zip", "v2_OpenEnded_mscoco_test-dev2015_questions.json", questions),
    ]:
        with zipfile.ZipFile(tmp_path / archive, "w") as packed:
            packed.writestr(member, json.dumps(content))
    (tmp_path / "val2014").mkdir()
    (photo := tmp_path / "val2014" / "COCO_val2014_000000000042.jpg").touch()
    expected = Example(420, "Is it red?", "coco:42", photo, answers=("yes",) * 10, category="yes/no")
    assert catalog.read("vqav2", tmp_path) == [expected]
    assert catalog.read("vqav2", tmp_path, "test-dev")[0].answers == ()
    (tmp_path / "v2_Annotations_Val_mscoco.zip").unlink()
    with pytest.raises(KnowsightError, match="lacks the annotations"):
        catalog.read("vqav2", tmp_path, "val")


def test_gqa_metrics_match_a_worked_example(tmp_path):
    rows = {
        "1": gqa_row("red", group="color", entailed=["1", "2", "5"]),
        "2": gqa_row("yes", "verify", entailed=["1"]),
        "3": gqa_row("blue", group="color", entailed=["1"]),
        "4": gqa_row("color", "compare", detailed="twoCommon"),
        "5": gqa_row("no", "verify", balanced=False),
    }
    write(tmp_path / "val_all_questions.json", rows)
    colours, truths = {"valid": ["red", "blue"], "plausible": ["blue"]}, {"valid": ["yes"], "plausible": ["yes"]}
    write(tmp_path / "val_choices.json", {"1": colours, "2": truths, "3": colours, "4": truths})
    said = {"1": "red", "2": "yes", "3": "red", "4": "shape", "5": "yes"}
    results = [{"questionId": key, "prediction": answer} for key, answer in said.items()]
    result = score("gqa", write(tmp_path / "results.json", results), tmp_path, "val_all")
    expected = {"accuracy": 50, "open": 50, "binary": 50, "validity": 100, "plausibility": 50, "consistency": 75}
    assert {name: result[name] for name in expected} == expected
    assert result["distribution"] == ((2 - 1) ** 2 + (0 - 1) ** 2) / 100
    assert result["unavailable"] == []
    scored = Benchmark.open("gqa", tmp_path, "val_all").score([Prediction(*pair) for pair in said.items()])
    assert scored.results() == results


def test_gqa_metrics_without_their_fields_are_unavailable(tmp_path):
    row = {"imageId": "n1", "question": "Is it?", "answer": "no", "semanticStr": "select: cup (1)->exist: ? [0]"}
    write(tmp_path / "testdev_balanced_questions.json", {"7": row})
    result = Benchmark.open("gqa", tmp_path).score([Prediction("7", "No")]).to_dict()
    assert result["accuracy"] == 100
    assert list(result["categories"]) == ["verify"]
    assert set(result["unavailable"]) == {"binary", "open", "validity", "plausibility", "consistency", "distribution"}
    assert all(result[name] is None for name in result["unavailable"])


def test_gqa_types_from_programs_agree_with_the_official_ones(data):
    official = {example.id: example.category for example in catalog.read("gqa", data, "full_format")}
    shared = [example for example in catalog.read("gqa", data, "train") if example.id in official]
    assert len(shared) > 2000
    assert all(example.category == official[example.id] and example.photo for example in shared)


@given(row=JSON, cut=st.integers(0, 3))
@pytest.mark.parametrize("name", ["gqa", "vqav2", "own"])
def test_odd_files_are_read_or_refused_in_one_line(tmp_path_factory, name, row, cut):
    folder = tmp_path_factory.mktemp(name)
    file, content = {
        "gqa": ("test_balanced_questions.json", {"1": row}),
        "vqav2": ("v2_OpenEnded_mscoco_test2015_questions.json", {"questions": [row]}),
        "own": ("test.jsonl", row),
    }[name]
    (folder / file).write_text(json.dumps(content)[: -1 if cut == 3 else None])
    try:
        assert all(isinstance(example.question, str) for example in catalog.read(name, folder))
    except KnowsightError as error:
        assert file in str(error) and "\n" not in str(error)


@given(
    rows=st.lists(st.tuples(PHRASE, st.lists(PHRASE, min_size=1, max_size=3)), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t"),
    title=st.booleans(),
)
def test_own_tables_and_json_lines_read_alike(tmp_path_factory, rows, delimiter, title):
    folder = tmp_path_factory.mktemp("own")
    (folder / "a.jpg").touch()
    lines = [{"id": f"q{at}", "image": "a.jpg", "question": q, "answers": a} for at, (q, a) in enumerate(rows)]
    (folder / "train.jsonl").write_text("\n\n".join(map(json.dumps, lines)))
    with (folder / "Test.CSV").open("w", encoding="utf-8-sig", newline="") as file:
        body = [[line["id"], "./a.jpg", line["question"], " | ".join(line["answers"])] for line in lines]
        csv.writer(file, delimiter=delimiter).writerows(
            [["Export"]] * title + [["ID", "Photo", "Question", "Answers"], *body]
        )
    expected = [
        Example(f"q{at}", question, "own:a.jpg", folder / "a.jpg", answers=tuple(answers))
        for at, (question, answers) in enumerate(rows)
    ]
    assert catalog.read("own", folder, "train") == catalog.read("own", folder, "test") == expected


@pytest.mark.parametrize(
    ("name", "text", "answers"),
    [
        ("train.csv", "image,question,answer_1,answer_2\na.jpg,How many?,2,two", ("2", "two")),
        ("train.csv", 'image,question,answers\na.jpg,Whose?,"[\'mine\', ""Ann\'s""]"', ("mine", "Ann's")),
        ("train.jsonl", '{"image": "a.jpg", "question": "Is it?", "answer": false}', ("no",)),
        ("train.jsonl", '{"image": "a.jpg", "question": "How many?", "answers": [0, {"answer": "0"}]}', ("0", "0")),
    ],
)
def test_own_answers_in_other_spellings(tmp_path, capsys, name, text, answers):
    (tmp_path / name).write_text(text)
    assert catalog.read("own", tmp_path / name, "train")[0].answers == answers
    assert "no photo on disk, such as 'a.jpg'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,question,answers\na.jpg,Red, or blue?,red", ":2 has more cells"),
        ("image,question,answers\na.jpg,What?,", ":2 has no answers"),
        ("id,image,question,answers\n1,a.jpg,What?,cat\n1,b.jpg,Who?,me", ":3 repeats the id 1"),
        ("a.jpg,What?,cat", "has no header"),
    ],
)
def test_own_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "train.csv").write_text(text)
    with pytest.raises(KnowsightError, match=message):
        catalog.read("own", tmp_path, "train")


def test_the_gate_table_counts_preferences_by_type(tmp_path):
    asked = [("$\\bad$", 0.9), ("$\\bad$", 0.2), ("$\\bad$", 0.6), ("", 0.5)]
    examples = [Example(at, "How many?", "photo", category=kind) for at, (kind, _) in enumerate(asked)]
    answers = [Answer("2", 1, branches={"xnm": weight, "coattention": 1 - weight}) for _, weight in asked]
    table = gates.report(examples, answers, tmp_path)
    assert table["preferred"] == {"xnm": 62.5, "coattention": 37.5}
    assert table["mean_weight"] == {"xnm": 0.55, "coattention": 0.45}
    assert table["by_type"] == {
        "$\\bad$": {"questions": 3, "preferred": {"xnm": 66.67, "coattention": 33.33}},
        "how": {"questions": 1, "preferred": {"xnm": 50, "coattention": 50}},
    }
    assert (tmp_path / "gate.png").read_bytes().startswith(b"\x89PNG")
