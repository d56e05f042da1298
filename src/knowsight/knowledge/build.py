"""Build one graph from files of background knowledge, as in section 4.1.3 of the thesis."""

import io
import math
from array import array
from collections.abc import Sequence
from pathlib import Path

import ijson
import numpy as np

from knowsight.errors import KnowsightError
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.pruning import strongest
from knowsight.knowledge.sources import Format
from knowsight.knowledge.sources.packed import unpacked
from knowsight.knowledge.sources.reading import Report
from knowsight.knowledge.sources.spelling import concept_name, relation_name
from knowsight.progress import track
from knowsight.text import concept_id

VERSION = 1
"""Part of the cache key: raise it when the same files should give another graph."""
LONGEST_NAME = 1000


class _Concepts(dict[str, int]):
    """From any spelling to its concept's index, which is -1 for a blank. A concept shows the first spelling met."""

    def __init__(self) -> None:
        self.by_id: dict[int, int] = {}
        self.names: list[str] = []

    def __missing__(self, text: str) -> int:
        name, index = concept_name(text), -1
        if 0 < len(name) <= LONGEST_NAME:
            index = self.by_id.setdefault(concept_id(name), len(self.names))
            if index == len(self.names):
                self.names.append(text if name == text else name)
        self[text] = index
        return index


class _Relations(dict[str, int]):
    """The same for relations."""

    def __init__(self) -> None:
        self.names: dict[str, int] = {}

    def __missing__(self, text: str) -> int:
        name = relation_name(text)
        self[text] = self.names.setdefault(name, len(self.names)) if 0 < len(name) <= LONGEST_NAME else -1
        return self[text]


def build_graph(files: Sequence[tuple[Path, Format]]) -> tuple[Graph, list[Report]]:
    """Stream the files into one graph. A fact that is stated several times stays once, at its largest weight."""
    concepts, relations = _Concepts(), _Relations()
    reports = [Report(path.name, kind.name) for path, kind in files]
    tables, weights = [np.empty((0, 4), np.int32)], [np.empty(0, np.float32)]
    for (path, kind), report in zip(files, reports, strict=True):
        table, weight = _read(path, kind, report, concepts, relations)
        tables.append(table)
        weights.append(one_scale(weight))
    concepts.clear()
    origin = np.repeat(np.arange(len(reports), dtype=np.int32), [report.facts for report in reports])
    (head, relation, tail, line), weight = np.concatenate(tables).T, np.concatenate(weights)
    del tables
    graph = Graph.from_arrays(
        ids=np.fromiter(concepts.by_id, np.int64),
        names=concepts.names,
        visible=[],
        **strongest(head, relation, tail, weight, origin, line),
        relations=list(relations.names),
        origins=[report.file for report in reports],
    )
    return graph, reports


def one_scale(weights: np.ndarray) -> np.ndarray:
    """w / (w + median): whether a file holds counts, scores or chances, its typical fact weighs 0.5."""
    return (1 / (1 + np.median(weights) / weights)).clip(1e-3).astype(np.float32)


def _read(
    path: Path, kind: Format, report: Report, concepts: _Concepts, relations: _Relations
) -> tuple[np.ndarray, np.ndarray]:
    """[facts, 4] head, relation, tail and line; and [facts] weights on the file's own scale."""
    table, weights = array("i"), array("d")
    try:
        with unpacked(path) as file:
            rows = kind.read(io.BufferedReader(file, 2**18), report)
            for line, (head, relation, tail, weight) in track(rows, f"Reading {path.name}"):
                row = concepts[head], relations[relation], concepts[tail], line
                if -1 in row:
                    report.add_bad(line, ValueError(f"a part of the fact is blank or over {LONGEST_NAME} characters"))
                elif not math.isfinite(weight):
                    report.add_bad(line, ValueError(f"the weight is {weight}"))
                elif weight <= 0 or row[0] == row[2]:
                    report.left_out += 1
                else:
                    table.extend(row)
                    weights.append(weight)
    except (ijson.JSONError, UnicodeError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise KnowsightError(f"{path} is damaged or cut off: download it again ({reason})") from error
    report.facts = len(weights)
    if not report.facts:
        raise KnowsightError(" ".join(f"no facts in {report}".split()))
    return np.frombuffer(table, np.int32).reshape(-1, 4), np.frombuffer(weights)
