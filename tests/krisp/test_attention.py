"""Paths from attention, against matrix products and NetworkX."""

from itertools import pairwise

import networkx
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from knowsight.answer import Fact
from knowsight.explanation.attention import LONGEST_WALK, Attention, attention_of
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import Query, Vocabulary
from knowsight.models.branches.graph_network import GraphNetworkConfig
from knowsight.models.fusions.maximum import MaximumConfig
from knowsight.models.krisp.world import World, answer_nodes, pruned_graph
from knowsight.models.model import Model
from knowsight.models.recipe import Recipe
from knowsight.perception.scene import Scene

PAIRS = st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)).filter(lambda p: p[0] < p[1]), unique=True)


def attention_on(pairs, seen):
    """An untrained GAT's attention, on a graph in which n0 is the only answer."""
    graph = Graph.from_facts(Fact(f"n{a}", "r", f"n{b}") for a, b in {(0, 1), *pairs})
    torch.manual_seed(0)
    assets = World(graph, torch.randn(len(graph.ids), 8), {}, [graph.fingerprint]).to_assets()
    assets.values["region_width"] = 0
    config = GraphNetworkConfig(z=False, symbols="labels", heads=2, head_width=16, width=16)
    model = Model(Recipe(branches={"graph": config}, fusion=MaximumConfig()), Vocabulary(["n0"]), {"graph": assets})
    query = Query("what?", Scene(labels=tuple(f"n{number}" for number in seen)), Knowledge((graph,)))
    return attention_of(model.eval(), query)["graph"]


def matrix(found: Attention, values):
    dense = np.zeros((len(found.graph.ids),) * 2)
    dense[found.target, found.source] = np.nan_to_num(values)
    return dense


@given(pairs=PAIRS, seen=st.sets(st.integers(1, 9)))
def test_multiplied_paths_add_up_to_the_product_of_the_layers(pairs, seen):
    found = attention_on(pairs, seen)
    reach = (matrix(found, found.last) @ matrix(found, found.first))[found.node_of("n0")]
    assert reach.sum() == pytest.approx(1, abs=1e-5)
    walks = found.multiplied("n0")
    for node in found.active:
        own = sum(walk.attention for walk in walks if walk.concepts[0] == found.graph.name(node))
        assert own == pytest.approx(reach[node], abs=1e-6)
    for walk in walks:
        assert [{fact.head, fact.tail} for fact in walk.facts] == [set(pair) for pair in pairwise(walk.concepts)]
    shares = [path.share for path in found.paths("n0", "multiplied")]
    assert shares == sorted(shares, reverse=True) and sum(shares) == pytest.approx(1 if walks else 0)


@given(pairs=PAIRS, seen=st.sets(st.integers(1, 9)))
def test_summed_paths_are_the_shortest_with_the_most_attention(pairs, seen):
    found = attention_on(pairs, seen)
    answer, network = found.node_of("n0"), networkx.Graph(zip(found.graph.head, found.graph.tail, strict=True))
    mean = matrix(found, found.first)
    mean[answer] = (mean[answer] + matrix(found, found.last)[answer]) / 2
    near = networkx.single_source_shortest_path_length(network, answer, LONGEST_WALK)
    walks = {walk.concepts[0]: walk for walk in found.summed("n0")}
    assert set(walks) == {found.graph.name(node) for node in found.active if node in near}
    for node in set(found.active) & set(near):
        paths, walk = networkx.all_shortest_paths(network, node, answer), walks[found.graph.name(node)]
        assert len(walk.facts) == near[node]
        assert walk.attention == pytest.approx(max(sum(mean[b, a] for a, b in pairwise(p)) for p in paths), abs=1e-5)


def test_neighbours_share_all_of_the_answer_s_attention():
    found = attention_on([(0, 2), (2, 3)], {3})
    neighbours = found.neighbours("n0")
    assert {(one.concept, one.fact and one.fact.tail) for one in neighbours} == {
        ("n0", None),
        ("n1", "n1"),
        ("n2", "n2"),
    }
    assert sum(one.attention for one in neighbours) == pytest.approx(1)
    assert found.neighbours("other") == found.summed("other") == found.multiplied("other") == []


def test_pruning_keeps_the_facts_that_lead_from_what_is_asked_to_an_answer():
    triples = [("cow", "eats", "grass"), ("cow", "has", "hoof"), ("owl", "can", "hoot"), ("ski", "needs", "snow")]
    knowledge, vocabulary = Knowledge((Graph.from_facts(Fact(*t) for t in triples),)), Vocabulary(["grass", "skiing"])
    whole, least = (pruned_graph(knowledge, ["What do cows eat?"], [], vocabulary, most) for most in (9, 1))
    assert [whole.fact(at).tail for at in range(len(whole))] == ["grass", "hoof", "snow"]
    assert list(map(whole.name, answer_nodes(whole, vocabulary))) == ["grass", "ski"]
    assert [least.fact(0).triple, len(least)] == [triples[0], 1]
