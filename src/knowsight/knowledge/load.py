"""Open the knowledge that `--facts` names."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from knowsight.errors import KnowsightError
from knowsight.files import digest
from knowsight.knowledge import build
from knowsight.knowledge.cache import cached_graph
from knowsight.knowledge.embedded import embedded_graph
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.sources import identify, is_background
from knowsight.knowledge.view import Knowledge
from knowsight.tables import stored

T = TypeVar("T")


def load_knowledge(paths: Iterable[str | os.PathLike[str]] = (), embedded: bool = True) -> Knowledge:
    """The embedded graph, then the graphs of built folders, public files and the user's tables."""
    graphs, own = split_sources(paths)
    if own:
        from knowsight.tables.user_facts import UserFacts

        graphs += filter(None, [UserFacts.load(own).graph()])
    return Knowledge((*([embedded_graph()] if embedded else []), *graphs))


def split_sources(sources: Iterable[T]) -> tuple[list[Graph], list[T]]:
    """The graphs of background knowledge among `sources`, and the sources of the user's own facts.

    A folder from `facts build` can be both.
    """
    graphs, own = [], []
    for source in sources:
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        background = path is not None and (path.is_dir() or is_background(path))
        if path and background and len(graph := load_graph(path)):
            graphs.append(graph)
        if not (path and background) or (path / stored.FILE).exists():
            own.append(source)
    return graphs, own


def load_graph(path: Path) -> Graph:
    """A folder from `facts build`, or a file of background knowledge, which is built into the cache once."""
    if path.is_dir():
        return Graph.open(path)
    kind = identify(path, any_triples=True)
    if kind is None:
        raise KnowsightError(f"{path} is neither a public graph's file nor triples under a head, relation, tail header")

    def make() -> Graph:
        graph, [report] = build.build_graph([(path, kind)])
        print(report, file=sys.stderr)
        return graph

    state = path.stat()
    return cached_graph(
        digest(build.VERSION, path.resolve(), state.st_size, state.st_mtime_ns, state.st_ctime_ns), make
    )
