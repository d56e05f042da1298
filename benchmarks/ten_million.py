"""Build, open and ask a graph of ten million facts: ten_million.py WORK_DIR [--model NAME]...

The facts are synthetic, on two million concepts with skewed degrees. Each of ten things that are seen in the example
photos or named in the questions has 100,000 facts. A graph already in WORK_DIR is not built again.
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

from knowsight.files import atomic
from knowsight.knowledge.embedded import embedded_graph
from knowsight.knowledge.graph import Graph

FACTS, CONCEPTS, HUB_FACTS = 10_000_000, 2_000_000, 100_000
HUBS = ["cat", "tabby cat", "coffee", "espresso", "cup", "rocket", "astronaut", "animal", "drink", "country"]
QUESTIONS = [
    "What does this animal eat?",
    "Which country does this drink come from?",
    "What is this made of?",
    "Who invented this?",
    "Where would you find this?",
    "What is this used for?",
]


def write_facts(path: Path) -> None:
    random, embedded = np.random.default_rng(0), embedded_graph()
    known = [embedded.name(index) for index in range(len(embedded.ids))]
    pairs = random.integers(len(known), size=(CONCEPTS - len(known), 2)).tolist()
    names = np.array([*known, *(f"{known[one]} {known[other]}" for one, other in pairs)], object)
    relations = np.array(embedded.relations[:200], object)
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write("head\trelation\ttail\tweight\n")
        for block in range(FACTS // HUB_FACTS + 1):  # one block more makes up for facts that repeat
            heads, tails = names[(CONCEPTS * random.random((2, HUB_FACTS)) ** 2).astype(int)]
            heads = [HUBS[block]] * HUB_FACTS if block < len(HUBS) else heads
            weights = random.integers(1, 100, HUB_FACTS).tolist()
            rows = zip(heads, random.choice(relations, HUB_FACTS), tails, weights, strict=True)
            file.writelines("{}\t{}\t{}\t{}\n".format(*row) for row in rows)


def time_questions(model: str, graph: Path) -> None:
    """Each question comes with a photo that the model has not met, and goes to both graphs in turn."""
    from PIL import Image

    from knowsight import Knowsight

    small = Knowsight.load(model)
    guides = {"embedded": small, "ten million": small.with_facts([graph])}
    photos = [Image.open(path).convert("RGB") for path in sorted(Path(__file__).parents[1].glob("examples/*.jpg"))]
    times = {name: [] for name in guides}
    for question in QUESTIONS:
        for photo in photos:
            for name, guide in guides.items():
                fresh = photo.copy()
                fresh.putpixel((0, 0), (len(times[name]), len(name), 0))
                start = time.perf_counter()
                guide.ask(fresh, question)
                times[name].append(time.perf_counter() - start)
    before, after = map(median, times.values())
    print(f"{model}: a question takes {before:.3f} s, and {after:.3f} s with the graph: {after / before:.2f} times")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("work", type=Path)
parser.add_argument("--model", action="append", default=[])
arguments = parser.parse_args()
source, folder = arguments.work / "facts.tsv", arguments.work / "graph"
if not source.exists():
    write_facts(source)
if not folder.exists():
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("knowsight"), "facts", "build", source, "--out", folder], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu, peak = used.ru_utime + used.ru_stime, used.ru_maxrss / 2**20
    print(f"built in {time.perf_counter() - start:.0f} s ({cpu:.0f} s of CPU) and {peak:.1f} GB")
start = time.perf_counter()
print(f"opened {len(Graph.open(folder)):,} facts in {1000 * (time.perf_counter() - start):.0f} ms")
for name in arguments.model:
    time_questions(name, folder)
