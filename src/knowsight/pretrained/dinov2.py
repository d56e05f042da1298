"""DINOv2: photo vectors that tell one object from another of its kind."""

import torch
from PIL import Image
from torch import Tensor

from knowsight.pretrained import layers
from knowsight.pretrained.hub import Checkpoint, shared
from knowsight.pretrained.weights import Layer, Linear, Weights

DINOV2 = "facebook/dinov2-small"
SIDE = 224
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Dinov2:
    def __init__(self, name: str) -> None:
        checkpoint = Checkpoint(name)
        config = checkpoint.config()
        self.patch: int = config["patch_size"]
        with Weights(checkpoint, "vision") as weights:
            self.embed = weights.linear("embeddings.patch_embeddings.projection", exact=True)
            positions = weights.tensor("embeddings.position_embeddings")[0]
            self.first = weights.tensor("embeddings.cls_token") + positions[0]
            self.positions = layers.resize_grid(positions[1:], SIDE // self.patch)
            self.layers: list[Layer] = [
                *(_block(weights, f"encoder.layer.{at}", config) for at in range(config["num_hidden_layers"])),
                weights.norm("layernorm", config["layer_norm_eps"]),
            ]

    @torch.no_grad()
    def states(self, image: Image.Image) -> Tensor:
        """[1 + patches, D] on the CPU, for the image as a square: the whole image's state, then each patch's."""
        squares = layers.pixels([image], SIDE, _MEAN, _DEVIATION).to(self.positions.device)
        patches = self.embed(layers.patches(squares, self.patch)) + self.positions
        return layers.run(self.layers, torch.cat([self.first, patches], 1))[0].cpu()


def _block(weights: Weights, at: str, config: dict) -> layers.PreNormBlock:
    def scaled(linear: str, scale: str) -> Linear:
        return weights.linear(f"{at}.{linear}", gain=weights.tensor(f"{at}.{scale}.lambda1"))

    return layers.PreNormBlock(
        norm1=weights.norm(f"{at}.norm1", config["layer_norm_eps"]),
        qkv=weights.linear(*(f"{at}.attention.attention.{part}" for part in ("query", "key", "value"))),
        out=scaled("attention.output.dense", "layer_scale1"),
        norm2=weights.norm(f"{at}.norm2", config["layer_norm_eps"]),
        up=weights.linear(f"{at}.mlp.fc1", gelu="gelu"),
        down=scaled("mlp.fc2", "layer_scale2"),
        heads=config["num_attention_heads"],
        dtype=weights.fast,
    )


_load = shared(Dinov2)


def dinov2(name: str = DINOV2) -> Dinov2:
    return _load(name)
