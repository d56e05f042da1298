"""An int8 linear map for frozen models on a CPU, with a scale per token and per output.

A transformer's activations have a few huge channels that would take up the whole int8 range. Both sides of the
product are first turned by a block Hadamard matrix, which leaves it as it is and spreads those channels out.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from knowsight.ops.kernels.simd import (
    LANES,
    from_integers,
    load,
    maximum,
    splat,
    store,
    store_bytes,
    swap_1,
    swap_2,
    swap_4,
    swap_8,
)

BLOCK = 4 * LANES
"""Inputs must be a multiple of this wide."""

_rows_kernel = numba.njit(cache=True, parallel=True, error_model="numpy")
_SIGNS = np.array([[-1 if lane & 1 << stage else 1 for lane in range(LANES)] for stage in range(4)], np.float32)
_CHUNK = 8


def convert(weight: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix [outputs, inputs] as int8 [inputs, outputs] and scales [outputs]."""
    rows, scales = _quantize(weight.float())
    return rows.T.contiguous(), torch.from_numpy(scales / BLOCK)


def linear(weight: Tensor, scale: np.ndarray, bias: np.ndarray, x: Tensor) -> Tensor:
    """`x @ matrix.T + bias` for a converted matrix, in float32."""
    rows, scales = _quantize(x.reshape(-1, x.shape[-1]).float())
    product = torch._int_mm(rows, weight).view(torch.float32)
    _rescale(product.numpy(), scales, scale, bias)
    return product.view(*x.shape[:-1], -1)


def _quantize(rows: Tensor) -> tuple[Tensor, np.ndarray]:
    numba.set_num_threads(min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
    small, scales = torch.empty(rows.shape, dtype=torch.int8), np.empty(len(rows), np.float32)
    _turn_and_round(rows.contiguous().numpy(), _SIGNS, small.numpy(), scales)
    return small, scales


@numba.njit(inline="always")
def _across_lanes(x: Any, signs: np.ndarray) -> Any:
    """The Hadamard transform of one vector's 16 lanes."""
    x = x * load(signs, 0) + swap_1(x)
    x = x * load(signs, LANES) + swap_2(x)
    x = x * load(signs, 2 * LANES) + swap_4(x)
    return x * load(signs, 3 * LANES) + swap_8(x)


@_rows_kernel
def _turn_and_round(rows: np.ndarray, signs: np.ndarray, small: np.ndarray, scales: np.ndarray) -> None:
    count, width = rows.shape
    for chunk in numba.prange((count + _CHUNK - 1) // _CHUNK):  # type: ignore[attr-defined]
        turned = np.empty(width + LANES, np.float32)
        for row in range(chunk * _CHUNK, min(count, (chunk + 1) * _CHUNK)):
            scales[row] = _one_row(rows, row * width, signs, turned, small)


@numba.njit(cache=True, error_model="numpy")
def _one_row(rows: np.ndarray, start: int, signs: np.ndarray, turned: np.ndarray, small: np.ndarray) -> float:
    width, top = rows.shape[1], splat(1e-12)
    for at in range(0, width, BLOCK):
        a, b = load(rows, start + at), load(rows, start + at + LANES)
        c, d = load(rows, start + at + 2 * LANES), load(rows, start + at + 3 * LANES)
        a, b, c, d = a + b, a - b, c + d, c - d
        a, b = _across_lanes(a, signs), _across_lanes(b, signs)
        c, d = _across_lanes(c, signs), _across_lanes(d, signs)
        a, b, c, d = a + c, b + d, a - c, b - d
        store(turned, at, a)
        store(turned, at + LANES, b)
        store(turned, at + 2 * LANES, c)
        store(turned, at + 3 * LANES, d)
        top = maximum(top, maximum(maximum(a * a, b * b), maximum(c * c, d * d)))
    store(turned, width, top)
    scale = np.sqrt(turned[width:].max()) / 127
    gain = splat(1 / scale)
    for at in range(0, width, LANES):
        store_bytes(small, start + at, load(turned, at) * gain)
    return scale


@_rows_kernel
def _rescale(product: np.ndarray, row_scales: np.ndarray, scales: np.ndarray, bias: np.ndarray) -> None:
    """Turn int32 sums into float32 outputs, in the memory that holds them."""
    for row in numba.prange(len(product)):  # type: ignore[attr-defined]
        _rescale_row(product[row], row_scales[row], scales, bias)


@numba.njit(cache=True, error_model="numpy")
def _rescale_row(row: np.ndarray, own: float, scales: np.ndarray, bias: np.ndarray) -> None:
    whole, sums = len(row) - len(row) % LANES, row.view(np.int32)
    for at in range(0, whole, LANES):
        store(row, at, from_integers(load(row, at)) * splat(own) * load(scales, at) + load(bias, at))
    for at in range(whole, len(row)):
        row[at] = sums[at] * own * scales[at] + bias[at]
