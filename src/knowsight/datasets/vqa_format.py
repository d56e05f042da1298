"""The pair of files that VQAv2 and OK-VQA share: one of questions and one of annotations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from knowsight.datasets.downloads import Download, layout, texts
from knowsight.datasets.example import Example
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
    notes: dict[int, dict[str, Any]] = {}
    with layout(annotations, "a VQA annotations file"):
        for row in annotations.json()["annotations"] if annotations else ():
            kind = str(row.get(category, ""))
            scored = texts([vote["answer"] for vote in row["answers"]])
            natural = texts([vote.get("raw_answer", vote["answer"]) for vote in row["answers"]])
            stemmed = any("raw_answer" in vote for vote in row["answers"])
            notes[int(row["question_id"])] = {
                "answers": natural,
                "category": (category_names or {}).get(kind, kind),
                "extra": {"stemmed": scored} if stemmed else None,
            }
    examples = []
    with layout(questions, "a VQA questions file"):
        for row in questions.json()["questions"]:
            number, photo = int(row["question_id"]), int(row["image_id"])
            if annotations and number not in notes:
                raise KnowsightError(f"{annotations} has no answers to question {number} of {questions}")
            [question] = texts([row["question"]])
            known = notes.get(number, {})
            examples.append(Example(number, question, f"coco:{photo}", photos.get(photo), labels.get(photo), **known))
    return examples
