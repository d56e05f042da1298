"""Recognise things by their example photos.

Whole-photo vectors shortlist the examples. A photo of the very same object then has many patches that match an
example's under one affine map, which another object of its kind does not.
"""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from knowsight.errors import KnowsightError
from knowsight.files import digest
from knowsight.perception.photos import Photo
from knowsight.perception.scene import Scene
from knowsight.perception.store import Features, FeatureStore
from knowsight.pretrained.dinov2 import DINOV2, dinov2
from knowsight.pretrained.hub import Checkpoint
from knowsight.progress import track
from knowsight.tables.table import Thing

_MODEL = f"{Checkpoint(DINOV2).key}-v1"
_SHORTLIST = 8
_SAME_OBJECT = 0.125
"""The share of patches that agree, at which it is an even chance that two photos show one object."""
_TURNS = (None, Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_270, Image.Transpose.ROTATE_180)


@dataclass(frozen=True)
class Likeness:
    chances: dict[Thing, float]
    same_object: bool
    """Whether the very object was found, and not just one that looks more like it than the others do."""


class ExamplePhotos:
    """The vectors of some things' photos. Each is computed once, and found again by path, size and time of change."""

    def __init__(self, things: Sequence[Thing]) -> None:
        self._store = FeatureStore()
        self._uploaded: dict[str, Features] = {}
        self.things: list[Thing] = []
        self._keys: list[str] = []
        vectors, faults = [], []
        for thing, source in track([(t, photo) for t in things for photo in t.photos], "Indexing example photos"):
            try:
                key, vector = self._index(source)
            except (KnowsightError, OSError) as error:
                faults.append(error)
                continue
            self.things.append(thing)
            self._keys.append(key)
            vectors.append(vector)
        if faults:
            logging.getLogger("knowsight").warning("%d example photos were left out: %s", len(faults), faults[0])
        self.vectors = torch.stack(vectors).float() if vectors else torch.empty(0)

    def patches(self, at: int) -> Tensor | None:
        found = self._uploaded.get(self._keys[at]) or self._store.get(_MODEL, self._keys[at])
        return found["patches"] if found else None

    def _index(self, source: str | bytes) -> tuple[str, Tensor]:
        photo = Photo(source)
        if isinstance(source, bytes):
            self._uploaded[photo.digest] = _encode(photo.image)
            return photo.digest, self._uploaded[photo.digest]["vector"]

        def read() -> Features:
            vector = self._store.fetch(_MODEL, photo.digest, lambda: _encode(photo.image))["vector"]
            return {"vector": vector, "digest": torch.tensor(list(photo.digest.encode()), dtype=torch.uint8)}

        state = os.stat(source)  # noqa: PTH116
        found = self._store.fetch(
            f"{_MODEL}-files", digest(source, state.st_size, state.st_mtime_ns, state.st_ctime_ns), read
        )
        return bytes(found["digest"].tolist()).decode(), found["vector"]


def _encode(image: Image.Image) -> Features:
    """A unit vector [2 D], and the patches [P, D / 3] as int8, which keeps a photo's entry near 33 KB."""
    states = dinov2().states(image)
    vector = F.normalize(torch.stack([states[0], states[1:].mean(0)]), dim=-1).flatten() / 2**0.5
    patches = states[1:].unflatten(1, (-1, 3)).sum(-1)
    return {
        "vector": vector.half(),
        "patches": (127 * patches / patches.abs().amax(1, keepdim=True)).round().to(torch.int8),
    }


def agreement(photo: Tensor, example: Tensor) -> tuple[float, float]:
    """The share of patches [P, d] whose matches fit one affine map, and the mean similarity to the best match."""
    alike = F.normalize(photo.float(), dim=-1) @ F.normalize(example.float(), dim=-1).T
    best, partner = alike.max(1)
    mutual = alike.argmax(0)[partner] == torch.arange(len(photo))
    side = round(len(photo) ** 0.5)
    grid = F.pad(torch.cartesian_prod(*[torch.arange(side, dtype=torch.float32)] * 2), (0, 1), value=1.0)
    start, end = grid[mutual], grid[partner[mutual], :2]
    weight = torch.ones(len(start))
    for tolerance in (4, 3, 2, 1.5, 1):  # least squares, with the matches far from the last fit weighted down
        weighted = (start * weight[:, None]).T
        transform = torch.linalg.solve(weighted @ start + 1e-2 * torch.eye(3), weighted @ end)
        weight = 1 / (1 + ((start @ transform - end).norm(dim=1) / tolerance) ** 4)
    return float(weight.sum()) / len(photo), float(best.mean())


def by_photo(scene: Scene, indexes: Sequence[ExamplePhotos]) -> Likeness:
    """The chance that the photo shows each thing. One that lies on its side is tried in each position."""
    entries = [(index, at) for index in indexes for at in range(len(index.things))]
    if not entries or scene.photo is None:
        return Likeness({}, False)
    upright: dict[Thing, float] = {}
    for number, turn in enumerate(_TURNS):
        features = scene.features(
            f"{_MODEL}-turn{number}",
            lambda photo, turn=turn: _encode(photo.image if turn is None else photo.image.transpose(turn)),  # type: ignore[misc]
        )
        alike = torch.cat([index.vectors @ features["vector"].float() for index in indexes if index.things])
        scores: dict[Thing, tuple[float, float]] = {}
        for place in alike.topk(min(_SHORTLIST, len(alike))).indices.tolist():
            index, at = entries[place]
            thing, patches = index.things[at], index.patches(at)
            if turn is None:
                upright.setdefault(thing, float(alike[place]))
            if patches is not None and alike[place] > 0.4:
                scores[thing] = max(scores.get(thing, (0, 0)), agreement(features["patches"], patches))
        fitting = torch.tensor(list(scores.values())).view(-1, 2)
        if scores and fitting[:, 0].max() > _SAME_OBJECT:
            chances = (50 * (fitting[:, 0].max() - _SAME_OBJECT)).sigmoid() * (
                fitting @ torch.tensor([30.0, 60])
            ).softmax(0)
            return Likeness(dict(zip(scores, chances.tolist(), strict=True)), True)
    return Likeness(_standing_out(upright), False)


def _standing_out(alike: dict[Thing, float]) -> dict[Thing, float]:
    """Another view of a thing is taken for it only where it is close to one thing's photos, and far from the rest."""
    (thing, best), *others = alike.items()
    lead = best - max((value for _, value in others), default=0.3)
    return {thing: 0.8 * float((25 * torch.tensor([best - 0.6, lead - 0.19])).sigmoid().prod())}
