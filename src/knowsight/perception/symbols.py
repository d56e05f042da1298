"""Symbols: the concepts that a photo shows, with confidences."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from knowsight.answer import Seen
from knowsight.errors import TooLargeError
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.perception.scene import Scene
from knowsight.pretrained.siglip import siglip
from knowsight.text import concept_id

MAX_VISIBLE = 50_000
SYMBOLS = 12
SHIPPED_VECTORS = Path(__file__).with_name("appearances.safetensors")
"""SigLIP's vectors for the embedded graph's visible concepts and the shipped answers (scripts/appearances.py)."""

# SigLIP's logit is the odds of being the photo's whole caption, far below the odds of being in the photo.
_SLOPE, _MIDPOINT = 0.9, -6.0
_RIVALRY = 0.35


def caption(name: str) -> str:
    return f"a photo of {name}."


def seen(scene: Scene, knowledge: Knowledge) -> tuple[Seen, ...]:
    """The labels that came with the scene, else the visible concepts that fit its pixels best."""
    if scene.labels is not None or scene.photo is None:
        return tuple(Seen(label, 1.0) for label in scene.labels or ())
    found: dict[int, tuple[float, str]] = {}
    for graph in knowledge.graphs:
        if len(graph.visible):
            names, vectors = _visible(graph)
            best = _logits(scene, vectors).topk(min(SYMBOLS, len(names)))
            for logit, at in zip(best.values.tolist(), best.indices.tolist(), strict=True):
                found.setdefault(concept_id(names[at]), (logit, names[at]))
    ranked = sorted(found.values(), reverse=True)[:SYMBOLS]
    # Among thousands of concepts, near misses score high too ("yield sign" for a stop sign), so each is discounted
    # by how far it trails the best.
    return tuple(
        Seen(name, math.exp(_RIVALRY * (logit - ranked[0][0])) / (1 + math.exp(-logit))) for logit, name in ranked
    )


def score_classes(scene: Scene, names: Sequence[str]) -> Tensor:
    """[n] confidences, 0 to 1, that the photo shows each named thing."""
    return _logits(scene, _appearances(tuple(names))).sigmoid() if names else torch.empty(0)


def shipped_appearances(names: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Which names [n] have a shipped vector, and those vectors [found, D]."""
    ids, vectors = _shipped()
    wanted = torch.tensor([concept_id(name) for name in names], dtype=torch.long)
    at = torch.searchsorted(ids, wanted).clamp_max(len(ids) - 1)
    found = ids[at] == wanted
    return found, F.normalize(vectors[at[found]].float(), dim=-1)


def _logits(scene: Scene, vectors: Tensor) -> Tensor:
    return _SLOPE * (siglip().logits(siglip().embed_scene(scene), vectors) - _MIDPOINT)


@lru_cache(maxsize=8)
def _visible(graph: Graph) -> tuple[tuple[str, ...], Tensor]:
    names = tuple(graph.name(index) for index in graph.visible.tolist())
    return names, _appearances(names)


@lru_cache(maxsize=8)
def _appearances(names: tuple[str, ...]) -> Tensor:
    if len(names) > MAX_VISIBLE:
        raise TooLargeError(f"{len(names):,} visible concepts are over the limit of {MAX_VISIBLE:,}")
    found, shipped = shipped_appearances(names)
    vectors = torch.empty(len(names), shipped.shape[1])
    vectors[found] = shipped
    if missing := [caption(name) for name, known in zip(names, found.tolist(), strict=True) if not known]:
        vectors[~found] = siglip().embed_texts(missing)
    return vectors


@cache
def _shipped() -> tuple[Tensor, Tensor]:
    stored = load_file(SHIPPED_VECTORS)
    return stored["ids"], stored["vectors"]
