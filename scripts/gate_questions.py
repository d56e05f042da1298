"""The questions on which the shipped gates are fitted, and which the shipped branches therefore never see."""

import csv
from pathlib import Path

from knowsight.datasets.catalog import training_examples
from knowsight.datasets.downloads import coco_photos
from knowsight.datasets.example import Example, percentile

FRESH = Path(__file__).with_name("fresh_questions.tsv")
"""Model-written questions and answers on COCO photos that are in neither OK-VQA nor A-OKVQA. SmolVLM has
memorised OK-VQA's training questions, so those cannot show how far to trust it."""
OKVQA, AOKVQA = 1250, 400


def gate_questions(data: Path) -> list[Example]:
    """The fresh questions, and each data set's questions on the photos of the lowest percentiles."""
    photos = coco_photos(data, "okvqa")
    with FRESH.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]
    examples = [
        Example(f"fresh-{at}", question, f"coco:{photo}", photos.get(int(photo)), answers=tuple(answers.split("|")) * 2)
        for at, (photo, question, answers) in enumerate(rows)
    ]
    for name, count in (("okvqa", OKVQA), ("aokvqa", AOKVQA)):
        usable = [e for e in training_examples(name, data) if e.photo and not (e.extra or {}).get("difficult")]
        examples += sorted(usable, key=lambda example: percentile(example.photo_id))[:count]
    return [example for example in examples if example.photo]
