"""The metric of a user's own questions."""

from dataclasses import replace

from knowsight.datasets.example import Example
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.scorer import Scorer
from knowsight.text import answer_key


class Own(Scorer):
    metric = "match apart from case and inflection; with four or more references, 0.3 a match"

    def credits(self, example: Example, prediction: Prediction) -> dict[str, float]:
        votes = replace(example, answers=tuple(map(answer_key, example.answers)))
        return {"accuracy": votes.credits().get(answer_key(prediction.answer), 0.0)}
