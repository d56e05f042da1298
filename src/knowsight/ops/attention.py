"""Attention for frozen models on a CPU that multiplies bfloat16: one pass, which never stores the logits.

PyTorch's fused CPU kernel multiplies in float32, and separate products move each logit through memory four times.
"""

import numba
import numpy as np
import torch
from torch import Tensor

from knowsight.ops.kernels.simd import (
    LANES,
    aligned_zeros,
    exp,
    kernel,
    largest,
    load,
    maximum,
    pair,
    splat,
    store,
    total,
)
from knowsight.ops.kernels.threads import parallel_kernel, threads
from knowsight.ops.kernels.tiles import COLUMNS, HAS_PAIRS, ROWS, pair_tile

__all__ = ["HAS_PAIRS", "WIDTH", "attend"]

WIDTH = COLUMNS
"""The width of a head."""

_WORDS = WIDTH // 2
_ALL = np.empty((0, 0), np.bool_)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> Tensor:
    """As `pretrained.layers.attend`, for float32 tensors whose last axis is contiguous."""
    batch, count, heads, _ = query.shape
    out = torch.empty(batch, count, heads * WIDTH)
    allowed = _ALL if mask is None else mask.contiguous().numpy()
    _attend(threads(), query.numpy(), key.numpy(), value.numpy(), allowed, out.numpy())
    return out


@parallel_kernel
def _attend(
    parts: int, query: np.ndarray, key: np.ndarray, value: np.ndarray, allowed: np.ndarray, out: np.ndarray
) -> None:
    jobs = len(query) * query.shape[2]
    for part in numba.prange(parts):  # type: ignore[attr-defined]
        _heads(jobs * part // parts, jobs * (part + 1) // parts, query, key, value, allowed, out)


@kernel
def _heads(
    first: int, last: int, query: np.ndarray, key: np.ndarray, value: np.ndarray, allowed: np.ndarray, out: np.ndarray
) -> None:
    (_, count, heads, _), length = query.shape, key.shape[1]
    padded = (length + COLUMNS - 1) // COLUMNS * COLUMNS
    keys, values = aligned_zeros(padded // COLUMNS * _WORDS, COLUMNS), aligned_zeros(padded // 2, WIDTH)
    queries, logits = aligned_zeros(ROWS, _WORDS), aligned_zeros(ROWS, padded)
    weights, mixed = aligned_zeros(ROWS, padded // 2), aligned_zeros(ROWS, WIDTH)
    sums, group = np.empty(ROWS, np.float32), heads // key.shape[2]
    for job in range(first, last):
        item, head = divmod(job, heads)
        if job == first or head % group == 0:
            _pack(key[item, :, head // group], value[item, :, head // group], keys, values)
        for top in range(0, count, ROWS):
            rows = min(ROWS, count - top)
            for row in range(rows):
                _halve(query[item, top + row, head], queries, row * _WORDS)
            for at in range(0, padded, COLUMNS):
                pair_tile((logits, at), (queries, 0), (keys, at * _WORDS), padded, _WORDS, 0)
            for row in range(rows):
                logits[row, length:] = -np.inf
                if len(allowed):
                    for at in range(length):
                        logits[row, at] = logits[row, at] if allowed[top + row, at] else -np.inf
                sums[row] = _weigh(logits, row, weights)
            pair_tile((mixed, 0), (weights, 0), (values, 0), WIDTH, padded // 2, 0)
            for row in range(rows):
                start = ((item * count + top + row) * heads + head) * WIDTH
                for at in range(0, WIDTH, LANES):
                    store(out, start + at, load(mixed, row * WIDTH + at) * splat(1 / sums[row]))


@numba.njit(inline="always")
def _halve(vector: np.ndarray, words: np.ndarray, start: int) -> None:
    """A head's vector as bfloat16. Throughout, a word pairs a value with the one 16 places later."""
    store(words, start, pair(load(vector, 0), load(vector, LANES)))
    store(words, start + LANES, pair(load(vector, 2 * LANES), load(vector, 3 * LANES)))


@kernel
def _pack(key: np.ndarray, value: np.ndarray, keys: np.ndarray, values: np.ndarray) -> None:
    """One head's keys and values [S, WIDTH] as the panels that the tiles read."""
    words = np.empty(_WORDS, np.float32)
    for at in range(len(key)):
        _halve(key[at], words, 0)
        for word in range(_WORDS):
            keys[at // COLUMNS * _WORDS + word, at % COLUMNS] = words[word]
        if at % (2 * LANES) < LANES:
            start = (at // (2 * LANES) * LANES + at % LANES) * WIDTH
            for lane in range(0, WIDTH, LANES):
                later = load(value[at + LANES], lane) if at + LANES < len(key) else splat(0.0)
                store(values, start + lane, pair(load(value[at], lane), later))


@kernel
def _weigh(logits: np.ndarray, row: int, weights: np.ndarray) -> float:
    """A row's softmax before its division, in bfloat16. Returns the divisor."""
    start, stop = row * logits.shape[1], (row + 1) * logits.shape[1]
    best = splat(-np.inf)
    for at in range(start, stop, 2 * LANES):
        best = maximum(best, maximum(load(logits, at), load(logits, at + LANES)))
    top, gain, summed = splat(largest(best)), splat(WIDTH**-0.5), splat(0.0)
    for at in range(start, stop, 2 * LANES):
        early, late = exp((load(logits, at) - top) * gain), exp((load(logits, at + LANES) - top) * gain)
        store(weights, at // 2, pair(early, late))
        summed = summed + (early + late)
    return total(summed)
