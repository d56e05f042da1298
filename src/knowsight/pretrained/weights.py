"""A checkpoint's weights as linear maps and norms, in the number format that the processor runs fastest."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as F

from knowsight import devices
from knowsight.errors import ModelError
from knowsight.files import atomic, cache_dir
from knowsight.pretrained.hub import Checkpoint

Layer = Callable[[Tensor], Tensor]
"""Takes and returns float32 [..., width]."""

_CONVERSION_VERSION = 1


class Weights:
    """Builds layers inside a `with` block. What it converts to int8 is cached, and memory-mapped from then on."""

    def __init__(self, checkpoint: Checkpoint, part: str, precision: devices.Precision | None = None) -> None:
        self.precision = precision or devices.precision()
        self.device = devices.device()
        self.fast = torch.bfloat16 if self.precision != "float32" and devices.has_bfloat16() else torch.float32
        """The format for attention, and for the products that are not in int8."""
        self._path = checkpoint.file("model.safetensors")
        try:
            self._source = safe_open(self._path, "pt")
        except SafetensorError as error:
            raise ModelError(f"{self._path} is damaged: delete it, and it is downloaded again") from error
        self._names = set(self._source.keys())
        self._cache = cache_dir("weights") / f"{checkpoint.key}-{part}-int8-v{_CONVERSION_VERSION}.safetensors"
        self._converted: dict[str, Tensor] = {}
        if self.precision == "int8":
            with suppress(OSError, SafetensorError):
                self._converted = load_file(self._cache)
        self._cached = len(self._converted)
        # Freeing one large block raises glibc's threshold for returning memory to the system. Below it, every
        # layer's activations would be unmapped and faulted in again, which takes longer than the products.
        torch.empty(31 << 20, dtype=torch.uint8)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None and len(self._converted) > self._cached:
            with suppress(OSError, SafetensorError), atomic(self._cache) as draft:  # a full disk only costs time
                save_file(self._converted, draft)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def tensor(self, name: str) -> Tensor:
        return self.table(name).float()

    def table(self, name: str) -> Tensor:
        """A tensor in its stored format. On the CPU only the rows that are read take memory."""
        return self._source.get_tensor(name).to(self.device)

    def norm(self, name: str, eps: float) -> Layer:
        """Layer norm, or RMS norm where the checkpoint has no bias for it."""
        weight = self.tensor(f"{name}.weight")
        if f"{name}.bias" not in self:
            return partial(F.rms_norm, normalized_shape=weight.shape, weight=weight, eps=eps)
        bias = self.tensor(f"{name}.bias")
        return partial(F.layer_norm, normalized_shape=weight.shape, weight=weight, bias=bias, eps=eps)

    def linear(self, *names: str, exact: bool = False) -> Layer:
        """The named linear maps of one input, with their outputs side by side. `exact` keeps them out of int8."""
        bias = None
        if f"{names[0]}.bias" in self:
            bias = torch.cat([self.tensor(f"{name}.bias") for name in names])
        inputs = torch.Size(self._source.get_slice(f"{names[0]}.weight").get_shape()[1:]).numel()
        if self.precision == "int8" and not exact:
            from knowsight.ops import int8

            if inputs % int8.BLOCK == 0:
                key, scale_key = names[0], f"{names[0]}.scale"
                if key not in self._converted:
                    self._converted[key], self._converted[scale_key] = int8.convert(self._matrix(names))
                scale = self._converted[scale_key]
                offset = torch.zeros_like(scale) if bias is None else bias
                return partial(int8.linear, self._converted[key], scale.numpy(), offset.numpy())
        return _dense(self._matrix(names).to(self.device, self.fast), bias)

    def _matrix(self, names: tuple[str, ...]) -> Tensor:
        """Read through a mapping of its own, so that the pages are given back once the matrix is converted."""
        with safe_open(self._path, "pt") as source:
            return torch.cat([source.get_tensor(f"{name}.weight").flatten(1) for name in names])


def _dense(weight: Tensor, bias: Tensor | None) -> Layer:
    bias = None if bias is None else bias.to(weight.dtype)
    if weight.is_cpu and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        # oneDNN runs at full width on every x86 processor; the default float32 product does not on AMD's.
        return lambda x: torch.ops.mkldnn._linear_pointwise(x.to(weight.dtype), weight, bias, "none", [], "").float()
    return lambda x: F.linear(x.to(weight.dtype), weight, bias).float()
