"""The gated paper's table 2 on VQAv2 and GQA, beside a baseline that sees only the question.

Finished trainings in --out are reused, so the same command carries on.
"""

import argparse
import json
import multiprocessing
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from common import data_folder

from knowsight import Knowsight
from knowsight.datasets.catalog import training_examples
from knowsight.evaluation import gates
from knowsight.evaluation.bootstrap import interval
from knowsight.evaluation.predictions import Prediction
from knowsight.evaluation.score import Benchmark
from knowsight.knowledge.view import Knowledge
from knowsight.models.presets import recipe
from knowsight.training.trainer import train

MODELS = {"question-only": "question", "xnm": "xnm", "coattention": "coattention", "xnm-coattention": "xnm"}
"""Each preset, and its branch that reads the inputs."""
GATED = "xnm-coattention"


def run(dataset, preset, seed, options):
    """Each test question's credit, and the gate's table."""
    settings = {"size": options.size, "seed": seed, f"{MODELS[preset]}.inputs.word_vectors": options.word_vectors}
    if options.regions and preset != "question-only":
        settings[f"{MODELS[preset]}.inputs.regions"] = options.regions
    folder = options.out / f"{dataset}-{preset}-{seed}"
    train(recipe(preset, settings), training_examples(dataset, data_folder()), folder, knowledge=Knowledge(()))
    guide, benchmark = Knowsight.load(folder), Benchmark.open(dataset, data_folder())
    examples, answers = benchmark.examples, []
    for start in range(0, len(examples), 64):
        answers += guide.answer([guide.query(example) for example in examples[start : start + 64]])
    scored = benchmark.score([Prediction(e.id, answer.answer) for e, answer in zip(examples, answers, strict=True)])
    photos = [example.photo_id for example in examples]
    return photos, [credits["accuracy"] for credits in scored.credits], gates.report(examples, answers)


def by_photo(photos, values):
    """A percentage and its 95% interval. Photos are resampled, since questions on one photo are not independent."""
    groups = defaultdict(list)
    for photo, value in zip(photos, values, strict=True):
        groups[photo].append(value)
    mean = np.mean(values)
    _, low, high = interval(
        [mean + (sum(group) - mean * len(group)) * len(groups) / len(values) for group in groups.values()]
    )
    return [round(100 * float(value), 1) for value in (mean, low, high)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/gated"))
    parser.add_argument("--datasets", nargs="+", default=["gqa", "vqav2"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--size", default="small")
    parser.add_argument("--regions", help="a source of regions other than the detector")
    parser.add_argument("--word-vectors", default="encoder")
    parser.add_argument("--jobs", type=int, default=1, help="trainings side by side")
    options = parser.parse_args()
    seeds = range(options.seeds)
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = {key: pool.submit(run, *key, options) for key in product(options.datasets, reversed(MODELS), seeds)}
    for dataset in options.datasets:
        photos = runs[dataset, GATED, 0].result()[0]
        credits = {model: np.array([runs[dataset, model, seed].result()[1] for seed in seeds]) for model in MODELS}
        for model, earned in credits.items():
            row = {"dataset": dataset, "model": model, "accuracy": by_photo(photos, earned.mean(0))}
            row["seeds"] = (100 * earned.mean(1)).round(1).tolist()
            if model == GATED:
                row["gate"] = [runs[dataset, model, seed].result()[2]["preferred"] for seed in seeds]
            else:
                row["gated_minus_this"] = by_photo(photos, (credits[GATED] - earned).mean(0))
            print(json.dumps(row))


if __name__ == "__main__":
    main()
