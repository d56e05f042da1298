import contextlib
import json
import tarfile
import zipfile

import downloaded
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowsight.datasets import catalog, downloads
from knowsight.errors import KnowsightError, TooLargeError

ROW = (420, 42, "What is it doing?", [("racing", "race")] * 10)
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize(
    "photo",
    ["okvqa/val2014/COCO_val2014_000000000042.jpg", "coco/000000000042.jpg", "coco/images/train2017/000000000042.jpg"],
)
@pytest.mark.parametrize("given_folder", ["", "okvqa"])
def test_zipped_okvqa_finds_its_photos_and_labels(tmp_path, photo, given_folder):
    for file in downloaded.okvqa(tmp_path / "okvqa", "val2014", [ROW]):
        with zipfile.ZipFile(f"{file}.zip", "w") as archive:
            archive.write(file, file.name)
        file.unlink()
    downloaded.labels(tmp_path / "okvqa", {42: ["horse"]})
    (tmp_path / photo).parent.mkdir(parents=True)
    (tmp_path / photo).touch()
    [example] = catalog.read("OK-VQA", tmp_path / given_folder)
    assert (example.photo, example.photo_id, example.labels) == (tmp_path / photo, "coco:42", ("horse",))
    assert (example.answers[0], example.extra["stemmed"][0]) == ("racing", "race")
    assert example.category == "plants and animals"


def test_aokvqa_is_read_from_its_archive_and_scored_on_val(tmp_path):
    with tarfile.open(tmp_path / "aokvqa_v1p0.tar.gz", "w:gz") as archive:
        for split, photo in ("train", 1), ("val", 2), ("test", 3):
            archive.add(file := downloaded.aokvqa(tmp_path / "source", split, [photo]), file.name)
    [default], [test] = catalog.read("aokvqa", tmp_path), catalog.read("aokvqa", tmp_path, "test")
    assert (default.id, default.extra["choice"]) == ("q2", "bus")
    assert (test.id, test.answers, test.extra["choice"]) == ("q3", (), None)


def test_training_keeps_off_every_test_photo(tmp_path):
    downloaded.okvqa(tmp_path / "okvqa", "train2014", [(n, n, "Why?", ["x"] * 10) for n in (1, 7)])
    downloaded.okvqa(tmp_path / "okvqa", "val2014", [ROW])
    downloaded.aokvqa(tmp_path / "aokvqa", "train", [2, 42])
    downloaded.aokvqa(tmp_path / "aokvqa", "test", [7])
    assert [example.id for example in catalog.training_examples("okvqa+aokvqa", tmp_path)] == [1, "q2"]
    assert [example.id for example in catalog.training_examples("aokvqa", tmp_path / "aokvqa")] == ["q2"]


def test_fvqa_release(tmp_path):
    downloaded.fvqa(tmp_path)
    (photo := tmp_path / "new_dataset_release/images/ILSVRC_7.JPEG").parent.mkdir()
    photo.touch()
    [train], [test] = (catalog.read("fvqa", tmp_path, split) for split in ("train", "test"))
    assert (train.photo_id, train.answers) == ("coco:42", ("donut",))
    assert train.extra["fact"] == ("donut", "belongs to category", "Fast food")
    assert (test.photo, test.extra["fact"]) == (photo, ("legs", "part of", "dog"))


def test_mistakes_are_named(tmp_path, monkeypatch):
    with pytest.raises(KnowsightError, match="there are: okvqa"):
        catalog.read("coco", tmp_path)
    with pytest.raises(KnowsightError, match="found no okvqa files"):
        catalog.read("okvqa", tmp_path)
    questions, annotations = downloaded.okvqa(tmp_path, "val2014", [ROW])
    with pytest.raises(KnowsightError, match="no train split of okvqa; it has: test"):
        catalog.read("okvqa", tmp_path, "train")
    questions.write_text(questions.read_text()[:-5])
    with pytest.raises(KnowsightError, match="not whole JSON"):
        catalog.read("okvqa", tmp_path)
    monkeypatch.setattr(downloads, "MAX_JSON_BYTES", 10)
    with pytest.raises(TooLargeError):
        catalog.read("okvqa", tmp_path)
    annotations.rename(f"{annotations}.zip")
    with pytest.raises(KnowsightError, match="damaged or cut off"):
        catalog.read("okvqa", tmp_path)


@pytest.mark.parametrize("name", ["okvqa", "aokvqa", "fvqa"])
@given(draw=st.data())
def test_any_value_anywhere_is_read_or_refused(tmp_path_factory, name, draw):
    folder = tmp_path_factory.mktemp("data")
    {
        "okvqa": lambda: downloaded.okvqa(folder, "val2014", [ROW]),
        "aokvqa": lambda: downloaded.aokvqa(folder, "val", [1]),
        "fvqa": lambda: downloaded.fvqa(folder),
    }[name]()
    file = draw.draw(st.sampled_from(sorted(folder.rglob("*.json"))))
    node, key = (root := [json.loads(file.read_text())]), 0
    while isinstance(child := node[key], list | dict) and draw.draw(st.integers(0, 4)):
        node, key = child, draw.draw(st.sampled_from(list(child) if isinstance(child, dict) else range(len(child))))
    node[key] = draw.draw(JSON)
    downloaded.write_json(file, root[0])
    with contextlib.suppress(KnowsightError):
        for example in catalog.read(name, folder):
            assert all(isinstance(text, str) for text in (example.question, *example.answers))


def test_public_counts(data):
    assert [len(catalog.read("okvqa", data, split)) for split in ("train", "test")] == [9009, 5046]
    assert len(catalog.training_examples("aokvqa", data)) == 17055 - 769
    assert sum(len(catalog.read("fvqa", data, split)) for split in ("train3", "test3")) == 5826
