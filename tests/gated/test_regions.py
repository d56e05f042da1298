"""The detector, `extract`, and regions imported from files."""

import base64
import json
import shutil

import numpy as np
import pytest
import tiny
import torch
from hypothesis import given
from hypothesis import strategies as st

from knowsight.errors import KnowsightError, TooLargeError
from knowsight.perception import region_files
from knowsight.perception import regions as detection
from knowsight.perception.detr import NAME, Detr
from knowsight.perception.photos import Photo
from knowsight.perception.region_files import read_scene_graphs, read_tsv
from knowsight.perception.regions import Regions, mean_inside, regions
from knowsight.perception.scene import Scene
from knowsight.perception.store import FeatureStore
from knowsight.pretrained.hub import Checkpoint


def encoded(values, dtype="<f4"):
    return base64.b64encode(np.asarray(values, dtype).tobytes()).decode()


def tsv_row(image, boxes, features, width=200, height=100):
    return f"{image}\t{width}\t{height}\t{len(boxes)}\t{encoded(boxes)}\t{encoded(features)}\n"


def stored(photo_id, source):
    return regions(Scene(photo_id=photo_id, store=FeatureStore()), source)


def test_the_detector_equals_the_reference():
    from transformers import DetrForObjectDetection

    reference = DetrForObjectDetection.from_pretrained(Checkpoint(NAME).folder()).eval()
    pixels = torch.randint(256, (2, 64, 96, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    found = Detr(Checkpoint(NAME), torch.device("cpu"), torch.float32)(pixels)
    scaled = (pixels / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        expected = reference(scaled.permute(0, 3, 1, 2))
    torch.testing.assert_close(found.logits, expected.logits, atol=5e-3, rtol=0)
    torch.testing.assert_close(found.boxes, expected.pred_boxes, atol=1e-3, rtol=0)


def test_the_detector_finds_the_cup(example_photos):
    found = regions(Scene(Photo(example_photos / "coffee.jpg")))
    cup = found.seen(found.labels.index("cup"))
    assert cup.confidence > 0.9
    assert cup.box == pytest.approx((0.28, 0.05, 0.69, 0.72), abs=0.08)
    assert found.features.shape == (36, detection.DETECTOR_WIDTH)
    assert found.confidences.diff().max() <= 0


def test_features_are_the_mean_inside_the_box():
    grid = torch.arange(2 * 4 * 8.0).view(2, 4, 8)
    fine = grid.repeat_interleave(2, 1).repeat_interleave(2, 2)
    torch.testing.assert_close(
        mean_inside(grid, torch.tensor([[3 / 16, 1 / 8, 10 / 16, 6 / 8]]))[0], fine[:, 1:6, 3:10].mean((1, 2))
    )


def test_extract_carries_on_and_passes_over_a_broken_photo(tmp_path, empty_cache, example_photos, monkeypatch):
    sizes = []

    def detect(images, size):
        sizes.extend(image.size for image in images)
        return [Regions(torch.rand(1, 4), torch.tensor([image.size]).half(), ("é",), torch.ones(1)) for image in images]

    monkeypatch.setattr(detection, "detect", detect)
    (folder := tmp_path / "photos").mkdir()
    for name in ("cat.jpg", "rocket.jpg"):
        shutil.copy(example_photos / name, folder)
    assert json.loads(tiny.run("extract", folder / "cat.jpg"))["added"] == 1
    (folder / "broken.JPG").write_text("no photo")
    with pytest.raises(KnowsightError, match=r"broken\.JPG is not an image"):
        tiny.run("extract", folder)
    (folder / "broken.JPG").unlink()
    assert json.loads(tiny.run("extract", folder))["added"] == 0
    rocket = Photo(example_photos / "rocket.jpg")
    found = regions(Scene(rocket, store=FeatureStore()))
    assert (found.features.tolist(), found.labels, len(sizes)) == ([list(rocket.image.size)], ("é",), 2)
    assert json.loads(tiny.run("extract", folder, "--regions", "detr-320"))["added"] == 2


@given(count=st.integers(1, 40), width=st.sampled_from([1, 7, 2048]), ending=st.sampled_from(["\n", "\r\n", ""]))
def test_tsv_rows_are_read_back(tmp_path_factory, count, width, ending):
    rng, path = np.random.default_rng(count), tmp_path_factory.mktemp("tsv") / "features.tsv"
    boxes, features = rng.random((count, 4)), rng.random((count, width))
    path.write_text(tsv_row(42, boxes * [200, 100, 200, 100], features).strip() + ending, newline="")
    [(photo_id, found)] = read_tsv(path)
    assert photo_id == "coco:42"
    np.testing.assert_allclose(found.boxes, boxes, atol=1e-6)
    np.testing.assert_allclose(found.features, features, atol=1e-3)


@given(st.data())
def test_a_damaged_tsv_row_is_refused_by_its_line(tmp_path_factory, data):
    path, row = tmp_path_factory.mktemp("tsv") / "features.tsv", tsv_row(1, [[0, 0, 5, 5]] * 2, [[1, 2, 3]] * 2)
    at = data.draw(st.integers(1, len(row) - 2))
    path.write_text(
        row + row[:at] + data.draw(st.sampled_from(["", "\t" + row[at:], "é" + row[at:]])), encoding="utf-8"
    )
    with pytest.raises(KnowsightError, match=r"features\.tsv:2 "):
        list(read_tsv(path))


def test_an_endless_tsv_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(region_files, "MAX_LINE_BYTES", 100)
    (tmp_path / "features.tsv").write_text("1" * 1000)
    with pytest.raises(TooLargeError):
        list(read_tsv(tmp_path / "features.tsv"))


def test_labelled_rows_are_imported_surest_first(tmp_path, empty_cache):
    objects = [encoded([0, 1], "<i8"), encoded([0.25, 0.75])] * 2
    boxes, features = encoded([[0, 0, 100, 100], [50, 50, 200, 75]]), encoded([[1], [2]])
    (tmp_path / "a.tsv").write_text(
        "\t".join(["COCO_val2014_000000000042", "100", "200", *objects, "2", boxes, features])
    )
    (tmp_path / "classes.txt").write_text("sofa,couch\ndog\n")
    tiny.run("extract", "--import", tmp_path / "a.tsv", "--regions", "rcnn", "--classes", tmp_path / "classes.txt")
    found = stored("coco:42", "rcnn")
    assert (found.labels, found.features.tolist()) == (("dog", "sofa"), [[2], [1]])
    assert found.seen(0).box == (0.25, 0.5, 1, 0.75)


def test_imports_carry_on_and_never_replace_unasked(tmp_path, empty_cache):
    path = tmp_path / "features.tsv"
    command = "extract", "--import", path, "--regions", "rcnn", "--ids", "gqa"
    first, second = (tsv_row(image, [[0, 0, 1, 1]], [[3]]) for image in ("n1", "n2"))
    path.write_text(first + second[:9])
    with pytest.raises(KnowsightError, match="cut off"):
        tiny.run(*command)
    path.write_text(first + second)
    assert json.loads(tiny.run(*command))["added"] == 1
    path.write_text(tsv_row("n1", [[0, 0, 1, 1]], [[4]]))
    with pytest.raises(KnowsightError, match="--overwrite"):
        tiny.run(*command)
    assert stored("gqa:n1", "rcnn").features.item() == 3
    tiny.run(*command, "--overwrite")
    assert stored("gqa:n1", "rcnn").features.item() == 4
    with pytest.raises(KnowsightError, match="no regions 'rcnn' for gqa:n3"):
        stored("gqa:n3", "rcnn")
    with pytest.raises(KnowsightError, match="cannot be made for a new photo"):
        regions(Scene(Photo(b"unread")), "rcnn")


def test_scene_graphs_stand_in_for_regions(tmp_path):
    relations = [{"name": "wearing", "object": "2"}, {"name": "to the left of", "object": "2"}]
    objects = {
        "2": {"name": "hat", "x": 10, "y": 0, "w": 10, "h": 5, "attributes": ["red", "wool"], "relations": []},
        "1": {"name": "man", "x": 0, "y": 10, "w": 50, "h": 60, "attributes": [], "relations": relations},
    }
    graphs = {"7": {"width": 100, "height": 50, "objects": objects}, "8": {"width": 9, "height": 9, "objects": {}}}
    (tmp_path / "graphs.json").write_text(json.dumps(graphs))
    found = dict(
        read_scene_graphs(tmp_path / "graphs.json", lambda texts: torch.tensor([[len(text)] for text in texts]))
    )
    assert found["gqa:7"].labels == ("man", "hat")
    assert found["gqa:7"].features.tolist() == [[3, 0, len("wearing hat")], [3, len("red wool"), 0]]
    assert found["gqa:7"].seen(0).box == (0, 0.2, 0.5, 1)
    assert len(found["gqa:8"]) == 1


@given(
    key=st.sampled_from(["name", "x", "h", "attributes", "relations"]),
    value=st.sampled_from([None, "a", [1], {}, 1e99]),
)
def test_odd_scene_graphs_are_read_or_refused(tmp_path_factory, key, value):
    path, thing = tmp_path_factory.mktemp("graphs") / "graphs.json", {"name": "cat", "x": 0, "y": 0, "w": 1, "h": 1}
    path.write_text(json.dumps({"1": {"width": 2, "height": 2, "objects": {"1": thing | {key: value}}}}))
    try:
        [(_, found)] = read_scene_graphs(path, lambda texts: torch.ones(len(texts), 2))
        assert 0 <= found.boxes.min() <= found.boxes.max() <= 1
    except KnowsightError as error:
        assert "not laid out as a GQA scene graphs file" in str(error)
