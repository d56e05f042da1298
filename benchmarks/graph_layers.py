"""A training step of KRISP's graph branch, beside the same network in PyTorch Geometric.

    python benchmarks/graph_layers.py [--json] [--device cuda] [--case gcn] [--scaling]

A step is forward, loss, backward and Adam. Each side runs in a process of its own, from the same weights and
inputs, and their losses must agree. Time is the median step after the first. Memory is the peak during the steps
above the idle process, which has run one step on a toy graph to load its libraries. It needs Linux, and 9 GB.
"""

import argparse
import json
import math
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from knowsight.knowledge.embedded import embedded_graph
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.pruning import subgraph
from knowsight.models.base import Scores, Vocabulary, vqa_loss
from knowsight.models.branches.graph_network import FLAGS, GraphBranch, GraphNetworkConfig, Item
from knowsight.models.branches.visualbert import base_rate
from knowsight.models.krisp.world import World
from knowsight.text import concept_id

NODES, FACTS, ANSWERS, ACTIVE, WORDS, Z = 7_643, 35_039, 1_746, 33, 300, 768
"""The thesis's sizes. Its case studies have 33 active nodes."""
CASES = {
    "gcn": (20, {"layer": "gcn"}),
    "gat-8x16": (20, {"layer": "gat", "head_width": 16}),
    "rgcn": (20, {"layer": "rgcn", "relations": 8}),  # The peer keeps 0.7 GB for each relation and its reverse.
    "gat-8x128": (4, {"layer": "gat", "head_width": 128}),
}


def pruned(nodes: int, facts: int) -> Graph:
    """The embedded graph's best connected concepts, and the strongest facts between them."""
    graph = embedded_graph()
    degree = np.diff(graph.offsets[::2])
    wanted = np.isin(np.arange(len(degree)), np.argsort(-degree, kind="stable")[:nodes])
    between = np.flatnonzero(wanted[graph.head] & wanted[graph.tail])
    return subgraph(graph, np.sort(between[np.argsort(-graph.weight[between], kind="stable")[:facts]]))


def enlarged(graph: Graph, times: int) -> Graph:
    """Copies of a graph, where each fact ends in a random copy of its tail."""
    count, copy = len(graph.ids), np.repeat(np.arange(times), len(graph))
    tiled = {name: np.tile(getattr(graph, name), times) for name in ("head", "relation", "tail", "weight", "origin")}
    tiled["head"] += copy * count
    tiled["tail"] += np.random.default_rng(0).permutation(copy) * count
    names = [f"node {number}" for number in range(count * times)]
    lists = {"relations": graph.relations, "origins": graph.origins}
    return Graph.from_arrays(ids=list(map(concept_id, names)), names=names, visible=[], line=copy * 0, **tiled, **lists)


def training_step(case: str, graph: Graph, peer: bool, device: str) -> Callable[[], float]:
    """As in the real data, the answers are the best connected nodes, and well connected ones are more often active."""
    torch.manual_seed(0)
    (batch, settings), degree = CASES[case], torch.tensor(np.diff(graph.offsets[::2]))
    hubs = degree.argsort(descending=True, stable=True)[: len(degree) * ANSWERS // NODES]
    vocabulary = Vocabulary([graph.name(node) for node in hubs.tolist()])
    world = World(graph, 0.35 * torch.randn(len(degree), WORDS), {}, [])
    branch = GraphBranch(GraphNetworkConfig(**settings), vocabulary, world, 0, ("visualbert", Z))
    none = torch.empty(0, dtype=torch.long)
    items = [Item(degree.float().multinomial(ACTIVE), torch.rand(ACTIVE, FLAGS), none, none) for _ in range(batch)]
    z = torch.randn(batch, Z).to(device).requires_grad_()
    targets = (torch.rand(batch, len(vocabulary)) < 3 / len(vocabulary)).float().to(device)
    model = (PeerBranch(branch, batch) if peer else branch).to(device)
    optimizer = torch.optim.Adam(model.parameters(), 5e-5)

    def step() -> float:
        optimizer.zero_grad()
        loss = vqa_loss(model(items, {"visualbert": Scores([], z, z)}).logits, targets)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


class PeerBranch(nn.Module):
    """The graph branch with a copy of the graph, and of its node inputs, for each question."""

    def __init__(self, ours: GraphBranch, batch: int) -> None:
        from geometric import PeerNetwork, copies

        super().__init__()
        graph, relations = ours.graph, min(ours.config.relations, len(ours.graph.relations))
        facts = torch.tensor(graph.head).long(), ours.world.relation_kinds(relations), torch.tensor(graph.tail).long()
        edge_index, edge_type = copies(*facts, len(graph.ids), relations, batch, loops=False)
        self.edge_index, self.edge_type = nn.Buffer(edge_index), nn.Buffer(edge_type)
        self.words, self.answers = nn.Buffer(ours.words), nn.Buffer(ours.answer_nodes[ours.columns])
        self.network, self.base_rate = PeerNetwork(ours.network), base_rate(ours.vocabulary)
        self.compress, self.from_z, self.from_node = ours.compress, ours.from_z, ours.from_node

    def forward(self, items: list[Item], earlier: dict[str, Scores]) -> Scores:
        z, nodes = earlier["visualbert"].embedding, len(self.words)
        flags = z.new_zeros(len(z), nodes, FLAGS)
        for row, item in enumerate(items):
            flags[row, item.nodes] = item.flags.to(z.device)
        common = self.compress(z).relu()[:, None].expand(-1, nodes, -1)
        x = torch.cat([self.words.expand(len(z), -1, -1), common, flags], -1)
        states: Tensor = self.from_node(self.network(x, self.edge_index, self.edge_type, self.answers))
        return Scores([], (states @ self.from_z(z)[..., None])[..., 0] / states.shape[-1] ** 0.5 + self.base_rate)


def _resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(case: str, peer: bool, device: str, times: int = 1) -> dict[str, float]:
    """Seconds a step, peak bytes above idle, and the second step's loss, which depends on the first's gradients."""
    graph = pruned(NODES, FACTS)
    step = training_step(case, graph if times == 1 else enlarged(graph, times), peer, device)
    if device == "cpu":
        training_step(case, pruned(60, 200), peer, device)()
        Path("/proc/self/clear_refs").write_text("5")
        idle, losses = _resident("VmRSS"), [step()]
    else:
        losses = [step()]
        torch.cuda.reset_peak_memory_stats()
        idle = torch.cuda.memory_allocated()
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds) < 2:
        started = time.perf_counter()
        losses.append(step())
        seconds.append(time.perf_counter() - started)
    peak = _resident("VmHWM") if device == "cpu" else torch.cuda.max_memory_allocated()
    return {"seconds": statistics.median(seconds), "bytes": peak - idle, "loss": losses[1], "nodes": len(graph.ids)}


def apart(case: str, peer: bool, device: str, times: int = 1) -> dict[str, float]:
    """A GPU's allocator keeps its own account of memory, so only a CPU needs a fresh process."""
    if device == "cuda":
        torch.compiler.reset()
        return measure(case, peer, device, times)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, case, peer, device, times).result()


def compare(case: str, device: str) -> dict[str, object]:
    ours, theirs = apart(case, False, device), apart(case, True, device)
    if not math.isclose(ours["loss"], theirs["loss"], rel_tol=1e-3):
        sys.exit(f"{case}: the losses differ: {ours['loss']} and {theirs['loss']}")
    return {
        "name": case,
        "speedup": round(theirs["seconds"] / ours["seconds"], 1),
        "memory_ratio": round(theirs["bytes"] / ours["bytes"], 1),
        "seconds": round(ours["seconds"], 4),
        "peer_seconds": round(theirs["seconds"], 4),
        "megabytes": ours["bytes"] >> 20,
        "peer_megabytes": theirs["bytes"] >> 20,
        "nodes": ours["nodes"],
    }


def scale(case: str, device: str) -> dict[str, object]:
    """Our cost at ten times the nodes and facts, over that at the thesis's size."""
    usual, large = apart(case, False, device), apart(case, False, device, 10)
    return {"name": case} | {f"{key}_growth": round(large[key] / usual[key], 1) for key in ("seconds", "bytes")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--case", choices=list(CASES), action="append")
    parser.add_argument("--scaling", action="store_true", help="time ours alone, at ten times the size")
    options = parser.parse_args()
    rows = []
    for case in options.case or CASES:
        rows.append((scale if options.scaling else compare)(case, options.device))
        line = "  ".join(f"{key} {value}" for key, value in rows[-1].items())
        print(line, file=sys.stderr if options.json else sys.stdout, flush=True)
    if options.json:
        print(json.dumps(rows))


if __name__ == "__main__":
    main()
