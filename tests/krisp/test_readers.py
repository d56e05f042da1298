import json
from contextlib import suppress

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from knowsight.errors import KnowsightError, TooLargeError
from knowsight.models.krisp import classes, glove
from knowsight.models.krisp.classes import embedded_classes, read_classes
from knowsight.models.krisp.glove import glove_vectors, read_glove

WORDS = st.text("abcdefgh", min_size=1, max_size=6)
SAVED = {"newline": st.sampled_from(["\n", "\r\n", "\r"]), "encoding": st.sampled_from(["utf-8", "utf-8-sig"])}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("readers") / "file.txt"


@given(
    vectors=st.dictionaries(WORDS, st.tuples(*[st.floats(-8, 8, width=32)] * 3), min_size=1),
    separator=st.sampled_from([" ", "\t", "  "]),
    header=st.sampled_from(["", "400000 3"]),
    **SAVED,
)
def test_glove_files_read_back(file, vectors, separator, header, newline, encoding):
    lines = [separator.join([word, *map(repr, vector)]) for word, vector in vectors.items()]
    others = [". . . 1 2 3", "", *(f"{word.upper()} 9 9 9" for word in vectors)]
    file.write_text("\n".join([header, *lines, *others]), encoding, newline=newline)
    assert {word: tuple(vector.tolist()) for word, vector in read_glove(file, {*vectors, "zz"}).items()} == vectors


def test_a_phrase_is_the_mean_of_its_known_words(file):
    file.write_text("the 0 0\nhot 1 3\ndog 3 5\nParis 7 7\n")
    expected = torch.tensor([[2.0, 4], [3, 5], [7, 7], [0, 0]])
    assert glove_vectors(file, ["Hot Dog", "sled dog", "Paris", "okapi"]).equal(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [("the 1 2\ndog 1\n", ":2 is not"), ("the 1 2\ndog 1 nan\n", ":2 is not"), ("dog,1,2", ":1 is not"), ("", "none")],
)
def test_a_broken_glove_file_is_named(file, text, message):
    file.write_text(text)
    with pytest.raises(KnowsightError, match=message):
        read_glove(file, {"dog"})


@given(names=st.lists(st.lists(WORDS, min_size=1, max_size=3).map(" ".join), min_size=1, unique=True), **SAVED)
def test_class_lists_read_alike_in_every_layout(file, names, newline, encoding):
    joined = [name.replace(" ", "_") for name in names]
    for text in (
        "\n\n".join(f" {name} " for name in names),
        "\n".join(f"{name},other" for name in names),
        "\n".join(f"/{name[0]}/{name}/outdoor {at}" for at, name in enumerate(joined)),
        json.dumps(names, indent=1),
        json.dumps({at: ["n01", name] for at, name in enumerate(joined)}),
        json.dumps([{"name": f"{name}_(tool)", "id": 1} for name in joined]),
    ):
        file.write_text(text, encoding, newline=newline)
        assert read_classes(file) == names


@given(content=st.binary() | st.text('[]{}":,1 a\n').map(str.encode))
def test_any_bytes_are_read_or_refused(file, content):
    file.write_bytes(content)
    with suppress(KnowsightError):
        assert all(read_classes(file))
    with suppress(KnowsightError):
        assert list(read_glove(file, {"a"})) == ["a"]


def test_limits(file):
    file.write_text("a" * (glove.LONGEST_LINE + 1))
    with pytest.raises(TooLargeError):
        read_glove(file, {"a"})
    file.write_text("\n".join(f"class {number}" for number in range(classes.MOST_CLASSES + 1)))
    with pytest.raises(TooLargeError):
        read_classes(file)


def test_the_published_class_lists(data):
    for name, least, member in (
        ("imagenet_class_index.json", 990, "kit fox"),
        ("categories_places365.txt", 330, "apartment building"),
        ("lvis_v1_categories.json", 1150, "aerosol can"),
        ("vg_objects_vocab.txt", 1550, "stop sign"),
    ):
        names = read_classes(data / "vocab" / name)
        assert len(names) >= least and member in names


def test_the_embedded_graph_fills_four_channels():
    lists = embedded_classes()
    assert "kitchen" in lists["places"] and "wheel" in lists["parts"] and "giraffe" in lists["objects"]
    assert {*lists["objects"], *lists["places"], *lists["parts"]} == set(lists["concepts"])
