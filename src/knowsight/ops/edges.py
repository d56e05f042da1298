"""One graph's edges, shared by every question of a batch."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Edges:
    """E edges from N nodes into T targets, sorted by target.

    With F facts, edge number f is fact f from head to tail, F + f is its reverse, and 2F + n is node n's loop.
    """

    source: Tensor  # [E] node
    target: Tensor  # [E] position in `targets`
    relation: Tensor  # [E]
    number: Tensor  # [E]
    targets: Tensor  # [T] node
    degree: Tensor  # [N] edges into each node, in the whole graph
    relations: int
    facts: int

    @classmethod
    def of_facts(
        cls,
        head: Tensor,
        tail: Tensor,
        nodes: int,
        relation: Tensor | None = None,
        relations: int = 0,
        kept: Tensor | None = None,
    ) -> Self:
        """Each fact (of those marked in `kept`) in both directions, and a loop on every node.

        With R `relations` there are 2R + 1 kinds of edge: forward, reverse and the loop. Without, there is one,
        and a fact about a node and itself gives way to the loop.
        """
        ends = torch.stack([head, tail]).long()
        if ((ends < 0) | (ends >= nodes)).any():
            raise ValueError(f"a fact names a node outside 0 to {nodes - 1}")
        loops = torch.arange(nodes, device=head.device)
        source, target = torch.cat([ends[0], ends[1], loops]), torch.cat([ends[1], ends[0], loops])
        kept = torch.ones_like(head, dtype=torch.bool) if kept is None else kept
        if relation is None:
            kind, relations, kept = torch.zeros_like(source), 0, kept & (head != tail)
        elif ((relation < 0) | (relation >= relations)).any():
            raise ValueError(f"a fact names a relation outside 0 to {relations - 1}")
        else:
            kind = torch.cat([relation, relation + relations, torch.full_like(loops, 2 * relations)])
        number = torch.cat([kept, kept, torch.ones_like(loops, dtype=torch.bool)]).nonzero()[:, 0]
        number = number[target[number].argsort(stable=True)]
        degree = target[number].bincount(minlength=nodes)
        return cls(source[number], target[number], kind[number], number, loops, degree, 2 * relations + 1, len(head))

    def into(self, nodes: Tensor) -> Self:
        """The edges of a whole graph that end at these distinct nodes, which become the targets in this order."""
        position = torch.full_like(self.degree, -1)
        position[nodes] = torch.arange(len(nodes), device=nodes.device)
        target = position[self.target]
        kept = (target >= 0).nonzero()[:, 0]
        kept = kept[target[kept].argsort(stable=True)]
        source, relation, number = self.source[kept], self.relation[kept], self.number[kept]
        return replace(self, source=source, target=target[kept], relation=relation, number=number, targets=nodes)

    def to(self, device: torch.device) -> Self:
        moved = {f.name: getattr(self, f.name).to(device) for f in fields(self) if f.type is Tensor}
        return replace(self, **moved)

    def by_number(self, attention: Tensor) -> Tensor:
        """[..., E, H] -> [..., 2F + N, H], aligned with the facts; zero for an edge that is not among these."""
        aligned = attention.new_zeros(*attention.shape[:-2], 2 * self.facts + self.nodes, attention.shape[-1])
        return aligned.index_copy(-2, self.number, attention)

    def __len__(self) -> int:
        return len(self.source)

    @property
    def nodes(self) -> int:
        return len(self.degree)

    @cached_property
    def starts(self) -> Tensor:
        """[T + 1] where each target's edges begin."""
        return _starts(self.target, len(self.targets))

    @cached_property
    def symmetric_weights(self) -> Tensor:
        """[1, E, 1] GCN's 1 / sqrt(d_i d_j)."""
        return (self.degree[self.source] * self.degree[self.targets[self.target]]).double().rsqrt()[None, :, None]

    @cached_property
    def mean_weights(self) -> Tensor:
        """[1, E, 1] RGCN's 1 / |N_r(i)|."""
        group = self.target_groups[2]
        return group.bincount()[group].double().reciprocal()[None, :, None]

    @cached_property
    def target_groups(self) -> tuple[Tensor, Tensor, Tensor]:
        """The distinct (target, relation) pairs as two arrays, and each edge's pair."""
        pairs, group = (self.target * self.relations + self.relation).unique(return_inverse=True)
        return pairs // self.relations, pairs % self.relations, group

    @cached_property
    def source_groups(self) -> tuple[Tensor, list[int], Tensor]:
        """See `by_relation`."""
        return by_relation(self.source, self.nodes, self.relation, self.relations)

    @cached_property
    def each_from_source(self) -> Self:
        """Every edge as a target of its own, so that a sum over edges gives a value per edge."""
        each = torch.arange(len(self), device=self.source.device)
        return replace(self, target=each, targets=self.targets[self.target])

    @cached_property
    def each_from_target(self) -> Self:
        """As `each_from_source`, but an edge reads the node that it ends at."""
        return replace(self.each_from_source, source=self.targets[self.target])

    def leaving(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The edges out of some nodes: for each, the position of its source in `nodes`, and its own position."""
        order, starts = self._by_source
        first, count = starts[nodes], starts[nodes + 1] - starts[nodes]
        owner = torch.repeat_interleave(count)
        return owner, order[torch.arange(len(owner), device=nodes.device) + (first - count.cumsum(0) + count)[owner]]

    @cached_property
    def _by_source(self) -> tuple[Tensor, Tensor]:
        return self.source.argsort(stable=True), _starts(self.source, self.nodes)


def by_relation(row: Tensor, rows: int, relation: Tensor, relations: int) -> tuple[Tensor, list[int], Tensor]:
    """The distinct (relation, row) pairs in order: their rows, how many each relation has, and each input's pair."""
    pairs, group = (relation * rows + row).unique(return_inverse=True)
    return pairs % rows, (pairs // rows).bincount(minlength=relations).tolist(), group


def _starts(index: Tensor, size: int) -> Tensor:
    return torch.nn.functional.pad(index.bincount(minlength=size).cumsum(0), (1, 0))
