"""Weighted sums along edges."""

import numpy as np
from numpy import ndarray as Array

from knowsight.ops.kernels.simd import LANES, kernel, load, splat, store, total


@kernel
def add_scaled(out: Array, to: int, values: Array, at: int, count: int, factor: float) -> None:
    """out[to:to + count] += factor * values[at:at + count], on flat arrays."""
    whole = count & -LANES
    for c in range(0, whole, LANES):
        store(out, to + c, load(out, to + c) + splat(factor) * load(values, at + c))
    while whole < count:
        out[to + whole] += factor * values[at + whole]
        whole += 1


@kernel
def spread(first: int, last: int, table: Array, source: Array, target: Array, weights: Array, out: Array) -> None:
    """out[b, target[e], h] += weights[b, e, h] * table[b, source[e], h]. A batch axis of length 1 is shared."""
    heads, width = weights.shape[2], table.shape[2]
    size = width // heads
    for b in range(first, last):
        rows, sums, factors = table[b % len(table)].ravel(), out[b % len(out)].ravel(), weights[b % len(weights)]
        if width == 1:
            for e in range(len(source)):
                sums[target[e]] += factors[e, 0] * rows[source[e]]
            continue
        for e in range(len(source)):
            for h in range(heads):
                add_scaled(sums, target[e] * width + h * size, rows, source[e] * width + h * size, size, factors[e, h])


@kernel
def edge_dots(first: int, last: int, table: Array, source: Array, target: Array, other: Array, out: Array) -> None:
    """out[b, e, h] = table[b, source[e], h] . other[b, target[e], h]: the gradient of `spread`'s weights."""
    heads, width = out.shape[2], table.shape[2]
    size = width // heads
    whole = size & -LANES
    for b in range(first, last):
        left, right = table[b % len(table)].ravel(), other[b].ravel()
        for e in range(len(source)):
            for h in range(heads):
                i, j = source[e] * width + h * size, target[e] * width + h * size
                lanes, rest = splat(0), np.float32(0)
                for c in range(0, whole, LANES):
                    lanes += load(left, i + c) * load(right, j + c)
                for c in range(whole, size):
                    rest += left[i + c] * right[j + c]
                out[b, e, h] = total(lanes) + rest
