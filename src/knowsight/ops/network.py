"""KRISP's graph network: two layers with batch norm and ReLU between them, read at the answer nodes."""

from dataclasses import replace
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from knowsight.ops.edges import Edges
from knowsight.ops.layers import GCN, RGAT, RGCN, GATv2, Layer
from knowsight.ops.nodes import Dense, Factored

LayerKind = Literal["gcn", "gat", "rgcn", "rgat"]


class Reading(NamedTuple):
    scores: Tensor
    """[B, T]."""
    attention: tuple[Tensor, ...]
    """[B, E, H] for each of the two layers; empty where they have no attention."""


class GraphNetwork(nn.Module):
    """With attention, the first layer concatenates `heads` of `head_width`, and the last averages `last_heads`."""

    def __init__(
        self,
        kind: LayerKind,
        inputs: int,
        width: int,
        *,
        heads: int = 8,
        head_width: int = 16,
        last_heads: int = 1,
        relations: int = 1,
    ) -> None:
        super().__init__()
        hidden = heads * head_width if kind in ("gat", "rgat") else width
        self.first: Layer
        self.last: Layer
        if kind == "gcn":
            self.first, self.last = GCN(inputs, hidden), GCN(hidden, width)
        elif kind == "rgcn":
            self.first, self.last = RGCN(inputs, hidden, relations), RGCN(hidden, width, relations)
        elif kind == "gat":
            self.first, self.last = GATv2(inputs, head_width, heads), GATv2(hidden, width, last_heads, concat=False)
        else:
            self.first = RGAT(inputs, head_width, heads, relations)
            self.last = RGAT(hidden, width, last_heads, relations, concat=False)
        self.norm = nn.BatchNorm1d(hidden)

    def forward(self, x: Factored, edges: Edges, last_edges: Edges, query: Tensor) -> Reading:
        """query[b] . h[b, t] for the targets of `last_edges`, which is `edges.into(answer nodes)`.

        Sums over a hub's thousands of edges need the parameters' precision, so autocast is off in here.
        """
        kind = self.norm.weight.dtype
        x = replace(x, sparse=x.sparse.to(kind), shared=x.shared.to(kind), common=x.common.to(kind))
        with torch.autocast(query.device.type, enabled=False):
            hidden, first = self.first(x, edges)
            scores, last = self.last.read(Dense(hidden, self.norm), last_edges, query.to(kind))
        return Reading(scores, () if last is None else (first, last))
