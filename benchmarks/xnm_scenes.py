"""Train `xnm` on generated scenes, then measure its answers and its last attention on scenes that it never saw."""

import argparse
import json
import os
import tempfile
from pathlib import Path
from statistics import fmean

import scenes

from knowsight import Knowsight
from knowsight.knowledge.view import Knowledge
from knowsight.models.presets import recipe
from knowsight.perception.regions import regions
from knowsight.perception.store import FeatureStore
from knowsight.training.trainer import train

SETTINGS = {
    "size": "small",
    "xnm.inputs.regions": scenes.SOURCE,
    "xnm.inputs.word_vectors": "random",
    "xnm.steps": 4,
    "weight_decay": 0.01,
    "xnm.dropout": 0,
    "epochs": 4,
    "xnm.exploring_epochs": 2.5,
    "validation_percent": 2,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=12_000)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["KNOWSIGHT_CACHE"] = folder
        fit, test = scenes.generate(options.scenes, 0, FeatureStore()), scenes.generate(1000, 1, FeatureStore())
        settings = SETTINGS | dict(setting.split("=", 1) for setting in options.set)
        train(recipe("xnm", settings), fit, Path(folder, "model"), knowledge=Knowledge(()))
        guide = Knowsight.load(Path(folder, "model"))
        queries = [guide.query(example) for example in test]
        answers = [answer for at in range(0, len(test), 100) for answer in guide.answer(queries[at : at + 100])]
        rows = []
        for example, query, answer in zip(test, queries, answers, strict=True):
            target = regions(query.scene, scenes.SOURCE).seen(example.extra["target"])
            attended = [region.box for region in answer.steps[-1].regions[:1]]
            rows.append((example.category, answer.answer in example.answers, attended == [target.box]))
    result = {"training_questions": len(fit), "test_questions": len(test)}
    for name, column in (("accuracy", 1), ("attention", 2)):
        result[name] = {
            kind: round(100 * fmean(row[column] for row in rows if kind in ("all", row[0])), 1)
            for kind in ("all", *scenes.KINDS)
        }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
