"""The `knowsight` command. Each command imports what it needs when it runs, so that `--help` is immediate."""

import gc
import os
import sys

import typer

from knowsight.app import ask, compare, evaluate, extract, facts, reproduce, serve, train
from knowsight.errors import KnowsightError
from knowsight.explanation.plain import printable

app = typer.Typer(
    help="Answer a question about a photo, and show the facts that produced the answer.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    ask.ask,
    ask.predict,
    serve.serve,
    train.presets,
    train.train,
    evaluate.evaluate,
    evaluate.score,
    compare.compare,
    extract.extract,
    reproduce.reproduce,
):
    app.command()(command)
app.add_typer(facts.app, name="facts")


def main() -> None:
    """A user's mistake, or the system's refusal, ends in one line and a non-zero status."""
    # Waiting threads otherwise spin for milliseconds, which makes two commands at once ten times slower.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # Importing PyTorch makes a million lasting objects. Collecting seldom, and not at exit, saves a fifth of `ask`.
    gc.set_threshold(200_000)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="knowsight")
    except KnowsightError as error:
        sys.exit(f"error: {printable(str(error))}")
    except OSError as error:
        sys.exit(printable(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"))
    finally:
        gc.freeze()
