"""FVQA, with its facts mixed into the public ones: fvqa.py WORK_DIR [--model NAME].

By default `labels` is trained and tested on each of the five splits, from the given concept labels. With `--model`,
a model that was not trained on FVQA answers the questions that have photos, from their pixels.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

from common import data_folder

from knowsight import Knowsight
from knowsight.datasets.catalog import training_examples
from knowsight.evaluation.evaluate import Settings, evaluate
from knowsight.evaluation.score import Benchmark
from knowsight.knowledge.folder import build_folder
from knowsight.knowledge.load import load_knowledge
from knowsight.models.presets import recipe
from knowsight.training.trainer import train

METRICS = ("accuracy", "top3", "supporting_fact", "supporting_fact_when_right")
SETTINGS = {  # chosen on the validation part of the first split
    "epochs": 3,
    "batch_size": 32,
    "fusion_questions": 400,
    "paths.continued": 0,
    "paths.forward_facts": 64,
    "paths.backward_facts": 24,
    "paths.dropout": 0.3,
    "paths.invented": 0.2,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("work", type=Path)
parser.add_argument("--splits", type=int, nargs="+", default=range(5))
parser.add_argument("--model")
parser.add_argument("--limit", type=int, help="with --model, a fixed sample of this many questions")
arguments = parser.parse_args()

data, graph = data_folder(), arguments.work / "graph"
build_folder([*sorted(data.glob("knowledge/*.tsv.gz")), data / "fvqa/supporting_facts.tsv"], graph, overwrite=True)
if arguments.model:
    settings = Settings(facts=(str(graph),), with_photos=True, limit=arguments.limit)
    result = evaluate(Knowsight.load(arguments.model), Benchmark.open("fvqa", data, "all"), settings)
    print(json.dumps({name: result.get(name) for name in ("questions", *METRICS)}))
else:
    results = []
    for split in arguments.splits:
        model, examples = arguments.work / f"labels-{split}", training_examples(f"fvqa:train{split}", data)
        train(recipe("labels", SETTINGS), examples, model, knowledge=load_knowledge([graph], embedded=False))
        results.append(evaluate(Knowsight.load(model), Benchmark.open("fvqa", data, f"test{split}")))
        print(json.dumps({"split": split, **{name: results[-1][name] for name in METRICS}}), flush=True)
    for name in METRICS:
        values = [result[name] for result in results]
        print(f"{name}: mean {fmean(values):.1f}, from {min(values):.1f} to {max(values):.1f}")
