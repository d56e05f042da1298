"""Say how a file was read, in words for its user and as a mapping to edit."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from knowsight.tables.headers import label_of
from knowsight.tables.layout import ROLES, Layout
from knowsight.tables.mapping import Mapping, SheetMapping
from knowsight.tables.reading import Reading
from knowsight.tables.table import Table
from knowsight.text import words


def describe(reading: Reading) -> Iterator[str]:
    """The lines of the preview. Nothing of a column that is left out appears, not even its header."""
    for layout, table in reading.sheets:
        if table.has_rows:
            yield from _rows(layout, table)
        else:
            yield f"{table.origin}: {len(table):,} triples on {len(table.things):,} things"
            yield f"  relations: {_some([column.header for column in table.columns])}"
    if skipped := list(filter(None, reading.skipped)):
        yield f"Sheets skipped: {_some(skipped)}"
    if reading.photos.missing:
        yield f"Photos named but not found: {_some(reading.photos.missing)}"
    if unmatched := reading.photos.unmatched:
        yield f"Unmatched photos, which belong to no row: {_some(unmatched)}"
    yield from (f"Unreadable: {problem}" for problem in reading.problems)


def _rows(layout: Layout, table: Table) -> Iterator[str]:
    header = f", header on line {layout.header_line}" if layout.header_line else ""
    yield f"{table.origin}: {len(table.things):,} rows, one per thing{header}"
    role_of = {at: role for role, at in layout.roles.items()}
    width = min(30, max(map(len, layout.header)))
    for at, name in enumerate(layout.header):
        if at not in layout.left_out:
            values = layout.values(at)
            label = layout.names.get(at, label_of(name))
            notes = [f"{len(values):,} filled", *(f'such as "{_short(value)}"' for value in values[:1])]
            notes += [f'read as "{label}"'] * (words(label) != words(name))
            notes += [f'split at "{layout.separators[at]}"'] if layout.separators.get(at) else []
            yield f"  {role_of.get(at, 'property'):<12}{_short(name):<{width}}  {', '.join(notes)}"
    if layout.left_out:
        yield f"  columns left out: {len(layout.left_out)}"
    yield f"  rows with example photos: {sum(bool(thing.photos) for thing in table.things):,}"
    lines: dict[str, list[str]] = {}
    for thing in table.things:
        lines.setdefault(thing.id, []).append(thing.source.rpartition(":")[2])
    if repeated := [f"{_short(id)} (lines {_some(at)})" for id, at in lines.items() if id and len(at) > 1]:
        yield f"  repeated ids: {_some(repeated)}"


def _short(text: str) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text[:41])
    return text if len(text) <= 40 else f"{text[:39]}…"


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:10]) + (f" and {len(items) - 10:,} more" if len(items) > 10 else "")


def mapping_for(file: Path, reading: Reading, given: Mapping, photos: Path | None) -> Mapping:
    """A mapping that spells out how the file was read."""
    sheets = {name: SheetMapping(layout="skip") for name in reading.skipped if name in given.sheets}
    for layout, table in reading.sheets:
        settings = given.of_sheet(layout.grid.sheet)
        if table.has_rows:
            header = layout.header
            coded = {at: label_of(name) for at, name in enumerate(header) if words(name) != label_of(name).split()}
            settings = SheetMapping(
                layout="rows",
                header_line=settings.header_line,
                **{role: header[layout.roles[role]] if role in layout.roles else "" for role in ROLES},  # type: ignore[arg-type]
                leave_out=[header[at] for at in sorted(layout.left_out)],
                # An empty name changes nothing, so facts go on citing the header until the user writes one.
                names={header[at]: layout.names.get(at, "") for at in sorted({*coded, *layout.names})},
                separators={header[at]: mark for at, mark in layout.separators.items()},
            )
        sheets[layout.grid.sheet] = settings
    folder = Path(os.path.relpath(photos, file.parent)).as_posix() if photos else given.photos
    if "" in sheets:
        return Mapping(photos=folder, **sheets[""].model_dump(include=set(SheetMapping.model_fields)))
    return Mapping(photos=folder, leave_out=given.leave_out, sheets=sheets)
