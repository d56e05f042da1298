"""Graphs that are built once and then opened from the user's cache."""

from collections.abc import Callable
from contextlib import suppress

from knowsight.errors import KnowsightError
from knowsight.files import atomic, cache_dir
from knowsight.knowledge.graph import FORMAT_VERSION, Graph


def cached_graph(key: str, build: Callable[[], Graph]) -> Graph:
    """The graph stored under `key`, a digest of all that it depends on. Of several processes, one builds it."""
    folder = cache_dir("graphs") / f"{key}-{FORMAT_VERSION}"
    with suppress(KnowsightError):
        return Graph.open(folder)

    from filelock import FileLock

    with FileLock(folder.with_suffix(".lock")):
        with suppress(KnowsightError):
            return Graph.open(folder)
        with atomic(folder) as draft:
            build().save(draft)
        return Graph.open(folder)
