"""The class lists behind KRISP's four symbol channels."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from knowsight.errors import KnowsightError, TooLargeError
from knowsight.knowledge.embedded import embedded_graph

CHANNELS = ("objects", "places", "parts", "concepts")
MOST_CLASSES = 20_000
LARGEST_FILE = 16 << 20
LONGEST_NAME = 200
_PLACE_RELATIONS = ("found in", "located in", "lives in", "sold at", "used in", "grows in", "played on")
_PLACES365 = re.compile(r"/[a-z]/([^/\s]+)\S*(\s+\d+)?")


def embedded_classes() -> dict[str, list[str]]:
    """The embedded graph's visible concepts: where things are, what they have as parts, the rest, and all."""
    graph = embedded_graph()

    def tails(*relations: str) -> np.ndarray:
        wanted = [at for at, name in enumerate(graph.relations) if name in relations]
        return np.isin(graph.visible, graph.tail[np.isin(graph.relation, wanted)])

    places, parts = tails(*_PLACE_RELATIONS), tails("has part")
    lists = (graph.visible[~places & ~parts], graph.visible[places], graph.visible[parts], graph.visible)
    return {channel: list(map(graph.name, found.tolist())) for channel, found in zip(CHANNELS, lists, strict=True)}


def read_classes(path: Path) -> list[str]:
    """One name a line, or a JSON list. The files of ImageNet, Places365, LVIS and Visual Genome are read as they are.

    Of a line's synonyms, which commas divide, the first is taken.
    """
    if path.stat().st_size > LARGEST_FILE:
        raise TooLargeError(f"{path} is larger than {LARGEST_FILE >> 20} MB, the limit for a class list")
    try:
        text = path.read_text(encoding="utf-8-sig")
        entries = _from_json(json.loads(text)) if text.lstrip().startswith(("[", "{")) else text.splitlines()
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise KnowsightError(f"{path} is neither UTF-8 text with one class a line nor a JSON list of them") from error
    names = list(dict.fromkeys(filter(None, map(_name, entries))))
    if not names:
        raise KnowsightError(f"{path} lists no classes")
    if len(names) > MOST_CLASSES or max(map(len, names)) > LONGEST_NAME:
        raise TooLargeError(f"{path} is past the limit of {MOST_CLASSES:,} classes of {LONGEST_NAME} characters")
    return names


def _from_json(value: Any) -> Iterable[str]:
    entries = value.values() if isinstance(value, dict) else value
    names = [e["name"] if isinstance(e, dict) else e[-1] if isinstance(e, list) else e for e in entries]
    if not all(isinstance(name, str) for name in names):
        raise TypeError
    return names


def _name(entry: str) -> str:
    entry = entry.strip()
    if place := _PLACES365.fullmatch(entry):
        entry = place[1]
    return " ".join(entry.partition(",")[0].partition("(")[0].strip('"').replace("_", " ").split())
