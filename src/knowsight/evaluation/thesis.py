"""Tables 4 and 5 of the KRISP-GAT thesis on OK-VQA: train every row for every seed, and compare the rows."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import stdev
from typing import Any, Literal

import numpy as np

from knowsight import devices, distributed
from knowsight.datasets.catalog import training_examples
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.evaluation.bootstrap import interval
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.score import Benchmark
from knowsight.explanation.columns import table
from knowsight.files import atomic, digest
from knowsight.knowledge.view import Knowledge
from knowsight.models import presets
from knowsight.models.folder import Stored
from knowsight.models.model import query_for
from knowsight.models.recipe import Recipe
from knowsight.perception.regions import detector_size
from knowsight.perception.store import FeatureStore
from knowsight.progress import track
from knowsight.training.trainer import train

Tracks = Literal["photos", "labels", "both"]
_BATCH = 32


@dataclass(frozen=True)
class Row:
    name: str
    preset: str
    published: float
    settings: Mapping[str, Any] = field(default_factory=dict)
    start: str | None = None
    """For a row that needs regions: the row of the labels track whose weights it starts from."""


def _ablation(number: int, inputs: str, published: float, start: str | None = None, implicit: bool = True) -> Row:
    settings: dict[str, Any] = {f"graph.{name}": name in inputs.split("+") for name in ("flags", "words", "z", "vf")}
    settings |= {} if implicit else {"visualbert": None}
    return Row(f"{number}-{inputs}{'' if implicit else '-alone'}", "krisp-gat", published, settings, start)


TABLES = {
    4: (
        Row("no-graph", "visualbert", 28.36),
        Row("gcn", "krisp-gcn", 31.27),
        Row("gcn-vf", "krisp-gcn-vf", 32.25, start="gcn"),
        Row("gcn-ms", "krisp-gcn-ms", 29.98, start="gcn"),
        Row("gat", "krisp-gat", 31.98),
        Row("gat-vf", "krisp-gat-vf", 31.14, start="gat"),
        Row("gat-ms", "krisp-gat-ms", 31.33, start="gat"),
        Row("rgcn", "krisp-rgcn", 32.31),
    ),
    5: (
        _ablation(1, "flags+words+z+vf", 31.32, "2-flags+words+z"),
        _ablation(2, "flags+words+z", 32.22),
        _ablation(3, "flags+words+vf", 30.90, "4-flags+words"),
        _ablation(4, "flags+words", 31.92),
        _ablation(5, "flags+z", 31.25),
        _ablation(6, "flags+vf", 29.55, "7-flags"),
        _ablation(7, "flags", 30.28),
        _ablation(8, "vf", 28.57, "11-no-graph"),
        _ablation(9, "z", 29.82),
        _ablation(10, "words", 29.89),
        Row("11-no-graph", "visualbert", 28.36),
        _ablation(12, "flags+words+vf", 11.07, "13-flags-alone", implicit=False),
        _ablation(13, "flags", 8.26, implicit=False),
    ),
}


@dataclass(frozen=True)
class Plan:
    """Which runs to make. `settings` hold for all; `photo_settings` only for those of the photo track."""

    table: int
    tracks: Tracks = "photos"
    seeds: int = 1
    settings: Mapping[str, Any] = field(default_factory=dict)
    photo_settings: Mapping[str, Any] = field(default_factory=dict)

    def runs(self) -> Iterator[tuple[str, Row, int, Recipe]]:
        """Track, row, seed and recipe, with each run after the one that it starts from."""
        if self.table not in TABLES:
            raise KnowsightError(f"the tables of results are 4 and 5, not {self.table}")
        for seed in range(self.seeds):
            for kind in ("labels", "photos") if self.tracks == "both" else (self.tracks,):
                for row in TABLES[self.table]:
                    if kind == "photos" or not row.start:
                        yield kind, row, seed, self._recipe(kind, row, seed)

    def _recipe(self, kind: str, row: Row, seed: int) -> Recipe:
        """A setting of `graph` holds for both graph networks, and is passed over in a row without that branch."""
        on_labels = {"visualbert.regions": None, "graph.symbols": "labels"}
        given = {**self.settings, **(on_labels if kind == "labels" else self.photo_settings), "seed": seed}
        given = {f"visual_{key}": value for key, value in given.items() if key.startswith("graph.")} | given
        recipe = presets.recipe(row.preset, {"size": given.pop("size", "paper"), **row.settings})
        absent = {"visualbert", "graph", "visual_graph"}.difference(recipe.branches)
        return recipe.with_settings({key: value for key, value in given.items() if key.split(".")[0] not in absent})


def reproduce(plan: Plan, data: Path, out: Path, knowledge: Knowledge) -> list[dict[str, Any]]:
    """One result for each track and row. Runs are kept in `out`, and the same call carries on where it stopped."""
    runs = list(plan.runs())
    examples, benchmark = training_examples("okvqa", data), Benchmark.open("okvqa", data)
    credits: dict[tuple[str, str], list[list[float]]] = {}
    for number, (kind, row, seed, recipe) in enumerate(runs, 1):
        print(f"Run {number} of {len(runs)}: {row.name} on {kind}, seed {seed}", file=sys.stderr)
        folder = out / f"{kind}-{row.name}-{seed}"
        start = out / f"labels-{row.start or row.name}-{seed}" if (plan.tracks, kind) == ("both", "photos") else None
        notes = {"preset": row.preset, "dataset": "okvqa"}
        stored = train(recipe, _on(kind, examples, recipe), folder, knowledge=knowledge, init_from=start, notes=notes)
        predictions = _predictions(stored, _on(kind, benchmark.examples, recipe), folder / "test.json")
        credits.setdefault((kind, row.name), []).append([c["accuracy"] for c in benchmark.score(predictions).credits])
    rows = {row.name: row for row in TABLES[plan.table]}
    bare = next(name for name, row in rows.items() if row.preset == "visualbert")
    results = []
    for (kind, name), seeds in credits.items():
        plain = rows[name].start
        others = {"over_no_graph": bare if name != bare else None, "over_plain": plain}
        earned = 100 * np.array(seeds)
        results.append(
            {"track": kind, "row": name, "questions": earned.shape[1], "published": rows[name].published}
            | {"accuracy": round(earned.mean(), 2), "seeds": earned.mean(1).round(2).tolist()}
            | {key: other and _gain(earned, 100 * np.array(credits[kind, other])) for key, other in others.items()}
        )
    return results


def describe(results: Sequence[Mapping[str, Any]]) -> str:
    def shown(gain: Sequence[float] | None) -> str:
        return "{:+.2f} ({:+.2f} to {:+.2f})".format(*gain) if gain else ""

    header = ("track", "row", "questions", "accuracy", "std", "over no graph (95%)", "over plain (95%)", "published")
    rows = (
        (
            *(result["track"], result["row"], result["questions"], f"{result['accuracy']:.2f}"),
            f"{stdev(result['seeds']):.2f}" if len(result["seeds"]) > 1 else "",
            *(shown(result["over_no_graph"]), shown(result["over_plain"]), f"{result['published']:.2f}"),
        )
        for result in results
    )
    return table(header, rows)


def _gain(earned: np.ndarray, other: np.ndarray) -> list[float]:
    """The paired difference of [seeds, questions] credits, with its 95% bootstrap interval over the questions."""
    return [round(value, 2) for value in interval((earned - other).mean(0))]


def _on(kind: str, examples: Sequence[Example], recipe: Recipe) -> list[Example]:
    """The questions of a track. Imported regions stand in for a photo."""
    if kind == "labels":
        found = [replace(example, photo=None) for example in examples if example.labels is not None]
    else:
        sources = [getattr(config, "regions", None) for config in recipe.branches.values()]
        imported = any(source and not detector_size(source) for source in sources)
        found = [example for example in examples if example.photo or imported]
    if not found:
        raise KnowsightError(f"the {kind} track needs OK-VQA's {kind} beside its questions, and there are none")
    return found


def _predictions(stored: Stored, examples: Sequence[Example], path: Path) -> list[Prediction]:
    """The model's best answers. They are kept at `path`, for as long as the model and the questions are the same."""
    key = digest(stored.fingerprint, [(example.id, example.question, example.labels) for example in examples])
    kept = json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
    distributed.barrier()
    if kept.get("key") != key:
        model, store, mine, answers = stored.model.to(devices.device()), FeatureStore(), distributed.share(examples), []
        for start in track(range(0, len(mine), _BATCH), "Answering the test questions"):
            queries = [query_for(one, model.recipe, stored.knowledge, store) for one in mine[start : start + _BATCH]]
            fused = model.run(queries).fused
            answers += [fused.top(row, 1)[0][0] for row in range(len(queries))]
        kept = {"key": key, "answers": distributed.gather(answers)}
        if distributed.rank() == 0:
            with atomic(path) as draft:
                draft.write_text(json.dumps(kept), encoding="utf-8")
    return [Prediction(example.id, answer) for example, answer in zip(examples, kept["answers"], strict=True)]
