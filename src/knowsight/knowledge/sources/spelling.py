"""One spelling for the concepts and relations of all sources: that of the embedded graph."""

import re

_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SAME = {
    "is a": "isa, instance of, inherits from, type of, kind of",
    "found in": "at location",
    "has part": "haspart",
    "has": "has a, have",
    "has property": "is, are",
    "can": "capable of",
    "cannot": "not capable of",
    "can be": "receives action",
    "wants": "desires",
    "does not want": "not desires",
    "is not a": "not is a",
    "does not have": "not has a",
    "is not": "not has property",
    "needs": "has prerequisite",
    "involves": "has subevent",
    "begins with": "has first subevent",
    "ends with": "has last subevent",
    "done for": "motivated by goal",
    "makes one want": "causes desire",
    "made by": "created by",
    "made of": "has material",
    "color": "has color, colour",
    "shape": "has shape",
    "near": "located near",
    "means": "defined as",
    "also called": "synonym",
    "opposite of": "antonym",
    "related to": "conceptually related to",
    "belongs to category": "subject, transnbhd",
    "part of": "is part of",
    "wears": "wear, wearing",
}
_RELATIONS = {other: name for name, others in _SAME.items() for other in others.split(", ")}


def concept_name(text: str) -> str:
    return " ".join(text.replace("_", " ").split())


def relation_name(text: str) -> str:
    """`/r/AtLocation`, `at_location` and `AtLocation` all give "found in"."""
    words = concept_name(_CAMEL.sub(" ", text.strip().removeprefix("/r/"))).lower()
    return _RELATIONS.get(words, words)
