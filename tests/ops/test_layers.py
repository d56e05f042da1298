"""The graph layers against PyTorch Geometric, which runs in float64 on one copy of the graph per question."""

import copy
import os
import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from knowsight.errors import KnowsightError
from knowsight.ops import fused, plain
from knowsight.ops.backend import operations
from knowsight.ops.edges import Edges
from knowsight.ops.layers import GCN, RGAT, RGCN, GATv2
from knowsight.ops.network import GraphNetwork
from knowsight.ops.nodes import Dense, Factored

geometric = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "geometric.py")))
KINDS = ["gcn", "gat", "rgcn", "rgat"]
RELATIONS = 3


@st.composite
def cases(draw):
    """A graph with a hub, self-loops, repeated facts and two isolated nodes, and inputs on it."""
    torch.manual_seed(draw(st.integers(0, 1 << 20)))
    linked, batch = draw(st.sampled_from([1, 3, 9, 60])), draw(st.integers(1, 3))
    head, tail = torch.randint(linked, (2, draw(st.sampled_from([0, 2, 20, 90]))))
    relation = torch.randint(RELATIONS, head.shape)
    tail[::3] = 0
    head[1::7] = tail[1::7]
    head, relation, tail = (torch.cat([column, column[:4]]) for column in (head, relation, tail))
    nodes = linked + 2
    question, node = (torch.rand(batch, nodes) < draw(st.sampled_from([0.3, 0, 1]))).nonzero().T
    sparse, shared, common = draw(st.sampled_from([(5, 7, 4), (3, 0, 0), (0, 6, 0), (0, 2, 5), (20, 1, 1)]))
    x = Factored(torch.randn(len(node), sparse), question, node, torch.randn(nodes, shared), torch.randn(batch, common))
    size, heads = draw(st.sampled_from([(16, 2), (3, 1), (32, 1), (19, 3)]))
    threads = draw(st.integers(1, 3))
    return SimpleNamespace(**locals(), inputs=sparse + shared + common)


def edges_of(case, kind, **more):
    typed = (case.relation, RELATIONS) if kind.startswith("r") else ()
    return Edges.of_facts(case.head, case.tail, case.nodes, *typed, **more)


def peer_graph(case, kind):
    return geometric.copies(case.head, case.relation, case.tail, case.nodes, RELATIONS, case.batch, kind == "rgat")


def leaves(x, dtype=torch.float32, device="cpu"):
    parts = {name: getattr(x, name).to(device, dtype, copy=True).requires_grad_() for name in PARTS}
    return replace(x, **parts, question=x.question.to(device), node=x.node.to(device))


PARTS = ("sparse", "shared", "common")


def close(ours, theirs, tolerance=1e-4):
    scale = max(1.0, float(theirs.detach().abs().max())) if theirs.numel() else 1.0
    torch.testing.assert_close(ours.detach().cpu().double(), theirs.detach().double(), rtol=0, atol=tolerance * scale)


def same_gradients(layer, peer, views, tolerance=1e-4):
    for name, (ours, view) in views.items():
        close(view(layer.get_parameter(ours).grad), peer.get_parameter(name).grad, tolerance)


def randomised(module):
    for name, parameter in module.named_parameters():
        if "bias" in name or "norm" in name:
            torch.nn.init.normal_(parameter)
    return module


def running(backend, threads):
    return mock.patch.dict(os.environ, KNOWSIGHT_OPS=backend), mock.patch("torch.get_num_threads", lambda: threads)


@pytest.mark.parametrize("backend", ["auto", "plain"])
@pytest.mark.parametrize("kind", KINDS)
@given(case=cases(), factored=st.booleans(), concat=st.booleans())
def test_a_layer_equals_its_peer(kind, backend, case, factored, concat):
    layer = {
        "gcn": lambda: GCN(case.inputs, case.size),
        "rgcn": lambda: RGCN(case.inputs, case.size, 2 * RELATIONS + 1),
        "gat": lambda: GATv2(case.inputs, case.size, case.heads, concat),
        "rgat": lambda: RGAT(case.inputs, case.size, case.heads, 2 * RELATIONS + 1, concat),
    }[kind]()
    peer, views = geometric.peer_layer(copy.deepcopy(randomised(layer)).double())
    edges, (index, types) = edges_of(case, kind), peer_graph(case, kind)
    x, peer_x = leaves(case.x), leaves(case.x, torch.float64)
    choice, threads = running(backend, case.threads)
    with choice, threads:
        values, attention = layer(x if factored else Dense(x.dense()), edges)
        probe = torch.randn_like(values)
        values.backward(probe)

    graph = (index, types) if kind.startswith("r") else (index,)
    if kind.endswith("gat"):
        expected, (_, shares) = peer(peer_x.dense().flatten(0, 1), *graph, return_attention_weights=True)
        aligned, facts = edges.by_number(attention), 2 * len(case.head)
        if kind == "gat":  # The peer drops the facts that are loops, and lists its own loops last.
            loop = (case.head == case.tail).repeat(2)
            assert not aligned[:, :facts][:, loop].any()
            aligned = torch.cat([aligned[:, :facts][:, ~loop].flatten(0, 1), aligned[:, facts:].flatten(0, 1)])
        close(aligned.reshape(shares.shape), shares)
    else:
        expected = peer(peer_x.dense().flatten(0, 1), *graph)
    expected.backward(probe.flatten(0, 1).double())
    close(values.flatten(0, 1), expected)
    same_gradients(layer, peer, views)
    for name in PARTS:
        if getattr(x, name).numel():
            close(getattr(x, name).grad, getattr(peer_x, name).grad)


def check_network(kind, case, training, last_heads, device="cpu"):
    sizes = {"heads": case.heads, "head_width": case.size, "last_heads": last_heads, "relations": 2 * RELATIONS + 1}
    network = randomised(GraphNetwork(kind, case.inputs, case.size, **sizes)).train(training)
    peer = geometric.PeerNetwork(copy.deepcopy(network).double()).train(training)
    answers = torch.randperm(case.nodes)[: case.nodes // 2 + 1]
    x, peer_x, edges = leaves(case.x, device=device), leaves(case.x, torch.float64), edges_of(case, kind).to(device)
    peer_query = torch.randn(case.batch, case.size, dtype=torch.float64, requires_grad=True)
    query = peer_query.detach().float().to(device).requires_grad_()
    scores = network.to(device)(x, edges, edges.into(answers.to(device)), query).scores
    expected = (peer(peer_x.dense(), *peer_graph(case, kind), answers) * peer_query[:, None]).sum(-1)
    probe = torch.randn_like(expected)
    scores.backward(probe.to(scores))
    expected.backward(probe)

    tolerance = 2e-3  # Batch norm over a few nearly equal nodes magnifies float32's rounding.
    close(scores, expected, tolerance)
    close(query.grad, peer_query.grad, tolerance)
    for name in ("first", "last"):
        same_gradients(getattr(network, name), getattr(peer, name), peer.views[name], tolerance)
    same_gradients(network.norm, peer.norm, {name: (name, torch.clone) for name in ("weight", "bias")}, tolerance)
    for name, value in peer.norm.named_buffers():
        close(network.norm.get_buffer(name), value)
    for name in PARTS:
        if getattr(x, name).numel():
            close(getattr(x, name).grad, getattr(peer_x, name).grad, tolerance)


@pytest.mark.parametrize("backend", ["auto", "plain"])
@pytest.mark.parametrize("kind", KINDS)
@given(case=cases().filter(lambda case: case.shared), training=st.booleans(), last_heads=st.integers(1, 2))
def test_the_network_equals_its_peer(kind, backend, case, training, last_heads):
    choice, threads = running(backend, case.threads)
    with choice, threads:
        check_network(kind, case, training, last_heads)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=1, phases=["generate"])
@given(case=cases().filter(lambda case: case.shared and case.sparse and case.batch > 1 and len(case.head) > 20))
def test_the_compiled_network_equals_its_peer(kind, case):
    check_network(kind, case, training=True, last_heads=1, device="cuda")


@pytest.mark.parametrize("kind", KINDS)
@given(case=cases())
def test_leaving_facts_out_equals_a_graph_without_them(kind, case):
    network = GraphNetwork(kind, case.inputs, 16, heads=2, relations=2 * RELATIONS + 1).eval()
    kept, query = torch.rand(len(case.head)) < 0.5, torch.randn(case.batch, 16)
    fewer = SimpleNamespace(head=case.head[kept], relation=case.relation[kept], tail=case.tail[kept], nodes=case.nodes)
    masked, rebuilt = edges_of(case, kind, kept=kept), edges_of(fewer, kind)
    close(network(case.x, masked, masked, query).scores, network(case.x, rebuilt, rebuilt, query).scores)
    assert not masked.by_number(torch.ones(len(masked), 1))[: 2 * len(kept)][~kept.repeat(2)].any()


def test_scores_far_apart_still_give_a_softmax():
    scores = torch.tensor([1e4, -1e4, 9999.0, -500.0, -501.0])[None, :, None]
    shares = fused.softmax(scores, torch.tensor([0, 0, 0, 1, 1]), torch.tensor([0, 3, 5]))
    close(shares.flatten(), torch.cat([scores[0, :3, 0].softmax(0), scores[0, 3:, 0].softmax(0)]), 1e-6)


def test_the_kernels_are_the_default_for_float32_on_a_cpu(monkeypatch):
    monkeypatch.delenv("KNOWSIGHT_OPS", raising=False)
    assert operations(torch.zeros(1)) is fused
    assert operations(torch.zeros(1).double()) is plain
    monkeypatch.setenv("KNOWSIGHT_OPS", "fast")
    with pytest.raises(KnowsightError, match="KNOWSIGHT_OPS"):
        operations(torch.zeros(1))


def test_facts_outside_the_graph_are_refused():
    with pytest.raises(ValueError, match="node"):
        Edges.of_facts(torch.tensor([0]), torch.tensor([2]), 2)
    with pytest.raises(ValueError, match="relation"):
        Edges.of_facts(torch.tensor([0]), torch.tensor([1]), 2, torch.tensor([1]), 1)
