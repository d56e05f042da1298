"""One sheet of the user's facts in memory. Triples take the same form: a thing per head, a column per relation."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple, Self, TypeVar

from knowsight.answer import Fact, Triple
from knowsight.tables.headers import label_of
from knowsight.tables.values import is_placeholder
from knowsight.text import concept_key, singular, words

T = TypeVar("T")
Role = Literal["id", "name", "alias", "kind", "description", "property"]


@lru_cache(maxsize=1 << 18)
def key_of(text: str) -> str:
    """The spelling under which names and values are compared. The A of "A-17" is no article."""
    return " ".join(map(singular, words(text))) if re.match(r"[aA][\W_]+\d", text) else concept_key(text)


class Cell(NamedTuple):
    value: str
    source: str
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Thing:
    """A row, or the head of some triples. Two things are never equal, whatever their names."""

    name: str
    source: str
    id: str = ""
    aliases: tuple[str, ...] = ()
    kind: str = ""
    description: str = ""
    photos: tuple[str | bytes, ...] = ()
    """Paths, or the content of uploaded photos."""

    @cached_property
    def keys(self) -> frozenset[str]:
        """Every spelling that refers to it."""
        return frozenset(key_of(text) for text in (self.name, self.id, *self.aliases) if not is_placeholder(text))


@dataclass(frozen=True, eq=False)
class Column:
    """A property and its values."""

    header: str
    """As facts cite it: the header in the file, or the mapping's name for it."""
    label: str
    """In plain words: "accession number" for ACCESSNO."""
    role: Role = "property"
    separator: str = ""
    cells: dict[Thing, list[Cell]] = field(default_factory=dict)

    def parts(self, value: str) -> list[str]:
        """The values within a cell that can link to other things."""
        parts = [part.strip() for part in value.split(self.separator)] if self.separator else [value]
        return [part for part in parts if not is_placeholder(part)]

    @cached_property
    def holders(self) -> dict[str, list[tuple[Thing, Cell]]]:
        """Who has each value, by the value's key."""
        holders: dict[str, list[tuple[Thing, Cell]]] = {}
        for thing, cells in self.cells.items():
            for cell in cells:
                for part in self.parts(cell.value):
                    holders.setdefault(key_of(part), []).append((thing, cell))
        return holders


@dataclass(frozen=True, eq=False)
class Table:
    origin: str
    has_rows: bool
    """True for a row per thing, False for triples."""
    things: list[Thing]
    columns: list[Column]
    switched_off: tuple[Triple, ...] = ()
    """Triples whose `state` is "off"."""
    _derived: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of_triples(cls, origin: str, facts: Iterable[tuple[Fact, float]], switched_off: Iterable[Triple] = ()) -> Self:
        things: dict[str, Thing] = {}
        columns: dict[str, Column] = {}
        for fact, weight in facts:
            head, relation = key_of(fact.head), label_of(fact.relation)
            if head not in things:
                things[head] = Thing(fact.head, fact.source)
            if relation not in columns:
                columns[relation] = Column(fact.relation, relation)
            columns[relation].cells.setdefault(things[head], []).append(Cell(fact.tail, fact.source, weight))
        return cls(origin, False, list(things.values()), list(columns.values()), tuple(switched_off))

    def __len__(self) -> int:
        return sum(len(cells) for column in self.columns for cells in column.cells.values())

    def __bool__(self) -> bool:
        """Without this, each test of a table would count its cells."""
        return any(column.cells for column in self.columns)

    def facts(self) -> Iterator[tuple[Thing, Column, Cell]]:
        for column in self.columns:
            for thing, cells in column.cells.items():
                for cell in cells:
                    yield thing, column, cell

    def column(self, role: Role) -> Column | None:
        return next((column for column in self.columns if column.role == role), None)

    @cached_property
    def named(self) -> dict[str, list[Thing]]:
        """The things under each name, alias and id, by its key."""
        named: dict[str, list[Thing]] = {}
        for thing in self.things:
            for key in thing.keys:
                named.setdefault(key, []).append(thing)
        return named

    def derived(self, name: str, compute: Callable[[], T]) -> T:
        """Keep what is computed from this table with it, so that adding a fact elsewhere repeats no work."""
        if name not in self._derived:
            self._derived[name] = compute()
        return self._derived[name]  # type: ignore[no-any-return]
