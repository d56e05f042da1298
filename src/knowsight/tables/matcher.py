"""Which route through the user's facts a question asks for, if any. scripts/train_matcher.py fits the weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from knowsight.pretrained.hub import shared
from knowsight.tables.catalogue import Route, Step
from knowsight.tables.evidence import Evidence, Profile, direction, profile_texts
from knowsight.tables.question import Question
from knowsight.tables.senses import Bank, embed, senses

WEIGHTS = Path(__file__).with_name("matcher.safetensors")
_REMEMBERED_TEXTS = 20_000


class Scorer(nn.Module):
    """Scores each route in the light of the others, beside two outcomes that are no route."""

    def __init__(self, features: int, width: int = 96) -> None:
        super().__init__()
        self.route = nn.Sequential(nn.Linear(features, width), nn.GELU(), nn.Linear(width, width), nn.GELU())
        self.choose = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), nn.Linear(width, 1))
        self.refuse = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, 2))

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        """[B, R, F] with a mask [B, R] -> logits [B, R + 2]: the routes, "a column is missing", "not about these"."""
        routes = self.route(features)
        context = routes.masked_fill(~present[..., None], -1e4).amax(1)
        scores = self.choose(torch.cat([routes, context[:, None].expand_as(routes)], -1))[..., 0]
        return torch.cat([scores.masked_fill(~present, -1e4), self.refuse(context)], 1)


@dataclass(frozen=True)
class Match:
    """The chances of a question's outcomes, which add up to 1."""

    question: Question
    routes: list[tuple[Route, float]]
    """Best first."""
    missing: float
    """That it asks for the sort of thing that tables record, and none of these routes has it."""
    general: float
    explained: dict[Step, set[str]]
    record_odds: float = -10.0
    """The log-odds that it is worded like a question that only someone's records can answer."""
    labelled: frozenset[Step] = frozenset()
    """The steps that it shares a word with."""
    doubt: float = 1.0
    """`general` as the scorer gave it, before `given`."""

    @property
    def routed(self) -> float:
        return 1 - self.missing - self.general

    @property
    def trust(self) -> float:
        """The chance that the best route is the one meant."""
        return self.routes[0][1]

    @property
    def is_literal(self) -> bool:
        """Whether it uses a word of the best route's labels, or gives a value."""
        return bool(self.routes) and (not self.labelled.isdisjoint(self.routes[0][0]) or bool(self.question.values))

    @property
    def unexplained(self) -> int:
        """How many of its content words have nothing to do with the best route."""
        route = self.routes[0][0] if self.routes else ()
        return len(set(self.question.content).difference(*(self.explained[step] for step in route)))

    def given(self, general: float) -> Self:
        """The chances where questions that are not about the facts are rarer by a factor."""
        total = 1 - self.general * (1 - general)
        routes = [(route, chance / total) for route, chance in self.routes]
        return replace(self, routes=routes, missing=self.missing / total, general=self.general * general / total)


class Matcher:
    def __init__(self, bank: Bank, weights: dict[str, Tensor]) -> None:
        probes = {name.removeprefix("probe."): weights[name].numpy() for name in weights if name.startswith("probe.")}
        self.evidence = Evidence(bank, probes, self._embed)
        self.scorer = Scorer(weights["route.0.weight"].shape[1]).eval()
        self.scorer.load_state_dict({name: value for name, value in weights.items() if not name.startswith("probe.")})
        self._vectors: dict[str, np.ndarray] = {}
        self._profiles: WeakKeyDictionary[Step, Profile] = WeakKeyDictionary()

    def prepare(self, routes: Sequence[Route]) -> None:
        """Describe the steps that are new."""
        new = list(dict.fromkeys(step for route in routes for step in route if step not in self._profiles))
        if new:
            self._embed([text for step in new for text in profile_texts(step)])
            self._profiles.update((step, self.evidence.profile(step)) for step in new)

    @torch.no_grad()
    def match(self, question: Question, routes: Sequence[Route]) -> Match:
        if not routes:
            return Match(question, [], 0.0, 1.0, {})
        self.prepare(routes)
        wording = self.evidence.wording(question, routes, self._profiles)
        features = torch.from_numpy(self.evidence.features(wording))[None]
        logits = self.scorer(features, torch.ones(1, len(routes), dtype=torch.bool))
        logits[0, :-2] -= 8 * torch.tensor([direction(question, route[-1]) < 0 for route in routes])
        # A question made of a header's words and no others asks for that column, however odd its values are.
        stems = {step: set(p.stems) for step, p in zip(wording.steps, wording.profiles, strict=True)}
        asked = (set(wording.stems), {*wording.stems, "id"})
        exact = [len(route) == 1 and not route[0].backward and stems[route[0]] in asked for route in routes]
        logits[0, :-2] += 6 * torch.tensor(exact)
        *chances, missing, general = logits[0].softmax(0).tolist()
        ranked = sorted(zip(routes, chances, strict=True), key=lambda pair: -pair[1])
        record_odds = self.evidence.record_odds(self._embed([question.text])[0])
        labelled = frozenset(step for step, akin in zip(wording.steps, wording.akin, strict=True) if akin.any())
        return Match(question, ranked, missing, general, wording.explained, record_odds, labelled, general)

    def _embed(self, texts: Sequence[str]) -> np.ndarray:
        if len(self._vectors) > _REMEMBERED_TEXTS:
            self._vectors = {}
        vectors = self._vectors
        new = list(dict.fromkeys(text for text in texts if text not in vectors))
        vectors.update(zip(new, embed(new), strict=True))
        return np.stack([vectors[text] for text in texts])


@shared
def matcher() -> Matcher:
    return Matcher(Bank(senses()), load_file(WEIGHTS))
