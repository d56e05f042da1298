"""The user's own facts, which are asked before the trained model."""

import os
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from knowsight.answer import Answer, Fact, Triple
from knowsight.errors import KnowsightError
from knowsight.files import digest
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge
from knowsight.tables import stored
from knowsight.tables.catalogue import Catalogue, SwitchedOff
from knowsight.tables.mapping import mapping_path
from knowsight.tables.reading import Upload, read, weight_of
from knowsight.tables.table import Table, key_of
from knowsight.tables.values import is_placeholder

if TYPE_CHECKING:
    from knowsight.perception.scene import Scene
    from knowsight.tables.recognition import Recogniser

__all__ = ["Source", "Upload", "UserFacts"]

Source = str | os.PathLike[str] | Upload | Fact | Triple | tuple[str, str, str, float]
ADDED = "added"
"""The source that a fact cites when it was given without one."""


@dataclass(frozen=True, eq=False)
class _Part:
    """The tables of one file, folder or upload."""

    tables: tuple[Table, ...]
    path: Path | None = None
    watched: tuple[Path, ...] = ()
    state: tuple[object, ...] = ()

    @classmethod
    def of(cls, source: Path | Upload, photos: Path | None) -> Self:
        if isinstance(source, Upload):
            return cls(tuple(read(source).tables()))
        files = (source / stored.FILE,) if source.is_dir() else (source, mapping_path(source))
        before = _state(files)
        if source.is_dir():
            return cls(tuple(stored.kept(source)), source.absolute(), tuple(map(Path.absolute, files)), before)
        reading = read(source, photos)
        folders = tuple(reading.photos.folders)
        watched = (*map(Path.absolute, files), *folders)
        return cls(tuple(reading.tables()), source.absolute(), watched, before + _state(folders))


def _state(paths: Iterable[str | Path]) -> tuple[object, ...]:
    def of(path: str | Path) -> object:
        with suppress(OSError):
            found = os.stat(path)  # noqa: PTH116
            return found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return None

    return tuple(map(of, paths))


@dataclass(frozen=True, eq=False)
class UserFacts:
    """Tables and triples. Immutable: adding or removing a fact gives a new object, which shares the rest."""

    parts: tuple[_Part, ...] = ()
    added: tuple[tuple[Fact, float], ...] = ()
    taken_away: tuple[Triple, ...] = ()
    photos: Path | None = None

    @classmethod
    def load(cls, sources: Iterable[Source], photos: str | os.PathLike[str] | None = None) -> Self:
        """Read files, folders from `facts build`, uploads and single facts. `photos` holds example photos."""
        return cls(photos=None if photos is None else Path(photos).absolute()).plus(sources)

    def plus(self, sources: Iterable[Source]) -> Self:
        """These facts and more. A file that is here already is read again, and a fact that was removed comes back."""
        parts, added = list(self.parts), []
        for source in sources:
            if isinstance(source, str | os.PathLike | Upload):
                part = _Part.of(source if isinstance(source, Upload) else Path(source), self.photos)
                parts = [*(old for old in parts if not (old.path and old.path == part.path)), part]
            else:
                added.append(_weighted(source))
        back = {_keys(fact.triple) for fact, _ in added}
        taken_away = tuple(triple for triple in self.taken_away if _keys(triple) not in back)
        kept = [pair for pair in self.added if _keys(pair[0].triple) not in back]
        return replace(self, parts=tuple(parts), added=(*kept, *added), taken_away=taken_away)

    def minus(self, triples: Iterable[Triple]) -> Self:
        """These facts less some, in whichever file they stand."""
        triples = tuple(triples)
        gone = set(map(_keys, triples))
        added = tuple(pair for pair in self.added if _keys(pair[0].triple) not in gone)
        return replace(self, added=added, taken_away=self.taken_away + triples)

    def refreshed(self) -> Self:
        """Itself, unless a file, its mapping or its folder of photos has changed on disk."""
        parts = tuple(
            _Part.of(part.path, self.photos) if part.path and _state(part.watched) != part.state else part
            for part in self.parts
        )
        return self if parts == self.parts else replace(self, parts=parts)

    @cached_property
    def tables(self) -> tuple[Table, ...]:
        added = [Table.of_triples(ADDED, self.added)] if self.added else []
        return (*(table for part in self.parts for table in part.tables), *added)

    @cached_property
    def removed(self) -> tuple[Triple, ...]:
        """The facts that are switched off, here and in every graph."""
        return (*self.taken_away, *(triple for table in self.tables for triple in table.switched_off))

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever a fact, the way that it is read, or an example photo does."""
        photos = [photo for table in self.tables for thing in table.things for photo in thing.photos]
        files = _state(photo for photo in photos if isinstance(photo, str))
        return digest([stored.plain(table) for table in self.tables], self.removed, files)

    def __bool__(self) -> bool:
        return bool(self.tables)

    def graph(self) -> Graph | None:
        """The triples that are general knowledge, for the trained model: those that touch no row and no row's value."""
        rows = [table for table in self.tables if table.has_rows]
        indexes = [table.named for table in rows]
        known: list[Container[str]] = [*indexes]
        known += [column.holders for table in rows for column in table.columns if column.role == "property"]
        facts = [
            (fact, weight)
            for fact, weight in stored.facts_of(table for table in self.tables if not table.has_rows)
            if not (is_placeholder(fact.head) or is_placeholder(fact.tail))
            and not any(key_of(fact.head) in index for index in known)
            and not any(key_of(fact.tail) in index for index in indexes)
        ]
        if not facts:
            return None
        heaviest = max(1.0, *(weight for _, weight in facts))
        return Graph.from_facts([fact for fact, _ in facts], [weight / heaviest for _, weight in facts])

    def warm(self) -> None:
        """Index the columns, photos and names ahead of the first question."""
        from knowsight.tables.matcher import matcher

        if self._catalogue.tables:
            matcher().prepare(self._catalogue.pictured_routes)
            _ = self._recogniser.examples, self._recogniser.appearances

    def answer(
        self,
        question: str,
        scene: "Scene",
        knowledge: Knowledge | None = None,
        *,
        without: Iterable[Triple] = (),
        about: str | None = None,
        facts_only: bool = False,
    ) -> Answer | None:
        """The answer or the decline that these facts give, or None where the question is not about them."""
        from knowsight.tables.answering import Asking

        off = SwitchedOff((*self.removed, *without, *(knowledge.removed if knowledge else ())))
        answer = Asking(question, scene, self._catalogue, self._recogniser, off, facts_only).answer(about)
        return answer and replace(answer, question=question, photo=scene.photo)

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue([table for table in self.tables if stored.is_catalogue(table)])

    @cached_property
    def _recogniser(self) -> "Recogniser":
        from knowsight.tables.recognition import Recogniser

        return Recogniser(self._catalogue)


def _keys(triple: Triple) -> tuple[str, ...]:
    return tuple(map(key_of, triple))


def _weighted(given: object) -> tuple[Fact, float]:
    if isinstance(given, Fact):
        return replace(given, source=given.source or ADDED), 1.0
    if isinstance(given, tuple | list) and len(given) in (3, 4):
        head, relation, tail = ("" if part is None else str(part).strip() for part in given[:3])
        weight = weight_of(given[3]) if len(given) == 4 else 1.0
        if head and relation and tail and weight:
            return Fact(head, relation, tail, ADDED), weight
    raise KnowsightError(f"a fact is (head, relation, tail) with an optional weight above 0, not {given!r:.80}")
