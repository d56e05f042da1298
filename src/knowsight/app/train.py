"""`train` and `presets`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from knowsight.app import options
from knowsight.errors import require_extra


def train(
    preset: Annotated[str, Argument(help="One of `knowsight presets`.")],
    dataset: Annotated[str, Option(help="A data set, or several joined by +, such as okvqa+aokvqa.")],
    data: options.Data,
    out: Annotated[Path, Option(metavar="DIR", help="The model folder to write.")],
    facts: options.Facts = None,
    embedded: Annotated[bool, Option(help="Whether the embedded graph is used.")] = True,
    init_from: Annotated[str | None, Option(metavar="NAME_OR_DIR", help="A model to start from.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as epochs=3 or size=small. Repeatable.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a preset. The same command carries on an interrupted run."""
    require_extra("train")
    from knowsight import distributed
    from knowsight.datasets.catalog import training_examples
    from knowsight.knowledge.load import load_knowledge
    from knowsight.models.presets import recipe
    from knowsight.training import trainer

    stored = trainer.train(
        recipe(preset, dict(map(options.setting, settings or ()))),
        training_examples(dataset, data),
        out,
        knowledge=load_knowledge(facts or (), embedded),
        init_from=init_from,
        overwrite=overwrite,
        notes={"preset": preset, "dataset": dataset},
    )
    if distributed.rank() == 0:
        print(json.dumps({"model": str(out), **stored.record}))


def presets(
    name: Annotated[str | None, Argument(help="Print this preset's settings, which --set can change.")] = None,
) -> None:
    """List the models that can be trained."""
    from knowsight.models import presets as known

    if name:
        print(known.recipe(name).model_dump_json(indent=2))
        return
    for preset, make in known.presets().items():
        print(f"{preset:<22} {(make.__doc__ or '').strip().splitlines()[0]}")
