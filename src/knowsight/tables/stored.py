"""The user's tables in a folder from `facts build`, so that the folder answers as its files did."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from knowsight.answer import Fact
from knowsight.errors import KnowsightError, check_format
from knowsight.tables.reading import read
from knowsight.tables.table import Cell, Column, Table, Thing

FORMAT_VERSION = 1
FILE = "tables.json"
MAX_TRIPLES = 100_000
"""A longer list of triples is general knowledge: the trained model reads it, and no question is declined for it."""


def read_tables(path: Path) -> list[Table]:
    """The sheets of a file, under its mapping."""
    return read(path).tables()


def is_catalogue(table: Table) -> bool:
    return table.has_rows or len(table) <= MAX_TRIPLES


def facts_of(tables: Iterable[Table]) -> Iterator[tuple[Fact, float]]:
    """Every fact with its weight. A row's head holds its place, as in "Jaguar (cars.csv:7)", so it merges with none."""
    for table in tables:
        for thing, column, cell in table.facts():
            if not table.has_rows:
                yield Fact(thing.name, column.header, cell.value, cell.source), cell.weight
            else:
                for part in column.parts(cell.value):
                    yield Fact(f"{thing.name} ({thing.source})", column.header, part, cell.source), cell.weight


def keep(tables: Iterable[Table], folder: Path) -> None:
    """Write the tables into a folder. Wrap the call in `files.atomic`. Photos stay where they are."""
    content = {"format_version": FORMAT_VERSION, "tables": [plain(table) for table in tables if is_catalogue(table)]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / FILE).write_text(json.dumps(content), encoding="utf-8")


def kept(folder: Path) -> list[Table]:
    """The tables in a folder; none where it holds only a graph."""
    if not (folder / FILE).exists():
        return []
    try:
        content = json.loads((folder / FILE).read_text(encoding="utf-8"))
        check_format(str(folder / FILE), content.get("format_version"), FORMAT_VERSION)
        return [_table(**table) for table in content["tables"]]
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise KnowsightError(f"{folder / FILE} is damaged: run `knowsight facts build` again") from error


def plain(table: Table) -> dict[str, Any]:
    """A table as lists and strings."""
    place = {thing: at for at, thing in enumerate(table.things)}
    things = [[t.name, t.source, t.id, t.aliases, t.kind, t.description, t.photos] for t in table.things]
    columns = [
        [c.header, c.label, c.role, c.separator, [[place[thing], cells] for thing, cells in c.cells.items()]]
        for c in table.columns
    ]
    settings = {"origin": table.origin, "has_rows": table.has_rows, "switched_off": table.switched_off}
    return {**settings, "things": things, "columns": columns}


def _table(origin: str, has_rows: bool, switched_off: list[Any], things: list[Any], columns: list[Any]) -> Table:
    rows = [Thing(*(tuple(part) if isinstance(part, list) else part for part in thing)) for thing in things]  # type: ignore[arg-type]
    filled = [
        Column(header, label, role, separator, {rows[at]: [Cell(*cell) for cell in cells] for at, cells in entries})
        for header, label, role, separator, entries in columns
    ]
    return Table(origin, has_rows, rows, filled, tuple(map(tuple, switched_off)))
