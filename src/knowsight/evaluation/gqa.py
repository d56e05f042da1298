"""GQA's official metrics. Each counts the balanced questions only, and one whose fields are absent is None."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import fmean
from typing import Any

from knowsight.datasets import gqa
from knowsight.datasets.downloads import find, layout, texts
from knowsight.datasets.example import Example
from knowsight.datasets.json_rows import keyed
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.scorer import Scorer

_SHARED_ATTRIBUTES = ("color", "material", "shape")
"""The valid and plausible answers to "What do these have in common?", whatever the choices file says."""


class Gqa(Scorer):
    metric = "exact match on the balanced questions"

    def credits(self, example: Example, prediction: Prediction) -> dict[str, float]:
        fields, answer = example.extra or {}, _spelling(prediction)
        if not fields.get("balanced", True):
            return {}
        right = float(answer == example.answers[0])
        credits = {"accuracy": right}
        if "structural" in fields:
            credits["open" if fields["structural"] == "query" else "binary"] = right
        for metric, allowed in self._choices.get(str(example.id), {}).items():
            credits[metric] = float(
                answer in (_SHARED_ATTRIBUTES if "Common" in fields.get("detailed", "") else allowed)
            )
        return credits

    def summary(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, Any]:
        pairs = [
            (example, prediction) for example, prediction in zip(examples, predictions, strict=True) if example.answers
        ]
        answers = {str(example.id): _spelling(prediction) for example, prediction in pairs}
        right = {str(example.id): answers[str(example.id)] == example.answers[0] for example, _ in pairs}
        balanced = [example for example, _ in pairs if (example.extra or {}).get("balanced", True)]
        measured = {metric for pair in pairs for metric in self.credits(*pair)}
        absent = [metric for metric in ("binary", "open", "validity", "plausibility") if metric not in measured]
        result: dict[str, Any] = dict.fromkeys(absent)
        result |= {**_consistency(balanced, right), "distribution": _distribution(balanced, answers)}
        return {**result, "unavailable": [metric for metric, value in result.items() if value is None]}

    def results(self, predictions: Sequence[Prediction]) -> Any:
        return [{"questionId": str(prediction.id), "prediction": _spelling(prediction)} for prediction in predictions]

    @cached_property
    def _choices(self) -> dict[str, dict[str, tuple[str, ...]]]:
        """Each question's valid and plausible answers. Questions of one group share their lists."""
        file = find(gqa.places(self.data), f"{self.split.removesuffix('_all')}_choices.json")
        lists: dict[tuple[str, ...], tuple[str, ...]] = {}
        choices: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        with layout(file, "a GQA choices file"):
            for key, row in keyed(file) if file else ():
                for metric, allowed in (("validity", texts(row["valid"])), ("plausibility", texts(row["plausible"]))):
                    choices[key][metric] = lists.setdefault(allowed, allowed)
        return choices


def _spelling(prediction: Prediction) -> str:
    return prediction.answer.strip().lower() if prediction.natural else prediction.answer


def _consistency(balanced: Sequence[Example], right: Mapping[str, bool]) -> dict[str, Any]:
    """Over the questions answered rightly: the accuracy on those that they entail.

    The official figure needs an answer to every entailed question, which takes an `_all` split. Otherwise it is
    measured on those that were answered, and `consistency_coverage` gives their percentage.
    """
    entailed = [
        [other for other in (example.extra or {}).get("entailed", ()) if other != str(example.id)]
        for example in balanced
        if right[str(example.id)]
    ]
    answered = [found for others in entailed if (found := [right[other] for other in others if other in right])]
    if not answered:
        return {"consistency": None}
    return {
        "consistency": round(100 * fmean(map(fmean, answered)), 2),
        "consistency_coverage": round(100 * sum(map(len, answered)) / sum(map(len, entailed)), 2),
    }


def _distribution(balanced: Sequence[Example], answers: Mapping[str, str]) -> float | None:
    """The chi-square of predicted against true answers in each global group, weighted by its size, over 100."""
    true: defaultdict[str, Counter[str]] = defaultdict(Counter)
    predicted: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for example in balanced:
        if group := (example.extra or {}).get("group"):
            true[group][example.answers[0]] += 1
            predicted[group][answers[str(example.id)]] += 1
    squares = [
        sum((predicted[group][answer] - count) ** 2 / count for answer, count in counts.items())
        for group, counts in true.items()
    ]
    return round(fmean(squares, [counts.total() for counts in true.values()]) / 100, 2) if true else None
