"""The user's tables read together: which things are the same, how values link to things, and the routes between."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from knowsight.answer import Fact, Triple
from knowsight.tables.everyday import is_everyday, is_visible
from knowsight.tables.headers import label_of
from knowsight.tables.table import Cell, Column, Table, Thing, key_of
from knowsight.text import singular, words

MAX_CHAINS = 400
"""Of routes with two steps; those that link the most values are kept."""
MAX_UNFAMILIAR_HEADS = 2_000
"""Heads of triples that are looked for in photos, besides those that are everyday things."""


@dataclass(frozen=True, eq=False)
class Step:
    """The columns of one label, read from a thing to its value, or backward from a value to the things that have it."""

    label: str
    backward: bool
    columns: tuple[Column, ...]


Route = tuple[Step, ...]


class Trail(NamedTuple):
    """The facts along a route, and the value or the name of the thing at its end."""

    value: str
    facts: tuple[Fact, ...]
    weight: float
    column: Column
    holder: Thing
    """The head of the last fact."""


class SwitchedOff:
    """Triples that must not be used. A head may be a name or an id, and a tail one part of a cell."""

    def __init__(self, triples: Iterable[Triple]) -> None:
        self._keys = {(key_of(head), label_of(relation), key_of(tail)) for head, relation, tail in triples}

    def remains(self, thing: Thing, column: Column, value: str) -> str:
        """What is left of a cell."""
        if not self._keys:
            return value
        heads = {key_of(thing.name), *thing.keys}
        tails = {tail for head, label, tail in self._keys if label == column.label and head in heads}
        parts = column.parts(value)
        kept = [part for part in parts if key_of(part) not in tails]
        return "" if key_of(value) in tails else value if kept == parts else f"{column.separator} ".join(kept)


class Catalogue:
    """Nothing is merged or copied: every look-up goes through each table's own index."""

    def __init__(self, tables: Sequence[Table]) -> None:
        self.tables = tuple(tables)
        self.table_of = {column: table for table in tables for column in table.columns}
        labelled: dict[str, list[Column]] = {}
        for column in self.table_of:
            labelled.setdefault(column.label, []).append(column)
        self.forward = [Step(label, False, tuple(columns)) for label, columns in labelled.items()]
        self.backward = [Step(step.label, True, step.columns) for step in self.forward if self._links(step)]
        self.header_words = frozenset(singular(word) for label in labelled for word in words(label))
        self._routes: dict[frozenset[Step], list[Route]] = {}

    def called(self, key: str, via: Column | None = None) -> list[Thing]:
        """The things with a name, alias or id: the rows, or else the head of triples. `via` is a linking column."""
        tables = [table for table in self.tables if key in table.named and self._may_link(key, via, table)]
        rows = [thing for table in tables if table.has_rows for thing in table.named[key]]
        return rows or [table.named[key][0] for table in tables[:1]]

    def home(self, thing: Thing) -> Table | None:
        """The table of which a thing is a row."""
        return self._home.get(thing)

    def is_value(self, key: str) -> bool:
        return any(key in column.holders for step in self.backward for column in step.columns)

    def records(self, thing: Thing) -> list[Thing]:
        """A thing, its rows in other tables under the same id, and the heads of triples about it or its kind."""
        found = [thing]
        home = self._home.get(thing)
        for table in self.tables:
            if not table.has_rows:
                keys = {*thing.keys, key_of(thing.kind)}
                found += [head for key in sorted(keys) for head in table.named.get(key, ()) if head is not thing]
            elif thing.id and home and table is not home and _share_ids(home, table):
                rows = [row for row in table.named.get(key_of(thing.id), ()) if key_of(row.id) == key_of(thing.id)]
                named = home.column("name") and table.column("name")
                found += [row for row in rows if not named or key_of(row.name) == key_of(thing.name)]
        return found

    def distinct(self, things: Sequence[Thing]) -> tuple[Thing, ...]:
        """Less those that are further records of an earlier one."""
        kept: list[Thing] = []
        covered: set[Thing] = set()
        for thing in things:
            if thing not in covered:
                kept.append(thing)
                covered.update(self.records(thing))
        return tuple(kept)

    @cached_property
    def has_columns(self) -> bool:
        """Whether the facts are a catalogue at all, and not only additions to general knowledge."""
        return any(map(self.is_column, self.forward))

    @cached_property
    def pictured(self) -> list[Thing]:
        """The things that a photo may show. A supplier or a city that only occurs as a value is not one."""
        with_rows = [table for table in self.tables if table.has_rows]
        rows: list[Thing] = []
        for table in sorted(with_rows, key=lambda table: not table.column("name")):
            is_lookup = self._is_lookup(table)
            rows += [t for t in table.things if not is_lookup or is_visible(key_of(t.kind or t.name))]
        if len(with_rows) > 1:
            first = set(self.distinct(rows))
            rows = [thing for thing in rows if thing in first or thing.photos]
        everyday: dict[str, Thing] = {}
        others: dict[str, Thing] = {}
        for table in self.tables:
            for thing, _, cell in () if table.has_rows else table.facts():
                head, tail = key_of(thing.name), key_of(cell.value)
                head_is_row, tail_is_row = (any(key in other.named for other in with_rows) for key in (head, tail))
                if not (head_is_row or tail_is_row or head in everyday or head in others):
                    if is_visible(head):
                        everyday[head] = thing
                    elif len(others) < MAX_UNFAMILIAR_HEADS and not self.is_value(head):
                        others[head] = thing
                if not (head_is_row or tail in everyday) and is_visible(tail) and not self.called(tail):
                    everyday[tail] = Thing(cell.value, cell.source)
        return [*rows, *everyday.values(), *others.values()]

    def _is_lookup(self, table: Table) -> bool:
        """Whether a table describes the values of another's column, as a sheet of suppliers does."""
        links = [
            c for c, other in self.table_of.items() if other.has_rows and other is not table and c.role == "property"
        ]
        referred = {t for c in links for key in c.holders.keys() & table.named.keys() for t in self.called(key, c)}
        has_photos = any(thing.photos for thing in table.things)
        return not has_photos and len(referred.intersection(table.things)) > 0.3 * len(table.things)

    def first_steps(self, things: Sequence[Thing]) -> frozenset[Step]:
        """The steps that lead away from any of these things, and their tables' columns even where they are empty."""
        records = {record for thing in things for record in self.records(thing)}
        homes = {self._home[record] for record in records if record in self._home}
        keys = {key for thing in things for key in thing.keys}
        steps = {
            step
            for step in self.forward
            if any(self.table_of[c] in homes or not records.isdisjoint(c.cells) for c in step.columns)
        }
        for step in self.backward:
            for column in (column for column in step.columns if column.role == "property"):
                if not keys.isdisjoint(column.holders) and any(self._keys_in(column, thing) for thing in things):
                    steps.add(step)
        return frozenset(steps)

    @cached_property
    def pictured_routes(self) -> list[Route]:
        return self.routes(self.first_steps(self.pictured))

    def routes(self, first: frozenset[Step]) -> list[Route]:
        """Each of some steps alone, and followed by a second where its values name other things."""
        if first not in self._routes:
            single = [(step,) for step in (*self.forward, *self.backward) if step in first]
            chains = [(count, (step, then)) for (step,) in single for then, count in self._next_steps(step).items()]
            chains.sort(key=lambda chain: -chain[0])
            self._routes[first] = [*single, *(route for _, route in chains[:MAX_CHAINS])]
        return self._routes[first]

    def is_column(self, step: Step) -> bool:
        """Whether a step is a part of a catalogue, so that its silence on a thing means "not recorded".

        A few triples on everyday things, such as wine | made from | grape, are not: they add to general knowledge.
        """
        if any(self.table_of[column].has_rows for column in step.columns):
            return not step.backward
        keys = {
            key
            for column in step.columns
            for key in (column.holders if step.backward else (key_of(thing.name) for thing in column.cells))
        }
        for table in self.tables:
            if table.has_rows and len(keys & table.named.keys()) >= max(3, 0.6 * len(table.things)):
                return True
        sample = sorted(keys)[:50]
        return len(sample) >= 3 and sum(map(is_everyday, sample)) < 0.3 * len(sample) and not step.backward

    def walk(self, thing: Thing, route: Route, off: SwitchedOff) -> list[Trail]:
        """Every way along a route from a thing."""
        trails = list(self._take(thing, route[0], off))
        if len(route) == 1:
            return trails
        return [
            last._replace(facts=first.facts + last.facts, weight=first.weight * last.weight)
            for first in trails
            for reached in ([first.holder] if route[0].backward else self.linked(first))
            for last in self._take(reached, route[1], off)
        ]

    def linked(self, trail: Trail) -> list[Thing]:
        """The things that a trail's value names."""
        keys = [key_of(part) for part in trail.column.parts(trail.value)]
        return [thing for key in keys for thing in self.called(key, trail.column) or [Thing(key, "")]]

    def having(self, key: str, route: Route, off: SwitchedOff) -> list[Trail]:
        """Every way along a route in reverse: from a value to the things that lead to it."""
        turned = tuple(Step(step.label, not step.backward, step.columns) for step in reversed(route))
        return [trail for start in self.called(key)[:1] or [Thing(key, "")] for trail in self.walk(start, turned, off)]

    def _take(self, thing: Thing, step: Step, off: SwitchedOff) -> Iterator[Trail]:
        records = [] if step.backward else self.records(thing)
        for column in step.columns:
            found: list[tuple[Thing, Cell]]
            if step.backward:
                found = [entry for key in self._keys_in(column, thing) for entry in column.holders[key]]
            else:
                found = [(record, cell) for record in records for cell in column.cells.get(record, ())]
            for holder, cell in found:
                value = off.remains(holder, column, cell.value)
                if value and not (step.backward and thing.keys.isdisjoint(map(key_of, column.parts(value)))):
                    fact = Fact(holder.name, column.header, value, cell.source)
                    yield Trail(holder.name if step.backward else value, (fact,), cell.weight, column, holder)

    def _next_steps(self, step: Step) -> dict[Step, int]:
        columns = [column for column in step.columns if column.role == "property"]
        keys = set() if step.backward else {key for column in columns for key in column.holders}
        if step.backward:
            reached = {thing for column in columns for thing in column.cells}
        else:
            known = {key for table in self.tables for key in keys & table.named.keys()}
            reached = {thing for c in columns for key in known & c.holders.keys() for thing in self.called(key, c)}
        records = {record for thing in reached for record in self.records(thing)}
        counts = {
            then: sum(len(records & c.cells.keys()) for c in then.columns if c.role not in ("name", "id"))
            for then in self.forward
            if records and not (step.backward and then.label == step.label)
        }
        for then in self.backward:
            triples = [column for column in then.columns if not self.table_of[column].has_rows]
            if then.label != step.label:
                counts[then] = sum(not key.isdecimal() for column in triples for key in keys & column.holders.keys())
        return {then: count for then, count in counts.items() if count}

    def _keys_in(self, column: Column, thing: Thing) -> list[str]:
        """The spellings by which a column's cells refer to a thing."""
        home = self.home(thing)
        return sorted(
            key for key in thing.keys if key in column.holders and (not home or self._may_link(key, column, home))
        )

    def _links(self, step: Step) -> bool:
        return any(column.role in ("property", "kind") for column in step.columns)

    def _may_link(self, key: str, via: Column | None, table: Table) -> bool:
        """A bare number, such as a stock of 3, names the row with that id only from a column of references."""
        if via is None or not table.has_rows or not key.replace(".", "").isdecimal():
            return True
        if key.startswith("0") or len(key) > 5:
            return True
        ids = table.column("id")
        about = set(map(singular, words(f"{table.origin} {ids.label if ids else ''}")))
        own = set(map(singular, via.label.split())) - {"id", "code", "number"}
        return bool(own & about) and via not in table.columns

    @cached_property
    def _home(self) -> dict[Thing, Table]:
        return {thing: table for table in self.tables if table.has_rows for thing in table.things}


def _share_ids(one: Table, other: Table) -> bool:
    first, second = one.column("id"), other.column("id")
    return bool(first and second and first.label == second.label)
