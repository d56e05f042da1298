"""The contract between a data set's metrics and the commands that report them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from knowsight.datasets.example import Example
from knowsight.evaluation.predictions import Prediction


class Scorer:
    """A data set's metrics, and the results file that its official tools read."""

    metric: ClassVar[str]
    """What `accuracy` means here. Every result records it."""

    def __init__(self, data: Path, split: str) -> None:
        self.data, self.split = data, split

    def credits(self, example: Example, prediction: Prediction) -> dict[str, float]:
        """What one prediction earns, 0 to 1, under `accuracy` and any further metrics.

        Each is reported as a percentage, over the questions that have it: leave out those that do not apply.
        """
        raise NotImplementedError

    def summary(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, Any]:
        """Further results that are no mean over questions. The two sequences are parallel."""
        return {}

    def results(self, predictions: Sequence[Prediction]) -> Any:
        """The official results file, as JSON values."""
        return [{"question_id": prediction.id, "answer": prediction.answer} for prediction in predictions]
