"""One question of a data set, whichever it came from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MODEL_WRITTEN = "model-written"


@dataclass(frozen=True, slots=True)
class Example:
    """A question, its photo and its reference answers."""

    id: int | str
    question: str
    photo_id: str
    """Names the photo across data sets: every COCO photo is `coco:<number>`."""
    photo: Path | None = None
    """None where the photo is not on disk."""
    labels: tuple[str, ...] | None = None
    """Things in the photo, where the data set comes with them."""
    answers: tuple[str, ...] = ()
    """The references in natural words, one per vote. Empty in a split whose answers are withheld."""
    choices: tuple[str, ...] = ()
    category: str = ""
    extra: Mapping[str, Any] | None = None
    """What only this data set's metrics read."""
    origin: str = ""
    """`MODEL_WRITTEN`, or a split that some pretrained model is known to have memorised, such as `okvqa:train`."""

    def credits(self) -> dict[str, float]:
        """The training target of each reference: the soft VQA score, or 1 where there are too few to vote."""
        if len(self.answers) < 4:
            return dict.fromkeys(self.answers, 1.0)
        return {answer: min(1.0, 0.3 * self.answers.count(answer)) for answer in dict.fromkeys(self.answers)}


def percentile(photo_id: str) -> int:
    """A photo's fixed place from 0 to 99. Validation takes the lowest, so no seed or data set moves a photo."""
    return int.from_bytes(hashlib.blake2b(photo_id.encode(), digest_size=8).digest(), "big") % 100
