"""Reproduce the shipped models: train_shipped.py DATA WORK [default] [fast] [labels].

DATA holds OK-VQA, A-OKVQA and their COCO photos. WORK takes the runs; the same command carries on after a stop.
"""

import sys
from pathlib import Path

from gate_questions import gate_questions

from knowsight.datasets.catalog import training_examples
from knowsight.models import folder
from knowsight.models.presets import recipe
from knowsight.training.trainer import train


def main(data: Path, work: Path, names: list[str]) -> None:
    examples = training_examples("okvqa+aokvqa", data)
    for name in names:
        if name == "labels":
            stored = train(recipe(name), examples, work / name, notes={"preset": name, "dataset": "okvqa+aokvqa"})
        else:
            gate = gate_questions(data)
            photos = {example.photo_id for example in gate}
            rest = [example for example in examples if example.photo_id not in photos]
            train(recipe("labels"), rest, work / "branches")
            notes = {"preset": name, "dataset": "okvqa+aokvqa, and model-written questions for the gate"}
            stored = train(recipe(name, {"epochs": 0}), gate, work / name, init_from=work / "branches", notes=notes)
        folder.save(stored.model, stored.knowledge, folder.SHIPPED / name, stored.record, half=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or ["labels", "fast", "default"])
