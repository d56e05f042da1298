"""Which device does the work, and in which number format frozen models run on it."""

import os
from typing import Literal, cast, get_args

import torch

from knowsight.errors import KnowsightError

Precision = Literal["int8", "bfloat16", "float32"]


def device() -> torch.device:
    """This process's GPU where CUDA is present, else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    return torch.device("cpu")


def has_bfloat16() -> bool:
    """Whether the device multiplies bfloat16 matrices in hardware."""
    if device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()


def has_avx() -> bool:
    """Whether the processor is an x86 with AVX2 or better."""
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")


def precision() -> Precision:
    """`KNOWSIGHT_PRECISION`, else the fastest format that the hardware has."""
    if chosen := os.environ.get("KNOWSIGHT_PRECISION"):
        if chosen not in get_args(Precision):
            raise KnowsightError(f"KNOWSIGHT_PRECISION is one of {', '.join(get_args(Precision))}, not {chosen!r}")
        if chosen == "int8" and device().type != "cpu":
            raise KnowsightError("KNOWSIGHT_PRECISION=int8 is for CPUs: unset it to use the GPU")
        return cast(Precision, chosen)
    if device().type == "cpu" and has_avx():
        return "int8"
    return "bfloat16" if has_bfloat16() else "float32"
