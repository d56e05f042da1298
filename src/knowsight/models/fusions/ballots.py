"""What the score gate chooses from: the answers that the branches put forward, with every branch's score for each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from knowsight.models.base import PROPOSALS, Branch, Scores, Vocabulary
from knowsight.models.branches.text import TextBranch
from knowsight.pretrained.minilm import text_encoder
from knowsight.text import answer_key

TRAITS = 7


@dataclass(frozen=True)
class Ballot:
    """One question's C candidates before the N branches."""

    keys: list[str]
    answers: list[str]
    logits: Tensor  # [C, N], -inf where a branch has no score
    traits: Tensor  # [C, TRAITS]
    kinship: Tensor  # [C, N], the probability that a branch gives to other candidates with like words
    question: Tensor  # [question_width]
    present: list[int]  # the branches that took part


class Clerk:
    """Draws up ballots. A text branch, where there is one, lends its view of the question and its word vectors."""

    def __init__(self, vocabulary: Vocabulary, branches: Mapping[str, Branch]) -> None:
        self._vocabulary, self._names = vocabulary, list(branches)
        readers = [(name, branch) for name, branch in branches.items() if isinstance(branch, TextBranch)]
        self._reader = readers[0][0] if readers else ""
        self._encoder = text_encoder(readers[0][1].config.encoder) if readers else None
        self.question_width = readers[0][1].embedding_width if readers else 1

    def ballot(self, scores: Mapping[str, Scores], row: int) -> Ballot:
        texts = _candidates(scores, row)
        keys, answers = list(texts), list(texts.values())
        logits = torch.full((max(len(keys), 1), len(self._names)), -torch.inf)
        for name, part in scores.items():
            own, branch = part.answers[row], self._names.index(name)
            shared = own is self._vocabulary.answers
            index = self._vocabulary.index if shared else {answer_key(text): at for at, text in enumerate(own)}
            known = [at for at, key in enumerate(keys) if key in index]
            logits[known, branch] = part.logits[row, [index[keys[at]] for at in known]].float().cpu()
            if part.judge and (new := [at for at, key in enumerate(keys) if key not in index]):
                logits[new, branch] = part.judge(row, [answers[at] for at in new])

        asked = answer_key(next((part.questions[row] for part in scores.values() if part.questions), ""))
        traits = torch.tensor([self._traits(key, f" {asked} ") for key in keys or [""]])
        kinship, question = torch.zeros_like(logits), torch.zeros(self.question_width)
        if self._encoder and keys:
            vectors = self._encoder.word_vectors(answers)
            kinship = (vectors @ vectors.T).fill_diagonal_(0).clamp_min(0) @ logits.sigmoid()
        if self._reader in scores and (embedding := scores[self._reader].embedding) is not None:
            question = F.layer_norm(embedding[row].float().cpu(), question.shape)
        return Ballot(keys, answers, logits, traits, kinship, question, [self._names.index(name) for name in scores])

    def _traits(self, key: str, question: str) -> list[float]:
        """An answer that repeats the question is seldom right, unless the question offers it as one of two."""
        repeated, index = f" {key} " in question, self._vocabulary.index
        commonness = math.log((len(index) + 10) / (index.get(key, len(index)) + 10)) / 3
        kinds = [repeated, repeated and " or " in question, key in index, key in ("yes", "no"), key[:1].isdigit()]
        return [*map(float, kinds), key.count(" "), commonness]


def _candidates(scores: Mapping[str, Scores], row: int) -> dict[str, str]:
    """Each proposed answer by its key: inflected as the first pretrained model likes it, with a graph's capitals."""
    spellings: dict[str, list[str]] = {}
    for part in scores.values():
        for text in part.proposals(row, PROPOSALS):
            spellings.setdefault(answer_key(text), []).append(text)
    fluent = [part.answers[row] for part in scores.values() if part.judge]
    liked = {answer_key(text): text for answers in reversed(fluent) for text in answers}
    chosen = {key: liked.get(key, texts[0]) for key, texts in spellings.items()}
    return {key: min(t for t in (text, *spellings[key]) if t.lower() == text.lower()) for key, text in chosen.items()}
