"""What a graph layer reads: a vector per question and node, in a form that spares most of the work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from knowsight.ops.backend import filled, operations
from knowsight.ops.edges import Edges, by_relation
from knowsight.ops.linear import linear
from knowsight.ops.plain import Table

Messages = Callable[[Edges, Tensor, Tensor], Tensor]
"""(edges, weights [B or 1, E, H], bias) -> [B, T, O]: bias + sum over edges j -> i of weight * W_relation x_j."""


@dataclass(frozen=True)
class Factored:
    """x[b, n] = [shared[n], common[b], sparse[b, n]], where `sparse` is zero but at K distinct (question, node).

    A linear map of it is a sum of three small products, so the [B, N, D] tensor is never made.
    """

    sparse: Tensor  # [K, D1]
    question: Tensor  # [K]
    node: Tensor  # [K]
    shared: Tensor  # [N, D2]
    common: Tensor  # [B, D3]

    def dense(self) -> Tensor:
        """[B, N, D1 + D2 + D3]."""
        batch, nodes = len(self.common), len(self.shared)
        sparse = self.sparse.new_zeros(batch, nodes, self.sparse.shape[1])
        sparse = sparse.index_put((self.question, self.node), self.sparse)
        return torch.cat([self.shared.expand(batch, -1, -1), self.common[:, None].expand(-1, nodes, -1), sparse], -1)

    def tables(self, left: nn.Linear, right: nn.Linear, targets: Tensor) -> tuple[Table, Table]:
        """`left` of every node, and `right` of the targets. An active node gets a row of its own."""
        nodes, device = len(self.shared), self.shared.device
        rows = torch.arange(nodes, device=device).repeat(len(self.common), 1)
        rows[self.question, self.node] = torch.arange(nodes, nodes + len(self.node), device=device)
        shared = torch.cat([self.shared, self.shared[self.node]])

        def table(side: nn.Linear, rows: Tensor) -> Table:
            for_shared, for_common, for_sparse = self._split(side.weight.T)
            values = linear(shared, for_shared.T).index_add_(0, own, self.sparse @ for_sparse)
            return Table(values, rows, self.common @ for_common + side.bias, shared=True)

        own = rows[self.question, self.node]
        return table(left, rows), table(right, rows[:, targets])

    def messages(self, *weights: Tensor) -> list[Messages]:
        """For each [R, D, O] weight, the function that sums its messages."""
        return [partial(self._sum, weight) for weight in weights]

    def _split(self, weight: Tensor) -> Sequence[Tensor]:
        return weight.split([self.shared.shape[1], self.common.shape[1], self.sparse.shape[1]], -2)

    def _sum(self, weight: Tensor, edges: Edges, weights: Tensor, bias: Tensor) -> Tensor:
        spread, (for_shared, for_common, for_sparse) = operations(weight).spread, self._split(weight)
        batch, shape = len(self.common), (len(edges.targets), weight.shape[-1])

        table, rows = _per_relation(self.shared, for_shared, edges.source, lambda: edges.source_groups)
        out = spread(table, rows, edges.target, weights, filled(bias, len(weights), *shape))

        table = torch.einsum("bd,rdo->bro", self.common, for_common)
        if len(weights) == batch:
            out = spread(table, edges.relation, edges.target, weights, out)
        else:  # The edges of one relation into one target all carry the same vector.
            target, relation, group = edges.target_groups
            merged = weights.new_zeros(1, len(target), weights.shape[2]).index_add(1, group, weights)
            out = spread(table, relation, target, merged, filled(out, batch, *shape))

        owner, edge = edges.leaving(self.node)
        if not len(edge):
            return out + 0 * for_sparse.sum() + 0 * self.sparse.sum()  # Every device must report every gradient.
        question = self.question[owner]
        groups = partial(by_relation, owner, len(self.node), edges.relation[edge], edges.relations)
        table, rows = _per_relation(self.sparse, for_sparse, owner, groups)
        picked = weights[question % len(weights), edge][None]
        return spread(table, rows, question * shape[0] + edges.target[edge], picked, out)


def _per_relation(
    x: Tensor, weight: Tensor, rows: Tensor, groups: Callable[[], tuple[Tensor, list[int], Tensor]]
) -> tuple[Tensor, Tensor]:
    """A table [1, M, O] of x[row] @ weight[relation] for the pairs that occur, and each edge's row in it."""
    if len(weight) == 1:
        return linear(x, weight[0].T)[None], rows
    picked, counts, group = groups()
    parts = zip(x.index_select(0, picked).split(counts), weight.unbind(), strict=True)
    return torch.cat([part @ matrix for part, matrix in parts])[None], group


@dataclass(frozen=True)
class Dense:
    """x [B, N, D]; with a `norm`, relu(norm(x)), which is computed together with the layer's linear maps."""

    x: Tensor
    norm: nn.BatchNorm1d | None = None

    def tables(self, left: nn.Linear, right: nn.Linear, targets: Tensor) -> tuple[Table, Table]:
        """As `Factored.tables`."""

        def table(values: Tensor, bias: Tensor) -> Table:
            rows = torch.arange(values.shape[0] * values.shape[1], device=values.device).view(values.shape[:2])
            return Table(values.flatten(0, 1), rows, bias.expand(len(values), -1), shared=False)

        senders, receivers = self._project([(left.weight.T, None), (right.weight.T, targets)])
        return table(senders, left.bias), table(receivers, right.bias)

    def messages(self, *weights: Tensor) -> list[Messages]:
        """As `Factored.messages`, but a weight may also be [B, R, D, O]: one for each question."""
        tables = self._project([(weight.transpose(-3, -2).flatten(-2), None) for weight in weights])
        return [
            partial(self._sum, table.reshape(len(table), -1, weight.shape[-1]))
            for table, weight in zip(tables, weights, strict=True)
        ]

    def _project(self, maps: Sequence[tuple[Tensor, Tensor | None]]) -> list[Tensor]:
        if self.norm:
            return operations(self.x).project(self.x, self.norm, maps)
        return [(self.x if nodes is None else self.x[:, nodes]) @ weight for weight, nodes in maps]

    @staticmethod
    def _sum(table: Tensor, edges: Edges, weights: Tensor, bias: Tensor) -> Tensor:
        into = filled(bias, len(table), len(edges.targets), table.shape[2])
        rows = edges.source * edges.relations + edges.relation
        return operations(table).spread(table, rows, edges.target, weights, into)


Nodes = Factored | Dense
