"""N-Triples (W3C, RDF 1.1), as DBpedia publishes them, also under the suffix .ttl."""

import re
from collections.abc import Iterator
from typing import IO
from urllib.parse import unquote

from knowsight.knowledge.sources.reading import Report, Row, Statement, lines, parse_lines

LONGEST_LITERAL = 60
_IRI, _BLANK = r'<([^\x00-\x20<>"]*)>', r"_:[^\s<]*[^\s<.]"
_LITERAL = rf'"([^"\\]*(?:\\.[^"\\]*)*)"(?:@([a-zA-Z]+)(?:-[a-zA-Z0-9]+)*|\^\^{_IRI})?'
TRIPLE = re.compile(rf"\s*(?:{_IRI}|{_BLANK})\s*{_IRI}\s*(?:{_IRI}|{_BLANK}|{_LITERAL})\s*\.\s*(?:#.*)?\s*")
_ESCAPE = re.compile(r"\\(u[0-9A-Fa-f]{4}|U[0-9A-Fa-f]{8}|.)")
_ESCAPES = {"t": "\t", "b": "\b", "n": "\n", "r": "\r", "f": "\f", '"': '"', "'": "'", "\\": "\\"}
_BOOKKEEPING = re.compile(
    "label|prefLabel|comment|abstract|name|givenName|surname|sameAs|seeAlso|differentFrom|homepage|depiction|thumbnail"
    "|point|lat|long|geometry|isPrimaryTopicOf|primaryTopic|wasDerivedFrom|wikiPage.*"
)
_DBPEDIA = re.compile(r"https?://dbpedia\.org/(?:resource/(?:Category:)?|(ontology|property)/)")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")


def read(file: IO[bytes], report: Report) -> Iterator[Row]:
    """Triples between named things, or with a short English value. Labels, links and coordinates are left out."""
    return parse_lines((item for item in lines(file, report) if item[1].lstrip()[0] != "#"), _parse, report)


def _parse(line: str) -> Statement | None:
    match = TRIPLE.fullmatch(line)
    if not match:
        raise ValueError("not a triple")
    subject, predicate, target, literal, language, _ = match.groups()
    relation = _last_part(predicate)
    if subject is None or _BOOKKEEPING.fullmatch(relation):
        return None
    if target is not None:
        # DBpedia repeats each type in other vocabularies, links to web pages, and numbers its unnamed nodes `Name__1`.
        if _DBPEDIA.match(subject) and not (_DBPEDIA.match(target) and "__" not in subject + target):
            return None
        tail = _name(target)
    elif literal is None or (language or "en").lower() != "en" or len(tail := _unescape(literal)) > LONGEST_LITERAL:
        return None
    if predicate.endswith("rdf-syntax-ns#type"):
        relation = "is a"
    return (_name(subject), relation, tail, 1.0) if tail.strip() else None


def _name(iri: str) -> str:
    if known := _DBPEDIA.match(iri):
        name = unquote(_unescape(iri[known.end() :]))
        return _CAMEL.sub(" ", name).lower() if known[1] else name
    return _last_part(iri)


def _last_part(iri: str) -> str:
    return unquote(_unescape(iri).rstrip("/#").rpartition("/")[2].rpartition("#")[2])


def _unescape(text: str) -> str:
    if "\\" not in text:
        return text
    text = _ESCAPE.sub(lambda match: chr(int(match[1][1:], 16)) if len(match[1]) > 1 else _ESCAPES[match[1]], text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16")  # older dumps write emoji as two escapes
