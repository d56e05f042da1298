"""Recognise things by their names, aliases, kinds and descriptions.

A thing's text competes with every everyday concept, so a photo of a zebra is not taken for the table's horse just
because no row is nearer.
"""

import math
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from knowsight.knowledge.embedded import embedded_graph
from knowsight.perception import symbols
from knowsight.perception.scene import Scene
from knowsight.pretrained.siglip import siglip
from knowsight.tables.everyday import CLASSES, head_noun, is_kind_of, is_visible, kinds_of, neighbours
from knowsight.tables.table import Thing, key_of
from knowsight.tables.values import is_placeholder
from knowsight.text import key_id

WEIGHTS = (0.19, -0.97, 1.64, 0.38, 0.19, 4.77)
"""For `Backdrop.clues`, and a bias. scripts/fit_names.py fits them."""
_OBJECTS = frozenset(
    map(
        key_id,
        """animal mammal bird food dish fruit vegetable dessert drink beverage vehicle furniture appliance toy equipment
        tool device container clothing sign utensil bag plant instrument""".split(),
    )
)
_RIVALS, _SHORTLIST = 20, 12


def descriptions(thing: Thing) -> list[str]:
    """The texts that say what a thing looks like. A car called Jaguar is not looked for as a jaguar."""
    name = "" if is_placeholder(thing.name) or thing.name in (thing.id, thing.source) else thing.name
    own, said = head_noun(key_of(name)), head_noun(key_of(thing.kind)) or head_noun(key_of(thing.description))
    classes = [kinds_of(noun) & _OBJECTS for noun in (own, said)]
    if all(classes) and not classes[0] & classes[1] and key_id("toy") not in classes[1] and not _related(own, said):
        name, own = "", ""
    elif not own and name and (thing.kind or thing.photos):
        name = f"{name}, {thing.kind}" if thing.kind else ""
    aliases = [alias for alias in thing.aliases if not thing.photos or head_noun(key_of(alias))]
    texts = [name, *aliases, thing.description, "" if own else thing.kind]
    return [text[:200] for text in dict.fromkeys(texts) if any(map(str.isalpha, text))]


def _related(one: str, other: str) -> bool:
    return key_id(other) in neighbours(one) or bool(set(one.split()) & set(other.split()))


def vectors_of(texts: Sequence[str]) -> Tensor:
    """[n, D]. The everyday concepts' vectors are shipped; others are computed once and cached."""
    found, shipped = symbols.shipped_appearances(texts)
    vectors = torch.empty(len(texts), shipped.shape[1])
    vectors[found] = shipped
    if missing := [symbols.caption(text) for text, known in zip(texts, found.tolist(), strict=True) if not known]:
        vectors[~found] = siglip().embed_texts(missing)
    return vectors


@cache
def _everyday() -> tuple[list[str], Tensor]:
    graph = embedded_graph()
    names = [graph.name(index) for index in graph.visible.tolist()]
    return names, vectors_of(names)


class Backdrop:
    """How well every everyday concept fits one photo."""

    def __init__(self, photo: Tensor) -> None:
        names, vectors = _everyday()
        self.logits = siglip().logits(photo, vectors)
        top = self.logits.topk(_RIVALS)
        keys = [key_of(names[at]) for at in top.indices.tolist()]
        self.best = list(zip(keys, top.values.tolist(), top.values.softmax(0).tolist(), strict=True))

    def clues(self, text: str, logit: float) -> list[float]:
        """A text's logit, its log rank, how related the best concepts are, and its gaps to objects and siblings."""
        key = key_of(text.partition(",")[0] if not head_noun(key_of(text)) else text)
        concept = head_noun(key) or key
        related, supported, objects, siblings = 0.0, logit, self.best[-1][1], self.best[-1][1]
        for other, value, share in self.best:
            narrower = is_kind_of(other, concept)
            if narrower and concept == key:
                supported = max(supported, value)
            if narrower or is_kind_of(concept, other):
                related += share
                continue
            if _related(concept, other):
                related += share
            if kinds := kinds_of(other) & _OBJECTS:
                objects = max(objects, value)
                siblings = max(siblings, value) if kinds & kinds_of(concept) else siblings
        rank = math.log1p(int((self.logits > logit).sum()))
        return [logit, rank, related, min(0, supported - objects), min(0, supported - siblings)]


def fits(thing: Thing, noun: str) -> bool | None:
    """Whether a question could call a thing by a noun, such as "animal". None where nothing tells."""
    keys = [key_of(text) for text in (thing.kind, thing.name, *thing.aliases, thing.description) if text]
    heads = list(filter(None, map(head_noun, keys)))
    if any(f" {noun} " in f" {key} " for key in keys) or any(is_kind_of(h, noun) or is_kind_of(noun, h) for h in heads):
        return True
    return False if heads else None


class Appearances:
    """The texts of some things, with their vectors."""

    def __init__(self, things: Sequence[Thing]) -> None:
        self.entries = [(thing, text) for thing in things for text in descriptions(thing)]
        self.vectors = vectors_of([text for _, text in self.entries]) if self.entries else torch.empty(0)

    def odds(self, scene: Scene, noun: str, among: set[Thing] | None = None) -> dict[Thing, tuple[float, float]]:
        """For the likeliest things, the log-odds that the photo shows each, and how much it stands out."""
        places = [at for at, (thing, _) in enumerate(self.entries) if among is None or thing in among]
        if scene.photo is None:
            labels = set(map(key_of, scene.labels or ()))
            entries = (self.entries[at] for at in places)
            return {
                thing: (4.0, 0.0) for thing, text in entries if labels & {key_of(text), key_of(text.partition(",")[0])}
            }
        if not places:
            return {}
        photo = siglip().embed_scene(scene)
        backdrop, logits = Backdrop(photo), siglip().logits(photo, self.vectors)[places]
        found: dict[Thing, tuple[float, float]] = {}
        least = float(logits.topk(min(_SHORTLIST, len(logits))).values[-1])
        clues: dict[str, list[float]] = {}
        for at in (logits >= least).nonzero()[:, 0].tolist():
            (thing, text), logit = self.entries[places[at]], float(logits[at])
            clues[text] = clues.get(text) or backdrop.clues(text, logit)
            odds = sum(weight * clue for weight, clue in zip(WEIGHTS, [*clues[text], 1], strict=True))
            if noun and (fitting := fits(thing, noun)) is not None:
                # The graph lacks some memberships of broad classes, so their absence says less.
                odds += 1.0 if fitting else -1.0 if noun in CLASSES or not is_visible(noun) else -4.0
                logit += 4.0 * fitting
            found[thing] = max(found.get(thing, (-math.inf, 0.0)), (odds, logit))
        return found
