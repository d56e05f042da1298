"""A linear map that trains at full speed on every x86 processor."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

_WORTHWHILE = 1 << 20


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x [M, D] @ weight [O, D].T + bias. On AMD's processors oneDNN is three times as fast as the default."""
    suits = x.is_cpu and x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if suits and x.numel() * len(weight) >= _WORTHWHILE and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return _Linear.apply(x, weight, bias)
    return nn.functional.linear(x, weight, bias)


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    weight = weight if weight.T.is_contiguous() else weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_bias) = ctx.saved_tensors, ctx.needs_input_grad
        d_weight = None
        if for_weight:  # The first factor is copied, so let that be the narrower one.
            d_weight = _product(x.T, grad.T).T if x.shape[1] < grad.shape[1] else _product(grad.T, x.T)
        return _product(grad, weight.T) if for_x else None, d_weight, grad.sum(0) if for_bias else None
