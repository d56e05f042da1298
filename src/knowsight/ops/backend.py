"""Which implementation of the graph operations runs where."""

import os
from functools import cache
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from knowsight.errors import KnowsightError
from knowsight.ops import plain


def operations(like: Tensor) -> Any:
    """`spread`, `softmax`, `attend` and `project` for such a tensor: fused on a CPU, compiled for training on CUDA.

    `KNOWSIGHT_OPS=plain` runs the plain definition everywhere.
    """
    if _fused(like):
        from knowsight.ops import fused

        return fused
    return _compiled() if like.is_cuda and torch.is_grad_enabled() and not _forced_plain() else plain


def filled(start: Tensor, *shape: int) -> Tensor:
    """`start` broadcast into a new tensor, for `spread` to add to."""
    if _fused(start):
        from knowsight.ops import fused

        return fused.zeros(*shape).copy_(start)
    return start.expand(shape)


def _fused(like: Tensor) -> bool:
    return like.is_cpu and like.dtype == torch.float32 and not _forced_plain()


def _forced_plain() -> bool:
    choice = os.environ.get("KNOWSIGHT_OPS") or "auto"
    if choice not in ("auto", "plain"):
        raise KnowsightError(f"KNOWSIGHT_OPS is 'auto' or 'plain', not {choice!r}")
    return choice == "plain"


@cache
def _compiled() -> Any:
    """Each layer calls an operation with shapes of its own, so there are more variants than is usual."""
    if not find_spec("triton"):
        return plain
    patient = torch._dynamo.config.patch(recompile_limit=64)
    compiled = {name: torch.compile(getattr(plain, name)) for name in ("spread", "softmax", "attend", "project")}
    return SimpleNamespace(**{name: patient(function) for name, function in compiled.items()})
