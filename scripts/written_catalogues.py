"""Model-written catalogues of many trades (catalogues.txt), each with questions for its columns and for none."""

import csv
import io
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from knowsight.tables.catalogue import Catalogue
from knowsight.tables.reading import Upload, read

ENCODER, SCORER, CHECK = range(6), range(6, 9), range(9, 10)
"""The tenths of the catalogues and of the general questions for each use. The scorer must see the encoder err."""


@dataclass(eq=False)
class Written:
    setting: str
    things: list[str]
    values: dict[str, list[str]] = field(default_factory=dict)
    """Each header's cells."""
    questions: dict[str, list[str]] = field(default_factory=dict)
    """By header, and under "missing" and "general"."""

    @property
    def csv(self) -> str:
        text = io.StringIO()
        rows = zip(self.things, *self.values.values(), strict=True)
        csv.writer(text, lineterminator="\n").writerows([["name", *self.values], *rows])
        return text.getvalue()

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(read(Upload("things.csv", self.csv.encode())).tables())


def tenth(text: str) -> int:
    return zlib.crc32(text.encode()) % 10


def parse(text: str) -> list[Written]:
    found: list[Written] = []
    for line in text.splitlines():
        if line.startswith("# "):
            setting, _, things = line[2:].rpartition(": ")
            found.append(Written(setting, things.split("; ")))
        elif " -> " in line:
            column, questions = line.split(" -> ")
            header, _, values = column.partition(": ")
            found[-1].questions[header] = [f"{question}?" for question in questions.split("|")]
            if values:
                found[-1].values[header] = values.split("; ")
    return found


def written(tenths: range) -> list[Written]:
    text = Path(__file__).with_name("catalogues.txt").read_text(encoding="utf-8")
    return [catalogue for catalogue in parse(text) if tenth(catalogue.setting) in tenths]
