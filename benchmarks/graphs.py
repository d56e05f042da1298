"""Compare graphs on OK-VQA's labels track: graphs.py WORK_DIR [GRAPH...] [--reach-only] [--retrain].

For each graph it reports the one-hop reach on the test questions, and the official accuracy of the shipped `labels`
reading that graph. With --retrain, `labels` is trained with each graph; a second run carries on where one stopped.
"""

import argparse
import json
from pathlib import Path

from common import data_folder

from knowsight import Knowsight
from knowsight.datasets.catalog import training_examples
from knowsight.evaluation.evaluate import evaluate
from knowsight.evaluation.reach import reach
from knowsight.evaluation.score import Benchmark
from knowsight.knowledge.embedded import embedded_graph
from knowsight.knowledge.folder import build_folder
from knowsight.knowledge.pruning import shuffle
from knowsight.knowledge.view import Knowledge
from knowsight.models.presets import recipe
from knowsight.training.trainer import train

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("work", type=Path)
parser.add_argument("graphs", nargs="*", default=["embedded", "public", "both", "shuffled"])
parser.add_argument("--reach-only", action="store_true")
parser.add_argument("--retrain", action="store_true")
arguments = parser.parse_args()

data, embedded = data_folder(), embedded_graph()
[public] = build_folder(sorted(data.glob("knowledge/*.tsv.gz")), arguments.work / "public", overwrite=True).graphs
graphs = {"embedded": (embedded,), "public": (public,), "both": (embedded, public), "shuffled": (shuffle(embedded),)}
test = Benchmark.open("okvqa", data)
for name in arguments.graphs:
    knowledge = Knowledge(graphs[name])
    row = {"graph": name, "facts": len(knowledge), **reach(test.examples, (e.labels for e in test.examples), knowledge)}
    if not arguments.reach_only:
        model = arguments.work / f"labels-{name}" if arguments.retrain else "labels"
        if arguments.retrain:
            train(recipe("labels"), training_examples("okvqa", data), model, knowledge=knowledge)
        row["accuracy"] = evaluate(Knowsight.load(model).with_knowledge(knowledge), test)["accuracy"]
    print(json.dumps(row), flush=True)
