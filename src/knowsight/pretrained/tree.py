"""Score given answers and search for new ones, all as one tree of tokens over a shared prompt."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

Tokens = tuple[int, ...]
Extend = Callable[[Tensor, Tensor, Tensor, int], Tensor]
"""Feeds a decoder more tokens [n] at positions [n], under a mask [n, all tokens so far], and returns the logits
[k, vocabulary] after the last k of them."""

MAX_TOKENS = 24
"""An answer with more tokens than this is given no chance."""
_BRANCHES = 6


@dataclass(frozen=True)
class _Node:
    slots: tuple[int, ...]  # where it and its ancestors stand among the decoder's tokens
    log_chance: float  # of all tokens up to here
    following: Tensor  # [vocabulary] log-probabilities of the next token
    ending: float  # log-probability that the answer stops here
    likeliest: list[tuple[float, int]]


class AnswerTree:
    """Answers that begin alike share their tokens, and each call adds all its new tokens in one pass."""

    def __init__(self, extend: Extend, prompt: Sequence[int], ends: Collection[int], earlier: int = 0) -> None:
        """`earlier` counts the tokens before `prompt` that the decoder has already read."""
        self._extend = extend
        self._prompt = list(prompt)
        self._ends = list(ends)
        self._start = earlier + len(prompt)
        self._nodes: dict[Tokens, _Node] = {}

    def score(self, answers: Sequence[Tokens]) -> list[float]:
        """The log-probability that the decoder says exactly each answer and stops."""
        self._grow([answer for answer in answers if len(answer) <= MAX_TOKENS])
        nodes = [self._nodes.get(answer) for answer in answers]
        return [node.log_chance + node.ending if node else -math.inf for node in nodes]

    def search(self, count: int, floor: float, rounds: int) -> list[Tokens]:
        """The `count` likeliest answers. Each round follows the open tokens that keep `floor` of the best chance."""
        self._grow([])
        for _ in range(rounds):
            finished = max((node.log_chance + node.ending for at, node in self._nodes.items() if at), default=-math.inf)
            frontier = sorted(
                (
                    (node.log_chance + chance, (*at, token))
                    for at, node in self._nodes.items()
                    for chance, token in node.likeliest
                    if token not in self._ends and (*at, token) not in self._nodes
                ),
                reverse=True,
            )
            if not frontier or frontier[0][0] < finished + math.log(floor):
                break
            self._grow([at for _, at in frontier[: 2 * count]])
        ranked = sorted(self._nodes, key=lambda at: -self._nodes[at].log_chance - self._nodes[at].ending)
        return [at for at in ranked if at][:count]

    def _grow(self, answers: Sequence[Tokens]) -> None:
        new = list({answer[:n]: None for answer in answers for n in range(1, len(answer) + 1)})
        new = [at for at in new if at not in self._nodes]
        prompt = [] if self._nodes else self._prompt
        if not new and not prompt:
            return
        first = self._start + max(len(self._nodes) - 1, 0)
        slots: dict[Tokens, tuple[int, ...]] = {(): ()}
        for n, at in enumerate(new):
            slots[at] = (*(slots[at[:-1]] if at[:-1] in slots else self._nodes[at[:-1]].slots), first + n)
        positions = [*range(self._start - len(prompt), self._start), *(self._start + len(at) - 1 for at in new)]
        columns = torch.arange(first + len(new))
        mask = (columns <= torch.tensor(positions)[:, None]) & (columns < self._start)
        rows = [len(prompt) + n for n, at in enumerate(new) for _ in at]
        mask[rows, [slot for at in new for slot in slots[at]]] = True
        tokens = torch.tensor([*prompt, *(at[-1] for at in new)])
        added = [(), *new] if prompt else new
        following = self._extend(tokens, torch.tensor(positions), mask, len(added)).log_softmax(-1).cpu()
        endings = following[:, self._ends].logsumexp(-1).tolist()
        for at, row, ending in zip(added, following, endings, strict=True):
            parent = self._nodes[at[:-1]] if at else None
            log_chance = parent.log_chance + parent.following[at[-1]].item() if parent else 0.0
            # Most nodes are too unlikely ever to be continued, and ranking a vocabulary is not free.
            best = row.topk(min(_BRANCHES if at else 2 * _BRANCHES, len(row))) if log_chance > -6 else None
            likeliest = list(zip(best.values.tolist(), best.indices.tolist(), strict=True)) if best else []
            self._nodes[at] = _Node(slots[at], log_chance, row, ending, likeliest)
