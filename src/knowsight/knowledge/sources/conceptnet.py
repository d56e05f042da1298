"""ConceptNet 5's assertions: lines of edge URI, relation, start, end and JSON with a weight, parted by tabs."""

import json
from collections.abc import Iterator
from typing import IO

from knowsight.knowledge.sources.reading import Report, Row, Statement, lines, parse_lines

ABOUT_WORDS = frozenset(
    f"/r/{name}" for name in ("FormOf", "DerivedFrom", "EtymologicallyRelatedTo", "EtymologicallyDerivedFrom")
)


def read(file: IO[bytes], report: Report) -> Iterator[Row]:
    """Edges between English concepts, less those about word forms. `/c/en/ice_cream/n` is "ice cream"."""
    return parse_lines(lines(file, report), _parse, report)


def _parse(line: str) -> Statement | None:
    fields = line.split("\t")
    if len(fields) != 5 or not fields[1].startswith("/r/"):
        raise ValueError("not the five fields of a ConceptNet edge")
    _, relation, start, end, details = fields
    wanted = start.startswith("/c/en/") and end.startswith("/c/en/") and relation not in ABOUT_WORDS
    if not wanted and line.endswith("}\n"):
        return None
    weight = float(json.loads(details)["weight"])
    return (start.split("/")[3], relation.rpartition("/")[2], end.split("/")[3], weight) if wanted else None
