"""The questions on which the shipped models are trained. The two .tsv files beside this one are model-written."""

import csv
from dataclasses import replace
from pathlib import Path

from knowsight.datasets.catalog import training_examples
from knowsight.datasets.downloads import coco_photos
from knowsight.datasets.example import MODEL_WRITTEN, Example, percentile

GATE_OKVQA, GATE_AOKVQA = 1250, 400


def _rows(name: str) -> list[tuple[int, str, list[str]]]:
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]
    return [(int(photo), question, answers.split("|")) for photo, question, answers in rows]


def gate_questions(data: Path) -> list[Example]:
    """Each data set's questions on the photos of the lowest percentiles, and fresh ones on photos in neither.

    SmolVLM has memorised OK-VQA's training questions, so those cannot show how far to trust it.
    """
    photos = coco_photos(data, "okvqa")
    examples = [
        Example(
            f"fresh-{at}",
            question,
            f"coco:{photo}",
            photos.get(photo),
            answers=tuple(answers) * 2,
            origin=MODEL_WRITTEN,
        )
        for at, (photo, question, answers) in enumerate(_rows("gate_questions.tsv"))
    ]
    for name, count in (("okvqa", GATE_OKVQA), ("aokvqa", GATE_AOKVQA)):
        usable = [e for e in training_examples(name, data) if e.photo and not (e.extra or {}).get("difficult")]
        examples += sorted(usable, key=lambda example: percentile(example.photo_id))[:count]
    return [example for example in examples if example.photo]


def branch_questions(data: Path) -> list[Example]:
    """OK-VQA and A-OKVQA train and further questions on OK-VQA's training photos, less the gates' photos."""
    examples = training_examples("okvqa+aokvqa", data)
    by_photo = {example.photo_id: example for example in examples}
    for at, (photo, question, answers) in enumerate(_rows("extra_questions.tsv")):
        votes = (*[answers[0]] * 4, *answers[1:] * 2)
        examples.append(replace(by_photo[f"coco:{photo}"], id=f"extra-{at}", question=question, answers=votes))
    held = {example.photo_id for example in gate_questions(data)}
    return [example for example in examples if example.photo_id not in held]
