"""Regions that others made: the published Faster R-CNN TSV files, and GQA's scene graphs."""

import binascii
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from knowsight.datasets.downloads import Download, layout, texts
from knowsight.datasets.json_rows import keyed
from knowsight.errors import KnowsightError, TooLargeError
from knowsight.perception.regions import Regions, detector_size, store_name
from knowsight.perception.store import FeatureStore

MAX_LINE_BYTES = 64 * 2**20
_SPATIAL = frozenset({"to the left of", "to the right of"})


def import_regions(
    found: Iterable[tuple[str, Regions]], store: FeatureStore, source: str, overwrite: bool = False
) -> int:
    """Store regions by photo id, and return how many were new. Other regions under the same name are protected."""
    if detector_size(source):
        raise KnowsightError(f"{source} is the detector's name: give imported regions another, with --regions")
    name, new = store_name(source), 0
    for photo_id, regions in found:
        packed, stored = regions.pack(), store.get(name, photo_id)
        if stored and all(torch.equal(tensor, stored[key]) for key, tensor in packed.items()):
            continue
        if stored and not overwrite:
            raise KnowsightError(f"{source} already holds other regions for {photo_id}: rename, or pass --overwrite")
        store.put(name, photo_id, packed)
        new += 1
    return new


def read_tsv(path: Path, ids: str = "coco", classes: Sequence[str] = ()) -> Iterator[tuple[str, Regions]]:
    """Each row's photo id and regions. `ids` names the data set whose photos the first column counts.

    Bottom-up attention's rows are id, width, height, count, boxes and features. LXMERT's are id, height, width,
    objects, their confidences, attributes, theirs, count, boxes and features; `classes` names its objects.
    """
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            if len(line) > MAX_LINE_BYTES:
                raise TooLargeError(f"{path}:{number} is over the limit of {MAX_LINE_BYTES // 2**20} MB a line")
            cells = line.removeprefix(b"\xef\xbb\xbf").strip().split(b"\t")
            if cells == [b""] or (number == 1 and cells[-1] == b"features"):
                continue
            try:
                yield _photo_id(ids, cells[0].decode()), _tsv_regions(cells, classes)
            except (ValueError, OverflowError) as error:
                raise KnowsightError(
                    f"{path}:{number} is cut off, or no row of Faster R-CNN features: {error}"
                ) from error


def _photo_id(ids: str, name: str) -> str:
    if ids != "coco":
        return f"{ids}:{name}"
    if not (match := re.fullmatch(r"(?:COCO_\w+_)?(\d{1,12})(?:\.jpg)?", name)):
        raise ValueError(f"{name[:40]!r} is no COCO id; for another data set's photos, pass --ids")
    return f"coco:{int(match[1])}"


def _tsv_regions(cells: list[bytes], classes: Sequence[str]) -> Regions:
    if len(cells) not in (6, 10):
        raise ValueError(f"it has {len(cells)} columns between tabs, not 6 or 10")
    count, labelled = int(cells[-3]), len(cells) == 10
    width, height = map(float, cells[2:0:-1] if labelled else cells[1:3])
    if not (count > 0 and width > 0 and height > 0):
        raise ValueError("its width, height and number of boxes must be positive")

    def array(cell: bytes, what: str, dtype: Any = "<f4", columns: int | None = 1) -> Tensor:
        values = np.frombuffer(binascii.a2b_base64(cell, strict_mode=True), dtype)
        if not values.size or values.size != count * (columns or values.size // count):
            raise ValueError(f"{values.size} numbers cannot be the {what} of {count} boxes")
        if not (np.abs(values) <= np.finfo(np.float16).max).all():
            raise ValueError(f"its {what} are not all finite, or too large")
        return torch.tensor(values).view(count, -1)

    boxes = (array(cells[-2], "corners", columns=4) / torch.tensor([width, height] * 2)).clamp(0, 1)
    features = array(cells[-1], "features", columns=None).half()
    if not labelled:
        return Regions(boxes, features, ("",) * count, torch.ones(count))
    confidences, order = array(cells[4], "confidences")[:, 0].sort(descending=True, stable=True)
    objects = array(cells[3], "objects", "<i8")[order, 0].tolist()
    if classes and not all(0 <= at < len(classes) for at in objects):
        raise ValueError(f"it has objects beyond the {len(classes)} class names")
    return Regions(boxes[order], features[order], tuple(classes[at] if classes else "" for at in objects), confidences)


def read_scene_graphs(path: Path, embed: Callable[[Sequence[str]], Tensor]) -> Iterator[tuple[str, Regions]]:
    """Each photo's objects as regions, the largest first. A graph without objects is one blank region.

    The features are three vectors from `embed`: the object's name, its attributes, and its relations with their
    objects. Left and right are not among those, as the boxes give them.
    """
    with layout(path, "a GQA scene graphs file"):
        for image, graph in keyed(Download(path)):
            if min(size := [float(graph["width"]), float(graph["height"])]) <= 0:
                raise ValueError(f"the photo {image} has no size")
            blank = {"name": "", "x": 0, "y": 0, "w": size[0], "h": size[1]}
            things = sorted(graph["objects"].values() or [blank], key=lambda thing: -thing["w"] * thing["h"])
            corners = [[thing["x"], thing["y"], thing["x"] + thing["w"], thing["y"] + thing["h"]] for thing in things]
            phrases = [phrase for thing in things for phrase in _phrases(thing, graph["objects"])]
            boxes = (torch.tensor(corners) / torch.tensor(size * 2)).clamp(0, 1)
            vectors = embed(phrases)
            features = (vectors * vectors.shape[1] ** 0.5).reshape(len(things), -1).half()
            yield f"gqa:{image}", Regions(boxes, features, tuple(phrases[::3]), torch.ones(len(things)))


def _phrases(thing: dict[str, Any], objects: dict[str, Any]) -> tuple[str, ...]:
    relations = [
        f"{relation['name']} {objects.get(relation['object'], {}).get('name', '')}"
        for relation in thing.get("relations", ())
        if relation["name"] not in _SPATIAL
    ]
    return texts([thing["name"], " ".join(texts(thing.get("attributes", []))), " ".join(relations)])
