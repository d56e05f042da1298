import bz2
import contextlib
import gzip
import json
import lzma
import zipfile

import downloaded
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knowsight.errors import KnowsightError, TooLargeError
from knowsight.knowledge.build import build_graph
from knowsight.knowledge.sources import identify


def edge(relation, start, end, weight=1.0):
    return f'/a/[{relation}/,{start}/,{end}/]\t{relation}\t{start}\t{end}\t{{"sources": [{{}}], "weight": {weight}}}\n'


def thing(number, **fields):
    return {"object_id": number, **fields}


RESOURCE, ONTOLOGY = "http://dbpedia.org/resource", "http://dbpedia.org/ontology"
RIDES = {"relationship_id": 1, "predicate": "ON", "subject": thing(1, name="Man"), "object": thing(2, names=["horse"])}
SAMPLES = {
    "conceptnet": (
        edge("/r/AtLocation", "/c/en/ice_cream/n/wn/food", "/c/en/freezer")
        + edge("/r/IsA", "/c/fr/chat", "/c/en/cat")
        + edge("/r/FormOf", "/c/en/ran", "/c/en/run")
        + edge("/r/dbpedia/genre", "/c/en/abba", "/c/en/pop"),
        [("ice cream", "found in", "freezer"), ("abba", "genre", "pop")],
    ),
    "ntriples": (
        "# started\n"
        f"<{RESOURCE}/Caf%C3%A9_au_lait> <http://purl.org/dc/terms/subject> <{RESOURCE}/Category:Hot_drinks> .\n"
        f"<{RESOURCE}/AC/DC>\t<http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <{ONTOLOGY}/MusicGroup>. # a band\n"
        f"<{RESOURCE}/AC/DC> <http://www.w3.org/1999/02/22-rdf-syntax-ns#type> <http://schema.org/Thing> .\n"
        f'<{RESOURCE}/Zo\\u00EB> <{ONTOLOGY}/nickName> "\\"Zo\\" \\U0001F600."@en-GB .\n'
        f'<{RESOURCE}/Paris> <{ONTOLOGY}/motto> "Il est battu"@fr .\n'
        f"_:b1 <{ONTOLOGY}/near> _:b2 .\n"
        f'<{RESOURCE}/Paris><{ONTOLOGY}/districts>"20"^^<http://www.w3.org/2001/XMLSchema#integer>.\n',
        [
            ("Café au lait", "belongs to category", "Hot drinks"),
            ("AC/DC", "is a", "music group"),
            ("Zoë", "nick name", '"Zo" 😀.'),
            ("Paris", "districts", "20"),
        ],
    ),
    "haspart": (
        '{"arg1": {"normalized": "bee"}, "arg2": {"normalized": "wing"}, "average_score": 0.99}\n',
        [("bee", "has part", "wing")],
    ),
    "haspart table": ("1\tbee\twing\t0.99\t[{'synset': 'wn.bee.n.01'}, None]\n", [("bee", "has part", "wing")]),
    "relationships": (json.dumps([{"image_id": 1, "relationships": [RIDES, RIDES]}]), [("man", "on", "horse")]),
    "attributes": (
        json.dumps(
            [{"image_id": 1, "attributes": [thing(1, names=["sky"], attributes=["Blue "]), thing(2, names=[])]}]
        ),
        [("sky", "has property", "blue")],
    ),
    "scene graphs": (
        json.dumps(
            [
                {
                    "objects": [thing(1, names=["cup"]), thing(2, names=["desk"])],
                    "relationships": [{"predicate": "on", "subject_id": 1, "object_id": end} for end in (2, 9)],
                }
            ]
        ),
        [("cup", "on", "desk")],
    ),
    "fvqa": (
        json.dumps(downloaded.FVQA_FACTS),
        [("donut", "belongs to category", "Fast food"), ("legs", "part of", "dog"), ("bus", "slower than", "car")],
    ),
    "triples": (
        '\ufeffMy facts\r\n\r\nTail;Head;Relation;Weight\r\n"tea; hot";cup;UsedFor;0,5\r\n;;;\r\n',
        [("cup", "used for", "tea; hot")],
    ),
    "json triples": ('{"head": "cup", "relation": "HasA", "tail": 1}\n', [("cup", "has", "1")]),
}


def build(path, content=None):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    kind = identify(path, any_triples=True)
    if kind is None:
        raise KnowsightError("no format")
    graph, [report] = build_graph([(path, kind)])
    return [graph.fact(index) for index in range(len(graph))], graph, report


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_each_format_packed_or_not(tmp_path, name, pack):
    text, expected = SAMPLES[name]
    facts, _, report = build(tmp_path / "facts", pack(text.encode()))
    assert ([fact.triple for fact in facts], report.bad) == (expected, 0)


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"triples"}))
@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_a_cut_off_file_is_refused(tmp_path, name, pack):
    with pytest.raises(KnowsightError, match="cut off"):
        build(tmp_path / "facts", pack((SAMPLES[name][0] * (1 if name == "fvqa" else 2)).encode())[:-4])


@pytest.mark.parametrize(
    "text",
    ['[{"object_id": 1, "name": "Vase", "attributes": ["old"]}]', "head,relation,tail,weight\ncat,eats,fish,1\n"],
)
def test_a_users_own_table_is_not_background(tmp_path, text):
    (tmp_path / "own").write_text(text)
    assert identify(tmp_path / "own") is None


def test_zip(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "relationships.json.zip", "w") as archive:
        archive.writestr("relationships.json", SAMPLES["relationships"][0])
    assert build(path)[0][0].source == path.name
    with pytest.raises(KnowsightError, match="cut off"):
        build(path, path.read_bytes()[:-30])


def test_bad_lines_are_counted_and_located(tmp_path):
    rows = b'head\trelation\ttail\tweight\na\tr\n\n\tr\tb\t1\na\tr\tb\tnan\na\tr\t\xe9\t1\na\tr\tb\t-1\na\tr\t5"\t2\n'
    [fact], _, report = build(tmp_path / "t.tsv", rows)
    assert (fact.tail, fact.source, report.bad, report.left_out) == ('5"', "t.tsv:8", 4, 1)
    assert [problem.split(":")[1] for problem in report.first_bad] == ["2", "4", "5", "6"]


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=9), st.sampled_from([1e-6, 1, 1e6]))
def test_weights_keep_their_order_on_one_scale(tmp_path_factory, counts, unit):
    rows = "".join(f"a,r,b{at},{count * unit}\n" for at, count in enumerate(sorted(counts)))
    weights = build(tmp_path_factory.mktemp("w") / "t.csv", "head,relation,tail,weight\n" + rows)[1].weight.tolist()
    assert weights == sorted(weights) and 0 < weights[0] <= weights[(len(counts) - 1) // 2] <= 0.5 <= weights[-1] <= 1


def test_spellings_meet_and_the_stronger_source_stays(tmp_path):
    text = "head,relation,tail,weight\nHot_Dogs,IsA,food,1\nthe hot dog,is a,Foods,3\n"
    [fact], graph, _ = build(tmp_path / "t.csv", text)
    assert (fact.triple, fact.source, len(graph.ids)) == (("Hot Dogs", "is a", "food"), "t.csv:3", 2)


def test_a_bomb_is_refused(tmp_path):
    with pytest.raises(TooLargeError, match="unpacks to more"):
        build(tmp_path / "t.gz", gzip.compress(b"head,relation,tail\n" + (b" " * 2**20 + b"\n") * 40, 6))
    with pytest.raises(TooLargeError, match="a line"):
        build(tmp_path / "t.csv", b"head,relation,tail\n" + b"x" * 2**24 + b"\n")


@pytest.mark.parametrize("name", SAMPLES)
@given(st.data())
def test_damage_is_read_or_refused(tmp_path_factory, name, draw):
    content = SAMPLES[name][0].encode()
    at = draw.draw(st.integers(0, len(content)))
    insert = draw.draw(st.binary(max_size=3) | st.sampled_from([b"\\ud800", b"\\U7FFFFFFF", b"\t", b"null", b'"']))
    with contextlib.suppress(KnowsightError):
        facts, graph, _ = build(tmp_path_factory.mktemp("f") / "f", content[:at] + insert + content[at + 1 :])
        assert all(all(fact.triple) for fact in facts) and ((graph.weight > 0) & (graph.weight <= 1)).all()


@pytest.mark.parametrize(
    ("name", "lines", "first"),
    [
        ("conceptnet_assertions.csv", 764, ("test", "opposite of", "breeze")),
        ("dbpedia.nt", 4436, ("3WAY FM", "slogan", "Great Ocean Radio")),
        ("hasPartKB.jsonl", 300, ("snowdrop", "has part", "carpel")),
    ],
)
def test_samples_of_the_official_files(data, name, lines, first):
    facts, _, report = build(data / "knowledge/formats" / name)
    assert (facts[0].triple, report.facts + report.left_out, report.bad) == (first, lines, 0)
