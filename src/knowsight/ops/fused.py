"""The operations of `ops.plain` for float32 on a CPU: Numba kernels, forward and backward, on PyTorch's threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from knowsight.ops.kernels import attention, projection, sums
from knowsight.ops.kernels.simd import LANES
from knowsight.ops.plain import NEGATIVE_SLOPE, Table


def zeros(*shape: int) -> Tensor:
    """Zeros that start on a cache line. NumPy asks for huge pages, which are far cheaper to touch first."""
    room = np.zeros(prod(shape) + LANES, np.float32)
    skip = -room.ctypes.data // 4 % LANES
    return torch.from_numpy(room[skip : skip + prod(shape)].reshape(shape))


def spread(table: Tensor, source: Tensor, target: Tensor, weights: Tensor, into: Tensor) -> Tensor:
    return _Spread.apply(into.contiguous(), table, source, target, weights)


def softmax(scores: Tensor, target: Tensor, starts: Tensor) -> Tensor:
    return _Softmax.apply(scores, target, starts)


def attend(
    left: Table, right: Table, vector: Tensor, source: Tensor, target: Tensor, starts: Tensor
) -> tuple[Tensor, Tensor]:
    heads, size = vector.shape
    learned = [left.values, right.values, left.offset + right.offset, left.offset]
    if size % LANES:
        learned = [_pad(tensor.unflatten(-1, (heads, size))).flatten(-2) for tensor in learned]
    out, shares = _Attend.apply(*learned, _pad(vector), left.rows, right.rows, source, starts, left.shared)
    return (out.unflatten(-1, (heads, -1))[..., :size].flatten(-2) if size % LANES else out), shares


def project(x: Tensor, norm: nn.BatchNorm1d, maps: Sequence[tuple[Tensor, Tensor | None]]) -> list[Tensor]:
    (batch, count, width), x = x.shape, _pad(x).contiguous()
    mean, variance = _track(x, norm) if norm.training else (norm.running_mean, norm.running_var)
    assert mean is not None and variance is not None
    weights = [_pad(weight.expand(batch, width, -1).mT).mT for weight, _ in maps]
    nodes = [torch.arange(count) if some is None else some for _, some in maps]
    statistics = _pad(mean), _pad((variance + norm.eps).rsqrt())
    return list(_Project.apply(x, _pad(norm.weight), _pad(norm.bias), *statistics, norm.training, nodes, *weights))


def _pad(tensor: Tensor) -> Tensor:
    """Fill the last axis up to whole vectors."""
    missing = -tensor.shape[-1] % LANES
    return nn.functional.pad(tensor, (0, missing)) if missing else tensor


def _panels(matrices: Tensor) -> Tensor:
    return _pad(matrices).unflatten(-1, (-1, LANES)).transpose(-2, -3)


def _arrays(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().contiguous().numpy()
    return tuple(map(_arrays, value)) if isinstance(value, tuple) else value


def _threads(batch: int) -> int:
    return min(batch, torch.get_num_threads())


def _in_threads(batch: int, work: Callable[[int, int, int], None]) -> None:
    """Call `work(thread, first, last)` for an equal part of the questions on each thread."""
    count = _threads(batch)
    parts = [(thread, thread * batch // count, (thread + 1) * batch // count) for thread in range(count)]
    with ThreadPoolExecutor(count) as pool:
        others = [pool.submit(work, *part) for part in parts[1:]]
        work(*parts[0])
        for other in others:
            other.result()


def _run(kernel: Callable[..., None], batch: int, *arguments: Any) -> None:
    arrays = _arrays(arguments)
    _in_threads(batch, lambda _, first, last: kernel(first, last, *arrays))


def _add_up(copies: Sequence[Tensor]) -> Tensor:
    for copy in copies[1:]:
        copies[0].add_(copy)
    return copies[0]


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, into: Tensor, table: Tensor, source: Tensor, target: Tensor, weights: Tensor) -> Tensor:
        ctx.batch, ctx.shape = max(len(table), len(weights)), table.shape
        _run(sums.spread, ctx.batch, table, source, target, weights, into.view(ctx.batch, -1, into.shape[-1]))
        ctx.save_for_backward(table if weights.requires_grad else None, source, target, weights)
        ctx.mark_dirty(into)
        return into

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        table, source, target, weights = ctx.saved_tensors
        rows, d_table, d_weights = grad.reshape(ctx.batch, -1, grad.shape[-1]), None, None
        if ctx.needs_input_grad[1]:
            copies = [zeros(*ctx.shape) for _ in range(_threads(ctx.batch) if ctx.shape[0] == 1 else 1)]
            inputs, outs = _arrays((rows, target, source, weights)), _arrays(tuple(copies))
            _in_threads(ctx.batch, lambda thread, *part: sums.spread(*part, *inputs, outs[thread % len(outs)]))
            d_table = _add_up(copies)
        if ctx.needs_input_grad[4]:
            d_weights = zeros(ctx.batch, *weights.shape[1:])
            _run(sums.edge_dots, ctx.batch, table, source, target, rows, d_weights)
        return grad, d_table, None, None, d_weights


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, target: Tensor, starts: Tensor) -> Tensor:
        shares = zeros(*scores.shape)
        _run(attention.softmax, len(scores), scores, starts, shares)
        ctx.save_for_backward(shares, target, starts)
        return shares

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        shares, target, starts = ctx.saved_tensors
        (batch, count, heads), each = shares.shape, torch.arange(len(target))
        d_scores, means = shares * grad, zeros(batch, len(starts) - 1, heads)
        _run(sums.spread, batch, d_scores, each, target, torch.full((1, count, 1), -1.0), means)
        return d_scores.addcmul_(shares, means.index_select(1, target)), None, None


def _blocks(first: int, last: int, shared: bool) -> list[tuple[int, int]]:
    """Questions that share rows go through the graph together; others one by one, so that theirs stay in cache."""
    return [(first, last)] if shared else [(b, b + 1) for b in range(first, last)]


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Any) -> tuple[Tensor, Tensor]:
        left, right, shift, offset, vector, left_rows, right_rows, source, starts, ctx.shared = given
        inputs = (left, left_rows, right, right_rows, shift, vector, source, starts)
        out, shares = zeros(*right_rows.shape, left.shape[1]), zeros(len(shift), len(source), len(vector))
        arrays = _arrays((inputs, NEGATIVE_SLOPE, offset, out, shares))

        def work(_: int, first: int, last: int) -> None:
            for block in _blocks(first, last, ctx.shared):
                attention.attend(*block, *arrays)

        _in_threads(len(shift), work)
        ctx.save_for_backward(*inputs, shares)
        ctx.mark_non_differentiable(shares)
        ctx.set_materialize_grads(False)
        return out, shares

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor, _: None) -> tuple[Tensor | None, ...]:
        *inputs, shares = ctx.saved_tensors
        left, _rows, right, _rows, shift, vector, *_edges = inputs
        copies = _threads(len(shift)) if ctx.shared else 1
        d_left, d_right = ([zeros(*table.shape) for _ in range(copies)] for table in (left, right))
        d_shift, d_offset, d_vector = (zeros(*shift.shape) for _ in range(3))
        arrays = _arrays((tuple(inputs), NEGATIVE_SLOPE, shares, grad))

        def work(thread: int, first: int, last: int) -> None:
            out = _arrays((d_left[thread % copies], d_right[thread % copies], d_shift, d_offset, d_vector))
            for block in _blocks(first, last, ctx.shared):
                attention.attend_backward(*block, *arrays, out)

        _in_threads(len(shift), work)
        return _add_up(d_left), _add_up(d_right), d_shift, d_offset, d_vector.sum(0).view_as(vector), *[None] * 5


@torch.no_grad()
def _track(x: Tensor, norm: nn.BatchNorm1d) -> tuple[Tensor, Tensor]:
    """The batch's mean and variance, with which the norm's running ones are updated."""
    rows, totals = x.flatten(0, 1), zeros(len(x), 2, x.shape[2])
    pivot = rows[:: max(1, len(rows) // 61)].mean(0)  # Near the mean, so that the squares do not cancel.
    _run(projection.moments, len(x), x, pivot, totals)
    first, second = totals.double().sum(0) / len(rows)
    mean, variance = (value.float()[: norm.num_features] for value in (pivot + first, (second - first**2).clamp(min=0)))
    state = dict(norm.named_buffers())
    state["num_batches_tracked"] += 1
    rate = norm.momentum or 1 / int(state["num_batches_tracked"])
    state["running_mean"].lerp_(mean, rate)
    state["running_var"].lerp_(variance * len(rows) / max(1, len(rows) - 1), rate)
    return mean, variance


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *given: Any) -> tuple[Tensor, ...]:
        x, gain, bias, mean, inverse_deviation, ctx.batch_statistics, ctx.nodes, *weights = given
        norm = torch.stack([mean, gain * inverse_deviation, bias])
        outs = [zeros(len(x), len(nodes), weight.shape[2]) for weight, nodes in zip(weights, ctx.nodes, strict=True)]
        for weight, nodes, out in zip(weights, ctx.nodes, outs, strict=True):
            _run(projection.project, len(x), x, norm, _panels(weight), nodes, out)
        ctx.save_for_backward(x, norm, inverse_deviation, *weights)
        return tuple(outs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, norm, inverse_deviation, *weights = ctx.saved_tensors
        d_x, totals, d_weights = zeros(*x.shape), zeros(len(x), 2, x.shape[2]), []
        for weight, nodes, grad in zip(weights, ctx.nodes, grads, strict=True):
            d_weight = zeros(*_pad(weight).shape)
            _run(projection.project_backward, len(x), x, norm, _panels(weight.mT), nodes, grad, (d_x, d_weight, totals))
            d_weights.append(d_weight[..., : weight.shape[2]])
        d_bias, d_scale = totals.sum(0)
        through_statistics = torch.stack([d_bias, d_scale * inverse_deviation**2]) / (len(x) * x.shape[1])
        _run(projection.norm_backward, len(x), x, norm, through_statistics * ctx.batch_statistics, d_x)
        return d_x, d_scale * inverse_deviation, d_bias, None, None, None, None, *d_weights
