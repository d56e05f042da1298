"""`reproduce`."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from knowsight.app import options
from knowsight.errors import require_extra


def reproduce(
    table: Annotated[int, Argument(help="4 (the models) or 5 (the ablations).")],
    data: options.Data,
    out: Annotated[Path, Option(metavar="DIR", help="Where each run's model is kept.")],
    track: Annotated[
        Literal["photos", "labels", "both"], Option(help="With both, the photo runs start from the label runs.")
    ] = "photos",
    seeds: Annotated[int, Option(min=1, help="How many times each row is trained.")] = 1,
    facts: options.Facts = None,
    embedded: Annotated[bool, Option(help="Whether the embedded graph is used.")] = True,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="For every run, such as size=small. Repeatable.")
    ] = None,
    photo_settings: Annotated[
        list[str] | None, Option("--photo-set", metavar="KEY=VALUE", help="For the photo runs only. Repeatable.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Train and score a table of the KRISP-GAT thesis on OK-VQA. The same command carries on an interrupted run."""
    require_extra("train")
    from knowsight import distributed
    from knowsight.evaluation import thesis
    from knowsight.knowledge.load import load_knowledge

    plan = thesis.Plan(
        table, track, seeds, *(dict(map(options.setting, given or ())) for given in (settings, photo_settings))
    )
    results = thesis.reproduce(plan, data, out, load_knowledge(facts or (), embedded))
    if distributed.rank() == 0:
        print(json.dumps(results) if as_json else thesis.describe(results))
