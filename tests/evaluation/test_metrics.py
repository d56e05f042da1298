import contextlib
import json
from itertools import combinations
from statistics import fmean

import downloaded
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from knowsight.errors import KnowsightError
from knowsight.evaluation.calibration import calibration
from knowsight.evaluation.lemma import lemma_credit
from knowsight.evaluation.predictions import read_predictions
from knowsight.evaluation.score import score
from knowsight.evaluation.vqa import normalise, vqa_credits


def lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def okvqa(tmp_path):
    downloaded.okvqa(tmp_path, "train2014", [(1, 1, "?", [("racing", "race"), ("riding", "ride")] * 5)])
    rows = [(2, 2, "?", [("horse racing", "horse race")] * 10), (3, 3, "?", [("geese", "goose")] * 2 + ["duck"] * 8)]
    downloaded.okvqa(tmp_path, "val2014", rows)
    return tmp_path


@given(st.lists(st.sampled_from(["cat", "dog", "cow"]), min_size=10, max_size=10))
def test_official_accuracy_is_the_mean_over_all_sets_of_nine(references):
    expected = fmean(min(1, nine.count("cat") / 3) for nine in combinations(references, 9))
    assert vqa_credits("cat", references)["accuracy"] == pytest.approx(expected)


def test_normalising():
    cases = {"The Two dogs.": "2 dogs", "1,000": "1000", "t-shirt": "t shirt", "3.5": "3.5", "dont": "don't"}
    assert {text: normalise(text) for text in cases} == cases
    assert vqa_credits("Two", ["2"] * 3 + ["3"] * 7) == pytest.approx({"accuracy": 0.9, "thesis_eq13": 1})
    assert vqa_credits("Two", ["2"] * 10)["accuracy"] == 0  # the official code leaves unanimous questions alone
    assert lemma_credit("The two Mice!", ["2 mouse"] * 2 + ["rat"] * 8) == 0.6


def test_natural_answers_are_stemmed_and_results_files_are_not(okvqa):
    natural = lines(okvqa / "p.jsonl", [{"id": "2", "answer": "Horse racing"}, {"id": 3, "answer": "geese"}])
    assert score("okvqa", natural, okvqa, results=okvqa / "r.json")["accuracy"] == 80
    written = json.loads((okvqa / "r.json").read_text())
    assert written == [{"question_id": 2, "answer": "horse race"}, {"question_id": 3, "answer": "goose"}]
    assert score("okvqa", okvqa / "r.json", okvqa)["accuracy"] == 80
    unstemmed = downloaded.write_json(okvqa / "u.json", [{"question_id": 2, "answer": "horse racing"}])
    assert score("okvqa", unstemmed, okvqa)["accuracy"] == 0


def test_subsets_errors_and_strangers(okvqa):
    file = lines(okvqa / "p.jsonl", [{"id": 3, "answer": "duck"}])
    assert "1 questions (a subset of the 2)" in tiny.run("score", "okvqa", file, "--data", okvqa)
    result = score("okvqa", lines(file, [{"id": 3, "answer": "duck"}, {"id": 2, "error": "no photo"}]), okvqa)
    assert (result["accuracy"], result["unanswered"], result["subset"]) == (50, 1, False)
    assert result["categories"] == {"plants and animals": {"accuracy": 50, "questions": 2}}
    for ids, message in ([3, 3], "two predictions"), ([1], "not in the test split"), ([], "no predictions"):
        with pytest.raises(KnowsightError, match=message):
            score("okvqa", lines(file, [{"id": number, "answer": "x"} for number in ids]), okvqa)


def test_aokvqa(tmp_path):
    file = downloaded.aokvqa(tmp_path, "val", [1, 2])
    first, second = json.loads(file.read_text())
    downloaded.write_json(file, [first, second | {"difficult_direct_answer": True}])
    entries = {
        "q1": {"direct_answer": "bus", "multiple_choice": "bus"},
        "q2": {"direct_answer": "coach", "multiple_choice": "cab"},
    }
    result = score("aokvqa", downloaded.write_json(tmp_path / "p.json", entries), tmp_path, results=tmp_path / "r.json")
    assert (result["accuracy"], result["multiple_choice"]) == (66.67, 50)
    assert json.loads((tmp_path / "r.json").read_text()) == entries


def test_fvqa(tmp_path):
    downloaded.fvqa(tmp_path)
    path = {"facts": [{"head": "leg", "relation": "part of", "tail": "dog"}]}
    rows = [
        {"id": 0, "answer": "pizza", "alternatives": [{"answer": "donuts"}], "paths": [path]},
        {"id": 1, "answer": "dog", "paths": [path]},
    ]
    result = score("fvqa", lines(tmp_path / "p.jsonl", rows), tmp_path, "all")
    assert [result[name] for name in ("accuracy", "top3", "supporting_fact")] == [50, 100, 50]


def test_calibration():
    result = calibration([0.95, 0.95, 0.25, 0.25], [1, 0.6, 0, 1])
    assert result["error"] == pytest.approx(100 * (0.5 * 0.15 + 0.5 * 0.25))
    assert result["accuracy_at_coverage"] == {"10": 100, "25": 100, "50": 80, "75": 53.33, "100": 65}


@given(
    st.lists(
        st.dictionaries(
            st.sampled_from(["id", "answer", "question_id", "paths", "alternatives", "confidence", "error"]),
            st.sampled_from([None, 1, "x", [], [1], {}, [{}], 0.5]),
        ),
        max_size=3,
    )
)
def test_any_lines_are_read_or_refused(tmp_path_factory, rows):
    with contextlib.suppress(KnowsightError):
        predictions = read_predictions(lines(tmp_path_factory.mktemp("p") / "p.jsonl", rows))
        assert all(isinstance(prediction.answer, str) for prediction in predictions)


@pytest.mark.parametrize(("name", "expected"), [("vinvl", 46.86), ("vinvltag", 48.03), ("5gt", 53.30)])
def test_published_results(data, name, expected):
    assert score("okvqa", data / f"okvqa/predictions/pica_{name}.json", data)["accuracy"] == expected
