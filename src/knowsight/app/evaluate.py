"""`score` and `evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from knowsight.app import options
from knowsight.explanation.plain import printable

_DATASET = "okvqa, aokvqa, fvqa, vqav2, gqa or own."
Split = Annotated[str | None, Option(metavar="NAME", help="By default, the split that is usually reported.")]


def score(
    dataset: Annotated[str, Argument(help=_DATASET)],
    predictions: Annotated[Path, Argument(help="An official results file, or the lines from `predict`.")],
    data: options.Data,
    split: Split = None,
    results: Annotated[Path | None, Option(metavar="FILE", help="Also write the official results file.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score any system's predictions by a data set's official metrics."""
    from knowsight.evaluation import score as scoring

    _print(scoring.score(dataset, predictions, data, split, results, overwrite), as_json)


def evaluate(
    model: Annotated[str, Argument(metavar="NAME_OR_DIR", help="default, fast, labels, or a folder from `train`.")],
    dataset: Annotated[str, Option(help=_DATASET)],
    data: options.Data,
    split: Split = None,
    facts: options.Facts = None,
    photos: options.Photos = None,
    embedded: Annotated[bool, Option(help="Whether the embedded graph is used.")] = True,
    graph: Annotated[bool, Option(help="Whether the model's own graphs are used, or only --facts.")] = True,
    shuffle: Annotated[int | None, Option(min=0, metavar="SEED", help="Shuffle each graph, as a control.")] = None,
    with_photos: Annotated[bool, Option("--with-photos", help="Only questions whose photo is on disk.")] = False,
    limit: Annotated[int | None, Option(min=1, help="A fixed random sample of this many questions.")] = None,
    explanations: Annotated[bool, Option("--explanations", help="Also measure the cited facts' fidelity.")] = False,
    batch_size: Annotated[int, Option(min=1)] = 16,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write scores, predictions, results and plots.")] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Run a model over a data set and score it."""
    from knowsight.evaluation.score import Benchmark

    benchmark = Benchmark.open(dataset, data, split)

    from knowsight.answerer import Knowsight
    from knowsight.evaluation import evaluate as evaluation

    settings = evaluation.Settings(
        tuple(map(str, facts or ())), embedded, graph, shuffle, with_photos, limit, explanations, batch_size
    )
    if result := evaluation.evaluate(Knowsight.load(model, photos=photos), benchmark, settings, out, overwrite):
        _print({**result, "model": model}, as_json)


def _print(result: dict[str, Any], as_json: bool) -> None:
    from knowsight.evaluation.score import describe

    if as_json:
        print(json.dumps(result))
        return
    print(*map(printable, describe(result).splitlines()), sep="\n")
    if "explanations" in result:
        from knowsight.explanation import fidelity

        print(fidelity.describe(result["explanations"]))
