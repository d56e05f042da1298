"""Find the graph's concepts among a question's words and phrases."""

from typing import NamedTuple

from knowsight.knowledge.view import Knowledge
from knowsight.text import key_id, singular, words

LONGEST_PHRASE = 4
STOP_WORDS = frozenset(
    """a about all also am an and any are as at be been being by called can could did do does doing for from had
    has have he her here him his how i if image in into is it its kind likely many may me might most much my name no
    not of on one or our out photo picture pictured seen she should shown so some sort such than that the their them
    there these they this those to type up us use used usually very was we were what when where which while who whom
    whose why will with would you your""".split()
)


class Mention(NamedTuple):
    """A concept, and the words `start` to `stop` of `text.words(question)` that name it."""

    id: int
    key: str
    start: int
    stop: int


def link(question: str, knowledge: Knowledge) -> list[Mention]:
    """Each concept that the question names, once. A phrase hides the words in it: "hot dog" is no dog."""
    plain = words(question)
    keys = [singular(word) for word in plain]
    phrases = [
        Mention(key_id(key := " ".join(keys[start : start + length])), key, start, start + length)
        for length in range(LONGEST_PHRASE, 0, -1)
        for start in range(len(plain) - length + 1)
        if plain[start] not in STOP_WORDS
    ]
    found: dict[int, Mention] = {}
    covered: set[int] = set()
    for phrase, known in zip(phrases, knowledge.has([phrase.id for phrase in phrases]), strict=True):
        span = range(phrase.start, phrase.stop)
        if known and not covered.issuperset(span):
            found.setdefault(phrase.id, phrase)
            covered.update(span)
    return sorted(found.values(), key=lambda mention: mention.start)
