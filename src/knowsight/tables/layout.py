"""Work out how a sheet is laid out: its header, whether it holds rows or triples, and what each column is for."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from knowsight.errors import KnowsightError
from knowsight.tables.grids import Grid
from knowsight.tables.headers import announcing, label_of, triple_parts
from knowsight.tables.mapping import SheetMapping
from knowsight.tables.photo_files import is_photo_name
from knowsight.tables.values import NUMBER, is_placeholder, truth

ROLES = ("id", "name", "alias", "kind", "description", "photo")
_RELATION = re.compile(r"(is|has|can|was) \w.*|[a-z ]+ (a|as|at|by|for|from|in|of|on|to|with)|[a-z]+[^s\W]s")


@dataclass
class Layout:
    """A grid's header and body, with the mapping applied. Columns are given by position."""

    grid: Grid
    header: list[str]
    header_line: int | None
    lines: list[int]
    rows: list[list[str]]
    triples: dict[str, int] | None = None
    roles: dict[str, int] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    separators: dict[int, str] = field(default_factory=dict)
    left_out: set[int] = field(default_factory=set)

    def values(self, column: int) -> list[str]:
        return [row[column] for row in self.rows if column < len(row) and row[column]]

    def find(self, name: str, setting: str) -> list[int]:
        """The columns that a mapping means by a header."""
        found = columns_called(name, self.header)
        if not found:
            raise KnowsightError(f'{self.grid.origin} has no column "{name}", which its mapping gives under {setting}')
        return found


def columns_called(name: str, header: Sequence[str]) -> list[int]:
    return [at for at, cell in enumerate(header) if cell.casefold().split() == name.casefold().split()]


def lay_out(grid: Grid, mapping: SheetMapping, hidden: Sequence[str] = ()) -> Layout:
    """`hidden` names more columns to leave out, which this sheet need not have."""
    start = 0 if grid.header else _header_row(grid, mapping.header_line)
    header = grid.header or grid.rows[start]
    triples = None if mapping.layout == "rows" else triple_parts(header)
    if not triples and (mapping.layout == "triples" or not (mapping.layout or grid.header or _is_header(grid, start))):
        skip = int(mapping.header_line is not None)
        layout = Layout(grid, ["head", "relation", "tail", "weight"], None, *_body(grid, start + skip))
        layout.triples = {part: at for at, part in enumerate(layout.header)}
        return layout
    line = None if grid.header else grid.lines[start]
    layout = Layout(grid, list(header), line, *_body(grid, start + (not grid.header)), triples)
    if triples:
        return layout
    if not grid.delimited:
        layout.header += [""] * (max(map(len, grid.rows)) - len(header))
    layout.header = [" ".join(cell.split()) or f"column {at + 1}" for at, cell in enumerate(layout.header)]
    layout.left_out = {at for name in mapping.leave_out for at in layout.find(name, "leave_out")}
    layout.left_out |= {at for name in hidden for at in columns_called(name, layout.header)}
    layout.rows = [["" if at in layout.left_out else cell for at, cell in enumerate(row)] for row in layout.rows]
    layout.names = {at: label for name, label in mapping.names.items() for at in layout.find(name, "names") if label}
    _assign_roles(layout, mapping)
    layout.separators = {at: mark for at in range(len(layout.header)) if (mark := _separator(layout, at))}
    layout.separators |= {
        at: mark for name, mark in mapping.separators.items() for at in layout.find(name, "separators")
    }
    return layout


def _body(grid: Grid, start: int) -> tuple[list[int], list[list[str]]]:
    return grid.lines[start:], grid.rows[start:]


def _header_row(grid: Grid, line: int | None) -> int:
    """The first row that is about as full as those below it. Titles and export notes above it are narrower."""
    if line is not None:
        if line not in grid.lines:
            raise KnowsightError(f"{grid.origin}:{line}, the mapping's header_line, is empty or missing")
        return grid.lines.index(line)
    filled = [sum(map(bool, row)) for row in grid.rows[:200]]
    usual, width = _commonest(filled), _commonest([len(row) for row in grid.rows[:200]])
    full = [at for at, count in enumerate(filled) if count >= max(0.7 * usual, min(usual, 2))]
    wide = [at for at in full if len(grid.rows[at]) >= 0.7 * width] or full
    first = wide[0]
    # A note such as "Exported, 2024-05-01" is as wide as a narrow table, but no header holds a number.
    worded = [at for at in wide[:4] if not any(re.fullmatch(r"[\d\W]{3,}", cell) for cell in grid.rows[at])]
    return next((at for at in worded if filled[at] > filled[first] or at == first), first)


def _commonest(sizes: list[int]) -> int:
    counts = Counter(size for size in sizes if size > 1) or Counter(sizes)
    return max(counts, key=lambda size: (counts[size], size))


def _is_header(grid: Grid, start: int) -> bool:
    """False where the first row is already a triple."""
    rows = grid.rows[start : start + 2000]
    shaped = [row for row in rows if len(row) == 3 or (len(row) == 4 and NUMBER.match(row[3]))]
    if len(shaped) < 0.6 * len(rows) or shaped[0] is not rows[0]:
        return True
    labels = [label_of(cell) for cell in rows[0]]
    relations = Counter(label_of(row[1]) for row in shaped)
    if announcing("id", labels[:1]) or labels[0] in ("name", "title", "item", "product"):
        return True
    worded = sum(count for relation, count in relations.items() if _RELATION.fullmatch(relation))
    return not (len(rows) == 1 or len(rows[0]) == 4 or relations[labels[1]] > 1 or worded > 0.5 * len(shaped))


def _assign_roles(layout: Layout, mapping: SheetMapping) -> None:
    labels = [label_of(layout.names.get(at, cell)) for at, cell in enumerate(layout.header)]
    samples = [layout.values(at)[:2000] for at in range(len(labels))]
    given = {role: name for role in ROLES if (name := getattr(mapping, role)) is not None}
    roles = {role: layout.find(name, role)[0] for role, name in given.items() if name}

    def choose(role: str, columns: Sequence[int]) -> None:
        free = [at for at in columns if samples[at] and at not in roles.values()]
        if free and role not in given:
            roles.setdefault(role, free[0])

    def share(at: int, pattern: str) -> float:
        return sum(bool(re.search(pattern, value)) for value in samples[at]) / max(len(samples[at]), 1)

    def distinct(at: int) -> bool:
        values = [value for value in samples[at] if not is_placeholder(value)]
        return len(set(values)) >= 0.5 * len(values) > 0

    every = range(len(labels))
    words = [at for at in every if share(at, r"[^\W\d]{2}") > 0.5 and not all(map(_is_truth, samples[at]))]
    choose("photo", [at for at in every if sum(map(is_photo_name, samples[at][:50])) > 0.5 * len(samples[at][:50])])
    choose("photo", [at for at in announcing("photo", labels) if share(at, r"[/\\_]|\d") > 0.5])
    choose("id", [at for at in announcing("id", labels) if distinct(at)])
    first = [at for at in every if samples[at] and not layout.header[at].startswith("column ")][:1]
    coded = [at for at in first if labels[at].split()[-1] in ("id", "code", "number") or share(at, r"^\S*\d\S*$") > 0.9]
    choose("id", [at for at in coded if distinct(at)])
    choose("name", [at for at in announcing("name", labels) if at in words or distinct(at)])
    for role in ("alias", "description"):
        choose(role, [at for at in announcing(role, labels) if at in words])
    choose("name", [at for at in words[:2] if labels[at].endswith(" name") and distinct(at)])
    choose("name", [at for at in first if at in words])
    choose("kind", [at for at in announcing("kind", labels) if at in words])
    layout.roles = {role: at for role, at in roles.items() if at not in layout.left_out}


def _is_truth(value: str) -> bool:
    return truth(value) is not None


def _separator(layout: Layout, column: int) -> str:
    if column in (layout.roles.get(role) for role in ("id", "name", "description")):
        return ""
    values = layout.values(column)[:2000]
    marks = ";|," if column == layout.roles.get("alias") else ";|"
    return next((mark for mark in marks if any(mark in value for value in values)), "")
