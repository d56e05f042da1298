"""Which of an answer's paths tell a reader something."""

from collections.abc import Sequence

from knowsight.answer import FactPath, Seen
from knowsight.knowledge.linking import STOP_WORDS
from knowsight.text import answer_key, words

_CLEARLY_SEEN = 0.2
_STRONG = 0.15


def telling(path: FactPath, chance: float, question: str, answer: str, seen: Sequence[Seen]) -> bool:
    """A path tells something if it starts at a thing seen, follows the relation asked for, or is strong by itself.

    `chance` is the graph's probability for the answer. "Country, has example, China" is true of any question about a
    country, and "tugboat, is a, boat" only takes a name apart.
    """
    key, first = answer_key(answer), path.facts[0]
    starts = {answer_key(first.head), answer_key(first.tail)} - {key}
    asked = _stems(question)
    if any(set(key.split()) <= set(start.split()) for start in starts) or set(key.split()) <= asked:
        return False
    from_photo = any(answer_key(thing.concept) in starts for thing in seen if thing.confidence > _CLEARLY_SEEN)
    return from_photo or any(asked & _stems(fact.relation) for fact in path.facts) or chance * path.share > _STRONG


def _stems(text: str) -> set[str]:
    return {answer_key(word) for word in words(text) if word not in STOP_WORDS}
