"""The questions on which the shipped models are trained.

The gzipped files beside this one are model-written:

    gate_questions.tsv, photo_questions.tsv  written with the photo in sight
    label_questions.tsv                      written from a photo's labels and one of its OK-VQA training questions
    moved_questions.tsv                      OK-VQA training questions, by id, answered anew for a like photo
"""

import csv
import gzip
from dataclasses import replace
from pathlib import Path

from knowsight.datasets.catalog import training_examples
from knowsight.datasets.downloads import coco_photos
from knowsight.datasets.example import MODEL_WRITTEN, Example, percentile

GATE_OKVQA, GATE_AOKVQA = 1250, 400
KEPT_BACK = 72
"""A-OKVQA's photos from this percentile on are in no training, so that benchmarks/carry_over.py can measure on them."""


def table(name: str) -> list[dict[str, str]]:
    """The rows of NAME.gz beside this file."""
    with gzip.open(Path(__file__).with_name(f"{name}.gz"), "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def _rows(name: str) -> list[tuple[int, str, list[str]]]:
    rows = (row.values() for row in table(name))
    return [(int(photo), question, answers.split("|")) for photo, question, answers in rows]


def _on_photos(data: Path, name: str) -> list[Example]:
    """Questions that were written with the photo in sight."""
    photos = coco_photos(data, "okvqa")
    return [
        Example(f"{name}-{at}", text, f"coco:{photo}", photos[photo], answers=tuple(answers), origin=MODEL_WRITTEN)
        for at, (photo, text, answers) in enumerate(_rows(name))
        if photo in photos
    ]


def _votes(answers: list[str] | tuple[str, ...]) -> tuple[str, ...]:
    """Ranked answers as references: full credit for the first, and some for the others."""
    return (*[answers[0]] * 4, *answers[1:] * 2)


def _kept_back(data: Path) -> set[str]:
    return {e.photo_id for e in training_examples("aokvqa", data) if e.photo and percentile(e.photo_id) >= KEPT_BACK}


def gate_questions(data: Path) -> list[Example]:
    """Each data set's questions on the photos of the lowest percentiles, and fresh ones on photos in neither.

    SmolVLM has memorised OK-VQA's training questions, so those cannot show how far to trust it.
    """
    examples = [replace(e, answers=e.answers * 2) for e in _on_photos(data, "gate_questions.tsv")]
    for name, count in (("okvqa", GATE_OKVQA), ("aokvqa", GATE_AOKVQA)):
        usable = [e for e in training_examples(name, data) if e.photo and not (e.extra or {}).get("difficult")]
        examples += sorted(usable, key=lambda example: percentile(example.photo_id))[:count]
    kept = _kept_back(data)
    return [example for example in examples if example.photo_id not in kept]


def branch_questions(data: Path) -> list[Example]:
    """OK-VQA and A-OKVQA train, and further questions on their photos and others, less the gates' photos."""
    examples = training_examples("okvqa+aokvqa", data)
    by_photo = {example.photo_id: example for example in examples if example.labels}
    for at, (photo, question, answers) in enumerate(_rows("label_questions.tsv")):
        known = by_photo[f"coco:{photo}"]
        examples.append(
            replace(known, id=f"label-{at}", question=question, answers=_votes(answers), origin=MODEL_WRITTEN)
        )
    examples += [replace(e, answers=_votes(e.answers)) for e in _on_photos(data, "photo_questions.tsv")]
    asked, photos = {str(example.id): example.question for example in examples}, coco_photos(data, "okvqa")
    examples += [
        Example(
            f"moved-{at}", asked[number], f"coco:{photo}", photos[photo], answers=_votes(answers), origin=MODEL_WRITTEN
        )
        for at, (photo, number, answers) in enumerate(_rows("moved_questions.tsv"))
        if photo in photos
    ]
    held = {example.photo_id for example in gate_questions(data)} | _kept_back(data)
    return [example for example in examples if example.photo_id not in held]
