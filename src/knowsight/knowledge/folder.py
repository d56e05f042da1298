"""The folder that `facts build` writes: a graph of background knowledge, and the user's own tables."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from knowsight.answer import Fact
from knowsight.errors import KnowsightError
from knowsight.files import atomic, refuse_existing
from knowsight.knowledge.build import build_graph, one_scale
from knowsight.knowledge.embedded import embedded_graph
from knowsight.knowledge.graph import MANIFEST, Graph
from knowsight.knowledge.load import split_sources
from knowsight.knowledge.pruning import concepts_of, merge, prune, shuffle
from knowsight.knowledge.sources import identify
from knowsight.knowledge.view import Knowledge
from knowsight.tables import stored
from knowsight.tables.table import Table
from knowsight.text import concept_id, concept_key


@dataclass(frozen=True)
class Pruning:
    """What to keep of the background knowledge. The user's own tables are always kept whole."""

    questions: Sequence[str] = ()
    names: Sequence[str] = ()
    """With these or `questions`, only facts stay that touch a concept named or mentioned."""
    max_facts: int | None = None


@dataclass
class Contents:
    """What some files and built folders hold."""

    graphs: list[Graph] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """How each file was read."""

    @classmethod
    def read(cls, paths: Sequence[Path], background: bool = False) -> "Contents":
        """With `background`, even a short table is read as background knowledge."""
        contents = cls()
        kinds = {path: None if path.is_dir() else identify(path, background) for path in paths}
        for path in (path for path, kind in kinds.items() if kind is None):
            if path.is_dir():
                contents.graphs.append(Graph.open(path))
            for table in stored.kept(path) if path.is_dir() else stored.read_tables(path):
                contents._add(table, own=stored.is_catalogue(table) and not background)
        if files := [(path, kind) for path, kind in kinds.items() if kind]:
            graph, reports = build_graph(files)
            contents.graphs.append(graph)
            contents.notes += map(str, reports)
        return contents

    @classmethod
    def open(cls, paths: Sequence[Path]) -> "Contents":
        """As `--facts` reads them, through the cache. Without paths, the embedded graph."""
        graphs, own = split_sources(paths)
        tables = [table for path in own for table in (stored.kept if path.is_dir() else stored.read_tables)(path)]
        return cls(graphs if paths else [embedded_graph()], tables)

    def _add(self, table: Table, own: bool) -> None:
        weighted = list(stored.facts_of([table]))
        self.notes.append(f"{table.origin} ({'your own facts' if own else 'table'}): {len(weighted):,} facts")
        if own:
            self.tables.append(table)
        elif weighted := [(fact, weight) for fact, weight in weighted if weight > 0]:
            facts, weights = zip(*weighted, strict=True)
            self.graphs.append(Graph.from_facts(facts, one_scale(np.array(weights))))

    def counts(self) -> dict[str, Any]:
        """Facts in all, by source and by relation, and concepts."""
        own = [fact for fact, _ in stored.facts_of(self.tables)]
        sources = Counter[str]()
        for table in self.tables:
            sources[table.origin] += sum(1 for _ in stored.facts_of([table]))
        relations = Counter(fact.relation for fact in own)
        for graph in self.graphs:
            for counter, names, column in (
                (sources, graph.origins, graph.origin),
                (relations, graph.relations, graph.relation),
            ):
                for name, count in zip(names, np.bincount(column).tolist(), strict=False):
                    counter[name] += count
        ids = [np.array([concept_id(end) for fact in own for end in (fact.head, fact.tail)], np.int64)]
        ids += [graph.ids[np.diff(graph.offsets[::2]) > 0] for graph in self.graphs]
        return {
            "facts": sources.total(),
            "concepts": len(np.unique(np.concatenate(ids))),
            "visible": sum(len(graph.visible) for graph in self.graphs),
            "sources": dict((+sources).most_common()),
            "relations": dict((+relations).most_common()),
        }

    def about(self, concept: str, limit: int) -> tuple[list[tuple[Fact, float]], int]:
        """At most `limit` of a concept's facts with their weights, the user's own first, and how many there are."""
        key = concept_key(concept)
        found = [
            (Fact(thing.name, column.header, cell.value, cell.source), cell.weight)
            for table in self.tables
            for thing, column, cell in table.facts()
            if key in thing.keys or key in map(concept_key, column.parts(cell.value))
        ]
        total, knowledge = len(found), Knowledge(tuple(self.graphs))
        for graph in self.graphs:
            if (index := int(graph.find([concept_id(concept)])[0])) >= 0:
                total += int(graph.offsets[2 * index + 2] - graph.offsets[2 * index])
        steps = knowledge.steps([concept_id(concept)], limit, limit)
        for at in np.argsort(steps.backward, kind="stable")[:limit]:
            found.append((knowledge.fact(int(steps.fact[at])), float(steps.weight[at])))
        return found[:limit], total


def build_folder(
    paths: Sequence[Path],
    out: Path,
    *,
    pruning: Pruning | None = None,
    background: bool = False,
    shuffle_seed: int | None = None,
    overwrite: bool = False,
) -> Contents:
    """Read files and built folders, and write them as one folder, whole or not at all."""
    refuse_existing(out, overwrite)
    if out.exists() and not (out.is_dir() and all(map(_is_ours, out.iterdir()))):
        raise KnowsightError(f"{out} holds something other than a built graph, so it is not replaced")
    contents = Contents.read(paths, background)
    knowledge = Knowledge(tuple(contents.graphs))
    if pruning:
        named = pruning.questions or pruning.names
        graph = prune(
            knowledge, concepts_of(knowledge, pruning.questions, pruning.names) if named else None, pruning.max_facts
        )
    else:
        graph = merge(knowledge)
    if shuffle_seed is not None:
        graph = shuffle(graph, shuffle_seed)
    if not (len(graph) or contents.tables):
        raise KnowsightError("no facts are left to build a graph from")
    with atomic(out) as draft:
        graph.save(draft)
        if contents.tables:
            stored.keep(contents.tables, draft)
    return Contents([graph], contents.tables, contents.notes)


def _is_ours(path: Path) -> bool:
    ours = path.name in (MANIFEST, stored.FILE) or (path.suffix == ".npy" and path.stem in Graph.__dataclass_fields__)
    return ours and path.with_name(MANIFEST).exists()
