"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from knowsight.errors import KnowsightError

ModelName = Annotated[
    str, Option("--model", metavar="NAME_OR_DIR", help="default, fast, labels, or a folder from `train`.")
]
Facts = Annotated[
    list[Path] | None,
    Option("--facts", metavar="FILE", help="A table of your own facts, or a folder from `facts build`. Repeatable."),
]
Photos = Annotated[
    Path | None, Option("--photos", metavar="DIR", help="Example photos whose file names hold the table's ids.")
]
FactsOnly = Annotated[bool, Option("--facts-only", help="Decline whatever your own facts do not answer.")]
Data = Annotated[Path, Option("--data", metavar="DIR", help="The data set's folder, or the folder that holds it.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is already there.")]


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise KnowsightError(f"--set takes KEY=VALUE, not {text!r}")
    return key.strip(), value.strip()
