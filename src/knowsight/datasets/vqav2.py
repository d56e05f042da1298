"""VQAv2 (Goyal et al. 2017): the official files, or `fit` and `check` parts in the same layout."""

from pathlib import Path

from knowsight.datasets.downloads import Download, coco_labels, coco_photos, find, folders
from knowsight.datasets.example import Example
from knowsight.datasets.vqa_format import read_pair
from knowsight.errors import KnowsightError

FILES = "v2_OpenEnded_mscoco_val2014_questions.json and the like, or their zip files"
_OFFICIAL = {
    "train": ("train2014", "Train"),
    "val": ("val2014", "Val"),
    "test-dev": ("test-dev2015", "Test"),
    "test": ("test2015", "Test"),
}
_PARTS = ("fit", "check")


def splits(data: Path) -> list[str]:
    return [split for split in (*_OFFICIAL, *_PARTS) if _files(data, split)[0]]


def read(data: Path, split: str) -> list[Example]:
    """The test splits come without answers."""
    questions, annotations = _files(data, split)
    if not questions or not (annotations or split.startswith("test")):
        raise KnowsightError(f"{data} lacks the annotations that VQAv2's {split} split needs beside its questions")
    return read_pair(questions, annotations, coco_photos(data, "vqav2", "vqa"), coco_labels(data))


def _files(data: Path, split: str) -> tuple[Download | None, Download | None]:
    places = folders(data, "vqav2", "vqa")
    if split in _PARTS:
        return find(places, f"{split}_questions.json"), find(places, f"{split}_annotations.json")
    subtype, archive = _OFFICIAL[split]
    return (
        find(places, f"v2_OpenEnded_mscoco_{subtype}_questions.json", f"v2_Questions_{archive}_mscoco.zip"),
        find(places, f"v2_mscoco_{subtype}_annotations.json", f"v2_Annotations_{archive}_mscoco.zip"),
    )
