"""Run a model over a data set's split, and report its scores with all that they depend on."""

import json
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from knowsight import devices, distributed
from knowsight.answer import Alternative, Answer
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError, require_extra
from knowsight.evaluation import gates
from knowsight.evaluation.calibration import plot_coverage
from knowsight.evaluation.comparison import askable
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.reach import reach
from knowsight.evaluation.score import Benchmark, Scored
from knowsight.files import atomic, refuse_existing
from knowsight.knowledge.embedded import embedded_graph
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.pruning import shuffle
from knowsight.knowledge.view import Knowledge
from knowsight.progress import track

if TYPE_CHECKING:
    from knowsight.answerer import Knowsight


@dataclass(frozen=True)
class Settings:
    """How an evaluation departs from asking the model, as it was loaded, every question that it can take."""

    facts: tuple[str, ...] = ()
    """Files or built folders to add."""
    embedded: bool = True
    """False leaves the embedded graph out."""
    own_graphs: bool = True
    """False leaves out every graph that the model was trained with, so that only `facts` remain."""
    shuffle: int | None = None
    """A seed with which to shuffle each graph."""
    with_photos: bool = False
    """Only the questions whose photo is on disk."""
    limit: int | None = None
    """A fixed random sample of this many questions."""
    explanations: bool = False
    batch_size: int = 16


def evaluate(
    guide: "Knowsight",
    benchmark: Benchmark,
    settings: Settings | None = None,
    out: Path | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """The scores as JSON values. The folder `out` gets them too, with the predictions, the results file and plots.

    Under torchrun each process answers its share; the first reports and writes, and the others return nothing.
    """
    settings = settings or Settings()
    if out:
        require_extra("train")
        refuse_existing(out, overwrite)
    guide = _with_graphs(guide, settings)
    if settings.explanations and not any(branch.uses_graph for branch in guide.model.branches.values()):
        raise KnowsightError("--explanations needs a model that cites facts, and this one has no graph")
    examples, skipped = _questions(guide, benchmark, settings)

    mine, rows = distributed.share(examples), []
    for start in track(range(0, len(mine), settings.batch_size), "Batches of questions"):
        batch = mine[start : start + settings.batch_size]
        rows += _rows(guide, batch)
    rows = distributed.gather(rows)
    if distributed.rank():
        return {}

    scored = benchmark.score(list(map(Prediction.from_line, rows)))
    result = scored.to_dict() | {
        "skipped": skipped,
        "decided_by_facts": round(100 * fmean(row["decided_by"] == "facts" for row in rows), 2),
        "graph": _graph(guide, examples, rows),
        "settings": {
            **asdict(settings),
            "model": guide.stored.fingerprint,
            "precision": str(devices.precision()),
            "recipe": guide.model.recipe.model_dump(mode="json"),
        },
    }
    if len(guide.model.branches) > 1:
        result["gate"] = gates.report(examples, list(map(_answer, rows)), out)
    if settings.explanations:
        from knowsight.explanation.fidelity import measure_explanations

        result["explanations"] = measure_explanations(guide.model, examples, guide.query)
    if out:
        _write(out, result, scored, rows)
    return result


def _with_graphs(guide: "Knowsight", settings: Settings) -> "Knowsight":
    """A view of the model that reads the graphs asked for."""
    fixed = any(isinstance(getattr(branch, "graph", None), Graph) for branch in guide.model.branches.values())
    if fixed and not (settings.embedded and settings.own_graphs and settings.shuffle is None):
        raise KnowsightError("this model's graph is built into it: train another on the graph that you want to compare")
    graphs = guide.stored.knowledge.graphs if settings.own_graphs else ()
    graphs = tuple(graph for graph in graphs if settings.embedded or graph.fingerprint != embedded_graph().fingerprint)
    guide = guide.with_knowledge(Knowledge(graphs)).with_facts(settings.facts)
    if settings.shuffle is None:
        return guide
    shuffled = tuple(shuffle(graph, settings.shuffle) for graph in guide.stored.knowledge.graphs)
    return guide.with_knowledge(Knowledge(shuffled))


def _questions(guide: "Knowsight", benchmark: Benchmark, settings: Settings) -> tuple[list[Example], int]:
    """The questions to ask, and how many the model cannot take."""
    wanted = [example for example in benchmark.examples if example.photo or not settings.with_photos]
    examples = askable(wanted, guide)
    skipped = len(wanted) - len(examples)
    if settings.limit is not None and settings.limit < len(examples):
        examples = [examples[at] for at in sorted(random.Random(0).sample(range(len(examples)), settings.limit))]
    return examples, skipped


def _rows(guide: "Knowsight", examples: Sequence[Example]) -> list[dict[str, Any]]:
    """Lines as `predict` writes them. A question with choices is asked a second time, among those."""
    queries = list(map(guide.query, examples))
    answers = guide.answer(queries)
    rows = [{"id": example.id, **answer.to_dict()} for example, answer in zip(examples, answers, strict=True)]
    among = [at for at, example in enumerate(examples) if example.choices]
    picks = guide.model.answer([replace(queries[at], choices=examples[at].choices) for at in among])
    for at, pick in zip(among, picks, strict=True):
        rows[at]["multiple_choice"] = pick.answer or _nearest(answers[at].answer or "", examples[at].choices)
    return rows


def _nearest(answer: str, choices: Sequence[str]) -> str:
    """For a model that can score none of the choices: the one closest in meaning to its own answer."""
    from knowsight.pretrained.minilm import text_encoder

    vectors = text_encoder().embed([answer, *choices])
    return choices[int((vectors[1:] @ vectors[0]).argmax())]


def _answer(row: dict[str, Any]) -> Answer:
    """The parts of an answer that show the gate's work."""
    proposals = {name: tuple(Alternative(**one) for one in some) for name, some in row["branch_answers"].items()}
    plain = {key: row[key] for key in ("answer", "confidence", "status", "decided_by", "branches", "question")}
    return Answer(**plain, branch_answers=proposals)


def _graph(guide: "Knowsight", examples: Sequence[Example], rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    knowledge = guide.knowledge
    embedded = set(embedded_graph().origins)
    origins = (origin for graph in knowledge.graphs for origin in graph.origins)
    record: dict[str, Any] = {
        "facts": len(knowledge),
        "sources": list(dict.fromkeys("embedded" if origin in embedded else origin for origin in origins)),
        "fingerprint": knowledge.fingerprint,
        "own_facts": bool(guide.facts),
    }
    if len(knowledge) and all(example.answers for example in examples):
        seen = (
            guide.query(example).scene.labels or [symbol["concept"] for symbol in row["seen"]]
            for example, row in zip(examples, rows, strict=True)
        )
        record["reach"] = reach(examples, seen, knowledge)
    return record


def _write(out: Path, result: dict[str, Any], scored: Scored, rows: Sequence[dict[str, Any]]) -> None:
    """scores.json comes last, so a folder that has it is whole."""
    (out / "scores.json").unlink(missing_ok=True)
    if scored.confidences[0]:
        with atomic(out / "coverage.png") as draft:
            plot_coverage(*scored.confidences, draft)
    for name, text in {
        "predictions.jsonl": "\n".join(map(json.dumps, rows)),
        "results.json": json.dumps(scored.results()),
        "scores.json": json.dumps(result, indent=1),
    }.items():
        with atomic(out / name) as draft:
            draft.write_text(text + "\n", encoding="utf-8")
