"""OK-VQA is scored on stemmed answers, so answers in natural words are stemmed as its training answers were."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import chain

from knowsight.datasets import okvqa
from knowsight.datasets.example import Example
from knowsight.evaluation.lemma import lemma, lemma_credit
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.vqa import Vqa, normalise, vqa_credits


class Stems:
    """From a natural answer to OK-VQA's form: as the whole answer was stemmed in train, else word by word."""

    def __init__(self, examples: Iterable[Example]) -> None:
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        pairs = (zip(example.answers, stemmed_answers(example), strict=True) for example in examples)
        for (natural, stemmed), count in Counter(chain.from_iterable(pairs)).items():
            votes[normalise(natural)][stemmed] += count
        word_votes: dict[str, Counter[str]] = defaultdict(Counter)
        for natural, forms in votes.items():
            for stemmed, count in forms.items():
                if len(natural.split()) == len(stems := normalise(stemmed).split()):
                    for word, stem in zip(natural.split(), stems, strict=True):
                        word_votes[word][stem] += count
        self.answers = {natural: forms.most_common(1)[0][0] for natural, forms in votes.items()}
        self.words = {word: stems.most_common(1)[0][0] for word, stems in word_votes.items()}
        self.words = {stem: stem for stem in self.words.values()} | self.words

    def __call__(self, answer: str) -> str:
        answer = normalise(answer)
        if answer in self.answers:
            return self.answers[answer]
        return " ".join(self.words.get(word) or (lemma(word) if word.isalpha() else word) for word in answer.split())


def stemmed_answers(example: Example) -> tuple[str, ...]:
    return example.extra["stemmed"] if example.extra else example.answers


class OkVqa(Vqa):
    metric = "official VQA accuracy on stemmed answers"

    @cached_property
    def stems(self) -> Stems:
        if "train" in okvqa.splits(self.data):
            return Stems(okvqa.read(self.data, "train"))
        print(f"{self.data} has no training files to learn stems from, so scores read lower.", file=sys.stderr)
        return Stems([])

    def official(self, prediction: Prediction) -> str:
        return self.stems(prediction.answer) if prediction.natural and prediction.answer else prediction.answer

    def credits(self, example: Example, prediction: Prediction) -> dict[str, float]:
        official = vqa_credits(self.official(prediction), stemmed_answers(example))
        return {**official, "lemma": lemma_credit(prediction.answer, example.answers)}
