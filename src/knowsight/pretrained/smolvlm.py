"""SmolVLM (Marafioti et al. 2025) on one tile: a SigLIP encoder that feeds a small Llama."""

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from knowsight.errors import ModelError
from knowsight.perception.scene import Scene
from knowsight.pretrained.hub import Checkpoint
from knowsight.pretrained.layers import attend, remember, resize_grid, split_heads
from knowsight.pretrained.siglip import PatchEncoder
from knowsight.pretrained.tree import AnswerTree, Tokens
from knowsight.pretrained.weights import Weights

SMOLVLM = "HuggingFaceTB/SmolVLM-500M-Instruct"
INSTRUCTION = "\nAnswer briefly."
_PHOTO = -1
"""Stands in the prompt for each of the photo's embeddings."""


class _Block:
    def __init__(self, weights: Weights, at: str, eps: float) -> None:
        self.norm1 = weights.norm(f"{at}.input_layernorm", eps)
        self.qkv = weights.linear(*(f"{at}.self_attn.{name}_proj" for name in "qkv"))
        self.out = weights.linear(f"{at}.self_attn.o_proj")
        self.norm2 = weights.norm(f"{at}.post_attention_layernorm", eps)
        self.up = weights.linear(f"{at}.mlp.gate_proj", f"{at}.mlp.up_proj")
        self.down = weights.linear(f"{at}.mlp.down_proj")


class SmolVlm:
    def __init__(self, name: str) -> None:
        checkpoint = Checkpoint(name)
        config = checkpoint.config()
        text = config["text_config"]
        self.key = checkpoint.key
        self.tokenizer = checkpoint.tokenizer()
        self.shuffle = config["scale_factor"]
        self.heads, self.kv_heads = text["num_attention_heads"], text["num_key_value_heads"]
        with Weights(checkpoint, "all") as weights:
            self.device, self.dtype = weights.device, weights.fast
            self.vision = PatchEncoder(weights, "model.vision_model", config["vision_config"])
            self.connector = weights.linear("model.connector.modality_projection.proj")
            self.words = weights.table("model.text_model.embed_tokens.weight")
            at, eps = "model.text_model", text["rms_norm_eps"]
            self.blocks = [_Block(weights, f"{at}.layers.{n}", eps) for n in range(text["num_hidden_layers"])]
            self.norm = weights.norm(f"{at}.norm", eps)
            self.head = weights.linear("lm_head")
        width = text["hidden_size"] // self.heads
        theta = text.get("rope_parameters", text)["rope_theta"]
        self.frequencies = theta ** (-torch.arange(0, width, 2, device=self.device) / width)

    @torch.no_grad()
    def look(self, image: Image.Image, side: int) -> Tensor:
        """[tokens, D]: one embedding for each square of `shuffle` x `shuffle` patches.

        The language model only ever saw the full grid, and fails on a smaller one. So the states of a smaller
        `side` are interpolated up to it, which keeps nearly all of the accuracy.
        """
        full = self.vision.side // self.vision.patch
        cells = full // self.shuffle
        grid = resize_grid(self.vision(image, side)[0], full).view(cells, self.shuffle, cells, self.shuffle, -1)
        return self.connector(grid.transpose(1, 2).reshape(cells * cells, -1))

    @torch.no_grad()
    def read(self, scene: Scene, question: str, side: int) -> AnswerTree:
        """The decoder, ready to answer. The photo's keys and values stay with the scene for later questions."""
        key = f"{self.key}-{side}"
        photo = scene.features(key, lambda photo: {"tokens": self.look(photo.image, side)})["tokens"].to(self.device)
        special, around = self._special, self._special("<fake_token_around_image>")
        opening = [special("<|im_start|>"), *self._encode("User:"), around, special("<global-img>")]
        opening += [*[_PHOTO] * len(photo), around]
        asking = [*self._encode(question + INSTRUCTION), special("<end_of_utterance>"), *self._encode("\nAssistant:")]
        past: dict[int, Tensor] = dict(scene.memo.get(key, {}))

        def extend(tokens: Tensor, positions: Tensor, mask: Tensor, wanted: int) -> Tensor:
            tokens, positions, mask = (part.to(self.device) for part in (tokens, positions, mask))
            x = self.words[tokens].float()
            if not past:
                x[tokens == _PHOTO] = photo
            x = self._decode(x[None], positions, mask, past)
            scene.memo.setdefault(key, {n: kept[:, :, : len(opening)] for n, kept in past.items()})
            return self.head(self.norm(x[0, -wanted:]))

        ends = [*self._encode("."), special("<end_of_utterance>")]
        return AnswerTree(extend, asking, ends, len(opening)) if past else AnswerTree(extend, opening + asking, ends)

    def spell(self, answer: str) -> Tokens:
        """It begins its answers with a capital."""
        return tuple(self._encode(f" {answer[:1].upper()}{answer[1:]}"))

    def say(self, tokens: Tokens) -> str:
        return self.tokenizer.decode(list(tokens)).strip().lower()

    def _special(self, token: str) -> int:
        if (number := self.tokenizer.token_to_id(token)) is None:
            raise ModelError(f"{self.key} is no SmolVLM: its tokenizer lacks {token}")
        return number

    def _encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def _decode(self, x: Tensor, positions: Tensor, mask: Tensor, past: dict[int, Tensor]) -> Tensor:
        """Llama's blocks over [1, T, D], with rotary positions and grouped keys."""
        angles = positions[:, None, None] * self.frequencies
        cosine, sine = angles.cos().repeat(1, 1, 2), torch.cat([-angles.sin(), angles.sin()], 2)
        turned = self.heads + self.kv_heads
        for n, block in enumerate(self.blocks):
            qkv = split_heads(block.qkv(block.norm1(x)), 1, turned + self.kv_heads)[0]
            both = qkv[:, :, :turned]
            torch.addcmul(both * cosine, both.roll(len(self.frequencies), -1), sine, out=both)
            key, value = remember(past, n, qkv[:, :, self.heads :].unflatten(2, (2, -1)).movedim(2, 0))
            x = block.out(attend(qkv[:, :, : self.heads], key, value, self.dtype, mask), x)
            gate, up = block.up(block.norm2(x)).chunk(2, -1)
            x = block.down(F.silu(gate).mul_(up), x)
        return x
