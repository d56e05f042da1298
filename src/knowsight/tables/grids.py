"""A CSV, TSV, xlsx or JSON-lines file as rows of the text that its user sees."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePath
from typing import Any

from knowsight.errors import KnowsightError, TooLargeError
from knowsight.tables.cell_formats import displayed

MAX_BYTES = 256 * 2**20
"""Of a file, and of a workbook once it is unpacked."""
MAX_CELLS = 20_000_000
MAX_COLUMNS = 2_000
_WORKBOOKS = (".xlsx", ".xlsm")
_JSON = (".jsonl", ".ndjson", ".json")
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", *_WORKBOOKS, *_JSON)
_HOW_TO_SAVE = 'save it as "CSV UTF-8" or as an Excel workbook (.xlsx)'
_DELIMITERS = ",;\t|"


@dataclass
class Grid:
    """The rows of one sheet that are not empty, without their trailing empty cells."""

    file: str
    sheet: str = ""
    lines: list[int] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    header: list[str] | None = None
    """Set where the format itself names the columns."""
    delimited: bool = False
    """Whether a stray separator can shift a row's cells."""
    problems: list[str] = field(default_factory=list)
    """The rows that could not be read, each with its place."""
    _cells: int = 0

    @property
    def origin(self) -> str:
        return f"{self.file}:{self.sheet}" if self.sheet else self.file

    def add(self, line: int, cells: list[str]) -> None:
        self._cells += len(cells)
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if len(cells) > MAX_COLUMNS or self._cells > MAX_CELLS:
            raise TooLargeError(f"{self.origin} is over the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells")
        if cells:
            self.lines.append(line)
            self.rows.append(cells)


def read_grids(name: str, data: bytes) -> list[Grid]:
    """The sheets of a file, whose `name` tells its format."""
    suffix = PurePath(name).suffix.lower()
    if len(data) > MAX_BYTES:
        raise TooLargeError(f"{name} is over the limit of {MAX_BYTES // 2**20} MB")
    if suffix in _WORKBOOKS:
        return _workbook(name, data)
    if suffix in (".xls", ".ods", ".numbers", ".xlsb"):
        raise KnowsightError(f"{name} is in a format that knowsight does not read: {_HOW_TO_SAVE}")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise KnowsightError(f"{name}:{line} is not UTF-8 text: {_HOW_TO_SAVE}") from None
    if "\0" in text:
        raise KnowsightError(f"{name} is not UTF-8 text: {_HOW_TO_SAVE}")
    return [_json_lines(name, text) if suffix in _JSON else _delimited(name, text, suffix in (".tsv", ".tab"))]


def _delimited(name: str, text: str, tabs: bool) -> Grid:
    grid = Grid(name, delimited=True)
    declared = re.match(r'"?sep=(.)"?[\r\n]', text, re.IGNORECASE)
    order = "\t" + _DELIMITERS if tabs else _DELIMITERS
    delimiter = declared[1] if declared and declared[1] in order else max(order, key=lambda d: _regularity(text, d))
    lines = list(io.StringIO(text, newline=""))
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    while reader.line_num < len(lines):
        line = reader.line_num + 1
        try:
            cells = next(reader)
        except csv.Error as error:
            if reader.line_num > line or "limit" in str(error) or "end of data" in str(error):
                grid.problems.append(f"{name}:{line} has a quotation mark that is not closed, or a cell over 128 KB")
                continue
            # Text follows a closing quotation mark. It is a part of the cell, as in: "Sunday" hat
            cells = next(csv.reader([lines[line - 1]], delimiter=delimiter))
            plain = lines[line - 1].rstrip("\r\n").split(delimiter)
            cells = plain if len(plain) == len(cells) else cells
        if not (declared and line == 1):
            grid.add(line, cells)
    return grid


def _regularity(text: str, delimiter: str) -> tuple[float, int]:
    """How many of the first rows a delimiter splits into one same number of cells, and that number."""
    try:
        sample = io.StringIO(text[:100_000], newline="")
        rows = islice(csv.reader(sample, delimiter=delimiter, skipinitialspace=True), 200)
        widths = Counter(len(row) for row in rows if len(row) > 1)
    except csv.Error:
        return 0, 0
    return max(((count + 0.5 * (widths.total() - count), width) for width, count in widths.items()), default=(0, 0))


def _json_lines(name: str, text: str) -> Grid:
    grid = Grid(name)
    keys: dict[str, int] = {}
    for line, record in _records(grid, text):
        if isinstance(record, dict):
            values = dict(_flattened(record))
            keys.update((key, len(keys)) for key in values if key not in keys)
            grid.add(line, [values.get(key, "") for key in keys])
        elif isinstance(record, list):
            grid.add(line, [_json_text(value) for value in record])
        else:
            grid.problems.append(f"{name}:{line} is not a JSON object or list")
    grid.header = [_json_text(key).strip() for key in keys] or None
    return grid


def _records(grid: Grid, text: str) -> Iterator[tuple[int, Any]]:
    for line, written in enumerate(text.split("\n"), 1):
        if written.strip():
            try:
                # Numbers stay as they are written: 12.50 keeps its zero.
                yield line, json.loads(written, parse_float=str, parse_int=str, parse_constant=str)
            except (ValueError, RecursionError):
                grid.problems.append(f"{grid.file}:{line} is not JSON: each line must hold one whole object")


def _flattened(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{key} {inner}", _json_text(item)) for inner, item in value.items())
        else:
            yield key, _json_text(value)


def _json_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = "; ".join(value)
    if value is None:
        return ""
    return (value if isinstance(value, str) else json.dumps(value)).encode(errors="replace").decode()


def _workbook(name: str, data: bytes) -> list[Grid]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise TooLargeError(f"{name} unpacks to more than the limit of {MAX_BYTES // 2**20} MB")
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
            return [_sheet(name, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"]
    except KnowsightError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise KnowsightError(f"{name} is damaged, has a password or is no workbook: {_HOW_TO_SAVE}") from error


def _sheet(name: str, sheet: Any) -> Grid:
    grid = Grid(name, sheet.title)
    sheet.reset_dimensions()
    for line, row in enumerate(sheet.iter_rows(), 1):
        grid.add(line, ["" if cell.value is None else displayed(cell.value, cell.number_format) for cell in row])
    return grid
