"""FVQA (Wang et al. 2017): each question has one supporting fact, and there are five splits by photo."""

import re
from pathlib import Path
from typing import Any

from knowsight.answer import Triple
from knowsight.datasets.downloads import Download, coco_photos, find, folders, layout, texts
from knowsight.datasets.example import Example
from knowsight.knowledge.linking import STOP_WORDS
from knowsight.knowledge.sources.fvqa import released_fact, worded
from knowsight.text import words

FILES = "all_qs_dict_release.json and Name_Lists/"
PLACES = 5
"""How many of a photo's ten likeliest places become labels."""
_COCO = re.compile(r"COCO_\w+_(\d+)\.jpg")


def splits(data: Path) -> list[str]:
    """`train0` to `test4`, and `all`, for a model that was not trained on FVQA."""
    if not _file(data, "all_qs_dict_release.json"):
        return []
    names = (f"{part}{number}" for number in range(5) for part in ("train", "test"))
    return [*(name for name in names if _photo_list(data, name)), "all"]


def read(data: Path, split: str) -> list[Example]:
    """`extra["fact"]` is the supporting fact. Labels come from a `detected_concepts.json`, where there is one."""
    file, listed = _file(data, "all_qs_dict_release.json"), _photo_list(data, split) if split != "all" else None
    wanted = set(listed.read().decode("utf-8-sig", errors="replace").split()) if listed else None
    coco, labels = coco_photos(data, "fvqa"), _labels(data)
    photos = {path.name: path for place in _places(data) for path in (place / "images").glob("*")}
    facts, combined = (_json(data, f"all_{name}.json") for name in ("fact_triples_release", "qs_dict_release_combine"))
    examples = []
    with layout(file, "FVQA's questions"):
        for key, row in file.json().items() if file else ():
            name, question, answer = texts([row["img_file"], row["question"], row["answer"]])
            if wanted is None or name in wanted:
                number = int(match[1]) if (match := _COCO.fullmatch(name)) else None
                examples.append(
                    Example(
                        key,
                        question,
                        f"fvqa:{name}" if number is None else f"coco:{number}",
                        photos.get(name) or (None if number is None else coco.get(number)),
                        labels.get(name),
                        (re.sub(r"^(?:an?|the) ", "", answer.strip(" ."), flags=re.IGNORECASE),),
                        category=str(row.get("kb_source", "")),
                        extra={"fact": _fact(row, facts, combined.get(key))},
                    )
                )
    return examples


def _fact(row: Any, facts: Any, combined: Any) -> Triple | None:
    """The release names a fact by its id. A common copy of the questions spells it out instead."""
    if row["fact"] and row["fact"][0] in facts:
        return released_fact(facts[row["fact"][0]])
    if combined:
        head, relation, tail = texts(combined["fact"])
        return worded(head, relation, tail, row["fact_surface"] or "")
    return None


def _labels(data: Path) -> dict[str, tuple[str, ...]]:
    """Detected objects, the likeliest places, and then the single words of those and of dense captions."""
    labels = {}
    with layout("detected_concepts.json", "concepts by photo"):
        for photo, found in _json(data, "detected_concepts.json").items():
            things = [name for label in (*found["imagenet"], *found["coco"]) for name in label.split(" or ")]
            places = [name.partition("/")[0].replace("_", " ") for name, _ in found["places"][:PLACES]]
            captions = [caption.replace("<UNK>", "") for caption, _ in found.get("densecap", ())]
            said = words(" ".join([*things, *places[:2], *captions]))
            labels[photo] = tuple(dict.fromkeys([*things, *places, *(w for w in said if w not in STOP_WORDS)]))
    return labels


def _places(data: Path) -> list[Path]:
    return [place / inner for place in folders(data, "fvqa") for inner in ("", "new_dataset_release")]


def _file(data: Path, name: str) -> Download | None:
    return find(_places(data), name, "new_dataset_release.zip")


def _json(data: Path, name: str) -> Any:
    return file.json() if (file := find(_places(data), name)) else {}


def _photo_list(data: Path, split: str) -> Download | None:
    name = f"{split[:-1]}_list_{split[-1]}.txt"
    places = [place / "Name_Lists" for place in (*_places(data), data.parent)]
    return find(places, name) or _file(data, name)
