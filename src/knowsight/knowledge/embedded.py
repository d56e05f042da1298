"""The graph that ships with knowsight: everyday facts in plain text, and a part of WordNet."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from knowsight.answer import Fact
from knowsight.files import digest
from knowsight.knowledge.cache import cached_graph
from knowsight.knowledge.graph import Graph
from knowsight.text import concept_key

FOLDER = Path(__file__).parent
WORDNET = FOLDER / "wordnet" / "facts.txt"
WORDNET_WEIGHT = 0.4
_VISIBLE = " (visible)"


@cache
def embedded_graph() -> Graph:
    """Built into the cache on first use, and memory-mapped from there afterwards."""
    files = (Path(__file__), WORDNET, *everyday_files())
    return cached_graph(digest(*(part for file in files for part in (file.name, file.read_bytes()))), build)


def everyday_files() -> list[Path]:
    return sorted((FOLDER / "everyday").glob("*.txt"))


def parse(text: str) -> Iterator[tuple[int, str, str, list[str]]]:
    """Line number, subject, relation and tails, of each indented `relation: tail; tail` line under a subject."""
    subject = ""
    for number, line in enumerate(text.splitlines(), 1):
        if line.startswith(" ") and line.strip():
            relation, _, tails = line.partition(":")
            yield number, subject, relation.strip(), [tail.strip() for tail in tails.split(";") if tail.strip()]
        elif line.strip():
            subject = line.strip()


def build() -> Graph:
    """A tail's weight falls from 1 with its place on the line. A fact stated twice keeps its larger weight."""
    key = cache(concept_key)
    best: dict[tuple[str, str, str], tuple[float, Fact]] = {}
    visible = []
    for file in (*everyday_files(), WORDNET):
        for number, subject, relation, tails in parse(file.read_text(encoding="utf-8")):
            head = subject.removesuffix(_VISIBLE)
            if head != subject:
                visible.append(head)
            source, top = ("WordNet 3.0", WORDNET_WEIGHT) if file == WORDNET else (f"everyday/{file.name}:{number}", 1)
            for place, tail in enumerate(tails):
                weight, triple = top / (1 + place / 4), (key(head), relation, key(tail))
                stronger = triple not in best or (file != WORDNET and weight > best[triple][0])
                if stronger and triple[0] != triple[2]:
                    best[triple] = weight, Fact(head, relation, tail, source)
    weights, facts = zip(*best.values(), strict=True)
    return Graph.from_facts(facts, weights, visible)
