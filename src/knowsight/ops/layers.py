"""Graph layers for a batch of questions over one shared graph. They compute what PyTorch Geometric's do."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from knowsight.ops.backend import operations
from knowsight.ops.edges import Edges
from knowsight.ops.nodes import Dense, Nodes
from knowsight.ops.plain import NEGATIVE_SLOPE


class Output(NamedTuple):
    values: Tensor
    """[B, T, O]; from `read`, [B, T]."""
    attention: Tensor | None = None
    """[B, E, H] in the order of the edges. `Edges.by_number` aligns it with the facts."""


class Layer(nn.Module):
    """`forward(x, edges)` gives a vector for each of the edges' targets."""

    def read(self, x: Dense, edges: Edges, query: Tensor) -> Output:
        """Each target's vector dotted with its question's `query` [B, O]."""
        values, attention = self(x, edges)
        return Output((values @ query[..., None])[..., 0], attention)


def _glorot(*shape: int) -> nn.Parameter:
    bound = (6 / (shape[-2] + shape[-1])) ** 0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class RGCN(Layer):
    """h_i = b + sum_r mean_{j in N_r(i)} W_r x_j. The loops' relation holds the root weight."""

    def __init__(self, inputs: int, outputs: int, relations: int) -> None:
        super().__init__()
        self.weight = _glorot(relations, inputs, outputs)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def edge_weights(self, edges: Edges) -> Tensor:
        """[1, E, 1]."""
        return edges.mean_weights.to(self.weight.dtype)

    def forward(self, x: Nodes, edges: Edges) -> Output:
        return Output(x.messages(self.weight)[0](edges, self.edge_weights(edges), self.bias))

    def read(self, x: Dense, edges: Edges, query: Tensor) -> Output:
        """The layer is linear, so the query goes into the weights, and a message is a single number."""
        (messages,) = x.messages(torch.einsum("rdo,bo->brd", self.weight, query)[..., None])
        return Output(messages(edges, self.edge_weights(edges), (query @ self.bias)[:, None, None])[..., 0])


class GCN(RGCN):
    """h_i = b + sum_j W x_j / sqrt(d_i d_j), over the neighbours and i itself."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 1)

    def edge_weights(self, edges: Edges) -> Tensor:
        return edges.symmetric_weights.to(self.weight.dtype)


class GATv2(Layer):
    """a_ij = softmax_j(v . LeakyReLU(L x_j + R x_i)) and h_i = b + sum_j a_ij L x_j, for each head.

    The heads are concatenated, or else averaged.
    """

    def __init__(self, inputs: int, size: int, heads: int, concat: bool = True) -> None:
        super().__init__()
        self.concat = concat
        self.left, self.right = nn.Linear(inputs, heads * size), nn.Linear(inputs, heads * size)
        self.left.weight, self.right.weight = _glorot(heads * size, inputs), _glorot(heads * size, inputs)
        self.vector = _glorot(heads, size)
        self.bias = nn.Parameter(torch.zeros(heads * size if concat else size))

    def forward(self, x: Nodes, edges: Edges) -> Output:
        left, right = x.tables(self.left, self.right, edges.targets)
        # Attention adds up to 1, so the bias can ride on the messages, if the scores are spared it.
        bias = self.bias if self.concat else self.bias.repeat(len(self.vector))
        left, right = left._replace(offset=left.offset + bias), right._replace(offset=right.offset - bias)
        attend = operations(self.vector).attend
        values, attention = attend(left, right, self.vector, edges.source, edges.target, edges.starts)
        return Output(_join(values, len(self.vector), self.concat), attention)


class RGAT(Layer):
    """a_ij = softmax_j(LeakyReLU(q . W_r x_i + k . W_r x_j)) across relations, and h_i = b + sum_j a_ij W_r x_j."""

    def __init__(self, inputs: int, size: int, heads: int, relations: int, concat: bool = True) -> None:
        super().__init__()
        self.concat, self.heads = concat, heads
        self.weight = _glorot(relations, inputs, heads * size)
        self.query, self.key = _glorot(heads * size, heads), _glorot(heads * size, heads)
        self.bias = nn.Parameter(torch.zeros(heads * size if concat else size))

    def forward(self, x: Nodes, edges: Edges) -> Output:
        bias = self.bias if self.concat else self.bias.repeat(self.heads)
        values, attention = self._attend(x, edges, self.weight, bias)
        return Output(_join(values, self.heads, self.concat), attention)

    def read(self, x: Dense, edges: Edges, query: Tensor) -> Output:
        """The query goes into the weights, so that a message is one number for each head."""
        per_head = query if self.concat else query.repeat(1, self.heads) / self.heads
        weight, per_head = (tensor.unflatten(-1, (self.heads, -1)) for tensor in (self.weight, per_head))
        values, attention = self._attend(x, edges, torch.einsum("rdhc,bhc->brdh", weight, per_head), query.new_zeros(1))
        return Output(values.sum(-1) + (query @ self.bias)[:, None], attention)

    def _attend(self, x: Nodes, edges: Edges, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        queries, keys, messages = x.messages(self.weight @ self.query, self.weight @ self.key, weight)
        ones, zero = bias.new_ones(1, len(edges), 1), bias.new_zeros(1)
        scores = queries(edges.each_from_target, ones, zero) + keys(edges.each_from_source, ones, zero)
        scores = nn.functional.leaky_relu(scores, NEGATIVE_SLOPE)
        attention = operations(scores).softmax(scores, edges.target, edges.starts)
        return messages(edges, attention, bias), attention.detach()


def _join(values: Tensor, heads: int, concat: bool) -> Tensor:
    return values if concat or heads == 1 else values.unflatten(-1, (heads, -1)).mean(-2)
