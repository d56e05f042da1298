"""A user's own questions: rows of image, question and answers, as JSON lines or a table."""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from knowsight.datasets.downloads import Download, folders
from knowsight.datasets.example import Example
from knowsight.errors import KnowsightError
from knowsight.tables.grids import MAX_BYTES, Grid, read_grids

FILES = "train.jsonl or train.csv, and test or val likewise"
_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx")
_FIELDS = {
    "image": r"(image|photo|picture)( ?(file|path|name|file ?name))?|file ?name|file",
    "question": r"questions?",
    "answers": r"answers?( ?\d+)?",
    "id": r"(question ?)?id",
    "category": r"category|(question ?)?type",
    "labels": r"labels",
}
Row = dict[str, list[Any]]
"""Each field's values. Several columns may hold answers."""


def splits(data: Path) -> list[str]:
    return ["train", "test"] if data.is_file() else list(_files(data))


def read(data: Path, split: str) -> list[Example]:
    """A photo's path is relative to the file. An id defaults to the line number."""
    file = data if data.is_file() else _files(data)[split]

    @cache
    def locate(image: str) -> tuple[str, Path | None]:
        path = file.parent / (written := image.replace("\\", "/"))
        return f"own:{os.path.normpath(written)}", path if os.path.isfile(path) else None  # noqa: PTH113 (never raises)

    examples: dict[str, Example] = {}
    for line, row in _json_lines(file) if file.suffix.lower() in (".jsonl", ".ndjson", ".json") else _table(file):
        try:
            fields = {field: [text for value in values for text in _texts(value)] for field, values in row.items()}
        except TypeError as error:
            raise KnowsightError(f"{file}:{line} has {error} where a text belongs") from error
        for field in ("image", "question", *(["answers"] if split == "train" else [])):
            if not fields.get(field):
                raise KnowsightError(f"{file}:{line} has no {field}")
        numbers = [value for value in row.get("id", ()) if type(value) is int]
        example = Example(
            (numbers or fields.get("id") or [line])[0],
            fields["question"][0],
            *locate(fields["image"][0]),
            labels=tuple(fields.get("labels", ())) or None,
            answers=tuple(map(sys.intern, fields.get("answers", ()))),
            category=", ".join(fields.get("category", ())),
        )
        if examples.setdefault(str(example.id), example) is not example:
            raise KnowsightError(f"{file}:{line} repeats the id {example.id}")
    if not examples:
        raise KnowsightError(f"{file} holds no questions")
    if missing := [example.photo_id for example in examples.values() if not (example.photo or example.labels)]:
        first = missing[0].removeprefix("own:")
        print(f"{file}: {len(missing):,} questions have no photo on disk, such as {first!r}.", file=sys.stderr)
    return list(examples.values())


def _files(data: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folders(data)[0].iterdir()):
        name = path.stem.lower()
        if (
            name in ("train", "val", "test")
            and path.suffix.lower() in _SUFFIXES
            and found.setdefault(name, path) != path
        ):
            raise KnowsightError(f"{data} has both {found[name].name} and {path.name}: keep one")
    return found


@cache
def _field(header: str) -> str | None:
    plain = re.sub(r"[\s_-]+", " ", header.lower()).strip()
    return next((field for field, pattern in _FIELDS.items() if re.fullmatch(pattern, plain)), None)


def _texts(value: Any, listed: bool = False) -> list[str]:
    """A text, a number or a truth value; or a list of those, or of VQA's `{"answer": ...}`."""
    if isinstance(value, str):
        return [value] if (value := value.strip()) else []
    if isinstance(value, list) and not listed:
        return [text for item in value for text in _texts(item, listed=True)]
    if isinstance(value, dict) and isinstance(value.get("answer"), str):
        return _texts(value["answer"])
    if isinstance(value, list | dict):
        raise TypeError(str(value)[:40])
    return [] if value is None else [("no", "yes")[value] if isinstance(value, bool) else str(value)]


def _json_lines(file: Path) -> Iterator[tuple[int, Row]]:
    for line, written in enumerate(Download(file).read().removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        if written.strip():
            try:
                record = msgspec.json.decode(written, type=dict)
            except (ValueError, RecursionError) as error:
                raise KnowsightError(f"{file}:{line} is not one whole JSON object in UTF-8: {error}") from error
            row: Row = {}
            for key, value in record.items():
                if field := _field(key):
                    row.setdefault(field, []).append(value)
            yield line, row


def _table(file: Path) -> Iterator[tuple[int, Row]]:
    """The header is the first row that names an image and a question."""
    with file.open("rb") as opened:
        grids = read_grids(str(file), opened.read(min(file.stat().st_size, MAX_BYTES) + 1))
    for grid in grids:
        if grid.problems:
            raise KnowsightError(grid.problems[0])
        for at, header in enumerate(grid.rows[:100]):
            if {"image", "question"} <= set(map(_field, header)):
                return _rows(grid, at)
    raise KnowsightError(f"{file} has no header that names the columns image, question and answers")


def _rows(grid: Grid, start: int) -> Iterator[tuple[int, Row]]:
    header = grid.rows[start]
    for line, cells in zip(grid.lines[start + 1 :], grid.rows[start + 1 :], strict=True):
        if len(cells) > len(header) and grid.delimited:
            raise KnowsightError(f"{grid.origin}:{line} has more cells than the header: quote a cell with a separator")
        row: Row = {}
        for field, cell in zip(map(_field, header), cells, strict=False):
            if field:
                row.setdefault(field, []).append(_listed(cell) if field in ("answers", "labels") else cell)
        yield line, row


def _listed(cell: str) -> list[str]:
    """Values between ; or |, or a list as pandas and JSON write one."""
    if cell[:2] in ("['", '["') and cell.endswith("]"):
        return [single or double for single, double in re.findall(r"""'([^']*)'|"([^"]*)\"""", cell)]
    return re.split(r"[;|]", cell)
