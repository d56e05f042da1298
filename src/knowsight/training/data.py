"""Split a training set by photo, find its answers, and keep its prepared questions."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
from torch import Tensor

from knowsight.datasets.example import Example, percentile
from knowsight.errors import KnowsightError
from knowsight.knowledge.view import Knowledge
from knowsight.models.base import Credits, Vocabulary
from knowsight.models.recipe import Recipe, TrainingConfig
from knowsight.text import answer_key


@dataclass(frozen=True)
class Split:
    """No photo is on both sides."""

    fit: list[Example]
    held_out: list[Example]


def split(examples: Sequence[Example], recipe: Recipe) -> Split:
    """Hold out the photos of the lowest percentiles. Held-out questions are ones that the whole model can take."""
    answered = [example for example in examples if example.answers]
    complete = [example for example in answered if _complete(example, recipe)]
    if not complete:
        lacking = "answers" if not answered else "a photo on disk, labels or stored regions, as this model needs"
        raise KnowsightError(f"none of the {len(examples):,} training questions has {lacking}")
    config = recipe.training
    if not (config.epochs or config.max_steps):  # the branches come trained, so all questions go to the fusion
        return Split(complete, complete)
    places = sorted(percentile(example.photo_id) for example in complete)
    wanted = min(config.fusion_questions, int(0.7 * len(places)))
    limit = max(config.validation_percent, places[max(wanted - 1, 0)] + 1)
    held_out = [example for example in complete if percentile(example.photo_id) < limit]
    photos = {example.photo_id for example in held_out}
    fit = [
        example
        for example in (complete if "regions" in recipe.needs else answered)
        if example.photo_id not in photos and percentile(example.photo_id) >= config.validation_percent
    ]
    if not fit:
        raise KnowsightError("there are too few photos to hold some out for validation")
    return Split(fit, held_out)


def _complete(example: Example, recipe: Recipe) -> bool:
    if example.photo is not None:
        return True
    return all(config.takes(example) for config in recipe.branches.values())


def credits(example: Example) -> Credits:
    """The credit of each answer, with the votes of its spellings joined."""
    keys = tuple(map(answer_key, example.answers))
    return Example(example.id, "", "", answers=keys).credits()


def vocabulary(examples: Sequence[Example], config: TrainingConfig) -> Vocabulary:
    """The answers with enough votes, commonest first, each in its commonest spelling.

    A reference that stands alone counts as ten votes, like a unanimous answer in VQA.
    """
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        for answer in example.answers:
            spellings[answer_key(answer)][answer] += 10 if len(example.answers) < 4 else 1
    common = sorted((votes for votes in spellings.values() if votes.total() >= config.min_votes), key=Counter.total)
    if not common:
        raise KnowsightError(f"no answer has {config.min_votes} votes: lower min_votes with --set")
    return Vocabulary([votes.most_common(1)[0][0] for votes in reversed(common)][: config.max_answers])


class Prepared:
    """Questions by position, prepared on first use and kept while they fit a budget."""

    def __init__(self, examples: Sequence[Example], prepare: Callable[[Example], Any], gigabytes: float) -> None:
        self.examples = examples
        self._prepare = prepare
        self._room = gigabytes * 2**30
        self._kept: dict[int, tuple[Any, Credits]] = {}

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, position: int) -> tuple[Any, Credits]:
        if position in self._kept:
            return self._kept[position]
        example = self.examples[position]
        entry = self._prepare(example), credits(example)
        if self._room > 0:
            self._kept[position] = entry
            self._room -= _size(entry)
        return entry


def _size(value: Any) -> int:
    if isinstance(value, Tensor | np.ndarray):
        return value.nbytes + 200
    if is_dataclass(value) and not isinstance(value, Knowledge | type):
        value = [getattr(value, name) for name in value.__dataclass_fields__]
    elif isinstance(value, dict):
        value = list(value.values())
    return 64 + (sum(map(_size, value)) if isinstance(value, list | tuple) else 0)
