"""Whether a path bears on a question: "country, has example, China" is true of any question about a country.

A tuned MiniLM reads the question, the things seen and the path. A logistic regression then blends its verdict with a
few plain clues. scripts/train_critic.py fits both.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from knowsight.answer import Seen, Triple
from knowsight.pretrained.hub import shared
from knowsight.pretrained.minilm import MINILM, TextEncoder
from knowsight.text import answer_key

WEIGHTS = Path(__file__).with_name("critic.safetensors")
_SEEN, _WORDS = 4, 48
_NARROWING = ("has type", "has example", "has brand")


class Offer(NamedTuple):
    """A path as a reason for an answer."""

    answer: str
    facts: Sequence[Triple]
    evidence: float = 1.0
    """Its term in the paths branch's sum."""

    @property
    def is_backward(self) -> bool:
        return answer_key(self.facts[-1][0]) == answer_key(self.answer)

    @property
    def concepts(self) -> set[str]:
        return {answer_key(name) for head, _, tail in self.facts for name in (head, tail)}


def case(question: str, seen: Sequence[str], offer: Offer) -> str:
    """The text that is judged. It says outright how the path meets the photo, which the encoder is slow to learn."""
    key, met = answer_key(offer.answer), offer.concepts & set(map(answer_key, seen))
    named = [name for at, name in enumerate(seen) if at < _SEEN or answer_key(name) in met]
    meeting = ("shown" if met - {key} else "absent") + " itself" * (key in met)
    asked, reason = " ".join(question.split()[-_WORDS:]), ", ".join(" ".join(fact) for fact in offer.facts)
    return f"{' '.join(named)} : {asked} {offer.answer} : {meeting} {'back' if offer.is_backward else 'on'} {reason}"


class Critic:
    def __init__(self) -> None:
        self._encoder, self._weights = TextEncoder(MINILM, WEIGHTS, precision=None), load_file(WEIGHTS)

    def __call__(self, question: str, symbols: Sequence[Seen], offers: Sequence[Offer]) -> list[float]:
        """The chance that a reader accepts each path as a reason for its answer."""
        return (self.clues(question, symbols, offers) @ self._weights["blend"]).sigmoid().tolist() if offers else []

    def verdicts(self, cases: Sequence[str]) -> Tensor:
        """[n] the encoder's log-odds."""
        return self._encoder.embed(cases) @ self._weights["head"] + self._weights["bias"]

    def clues(self, question: str, symbols: Sequence[Seen], offers: Sequence[Offer]) -> Tensor:
        """[n, 7]. The encoder is told of the surest symbols, or of all that tie."""
        seen = [symbol.concept for symbol in symbols if symbol.confidence >= symbols[:_SEEN][-1].confidence]
        sureness, rows = {answer_key(symbol.concept): symbol.confidence for symbol in reversed(symbols)}, []
        for offer in offers:
            key, relation = answer_key(offer.answer), offer.facts[-1][1]
            from_photo = max((sureness.get(concept, 0.0) for concept in offer.concepts - {key}), default=0.0)
            names_a_member = relation == "is a" if offer.is_backward else relation in _NARROWING
            repeats = f" {key} " in f" {answer_key(question)} "
            strength = math.log(min(max(offer.evidence, 1e-4), 1e2))
            rows.append([strength, from_photo, len(offer.facts) - 1, names_a_member, repeats, 1.0])
        verdicts = self.verdicts([case(question, seen, offer) for offer in offers])
        return torch.cat([verdicts[:, None], torch.tensor(rows)], 1)


critic = shared(Critic)
