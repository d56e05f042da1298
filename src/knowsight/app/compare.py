"""`compare`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from knowsight.app import options
from knowsight.app.evaluate import Split
from knowsight.app.serve import MaybeData
from knowsight.errors import KnowsightError

Model = Annotated[str, Argument(metavar="NAME_OR_DIR", help="default, fast, labels, or a folder from `train`.")]


def compare(
    first: Model,
    second: Model,
    photo: Annotated[Path | None, Argument(help="A photo, unless there is a --dataset.")] = None,
    question: Annotated[str | None, Argument(help="A question about that photo.")] = None,
    target: Annotated[list[str] | None, Option(metavar="ANSWER", help="A right answer to it. Repeatable.")] = None,
    dataset: Annotated[str | None, Option(help="Compare over this data set, with --data.")] = None,
    data: MaybeData = None,
    split: Split = None,
    question_id: Annotated[str | None, Option("--id", help="Only this question of the data set, in full.")] = None,
    limit: Annotated[int | None, Option(min=1, help="A fixed random sample of this many questions.")] = None,
    facts: options.Facts = None,
    as_json: options.Json = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write one question's comparison as a page.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Set two models side by side, on one question or over a data set."""
    from knowsight.evaluation.score import Benchmark
    from knowsight.files import atomic, refuse_existing, refuse_inputs
    from knowsight.perception.photos import Photo
    from knowsight.questions import check_question

    if first == second:
        raise KnowsightError(f"both models are {first}: name two different ones")
    example = None
    if dataset and data and not (photo or target):
        benchmark = Benchmark.open(dataset, data, split)
        if question_id is not None:
            example = next((one for one in benchmark.examples if str(one.id) == question_id), None)
            if example is None:
                raise KnowsightError(f"question {question_id} is not in the {benchmark.split} split of {dataset}")
        elif html:
            raise KnowsightError("--html shows one question: choose it with --id")
    elif photo and question is not None and not (dataset or data or split or question_id or limit):
        picture, question = Photo(photo).checked(), check_question(question)
    else:
        raise KnowsightError("give either PHOTO and QUESTION (and --target), or --dataset and --data (and --id)")
    if html:
        refuse_inputs(html, [*([photo] if photo else ()), *(facts or ())])
        refuse_existing(html, overwrite)

    from knowsight.answerer import Knowsight
    from knowsight.evaluation import comparison

    guides = {name: Knowsight.load(name, facts) for name in (first, second)}
    if photo and question:
        compared = comparison.compare_photo(guides, picture, question, target or ())
    elif example:
        compared = comparison.compare_example(guides, example)
    else:
        if result := comparison.compare_over(guides, benchmark, limit):
            print(json.dumps(result) if as_json else comparison.describe(result))
        return
    if html:
        with atomic(html) as draft:
            draft.write_text(compared.to_html(), encoding="utf-8")
    print(json.dumps(compared.to_dict()) if as_json else compared)
