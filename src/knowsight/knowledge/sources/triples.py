"""A large file of head, relation, tail and an optional weight: a table under a header, or JSON lines."""

import csv
import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, NamedTuple

from knowsight.knowledge.sources.reading import Report, Row, Statement, lines, parse_lines, text_of

HEADER_LINES = 20
_COLUMNS = (("head", "subject"), ("relation", "predicate"), ("tail", "object"), ("weight", "score"))


class Header(NamedTuple):
    """`separator` is empty for JSON lines, where `places` are keys."""

    separator: str
    places: list[int | str]
    width: int

    @property
    def weighted(self) -> bool:
        return len(self.places) == 4


def header(line: str) -> Header | None:
    """The layout that a line announces, if it names a head, a relation and a tail."""
    for separator in ("", "\t", ",", ";", "|"):
        try:
            cells = _split(line, separator) if separator else list(json.loads(line).keys())
        except (ValueError, AttributeError, RecursionError):
            continue
        names = {cell.strip().strip('"').lower(): at if separator else cell for at, cell in enumerate(cells)}
        places = [next((names[name] for name in column if name in names), None) for column in _COLUMNS]
        if None not in places[:3]:
            return Header(separator, [place for place in places if place is not None], len(cells))
    return None


def read(file: IO[bytes], report: Report) -> Iterator[Row]:
    numbered = lines(file, report)
    first, layout = next((item, found) for item in islice(numbered, HEADER_LINES) if (found := header(item[1])))
    separator, places, width = layout

    def parse_cells(line: str) -> Statement | None:
        cells = _split(line, separator)
        if not any(cells):
            return None
        if len(cells) != width:
            raise ValueError(f"{len(cells)} cells where the header has {width}")
        head, relation, tail, *rest = [cells[int(place)] for place in places]
        return head, relation, tail, _weight(rest[0].strip()) if rest else 1.0

    def parse_json(line: str) -> Statement:
        row = json.loads(line)
        head, relation, tail = (text_of(row[place]) for place in places[:3])
        return head, relation, tail, float(row.get(places[3] if layout.weighted else "weight", 1))

    if separator:
        return parse_lines(numbered, parse_cells, report)
    return parse_lines(chain([first], numbered), parse_json, report)


def _weight(cell: str) -> float:
    if "," in cell and re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell):
        raise ValueError(f"the weight {cell} can be read two ways: write it without a comma")
    return float(cell.replace(",", ".") or 1)


def _split(line: str, separator: str) -> list[str]:
    """Cells may be quoted as spreadsheets do it. Between tabs, a stray quote is plain text."""
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=separator, strict=True))
        except csv.Error as error:
            if separator != "\t":
                raise ValueError(f"bad quotes: {error}") from error
    return line.rstrip("\r\n").split(separator)
