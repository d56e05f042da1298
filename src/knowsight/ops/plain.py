"""The four operations that the graph layers are made of, in plain PyTorch. `ops.fused` computes the same.

B questions, N nodes, T targets, E edges, H heads of width C, and W = H C.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

NEGATIVE_SLOPE = 0.2


class Table(NamedTuple):
    """A vector per question and node, `values[rows[b, n]] + offset[b]`, in which questions may share rows."""

    values: Tensor  # [M, W]
    rows: Tensor  # [B, nodes]
    offset: Tensor  # [B, W]
    shared: bool


def spread(table: Tensor, source: Tensor, target: Tensor, weights: Tensor, into: Tensor) -> Tensor:
    """into[b, target[e], h] + sum over e of weights[b, e, h] * table[b, source[e], h]. It may reuse `into`.

    `table` is [B or 1, M, W], `weights` [B or 1, E, H] and `into` [B, T, W]. Where neither of the first two has a
    batch, `target` counts rows through all of `into`: b T + t.
    """
    messages = (table[:, source].unflatten(-1, (weights.shape[-1], -1)) * weights[..., None]).flatten(-2)
    sums = into.reshape(len(messages), -1, into.shape[-1]).index_add(1, target, messages.to(into.dtype))
    return sums.view_as(into)


def softmax(scores: Tensor, target: Tensor, starts: Tensor) -> Tensor:
    """Normalise [B, E, H] scores over the edges of each target."""
    empty = scores.new_zeros(len(scores), len(starts) - 1, scores.shape[2])
    top = (empty - torch.inf).scatter_reduce(1, target[None, :, None].expand_as(scores), scores.detach(), "amax")
    powers = (scores - top[:, target]).exp()
    return powers / empty.index_add(1, target, powers)[:, target]


def attend(
    left: Table, right: Table, vector: Tensor, source: Tensor, target: Tensor, starts: Tensor
) -> tuple[Tensor, Tensor]:
    """GATv2: a_ij = softmax_j(vector . LeakyReLU(left_j + right_i)), and out_i = sum_j a_ij left_j.

    `left` covers the nodes and `right` the targets, each of which has an edge; `vector` is [H, C].
    Returns [B, T, W], and the attention [B, E, H], which carries no gradient.
    """
    senders = left.values[left.rows] + left.offset[:, None]
    receivers = right.values[right.rows] + right.offset[:, None]
    pairs = nn.functional.leaky_relu(senders[:, source] + receivers[:, target], NEGATIVE_SLOPE)
    attention = softmax((pairs.unflatten(-1, vector.shape) * vector).sum(-1), target, starts)
    return spread(senders, source, target, attention, torch.zeros_like(receivers)), attention.detach()


def project(x: Tensor, norm: nn.BatchNorm1d, maps: Sequence[tuple[Tensor, Tensor | None]]) -> list[Tensor]:
    """relu(norm(x))[:, nodes] @ weight for each (weight, nodes), where None is every node.

    `x` is [B, N, W], normalised over questions and nodes together; a weight is [W, O] or [B, W, O].
    """
    hidden = norm(x.flatten(0, 1)).relu().view_as(x)
    return [(hidden if nodes is None else hidden[:, nodes]) @ weight for weight, nodes in maps]
