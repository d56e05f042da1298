"""What the embedded graph knows about a name: whether it is an everyday thing, and of which kinds."""

import re
from functools import cache, lru_cache

from knowsight.knowledge.embedded import embedded_graph
from knowsight.knowledge.view import Knowledge
from knowsight.text import key_id

ANYTHING = frozenset("thing item object product one piece article good stuff entry asset exhibit specimen unit".split())
"""Nouns that point at a thing without saying what it is."""
CLASSES = frozenset(
    """animal creature pet bird mammal fish insect plant tree flower food dish meal snack fruit vegetable drink beverage
    dessert vehicle machine device appliance gadget tool equipment instrument furniture toy garment clothing artwork
    work painting sculpture artefact artifact book building structure container utensil accessory species""".split()
)
PLACES = frozenset(
    """place scene location area city town village country street road highway intersection square park beach mountain
    hill lake river forest field bridge station airport harbor stadium market restaurant store shop building church
    tower house room kitchen bathroom bedroom photo picture""".split()
)
"""Nouns for where a photo was taken, rather than for a thing in it."""
_PREPOSITION = re.compile(" (?:of|with|on|in|at|for|from|by) ")


@cache
def _visible() -> frozenset[int]:
    graph = embedded_graph()
    return frozenset(graph.ids[graph.visible].tolist())


def is_visible(key: str) -> bool:
    """Whether a concept key names an everyday thing that can be seen in a photo."""
    return key_id(key) in _visible()


def is_everyday(key: str) -> bool:
    return bool(embedded_graph().find([key_id(key)])[0] >= 0)


def head_noun(key: str) -> str:
    """The visible concept that a name is one of: "mug" for "large blue mug with lid". Empty where there is none."""
    parts = _PREPOSITION.split(key)[0].split()[-4:] if not is_visible(key) else key.split()
    return next((tail for at in range(len(parts)) if is_visible(tail := " ".join(parts[at:]))), "")


@lru_cache(maxsize=1 << 14)
def kinds_of(key: str) -> frozenset[int]:
    """The ids of a concept, its other names, and what it is a kind of, two levels up."""
    knowledge = _embedded()
    found = level = {key_id(key)}
    for relations in (("is a", "also called"), ("is a",)):
        steps = knowledge.steps(list(level), 200, 0)
        pairs = zip(steps.end.tolist(), steps.relation.tolist(), strict=True)
        level = {end for end, relation in pairs if knowledge.relations[relation] in relations}
        found = found | level
    return frozenset(found)


@lru_cache(maxsize=1 << 12)
def neighbours(key: str) -> frozenset[int]:
    """The ids of the concepts one fact away."""
    return frozenset(_embedded().steps([key_id(key)], 300, 300).end.tolist())


def is_kind_of(key: str, kind: str) -> bool:
    return key_id(kind) in kinds_of(key)


@cache
def _embedded() -> Knowledge:
    return Knowledge((embedded_graph(),))
