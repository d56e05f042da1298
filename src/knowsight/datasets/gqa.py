"""GQA (Hudson and Manning 2019). A split is `NAME_balanced_questions.json`, else `NAME_questions.json`."""

import os
import re
from pathlib import Path
from sys import intern
from typing import Any

from knowsight.datasets.downloads import Download, find, folders, layout, texts
from knowsight.datasets.example import Example
from knowsight.datasets.json_rows import keyed

FILES = "testdev_balanced_questions.json and the like, or questions1.2.zip"
_ARCHIVE = "questions1.2.zip"
_ARCHIVED = {
    **{split: f"{split}_balanced_questions.json" for split in ("train", "val", "testdev", "test", "challenge")},
    **{split: f"{split}_questions.json" for split in ("val_all", "testdev_all", "test_all", "submission_all")},
}
_NAME = re.compile(r"(\w+?)(?:_balanced)?_questions\.json")
_STRUCTURES = {
    **{"query": "query", "choose": "choose", "verify": "verify", "exist": "verify"},
    **{"and": "logical", "or": "logical", "same": "compare", "different": "compare", "common": "compare"},
}


def places(data: Path) -> list[Path]:
    """The data set's folders, and those that unpacking its archives makes."""
    inner = ("", "questions", "questions1.2", "eval")
    return [root / name for root in folders(data, "gqa") for name in inner if (root / name).is_dir()]


def splits(data: Path) -> list[str]:
    return list(_files(data))


def read(data: Path, split: str) -> list[Example]:
    """The category is the structural type. Where a row has only its program, the last operation gives it."""
    file, photos = _files(data)[split], _photos(data)
    examples = []
    with layout(file, "a GQA questions file"):
        for key, row in keyed(file):
            question, *answers = texts([row["question"], *([row["answer"]] if "answer" in row else [])])
            image, extra = str(row["imageId"]), _for_metrics(row)
            last_operation = row.get("semanticStr", "").rpartition("->")[2].replace(":", " ").partition(" ")[0]
            examples.append(
                Example(
                    key,
                    question,
                    intern(f"gqa:{image}"),
                    photos.get(image),
                    answers=tuple(map(intern, answers)),
                    category=extra.get("structural") or _STRUCTURES.get(last_operation, ""),
                    extra=extra,
                )
            )
    return examples


def _for_metrics(row: dict[str, Any]) -> dict[str, Any]:
    """Only the fields that the row has."""
    extra: dict[str, Any] = {"balanced": bool(row.get("isBalanced", True))}
    if types := row.get("types"):
        extra |= {"structural": intern(types["structural"]), "detailed": intern(types.get("detailed", ""))}
    if group := (row.get("groups") or {}).get("global"):
        extra["group"] = intern(group)
    if "entailed" in row:
        extra["entailed"] = texts(row["entailed"])
    return extra


def _files(data: Path) -> dict[str, Download]:
    found: dict[str, Download] = {}
    for place in places(data):
        for path in sorted(place.glob("*_questions.json"), key=lambda path: ("_balanced" not in path.name, path.name)):
            if match := _NAME.fullmatch(path.name):
                found.setdefault(match[1], Download(path))
    archived = {split: find(places(data), name, _ARCHIVE) for split, name in _ARCHIVED.items()}
    return {split: file for split, file in archived.items() if file} | found


def _photos(data: Path) -> dict[str, Path]:
    photos: dict[str, Path] = {}
    for root in folders(data, "gqa"):
        for place in (root / "images", root / "images" / "images", root / "photos"):
            for name in os.listdir(place) if place.is_dir() else ():  # noqa: PTH208 (no Path for files passed over)
                photos.setdefault(name.rpartition(".")[0], place / name)
    return photos
