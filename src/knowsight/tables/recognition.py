"""Which of the user's things a question is about, from its words and the photo."""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch.nn import functional as F

from knowsight.perception.scene import Scene
from knowsight.tables.appearance import Appearances, fits
from knowsight.tables.catalogue import Catalogue
from knowsight.tables.everyday import is_everyday
from knowsight.tables.likeness import ExamplePhotos, by_photo
from knowsight.tables.question import Question
from knowsight.tables.table import Table, Thing

MAX_DESCRIBED = 20_000
"""Things that are looked for by their texts. Each text takes tens of milliseconds the first time."""
_FEW_PHOTOS = 300
"""With more rows that have photos, those rows are told apart by their photos alone."""

Chances = dict[Thing, float]
"""The chance that each thing is the one meant. What is left to 1 is the chance that none is."""


class Recogniser:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    @cached_property
    def examples(self) -> list[ExamplePhotos]:
        return [self._examples_of(table) for table in self.catalogue.tables]

    @cached_property
    def appearances(self) -> Appearances:
        things = self.catalogue.pictured
        if sum(bool(thing.photos) for thing in things) > _FEW_PHOTOS:
            things = [thing for thing in things if not thing.photos]
        return Appearances(things[:MAX_DESCRIBED])

    def subject(self, question: Question, scene: Scene, among: Sequence[Thing] | None = None) -> Chances:
        """`among` holds the only things that the question can be about."""
        named = question.named
        if question.by_id or (len(named) == 1 and not (named[0].photos and is_everyday(question.noun))):
            return evenly(named)
        allowed = None if among is None else set(among)
        likeness = by_photo(scene, self.examples)
        shown = {thing: chance for thing, chance in likeness.chances.items() if allowed is None or thing in allowed}
        if likeness.same_object and shown:
            best = max(shown, key=shown.__getitem__)
            # "This portrait" may be any portrait, whatever one row is called; "The Night Watch" may not.
            if not named or best in named or (is_everyday(question.noun) and fits(best, question.noun) is not False):
                return shown
        odds = self.appearances.odds(scene, question.noun, set(named) if named else allowed)
        if named:
            return _shared(odds, certain=True) if len(odds) == len(named) > 1 else evenly(named)
        described = _shared(odds, certain=False)
        if sum(shown.values()) < 0.5:
            return described
        agreeing = {thing: 1 - (1 - chance) * (1 - described.get(thing, 0)) for thing, chance in shown.items()}
        return max(agreeing, described, key=lambda chances: max(chances.values(), default=0))

    def knows_object(self, scene: Scene) -> bool:
        """Whether the photo shows the very object of some example photo."""
        return by_photo(scene, self.examples).same_object

    @staticmethod
    def _examples_of(table: Table) -> ExamplePhotos:
        return table.derived("example photos", lambda: ExamplePhotos(table.things))


def evenly(things: Sequence[Thing]) -> Chances:
    return {thing: 1 / len(things) for thing in things}


def _shared(found: dict[Thing, tuple[float, float]], certain: bool) -> Chances:
    """Share the chance that any of the things is shown by how much each stands out."""
    if not found:
        return {}
    odds, standing = torch.tensor(list(found.values())).T
    shares = (standing + F.logsigmoid(odds)).softmax(0) * (1 if certain else odds.max().sigmoid())
    return dict(zip(found, shares.tolist(), strict=True))
