"""All that is known about one photo. Each model's view of it is computed on first use, then reused."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.perception.photos import Photo
from knowsight.perception.store import Features, FeatureStore


@dataclass(eq=False)
class Scene:
    """A photo, or the labels that a data set gives in its place, or both."""

    photo: Photo | None = None
    labels: tuple[str, ...] | None = None
    photo_id: str | None = None
    """A data set's name for the photo, under which imported regions are stored."""
    store: FeatureStore | None = None
    """Set for data sets. A user's single photo leaves nothing on disk."""
    memo: dict[str, Any] = field(default_factory=dict, repr=False)
    """What is worth keeping for the next question about this photo, but not on disk."""
    _features: dict[str, Features] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, example: Example, store: FeatureStore | None) -> Self:
        return cls(Photo(example.photo) if example.photo else None, example.labels, example.photo_id, store)

    def features(self, model: str, compute: Callable[[Photo], Features]) -> Features:
        """What a frozen model makes of the photo: from memory, from the store, or else from `compute`."""
        if model not in self._features:
            photo = self.photo
            if photo is None:
                raise KnowsightError(f"this model needs pixels, and the photo {self.photo_id} is not on disk")
            if self.store:
                self._features[model] = self.store.fetch(model, photo.digest, lambda: compute(photo))
            else:
                self._features[model] = compute(photo)
        return self._features[model]
