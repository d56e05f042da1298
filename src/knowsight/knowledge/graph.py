"""A knowledge graph as immutable arrays, which open from disk without being read."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from knowsight.answer import Fact
from knowsight.errors import KnowsightError, check_format
from knowsight.files import digest
from knowsight.text import concept_id

FORMAT_VERSION = 1
MANIFEST = "graph.json"


@dataclass(frozen=True, eq=False)
class Graph:
    """n concepts and m facts. A concept's index is the rank of its id (`text.concept_id`) in this graph."""

    ids: np.ndarray  # [n] int64, ascending
    name_bytes: np.ndarray  # UTF-8 of all display names, end to end
    name_offsets: np.ndarray  # [n + 1] int64
    visible: np.ndarray  # int32 indices of the concepts that can be recognised in a photo
    head: np.ndarray  # [m] int32 concept index
    tail: np.ndarray  # [m] int32 concept index
    relation: np.ndarray  # [m] int32 index into `relations`
    weight: np.ndarray  # [m] float32 in (0, 1]
    origin: np.ndarray  # [m] int32 index into `origins`
    line: np.ndarray  # [m] int32 line of the origin, or 0
    offsets: np.ndarray  # [2n + 1] int64: run 2i of `incident` has concept i as head, run 2i + 1 as tail
    incident: np.ndarray  # [2m] int32 fact indices, each run in the order in which a cap should keep them
    relations: list[str]
    origins: list[str]
    fingerprint: str

    @classmethod
    def from_arrays(
        cls,
        *,
        ids: ArrayLike,
        names: Sequence[str],
        visible: ArrayLike,
        head: ArrayLike,
        relation: ArrayLike,
        tail: ArrayLike,
        weight: ArrayLike,
        origin: ArrayLike,
        line: ArrayLike,
        relations: Sequence[str],
        origins: Sequence[str],
    ) -> Self:
        """Index facts whose `head`, `tail` and `visible` point into `ids` and `names` (distinct, in any order)."""
        ids = np.asarray(ids, np.int64)
        order = np.argsort(ids)
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order))
        encoded = [names[i].encode(errors="replace") for i in order.tolist()]
        arrays = {
            "ids": ids[order],
            "name_bytes": np.frombuffer(b"".join(encoded), np.uint8),
            "name_offsets": np.cumsum([0, *map(len, encoded)], dtype=np.int64),
            "visible": rank[np.asarray(visible, np.int64)],
            "head": rank[np.asarray(head, np.int64)],
            "tail": rank[np.asarray(tail, np.int64)],
            "relation": np.asarray(relation, np.int32),
            "weight": np.asarray(weight, np.float32),
            "origin": np.asarray(origin, np.int32),
            "line": np.asarray(line, np.int32),
        }
        fingerprint = digest(list(relations), list(origins), *(array.tobytes() for array in arrays.values()))
        offsets, incident = _index(len(ids), arrays["head"], arrays["relation"], arrays["tail"], arrays["weight"])
        return cls(
            **arrays,
            offsets=offsets,
            incident=incident,
            relations=list(relations),
            origins=list(origins),
            fingerprint=fingerprint,
        )

    @classmethod
    def from_facts(
        cls, facts: Iterable[Fact], weights: Iterable[float] | None = None, visible: Iterable[str] = ()
    ) -> Self:
        """Build a graph in memory. A concept keeps the first spelling met; a source may end in `:line`."""
        index: dict[str, int] = {}
        by_id: dict[int, int] = {}
        names: list[str] = []
        relations: dict[str, int] = {}
        origins: dict[str, int] = {}

        def concept(name: str) -> int:
            if name not in index:
                index[name] = by_id.setdefault(concept_id(name), len(names))
                if index[name] == len(names):
                    names.append(name)
            return index[name]

        seeable = list(dict.fromkeys(map(concept, visible)))
        rows = []
        for fact in facts:
            origin, colon, line = fact.source.rpartition(":")
            if not (colon and line.isdecimal() and len(line) < 10):
                origin, line = fact.source, "0"
            relation = relations.setdefault(fact.relation, len(relations))
            source = origins.setdefault(origin, len(origins))
            rows.append((concept(fact.head), relation, concept(fact.tail), source, int(line)))
        table = np.array(rows, np.int64).reshape(-1, 5)
        return cls.from_arrays(
            ids=list(by_id),
            names=names,
            visible=seeable,
            head=table[:, 0],
            relation=table[:, 1],
            tail=table[:, 2],
            weight=np.ones(len(table)) if weights is None else list(weights),
            origin=table[:, 3],
            line=table[:, 4],
            relations=list(relations),
            origins=list(origins),
        )

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Map a saved graph into memory."""
        try:
            manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
            check_format(f"the graph {folder}", manifest.get("format_version"), FORMAT_VERSION)
            arrays: dict[str, Any] = {
                name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in _ARRAYS
            }
            return cls(**arrays, **{name: manifest[name] for name in _LISTS})
        except (OSError, ValueError, KeyError, EOFError) as error:
            raise KnowsightError(f"{folder} is not a whole graph from `knowsight facts build`: {error}") from error

    def save(self, folder: Path) -> None:
        """Write the graph into a folder. Wrap the call in `files.atomic`."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in _ARRAYS:
            np.save(folder / f"{name}.npy", getattr(self, name), allow_pickle=False)
        manifest = {"format_version": FORMAT_VERSION, **{name: getattr(self, name) for name in _LISTS}}
        (folder / MANIFEST).write_text(json.dumps(manifest), encoding="utf-8")

    def __len__(self) -> int:
        return len(self.head)

    def find(self, ids: ArrayLike) -> np.ndarray:
        """The index of each concept id, or -1 where this graph lacks it."""
        ids = np.asarray(ids, np.int64)
        if not len(self.ids):
            return np.full(ids.shape, -1)
        at = np.minimum(np.searchsorted(self.ids, ids), len(self.ids) - 1)
        return np.where(self.ids[at] == ids, at, -1)

    def name(self, index: int) -> str:
        return str(self._names[self.name_offsets[index] : self.name_offsets[index + 1]], "utf-8")

    def fact(self, index: int) -> Fact:
        origin, line = self.origins[self.origin[index]], self.line[index]
        head, tail = self.name(self.head[index]), self.name(self.tail[index])
        return Fact(head, self.relations[self.relation[index]], tail, f"{origin}:{line}" if line else origin)

    @cached_property
    def _names(self) -> memoryview:
        return self.name_bytes.data


_LISTS = ("relations", "origins", "fingerprint")
_ARRAYS = tuple(field.name for field in fields(Graph) if field.name not in _LISTS)


def _index(
    concepts: int, head: np.ndarray, relation: np.ndarray, tail: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """List each concept's facts with the best of every relation first, so that a cap at a hub loses no relation."""
    run = np.concatenate([2 * head.astype(np.int64), 2 * tail.astype(np.int64) + 1])
    by_weight = np.argsort(-np.tile(weight, 2), kind="stable")
    group = (run * (int(relation.max(initial=0)) + 1) + np.tile(relation, 2))[by_weight]
    grouped = np.argsort(group, kind="stable")
    position = np.arange(len(run))
    starts = np.diff(group[grouped], prepend=-1) != 0
    rank = np.empty(len(run), np.int64)
    rank[grouped] = position - np.maximum.accumulate(np.where(starts, position, 0))
    order = by_weight[np.argsort(run[by_weight] * len(run) + rank, kind="stable")]
    offsets = np.concatenate([[0], np.cumsum(np.bincount(run, minlength=2 * concepts))])
    return offsets.astype(np.int64), (order % max(len(head), 1)).astype(np.int32)
