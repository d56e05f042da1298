"""Knowsight: the only place that wires photos, facts and a model together."""

import copy
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from knowsight import devices
from knowsight.answer import Answer, Fact, Triple
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.files import digest
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.load import split_sources
from knowsight.knowledge.view import Knowledge
from knowsight.models import folder
from knowsight.models.base import Query
from knowsight.models.model import query_for
from knowsight.perception.photos import Photo, PhotoSource
from knowsight.perception.scene import Scene
from knowsight.perception.store import FeatureStore
from knowsight.questions import check_question, parse_triple
from knowsight.tables.user_facts import Source, UserFacts

_RECENT_PHOTOS = 4


class Knowsight:
    """A loaded model with its knowledge and the user's facts. Threads can share one."""

    def __init__(self, stored: folder.Stored, facts: UserFacts) -> None:
        self.stored = stored
        self.model = stored.model.to(devices.device())
        self._lock = threading.RLock()
        self._scenes: OrderedDict[str, Scene] = OrderedDict()
        self._use(facts)

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] = "default",
        facts: Iterable[Source] | str | os.PathLike[str] | None = (),
        photos: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Open a shipped model or a model folder. Pretrained models are loaded when they are first needed.

        `facts` are tables, folders from `facts build`, or (head, relation, tail) tuples. `photos` is a folder of
        example photos whose file names hold the tables' ids.
        """
        graphs, own = split_sources(_sources(facts))
        return cls(_with_graphs(folder.load(model), graphs), UserFacts.load(own, photos))

    def ask(
        self,
        photo: PhotoSource | Photo | Scene,
        question: str,
        *,
        without: Iterable[Triple | Fact | str] = (),
        about: str | None = None,
        facts_only: bool = False,
    ) -> Answer:
        """Answer a question about a photo: a path, bytes or a PIL image.

        `without` switches facts off for this question, `about` pins a row of the user's table by its id, and
        `facts_only` declines whatever the user's facts do not answer.
        """
        question = check_question(question)
        removed = [parse_triple(fact) for fact in ([without] if isinstance(without, str | Fact) else without)]
        with self._lock:
            query = Query(question, self._scene(photo), self.knowledge.without(removed))
            return self.answer([query], about=about, facts_only=facts_only)[0]

    def answer(self, queries: Sequence[Query], *, about: str | None = None, facts_only: bool = False) -> list[Answer]:
        """Answer from the user's facts where a question is about them, and the rest in one batch of the model."""
        with self._lock:
            if not self.facts and (about is not None or facts_only):
                raise KnowsightError(f"{'--facts-only' if facts_only else '--about'} needs a table: give --facts")
            own = [self._from_facts(query, about, facts_only) if self.facts else None for query in queries]
            rest = iter(self.model.answer([query for query, found in zip(queries, own, strict=True) if not found]))
            return [found or next(rest) for found in own]

    def add_facts(self, facts: Iterable[Source] | str | os.PathLike[str]) -> None:
        """Add tables or (head, relation, tail) tuples. The next answer uses them."""
        graphs, own = split_sources(_sources(facts))
        with self._lock:
            self.stored = _with_graphs(self.stored, graphs)
            self._use(self.facts.plus(own))

    def remove_facts(self, facts: Iterable[Triple | Fact | str]) -> None:
        """Take facts away for good, be they the user's or embedded ones."""
        triples = [parse_triple(fact) for fact in facts]
        with self._lock:
            self._use(self.facts.minus(triples))

    def with_facts(self, facts: Iterable[Source]) -> Self:
        """A view that shares this model and knows more. This one stays as it is."""
        view = copy.copy(self)
        view.add_facts(facts)
        return view

    def with_knowledge(self, knowledge: Knowledge) -> Self:
        """A view that shares this model and reads other graphs in place of its own."""
        view = copy.copy(self)
        view.stored = replace(self.stored, knowledge=knowledge)
        view._use(self.facts)
        return view

    def refresh(self) -> None:
        """Read again the files of facts that have changed on disk."""
        with self._lock:
            if (facts := self.facts.refreshed()) is not self.facts:
                self._use(facts)

    def query(self, example: Example) -> Query:
        """A data set's question for `model.answer`. What frozen models make of it goes to the feature store."""
        return query_for(example, self.model.recipe, self.knowledge, self._store)

    @property
    def fingerprint(self) -> str:
        """Changes whenever the model, its graphs, the user's facts or the number format do."""
        return digest(self.stored.fingerprint, self.knowledge.fingerprint, self.facts.fingerprint, devices.precision())

    @cached_property
    def _store(self) -> FeatureStore:
        return FeatureStore()

    def _use(self, facts: UserFacts) -> None:
        graph = facts.graph() if facts else None
        self.knowledge = _with_graphs(self.stored, [graph] if graph else []).knowledge.without(facts.removed)
        self.facts = facts

    def _from_facts(self, query: Query, about: str | None, facts_only: bool) -> Answer | None:
        question, scene, knowledge = query.question, query.scene, query.knowledge
        off = knowledge.removed
        found = self.facts.answer(question, scene, knowledge, without=off, about=about, facts_only=facts_only)
        return found and replace(found, question=question, photo=scene.photo)

    def _scene(self, source: PhotoSource | Photo | Scene) -> Scene:
        """The last few photos stay encoded, by content, so that a second question is quick."""
        if isinstance(source, Scene):
            return source
        photo = source if isinstance(source, Photo) else Photo(source)
        scene = self._scenes.pop(photo.digest, None) or Scene(photo.checked())
        self._scenes[photo.digest] = scene
        if len(self._scenes) > _RECENT_PHOTOS:
            self._scenes.popitem(last=False)
        return scene


def _with_graphs(stored: folder.Stored, graphs: Iterable[Graph]) -> folder.Stored:
    """A graph that the model was trained with, and is given again, counts once."""
    known = {graph.fingerprint: graph for graph in (*stored.knowledge.graphs, *graphs)}
    return replace(stored, knowledge=replace(stored.knowledge, graphs=tuple(known.values())))


def _sources(facts: Iterable[Source] | str | os.PathLike[str] | None) -> Sequence[Source]:
    return [facts] if isinstance(facts, str | os.PathLike) else list(facts or ())
