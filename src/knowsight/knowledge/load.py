"""Open the knowledge that `--facts` names."""

import os
from collections.abc import Iterable
from pathlib import Path

from knowsight.knowledge.embedded import embedded_graph
from knowsight.knowledge.graph import Graph
from knowsight.knowledge.view import Knowledge


def load_knowledge(paths: Iterable[str | os.PathLike[str]] = (), embedded: bool = True) -> Knowledge:
    """The embedded graph, and a graph for each path. Earlier graphs' spellings are the ones shown."""
    return Knowledge((*([embedded_graph()] if embedded else []), *(load_graph(Path(path)) for path in paths)))


def load_graph(path: Path) -> Graph:
    """A folder from `facts build`, or a file of facts, which is built into the cache once."""
    return Graph.open(path)
