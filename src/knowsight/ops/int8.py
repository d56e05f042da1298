"""An int8 linear map for frozen models on a CPU, with a scale per token and per output.

A transformer's activations have a few huge channels that would take up the whole int8 range. Both sides of the
product are first turned by a block Hadamard matrix, which leaves it as it is and spreads those channels out.

The weights are stored in the order in which the product reads them, and each tile gets its scales, bias, GELU and
residual while it is still in the cache. `torch._int_mm` allows neither, and takes a quarter longer with those steps.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from knowsight.ops.kernels.simd import (
    LANES,
    aligned_zeros,
    exp,
    from_integers,
    kernel,
    largest,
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
from knowsight.ops.kernels.threads import parallel_kernel, threads
from knowsight.ops.kernels.tiles import COLUMNS, MIDDLE, ROWS, byte_tile

BLOCK = 4 * LANES
"""Inputs must be a multiple of this wide."""

_SIGNS = np.array([[-1 if lane & 1 << stage else 1 for lane in range(LANES)] for stage in range(4)], np.float32)
_NOTHING = np.empty((0, 0), np.float32)
_CACHED_BYTES = 1 << 19
"""How much of the left factor is multiplied by all panels before the next part is."""


def convert(weight: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix [outputs, inputs] as int8 panels [outputs / 64, inputs / 4, 64, 4], and [2, outputs] scales and sums.

    The outputs are padded to whole panels.
    """
    rows = F.pad(weight.float(), (0, 0, 0, -len(weight) % COLUMNS)).numpy()
    shifted, scales = np.empty(rows.shape, np.uint8), np.empty(len(rows), np.float32)
    _quantize(rows, 0, len(rows), 128, _SIGNS, shifted, scales)
    small = torch.from_numpy((shifted ^ 128).view(np.int8))
    panels = small.view(-1, COLUMNS, rows.shape[1] // 4, 4).transpose(1, 2).contiguous()
    return panels, torch.stack([torch.from_numpy(scales / BLOCK), small.sum(1, dtype=torch.int32).float()])


class Linear:
    """`x @ matrix.T + bias` for a converted matrix, in float32, then optionally GELU."""

    def __init__(self, panels: Tensor, columns: Tensor, outputs: int, bias: Tensor | None, gelu: bool) -> None:
        offsets = F.pad(torch.zeros(outputs) if bias is None else bias, (0, columns.shape[1] - outputs))
        self._panels, self._outputs, self._gelu = panels.numpy(), outputs, gelu
        self._columns = torch.stack([columns[0], MIDDLE * columns[1], offsets]).numpy()

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        rows, width = _matrix(x), self._columns.shape[1]
        out = torch.empty(*x.shape[:-1], width)
        if residual is not None and width != self._outputs:
            residual = F.pad(residual, (0, width - self._outputs))
        added = _NOTHING if residual is None else _matrix(residual)
        _linear(threads(), rows, _SIGNS, self._panels, self._columns, self._gelu, added, _matrix(out))
        return out if width == self._outputs else out[..., : self._outputs]


def _matrix(x: Tensor) -> np.ndarray:
    return np.ascontiguousarray(x.numpy(), np.float32).reshape(-1, x.shape[-1])


@parallel_kernel
def _linear(
    parts: int,
    x: np.ndarray,
    signs: np.ndarray,
    panels: np.ndarray,
    columns: np.ndarray,
    gelu: bool,
    added: np.ndarray,
    out: np.ndarray,
) -> None:
    count = len(x)
    small, scales = np.empty((count + ROWS, x.shape[1]), np.uint8), np.empty(count, np.float32)
    for part in numba.prange(parts):  # type: ignore[attr-defined]
        _quantize(x, count * part // parts, count * (part + 1) // parts, MIDDLE, signs, small, scales)
    for part in numba.prange(parts):  # type: ignore[attr-defined]
        first, last = len(panels) * part // parts, len(panels) * (part + 1) // parts
        _multiply(first, last, small, scales, panels, columns, gelu, added, out)


@numba.njit(inline="always")
def _across_lanes(x: Any, signs: np.ndarray) -> Any:
    """The Hadamard transform of one vector's 16 lanes."""
    x = x * load(signs, 0) + swap_1(x)
    x = x * load(signs, LANES) + swap_2(x)
    x = x * load(signs, 2 * LANES) + swap_4(x)
    return x * load(signs, 3 * LANES) + swap_8(x)


@kernel
def _quantize(
    rows: np.ndarray, first: int, last: int, middle: int, signs: np.ndarray, small: np.ndarray, scales: np.ndarray
) -> None:
    """Turn some rows, and round them to the bytes from 1 to 2 * middle - 1."""
    width = rows.shape[1]
    turned = aligned_zeros(1, width + LANES)[0]
    for row in range(first, last):
        start, top = row * width, splat(1e-12)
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
        scales[row] = np.sqrt(largest(top)) / (middle - 1)
        gain, zero = splat(1 / scales[row]), splat(middle)
        for at in range(0, width, LANES):
            store_bytes(small, start + at, load(turned, at) * gain + zero)


@kernel
def _multiply(
    first: int,
    last: int,
    small: np.ndarray,
    scales: np.ndarray,
    panels: np.ndarray,
    columns: np.ndarray,
    gelu: bool,
    added: np.ndarray,
    out: np.ndarray,
) -> None:
    """The outputs of some panels. `columns` holds each output's scale, its sum for an input of zeros, and its bias."""
    (count, width), depth = out.shape, panels.shape[1]
    sums, size = aligned_zeros(ROWS, COLUMNS), depth * COLUMNS
    blocks = 1 + count * 4 * depth // _CACHED_BYTES
    step = (count // (blocks * ROWS) + 1) * ROWS
    for begin in range(0, count, step):
        for panel in range(first, last):
            for top in range(begin, min(begin + step, count), ROWS):
                ahead = size + min((top - begin) // ROWS, 3) * size // 4
                byte_tile((sums, 0), (small, top * depth), (panels, panel * size), COLUMNS, depth, ahead)
                for row in range(top, min(top + ROWS, count)):
                    own = splat(scales[row])
                    for lane in range(0, COLUMNS, LANES):
                        at = panel * COLUMNS + lane
                        y = from_integers(load(sums, (row - top) * COLUMNS + lane)) - load(columns, width + at)
                        y = y * own * load(columns, at) + load(columns, 2 * width + at)
                        if gelu:
                            y = _gelu(y)
                        if len(added):
                            y = y + load(added, row * width + at)
                        store(out, row * width + at, y)


@numba.njit(inline="always")
def _gelu(x: Any) -> Any:
    """The tanh form, which differs from the exact one by less than int8's rounding."""
    bounded = maximum(splat(-8.0), x)
    return x / (splat(1.0) + exp(bounded * (splat(-1.5957691) - splat(0.0713548) * bounded * bounded)))
