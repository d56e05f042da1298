"""The lemma score, which treats alike all systems that answer in natural words.

It reads up to 4 points above the official OK-VQA metric, so it never stands beside a published figure.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

import simplemma

from knowsight.evaluation.vqa import NUMBERS


@lru_cache(maxsize=1 << 16)
def lemma(word: str) -> str:
    return NUMBERS.get(word) or simplemma.lemmatize(word, lang="en").lower()


@lru_cache(maxsize=1 << 16)
def lemma_key(answer: str) -> str:
    pieces = re.split(r"[^0-9a-z]", answer.lower())
    return " ".join(lemma(piece) for piece in pieces if piece not in ("", "a", "an", "the"))


def lemma_credit(answer: str, references: Sequence[str]) -> float:
    """0.3 for each reference with the same lemmas, up to 1."""
    return min(1.0, 0.3 * list(map(lemma_key, references)).count(lemma_key(answer)))
