"""What users stored in each format version still opens. Never regenerate tests/formats/: add to it."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from knowsight import Knowsight, KnowsightError
from knowsight.answer import Fact
from knowsight.knowledge.graph import Graph
from knowsight.perception.scene import Scene
from knowsight.perception.store import FeatureStore
from knowsight.text import concept_id


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "formats", tmp_path / "formats")


def test_graph_version_1(stored):
    graph = Graph.open(stored / "graph-1")
    assert [graph.fact(n).triple for n in range(2)] == [("cat", "eats", "fish"), ("rabbit", "eats", "hay")]
    assert graph.fact(2) == Fact("Zoë", "keeps", "cat", "pets.csv:4")
    assert graph.weight.tolist() == [1, 0.5, 0.25]
    assert graph.visible.tolist() == graph.find([concept_id("Cats")]).tolist()


def test_model_version_1(stored):
    answer = Knowsight.load(stored / "model-1").ask(Scene(labels=("rabbit",)), "What does it eat?")
    assert (answer.answer, answer.confidence) == ("hay", pytest.approx(0.929, abs=0.005))
    assert answer.paths[0].facts == (Fact("rabbit", "eats", "hay", "pets.csv:3"),)


def test_feature_store_version_1(stored):
    assert FeatureStore(stored / "features-1").get("model@1", "photo")["vector"].tolist() == [0, 1, 2]


def test_newer_versions_are_refused_by_name(stored):
    (stored / "graph-1/graph.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(KnowsightError, match="graph-1 has format version 2"):
        Graph.open(stored / "graph-1")
    with closing(sqlite3.connect(stored / "features-1/model@1.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(KnowsightError, match="sqlite has format version 2"):
        FeatureStore(stored / "features-1").get("model@1", "photo")
