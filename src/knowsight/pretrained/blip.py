"""BLIP-VQA (Li et al. 2022): a photo encoder, a question encoder that attends to it, and an answer decoder."""

import re
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from knowsight.perception.scene import Scene
from knowsight.pretrained import layers
from knowsight.pretrained.bert import Bert
from knowsight.pretrained.hub import Checkpoint
from knowsight.pretrained.tree import AnswerTree, Tokens
from knowsight.pretrained.weights import Layer, Weights

BLIP = "Salesforce/blip-vqa-base"
ADAPTERS = {"knowledge-1": Path(__file__).with_name("blip-knowledge-1.safetensors")}
"""Low-rank changes to its question encoder and decoder (scripts/train_blip.py). Stored models name them, so a new
training takes a new name."""
_MEAN = (0.48145466, 0.4578275, 0.40821073)
_DEVIATION = (0.26862954, 0.26130258, 0.27577711)


class Blip:
    def __init__(self, name: str, weights: Weights | None = None) -> None:
        """`weights` may be adapted ones, which must leave all that depends on the photo alone as it is."""
        checkpoint = Checkpoint(name)
        vision, text = (checkpoint.config()[part] for part in ("vision_config", "text_config"))
        self.key = checkpoint.key
        self.tokenizer = checkpoint.tokenizer()
        self.patch = vision["patch_size"]
        self.begin, self.end = text["bos_token_id"], text["sep_token_id"]
        with weights or Weights(checkpoint, "all") as weights:
            self.device, self.dtype = weights.device, weights.fast
            self.embed = weights.linear("vision_model.embeddings.patch_embedding", exact=True)
            positions = weights.tensor("vision_model.embeddings.position_embedding")
            self.first = weights.tensor("vision_model.embeddings.class_embedding") + positions[:, :1]
            self.positions = positions[0, 1:]
            self.vision: list[Layer] = [
                *layers.pre_norm_blocks(weights, "vision_model", vision),
                weights.norm("vision_model.post_layernorm", vision["layer_norm_eps"]),
            ]
            self.encoder = Bert(weights, "text_encoder.", text)
            self.decoder = Bert(weights, "text_decoder.bert.", text)
            at = "text_decoder.cls.predictions"
            tied = f"{at}.decoder.weight" not in weights
            self.head: list[Layer] = [
                weights.linear(f"{at}.transform.dense", gelu="gelu"),
                weights.norm(f"{at}.transform.LayerNorm", text["layer_norm_eps"]),
                weights.linear("text_decoder.bert.embeddings.word_embeddings" if tied else f"{at}.decoder"),
            ]
            if f"{at}.decoder.bias" not in weights or tied:
                self.head.append(weights.tensor(f"{at}.bias").add)

    @torch.no_grad()
    def look(self, image: Image.Image, side: int) -> Tensor:
        """[1, 1 + patches, D] for the image as a square of `side` pixels."""
        squares = layers.pixels([image], side, _MEAN, _DEVIATION).to(self.device)
        x = self.embed(layers.patches(squares, self.patch))
        x = torch.cat([self.first, x + layers.resize_grid(self.positions, side // self.patch)], 1)
        return layers.run(self.vision, x).to(self.dtype)

    def states(self, scene: Scene, side: int) -> Tensor:
        """`look` in float32, computed once per photo."""
        features = scene.features(f"{self.key}-{side}", lambda photo: {"states": self.look(photo.image, side)})
        return features["states"].to(self.device).float()

    @torch.no_grad()
    def read(self, scene: Scene, question: str, side: int) -> AnswerTree:
        """The decoder, ready to answer. The photo's keys and values stay with the scene for later questions."""
        key = f"{self.key}-{side}"
        if key not in scene.memo:
            scene.memo[key] = self.encoder.memory(self.states(scene, side))
        tokens = torch.tensor([self.tokenizer.encode(question).ids], device=self.device)
        windows = tokens.split(len(self.encoder.positions), 1)
        memory = self.decoder.memory(torch.cat([self.encoder(part, memory=scene.memo[key]) for part in windows], 1))
        past: dict[int, Tensor] = {}

        def extend(tokens: Tensor, positions: Tensor, mask: Tensor, wanted: int) -> Tensor:
            tokens, positions, mask = (part.to(self.device) for part in (tokens, positions, mask))
            return layers.run(self.head, self.decoder(tokens[None], positions, mask, memory, past)[0, -wanted:])

        return AnswerTree(extend, [self.begin], [self.end])

    def spell(self, answer: str) -> Tokens:
        return tuple(self.tokenizer.encode(answer, add_special_tokens=False).ids)

    def say(self, tokens: Tokens) -> str:
        """Word pieces as text, without the spaces that the tokenizer puts around all punctuation."""
        return re.sub(r" ?([-'/]) ?|(?<=\d) ?([:.,]) (?=\d)", r"\1\2", self.tokenizer.decode(list(tokens))).strip()
