"""SigLIP: photos and texts in one space, so that any concept with a name can be looked for."""

from collections.abc import Sequence
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from knowsight.perception.scene import Scene
from knowsight.perception.store import FeatureStore
from knowsight.pretrained import layers
from knowsight.pretrained.hub import Checkpoint, shared
from knowsight.pretrained.weights import Layer, Weights
from knowsight.progress import track

SIGLIP = "google/siglip-base-patch16-224"
_TEXT_BATCH = 12


class Siglip:
    """Each tower is loaded when it is first used. Vectors have unit length and lie on the CPU."""

    def __init__(self, name: str) -> None:
        self.checkpoint = Checkpoint(name)
        self.key = self.checkpoint.key

    @torch.no_grad()
    def embed_images(self, images: Sequence[Image.Image]) -> Tensor:
        """[n, D]. One image at a time, as its activations then stay in the processor's cache."""
        return F.normalize(torch.cat([self._vision(image) for image in images]), dim=-1).cpu()

    def embed_scene(self, scene: Scene) -> Tensor:
        """[D], computed once per photo."""
        return scene.features(self.key, lambda photo: {"vector": self.embed_images([photo.image])[0]})["vector"]

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """[n, D]. A text takes tens of milliseconds, so each is kept in the feature store."""
        store, model = FeatureStore(), f"{self.key}-text"
        vectors = {text: found["vector"] for text in set(texts) if (found := store.get(model, text))}
        missing = [text for text in dict.fromkeys(texts) if text not in vectors]
        for start in track(range(0, len(missing), _TEXT_BATCH), "Learning what concepts look like"):
            batch = missing[start : start + _TEXT_BATCH]
            for text, vector in zip(batch, F.normalize(self._text(batch), dim=-1).cpu(), strict=True):
                store.put(model, text, {"vector": vector})
                vectors[text] = vector
        return torch.stack([vectors[text] for text in texts])

    def logits(self, photos: Tensor, texts: Tensor) -> Tensor:
        """The log-odds that each text [m, D] is the caption of each photo [..., D], as [..., m]."""
        scale, bias = self._temperature
        return photos @ texts.T * scale + bias

    @cached_property
    def _temperature(self) -> tuple[float, float]:
        weights = Weights(self.checkpoint, "temperature", "float32")
        return weights.tensor("logit_scale").exp().item(), weights.tensor("logit_bias").item()

    @cached_property
    def _vision(self) -> "_Vision":
        return _Vision(self.checkpoint)

    @cached_property
    def _text(self) -> "_Text":
        return _Text(self.checkpoint)


class PatchEncoder:
    """SigLIP's vision transformer without its pooling, which is also SmolVLM's."""

    def __init__(self, weights: Weights, prefix: str, config: dict) -> None:
        self.patch: int = config["patch_size"]
        self.side: int = config.get("image_size", 224)
        self.embed = weights.linear(f"{prefix}.embeddings.patch_embedding", exact=True)
        self.positions = weights.tensor(f"{prefix}.embeddings.position_embedding.weight")
        self.layers: list[Layer] = [
            *layers.pre_norm_blocks(weights, prefix, config),
            weights.norm(f"{prefix}.post_layernorm", config.get("layer_norm_eps", 1e-6)),
        ]

    def __call__(self, image: Image.Image, side: int) -> Tensor:
        """[1, patches, D] for the image as a square of `side` pixels."""
        squares = layers.pixels([image], side, [0.5] * 3, [0.5] * 3).to(self.positions.device)
        x = self.embed(layers.patches(squares, self.patch))
        return layers.run(self.layers, x + layers.resize_grid(self.positions, side // self.patch))


class _Vision:
    def __init__(self, checkpoint: Checkpoint) -> None:
        config, at = checkpoint.config()["vision_config"], "vision_model.head"
        self.heads = config.get("num_attention_heads", 12)
        with Weights(checkpoint, "vision") as weights:
            self.encoder = PatchEncoder(weights, "vision_model", config)
            query, key, self.value = weights.tensor(f"{at}.attention.in_proj_weight").chunk(3)
            query_bias, _, self.value_bias = weights.tensor(f"{at}.attention.in_proj_bias").chunk(3)
            probe = F.linear(weights.tensor(f"{at}.probe").flatten(), query, query_bias).view(self.heads, 1, -1)
            # The pooling has one fixed query, so it is folded into the keys' matrix: [heads, D].
            self.probe = (probe @ key.view(self.heads, -1, len(key)))[:, 0] * probe.shape[-1] ** -0.5
            self.out = weights.linear(f"{at}.attention.out_proj", exact=True)
            self.mlp = [
                weights.norm(f"{at}.layernorm", config.get("layer_norm_eps", 1e-6)),
                weights.linear(f"{at}.mlp.fc1", exact=True, gelu=config.get("hidden_act", "gelu_pytorch_tanh")),
                weights.linear(f"{at}.mlp.fc2", exact=True),
            ]

    def __call__(self, image: Image.Image) -> Tensor:
        states = self.encoder(image, self.encoder.side)[0]
        pooled = (self.probe @ states.T).softmax(-1) @ states
        values = self.value.view(self.heads, -1, pooled.shape[1]) @ pooled[:, :, None]
        x = self.out(values.view(1, -1) + self.value_bias)
        return x + layers.run(self.mlp, x)


class _Text:
    def __init__(self, checkpoint: Checkpoint) -> None:
        config = checkpoint.config()["text_config"]
        with Weights(checkpoint, "text") as weights:
            self.words = weights.table("text_model.embeddings.token_embedding.weight")
            self.positions = weights.tensor("text_model.embeddings.position_embedding.weight")
            self.blocks = layers.pre_norm_blocks(weights, "text_model", config)
            self.norm = weights.norm("text_model.final_layer_norm", config.get("layer_norm_eps", 1e-6))
            self.head = weights.linear("text_model.head", exact=True)
        # It was trained on texts of one length, padded with the end token, and reads the last position.
        self.tokenizer = checkpoint.tokenizer()
        self.tokenizer.enable_truncation(len(self.positions))
        self.tokenizer.enable_padding(length=len(self.positions), pad_id=self.tokenizer.token_to_id("</s>"))

    def __call__(self, texts: list[str]) -> Tensor:
        tokens = torch.tensor([encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts)])
        x = layers.run(self.blocks, self.words[tokens.to(self.words.device)] + self.positions)
        return self.head(self.norm(x[:, -1]))


_load = shared(Siglip)


def siglip(name: str = SIGLIP) -> Siglip:
    return _load(name)
