"""The pair of files that VQAv2 and OK-VQA share: one of questions and one of annotations."""

from collections.abc import Mapping
from pathlib import Path
from sys import intern
from typing import Any

from knowsight.datasets.downloads import Download, layout
from knowsight.datasets.example import Example
from knowsight.datasets.json_rows import listed
from knowsight.errors import KnowsightError


def read_pair(
    questions: Download,
    annotations: Download | None,
    photos: Mapping[int, Path],
    labels: Mapping[int, tuple[str, ...]],
    *,
    category: str = "answer_type",
    category_names: Mapping[str, str] | None = None,
) -> list[Example]:
    """`answers` are in natural words. Where the file has stemmed ones too, those are in `extra["stemmed"]`."""
    notes: dict[int, tuple[tuple[str, ...], str, Any]] = {}
    with layout(annotations, "a VQA annotations file"):
        for row in listed(annotations, "annotations") if annotations else ():
            kind, votes = intern(str(row.get(category, ""))), row["answers"]
            answers, extra = tuple([intern(vote["answer"]) for vote in votes]), None
            if votes and "raw_answer" in votes[0]:
                answers, extra = tuple(intern(vote["raw_answer"]) for vote in votes), {"stemmed": answers}
            notes[int(row["question_id"])] = answers, (category_names or {}).get(kind, kind), extra
    examples = []
    with layout(questions, "a VQA questions file"):
        for row in listed(questions, "questions"):
            number, photo, question = int(row["question_id"]), int(row["image_id"]), intern(row["question"])
            if annotations and number not in notes:
                raise KnowsightError(f"{annotations} has no answers to question {number} of {questions}")
            answers, kind, extra = notes.get(number, ((), "", None))
            seen = intern(f"coco:{photo}"), photos.get(photo), labels.get(photo)
            examples.append(Example(number, question, *seen, answers, category=kind, extra=extra))
    return examples
