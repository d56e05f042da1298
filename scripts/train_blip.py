"""Tune BLIP-VQA's question encoder and decoder to questions that need knowledge: train_blip.py DATA.

It learns from the branches' questions that have a photo, and from VQAv2's on those photos, so that it keeps its yes,
no and counting. The photo encoder stays frozen. Run train_shipped.py after it.
"""

import random
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from shipped_questions import branch_questions
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from tuning import GAIN, Adapters, fit, save

from knowsight.datasets.catalog import training_examples
from knowsight.datasets.example import MODEL_WRITTEN, Example
from knowsight.perception.scene import Scene
from knowsight.perception.store import FeatureStore
from knowsight.pretrained import layers
from knowsight.pretrained.blip import ADAPTERS, BLIP, Blip
from knowsight.pretrained.hub import Checkpoint
from knowsight.pretrained.weights import Linear, Weights
from knowsight.progress import track

RANK, RATE, SIDE = 8, 5e-4, 320
KEPT = 0.4
"""The part of the change that ships. All of it makes BLIP-VQA repeat the other branches, and the whole model worse."""
PHOTOS, QUESTIONS = 3, 12
"""A step takes some questions on each of some photos. They share the photo's keys and values, the dearest part."""
Group = list[Example]


class Tunable(Weights):
    """Gives the text layers adapters and gradients, in bfloat16. The layers that read only the photo get neither."""

    def __init__(self) -> None:
        super().__init__(Checkpoint(BLIP), "all")
        self.adapters: Adapters = {}

    def linear(self, *names: str, exact: bool = False, gelu: str = "", gain: Tensor | None = None) -> Linear:
        name = names[0]
        if name.startswith("vision") or (name.startswith("text_encoder") and "crossattention.self.key" in name):
            return super().linear(*names, exact=exact, gelu=gelu, gain=gain)
        weight = self._matrix(names, None).bfloat16()
        bias = torch.cat([self.tensor(f"{n}.bias") for n in names]).bfloat16() if f"{name}.bias" in self else None
        down = nn.Parameter(torch.randn(RANK, weight.shape[1]) / (3 * weight.shape[1]) ** 0.5)
        ups = [nn.Parameter(torch.zeros(len(weight) // len(names), RANK)) for _ in names]
        adapted = ".layer." in name
        if adapted:
            self.adapters |= {one: (down, up) for one, up in zip(names, ups, strict=True)}

        def linear(x: Tensor, residual: Tensor | None = None) -> Tensor:
            rows = x.flatten(0, -2).bfloat16()
            y = F.linear(rows, weight, bias)
            if adapted:
                y = y.addmm_(rows @ down.bfloat16().T, torch.cat(ups).bfloat16().T, alpha=GAIN)
            y = (F.gelu(y) if gelu else y).unflatten(0, x.shape[:-1])
            return y if gelu and adapted else y.float() if residual is None else y + residual

        return linear


def packed(rows: Sequence[Sequence[Sequence[int]]]) -> tuple[Tensor, Tensor, Tensor]:
    """Each photo's texts as one row [B, T]: the tokens, their positions, and their texts' numbers (-1 for padding)."""
    places = [[(token, at, n) for n, text in enumerate(row) for at, token in enumerate(text)] for row in rows]
    tokens, positions, owners = pad_sequence(list(map(torch.tensor, places)), True, -1).unbind(2)
    return tokens.clamp_min(0), positions.clamp_min(0), owners


class Learner:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.weights, self.store = Tunable(), FeatureStore()
        self.blip = Blip(BLIP, self.weights)
        self.blip.encoder.dtype = self.blip.decoder.dtype = torch.float32  # the bfloat16 kernel has no gradient

    def states(self, example: Example) -> Tensor:
        return self.blip.states(Scene.of(example, self.store), SIDE)

    def loss(self, groups: Sequence[Group]) -> Tensor:
        """The negative log-likelihood of each question's two commonest answers, weighted by their votes."""
        blip = self.blip
        tokens, positions, asked = packed([[blip.tokenizer.encode(e.question).ids for e in group] for group in groups])
        memory = blip.encoder.memory(torch.cat([self.states(group[0]) for group in groups]))
        read = blip.encoder(tokens, positions, (asked[:, :, None] == asked[:, None])[:, None], memory)

        votes = [[(n, *pair) for n, e in enumerate(group) for pair in _best(e)] for group in groups]
        spelt = [[blip.spell(answer) for _, answer, _ in row] for row in votes]
        tokens, positions, said = packed([[(blip.begin, *answer) for answer in row] for row in spelt])
        wanted = packed([[(*answer, blip.end) for answer in row] for row in spelt])[0]
        about = pad_sequence([torch.tensor([(n, share) for n, _, share in row]) for row in votes], True)
        question, share = about.gather(1, said.clamp_min(0)[..., None].expand(-1, -1, 2)).unbind(2)
        earlier = (said[:, :, None] == said[:, None]) & (positions[:, :, None] >= positions[:, None])
        own = question[:, :, None] == asked[:, None]
        states = blip.decoder(tokens, positions, earlier[:, None], blip.decoder.memory(read), None, own[:, None])
        real = said >= 0
        losses = F.cross_entropy(layers.run(blip.head, states[real]), wanted[real], reduction="none")
        return losses @ share[real] / sum(map(len, groups))


def _best(example: Example) -> list[tuple[str, float]]:
    best = Counter(example.answers).most_common(2)
    return [(answer, count / sum(count for _, count in best)) for answer, count in best]


def groups_of(data: Path) -> list[Group]:
    """People's answers are the scarce ones, and count twice."""
    rng, by_photo = random.Random(0), defaultdict(list)
    for example in branch_questions(data):
        if example.photo:
            by_photo[example.photo_id] += [example] * (1 if example.origin == MODEL_WRITTEN else 2)
    for example in training_examples("vqav2", data):
        if example.photo_id in by_photo:
            by_photo[example.photo_id].append(example)
    groups = []
    for examples in by_photo.values():
        parts, mixed = round(len(examples) / QUESTIONS), rng.sample(examples, len(examples))
        groups += [mixed[part::parts] for part in range(parts)]
    return groups


def main(data: Path) -> None:
    learner, groups = Learner(), groups_of(data)
    for group in track(groups, "Encoding photos"):
        learner.states(group[0])
    groups.sort(key=lambda group: sum(len(example.question) for example in group))
    batches = [groups[start : start + PHOTOS] for start in range(0, len(groups), PHOTOS)]
    fit(learner.weights.adapters, [batches], learner.loss, RATE)
    save({name: (down, KEPT * up) for name, (down, up) in learner.weights.adapters.items()}, ADAPTERS["knowledge-1"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
