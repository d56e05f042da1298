"""Read a user's file into tables."""

import logging
import math
import re
from collections import abc
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from knowsight.answer import Fact
from knowsight.errors import KnowsightError
from knowsight.knowledge.sources.packed import read_unpacked
from knowsight.tables.grids import MAX_BYTES, Grid, read_grids
from knowsight.tables.headers import label_of
from knowsight.tables.layout import Layout, columns_called, lay_out
from knowsight.tables.mapping import Mapping, read_mapping
from knowsight.tables.photo_files import PhotoFiles, usual_folder
from knowsight.tables.table import Cell, Column, Role, Table, Thing
from knowsight.tables.values import is_placeholder

_FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")


@dataclass(frozen=True, eq=False)
class Upload:
    """A table given as bytes, with example photos by file name. No file that it names is ever opened."""

    name: str
    data: bytes = field(repr=False)
    photos: abc.Mapping[str, bytes] = field(default_factory=dict, repr=False)


@dataclass
class Reading:
    """All that was found in one file, faults included."""

    photos: PhotoFiles
    sheets: list[tuple[Layout, Table]] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def tables(self) -> list[Table]:
        """The tables, provided that every row could be read."""
        if self.problems:
            more = f" (and {len(self.problems) - 1} more: `knowsight facts check` lists them)"
            raise KnowsightError(self.problems[0] + more * (len(self.problems) > 1))
        if missing := self.photos.missing if self.photos.home else []:
            logging.getLogger("knowsight").warning("%d photos were not found, such as %s", len(missing), missing[0])
        return [table for _, table in self.sheets]


def read(source: Path | Upload, photos: Path | None = None, mapping: Mapping | None = None) -> Reading:
    """Read a file under its mapping. `photos` is a folder of example photos, in place of the mapping's."""
    if isinstance(source, Upload):
        return _read(read_grids(source.name, source.data), source.name, Mapping(), PhotoFiles(source.photos))
    name, data = read_unpacked(source, MAX_BYTES)
    mapping = mapping or read_mapping(source)
    if photos is None and mapping.photos != "":
        photos = source.parent / mapping.photos if mapping.photos else usual_folder(source)
    return _read(read_grids(name, data), name, mapping, PhotoFiles.in_folder(photos, source.parent))


def _read(grids: list[Grid], name: str, mapping: Mapping, photos: PhotoFiles) -> Reading:
    reading = Reading(photos)
    if lost := mapping.sheets.keys() - {grid.sheet for grid in grids}:
        raise KnowsightError(f'{name} has no sheet "{min(lost)}", which its mapping names')
    for grid in grids:
        settings = mapping.of_sheet(grid.sheet)
        reading.problems += grid.problems
        is_note = len(grids) > 1 and not settings.layout and all(len(row) < 2 for row in grid.rows)
        if not grid.rows or is_note or settings.layout == "skip":
            reading.skipped.append(grid.sheet)
            continue
        layout = lay_out(grid, settings, mapping.leave_out)
        if grid.delimited:
            _report_wide_rows(layout, reading.problems)
        table = _triples(layout, layout.triples, reading.problems) if layout.triples else _rows(layout, photos)
        reading.sheets.append((layout, table))
    for column in mapping.leave_out:
        if not any(columns_called(column, layout.header) and not layout.triples for layout, _ in reading.sheets):
            raise KnowsightError(f'{name} has no column "{column}", which its mapping gives under leave_out')
    if not reading.problems and not any(
        layout.rows or layout.triples or layout.header[1:] for layout, _ in reading.sheets
    ):
        raise KnowsightError(f"{name} holds no facts: it needs a header and a row per thing, or head, relation, tail")
    return reading


def _report_wide_rows(layout: Layout, problems: list[str]) -> None:
    for line, row in zip(layout.lines, layout.rows, strict=True):
        if len(row) > len(layout.header):
            problems.append(
                f"{layout.grid.origin}:{line} has {len(row)} cells where {len(layout.header)} are expected: "
                "give each column a header, and put quotation marks around a value that holds the separator"
            )


def _triples(layout: Layout, parts: dict[str, int], problems: list[str]) -> Table:
    origin = layout.grid.origin
    places = [parts.get(part, math.inf) for part in ("head", "relation", "tail", "weight", "state")]
    facts, switched_off = [], []
    for line, row in zip(layout.lines, layout.rows, strict=True):
        *triple, written, state = (_FORMULA_GUARD.sub("", row[int(at)]) if at < len(row) else "" for at in places)
        fact = Fact(triple[0], triple[1], triple[2], f"{origin}:{line}")
        weight = weight_of(written.replace(",", ".") or 1)
        if not (fact.head and fact.relation) or (not fact.tail and layout.header_line is None and len(row) < 3):
            problems.append(f"{fact.source} is not a fact: it needs a head, a relation and a tail")
        elif weight is None:
            problems.append(f'{fact.source} has the weight "{written[:40]}", which is not a number of 0 or more')
        elif state.casefold() == "off":
            switched_off.append(fact.triple)
        elif not fact.tail:
            logging.getLogger("knowsight").warning("%s has no tail, so it records nothing", fact.source)
        elif weight:
            facts.append((fact, weight))
    return Table.of_triples(origin, facts, switched_off)


def weight_of(written: str | float) -> float | None:
    """A fact's weight, or None for what cannot be one."""
    try:
        weight = float(written)
    except (TypeError, ValueError):
        return None
    return weight if 0 <= weight < math.inf else None


def _rows(layout: Layout, files: PhotoFiles) -> Table:
    origin, width = layout.grid.origin, len(layout.header)
    header = layout.grid.rows[layout.grid.lines.index(layout.header_line)] if layout.header_line else None
    body = [(line, row) for line, row in zip(layout.lines, layout.rows, strict=True) if row != header and any(row)]
    rows = [row + [""] * (width - len(row)) for _, row in body]
    sources = [f"{origin}:{line}" for line, _ in body]
    role_of = {at: cast(Role, role) for role, at in layout.roles.items() if role != "photo"}
    columns = {
        at: Column(name, label_of(name), role_of.get(at, "property"), layout.separators.get(at, ""))
        for at, name in ((at, layout.names.get(at, cell)) for at, cell in enumerate(layout.header))
        if at not in layout.left_out and at != layout.roles.get("photo")
    }

    def cells(role: str) -> list[str]:
        at = layout.roles.get(role)
        return ["" if at is None or (role != "name" and is_placeholder(row[at])) else row[at] for row in rows]

    ids, names, aliases, kinds, descriptions = map(cells, ("id", "name", "alias", "kind", "description"))
    photos = files.of_rows(cells("photo"), ids if "id" in layout.roles else names, sources)
    things = []
    for at, (row, source) in enumerate(zip(rows, sources, strict=True)):
        others = tuple(columns[layout.roles["alias"]].parts(aliases[at])) if aliases[at] else ()
        name = names[at] or ids[at] or kinds[at] or source
        things.append(Thing(name, source, ids[at], others, kinds[at], descriptions[at], photos[at]))
        for place, column in columns.items():
            if row[place]:
                column.cells[things[-1]] = [Cell(row[place], source)]
    named = [column for column in columns.values() if column.cells or not column.header.startswith("column ")]
    return Table(origin, True, things, named)
