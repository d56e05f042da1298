"""A photo's regions: boxes, labels, confidences and features, from the detector or imported.

A *source* names where they come from, and a model records the one that it was trained on. `detr-448` is the
detector, on photos scaled to the area of a 448-pixel square. Any other name is a set imported by `knowsight extract`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from knowsight.answer import Seen
from knowsight.errors import KnowsightError
from knowsight.perception import detr
from knowsight.perception.photos import Photo
from knowsight.perception.scene import Scene
from knowsight.perception.store import Features, FeatureStore
from knowsight.pretrained.hub import REVISIONS

DEFAULT_SOURCE = "detr-448"
DETECTED_REGIONS = 36
DETECTOR_WIDTH = 512
_SIZES = range(64, 1025)
_WINDOW = 32


@dataclass(frozen=True)
class Regions:
    """N regions, the most confident first."""

    boxes: Tensor
    """[N, 4] left, top, right and bottom, as fractions of the photo."""
    features: Tensor
    """[N, D] float16. The detector's are 512 wide: what the thing is (256), then its colour and texture (256)."""
    labels: tuple[str, ...]
    """Empty strings where the source has no labels."""
    confidences: Tensor
    """[N]"""

    def __len__(self) -> int:
        return len(self.labels)

    def first(self, count: int | None) -> "Regions":
        return Regions(self.boxes[:count], self.features[:count], self.labels[:count], self.confidences[:count])

    def seen(self, at: int, confidence: float | None = None) -> Seen:
        """One region as an answer shows it, with the detector's confidence unless another is given."""
        left, top, right, bottom = (round(edge, 4) for edge in self.boxes[at].tolist())
        confidence = float(self.confidences[at]) if confidence is None else confidence
        return Seen(self.labels[at] or f"region {at + 1}", confidence, (left, top, right, bottom))

    def pack(self) -> Features:
        labels = torch.frombuffer(bytearray(json.dumps(self.labels), "ascii"), dtype=torch.uint8)
        return {"boxes": self.boxes, "features": self.features, "labels": labels, "confidences": self.confidences}

    @classmethod
    def unpack(cls, stored: Features) -> Self:
        labels = tuple(json.loads(stored["labels"].numpy().tobytes()))
        return cls(stored["boxes"], stored["features"], labels, stored["confidences"])


def regions(scene: Scene, source: str = DEFAULT_SOURCE, count: int | None = None) -> Regions:
    """The scene's `count` most confident regions. A data set's are read from disk each time, and not kept."""
    name, size = store_name(source), detector_size(source)
    if size is None:
        if scene.store is None or scene.photo_id is None:
            raise KnowsightError(
                f"this model was trained on the imported regions {source!r}, which cannot be made for a new photo: "
                f"train it on {DEFAULT_SOURCE}"
            )
        stored = scene.store.get(name, scene.photo_id)
        if stored is None:
            raise KnowsightError(f"no regions {source!r} for {scene.photo_id}: import them with knowsight extract")
    else:
        stored = scene.store.get(name, scene.photo.digest) if scene.store and scene.photo else None
        stored = stored or scene.features(name, lambda photo: detect([photo.image], size)[0].pack())
    return Regions.unpack(stored).first(count)


def extract(photos: Iterable[Photo], store: FeatureStore, source: str = DEFAULT_SOURCE) -> tuple[int, list[str]]:
    """Detect the regions of the photos that the store lacks. Returns how many, and why any could not be read."""
    name, size = store_name(source), detector_size(source)
    if size is None:
        raise KnowsightError(f"{source!r} does not name the detector, as {DEFAULT_SOURCE} does")
    added, unreadable = 0, []
    store.has(name, "")  # A store that cannot be opened is no fault of a photo's.

    def missing() -> Iterator[tuple[str, Image.Image]]:
        for photo in photos:
            try:
                if not store.has(name, photo.digest):
                    yield photo.digest, photo.image
            except KnowsightError as error:
                unreadable.append(str(error))

    waiting = missing()
    while window := dict(islice(waiting, _WINDOW)):
        for key, found in zip(window, detect(list(window.values()), size), strict=True):
            store.put(name, key, found.pack())
        added += len(window)
    return added, unreadable


def detect(images: Sequence[Image.Image], size: int) -> list[Regions]:
    """Run the detector. Only photos of one shape share a batch, so no photo's regions depend on padding."""
    by_shape = defaultdict(list)
    for at, image in enumerate(images):
        by_shape[_shape(image, size)].append(at)
    detector, found = detr.detr(), {}
    batch_size = 1 if detector.device.type == "cpu" else _WINDOW  # A CPU is fastest on what fits its cache.
    for shape, members in by_shape.items():
        for start in range(0, len(members), batch_size):
            batch = members[start : start + batch_size]
            pixels = np.stack([np.asarray(images[at].resize(shape, Image.Resampling.BICUBIC)) for at in batch])
            for at, *outputs in zip(batch, *detector(torch.from_numpy(pixels)), strict=True):
                found[at] = _most_confident(detector.classes, *outputs)
    return [found[at] for at in range(len(images))]


def detector_size(source: str) -> int | None:
    """The size at which a source runs the detector; None for imported regions."""
    if not source.startswith("detr"):
        return None
    match = re.fullmatch(r"detr-([0-9]{2,4})", source)
    if not match or int(match[1]) not in _SIZES:
        raise KnowsightError(f"the detector's sources are detr-{_SIZES[0]} to detr-{_SIZES[-1]}, not {source!r}")
    return int(match[1])


def store_name(source: str) -> str:
    """Where the feature store keeps a source: the detector's by the photo's digest, imported ones by its id."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", source):
        raise KnowsightError(f"a region source is named in lower-case letters, digits, - and _, unlike {source!r}")
    return f"regions-{source}@{REVISIONS[detr.NAME][:8]}" if detector_size(source) else f"regions-{source}"


def _shape(image: Image.Image, size: int) -> tuple[int, int]:
    """About `size` squared in area, in whole cells of the backbone. A panorama is squeezed to 4:1."""
    stretch = min(4.0, max(0.25, image.width / image.height)) ** 0.5
    return 32 * round(size * stretch / 32), 32 * round(size / stretch / 32)


def _most_confident(classes: Sequence[str], logits: Tensor, boxes: Tensor, states: Tensor, texture: Tensor) -> Regions:
    confidences, labels = logits.softmax(1)[:, :-1].max(1)
    confidences, kept = confidences.topk(min(DETECTED_REGIONS, len(confidences)))
    centres, sizes = boxes[kept].chunk(2, 1)
    corners = torch.cat([centres - sizes / 2, centres + sizes / 2], 1).clamp(0, 1)
    parts = states[kept], mean_inside(texture, corners)
    features = torch.cat([torch.nn.functional.layer_norm(part, part.shape[1:]) for part in parts], 1)
    names = tuple(classes[label] for label in labels[kept].tolist())
    return Regions(corners.cpu(), features.half().cpu(), names, confidences.cpu())


def mean_inside(grid: Tensor, boxes: Tensor) -> Tensor:
    """[N, C] the mean of a [C, H, W] grid inside each box, with cells on its edge counted by the part inside."""

    def shares(low: Tensor, high: Tensor, cells: int) -> Tensor:
        edges = torch.linspace(0, 1, cells + 1, device=grid.device).clamp(low[:, None], high[:, None])
        return edges.diff() / (high - low).clamp_min(1e-6)[:, None]

    left, top, right, bottom = boxes.T
    weights = shares(top, bottom, grid.shape[1])[:, :, None] * shares(left, right, grid.shape[2])[:, None, :]
    return weights.flatten(1) @ grid.flatten(1).T
