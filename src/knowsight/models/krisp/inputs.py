"""What both of KRISP's branches take from a photo."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from knowsight.answer import Seen
from knowsight.errors import KnowsightError
from knowsight.models.base import Query, TrainingData
from knowsight.perception.regions import DETECTOR_WIDTH, Regions, regions
from knowsight.perception.symbols import score_classes, seen
from knowsight.text import concept_key

SURE = 0.5
"""The confidence from which a region's label counts."""
PER_CHANNEL, LEAST_CONFIDENCE = 8, 0.05


def labels(query: Query, from_pixels: bool) -> tuple[Seen, ...]:
    """The things in the photo. With `from_pixels`, labels that came with it are used only where it is missing."""
    scene = query.scene
    if from_pixels and scene.photo and scene.labels is not None:
        scene = replace(scene, labels=None)
    return seen(scene, query.knowledge)


def recognised(query: Query, classes: Sequence[str]) -> tuple[Seen, ...]:
    """The classes of one list that fit the photo best."""
    confidences, best = score_classes(query.scene, classes).topk(min(PER_CHANNEL, len(classes)))
    pairs = zip(best.tolist(), confidences.tolist(), strict=True)
    return tuple(Seen(classes[at], confidence) for at, confidence in pairs if confidence >= LEAST_CONFIDENCE)


def region_width(data: TrainingData, source: str | None) -> int:
    """The width of a source's features. A model without regions leaves room for the detector's."""
    return regions(data.query(data.examples[0]).scene, source).features.shape[1] if source else DETECTOR_WIDTH


def regions_of(query: Query, source: str, count: int | None, width: int) -> Regions:
    found = regions(query.scene, source, count)
    if found.features.shape[1] != width:
        raise KnowsightError(
            f"the regions {source!r} are {found.features.shape[1]} wide, and this model was first trained for {width}"
        )
    return found


def detections(found: Regions | None) -> dict[str, int]:
    """The most confident region of each label that the detector is sure of."""
    if found is None:
        return {}
    sure = [at for at, label in enumerate(found.labels) if label and found.confidences[at] >= SURE]
    return {found.labels[at]: at for at in reversed(sure)}


def shown(things: Iterable[Seen], found: Regions | None) -> tuple[Seen, ...]:
    """Each concept once, the most confident first, with its box where the detector found it."""
    boxed = [found.seen(at) for at in detections(found).values()] if found else []
    best = {concept_key(thing.concept): thing for thing in sorted(things, key=lambda thing: thing.confidence)}
    best |= {concept_key(thing.concept): thing for thing in boxed}
    return tuple(sorted(best.values(), key=lambda thing: (-thing.confidence, thing.concept)))
