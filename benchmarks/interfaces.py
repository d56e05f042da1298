"""Seconds for every command, and its Python and HTTP forms, on a small input and on ten times as much.

interfaces.py [NAME...] runs the named jobs only. A job's cost should grow no faster than its input. Python and
HTTP are timed with the model loaded; commands from start to exit. Run it on an idle machine.
"""

import contextlib
import io
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from common import data_folder
from PIL import Image
from server import post, serving
from speed import seconds
from typer.main import get_command

from knowsight import Knowsight
from knowsight.app.main import app
from knowsight.datasets.catalog import read
from knowsight.models.folder import SHIPPED

MODEL = "fast"
PHOTO, QUESTION = Path(__file__).parents[1] / "examples" / "coffee.jpg", "Which country is this drink from?"


def write(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def photo(folder, scale):
    """4 or 40 megapixels, and new to the model each time."""
    width = int((5.33e6 * scale) ** 0.5) + random.randrange(40)
    Image.open(PHOTO).resize((width, width * 3 // 4)).save(folder / "photo.jpg", quality=90)
    return folder / "photo.jpg"


def table(folder, scale):
    """400 or 4,000 rows."""
    rows = (f"A{n},Object {n},Maker {n % 97},Room {n % 31},{n % 400}.50" for n in range(400 * scale))
    return write(folder / "table.csv", ["id,name,maker,location,price", *rows])


def triples(folder, scale):
    """50,000 or 500,000 facts."""
    rows = (
        f"thing {n % (9001 * scale)}\tRelation{n % 30}\tthing {n * 7 % 40009}\t{n % 9 + 1}"
        for n in range(50_000 * scale)
    )
    return write(folder / "triples.tsv", ["head\trelation\ttail\tweight", *rows])


def graph(folder, scale):
    in_python(["facts", "build", triples(folder, scale), "--background", "--out", folder / "graph"])
    return folder / "graph"


def questions(folder, count, name="questions.jsonl", split="test"):
    examples = [example for example in read("okvqa", data_folder(), split) if example.photo][:count]
    rows = ({"id": e.id, "image": str(e.photo), "question": e.question, "answers": e.answers} for e in examples)
    return write(folder / name, map(json.dumps, rows))


def predictions(folder, scale):
    examples = read("okvqa", data_folder(), "test")[: 500 * scale]
    return write(folder / "predictions.jsonl", (json.dumps({"id": e.id, "answer": "dog"}) for e in examples))


def new_photos(folder, scale):
    for n in range(4 * scale):
        Image.open(PHOTO).rotate(random.uniform(0, 20)).save(folder / f"{n}.jpg")
    return folder


def okvqa(count):
    return ["--dataset", "okvqa", "--data", data_folder(), "--limit", count]


JOBS = {
    "ask": lambda at, n: ["ask", photo(at, n), QUESTION, "--model", MODEL],
    "ask --facts": lambda at, n: ["ask", PHOTO, "Who made A7?", "--facts", table(at, n), "--model", MODEL],
    "predict": lambda at, n: ["predict", questions(at, 4 * n), "--out", at / "out", "--model", MODEL],
    "facts check": lambda at, n: ["facts", "check", table(at, n)],
    "facts build": lambda at, n: ["facts", "build", triples(at, n), "--background", "--out", at / "out"],
    "facts show": lambda at, n: ["facts", "show", "thing 7", "--facts", graph(at, n)],
    "score": lambda at, n: ["score", "okvqa", predictions(at, n), "--data", data_folder()],
    "evaluate": lambda at, n: ["evaluate", "labels", *okvqa(50 * n)],
    "compare": lambda at, n: ["compare", "labels", SHIPPED / "labels", *okvqa(20 * n)],
    "extract": lambda at, n: ["extract", new_photos(at, n)],
    "train": lambda at, n: [
        *("train", "labels", "--dataset", "own", "--data", questions(at, 100 * n, "train.jsonl", "train").parent),
        *("--out", at / "out", "--set", "epochs=1"),
    ],
    "presets": lambda at, n: ["presets"],
}


def in_python(arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        get_command(app).main(list(map(str, arguments)), standalone_mode=False)


def as_command(arguments):
    subprocess.run([sys.executable, "-m", "knowsight", *map(str, arguments)], check=True, capture_output=True)


def report(job, form, make, run):
    times = []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            times.append(round(seconds(run, make(Path(folder), scale)), 3))
    print(json.dumps({"job": job, "form": form, "small": times[0], "tenfold": times[1]}), flush=True)


def main(names):
    guide = Knowsight.load(MODEL)
    guide.ask(PHOTO, QUESTION)
    for job in names or JOBS:
        report(job, "command", JOBS[job], as_command)
        if not job.startswith("ask"):
            report(job, "python", JOBS[job], in_python)
    if not names or "ask" in names:
        report("ask", "python", photo, lambda path: guide.ask(path, QUESTION))
        report("ask --facts", "python", table, lambda path: guide.with_facts([path]).ask(PHOTO, "Who made A7?"))
        with serving(MODEL) as (client, _):
            post(client, PHOTO, QUESTION)
            report("ask", "http", photo, lambda path: post(client, path, QUESTION).raise_for_status())
            report(
                "ask --facts",
                "http",
                table,
                lambda path: post(client, PHOTO, "Who made A7?", path.read_bytes()).raise_for_status(),
            )


if __name__ == "__main__":
    main(sys.argv[1:])
