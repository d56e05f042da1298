"""The official VQA metric (Antol et al. 2015), which scores VQAv2 and OK-VQA."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from knowsight.datasets.example import Example
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.scorer import Scorer

_MARKS = frozenset(';/[]"{}()=+\\_-><@`,?!')
_THOUSANDS = re.compile(r"\d,\d")
_PERIOD = re.compile(r"\.(?!\d)")
NUMBERS = {word: str(n) for n, word in enumerate("zero one two three four five six seven eight nine ten".split())}
_WORDS = {**NUMBERS, "none": "0", "a": "", "an": "", "the": ""}
_CONTRACTED = """ain't aren't can't could've couldn't didn't doesn't don't hadn't hasn't haven't he'd he's how'd how'll
    how's isn't it'd it'll ma'am mightn't might've mustn't must've needn't not've o'clock oughtn't shan't should've
    shouldn't somebody'll somebody's someone'd someone'll someone's something'd something'll that's there'd there're
    there's they'd they'll they're they've 'twas wasn't we've weren't what'll what're what's what've when's where'd
    where's where've who'd who'll who's who've why'll why're why's won't would've wouldn't y'all you'd you'll you're
    you've couldn't've hadn't've he'd've it'd've mightn't've she'd've shouldn't've somebody'd've someone'd've
    something'd've there'd've they'd've we'd've who'd've wouldn't've y'all'll y'all'd've you'd've 'ow's'at""".split()
_APOSTROPHES = {
    word[:at] + word[at + 1 :]: word for word in _CONTRACTED for at, mark in enumerate(word) if mark == "'"
} | {"somebody'd": "somebodyd"}


@lru_cache(maxsize=1 << 16)
def normalise(answer: str) -> str:
    """Lower case, without punctuation or articles, with digits for small numbers and apostrophes put back."""
    answer = _trimmed(answer)
    thousands, present = _THOUSANDS.search(answer), _MARKS.intersection(answer)
    marks = {ord(mark): "" if thousands or f"{mark} " in answer or f" {mark}" in answer else " " for mark in present}
    words = (_WORDS.get(word, word) for word in _PERIOD.sub("", answer.translate(marks)).lower().split())
    return " ".join(_APOSTROPHES.get(word, word) for word in words if word)


def vqa_credits(answer: str, references: Sequence[str]) -> dict[str, float]:
    """`accuracy` is the mean, over the ways to leave one reference out, of min(1, matches / 3).

    `thesis_eq13` is min(1, matches / 3) over them all, which reads about a point higher. As in the official code,
    answers are normalised only where the references differ.
    """
    answer, references = _trimmed(answer), [_trimmed(reference) for reference in references]
    if len(set(references)) > 1:
        answer, references = normalise(answer), [normalise(reference) for reference in references]
    matches = references.count(answer)
    left_out = [min(1, (matches - (reference == answer)) / 3) for reference in references]
    return {"accuracy": sum(left_out) / len(references), "thesis_eq13": min(1, matches / 3)}


def _trimmed(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


class Vqa(Scorer):
    metric = "official VQA accuracy"

    def official(self, prediction: Prediction) -> str:
        """The answer as it goes into the results file."""
        return normalise(prediction.answer) if prediction.natural else prediction.answer

    def credits(self, example: Example, prediction: Prediction) -> dict[str, float]:
        return vqa_credits(self.official(prediction), example.answers)

    def results(self, predictions: Sequence[Prediction]) -> Any:
        return [{"question_id": prediction.id, "answer": self.official(prediction)} for prediction in predictions]
