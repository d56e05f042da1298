"""Two models on the same questions of a data set."""

import random
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

from knowsight import distributed
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.evaluation.bootstrap import interval
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.score import Benchmark
from knowsight.explanation.cases import Case, Comparison
from knowsight.explanation.columns import table
from knowsight.explanation.fidelity import changed
from knowsight.explanation.hops import wrongness
from knowsight.models.base import Query
from knowsight.perception.photos import Photo, PhotoSource
from knowsight.perception.scene import Scene
from knowsight.progress import track
from knowsight.questions import check_question

if TYPE_CHECKING:
    from knowsight.answerer import Knowsight

_LISTED = 10


def askable(examples: Sequence[Example], *guides: "Knowsight") -> list[Example]:
    """The questions that all of these models can take: with a photo on disk, or with what stands in for one."""
    configs = [config for guide in guides for config in guide.model.recipe.branches.values()]
    kept = [example for example in examples if example.photo or all(config.takes(example) for config in configs)]
    if not kept:
        raise KnowsightError("no question asked for has its photo on disk: unpack the photos in or beside --data")
    return kept


def compare_photo(
    guides: Mapping[str, "Knowsight"], photo: PhotoSource | Photo, question: str, references: Sequence[str] = ()
) -> Comparison:
    """The case studies of a question about a photo."""
    scene, question = Scene(photo if isinstance(photo, Photo) else Photo(photo)), check_question(question)
    queries = {name: Query(question, scene, guide.knowledge) for name, guide in guides.items()}
    return Comparison({name: _study(guide, queries[name], references) for name, guide in guides.items()})


def compare_example(guides: Mapping[str, "Knowsight"], example: Example) -> Comparison:
    """The case studies of a data set's question."""
    return Comparison({name: _study(guide, guide.query(example), example.answers) for name, guide in guides.items()})


def compare_over(guides: Mapping[str, "Knowsight"], benchmark: Benchmark, limit: int | None = None) -> dict[str, Any]:
    """Both models' accuracy and wrongness, the paired difference, and a row for each question.

    Under torchrun each process takes its share, and all but the first return nothing.
    """
    examples = [example for example in askable(benchmark.examples, *guides.values()) if _counts(benchmark, example)]
    if not examples:
        raise KnowsightError(f"the {benchmark.split} split of {benchmark.name} has no reference answers")
    if limit is not None and limit < len(examples):
        examples = [examples[at] for at in sorted(random.Random(0).sample(range(len(examples)), limit))]
    rows = distributed.gather([_row(guides, benchmark, one) for one in track(distributed.share(examples), "Comparing")])
    if distributed.rank():
        return {}
    first, second = guides
    gains = [100 * (row["models"][second]["credit"] - row["models"][first]["credit"]) for row in rows]
    mean, low, high = interval(gains)
    return {
        "dataset": benchmark.name,
        "split": benchmark.split,
        "metric": benchmark.scorer.metric,
        "questions": len(rows),
        "models": {
            name: _summary([row["models"][name] for row in rows]) | {"better_on": sum(sign * g > 0 for g in gains)}
            for name, sign in ((first, -1), (second, 1))
        },
        "difference": {"mean": mean, "low": low, "high": high},
        "rows": rows,
    }


def describe(result: Mapping[str, Any]) -> str:
    """The result of `compare_over`, as text."""
    models, gain = result["models"], result["difference"]
    differing = [row for row in result["rows"] if row["differ"]]
    first, second = models
    rows = [(key.replace("_", " "), *(_shown(model[key]) for model in models.values())) for key in models[first]]
    listed = [
        (row["id"], row["question"], row["target"], *(one["answer"] for one in row["models"].values()))
        for row in differing[:_LISTED]
    ]
    return (
        f"{result['questions']:,} questions of {result['dataset']} {result['split']}; {result['metric']}\n\n"
        f"{table(('', *models), rows)}\n\n"
        f"{second} minus {first}: {gain['mean']:+.2f} points (95% interval {gain['low']:+.2f} to {gain['high']:+.2f})\n"
        f"They disagree on {len(differing):,} questions."
    ) + (f" --id ID opens one.\n\n{table(('id', 'question', 'target', *models), listed)}" if listed else "")


def _counts(benchmark: Benchmark, example: Example) -> bool:
    """Whether the data set's accuracy includes this question."""
    return bool(example.answers) and "accuracy" in benchmark.scorer.credits(example, Prediction(example.id, ""))


def _study(guide: "Knowsight", query: Query, references: Sequence[str]) -> Case:
    return Case.study(guide.model, query, references, guide.answer([query])[0])


def _row(guides: Mapping[str, "Knowsight"], benchmark: Benchmark, example: Example) -> dict[str, Any]:
    first, second = (cases := compare_example(guides, example).cases).values()
    models = {}
    for name, case in cases.items():
        prediction = Prediction.from_line({"id": example.id, **case.answer.to_dict()})
        models[name] = {
            "answer": case.answer.answer,
            "credit": benchmark.scorer.credits(example, prediction)["accuracy"],
            "decided_by": case.answer.decided_by,
            "hops": case.hops,
            "summed_attention": sum(one.summed_attention for one in case.networks.values()) if case.networks else None,
        }
    differ = changed(first.answer, second.answer)
    return {"id": example.id, "question": example.question, "target": first.target, "differ": differ, "models": models}


def _summary(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    def attention(right: bool) -> float | None:
        sums = [row["summed_attention"] for row in rows if (row["hops"] == 0) == right]
        return fmean(sums) if sums and None not in sums else None

    return {
        "accuracy": 100 * fmean(row["credit"] for row in rows),
        "percent_decided_by_facts": 100 * fmean(row["decided_by"] == "facts" for row in rows),
        **wrongness(row["hops"] for row in rows),
        "summed_attention_when_right": attention(True),
        "summed_attention_when_wrong": attention(False),
    }


def _shown(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
