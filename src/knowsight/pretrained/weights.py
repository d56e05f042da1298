"""A checkpoint's weights as linear maps and norms, in the number format that the processor runs fastest."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Protocol, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional as F

from knowsight import devices
from knowsight.errors import ModelError
from knowsight.files import atomic, cache_dir, digest
from knowsight.pretrained.hub import Checkpoint

Layer = Callable[[Tensor], Tensor]
"""Takes and returns float32 [..., width]."""

_CONVERSION_VERSION = 2


class Linear(Protocol):
    def __call__(self, x: Tensor, residual: Tensor | None = None, /) -> Tensor:
        """A `Layer` that can add its output to a residual."""


class Weights:
    """Builds layers inside a `with` block. What it converts to int8 is cached, and memory-mapped from then on."""

    def __init__(
        self, checkpoint: Checkpoint, part: str, precision: devices.Precision | None = None, adapter: Path | None = None
    ) -> None:
        """`part` names what is converted. The file `adapter` adds NAME.up @ NAME.down to some linear maps."""
        self._adapter = load_file(adapter) if adapter else {}
        self.tuning = f"+{digest(adapter.read_bytes())[:8]}" if adapter else ""
        """Tells the adapted weights from the published ones in caches."""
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
        self._stem = f"{checkpoint.key}{self.tuning}-{part}"
        self._converted: dict[str, Tensor] = {}
        if self.precision == "int8":
            with suppress(OSError, SafetensorError):
                self._converted = load_file(self._cache_file())
        self._cached = len(self._converted)
        # Freeing one large block raises glibc's threshold for returning memory to the system. Below it, every
        # layer's activations would be unmapped and faulted in again, which takes longer than the products.
        torch.empty(31 << 20, dtype=torch.uint8)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None and len(self._converted) > self._cached:
            with suppress(OSError, SafetensorError), atomic(self._cache_file()) as draft:  # a full disk only costs time
                _save_aligned(self._converted, draft)
                for version in range(1, _CONVERSION_VERSION):
                    self._cache_file(version).unlink(missing_ok=True)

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

    def linear(self, *names: str, exact: bool = False, gelu: str = "", gain: Tensor | None = None) -> Linear:
        """The named linear maps of one input, with their outputs side by side. `exact` keeps them out of int8.

        `gain` multiplies the outputs. `gelu` is a configuration's name for the GELU that follows, if one does.
        """
        bias = None
        if f"{names[0]}.bias" in self:
            bias = torch.cat([self.tensor(f"{name}.bias") for name in names]) * (1 if gain is None else gain)
        shapes = [self._source.get_slice(f"{name}.weight").get_shape() for name in names]
        if self.precision == "int8" and not exact:
            from knowsight.ops import int8

            if math.prod(shapes[0][1:]) % int8.BLOCK == 0:
                panels, columns = names[0], f"{names[0]}.columns"
                if panels not in self._converted:
                    self._converted[panels], self._converted[columns] = int8.convert(self._matrix(names, gain))
                outputs = sum(shape[0] for shape in shapes)
                return int8.Linear(self._converted[panels], self._converted[columns], outputs, bias, bool(gelu))
        return _dense(self._matrix(names, gain).to(self.device, self.fast), bias, gelu)

    def _cache_file(self, version: int = _CONVERSION_VERSION) -> Path:
        return cache_dir("weights") / f"{self._stem}-int8-v{version}.safetensors"

    def _matrix(self, names: tuple[str, ...], gain: Tensor | None) -> Tensor:
        """Read through a mapping of its own, so that the pages are given back once the matrix is converted."""
        with safe_open(self._path, "pt") as source:
            matrix = torch.cat([source.get_tensor(f"{name}.weight").flatten(1) for name in names])
        if f"{names[0]}.up" in (low := self._adapter):
            matrix = matrix + torch.cat([low[f"{name}.up"].float() @ low[f"{name}.down"].float() for name in names])
        return matrix if gain is None else matrix * gain.cpu()[:, None]


def _save_aligned(tensors: dict[str, Tensor], path: Path) -> None:
    """Pad the header to whole cache lines, as weights that straddle them are multiplied an eighth slower."""
    save_file(tensors, path, {"padding": ""})
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
    save_file(tensors, path, {"padding": " " * (-start % 64)})


def _dense(weight: Tensor, bias: Tensor | None, gelu: str) -> Linear:
    bias = None if bias is None else bias.to(weight.dtype)
    # oneDNN runs at full width on every x86 processor; the default float32 product does not on AMD's.
    one_dnn = weight.is_cpu and devices.has_avx()

    def linear(x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = x.to(weight.dtype)
        y = (
            torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
            if one_dnn
            else F.linear(x, weight, bias)
        )
        y = F.gelu(y.float(), approximate="none" if gelu == "gelu" else "tanh") if gelu else y.float()
        return y if residual is None else y.add_(residual)

    return linear
