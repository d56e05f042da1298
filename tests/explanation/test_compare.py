"""The case studies, `compare` and the notebook, on two tiny graph networks."""

import json

import nbformat
import networkx
import pytest
import tiny
from nbclient import NotebookClient

from knowsight import Knowsight
from knowsight.answer import Fact
from knowsight.datasets import catalog
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.evaluation.comparison import compare_example
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.models.presets import recipe
from knowsight.training.trainer import train

SOURCES = {"wine": "grape", "cider": "apple", "perry": "pear", "beer": "barley"}
FACTS = [Fact(drink, "made from", source, "drinks.csv:2") for drink, source in SOURCES.items()]
FACTS += [Fact(source, "is a", "fruit") for source in ("grape", "apple", "pear")]
FACTS += [Fact("glass", "holds", drink) for drink in SOURCES]
QUESTION = "What is this made from?"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A data set, and the models gcn and gat. The fifth test question has a reference that they never learn."""
    folder = tmp_path_factory.mktemp("compare")
    pairs = list(SOURCES.items())
    for split, chosen in {"train": pairs * 16, "test": [*pairs, ("wine", "apple")]}.items():
        rows = [
            {
                "id": at,
                "image": f"{split}{at}.jpg",
                "question": QUESTION,
                "labels": [drink, "glass"],
                "answers": [source],
            }
            for at, (drink, source) in enumerate(chosen)
        ]
        (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    encoder = tiny.text_encoder(folder / "encoder", [*SOURCES, *SOURCES.values()])
    settings = {"size": "small", "visualbert": None, "graph.z": False, "graph.word_encoder": encoder}
    settings |= {"graph.symbols": "labels", "min_votes": 1, "epochs": 10, "batch_size": 16, "learning_rate": 0.01}
    examples, knowledge = catalog.read("own", folder, "train"), Knowledge((Graph.from_facts(FACTS),))
    for layer in ("gcn", "gat"):
        train(recipe(f"krisp-{layer}", settings), examples, folder / layer, knowledge=knowledge)
    return folder


def compare(folder, *arguments):
    return tiny.run("compare", folder / "gcn", folder / "gat", *arguments)


def test_a_wrong_answer_is_studied_around_its_target(folder):
    printed = json.loads(compare(folder, "--dataset", "own", "--data", folder, "--id", 4, "--json"))
    peer = networkx.Graph((fact.head, fact.tail) for fact in FACTS)
    for case in printed["models"].values():
        assert (case["answer"], case["target"], case["hops"]) == ("grape", "apple", 2)
        network = case["networks"]["graph"]
        assert {one["concept"] for one in network["neighbours"]} == {"apple", *peer["apple"]}
        assert {walk["concepts"][0]: len(walk["facts"]) for walk in network["walks"]} == {
            start: networkx.shortest_path_length(peer, start, "apple") for start in ("wine", "glass")
        }
        assert network["summed_attention"] == pytest.approx(sum(walk["attention"] for walk in network["walks"]))


def test_the_text_and_the_page_show_the_case_and_no_path(folder, tmp_path):
    arguments = "--dataset", "own", "--data", folder, "--id", 4, "--html", tmp_path / "case.html"
    text, page = compare(folder, *arguments), (tmp_path / "case.html").read_text(encoding="utf-8")
    assert text.count("2 hops from a reference") == page.count("2 hops from a reference") == 2
    assert text.count("glass - cider - apple") == page.count("glass – cider – apple") >= 2
    assert folder.name not in page
    with pytest.raises(KnowsightError, match="already exists"):
        compare(folder, *arguments)


def test_a_data_set_gives_the_same_accuracy_as_evaluate(folder):
    data = "--dataset", "own", "--data", folder, "--json"
    result = json.loads(compare(folder, *data))
    alone = json.loads(tiny.run("evaluate", folder / "gat", *data, "--explanations"))
    summary = result["models"][str(folder / "gat")]
    assert summary["accuracy"] == alone["accuracy"] == 80
    assert summary["mean_hops"] == alone["explanations"]["wrongness"]["mean_hops"] == pytest.approx(2 / 5)
    assert result["difference"] == {"mean": 0, "low": 0, "high": 0}


def test_without_references_each_model_is_studied_around_its_own_answer(folder):
    example = Example(0, QUESTION, "new", labels=("cider", "glass"))
    (case,) = compare_example({"gat": Knowsight.load(folder / "gat")}, example).cases.values()
    assert (case.target, case.hops, case.wrongness) == ("apple", None, "")
    assert sum(one.attention for one in case.networks["graph"].neighbours) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "give either"), (("a.jpg",), "give either"), (("--id", 9), "not in the test"), (("--html", "a"), "--id")],
)
def test_mistakes_are_named(folder, arguments, cause):
    data = ("--dataset", "own", "--data", folder) if len(arguments) == 2 else ()
    with pytest.raises(KnowsightError, match=cause):
        compare(folder, *data, *arguments)


def test_the_notebook_runs(folder, example_photos):
    notebook = nbformat.read(example_photos / "case_studies.ipynb", 4)
    (settings,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    settings.source += '\nMODELS, DATASET, DATA = {"GCN": "gcn", "GAT": "gat"}, "own", "."'
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    both_right, both_wrong = (output.data["text/html"] for output in outputs if "text/html" in output.get("data", ()))
    assert both_right.count("Matches a reference") == both_wrong.count("2 hops from a reference") == 2
    assert any("fidelity+" in output.get("text", "") for output in outputs)
