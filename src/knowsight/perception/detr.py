"""DETR (Carion et al. 2020) with a ResNet-50, for inference: batch norms folded in, channels last, bfloat16."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from knowsight import devices
from knowsight.pretrained.hub import Checkpoint, shared

NAME = "facebook/detr-resnet-50"
_BACKBONE = "model.backbone.conv_encoder.model."
_HEADS = 8
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Detections(NamedTuple):
    """What each of DETR's Q object queries found in B photos, in float32."""

    logits: Tensor
    """[B, Q, classes + 1]; the last class is "no object"."""
    boxes: Tensor
    """[B, Q, 4] centre x, centre y, width and height, as fractions."""
    states: Tensor
    """[B, Q, D] the decoder's output."""
    texture: Tensor
    """[B, C, H/8, W/8] the backbone's first stage, which still holds colour and texture."""


class Detr:
    """The published weights, read by their names in the checkpoint."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> None:
        names = checkpoint.config()["id2label"]
        self.classes = [names[str(at)] for at in range(len(names))]
        self.device, self.dtype = device, dtype
        weights = _fold_batch_norms(load_file(checkpoint.file("model.safetensors")))
        self._weights = {
            name: weight.to(device, dtype, memory_format=torch.channels_last) if weight.ndim == 4 else weight.to(device)
            for name, weight in weights.items()
        }

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Detections:
        """`pixels`: [B, H, W, 3] bytes."""
        mean, deviation = (torch.tensor(values, device=self.device) for values in (_MEAN, _DEVIATION))
        x = ((pixels.to(self.device) / 255 - mean) / deviation).permute(0, 3, 1, 2)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            x = functional.max_pool2d(self._convolve(_BACKBONE + "conv1", x, 2).relu_(), 3, 2, 1)
            first = self._stage(1, x)
            x = self._convolve("model.input_projection", self._stage(4, self._stage(3, self._stage(2, first))))
            positions = _sine_positions(*x.shape[1:]).to(self.device)
            states = self._decode(self._encode(x.flatten(2).mT.float(), positions), positions)
        with torch.autocast(self.device.type, enabled=False):
            boxes = self._linear("bbox_predictor.layers.0", states).relu_()
            boxes = self._linear("bbox_predictor.layers.1", boxes).relu_()
            boxes = self._linear("bbox_predictor.layers.2", boxes).sigmoid_()
            logits = self._linear("class_labels_classifier", states)
        return Detections(logits, boxes, states, functional.avg_pool2d(first, 2).float())

    def _stage(self, stage: int, x: Tensor) -> Tensor:
        for at, block in enumerate(self._numbered(f"{_BACKBONE}layer{stage}", "conv1")):
            stride = 2 if stage > 1 and at == 0 else 1
            y = self._convolve(f"{block}.conv1", x).relu_()
            y = self._convolve(f"{block}.conv2", y, stride).relu_()
            shortcut = x if at else self._convolve(f"{block}.downsample.0", x, stride)
            x = self._convolve(f"{block}.conv3", y).add_(shortcut).relu_()
        return x

    def _encode(self, x: Tensor, positions: Tensor) -> Tensor:
        for layer in self._numbered("model.encoder.layers", "fc1"):
            placed = x + positions
            x = self._feed_forward(layer, self._attend(f"{layer}.self_attn", x, placed, placed, x))
        return x

    def _decode(self, memory: Tensor, positions: Tensor) -> Tensor:
        queries, keys = self._weights["model.query_position_embeddings.weight"], memory + positions
        x = queries.new_zeros(len(memory), *queries.shape)
        for layer in self._numbered("model.decoder.layers", "fc1"):
            placed = x + queries
            x = self._attend(f"{layer}.self_attn", x, placed, placed, x)
            x = self._feed_forward(layer, self._attend(f"{layer}.encoder_attn", x, x + queries, keys, memory))
        return self._norm("model.decoder.layernorm", x)

    def _attend(self, name: str, residual: Tensor, *inputs: Tensor) -> Tensor:
        query, key, value = (
            self._linear(f"{name}.{part}_proj", x).unflatten(2, (_HEADS, -1)).transpose(1, 2)
            for part, x in zip("qkv", inputs, strict=True)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return self._norm(f"{name}_layer_norm", residual + self._linear(f"{name}.out_proj", mixed))

    def _feed_forward(self, layer: str, x: Tensor) -> Tensor:
        hidden = self._linear(f"{layer}.fc1", x).relu_()
        return self._norm(f"{layer}.final_layer_norm", x + self._linear(f"{layer}.fc2", hidden))

    def _numbered(self, prefix: str, part: str) -> list[str]:
        return [f"{prefix}.{at}" for at in range(6) if f"{prefix}.{at}.{part}.weight" in self._weights]

    def _parameters(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _convolve(self, name: str, x: Tensor, stride: int = 1) -> Tensor:
        weight, bias = self._parameters(name)
        return functional.conv2d(x, weight, bias, stride, weight.shape[-1] // 2)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return functional.linear(x, *self._parameters(name))

    def _norm(self, name: str, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._parameters(name))


def _fold_batch_norms(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Give each convolution the scale and shift of the frozen batch norm that follows it."""
    folded = dict(weights)
    for norm in [name.removesuffix(".running_var") for name in weights if name.endswith(".running_var")]:
        convolution = norm.replace(".bn", ".conv").replace("downsample.1", "downsample.0")
        scale = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + 1e-5).rsqrt()
        folded[f"{convolution}.weight"] = weights[f"{convolution}.weight"] * scale[:, None, None, None]
        folded[f"{convolution}.bias"] = weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale
    return folded


def _sine_positions(channels: int, height: int, width: int) -> Tensor:
    """[height * width, channels]: sines and cosines of the row, then of the column."""
    rates = 10000 ** -(torch.arange(channels // 4) / (channels // 4))

    def waves(length: int) -> Tensor:
        angles = (torch.arange(1, length + 1) * (2 * math.pi / length))[:, None] * rates
        return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)

    return torch.cat([waves(height).repeat_interleave(width, 0), waves(width).repeat(height, 1)], 1)


@shared
def detr() -> Detr:
    """The pinned detector, on this process's device."""
    fast = devices.precision() != "float32" and devices.has_bfloat16()
    return Detr(Checkpoint(NAME), devices.device(), torch.bfloat16 if fast else torch.float32)
