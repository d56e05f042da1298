"""`ask` and `predict`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from knowsight.app import options


def ask(
    photo: Annotated[Path, Argument(help="A photo: JPEG, PNG, HEIC, WebP and more.")],
    question: Annotated[str, Argument(help="A question in English.")],
    facts: options.Facts = None,
    photos: options.Photos = None,
    without: Annotated[
        list[str] | None, Option(metavar="HEAD|RELATION|TAIL", help="Switch a fact off. Repeatable.")
    ] = None,
    about: Annotated[str | None, Option(metavar="ID", help="The id of the row that the photo shows.")] = None,
    facts_only: options.FactsOnly = False,
    model: options.ModelName = "default",
    as_json: options.Json = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write the explanation as one page.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Answer a question about a photo, and show the facts behind the answer."""
    from knowsight.explanation.plain import describe
    from knowsight.files import atomic, refuse_existing, refuse_inputs
    from knowsight.perception.photos import Photo
    from knowsight.questions import check_question, parse_triple

    question, removed = check_question(question), [parse_triple(fact) for fact in without or ()]
    picture = Photo(photo).checked()
    if html:
        refuse_inputs(html, [photo, *(facts or ())])
        refuse_existing(html, overwrite or html.suffix.lower() in (".html", ".htm"))

    from knowsight.answerer import Knowsight

    guide = Knowsight.load(model, facts, photos)
    answer = guide.ask(picture, question, without=removed, about=about, facts_only=facts_only)
    if html:
        with atomic(html) as draft:
            draft.write_text(answer.to_html(), encoding="utf-8")
    print(json.dumps(answer.to_dict()) if as_json else describe(answer))


def predict(
    questions: Annotated[Path, Argument(help='JSON lines of {"id", "image", "question"}.')],
    out: Annotated[Path, Option(metavar="FILE", help="Where the answers go, one JSON line each.")],
    facts: options.Facts = None,
    photos: options.Photos = None,
    facts_only: options.FactsOnly = False,
    model: options.ModelName = "default",
) -> None:
    """Answer a file of questions. The same command carries on an interrupted run."""
    from knowsight import distributed
    from knowsight.answerer import Knowsight
    from knowsight.batch import predict_file
    from knowsight.files import refuse_inputs

    refuse_inputs(out, facts or ())
    answered, failed = predict_file(Knowsight.load(model, facts, photos), questions, out, facts_only=facts_only)
    if failed:
        if distributed.rank() == 0:
            print(f"error: {failed:,} of {answered + failed:,} rows failed; {out} gives each cause", file=sys.stderr)
        raise Exit(1)
