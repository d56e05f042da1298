"""The command line and the Python API, on the toy model."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from knowsight import Answer, Knowsight, KnowsightError, batch
from knowsight.answer import Alternative
from knowsight.app.main import main
from knowsight.explanation.plain import describe

SHAPE = {"answer", "confidence", "status", "alternatives", "decided_by", "branches", "seen", "paths"}


@pytest.fixture(scope="module")
def guide(toy_model):
    return Knowsight.load(toy_model)


@pytest.fixture
def questions(tmp_path, example_photos):
    shutil.copy(example_photos / "cat.jpg", tmp_path)
    rows = [{"id": n, "image": "cat.jpg", "question": f"what does thing{100 + n} eat"} for n in range(5)]
    (tmp_path / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return tmp_path / "questions.jsonl"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def exit_message(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["knowsight", *map(str, arguments)])
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


def test_ask_predict_and_python_give_one_shape(guide, toy_model, questions):
    photo, question, out = questions.with_name("cat.jpg"), "what does thing100 eat", questions.with_name("out.jsonl")
    expected = guide.ask(photo.read_bytes(), question).to_dict()
    assert expected.keys() >= SHAPE
    assert json.loads(tiny.run("ask", photo, question, "--model", toy_model, "--json")) == expected
    tiny.run("predict", questions, "--out", out, "--model", toy_model)
    assert lines(out)[0] == {"id": 0, **expected}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.jpg", "What?"], "cannot read the photo missing.jpg"),
        (["cat.jpg", "  "], "the question is empty"),
        (["cat.jpg", "why " * 600], "the limit is 2,000"),
        (["cat.jpg", "What?", "--without", "a|b"], "HEAD|RELATION|TAIL"),
        (["cat.jpg", "What?", "--model", "nowhere"], "there is no model nowhere"),
        (["cat.jpg", "What?", "--html", "cat.jpg"], "also an input"),
    ],
)
def test_a_mistake_gets_one_line(questions, monkeypatch, arguments, cause):
    monkeypatch.chdir(questions.parent)
    message = exit_message(monkeypatch, "ask", *arguments)
    assert cause in message
    assert "\n" not in message


def test_bad_rows_fail_alone_and_set_the_status(toy_model, questions, monkeypatch):
    bad = '{"id": "a", "image": "no.jpg", "question": "What?"}\n\nnot json\n{"id": "b", "image": "cat.jpg"}\n'
    questions.write_text("\ufeff" + bad + questions.read_text(), newline="\r\n")
    out = questions.with_name("out.jsonl")
    assert exit_message(monkeypatch, "predict", questions, "--out", out, "--model", toy_model) == 1
    expected = [("a", True), (None, True), ("b", True), *((n, False) for n in range(5))]
    assert [(row["id"], "error" in row) for row in lines(out)] == expected


def test_predict_never_replaces_another_file(guide, questions):
    for out in (questions, questions.with_name("cat.jpg"), shutil.copy(questions, questions.with_name("other"))):
        with pytest.raises(KnowsightError, match="choose another place"):
            batch.predict_file(guide, questions, out)


@pytest.mark.parametrize("changed", [False, True])
def test_predict_carries_on_only_where_nothing_changed(toy_model, questions, monkeypatch, changed):
    guide, out, asked = Knowsight.load(toy_model), questions.with_name("out.jsonl"), []
    original = guide.ask

    def ask(photo, question, **options):
        asked.append(question)
        if len(asked) == 4:
            raise KeyboardInterrupt
        return original(photo, question, **options)

    monkeypatch.setattr(guide, "ask", ask)
    with pytest.raises(KeyboardInterrupt):
        batch.predict_file(guide, questions, out)
    assert not out.exists()
    if changed:
        guide.remove_facts([("thing1", "eats", "value1")])
    assert batch.predict_file(guide, questions, out) == (5, 0)
    assert len(asked) == 4 + (5 if changed else 2)
    assert [row["id"] for row in lines(out)] == list(range(5))
    assert not list(out.parent.glob(".*"))


@given(st.text(max_size=60) | st.sampled_from(["WHAT DOES THING3 EAT", "où vit thing3 🦒", "[SEP] [CLS] <image>"]))
def test_any_question_is_answered_whole_or_refused(guide, example_photos, question):
    if any(map(str.isalnum, question)):
        assert guide.ask(example_photos / "cat.jpg", question).question == " ".join(question.split())
    else:
        with pytest.raises(KnowsightError, match="the question"):
            guide.ask(example_photos / "cat.jpg", question)


def test_threads_get_the_answers_of_one_caller(guide, example_photos):
    def ask(n):
        return guide.ask(example_photos / "cat.jpg", f"who made thing{n}")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(12))) == list(map(ask, range(12)))


def test_a_users_text_cannot_drive_the_terminal():
    text = describe(Answer("\x1b[2Jred\nline", 0.5, alternatives=(Alternative("\x07", 0.1),)))
    assert not set(text) & set("\x1b\x07")
    assert text.splitlines()[-1].startswith("  No fact changed this answer")


def test_help_imports_nothing_heavy():
    script = "import sys, knowsight.app.main; print({'torch', 'numpy', 'polars', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("knowsight.errors.find_spec", lambda name: None)
    assert "'train' extra" in exit_message(
        monkeypatch, "train", "labels", "--dataset", "x", "--data", ".", "--out", "x"
    )
