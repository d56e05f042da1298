"""hasPartKB (Bhakthavatsalam et al. 2020): JSON lines, or a table of id, whole, part, score and links."""

import json
from collections.abc import Iterator
from typing import IO

from knowsight.knowledge.sources.reading import Report, Row, Statement, lines, parse_lines, text_of


def read(file: IO[bytes], report: Report) -> Iterator[Row]:
    return parse_lines(lines(file, report), _parse, report)


def _parse(line: str) -> Statement:
    if line.lstrip().startswith("{"):
        row = json.loads(line)
        whole, part = (text_of(row[argument]["normalized"]) for argument in ("arg1", "arg2"))
        return whole, "has part", part, float(row["average_score"])
    _, whole, part, score, links = line.split("\t")
    if not links.rstrip().endswith("]"):
        raise ValueError("the list of links is not whole")
    return whole, "has part", part, float(score)
