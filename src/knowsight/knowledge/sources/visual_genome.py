"""Visual Genome's relationships.json, attributes.json or scene_graphs.json: one JSON list, an entry a photo."""

from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

import ijson

from knowsight.knowledge.sources.reading import BAD_RECORD, Report, Row, text_of


def read(file: IO[bytes], report: Report) -> Iterator[Row]:
    """A fact's weight is the number of photos that show it."""
    photos: Counter[tuple[str, str, str]] = Counter()
    for number, photo in enumerate(ijson.items(file, "item", use_float=True), 1):
        try:
            triples = list(_triples(photo))
        except BAD_RECORD as error:
            report.add_bad(f"photo {number}", error)
            continue
        report.left_out += sum(not all(triple) for triple in triples)
        photos.update(iter(dict.fromkeys(filter(all, triples))))
    for triple, count in photos.items():
        yield 0, (*triple, count)


def _triples(photo: Any) -> Iterator[tuple[str, str, str]]:
    things = {thing["object_id"]: thing for thing in photo.get("objects", ())}
    for link in photo.get("relationships", ()):
        head, tail = (link[end] if end in link else things.get(link[f"{end}_id"], {}) for end in ("subject", "object"))
        yield _name(head), _plain(link["predicate"]), _name(tail)
    for thing in (*things.values(), *photo.get("attributes", ())):
        for attribute in thing.get("attributes") or ():
            yield _name(thing), "has property", _plain(attribute)


def _name(thing: Any) -> str:
    """Releases differ: an object has a `name`, or a list of `names`."""
    return _plain(thing.get("name") or (thing.get("names") or [""])[0])


def _plain(value: object) -> str:
    return text_of(value).strip().lower()
