"""The `knowsight` command. Each command imports what it needs when it runs, so that `--help` is immediate."""

import sys
from importlib import import_module
from importlib.util import find_spec

import typer

from knowsight.errors import KnowsightError
from knowsight.explanation.plain import printable

app = typer.Typer(
    help="Answer a question about a photo, and show the facts that produced the answer.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for module, names in dict(
    ask="ask predict",
    serve="serve",
    train="train presets",
    evaluate="evaluate score",
    compare="compare",
    extract="extract",
    reproduce="reproduce",
).items():
    if find_spec(f"knowsight.app.{module}"):
        for name in names.split():
            app.command()(getattr(import_module(f"knowsight.app.{module}"), name))
if find_spec("knowsight.app.facts"):
    app.add_typer(import_module("knowsight.app.facts").app, name="facts")


def main() -> None:
    """A user's mistake, or the system's refusal, ends in one line and a non-zero status."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="knowsight")
    except KnowsightError as error:
        sys.exit(f"error: {printable(str(error))}")
    except OSError as error:
        sys.exit(printable(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"))
