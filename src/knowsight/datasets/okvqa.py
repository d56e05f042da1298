"""OK-VQA (Marino et al. 2019). Its test files are named val2014, and it has no validation split."""

from dataclasses import replace
from pathlib import Path

from knowsight.datasets.downloads import Download, coco_labels, coco_photos, find, folders
from knowsight.datasets.example import Example
from knowsight.datasets.vqa_format import read_pair
from knowsight.errors import KnowsightError

FILES = "OpenEnded_mscoco_val2014_questions.json and the like"
CATEGORIES = {
    "one": "vehicles and transportation",
    "two": "brands, companies and products",
    "three": "objects, material and clothing",
    "four": "sports and recreation",
    "five": "cooking and food",
    "six": "geography, history, language and culture",
    "seven": "people and everyday life",
    "eight": "plants and animals",
    "nine": "science and technology",
    "ten": "weather and climate",
}
_SUBTYPES = {"train": "train2014", "test": "val2014"}


def splits(data: Path) -> list[str]:
    return [split for split in _SUBTYPES if _questions(data, split)]


def read(data: Path, split: str) -> list[Example]:
    name = f"mscoco_{_SUBTYPES[split]}_annotations.json"
    questions, annotations = _questions(data, split), find(folders(data, "okvqa"), name)
    if not (questions and annotations):
        raise KnowsightError(f"{data} lacks {name}, which OK-VQA's {split} split needs beside its questions")
    photos, labels = coco_photos(data, "okvqa"), coco_labels(data)
    examples = read_pair(questions, annotations, photos, labels, category="question_type", category_names=CATEGORIES)
    return [replace(example, origin="okvqa:train") for example in examples] if split == "train" else examples


def _questions(data: Path, split: str) -> Download | None:
    return find(folders(data, "okvqa"), f"OpenEnded_mscoco_{_SUBTYPES[split]}_questions.json")
