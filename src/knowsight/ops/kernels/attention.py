"""GATv2 in one pass over each target's edges, with no tensor of edges x heads x width.

A head's width is a multiple of `LANES`. Edges are sorted by target: `starts[t]` is the first of target t.
The questions are the inner loop, so that rows which they share are read from memory once.
"""

import numpy as np
from numpy import ndarray as Array

from knowsight.ops.kernels.simd import (
    LANES,
    aligned_zeros,
    exp,
    if_positive,
    kernel,
    load,
    load_splat,
    maximum,
    prefetch,
    splat,
    store,
    total,
)

_AHEAD = 6


@kernel
def _fetch(table: Array, row: int) -> None:
    for c in range(0, table.shape[1], LANES):
        prefetch(table, row * table.shape[1] + c)


@kernel
def _scratch(starts: Array, heads: int) -> Array:
    """Room for one number per edge and head of the busiest target, and for a vector that overshoots."""
    most = 0
    for t in range(len(starts) - 1):
        most = max(most, starts[t + 1] - starts[t])
    return np.zeros(most * heads + LANES, np.float32)


@kernel
def _softmax(scores: Array, edges: int, heads: int, out: Array, to: int) -> None:
    """Normalise flat [edges, heads] scores over the edges, into out[to:]. The scores are overwritten."""
    for h in range(heads):
        top = scores[h]
        for e in range(1, edges):
            top = max(top, scores[e * heads + h])
        for e in range(edges):
            scores[e * heads + h] -= top
    for at in range(0, edges * heads, LANES):
        store(scores, at, exp(load(scores, at)))
    for h in range(heads):
        mass = np.float32(0)
        for e in range(edges):
            mass += scores[e * heads + h]
        scale = np.float32(1) / mass
        for e in range(edges):
            out[to + e * heads + h] = scores[e * heads + h] * scale


@kernel
def softmax(first: int, last: int, scores: Array, starts: Array, out: Array) -> None:
    """Normalise [B, E, H] scores over each target's edges."""
    heads = scores.shape[2]
    own = _scratch(starts, heads)
    for b in range(first, last):
        given, shares = scores[b].ravel(), out[b].ravel()
        for t in range(len(starts) - 1):
            edges = starts[t + 1] - starts[t]
            for at in range(edges * heads):
                own[at] = given[starts[t] * heads + at]
            _softmax(own, edges, heads, shares, starts[t] * heads)


@kernel
def attend(first: int, last: int, inputs: tuple, slope: float, offset: Array, out: Array, attention: Array) -> None:
    """See `plain.attend`. `shift` [B, W] is the sum of both tables' offsets, and `offset` the left one's."""
    left, left_rows, right, right_rows, shift, vector, source, starts = inputs
    (heads, size), width, leak = vector.shape, left.shape[1], splat(slope)
    scores, own, shares = _scratch(starts, heads), aligned_zeros(1, width), attention.ravel()
    for t in range(len(starts) - 1):
        start, edges = starts[t], starts[t + 1] - starts[t]
        for b in range(first, last):
            to, at = (b * out.shape[1] + t) * width, (b * len(source) + start) * heads
            for c in range(0, width, LANES):
                store(own, c, load(right, right_rows[b, t] * width + c) + load(shift, b * width + c))
                store(out, to + c, load(offset, b * width + c))
            for e in range(edges):
                if b == first and start + e + _AHEAD < len(source):
                    _fetch(left, left_rows[b, source[start + e + _AHEAD]])
                row, c = left_rows[b, source[start + e]] * width, 0
                for h in range(heads):
                    lanes, stop = splat(0), c + size
                    while c < stop:
                        u = load(left, row + c) + load(own, c)
                        lanes += load(vector, c) * maximum(u, u * leak)
                        c += LANES
                    scores[e * heads + h] = total(lanes)
            _softmax(scores, edges, heads, shares, at)
            for e in range(edges):
                row, c = left_rows[b, source[start + e]] * width, 0
                for h in range(heads):
                    share, stop = load_splat(shares, at + e * heads + h), c + size
                    while c < stop:
                        store(out, to + c, load(out, to + c) + share * load(left, row + c))
                        c += LANES


@kernel
def attend_backward(
    first: int, last: int, inputs: tuple, slope: float, attention: Array, grad: Array, out: tuple
) -> None:
    """Add the gradients of `attend`'s inputs to `out`; the vector's is kept per question."""
    left, left_rows, right, right_rows, shift, vector, source, starts = inputs
    d_left, d_right, d_shift, d_offset, d_vector = out
    (heads, size), width, leak, one = vector.shape, left.shape[1], splat(slope), splat(1)
    d_shares, means, shares = _scratch(starts, heads), np.empty(heads, np.float32), attention.ravel()
    own, d_own = aligned_zeros(1, width), aligned_zeros(1, width)
    for t in range(len(starts) - 1):
        start, edges = starts[t], starts[t + 1] - starts[t]
        for b in range(first, last):
            to, at, mine = (b * grad.shape[1] + t) * width, (b * len(source) + start) * heads, b * width
            own_row = right_rows[b, t] * width
            for c in range(0, width, LANES):
                store(own, c, load(right, own_row + c) + load(shift, mine + c))
                store(d_own, c, splat(0))
            for h in range(heads):
                means[h] = 0
            for e in range(edges):
                if b == first and start + e + _AHEAD < len(source):
                    _fetch(left, left_rows[b, source[start + e + _AHEAD]])
                    _fetch(d_left, left_rows[b, source[start + e + _AHEAD]])
                row, c = left_rows[b, source[start + e]] * width, 0
                for h in range(heads):
                    lanes, stop = splat(0), c + size
                    while c < stop:
                        lanes += load(grad, to + c) * load(left, row + c)
                        c += LANES
                    d_shares[e * heads + h] = d_share = total(lanes)
                    means[h] += d_share * shares[at + e * heads + h]
            for e in range(edges):
                row, c = left_rows[b, source[start + e]] * width, 0
                for h in range(heads):
                    share, stop = load_splat(shares, at + e * heads + h), c + size
                    d_score = share * (load_splat(d_shares, e * heads + h) - load_splat(means, h))
                    while c < stop:
                        u = load(left, row + c) + load(own, c)
                        passed = d_score * if_positive(u, one, leak)
                        d_u = passed * load(vector, c)
                        store(d_vector, mine + c, load(d_vector, mine + c) + passed * u)
                        store(d_own, c, load(d_own, c) + d_u)
                        store(d_left, row + c, load(d_left, row + c) + d_u + share * load(grad, to + c))
                        c += LANES
            for c in range(0, width, LANES):
                store(d_right, own_row + c, load(d_right, own_row + c) + load(d_own, c))
                store(d_shift, mine + c, load(d_shift, mine + c) + load(d_own, c))
                store(d_offset, mine + c, load(d_offset, mine + c) + load(grad, to + c))
