"""FVQA's top-1 and top-3 accuracy, and how often the cited fact is the labelled supporting fact."""

from knowsight.answer import Triple
from knowsight.datasets.example import Example
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.scorer import Scorer
from knowsight.text import answer_key, concept_key


class Fvqa(Scorer):
    metric = "top-1 accuracy, apart from case, articles and plurals"

    def credits(self, example: Example, prediction: Prediction) -> dict[str, float]:
        """`supporting_fact`: the strongest path holds the labelled fact, with the same ends and the same relation."""
        right = [concept_key(text) == concept_key(example.answers[0]) for text in prediction.ranked[:3]]
        credits = {"accuracy": float(right[0])}
        if prediction.natural:
            credits["top3"] = float(any(right))
        if prediction.cited is not None and example.extra and example.extra["fact"]:
            credits["supporting_fact"] = float(_key(example.extra["fact"]) in map(_key, prediction.cited))
            if right[0]:
                credits["supporting_fact_when_right"] = credits["supporting_fact"]
        return credits


def _key(fact: Triple) -> tuple[str, ...]:
    return tuple(map(answer_key, fact))
