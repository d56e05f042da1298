"""KRISP's graph network as it is usually written in PyTorch Geometric: the benchmark's peer and the tests' oracle."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GATv2Conv, GCNConv, RGATConv, RGCNConv

from knowsight.ops.layers import GCN, RGAT, RGCN, GATv2, Layer
from knowsight.ops.network import GraphNetwork


def peer_layer(layer: Layer) -> tuple[nn.Module, dict]:
    """PyTorch Geometric's layer with the same weights, and how each of its parameters follows from ours."""
    if isinstance(layer, GCN):
        peer = GCNConv(*layer.weight.shape[1:])
        views = {"lin.weight": ("weight", lambda weight: weight[0].T)}
    elif isinstance(layer, RGCN):
        peer = RGCNConv(*layer.weight.shape[1:], len(layer.weight) - 1)
        views = {"weight": ("weight", lambda weight: weight[:-1]), "root": ("weight", lambda weight: weight[-1])}
    elif isinstance(layer, GATv2):
        heads, size = layer.vector.shape
        peer = GATv2Conv(layer.left.in_features, size, heads, concat=layer.concat)
        sides = {"lin_l": "left", "lin_r": "right"}
        views = {f"{a}.{part}": (f"{b}.{part}", torch.clone) for a, b in sides.items() for part in ("weight", "bias")}
        views["att"] = ("vector", lambda vector: vector[None])
    else:
        assert isinstance(layer, RGAT)
        relations, inputs, width = layer.weight.shape
        peer = RGATConv(inputs, width // layer.heads, relations, heads=layer.heads, concat=layer.concat)
        views = {"weight": ("weight", torch.clone), "q": ("query", torch.clone), "k": ("key", torch.clone)}
    views["bias"] = ("bias", torch.clone)
    peer.to(layer.bias.dtype)
    with torch.no_grad():
        for name, (ours, view) in views.items():
            peer.get_parameter(name).copy_(view(layer.get_parameter(ours)))
    return peer, views


def copies(head: Tensor, relation: Tensor, tail: Tensor, nodes: int, relations: int, batch: int, loops: bool):
    """`edge_index` and `edge_type` of one graph per question, with reverse edges. Only RGATConv needs `loops`."""
    own = torch.arange(nodes if loops else 0, device=head.device)
    index = torch.stack([torch.cat([head, tail, own]), torch.cat([tail, head, own])])
    kind = torch.cat([relation, relation + relations, torch.full_like(own, 2 * relations)])
    return torch.cat([index + b * nodes for b in range(batch)], 1), kind.repeat(batch)


class PeerNetwork(nn.Module):
    """Starts with the weights of one of our networks."""

    def __init__(self, network: GraphNetwork) -> None:
        super().__init__()
        (self.first, first), (self.last, last) = peer_layer(network.first), peer_layer(network.last)
        self.views = {"first": first, "last": last}
        self.norm = nn.BatchNorm1d(network.norm.num_features, dtype=network.norm.weight.dtype)
        self.norm.load_state_dict(network.norm.state_dict())

    def forward(self, x: Tensor, edge_index: Tensor, edge_type: Tensor, answers: Tensor) -> Tensor:
        """[B, N, D] -> [B, answers, width]."""
        graph = (edge_index, edge_type) if isinstance(self.first, RGCNConv | RGATConv) else (edge_index,)
        hidden = self.norm(self.first(x.flatten(0, 1), *graph)).relu()
        return self.last(hidden, *graph).unflatten(0, x.shape[:2])[:, answers]
