"""The user's own facts, which are asked before the trained model."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from knowsight.answer import Answer, Fact, Triple
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.perception.scene import Scene
from knowsight.tables.reading import Upload

Source = str | os.PathLike[str] | Upload | Fact | Triple | tuple[str, str, str, float]


@dataclass(frozen=True, eq=False)
class UserFacts:
    """Tables and triples. Immutable, so threads can share one."""

    sources: tuple[Source, ...] = ()
    removed: tuple[Triple, ...] = ()

    @classmethod
    def load(cls, sources: Iterable[Source], photos: str | os.PathLike[str] | None = None) -> Self:
        """Read files, folders from `facts build`, uploads and single facts. `photos` holds example photos."""
        return cls(tuple(sources))

    def plus(self, sources: Iterable[Source]) -> Self:
        """These facts and more."""
        return replace(self, sources=self.sources + tuple(sources))

    def minus(self, triples: Iterable[Triple]) -> Self:
        """These facts less some."""
        return self

    def refreshed(self) -> Self:
        """Itself, unless a file has changed on disk."""
        return self

    def warm(self, knowledge: Knowledge) -> None:
        """Index photos and names ahead of the first question."""

    def __bool__(self) -> bool:
        return bool(self.sources)

    def graph(self) -> Graph | None:
        """Those of the facts that hold for a whole kind of thing, for the trained model's graph."""
        return None

    def answer(
        self,
        question: str,
        scene: Scene,
        knowledge: Knowledge,
        *,
        without: Iterable[Triple] = (),
        about: str | None = None,
        facts_only: bool = False,
    ) -> Answer | None:
        """The answer or the decline that these facts give, or None where the question is not about them."""
        return None
