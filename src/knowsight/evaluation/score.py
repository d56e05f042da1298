"""Score predictions against a data set's references."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import Any, Self

from knowsight.datasets import catalog
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.evaluation.calibration import calibration
from knowsight.evaluation.predictions import Prediction, read_predictions
from knowsight.evaluation.scorer import Scorer
from knowsight.files import atomic, refuse_existing


@dataclass(frozen=True)
class Benchmark:
    """One split of a data set, with its metrics."""

    name: str
    split: str
    examples: list[Example]
    scorer: Scorer

    @classmethod
    def open(cls, name: str, data: Path | str, split: str | None = None) -> Self:
        entry, data = catalog.dataset(name), Path(data)
        split = entry.split(data, split)
        module, _, scorer = entry.scorer.partition(":")
        make = getattr(import_module(f"knowsight.evaluation.{module}"), scorer)
        return cls(entry.name, split, entry.reader.read(data, split), make(data, split))

    def score(self, predictions: Sequence[Prediction]) -> "Scored":
        """Pair predictions with their questions. One for an unknown question, or a second for one, is refused."""
        waiting = {str(example.id): example for example in self.examples}
        examples: list[Example] = []
        for prediction in predictions:
            if (example := waiting.pop(str(prediction.id), None)) is None:
                if any(str(done.id) == str(prediction.id) for done in examples):
                    raise KnowsightError(f"there are two predictions for question {prediction.id}")
                raise KnowsightError(f"question {prediction.id} is not in the {self.split} split of {self.name}")
            examples.append(example)
        if not examples:
            raise KnowsightError("there are no predictions to score")
        return Scored(self, examples, [replace(p, id=e.id) for p, e in zip(predictions, examples, strict=True)])


@dataclass(frozen=True)
class Scored:
    """Questions and their predictions, in parallel."""

    benchmark: Benchmark
    examples: list[Example]
    predictions: list[Prediction]

    @cached_property
    def credits(self) -> list[dict[str, float]]:
        """What each prediction earns under each metric; nothing where the references are withheld."""
        pairs = zip(self.examples, self.predictions, strict=True)
        return [self.benchmark.scorer.credits(*pair) if pair[0].answers else {} for pair in pairs]

    @cached_property
    def confidences(self) -> tuple[list[float], list[float]]:
        """The confidences that were given, and the credit that each of those answers earned."""
        pairs = zip(self.predictions, self.credits, strict=True)
        given = [(p.confidence, c["accuracy"]) for p, c in pairs if p.confidence is not None and "accuracy" in c]
        return [sure for sure, _ in given], [earned for _, earned in given]

    def to_dict(self) -> dict[str, Any]:
        """Percentages, with what they were measured on."""
        metrics, categories = defaultdict(list), defaultdict(list)
        for example, credits in zip(self.examples, self.credits, strict=True):
            for name, credit in credits.items():
                metrics[name].append(credit)
            if example.category and "accuracy" in credits:
                categories[example.category].append(credits["accuracy"])
        benchmark = self.benchmark
        result = {
            "accuracy": None,
            **{name: _percent(credits) for name, credits in metrics.items()},
            **(benchmark.scorer.summary(self.examples, self.predictions) if metrics else {}),
            "metric": benchmark.scorer.metric,
            "dataset": benchmark.name,
            "split": benchmark.split,
            "questions": len(self.examples),
            "questions_in_split": len(benchmark.examples),
            "subset": len(self.examples) < len(benchmark.examples),
            "unanswered": sum(not (p.answer or p.choice) for p in self.predictions),
            "categories": {
                name: {"accuracy": _percent(credits), "questions": len(credits)}
                for name, credits in sorted(categories.items())
            },
        }
        return result | ({"calibration": calibration(*self.confidences)} if self.confidences[0] else {})

    def results(self) -> Any:
        """The official results file, as JSON values."""
        return self.benchmark.scorer.results(self.predictions)


def score(
    name: str,
    predictions: Path | str,
    data: Path | str,
    split: str | None = None,
    results: Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a results file, or the lines from `predict`. Questions that it leaves out are not counted.

    `results` is where to write the official results file.
    """
    benchmark = Benchmark.open(name, data, split)
    if not (results or any(example.answers for example in benchmark.examples)):
        raise KnowsightError(f"the {benchmark.split} split of {benchmark.name} comes without answers to score against")
    scored = benchmark.score(read_predictions(Path(predictions)))
    if results:
        refuse_existing(results, overwrite)
        with atomic(results) as draft:
            draft.write_text(json.dumps(scored.results()) + "\n", encoding="utf-8")
    return scored.to_dict()


def describe(result: Mapping[str, Any]) -> str:
    """A result as indented text, under a line that says what was measured."""
    part = f" (a subset of the {result['questions_in_split']:,})" if result["subset"] else ""
    title = f"{result['dataset']} {result['split']}, {result['questions']:,} questions{part}: {result['metric']}"
    said = ("dataset", "split", "questions", "questions_in_split", "subset", "metric", "settings", "explanations")
    rows = list(_rows({key: value for key, value in result.items() if key not in said}, ""))
    width = max(len(name) for name, _ in rows)
    return "\n".join([title, *(f"{name:<{width}}  {value}".rstrip() for name, value in rows)])


def _rows(tree: Mapping[str, Any], indent: str) -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        name = indent + str(key).replace("_", " ")
        if isinstance(value, Mapping) and (not indent or any(isinstance(item, Mapping) for item in value.values())):
            yield from [(name, ""), *_rows(value, indent + "  ")] if value else ()
        else:
            yield name, _shown(value)


def _shown(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{str(key).replace('_', ' ')}: {_shown(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "; ".join(map(_shown, value)) or "none"
    return f"{value:.2f}" if isinstance(value, float) else "none" if value is None else str(value)


def _percent(credits: Sequence[float]) -> float:
    return round(100 * fmean(credits), 2)
