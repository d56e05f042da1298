import gzip
import json
import re
import subprocess
import sys
from collections import Counter

import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

from knowsight.answer import Fact
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.evaluation.reach import reach
from knowsight.knowledge import embedded
from knowsight.knowledge.echoes import echoes
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.load import load_knowledge, split_sources
from knowsight.knowledge.pruning import prune, shuffle
from knowsight.knowledge.view import Knowledge
from knowsight.text import concept_id

NAMES = st.sampled_from(["cat", "dog", "cow", "hay", "milk"])
TRIPLES = st.lists(st.tuples(NAMES, st.sampled_from(["eats", "likes"]), NAMES), min_size=1, max_size=8, unique=True)


def graph_of(rows):
    return Graph.from_facts(Fact(*row) for row in rows)


def triples(graph):
    return [graph.fact(index).triple for index in range(len(graph))]


@pytest.fixture
def public(tmp_path):
    text = "head\trelation\ttail\tweight\ncow\tCapableOf\tmoo\t9\ncow\tIsA\tanimal\t2\nsun\tIsA\tstar\t5\n"
    (path := tmp_path / "public.tsv.gz").write_bytes(gzip.compress(text.encode()))
    return path


def test_embedded_files_are_well_formed_and_cited_by_line():
    for file in (*embedded.everyday_files(), embedded.WORDNET):
        for line in file.read_text(encoding="utf-8").splitlines():
            assert re.fullmatch(r"|  [^:]+: \S.*|[^\s:(][^:(]*( \(visible\))?", line), f"{file.name}: {line}"
    graph = embedded.embedded_graph()
    assert len(graph) > 40_000 and len(graph.visible) > 2_000
    for fact in map(graph.fact, range(0, 40_000, 997)):
        file, line = fact.source.split(":")
        assert f"  {fact.relation}: " in (embedded.FOLDER / file).read_text("utf-8").splitlines()[int(line) - 1]


def test_wordnet_keeps_to_everyday_senses():
    known = set(triples(embedded.embedded_graph()))
    assert {("giraffe", "native to", "Africa"), ("bedlington terrier", "is a", "hunting dog")} <= known
    assert not {("dog", "is a", "sausage"), ("grape", "contains", "wine"), ("cat", "is a", "man")} & known
    assert not re.search(r"is a: .*\b(person|woman|man|people)\b", embedded.WORDNET.read_text(), re.MULTILINE)


def test_embedded_graph_opens_without_heavy_imports():
    script = (
        "import sys, knowsight.knowledge.load as l; l.load_knowledge(); assert not {'torch', 'polars'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_build_then_show(tmp_path, public):
    (table := tmp_path / "farm.csv").write_text("name,keeper,barn\ncow,Ida,North\ngoat,Max,South\n")
    tiny.run("facts", "build", public, table, "--out", out := tmp_path / "graph")
    shown = json.loads(tiny.run("facts", "show", out, "Cows", "--json"))["facts"]
    assert {("Ida", "farm.csv:2"), ("moo", "public.tsv.gz:2")} <= {(fact["tail"], fact["source"]) for fact in shown}
    assert json.loads(tiny.run("facts", "show", out, "--json"))["sources"]["public.tsv.gz"] == 3
    [graph], own = split_sources([out])
    assert (len(graph), own) == (3, [out])


def test_build_prunes_and_replaces_only_its_own_work(tmp_path, public):
    (concepts := tmp_path / "concepts.txt").write_text("Cows\n")
    command = ["facts", "build", public, "--out", out := tmp_path / "graph"]
    tiny.run(*command, "--concepts", concepts, "--max-facts", 1)
    assert triples(Graph.open(out)) == [("cow", "can", "moo")]
    with pytest.raises(KnowsightError, match="already exists"):
        tiny.run(*command)
    tiny.run(*command, "--overwrite")
    public.write_bytes(public.read_bytes()[:-9])
    with pytest.raises(KnowsightError, match="cut off"):
        tiny.run(*command, "--overwrite")
    assert len(Graph.open(out)) == 3
    (out / "notes.txt").touch()
    with pytest.raises(KnowsightError, match="not replaced"):
        tiny.run(*command, "--overwrite")


def test_a_file_is_built_once_and_again_when_it_changes(public, empty_cache, capsys):
    assert [len(load_knowledge([public], embedded=False)) for _ in range(2)] == [3, 3]
    assert capsys.readouterr().err.count("3 facts") == 1
    public.write_bytes(gzip.compress(gzip.decompress(public.read_bytes()) + b"bee\tIsA\tinsect\t1\n"))
    assert len(load_knowledge([public], embedded=False)) == 4


@given(TRIPLES, TRIPLES, st.sets(NAMES))
def test_pruning_keeps_the_facts_that_touch_a_concept(first, second, wanted):
    knowledge = Knowledge((graph_of(first), graph_of(second))).without(first[:1])
    expected = {row for row in first + second if row != first[0] and wanted & {row[0], row[2]}}
    assert sorted(triples(prune(knowledge, list(map(concept_id, wanted))))) == sorted(expected)


@given(TRIPLES, st.integers(0, 9))
def test_shuffling_keeps_every_degree(rows, seed):
    shuffled = triples(shuffle(graph_of(rows), seed))
    assert [row[:2] for row in shuffled] == [row[:2] for row in rows]
    assert Counter(row[2] for row in shuffled) == Counter(row[2] for row in rows)


def test_reach_goes_one_hop_either_way():
    knowledge = Knowledge((graph_of([("cow", "eats", "hay"), ("calf", "young of", "cow"), ("hay", "is", "grass")]),))
    examples = [
        Example(1, "Its young?", "", answers=("calves",) * 2 + ("baby",) * 8),
        Example(2, "What is its food?", "", answers=("grass",) * 10),
    ]
    assert reach(examples, [["cows"], ["cow"]], knowledge) == {"credit": 30, "questions": 50, "candidates": 2}


def test_an_echo_leads_back_to_the_thing_seen():
    rows = [("sandwich", "is a", "meal eaten for lunch"), ("soup", "is a", "lunch"), ("knife", "used for", "cutting")]
    knowledge, seen = Knowledge((graph_of(rows),)), [concept_id("knife"), concept_id("sandwich")]
    found = echoes("Which thing is eaten at lunch?", seen, knowledge)
    assert (knowledge.names(found.ids), knowledge.names(found.steps.end)) == (["meal eaten for lunch"], ["sandwich"])
    assert found.steps.backward.all() and found.overlap[0].tolist() == pytest.approx([2 / 3, 1])
    for question, graphs in ("What is it?", knowledge), ("Who naps?", knowledge), ("Lunch?", Knowledge()):
        assert not len(echoes(question, seen, graphs).steps.end)
