"""A-OKVQA's two official metrics."""

from collections.abc import Sequence
from typing import Any

from knowsight.datasets.example import Example
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.scorer import Scorer


class AOkVqa(Scorer):
    metric = "A-OKVQA direct answer accuracy"

    def credits(self, example: Example, prediction: Prediction) -> dict[str, float]:
        """Direct answer: min(1, matches / 3) on exact strings, except on rows marked difficult."""
        assert example.extra is not None
        credits = {}
        only_choice = prediction.choice is not None and not (prediction.answer or prediction.natural)
        if not (example.extra["difficult"] or only_choice):
            credits["accuracy"] = min(1.0, example.answers.count(_direct(prediction)) / 3)
        if prediction.choice is not None:
            credits["multiple_choice"] = float(prediction.choice == example.extra["choice"])
        return credits

    def results(self, predictions: Sequence[Prediction]) -> Any:
        return {
            prediction.id: {"direct_answer": _direct(prediction)}
            | ({} if prediction.choice is None else {"multiple_choice": prediction.choice})
            for prediction in predictions
        }


def _direct(prediction: Prediction) -> str:
    """The references are all in lower case."""
    return prediction.answer.lower() if prediction.natural else prediction.answer
