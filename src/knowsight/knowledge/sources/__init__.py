"""Readers of the public knowledge graphs and of large files of triples, each known by its content."""

import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from knowsight.knowledge.sources import conceptnet, fvqa, haspart, ntriples, triples, visual_genome
from knowsight.knowledge.sources.packed import unpacked
from knowsight.knowledge.sources.reading import Report, Row

OWN_TRIPLES_BYTES = 5 * 2**20


class Format(NamedTuple):
    name: str
    read: Callable[[IO[bytes], Report], Iterator[Row]]


TRIPLES = Format("triples", triples.read)
_GENOME = r'(?s)\A\s*\[\s*\{(?=.*"(?:relationships|attributes)":\s*\[)(?=.*"(?:names|predicate)":)(?=.*"object_id")'
_SIGNATURES = {
    r"(?m)^/a/\[[^\t\n]*\t/r/": Format("ConceptNet", conceptnet.read),
    r"(?m)^[ \t]*(?:<[a-z]+:[^\s<>]*>|_:\w+)[ \t]*<[a-z]+:[^\s<>]*>": Format("N-Triples", ntriples.read),
    r'(?m)^\{"arg1": ?\{': Format("hasPartKB", haspart.read),
    r"\A(?:[^\t\n]*\t){3}[01]\.\d+\t\[(?:\{|None|\])": Format("hasPartKB", haspart.read),
    _GENOME: Format("Visual Genome", visual_genome.read),
    r'\A\s*\{(?s:(?=.*"e1_label"))': Format("FVQA", fvqa.read_json),
    r"\Ae1\trelation\te2\t(?:.*\t)?surface": Format("FVQA", fvqa.read_table),
}


def identify(path: Path, any_triples: bool = False) -> Format | None:
    """The format of a file of background knowledge; None for a user's own table, which `knowsight.tables` reads.

    Triples are background where they are over 5 MB, or both compressed and weighted, or with `any_triples`.
    """
    with unpacked(path) as file:
        data = io.BufferedReader(file).read(OWN_TRIPLES_BYTES + 1)
    start = data[: 2**16].decode("utf-8-sig", errors="replace")
    for signature, found in _SIGNATURES.items():
        if re.search(signature, start):
            return found
    top = [line for line in re.split(r"[\r\n]", start) if line.strip()][: triples.HEADER_LINES]
    if header := next(filter(None, map(triples.header, top)), None):
        bulk = len(data) > OWN_TRIPLES_BYTES or (file.compressed and header.weighted)
        return TRIPLES if bulk or any_triples else None
    return None


def is_background(path: Path) -> bool:
    return path.is_file() and identify(path) is not None
