"""Reproduce the shipped models: train_shipped.py DATA WORK [default] [fast] [labels].

DATA holds OK-VQA, A-OKVQA and their COCO photos. WORK takes the runs; the same command carries on after a stop.
"""

import sys
from pathlib import Path

from shipped_questions import branch_questions, gate_questions

from knowsight.datasets.catalog import training_examples
from knowsight.models import folder
from knowsight.models.presets import recipe
from knowsight.training.trainer import train

BRANCHES = {"min_votes": 12, "cache_gigabytes": 12, "precision": "bf16-mixed"}
TUNING = {"epochs": 2, "learning_rate": 4e-4, "learning_rates": {}}


def ship(name: str, data: Path, work: Path) -> None:
    """From the shared branches: tune them to OK-VQA for `labels`, or fit a gate over them for the others."""
    if name == "labels":
        plan, examples = recipe(name, TUNING), training_examples("okvqa", data)
    else:
        plan, examples = recipe(name, {"epochs": 0}), gate_questions(data)
    notes = {"preset": name, "dataset": "okvqa+aokvqa and model-written questions"}
    stored = train(plan, examples, work / name, init_from=work / "branches", notes=notes)
    folder.save(stored.model, stored.knowledge, folder.SHIPPED / name, stored.record, half=True)


if __name__ == "__main__":
    data, work = map(Path, sys.argv[1:3])
    train(recipe("labels", BRANCHES), branch_questions(data), work / "branches")
    for name in sys.argv[3:] or ["labels", "fast", "default"]:
        ship(name, data, work)
