"""A-OKVQA (Schwenk et al. 2022). The answers of its test split are withheld."""

from pathlib import Path

from knowsight.datasets.downloads import Download, coco_labels, coco_photos, find, folders, layout, texts
from knowsight.datasets.example import Example

FILES = "aokvqa_v1p0_train.json and the like, or aokvqa_v1p0.tar.gz"


def splits(data: Path) -> list[str]:
    return [split for split in ("train", "val", "test") if _file(data, split)]


def read(data: Path, split: str) -> list[Example]:
    """`extra` holds the right `choice` (None in test) and whether the direct answer is marked `difficult`."""
    file = _file(data, split)
    photos, labels = coco_photos(data, "aokvqa"), coco_labels(data)
    examples = []
    with layout(file, "an A-OKVQA file"):
        for row in file.json() if file else ():
            photo, choices, right = int(row["image_id"]), texts(row["choices"]), row.get("correct_choice_idx")
            number, question = texts([row["question_id"], row["question"]])
            extra = {
                "choice": None if right is None else choices[right],
                "difficult": bool(row.get("difficult_direct_answer")),
            }
            answers = texts(row.get("direct_answers") or [])
            known = (photos.get(photo), labels.get(photo), answers, choices)
            examples.append(Example(number, question, f"coco:{photo}", *known, extra=extra))
    return examples


def _file(data: Path, split: str) -> Download | None:
    return find(folders(data, "aokvqa", "aokvqav1p0"), f"aokvqa_v1p0_{split}.json", "aokvqa_v1p0.tar.gz")
