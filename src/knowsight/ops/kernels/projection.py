"""Batch norm, ReLU and a linear map, a tile of nodes at a time, so that the activations never reach memory.

`x` is [B, N, W], with W a multiple of `LANES`. A matrix comes as panels [columns / LANES, rows, LANES]. `norm` is
[3, W]: the activation is relu((x - norm[0]) * norm[1] + norm[2]). A tile's rows are one vector longer than they
need be, or at widths such as 1,024 they would all compete for the same few places in the cache.
"""

import numpy as np
from numpy import ndarray as Array

from knowsight.ops.kernels.simd import (
    LANES,
    aligned_zeros,
    if_positive,
    kernel,
    load,
    load_splat,
    maximum,
    splat,
    store,
)
from knowsight.ops.kernels.sums import add_scaled

TILE = 48


@kernel
def _add_product(a: Array, row_step: int, step: int, b: Array, out: Array) -> None:
    """out += A B, where A[i, k] is a.flat[i * row_step + k * step]. Eight rows of `out` stay in registers."""
    rows, columns = out.shape
    for i in range(0, rows, 8):
        for j in range(len(b)):
            to = i * columns + j * LANES
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0)
            for k in range(b.shape[1]):
                at, v = i * row_step + k * step, load(b, (j * b.shape[1] + k) * LANES)
                s0 += load_splat(a, at) * v
                s1 += load_splat(a, at + row_step) * v
                s2 += load_splat(a, at + 2 * row_step) * v
                s3 += load_splat(a, at + 3 * row_step) * v
                s4 += load_splat(a, at + 4 * row_step) * v
                s5 += load_splat(a, at + 5 * row_step) * v
                s6 += load_splat(a, at + 6 * row_step) * v
                s7 += load_splat(a, at + 7 * row_step) * v
            for value in (s0, s1, s2, s3, s4, s5, s6, s7):
                store(out, to, load(out, to) + value)
                to += columns


@kernel
def _activate(x: Array, norm: Array, nodes: Array, tile: Array) -> None:
    width = x.shape[1]
    for i in range(len(nodes)):
        for c in range(0, width, LANES):
            centred = load(x, nodes[i] * width + c) - load(norm, c)
            store(
                tile,
                i * tile.shape[1] + c,
                maximum(splat(0), centred * load(norm, width + c) + load(norm, 2 * width + c)),
            )


@kernel
def moments(first: int, last: int, x: Array, pivot: Array, out: Array) -> None:
    """out [B, 2, W] += each question's sums of x - pivot and of its square."""
    _, nodes, width = x.shape
    for b in range(first, last):
        for start in range(0, nodes, 8):
            for c in range(0, width, LANES):
                sums = squares = splat(0)
                for n in range(start, min(start + 8, nodes)):
                    value = load(x, (b * nodes + n) * width + c) - load(pivot, c)
                    sums += value
                    squares += value * value
                to = 2 * b * width + c
                store(out, to, load(out, to) + sums)
                store(out, to + width, load(out, to + width) + squares)


@kernel
def project(first: int, last: int, x: Array, norm: Array, weight: Array, nodes: Array, out: Array) -> None:
    """out[b, i] += activation[b, nodes[i]] @ weight[b]."""
    pitch, padded, columns = x.shape[2] + LANES, weight.shape[1] * LANES, out.shape[2]
    tile, product = aligned_zeros(TILE, pitch), aligned_zeros(TILE, padded)
    products = product.ravel()
    for b in range(first, last):
        rows = out[b].ravel()
        for start in range(0, len(nodes), TILE):
            some = nodes[start : start + TILE]
            _activate(x[b], norm, some, tile)
            products.fill(0)
            _add_product(tile, pitch, 1, weight[b], product)
            for i in range(len(some)):
                add_scaled(rows, (start + i) * columns, products, i * padded, columns, np.float32(1))


@kernel
def project_backward(
    first: int, last: int, x: Array, norm: Array, transposed: Array, nodes: Array, grad: Array, out: tuple
) -> None:
    """Add to `out`: the gradient g at the norm's output, the weight's, and [B, 2, W] sums of g and g (x - mean)."""
    d_normed, d_weight, sums = out
    width, pitch, padded, columns = x.shape[2], x.shape[2] + LANES, d_weight.shape[2], grad.shape[2]
    tile, d_tile, d_product = aligned_zeros(TILE, pitch), aligned_zeros(TILE, pitch), aligned_zeros(TILE, padded)
    d_panels = aligned_zeros(padded, TILE).reshape(padded // LANES, TILE, LANES)
    d_tiles, d_products = d_tile.ravel(), d_product.ravel()
    for b in range(first, last):
        rows = grad[b].ravel()
        for start in range(0, len(nodes), TILE):
            some = nodes[start : start + TILE]
            _activate(x[b], norm, some, tile)
            d_products.fill(0)
            d_tiles.fill(0)
            for i in range(len(some)):
                add_scaled(d_products, i * padded, rows, (start + i) * columns, columns, np.float32(1))
            for j in range(len(d_panels)):
                for i in range(TILE):
                    store(d_panels, (j * TILE + i) * LANES, load(d_product, i * padded + j * LANES))
            _add_product(tile, 1, pitch, d_panels, d_weight[b])
            _add_product(d_product, padded, 1, transposed[b], d_tile)
            for i in range(len(some)):
                row, to = (b * x.shape[1] + some[i]) * width, 2 * b * width
                for c in range(0, width, LANES):
                    g = if_positive(load(tile, i * pitch + c), load(d_tile, i * pitch + c), splat(0))
                    store(d_normed, row + c, load(d_normed, row + c) + g)
                    store(sums, to + c, load(sums, to + c) + g)
                    store(sums, to + width + c, load(sums, to + width + c) + g * (load(x, row + c) - load(norm, c)))


@kernel
def norm_backward(first: int, last: int, x: Array, norm: Array, terms: Array, grad: Array) -> None:
    """In place, grad = (grad - terms[0] - (x - mean) * terms[1]) * scale."""
    _, nodes, width = x.shape
    for row in range(first * nodes * width, last * nodes * width, width):
        for c in range(0, width, LANES):
            moved = load(terms, c) + (load(x, row + c) - load(norm, c)) * load(terms, width + c)
            store(grad, row + c, (load(grad, row + c) - moved) * load(norm, width + c))
